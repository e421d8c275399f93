"""Lay out a chain of states in a row, with an action on each side, as books draw RiverSwim."""

from cmath import phase, rect
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from math import cos, hypot, radians, sin

import numpy as np

from mdpdsl.pictures.diagrams.graphs import Edge, Graph
from mdpdsl.pictures.diagrams.nodes import ARROWHEAD, DOT, GAP, assembled, sizes_of
from mdpdsl.pictures.scene.shapes import Curve, Point, Scene, Shape, Text, extent, line

RISE = 52.0
"""From a state's rim to the dot of its action."""


def suits(graph: Graph) -> bool:
    """Whether each state has at most two actions, with one arrow at most to each neighbour."""
    rank = {name: index for index, name in enumerate(graph.line)}
    decisions = [edge for edge in graph.edges if not edge.is_arrow]
    if not rank or max(Counter(edge.tail for edge in decisions).values(), default=0) > 2:
        return False
    rank |= {edge.head: rank[edge.tail] for edge in decisions}
    arrows = [(e.tail, e.head) for e in graph.edges if e.is_arrow and e.tail in rank]
    is_local = all(abs(rank[tail] - rank[head]) <= 1 for tail, head in arrows)
    starts = len(graph.edges) - len(decisions) - len(arrows)
    return is_local and len(set(arrows)) == len(arrows) and (starts <= 1 or not decisions)


def scene(graph: Graph, upright: bool) -> Scene:
    graph = _with_sure_rewards_by_name(graph)
    row = Row(graph, -1j if upright else 1)
    shapes = [shape for edge in graph.edges for shape in row.edge(edge)]
    shapes.sort(key=lambda shape: isinstance(shape, Text))
    return assembled(graph, row.places, shapes)


def _with_sure_rewards_by_name(graph: Graph) -> Graph:
    """The label of an action's only arrow goes under its name, so that states can lie closer."""
    arrows, edges = Counter(edge.tail for edge in graph.edges), []
    sure = {e.head for e in graph.edges if not e.is_arrow and arrows[e.head] == 1}
    labels = {edge.tail: edge.lines for edge in graph.edges if edge.tail in sure}
    for edge in graph.edges:
        lines = [] if edge.tail in sure else [*edge.lines, *labels.get(edge.head, ())]
        edges.append(edge._replace(lines=lines))
    return graph._replace(edges=edges)


