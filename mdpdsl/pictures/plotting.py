"""`plot`: from a result to the module of `plots` that draws it."""

from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from inspect import signature
from typing import TYPE_CHECKING, cast

from mdpdsl.model.model import Model
from mdpdsl.pictures.api import draw
from mdpdsl.pictures.diagrams import grids
from mdpdsl.pictures.scene import images
from mdpdsl.pictures.scene.style import Axes
from mdpdsl.report import files
from mdpdsl.report.document import Options, with_digits
from mdpdsl.runtime.errors import MdpError
from mdpdsl.runtime.extras import require
from mdpdsl.runtime.options import Option
from mdpdsl.runtime.showing import Showable
from mdpdsl.solvers.results import Solution

if TYPE_CHECKING:
    from mdpdsl.analysis.trace import Trace


def plot(result: Showable, axes: Axes, options: Options) -> Axes:
    """Plot a model or a result. `Showable.plot` has the details."""
    with with_digits(options.digits):
        return _plot(result, axes, options)


def _plot(result: Showable, axes: Axes, options: Options) -> Axes:
    is_whole = options.where is None and not options.over
    if len(options.frames) and result.view != "trace":
        raise MdpError(f"only the plot of a trace takes {Option.FRAMES}")
    if is_whole and isinstance(result, Model):
        return draw(result).plot(axes)
    if is_whole and isinstance(result, Solution) and grids.fits(result.model):
        return draw(result, kind="grid").plot(axes)
    if options.over and not isinstance(result, Solution):
        raise MdpError(f"only the plots of solve and evaluate take {Option.AXES}")
    # A plot's module brings in Matplotlib, and perhaps SymPy or Numba, so it is loaded on demand.
    name = f"mdpdsl.pictures.plots.{'values' if isinstance(result, Solution) else result.view}"
    if not find_spec(name):
        raise MdpError(
            f"a {result.view} has no plot{'' if is_whole else ' of some of its states'}",
            hint="models have one, as do solve, evaluate, chain, formula, trace, learn, "
            "approximate, bandit and sweep",
        )

    def on(axes: Axes) -> None:
        drawing = import_module(name).draw
        if "options" in signature(drawing).parameters:
            drawing(result, axes, options)
        elif is_whole:
            drawing(result, axes)
        else:
            raise MdpError(f"this plot does not take {Option.WHERE}")

    return images.on_axes(on, axes)


def saver(path: files.PathLike) -> Callable[[Showable, Options], None]:
    """Check now that a plot can be saved, and return the function that saves one."""
    format = files.format_of(path, images.FORMATS)
    files.check_destination(path)
    require("matplotlib", "plot")

    def save(result: Showable, options: Options) -> None:
        pages: Sequence[images.Drawing] = []
        if format == "pdf" and result.view == "trace":
            from mdpdsl.pictures.plots import frames  # It imports Matplotlib.

            pages = frames.pages(cast("Trace", result), options)
        pages = pages or [partial(plot, result, options=options)]
        files.write_whole(path, images.image(format, *pages))

    return save
