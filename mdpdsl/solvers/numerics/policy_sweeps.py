"""Sweeps of iterative policy evaluation, for a policy that changes a little at a time."""

import numpy as np

from mdpdsl.model.arithmetic import Array, Doubles, Indices
from mdpdsl.model.transitions import Rows, unsigned
from mdpdsl.runtime.kernels import Kernel, reordering_kernel
from mdpdsl.solvers.numerics import tuning
from mdpdsl.solvers.numerics.bellman import Iterate, arrays_of, factors_of
from mdpdsl.solvers.numerics.problem import Problem


@reordering_kernel
def _follow(
    low: int, high: int, chosen_row: Array, reward: Array, discount: float,
    start: Array, target: Array | None, probability: Array, values: Array, new: Array,
) -> tuple[float, float]:  # fmt: skip
    least, most = np.inf, -np.inf
    for state in range(np.uint32(low), np.uint32(high)):
        mean, row = 0.0, chosen_row[state]
        for entry in range(start[row], start[row + 1]):
            column = entry - start[row] if target is None else target[entry]
            mean += probability[entry] * values[column]
        value = reward[state] + discount * mean
        new[state], change = value, value - values[state]
        least, most = min(least, change), max(most, change)
    return least, most


@Kernel
def _pack(
    low: int, high: int, chosen_row: Array, packed_row: Array, start: Array, target: Array,
    probability: Array, packed_target: Array, packed_probability: Array,
) -> None:  # fmt: skip
    for state in range(low, high):
        row = chosen_row[state]
        if row != packed_row[state]:
            first, length = start[row], start[row + 1] - start[row]
            for k in range(length):
                packed_target[state, k] = target[first + k]
                packed_probability[state, k] = probability[first + k]
            for k in range(length, np.uint64(packed_target.shape[1])):
                packed_target[state, k], packed_probability[state, k] = 0, 0.0
            packed_row[state] = row


class PolicySweeps:
    """Short rows that lie far apart are slow to fetch. With `pack`, they are kept side by side."""

    def __init__(self, problem: Problem, pack: bool = False) -> None:
        self.problem, count = problem, len(problem)
        mean, longest = problem.rows.work / len(problem.rows), problem.rows.terms
        self.size = int(count * (1 + mean))
        self.packed: Rows | None = None
        is_worth_it = problem.size > max(tuning.FITS_IN_CACHE, 2 * self.size)
        if pack and is_worth_it and longest <= min(tuning.STREAMS_WELL, 1.5 * mean):
            start = np.arange(count + 1, dtype=np.int32) * np.int32(longest)
            self.packed = Rows(start, np.empty(start[-1], np.int32), np.empty(start[-1]))
            self.packed_row = np.full(count, -1, np.int32)
            self.in_order = np.arange(count, dtype=np.int32)

    def follow(self, policy: Indices) -> "PolicySweeps":
        problem, self.policy = self.problem, policy
        chosen, rows = problem.row_of.take(policy), problem.rows.listed
        if self.packed:
            targets = self.packed.indices.reshape(len(policy), -1)
            probabilities = self.packed.probability.reshape(len(policy), -1)
            arrays = (chosen, self.packed_row, *arrays_of(rows), targets, probabilities)
            _pack.in_parts(len(policy), self.size, *arrays)
            chosen, rows = self.in_order, self.packed
        reward = problem.reward.take(policy)
        self.fixed = (unsigned(chosen), reward, problem.discount, *factors_of(rows))
        return self

    def __call__(self, values: Doubles) -> Iterate:
        new = np.empty_like(values)
        if self.problem.rows.is_full and not _follow.is_reordered(self.size):
            changes = [_follow.reordered(0, len(new), *self.fixed, values, new)]
        else:
            changes = _follow.in_parts(len(new), self.size, *self.fixed, values, new)
        least, most = zip(*changes, strict=True)
        return Iterate(new, self.policy, float(min(least)), float(max(most)))
