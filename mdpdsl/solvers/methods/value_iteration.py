"""Value iteration, and its faster relatives, each run for as long as it makes good progress."""

from collections.abc import Iterator
from itertools import count
from math import inf, log

import numpy as np

from mdpdsl.model.arithmetic import EPSILON, Array
from mdpdsl.runtime import progress
from mdpdsl.solvers.numerics.bellman import Step, backup
from mdpdsl.solvers.numerics.goal import NEGLIGIBLE, Goal
from mdpdsl.solvers.numerics.policy_sweeps import PolicySweeps
from mdpdsl.solvers.numerics.problem import Problem, max_norm

MAX_SWEEPS = 300_000
MAX_WORK = 3e11
PATIENT_ROUNDS = 30


def residual(problem: Problem, step: Step) -> float:
    """What must shrink. With nothing that stops, a change common to all states does not count."""
    return max(step.most, -step.least) if problem.can_stop else (step.most - step.least) / 2


def is_stalled(problem: Problem, step: Step) -> bool:
    """Whether the residual is lost in the rounding of the largest value."""
    return residual(problem, step) <= 4 * EPSILON * max_norm(step.values)


def sweeps_needed(before: float, now: float, sweeps: float, wanted: float) -> float:
    """How many more it will take, at the rate just seen."""
    if now <= wanted:
        return 0
    return inf if now >= before or wanted <= 0 else sweeps * log(now / wanted) / log(before / now)


def value_iteration(problem: Problem, policy: Array, goal: Goal) -> Iterator[Step]:
    """Plain sweeps from zero. They end if rounding stalls them, or the goal is hopelessly far."""
    values, earlier = problem.zeros(), inf
    most = min(MAX_SWEEPS, MAX_WORK / problem.size)
    for sweeps in count(1):
        step = backup(problem, values, policy)
        yield step
        change, wanted = residual(problem, step), 0.0
        if is_stalled(problem, step):
            # Small values may still be on the move when the large ones have come to rest.
            change = max_norm((step.values - values) / (abs(step.values) + NEGLIGIBLE))
            wanted = 4 * EPSILON
        values, policy = step.values, step.policy
        if change <= wanted or sweeps > most:
            return
        # Value may first have to travel across all the states.
        if sweeps % 1000 == 0:
            progress.report(f"value iteration: sweep {sweeps:,}, change {change:.1e}")
            needed = sweeps_needed(earlier, change, 1000, wanted or goal.residual(problem, step))
            if sweeps > 2 * len(problem) and needed > most:
                return
            earlier = change


def modified_policy_iteration(problem: Problem, policy: Array, goal: Goal) -> Iterator[Step]:
    """After each backup, cheap sweeps under its policy. It ends if the chain mixes slowly."""
    values, sweep = problem.zeros(), PolicySweeps(problem, pack=True)
    by_round: list[float] = []
    for rounds in count(1):
        progress.report(f"modified policy iteration: round {rounds}")
        step = backup(problem, values, policy)
        yield step
        changed = np.count_nonzero(step.policy != policy) / len(policy)
        policy = sweep.follow(step.policy).policy
        wanted, history = goal.residual(problem, step), [residual(problem, step)]
        if is_stalled(problem, step) or rounds > 50:
            return
        # A policy that keeps changing, a few states further on in each round, is slow too.
        by_round.append(history[0])
        if rounds > 3 and sweeps_needed(by_round[-3], by_round[-1], 2, wanted) > PATIENT_ROUNDS:
            return
        # While many choices still change, precise values would be wasted.
        target = max(wanted / 2, history[0] * min(0.2, changed))
        patience = 150 + 4 * problem.size / sweep.size
        while history[-1] > target:
            step = sweep(step.values)
            history.append(residual(problem, step))
            if len(history) > 6 and sweeps_needed(history[-5], history[-1], 4, wanted) > patience:
                if history[-1] > 64 * EPSILON * max_norm(step.values):
                    yield backup(problem, step.values, policy)
                    return
                break
        shift = 0 if problem.can_stop else (step.most + step.least) / 2 / problem.one_minus_discount
        values = step.values + problem.discount * shift
