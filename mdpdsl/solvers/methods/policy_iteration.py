"""Policy iteration: evaluate a policy by a linear solve, improve it, and repeat."""

from collections import deque
from collections.abc import Callable, Hashable, Iterator
from itertools import islice
from typing import NamedTuple, TypeVar

import numpy as np

from mdpdsl.model.arithmetic import EPSILON, UNDERFLOW, Array, Doubles, Indices, Mask
from mdpdsl.runtime import progress
from mdpdsl.solvers.numerics import graphs
from mdpdsl.solvers.numerics.bellman import Iterate, backup, expect, sweep_in_place
from mdpdsl.solvers.numerics.linear import (
    DenseSystem,
    LinearSolver,
    dense,
    linear_system,
    refined_solve,
)
from mdpdsl.solvers.numerics.problem import Problem, max_norm

P = TypeVar("P")
V = TypeVar("V")


def policy_iteration(
    policy: P, evaluate: Callable[[P], V], improve: Callable[[V], P], key: Callable[[P], Hashable]
) -> Iterator[V]:
    """Howard's policy iteration: Sutton & Barto, 2nd edition, section 4.3. Yields each evaluation.

    It stops when improvement gives a policy that it has seen before, which `key` tells. That is
    the last one, unless rounding has made it go round among ties.
    """
    seen = set()
    while (mark := key(policy)) not in seen:
        seen.add(mark)
        progress.report(f"policy iteration: round {len(seen)}")
        evaluation = evaluate(policy)
        yield evaluation
        policy = improve(evaluation)


def last(rounds: Iterator[V], most: int | None = None) -> V:
    """Run to the end, or for at `most` so many rounds, and keep only the last."""
    return deque(islice(rounds, most), maxlen=1)[0]


def fingerprint(choices: Indices) -> int:
    return hash(choices.astype(np.int32).tobytes())


class ImproperPolicy(Exception):
    """At discount 1, improvement led to a policy that never stops: some loop seems to gain."""

    def __init__(self, problem: Problem, policy: Indices) -> None:
        self.problem, self.policy = problem, policy


class Evaluation(NamedTuple):
    policy: Indices
    values: Array
    improvement: Iterate

    @property
    def is_stable(self) -> bool:
        return not np.count_nonzero(self.policy != self.improvement.policy)


def policy_rounds(
    problem: Problem, start: Indices, locally: bool = False, cells: int = 0
) -> Iterator[Evaluation]:
    """Policy iteration with a linear solve for each policy. At discount 1 the first must stop.

    Rounding is judged against the largest value or, `locally`, against each state's own terms.
    The rows are written out in full if that takes at most so many `cells`.
    """
    system: LinearSolver | None = None
    rows, is_plain = problem.rows, not (problem.is_exact or problem.rows.is_factored)
    # A policy's rows are picked from a small table faster than from sparse rows.
    is_tiny = is_plain and max(len(rows), len(problem)) * len(problem) <= cells
    table = dense(rows.listed, len(problem)) if is_tiny else None

    def evaluate(policy: Indices) -> Evaluation:
        nonlocal system
        if table is None:
            system = linear_system(problem.chain(policy), problem.discount, system)
        else:
            system = DenseSystem(table[problem.row_of[policy]], problem.gamma)
        reward = problem.reward[policy]
        if locally:
            values = refined_solve(system, problem.chain(policy), problem.gamma, reward)
            return Evaluation(policy, values, _local_improvement(problem, values, policy))
        values = system.solve(reward)
        slack = 0.0 if problem.is_exact else 16 * EPSILON * max_norm(values)
        return Evaluation(policy, values, backup(problem, values, policy, slack))

    def improve(evaluation: Evaluation) -> Indices:
        policy, _, step = evaluation
        if (locally or not problem.one_minus_discount) and not evaluation.is_stable:
            if not problem.one_minus_discount and improper_states(problem, step.policy).any():
                raise ImproperPolicy(problem, step.policy)
            if locally and policy is not start and not problem.rows.is_factored:
                return _further(problem, step)
        return step.policy

    return policy_iteration(start, evaluate, improve, fingerprint)


def improper_states(problem: Problem, policy: Indices) -> Mask:
    return ~graphs.can_reach(problem.chain(policy), problem.stops[policy])


def make_proper(problem: Problem, policy: Indices, stopping: Indices) -> Indices:
    """At discount 1, where the policy would never stop, follow one that does."""
    if problem.one_minus_discount:
        return policy
    return np.where(improper_states(problem, policy), stopping, policy)


def _local_improvement(problem: Problem, values: Doubles, policy: Indices) -> Iterate:
    chain, reward = problem.chain(policy), problem.reward[policy]
    held = reward + problem.discount * expect(chain, values)
    slack = 64 * EPSILON * (abs(reward) + problem.discount * expect(chain, abs(values)))
    step = backup(problem, values, policy)
    np.copyto(step.policy, policy, where=step.values <= held + slack + UNDERFLOW)
    return step


def _further(problem: Problem, step: Iterate) -> Indices:
    """A round carries a small value only one state on. Sweeps in place carry it far."""
    values = step.values.copy()
    for forwards in (True, False, True, False):
        sweep_in_place(problem, values, step.policy.copy(), forwards)
    improved = _local_improvement(problem, values, step.policy).policy
    return make_proper(problem, improved, step.policy)
