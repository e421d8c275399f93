"""The exact answers that samples are measured against. No learner sees anything here."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mdpdsl.arithmetic import Array
from mdpdsl.errors import MdpError
from mdpdsl.learning.simulator import steps_of
from mdpdsl.model import Model
from mdpdsl.policy import Policy, PolicyLike, uniform_policy
from mdpdsl.results import Solution, mean_from
from mdpdsl.rows import reduce_segments
from mdpdsl.solvers.api import evaluate, solve
from mdpdsl.solvers.graphs import end_components, reached_from
from mdpdsl.solvers.reporting import main_problem
from mdpdsl.solvers.stationary import reachable_states

MOST_TRANSITIONS = 50_000_000
"""A larger model is not solved for the sake of a comparison."""


class Truth(NamedTuple):
    """V for each of the simulator's states and Q for each pair, or why they are not known."""

    solution: Solution | None = None
    values: Array | None = None
    q: Array | None = None
    excuse: str = ""


def truth_about(model: Model, policy: Policy | None) -> Truth:
    """Of the policy, or without one of the optimum."""
    if len(model.transitions.target) > MOST_TRANSITIONS:
        return Truth(excuse=_excuse(f"the model has more than {MOST_TRANSITIONS:,} transitions"))
    try:
        solution = solve(model) if policy is None else evaluate(model, policy)
        steps = solution.steps if model.criterion.horizon else [solution]
        q = np.concatenate([then.backup.q for then in steps]) if policy is None else None
        return Truth(solution, np.concatenate([then.values for then in steps]), q)
    except MdpError as refusal:
        return Truth(excuse=_excuse(refusal.message))


def remarks_on(model: Model, truth: Truth) -> Iterator[str]:
    if truth.excuse:
        yield truth.excuse
    if not model.start_is_given and np.count_nonzero(model.start) > 1:
        yield "The model has no start, so episodes begin in any state that is not terminal."
    if model.constraints:
        yield "Only the reward is counted here; `evaluate` says whether the constraints are met."


def _excuse(reason: str) -> str:
    return f"The exact answer is out of reach, so nothing is compared with it: {reason}."


def policy_name(policy: PolicyLike) -> str | None:
    return policy if policy is None or isinstance(policy, str) else "given"


def reachable(model: Model, policy: Policy | None) -> Array:
    """Which of the simulator's states an episode can act in, under the policy or under any."""
    if not model.criterion.horizon:
        if policy is None:
            return np.asarray(reachable_states(model) & ~model.is_terminal)
        return np.asarray(reached_from(model.start, policy.transitions()) & ~model.is_terminal)
    steps, starts = steps_of(uniform_policy(model) if policy is None else policy), model.start > 0
    reached = [starts]
    for then in steps[:-1]:
        rows = np.unique(model.row_of[then.choices[reached[-1][model.state_of[then.choices]]]])
        reached.append(np.bincount(model.transitions.take(rows).target, minlength=len(starts)) > 0)
    return np.concatenate([states & ~model.is_terminal for states in reached])


def has_free_loop(model: Model) -> bool:
    problem = main_problem(model)
    return bool(end_components(problem, problem.reward == 0)[1].any())


def greedy_policy(model: Model, scores: Array) -> Policy:
    """The actions with the highest score, which share equally where they tie."""

    def among(scores: Array) -> Policy:
        best = reduce_segments(np.maximum, scores, model.first_choice)
        is_best = (scores == best[model.state_of]).astype(float)
        ties = reduce_segments(np.add, is_best, model.first_choice)
        return Policy.from_weights(model, is_best / ties[model.state_of])

    by_step = scores.reshape(-1, len(model.action_of))
    first = among(by_step[0])
    if not model.criterion.horizon:
        return first
    return Policy(model, first.choices, first.shares, lambda: [among(then) for then in by_step])


def loss_of(policy: Policy, best: Solution) -> float | None:
    """How much worse than the optimum the policy is from the start, if that can be told."""
    try:
        own = evaluate(policy.model, policy)
    except MdpError:
        return None
    # Where the optimum is itself infinite, there is nothing to lose.
    counted = np.isfinite(best.values)
    gaps = abs(np.where(counted, best.values, 0) - np.where(counted, own.values, 0))
    loss = mean_from(policy.model.start, gaps)
    return 0.0 if loss <= best.error_bound + own.error_bound else float(loss)
