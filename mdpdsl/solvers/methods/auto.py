"""Each method, as a stream of ever better candidates. The caller stops once one is proven."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from mdpdsl.model.arithmetic import Array, Indices
from mdpdsl.solvers.methods.inexact_policy_iteration import inexact_policy_iteration
from mdpdsl.solvers.methods.policy_iteration import last, make_proper, policy_rounds
from mdpdsl.solvers.methods.value_iteration import (
    is_stalled,
    modified_policy_iteration,
    value_iteration,
)
from mdpdsl.solvers.numerics import ordering
from mdpdsl.solvers.numerics.bellman import Iterate, backup
from mdpdsl.solvers.numerics.gmres import is_worth_listing
from mdpdsl.solvers.numerics.goal import Goal
from mdpdsl.solvers.numerics.linear import Singular, is_small
from mdpdsl.solvers.numerics.problem import Problem, argmax_in_segments


class Candidate(NamedTuple):
    """`step` is a backup. `solved` holds the values of its policy, if they came by linear solve."""

    method: str
    step: Iterate
    solved: Array | None = None


Method = Callable[[Problem, Array, Goal], Iterator[Candidate]]
"""It starts from a policy, which at discount 1 stops."""


def with_policy_iteration(name: str) -> str:
    return name if name.split("+")[-1] == "pi" else f"{name}+pi"


def finish_by_policies(name: str, problem: Problem, policy: Indices) -> Iterator[Candidate]:
    """Policy iteration, named as a method only once it has had to change something."""
    for each in policy_rounds(problem, policy):
        yield Candidate(name, each.improvement, each.values if each.is_stable else None)
        name = with_policy_iteration(name)


def pi(problem: Problem, policy: Indices, goal: Goal) -> Iterator[Candidate]:
    yield from finish_by_policies("pi", problem, policy)


def vi(problem: Problem, policy: Indices, goal: Goal) -> Iterator[Candidate]:
    for step in value_iteration(problem, policy, goal):
        yield Candidate("vi", step)
    name = "vi" if is_stalled(problem, step) else "vi+pi"
    yield from finish_by_policies(name, problem, make_proper(problem, step.policy, policy))


def lp(problem: Problem, policy: Indices, goal: Goal) -> Iterator[Candidate]:
    """The program gives a basis. Its values are then recomputed, for more digits."""
    from mdpdsl.solvers.methods.linear_program import optimal_policy
    from mdpdsl.solvers.methods.lp_solver import SolverFailed

    try:
        found = optimal_policy(problem)
    except SolverFailed as failure:
        if not problem.one_minus_discount and "unbounded" in failure.status:
            # If some loop gains, this raises `ImproperPolicy`, which names the loop.
            with suppress(Singular):
                last(policy_rounds(problem, policy))
        raise
    stopping = make_proper(problem, found, policy)
    name = "lp" if np.array_equal(stopping, found) else "lp+pi"
    yield from finish_by_policies(name, problem, stopping)


def auto(problem: Problem, policy: Indices, goal: Goal) -> Iterator[Candidate]:
    """The cheapest sweeps first, and heavier tools only where those are seen to crawl."""
    if is_small(len(problem), problem.size, len(problem.reward)):
        if problem.one_minus_discount:
            greedy = argmax_in_segments(problem.reward, problem.first)
            policy = np.where(problem.reward[greedy] > problem.reward[policy], greedy, policy)
        yield from pi(problem, policy, goal)
        return
    step = Iterate(problem.zeros(), policy, 0, 0)
    if problem.rows.is_factored and problem.one_minus_discount:
        # A sweep under one policy costs as much as a backup, and Krylov steps make more of each.
        step = backup(problem, step.values, policy)
    elif problem.one_minus_discount:
        for step in modified_policy_iteration(problem, policy, goal):
            yield Candidate("mpi", step)
    if order := ordering.for_sweeps(problem, step.values):
        inner = inexact_policy_iteration(order.problem, order.policy(policy), order.step(step))
        steps: Iterator[Iterate] = map(order.restore, inner)
    else:
        steps = inexact_policy_iteration(problem, policy, step)
    for step in steps:
        yield Candidate("krylov pi", step)
    if problem.rows.is_factored and is_worth_listing(problem.rows, len(problem)):
        yield from auto(problem.listed(), policy, goal)
        return
    yield from finish_by_policies("pi", problem, make_proper(problem, step.policy, policy))


def rough_policy(problem: Problem, policy: Indices, tolerance: float = 1e-6) -> Indices:
    """A policy that is probably optimal, or nearly so, with no proof."""
    goal = Goal(tolerance)
    for _, step, _ in auto(problem, policy, goal):
        if goal.is_met(problem, step):
            break
    return step.policy


METHODS: dict[str, Method] = {"auto": auto, "lp": lp, "vi": vi, "pi": pi}
