"""The long-run reward per step, on any model: periodic, or with several closed classes."""

from contextlib import suppress

import numpy as np

from mdpdsl.model.arithmetic import EPSILON, Indices
from mdpdsl.model.bounded import Bounded
from mdpdsl.solvers.criteria.average.gains import GainAndBias
from mdpdsl.solvers.criteria.average.howard import howard, worse_choices
from mdpdsl.solvers.criteria.average.spans import by_spans
from mdpdsl.solvers.criteria.average.upper_bound import upper_bound
from mdpdsl.solvers.methods.auto import rough_policy, with_policy_iteration
from mdpdsl.solvers.methods.value_iteration import relative_value_iteration
from mdpdsl.solvers.numerics.bellman import backup
from mdpdsl.solvers.numerics.goal import Uncertain
from mdpdsl.solvers.numerics.linear import Singular, is_small
from mdpdsl.solvers.numerics.problem import Problem
from mdpdsl.solvers.optimiser import Optimum


def optimise_average(problem: Problem, method: str, tolerance: float) -> Optimum:
    """The method finds a policy, and Howard's policy iteration confirms or improves it."""
    rounded = problem.in_doubles()
    name, start, sweeps = "pi", backup(rounded, rounded.zeros(), rounded.first[:-1]).policy, 0
    if method == "lp":
        from mdpdsl.solvers.methods.linear_program import optimal_policy

        name, start = "lp", optimal_policy(rounded, average=True)
    elif method == "vi":
        for step in relative_value_iteration(rounded, start):
            name, start, sweeps = "vi", step.policy, sweeps + 1
    elif method == "auto" and problem.has_choices and not is_small(len(problem), problem.size):
        # What is best for a discount near 1 is nearly always best in the long run.
        with suppress(Singular):
            start = rough_policy(rounded.with_discount(1e-6), start, 1e-5)
    best = _improved(problem, rounded, start, tolerance)
    name = name if np.array_equal(best.policy, start) else with_policy_iteration(name)
    # The first evaluation only confirms what the sweeps have found.
    return best._replace(method=name, iterations=max(sweeps - 1, 0) + best.iterations)


def _improved(problem: Problem, rounded: Problem, start: Indices, tolerance: float) -> Optimum:
    """First with quick linear solves, and then, if need be, with more accurate or exact ones."""
    if problem.rows.is_factored:
        # Several closed classes, or a chain that mixes slowly, need the transitions listed.
        with suppress(Uncertain):
            return by_spans(problem, start, tolerance)
        problem = rounded = problem.listed()
    found, best = None, None
    if not problem.is_exact or problem.has_choices:
        with suppress(Singular):
            found = howard(GainAndBias(rounded, start))
    policy, earlier = (found.policy, found.rounds - 1) if found else (start, 0)
    if problem.is_exact:
        found, none = howard(GainAndBias(problem, policy)), np.zeros(len(problem))
        gain, bias, rounds = found.rough_gain, found.rough_bias, earlier + found.rounds
        return Optimum(gain, found.policy, none, none, "pi", rounds, Bounded(bias, none))
    if found:
        with suppress(Uncertain):
            found, best = _proven(found, tolerance)
            is_imprecise = found.in_doubt(found.advantages, 1e-6).any()
            if found.run.is_entrywise or (best.worst_error <= tolerance and not is_imprecise):
                return best
    again = _proven(howard(GainAndBias(problem, policy, tight_bounds=True)), tolerance)[1]
    again = again._replace(iterations=earlier + again.iterations)
    return best if best and max(best.worst_error, tolerance) < again.worst_error else again


def _proven(found: GainAndBias, tolerance: float) -> tuple[GainAndBias, Optimum]:
    """Make every improvement that can be proven, and then bound the optimum from above."""
    problem, found = found.problem, howard(found, proven=True)
    bounds, worse = found.gain.bounds, None
    if problem.has_choices:
        top = upper_bound(found, tolerance)
        bounds = np.maximum(found.gain.bounds, (top - found.gain.values) * (1 + 2 * EPSILON))
        worse = problem.origins(worse_choices(found))
    gain, run = found.gain.values, found.run
    classes = np.where(run.is_recurrent, run.component, -1) if found.is_multichain else None
    return found, Optimum(
        gain, found.policy, bounds, found.scale, "pi", found.rounds, found.bias, worse, classes
    )
