"""Check that an answer does not rest on where an unbounded distribution was cut."""

from collections.abc import Callable

import numpy as np

from mdpdsl.model.arithmetic import Array
from mdpdsl.model.model import Model
from mdpdsl.runtime.errors import MdpError
from mdpdsl.solvers.numerics import tuning
from mdpdsl.solvers.results import Solution

LONG_TAIL = 1e-60


def with_enough_tail(model: Model, find: Callable[[Model], Solution]) -> Solution:
    """Find the answer again with far longer tails, and give that one if they change it."""
    result = find(model)
    if not (model.has_cut_tails and model.settings.tail > LONG_TAIL and _is_worth_checking(result)):
        return result
    try:
        longer = model.rebuilt(tail=LONG_TAIL)
    except MdpError:
        # The ranges have no room for larger draws, so the cut is part of this model.
        return result
    if len(longer.states) != len(model.states):
        return result
    other = find(longer)
    (ours, bounds), (theirs, other_bounds) = _numbers(result), _numbers(other)
    with np.errstate(invalid="ignore"):
        differs = abs(ours - theirs) > bounds + other_bounds
    return other if differs.any() else result


def _is_worth_checking(result: Solution) -> bool:
    """A small model always is. A larger one is if some number is tiny, as a rare event's is."""
    model = result.model
    steps = model.criterion.horizon if model.depends_on_time else 1
    size = steps * (model.transitions.work + len(model.action_of))
    if size <= tuning.CHEAP_TRANSITIONS or model.transitions.is_factored:
        return not model.transitions.is_factored
    sizes = abs(result.values[~model.is_terminal & np.isfinite(result.values)])
    is_tiny = sizes.min(initial=1) <= tuning.SIX_DIGITS * sizes.max(initial=0) or any(
        abs(total) <= tuning.SIX_DIGITS * abs(model.measures[name].mean).max()
        for name, total in result.measures.items()
    )
    return is_tiny and size <= 10 * tuning.MAX_TRANSITIONS


def _numbers(result: Solution) -> tuple[Array, Array]:
    return (
        np.append(result.values, list(result.measures.values())),
        np.append(result.bounds, list(result.measure_bounds.values())),
    )
