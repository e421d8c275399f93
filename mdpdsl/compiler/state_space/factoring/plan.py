"""An action's chains of layers: one for the next state, and one for each random payoff.

Each reads only what it depends on. A variable that only adds to a cost is in no layer of the
transitions, and a draw that a cost does not depend on is in none of its layers.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import takewhile
from math import prod
from typing import NamedTuple

import numpy as np

from mdpdsl.compiler.evaluation import shortcuts
from mdpdsl.compiler.evaluation.columns import SAFE, Column
from mdpdsl.compiler.evaluation.graph import Node
from mdpdsl.compiler.evaluation.layers import REWARD
from mdpdsl.compiler.evaluation.loops import TooManyRows
from mdpdsl.compiler.state_space.actions import CompiledAction
from mdpdsl.compiler.state_space.factoring import layout
from mdpdsl.compiler.state_space.factoring.elimination import (
    MAX_TABLE,
    Axis,
    Elimination,
    NoFactors,
    Step,
    combinations,
)
from mdpdsl.compiler.state_space.space import Find
from mdpdsl.model.actions import Action
from mdpdsl.model.arithmetic import EPSILON, Arithmetic, Doubles, Indices
from mdpdsl.model.factored import Factored, Layer
from mdpdsl.model.transitions import Rows
from mdpdsl.runtime import limits

FOR_MANY_SWEEPS, FOR_ONE_SWEEP = 1, 1 / 32
"""How many entries it is worth compiling, to save one node."""


class LayerChain(NamedTuple):
    """Layers that start from the combinations of `axes`, and the values after the last."""

    layers: list[Layer]
    axes: list[Axis]
    elimination: Elimination
    values: Doubles
    roundings: int
    """Those of fusing the steps."""

    @staticmethod
    def of(
        elimination: Elimination, steps: Sequence[Step], last: Sequence[Axis], values: Doubles,
        worth: float,
    ) -> "LayerChain":  # fmt: skip
        """What is certain at the start is not fused with the rest: it lets choices share rows."""
        certain = list(takewhile(lambda step: step.is_certain, steps))
        rest, roundings = layout.fused(steps[len(certain) :], last, worth)
        certain, _ = layout.fused(certain, layout.axes_between(rest, last)[0], FOR_ONE_SWEEP)
        layers, axes = layout.layers_of([*certain, *rest], last)
        return LayerChain(layers, axes, elimination, values, roundings)

    @property
    def cost(self) -> int:
        return sum(layer.work + layout.NODE_COST * len(layer) for layer in self.layers)

    @property
    def error(self) -> float:
        """That of a probability: as in `reduce_steps`, and then for the sums of each product."""
        steps = self.elimination.steps
        draws = sum(3 * step.rows.terms + 4 for step in steps if not step.is_certain)
        return (draws + self.roundings + sum(layer.terms for layer in self.layers)) * EPSILON

    @property
    def may_fail(self) -> bool:
        return any(np.isnan(layer.core.probability).any() for layer in self.layers)

    def expect(self, values: Doubles) -> Doubles:
        return Factored(self.layers).expect(values) if self.layers else values


class Plan:
    """The chains for those forms of the action that have these `labels`."""

    def __init__(self, action: CompiledAction, labels: Sequence[Action], find: Find) -> None:
        self.action, self.body, self.find, self.labels = action, action.body, find, labels
        self.sizes = [len(slot.domain) for slot in action.space.slots]
        if max(self.sizes) > MAX_TABLE or action.space.size >= SAFE:
            raise NoFactors
        self.inputs: list[Axis] = []
        """An axis for each slot, and one for the labels."""
        for slot, size in zip(action.space.slots, self.sizes, strict=True):
            places = np.arange(size)
            values = shortcuts.items_at(slot.domain, places)
            self.inputs.append(Axis({slot.position: Column(places), slot.value: values}, size))
        self.inputs.append(Axis(action.arguments_of(labels), len(labels)))

    @cached_property
    def transitions(self) -> LayerChain:
        return self._cheapest(self.action.stages.results, self._to_states)

    @cached_property
    def payoffs(self) -> list[tuple[str, LayerChain]]:
        random = [(key, node) for key, node in self.body.payoffs if node.stage]
        return [(key, self._cheapest([node], self._to_amounts)) for key, node in random]

    @cached_property
    def checks(self) -> LayerChain | None:
        """It makes every draw and every check. There is none if no combination fails one."""
        draws, checks = self.body.draws, [node for node in self.body.checks if node.stage]
        needed = [*(draw.node for draw in draws), *checks]
        run = Elimination(self.inputs, draws, [], needed, first=checks).run()
        may_fail = any(step.may_fail for step in run.steps)
        return LayerChain.of(run, run.steps, [], np.zeros(1), FOR_ONE_SWEEP) if may_fail else None

    def joint(self) -> tuple[Elimination, list[Step]]:
        """For a simulation, which needs the reward and the next state from the same draws."""
        draws, results = self.body.draws, self.action.stages.results
        rewards = [node for key, node in self.body.payoffs if key == REWARD and node.stage]
        run = Elimination(self.inputs, draws, results, (), rewards, [d.node for d in draws]).run()
        return run, [*run.steps, self._last_step(run)]

    def _cheapest(
        self, results: Sequence[Node], finish: Callable[[Elimination], LayerChain]
    ) -> LayerChain:
        """Each draw is made when it is needed, or else in the order written."""
        draws, chains, orders = self.body.draws, [], []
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

    def _to_amounts(self, run: Elimination) -> LayerChain:
        (node,) = run.results
        column = run.axes[0].columns[node] if run.axes else run.constants[node]
        amounts = column.numbers(Arithmetic.FLOAT, combinations(run.axes))
        return LayerChain.of(run, run.steps, run.axes, amounts, FOR_ONE_SWEEP)

    def _to_states(self, run: Elimination) -> LayerChain:
        last = self._last_step(run)
        zeros = np.zeros(combinations(last.after))
        return LayerChain.of(run, [*run.steps, last], last.after, zeros, FOR_MANY_SWEEPS)

    def _last_step(self, run: Elimination) -> Step:
        """From the axes that hold the next positions to the number of the next state."""
        if combinations(run.axes) > limits.STATES:
            raise NoFactors
        # The first result says whether the episode has ended, and then the key is past the last.
        weights = [(n, prod(self.sizes[k:])) for k, n in enumerate(self.action.stages.results)]

        def key(columns: dict[Node, Column], count: int) -> Indices:
            parts = (columns[n].spread(count) * weight for n, weight in weights if n in columns)
            return sum(parts, np.zeros(count, np.int64))

        parts = [key(axis.columns, axis.size) for axis in run.axes]
        states = self.find(layout.outer_sum([key(run.constants, 1), *parts]))
        rows = Rows.certain(np.maximum(states, 0))
        rows.probability[states < 0] = np.nan
        return Step(run.axes, [Axis({}, int(rows.indices.max()) + 1)], rows)
