"""Compile many points or steps that differ only in their probabilities and payoffs.

Each point or step has a *copy* of the states. Choices, draws and next states are found for the
first copy alone. The numbers get an axis in front, with a place for each copy.
"""

from collections.abc import Callable, Sequence
from functools import partial
from math import prod
from typing import TypeVar

import numpy as np

from mdpdsl.compiler.evaluation import graph
from mdpdsl.compiler.evaluation.branches import Branches
from mdpdsl.compiler.evaluation.columns import Column, RowError, group
from mdpdsl.compiler.evaluation.graph import Node
from mdpdsl.compiler.evaluation.layers import Dynamics, Steps, reduce_steps
from mdpdsl.compiler.lowering.bodies import Draw
from mdpdsl.compiler.state_space.actions import CompiledAction, Part
from mdpdsl.compiler.state_space.space import Find
from mdpdsl.compiler.state_space.stages import Columns, Stages
from mdpdsl.model.arithmetic import EPSILON, Arithmetic, Array, Indices
from mdpdsl.model.process import Payoff
from mdpdsl.model.transitions import Rows, copied, offsets, reduce_segments, segments
from mdpdsl.runtime.errors import MdpError

MOST_NUMBERS = 10_000_000
"""Those that are worked out for one action, over all copies."""
T = TypeVar("T")


class Unlike(Exception):
    """The copies differ in more than their numbers, are too large, or one has a fault."""


