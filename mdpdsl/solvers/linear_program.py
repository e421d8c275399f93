"""Linear programs, built and solved with cvxpy."""

import warnings
from typing import Any

import cvxpy as cp
import numpy as np
from scipy.sparse import csr_array

from mdpdsl import progress
from mdpdsl.arithmetic import Array
from mdpdsl.rows import first_in_segments, reduce_segments
from mdpdsl.solvers.policy_iteration import made_to_stop, policy_iteration
from mdpdsl.solvers.problem import Problem

SIMPLEX = {
    "solver": cp.HIGHS,
    "primal_feasibility_tolerance": 1e-10,
    "dual_feasibility_tolerance": 1e-10,
    "small_matrix_value": 1e-12,
}
INTERIOR_POINT = {"solver": cp.CLARABEL}


def run(program: Any, options: dict[str, Any]) -> str:
    """The status: optimal, infeasible, unbounded, or anything else for a failure.

    An inaccurate answer counts, because every answer is checked afterwards.
    """
    progress.report("solving a linear program")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            program.solve(**options)
    except (cp.SolverError, ValueError):
        return "failed"
    return str(program.status).removesuffix("_inaccurate")


def picking(indices: Array, width: int) -> Any:
    """The matrix whose row i picks entry `indices[i]` of a vector."""
    return csr_array(
        (np.ones(len(indices)), indices, np.arange(len(indices) + 1)), (len(indices), width)
    )


def most_used(problem: Problem, flow: Array) -> Array:
    most = reduce_segments(np.maximum, flow, problem.first)
    return first_in_segments(flow == most[problem.state_of], problem.first)


def by_constraint_generation(problem: Problem, policy: Array) -> Array | None:
    """Minimise Σ V subject to V(s) ≥ r + γ P V for every choice. Returns the basic policy.

    Few constraints bind, so start from those of a promising policy, and add any that the answer
    violates. The dual of a choice's constraint is its occupancy, which names the policy.
    """
    included = np.zeros(len(problem.reward), bool)
    violated = policy
    while not included[violated].all():
        included[violated] = True
        choices = np.flatnonzero(included)
        part = problem.take(choices)
        if (occupancy := _occupancy(part)) is None:
            return None
        policy = made_to_stop(problem, choices[most_used(part, occupancy)], policy)
        # The solver's own values are too rough to tell which constraints they violate.
        violated = next(policy_iteration(problem, policy)).improvement.policy
    return policy


def _occupancy(problem: Problem) -> Array | None:
    values, count = cp.Variable(len(problem)), len(problem)
    onward = problem.rows.take(problem.row_of).matrix(count)
    matrix = picking(problem.state_of, count) - problem.discount * onward
    bellman = matrix @ values >= problem.reward / (problem.largest_reward or 1)
    program = cp.Problem(cp.Minimize(cp.sum(values)), [bellman])
    for options in (INTERIOR_POINT, SIMPLEX):
        if run(program, options) == cp.OPTIMAL:
            return np.atleast_1d(bellman.dual_value)
    return None


def flows(problem: Problem, start: Array, average: bool) -> tuple[Any, Any, list[Any]]:
    """The occupancy of each choice, the flow that leads up to it, and their balance equations.

    Under `average` the occupancy is a long-run share, and a second, finite flow carries the
    start to where it lies. Otherwise the two are one.
    """
    count = len(problem)
    leaving = picking(problem.state_of, count).T
    by_row, onward = picking(problem.row_of, len(problem.rows)).T, problem.rows.matrix(count).T
    balance = []

    def net_outflow(flow: Any) -> Any:
        if len(problem.rows) > len(problem.row_of) / 2:
            return (leaving - problem.discount * onward @ by_row) @ flow
        # Pool the choices that share a row, so that the row enters the program once.
        pooled = cp.Variable(len(problem.rows))
        balance.append(pooled == by_row @ flow)
        return leaving @ flow - problem.discount * onward @ pooled

    occupancy = cp.Variable(len(problem.row_of), nonneg=True)
    if not average:
        balance.append(net_outflow(occupancy) == start)
        return occupancy, occupancy, balance
    approach = cp.Variable(len(problem.row_of), nonneg=True)
    balance.append(net_outflow(occupancy) == 0)
    balance.append(leaving @ occupancy + net_outflow(approach) == start)
    return occupancy, approach, balance


def long_run_policy(problem: Problem) -> Array | None:
    """The policy that the multichain program for the gain gives."""
    occupancy, approach, balance = flows(problem, np.ones(len(problem)), average=True)
    reward = problem.reward / (problem.largest_reward or 1)
    if run(cp.Problem(cp.Maximize(reward @ occupancy), balance), SIMPLEX) != cp.OPTIMAL:
        return None
    is_visited = reduce_segments(np.add, occupancy.value, problem.first) > 1e-9
    return np.where(
        is_visited, most_used(problem, occupancy.value), most_used(problem, approach.value)
    )
