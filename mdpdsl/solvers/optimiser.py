"""Solve a `Problem` to a proven bound.

1. A method yields candidates: values, and the policy that is greedy for them.
2. A candidate that looks good enough is given bounds. MacQueen's, which all states share, are
   tried first, and then bounds for each state. The first candidate to meet the tolerance wins.
3. If the method can get no closer, iterative refinement solves for what the values still lack.

In fractions, a policy is found in doubles and then confirmed by exact policy iteration.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from mdpdsl.model.arithmetic import EPSILON, Array, Doubles, Indices, objects
from mdpdsl.model.bounded import Bounded
from mdpdsl.solvers.certificate import estimated_scale, known_exactly, span_bound, state_bounds
from mdpdsl.solvers.methods.auto import (
    METHODS,
    Candidate,
    finish_by_policies,
    with_policy_iteration,
)
from mdpdsl.solvers.methods.policy_iteration import ImproperPolicy, last, make_proper, policy_rounds
from mdpdsl.solvers.numerics import budget, tuning
from mdpdsl.solvers.numerics.bellman import Iterate, advantages
from mdpdsl.solvers.numerics.goal import Goal, common_scale, residual, worst_error
from mdpdsl.solvers.numerics.linear import Singular
from mdpdsl.solvers.numerics.problem import Problem, max_norm


class Optimum(NamedTuple):
    """In each state, the optimum and the value of `policy` are within `bounds` of `values`."""

    values: Array
    policy: Array
    bounds: Doubles
    scale: Doubles
    """What each bound is judged against. It may be an underestimate."""
    method: str
    iterations: int
    bias: Bounded | None = None
    worse: Indices | None = None
    """The model's choices that are proven not to be best, however wide the bounds are."""
    classes: Indices | None = None
    """Under `average`, if the policy has several closed classes: that of each state, or -1."""

    @property
    def worst_error(self) -> float:
        return worst_error(self.bounds, self.scale)


def optimise(
    problem: Problem, method: str, tolerance: float, policy: Indices | None = None
) -> Optimum:
    """Aim for the tolerance in every state, and return the best bounds that were proven.

    At discount 1, `policy` must stop from every state. By default it takes each first choice.
    """
    policy = problem.first[:-1] if policy is None else policy
    if problem.is_exact:
        return _exactly(problem, method, policy)
    goal = Goal(tolerance)
    for count, (name, step, solved) in enumerate(METHODS[method](problem, policy, goal), 1):
        if solved is None and not goal.is_met(problem, step):
            continue
        values, bound = _with_macqueen_bound(problem, step, solved)
        bounds = np.full(len(values), bound)
        best = Optimum(values.copy(), step.policy, bounds, abs(values), name, count)
        if bound <= tolerance * (best.scale.min() - bound):
            return best
        best = _with_state_bounds(problem, best, tolerance)
        if (missed_by := best.worst_error / tolerance) <= 1:
            return best
        tighter = 2 * missed_by if best.bounds.max() < np.inf else 100
        goal.max_residual = residual(problem, step) / tighter
        # Plain sweeps keep small values accurate, whatever the large ones do.
        if solved is not None or (name != "vi" and goal.is_out_of_reach(values)):
            break
    else:
        unproven = np.full(len(problem), np.inf)
        best = Optimum(step.values, step.policy, unproven, problem.zeros(), name, count)
    best = best._replace(policy=make_proper(problem, best.policy, policy))
    return _refined(problem, best, tolerance)


def _with_macqueen_bound(
    problem: Problem, step: Iterate, solved: Doubles | None
) -> tuple[Doubles, float]:
    """The values, and one bound for them all. Without a discount there is none."""
    values = step.values if solved is None else solved
    if not problem.one_minus_discount:
        return values, np.inf
    shift, bound = span_bound(problem, step)
    # A shift would blur the small values, so it is left out where it gains little.
    if solved is None and (step.least > 0 or step.most < 0 or not _spans_scales(values)):
        return values + shift, bound
    return values, bound + (max_norm(step.values + shift - values) + EPSILON * max_norm(values))


def _spans_scales(values: Doubles, spread: float = 4) -> bool:
    return not common_scale(values.min(), values.max(), spread)


