"""A chain: its distribution step by step, or else its first-passage times, or its long run."""

import numpy as np

from mdpdsl.analysis.chain import Chain
from mdpdsl.model.arithmetic import Array, Indices
from mdpdsl.model.states import States
from mdpdsl.pictures.scene import scales
from mdpdsl.pictures.scene.scales import Scale
from mdpdsl.pictures.scene.style import (
    MAX_LINES,
    Axes,
    legend_beside,
    line_style,
    plain,
    plot_states,
)
from mdpdsl.report.columns import Column
from mdpdsl.report.document import Options
from mdpdsl.report.views.chain import distributions, listed, unit
from mdpdsl.report.wording import under

MAX_BARS = 40
MAX_VECTOR_POINTS = 5000


def draw(chain: Chain, axes: Axes, options: Options) -> None:
    names, items = listed(chain, options)
    axes.set_title(plain(f"the chain{under(chain.policy_name)}"))
    if chain.each_step is not None:
        _steps(chain.each_step, names, items, axes)
    elif chain.passage_time is not None and chain.groups is None:
        _shares([Column("first passage", chain.passage_time)], names, items, axes)
        axes.set_ylabel(f"mean {unit(chain)}, where that is finite")
    else:
        _shares(distributions(chain), names, items, axes)
        axes.set_ylabel("probability")


def _scale(names: States, items: Array) -> Scale:
    """The one variable that varies, or else the states in their order."""
    if items.max() < names.combinations:
        varying = scales.varying(names, items)
        if len(varying) == 1:
            return varying[0]
    return Scale("state", np.arange(len(items)), names.labels(items))


def _steps(shares: Array, names: States, items: Indices, axes: Axes) -> None:
    axes.set_xlabel("step")
    axes.xaxis.get_major_locator().set_params(integer=True)
    if len(items) <= MAX_LINES:
        marker = "." if len(shares) <= MAX_BARS else ""
        plot_states(axes, names, items, lambda s: [shares[:, s].astype(float)], marker=marker)
        axes.set(ylabel="probability", ylim=(0, None))
        return
    scale = _scale(names, items)
    cells = shares.T[items[np.argsort(scale.level)]].astype(float)
    # The start often holds all of the probability, which would leave the later steps pale.
    top = cells[:, len(shares) // 10 + (len(shares) > 1) :].max() or None
    image = axes.imshow(cells, origin="lower", aspect="auto", cmap="Blues", vmin=0, vmax=top)
    extend = "max" if top and cells.max() > top else "neither"
    axes.figure.colorbar(image, ax=axes, label="probability", extend=extend)
    axes.grid(False)
    scale.label(axes.yaxis, by_level=True)


def _shares(columns: list[Column], names: States, items: Array, axes: Axes) -> None:
    scale = _scale(names, items)
    x = scale.places[scale.level]
    for index, column in enumerate(columns):
        y = column.values[items].astype(float)
        look = {"label": column.key, "color": line_style(index)["color"]}
        y[np.isinf(y)] = np.nan
        if len(items) <= MAX_BARS:
            width = 0.8 * min(np.diff(np.sort(x)), default=1) / len(columns)
            axes.bar(x + (index - (len(columns) - 1) / 2) * width, y, width, **look)
        else:
            axes.plot(x, y, ".", markersize=3, rasterized=len(x) > MAX_VECTOR_POINTS, **look)
    scale.label(axes.xaxis)
    if scale.numbers is None and max(map(len, scale.names[:MAX_BARS])) > 6:
        axes.tick_params(axis="x", labelrotation=90)
    axes.set_ylim(bottom=0)
    legend_beside(axes)
