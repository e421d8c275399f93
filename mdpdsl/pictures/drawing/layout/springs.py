"""Lay out a graph as if on springs, with Graphviz's `neato`.

Each edge's label is a node of its own, a *bead*, and the edge is a circular arc through its bead.
"""

from collections.abc import Iterator
from itertools import pairwise, product
from math import ceil

import numpy as np

from mdpdsl.model.arithmetic import Array
from mdpdsl.pictures.drawing.graphs import FILLS, Edge, Graph
from mdpdsl.pictures.drawing.layout.faults import overlap, sampled
from mdpdsl.pictures.drawing.layout.nodes import ARROWHEAD, Layout, sizes_of
from mdpdsl.pictures.drawing.layout.ranks import point
from mdpdsl.pictures.drawing.scene import POINTS_AN_INCH, Curve, Point, Text, extent, line
from mdpdsl.runtime.extras import require

MAX_STARTS, EDGES_AT_FULL_EFFORT = 24, 24
"""A larger graph gets fewer random starts, since each takes longer."""
NUDGES = 20
STRETCHES = (1.12, 1.25, 1.4, 1.6)
SLACK, STATE_RADIUS, BEAD_RADIUS = 15.0, 32.0, 14.0
"""The least radii are those of a solved graph, so that question and answer look alike."""
ENTRY, CLEARANCE = 26.0, 12 + 10j
TURNS = sorted(np.linspace(-np.pi, np.pi, 25), key=abs)


def layouts(graph: Graph, upright: bool = False) -> Iterator[Layout]:
    """Layouts in which nothing hides anything else, the most even first."""
    entries = {node.name for node in graph.nodes if node.kind == "entry"}
    nodes = [node for node in graph.nodes if node.name not in entries]
    edges = [edge for edge in graph.edges if edge.tail not in entries]
    sizes = sizes_of(graph.nodes)
    number = {node.name: index for index, node in enumerate(nodes)}
    # A row for each edge: its tail, its bead and its head.
    threads = np.array(
        [(number[e.tail], len(nodes) + i, number[e.head]) for i, e in enumerate(edges)]
    )
    boxes = np.array([*(sizes[name] for name in number), *(extent(edge.lines) for edge in edges)])
    states = [number[node.name] for node in nodes if node.kind in FILLS]
    least = np.array([STATE_RADIUS * (n.kind in FILLS) for n in nodes] + [BEAD_RADIUS] * len(edges))
    radii = np.maximum(np.maximum(boxes.real, boxes.imag) / 2, least)

    count = ceil(MAX_STARTS * min(1, EDGES_AT_FULL_EFFORT / len(edges)) ** 2)
    starts = [_level(_settled(threads, radii, seed + 1), states) for seed in range(count)]
    starts = [-1j * places.conj() for places in starts] if upright else starts
    for settled in sorted(starts, key=_crowding)[: ceil(count / 3)]:
        for stretch, bulge in product(STRETCHES, (0.7, 1.0)):
            places = _parted(_flattened(settled * stretch, threads, bulge), boxes)
            if (overlap(places, boxes + CLEARANCE, places, boxes).sum(axis=1) > 1).any():
                continue
            curves = [
                _arc(*row) for row in zip(edges, places[threads], boxes[threads], strict=True)
            ]
            if _are_clear(curves, threads, places, boxes):
                beads = zip(places[len(nodes) :].tolist(), edges, strict=True)
                texts = [
                    Text(place, edge.lines, backed=True) for place, edge in beads if edge.lines
                ]
                layout = Layout(dict(zip(number, places.tolist(), strict=False)), curves, texts)
                if entered := _with_entries(
                    layout, [e for e in graph.edges if e.tail in entries], sizes
                ):
                    yield entered
                    break


def _settled(threads: Array, radii: Array, seed: int) -> Array:
    layout = require("pygraphviz", "plot").AGraph(start=seed, epsilon=1e-7, maxiter=400)
    layout.node_attr.update(label="", shape="point")
    layout.add_nodes_from(range(len(radii)))
    for tail, bead, head in threads.tolist():
        for end in (tail, head):
            layout.add_edge(end, bead, len=(radii[end] + radii[bead] + SLACK) / POINTS_AN_INCH)
    layout.layout("neato")
    return np.array([point(layout.get_node(node).attr["pos"]) for node in range(len(radii))])


def _crowding(places: Array) -> float:
    return float((1 / (1 + abs(places - places[:, None]) ** 2)).sum())


def _level(places: Array, states: list[int]) -> Array:
    """Turn the states' long axis to the horizontal, with the first state at the upper left."""
    places = places - places[states].mean()
    places = places * np.exp(-0.5j * np.angle((places[states] ** 2).sum()))
    places = -places if places[0].real > 0 else places
    return np.asarray(places.conj() if places[0].imag < -1 else places)


