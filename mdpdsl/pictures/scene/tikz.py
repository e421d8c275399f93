"""A scene as TikZ source, which needs no library and which pdflatex compiles."""

from collections.abc import Iterator

from mdpdsl.pictures.scene import shapes
from mdpdsl.pictures.scene.shapes import Point, Scene
from mdpdsl.report.writers.latex import inline, wrapped
from mdpdsl.runtime.errors import MdpError

LARGEST_SIDE = 14_000
"""In points. TeX cannot count much further, nor PDF readers show more."""
ON_A_SLIDE = r"\ifdefined\frametitle"
FIT = rf"""{ON_A_SLIDE} \sbox0{{\resizebox{{\linewidth}}{{!}}{{\usebox0}}}}\dimen0=.78\textheight
\else \dimen0=.9\textheight \fi
\ifdim\wd0>\linewidth \sbox0{{\resizebox{{\linewidth}}{{!}}{{\usebox0}}}}\fi
\ifdim\ht0>\dimen0 \edef\room{{\the\dimen0}}\sbox0{{\resizebox{{!}}{{\room}}{{\usebox0}}}}\fi"""
"""Box 0 fills a Beamer slide, under its title. On a page it only shrinks, if it must."""


def document(scene: Scene) -> str:
    """A whole document, on a page of the picture's own size."""
    low, high = shapes.corners(scene)
    size = high - low
    page = f"paperwidth={size.real + 2:.0f}pt, paperheight={size.imag + 2:.0f}pt, margin=0pt"
    body = f"\\pagestyle{{empty}}\\noindent\n{_picture(scene)}"
    return wrapped(body, "amsmath,tikz", page) + "\n"


def fragment(scene: Scene, for_a_page: Scene | None = None) -> str:
    """A picture to paste. If a page needs another layout than a slide, TeX chooses."""
    box = f"\\sbox0{{%\n{_picture(scene)}}}"
    if for_a_page is not None:
        box = f"{ON_A_SLIDE}\n{box}\n\\else\n\\sbox0{{%\n{_picture(for_a_page)}}}\n\\fi"
    return wrapped(f"\\par{{\\centering\n{box}\n{FIT}\n\\usebox0\\par}}", "amsmath,tikz", "") + "\n"


def _picture(scene: Scene) -> str:
    low, high = shapes.corners(scene)
    size = high - low
    if max(size.real, size.imag) > LARGEST_SIDE or any(isinstance(s, shapes.Raster) for s in scene):
        raise MdpError("this picture is too large for TikZ", hint="draw it to a .pdf instead")
    colours: dict[str, str] = {}
    commands = [command for shape in scene for command in _commands(shape, colours)]
    lines = [
        r"\begin{tikzpicture}[x=1pt, y=1pt, line cap=round, >=latex, inner sep=0pt]",
        *(rf"  \definecolor{{{name}}}{{HTML}}{{{code[1:]}}}" for code, name in colours.items()),
        rf"  \useasboundingbox {_at(low)} rectangle {_at(high)};",
        *(f"  {command}" for command in commands),
        r"\end{tikzpicture}",
    ]
    return "\n".join(lines)


def _commands(shape: shapes.Shape, colours: dict[str, str]) -> Iterator[str]:
    def named(code: str | None) -> str:
        return colours.setdefault(code, f"mdp{len(colours) + 1}") if code else "none"

    def pen(stroke: str, weight: float) -> str:
        return f"{named(stroke)}, line width={weight:.2g}pt"

    match shape:
        case shapes.Oval() | shapes.Box() | shapes.Polygon():
            look = f"{pen(shape.stroke, shape.weight)}, fill={named(shape.fill)}"
            yield rf"\draw[{look}] {_outline(shape)};"
        case shapes.Curve(points, tip, colour, weight):
            path = _at(points[0]) + "".join(_piece(*piece) for piece in shape.pieces())
            arrow, head = ("", "") if tip is None else (", ->", f" -- {_at(tip)}")
            yield rf"\draw[{pen(colour, weight)}{arrow}] {path}{head};"
        case shapes.Text(font=font):
            if shape.backed:
                yield from _commands(shape.backing, colours)
            style = rf"anchor=base, font=\fontsize{{{font:.3g}}}{{{font:.3g}}}\selectfont"
            for place, line in shape.placed():
                text = inline(line.parts)
                yield rf"\node[{named(line.colour)}, {style}] at {_at(place)} {{{text}}};"


def _outline(shape: shapes.Outline | shapes.Polygon) -> str:
    if isinstance(shape, shapes.Polygon):
        return " -- ".join([*map(_at, shape.points), "cycle"])
    half = shape.size / 2
    if isinstance(shape, shapes.Oval):
        return f"{_at(shape.centre)} ellipse ({half.real:.1f} and {half.imag:.1f})"
    return f"{_at(shape.centre - half)} rectangle {_at(shape.centre + half)}"


def _piece(start: Point, first: Point, second: Point, end: Point) -> str:
    if (start, second) == (first, end):
        return f" -- {_at(end)}"
    return f" .. controls {_at(first)} and {_at(second)} .. {_at(end)}"


def _at(point: Point) -> str:
    return f"({point.real:.1f}, {point.imag:.1f})"
