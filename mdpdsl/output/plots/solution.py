"""A solution: a grid as a heat map, and any other model as value and policy plots."""

from mdpdsl.output import drawing
from mdpdsl.output.drawing.grids import MOST_PANELS, panel_count
from mdpdsl.output.plots.style import Axes
from mdpdsl.results import Solution


def draw(solution: Solution, axes: Axes) -> Axes:
    kind = "grid" if 0 < panel_count(solution.model) <= MOST_PANELS else "values"
    return drawing.draw(solution, kind=kind).plot(axes)
