"""For chains that mix slowly: sweeps in place improve the policy, and Krylov steps evaluate it."""

from collections.abc import Iterator

import numpy as np

from mdpdsl import progress
from mdpdsl.arithmetic import EPSILON, Array
from mdpdsl.solvers.bellman import PolicySweeps, Step, backup, sweep_in_place
from mdpdsl.solvers.krylov import Krylov
from mdpdsl.solvers.policy_iteration import made_to_stop
from mdpdsl.solvers.problem import Problem, largest

REDUCTION = 0.01
MOST_ITERATIONS = 400
MOST_FAILURES = 3
MOST_ROUNDS = 200


def sweeps_per_round(problem: Problem) -> int:
    """About as much work as an evaluation. In place, choices cannot share their row's mean."""
    actions = len(problem.row_of) / len(problem)
    return 2 * min(3, int(20 / actions))


def inexact_policy_iteration(problem: Problem, stopping: Array, step: Step) -> Iterator[Step]:
    """Ends where rounding stalls it, or the Krylov steps fail."""
    values, policy, failures = step.values, step.policy.astype(np.int32), 0
    if sweeps := sweeps_per_round(problem):
        # From below, a good value spreads at once to every state that can reach it.
        worst = min(0, np.maximum.reduceat(problem.reward, problem.first[:-1]).min())
        values = np.full(len(problem), worst / max(problem.leak, 0.1 / len(problem)))
    for rounds in range(1, MOST_ROUNDS):
        progress.report(f"inexact policy iteration: round {rounds}")
        for sweep in range(sweeps):
            sweep_in_place(problem, values, policy, forwards=sweep % 2 == 0)
        policy = made_to_stop(problem, policy, stopping)
        residual = PolicySweeps(problem, policy)(values).values - values
        krylov = Krylov(problem.rows, problem.row_of[policy], problem.discount)
        reduction = REDUCTION if sweeps else REDUCTION**2
        correction, left = krylov.improve(residual, reduction, MOST_ITERATIONS)
        step = backup(problem, values + correction, policy)
        yield step
        failures += left > 0.2
        if failures == MOST_FAILURES or max(step.most, -step.least) <= 8 * EPSILON * largest(
            step.values
        ):
            return
        values, policy = step.values.copy(), step.policy.copy()
