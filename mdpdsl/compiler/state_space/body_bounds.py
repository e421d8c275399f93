"""Bounds on what a body can do in any state, while one of its draws is far out in a tail."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from math import inf, nan
from typing import NamedTuple

from mdpdsl.compiler.evaluation import graph, growth, node_bounds, unbounded
from mdpdsl.compiler.evaluation.graph import Node
from mdpdsl.compiler.evaluation.growth import Bounds
from mdpdsl.compiler.evaluation.layers import DURATION
from mdpdsl.compiler.evaluation.values import Value
from mdpdsl.compiler.lowering.bodies import Body
from mdpdsl.model.cut import END


class InTail(NamedTuple):
    unsettled: frozenset[str]
    """The variables whose next values may still change with the draw, and perhaps the `END`."""
    payoffs: Sequence[Bounds]
    direction: float
    """Whether their places in their ranges can only rise with it (1), only fall (-1), or NaN."""


class BodyBounds:
    def __init__(self, body: Body, bindings: Mapping[Node, Node], is_discounted: bool) -> None:
        """`bindings` has the domain of each argument of the action."""
        self.body, self.bindings, self.is_discounted = body, bindings, is_discounted
        self.laws = {draw.node: draw.law for draw in body.draws}
        self._later: dict[Node, list[Node]] = {}
        self._known: dict[tuple[object, ...], InTail] = {}

    @cached_property
    def moves(self) -> dict[str, Node]:
        names = [END, *(slot.name for slot in self.body.slots)]
        return dict(zip(names, [self.body.ended, *self.body.positions], strict=True))

    @cached_property
    def reads(self) -> dict[Node, Sequence[Node]]:
        """What each node reads. Every node comes after those."""
        given: dict[Node, Sequence[Node]] = {n: [domain] for n, domain in self.bindings.items()}
        given |= {node: law.arguments for node, law in self.laws.items()}
        inputs = [each for node, read in given.items() for each in (*read, node)]
        wanted = [*inputs, *self.moves.values(), *(node for _, node in self.body.payoffs)]
        return {node: given.get(node, node.arguments) for node in graph.in_order(wanted)}

    @cached_property
    def multiplying(self) -> int:
        """How many unbounded draws there are, and later draws or loops that read a draw."""
        return sum(
            (node in self.laws and self.laws[node].name in unbounded.NAMES)
            or any(each.stage for each in read)
            for node, read in self.reads.items()
            if node.loop or node in self.laws
        )

    def in_tail(
        self, draw: Node, low: int, high: float = inf, domains: Mapping[str, range] = {},
        farthest: Mapping[Node, int] = {},
    ) -> InTail:  # fmt: skip
        """Variables may have narrower `domains`, and other draws may stop at their `farthest`."""
        key = draw, low, high, *domains.items(), *farthest.items()
        if key not in self._known:
            known = self._anywhere(domains, farthest) if domains or farthest else self._as_declared
            self._known[key] = self.given(known, draw, low, high, farthest)
        return self._known[key]

    def at(self, inputs: Sequence[Value]) -> dict[Node, Bounds]:
        """The bounds of every node, for these values of the variables and the arguments."""
        nodes = [*(slot.value for slot in self.body.slots), *self.bindings]
        return self._completed(dict(zip(nodes, map(growth.of_constant, inputs), strict=True)), {})

    def given(
        self, known: dict[Node, Bounds], draw: Node, low: int, high: float,
        farthest: Mapping[Node, int] = {},
    ) -> InTail:  # fmt: skip
        """The same as `in_tail`, from the bounds of every node over all values of the draw."""
        known = known | {draw: growth.of_tail(low, high)}
        self._work_out(self._resting_on(draw), known, farthest)
        moving = {name: node for name, node in self.moves.items() if known[node].varies}
        directions = {draw: 1.0}
        for node in self._resting_on(draw):
            if known[node].varies:
                directions[node] = node_bounds.direction(node, directions)
        direction = node_bounds.common([directions[node] for node in moving.values()])
        payoffs = self.body.payoffs
        if self.is_discounted and any(known[n].varies for key, n in payoffs if key == DURATION):
            # To discount by a duration is to end with a probability that depends on it.
            moving[END], direction = draw, nan
        return InTail(frozenset(moving), [known[node] for _, node in payoffs], direction)

    def _resting_on(self, draw: Node) -> list[Node]:
        if draw not in self._later:
            later = {draw: None}
            for node, read in self.reads.items():
                if any(each in later for each in read):
                    later[node] = None
            self._later[draw] = list(later)[1:]
        return self._later[draw]

    @cached_property
    def _as_declared(self) -> dict[Node, Bounds]:
        return self._anywhere({}, {})

    def _anywhere(
        self, domains: Mapping[str, range], farthest: Mapping[Node, int]
    ) -> dict[Node, Bounds]:
        known = {
            slot.value: growth.member(growth.of_constant(domains.get(slot.name, slot.domain)))
            for slot in self.body.slots
        }
        return self._completed(known, farthest)

    def _completed(
        self, known: dict[Node, Bounds], farthest: Mapping[Node, int]
    ) -> dict[Node, Bounds]:
        for slot in self.body.slots:
            known[slot.position] = growth.place(slot.domain, known[slot.value])
        self._work_out([node for node in self.reads if node not in known], known, farthest)
        return known

    def _work_out(
        self, nodes: Iterable[Node], known: dict[Node, Bounds], farthest: Mapping[Node, int]
    ) -> None:
        for node in nodes:
            given = [known[each] for each in self.reads[node]]
            if node in self.laws:
                known[node] = growth.of_draw(self.laws[node].name, given, farthest.get(node, inf))
            elif node in self.bindings:
                known[node] = growth.member(*given)
            else:
                known[node] = node_bounds.of_node(node, given)
