"""The fewest steps between states. A graph is `Rows`, whose probabilities are not looked at."""

from dataclasses import replace

import numpy as np

from mdpdsl.model.arithmetic import Array
from mdpdsl.model.transitions import Rows


def distances(graph: Rows, marked: Array, backwards: bool = False) -> Array:
    """The steps from the marked nodes to each node or, `backwards`, to them. Inf for no path."""
    from scipy.sparse.csgraph import dijkstra

    edges = replace(graph, probability=np.ones(len(graph.indices))).matrix(len(graph))
    edges = edges.T if backwards else edges
    return np.asarray(
        dijkstra(edges, indices=np.flatnonzero(marked), unweighted=True, min_only=True)
    )
