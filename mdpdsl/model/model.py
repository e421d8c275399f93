"""A finite Markov decision process, whatever it was made from."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, NoReturn
from weakref import WeakValueDictionary

import numpy as np

from mdpdsl.model.actions import Action
from mdpdsl.model.arithmetic import (
    EPSILON,
    RAISED,
    Arithmetic,
    Array,
    Number,
    is_finite,
)
from mdpdsl.model.criterion import Constraint, Criterion
from mdpdsl.model.cut import Cut, is_constant
from mdpdsl.model.outcomes import Outcomes
from mdpdsl.model.states import States
from mdpdsl.model.transitions import Rows, owners
from mdpdsl.runtime.errors import MdpError, ModelWarning, Source, Span, listing
from mdpdsl.runtime.showing import Showable

Fault = Callable[[int], Exception]
"""Why a policy has no legal action in a state."""


def _no_text(*_: object) -> NoReturn:
    raise MdpError("a policy block needs a model that is written in the language")


class Payoff(NamedTuple):
    """The mean reward, or measure, of each choice, and how far rounding may have moved it."""

    mean: Array
    error: Array


@dataclass(frozen=True)
class Settings:
    """What the caller lays over a model's text."""

    params: Mapping[str, Any] = field(default_factory=dict)
    discount: Any = None
    horizon: int | None = None
    average: bool = False
    arithmetic: Arithmetic = Arithmetic.FLOAT
    keep_outcomes: bool = False
    hidden_runs: int = 1
    hidden_seed: int = 0
    whole_tails: bool = False
    """Whether unbounded draws are listed to their ends even where that takes long."""


