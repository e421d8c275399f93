"""The values from step to step, and for discounted sweeps the change beside its bound."""

from typing import Any

import numpy as np
from matplotlib.ticker import LogLocator, NullFormatter

from mdpdsl.analysis.trace import Trace
from mdpdsl.model.arithmetic import Doubles, Mask
from mdpdsl.model.model import Model
from mdpdsl.pictures.plots import frames
from mdpdsl.pictures.scene import scales
from mdpdsl.pictures.scene.style import (
    GREY,
    INK,
    MAX_LINES,
    Axes,
    legend_beside,
    line_style,
    panels,
    plot_states,
    resize,
)
from mdpdsl.report.document import Options
from mdpdsl.report.selection import is_chosen
from mdpdsl.report.views.trace import method_name
from mdpdsl.runtime.errors import MdpError
from mdpdsl.runtime.options import Option

MAX_MARKERS = 40
MAX_CURVES = 7


def draw(result: Trace, axes: Axes, options: Options) -> None:
    if board := frames.board_for(result.model, options):
        frames.draw(result, board, axes, options)
        return
    if len(options.frames):
        raise MdpError(f"{Option.FRAMES} is for a grid, or a map of two variables")
    model, values = result.model, result.values.astype(float)
    steps, unit = np.arange(len(values)), "policy" if result.method == "pi" else "sweep"
    dots = {"marker": "o" if len(steps) <= MAX_MARKERS else "", "markersize": 3}
    line, chosen = _line_of_states(model), is_chosen(model, options.where) & ~model.is_terminal
    has_bound = result.bounds(1) is not None and bool(result.rounds[1].change)
    axes, *below = panels(axes, 1 + has_bound, stacked=True, shared=line is None)
    if line:
        _plot_steps(axes, chosen, line, values, unit)
    else:
        live = np.flatnonzero(chosen & ~np.isnan(values[0]))
        plot_states(axes, model.states, live, lambda state: (steps, values[:, state]), **dots)
    axes.set(title=method_name(result), ylabel="value" if result.rounds[0].bias is None else "gain")
    for lower in below:
        resize(axes, 7, 6)
        _plot_changes(lower, result, dots)
    if below or not line:
        last = [axes, *below][-1]
        last.set_xlabel(unit)
        last.xaxis.get_major_locator().set_params(integer=True)


def _line_of_states(model: Model) -> scales.Scale | None:
    """The scale of the one numeric variable, if there are too many states for a line each."""
    if len(model.states) <= MAX_LINES:
        return None
    varying = scales.varying(model.states, np.arange(model.states.combinations))
    return varying[0] if len(varying) == 1 and varying[0].numbers is not None else None


def _plot_steps(axes: Axes, chosen: Mask, line: scales.Scale, values: Doubles, unit: str) -> None:
    last = len(values) - 1
    shown = frames.some_steps(last, MAX_CURVES)
    live = np.flatnonzero(chosen[: len(line.level)])
    live = live[np.argsort(line.level[live])]
    for index, step in enumerate(shown):
        style = {"color": INK} if step == last else line_style(index)
        axes.plot(line.places[line.level[live]], values[step, live], label=str(step), **style)
    line.label(axes.xaxis)
    legend_beside(axes, title=unit)


def _plot_changes(axes: Axes, result: Trace, dots: dict[str, Any]) -> None:
    steps = range(1, len(result.rounds))
    differences = (each.difference for each in result.rounds[1:])
    changes = [float(change) if change > bound else np.nan for change, bound in differences]
    bounds = [float(pair[0]) or np.nan for step in steps if (pair := result.bounds(step))]
    axes.semilogy(steps, bounds, "--", color=GREY, label="contraction bound")
    axes.semilogy(steps, changes, color=INK, label="largest change", **dots)
    low, high = axes.get_ylim()
    if high < 1000 * low:
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high > 10 * low else "all"))
        axes.yaxis.set_major_formatter(lambda height, _: f"{height:g}")
    axes.yaxis.set_minor_formatter(NullFormatter())
    axes.set_ylabel("change")
    legend_beside(axes)
