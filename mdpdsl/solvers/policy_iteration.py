"""Policy iteration: evaluate a policy by a linear solve, improve it, and repeat."""

from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

import numpy as np

from mdpdsl import progress
from mdpdsl.arithmetic import EPSILON, Array
from mdpdsl.solvers import graphs
from mdpdsl.solvers.bellman import Step, backup
from mdpdsl.solvers.linear import System, linear_system
from mdpdsl.solvers.problem import Problem, largest


class Trapped(Exception):
    """At discount 1, improvement led to a policy that never stops: some loop seems to gain."""

    def __init__(self, problem: Problem, policy: Array) -> None:
        self.problem, self.policy = problem, policy


class Evaluation(NamedTuple):
    policy: Array
    values: Array
    improvement: Step


def never_stopping(problem: Problem, policy: Array) -> Array:
    return ~graphs.can_reach(problem.chain(policy), problem.stops[policy])


def made_to_stop(problem: Problem, policy: Array, stopping: Array) -> Array:
    """At discount 1, where the policy would never stop, follow one that does."""
    return policy if problem.leak else np.where(never_stopping(problem, policy), stopping, policy)


def policy_iteration(problem: Problem, policy: Array) -> Iterator[Evaluation]:
    """Ends when a policy comes round again. At discount 1 the first policy must stop."""
    seen: set[int] = set()
    system: System | None = None
    for rounds in count(1):
        progress.report(f"policy iteration: round {rounds}")
        seen.add(hash(policy.astype(np.int32).tobytes()))
        system = linear_system(problem.chain(policy), problem.discount, system)
        values = system.solve(problem.reward[policy])
        slack = 0.0 if problem.is_exact else 16 * EPSILON * largest(values)
        step = backup(problem, values, policy, slack)
        yield Evaluation(policy, values, step)
        if hash(step.policy.tobytes()) in seen:
            return
        if not problem.leak and never_stopping(problem, step.policy).any():
            raise Trapped(problem, step.policy)
        policy = step.policy
