"""A solution: a grid as a heat map, and any other model as value and policy plots."""

from mdpdsl.pictures import drawing
from mdpdsl.pictures.drawing.grids import MAX_PANELS, panel_count
from mdpdsl.pictures.plots.style import Axes
from mdpdsl.solvers.results import Solution


def draw(solution: Solution, axes: Axes) -> Axes:
    kind = "grid" if 0 < panel_count(solution.model) <= MAX_PANELS else "values"
    return drawing.draw(solution, kind=kind).plot(axes)
