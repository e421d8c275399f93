"""A sweep: the start value and each measure, against the parameter with the most values."""

from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from mdpdsl.analysis.sweep import Sweep
from mdpdsl.analysis.sweep_runs import Run
from mdpdsl.model.arithmetic import Doubles, Indices
from mdpdsl.pictures.plots import draws
from mdpdsl.pictures.plots.curves import without_outliers
from mdpdsl.pictures.scene.style import (
    GREY,
    INK,
    SIZE,
    Axes,
    legend_beside,
    line_style,
    panels,
    plain,
    resize,
)
from mdpdsl.report.views.sweep_points import is_number, quantity, written
from mdpdsl.runtime.errors import MdpError
from mdpdsl.runtime.options import Option

MAX_LINES = 16
MAX_MEASURES = 5
MAX_DOTS = 60
POLICY = "(policy)"
RING = {"marker": "o", "markersize": 9, "fillstyle": "none", "linestyle": "none"}
CROSS = {"marker": "x", "linestyle": "none", "clip_on": False, "in_layout": False}


def draw(sweep: Sweep, axes: Axes) -> None:
    vary = dict(_axis(sweep, names) for names in sweep.axes)
    if sweep.draws:
        _of_draws(sweep, vary, axes)
        return
    across = max(reversed(vary), key=lambda name: len(vary[name]))
    vary |= {POLICY: sweep.policies} if sweep.compares else {}
    names = list(vary)
    shape = [len(values) for values in vary.values()]
    lines = np.moveaxis(np.arange(len(sweep.runs)).reshape(shape), names.index(across), -1)
    lines = lines.reshape(-1, len(vary[across]))
    if len(lines) > MAX_LINES:
        hint = f"give the other parameters fewer values, or plot from {Option.FORMAT:csv}"
        raise MdpError(f"the plot would have {len(lines):,} lines, over {MAX_LINES}", hint=hint)
    measures = sweep.measure_names[:MAX_MEASURES]
    resize(axes, SIZE[0], SIZE[1] + 1.2 * len(measures))
    rooms = panels(axes, 1 + len(measures), stacked=True)
    x = _positions(vary[across], rooms[-1])
    order = np.argsort(x, kind="stable")
    others = [_settings(name, vary[name]) for name in names if name != across]
    for room, measure in zip(rooms, [None, *measures], strict=False):
        for index, (line, settings) in enumerate(zip(lines, product(*others), strict=True)):
            runs = [sweep.runs[run] for run in line[order]]
            style = line_style(index) | {"label": plain(", ".join(settings))}
            _curve(room, x[order], runs, measure, style, set(line.tolist()))
        without_outliers(room)
        room.set_ylabel(plain(measure or quantity(sweep)))
        room.tick_params(labelbottom=room is rooms[-1])
    rooms[-1].set_xlabel(plain(across))
    policy = f", policy {sweep.policy}" if sweep.policy else ""
    axes.set_title(plain(Path(sweep.name).stem + policy))
    _legend(sweep, lines, axes)


def _of_draws(sweep: Sweep, vary: Mapping[str, Sequence[Any]], axes: Axes) -> None:
    if len(vary) > 1 or not sweep.summary:
        why = "varies more than one parameter" if sweep.summary else "has no draw with an answer"
        raise MdpError(f"this sweep {why}, so it has no plot", hint=f"use {Option.FORMAT:csv}")
    if vary:
        ((name, values),) = vary.items()
        axes.set_xlabel(plain(name))
        draws.along(sweep, _positions(values, axes), axes)
    else:
        draws.distributions(sweep, axes)


def _axis(sweep: Sweep, names: Sequence[str]) -> tuple[str, Sequence[Any]]:
    """Its title and values. The rows of a table of points go by their names, or their numbers."""
    labels = [name for name in names if name not in sweep.own_names]
    if labels or len(names) == 1:
        name = (labels or names)[0]
        return sweep.own_names.get(name, name), sweep.vary[name]
    return "row of the table", range(1, len(sweep.vary[names[0]]) + 1)


def _settings(name: str, values: Sequence[Any]) -> list[str]:
    return [value if name == POLICY else f"{name} = {written(value)}" for value in values]


def _positions(values: Sequence[Any], axes: Axes) -> Doubles:
    if not all(map(is_number, values)):
        axes.set_xticks(range(len(values)), [plain(written(value)) for value in values])
        return np.arange(len(values), dtype=float)
    if all(value % 1 == 0 for value in values):
        axes.xaxis.get_major_locator().set_params(integer=True)
    return np.array(values, float)


def _curve(
    axes: Axes, x: Doubles, runs: list[Run], measure: str | None, style: Any, line: set[int]
) -> None:
    """A failed point leaves a gap, and a cross on the axis; so does an infinite one."""
    amounts = [run.measures.get(measure) if measure else run.start_value for run in runs]
    y = np.array([np.nan if amount is None else float(amount) for amount in amounts])
    axes.plot(x, y, marker="." if len(x) <= MAX_DOTS else "", **style)
    changed = np.array([_changes_along(run, line) for run in runs])
    axes.plot(x[changed], y[changed], color=style["color"], **RING)
    lost = x[~np.isfinite(y)]
    axes.plot(lost, 0 * lost, color=style["color"], transform=axes.get_xaxis_transform(), **CROSS)


def _changes_along(run: Run, line: set[int]) -> bool:
    return run.changed_states > 0 and run.compared_with in line


def _legend(sweep: Sweep, lines: Indices, axes: Axes) -> None:
    if any(_changes_along(sweep.runs[run], set(line)) for line in lines.tolist() for run in line):
        axes.plot([], [], color=INK, label="the policy changes", **RING)
    if not np.isfinite(sweep.start_values).all():
        axes.plot([], [], color=GREY, label="no finite answer", **CROSS)
    if axes.get_legend_handles_labels()[0]:
        legend_beside(axes)
