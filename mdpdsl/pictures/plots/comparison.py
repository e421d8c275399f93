"""Several policies: a bar for each, and a line at the optimum."""

import numpy as np

from mdpdsl.analysis.comparison import PolicyComparison
from mdpdsl.pictures import overlays
from mdpdsl.pictures.plots.values import bars
from mdpdsl.pictures.scene.style import COLOURS, Axes, legend_beside, plain, resize
from mdpdsl.report.wording import value_name


def draw(result: PolicyComparison, axes: Axes) -> None:
    values = [each.from_the_start for each in result.policies.values()]
    bars(axes, list(result.policies), values, COLOURS[0])
    axes.set_xlabel(f"{value_name(result.model)} from the start")
    axes.set_title(plain(", ".join(overlays.setting(result.model, None))))
    axes.margins(x=0.14)
    if result.optimum and np.isfinite(best := float(result.optimum.start_value)):
        axes.axvline(best, color=COLOURS[1], linestyle="--", label="optimum")
        legend_beside(axes)
    resize(axes, 7, max(2.4, 1.2 + 0.4 * len(values)))
