"""A learner's weights as they change, its values over the true ones, and its policy."""

import numpy as np

from mdpdsl.learning.results import Learning, Weights
from mdpdsl.pictures.plots import approximation, maps
from mdpdsl.pictures.plots.curves import caption, curve, legend_below
from mdpdsl.pictures.scene import scales
from mdpdsl.pictures.scene.style import GREY, Axes, line_style, panels, plain, resize
from mdpdsl.report.views.approximation import weight_names
from mdpdsl.solvers.api import evaluate

STEEP = 1e4
"""Weights that grow by more than this factor get a logarithmic axis."""


def draw(result: Learning, axes: Axes) -> None:
    model, linear, known = result.model, result.linear, result.comparison
    states = np.arange(model.states.combinations)
    variables = scales.varying(model.states, states)
    has_map = bool(known and not result.learner.predicts and len(variables) == 2)
    has_map = has_map and maps.fits(*variables)
    has_fit = not (linear and linear.has_diverged)
    rooms = panels(axes, bool(linear) + has_map + has_fit)
    resize(axes, 1 + 5.5 * len(rooms), 5.6)
    if linear:
        history(result, linear, rooms.pop(0))
    if has_fit and rooms:
        truth = known.values.values if known else None
        limit = linear.limit if linear and not model.criterion.horizon else None
        shares = limit.state_weights if limit else None
        approximation.fit(model, result.values, truth, rooms.pop(0), "learned", shares)
    if has_map and rooms and result.policy:
        x, y = scales.longest_first(variables)
        policy_map = maps.Maps(x, y, [("", states)], rooms)
        maps.policy([evaluate(model, result.policy)], states, policy_map)
        rooms[0].set_title("The greedy policy")
    axes.set_title(caption(model, result.runs), loc="left")


def history(result: Learning, weights: Weights, axes: Axes) -> None:
    names = weight_names(len(weights.final.mean), result.learner.actions)
    places, count = np.append(0, result.checkpoints), weights.history.mean.shape[1]
    limit = None if weights.has_diverged else weights.limit
    for number in range(count):
        style = line_style(number)
        band = weights.history.at((slice(None), number))
        curve(axes, places, band, label=plain(names[number]), **style)
        if limit:
            axes.axhline(limit.weights[number], color=style["color"], linestyle=":", linewidth=1)
    if limit:
        axes.plot([], [], color=GREY, linestyle=":", label="limit")
    sizes = abs(weights.history.mean).max(axis=1)
    if weights.has_diverged and sizes.max() > STEEP * (sizes[0] or 1):
        decades = max(1, np.log10(sizes.max()) / 8)
        axes.set_yscale("symlog", linthresh=sizes[0] or 1, linscale=decades)
        axes.yaxis.get_major_locator().set_params(numticks=9)
    some = "weights" if count == len(names) else f"the first {count} of {len(names):,} weights"
    axes.set(xlabel=result.budget.unit, ylabel=some)
    legend_below(axes, columns=2 if result.learner.actions[1:] else 5)
