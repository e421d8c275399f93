"""The draws of a sweep: the policies' values and a tornado, or their chances along a parameter."""

from pathlib import Path

import numpy as np

from mdpdsl.analysis.sweep import Sweep
from mdpdsl.analysis.sweep_summary import Sample
from mdpdsl.model.arithmetic import Doubles
from mdpdsl.pictures.scene.style import (
    COLOURS,
    INK,
    SIZE,
    Axes,
    legend_beside,
    line_style,
    panels,
    plain,
    resize,
)
from mdpdsl.report.views.sweep_points import quantity
from mdpdsl.report.views.sweep_summary import outcome_name

MOST_BARS, BINS = 10, 50


def distributions(sweep: Sweep, axes: Axes) -> None:
    (sample,) = sweep.samples
    bars = len(sample.influences[:MOST_BARS])
    resize(axes, SIZE[0] + 1, SIZE[1] + (1 + 0.25 * bars if bars else 0))
    rooms = panels(axes, 2 if bars else 1, stacked=True, shared=False)
    finite = sample.values[np.isfinite(sample.values)]
    # A few far draws must not squeeze the rest into one bar.
    ends = np.quantile(finite, [0.001, 0.999]) if len(finite) else (0, 1)
    edges = np.histogram_bin_edges(finite, BINS, _apart(*ends))
    for place, (name, values) in enumerate(zip(sample.policies, sample.values, strict=True)):
        shares, style = np.histogram(values, edges)[0] / len(values), line_style(place)
        axes.stairs(shares, edges, fill=True, color=style["color"], alpha=0.15)
        axes.stairs(shares, edges, label=plain(name), linewidth=1.5, **style)
    axes.set(xlabel=quantity(sweep), ylabel="share of the draws", title=_title(sweep))
    legend_beside(axes)
    if len(rooms) > 1:
        _tornado(sweep, sample, rooms[1])


def _apart(low: float, high: float) -> tuple[float, float]:
    room = 0 if high - low > 1e-9 * abs(high) else 0.01 * (abs(high) or 1)
    return low - room, high + room


def _tornado(sweep: Sweep, sample: Sample, axes: Axes) -> None:
    shown = sorted(sample.influences[:MOST_BARS], key=lambda each: abs(each.high - each.low))
    middle, rows = sample.outcome.mean(), np.arange(len(shown))
    for side, colour, word in (("low", COLOURS[5], "lowest"), ("high", COLOURS[4], "highest")):
        ends = np.array([getattr(each, side) for each in shown])
        axes.barh(rows, ends - middle, 0.6, middle, color=colour, label=f"its {word} tenth")
    axes.axvline(middle, color=INK, linewidth=1)
    axes.set_yticks(rows, [plain(each.parameter) for each in shown])
    axes.set_xlabel(plain(f"mean {outcome_name(sweep, sample)}"))
    axes.grid(False, axis="y")
    axes.use_sticky_edges = False
    legend_beside(axes)


def along(sweep: Sweep, x: Doubles, axes: Axes) -> None:
    """`x` has a place for each sample. One policy is always the best, so its value is shown."""
    order = np.argsort(x, kind="stable")
    x, samples = x[order], [sweep.samples[k].summaries for k in order]

    def column(place: int, field: str) -> Doubles:
        return np.array([getattr(each[place], field) if each else np.nan for each in samples])

    for place, name in enumerate(sweep.policies):
        style = line_style(place)
        if len(sweep.policies) > 1:
            axes.plot(x, column(place, "chance_best"), marker=".", label=plain(name), **style)
            axes.set(ylabel="chance of being the best", ylim=(-0.02, 1.02))
        else:
            axes.plot(x, column(place, "mean"), marker=".", label="mean", **style)
            band = {"color": style["color"], "alpha": 0.15, "label": "95% of the draws"}
            axes.fill_between(x, column(place, "low"), column(place, "high"), **band)
            axes.set_ylabel(quantity(sweep))
    axes.set_title(_title(sweep))
    legend_beside(axes)


def _title(sweep: Sweep) -> str:
    return plain(f"{Path(sweep.name).stem}, {sweep.draws:,} draws")
