"""Results as Matplotlib plots. The module named by a result's `view` has `draw(result, axes)`."""

import warnings
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from io import BytesIO
from typing import Any

from mdpdsl.errors import MdpError
from mdpdsl.extras import require
from mdpdsl.output import files
from mdpdsl.output.plots.style import OURS, SIZE, Axes, tidy

FORMATS = ("png", "svg", "pdf")
DOTS_AN_INCH = 160
# With no date and no random names in it, the same plot is the same file.
NO_DATE: dict[str, Any] = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}
SETTINGS = {"svg.hashsalt": OURS, "text.usetex": False, "text.parse_math": True}


def plot(result: Any, axes: Axes = None) -> Axes:
    """Draw a result on the axes, or on new ones from pyplot, and return them."""
    module = f"{__name__}.{result.view}"
    if not find_spec(module):
        raise MdpError(
            f"a {result.view} has no plot",
            hint="models have one, as do solve, evaluate, formula, trace, learn, bandit and sweep",
        )
    pyplot = require("matplotlib.pyplot" if axes is None else "matplotlib", "plot")
    draw = import_module(module).draw
    if axes is not None:
        return draw(result, axes)
    figure = pyplot.figure()
    try:
        return draw(result, _axes_on(figure))
    except MdpError:
        pyplot.close(figure)
        raise


def saver(path: files.PathLike, model_path: files.PathLike | None) -> Callable[[Any], None]:
    """Check now that a plot can be saved, and return the function that saves one."""
    format = files.format_of(path, FORMATS)
    files.check_destination(path, model_path)
    require("matplotlib", "plot")

    def save(result: Any) -> None:
        files.write_whole(path, image(lambda axes: plot(result, axes), format), model_path)

    return save


def image(draw: Callable[[Axes], object], format: str) -> bytes:
    """The file of what is drawn. This leaves pyplot out, and so needs no display."""
    content = BytesIO()
    with require("matplotlib", "plot").rc_context(SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = require("matplotlib.figure", "plot").Figure()
        draw(_axes_on(figure))
        figure.savefig(
            content, format=format, dpi=DOTS_AN_INCH, bbox_inches="tight", metadata=NO_DATE[format]
        )
    return content.getvalue()


def _axes_on(figure: Any) -> Axes:
    figure.set(gid=OURS, layout_engine="constrained", size_inches=SIZE)
    return tidy(figure.add_subplot())
