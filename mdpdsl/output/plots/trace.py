"""Each state's value from step to step, and for discounted sweeps the change beside its bound."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mdpdsl.model import Model
from mdpdsl.output.plots.style import GREY, INK, Axes, line_style, panels, plain, resize
from mdpdsl.output.views.trace import method_name
from mdpdsl.symbolic.tracing import Trace

MOST_LINES = 12
MOST_MARKERS = 40


def plot_states(axes: Axes, model: Model, curve: Callable[[int], Any], **style: Any) -> None:
    """A line for each state, or for some that are evenly spread. `curve` gives its x and y."""
    live = np.flatnonzero(~model.is_terminal)
    shown = live[np.linspace(0, len(live) - 1, min(MOST_LINES, len(live))).round().astype(int)]
    for index, state in enumerate(shown.tolist()):
        axes.plot(*curve(state), label=plain(model.states[state]), **style, **line_style(index))
    some = f"{len(shown)} of {len(live):,} states" if len(shown) < len(live) else None
    axes.legend(title=some, frameon=False, loc="upper left", bbox_to_anchor=(1, 1))


def draw(result: Trace, axes: Axes) -> Axes:
    model, values = result.model, result.values.astype(float)
    steps = np.arange(len(values))
    marker = "o" if len(steps) <= MOST_MARKERS else ""
    has_bound = result.bounds(1) is not None and bool(result.rounds[1].change)
    axes, *below = panels(axes, 1 + has_bound, stacked=True)
    plot_states(axes, model, lambda state: (steps, values[:, state]), marker=marker, ms=3)
    axes.set(title=method_name(result), ylabel="value" if result.rounds[0].bias is None else "gain")
    for lower in below:
        resize(axes, 7, 6)
        changes = [float(each.change) or np.nan for each in result.rounds[1:]]
        bounds = [float(pair[0]) or np.nan for step in steps if (pair := result.bounds(int(step)))]
        lower.semilogy(steps[1:], bounds, "--", color=GREY, label="contraction bound")
        lower.semilogy(steps[1:], changes, marker=marker, ms=3, color=INK, label="largest change")
        lower.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
        lower.set_ylabel("change")
    last = [axes, *below][-1]
    last.set_xlabel("policy" if result.method == "pi" else "sweep")
    last.xaxis.get_major_locator().set_params(integer=True)
    return axes
