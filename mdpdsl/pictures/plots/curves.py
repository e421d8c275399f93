"""A mean over runs as a line, with its confidence band."""

from pathlib import PurePath
from typing import Any

import numpy as np

from mdpdsl.learning.statistics import Band
from mdpdsl.model.arithmetic import Array
from mdpdsl.model.model import Model
from mdpdsl.pictures.scene.style import Axes, line_style, panels, plain
from mdpdsl.report.wording import counted

MAX_POINTS = 1000
FEWEST_WITH_AN_OUTLIER, RUNAWAY = 5, 10
"""A point runs away if it is so many times larger than the others."""


def curve(axes: Axes, places: Array, band: Band[Array], **style: Any) -> None:
    """A long curve is averaged over windows, and so are its margins, which leaves them wide."""
    is_whole = not (places % 1).any()
    firsts = np.arange(0, len(places), max(1, -(-len(places) // MAX_POINTS)))
    sizes = np.diff(firsts, append=len(places))
    places, mean, margin = (np.add.reduceat(each, firsts) / sizes for each in (places, *band))
    style.setdefault("marker", "o" if len(places) == 1 else "")
    (line,) = axes.plot(places, mean, linewidth=1.4, **style)
    axes.xaxis.get_major_locator().set_params(integer=is_whole, min_n_ticks=1, nbins=6)
    if not np.isnan(margin).all():
        shade = {"color": line.get_color(), "alpha": 0.2, "linewidth": 0}
        axes.fill_between(places, mean - margin, mean + margin, **shade)


def kept_panels(axes: Axes, count: int, stacked: bool = False) -> list[Axes]:
    """Panels that a later result, plotted on the same axes, finds again."""
    if not (axes.lines and hasattr(axes, "mdpdsl_panels")):
        axes.mdpdsl_panels = panels(axes, count, stacked)
    return list(axes.mdpdsl_panels)


def next_style(axes: Axes) -> dict[str, str]:
    """The first colour and dashes that no line on these axes has yet."""
    used = {(line.get_color(), line.get_linestyle()) for line in axes.lines}
    styles = map(line_style, range(len(used) + 1))
    return next((s for s in styles if (s["color"], s["linestyle"]) not in used), line_style(0))


def caption(model: Model, runs: int) -> str:
    bands = ", with 95% bands" if runs > 1 else ""
    return f"{plain(PurePath(model.name).stem)}: {counted(runs, 'run')}{bands}"


def legend_below(axes: Axes, columns: int = 1) -> None:
    """Under the x label, where it hides no curve."""
    axes.legend(frameon=False, loc="upper center", bbox_to_anchor=(0.5, -0.15), ncols=columns)


def without_outliers(axes: Axes) -> None:
    """A few points far larger than all the others leave the plot. Each is written at the edge."""
    lines = [line for line in axes.lines if line.get_transform() == axes.transData]
    curves = [xy[np.isfinite(xy[:, 1])] for xy in (line.get_xydata() for line in lines)]
    heights = np.concatenate([[], *(each[:, 1] for each in curves)])
    if len(heights) < FEWEST_WITH_AN_OUTLIER:
        return
    largest = RUNAWAY * np.sort(abs(heights))[-1 - max(1, len(heights) // 10)]
    kept = heights[abs(heights) <= largest]
    is_flat = np.ptp(kept) <= 1e-6 * largest
    loses_a_curve = any(len(xy) > 2 and (abs(xy[:, 1]) > largest).mean() > 0.5 for xy in curves)
    if len(kept) == len(heights) or is_flat or loses_a_curve:
        return
    low, high = kept.min() - np.ptp(kept) / 10, kept.max() + np.ptp(kept) / 10
    axes.set_ylim(low, high)
    for line, xy in zip(lines, curves, strict=True):
        for x, y in xy[abs(xy[:, 1]) > largest]:
            text, edge, side = ("↑", high, "top") if y > high else ("↓", low, "bottom")
            look = {"color": line.get_color(), "ha": "right", "va": side, "in_layout": False}
            axes.text(x, edge, f"{text} ≈ {y:.3g} ".replace("-", "−"), **look)


def ceiling(axes: Axes) -> float | None:
    """Curves that diverge leave the plot, so that the others can still be read."""
    heights = [np.asarray(line.get_ydata(), float) for line in axes.lines]
    if not (starts := [each[0] for each in heights if len(each)]):
        return None
    usual = max(np.median(starts), min(starts))
    if np.concatenate(heights).max() <= RUNAWAY * usual:
        return None
    if len(starts) == 1:
        axes.set_yscale("symlog")
        return None
    return float(1.25 * max(usual, *(start for start in starts if start <= 2 * usual)))
