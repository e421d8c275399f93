"""A model plots as `draw` pictures it."""

from mdpdsl.model.model import Model
from mdpdsl.pictures import drawing
from mdpdsl.pictures.plots.style import Axes


def draw(model: Model, axes: Axes) -> Axes:
    return drawing.draw(model).plot(axes)
