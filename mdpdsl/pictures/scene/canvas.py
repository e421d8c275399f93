"""Paint a scene on Matplotlib axes."""

from collections.abc import Iterator
from typing import Any

from matplotlib import patches, text
from matplotlib.path import Path

from mdpdsl.pictures.scene import shapes
from mdpdsl.pictures.scene.shapes import POINTS_AN_INCH, Point, Scene
from mdpdsl.pictures.scene.style import Axes, plain, resize

LONGEST_SIDE = 40.0
"""Of a figure, in inches. A larger scene is scaled down."""


class ScaledText(text.Text):
    """Text that keeps its size beside the shapes, whatever the size of the axes."""

    font = 0.0

    def draw(self, renderer: Any) -> None:
        left, right = self.get_transform().transform([(0, 0), (1, 0)])[:, 0]
        self.set_fontsize(self.font * abs(right - left) / renderer.points_to_pixels(1))
        super().draw(renderer)


def paint(scene: Scene, axes: Axes) -> None:
    for order, shape in enumerate(scene):
        for artist in _artists(shape, axes):
            artist.set(zorder=order, in_layout=False, clip_on=False)
    low, high = shapes.corners(scene)
    axes.set(xlim=(low.real, high.real), ylim=(low.imag, high.imag), aspect="equal")
    axes.set_axis_off()
    size = (high - low) / POINTS_AN_INCH
    resize(axes, *_pair(size * min(1, LONGEST_SIDE / max(size.real, size.imag))), keeps_shape=True)


def _artists(shape: shapes.Shape, axes: Axes) -> Iterator[Any]:
    match shape:
        case shapes.Oval(centre, size, fill, stroke, weight):
            yield _add(axes, patches.Ellipse(_pair(centre), *_pair(size)), fill, stroke, weight)
        case shapes.Box(centre, size, fill, stroke, weight):
            box = patches.Rectangle(_pair(centre - size / 2), *_pair(size))
            yield _add(axes, box, fill, stroke, weight)
        case shapes.Polygon(points, fill, stroke, weight):
            yield _add(axes, patches.Polygon(list(map(_pair, points))), fill, stroke, weight)
        case shapes.Raster(centre, size, pixels):
            low, high = centre - size / 2, centre + size / 2
            yield axes.imshow(pixels, extent=(low.real, high.real, low.imag, high.imag))
        case shapes.Curve(points, tip, colour, weight):
            codes = [Path.MOVETO, *[Path.CURVE4] * (len(points) - 1)]
            path = patches.PathPatch(Path(list(map(_pair, points)), codes), capstyle="round")
            yield _add(axes, path, None, colour, weight)
            if tip is not None:
                base, wing = points[-1], (tip - points[-1]) * 0.38j
                head = shapes.Polygon([tip, base + wing, base - wing], colour, colour, 0.5)
                yield from _artists(head, axes)
        case shapes.Text():
            if shape.backed:
                yield from _artists(shape.backing, axes)
            for place, line in shape.placed():
                label = ScaledText(*_pair(place), plain(line.text), color=line.colour, ha="center")
                label.font = shape.font
                yield axes.add_artist(label)


def _add(axes: Axes, patch: Any, fill: str | None, stroke: str, weight: float) -> Any:
    patch.set(facecolor=fill or "none", edgecolor=stroke, linewidth=weight)
    return axes.add_artist(patch)


def _pair(point: Point) -> tuple[float, float]:
    return point.real, point.imag
