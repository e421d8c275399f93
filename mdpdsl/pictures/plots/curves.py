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
"""A point runs away if it lies so many times further out than the others."""


def curve(axes: Axes, places: Array, band: Band[Array], **style: Any) -> None:
    """A long curve is averaged over windows, and so are its margins, which leaves them wide."""
    is_whole = not (places % 1).any()
    firsts = np.arange(0, len(places), max(1, -(-len(places) // MAX_POINTS)))
    sizes = np.diff(firsts, append=len(places))
    places, mean, margin = (np.add.reduceat(each, firsts) / sizes for each in (places, *band))
    (line,) = axes.plot(
        places, mean, linewidth=1.4, **{"marker": "o" if len(places) == 1 else ""} | style
    )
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


def legend_below(axes: Axes) -> None:
    """Under the x label, where it hides no curve."""
    axes.legend(frameon=False, loc="upper center", bbox_to_anchor=(0.5, -0.15))


def without_outliers(axes: Axes) -> None:
    """A few points far from all the others leave the plot. Each is marked at the edge."""
    lines = [line for line in axes.lines if line.get_transform() == axes.transData]
    points = [(x, y, line) for line in lines for x, y in line.get_xydata() if np.isfinite(y)]
    heights = np.unique([y for _, y, _ in points])
    if len(heights) < FEWEST_WITH_AN_OUTLIER:
        return
    few = max(1, len(heights) // 10)
    reach = RUNAWAY * (heights[-1 - few] - heights[few])
    kept = heights[(heights[few] - reach <= heights) & (heights <= heights[-1 - few] + reach)]
    if len(kept) == len(heights):
        return
    low, high = kept[0] - np.ptp(kept) / 10, kept[-1] + np.ptp(kept) / 10
    axes.set_ylim(low, high)
    for x, y, line in points:
        if not low <= y <= high:
            text, edge, side = ("↑", high, "top") if y > high else ("↓", low, "bottom")
            look = {"color": line.get_color(), "ha": "right", "va": side, "in_layout": False}
            axes.text(x, edge, f"{text} ≈ {y:.2g} ".replace("-", "−"), **look)
