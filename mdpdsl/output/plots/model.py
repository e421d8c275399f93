"""A model plots as `draw` pictures it."""

from mdpdsl.model import Model
from mdpdsl.output import drawing
from mdpdsl.output.plots.style import Axes


def draw(model: Model, axes: Axes) -> Axes:
    return drawing.draw(model).plot(axes)
