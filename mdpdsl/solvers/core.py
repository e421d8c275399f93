"""Solve a `Problem` to a proven bound: run a method, certify, and refine if need be."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from mdpdsl.arithmetic import EPSILON, TINY, Array, objects
from mdpdsl.solvers.bellman import advantages
from mdpdsl.solvers.certificate import careful_bound, span_bound
from mdpdsl.solvers.goal import Goal, Uncertain
from mdpdsl.solvers.linear import Singular
from mdpdsl.solvers.methods import METHODS, Method, finish_by_policies
from mdpdsl.solvers.policy_iteration import Trapped, made_to_stop
from mdpdsl.solvers.problem import Problem, largest
from mdpdsl.solvers.value_iteration import residual

REFINEMENTS = 2


class Optimum(NamedTuple):
    """The optimum, and the values of `policy`, are both within `bound` of `values`."""

    values: Array
    policy: Array
    bound: float
    method: str
    bias: Array | None = None
    bias_error: float = 0
    """An estimate, which decides what counts as a tie."""


def optimise(
    problem: Problem, method: str, tolerance: float, policy: Array | None = None
) -> Optimum:
    """At discount 1, `policy` must be given, and must stop from every state."""
    policy = problem.first[:-1] if policy is None else policy
    if problem.is_exact:
        return _exactly(problem, method, policy)
    goal = Goal(tolerance)
    best = _refined(problem, _first_proven(problem, METHODS[method], goal, policy), goal)
    if not best.bound <= goal.required(problem, best.values):
        raise Uncertain(best.bound)
    return best


def _first_proven(problem: Problem, method: Method, goal: Goal, policy: Array) -> Optimum:
    """The first candidate that meets the goal, or else the last."""
    for name, step, solved in method(problem, policy, goal):
        if solved is None and residual(problem, step) > goal.residual(problem, step):
            continue
        values = step.values if solved is None else solved
        bound = np.inf
        if problem.leak:
            shift, bound = span_bound(problem, step)
            if solved is None:
                values = values + shift
            else:
                bound += largest(step.values + shift - solved) + EPSILON * largest(solved)
        if bound > goal.aim(values):
            bound = min(bound, careful_bound(problem, values, step.policy, goal.aim(values)))
        if bound <= goal.aim(values) or solved is not None:
            return Optimum(values, step.policy, bound, name)
        change = max(residual(problem, step), EPSILON * largest(values), TINY)
        goal.amplification = 2 * bound / change if bound < np.inf else 100 * goal.amplification
    bound = careful_bound(problem, step.values, step.policy, goal.aim(step.values))
    return Optimum(step.values, step.policy, bound, name)


def _refined(problem: Problem, best: Optimum, goal: Goal) -> Optimum:
    """Iterative refinement, which gives more digits than one double holds.

    With the advantages as its rewards, a problem's values are what `best.values` still lack.
    """
    aim, rest, total = goal.aim(best.values), best, best.values
    for _ in range(REFINEMENTS):
        if best.bound <= aim:
            break
        problem = problem.paying(*advantages(problem, rest.values))
        rest = _first_proven(
            problem,
            lambda p, start, _: finish_by_policies("pi", p, start),
            Goal(0, aim / 2),
            rest.policy,
        )
        total = total + rest.values
        bound = rest.bound + REFINEMENTS * EPSILON * (largest(total) + largest(rest.values))
        if bound < best.bound:
            best = Optimum(total, rest.policy, bound, best.method)
    return best


def _exactly(problem: Problem, method: str, stopping: Array) -> Optimum:
    """Find a policy in doubles, and let policy iteration in fractions confirm or improve it."""
    from mdpdsl.rationals import to_flint, to_fraction

    name, policy = "pi", stopping
    if method != "auto" or len(problem.reward) > len(problem):
        rounded, goal = problem.rounded(), Goal(1e-12)
        with suppress(Singular, Trapped):
            for name, step, _ in METHODS[method](rounded, stopping, goal):
                policy = step.policy
                if name != "pi" and residual(rounded, step) <= goal.residual(rounded, step):
                    break
    fast = problem.converted(to_flint, object)
    *_, (name, step, _) = finish_by_policies(name, fast, made_to_stop(problem, policy, stopping))
    return Optimum(objects(map(to_fraction, step.values)), step.policy, 0, name)
