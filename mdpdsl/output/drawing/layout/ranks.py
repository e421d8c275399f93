"""Lay out a graph from left to right, with Graphviz's `dot`."""

from typing import Any

from mdpdsl.extras import require
from mdpdsl.output.drawing.graphs import Edge, Graph
from mdpdsl.output.drawing.layout.faults import sampled
from mdpdsl.output.drawing.layout.nodes import ARROWHEAD, Layout, sizes_of
from mdpdsl.output.drawing.scene import POINTS_AN_INCH, Curve, Point, Text, extent


def lay_out(graph: Graph) -> Layout:
    sizes = sizes_of(graph.nodes)
    layout = require("pygraphviz", "plot").AGraph(directed=True, strict=False)
    layout.graph_attr.update(rankdir="LR", nodesep=0.32, ranksep=0.35)
    layout.node_attr.update(label="", fixedsize=True)
    layout.edge_attr.update(arrowsize=ARROWHEAD / 10)
    for name, size in sizes.items():
        layout.add_node(name, width=size.real / POINTS_AN_INCH, height=size.imag / POINTS_AN_INCH)
    for key, edge in enumerate(graph.edges):
        layout.add_edge(edge.tail, edge.head, str(key), **_attributes(edge))
    layout.layout("dot")

    curves, texts = [], []
    for key, edge in enumerate(graph.edges):
        placed = layout.get_edge(edge.tail, edge.head, str(key)).attr
        points = [point(text) for text in placed["pos"].split()]
        tip = points.pop(0) if placed["pos"].startswith("e,") else None
        curves.append(Curve(points, tip, edge.colour, edge.weight))
        if edge.lines:
            # Between two edges a label could belong to either, so it moves on to its own.
            beside, along = point(placed["lp"]), sampled(curves[-1], 24)
            nearest = complex(along[abs(along - beside).argmin()])
            is_loop = edge.tail == edge.head
            texts.append(Text(beside if is_loop else nearest, edge.lines, backed=not is_loop))
    return Layout({name: point(layout.get_node(name).attr["pos"]) for name in sizes}, curves, texts)


def point(text: str) -> Point:
    return complex(*map(float, text.split(",")[-2:]))


def _attributes(edge: Edge) -> dict[str, Any]:
    # An action's dot stays close to its state.
    attributes: dict[str, Any] = {} if edge.is_arrow else {"dir": "none", "weight": 8}
    if edge.lines:
        size = extent(edge.lines) + 8
        room = f'FIXEDSIZE="TRUE" WIDTH="{size.real:.0f}" HEIGHT="{size.imag:.0f}"'
        attributes["label"] = f"<<TABLE {room}><TR><TD></TD></TR></TABLE>>"
    return attributes
