"""The long-run reward per step, on any model: periodic, or with several closed classes."""

from contextlib import suppress
from dataclasses import replace
from itertools import count
from typing import NamedTuple

import numpy as np

from mdpdsl import progress
from mdpdsl.arithmetic import EPSILON, Array
from mdpdsl.kernel import Kernel
from mdpdsl.rows import first_in_segments, reduce_segments
from mdpdsl.solvers import gains
from mdpdsl.solvers.bellman import advantages, arrays_of, backup, expect
from mdpdsl.solvers.core import Optimum, exact_optimum
from mdpdsl.solvers.goal import shortfall
from mdpdsl.solvers.linear import Singular, is_small, linear_system
from mdpdsl.solvers.long_run import LongRun
from mdpdsl.solvers.methods import rough_policy
from mdpdsl.solvers.problem import Problem, largest

MOST_SWEEPS = 100_000
REFINEMENTS = 2
NOISE = 256 * EPSILON
"""Numbers that differ by less than this share of their terms count as tied."""


class Stable(NamedTuple):
    """A policy that policy iteration leaves alone, with its gain and bias before any proof."""

    policy: Array
    method: str
    run: LongRun
    gain: Array
    bias: Array


def optimise_average(problem: Problem, method: str, tolerance: float) -> Optimum:
    """The method finds a policy, and Howard's policy iteration confirms or improves it."""
    rounded = problem.rounded() if problem.is_exact else problem
    name, start = "pi", backup(rounded, rounded.zeros(), rounded.first[:-1]).policy
    with suppress(Singular):
        name, start = _first_policy(rounded, method, start) or (name, start)
        if problem.is_exact and len(problem.reward) > len(problem):
            start, name = _howard(rounded, start, name)[:2]
    if problem.is_exact:
        found = _howard(problem, start, name)
        return exact_optimum(found.gain, found.policy, found.method, found.bias)
    best = None
    with suppress(Singular):
        found = _howard(problem, start, name)
        best, start, name = _proven(problem, found, tolerance), found.policy, found.method
        if best.shortfall <= tolerance or found.run.is_entrywise:
            return best
    again = _proven(problem, _howard(problem, start, name, careful=True), tolerance)
    return best if best and best.shortfall < again.shortfall else again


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
    """Sweep until each state's change settles. Half steps keep a periodic chain from cycling."""
    values, change = problem.zeros(), problem.zeros()
    for sweeps in range(int(min(MOST_SWEEPS, 1e10 / problem.size))):
        progress.report(f"relative value iteration: sweep {sweeps:,}")
        step = backup(problem, values, policy)
        policy, earlier, change = step.policy, change, step.values - values
        slack = 1e-10 * abs(change) + 16 * EPSILON * (abs(values) + abs(problem.reward[policy]))
        if np.all(abs(change - earlier) <= slack):
            # A choice that leads to a greater change will overtake the rest, however late.
            onward = expect(problem.rows, change - 4 * slack)[problem.row_of]
            if np.all(onward <= (change + 4 * slack)[problem.state_of]):
                break
        # To take off the change nearest to 0 keeps the small values small.
        values += (change - np.clip(0, step.least, step.most)) / 2
    return policy


def _howard(
    problem: Problem, policy: Array, name: str, run: LongRun | None = None, careful: bool = False
) -> Stable:
    """Improve the gain where that is possible, and otherwise the bias."""
    seen = set()
    for rounds in count(1):
        progress.report(f"policy iteration: round {rounds}")
        seen.add(hash(policy.astype(np.int32).tobytes()))
        careful |= run is not None and run.careful
        run = LongRun(problem.chain(policy), problem.probability_error, run, careful)
        reward, is_multichain = problem.reward[policy], len(run.anchors) > 1
        gain, bias = run.gain_and_bias(reward, centred=is_multichain or problem.is_exact)
        if len(problem.reward) == len(problem):
            break
        if not (problem.is_exact or largest(bias) < 1e250):
            # The bias has overflowed. With a slight discount, it still points the way.
            bias = linear_system(run.rows, 1 - 1e-12).solve(reward - gain)
        improved, keeps_gain = policy, np.ones(len(problem.reward), bool)
        if is_multichain:
            change, noise = _gain_changes(problem, gain, _noise(run, run.mean(abs(reward)).values))
            improved = _improved(problem, policy, change, noise, keeps_gain)
            keeps_gain = np.asarray(change >= -noise, bool)
        if np.array_equal(improved, policy):
            q = problem.reward + expect(problem.rows, bias)[problem.row_of]
            noise = 0 * q
            if not problem.is_exact:
                later = expect(problem.rows, _noise(run, abs(bias) / 16 + abs(gain)))
                noise = NOISE * abs(problem.reward) + later[problem.row_of]
            improved = _improved(problem, policy, q, noise, keeps_gain)
        if hash(improved.tobytes()) in seen:
            break
        policy, name = improved, name if name.endswith("pi") else f"{name}+pi"
    assert run is not None
    return Stable(policy, name, run, gain, bias)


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
def _differences(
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


def _gain_changes(problem: Problem, gain: Array, errors: Array) -> tuple[Array, Array]:
    """For each choice, the mean change in the gain, and its noise.

    Steps between equal gains add no noise, so that a slight chance of another gain is seen.
    """
    change, noise = problem.zeros(len(problem.reward)), problem.zeros(len(problem.reward))
    if problem.is_exact:
        return expect(problem.rows, gain)[problem.row_of] - gain[problem.state_of], noise
    choices = (problem.state_of, problem.row_of, *arrays_of(problem.rows))
    _differences.suited_to(problem.size)(*choices, gain, errors, change, noise)
    return change, noise


def _proven(problem: Problem, found: Stable, tolerance: float) -> Optimum:
    """Bound the policy's gain, and then the optimum from above.

    To pay r + P h − h in place of r changes no policy's gain. With the bias as h, that is nearly
    the gain for the best choices, and less for the rest. Solving again with those rewards refines
    the bias beyond one double, and tells apart choices that it left tied.
    """
    gain, scale = gains.bounded_gain(problem, found.policy, found.run, found.bias, tolerance)
    bounds, shaped, rest, ceiling = gain.bounds, problem, found, np.full(len(problem), np.inf)
    for left in range(REFINEMENTS, -1, -1) if len(problem.reward) > len(problem) else ():
        earned, margin = advantages(shaped, rest.bias)
        enough = gain.values + tolerance * scale
        ceiling = np.minimum(ceiling, gains.ceiling(problem, earned + margin, enough, tolerance))
        bounds = np.maximum(gain.bounds, (ceiling - gain.values) * (1 + 2 * EPSILON))
        if not left or shortfall(ceiling - gain.values, scale) <= tolerance:
            break
        # The margin counts twice, so that a choice that is only on the way to a loop stays below.
        shaped = shaped.paying(earned + 2 * margin)
        rest = _howard(shaped, rest.policy, found.method, rest.run)
        if not np.array_equal(rest.policy, found.policy):
            other = _howard(problem.take(rest.policy), np.arange(len(problem)), "", rest.run)
            new = gains.bounded_gain(problem, rest.policy, other.run, other.bias, tolerance)
            lead, doubt = new[0].values - gain.values, new[0].bounds + gain.bounds
            if np.any(lead > doubt) and not np.any(lead < -doubt):
                found, (gain, scale) = other._replace(policy=rest.policy, method=rest.method), new
    bias = gains.bounded_bias(problem.take(found.policy), found.run, gain)
    return Optimum(gain.values, found.policy, bounds, scale, found.method, *bias)
