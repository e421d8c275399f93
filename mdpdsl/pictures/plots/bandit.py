"""Reward, optimal pulls and regret against the step, with a line for each strategy."""

import numpy as np

from mdpdsl.learning.bandits.results import BanditResult
from mdpdsl.pictures.plots.curves import caption, curve, kept_panels, next_style
from mdpdsl.pictures.scene.style import Axes, plain, resize


def draw(result: BanditResult, axes: Axes) -> None:
    resize(axes, 8.5, 8)
    titles = (f"mean {result.model.reward_word}", "% optimal pulls", "total regret")
    rooms, steps = kept_panels(axes, 3, stacked=True), np.arange(1, result.steps + 1)
    for one in result.strategies.values():
        style = next_style(axes)
        bands = (one.reward, one.optimal.times(100), one.regret)
        for room, band in zip(rooms, bands, strict=False):
            curve(room, steps, band, label=plain(one.name), **style)
    for room, title in zip(rooms, titles, strict=False):
        room.set_ylabel(title)
        room.tick_params(labelbottom=room is rooms[-1])
    if len(rooms) > 1:
        rooms[1].set_ylim(0, 100)
    rooms[-1].set_xlabel("step")
    for room in rooms:
        room.legend(frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
    axes.set_title(caption(result.model, result.runs))
