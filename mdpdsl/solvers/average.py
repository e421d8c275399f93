"""The long-run reward per step, on any model: periodic, or with several closed classes."""

from contextlib import suppress
from dataclasses import replace
from itertools import count

import numpy as np

from mdpdsl import progress
from mdpdsl.arithmetic import EPSILON, Array
from mdpdsl.solvers import graphs
from mdpdsl.solvers.bellman import advantages, backup, expect
from mdpdsl.solvers.certificate import SAFETY
from mdpdsl.solvers.core import Optimum, exact_optimum
from mdpdsl.solvers.goal import Uncertain
from mdpdsl.solvers.linear import Singular, is_small
from mdpdsl.solvers.long_run import LongRun
from mdpdsl.solvers.methods import rough_policy
from mdpdsl.solvers.problem import Problem, largest
from mdpdsl.solvers.total import optimise_total

MOST_SWEEPS = 100_000
NOISE_LEVELS = (1e-12, 1e-15)
"""Smaller differences count as ties. Gains that differ by about the first need the second."""


def optimise_average(problem: Problem, method: str, tolerance: float) -> Optimum:
    """The method finds a policy, and Howard's policy iteration confirms or improves it."""
    rounded = problem.rounded() if problem.is_exact else problem
    name, start = "pi", backup(rounded, rounded.zeros(), rounded.first[:-1]).policy
    with suppress(Singular):
        name, start = _first_policy(rounded, method, start) or (name, start)
        if problem.is_exact and len(problem.reward) > len(problem):
            near = _howard(rounded, start, name, NOISE_LEVELS[0] * rounded.largest_reward)
            name, start = near.method, near.policy
    if problem.is_exact:
        return _howard(problem, start, name, 0)
    for noise in NOISE_LEVELS:
        best = _howard(problem, start, name, noise * problem.largest_reward)
        required = tolerance * max(largest(best.values), problem.largest_reward)
        if (bound := _bound(problem, best, tolerance, required)) <= required:
            scale = np.full(len(problem), required / tolerance)
            return best._replace(bounds=np.full(len(problem), bound), scale=scale)
        name, start = best.method, best.policy
    raise Uncertain(bound * tolerance / required)


def _first_policy(problem: Problem, method: str, policy: Array) -> tuple[str, Array] | None:
    if method == "lp":
        from mdpdsl.solvers.linear_program import long_run_policy

        found = long_run_policy(problem)
        return None if found is None else ("lp", found)
    if method == "vi":
        return "vi", _relative_value_iteration(problem, policy)
    if method == "auto" and not is_small(len(problem)) and len(problem) < len(problem.reward):
        # What is best for a discount near 1 is nearly always best in the long run.
        return "pi", rough_policy(replace(problem, discount=1 - 1e-6, leak=1e-6), policy, 1e-5)
    return None


def _relative_value_iteration(problem: Problem, policy: Array) -> Array:
    """Sweep until the changes settle. Half steps keep a periodic chain from oscillating."""
    values, change = problem.zeros(), problem.zeros()
    for sweeps in range(int(min(MOST_SWEEPS, 1e10 / problem.size))):
        progress.report(f"relative value iteration: sweep {sweeps:,}")
        step = backup(problem, values, policy)
        policy, earlier, change = step.policy, change, step.values - values
        if largest(change - earlier) <= 1e-9 * problem.largest_reward:
            break
        values += (change - change[0]) / 2
    return policy


def _gain_changes(problem: Problem, gain: Array, slack: float) -> Array:
    """For each choice, whether the next state's mean gain is lower (-1), the same, or higher."""
    change = expect(problem.rows, gain)[problem.row_of] - gain[problem.state_of]
    return np.asarray((change > slack).astype(int) - (change < -slack))


def _howard(problem: Problem, policy: Array, name: str, noise: float) -> Optimum:
    """Improve the gain where that is possible, and otherwise the bias."""
    seen, chain = set(), None
    for rounds in count(1):
        progress.report(f"policy iteration: round {rounds}")
        seen.add(hash(policy.astype(np.int32).tobytes()))
        chain = LongRun(problem.chain(policy), chain)
        gain, bias = chain.gain_and_bias(problem.reward[policy])
        improved, keeping = policy, np.arange(len(problem.reward))
        if len(chain.anchors) > 1:
            improved = backup(problem.paying(0 * problem.reward), gain, policy, float(noise)).policy
            keeps_gain = _gain_changes(problem, gain, noise) >= 0
            keeps_gain[policy] = True
            keeping = np.flatnonzero(keeps_gain)
        if np.array_equal(improved, policy):
            slack = 0.0 if problem.is_exact else noise + 16 * EPSILON * largest(bias)
            step = backup(problem.take(keeping), bias, np.searchsorted(keeping, policy), slack)
            improved = keeping[step.policy]
        if hash(improved.astype(np.int32).tobytes()) in seen:
            break
        policy, name = improved, name if name.endswith("pi") else f"{name}+pi"
    if problem.is_exact:
        return exact_optimum(gain, policy, name, bias)
    assert chain is not None
    earned, margin = advantages(problem.take(policy), bias)
    error = 2 * largest(chain.time) * (abs(earned - gain) + margin).max()
    return Optimum(gain, policy, 0 * gain, 0 * gain, name, bias, np.full(len(gain), error))


def _bound(problem: Problem, best: Optimum, tolerance: float, enough: float) -> float:
    """For any h, the gain on a loop lies between the least and greatest r + P h − h there."""
    assert best.bias is not None
    gain, (earned, margin) = best.values, advantages(problem, best.bias)
    above, below = earned + margin, (earned - margin)[best.policy]
    bound = SAFETY * max(above.max() - gain.min(), gain.max() - below.min())
    if bound <= enough:
        return float(bound)
    # The gains differ. Each loop then stops for its own, and the rest is a total.
    looping, highest, high_error = _best_loop(problem, gain, tolerance / 8)
    recurrent, attained, low_error = _best_loop(problem.take(best.policy), gain, tolerance / 8)
    excess = max(0, (above - gain[problem.state_of])[looping].max()) + (highest - gain).max()
    shortfall = max(0, (gain - below)[recurrent].max()) + (gain - attained).max()
    return float(SAFETY * max(excess + high_error, shortfall + low_error, 0))


def _best_loop(problem: Problem, gain: Array, tolerance: float) -> tuple[Array, Array, float]:
    """The choices on loops, and the best mean `gain` of a loop that each state can settle in."""
    looping = graphs.end_components(problem, np.ones(len(problem.row_of), bool))[1]
    states, least = np.flatnonzero(graphs.states_with(problem, looping)), gain.min()
    settling = problem.paying(0 * problem.reward).with_stops(states, gain[states] - least)
    best = optimise_total(settling, "auto", tolerance)
    return looping, best.values + least, best.bounds.max() + 4 * EPSILON * largest(gain)
