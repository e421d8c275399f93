"""A model as plain lists of exact numbers, in which values can be put for the symbols."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from itertools import cycle

import numpy as np

from mdpdsl.model.arithmetic import Number
from mdpdsl.model.model import Criterion, Model, chosen_criterion
from mdpdsl.model.policy import Policy
from mdpdsl.model.transitions import Rows, offsets
from mdpdsl.solvers.numerics.graphs import NO_WEIGHTS, strong_components
from mdpdsl.symbolic.checks import schedule_of
from mdpdsl.symbolic.ratios import Point, Ratio, value_at

Shares = dict[int, Number]
"""Probabilities, none of them 0, by next state or by choice."""

Rule = list[Shares]
"""The choices that each state takes. One that is terminal, or has no value, takes none."""


@dataclass(frozen=True, eq=False)
class Process:
    choices: Sequence[range]
    rewards: Sequence[Number]
    moves: Sequence[Shares]
    resting: Sequence[Number]
    """The value of each state when there is no decision left: terminal, or out of time."""
    criterion: Criterion
    sense: int
    """1 where more is better, and -1 for costs."""
    steps_known: Sequence[float] | None = None
    """As in the model."""

    @staticmethod
    def of(model: Model) -> Process:
        rows = [_possible(model.transitions[row]) for row in range(len(model.transitions))]
        ends = zip(model.is_terminal, model.terminal_values, model.final_values, strict=True)
        is_average = model.criterion.is_average
        return Process(
            [model.choices(state) for state in range(len(model.states))],
            [reward + Fraction(0) for reward in model.reward.mean],
            [rows[row] for row in model.row_of],
            [
                (value if ended else final) * Fraction(not is_average)
                for ended, value, final in ends
            ],
            model.criterion,
            model.sign,
            None if model.steps_known is None else model.steps_known.tolist(),
        )

    def at(self, point: Point) -> Process:
        criterion = self.criterion
        if isinstance(criterion.discount, Ratio):
            discount = value_at(criterion.discount, point)
            criterion = chosen_criterion(discount, criterion.horizon or None)
        return replace(
            self,
            rewards=[value_at(reward, point) for reward in self.rewards],
            moves=shares_at(self.moves, point),
            resting=[value_at(value, point) for value in self.resting],
            criterion=criterion,
        )

    def unknown(self, steps: int) -> set[int]:
        """The states from which so many steps could pass the states that the model has."""
        return {state for state, known in enumerate(self.steps_known or ()) if known < steps}

    @property
    def has_choices(self) -> bool:
        return any(len(choices) > 1 for choices in self.choices)

    def numbers(self) -> Iterator[Number]:
        yield from (self.criterion.discount, *self.rewards, *self.resting)
        for moves in self.moves:
            yield from moves.values()

    def expect(self, choice: int, values: Sequence[Number]) -> Number:
        return sum(share * values[state] for state, share in self.moves[choice].items())

    @cached_property
    def looping(self) -> set[int]:
        """The choices that some policy repeats for ever: those of the end components."""
        return self.loops_among(set(range(len(self.rewards))))

    def loops_among(self, kept: set[int]) -> set[int]:
        while True:
            groups = components(
                {
                    state: {t for choice in choices if choice in kept for t in self.moves[choice]}
                    for state, choices in enumerate(self.choices)
                }
            )
            inside = {
                choice
                for group in map(set, groups)
                for state in group
                for choice in self.choices[state]
                if choice in kept and self.moves[choice].keys() <= group
            }
            if inside == kept:
                return kept
            kept = inside


def rules_of(policy: Policy) -> list[Rule]:
    """One rule, or under a horizon one for each step."""
    model, schedule = policy.model, schedule_of(policy)
    if model.steps_known is None and not policy.schedule:
        return [_rule(policy)] * max(1, model.criterion.horizon)
    steps = zip(cycle(schedule), range(model.criterion.horizon, 0, -1))
    return [_rule(each.with_steps_left(left)) for each, left in steps]


def _rule(policy: Policy) -> Rule:
    rule: Rule = [{} for _ in range(len(policy.model.states))]
    for state in policy.decided.tolist():
        rule[state] = _possible(policy.rows[state])
    return rule


def shares_at(rows: Sequence[Shares], point: Point) -> list[Shares]:
    return [_possible((k, value_at(share, point)) for k, share in row.items()) for row in rows]


def _possible(pairs: Iterable[tuple[int, Number]]) -> Shares:
    return {key: Fraction(p) if isinstance(p, int) else p for key, p in pairs if p != 0}


def components(successors: Mapping[int, Collection[int]]) -> list[list[int]]:
    """The strongly connected components, each after those that it leads to."""
    place = {node: index for index, node in enumerate(successors)}
    start = offsets(np.array([len(targets) for targets in successors.values()], int))
    target = np.array(
        [place[node] for targets in successors.values() for node in targets], np.int32
    )
    groups = defaultdict(list)
    for node, label in zip(place, strong_components(Rows(start, target, NO_WEIGHTS)), strict=True):
        groups[label].append(node)
    return [groups[label] for label in sorted(groups)]