def _flattened(places: Array, threads: Array, bulge: float) -> Array:
    """Move each bead towards the straight line between its ends."""
    tail, bead, head = threads[threads[:, 0] != threads[:, 2]].T
    middle, places = (places[tail] + places[head]) / 2, places.copy()
    way = np.exp(1j * np.angle(places[head] - places[tail]))
    offset = (places[bead] - middle) / way
    places[bead] = middle + (offset.real + 1j * offset.imag * bulge) * way
    return places


def _parted(places: Array, boxes: Array) -> Array:
    """Nudge apart whatever is too close. Springs see points, and not the boxes round them."""
    reach = (boxes + boxes[:, None]) / 2 + 2 * CLEARANCE
    for _ in range(NUDGES):
        apart = places[:, None] - places
        nearness = np.hypot(apart.real / reach.real, apart.imag / reach.imag)
        places = places + (apart * np.maximum(1 / np.maximum(nearness, 0.2) - 1, 0)).sum(axis=1) / 4
    return places


def _arc(edge: Edge, places: Array, boxes: Array) -> Curve:
    """The part of the circle through tail, bead and head that lies outside both nodes."""
    tail, bead, head = places.tolist()
    start, end = tail, head
    if edge.tail == edge.head:
        bead_way = (bead - tail) / abs(bead - tail)
        start, end = (tail + bead_way * (boxes[0].imag / 3 + side) for side in (1j, -1j))
    turn = 2 * np.angle((end - bead) / (bead - start)) or 1e-6
    radius = (end - start) / np.expm1(1j * turn)
    shares = np.linspace(0, 1, 1000)
    along = start + radius * np.expm1(1j * turn * shares)
    outside = np.flatnonzero(
        _is_outside(along - tail, boxes[0]) & _is_outside(along - head, boxes[2])
    )
    first, last = (outside[0], outside[-1]) if len(outside) else (0, -1)
    base = shares[last] - edge.is_arrow * ARROWHEAD / abs(radius * turn)
    points = [along[first]]
    for a, b in pairwise(turn * np.linspace(shares[first], base, 2 + int(abs(turn) / 1.5))):
        # The usual cubic for a piece of a circle.
        handle = 4j / 3 * np.tan((b - a) / 4) * radius
        to = start + radius * np.expm1(1j * b)
        points += [points[-1] + handle * np.exp(1j * a), to - handle * np.exp(1j * b), to]
    tip = complex(along[last]) if edge.is_arrow else None
    return Curve(list(map(complex, points)), tip, edge.colour, edge.weight)


def _is_outside(offsets: Array, size: Point) -> Array:
    return np.asarray(np.hypot(offsets.real / size.real, offsets.imag / size.imag) >= 0.5)


def _are_clear(curves: list[Curve], threads: Array, places: Array, boxes: Array) -> bool:
    """Whether no curve touches a node or label but its own, and no curve's end is hidden."""
    for curve, thread in zip(curves, threads, strict=True):
        points = sampled(curve, 24)
        touched = overlap(places, boxes, points, np.full(len(points), 4 + 4j))
        touched[thread[[0, 2]]] = touched[thread[1], 2:-1] = False
        if touched[boxes != 0].any():
            return False
    return True


def _with_entries(layout: Layout, entries: list[Edge], sizes: dict[str, Point]) -> Layout | None:
    """Add each start arrow from the left, or from as near the left as there is room."""
    places, curves, texts = dict(layout.places), list(layout.curves), list(layout.texts)
    for edge in entries:
        centre, size, word = places[edge.head], sizes[edge.head], sizes[edge.tail]
        others = [(place, sizes[name]) for name, place in places.items() if name != edge.head]
        others += [(text.centre, text.size) for text in texts]
        others += [(place, 0j) for curve in curves for place in sampled(curve, 24)]
        others += [(curve.tip, 0j) for curve in curves if curve.tip is not None]
        for way in -np.exp(-1j * np.array(TURNS)):
            tip = centre + way / abs(complex(way.real / size.real, way.imag / size.imag)) / 2
            label = tip + way * ENTRY + complex(way.real * word.real, way.imag * word.imag) / 2
            needed = np.array([label, tip + way * ENTRY / 2, tip + way * ARROWHEAD / 2])
            room = np.array([word + 10 + 10j, ENTRY * (1 + 1j), ARROWHEAD * (2 + 2j)])
            if not overlap(needed, room, *np.array(others).T).any():
                places[edge.tail] = complex(label)
                curves.append(line(tip + way * ENTRY, tip, edge.colour, head=ARROWHEAD))
                break
        else:
            return None
    return Layout(places, curves, texts)
