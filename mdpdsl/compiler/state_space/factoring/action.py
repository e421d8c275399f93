"""Apply an action's plan to the choices of some states."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from math import prod
from typing import NamedTuple

import numpy as np

from mdpdsl.compiler.evaluation.columns import Column, RowError
from mdpdsl.compiler.evaluation.graph import Node
from mdpdsl.compiler.evaluation.layers import REWARD, Amount, Dynamics, payoff_of
from mdpdsl.compiler.evaluation.loops import TooManyRows
from mdpdsl.compiler.state_space.actions import CompiledAction, Part
from mdpdsl.compiler.state_space.factoring import layout
from mdpdsl.compiler.state_space.factoring.elimination import (
    Axis,
    Elimination,
    NoFactors,
    combinations,
)
from mdpdsl.compiler.state_space.factoring.estimate import Estimate
from mdpdsl.compiler.state_space.factoring.plan import LayerChain, Plan
from mdpdsl.compiler.state_space.space import Find
from mdpdsl.model.actions import Action, numbered
from mdpdsl.model.arithmetic import TINY, Array, Doubles, Indices
from mdpdsl.model.factored import Factored, Layer
from mdpdsl.model.outcomes import Outcomes
from mdpdsl.model.process import Payoff
from mdpdsl.model.transitions import Rows, distinct
from mdpdsl.runtime import progress

CHOICES_IN_A_BLOCK = 200_000
BRANCH_COST = 400
"""To run the body for one outcome costs as much as this many products."""


class Fails(Exception):
    """A fault can be reached from this state."""

    def __init__(self, state: int) -> None:
        self.state = state


class ChoiceTable(NamedTuple):
    """The choices of some states, with what each earns before any draw."""

    positions: list[Array]
    state: Indices
    label: Indices
    labels: list[Action]
    sure: dict[str, Amount]


class FactoredAction:
    """Raises `NoFactors` as early as it can, and `Fails` for a state from which a fault follows."""

    def __init__(self, action: CompiledAction, find: Find) -> None:
        self.action, self.find = action, find
        sure = [*action.body.checks, *(node for _, node in action.body.payoffs)]
        self.reads = action.read_of_state([node for node in sure if not node.stage])
        self.labels: dict[Action, int] = {}
        """The forms that have been met, each with its place on the plan's axis."""
        self._plan: Plan | None = None

    @property
    def plan(self) -> Plan:
        """It is made again when more forms of the action have been met."""
        if self._plan is None or len(self._plan.labels) < len(self.labels):
            self._plan = Plan(self.action, list(self.labels), self.find)
        return self._plan

    def is_worth_it(self, size: Estimate) -> bool:
        self._labelled(*self.action.available(size.sample, self.reads))
        return self.plan.transitions.cost <= BRANCH_COST * size.rows * size.outcomes

    def part(self, keys: Indices, size: Estimate, payoffs: Sequence[str], outcomes: bool) -> Part:
        """It has no payoffs, and has made no checks, if only the transitions have factors."""
        if not self.is_worth_it(size):
            raise NoFactors
        table, plan, means = self._table(keys, size), self.plan, {}
        if plan.transitions.may_fail:
            self._expected(table, plan.transitions, plan.transitions.values)
        with suppress(NoFactors, TooManyRows):
            if plan.checks:
                self._expected(table, plan.checks, plan.checks.values)
            means = {key: self._payoff(table, key) for key in payoffs}
        row_of, rows = self._rows(table, plan.transitions)
        law = self._outcomes(table) if outcomes else None
        dynamics = Dynamics(row_of, rows, plan.transitions.error, means, law)
        return Part(table.state, table.label, table.labels, dynamics)

    def targets(self, keys: Indices, size: Estimate) -> Indices:
        """Where the choices of these states can lead without a fault."""
        table, chain = self._table(keys, size), self.plan.transitions
        paths = 1.0 * np.bincount(self._entry(table, chain), minlength=combinations(chain.axes))
        layers = [
            Layer(replace(each.core, probability=1.0 * (each.core.probability > 0)), each.shifts)
            for each in chain.layers
        ]
        return np.flatnonzero(Factored(layers).spread(paths, len(chain.values)))

    def _labelled(self, state: Indices, known: dict[Node, Column]) -> tuple[Indices, list[Action]]:
        """As `CompiledAction.labelled`. The labels are kept for the plan."""
        columns = [known[node] for node, _ in self.action.bindings]
        label, labels = self.action.labelled(columns, len(state))
        numbered(labels, self.labels)
        return label, labels

    def _table(self, keys: Indices, size: Estimate) -> ChoiceTable:
        states, labels, amounts = [], [], []
        numbers: dict[Action, int] = {}
        block = 1 + int(CHOICES_IN_A_BLOCK * len(keys) / size.choices)
        for first in range(0, len(keys), block):
            progress.report(f"compiling {self.action.declared.name.text}", first / len(keys))
            state, known = self.action.available(keys[first : first + block], self.reads)
            if len(state):
                label, found = self._labelled(state, known)
                states.append((first + state).astype(np.int32))
                labels.append(numbered(found, numbers)[label])
                try:
                    amounts.append(self.action.stages.settle(0, known, len(state)))
                except RowError as failure:
                    raise Fails(first + state[failure.row]) from None
        sure = {
            key: Amount(*map(np.concatenate, zip(*(each[key] for each in amounts), strict=True)))
            for key in amounts[0]
        }
        positions = [each.astype(np.int32) for each in self.action.space.positions(keys)]
        state, label = np.concatenate(states), np.concatenate(labels)
        return ChoiceTable(positions, state, label, list(numbers), sure)

    def _entry(self, table: ChoiceTable, chain: LayerChain) -> Indices:
        return self._combination(table, chain.elimination, chain.axes)

    def _combination(self, table: ChoiceTable, run: Elimination, axes: Sequence[Axis]) -> Indices:
        """Each choice's combination of these axes, which are inputs of the elimination."""
        stride, kind = layout.strides(axes), np.int32 if combinations(axes) < 2**31 else np.int64
        *of_slots, of_label = (
            stride[run.inputs[axis]] if axis in run.inputs else 0 for axis in self.plan.inputs
        )
        by_state = sum(p.astype(kind) * s for p, s in zip(table.positions, of_slots, strict=True))
        by_label = numbered(table.labels, self.labels).astype(kind) * of_label
        return np.asarray(np.asarray(by_state)[table.state] + by_label[table.label])

    def _expected(self, table: ChoiceTable, chain: LayerChain, values: Doubles) -> Doubles:
        means: Array = chain.expect(values)[self._entry(table, chain)]
        if np.isnan(means.max()):
            raise Fails(table.state[np.isnan(means).argmax()])
        return means

    def _payoff(self, table: ChoiceTable, key: str) -> Payoff:
        count, error, largest = len(table.state), 0.0, 1.0
        total, size = np.zeros(count), np.zeros(count)
        chains = [chain for name, chain in self.plan.payoffs if name == key]
        for done, chain in enumerate(chains):
            progress.report("adding up the expected payoffs", done / len(chains))
            if np.isinf(amounts := chain.values).any():
                raise NoFactors
            total += (mean := self._expected(table, chain, amounts))
            is_mixed = amounts.min() < 0 < amounts.max()
            size += self._expected(table, chain, abs(amounts)) if is_mixed else abs(mean)
            # A product of tiny probabilities may underflow, and must not pass for an exact 0.
            if prod(layer.least_probability for layer in chain.layers) < TINY:
                size += TINY
            error, largest = max(error, chain.error), max(largest, abs(amounts).max())
        sure = table.sure.get(key) or Amount(np.zeros(count), np.zeros(count))
        terms, remainder = len(self.action.body.payoffs), self.action.tails.remainders().get(key)
        return payoff_of(sure, Amount(total, size), terms, error, largest, remainder)

    def _rows(self, table: ChoiceTable, chain: LayerChain) -> tuple[Indices, Factored]:
        """The certain layers at the start only say which row a choice has."""
        layers, entry = list(chain.layers), self._entry(table, chain)
        while len(layers) > 1 and layers[0].work == len(layers[0]):
            first = layers.pop(0)
            entry = np.add.outer(first.core.indices, first.shifts).ravel()[entry]
        for layer in layers:
            np.nan_to_num(layer.core.probability, copy=False, nan=1.0)  # No choice gets there.
        used, row_of = distinct(entry, len(layers[0]))
        if len(used) < len(layers[0]):
            layers.insert(0, Layer(Rows.certain(used)))
        return row_of, Factored(layers)

    def _outcomes(self, table: ChoiceTable) -> Outcomes:
        run, steps = self.plan.joint()
        entry = self._combination(table, run, layout.axes_between(steps, steps[-1].after)[0])
        sure = table.sure[REWARD].total if REWARD in table.sure else np.zeros(len(entry))
        return layout.outcomes_of(steps, sure, entry)