def _with_state_bounds(problem: Problem, best: Optimum, tolerance: float) -> Optimum:
    """Try ever more costly proofs, until the bounds meet the tolerance."""
    shared = best.bounds[0]
    # The shared bound may do for all values but those that are exactly 0.
    smallest = best.scale.min(where=best.scale > shared, initial=np.inf)
    if shared <= tolerance * smallest and shared < np.inf:
        best = _with_exact_zeros(problem, best)
        if best.worst_error <= tolerance:
            return best
    for bounds in state_bounds(problem, best.values, best.policy, not problem.one_minus_discount):
        if bounds[0] < np.inf:
            best = _with_exact_zeros(problem, best._replace(bounds=np.minimum(bounds, best.bounds)))
            if best.worst_error <= tolerance:
                return best
    return _with_scale(problem, best)


def _with_exact_zeros(problem: Problem, best: Optimum) -> Optimum:
    known_exactly(problem, best.values, best.policy, best.bounds)
    return best._replace(scale=np.maximum(abs(best.values) - best.bounds, 0))


def _with_scale(problem: Problem, best: Optimum) -> Optimum:
    """Where terms cancel, a state's scale is larger than its value."""
    best = _with_exact_zeros(problem, best)
    chain, sizes = problem.chain(best.policy), problem.reward_sizes(best.policy)
    return best._replace(scale=estimated_scale(chain, sizes, problem.gamma, best.scale))


def _refined(problem: Problem, best: Optimum, tolerance: float) -> Optimum:
    """Policy iteration that heeds small values, and then iterative refinement.

    With the advantages as its rewards, a problem's values are what the first values still lack.
    That gives more digits than one double holds. Each round solves that problem, the `rest`, and
    adds its values to the `total`.
    """
    rest, total, policy, name = problem, problem.zeros(), best.policy, best.method
    if not _spans_scales(best.values, spread=1000):
        rest, total = problem.paying(*advantages(problem, best.values)), best.values
    for _ in range(1 + tuning.REFINEMENTS):
        try:
            improved, values, _ = last(policy_rounds(rest, policy, locally=True), tuning.MAX_ROUNDS)
        except (ImproperPolicy, Singular):
            if best.bounds.max() < np.inf:
                break
            raise
        is_same = name.endswith("pi") or np.array_equal(improved, policy)
        name = name if is_same else with_policy_iteration(name)
        total, policy = total + values, improved
        rounding = (1 + tuning.REFINEMENTS) * EPSILON * (abs(total) + abs(values))
        unproven = np.full(len(total), np.inf)
        found = Optimum(total.copy(), policy, unproven, total, name, best.iterations)
        for bounds in state_bounds(rest, values, policy, thorough=True):
            found = found._replace(bounds=np.minimum(found.bounds, bounds + rounding))
            found = _with_scale(problem, found)
            if found.worst_error <= tolerance:
                return found
        if found.worst_error <= best.worst_error:
            best = found
        rest = rest.paying(*advantages(rest, values))
    return best


def _rough(problem: Problem, method: str, start: Indices, goal: Goal) -> Iterator[Candidate]:
    """Beside work in fractions dense solves cost little, and they spare loading Numba."""
    cells = tuning.CELLS_BEFORE_FRACTIONS
    is_large = max(len(problem.rows), 4 * len(problem)) * len(problem) > cells
    # Dense solves are not counted, so work that nobody asked for must do without them.
    if method != "auto" or is_large or budget.is_limited():
        return METHODS[method](problem, start, goal)
    rounds = policy_rounds(problem, start, cells=cells)
    return (Candidate("pi", each.improvement) for each in rounds)


def _exactly(problem: Problem, method: str, stopping: Indices) -> Optimum:
    """Find a policy in doubles, and let policy iteration in fractions confirm or improve it."""
    from mdpdsl.model.rationals import to_flint, to_fraction

    name, policy, count = "pi", stopping, 0
    if method != "auto" or problem.has_choices:
        rounded, goal = problem.in_doubles(), Goal(1e-12)
        with suppress(Singular, ImproperPolicy):
            for name, step, _ in _rough(rounded, method, stopping, goal):
                policy, count = step.policy, count + 1
                if name != "pi" and goal.is_met(rounded, step):
                    break
    fast, policy = problem.converted(to_flint, object), make_proper(problem, policy, stopping)
    *changes, (name, step, _) = finish_by_policies(name, fast, policy)
    values, none = objects(map(to_fraction, step.values)), np.zeros(len(problem))
    return Optimum(values, step.policy, none, none, name, max(count, 1) + len(changes))
