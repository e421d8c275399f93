"""Learn from given steps, and keep each update, as an exam question asks."""

from typing import Any

from mdpdsl import progress
from mdpdsl.errors import MdpError, located_in
from mdpdsl.learning.experience import Row, read_rows
from mdpdsl.learning.results import Replay
from mdpdsl.learning.rules import SARSA, new_agent, observe
from mdpdsl.learning.settings import Learner, rule_of
from mdpdsl.learning.truth import greedy_policy
from mdpdsl.model import Model
from mdpdsl.policy import Policy


def replayed(model: Model, learner: Learner, policy: Policy | None, given: Any) -> Replay:
    """An episode goes on while each row starts where the one before it ended."""
    if learner.algorithm in ("dyna-q", "reinforce"):
        hint = "q-learning, sarsa, expected-sarsa, monte-carlo and td can be replayed"
        raise MdpError(f"{learner.algorithm} does more than update a value a row", hint=hint)
    if model.criterion.horizon:
        hint = "make the time a variable of the model, in place of the horizon"
        raise model.error(
            "under a horizon Q depends on the time, which rows do not give", hint=hint
        )
    if learner.algorithm != "expected-sarsa":
        learner = learner._replace(epsilon=None, temperature=None, bonus=None)
    rows, source = read_rows(model, given)
    rule, sign = rule_of(model, learner, len(rows)), model.sign
    agent = new_agent(model.first_choice, rule, logged_updates=len(rows))
    for number, (row, then) in enumerate(zip(rows, [*rows[1:], None], strict=True), 1):
        progress.report("replaying", number / len(rows))
        if then and (then.state, then.episode) != (row.following, row.episode):
            then = None
        if then and row.next_choice not in (None, then.choice):
            then = None
        with located_in(source):
            next_choice = _next_choice(model, row, then) if rule.algorithm == SARSA else -1
        worth = model.terminal_values[row.following] if model.is_terminal[row.following] else 0
        reward = sign * (row.reward + rule.discount * worth)
        agent.clock.done = (number - 1) / len(rows)
        observe(agent, rule, row.state, row.choice, reward, row.following, next_choice, not then)
    updates = agent.log[: agent.clock.logged]
    for amount in ("old", "target", "new"):
        updates[amount] = sign * updates[amount] + 0.0
    return Replay(
        model=model,
        learner=learner,
        estimates=sign * (agent.v if rule.predicts else agent.q).value + 0.0,
        policy=policy if rule.predicts else greedy_policy(model, agent.q.value),
        updates=updates,
        rows=[row[:4] for row in rows],
    )


def _next_choice(model: Model, row: Row, then: Row | None) -> int:
    if row.next_choice is not None:
        return row.next_choice
    if then:
        return then.choice
    if len(model.choices(row.following)) > 1:
        raise MdpError(
            f"sarsa needs the action taken next, in {model.states[row.following]}, "
            "and no row goes on from there",
            row.span,
            hint="add it to this row, as a fifth cell a'",
        )
    return int(model.first_choice[row.following])
