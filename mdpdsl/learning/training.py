"""`learn`: run a learner many times, and hold what it found against the exact answer."""

from collections.abc import Iterator
from functools import partial
from os import PathLike
from typing import Any, NamedTuple

import numpy as np

from mdpdsl.arithmetic import Array
from mdpdsl.errors import MdpError
from mdpdsl.learning import truth as exact
from mdpdsl.learning.batches import chosen_seed, generator, in_batches, whole_number
from mdpdsl.learning.compiling import compiled
from mdpdsl.learning.practice import Budget, Diary, practise
from mdpdsl.learning.results import Comparison, Learning, Replay
from mdpdsl.learning.rules import REINFORCE, Rule, new_agent
from mdpdsl.learning.settings import Learner, budget_of, chosen_learner, rule_of
from mdpdsl.learning.simulator import Lottery, World, in_doubles, policy_lottery, world_of
from mdpdsl.learning.tallies import Tally
from mdpdsl.model import Model
from mdpdsl.policy import Policy, PolicyLike
from mdpdsl.solvers.api import resolve_policy

MOST_RUNS = 10_000_000
KEPT_RETURNS, KEPT_RETURNS_BY_STEPS = 1_000_000, 100_000
MOST_MARKS, MOST_MEASURED = 100, 20_000_000
RUNS_EVALUATED, MOST_EVALUATED = 20, 1_000_000
"""So many runs have their own policies evaluated, while that takes in so many transitions."""
STEPS_IN_AN_EPISODE = 20
"""A guess, which only sizes the batches."""


class Course(NamedTuple):
    """All that a run needs, wherever it takes place."""

    world: World
    policy: Lottery
    rule: Rule
    budget: Budget
    truth: Array
    marks: Array
    seed: int
    evaluated_runs: int


class Record(NamedTuple):
    """What some runs came to."""

    estimates: Tally
    scores: Tally
    """What the greedy policy is read from: Q, or the preferences of REINFORCE."""
    visits: Tally
    curves: Tally
    returns: Tally
    totals: Tally
    """Steps, episodes, episodes cut short, and the late return."""
    own_scores: list[Array]

    def joined(self, other: "Record") -> "Record":
        tallies: Any = map(Tally.joined, self[:-1], other[:-1])
        return Record._make([*tallies, self.own_scores + other.own_scores])


