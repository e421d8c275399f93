"""One state's Bellman backup, with every number that goes into it."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mdpdsl.arithmetic import Number
from mdpdsl.errors import MdpError
from mdpdsl.model import Model
from mdpdsl.policy import PolicyLike
from mdpdsl.showing import Showable
from mdpdsl.solvers.api import evaluate, solve
from mdpdsl.symbolic.checks import require_no_constraints
from mdpdsl.symbolic.evaluation import Stage, look_ahead

MOST_EXACT_STATES = 200
MOST_EXACT_WORK = 20_000
"""Past these many stored transitions, times the steps of a horizon, fractions grow unreadable."""


class Successor(NamedTuple):
    state: int
    probability: Number
    worth: Number


class Option(NamedTuple):
    """A choice. `total` is its reward plus the discounted mean worth of its successors."""

    choice: int
    reward: Number
    successors: Sequence[Successor]
    total: Number
    share: Number
    """Its probability under the policy."""
    is_best: bool
    keeps_gain: bool = True
    """Under `average`, a choice that leads to a worse gain is out, whatever its total."""


class Backup(NamedTuple):
    state: int
    options: Sequence[Option]
    value: Number
    """Under `average` this is the gain, and the backup gives the gain plus the `bias`."""
    bias: Number | None = None


@dataclass(frozen=True, eq=False, repr=False)
class StateExplanation(Showable):
    """What `explain` returns for one state. Doubles are within `error_bound` of the truth."""

    view = "backup"

    model: Model
    evaluated: str | None
    backup: Backup
    error_bound: float

    def __repr__(self) -> str:
        return self.render()


def backup_in(stage: Stage, state: int) -> Backup:
    """From a stage without symbols."""
    process, value = stage.process, stage.values[state]
    is_average = process.criterion.kind == "average"
    options = []
    for choice in process.choices[state]:
        keeps_gain = not is_average or process.expect(choice, stage.values) == value
        options.append(
            Option(
                choice,
                process.rewards[choice],
                [Successor(t, p, stage.ahead[t]) for t, p in process.moves[choice].items()],
                look_ahead(process, choice, stage.ahead) if is_average else stage.q(state, choice),
                stage.rule[state].get(choice, 0),
                stage.advantage(state, choice) == 0,
                keeps_gain,
            )
        )
    return Backup(state, options, value, stage.ahead[state] if is_average else None)


def explain_state(model: Model, policy: PolicyLike, label: object) -> StateExplanation:
    """The solvers give the values, so the model can be of any size."""
    state = model.states.index(label)
    if policy is None:
        require_no_constraints(model)
    exact = _is_worth_fractions(model)
    solution = solve(model, exact=exact) if policy is None else evaluate(model, policy, exact=exact)
    model, values, bias = solution.model, solution.values, solution.bias
    ahead = values if bias is None else bias
    if model.criterion.horizon == 1:
        ahead = model.terminal_values + model.final_values
    elif solution.backwards:
        ahead = deque(solution.backwards(), maxlen=2)[0].values
    discount = model.discount
    shares, options = dict(solution.policy.rows[state]), []
    for choice in model.choices(state):
        row = [(t, p) for t, p in model.transitions[model.row_of[choice]] if p]
        reward, successors = model.reward.mean.item(choice), [(t, p, ahead.item(t)) for t, p in row]
        drift = sum(p * (values.item(t) - values.item(state)) for t, p in row if bias is not None)
        options.append(
            Option(
                choice,
                reward,
                [Successor(*each) for each in successors],
                reward + discount * sum(p * worth for _, p, worth in successors),
                shares.get(choice, 0),
                bool(solution.backup.is_best[choice]),
                abs(drift) <= 2 * solution.error_bound,
            )
        )
    backup = Backup(state, options, values.item(state), None if bias is None else bias.item(state))
    return StateExplanation(model, solution.evaluated, backup, solution.error_bound)


def _is_worth_fractions(model: Model) -> bool:
    work = len(model.transitions.target) * max(1, model.criterion.horizon)
    if len(model.states) > MOST_EXACT_STATES or work > MOST_EXACT_WORK:
        return False
    try:
        model.exact()
    except MdpError:  # It uses poisson or the like, which only doubles have.
        return False
    return True
