"""A picture as plain shapes, for Matplotlib or TikZ to paint. Units are points, and y is up."""

from collections.abc import Iterator, Sequence
from math import ceil
from typing import NamedTuple

import numpy as np

from mdpdsl.model.arithmetic import Array, Doubles
from mdpdsl.pictures.scene.labels import Label, words
from mdpdsl.pictures.scene.style import GREY, INK, NARROW

Point = complex
"""x + yj, so that points add, scale and turn by plain arithmetic."""

WHITE = "#FFFFFF"
FONT, SMALL_FONT, LEADING = 12.0, 10.0, 1.25
POINTS_AN_INCH = 72
MARGIN = 6.0
NARROWEST_CAPTION = 300.0
SLIDE = 16 / 9


class Outline(NamedTuple):
    centre: Point
    size: Point
    fill: str | None
    stroke: str = INK
    weight: float = 1.2


class Oval(Outline): ...


class Box(Outline): ...


class Polygon(NamedTuple):
    points: Sequence[Point]
    fill: str | None
    stroke: str = INK
    weight: float = 1.2


class Raster(NamedTuple):
    """Rows, from the top, of red, green and blue shares."""

    centre: Point
    size: Point
    pixels: Doubles


class Curve(NamedTuple):
    """A start and three points for each cubic piece, and then the tip of any arrowhead."""

    points: Sequence[Point]
    tip: Point | None
    colour: str = INK
    weight: float = 1.0

    def pieces(self) -> list[Sequence[Point]]:
        return [self.points[start : start + 4] for start in range(0, len(self.points) - 1, 3)]

    def at(self, t: Doubles) -> Array:
        """The points that are these shares of the way along each piece in turn."""
        u = 1 - t
        return np.ravel(
            [u**3 * a + 3 * t * u * (u * b + t * c) + t**3 * d for a, b, c, d in self.pieces()]
        )


class Text(NamedTuple):
    centre: Point
    lines: Sequence[Label]
    font: float = SMALL_FONT
    backed: bool = False
    """Whether it hides the lines that pass behind it."""

    @property
    def size(self) -> Point:
        return extent(self.lines, self.font) + 3 * self.backed

    @property
    def backing(self) -> Box:
        return Box(self.centre, self.size, WHITE, WHITE, 0)

    def placed(self) -> Iterator[tuple[Point, Label]]:
        """Each line, with the middle of its baseline."""
        for index, line in enumerate(self.lines):
            height = ((len(self.lines) - 1) / 2 - index) * LEADING - 0.35
            yield self.centre + 1j * height * self.font, line


Shape = Oval | Box | Polygon | Raster | Curve | Text
Scene = Sequence[Shape]
"""Later shapes cover earlier ones."""


def extent(lines: Sequence[Label], font: float = SMALL_FONT) -> Point:
    return complex(max((line.ems for line in lines), default=0), len(lines) * LEADING) * font


def line(start: Point, end: Point, colour: str = INK, weight: float = 1, head: float = 0) -> Curve:
    """A straight line, whose last `head` points are an arrowhead."""
    base = end - head * (end - start) / abs(end - start)
    return Curve([start, start, base, base], end if head else None, colour, weight)


def corners(scene: Scene) -> tuple[Point, Point]:
    """The lower left and upper right of a frame round everything."""
    points: list[Point] = []
    for shape in scene:
        if isinstance(shape, Curve):
            middles = ((a + 3 * b + 3 * c + d) / 8 for a, b, c, d in shape.pieces())
            points += [*shape.points[::3], *middles]
        elif isinstance(shape, Polygon):
            points += shape.points
        else:
            points += [shape.centre - shape.size / 2, shape.centre + shape.size / 2]
    xs, ys = [point.real for point in points], [point.imag for point in points]
    margin = complex(MARGIN, MARGIN)
    return complex(min(xs), min(ys)) - margin, complex(max(xs), max(ys)) + margin


def fitted(centre: Point, lines: Sequence[Label], font: float, room: float) -> Text:
    """Text in this font, or in a smaller one if it would be wider than the room."""
    return Text(centre, lines, min(font, room / (extent(lines, 1).real or 1)))


def moved(shape: Shape, by: Point) -> Shape:
    if isinstance(shape, Curve) and shape.tip is not None:
        shape = shape._replace(tip=shape.tip + by)
    if isinstance(shape, Curve | Polygon):
        return shape._replace(points=[point + by for point in shape.points])
    return shape._replace(centre=shape.centre + by)


def tiled(scenes: Sequence[Scene], gap: float) -> Scene:
    """Scenes with one origin, in the rows and columns that would be largest on a slide."""
    low, high = corners([shape for scene in scenes for shape in scene])
    pitch, count = high - low + complex(gap, gap), len(scenes)
    aspect = 0.5 if NARROW.get() else SLIDE
    across = min(
        range(1, count + 1),
        key=lambda n: max(n * pitch.real / aspect, ceil(count / n) * pitch.imag),
    )
    return [
        moved(shape, complex(index % across * pitch.real, -(index // across) * pitch.imag))
        for index, scene in enumerate(scenes)
        for shape in scene
    ]


def captioned(scene: Scene, phrases: Sequence[str], font: float = SMALL_FONT) -> Scene:
    """Put a key under the scene, in as many lines as its width needs."""
    low, high = corners(scene)
    room = max((high - low).real, NARROWEST_CAPTION)
    lines: list[str] = []
    for phrase in phrases:
        if lines and words(longer := f"{lines[-1]}  ·  {phrase}").ems * font <= room:
            lines[-1] = longer
        else:
            lines.append(phrase)
    labels = [words(text, GREY) for text in lines]
    centre = complex((low + high).real / 2, low.imag - MARGIN - extent(labels, font).imag / 2)
    return [*scene, Text(centre, labels, font)]
