"""Learn from given steps, and keep each update, as an exam question asks."""

from typing import Any

import numpy as np
from numpy.random import Generator

from mdpdsl.learning.agents.base import EXPLORATION, Step, TabularAgent
from mdpdsl.learning.batches import generator
from mdpdsl.learning.compiling import record_type
from mdpdsl.learning.exact import greedy_policy
from mdpdsl.learning.experience import Row, read_rows
from mdpdsl.learning.results import Replay
from mdpdsl.learning.settings import Learner, hyperparameters
from mdpdsl.model.model import Model
from mdpdsl.model.policy import Policy
from mdpdsl.runtime import progress
from mdpdsl.runtime.errors import MdpError, located_in

UPDATE = record_type("step entry", "old target alpha new")


def replayed(
    model: Model,
    learner: Learner,
    agent_class: type[TabularAgent],
    policy: Policy | None,
    given: Any,
) -> Replay:
    """An episode goes on while each row starts where the one before it ended."""
    if not agent_class.can_replay:
        hint = "q-learning, sarsa, expected-sarsa, monte-carlo and td can be replayed"
        raise MdpError(f"{learner.algorithm} cannot be shown as one update a row", hint=hint)
    if model.criterion.horizon:
        message = "under a horizon Q depends on the time, which rows do not give"
        raise model.error(message, hint="make the time a variable of the model instead")
    if learner.algorithm != "expected-sarsa":
        used = {key: value for key, value in learner.settings.items() if key not in EXPLORATION}
        learner = learner._replace(settings=used)
    rows, source = read_rows(model, given)
    lines = []

    class Recording(agent_class):  # type: ignore[valid-type, misc]
        """The same agent, but it takes its next action from the rows, and notes each update."""

        def explore(self, state: int, random: Generator) -> int:
            with located_in(source):
                return _next_choice(model, row, then)

        def step_size(self, step: Step, target: float) -> float:
            entry = step.state if learner.predicts else step.pair
            old, alpha = self.estimates()[entry], float(super().step_size(step, target))
            lines.append((step.time, entry, old, target, alpha, old + alpha * (target - old)))
            return alpha

    gamma, random = float(model.criterion.discount), generator(0, 0)
    settings = hyperparameters(model, learner, agent_class, len(rows))
    agent = Recording.create(model.first_choice, gamma, settings, None)
    for time, (row, then) in enumerate(zip(rows, [*rows[1:], None], strict=True)):
        progress.report("replaying", time / len(rows))
        if then and (then.state, then.episode) != (row.next_state, row.episode):
            then = None
        if then and row.next_choice not in (None, then.choice):
            then = None
        end = model.terminal_values[row.next_state] if model.is_terminal[row.next_state] else 0
        reward, agent.clock.progress = model.sign * (row.reward + gamma * end), time / len(rows)
        agent.observe(Step(time, row.state, row.choice, reward, row.next_state, not then), random)
    updates, estimates = np.array(lines, UPDATE), model.sign * agent.estimates() + 0.0
    for amount in ("old", "target", "new"):
        updates[amount] = model.sign * updates[amount] + 0.0
    policy = policy if learner.predicts else greedy_policy(model, agent.Q)
    values = estimates if learner.predicts or policy is None else policy.rows.expect(estimates)
    values = np.where(model.is_terminal, model.terminal_values, values)
    return Replay(model, learner, estimates, values, policy, updates, [row[:4] for row in rows])


def _next_choice(model: Model, row: Row, then: Row | None) -> int:
    if row.next_choice is not None:
        return row.next_choice
    if then:
        return then.choice
    if len(model.choices(row.next_state)) > 1:
        raise MdpError(
            f"sarsa needs the action taken next, in {model.states[row.next_state]}, "
            "and no row goes on from there",
            row.span,
            hint="add it to this row, as a fifth cell a'",
        )
    return int(model.first_choice[row.next_state])
