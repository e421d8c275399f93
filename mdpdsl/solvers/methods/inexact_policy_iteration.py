"""For chains that mix slowly: sweeps in place improve the policy, and Krylov steps evaluate it."""

from collections.abc import Iterator

import numpy as np

from mdpdsl.model.arithmetic import EPSILON, Doubles, Indices
from mdpdsl.runtime import progress
from mdpdsl.solvers.methods.policy_iteration import make_proper
from mdpdsl.solvers.numerics import tuning
from mdpdsl.solvers.numerics.bellman import Iterate, backup, q_values, sweep_in_place
from mdpdsl.solvers.numerics.gmres import Gmres
from mdpdsl.solvers.numerics.linear import LuSystem, cost_of_factoring, krylov_for
from mdpdsl.solvers.numerics.policy_sweeps import PolicySweeps
from mdpdsl.solvers.numerics.problem import Problem, max_norm


class RoughEvaluator:
    """Krylov steps, until they fail on a chain that is narrow enough to factor."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.factors = problem, False
        self.iterations = 2 * tuning.QUICK_ITERATIONS

    def correction(self, policy: Indices, residual: Doubles, reduction: float) -> Doubles | None:
        problem = self.problem
        if not self.factors:
            krylov = krylov_for(problem.rows, problem.row_of[policy], problem.gamma)
            correction, left = krylov.improve(residual, reduction, self.iterations)
            if isinstance(krylov, Gmres) and krylov.gave_up:
                return None
            if left <= min(tuning.TOO_LITTLE, 30 * reduction):
                return correction
            if cost_of_factoring(problem.chain(policy)) > tuning.PATIENT_ITERATIONS:
                self.iterations = 2 * tuning.PATIENT_ITERATIONS
                correction, left = krylov.improve(residual, reduction, self.iterations)
                return correction if left <= tuning.TOO_LITTLE else None
        self.factors = True
        return LuSystem(problem.chain(policy).listed, problem.gamma).solve(residual)


def inexact_policy_iteration(
    problem: Problem, stopping: Indices, step: Iterate
) -> Iterator[Iterate]:
    """Ends where rounding stalls it, or an evaluation fails.

    The values start below the optimum, from where a good one spreads at once to every state that
    can reach it. At discount 1 they start as those of a policy that stops, which also keeps each
    later policy from taking much longer to.
    """
    # The sweeps of a round cost about as much as its evaluation.
    sweeps = 0 if problem.rows.is_factored else 2 * min(3, 20 * len(problem) // len(problem.row_of))
    values, evaluator = step.values, RoughEvaluator(problem)
    policy: Indices = step.policy.astype(np.int32)
    if sweeps and problem.one_minus_discount:
        worst = np.maximum.reduceat(problem.reward, problem.first[:-1]).min()
        values = np.full(len(problem), min(0, worst) / problem.one_minus_discount)
    for rounds in range(1, tuning.MAX_INEXACT_ROUNDS):
        progress.report(f"inexact policy iteration: round {rounds}")
        if problem.one_minus_discount or rounds > 1:
            for sweep in range(sweeps):
                sweep_in_place(problem, values, policy, forwards=sweep % 2 == 0)
            policy = make_proper(problem, policy, stopping)
        if problem.rows.is_factored:
            residual, reduction = q_values(problem.take(policy), values) - values, tuning.REDUCTION
        else:
            residual = PolicySweeps(problem).follow(policy)(values).values - values
            reduction = tuning.REDUCTION if sweeps else tuning.REDUCTION**2
        if not problem.one_minus_discount and residual.any():
            # What is left must be small beside a reward, or a loop might seem to pay.
            small = tuning.REDUCTION * problem.largest_reward
            reduction = min(reduction, small / max_norm(residual))
        if (correction := evaluator.correction(policy, residual, reduction)) is None:
            return
        step = backup(problem, values + correction, policy)
        yield step
        if step.largest_change <= 8 * EPSILON * max_norm(step.values):
            return
        values, policy = step.values.copy(), step.policy.copy()
