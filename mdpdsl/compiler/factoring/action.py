"""An action's dynamics by elimination: once for the next state, and once for each random payoff.

Each reads only what it depends on. A variable that only adds to a cost is in no layer of the
transitions, and a draw that a cost does not depend on is in none of its layers.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import takewhile
from math import prod
from typing import NamedTuple

import numpy as np

from mdpdsl.compiler.evaluation import shortcuts
from mdpdsl.compiler.evaluation.columns import SAFE, Column, RowError
from mdpdsl.compiler.evaluation.graph import Node
from mdpdsl.compiler.evaluation.layers import REWARD, Amount, Dynamics, payoff_of
from mdpdsl.compiler.evaluation.loops import TooManyRows
from mdpdsl.compiler.factoring import layout
from mdpdsl.compiler.factoring.elimination import (
    MAX_TABLE,
    Axis,
    Elimination,
    NoFactors,
    Step,
    combinations,
)
from mdpdsl.compiler.factoring.estimate import Estimate
from mdpdsl.compiler.state_space.actions import CompiledAction
from mdpdsl.model.actions import Action
from mdpdsl.model.arithmetic import EPSILON, TINY, Arithmetic, Array
from mdpdsl.model.factored import Factored, Layer
from mdpdsl.model.model import Payoff
from mdpdsl.model.outcomes import Outcomes
from mdpdsl.model.transitions import Rows, distinct
from mdpdsl.runtime import limits, progress

CHOICES_IN_A_BLOCK = 200_000
BRANCH_COST = 400
"""To run the body for one outcome costs as much as this many products."""
FOR_MANY_SWEEPS, FOR_ONE_SWEEP = 1, 1 / 32
"""How many entries it is worth compiling, to save one node."""

Find = Callable[[Array], Array]
"""From keys to states, or to -1 where there is none. Past the last key lies the end."""


class Part(NamedTuple):
    """For some choices: the state of each, its label among `labels`, and what they do."""

    state: Array
    label: Array
    labels: list[Action]
    dynamics: Dynamics


class Fails(Exception):
    """A fault can be reached from this state."""

    def __init__(self, state: int) -> None:
        self.state = state


class Chain(NamedTuple):
    """Layers that start from the combinations of `axes`, and the values after the last."""

    layers: list[Layer]
    axes: list[Axis]
    elimination: Elimination
    values: Array
    roundings: int
    """Those of fusing the steps."""

    @property
    def cost(self) -> int:
        return sum(layer.work + layout.NODE_COST * len(layer) for layer in self.layers)

    @property
    def error(self) -> float:
        """That of a probability: as in `reduce_steps`, and then for the sums of each product."""
        steps = self.elimination.steps
        draws = sum(3 * step.rows.terms + 4 for step in steps if not step.is_certain)
        return (draws + self.roundings + sum(layer.terms for layer in self.layers)) * EPSILON

    def expect(self, values: Array) -> Array:
        return Factored(self.layers).expect(values) if self.layers else values


class Plan:
    """The chains of an action whose arguments are those of `labels`."""

    def __init__(self, action: CompiledAction, labels: dict[Action, Sequence[object]], find: Find):
        self.action, self.find, self.labels = action, find, list(labels)
        body, slots = action.body, action.space.slots
        if max(len(slot.domain) for slot in slots) > MAX_TABLE or action.space.size >= SAFE:
            raise NoFactors
        self.inputs = []
        for slot in slots:
            positions = np.arange(len(slot.domain))
            value = shortcuts.items_at(slot.domain, positions)
            self.inputs.append(
                Axis({slot.position: Column(positions), slot.value: value}, len(positions))
            )
        arguments = zip(action.bindings, zip(*labels.values(), strict=True), strict=True)
        self.inputs.append(Axis({n: Column.of(each) for (n, _), each in arguments}, len(labels)))
        self.transitions = self._cheapest(action.stages.results, self._to_states)
        self.payoffs = [
            (key, self._cheapest([node], self._to_amounts))
            for key, node in body.payoffs
            if node.stage
        ]
        checks = [*(draw.node for draw in body.draws), *(n for n in body.checks if n.stage)]
        checked = Elimination(self.inputs, body.draws, [], checks, first=body.checks).run()
        self.checks = None
        if any(step.may_fail for step in checked.steps):
            self.checks = _chain(checked, checked.steps, [], np.zeros(1), FOR_ONE_SWEEP)

    def _cheapest(self, results: Sequence[Node], finish: Callable[[Elimination], Chain]) -> Chain:
        """Each draw is made when it is needed, or else in the order written."""
        draws, chains, orders = self.action.body.draws, [], []
        for first in ((), [draw.node for draw in draws]):
            elimination = Elimination(self.inputs, draws, results, first=first)
            order = [node for node in elimination.waiting if node in elimination.draws]
            if order not in orders:
                orders.append(order)
                with suppress(NoFactors, TooManyRows):
                    chains.append(finish(elimination.run()))
        if not chains:
            raise NoFactors
        return min(chains, key=lambda chain: chain.cost)

    def _to_amounts(self, elimination: Elimination) -> Chain:
        (node,), axes = elimination.results, elimination.axes
        column = axes[0].columns[node] if axes else elimination.constants[node]
        amounts = column.numbers(Arithmetic.FLOAT, combinations(axes))
        return _chain(elimination, elimination.steps, axes, amounts, FOR_ONE_SWEEP)

    def _to_states(self, elimination: Elimination) -> Chain:
        last = self.last_step(elimination)
        steps = [*elimination.steps, last]
        zeros = np.zeros(last.after[0].size)
        return _chain(elimination, steps, last.after, zeros, FOR_MANY_SWEEPS)

    def last_step(self, elimination: Elimination) -> Step:
        """From the axes that hold the next positions to the number of the next state."""
        if combinations(elimination.axes) > limits.LAYER_NODES:
            raise NoFactors
        sizes = [len(slot.domain) for slot in self.action.space.slots]
        # The first result says whether the episode has ended, and then the key is past the last.
        weights = [(n, prod(sizes[place:])) for place, n in enumerate(self.action.stages.results)]

        def key(columns: dict[Node, Column], count: int) -> Array:
            parts = (columns[n].spread(count) * weight for n, weight in weights if n in columns)
            return sum(parts, np.zeros(count, np.int64))

        parts = [key(axis.columns, axis.size) for axis in elimination.axes]
        states = self.find(layout.outer_sum([key(elimination.constants, 1), *parts]))
        rows = Rows.certain(np.maximum(states, 0))
        rows.probability[states < 0] = np.nan
        return Step(elimination.axes, [Axis({}, int(rows.indices.max()) + 1)], rows)


def _chain(
    elimination: Elimination, steps: Sequence[Step], last: Sequence[Axis], values: Array,
    worth: float,
) -> Chain:  # fmt: skip
    """What is certain at the start is not fused with the rest: it lets choices share rows."""
    certain = list(takewhile(lambda step: step.is_certain, steps))
    rest, roundings = layout.fused(steps[len(certain) :], last, worth)
    certain, _ = layout.fused(certain, layout.axes_between(rest, last)[0], FOR_ONE_SWEEP)
    return Chain(*layout.layers_of([*certain, *rest], last), elimination, values, roundings)


class FactoredAction:
    """Raises `NoFactors` as early as it can, and `Fails` for a state from which a fault follows."""

    def __init__(self, action: CompiledAction, keys: Array, size: Estimate, find: Find) -> None:
        self.action, self.keys = action, keys
        self.arguments: dict[Action, Sequence[object]] = {}
        sure = [*action.body.checks, *(node for _, node in action.body.payoffs)]
        self.reads = action.read_of_state([node for node in sure if not node.stage])
        self._labelled(*action.available(size.sample, self.reads))
        plan = Plan(action, self.arguments, find)
        if plan.transitions.cost > BRANCH_COST * size.rows * size.outcomes:
            raise NoFactors
        self._list_choices(1 + int(CHOICES_IN_A_BLOCK * len(keys) / size.choices))
        is_whole = len(plan.labels) == len(self.arguments)
        self.plan = plan if is_whole else Plan(action, self.arguments, find)
        self.positions = [each.astype(np.int32) for each in action.space.positions(keys)]

    def _labelled(self, state: Array, known: dict[Node, Column]) -> tuple[Array, list[Action]]:
        """As `CompiledAction.labelled`. The arguments behind each label are kept."""
        columns = [known[node] for node, _ in self.action.bindings]
        label, labels = self.action.labelled(columns, len(state))
        examples = np.zeros((len(labels), 1), np.int64)
        examples[label, 0] = np.arange(len(state))
        for each, row in zip(labels, examples, strict=True):
            if each not in self.arguments:
                self.arguments[each] = [column.take(row).tolist()[0] for column in columns]
        return label, labels

    def _list_choices(self, block: int) -> None:
        """The state and the label of every choice, and what it earns before any draw."""
        states, labels, amounts = [], [], []
        self.labels: dict[Action, int] = {}
        for first in range(0, len(self.keys), block):
            progress.report(f"compiling {self.action.declared.name.text}", first / len(self.keys))
            state, known = self.action.available(self.keys[first : first + block], self.reads)
            if len(state):
                label, found = self._labelled(state, known)
                numbers = [self.labels.setdefault(each, len(self.labels)) for each in found]
                states.append((first + state).astype(np.int32))
                labels.append(np.array(numbers, np.int32)[label])
                try:
                    amounts.append(self.action.stages.settle(0, known, len(state)))
                except RowError as failure:
                    raise Fails(first + state[failure.row]) from None
        self.state, self.label = np.concatenate(states), np.concatenate(labels)
        self.sure = {
            key: Amount(*map(np.concatenate, zip(*(each[key] for each in amounts), strict=True)))
            for key in amounts[0]
        }

    def _entry(self, elimination: Elimination, axes: Sequence[Axis]) -> Array:
        """Each choice's combination of these axes, which are inputs of the elimination."""
        stride = layout.strides(axes)
        *of_slots, of_label = (
            stride[elimination.inputs[axis]] if axis in elimination.inputs else 0
            for axis in self.plan.inputs
        )
        kind = np.int32 if combinations(axes) < 2**31 else np.int64
        by_state = sum(p.astype(kind) * s for p, s in zip(self.positions, of_slots, strict=True))
        place = {label: number * of_label for number, label in enumerate(self.plan.labels)}
        by_label = np.array([place[label] for label in self.labels], kind)
        return np.asarray(by_state)[self.state] + by_label[self.label]  # type: ignore[no-any-return]

    def _expected(self, chain: Chain, values: Array, entry: Array) -> Array:
        means = chain.expect(values)[entry]
        if np.isnan(means.max()):
            raise Fails(self.state[np.isnan(means).argmax()])
        return means  # type: ignore[no-any-return]

    def part(self, payoff_keys: Sequence[str], keep_outcomes: bool) -> Part:
        plan = self.plan
        for chain in filter(None, (plan.checks, plan.transitions)):
            if any(np.isnan(layer.core.probability).any() for layer in chain.layers):
                self._expected(chain, chain.values, self._entry(chain.elimination, chain.axes))
        payoffs = {key: self._payoff(key) for key in payoff_keys}
        row_of, rows = self._transitions()
        outcomes = self._outcomes() if keep_outcomes else None
        dynamics = Dynamics(row_of, rows, plan.transitions.error, payoffs, outcomes)
        return Part(self.state, self.label, list(self.labels), dynamics)

    def _payoff(self, key: str) -> Payoff:
        count, error, largest = len(self.state), 0.0, 1.0
        by_chance = Amount(np.zeros(count), np.zeros(count))
        chains = [chain for name, chain in self.plan.payoffs if name == key]
        for done, chain in enumerate(chains):
            progress.report("adding up the expected payoffs", done / len(chains))
            entry, amounts = self._entry(chain.elimination, chain.axes), chain.values
            mean = self._expected(chain, amounts, entry)
            is_mixed = amounts.min() < 0 < amounts.max()
            size = chain.expect(abs(amounts))[entry] if is_mixed else abs(mean)
            # A product of raised probabilities may underflow, and must not pass for an exact 0.
            may_underflow = prod(layer.least_probability for layer in chain.layers) < TINY
            by_chance.total[:] += mean
            by_chance.size[:] += size + TINY * may_underflow
            error, largest = max(error, chain.error), max(largest, abs(amounts).max())
        sure = self.sure.get(key) or Amount(np.zeros(count), np.zeros(count))
        return payoff_of(sure, by_chance, len(self.action.body.payoffs), error, largest)

    def _transitions(self) -> tuple[Array, Rows]:
        """The certain layers at the start only say which row a choice has."""
        chain = self.plan.transitions
        layers, entry = list(chain.layers), self._entry(chain.elimination, chain.axes)
        while len(layers) > 1 and layers[0].work == len(layers[0]):
            first = layers.pop(0)
            entry = np.add.outer(first.core.indices, first.shifts).ravel()[entry]
        for layer in layers:
            np.nan_to_num(layer.core.probability, copy=False, nan=1.0)  # No choice gets there.
        used, row_of = distinct(entry, len(layers[0]))
        if len(used) < len(layers[0]):
            layers.insert(0, Layer(Rows.certain(used)))
        return row_of, Factored(layers)

    def _outcomes(self) -> Outcomes:
        """A simulation needs the reward and the next state from the same draws."""
        body, results = self.action.body, self.action.stages.results
        rewards = [node for key, node in body.payoffs if key == REWARD and node.stage]
        draws = [draw.node for draw in body.draws]
        joint = Elimination(self.plan.inputs, body.draws, results, (), rewards, draws).run()
        steps = [*joint.steps, self.plan.last_step(joint)]
        entry = self._entry(joint, layout.axes_between(steps, steps[-1].after)[0])
        sure = self.sure[REWARD].total if REWARD in self.sure else np.zeros(len(entry))
        return layout.outcomes_of(steps, sure, entry)
