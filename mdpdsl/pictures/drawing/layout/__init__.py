"""Give a graph's nodes and edges their places.

Graphviz sees only the sizes of labels, and so needs neither fonts nor the user's text.
"""

from mdpdsl.pictures.drawing.graphs import Graph
from mdpdsl.pictures.drawing.layout import ranks, springs
from mdpdsl.pictures.drawing.layout.faults import untidiness
from mdpdsl.pictures.drawing.layout.nodes import Layout
from mdpdsl.pictures.drawing.scene import Scene, corners

MAX_EDGES_ON_SPRINGS = 80
LIKING_FOR_SPRINGS = 2.0
PAGE_WIDTH, PAGE_HEIGHT = 345, 495
"""The room for a picture in a LaTeX article, in points."""
TOO_SMALL = 0.7


def best_layout(graph: Graph, upright: bool = False) -> Layout:
    """Springs give the round shapes of a textbook. Ranks always work, even where springs tangle."""
    ranked = ranks.lay_out(graph, upright)
    if len(graph.edges) > MAX_EDGES_ON_SPRINGS:
        return ranked
    sprung = min(springs.layouts(graph, upright), key=untidiness, default=ranked)
    return sprung if untidiness(sprung) <= untidiness(ranked) + LIKING_FOR_SPRINGS else ranked


def page_scene(graph: Graph) -> Scene:
    """Stand a wide graph upright, if shrinking it to a page would make it hard to read."""
    level = best_layout(graph).scene(graph)
    if _scale_on_a_page(level) >= TOO_SMALL:
        return level
    return max(level, best_layout(graph, upright=True).scene(graph), key=_scale_on_a_page)


def _scale_on_a_page(scene: Scene) -> float:
    low, high = corners(scene)
    return min(PAGE_WIDTH / (high - low).real, PAGE_HEIGHT / (high - low).imag)
