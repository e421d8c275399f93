"""The sizes and shapes of nodes, and a whole graph once its parts have places."""

from collections.abc import Iterator, Mapping, Sequence
from math import hypot

from mdpdsl.pictures.diagrams.graphs import FILLS, Graph, Node
from mdpdsl.pictures.scene.shapes import (
    FONT,
    SMALL_FONT,
    Oval,
    Point,
    Scene,
    Shape,
    Text,
    captioned,
    extent,
)

DOT, SMALLEST_CIRCLE, LARGEST_CIRCLE = 10.0, 38.0, 84.0
GAP, ARROWHEAD = 10.0, 8.0


def assembled(graph: Graph, places: Mapping[str, Point], edges: Sequence[Shape]) -> Scene:
    """The shapes of the edges, with each node over them in its place, and the caption."""
    sizes = sizes_of(graph.nodes)
    nodes = (_shapes(node, places[node.name], sizes[node.name]) for node in graph.nodes)
    return captioned([*edges, *(shape for node in nodes for shape in node)], graph.caption)


def sizes_of(nodes: Sequence[Node]) -> dict[str, Point]:
    """States are circles of one size, but a long name stretches its own into an ellipse."""
    texts = {node.name: _inside(node, 0) for node in nodes if node.kind in FILLS}
    needs = {
        name: complex(max(t.size.real for t in each), sum(t.size.imag for t in each))
        for name, each in texts.items()
    }
    diameters = {name: hypot(need.real, need.imag * 0.6) + GAP for name, need in needs.items()}
    common = max([SMALLEST_CIRCLE, *(d for d in diameters.values() if d <= LARGEST_CIRCLE)])
    sizes = {}
    for node in nodes:
        if node.kind == "action":
            sizes[node.name] = complex(DOT, DOT)
        elif node.kind == "entry":
            sizes[node.name] = extent(node.lines) + complex(GAP, 0)
        elif diameters[node.name] <= common:
            sizes[node.name] = complex(common, common)
        else:
            need = needs[node.name]
            sizes[node.name] = complex(need.real * 1.2 + GAP, max(common, need.imag * 1.9))
    return sizes


def _inside(node: Node, centre: Point) -> list[Text]:
    """A state's name, over its value in smaller type."""
    name, notes = node.lines[:1], node.lines[1:]
    above, below = extent(notes).imag / 2, extent(name, FONT).imag / 2
    return [Text(centre + 1j * above, name, FONT), Text(centre - 1j * below, notes, SMALL_FONT)]


def _shapes(node: Node, centre: Point, size: Point) -> Iterator[Shape]:
    if node.kind == "action":
        yield Oval(centre, size, node.colour, node.colour)
    elif node.kind == "entry":
        yield Text(centre, node.lines)
    else:
        yield Oval(centre, size, FILLS[node.kind])
        if node.kind == "terminal":
            yield Oval(centre, size - complex(5, 5), None, weight=0.8)
        yield from _inside(node, centre)
