"""One state's Bellman backup, with every number that goes into it."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mdpdsl.model.arithmetic import EPSILON, is_finite
from mdpdsl.model.bounded import Bounded
from mdpdsl.model.model import LEGIBLE, Model
from mdpdsl.model.policy import PolicyLike
from mdpdsl.model.untimed import decisions
from mdpdsl.runtime.errors import MdpError
from mdpdsl.runtime.showing import Showable
from mdpdsl.solvers.api import evaluate, solve
from mdpdsl.solvers.checks import require_no_constraints
from mdpdsl.solvers.reporting import q_with_bounds
from mdpdsl.solvers.results import Solution
from mdpdsl.symbolic.evaluation import Stage, look_ahead
from mdpdsl.symbolic.ratios import Exact

MAX_EXACT_STATES = 200


class Successor(NamedTuple):
    state: int
    probability: Exact
    worth: Exact
    bound: float = 0


class ActionBackup(NamedTuple):
    """A choice. `total` is its reward plus the discounted mean worth of its successors."""

    choice: int
    reward: Exact
    successors: Sequence[Successor]
    total: Exact
    share: Exact
    """Its probability under the policy."""
    is_best: bool
    keeps_gain: bool = True
    """Under `average`, a choice that leads to a worse gain is out, whatever its total."""
    bound: float = 0
    reward_bound: float = 0
    time: Exact = 1
    divisor: Exact = 1
    """As in `Decisions`, for a model with rates or durations."""


class Backup(NamedTuple):
    state: int
    options: Sequence[ActionBackup]
    value: Exact
    """Under `average` this is the gain, and the backup gives the gain plus the `bias`."""
    bias: Exact | None = None
    bound: float = 0
    bias_bound: float = 0
    is_timed: bool = False
    """Then each option is charged the gain for its own time, and the backup gives the bias."""

    @property
    def gain_included(self) -> Exact:
        """What the totals have beyond the Q-values."""
        return 0 if self.bias is None or self.is_timed else self.value

    @property
    def result(self) -> Exact:
        return self.value if self.bias is None else self.bias + self.gain_included


@dataclass(frozen=True, eq=False, repr=False)
class StateExplanation(Showable):
    """What `explain` returns for one state. Each double has its bound beside it.

    Attributes
    ----------
    backup : Backup
        The state's `value`, and its `options`: each with its reward, successors and total.

    Examples
    --------
    >>> import mdpdsl
    >>> model = mdpdsl.parse("discount 0.5\\ns --rest--> s reward 1\\ns --work--> s reward 3")
    >>> print(*(each.total for each in mdpdsl.explain(model, state="s").backup.options))
    4 6
    """

    view = "backup"

    model: Model
    evaluated: str | None
    backup: Backup
    error_bound: float
    """No value of any state is further than this from the true one."""


def backup_in(stage: Stage, state: int) -> Backup:
    process, value, later = stage.process, stage.values[state], stage.next_values
    is_average, is_timed, options = process.criterion.is_average, bool(process.times), []
    for choice in stage.valued_choices(state):
        time = process.time_of(choice)
        if is_average:
            total = look_ahead(process, choice, later) - (time * value if is_timed else 0)
        else:
            total = stage.q(state, choice)
        option = ActionBackup(
            choice,
            process.rewards[choice],
            [Successor(t, p, later[t]) for t, p in process.transitions[choice].items()],
            total,
            share=stage.rule[state].get(choice, 0),
            is_best=stage.advantage(state, choice) == 0,
            keeps_gain=not is_average or process.expect(choice, stage.values) == value,
            time=time,
            divisor=process.divisors[choice] if is_timed else 1,
        )
        options.append(option)
    return Backup(state, options, value, later[state] if is_average else None, is_timed=is_timed)


def as_for_a_backup(model: Model) -> Model:
    """In fractions, unless those would grow unreadable."""
    limit = LEGIBLE // max(1, model.criterion.horizon)
    return model.exact_if_small(limit) if len(model.states) <= MAX_EXACT_STATES else model


def explain_state(model: Model, policy: PolicyLike, label: object) -> StateExplanation:
    """The solvers give the values, so the model can be of any size."""
    state = model.states.index(label)
    if policy is None:
        require_no_constraints(model)
    model = as_for_a_backup(model)
    exact = model.is_exact
    solution = solve(model) if policy is None else evaluate(model, policy, exact=exact)
    model, (value, bound) = solution.model, solution.bounded.values.item(state)
    if value != value:
        message = f"the state {model.states[state]} has no value, since {model.why_no_value}"
        raise model.error(message)
    later, ((q, q_bounds), _, is_best) = next_values_of(solution), solution.backup
    is_average = solution.bias is not None
    gain, gain_bound = (value, bound) if is_average and not model.timing else (0, 0)
    timed = decisions(model) if model.timing else None
    plain = timed.process if timed else model
    shares, options, sums = dict(solution.policy.rows[state]), [], None
    if is_average and not is_finite(q[list(shares)]).all():
        # A random policy may mix actions that lead to different gains, whose Q is infinite.
        sums = q_with_bounds(plain, plain.reward, later)
        gains = solution.bounded.values.at(model.state_of)
        sums = sums.minus(timed.time.times(gains)) if timed else sums
    for choice in (choice for choice in model.choices(state) if q[choice] == q[choice]):
        row = plain.transitions[plain.row_of[choice]]
        total, error = q.item(choice) + gain, q_bounds.item(choice) + gain_bound * (1 + EPSILON)
        keeps_gain = not is_average or bool(is_finite(total))
        if sums and choice in shares and not keeps_gain:
            total, error = sums.item(choice)
        options.append(
            ActionBackup(
                choice,
                plain.reward.mean.item(choice),
                [Successor(t, p, *later.item(t)) for t, p in row if p and t < len(model.states)],
                total,
                shares.get(choice, 0),
                bool(is_best[choice]),
                keeps_gain,
                error,
                0 if model.is_exact else plain.reward.error.item(choice),
                *((each.values.item(choice) for each in timed[1:]) if timed else ()),
            )
        )
    bias, bias_bound = later.item(state) if is_average else (None, 0)
    backup = Backup(state, options, value, bias, bound, bias_bound, bool(timed))
    return StateExplanation(model, solution.evaluated, backup, solution.error_bound)


def next_values_of(solution: Solution) -> Bounded:
    """What a backup reads: the values, those a step later, or the biases."""
    model = solution.model
    if not model.criterion.has_horizon:
        return solution.bounded.bias_or_values
    if solution.backwards is None:
        raise MdpError(
            "one step of a solution does not hold the values after it, which a backup needs",
            hint="solve with the horizon set to the steps that are left",
        )
    if model.criterion.horizon == 1:
        return Bounded.exactly(model.values_at_the_end)
    return deque(solution.backwards(), maxlen=2)[0].bounded.values
