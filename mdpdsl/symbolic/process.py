"""A model as plain lists of exact numbers, in which values can be put for the symbols."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property

import numpy as np

from mdpdsl.model.arithmetic import objects
from mdpdsl.model.criterion import Criterion, chosen_criterion
from mdpdsl.model.holding import require_steady
from mdpdsl.model.model import Model
from mdpdsl.model.policy import Policy
from mdpdsl.model.transitions import Rows, offsets
from mdpdsl.model.untimed import decisions
from mdpdsl.solvers.checks import steps_of
from mdpdsl.solvers.numerics import graphs
from mdpdsl.solvers.numerics.problem import Problem
from mdpdsl.symbolic.ratios import Exact, Point, Ratio, sum_of_products, value_at

Distribution = dict[int, Exact]
"""Probabilities, none of them 0, by next state or by choice."""

Rule = list[Distribution]
"""The choices that each state takes. One that is terminal, or has no value, takes none."""


@dataclass(frozen=True, eq=False)
class SymbolicProcess:
    """Each state has a range of `choices`, and each choice a reward and its `transitions`."""

    choices: Sequence[range]
    rewards: Sequence[Exact]
    transitions: Sequence[Distribution]
    terminal_values: Sequence[Exact]
    """The value of each state when there is no decision left: terminal, or out of time."""
    criterion: Criterion
    sign: int
    """1 where more is better, and -1 for costs."""
    steps_known: Sequence[float] | None = None
    """As in the model."""
    time: int = 0
    later: Sequence[SymbolicProcess] = ()
    """Where the model reads `time`, the first step holds all the others, up to the horizon."""
    times: Sequence[Exact] = ()
    """With rates or durations, how long each choice takes. Any discount is in its transitions."""
    divisors: Sequence[Exact] = ()
    never_ends: Set[int] = frozenset()

    @staticmethod
    def of(model: Model) -> SymbolicProcess:
        timed = decisions(model) if model.timing else None
        plain, count = timed.process if timed else model, len(model.states)
        rows = [
            _possible(pair for pair in plain.transitions[row] if pair[0] < count)
            for row in range(len(plain.transitions))
        ]
        ends = zip(model.is_terminal, model.terminal_values, model.final_values, strict=True)
        later = model.criterion.horizon if model.depends_on_time and not model.time else 0
        counts = Fraction(not model.criterion.is_average)
        process = SymbolicProcess(
            [model.choices(state) for state in range(len(model.states))],
            [reward + Fraction(0) for reward in plain.reward.mean],
            [rows[row] for row in plain.row_of],
            [(value if ended else final) * counts for ended, value, final in ends],
            model.criterion,
            model.sign,
            None if model.steps_known is None else model.steps_known.tolist(),
            model.time,
            [SymbolicProcess.of(model.at_step(time + 1)) for time in range(later)],
        )
        if not (timed and model.timing):
            return process
        times, divisors = list(timed.time.values), list(timed.divisor.values)
        never_ends = set(np.flatnonzero(model.timing.never_ends).tolist())
        return replace(process, times=times, divisors=divisors, never_ends=never_ends)

    @property
    def discount(self) -> Exact:
        """What multiplies the transitions."""
        return Fraction(1) if self.times else self.criterion.discount

    def time_of(self, choice: int) -> Exact:
        return self.times[choice] if self.times else Fraction(1)

    def at_step(self, time: int) -> SymbolicProcess:
        return (
            replace(self.later[time - 1], criterion=self.criterion) if time and self.later else self
        )

    def at(self, point: Point) -> SymbolicProcess:
        criterion = self.criterion
        if isinstance(criterion.discount, Ratio):
            discount = value_at(criterion.discount, point)
            criterion = chosen_criterion(discount, criterion.horizon or None)
        return replace(
            self,
            rewards=[value_at(reward, point) for reward in self.rewards],
            transitions=shares_at(self.transitions, point),
            terminal_values=[value_at(value, point) for value in self.terminal_values],
            criterion=criterion,
            later=[step.at(point) for step in self.later],
            times=[value_at(time, point) for time in self.times],
            divisors=[value_at(divisor, point) for divisor in self.divisors],
        )

    def unknown(self, steps: int) -> set[int]:
        """The states from which so many steps could pass the states that the model has."""
        return {state for state, known in enumerate(self.steps_known or ()) if known < steps}

    @property
    def has_choices(self) -> bool:
        return any(len(choices) > 1 for step in (self, *self.later) for choices in step.choices)

    def numbers(self) -> Iterator[Exact]:
        yield from (self.criterion.discount, *self.rewards, *self.terminal_values, *self.times)
        for transitions in self.transitions:
            yield from transitions.values()
        for step in self.later:
            yield from step.numbers()

    def expect(self, choice: int, values: Sequence[Exact]) -> Exact:
        return sum_of_products((p, values[state]) for state, p in self.transitions[choice].items())

    @cached_property
    def looping(self) -> set[int]:
        """The choices that some policy repeats for ever: those of the end components."""
        return self.loops_among(set(range(len(self.rewards))))

    def loops_among(self, kept: set[int]) -> set[int]:
        first = offsets(np.array([len(choices) for choices in self.choices]))
        every, none = np.arange(len(self.rewards), dtype=np.int32), np.zeros(len(self.rewards))
        problem = Problem(first, every, rows_of(self.transitions), none, none, 0, 1, 0)
        inside = graphs.end_components(problem, np.isin(every, list(kept)))[1]
        return set(every[inside].tolist())


def rules_of(policy: Policy) -> list[Rule]:
    """One rule, or under a horizon one for each step."""
    steps = steps_of(policy)
    if policy.model.timing and policy.model.criterion.kind != "discounted":
        require_steady(policy)
    if policy.model.steps_known is None and not policy.schedule:
        return [_rule(policy)] * len(steps)
    return [_rule(each.with_steps_left(len(steps) - time)) for time, each in enumerate(steps)]


def _rule(policy: Policy) -> Rule:
    rule: Rule = [{} for _ in range(len(policy.model.states))]
    for state in policy.decided.tolist():
        rule[state] = _possible(policy.rows[state])
    return rule


def shares_at(rows: Sequence[Distribution], point: Point) -> list[Distribution]:
    return [_possible((k, value_at(share, point)) for k, share in row.items()) for row in rows]


def _possible(pairs: Iterable[tuple[int, Exact]]) -> Distribution:
    return {key: Fraction(p) if isinstance(p, int) else p for key, p in pairs if p != 0}


def rows_of(rows: Sequence[Mapping[int, Exact]]) -> Rows:
    """The form that the solvers' graph algorithms take."""
    return Rows(
        offsets(np.array([len(row) for row in rows], int)),
        np.array([target for row in rows for target in row], np.int32),
        objects(probability for row in rows for probability in row.values()),
    )
