"""Howard's policy iteration for the long-run average, with any number of closed classes."""

from functools import partial

import numpy as np

from mdpdsl.model.arithmetic import Array, Doubles, Indices, Mask
from mdpdsl.runtime.kernels import Kernel
from mdpdsl.solvers.criteria.average.gains import GainAndBias
from mdpdsl.solvers.methods.policy_iteration import fingerprint, last, policy_iteration
from mdpdsl.solvers.numerics import tuning
from mdpdsl.solvers.numerics.bellman import arrays_of, expect_next, q_values
from mdpdsl.solvers.numerics.long_run import LongRun
from mdpdsl.solvers.numerics.problem import Problem, argmax_in_segments


def howard(current: GainAndBias, proven: bool = False) -> GainAndBias:
    """Multichain policy iteration: Puterman (1994), section 9.2.

    Choices are compared by quick estimates, or else by advantages with `proven` bounds.
    """
    problem = current.problem
    if not problem.has_choices:
        return current

    def evaluate(policy: Indices) -> GainAndBias:
        nonlocal current
        if policy is not current.policy:
            current = GainAndBias(problem, policy, current)
        return current

    rounds = policy_iteration(current.policy, evaluate, partial(_improve, proven), fingerprint)
    # Rounding can make it wander among ties. The bounds then show what was reached.
    most = None if problem.is_exact else tuning.SPARE_ROUNDS + len(problem) + 1
    last(rounds, most)
    return current


def _improve(proven: bool, current: GainAndBias) -> Indices:
    """Improve the gain where that is possible, and otherwise the bias."""
    problem, policy = current.problem, current.policy
    keeps_gain = np.ones(len(problem.reward), bool)
    if current.is_multichain:
        change, noise = _gain_changes(current, proven)
        improved = _greedy(problem, policy, change, noise, keeps_gain)
        if not np.array_equal(improved, policy):
            return improved
        keeps_gain = np.asarray(change >= -noise, bool)
    merits = current.advantages if proven else _q_with_noise(current)
    return _greedy(problem, policy, *merits, keeps_gain)


def _q_with_noise(current: GainAndBias) -> tuple[Array, Array]:
    problem, bias = current.problem, current.rough_bias
    q = q_values(problem, bias)
    if problem.is_exact:
        return q, 0 * q
    later = expect_next(problem, _noise(current.run, abs(bias) / 16 + abs(current.rough_gain)))
    return q, tuning.NOISE * abs(problem.reward) + later


def _noise(run: LongRun, sizes: Doubles) -> Doubles:
    """An estimate of the rounding in a solution whose terms have these sizes."""
    return np.asarray(tuning.NOISE * (sizes if run.is_entrywise else 0 * sizes + sizes.max()))


def _greedy(
    problem: Problem, policy: Indices, merit: Array, noise: Array, allowed: Mask
) -> Indices:
    """A state keeps its choice, unless an allowed one is better by more than the noise in both."""
    least = np.where(allowed, merit - noise, -np.inf)
    best = argmax_in_segments(least, problem.first)
    return np.where(least[best] > (merit + noise)[policy], best, policy).astype(np.int32)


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


def _gain_changes(current: GainAndBias, proven: bool) -> tuple[Array, Array]:
    """For each choice, the mean change in the gain, and its noise.

    Steps between equal gains add no noise, so that a slight chance of another gain is seen.
    """
    problem, gain = current.problem, current.rough_gain
    change, noise = problem.zeros(len(problem.reward)), problem.zeros(len(problem.reward))
    if problem.is_exact:
        return expect_next(problem, gain) - gain[problem.state_of], noise
    choices = (problem.state_of, problem.row_of, *arrays_of(problem.rows.listed))
    errors = _noise(current.run, current.scale)
    _changes.suited_to(problem.size)(*choices, gain, errors, change, noise)
    if proven:
        sure = current.gain_changes
        is_decided = abs(sure.values) >= sure.bounds
        change[is_decided], noise[is_decided] = sure.at(is_decided)
    return change, noise


def worse_choices(found: GainAndBias) -> Indices:
    """The choices that lower the gain, or keep it and have a negative advantage."""
    is_worse = found.advantages.high < 0
    if found.is_multichain:
        change, noise = _gain_changes(found, proven=True)
        is_worse = (change < -noise) | (is_worse & (change <= noise))
    is_worse[found.policy] = False
    return np.flatnonzero(is_worse)
