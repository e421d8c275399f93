"""Lay out a graph from left to right, or downwards, with Graphviz's `dot`."""

from typing import Any

import numpy as np

from mdpdsl.model.arithmetic import Array
from mdpdsl.pictures.drawing.graphs import Edge, Graph
from mdpdsl.pictures.drawing.layout.faults import overlap, sampled
from mdpdsl.pictures.drawing.layout.nodes import ARROWHEAD, Layout, sizes_of
from mdpdsl.pictures.drawing.scene import POINTS_AN_INCH, Curve, Point, Text, extent
from mdpdsl.runtime.extras import require

MAX_SPOTS = 48


def lay_out(graph: Graph, upright: bool = False) -> Layout:
    sizes = sizes_of(graph.nodes)
    layout = require("pygraphviz", "plot").AGraph(directed=True, strict=False)
    layout.graph_attr.update(rankdir="TB" if upright else "LR", nodesep=0.4, ranksep=0.35)
    layout.node_attr.update(label="", fixedsize=True)
    layout.edge_attr.update(arrowsize=ARROWHEAD / 10)
    for name, size in sizes.items():
        layout.add_node(name, width=size.real / POINTS_AN_INCH, height=size.imag / POINTS_AN_INCH)
    for key, edge in enumerate(graph.edges):
        layout.add_edge(edge.tail, edge.head, str(key), **_attributes(edge))
    layout.layout("dot")

    places = {name: point(layout.get_node(name).attr["pos"]) for name in sizes}
    placed = [layout.get_edge(e.tail, e.head, str(key)).attr for key, e in enumerate(graph.edges)]
    curves = [_curve(edge, each["pos"]) for edge, each in zip(graph.edges, placed, strict=True)]
    samples = [sampled(curve, 24) for curve in curves]
    boxes = [(places[name], size + ARROWHEAD * (2 + 2j)) for name, size in sizes.items()]
    texts = []
    for index, edge in enumerate(graph.edges):
        if edge.lines:
            text = Text(point(placed[index]["lp"]), edge.lines)
            texts.append(text if edge.tail == edge.head else _threaded(text, index, samples, boxes))
            boxes.append((texts[-1].centre, texts[-1].size))
    return Layout(places, curves, texts)


def _curve(edge: Edge, spline: str) -> Curve:
    points = [point(text) for text in spline.split()]
    tip = points.pop(0) if spline.startswith("e,") else None
    return Curve(points, tip, edge.colour, edge.weight)


def _threaded(
    text: Text, index: int, samples: list[Array], boxes: list[tuple[Point, Point]]
) -> Text:
    """Between two edges a label could be either's. Move it to a clear stretch of its own."""
    text = text._replace(backed=True)
    spots = samples[index][np.argsort(abs(samples[index] - text.centre))[:MAX_SPOTS]]
    others = np.concatenate([spots[:0], *samples[:index], *samples[index + 1 :]])
    room = np.full(len(spots), text.size)
    hides_box = overlap(spots, room, *np.array(boxes).T).any(axis=1)
    hides_edge = overlap(spots, room, others, np.full(len(others), 4 + 4j)).any(axis=1)
    return text._replace(centre=complex(spots[np.argmin(2 * hides_box + hides_edge)]))


def point(text: str) -> Point:
    return complex(*map(float, text.split(",")[-2:]))


def _attributes(edge: Edge) -> dict[str, Any]:
    # An action's dot stays close to its state.
    attributes: dict[str, Any] = {} if edge.is_arrow else {"dir": "none", "weight": 8}
    if edge.lines:
        size = extent(edge.lines) + 12
        room = f'FIXEDSIZE="TRUE" WIDTH="{size.real:.0f}" HEIGHT="{size.imag:.0f}"'
        attributes["label"] = f"<<TABLE {room}><TR><TD></TD></TR></TABLE>>"
    return attributes
