"""Run a lowered body over a table of choices, one draw at a time.

Before each draw, rows that agree on all that is still needed are merged. That is why the car
rental's hundred million paths take a few thousand rows, and why choices share distributions.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mdpdsl.compiler.evaluation import graph, intervals
from mdpdsl.compiler.evaluation.branches import Branches
from mdpdsl.compiler.evaluation.columns import Column, RowError, group
from mdpdsl.compiler.evaluation.graph import FALSE, TRUE, Node
from mdpdsl.compiler.evaluation.layers import Amount, Layer, Steps
from mdpdsl.compiler.evaluation.values import shown
from mdpdsl.compiler.lowering.bodies import Body, Draw
from mdpdsl.compiler.state_space.space import Find, Space
from mdpdsl.model.arithmetic import Arithmetic, Array, Indices, Mask, zeros
from mdpdsl.model.transitions import Rows, offsets
from mdpdsl.runtime.errors import MdpError, Span

Columns = dict[Node, Column]


class Expansion(NamedTuple):
    """How one table became the next: merged into `groups`, and then split into `branches`."""

    draw: Draw | None
    groups: Indices
    examples: Indices
    branches: Branches
    reached: Mask
    error: float
    """What the probabilities may be off, beyond their roundings, as a share of each."""


class Stages:
    def __init__(
        self, body: Body, space: Space, span: Span, which: str = "next", moves: bool = True
    ) -> None:
        """It gives the "next" or the "starting" state. Without `moves`, only payoffs and faults."""
        self.body, self.space, self.span, self.which = body, space, span, which
        self.arithmetic = space.names.arithmetic
        self.results = [body.ended, *body.positions] if moves else []
        draws = body.draws if moves else _for_payoffs(body)
        # A body with no draws still gets one layer, which holds its next states.
        self.draws: list[Draw | None] = [*draws] or [None]
        uses = [(node.stage, node) for node in (*body.checks, *(n for _, n in body.payoffs))]
        uses += [(len(self.draws), node) for node in self.results]
        for stage, draw in enumerate(draws):
            uses += [(stage, node) for node in (draw.reached, *draw.law.arguments)]
        uses = [(stage, each) for stage, node in uses for each in self._columns_for([node])]
        self.reads = [node for _, node in uses]
        nodes = graph.in_order(self.reads)
        uses += [(node.stage, argument) for node in nodes for argument in node.arguments]
        self.kept: list[dict[Node, None]] = [{} for _ in self.draws]
        """What each draw, or anything after it, needs from before it."""
        for stage, node in uses:
            for crossed in range(node.stage, stage if node.constant is None else 0):
                self.kept[crossed][node] = None

    def run(self, known: Columns, count: int, find: Find) -> Steps:
        """Raises `RowError` for the row of `known` from which a fault can be reached."""
        history: list[Expansion] = []
        amounts: list[dict[str, Amount]] = []
        try:
            for stage, draw in enumerate(self.draws):
                amounts.append(self.settle(stage, known, count))
                known, expansion = self._expand(draw, list(self.kept[stage]), known, count)
                history.append(expansion)
                count = len(expansion.branches.parent)
            amounts.append(self.settle(len(self.draws), known, count))
            targets = self._targets(known, count, find) if self.results else np.zeros(count, int)
        except RowError as failure:
            raise _traced_back(failure, history) from None
        links = [*(expansion.groups for expansion in history[1:]), targets]
        layers = [_layer(*each) for each in zip(history, links, amounts[1:], strict=True)]
        entry = history[0].groups.astype(np.int32)
        return Steps(entry, amounts[0], layers, len(self.body.payoffs))

    def settle(self, stage: int, known: Columns, count: int) -> dict[str, Amount]:
        """Make the checks, and add up the payoffs, that this stage is the first to allow."""
        self._check([node for node in self.body.checks if node.stage == stage], known, count)
        terms: dict[str, list[tuple[Array, Array | None]]] = {}
        for key, node in self.body.payoffs:
            if node.stage == stage:
                terms.setdefault(key, []).append(self._amounts(node, known, count))
        return {key: Amount.of(*zip(*each, strict=True)) for key, each in terms.items()}

    def _columns_for(self, nodes: list[Node]) -> list[Node]:
        """The columns that a table must have, for these nodes' sake."""
        return nodes

    def _check(self, checks: list[Node], known: Columns, count: int) -> None:
        for column in graph.evaluate(checks, known):
            column.require()

    def _amounts(self, node: Node, known: Columns, count: int) -> tuple[Array, Array | None]:
        return graph.evaluate([node], known)[0].require().with_errors(self.arithmetic, count)

    def _targets(self, known: Columns, count: int, find: Find) -> Indices:
        ended, *positions = (column.require() for column in graph.evaluate(self.results, known))
        keys = self.space.keys(positions, count)
        keys[ended.spread(count) != 0] = self.space.size
        targets = find(keys)
        if targets.min() < 0:
            row = int(targets.argmin())
            state = f"the {self.which} state {self.space.label(keys[row])}"
            raise RowError(MdpError(f"{state} is outside `states where`", self.span), row)
        return targets

    def _expand(
        self, draw: Draw | None, kept: list[Node], known: Columns, count: int
    ) -> tuple[Columns, Expansion]:
        needed = self._columns_for([draw.reached, *draw.law.arguments]) if draw else [TRUE]
        columns = dict(zip(needed + kept, graph.evaluate(needed + kept, known), strict=True))
        # The variables come first, since the rest often follow from them.
        by_depth = sorted(columns, key=lambda node: node.compute is not None)
        groups, examples = group([columns[node] for node in by_depth], count)
        columns[needed[0]].require()
        merged = {node: columns[node].take(examples) for node in needed}
        try:
            branches, error = self._drawn(draw, merged, len(examples))
        except RowError as failure:
            raise RowError(failure.error, int(examples[failure.row])) from None
        rows = examples[branches.parent]
        after = {node: columns[node].take(rows) for node in kept}
        after |= {draw.node: branches.value} if draw else {}
        reached = _reached(draw, merged, len(examples))
        return after, Expansion(draw, groups, examples, branches, reached, 3 * error)

    def _drawn(self, draw: Draw | None, known: Columns, count: int) -> tuple[Branches, float]:
        """With the share of itself by which a weight may be off."""
        arguments, error = graph.evaluate(draw.law.arguments if draw else [], known), 0.0
        if draw and draw.law.name == "listed" and self.arithmetic is Arithmetic.FLOAT:
            arguments[1::2], error = intervals.as_doubles(arguments[1::2])
        return branches_of(draw, arguments, _reached(draw, known, count), self.arithmetic), error


