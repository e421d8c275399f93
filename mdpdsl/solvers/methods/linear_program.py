"""The linear program of a `Problem`, in cvxpy.

Puterman, Markov Decision Processes (1994): section 6.9 with a discount, and sections 8.8 and 9.3
for the average reward.
"""

from typing import Any

import cvxpy as cp
import numpy as np
from scipy.sparse import csr_array

from mdpdsl.model.arithmetic import Doubles, Indices, Mask
from mdpdsl.model.transitions import offsets, reduce_segments
from mdpdsl.solvers.methods.lp_solver import run
from mdpdsl.solvers.numerics.problem import Problem, argmax_in_segments, max_norm

NEGLIGIBLE = 1e-7
"""A solver's answer may hold this much where it means 0."""

LARGEST_PENALTY = 1e6

HIGHS = {
    "primal_feasibility_tolerance": 1e-10,
    "dual_feasibility_tolerance": 1e-10,
    "small_matrix_value": 1e-12,
}
PRIMAL_SIMPLEX = {"simplex_strategy": 4, "simplex_scale_strategy": 0, "presolve": "off"}
CLARABEL = {"iterative_refinement_enable": False}
"""Only the basis is needed, because its digits are recomputed."""
SPARSE_FACTORS = {"direct_solve_method": "qdldl"}
"""The faster where steps lead to nearby states, and much the slower where they lead anywhere."""


def primal(problem: Problem, values: Any, reward: Any, bias: Any = None) -> list[Any]:
    """V ≥ r + γPV. With a `bias` h, the values are gains: g + h ≥ r + Ph, and g ≥ Pg.

    The duals of the first constraint are the occupancies, and those of g ≥ Pg the transient flow.
    """
    step = Transitions(problem)
    drop, shared = step.drop(values, problem.gamma)
    if bias is None:
        return [drop >= reward, *shared]
    bias_drop, bias_shared = step.drop(bias, 1)
    return [step.own @ values + bias_drop >= reward, drop >= 0, *shared, *bias_shared]


def dual(problem: Problem, weights: Doubles, occupancy: Any, transient: Any = None) -> list[Any]:
    """What leaves a state is its weight, plus γ times what enters it.

    For the average, the occupancy circulates, and a `transient` flow carries the weights to it.
    """
    step = Transitions(problem)
    outflow, shared = step.outflow(occupancy, problem.gamma)
    if transient is None:
        return [outflow == weights, *shared]
    arriving, also_shared = step.outflow(transient, 1)
    return [outflow == 0, step.own.T @ occupancy + arriving == weights, *shared, *also_shared]


def optimal_policy(problem: Problem, average: bool = False) -> Indices:
    """Maximise r · x over the occupancies x ≥ 0, and take each state's most used choice.

    This is the dual of Puterman's section 6.9.1, with weight 1 on every state. The solver stops at
    its own tolerances, so only the policy is kept, and its values are certified afterwards.
    """
    flows = [cp.Variable(len(problem.reward), nonneg=True) for _ in range(1 + average)]
    constraints = dual(problem, np.ones(len(problem)), *flows)
    program = cp.Problem(cp.Maximize(scaled_reward(problem) @ flows[0]), constraints)
    run(program, *suited_solver(problem))
    used = deciding_flow(problem, *(flow.value for flow in flows))
    return argmax_in_segments(used, problem.first)


class Transitions:
    """P as `direct + sharing @ shared`, so that a row that choices share is written only once."""

    def __init__(self, problem: Problem) -> None:
        rows, row_of, states = problem.rows.listed, problem.row_of, len(problem)
        is_shared = (np.bincount(row_of, minlength=len(rows)) > 1) & (rows.lengths > 1)
        shares = is_shared[row_of]
        self.own = selection(problem.state_of, states)
        self.shared = rows.take(np.flatnonzero(is_shared)).matrix(states)
        self.sharing = selection(offsets(is_shared)[row_of], self.shared.shape[0], shares)
        self.direct = selection(row_of, len(rows), ~shares) @ rows.matrix(states)

    def drop(self, values: Any, discount: float) -> tuple[Any, list[Any]]:
        """V − γPV for each choice, and the constraint that defines W = PV on the shared rows."""
        drop = (self.own - discount * self.direct) @ values
        if not self.shared.shape[0]:
            return drop, []
        means = cp.Variable(self.shared.shape[0], name="W")
        return drop - (discount * self.sharing) @ means, [means == self.shared @ values]

    def outflow(self, flow: Any, discount: float) -> tuple[Any, list[Any]]:
        """The transpose of `drop`: what leaves each state, less γ times what enters it."""
        outflow = (self.own - discount * self.direct).T @ flow
        if not self.shared.shape[0]:
            return outflow, []
        totals = cp.Variable(self.shared.shape[0], name="w")
        return outflow - (discount * self.shared.T) @ totals, [totals == self.sharing.T @ flow]


def selection(indices: Indices, width: int, where: Mask | None = None) -> Any:
    """The matrix whose row i picks entry `indices[i]` of a vector, or is 0 outside `where`."""
    where = np.ones(len(indices), bool) if where is None else where
    entries = np.ones(np.count_nonzero(where)), indices[where], offsets(where)
    return csr_array(entries, shape=(len(indices), width))


def scaled_reward(problem: Problem) -> Doubles:
    """Rewards near 1 suit a solver's tolerances. A huge penalty must not set the scale."""
    scale = max_norm(reduce_segments(np.maximum, problem.reward, problem.first))
    return np.maximum(problem.reward / (scale or problem.largest_reward or 1), -LARGEST_PENALTY)


def suited_solver(problem: Problem) -> tuple[str, dict[str, Any]]:
    """The default solver, and the options for each. Simplex is the surest on a small program.

    With many choices in each state, the primal simplex method is the fastest, but it fails very
    near discount 1. Otherwise interior points are.
    """
    choices = len(problem.reward)
    is_small = choices <= 2000
    is_wide = not is_small and choices >= 8 * len(problem) and problem.one_minus_discount >= 1e-4
    rows = problem.rows.listed
    spread = reduce_segments(np.maximum, rows.indices, rows.indptr).astype(float)
    spread -= reduce_segments(np.minimum, rows.indices, rows.indptr)
    options = {
        "HIGHS": HIGHS | (PRIMAL_SIMPLEX if is_wide else {}),
        "CLARABEL": CLARABEL | (SPARSE_FACTORS if spread.mean() < len(problem) / 20 else {}),
    }
    return "HIGHS" if is_small or is_wide else "CLARABEL", options


def deciding_flow(
    problem: Problem, occupancy: Doubles, transient: Doubles | None = None
) -> Doubles:
    """The occupancy, or in states that have none, the transient flow."""
    occupancy = np.asarray(np.maximum(np.ravel(occupancy), 0))
    if transient is None:
        return occupancy
    visits = reduce_segments(np.add, occupancy, problem.first)
    is_recurrent = visits > NEGLIGIBLE * visits.mean()
    return np.where(is_recurrent[problem.state_of], occupancy, np.maximum(np.ravel(transient), 0))
