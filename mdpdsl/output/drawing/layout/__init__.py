"""Give a graph's nodes and edges their places.

Graphviz sees only the sizes of labels, and so needs neither fonts nor the user's text.
"""

from mdpdsl.output.drawing.graphs import Graph
from mdpdsl.output.drawing.layout import ranks, springs
from mdpdsl.output.drawing.layout.faults import untidiness
from mdpdsl.output.drawing.layout.nodes import Layout

MOST_EDGES_ON_SPRINGS = 80
LIKING_FOR_SPRINGS = 2.0


def best_layout(graph: Graph) -> Layout:
    """Springs give the round shapes of a textbook. Ranks always work, even where springs tangle."""
    ranked = ranks.lay_out(graph)
    if len(graph.edges) > MOST_EDGES_ON_SPRINGS:
        return ranked
    sprung = min(springs.layouts(graph), key=untidiness, default=ranked)
    return sprung if untidiness(sprung) <= untidiness(ranked) + LIKING_FOR_SPRINGS else ranked
