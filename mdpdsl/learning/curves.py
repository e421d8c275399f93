"""The learning curve that is asked for. Each is a ratio of two sums over stretches of a run."""

from typing import NamedTuple

import numpy as np

from mdpdsl.learning import metrics
from mdpdsl.learning.results import Curve
from mdpdsl.learning.settings import choice_named
from mdpdsl.learning.simulator import models_of
from mdpdsl.learning.statistics import Band, RunningMoments
from mdpdsl.model.arithmetic import Array, Doubles, Indices
from mdpdsl.model.model import Model
from mdpdsl.runtime.errors import MdpError


class Ratio(NamedTuple):
    kind: str
    quantity: str
    """What it is, in words."""
    above: int
    below: int
    factor: float = 1
    watched: Array = np.zeros((0, 2), np.int64)


def return_name(model: Model) -> str:
    """Under `average`, an episode's return is a mean over its time."""
    if model.criterion.is_average:
        return f"{model.reward_word} per {'unit of time' if model.timing else 'step'}"
    return f"{'cost' if model.minimise else 'return'} of an episode"


def chosen_ratio(model: Model, first: Indices, curve: object, letter: str) -> Ratio:
    if curve == "return":
        quantity = return_name(model)
        return Ratio("return", quantity, metrics.RETURNS, metrics.EPISODES, model.sign)
    if curve == "steps":
        return Ratio("steps", "steps in an episode", metrics.LENGTHS, metrics.EPISODES)
    if curve == "error":
        return Ratio("error", f"RMS error of {letter}", metrics.RMS_ERROR, metrics.POINTS)
    names = curve.rsplit(":", 1) if isinstance(curve, str) else curve
    if not isinstance(names, tuple | list) or len(names) != 2:
        hint = "the curves are return, steps, error and STATE:ACTION"
        raise MdpError(f"there is no curve {curve!s:.60}", hint=hint)
    state = model.states.index(str(names[0]).strip())
    action = model.action(choice_named(model, state, str(names[1]).strip()))
    watched = [
        (first[time * len(model.states) + state] + place, then.action(choice) == action)
        for time, then in enumerate(models_of(model))
        for place, choice in enumerate(then.choices(state))
    ]
    quantity = f"% {action} in {model.states[state]}"
    return Ratio(
        "action", quantity, metrics.TAKEN, metrics.VISITS, 100, np.array(watched, np.int64)
    )


def sums_of(ratio: Ratio, stretches: Doubles, checkpoints: Indices) -> Doubles:
    """A run's two sums and their total: in each stretch, in all of them, and in the last fifth."""
    sums = np.empty((3, len(checkpoints) + 2))
    sums[0, :-2], sums[1, :-2] = stretches[ratio.above], stretches[ratio.below]
    sums[:2, -2] = sums[:2, :-2].sum(axis=1)
    sums[:2, -1] = sums[:2, :-2] @ (checkpoints > metrics.LATE * checkpoints[-1])
    sums[2] = sums[0] + sums[1]
    return sums


def curve_of(ratio: Ratio, sums: RunningMoments, checkpoints: Indices) -> Curve:
    """The ratio of the sums over all runs, with an interval by the delta method."""
    (above, below, _), margins = sums.band()
    of_above, of_below, of_both = margins**2
    with np.errstate(all="ignore"):
        mean = above / below
        spread = of_above - mean * (of_both - of_above - of_below) + mean**2 * of_below
        # What is left where the runs are all alike is rounding error.
        spread[spread < 1e-12 * (of_above + mean**2 * of_below)] = 0
        band = Band(mean, np.sqrt(spread) / below).times(ratio.factor)
    points = band.at(slice(-2))
    return Curve(ratio.kind, ratio.quantity, checkpoints, points, band.at(-2), band.at(-1))
