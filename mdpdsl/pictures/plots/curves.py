"""A mean over runs as a line, with its confidence band."""

from pathlib import PurePath
from typing import Any

import numpy as np

from mdpdsl.learning.statistics import Band
from mdpdsl.model.arithmetic import Array
from mdpdsl.model.model import Model
from mdpdsl.pictures.scene.style import Axes, plain
from mdpdsl.report.wording import counted

MAX_POINTS = 1000


def curve(axes: Axes, places: Array, band: Band[Array], **style: Any) -> None:
    """A long curve is averaged over windows, and so are its margins, which leaves them wide."""
    firsts = np.arange(0, len(places), max(1, -(-len(places) // MAX_POINTS)))
    sizes = np.diff(firsts, append=len(places))
    places, mean, margin = (np.add.reduceat(each, firsts) / sizes for each in (places, *band))
    (line,) = axes.plot(places, mean, linewidth=1.1, marker="o" * (len(places) == 1), **style)
    axes.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1, nbins=6)
    if not np.isnan(margin).any():
        shade = {"color": line.get_color(), "alpha": 0.2, "linewidth": 0}
        axes.fill_between(places, mean - margin, mean + margin, **shade)


def caption(model: Model, runs: int) -> str:
    bands = ", with 95% bands" * (runs > 1)
    return f"{plain(PurePath(model.name).stem)}: {counted(runs, 'run')}{bands}"


def legend_below(axes: Axes) -> None:
    """Under the x label, where it hides no curve."""
    axes.legend(frameon=False, ncols=2, loc="upper center", bbox_to_anchor=(0.5, -0.15))
