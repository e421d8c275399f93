"""Paint a scene on Matplotlib axes."""

from typing import Any

from matplotlib import patches, text
from matplotlib.path import Path

from mdpdsl.pictures.scene import shapes
from mdpdsl.pictures.scene.shapes import POINTS_AN_INCH, WHITE, Point, Scene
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


def paint(scene: Scene, axes: Axes) -> Axes:
    for order, shape in enumerate(scene):
        for artist in _artists(shape, axes):
            artist.set(zorder=order, in_layout=False, clip_on=False)
    low, high = shapes.corners(scene)
    axes.set(xlim=(low.real, high.real), ylim=(low.imag, high.imag), aspect="equal")
    axes.set_axis_off()
    size = (high - low) / POINTS_AN_INCH
    resize(axes, *_pair(size * min(1, LONGEST_SIDE / max(size.real, size.imag))), keeps_shape=True)
    return axes


def _artists(shape: shapes.Shape, axes: Axes) -> list[Any]:
    match shape:
        case shapes.Oval(centre, size, fill, stroke, weight):
            outline = patches.Ellipse(_pair(centre), size.real, size.imag)
            return [_add(axes, outline, fill, stroke, weight)]
        case shapes.Box(centre, size, fill, stroke, weight):
            box = patches.Rectangle(_pair(centre - size / 2), size.real, size.imag)
            return [_add(axes, box, fill, stroke, weight)]
        case shapes.Polygon(points, fill, stroke, weight):
            return [_add(axes, patches.Polygon(list(map(_pair, points))), fill, stroke, weight)]
        case shapes.Raster(centre, size, pixels):
            low, high = centre - size / 2, centre + size / 2
            return [axes.imshow(pixels, extent=(low.real, high.real, low.imag, high.imag))]
        case shapes.Curve(points, tip, colour, weight):
            codes = [Path.MOVETO, *[Path.CURVE4] * (len(points) - 1)]
            path = patches.PathPatch(Path(list(map(_pair, points)), codes), capstyle="round")
            artists = [_add(axes, path, None, colour, weight)]
            if tip is not None:
                base, wing = points[-1], (tip - points[-1]) * 0.38j
                head = patches.Polygon(list(map(_pair, (tip, base + wing, base - wing))))
                artists.append(_add(axes, head, colour, colour, 0.5))
            return artists
        case shapes.Text(centre, _, font, backed):
            artists = (
                _artists(shapes.Box(centre, shape.size, WHITE, WHITE, 0), axes) if backed else []
            )
            for place, line in shape.placed():
                label = ScaledText(*_pair(place), plain(line.text), color=line.colour, ha="center")
                label.font = font
                artists.append(axes.add_artist(label))
            return artists


def _add(axes: Axes, patch: Any, fill: str | None, stroke: str, weight: float) -> Any:
    patch.set(facecolor=fill or "none", edgecolor=stroke, linewidth=weight)
    return axes.add_artist(patch)


def _pair(point: Point) -> tuple[float, float]:
    return point.real, point.imag
