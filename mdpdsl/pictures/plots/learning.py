"""The return of each episode, and the error against the exact answer, as learning goes on."""

import numpy as np

from mdpdsl.learning.results import Comparison, Learning
from mdpdsl.pictures.plots.curves import caption, curve, legend_below
from mdpdsl.pictures.scene.style import COLOURS, GREY, Axes, panels, plain, resize
from mdpdsl.report.views.samples import described
from mdpdsl.report.wording import cost_or

MIN_POINTS, MAX_UNSMOOTHED = 20, 100
EARLY = 0.05
"""The first returns can be so poor as to flatten all the rest, so they do not set the scale."""


def draw(result: Learning, axes: Axes) -> Axes:
    has_returns = len(result.episode_returns) > 0
    rooms = panels(axes, 2 if has_returns and result.comparison else 1)
    resize(axes, 2 + 4.5 * len(rooms), 4.6)
    if has_returns or not result.comparison:
        _returns(result, rooms[0])
    if result.comparison and (len(rooms) > 1 or not has_returns):
        _errors(result, result.comparison, rooms[-1])
    axes.set_title(f"{plain(described(result))}\n{caption(result.model, result.runs)}", loc="left")
    return axes


def _returns(result: Learning, axes: Axes) -> None:
    """Of many episodes it draws means over windows, each with a band of its own."""
    count, word = len(result.episode_returns), cost_or(result.model, "return")
    places, returns, unit = np.arange(1, count + 1), result.returns, "episode"
    is_known = ~np.isnan(result.recent_returns.mean)
    if count > MAX_UNSMOOTHED and is_known.sum() >= MIN_POINTS:
        places, returns = result.checkpoints[is_known], result.recent_returns.at(is_known)
        unit, word = _unit(result), f"mean {word}"
    curve(axes, places, returns, color=COLOURS[0], label="while learning")
    drawn = axes.lines[-1].get_ydata()
    settled = drawn[int(EARLY * len(drawn)) :]
    exact = result.comparison.solution.start_value if result.comparison else np.nan
    if np.isfinite(exact) and _returns_are_like_the_value(result):
        label = "exact" if result.learner.predicts else "optimal"
        axes.axhline(exact, color=GREY, linestyle="--", linewidth=1, label=label)
        settled = np.append(settled, exact)
    if count and (spread := np.ptp(settled)):
        low, high = settled.min() - spread / 2, settled.max() + spread / 2
        axes.set_ylim(low if drawn.min() < low else None, high if drawn.max() > high else None)
    axes.set(xlabel=unit, ylabel=f"{word} of an episode")
    legend_below(axes)


def _returns_are_like_the_value(result: Learning) -> bool:
    """Not so if episodes begin anywhere, or if most are cut while later rewards still count."""
    weight = float(result.model.discount) ** result.budget.max_steps
    is_cut = weight > 0.05 and result.cut_short > result.episodes / 2
    return not (is_cut or result.budget.exploring_starts)


def _errors(result: Learning, comparison: Comparison, axes: Axes) -> None:
    curve(axes, result.checkpoints, comparison.largest_errors, color=COLOURS[1], label="largest")
    curve(
        axes, result.checkpoints, comparison.rms_errors, color=COLOURS[2], label="root mean square"
    )
    means = comparison.rms_errors.mean
    if means.min() > 0 and comparison.largest_errors.mean.max() > 30 * means.min():
        axes.set_yscale("log")
        axes.set_ylim(bottom=means.min() / 2)
    else:
        axes.set_ylim(bottom=0)
    axes.set_xlabel(_unit(result))
    axes.set_ylabel(f"error of {'V' if result.learner.predicts else 'Q'} in a run")
    legend_below(axes)


def _unit(result: Learning) -> str:
    return "step" if result.budget.in_steps else "episode"