def _reached(draw: Draw | None, known: Columns, count: int) -> Mask:
    return known[draw.reached].spread(count) != 0 if draw else np.zeros(count, bool)


def _for_payoffs(body: Body) -> list[Draw]:
    """The draws, of which those that serve only the next state are never reached."""
    needed = set(graph.in_order([*body.checks, *(node for _, node in body.payoffs)]))
    moving, draws = set(graph.in_order([body.ended, *body.positions])), []
    for draw in reversed(body.draws):
        if draw.node in needed or draw.node not in moving:
            needed.update(graph.in_order([draw.reached, *draw.law.arguments]))
            draws.append(draw)
        else:
            draws.append(draw._replace(reached=FALSE, law=draw.law._replace(arguments=[])))
    return draws[::-1]


def branches_of(
    draw: Draw | None, arguments: Sequence[Column], reached: Mask, arithmetic: Arithmetic
) -> Branches:
    """A row that does not reach the draw gets one certain branch, whose value is not used."""
    if draw and reached.all():
        return draw.law.branch(arguments, len(reached))
    drawing = np.flatnonzero(reached)
    drawn = Branches(np.arange(0), Column.of([0]), zeros(0, arithmetic))
    if draw and len(drawing):
        try:
            drawn = draw.law.branch([column.take(drawing) for column in arguments], len(drawing))
        except RowError as failure:
            raise RowError(failure.error, int(drawing[failure.row])) from None
    counts = np.ones(len(reached), np.int64)
    counts[reached] = np.bincount(drawn.parent)
    parent = np.repeat(np.arange(len(reached)), counts)
    real = reached[parent]
    source = np.zeros(len(parent), np.int64)
    source[real] = np.arange(len(drawn.parent))
    probability = zeros(len(parent), arithmetic) + 1
    probability[real] = drawn.probability
    shape = None if drawn.shape is None else drawn.shape[source]
    return Branches(parent, drawn.value.take(source), probability, drawn.noise, shape)


def _layer(expansion: Expansion, links: Indices, amounts: dict[str, Amount]) -> Layer:
    parent, _, probability, noise, shape = expansion.branches
    rows = Rows(offsets(np.bincount(parent)), links.astype(np.int32), probability)
    noises = expansion.reached[parent] * noise if noise else None
    return Layer(rows, amounts, noises, shape, expansion.error)


def _traced_back(failure: RowError, history: list[Expansion]) -> RowError:
    """Find a choice, and draws, that lead to the failed row."""
    row, drawn = failure.row, []
    for draw, _, examples, branches, reached, _ in reversed(history):
        merged = branches.parent[row]
        if draw and draw.name and reached[merged]:
            drawn.append(f"{draw.name}={shown(branches.value.take(np.array([row])).tolist()[0])}")
        row = int(examples[merged])
    failure.error.context = f", after drawing {', '.join(reversed(drawn))}" if drawn else ""
    return RowError(failure.error, row)
