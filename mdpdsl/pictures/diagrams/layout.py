"""Lay out a graph with Graphviz's `dot`.

Graphviz sees only the sizes of labels, and so needs neither fonts nor the user's text.
"""

from itertools import groupby, pairwise
from typing import Any

import numpy as np

from mdpdsl.model.arithmetic import Array, Mask
from mdpdsl.pictures.diagrams import dot, row
from mdpdsl.pictures.diagrams.graphs import FILLS, Edge, Graph
from mdpdsl.pictures.diagrams.nodes import ARROWHEAD, GAP, assembled, sizes_of
from mdpdsl.pictures.scene.shapes import (
    POINTS_AN_INCH,
    Curve,
    Point,
    Scene,
    Text,
    captioned,
    corners,
    extent,
    moved,
    tiled,
)
from mdpdsl.runtime.extras import require

SPOTS = (np.arange(24) + 0.5) / 24
"""Where a label may stand on each piece of its edge, as shares of the way."""
MAX_SPOTS = 48
CROWDED, MAX_COPIES = 6, 4
"""Arrows for each state, and copies of a crowded graph."""
PAGE_WIDTH, PAGE_HEIGHT = 345, 495
"""The room for a picture in a LaTeX article, in points."""
MIN_SCALE = 0.7


def upright_for_a_page(graph: Graph, level: Scene) -> Scene | None:
    """Stand a wide graph upright, if shrinking it to a page would make it hard to read."""
    if _scale_on_a_page(level) >= MIN_SCALE:
        return None
    upright = scene(graph, upright=True)
    return upright if _scale_on_a_page(upright) > _scale_on_a_page(level) else None


def _scale_on_a_page(scene: Scene) -> float:
    low, high = corners(scene)
    return min(PAGE_WIDTH / (high - low).real, PAGE_HEIGHT / (high - low).imag)


def scene(graph: Graph, upright: bool = False) -> Scene:
    """The graph from left to right, or if `upright` downwards."""
    if len(parts := _by_action(graph)) > 1:
        panels = [_to_the_origin(_laid_out(part, not upright)) for part in parts]
        return captioned(tiled(panels, 2 * GAP), graph.caption)
    return row.scene(graph, upright) if row.suits(graph) else _laid_out(graph, upright)


def _by_action(graph: Graph) -> list[Graph]:
    """Where most states lead to most others, arrows would cross. So each action gets a copy."""
    states = [node for node in graph.nodes if node.kind in FILLS]
    if len(states) < 3 or sum(edge.is_arrow for edge in graph.edges) < CROWDED * len(states):
        return [graph]
    decisions = {edge.head: edge for edge in graph.edges if not edge.is_arrow}
    copy_of = {dot: edge.lines[0].text for dot, edge in decisions.items()}
    if len(set(copy_of.values())) > MAX_COPIES:
        # Too many names: the first action of each state shares a copy, and so on.
        own = (dots for _, dots in groupby(decisions, lambda dot: decisions[dot].tail))
        copy_of = {dot: str(place) for dots in own for place, dot in enumerate(dots)}
    parts = []
    for copy in dict.fromkeys(copy_of.values()):
        absent = {dot for dot in copy_of if copy_of[dot] != copy}
        nodes = [node for node in graph.nodes if node.name not in absent]
        edges = [edge for edge in graph.edges if not {edge.tail, edge.head} & absent]
        parts.append(Graph(nodes, edges, []))
    return parts


def _to_the_origin(scene: Scene) -> Scene:
    middle = sum(corners(scene)) / 2
    return [moved(shape, -middle) for shape in scene]


def _laid_out(graph: Graph, upright: bool) -> Scene:
    sizes = sizes_of(graph.nodes)
    layout = require("pygraphviz", "plot").AGraph(directed=True, strict=False)
    layout.graph_attr.update(rankdir="TB" if upright else "LR", nodesep=0.4, ranksep=0.35)
    layout.node_attr.update(label="", fixedsize=True)
    layout.edge_attr.update(arrowsize=ARROWHEAD / 10)
    for name, size in sizes.items():
        layout.add_node(name, width=size.real / POINTS_AN_INCH, height=size.imag / POINTS_AN_INCH)
    layout.add_nodes_from(graph.line, group="line")
    for tail, head in pairwise(graph.line):
        layout.add_edge(tail, head, "line", **dot.IN_LINE)
    for key, edge in enumerate(graph.edges):
        layout.add_edge(edge.tail, edge.head, str(key), **_attributes(edge))
    layout.layout("dot")

    places = {name: _point(layout.get_node(name).attr["pos"]) for name in sizes}
    placed = [layout.get_edge(e.tail, e.head, str(key)).attr for key, e in enumerate(graph.edges)]
    curves = [_curve(edge, each["pos"]) for edge, each in zip(graph.edges, placed, strict=True)]
    samples = [curve.at(SPOTS) for curve in curves]
    boxes = [(places[name], size + ARROWHEAD * (2 + 2j)) for name, size in sizes.items()]
    texts = []
    for index, edge in enumerate(graph.edges):
        if edge.lines:
            text = Text(_point(placed[index]["lp"]), edge.lines)
            if edge.tail != edge.head:
                text = _on_its_edge(text, index, samples, boxes)
            texts.append(text)
            boxes.append((text.centre, text.size))
    return assembled(graph, places, [*curves, *texts])


def _curve(edge: Edge, spline: str) -> Curve:
    points = [_point(text) for text in spline.split()]
    tip = points.pop(0) if spline.startswith("e,") else None
    return Curve(points, tip, edge.colour, edge.weight)


def _on_its_edge(
    text: Text, index: int, samples: list[Array], boxes: list[tuple[Point, Point]]
) -> Text:
    """Between two edges a label could be either's. Move it to a clear part of its own."""
    text = text._replace(backed=True)
    spots = samples[index][np.argsort(abs(samples[index] - text.centre))[:MAX_SPOTS]]
    others = np.concatenate([spots[:0], *samples[:index], *samples[index + 1 :]])
    room = np.full(len(spots), text.size)
    hides_box = _overlap(spots, room, *np.array(boxes).T).any(axis=1)
    hides_edge = _overlap(spots, room, others, np.full(len(others), 4 + 4j)).any(axis=1)
    return text._replace(centre=complex(spots[np.argmin(2 * hides_box + hides_edge)]))


def _overlap(centres: Array, sizes: Array, other_centres: Array, other_sizes: Array) -> Mask:
    """Whether each box of the first kind meets each of the other."""
    apart, reach = centres[:, None] - other_centres, (sizes[:, None] + other_sizes) / 2
    return np.asarray((abs(apart.real) < reach.real) & (abs(apart.imag) < reach.imag))


def _point(text: str) -> Point:
    return complex(*map(float, text.split(",")[-2:]))


def _attributes(edge: Edge) -> dict[str, Any]:
    # An action's dot stays close to its state.
    attributes: dict[str, Any] = {} if edge.is_arrow else {"dir": "none", "weight": 8}
    if edge.lines:
        size = extent(edge.lines) + 12
        room = f'FIXEDSIZE="TRUE" WIDTH="{size.real:.0f}" HEIGHT="{size.imag:.0f}"'
        attributes["label"] = f"<<TABLE {room}><TR><TD></TD></TR></TABLE>>"
    return attributes
