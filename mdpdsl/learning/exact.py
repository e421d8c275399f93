"""The exact answers that samples are measured against. No learner sees anything here."""

from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import NamedTuple

import numpy as np

from mdpdsl.model.arithmetic import Array, Doubles, Indices, Mask
from mdpdsl.model.bounded import Bounded
from mdpdsl.model.model import Model
from mdpdsl.model.policy import Policy, uniform_policy
from mdpdsl.model.transitions import reduce_segments
from mdpdsl.model.unrolled import by_step
from mdpdsl.model.untimed import untimed
from mdpdsl.runtime.errors import MdpError
from mdpdsl.solvers.api import evaluate, solve
from mdpdsl.solvers.checks import steps_of
from mdpdsl.solvers.criteria.stationary import reachable_states
from mdpdsl.solvers.numerics.graphs import end_components, reached_from
from mdpdsl.solvers.reporting import main_problem, model_weights
from mdpdsl.solvers.results import Solution

MAX_TRANSITIONS = 50_000_000
"""A larger model is not solved for the sake of a comparison."""


class ExactAnswer(NamedTuple):
    """A policy's V in each of the simulator's states, or Q* for each pair, with error bounds."""

    solution: Solution
    values: Array
    bounds: Array


def exact_answer(
    model: Model, policy: Policy | None, compare: bool
) -> tuple[ExactAnswer | None, list[str]]:
    """The answer, if it is wanted and within reach, and notes on what it is compared with."""
    notes = []
    if not model.start_is_given and np.count_nonzero(model.start) > 1:
        notes.append("The model has no start, so episodes begin in any state that is not terminal.")
    if model.constraints:
        notes.append("Only the reward is counted here; `evaluate` says if the constraints are met.")
    try:
        return _solved(model, policy) if compare else None, notes
    except MdpError as error:
        lead = "The exact answer is out of reach, so nothing is compared with it"
        return None, [f"{lead}: {error.message}.", *notes]


def _solved(model: Model, policy: Policy | None) -> ExactAnswer:
    if model.transitions.work > MAX_TRANSITIONS:
        raise MdpError(f"the model has more than {MAX_TRANSITIONS:,} transitions")
    solution = solve(model) if policy is None else evaluate(model, policy)
    steps = [
        then.backup.q if policy is None else then.bounded.bias_or_values
        for then in (solution.steps if model.criterion.horizon else [solution])
    ]
    return ExactAnswer(solution, *np.concatenate(steps, axis=1))


def reachable(model: Model, policy: Policy | None) -> Mask:
    """Which of the simulator's states an episode can act in, under the policy or under any."""
    if not model.criterion.horizon:
        if policy is None:
            return np.asarray(reachable_states(model) & ~model.is_terminal)
        return np.asarray(reached_from(model.start, policy.transitions()) & ~model.is_terminal)
    steps = steps_of(uniform_policy(model) if policy is None else policy)
    reached, acting = model.start > 0, []
    for then in steps:
        own = then.model
        acting.append(reached & ~own.is_terminal)
        rows = own.row_of[then.choices[reached[own.state_of[then.choices]]]]
        reached = own.transitions.targets(rows, len(reached))
    return np.concatenate(acting)


def free_loops(model: Model) -> Mask:
    """The choices with which an episode can go on for ever at no reward."""
    problem = main_problem(untimed(model))
    return model_weights(problem, end_components(problem, problem.reward == 0)[1])


def greedy_weights(first: Indices, scores: Array) -> Array:
    """The probability of each pair, where those with a state's highest score share equally."""
    counts = first[1:] - first[:-1]
    is_best = (scores == reduce_segments(np.maximum, scores, first).repeat(counts)).astype(int)
    if scores.dtype == object:
        is_best = is_best.astype(object) * Fraction(1)
    return np.asarray(is_best / reduce_segments(np.add, is_best, first).repeat(counts))


def softmax_probabilities(first: Indices, preferences: Doubles) -> Doubles:
    counts = np.diff(first)
    weights = np.exp(preferences - reduce_segments(np.maximum, preferences, first).repeat(counts))
    return np.asarray(weights / reduce_segments(np.add, weights, first).repeat(counts))


def learned_policy(model: Model, scores: Array, is_softmax: bool = False) -> Policy:
    """Greedy for the score of each pair. A softmax learner's scores are its probabilities."""
    first = _learned_step(model, scores[: len(model.action_of)], is_softmax)
    schedule = partial(_learned_steps, model, scores, is_softmax)
    return replace(first, schedule=schedule) if model.criterion.horizon else first


def _learned_steps(model: Model, scores: Doubles, is_softmax: bool) -> list[Policy]:
    steps = zip(model.steps(), by_step(model, scores), strict=True)
    return [_learned_step(then, own, is_softmax) for then, own in steps]


def _learned_step(model: Model, scores: Array, is_softmax: bool) -> Policy:
    weights = scores if is_softmax else greedy_weights(model.first_choice, scores)
    return Policy.from_weights(model, weights)


class Loss(NamedTuple):
    """How far a policy is from the optimum at the start, and its own value, each with a bound."""

    amount: float | None = None
    bound: float | None = None
    value: float | None = None
    value_bound: float | None = None


def loss_of(policy: Policy, best: Solution) -> Loss:
    try:
        own = evaluate(policy.model, policy)
    except MdpError:
        return Loss()
    if _is_surely_optimal(policy, best):
        return Loss(0.0, 0.0, float(own.start_value), own.start_bound)
    # Where the optimum is itself infinite, there is nothing to lose.
    counted, start = np.isfinite(best.values), policy.model.start
    gaps = abs(np.where(counted, best.values, 0) - np.where(counted, own.values, 0))
    loss, bound = Bounded(gaps, best.bounds + own.bounds).mean(start)
    loss, bound = (loss, bound) if loss > bound else (0.0, loss + bound)
    return Loss(float(loss), bound, float(own.start_value), own.start_bound)


def _is_surely_optimal(policy: Policy, best: Solution) -> bool:
    """Whether, wherever it goes, it takes the only action that can be the best."""
    model, is_best = policy.model, best.backup.is_best
    if model.criterion.kind != "discounted" or model.cut_mass or model.constraints:
        return False
    is_met = reachable(model, policy)
    is_forced = np.bincount(model.state_of, is_best, len(is_met))[is_met] == 1
    return bool(
        is_forced.all() and ((policy.weights != 0) == is_best)[is_met[model.state_of]].all()
    )
