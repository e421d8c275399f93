"""Lay out a backup diagram, with straight lines."""

from collections.abc import Mapping, Sequence
from statistics import fmean

from mdpdsl.pictures.diagrams.graphs import Edge, Graph, Node
from mdpdsl.pictures.diagrams.nodes import ARROWHEAD, DOT, GAP, assembled, sizes_of
from mdpdsl.pictures.scene.labels import Label
from mdpdsl.pictures.scene.shapes import Point, Scene, Text, extent, line

WIDEST_TREE = 1200.0


def scene(graph: Graph, direction: str | None = None) -> Scene:
    """By default downwards, as in textbooks, or to the right if that would be too wide."""
    sizes = sizes_of(graph.nodes)
    root, *others = graph.nodes
    dots = {node.name: node for node in others if node.kind == "action"}
    # An action's name and worth stand by its dot, where there is more room than near the root.
    notes = {e.head: [*e.lines, *dots[e.head].lines] for e in graph.edges if e.head in dots}
    fans = {dot: [edge for edge in graph.edges if edge.tail == dot] for dot in dots}
    downwards = _tree_places(root, fans, notes, sizes, across=1)
    goes_down = max(place.real for place in downwards.values()) <= WIDEST_TREE
    goes_down = direction == "down" if direction else goes_down
    places = downwards if goes_down else _tree_places(root, fans, notes, sizes, across=-1j)

    curves, texts = [], []
    for edge in graph.edges:
        tail, head = places[edge.tail], places[edge.head]
        # Aim at the near end of the node, so that a slanting arrow passes over its neighbours.
        end = head + (1j * sizes[edge.head].imag if goes_down else -sizes[edge.head].real) / 2
        end = end if edge.is_arrow else head
        curves.append(line(tail, end, edge.colour, edge.weight, ARROWHEAD * edge.is_arrow))
        if edge.is_arrow and edge.lines:
            texts.append(Text(tail + (end - tail) * 0.62, edge.lines, backed=True))
    for dot, lines in notes.items():
        size, away = extent(lines), places[dot] - places[root.name]
        if goes_down:
            shift = complex((size.real / 2 + DOT) * (-1 if away.real < -1 else 1), size.imag / 5)
        else:
            shift = complex(-size.real / 4, (size.imag / 2 + DOT) * (-1 if away.imag < -1 else 1))
        texts.append(Text(places[dot] + shift, lines, backed=True))
    return assembled(graph, places, [*curves, *texts])


def _tree_places(
    root: Node,
    fans: Mapping[str, Sequence[Edge]],
    notes: Mapping[str, Sequence[Label]],
    sizes: Mapping[str, Point],
    across: Point,
) -> dict[str, Point]:
    """Set the leaves in a row in the direction `across`, and each parent over its children."""

    def breadth(size: Point) -> float:
        return size.real if across == 1 else size.imag

    slots: dict[str, float] = {}
    cursor = 0.0
    for dot, fan in fans.items():
        room = max(max(breadth(sizes[e.head]), 1.6 * breadth(extent(e.lines))) for e in fan) + GAP
        room = max(room, (breadth(extent(notes[dot])) + 3 * GAP) / len(fan))
        slots |= {edge.head: cursor + room * (i + 0.5) for i, edge in enumerate(fan)}
        slots[dot] = fmean(slots[edge.head] for edge in fan)
        cursor += room * len(fan) + GAP
    widest_fan = max(slots[fan[-1].head] - slots[fan[0].head] for fan in fans.values())
    first, second = max(90, cursor / 6), max(110 if across == 1 else 170, widest_fan / 2.5)
    onward = -1j if across == 1 else 1
    places = {
        name: slot * across + (first if name in fans else first + second) * onward
        for name, slot in slots.items()
    }
    ends = [slots[dot] for dot in fans]
    return places | {root.name: (ends[0] + ends[-1]) / 2 * across}
