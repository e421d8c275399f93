"""Run an agent many times, and compare what it learned with the exact answer."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from mdpdsl.learning import exact
from mdpdsl.learning.agents.custom import adapted, names_of
from mdpdsl.learning.batches import in_batches
from mdpdsl.learning.curves import chosen_ratio, curve_of
from mdpdsl.learning.metrics import LARGEST_ERROR, RETURNS, RMS_ERROR
from mdpdsl.learning.results import Comparison, Learning, Weights
from mdpdsl.learning.runner import RunConfig, RunStatistics, run_batch
from mdpdsl.learning.schedules import read_schedule
from mdpdsl.learning.settings import Budget, Learner, require_finite
from mdpdsl.learning.setup import setup_of
from mdpdsl.learning.simulator import categorical_over, simulator_of
from mdpdsl.model.arithmetic import Doubles
from mdpdsl.model.model import Model
from mdpdsl.model.policy import Policy, PolicyLike
from mdpdsl.model.unrolled import present_states
from mdpdsl.runtime.errors import MdpError
from mdpdsl.runtime.options import Option
from mdpdsl.solvers.api import resolve_policy
from mdpdsl.solvers.approximate.api import Approximation, in_doubles_or_fractions, predicted
from mdpdsl.solvers.checks import policy_name, steps_of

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


class Task:
    """What is to be learned, and the answer. Learners that run side by side share it."""

    def __init__(self, model: Model, policy: PolicyLike, predicts: bool, compare: bool) -> None:
        self.model, self.simulator = model, simulator_of(model)
        self.target = resolve_policy(model, policy) if predicts else None
        """The policy whose values are predicted."""
        self.policy_name = policy_name(policy)
        self.can_be_met = states = exact.reachable(model, self.target)
        """Which of the simulator's states an episode can act in."""
        counts = np.diff(self.simulator.first)[: len(states)]
        self.is_reachable = states if predicts else states.repeat(counts)
        """Which estimates are of those states."""
        self.answer, self.notes = exact.exact_answer(model, self.target, compare)
        self.counted = np.zeros(0)
        """The exact value of each estimate as the agent sees it, or NaN where it does not count."""
        if self.answer:
            is_counted = self.is_reachable & np.isfinite(self.answer.values)
            self.counted = np.where(is_counted, model.sign * self.answer.values, np.nan)
        if self.answer and model.criterion.is_average:
            gains = self.answer.solution.bounded.values.at(states)
            if gains.low.max() > gains.high.min():
                raise model.error(
                    "the gain differs between states that can be reached, and a learner keeps one",
                    hint=f"load it with {Option.DISCOUNT}",
                )


def prepared(
    task: Task, learner: Learner, budget: Budget, runs: int, seed: int, curve: object
) -> RunConfig:
    """This checks the last of the settings, and runs nothing."""
    model, simulator = task.model, task.simulator
    setup = setup_of(model, learner, simulator.first, budget.max_steps, task.target)
    if curve == "error" and not task.answer:
        raise MdpError("the curve of errors needs the exact answer, and nothing is compared")
    if budget.exploring_starts:
        starts = categorical_over(task.can_be_met / task.can_be_met.sum())
        simulator = simulator._replace(starts=starts)
    size = model.transitions.work * max(model.criterion.horizon, 1)
    count = budget.size if budget.size <= SHORT_RUN else CHECKPOINTS
    count = min(count, max(1, MAX_MEASURED // len(task.is_reachable)))
    steps = runs * budget.size * (1 if budget.in_steps else budget.max_steps)
    updates = steps * (setup.settings.planning + 1) + runs * count * len(task.counted) / 10
    if "lambda" in learner.settings or "n" in learner.settings:
        updates *= min(setup.settings.n, steps)
    # A few runs of policy gradient may fail badly, and must not be missed.
    evaluated = RUNS_EVALUATED * (5 if learner.is_softmax and learner.features else 1)
    return RunConfig(
        simulator,
        learner.agent_class,
        setup,
        partial(adapted, learner.custom, names_of(model)) if learner.custom else None,
        budget,
        task.counted,
        np.array([budget.size * (index + 1) // count for index in range(count)]),
        chosen_ratio(model, simulator.first, curve, learner.letter) if curve else None,
        seed,
        len(model.states),
        0 if learner.predicts or runs == 1 else min(evaluated, MAX_EVALUATED // size),
        is_compiled=not learner.custom and updates > MAX_INTERPRETED_UPDATES,
    )


def trained(
    task: Task, learner: Learner, config: RunConfig, runs: int, scheduler: str | None
) -> Learning:
    model, sign, budget, count = task.model, task.model.sign, config.budget, len(task.is_reachable)
    work = budget.size * (1 if budget.in_steps else STEPS_IN_AN_EPISODE)
    doing = f"still learning by {learner.algorithm}"
    with np.errstate(all="ignore"):
        summary = in_batches(partial(run_batch, config), runs, work, doing, scheduler)
    require_finite(learner, summary.estimates.mean)
    learned = summary.estimates.band().at(slice(count)).times(sign)
    values = summary.values.band().times(sign)
    steps, episodes, cut_short, late_return, gain = map(summary.totals.band().at, range(5))
    final = task.target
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
        steps=steps.mean,
        episodes=episodes.mean,
        cut_short=cut_short.mean,
        margins=learned.margin,
        value_margins=values.margin,
        visits=summary.visits.mean[:count],
        is_reachable=task.is_reachable,
        returns=summary.returns.band().times(sign),
        checkpoints=config.checkpoints,
        recent_returns=summary.curves.band().at(RETURNS).times(sign),
        late_return=late_return.times(sign),
        cause=None if learner.features else _free_loop(task, learned.mean),
        curve=config.ratio and curve_of(config.ratio, summary.sums, config.checkpoints),
        comparison=_comparison(task, learner, summary, final),
        linear=_weights(task, learner, summary, learned.mean),
        gain=gain.times(sign) if model.criterion.is_average else None,
        notes=list(_notes(task, learner)),
    )


def _weights(
    task: Task, learner: Learner, summary: RunStatistics, estimates: Doubles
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
    far = FAR * (np.nanmax(abs(task.counted), initial=first) or 1) if task.answer else OVERFLOWING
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

    def work(model: Model) -> Approximation:
        # The learner's own are doubles, so only work in fractions needs them built again.
        features = given["features"] if model.is_exact else learner.features
        return predicted(model, task.target, given.get("behaviour"), features, method, **steps)

    try:
        return in_doubles_or_fractions(task.model, work)
    except MdpError:
        return None


def _comparison(
    task: Task, learner: Learner, summary: RunStatistics, policy: Policy
) -> Comparison | None:
    answer, counted = task.answer, task.counted
    if not answer:
        return None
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


def _notes(task: Task, learner: Learner) -> Iterator[str]:
    yield from task.notes
    if task.answer and (infinite := np.count_nonzero(np.isnan(task.counted) & task.is_reachable)):
        yield f"Infinite exact values are left out of the errors: there are {infinite:,}."
    if "exploring_starts" in learner.settings:
        yield "Episodes begin with a random state and action, so returns are not from the start."
    if "behaviour" in learner.settings:
        epsilon = read_schedule("epsilon", learner.settings.get("epsilon", 0))
        if (epsilon.last and not epsilon.power) or "temperature" in learner.settings:
            yield "It learns the values of a policy that explores, and not the optimal ones."
    elif learner.agent_class.is_on_policy and not learner.features:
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
            error = model.sign * (Q - answer.values) - answer.bounds
            beyond = error - CONVERGED * abs(answer.values)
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