def refilled(
    action: CompiledAction, keys: Array, live: Indices, payoffs: Sequence[str], find: Find
) -> Part | None:
    """None where the copies must be compiled as any other states are."""
    try:
        stages = Refill(action)
        copies, states = stages.copies, len(keys) // stages.copies
        _first_copy(keys, copies, action.space.size // copies)
        first = _first_copy(live, copies, states)
        if not (choices := action.choices(keys[first], find, stages)):
            return None
        stages.spend(copies * _work(choices.steps, states))
    except (Unlike, MdpError):
        return None
    with np.errstate(invalid="ignore"):
        dynamics = reduce_steps(choices.steps, payoffs, Arithmetic.FLOAT, False)
    # An infinite amount may lie on a branch that some copy lacks.
    if any(np.isnan(payoff.mean).any() for payoff in dynamics.payoffs.values()):
        return None
    state = copied(first[choices.state].astype(np.int32), copies, states)
    label = np.tile(choices.label, copies)
    return Part(state, label, choices.labels, _one_after_another(dynamics, copies, states))


class Refill(Stages):
    def __init__(self, action: CompiledAction) -> None:
        space, body = action.space, action.body
        self.copies = prod(len(slot.domain) for slot in space.copying)
        firsts = np.arange(self.copies).astype(space.key_type) * (space.size // self.copies)
        columns = space.columns(firsts)
        self.of_copies = {slot.value: columns[slot.value] for slot in space.copying}
        structure = [action.guard, *(domain for _, domain in action.bindings)]
        structure += [body.ended, *body.positions, *(draw.reached for draw in body.draws)]
        self.varying: dict[Node, list[Node]] = {node: [] for node in self.of_copies}
        """What differs among the copies, and the columns that it rests on, which do not."""
        for node in graph.in_order([*structure, *action.stages.reads]):
            if self._varies(node.arguments):
                rests_on = self._columns_for(list(node.arguments))
                self.varying[node] = [each for each in rests_on if each.constant is None]
        # Paths that meet in a varying result of earlier draws would have to be kept apart.
        carried = [node for kept in action.stages.kept for node in kept if node.stage]
        if self._varies([*structure, *carried]):
            raise Unlike
        self.numbers = 0.0
        super().__init__(body, space, action.declared.span)

    def spend(self, numbers: float) -> None:
        self.numbers += numbers
        if self.numbers > MOST_NUMBERS:
            raise Unlike

    def _columns_for(self, nodes: list[Node]) -> list[Node]:
        """What varies is computed where it is used, so only what it rests on tells rows apart."""
        columns = (each for node in nodes for each in self.varying.get(node, [node]))
        return list(dict.fromkeys(columns))

    def _varies(self, nodes: Sequence[Node]) -> bool:
        return any(node in self.varying for node in nodes)

    def _in_each_copy(
        self, work: Callable[[Columns, int], T], nodes: list[Node], known: Columns, count: int
    ) -> tuple[T, Indices, Indices]:
        """Work on each distinct row of each distinct copy. Returns their numbering as well."""
        fixed, of_copy = self._columns_for(nodes), graph.resting_on(self.of_copies, nodes)
        row, rows = group(graph.evaluate(fixed, known), count)
        copy, copies = group(graph.evaluate(of_copy, self.of_copies), self.copies)
        self.spend(len(rows) * len(copies) * len(graph.in_order(nodes, {*fixed, *of_copy})))
        rows, copies = np.tile(rows, len(copies)), copies.repeat(len(rows))
        table = {node: known[node].take(rows) for node in fixed}
        table |= {node: self.of_copies[node].take(copies) for node in of_copy}
        try:
            return work(table, len(rows)), copy, row
        except RowError:
            raise Unlike from None

    def _check(self, checks: list[Node], known: Columns, count: int) -> None:
        super()._check([node for node in checks if node not in self.varying], known, count)
        if varying := [node for node in checks if node in self.varying]:
            self._in_each_copy(partial(super()._check, varying), varying, known, count)

    def _amounts(self, node: Node, known: Columns, count: int) -> tuple[Array, Array | None]:
        work = partial(super()._amounts, node)
        if node not in self.varying:
            return work(known, count)
        self.spend(self.copies * count)
        (amounts, errors), copy, row = self._in_each_copy(work, [node], known, count)
        return _spread(amounts, copy, row), None if errors is None else _spread(errors, copy, row)

    def _drawn(self, draw: Draw | None, known: Columns, count: int) -> tuple[Branches, float]:
        """A row has each branch that it has in any copy, with probability 0 in the others."""
        work = partial(super()._drawn, draw)
        if not draw or not self._varies(draw.law.arguments):
            return work(known, count)
        nodes = [draw.reached, *draw.law.arguments]
        # One copy shows how many branches to expect, before they are made for all.
        middle = np.array([self.copies // 2])
        one, _ = work(known | {n: c.take(middle) for n, c in self.of_copies.items()}, count)
        self.spend(self.copies * len(one.parent))
        (drawn, error), copy, row = self._in_each_copy(work, nodes, known, count)
        in_copy, parent = np.divmod(drawn.parent, row.max() + 1)
        branch, examples = group([Column(parent), drawn.value], len(parent))
        if (size := len(examples) * (copy.max() + 1)) > 2 * len(parent):
            raise Unlike
        places = in_copy * len(examples) + branch
        own, counts = segments(offsets(np.bincount(parent[examples])), row)
        self.spend(self.copies * (len(own) - len(one.parent)))
        probability = _spread(np.bincount(places, drawn.probability, size), copy, own)
        # Branches with the same value were added up.
        error += EPSILON * (np.bincount(places).max() - 1)
        value = drawn.value.take(examples[own])
        return Branches(np.arange(count).repeat(counts), value, probability), error


def _spread(numbers: Array, copy: Indices, row: Indices) -> Array:
    """From the distinct rows of the distinct copies to all."""
    return numbers.reshape(copy.max() + 1, -1).take(row, 1).take(copy, 0)


def _work(steps: Steps, states: int) -> float:
    """At least the choices of one copy, and the terms of the products of its layers."""
    work, targets = float(len(steps.entry)), np.ones(1)
    for layer in reversed(steps.layers):
        terms = targets.take(layer.branches.indices, mode="clip")
        work += terms.sum()
        targets = np.minimum(reduce_segments(np.add, terms, layer.branches.indptr), states + 1)
    return work


def _first_copy(numbers: Array, copies: int, step: int) -> Array:
    first = numbers[: len(numbers) // copies]
    if not np.array_equal(numbers, copied(first, copies, step)):
        raise Unlike
    return first


def _one_after_another(dynamics: Dynamics, copies: int, states: int) -> Dynamics:
    """All copies share the end, which is the last state. Entries of 0 are left out."""

    def flat(numbers: Array) -> Array:
        return np.broadcast_to(numbers, (copies, numbers.shape[-1])).ravel()

    one = dynamics.transitions.listed
    targets = np.minimum(copied(one.indices, copies, states), copies * states)
    rows = Rows(offsets(np.tile(one.lengths, copies)), targets, flat(one.probability))
    if not rows.probability.all():
        rows = rows.where(rows.probability != 0)
    payoffs = {key: Payoff(*map(flat, payoff)) for key, payoff in dynamics.payoffs.items()}
    row_of = copied(dynamics.row_of, copies, len(one))
    return Dynamics(row_of, rows, dynamics.probability_error, payoffs, None)
