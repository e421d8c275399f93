"""Backups that skip each choice which is sure not to be best: Puterman (1994), section 6.7.

From one backup to the next, each Q moves by between γ times the least and the greatest move of a
value. So a choice that was far enough behind when it was last worked out must be behind still.
"""

import numpy as np

from mdpdsl.model.arithmetic import UNDERFLOW, Array, Doubles, Indices
from mdpdsl.model.transitions import unsigned
from mdpdsl.runtime.kernels import reordering_kernel
from mdpdsl.solvers.numerics import tuning
from mdpdsl.solvers.numerics.bellman import Iterate, backup, choice_arrays, factors_of
from mdpdsl.solvers.numerics.problem import Problem, max_norm


@reordering_kernel
def _backup_contenders(
    low: int, high: int, first: Array, row_of: Array, reward: Array, discount: float,
    start: Array, target: Array | None, probability: Array, values: Array,
    earlier_q: Array, rise: float, floor: Array, new: Array, policy: Array,
) -> None:  # fmt: skip
    for state in range(low, high):
        held, value, least = policy[state], -np.inf, floor[state]
        for choice in range(first[state], first[state + 1]):
            if earlier_q[choice] < least:
                continue
            mean, row = 0.0, row_of[choice]
            for entry in range(start[row], start[row + 1]):
                column = entry - start[row] if target is None else target[entry]
                mean += probability[entry] * values[column]
            q = reward[choice] + discount * mean
            earlier_q[choice] = q - rise
            if q > value or (q == value and choice == held):
                value, policy[state] = q, choice
        new[state] = value


class Backups:
    """A series of backups of one problem, whose first is from values of 0."""

    def __init__(self, problem: Problem) -> None:
        in_all, in_a_state = tuning.WORTH_SKIPPING
        is_large = problem.size > max(in_all, in_a_state * len(problem))
        self.problem, self.is_skipping = problem, is_large and not _shares_rows(problem)
        self.last: tuple[Array, Array] | None = None
        # No choice's Q is above `earlier_q + rise`.
        self.earlier_q, self.rise = problem.reward.copy() if self.is_skipping else None, 0.0

    def __call__(self, values: Doubles, policy: Indices) -> Iterate:
        if self.last and self.is_skipping:
            step = self._skipping(values, policy, *self.last)
        else:
            step = backup(self.problem, values, policy)
        self.last = values, step.values
        return step

    def _skipping(
        self, values: Doubles, policy: Indices, before: Doubles, best_q: Doubles
    ) -> Iterate:
        """The last backup was from the values `before`, and gave `best_q`."""
        problem, moved = self.problem, values - before
        least, most = float(moved.min()), float(moved.max())
        if problem.can_stop:
            least, most = min(least, 0), max(most, 0)
        # This covers the rounding of each Q, then and now, and of the sums below.
        sizes = 2 * max_norm(values) + max(most, -least) + problem.largest_reward + abs(self.rise)
        margin = 8 * problem.rounding * sizes + UNDERFLOW
        self.rise += problem.discount * most + margin
        floor = best_q + (problem.discount * least - margin - self.rise)
        new, policy = np.empty_like(values), policy.astype(np.int32)
        _backup_contenders.in_parts(
            len(new), problem.size, *choice_arrays(problem), *factors_of(problem.rows.listed),
            values, self.earlier_q, self.rise, floor, new, unsigned(policy),
        )  # fmt: skip
        change = new - values
        return Iterate(new, policy, float(change.min()), float(change.max()))


def _shares_rows(problem: Problem) -> bool:
    """If so, a plain backup is cheaper, since it works out each row only once."""
    row_of = problem.row_of
    if len(row_of) > len(problem.rows) + len(problem):
        return True
    return not (row_of[1:] > row_of[:-1]).all() and problem.rows.entries(row_of) > problem.size
