"""A process together with its source, so that it can be built again, and with its later steps."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import fields, replace
from functools import cached_property, partial
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from mdpdsl.model.arithmetic import Arithmetic, Array, Number, is_finite
from mdpdsl.model.discounting import Discounting
from mdpdsl.model.outcomes import Outcomes
from mdpdsl.model.process import Process
from mdpdsl.model.source import Settings, Source
from mdpdsl.runtime.errors import MdpError, Span
from mdpdsl.runtime.options import command
from mdpdsl.runtime.showing import Showable

LEGIBLE = 20_000
"""A model up to this size is shown and explained in fractions, so that 1/3 is not 0.333."""
FIELDS = tuple(each.name for each in fields(Process))
Timeline = Callable[[int], "Model"]
"""The model of each step, where they differ."""


class Model(Process, Showable):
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

    def __init__(
        self, process: Process, source: Source, timeline: Timeline | None = None, time: int = 0
    ) -> None:
        """The process is that of step `time`, and what the source builds under its settings."""
        vars(self).update((name, getattr(process, name)) for name in FIELDS)
        self.process, self.source, self.timeline, self.time = process, source, timeline, time

    @property
    def name(self) -> str:
        return self.source.file.name if self.source.file else "model"

    @property
    def settings(self) -> Settings:
        return self.source.settings

    @property
    def parameters(self) -> Mapping[str, Any]:
        return self.source.parameters

    @property
    def policies(self) -> Mapping[str, Any]:
        return self.source.policies

    @property
    def notes(self) -> tuple[str, ...]:
        return self.source.notes

    @property
    def named_discount(self) -> tuple[str, Number]:
        """The parameter that the equations are written in, γ or the rate α, and its value."""
        if self.timing and self.criterion.rate is not None:
            return self.source.rate_name, self.criterion.rate
        return self.source.discount_name, self.criterion.discount

    # The steps of a horizon.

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

    def distinct_steps(self) -> Iterator[Model]:
        """As `steps`, but just one where they are all the same."""
        return self.steps() if self.timeline else iter([self])

    @property
    def has_choices_to_make(self) -> bool:
        steps = self.distinct_steps()
        return any(len(each.action_of) > np.count_nonzero(~each.is_terminal) for each in steps)

    @property
    def values_at_the_end(self) -> Array:
        """What each state is worth once the horizon is reached."""
        last = self.at_step(self.criterion.horizon)
        # A state with no feasible action is worth −inf only while a decision is left.
        ends = last.terminal_values
        return np.where(is_finite(ends), last.final_values + ends, last.final_values)

    # Other models made from this one.

    def rebuilt(self, **changes: Any) -> Model:
        """This model with some of its `Settings` changed."""
        model = self.source.build(replace(self.settings, **changes))
        return model.at_step(self.time) if self.time else model

    def with_params(self, params: Mapping[str, Any]) -> Model:
        given = dict(zip(self.source.require_used(params), params.values(), strict=True))
        discount = self.settings.discount
        if discount is not None:
            discount = given.get(self.source.discount_name, discount)
        # The newest value comes last, and so wins over another spelling of its name.
        kept = {name: value for name, value in self.settings.params.items() if name not in given}
        return self.rebuilt(params=kept | given, discount=discount)

    def exact(self) -> Model:
        """This model in fractions."""
        if self.settings.arithmetic is Arithmetic.EXACT:
            return self
        return self.rebuilt(arithmetic=Arithmetic.EXACT)

    def exact_if_small(self, limit: int = LEGIBLE) -> Model:
        """In fractions, unless its `size` is past the limit or it needs doubles, as for poisson."""
        if not self.is_exact and self.size <= limit:
            with suppress(MdpError):
                exact = self.exact()
                if exact.timing and exact.criterion.kind == "discounted":
                    Discounting(exact.criterion, Arithmetic.EXACT).require_exact(exact.timing)
                return exact
        return self

    def in_doubles(self) -> Model:
        """This model in floating point."""
        return self.rebuilt(arithmetic=Arithmetic.FLOAT) if self.is_exact else self

    def with_hidden_values(self, runs: int, seed: int) -> Model:
        """A bandit with one state for each run, in which the arms' hidden values are drawn."""
        return self.rebuilt(hidden_runs=runs, hidden_seed=seed, keep_outcomes=True)

    @cached_property
    def outcomes(self) -> Outcomes:
        if self.kept_outcomes:
            return self.kept_outcomes
        if not self.settings.keep_outcomes:
            # All steps share one rebuilt model, which the first step holds.
            return self.at_step(0)._with_outcomes.at_step(self.time).outcomes
        # A process that was given by its mean rewards pays just those.
        rows = self.transitions.listed
        return Outcomes.of_rows(self.row_of, rows, self.reward.mean, 0 * rows.probability)

    @cached_property
    def _with_outcomes(self) -> Model:
        return self.rebuilt(keep_outcomes=True)

    def reduced(self, reduction: Callable[[Process], Process]) -> Model:
        """The model whose every step is this one's, reduced. It is so again when it is rebuilt."""
        again = partial(Model.reduced, reduction=reduction)
        build = partial(reduced_anew, self.source.build, again)
        in_use: WeakValueDictionary[int, Model] = WeakValueDictionary()

        def at_step(time: int) -> Model:
            if (step := in_use.get(time)) is None:
                old, timeline = self.at_step(time), at_step if self.timeline else None
                source = replace(old.source, build=build, is_reduced=True)
                step = in_use[time] = Model(reduction(old.process), source, timeline, time)
            return step

        return at_step(self.time)

    # Refusals.

    def require_no_hidden_values(self) -> None:
        if self.source.hidden:
            raise self.error(
                "these arms differ from run to run, so there is no one model to work on",
                self.source.hidden,
                hint=f"run it with {command('bandit')}, or give the hidden value as a param",
            )

    @property
    def infinite_end(self) -> str | None:
        """A state in which it is infinitely bad to end, as one with no feasible action is."""
        ends = [step.terminal_values for step in self.distinct_steps()]
        ends += [self.values_at_the_end] if self.criterion.has_horizon else []
        found = (np.flatnonzero(~is_finite(each)) for each in ends)
        return next((self.states[int(each[0])] for each in found if len(each)), None)

    def require_finite_values(self, target: str) -> None:
        if state := self.infinite_end:
            fault = f"cannot hold the state {state}, which is worth {-self.sign * np.inf}"
            hint = "give it a large finite penalty, or leave it out of the model"
            raise MdpError(f"{target} {fault}", hint=hint)

    def error(self, message: str, span: Span | None = None, hint: str = "") -> MdpError:
        error = MdpError(message, span, hint=hint)
        error.source = self.source.file
        return error

    def __reduce__(self) -> tuple[Any, ...]:
        if self.time:
            return Model.at_step, (self.at_step(0), self.time)
        return self.source.build, (self.settings,)

    def __repr__(self) -> str:
        sizes = f"{len(self.states):,} states, {len(self.action_of):,} choices"
        return f"<Model {self.name}: {sizes}, {self.criterion}>"


def reduced_anew(
    build: Callable[[Settings], Model], reduction: Callable[[Model], Model], settings: Settings
) -> Model:
    return reduction(build(settings))


class OpenModel(Model):
    """A model with parameters that have no value yet. They can be set, or made symbols."""

    def __init__(self, source: Source, refusal: MdpError) -> None:
        self.source, self.refusal, self.timeline, self.time = source, refusal, None, 0

    @property
    def is_exact(self) -> bool:
        return self.settings.arithmetic is not Arithmetic.FLOAT

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise self.refusal

    def __repr__(self) -> str:
        return f"<Model {self.name}: {self.refusal.message}>"