@dataclass(frozen=True)
class Row:
    graph: Graph
    along: Point

    @cached_property
    def sizes(self) -> dict[str, Point]:
        return sizes_of(self.graph.nodes)

    @cached_property
    def decisions(self) -> dict[str, Edge]:
        """By the name of the dot."""
        return {edge.head: edge for edge in self.graph.edges if not edge.is_arrow}

    def length(self, size: Point) -> float:
        return size.real if self.along == 1 else size.imag

    def breadth(self, size: Point) -> float:
        return size.imag if self.along == 1 else size.real

    @cached_property
    def label(self) -> Point:
        """The room that any arrow's label fits in."""
        sizes = [extent(edge.lines) for edge in self.graph.edges if edge.is_arrow]
        return complex(max(size.real for size in sizes), max(size.imag for size in sizes))

    @cached_property
    def places(self) -> dict[str, Point]:
        graph, along, label = self.graph, self.along, self.length(self.label)
        state = max(self.length(self.sizes[name]) for name in graph.line)
        notes = [self.length(extent(edge.lines)) for edge in self.decisions.values()]
        pitch = max(state + max(label + 2 * GAP, 64 if notes else 44), *(n + GAP for n in notes), 0)
        pitch = max(pitch, 3 * label + 4 * GAP) if notes else pitch
        places = {name: index * pitch * along for index, name in enumerate(graph.line)}
        rise = max(self.breadth(self.sizes[name]) for name in graph.line) / 2
        rise += max(RISE, 2 * self.breadth(self.label))
        # An action keeps its side from state to state, and the one with most arrows is on top.
        arrows = Counter(edge.tail for edge in graph.edges)
        weight: Counter[str] = Counter()
        for dot, edge in self.decisions.items():
            weight[edge.lines[0].text] += arrows[dot]
        order = [name for name, _ in weight.most_common()]
        rank = {dot: order.index(edge.lines[0].text) for dot, edge in self.decisions.items()}
        taken = set()
        for dot in sorted(rank, key=rank.__getitem__):
            owner, side = self.decisions[dot].tail, -1 if rank[dot] == 1 else 1
            side = -side if (owner, side) in taken else side
            taken.add((owner, side))
            places[dot] = places[owner] + side * 1j * along * rise
        for edge in graph.edges:
            if edge.tail not in places:
                is_beside = bool(notes) or edge.head == graph.line[0]
                way, size = -along if is_beside else -1j * along, self.sizes[edge.tail]
                reach = (self.length if is_beside else self.breadth)(size + self.sizes[edge.head])
                places[edge.tail] = places[edge.head] + way * (reach / 2 + 1.8 * GAP)
        return places

    def rim(self, name: str, way: Point) -> Point:
        """The point of a node's outline that lies in a direction from its centre."""
        size, angle = self.sizes[name] / 2, phase(way)
        radius = 1 / hypot(cos(angle) / size.real, sin(angle) / size.imag)
        return self.places[name] + rect(radius, angle)

    def edge(self, edge: Edge) -> Iterator[Shape]:
        along, tail, head = self.along, self.places[edge.tail], self.places[edge.head]
        if not edge.is_arrow:
            out = (head - tail) / abs(head - tail)
            yield line(tail, head, edge.colour, edge.weight)
            yield Text(head + out * (DOT + self.breadth(extent(edge.lines)) / 2), edge.lines)
        elif edge.tail in self.decisions:
            state = self.places[self.decisions[edge.tail].tail]
            out, onward = (tail - state) / abs(tail - state), head - state
            if onward:
                arrival = _between(-onward / abs(onward), out, 35)
                yield from self.arrow(edge, tail, tail + onward * 0.4, arrival, 14, 0.25)
            else:
                bulge = along * (self.length(extent(edge.lines)) * 0.8 + 14) - out * RISE / 2.5
                yield from self.arrow(edge, tail, tail + bulge, _between(out, along, 28), 14, 0.5)
        elif edge.tail not in self.graph.line:
            start, end = self.rim(edge.tail, head - tail), self.rim(edge.head, tail - head)
            yield line(start, end, edge.colour, edge.weight, ARROWHEAD)
        elif edge.tail == edge.head:
            leaving, arrival = (_between(1j * along, way, 22) for way in (-along, along))
            start = self.rim(edge.tail, leaving)
            (curve, *_) = self.arrow(edge, start, start + leaving * 34, arrival, 26, 0.5)
            height = 30 + self.breadth(extent(edge.lines)) / 2
            yield curve
            yield Text(self.rim(edge.tail, 1j * along) + 1j * along * height, edge.lines)
        else:
            way = (head - tail) / abs(head - tail)
            start = self.rim(edge.tail, leaving := _between(way, 1j * way, 35))
            arrival = _between(-way, 1j * way, 35)
            yield from self.arrow(edge, start, start + leaving * 20, arrival, 12, 0.52)

    def arrow(
        self, edge: Edge, start: Point, towards: Point, arrival: Point, lead: float, share: float
    ) -> Iterator[Shape]:
        """A curve that meets its head from the side `arrival`, labelled a share of the way."""
        tip = self.rim(edge.head, arrival)
        end = tip + arrival * ARROWHEAD
        curve = Curve([start, towards, end + arrival * lead, end], tip, edge.colour, edge.weight)
        yield curve
        if edge.lines:
            yield Text(curve.at(np.array(share)).item(), edge.lines, backed=True)


def _between(way: Point, square: Point, degrees: float) -> Point:
    """A direction, turned by so many degrees towards one at right angles to it."""
    return way * cos(radians(degrees)) + square * sin(radians(degrees))
