"""Learners side by side: a curve for each, or each curve's mean against a setting."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from mdpdsl.learning.results import Learners, Learning
from mdpdsl.learning.statistics import Band
from mdpdsl.pictures.plots.curves import caption, ceiling, curve, next_style, without_outliers
from mdpdsl.pictures.plots.learning import chosen_curve, fit_scale
from mdpdsl.pictures.scene.style import Axes, legend_beside, plain, resize
from mdpdsl.report.views.learners import curve_of, has_one_model, shared_settings
from mdpdsl.report.views.samples import run_length


def draw(result: Learners, axes: Axes) -> None:
    resize(axes, 8.5, 4.6)
    first = next(iter(result.learners.values()))
    if result.against:
        _against(result, result.against, axes)
        has_weights = any(each.linear for each in result.learners.values())
        if has_weights and curve_of(first).kind == "error":
            top = ceiling(axes)
            axes.set_ylim(axes.get_ylim() if top is None else (0, top))
        else:
            without_outliers(axes)
        length = run_length(first).partition(" of ")[2]
        axes.set(xlabel=result.against, ylabel=f"{curve_of(first).quantity}, mean over {length}")
    else:
        for name, each in result.learners.items():
            chosen_curve(each, axes, label=plain(name), **next_style(axes))
        fit_scale(first if has_one_model(result) else replace(first, comparison=None), axes)
    legend_beside(axes)
    lines = [plain(shared_settings(result)), caption(result.model, first.runs)]
    axes.set_title("\n".join(filter(None, lines)), loc="left")


def _against(result: Learners, setting: str, axes: Axes) -> None:
    """A learner that has no use for the setting is a level line."""
    lines: dict[str, list[Learning]] = defaultdict(list)
    for each in result.learners.values():
        own = each.learner.settings
        others = (name for name in result.varied if name != setting and name in own)
        lines[each.learner.name(others)].append(each)
    for name, points in lines.items():
        style = {"label": plain(name), **next_style(axes)}
        if setting not in points[0].learner.settings:
            axes.axhline(curve_of(points[0]).overall.mean, linewidth=1.1, **style)
            continue
        points.sort(key=lambda each: each.learner.settings[setting])
        places = np.array([float(each.learner.settings[setting]) for each in points])
        band = Band(*np.array([curve_of(each).overall for each in points]).T)
        curve(axes, places, band, marker=".", **style)
