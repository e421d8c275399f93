"""What all plots share. Importing this module does not import Matplotlib."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from mdpdsl.model.arithmetic import Indices
from mdpdsl.runtime.errors import printable

Axes = Any
"""Matplotlib's axes."""

COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999"]
"""Okabe and Ito's colours, which colour-blind readers can tell apart, with grey for yellow."""
DASHES = ["-", "--", ":", "-."]
INK, GREY, FAINT = "#222222", "#777777", "#E6E6E6"
SIZE = (7.0, 4.4)
"""Of a new figure, in inches."""
NARROW = ContextVar("narrow", default=False)
"""Whether pictures are drawn for a column, such as the live page's, and not for a slide."""
COLUMN = 6.3
"""Its width in inches."""
OURS = "mdpdsl"
"""The mark of a figure that was made for a plot, and not by the caller."""
MAX_LINES = 12


@contextmanager
def in_a_column() -> Iterator[None]:
    token = NARROW.set(True)
    try:
        yield
    finally:
        NARROW.reset(token)


def plain(text: str) -> str:
    """A user's label, which Matplotlib must neither read as a formula nor hide from a legend."""
    text = printable(text).replace("$", r"\$")
    return "\N{ZERO WIDTH SPACE}" + text if text.startswith("_") else text


def line_style(index: int) -> dict[str, str]:
    """The colour and dashes of a plot's line. Dashes change once the colours run out."""
    turn, colour = divmod(index, len(COLOURS))
    return {"color": COLOURS[colour], "linestyle": DASHES[turn % len(DASHES)]}


def tidy(axes: Axes) -> Axes:
    """No box, and a faint grid behind the data."""
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color=FAINT, linewidth=0.7)
    axes.set_axisbelow(True)
    return axes


def legend_beside(axes: Axes, **choices: Any) -> None:
    axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(1.01, 1), **choices)


def plot_states(
    axes: Axes, names: Sequence[str], states: Indices, curve: Callable[[int], Any], **style: Any
) -> list[Any]:
    """A line for each state, or for some that are evenly spread. `curve` gives its x and y."""
    places = np.linspace(0, len(states) - 1, min(MAX_LINES, len(states))).round().astype(int)
    lines = []
    for index, state in enumerate(states[places].tolist()):
        lines += axes.plot(*curve(state), label=plain(names[state]), **style, **line_style(index))
    some = f"{len(lines)} of {len(states):,} states" if len(lines) < len(states) else None
    legend_beside(axes, title=some)
    return lines


def panels(axes: Axes, count: int, stacked: bool = False, shared: bool = True) -> list[Axes]:
    """Share the room of the axes among several, side by side or stacked over a `shared` x axis.

    The first is the given one. Axes that were placed by hand cannot be split, and come back alone.
    """
    room = axes.get_subplotspec()
    if room is None or count == 1:
        return [axes]
    # A figure with no layout engine leaves no room for labels unless it is asked to.
    gap = 0.06 if axes.figure.figure.get_layout_engine() else 0.45
    shape = (count, 1) if stacked else (1, count)
    first, *others = room.subgridspec(*shape, wspace=gap)
    axes.set_subplotspec(first)
    partner = axes if stacked and shared else None
    return [axes, *(tidy(axes.figure.add_subplot(other, sharex=partner)) for other in others)]


def resize(axes: Axes, width: float, height: float, keeps_shape: bool = False) -> None:
    """Give a figure that was made for this plot a size in inches. A caller's figure is kept."""
    if axes.figure.get_gid() == OURS:
        width = min(width, COLUMN) if NARROW.get() and not keeps_shape else width
        axes.figure.set_size_inches(width, height)
