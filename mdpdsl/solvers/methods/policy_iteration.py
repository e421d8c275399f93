"""Policy iteration: evaluate a policy by a linear solve, improve it, and repeat."""

from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

import numpy as np

from mdpdsl.model.arithmetic import EPSILON, UNDERFLOW, Array
from mdpdsl.runtime import progress
from mdpdsl.solvers.numerics import graphs
from mdpdsl.solvers.numerics.bellman import Step, backup, expect, sweep_in_place
from mdpdsl.solvers.numerics.linear import System, linear_system, refined_solve
from mdpdsl.solvers.numerics.problem import Problem, max_norm


class ImproperPolicy(Exception):
    """At discount 1, improvement led to a policy that never stops: some loop seems to gain."""

    def __init__(self, problem: Problem, policy: Array) -> None:
        self.problem, self.policy = problem, policy


class Evaluation(NamedTuple):
    policy: Array
    values: Array
    improvement: Step


def improper_states(problem: Problem, policy: Array) -> Array:
    return ~graphs.can_reach(problem.chain(policy), problem.stops[policy])


def make_proper(problem: Problem, policy: Array, stopping: Array) -> Array:
    """At discount 1, where the policy would never stop, follow one that does."""
    return (
        policy
        if problem.one_minus_discount
        else np.where(improper_states(problem, policy), stopping, policy)
    )


def policy_iteration(
    problem: Problem, policy: Array, locally: bool = False
) -> Iterator[Evaluation]:
    """Ends when a policy comes round again. At discount 1 the first policy must stop.

    Rounding is judged against the largest value or, `locally`, against each state's own terms.
    """
    seen: set[int] = set()
    system: System | None = None
    for rounds in count(1):
        progress.report(f"policy iteration: round {rounds}")
        seen.add(hash(policy.astype(np.int32).tobytes()))
        chain, reward = problem.chain(policy), problem.reward[policy]
        system = linear_system(chain, problem.discount, system)
        if locally:
            values = refined_solve(system, chain, problem.discount, reward)
            step = _local_improvement(problem, values, policy)
        else:
            values = system.solve(reward)
            slack = 0.0 if problem.is_exact else 16 * EPSILON * max_norm(values)
            step = backup(problem, values, policy, slack)
        yield Evaluation(policy, values, step)
        if hash(step.policy.tobytes()) in seen:
            return
        if not problem.one_minus_discount and improper_states(problem, step.policy).any():
            raise ImproperPolicy(problem, step.policy)
        policy = _further(problem, step) if locally and rounds > 1 else step.policy


def _local_improvement(problem: Problem, values: Array, policy: Array) -> Step:
    chain, reward = problem.chain(policy), problem.reward[policy]
    held = reward + problem.discount * expect(chain, values)
    slack = 64 * EPSILON * (abs(reward) + problem.discount * expect(chain, abs(values)))
    step = backup(problem, values, policy)
    np.copyto(step.policy, policy, where=step.values <= held + slack + UNDERFLOW)
    return step


def _further(problem: Problem, step: Step) -> Array:
    """A round carries a small value only one state on. Sweeps in place carry it far."""
    values = step.values.copy()
    for forwards in (True, False, True, False):
        sweep_in_place(problem, values, step.policy.copy(), forwards)
    improved = _local_improvement(problem, values, step.policy).policy
    return make_proper(problem, improved, step.policy)
