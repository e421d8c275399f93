"""The optimal total reward: the plain method first, and others where doubles cannot prove it."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np

from mdpdsl.model.arithmetic import EPSILON, Indices
from mdpdsl.solvers.certificate import known_exactly
from mdpdsl.solvers.criteria.total.loops import NoTotal, merge_states, solve_reduced
from mdpdsl.solvers.methods.auto import rough_policy
from mdpdsl.solvers.methods.policy_iteration import ImproperPolicy, last, make_proper, policy_rounds
from mdpdsl.solvers.numerics import graphs, ordering
from mdpdsl.solvers.numerics.gmres import can_list, is_cheap_to_list
from mdpdsl.solvers.numerics.goal import Uncertain
from mdpdsl.solvers.numerics.problem import Problem
from mdpdsl.solvers.optimiser import Optimum, optimise


def optimise_total(problem: Problem, method: str, tolerance: float) -> Optimum:
    solve = partial(solve_reduced, solve=partial(best_attempt, method, tolerance))
    if method == "lp" or is_cheap_to_list(problem.rows):
        return _in_order(solve, problem.listed())
    if not can_list(problem.rows):
        return solve(problem)
    # Listed rows have closer bounds on their rounding, and more methods.
    with suppress(Uncertain):
        if (best := solve(problem)).worst_error <= 100 * tolerance:
            return best
    return solve(problem.listed())


def _in_order(solve: Callable[[Problem], Optimum], problem: Problem) -> Optimum:
    if not (order := ordering.by_components(problem)):
        return solve(problem)
    try:
        best = solve(order.problem)
    except NoTotal as fault:
        raise NoTotal(int(order.states[fault.state]), fault.is_unbounded) from None
    place = np.argsort(order.states)
    values, bounds, scale = (each[place] for each in (best.values, best.bounds, best.scale))
    policy = order.choices[best.policy[place]]
    return best._replace(values=values, policy=policy, bounds=bounds, scale=scale)


def best_attempt(method: str, tolerance: float, core: Problem, stopping: Indices) -> Optimum:
    """A policy that stops may take too long for doubles. A slight discount finds a faster one."""
    if core.is_exact or not core.has_choices:
        return _with_bounds(optimise(core, method, tolerance, stopping))
    found: list[Optimum] = []
    faults: list[Exception] = []
    attempts: list[Callable[[], Optimum]] = [
        lambda: optimise(core, method, tolerance, stopping),
        lambda: by_level_sets(core, tolerance, stopping),
        lambda: _from_quick_policy(method, tolerance, core, stopping),
    ]
    for attempt in attempts:
        try:
            found.append(_with_bounds(attempt()))
            if found[-1].worst_error <= 100 * tolerance:
                break
        except (ImproperPolicy, Uncertain) as fault:
            faults.append(fault)
    if not found:
        raise faults[-1]
    return min(found, key=lambda best: best.worst_error)


def by_level_sets(core: Problem, tolerance: float, stopping: Indices) -> Optimum:
    """For models in which one can wait for ages at no cost, and lose almost nothing by it.

    A quick policy gives a bound from below. Free movement among the states of almost equal value
    can only help, and makes each such level set one state. That problem gives a bound from above.
    """
    is_free = (core.reward == 0) & (core.reward_error == 0) & ~core.stops
    if not is_free.any():
        raise Uncertain
    policy = _quick_policy(core, stopping, [1e-2, 1e-5, 1e-8, 1e-11])
    below = _with_bounds(optimise(core.take(policy), "auto", tolerance))
    order = np.argsort(below.values)
    ranked, block = below.values[order], np.empty(len(core), np.int32)
    for gap in (1e-12, 1e-9, 1e-6):
        block[order] = np.cumsum(np.diff(ranked, prepend=ranked[0]) > gap * abs(ranked))
        merged = merge_states(core, block, is_free & graphs.staying(core, block))
        with suppress(Uncertain, NoTotal):
            above = solve_reduced(merged, partial(_from_quick_policy, "auto", tolerance))
            upper_bound = (above.values + above.bounds + EPSILON * abs(above.values))[block]
            bounds = np.maximum(below.bounds, upper_bound - below.values)
            best = below._replace(policy=policy, bounds=bounds, method="pi")
            known_exactly(core, best.values, policy, bounds)
            return best
    raise Uncertain


def _from_quick_policy(method: str, tolerance: float, core: Problem, stopping: Indices) -> Optimum:
    return _with_bounds(optimise(core, method, tolerance, _quick_policy(core, stopping, [1e-2])))


def _quick_policy(core: Problem, policy: Indices, losses: list[float]) -> Indices:
    """The best under discounts that lose these shares of a value on the longest way out."""
    stopping, graph = policy, graphs.ChoiceGraph(core)
    distance = 1 + int(graph.distance_to(graphs.states_with(core, core.stops)).max())
    for loss in losses:
        discounted = core.with_discount(2 * loss / distance)
        if loss == losses[0]:
            policy = rough_policy(discounted, policy, 1e-4)
        else:
            policy = last(policy_rounds(discounted, policy), 50).policy
    return make_proper(core, policy, stopping)


def _with_bounds(best: Optimum) -> Optimum:
    if not best.bounds.max() < np.inf:
        raise Uncertain
    return best
