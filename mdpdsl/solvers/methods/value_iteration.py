"""Value iteration, and its faster relatives, each run for as long as it makes good progress."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from math import inf, log

import numpy as np

from mdpdsl.model.arithmetic import EPSILON, Doubles, Indices
from mdpdsl.runtime import progress
from mdpdsl.solvers.numerics import tuning
from mdpdsl.solvers.numerics.action_elimination import Backups
from mdpdsl.solvers.numerics.bellman import Iterate, backup, expect_next
from mdpdsl.solvers.numerics.goal import NEGLIGIBLE, Goal, residual
from mdpdsl.solvers.numerics.policy_sweeps import PolicySweeps
from mdpdsl.solvers.numerics.problem import Problem, max_norm


def value_iteration(problem: Problem, policy: Indices, goal: Goal) -> Iterator[Iterate]:
    """Value iteration: Sutton & Barto, 2nd edition, section 4.4. Yields each sweep."""
    values, patience = problem.zeros(), Patience(problem, goal)
    # A terminal state starts at its own value, and every other at 0.
    values[problem.state_of[problem.stops]] = problem.reward[problem.stops]
    while True:
        step = backup(problem, values, policy)  # V(s) ← max of r + γ Σ P(s') V(s')
        yield step
        if goal.is_met(problem, step) or patience.has_run_out(values, step):
            return
        values, policy = step.values, step.policy


@dataclass
class Patience:
    """Gives up on sweeps that rounding has stalled, or that are hopelessly far from the goal."""

    problem: Problem
    goal: Goal
    sweeps: int = 0
    earlier_change: float = inf

    def has_run_out(self, before: Doubles, step: Iterate) -> bool:
        problem, self.sweeps = self.problem, self.sweeps + 1
        change, wanted = residual(problem, step), 0.0
        if is_stalled(problem, step):
            # Small values may still be on the move when the large ones have come to rest.
            change = max_norm((step.values - before) / (abs(step.values) + NEGLIGIBLE))
            wanted = 4 * EPSILON
        most, needed = min(tuning.MAX_SWEEPS, tuning.MAX_SWEEP_WORK / problem.size), 0.0
        if self.sweeps % 1000 == 0:
            progress.report(f"value iteration: sweep {self.sweeps:,}, change {change:.1e}")
            target = wanted or self.goal.target(problem, step)
            needed = _sweeps_needed(self.earlier_change, change, 1000, target)
            self.earlier_change = change
        # Value may first have to travel across all the states.
        is_hopeless = self.sweeps > 2 * len(problem) and needed > most
        return change <= wanted or self.sweeps > most or is_hopeless


def is_stalled(problem: Problem, step: Iterate) -> bool:
    """Whether the residual is lost in the rounding of the largest value."""
    return residual(problem, step) <= 4 * EPSILON * step.largest_value


def _sweeps_needed(before: float, now: float, sweeps: float, wanted: float) -> float:
    """How many more it will take, at the rate just seen."""
    if now <= wanted:
        return 0
    return inf if now >= before or wanted <= 0 else sweeps * log(now / wanted) / log(before / now)


def modified_policy_iteration(problem: Problem, policy: Indices, goal: Goal) -> Iterator[Iterate]:
    """After each backup, cheap sweeps under its policy: Puterman (1994), section 6.5.

    It ends if the chain mixes slowly.
    """
    values, back_up, sweep = problem.zeros(), Backups(problem), PolicySweeps(problem, pack=True)
    by_round: list[float] = []
    for rounds in count(1):
        progress.report(f"modified policy iteration: round {rounds}")
        step = back_up(values, policy)
        yield step
        changed = np.count_nonzero(step.policy != policy) / len(policy)
        policy = step.policy
        sweep.follow(policy)
        wanted, history = goal.target(problem, step), [residual(problem, step)]
        if is_stalled(problem, step) or rounds > 50:
            return
        # A policy that keeps changing, a few states further on in each round, is slow too.
        by_round.append(history[0])
        needed = _sweeps_needed(by_round[-3], by_round[-1], 2, wanted) if rounds > 3 else 0
        if needed > tuning.PATIENT_ROUNDS:
            return
        # While many choices still change, precise values would be wasted.
        target = max(wanted / 2, history[0] * min(0.2, changed))
        patience = 150 + 4 * problem.size / sweep.size
        while history[-1] > target:
            step = sweep(step.values)
            history.append(residual(problem, step))
            if len(history) > 6 and _sweeps_needed(history[-5], history[-1], 4, wanted) > patience:
                if history[-1] > 64 * EPSILON * max_norm(step.values):
                    yield back_up(step.values, policy)
                    return
                break
        shift = 0 if problem.can_stop else (step.most + step.least) / 2 / problem.one_minus_discount
        values = step.values + problem.discount * shift


def relative_value_iteration(problem: Problem, policy: Indices) -> Iterator[Iterate]:
    """For the average reward: Puterman (1994), sections 8.5.4 and 8.5.5.

    It sweeps until each state's change settles. Half steps keep a periodic chain from cycling.
    """
    values, change = problem.zeros(), problem.zeros()
    for sweeps in range(int(min(tuning.MAX_RELATIVE_SWEEPS, 1e10 / problem.size))):
        progress.report(f"relative value iteration: sweep {sweeps:,}")
        step = backup(problem, values, policy)
        yield step
        policy, earlier, change = step.policy, change, step.values - values
        slack = 1e-10 * abs(change) + 16 * EPSILON * (abs(values) + abs(problem.reward[policy]))
        if np.all(abs(change - earlier) <= slack):
            # A choice that leads to a greater change will overtake the rest, however late.
            onward = expect_next(problem, change - 4 * slack)
            if np.all(onward <= (change + 4 * slack)[problem.state_of]):
                return
        # To take off the change nearest to 0 keeps the small values small.
        values += (change - np.clip(0, step.least, step.most)) / 2
