"""Run an agent many times, and compare what it learned with the exact answer."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mdpdsl.learning import exact
from mdpdsl.learning.agents.base import BaseAgent
from mdpdsl.learning.agents.custom import attach, names_of
from mdpdsl.learning.batches import in_batches
from mdpdsl.learning.curves import chosen_ratio, curve_of
from mdpdsl.learning.results import Comparison, Learning, Weights
from mdpdsl.learning.runner import (
    LARGEST_ERROR,
    RECENT_RETURN,
    RMS_ERROR,
    RunConfig,
    RunStatistics,
    run_batch,
)
from mdpdsl.learning.settings import Budget, Learner, require_finite
from mdpdsl.learning.setup import setup_of
from mdpdsl.learning.simulator import Simulator, categorical_over, simulator_of
from mdpdsl.model.arithmetic import Array, Doubles, Mask
from mdpdsl.model.model import Model
from mdpdsl.model.policy import Policy, PolicyLike
from mdpdsl.model.unrolled import present_states
from mdpdsl.runtime.errors import MdpError
from mdpdsl.runtime.options import Option
from mdpdsl.solvers.api import resolve_policy
from mdpdsl.solvers.approximate.api import Approximation, predicted
from mdpdsl.solvers.checks import policy_name, steps_of
from mdpdsl.solvers.numerics.goal import Uncertain

MAX_RUNS, MAX_MEASURED = 10_000_000, 20_000_000
CHECKPOINTS, SHORT_RUN = 100, 300
"""A short run has a checkpoint after each of its steps or episodes."""
MAX_INTERPRETED_UPDATES = 10_000
"""So few take less time in plain Python than loading Numba does, and give the same digits."""
RUNS_EVALUATED, MAX_EVALUATED = 20, 1_000_000
"""So many runs have their own policies evaluated, while that takes in so many transitions."""
STEPS_IN_AN_EPISODE = 20
"""A guess, which only sizes the batches."""
CONVERGED = 0.05
FAR, OVERFLOWING = 1e6, 1e36
"""Estimates have diverged at this many times the true values, or without those at this size."""


class Task(NamedTuple):
    """What is to be learned, and the answer. Learners that run side by side share it."""

    model: Model
    target: Policy | None
    """The policy whose values are predicted."""
    policy_name: str | None
    simulator: Simulator
    can_be_met: Array
    """Which of the simulator's states an episode can act in."""
    answer: exact.ExactAnswer | None
    notes: Sequence[str]

    @property
    def is_reachable(self) -> Mask:
        """Which estimates are of those states."""
        counts = np.diff(self.simulator.first)[: len(self.can_be_met)]
        return self.can_be_met.repeat(counts) if self.target is None else self.can_be_met


def task_of(model: Model, policy: PolicyLike, predicts: bool, compare: bool) -> Task:
    simulator, target = simulator_of(model), resolve_policy(model, policy) if predicts else None
    name, states = policy_name(policy), exact.reachable(model, target)
    answer, notes = exact.exact_answer(model, target, compare)
    if answer and model.criterion.is_average:
        gains = answer.solution.bounded.values.at(states)
        if gains.low.max() > gains.high.min():
            message = "the gain differs between states that can be reached, and a learner keeps one"
            raise model.error(message, hint=f"load it with {Option.DISCOUNT}")
    return Task(model, target, name, simulator, states, answer, notes)


