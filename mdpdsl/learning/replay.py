"""Learn from given steps, and keep each update, as an exam question asks."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import groupby
from typing import Any

import numpy as np
from numpy.random import Generator

from mdpdsl.learning.agents.base import EXPLORATION, BaseAgent
from mdpdsl.learning.agents.data import PastStep, Setup, Step
from mdpdsl.learning.agents.importance import ImportanceSampling
from mdpdsl.learning.agents.linear import Linear, Table
from mdpdsl.learning.batch_updating import batch_values
from mdpdsl.learning.batches import generator
from mdpdsl.learning.compiling import Record
from mdpdsl.learning.exact import learned_policy
from mdpdsl.learning.experience import Row, named_by, read_steps, rows_of
from mdpdsl.learning.results import Replay
from mdpdsl.learning.schedules import Schedule
from mdpdsl.learning.settings import Learner, accepted_settings, chosen_learner, require_finite
from mdpdsl.learning.setup import Convert, setup_of
from mdpdsl.model.arithmetic import Array, Doubles
from mdpdsl.model.model import Model
from mdpdsl.model.policy import PolicyLike
from mdpdsl.runtime import progress
from mdpdsl.runtime.errors import MdpError, listing, located_in
from mdpdsl.runtime.options import Option
from mdpdsl.solvers.api import resolve_policy

MAX_EXACT_ROWS, MAX_UPDATES, MAX_EXACT_UPDATES = 1000, 2_000_000, 10_000


class Update(Record):
    """The fields of `Replay.updates`."""

    step: int
    last: int
    entry: int
    old: float
    target: float
    alpha: float
    new: float
    later: float
    weight: float
    error: float


def replayed(
    model: Model | None,
    algorithm: Any,
    policy: PolicyLike,
    arguments: dict[str, Any],
    given: Any,
    *,
    discount: Any,
    exact: bool,
    batch: bool,
) -> Replay:
    has_model = model is not None
    if not has_model and discount is None:
        raise MdpError("without a model, a replay needs a discount", hint="1 is no discounting")
    if model and model.timing:
        raise model.error("a replay's rows have no times, so its model can have none")
    if model and model.criterion.is_average:
        message = "a replay does not learn a long-run average"
        raise model.error(message, hint=f"load it with {Option.DISCOUNT}")
    steps, source, are_costs = read_steps(given, model)
    if exact and len(steps) > MAX_EXACT_ROWS:
        raise MdpError(
            f"there are {len(steps):,} rows; in fractions the limit is {MAX_EXACT_ROWS:,}"
        )
    model = model or named_by(steps, discount, arguments["initial"], are_costs)
    model = model.exact() if exact else model
    is_chain = not has_model and all("a" not in step for step in steps)
    predicts = policy is not None or batch or (is_chain and algorithm in (None, "monte-carlo"))
    learner = _learner(model, algorithm, predicts, arguments, batch)
    followed = None if policy is None else resolve_policy(model, policy)
    if "behaviour" in learner.settings and learner.predicts and followed is None:
        followed = resolve_policy(model, None)
    setup = setup_of(model, learner, model.first_choice, len(steps), followed)
    if exact:
        _require_rational(setup)
    with located_in(source):
        rows = rows_of(model, steps)
        if "behaviour" in learner.settings:
            _require_possible(model, rows, setup)
        bounds: Doubles = np.zeros(len(model.states if learner.predicts else model.action_of))
        if batch:
            setup, bounds = _at_the_limit(model, rows, learner, setup)
        agent, updates = _recorded(model, rows, learner, setup)
    estimates = agent.estimates()
    weights = model.sign * agent.weights() + 0 if learner.features else None
    if not exact:
        require_finite(learner, estimates)
    final = followed if learner.predicts else learned_policy(model, estimates)
    estimates = model.sign * estimates + 0
    for amount in ("old", "target", "new", "later", "error"):
        updates[amount] = model.sign * updates[amount] + 0
    values = estimates if learner.predicts or final is None else final.rows.expect(estimates)
    values = np.where(model.is_terminal, model.terminal_values, values)
    notes = [] if has_model else [_assumed(model, learner)]
    shown = [row[:4] for row in rows]
    return Replay(
        model, learner.shown(), estimates, values, final, updates, weights, shown, bounds, notes
    )


def _learner(
    model: Model, algorithm: Any, predicts: bool, arguments: dict[str, Any], batch: bool
) -> Learner:
    given = [name for name, value in arguments.items() if value is not None]
    if batch and algorithm not in (None, "td", "monte-carlo"):
        raise MdpError("batch updating is for td and monte-carlo, which predict V")
    for name in ("alpha", "lambda", "behaviour", "features") if batch else ():
        if name in given:
            raise MdpError(f"batch updating has no use for {name}", hint="it gives the limit")
    if arguments["alpha"] is None and "features" in given:
        raise MdpError("a replay with features needs an alpha")
    if arguments["alpha"] is None and "alpha" in accepted_settings(algorithm, predicts, given):
        arguments = arguments | {"alpha": "1/n"}
    learner = chosen_learner(model, algorithm, predicts, **arguments)
    if not learner.agent_class.can_replay:
        hint = "q-learning, sarsa, expected-sarsa, monte-carlo and td can be replayed"
        raise MdpError(f"{learner.algorithm} cannot be shown as one update a row", hint=hint)
    if model.criterion.horizon:
        message = "under a horizon Q depends on the time, which rows do not give"
        raise model.error(message, hint="make the time a variable of the model instead")
    settings = learner.settings
    if learner.algorithm != "expected-sarsa" and "behaviour" not in settings:
        settings = {key: value for key, value in settings.items() if key not in EXPLORATION}
    if batch:
        settings = {key: value for key, value in settings.items() if key != "alpha"}
        settings["batch"] = True
    return learner._replace(settings=settings)


def _require_rational(setup: Setup) -> None:
    given = setup.settings
    if given.temperature or given.bonus or given.alpha.power % 1 or given.epsilon.power % 1:
        hint = "give alpha and epsilon as numbers, or as 1/n"
        raise MdpError("a temperature, a bonus or a root of n gives no fractions", hint=hint)


def _require_possible(model: Model, rows: Sequence[Row], setup: Setup) -> None:
    assert setup.policy
    possible = set(setup.policy.outcome.tolist())
    for row in rows:
        # Where the episode goes on, the next action is checked at its own row.
        last_choice = None if row.goes_on else row.next_choice
        for state, choice in (row.state, row.choice), (row.next_state, last_choice):
            if choice is not None and choice not in possible:
                where = f"{model.action(choice)} in {model.states[state]}"
                raise MdpError(f"the behaviour never takes {where}", row.span)


def _assumed(model: Model, learner: Learner) -> str:
    ends = model.states.labels(np.flatnonzero(model.is_terminal))
    actions = "" if learner.predicts else f"Every state has the actions {listing(model.actions)}. "
    terminal = f"Taken as terminal, since no row starts there: {listing(ends) or 'no state'}."
    return f"There is no model. {actions}{terminal}"


def _at_the_limit(
    model: Model, rows: Sequence[Row], learner: Learner, setup: Setup
) -> tuple[Setup, Doubles]:
    """An agent that starts where batch updating ends, and stays there, and bounds on its V."""
    still = setup._replace(settings=setup.settings._replace(alpha=Schedule(0, 0)))
    # From V = 0, a target is just its rewards.
    _, updates = _recorded(model, rows, learner, still._replace(V=Table(0 * setup.V.values)))
    targets = [
        (state, G, setup.gamma ** (last - step + 1), rows[last].next_state)
        for step, last, state, _, G, *_ in updates.tolist()
    ]
    V, bounds = batch_values(model, targets, setup.V.values)
    return still._replace(V=Table(V)), bounds


class Recorder(BaseAgent):
    """Mixed into an agent, it takes the next action from the rows, and notes each update."""

    def replay(self, model: Model, rows: Sequence[Row]) -> None:
        self.model, random = model, generator(0, 0)
        self.lines: list[tuple[Any, ...]] = []
        most = MAX_EXACT_UPDATES if model.is_exact else MAX_UPDATES
        number: Convert = Fraction if model.is_exact else float
        for time, row in enumerate(rows):
            progress.report("replaying", time / len(rows))
            state, choice, next_state = row.state, row.choice, row.next_state
            end = model.terminal_values[next_state] if model.is_terminal[next_state] else 0
            reward = model.sign * (row.reward + self.gamma * end)
            self.step = Step(time, state, choice, reward, next_state, not row.goes_on, self.gamma)
            self.row, self.run.progress = row, number(time) / len(rows)
            self.later = self.value(next_state) if self.predicts else 0
            """The estimate that the agent last read, from which its target bootstraps."""
            self.observe(self.step, random)
            if len(self.lines) > most:
                raise MdpError(f"these rows make more than {most:,} updates, which is the limit")

    def behave(self, state: int, random: Generator) -> int:
        choice = _next_choice(self.model, self.row)
        self.later = self.value(choice)
        return choice

    def max_q(self, state: int) -> float:
        self.later = super().max_q(state)
        return self.later

    def expected_q(self, state: int) -> float:
        self.later = super().expected_q(state)
        return self.later

    def step_size(self, step: Any, target: float) -> float:
        self.alpha = super().step_size(step, target)
        return self.alpha

    def move_towards(self, step: Any, target: float) -> None:
        entry, old = self.entry(step), self.value(self.entry(step))
        last = (step if isinstance(step, Step) else self.trajectory[self.window.stop - 1]).time
        weight = step.weight if isinstance(self, ImportanceSampling) else self.importance(step)
        super().move_towards(step, target)
        amounts = old, target, self.alpha, self.value(entry), self.later, weight, target - old
        self.lines.append((step.time, last, entry, *amounts))

    def move_by_trace(self, past: PastStep, delta: float) -> None:
        entry, old = self.entry(past), self.value(self.entry(past))
        super().move_by_trace(past, delta)
        target = self.step.reward + self.gamma * self.later
        alpha = self.alpha_after(self.counts(past).updates)
        amounts = old, target, alpha, self.value(entry), self.later, past.weight, delta
        self.lines.append((self.step.time, self.step.time, entry, *amounts))


def _recorded(
    model: Model, rows: Sequence[Row], learner: Learner, setup: Setup
) -> tuple[BaseAgent, Array]:
    """The agent at the end, and a record of each update."""
    recording: type[Recorder] = type("Recording", (Recorder, learner.agent_class), {})
    agent, initial = recording.create(setup), setup.V if learner.predicts else setup.Q
    with np.errstate(all="ignore"):
        agent.replay(model, rows)
    lines = list(_by_weight(agent.lines, initial)) if isinstance(initial, Linear) else agent.lines
    return agent, np.array(lines, Update.dtype(initial.values.dtype))


def _by_weight(lines: list[tuple[Any, ...]], linear: Linear) -> Iterator[tuple[Any, ...]]:
    """All that one row does to the estimates, as one update of each weight."""
    weights = linear.w.copy()
    for _, group in groupby(lines, lambda line: line[0]):
        traces: dict[int, Any] = defaultdict(int)
        for line in group:
            step, last, entry, _, target, alpha, _, later, weight, error = line
            for place in range(*linear.indptr[entry : entry + 2]):
                traces[int(linear.indices[place])] += weight * linear.x[place]
        for number, trace in sorted(each for each in traces.items() if each[1]):
            old, weights[number] = weights[number], weights[number] + alpha * error * trace
            yield step, last, number, old, target, alpha, weights[number], later, trace, error


def _next_choice(model: Model, row: Row) -> int:
    if row.next_choice is not None:
        return row.next_choice
    if len(model.choices(row.next_state)) > 1:
        raise MdpError(
            f"sarsa needs the action taken next, in {model.states[row.next_state]}, "
            "and no row goes on from there",
            row.span,
            hint="add it to this row, as a fifth cell a'",
        )
    return int(model.first_choice[row.next_state])
