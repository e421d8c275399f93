"""Pictures of a model, with or without its solution.

A graph (`graphs`) is laid out (`layout`) as a `scene` of plain shapes, as is a grid (`grids`).
A scene is painted by Matplotlib (`canvas`) or written as `tikz`; a graph is also written as `dot`.
"""

from mdpdsl.pictures.drawing.picture import Picture
from mdpdsl.pictures.drawing.planning import draw

__all__ = ["Picture", "draw"]