@dataclass(frozen=True, eq=False, repr=False)
class Model(Showable):
    """A finite Markov decision process, as `load`, `parse` and `from_arrays` return it.

    There is one *choice* for each action that a state has. The choices of state s are
    ``first_choice[s]:first_choice[s + 1]``; a terminal state has none. Choice c takes the action
    ``actions[action_of[c]]``, pays ``reward.mean[c]``, and draws the next state from row
    ``row_of[c]`` of ``transitions``. Choices may share a row.

    Attributes
    ----------
    states : sequence of str
        The names. Each has its variables as attributes, and ``states.index(x=0)`` finds one.
    actions : sequence of str
        The labels. Each has a ``name``, its ``arguments``, and the names of its ``parameters``.
    criterion : Criterion
        Its ``kind``, ``discount`` and ``horizon``.
    parameters : dict
        The value of each parameter.
    start : ndarray
        The probability of starting in each state.
    minimise : bool
        Whether the rewards and values are costs.

    Examples
    --------
    >>> import mdpdsl
    >>> model = mdpdsl.example("gambler")
    >>> model.states[3].capital, model.actions[2], model.actions[2].arguments
    (3, 'stake(2)', (2,))
    """

    view = "model"

    states: States
    actions: Sequence[Action]
    first_choice: Array
    action_of: Array
    row_of: Array
    transitions: Rows
    probability_error: float
    """How far rounding may have moved a probability, as a share of it."""
    reward: Payoff
    minimise: bool
    """Whether `reward` and the values below are costs."""
    terminal_values: Array
    final_values: Array
    start: Array
    start_is_given: bool
    criterion: Criterion
    settings: Settings
    build: Callable[[Settings], Model]
    """Makes this model again under other settings."""
    require_used: Callable[[Iterable[str]], list[str]] = list
    """Gives the parameters that some names mean, and refuses those that change nothing."""
    measures: Mapping[str, Payoff] = field(default_factory=dict)
    constraints: tuple[Constraint, ...] = ()
    policies: Mapping[str, Any] = field(default_factory=dict)
    """The `policy` blocks of the text, by name."""
    policy_weights: Callable[[Any, int, Model], tuple[Array, Fault]] = _no_text
    """From such a block, a time and this model, to the probability of every choice."""
    parameters: Mapping[str, Any] = field(default_factory=dict)
    discount_name: str = "γ"
    warnings: tuple[ModelWarning, ...] = ()
    notes: tuple[str, ...] = ()
    """What was counted, scaled or ignored in the table that the model was read from."""
    data_files: Iterable[str] = ()
    """The paths of the files that its text reads."""
    symbolic_probabilities: Set[Any] = frozenset()
    """Expressions that must not be negative, for a symbolic model to be valid."""
    grid: tuple[tuple[str, ...], ...] = ()
    """The cells of the picture, row by row, with # for a wall. Its variable is called `pos`."""
    hidden: Span | None = None
    """Where the arms draw hidden values, if they do."""
    steps_known: Array | None = None
    """Where `states reachable` stopped at the horizon: how many steps from each state are known.
    A state with none cannot be reached before the end. It is held as terminal, at its final value.
    """
    cut: Cut | None = None
    source: Source | None = None
    kept_outcomes: Outcomes | None = None
    timeline: Callable[[int], Model] | None = None
    """The model of each step, where the text reads `time`. This one is that of step `time`."""
    time: int = 0

    @property
    def name(self) -> str:
        return self.source.name if self.source else "model"

    @property
    def is_exact(self) -> bool:
        return self.settings.arithmetic is not Arithmetic.FLOAT

    @property
    def sign(self) -> int:
        """Minimising is maximising the negative."""
        return -1 if self.minimise else 1

    @property
    def reward_word(self) -> str:
        return "cost" if self.minimise else "reward"

    @property
    def value_word(self) -> str:
        """What a solution gives for each state."""
        return "gain" if self.criterion.is_average else "cost" if self.minimise else "value"

    @property
    def discount(self) -> Number:
        """The criterion's discount, in the model's own kind of number."""
        return self.criterion.discount if self.is_exact else float(self.criterion.discount)

    @property
    def cut_mass(self) -> float:
        """The most probability that a row may give to the wrong next states."""
        return self.cut.mass if self.cut else 0.0

    def probability_bound(self, probability: Number) -> float:
        """How far a cut tail, or being raised to `TINY`, may have moved this probability."""
        is_raised = not self.is_exact and probability < RAISED / EPSILON
        return self.cut_mass + (RAISED if is_raised else 0)

    @property
    def may_lack_edges(self) -> bool:
        """Whether a draw beyond a cut tail may lead to a state that its row does not list."""
        return self.cut is not None and self.cut.mass > 0 and self.cut.may_lack_edges

    def far_draws_keep(self, labels: Array, among: Array) -> bool:
        """Whether such a draw, in place of one to a state `among` these, keeps to its label."""
        if not (self.cut and self.may_lack_edges):
            return True
        if pairs := self.cut.neighbours(self.states):
            state, neighbour = pairs
            return not np.any(among[state] & (labels[state] != labels[neighbour]))
        return is_constant(labels, self.cut.groups(self.states), among)

    @cached_property
    def is_terminal(self) -> Array:
        return np.asarray(self.first_choice[1:] == self.first_choice[:-1])

    @cached_property
    def is_end(self) -> Array:
        """The terminal states, without those that are only held so at the horizon."""
        known = self.steps_known
        return self.is_terminal if known is None else self.is_terminal & (known > 0)

    @cached_property
    def state_of(self) -> Array:
        """The state of each choice."""
        return owners(self.first_choice)

    @cached_property
    def outcomes(self) -> Outcomes:
        if self.kept_outcomes or not self.depends_on_time:
            return self.kept_outcomes or self.rebuilt(keep_outcomes=True).outcomes
        return self.at_step(0)._with_outcomes.at_step(self.time).outcomes

    @cached_property
    def _with_outcomes(self) -> Model:
        return self.rebuilt(keep_outcomes=True)

    @property
    def depends_on_time(self) -> bool:
        return self.timeline is not None

    def at_step(self, time: int) -> Model:
        """The model of the decision that follows `time` others.

        All steps have the same states. Where the model reads `time`, each has its own actions,
        choices and terminal states, and the step at the horizon has only values.
        """
        if self.timeline and not 0 <= time <= self.criterion.horizon:
            raise self.error(f"time runs from 0 to {self.criterion.horizon}, and cannot be {time}")
        return self.timeline(time) if self.timeline else self

    def steps(self) -> Iterator[Model]:
        """The model of each decision, first to last. Without a horizon there is one."""
        return map(self.at_step, range(max(1, self.criterion.horizon)))

    @property
    def has_choices_to_make(self) -> bool:
        steps = self.steps() if self.depends_on_time else [self]
        return any(len(each.action_of) > np.count_nonzero(~each.is_terminal) for each in steps)

    def at_every_step(self, change: Callable[[Model], Model]) -> Model:
        """This model with a change to its numbers, made at each step."""
        if not self.timeline:
            return change(self)
        in_use: WeakValueDictionary[int, Model] = WeakValueDictionary()

        def timeline(time: int) -> Model:
            if (step := in_use.get(time)) is None:
                step = in_use[time] = replace(change(self.at_step(time)), timeline=timeline)
            return step

        return timeline(self.time)

    @property
    def values_at_the_end(self) -> Array:
        """What each state is worth once the horizon is reached."""
        last = self.at_step(self.criterion.horizon)
        # A state with no feasible action is worth −inf only while a decision is left.
        ends = last.terminal_values
        return np.where(is_finite(ends), last.final_values + ends, last.final_values)

    def require_one_step(self, target: str, hint: str = "") -> None:
        if self.depends_on_time:
            raise self.error(
                f"{target} needs steps that are all alike, and this model reads time", hint=hint
            )

    def unknown(self, steps: int) -> Array | None:
        """Marks the states whose value is not known with so many steps left, if there are any.

        The start cannot reach them so early.
        """
        return None if self.steps_known is None or not steps else self.steps_known < steps

    @property
    def why_no_value(self) -> str:
        if self.steps_known is None:
            return "the policy does not cover all that can follow"
        return "the start does not lead there in time"

    def is_too_far(self, label: object) -> bool:
        """Whether this names values of the variables that no decision meets before the horizon."""
        if self.steps_known is None:
            return False
        state = self.states.find(label)
        return self.states.could_have(label) if state is None else not self.steps_known[state]

    def choices(self, state: int) -> range:
        return range(self.first_choice[state], self.first_choice[state + 1])

    def action(self, choice: int) -> Action:
        return self.actions[int(self.action_of[choice])]

    def choice(self, state: int, action: object) -> int:
        """The choice that takes the named action in this state."""
        available = {str(self.action(choice)): choice for choice in self.choices(state)}
        for spelling in (str(action), str(action).replace(" ", "")):
            if spelling in available:
                return available[spelling]
        raise self.no_such_action(state, action)

    def no_such_action(self, state: int, action: object) -> MdpError:
        available = [self.action(choice) for choice in self.choices(state)]
        hint = f"its actions are {listing(available)}" if available else "it is terminal"
        return MdpError(f"the state {self.states[state]} has no action {action}", hint=hint)

    def rebuilt(self, **changes: Any) -> Model:
        """This model with some of its `Settings` changed."""
        model = self.build(replace(self.settings, **changes))
        return model.at_step(self.time) if self.time else model

    def with_params(self, params: Mapping[str, Any]) -> Model:
        given = dict(zip(self.require_used(params), params.values(), strict=True))
        discount = self.settings.discount
        if discount is not None:
            discount = given.get(self.discount_name, discount)
        # The newest value comes last, and so wins over another spelling of its name.
        kept = {name: value for name, value in self.settings.params.items() if name not in given}
        return self.rebuilt(params=kept | given, discount=discount)

    def exact(self) -> Model:
        """This model in fractions."""
        if self.settings.arithmetic is Arithmetic.EXACT:
            return self
        return self.rebuilt(arithmetic=Arithmetic.EXACT)

    def in_doubles(self) -> Model:
        """This model in floating point."""
        return self.rebuilt(arithmetic=Arithmetic.FLOAT) if self.is_exact else self

    def with_hidden_values(self, runs: int, seed: int) -> Model:
        """A bandit with one state for each run, in which the arms' hidden values are drawn."""
        return self.rebuilt(hidden_runs=runs, hidden_seed=seed, keep_outcomes=True)

    def require_no_hidden_values(self) -> None:
        if self.hidden:
            raise self.error(
                "these arms differ from run to run, so there is no one model to work on",
                self.hidden,
                hint="run it with the bandit command, or give the hidden value as a param",
            )

    def require_finite_values(self, target: str) -> None:
        for index in np.flatnonzero(~is_finite(self.terminal_values))[:1].tolist():
            fault = f"cannot hold the state {self.states[index]}, which has no feasible action"
            hint = "give it a large finite penalty, or use to_arrays"
            raise MdpError(f"{target} {fault}", hint=hint)

    def error(self, message: str, span: Span | None = None, hint: str = "") -> MdpError:
        error = MdpError(message, span, hint=hint)
        error.source = self.source
        return error

    def __reduce__(self) -> tuple[Any, ...]:
        if self.time:
            return Model.at_step, (self.at_step(0), self.time)
        return self.build, (self.settings,)

    def __repr__(self) -> str:
        sizes = f"{len(self.states):,} states, {len(self.action_of):,} choices"
        return f"<Model {self.name}: {sizes}, {self.criterion}>"


class OpenModel(Model):
    """A model with parameters that have no value yet. They can be set, or made symbols."""

    def __init__(self, refusal: MdpError, **known: Any) -> None:
        self.__dict__.update(known, refusal=refusal)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise self.__dict__["refusal"]

    def __repr__(self) -> str:
        return f"<Model {self.name}: {self.refusal.message}>"
