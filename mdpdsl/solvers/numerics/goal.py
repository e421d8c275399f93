"""How accurate an answer must be, and the signal that doubles cannot get there.

A value's error is judged against its state's *scale*: the value that the state would have, under
the same policy, if every reward were made positive. It is |V|, unless terms cancel.
"""

from dataclasses import dataclass

import numpy as np

from mdpdsl.model.arithmetic import EPSILON, UNDERFLOW, Doubles
from mdpdsl.solvers.numerics import tuning
from mdpdsl.solvers.numerics.bellman import Iterate
from mdpdsl.solvers.numerics.problem import Problem, max_norm

NEGLIGIBLE = 1e20 * UNDERFLOW
"""Doubles can do no better than a bound this small, whatever the scale."""


class Uncertain(Exception):
    """Double precision could prove no better than this error, as a share of a state's scale."""

    def __init__(self, error: float = np.inf, reason: str = "") -> None:
        self.error, self.reason = error, reason


class UncertainSigns(Uncertain):
    """A reward in a loop may or may not be exactly 0."""


class RestsOnCut(Uncertain):
    """Draws beyond a cut tail could change which states lead to which."""


def worst_error(bounds: Doubles, scale: Doubles, negligible: float = NEGLIGIBLE) -> float:
    """The worst bound, as a share of its own scale."""
    with np.errstate(over="ignore", invalid="ignore"):
        shares = (bounds - negligible) / (scale + UNDERFLOW)
    return float(np.fmax.reduce(shares, initial=0))


def common_scale(least: float, most: float, spread: float) -> float:
    """The least size of values in this range; or 0, if their sizes differ by more than `spread`."""
    size = max(least, -most, 0)
    return size if max(most, -least) <= spread * size else 0


def residual(problem: Problem, step: Iterate) -> float:
    """What must shrink. With nothing that stops, a change common to all states does not count."""
    return step.largest_change if problem.can_stop else (step.most - step.least) / 2


@dataclass
class Goal:
    """The stopping rule: a residual below tolerance × (1 − γ) × the size of the values."""

    tolerance: float
    max_residual: float = np.inf
    """Lowered each time that the certificate rejects a candidate, so that the method goes on."""

    def is_met(self, problem: Problem, step: Iterate) -> bool:
        return residual(problem, step) <= self.target(problem, step)

    def target(self, problem: Problem, step: Iterate) -> float:
        """The residual that is likely to prove the tolerance."""
        is_shifted = problem.one_minus_discount and not problem.can_stop
        shift = (step.most + step.least) / 2 / problem.one_minus_discount if is_shifted else 0
        least, most = step.extremes[0] + shift, step.extremes[1] + shift
        # Where the values differ widely, so do their errors, and the largest is tried first.
        size = common_scale(least, most, spread=4) or max(most, -least)
        per_error = 0.9 * problem.one_minus_discount or 1 / tuning.STEPS_TO_STOP
        return float(min(self.max_residual, self.tolerance * size * per_error))

    def is_out_of_reach(self, values: Doubles) -> bool:
        """Whether the rounding of the largest value hides a residual as small as is wanted."""
        return self.max_residual < 8 * EPSILON * max_norm(values)