def learn(
    model: Model,
    algorithm: str | None = None,
    *,
    policy: PolicyLike = None,
    steps: int | None = None,
    episodes: int | None = None,
    runs: int = 1,
    seed: int | None = None,
    alpha: float | str | None = None,
    epsilon: float | str | None = None,
    temperature: float | None = None,
    bonus: float | str | None = None,
    initial: float | None = None,
    n: int | None = None,
    planning: int | None = None,
    first_visit: bool = False,
    max_steps: int | None = None,
    compare: bool = True,
    scheduler: str | None = None,
    replay: str | PathLike[str] | list[tuple[Any, ...]] | None = None,
) -> Learning | Replay:
    """Learn Q from simulated steps, by Q-learning unless told otherwise; or with a policy, its V.

    `alpha` and `epsilon` are numbers, or schedules such as "1/n^0.7" and "1..0.05". With
    `replay`, which is a file or a list of rows (s, a, r, s'), those steps are used in place of
    the simulator's, and the result lists each update. docs/learning.md has every rule.
    """
    model = in_doubles(model)
    model.require_no_hidden_values()
    learner = chosen_learner(
        model,
        algorithm,
        policy is not None,
        alpha="1/n" if alpha is None and replay is not None else alpha,
        epsilon=epsilon,
        temperature=temperature,
        bonus=bonus,
        initial=initial,
        n=n,
        planning=planning,
        first_visit=first_visit or None,
    )
    if replay is not None:
        from mdpdsl.learning.replay import replayed

        if runs != 1 or any(each is not None for each in (steps, episodes, max_steps, scheduler)):
            raise MdpError("a replay takes no steps, episodes, runs, step limit or scheduler")
        followed = None if policy is None else resolve_policy(model, policy)
        return replayed(model, learner, followed, replay)

    runs, seed = whole_number("runs", runs, MOST_RUNS), chosen_seed(seed)
    budget = budget_of(model, learner, runs, steps, episodes, max_steps)
    rule, world = rule_of(model, learner, budget.max_steps), world_of(model)
    followed = resolve_policy(model, policy) if learner.predicts else None
    truth = exact.truth_about(model, followed) if compare else exact.Truth()
    is_reachable, answer = exact.reachable(model, followed), truth.values
    if followed is None:
        pairs = np.diff(world.first)[: len(is_reachable)]
        is_reachable, answer = np.repeat(is_reachable, pairs), truth.q
    counted = np.zeros(0)
    if answer is not None:
        counted = np.where(is_reachable & np.isfinite(answer), world.sign * answer, np.nan)

    size = len(model.transitions.target) * max(model.criterion.horizon, 1)
    course = Course(
        world,
        world.starts if followed is None else policy_lottery(followed),
        rule,
        budget,
        counted,
        _marks(budget, len(is_reachable)),
        seed,
        0 if truth.q is None or runs == 1 else min(RUNS_EVALUATED, MOST_EVALUATED // size),
    )
    work = budget.size * (1 if budget.in_steps else STEPS_IN_AN_EPISODE)
    job, task = partial(_batch, course), f"still learning by {learner.algorithm}"
    record = in_batches(job, Record.joined, runs, work, task, scheduler)

    learned = record.estimates.band().at(slice(len(is_reachable))).times(world.sign)
    final = exact.greedy_policy(model, record.scores.mean) if followed is None else followed
    return Learning(
        model=model,
        learner=learner,
        estimates=learned.mean,
        policy=final,
        policy_name=exact.policy_name(policy),
        seed=seed,
        runs=runs,
        budget=budget,
        steps=float(record.totals.mean[0]),
        episodes=float(record.totals.mean[1]),
        cut_short=float(record.totals.mean[2]),
        margins=learned.margin,
        visits=record.visits.mean[: len(is_reachable)],
        is_reachable=is_reachable,
        returns=record.returns.band().times(world.sign),
        marks=course.marks,
        recent_returns=record.curves.band().at(np.s_[:, 2]).times(world.sign),
        late_return=record.totals.band().at(3).times(world.sign),
        comparison=_comparison(course, record, truth, final),
        notes=list(_notes(model, learner, truth, counted[is_reachable[: len(counted)]])),
    )


def _marks(budget: Budget, values: int) -> Array:
    count = min(MOST_MARKS, budget.size, max(1, MOST_MEASURED // max(values, 1)))
    return np.array([budget.size * (mark + 1) // count for mark in range(count)])


def _batch(course: Course, runs: range, meter: Any) -> Record:
    record = _run(course, runs[0], meter)
    for run in runs[1:]:
        if meter.stop:
            break
        record = record.joined(_run(course, run, meter))
    return record


def _run(course: Course, run: int, meter: Any) -> Record:
    world, policy, rule, budget, truth, marks, seed, evaluated_runs = course
    kept = KEPT_RETURNS_BY_STEPS if budget.in_steps else KEPT_RETURNS
    agent = new_agent(world.first, rule)
    table = agent.v if rule.predicts else agent.q
    curves, returns = np.zeros((len(marks), 3)), np.empty(min(budget.size, kept))
    diary = Diary(truth, marks, curves, returns, table.value.copy())
    totals = compiled(practise)(
        world, policy, agent, rule, budget, diary, meter, generator(seed, run)
    )
    meter.runs, meter.part = meter.runs + 1, 0
    scores = agent.scores if rule.algorithm == REINFORCE else table.value
    visits, returns = table.about["visits"].astype(float), returns[: totals[1]]
    tallies: Any = map(
        Tally.of, (diary.estimates, scores, visits, curves, returns, np.array(totals))
    )
    return Record._make([*tallies, [scores] * (run < evaluated_runs)])


def _comparison(
    course: Course, record: Record, truth: exact.Truth, policy: Policy
) -> Comparison | None:
    answer = truth.values if course.rule.predicts else truth.q
    if truth.solution is None or answer is None:
        return None
    gaps = abs(record.estimates.mean[: len(answer)] - course.truth)
    own = [exact.greedy_policy(policy.model, scores) for scores in record.own_scores]
    losses = [exact.loss_of(each, truth.solution) for each in own]
    errors = record.curves.band()
    return Comparison(
        solution=truth.solution,
        exact=answer,
        max_error=float(np.nanmax(gaps, initial=0)),
        policy_loss=None if course.rule.predicts else exact.loss_of(policy, truth.solution),
        run_losses=[] if None in losses else [loss for loss in losses if loss is not None],
        largest_errors=errors.at(np.s_[:, 0]),
        rms_errors=errors.at(np.s_[:, 1]),
    )


def _notes(
    model: Model, learner: Learner, truth: exact.Truth, reachable_truth: Array
) -> Iterator[str]:
    yield from exact.remarks_on(model, truth)
    if infinite := np.count_nonzero(np.isnan(reachable_truth)):
        yield f"Infinite exact values are left out of the errors: there are {infinite:,}."
    if learner.algorithm in ("sarsa", "expected-sarsa", "monte-carlo") and not learner.predicts:
        yield (
            f"{learner.algorithm} learns the values of the policy that it follows, exploring "
            "included. They near the optimal ones only as exploring fades."
        )
    if model.criterion.kind == "total" and not learner.predicts and exact.has_free_loop(model):
        yield (
            "This model can loop for ever at no reward. At discount 1 such a loop can keep an "
            "estimate that is too high, and hold a greedy policy. A discount rules that out."
        )
