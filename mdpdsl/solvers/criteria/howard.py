"""Howard's policy iteration for the long-run average, with any number of closed classes."""

import numpy as np

from mdpdsl.model.arithmetic import EPSILON, Array
from mdpdsl.model.transitions import first_in_segments, reduce_segments
from mdpdsl.runtime import progress
from mdpdsl.runtime.kernels import Kernel
from mdpdsl.solvers.criteria.gains import Evaluation
from mdpdsl.solvers.numerics.bellman import arrays_of, expect
from mdpdsl.solvers.numerics.long_run import LongRun
from mdpdsl.solvers.numerics.problem import Problem

SPARE_ROUNDS = 100
NOISE = 256 * EPSILON
"""Numbers that differ by less than this share of their terms count as tied."""


def howard(current: Evaluation, proven: bool = False) -> Evaluation:
    """Improve the gain where that is possible, and otherwise the bias.

    Choices are compared by quick estimates, or else by advantages with `proven` bounds.
    """
    problem, seen = current.problem, set[int]()
    while len(problem.reward) > len(problem):
        progress.report(f"policy iteration: round {len(seen) + 1}")
        policy = current.policy.astype(np.int32)
        seen.add(hash(policy.tobytes()))
        improved, keeps_gain = policy, np.ones(len(problem.reward), bool)
        if current.is_multichain:
            change, noise = _gain_changes(current, proven)
            improved = _improved(problem, policy, change, noise, keeps_gain)
            keeps_gain = np.asarray(change >= -noise, bool)
        if np.array_equal(improved, policy):
            merits = current.advantages if proven else _q_values(current)
            improved = _improved(problem, policy, *merits, keeps_gain)
        # Rounding can make it wander among ties. The bounds then show what was reached.
        is_wandering = len(seen) > SPARE_ROUNDS + len(problem) and not problem.is_exact
        if is_wandering or hash(improved.tobytes()) in seen:
            break
        current = Evaluation(problem, improved, current.run)
    return current


def _q_values(current: Evaluation) -> tuple[Array, Array]:
    problem, bias = current.problem, current.rough_bias
    q = problem.reward + expect(problem.rows, bias)[problem.row_of]
    if problem.is_exact:
        return q, 0 * q
    later = expect(problem.rows, _noise(current.run, abs(bias) / 16 + abs(current.rough_gain)))
    return q, NOISE * abs(problem.reward) + later[problem.row_of]


def _noise(run: LongRun, sizes: Array) -> Array:
    """An estimate of the rounding in a solution whose terms have these sizes."""
    return np.asarray(NOISE * (sizes if run.is_entrywise else 0 * sizes + sizes.max()))


def _improved(problem: Problem, policy: Array, merit: Array, noise: Array, allowed: Array) -> Array:
    """A state keeps its choice, unless an allowed one is better by more than the noise in both."""
    least = np.where(allowed, merit - noise, -np.inf)
    most = reduce_segments(np.maximum, least, problem.first)
    best = first_in_segments(np.asarray(least == most[problem.state_of], bool), problem.first)
    return np.where(most > (merit + noise)[policy], best, policy).astype(np.int32)


@Kernel
def _changes(
    state_of: Array, row_of: Array, start: Array, target: Array, probability: Array,
    gain: Array, errors: Array, change: Array, noise: Array,
) -> None:  # fmt: skip
    for choice in range(len(row_of)):
        state, row = state_of[choice], row_of[choice]
        for entry in range(start[row], start[row + 1]):
            other = target[entry]
            if gain[other] != gain[state]:
                change[choice] += probability[entry] * (gain[other] - gain[state])
                noise[choice] += probability[entry] * (errors[other] + errors[state])


def _gain_changes(current: Evaluation, proven: bool) -> tuple[Array, Array]:
    """For each choice, the mean change in the gain, and its noise.

    Steps between equal gains add no noise, so that a slight chance of another gain is seen.
    """
    problem, gain = current.problem, current.rough_gain
    change, noise = problem.zeros(len(problem.reward)), problem.zeros(len(problem.reward))
    if problem.is_exact:
        return expect(problem.rows, gain)[problem.row_of] - gain[problem.state_of], noise
    choices = (problem.state_of, problem.row_of, *arrays_of(problem.rows))
    errors = _noise(current.run, current.scale)
    _changes.suited_to(problem.size)(*choices, gain, errors, change, noise)
    if proven:
        sure = current.gain_changes
        is_decided = abs(sure.values) >= sure.bounds
        change[is_decided], noise[is_decided] = sure.at(is_decided)
    return change, noise


def worse_choices(found: Evaluation) -> Array:
    """The choices that lower the gain, or keep it and have a negative advantage."""
    is_worse = np.add(*found.advantages) < 0
    if found.is_multichain:
        change, noise = _gain_changes(found, proven=True)
        is_worse = (change < -noise) | (is_worse & (change <= noise))
    is_worse[found.policy] = False
    return np.flatnonzero(is_worse)
