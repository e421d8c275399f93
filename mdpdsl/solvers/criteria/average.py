"""The long-run reward per step, on any model: periodic, or with several closed classes."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from mdpdsl.model.arithmetic import EPSILON, Array
from mdpdsl.runtime import progress
from mdpdsl.solvers.core import Optimum, exact_optimum
from mdpdsl.solvers.criteria.ceiling import ceiling
from mdpdsl.solvers.criteria.gains import Evaluation
from mdpdsl.solvers.criteria.howard import howard, worse_choices
from mdpdsl.solvers.methods.auto import rough_policy
from mdpdsl.solvers.numerics.bellman import backup, expect
from mdpdsl.solvers.numerics.goal import Uncertain
from mdpdsl.solvers.numerics.linear import Singular, is_small
from mdpdsl.solvers.numerics.problem import Problem

MAX_SWEEPS = 100_000


def optimise_average(problem: Problem, method: str, tolerance: float) -> Optimum:
    """The method finds a policy, and Howard's policy iteration confirms or improves it."""
    rounded = problem.rounded() if problem.is_exact else problem
    name, start = "pi", backup(rounded, rounded.zeros(), rounded.first[:-1]).policy
    with suppress(Singular):
        name, start = _first_policy(rounded, method, start) or (name, start)

    def named(policy: Array) -> str:
        return name if name == "pi" or np.array_equal(policy, start) else f"{name}+pi"

    found, best = None, None
    if not problem.is_exact or len(problem.reward) > len(problem):
        with suppress(Singular):
            found = howard(Evaluation(rounded, start))
    policy = found.policy if found else start
    if problem.is_exact:
        found = howard(Evaluation(problem, policy))
        return exact_optimum(found.rough_gain, found.policy, named(found.policy), found.rough_bias)
    if found:
        with suppress(Uncertain):
            found, best = _proven(found, tolerance)
            is_blurred = found.in_doubt(found.advantages, 1e-6).any()
            if found.run.is_entrywise or (best.shortfall <= tolerance and not is_blurred):
                return best._replace(method=named(best.policy))
    found = howard(Evaluation(problem, policy, careful=True))
    again = _proven(found, tolerance)[1]
    best = best if best and max(best.shortfall, tolerance) < again.shortfall else again
    return best._replace(method=named(best.policy))


def _first_policy(problem: Problem, method: str, policy: Array) -> tuple[str, Array] | None:
    if method == "lp":
        from mdpdsl.solvers.methods.linear_program import optimal_policy

        return "lp", optimal_policy(problem, average=True)
    if method == "vi":
        return "vi", _relative_value_iteration(problem, policy)
    if method == "auto" and not is_small(len(problem)) and len(problem) < len(problem.reward):
        # What is best for a discount near 1 is nearly always best in the long run.
        return "pi", rough_policy(
            replace(problem, discount=1 - 1e-6, one_minus_discount=1e-6), policy, 1e-5
        )
    return None


def _relative_value_iteration(problem: Problem, policy: Array) -> Array:
    """Sweep until each state's change settles. Half steps keep a periodic chain from cycling."""
    values, change = problem.zeros(), problem.zeros()
    for sweeps in range(int(min(MAX_SWEEPS, 1e10 / problem.size))):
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


def _proven(found: Evaluation, tolerance: float) -> tuple[Evaluation, Optimum]:
    """Make every improvement that can be proven, and then bound the optimum from above."""
    problem, found = found.problem, howard(found, proven=True)
    bounds, worse = found.gain.bounds, None
    if len(problem.reward) > len(problem):
        top = ceiling(found, tolerance)
        bounds = np.maximum(found.gain.bounds, (top - found.gain.values) * (1 + 2 * EPSILON))
        worse = problem.origins(worse_choices(found))
    gain = found.gain.values
    return found, Optimum(gain, found.policy, bounds, found.scale, "", *found.bias, worse)
