"""Each state's value from step to step, and for discounted sweeps the change beside its bound."""

import numpy as np

from mdpdsl.output.plots.style import GREY, INK, Axes, line_style, panels, plain, resize
from mdpdsl.output.views.trace import method_name
from mdpdsl.symbolic.tracing import Trace

MOST_LINES = 8
MOST_MARKERS = 40


def draw(result: Trace, axes: Axes) -> Axes:
    model, values = result.model, result.values.astype(float)
    steps = np.arange(len(values))
    marker = "o" if len(steps) <= MOST_MARKERS else ""
    live = np.flatnonzero(~model.is_terminal)
    shown = live[np.unique(np.linspace(0, len(live) - 1, min(MOST_LINES, len(live))).astype(int))]
    has_bound = result.bounds(1) is not None and bool(result.rounds[1].change)
    axes, *below = panels(axes, 1 + has_bound, stacked=True)
    for index, state in enumerate(shown.tolist()):
        name = plain(model.states[state])
        axes.plot(steps, values[:, state], marker=marker, ms=3, label=name, **line_style(index))
    some = f"{len(shown)} of {len(live):,} states" if len(shown) < len(live) else None
    if len(shown):
        axes.legend(title=some, frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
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
