"""A mean over runs as a line, with its confidence band."""

from typing import Any

import numpy as np

from mdpdsl.arithmetic import Array
from mdpdsl.learning.tallies import Band
from mdpdsl.output.plots.style import Axes

MOST_POINTS = 1000


def curve(axes: Axes, places: Array, band: Band, **style: Any) -> None:
    """A long curve is averaged over stretches, and so are its margins, which leaves them wide."""
    firsts = np.arange(0, len(places), max(1, -(-len(places) // MOST_POINTS)))
    sizes = np.diff(firsts, append=len(places))
    places, mean, margin = (np.add.reduceat(each, firsts) / sizes for each in (places, *band))
    (line,) = axes.plot(places, mean, linewidth=1.1, marker="o" * (len(places) == 1), **style)
    if not np.isnan(margin).any():
        shade = {"color": line.get_color(), "alpha": 0.2, "linewidth": 0}
        axes.fill_between(places, mean - margin, mean + margin, **shade)
