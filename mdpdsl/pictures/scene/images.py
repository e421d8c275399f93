"""Matplotlib figures, on the screen or as files."""

import warnings
from collections.abc import Callable, Sequence
from io import BytesIO
from logging import getLogger
from typing import Any

from mdpdsl.pictures.scene.style import OURS, SIZE, Axes, resize, tidy
from mdpdsl.runtime.errors import MdpError
from mdpdsl.runtime.extras import require

FORMATS = ("png", "svg", "pdf")
DOTS_AN_INCH = 160
# With no date and no random names in it, the same plot is the same file.
NO_DATE: dict[str, Any] = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}
SETTINGS = {"svg.hashsalt": OURS, "text.usetex": False, "text.parse_math": True}
WIDE_FONTS = ("Noto Sans", "Arial Unicode", "Hiragino Sans", "Microsoft YaHei", "Malgun", "Nirmala")

Drawing = Callable[[Axes], object]


def on_axes(draw: Drawing, axes: Axes) -> Axes:
    """Draw on the axes, or if they are None on new ones from pyplot."""
    if axes is not None:
        draw(axes)
        return axes
    pyplot = require("matplotlib.pyplot", "plot")
    figure = pyplot.figure()
    try:
        return on_axes(draw, _axes_on(figure))
    except MdpError:
        pyplot.close(figure)
        raise


def image(format: str, *pages: Drawing) -> bytes:
    """The file of what is drawn. Several drawings are the pages of a PDF.

    This leaves pyplot out, and so needs no display.
    """
    content, lacks_glyphs = _rendered(pages, format, SETTINGS)
    if lacks_glyphs:
        # Try the fonts for other scripts. An SVG can leave the choice to the program that shows it.
        installed = require("matplotlib.font_manager", "plot").get_font_names()
        fonts = ["DejaVu Sans", *(name for name in installed if name.startswith(WIDE_FONTS))]
        wider = SETTINGS | {"font.family": [*fonts, "sans-serif"], "svg.fonttype": "none"}
        content, lacks_glyphs = _rendered(pages, format, wider)
    if lacks_glyphs and format != "svg":
        getLogger("mdpdsl").warning("warning: no font here has every letter; an .svg keeps them")
    return content


def smallest_text(figure: Any) -> float:
    """In points, once the figure is drawn. An exponent is smaller than its font."""
    hidden = {axis for each in figure.axes if not each.axison for axis in (each.xaxis, each.yaxis)}
    unseen = {part for axis in hidden for part in axis.findobj()}
    texts = figure.findobj(require("matplotlib.text", "plot").Text)
    seen = (each for each in texts if each.get_visible() and each.get_text() and each not in unseen)
    return float(
        min((x.get_fontsize() * (0.7 if "^{" in x.get_text() else 1) for x in seen), default=10)
    )


def _rendered(pages: Sequence[Drawing], format: str, settings: Any) -> tuple[bytes, bool]:
    content = BytesIO()
    with (
        require("matplotlib", "plot").rc_context(settings),
        warnings.catch_warnings(record=True) as caught,
    ):
        warnings.simplefilter("always")
        look = {"format": format, "dpi": DOTS_AN_INCH, "bbox_inches": "tight"}
        if format == "pdf":
            book = require("matplotlib.backends.backend_pdf", "plot").PdfPages
            with book(content, metadata=NO_DATE[format]) as pdf:
                for draw in pages:
                    _figure(draw).savefig(pdf, **look)
        else:
            _figure(*pages).savefig(content, metadata=NO_DATE[format], **look)
    return content.getvalue(), any("missing from" in str(each.message) for each in caught)


def _figure(draw: Drawing) -> Any:
    figure = require("matplotlib.figure", "plot").Figure()
    draw(_axes_on(figure))
    return figure


def _axes_on(figure: Any) -> Axes:
    figure.set(gid=OURS, layout_engine="constrained")
    axes = tidy(figure.add_subplot())
    resize(axes, *SIZE)
    return axes
