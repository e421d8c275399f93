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


def long_run_policy(problem: Problem) -> Array | None:
    """The policy that the multichain program for the gain gives.

    The occupancy is each choice's long-run share. A second, finite flow carries the start there.
    """
    count = len(problem)
    leaving = picking(problem.state_of, count).T
    net = leaving - problem.rows.take(problem.row_of).matrix(count).T
    occupancy, approach = (cp.Variable(len(problem.row_of), nonneg=True) for _ in range(2))
    balance = [net @ occupancy == 0, leaving @ occupancy + net @ approach == 1]
    reward = problem.reward / (problem.largest_reward or 1)
    if run(cp.Problem(cp.Maximize(reward @ occupancy), balance), INTERIOR_POINT) != cp.OPTIMAL:
        return None
    is_visited = leaving @ occupancy.value > 1e-7
    return np.where(
        is_visited, most_used(problem, occupancy.value), most_used(problem, approach.value)
    )
