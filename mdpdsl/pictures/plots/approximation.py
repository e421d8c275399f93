"""Estimates over the true values, along the variable that has the most values."""

from typing import Any

import numpy as np

from mdpdsl.model.arithmetic import Array, Indices
from mdpdsl.model.model import Model
from mdpdsl.pictures.plots.curves import legend_below
from mdpdsl.pictures.scene import scales
from mdpdsl.pictures.scene.scales import Scale
from mdpdsl.pictures.scene.style import COLOURS, GREY, Axes, plain, resize
from mdpdsl.report.views.approximation import title
from mdpdsl.report.wording import cost_or
from mdpdsl.solvers.approximate.api import Approximation

MAX_LINES, MAX_DOTS, MAX_POINTS = 8, 40, 5000
IN_ORDER = "state, in the table's order"


def draw(result: Approximation, axes: Axes) -> None:
    resize(axes, 7, 5)
    shares = None if result.method == "lp" else result.state_weights
    fit(result.model, result.values, result.true_values, axes, "fit", shares)
    axes.set_title(plain(title(result)), loc="left")


def _along(model: Model, states: Indices) -> tuple[Scale, scales.Panels]:
    """The scale of the x axis, and a line for each value of the other variables."""
    if variables := scales.longest_first(scales.of_states(model.states, states)):
        others = [each for each in variables[1:] if each.size > 1]
        if lines := scales.combinations(others, len(states), MAX_LINES):
            return variables[0], lines
    order = np.arange(len(states))
    if len(states) <= MAX_DOTS // 2:
        return Scale("state", order, model.states.labels(states)), [("", order)]
    return scales.of_table(IN_ORDER, len(states)), [("", order)]


def fit(
    model: Model, values: Array, truth: Array | None, axes: Axes, name: str, shares: Array | None
) -> None:
    states = np.flatnonzero(~model.is_terminal)
    scale, lines = _along(model, states)
    if truth is not None and scale.title == IN_ORDER:
        some = states[:: 1 + len(states) // MAX_POINTS]
        axes.plot(truth[some].astype(float), values[some].astype(float), ".", color=COLOURS[0])
        axes.axline((float(truth[states[0]]),) * 2, slope=1, color=GREY, linestyle="--")
        axes.set(xlabel="true value of a state", ylabel=name)
        return
    for colour, (label, items) in zip(COLOURS, lines, strict=False):
        x = scale.places[scale.level[items]]
        order = np.argsort(x)[:: 1 + len(x) // MAX_POINTS]
        x, own = x[order], states[items][order]
        look: dict[str, Any] = {"color": colour, "marker": "." if len(x) <= MAX_DOTS else ""}
        axes.plot(x, values[own].astype(float), label=plain(label) or name, **look)
        if truth is not None:
            look = {"color": colour if label else COLOURS[1], "linestyle": "--", "linewidth": 1.1}
            axes.plot(x, truth[own].astype(float), label=None if label else "true value", **look)
    if lines[1:] and truth is not None:
        axes.plot([], [], color=GREY, linestyle="--", label="true value")
    if shares is not None and not lines[1:] and len(x) > MAX_DOTS:
        # The start may be visited far more than any other state, and must not flatten them.
        heights = shares[own].astype(float)
        heights = 0.3 * heights / (np.quantile(heights, 0.99) or heights.max() or 1)
        look = {"color": GREY, "alpha": 0.25, "linewidth": 0, "label": "weight of the state"}
        axes.fill_between(x, heights.clip(max=1), transform=axes.get_xaxis_transform(), **look)
    scale.label(axes.xaxis)
    axes.set_ylabel("bias" if model.criterion.is_average else cost_or(model, "value"))
    legend_below(axes)