def prepared(
    task: Task,
    algorithm: Any,
    learner: Learner,
    agent_class: type[BaseAgent],
    budget: Budget,
    runs: int,
    seed: int,
    curve: object,
) -> RunConfig:
    model, simulator, answer, is_reachable = (
        task.model,
        task.simulator,
        task.answer,
        task.is_reachable,
    )
    setup = setup_of(model, learner, agent_class, simulator.first, budget.max_steps, task.target)
    if curve == "error" and not answer:
        raise MdpError("the curve of errors needs the exact answer, and nothing is compared")
    ratio = chosen_ratio(model, simulator.first, curve, learner.letter) if curve else None
    if budget.exploring_starts:
        starts = categorical_over(task.can_be_met / task.can_be_met.sum())
        simulator = simulator._replace(starts=starts)
    counted = np.zeros(0)
    if answer:
        is_counted = is_reachable & np.isfinite(answer.values)
        counted = np.where(is_counted, simulator.sign * answer.values, np.nan)
    size = model.transitions.work * max(model.criterion.horizon, 1)
    count = budget.size if budget.size <= SHORT_RUN else CHECKPOINTS
    count = min(count, max(1, MAX_MEASURED // len(is_reachable)))
    steps = runs * budget.size * (1 if budget.in_steps else budget.max_steps)
    updates = steps * (setup.settings.planning + 1) + runs * count * len(counted) / 10
    if "lambda" in learner.settings or "n" in learner.settings:
        updates *= min(setup.settings.n, steps)
    # A few runs of policy gradient may fail badly, and must not be missed.
    evaluated = RUNS_EVALUATED * (5 if learner.is_softmax and learner.features else 1)
    return RunConfig(
        simulator,
        partial(agent_class.create, setup),
        partial(attach, algorithm, names_of(model), setup) if isinstance(algorithm, type) else None,
        budget,
        counted,
        np.array([budget.size * (index + 1) // count for index in range(count)]),
        ratio,
        seed,
        len(model.states),
        0 if learner.predicts or runs == 1 else min(evaluated, MAX_EVALUATED // size),
        is_compiled=not isinstance(algorithm, type) and updates > MAX_INTERPRETED_UPDATES,
    )


def trained(
    task: Task,
    learner: Learner,
    agent_class: type[BaseAgent],
    config: RunConfig,
    runs: int,
    scheduler: str | None,
) -> Learning:
    model, simulator, followed, answer = task.model, task.simulator, task.target, task.answer
    budget, counted, is_reachable = config.budget, config.exact, task.is_reachable
    work = budget.size * (1 if budget.in_steps else STEPS_IN_AN_EPISODE)
    doing = f"still learning by {learner.algorithm}"
    with np.errstate(all="ignore"):
        summary = in_batches(partial(run_batch, config), runs, work, doing, scheduler)
    require_finite(learner, summary.estimates.mean)
    learned = summary.estimates.band().at(slice(len(is_reachable))).times(simulator.sign)
    values, totals = summary.values.band().times(simulator.sign), summary.totals.band()
    final = followed
    if final is None:
        final = exact.learned_policy(model, summary.scores.mean, learner.is_softmax)
    for time, then in enumerate(steps_of(final) if learner.predicts else []):
        if then.undefined is not None:
            learned.mean[time * len(model.states) + np.flatnonzero(then.undefined)] = np.nan
    state_values = learned.mean[: len(model.states)] if learner.predicts else values.mean
    state_values = np.where(model.is_terminal, model.terminal_values, state_values)
    if (unknown := model.unknown(model.criterion.horizon)) is not None:
        state_values[unknown] = np.nan
    return Learning(
        model=model,
        learner=learner.shown(),
        estimates=learned.mean,
        values=state_values,
        policy=final,
        policy_name=task.policy_name,
        seed=config.seed,
        runs=runs,
        budget=budget,
        steps=float(totals.mean[0]),
        episodes=float(totals.mean[1]),
        cut_short=float(totals.mean[2]),
        margins=learned.margin,
        value_margins=values.margin,
        visits=summary.visits.mean[: len(is_reachable)],
        is_reachable=is_reachable,
        returns=summary.returns.band().times(simulator.sign),
        checkpoints=config.checkpoints,
        recent_returns=summary.curves.band().at(RECENT_RETURN).times(simulator.sign),
        late_return=totals.at(3).times(simulator.sign),
        cause=None if learner.features else _free_loop(task, learned.mean),
        curve=config.ratio and curve_of(config.ratio, summary.sums, config.checkpoints),
        comparison=_comparison(learner, summary, answer, counted, final) if answer else None,
        linear=_weights(task, learner, summary, learned.mean, counted),
        gain=totals.at(4).times(simulator.sign) if model.criterion.is_average else None,
        notes=[
            *task.notes,
            *_notes(learner, agent_class, counted[is_reachable[: len(counted)]]),
        ],
    )


def _weights(
    task: Task, learner: Learner, summary: RunStatistics, estimates: Doubles, counted: Doubles
) -> Weights | None:
    if not len(summary.weights.mean):
        return None
    model, sign = task.model, 1 if learner.is_softmax else task.simulator.sign
    final, history = (x.band().times(sign) for x in (summary.weights, summary.tracked_weights))
    limit = _limit(task, learner) if task.answer and learner.predicts else None
    values = np.append(estimates, np.zeros(len(model.states) * bool(model.criterion.horizon)))
    if limit and model.steps_known is not None:
        values = values[np.concatenate(list(present_states(model)))]
    first, last = abs(history.mean[0]).max(), abs(final.mean).max()
    far = FAR * (np.nanmax(abs(counted), initial=first) or 1) if task.answer else OVERFLOWING
    is_unstable = bool(limit and limit.stable is False and last > first)
    return Weights(
        final, history, limit, values, is_unstable or bool(np.nanmax(abs(estimates)) > far)
    )


def _limit(task: Task, learner: Learner) -> Approximation | None:
    given = learner.settings
    steps = {"n": int(given.get("n", 1)), "lambda_": float(given.get("lambda", 0))}
    if given.get("first_visit"):
        return None  # It weights the states in another way.
    method, steps = ("td", steps) if learner.algorithm == "td" else ("projection", {})
    try:
        return predicted(
            task.model, task.target, given.get("behaviour"), learner.features, method, **steps
        )
    except (MdpError, Uncertain):
        return None


def _comparison(
    learner: Learner,
    summary: RunStatistics,
    answer: exact.ExactAnswer,
    counted: Doubles,
    policy: Policy,
) -> Comparison:
    runs, mean, squares = summary.estimates
    gaps, sizes = abs(mean[: len(counted)] - counted), abs(counted)
    # An exact value near 0 is judged on the scale of the median one.
    typical = np.median(sizes[sizes > answer.bounds]) if (sizes > answer.bounds).any() else 0
    errors = np.sqrt(gaps**2 + squares[: len(counted)] / runs) - answer.bounds
    own = [exact.learned_policy(policy.model, s, learner.is_softmax) for s in summary.own_scores]
    losses = [exact.loss_of(each, answer.solution).amount for each in own]
    loss = exact.Loss() if learner.predicts else exact.loss_of(policy, answer.solution)
    return Comparison(
        solution=answer.solution,
        exact=answer.values,
        exact_bounds=answer.bounds,
        max_error=float(np.nanmax(gaps, initial=0)),
        unconverged=int(np.count_nonzero(errors > CONVERGED * np.maximum(sizes, typical))),
        policy_loss=loss.amount,
        loss_bound=loss.bound,
        run_losses=[] if None in losses else [each for each in losses if each is not None],
        largest_errors=summary.curves.band().at(LARGEST_ERROR),
        rms_errors=summary.curves.band().at(RMS_ERROR),
        policy_value=loss.value,
        policy_value_bound=loss.value_bound,
    )


def _notes(
    learner: Learner, agent_class: type[BaseAgent], reachable_exact: Doubles
) -> Iterator[str]:
    if infinite := np.count_nonzero(np.isnan(reachable_exact)):
        yield f"Infinite exact values are left out of the errors: there are {infinite:,}."
    if "exploring_starts" in learner.settings:
        yield "Episodes begin with a random state and action, so returns are not from the start."
    if agent_class.is_on_policy and not learner.features:
        yield (
            f"{learner.algorithm} learns the values of the policy that it follows, exploring "
            "included. They near the optimal ones only as exploring fades."
        )
    if learner.is_softmax and not learner.features:
        yield (
            f"{learner.algorithm} learns a softmax policy, which gives every action some chance. "
            "Its Q is of that policy, and is compared with the optimal one."
        )
    if "behaviour" in learner.settings:
        yield "The episodes, and so their returns, are those of the behaviour policy."


def _free_loop(task: Task, Q: Doubles) -> str | None:
    """Name a loop without reward whose estimate is too good, or any if nothing is compared."""
    model, answer = task.model, task.answer
    if not model.criterion.is_total or task.target is not None:
        return None
    excess = (exact.free_loops(model) & task.is_reachable).astype(float)
    if answer:
        with np.errstate(invalid="ignore"):
            beyond = (
                model.sign * (Q - answer.values) - answer.bounds - CONVERGED * abs(answer.values)
            )
            excess = np.where((excess > 0) & (beyond > 0), beyond, 0)
    if not excess.any():
        return None
    choice = int(excess.argmax())
    where = f"{model.action(choice)} in {model.states[int(model.state_of[choice])]}"
    return (
        f"{'One cause' if answer else 'Beware'}: actions such as {where} can loop for ever at no "
        f"{model.reward_word}. At discount 1 such a loop is its own target, so an estimate that is "
        "too good by chance never comes back, and it spreads. Use a discount below 1, such as "
        "0.99, or take those actions out of the model and use double-q."
    )
