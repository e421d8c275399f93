"""The return of each episode, and the error against the exact answer, as learning goes on."""

from typing import Any

import numpy as np

from mdpdsl.learning.curves import return_name
from mdpdsl.learning.results import Comparison, Learning
from mdpdsl.learning.simulator import discounted_away
from mdpdsl.model.arithmetic import Indices
from mdpdsl.pictures.plots import weights
from mdpdsl.pictures.plots.curves import (
    caption,
    ceiling,
    curve,
    kept_panels,
    legend_below,
    next_style,
)
from mdpdsl.pictures.scene.style import GREY, Axes, plain, resize

MIN_POINTS, MAX_UNSMOOTHED = 20, 100
EARLY = 0.05
"""The first returns can be so poor as to flatten all the rest, so they do not set the scale."""
LEVEL = "level"
"""The mark of a line that shows an exact value."""


def draw(result: Learning, axes: Axes) -> None:
    """A further result on the same axes joins the first one's panels, in another colour."""
    if not result.curve and not result.learner.is_softmax and (result.linear or result.gain):
        weights.draw(result, axes)
        return
    has_curve = bool(len(result.episode_returns) or result.curve or not result.comparison)
    has_errors = bool(result.comparison and not result.curve)
    rooms = kept_panels(axes, has_curve + has_errors)
    resize(axes, 2 + 4.5 * len(rooms), 4.6)
    name, colour = plain(result.learner.name()), next_style(axes)["color"]
    if has_curve:
        (chosen_curve if result.curve else _returns)(result, axes, label=name, color=colour)
        fit_scale(result, axes)
        legend_below(axes)
    if result.linear and has_errors and len(rooms) > 1:
        weights.history(result, result.linear, rooms[-1])
    elif result.comparison and has_errors and (len(rooms) > 1 or not has_curve):
        _errors(result, result.comparison, rooms[-1], colour, "" if has_curve else f" of {name}")
    axes.set_title(caption(result.model, result.runs), loc="left")


def chosen_curve(result: Learning, axes: Axes, **style: Any) -> None:
    assert result.curve
    is_known = ~np.isnan(result.curve.points.mean)
    curve(axes, result.curve.places[is_known], result.curve.points.at(is_known), **style)
    axes.set(xlabel=result.budget.unit, ylabel=plain(result.curve.quantity))


def _returns(result: Learning, axes: Axes, **style: Any) -> None:
    """Of many episodes it draws means over windows, each with a band of its own."""
    count, word = len(result.episode_returns), return_name(result.model)
    places: Indices = np.arange(1, count + 1)
    returns, unit = result.returns, "episode"
    is_known = ~np.isnan(result.recent_returns.mean)
    if count > MAX_UNSMOOTHED and is_known.sum() >= MIN_POINTS:
        places, returns = result.checkpoints[is_known], result.recent_returns.at(is_known)
        unit = result.budget.unit
        word = word if result.model.criterion.is_average else f"mean {word}"
    curve(axes, places, returns, **style)
    axes.set(xlabel=unit, ylabel=word)


def fit_scale(result: Learning, axes: Axes) -> None:
    """Set the y axis for all the curves that are drawn. Returns get the exact value as a level."""
    kind = result.curve.kind if result.curve else "return"
    axes.autoscale(axis="y")
    if kind != "return":
        axes.set_ylim(0, 100 if kind == "action" else ceiling(axes))
        return
    exact = float(result.comparison.solution.start_value) if result.comparison else np.nan
    levels = [line.get_ydata()[0] for line in axes.lines if line.get_gid() == LEVEL]
    if np.isfinite(exact) and exact not in levels and _returns_are_like_the_value(result):
        label = "exact" if result.learner.predicts else "optimal"
        axes.axhline(exact, color=GREY, linestyle="--", linewidth=1, label=label, gid=LEVEL)
    heights = [np.asarray(line.get_ydata()) for line in axes.lines]
    drawn = np.concatenate(heights)
    settled = np.concatenate([each[int(EARLY * len(each)) :] for each in heights])
    if len(settled) and (spread := np.ptp(settled)):
        low, high = settled.min() - spread / 4, settled.max() + spread / 4
        top = high if drawn.max() > high else drawn.max() + spread / 8
        axes.set_ylim(low if drawn.min() < min(low, 0) else drawn.min() - spread / 8, top)


def _returns_are_like_the_value(result: Learning) -> bool:
    """Not so if episodes begin anywhere, or if most are cut while later rewards still count."""
    weight = (1 - discounted_away(result.model).mean()) ** result.budget.max_steps
    is_cut = weight > 0.05 and result.cut_short > result.episodes / 2
    return not (is_cut or result.budget.exploring_starts or "behaviour" in result.learner.settings)


def _errors(result: Learning, comparison: Comparison, axes: Axes, colour: str, of: str) -> None:
    """The colour says whose errors these are, so the legend names each kind of line once."""
    kinds = (
        ("largest", "--", comparison.largest_errors),
        ("root mean square", "-", comparison.rms_errors),
    )
    is_named = bool(of or not axes.lines)
    for label, dashes, band in kinds:
        style = {"color": colour, "linestyle": dashes, "label": label + of if is_named else None}
        curve(axes, result.checkpoints, band, **style)
    heights = np.concatenate([line.get_ydata() for line in axes.lines])
    is_steep = heights.min() > 0 and heights.max() > 30 * heights.min()
    axes.set_yscale("log" if is_steep else "linear")
    axes.autoscale(axis="y")
    axes.set_ylim(bottom=heights.min() / 2 if is_steep else 0)
    axes.set(xlabel=result.budget.unit, ylabel=f"error of {result.learner.letter} in a run")
    legend_below(axes)
