"""The Bellman operators, each a loop that runs interpreted, compiled, or on exact numbers.

Their indices are unsigned, which spares compiled code the test for a negative one.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mdpdsl.model.arithmetic import EPSILON, TINY, UNDERFLOW, Array, Doubles, Indices, Number
from mdpdsl.model.bounded import Bounded
from mdpdsl.model.transitions import Rows, Transitions, owners, unsigned
from mdpdsl.runtime.kernels import Kernel, reordering_kernel
from mdpdsl.solvers.numerics.problem import Problem


@dataclass
class Iterate:
    """The values after a sweep, the policy behind them, and the least and greatest change."""

    values: Array
    policy: Indices
    least: float
    most: float

    @cached_property
    def extremes(self) -> tuple[float, float]:
        return float(self.values.min()), float(self.values.max())

    @property
    def largest_value(self) -> float:
        return max(self.extremes[1], -self.extremes[0])

    @property
    def largest_change(self) -> float:
        return max(self.most, -self.least)


def choice_arrays(problem: Problem) -> tuple[Indices, Indices, Array, Number]:
    return unsigned(problem.first), unsigned(problem.row_of), problem.reward, problem.discount


def arrays_of(rows: Rows) -> tuple[Indices, Indices, Doubles]:
    return unsigned(rows.indptr), unsigned(rows.indices), rows.probability


def factors_of(rows: Rows) -> tuple[Indices, Indices | None, Doubles]:
    """The same for a product. Full rows need no targets, and without them the sum vectorises."""
    return (unsigned(rows.indptr), None, rows.probability) if rows.is_full else arrays_of(rows)


@reordering_kernel
def _expect(
    low: int, high: int, start: Array, target: Array | None, probability: Array,
    values: Array, means: Array,
) -> None:  # fmt: skip
    for row in range(np.uint32(low), np.uint32(high)):
        mean = 0.0
        for entry in range(start[row], start[row + 1]):
            column = entry - start[row] if target is None else target[entry]
            mean += probability[entry] * values[column]
        means[row] = mean


def expect(rows: Transitions, values: Array) -> Array:
    """P @ values."""
    size = rows.work
    if rows.is_factored or values.dtype == object or not size:
        return rows.expect(values)
    rows = rows.listed
    if not (_expect.is_reordered(size) or _expect.is_worth_compiling(size // 20)):
        # This adds in the same order as the loop does, and so gives the same digits.
        return np.bincount(owners(rows.indptr), rows.probability * values[rows.indices], len(rows))
    means = np.empty(len(rows))
    _expect.in_parts(len(rows), size, *factors_of(rows), values, means)
    return means


def expect_next(problem: Problem, values: Array) -> Array:
    """PV, for each choice."""
    return np.asarray(expect(problem.rows, values)[problem.row_of])


def q_values(problem: Problem, values: Array) -> Array:
    """Q = r + γPV, for each choice."""
    return problem.reward + problem.discount * expect_next(problem, values)


@Kernel
def _greedy(
    low: int, high: int, first: Array, row_of: Array, reward: Array, discount: Number,
    means: Array, slack: Number, values: Array, policy: Array,
) -> None:  # fmt: skip
    for state in range(np.uint32(low), np.uint32(high)):
        best = policy[state]
        value = held = reward[best] + discount * means[row_of[best]]
        for choice in range(first[state], first[state + 1]):
            q = reward[choice] + discount * means[row_of[choice]]
            if q > value:
                value, best = q, choice
        values[state] = value
        if value > held + slack:
            policy[state] = best


def backup(problem: Problem, values: Array, policy: Indices, slack: Number = 0.0) -> Iterate:
    """One sweep of value iteration. A state keeps its choice unless another gains over `slack`."""
    new, policy = np.empty_like(values), policy.astype(np.int32)
    is_zero = not (values[0] or values.any())
    means = problem.zeros(len(problem.rows)) if is_zero else expect(problem.rows, values)
    choices = choice_arrays(problem)
    if problem.is_exact:
        _greedy.interpreted(0, len(new), *choices, means, 0, new, policy)
        return Iterate(new, policy, 0, 0)
    _greedy.in_parts(len(new), len(problem.reward), *choices, means, slack, new, unsigned(policy))
    change = new - values
    return Iterate(new, policy, float(change.min()), float(change.max()))


@Kernel
def _in_place(
    forwards: bool, first: Array, row_of: Array, reward: Array, discount: float,
    one_minus_discount: float,
    start: Array, target: Array, probability: Array, values: Array, policy: Array,
) -> None:  # fmt: skip
    count = len(values)
    for turn in range(count):
        state = np.uint32(turn if forwards else count - 1 - turn)
        value, best = -np.inf, policy[state]
        for choice in range(first[state], first[state + 1]):
            mean, staying, row = 0.0, 0.0, row_of[choice]
            for entry in range(start[row], start[row + 1]):
                if target[entry] == state:
                    staying += probability[entry]
                else:
                    mean += probability[entry] * values[target[entry]]
            q = reward[choice] + discount * mean
            if staying > 0:
                leaving = one_minus_discount + discount * (1 - staying)
                q = q / leaving if leaving > 1e-12 else q + discount * staying * values[state]
            if q > value:
                value, best = q, choice
        values[state], policy[state] = value, best


def sweep_in_place(problem: Problem, values: Doubles, policy: Indices, forwards: bool) -> None:
    """A Gauss-Seidel sweep, with self-loops divided out."""
    choices, rows = choice_arrays(problem), arrays_of(problem.rows.listed)
    sweep = _in_place.suited_to(problem.size)
    sweep(forwards, *choices, problem.one_minus_discount, *rows, values, unsigned(policy))


@Kernel
def _deviations(
    low: int, high: int, start: Array, target: Array | None, probability: Array, rounding: float,
    values: Array, rows: Array,
) -> None:  # fmt: skip
    for row in range(np.uint32(low), np.uint32(high)):
        # The likeliest next value is the centre, so that a rare, huge one costs no digits.
        likeliest, most = start[row], 0.0
        for entry in range(start[row], start[row + 1]):
            likeliest = entry if probability[entry] > most else likeliest
            most = max(most, probability[entry])
        centre = 0.0
        if most > 0:
            centre = values[likeliest - start[row] if target is None else target[likeliest]]
        mean = size = spread = 0.0
        for entry in range(start[row], start[row + 1]):
            deviation = values[entry - start[row] if target is None else target[entry]] - centre
            mean += probability[entry] * deviation
            size += probability[entry] * abs(deviation)
            spread += abs(deviation)
        # Probabilities may have been rounded up to TINY, and products may underflow.
        error = rounding * size + 1e10 * TINY * spread + (UNDERFLOW if spread > 0 else 0.0)
        rows[row, 0], rows[row, 1], rows[row, 2] = centre, mean, error


def _deviations_from_one_centre(
    problem: Problem, rounding: float, values: Doubles, rows: Doubles
) -> None:
    """Factored rows cannot each have their own. The value nearest to 0 spoils no small one."""
    centre = np.clip(0, values.min(), values.max())
    deviations = values - centre
    rows[:, 0] = np.where(problem.rows.is_empty, 0, centre)
    rows[:, 1] = problem.rows.expect(deviations)
    is_mixed = deviations.min() < 0 < deviations.max()
    sizes = problem.rows.expect(abs(deviations)) if is_mixed else abs(rows[:, 1])
    lost = problem.absolute_error(deviations, deviations[:0]) + UNDERFLOW * deviations.any()
    rows[:, 2] = (1 + 2 * rounding) * rounding * sizes + lost


@Kernel
def _advantages(
    low: int, high: int, first: Array, row_of: Array, reward: Array, discount: float,
    one_minus_discount: float,
    values: Array, rows: Array, advantage: Array, margin: Array,
) -> None:  # fmt: skip
    for state in range(np.uint32(low), np.uint32(high)):
        lost = one_minus_discount * values[state]
        for choice in range(first[state], first[state + 1]):
            row = row_of[choice]
            jump = rows[row, 0] - values[state]
            advantage[choice] = reward[choice] - lost + discount * (jump + rows[row, 1])
            sizes = abs(reward[choice]) + abs(lost) + abs(jump)
            is_zero = sizes == 0 and (one_minus_discount == 0 or values[state] == 0)
            margin[choice] += 3 * EPSILON * sizes + rows[row, 2] + (0.0 if is_zero else UNDERFLOW)


def advantages(problem: Problem, values: Array) -> Bounded:
    """Q − V for each choice, and a margin within which the true model's lies.

    True probabilities sum to exactly 1, so only *differences* of values need be weighted by
    them. The margin then scales with those differences, and not with the values themselves.
    """
    if problem.is_exact:
        return Bounded(q_values(problem, values) - values[problem.state_of], problem.reward_error)
    rows, count = np.empty((len(problem.rows), 3)), len(problem.reward)
    rounding = problem.rounding + 3 * EPSILON
    if problem.rows.is_factored:
        _deviations_from_one_centre(problem, rounding, values, rows)
    else:
        arguments = (*factors_of(problem.rows.listed), rounding, values, rows)
        _deviations.in_parts(len(rows), problem.rows.work, *arguments)
        if problem.cut_mass:
            rows[:, 2] += problem.cut_mass * np.ptp(values) * ~problem.rows.is_empty
    advantage, margin = np.empty(count), problem.reward_error + 0.0
    choices = (*choice_arrays(problem), problem.one_minus_discount)
    _advantages.in_parts(len(values), count, *choices, values, rows, advantage, margin)
    return Bounded(advantage, margin)
