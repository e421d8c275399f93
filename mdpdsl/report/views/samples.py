"""What the views of `simulate`, `learn` and `bandit` share."""

from math import floor, isnan, log10
from typing import Any

import numpy as np

from mdpdsl.learning.results import Estimates, Learning
from mdpdsl.learning.simulator import first_pairs, models_of
from mdpdsl.learning.statistics import Band
from mdpdsl.model.arithmetic import Doubles, Indices
from mdpdsl.report.columns import Column, by_action, state_column
from mdpdsl.report.document import Cell, Figure
from mdpdsl.report.figures import SIGNIFICANT, figure, json_number, json_numbers
from mdpdsl.report.wording import counted

DIGITS = 4
"""Learned values and sampled quantiles seldom deserve more."""
HUGE = 1e6
"""So wide a margin is written with a power of ten."""


def estimate(band: Band[Any], significant: int = SIGNIFICANT) -> list[Cell]:
    """Mean ± margin, to the margin's second digit."""
    if isnan(band.margin) or band.margin <= 1e-12 * abs(band.mean):
        return [figure(float(band.mean), 0, significant)]
    mean = round(float(band.mean), 1 - floor(log10(band.margin))) + 0.0
    if band.margin >= HUGE:
        return [Figure(np.format_float_scientific(mean, trim="-")), " ± ", _margin(band.margin)]
    return [figure(mean, significant=15), " ± ", _margin(band.margin)]


def _margin(margin: float) -> Figure:
    return figure(float(margin), significant=2) if margin < HUGE else Figure(f"{margin:.1e}")


def band_columns(
    title: str, bands: list[Band[float]], runs: int, significant: int, margin_title: str = "±"
) -> list[Column]:
    """For people: the means, and of several runs the margins. Runs that are all alike give none."""
    written = [estimate(band, significant) for band in bands]
    means = Column(title, [parts[0] for parts in written])
    margins = Column(margin_title, [parts[2] if parts[1:] else "" for parts in written])
    return [means, margins] if runs > 1 else [means]


def margin_column(margins: Doubles) -> Column:
    """For people. Runs that are all alike give no interval."""
    return Column("±", margins, written=lambda x: _margin(x) if x > 0 else "")


def margins(band: Band[Any]) -> list[float] | None:
    return None if np.isnan(band.margin).any() else json_numbers(band.margin)


def run_length(result: Learning) -> str:
    return f"{counted(result.runs, 'run')} of {counted(result.budget.size, result.budget.unit)}"


def mean_loss(result: Learning) -> Cell:
    """Of the runs whose own policies were evaluated."""
    losses = result.comparison.run_losses if result.comparison else []
    return figure(sum(losses) / len(losses), significant=3) if losses else "unknown"


def curve_record(result: Learning) -> dict[str, Any] | None:
    if not (curve := result.curve):
        return None
    return {
        "quantity": curve.quantity,
        f"after_{result.budget.unit}s": curve.places.tolist(),
        "means": json_numbers(curve.points.mean),
        "margins": json_numbers(curve.points.margin),
        "overall": json_number(curve.overall.mean),
        "overall_margin": json_number(curve.overall.margin),
        "late": json_number(curve.late.mean),
        "late_margin": json_number(curve.late.margin),
    }


def entry_columns(result: Estimates, entries: Indices) -> list[Column]:
    """The state, and unless the estimates are of V the action, of some of the estimates."""
    model, predicts = result.model, result.learner.predicts
    if predicts:
        times, states = np.divmod(entries, len(model.states))
    else:
        models = models_of(model)
        first = first_pairs(models)
        times = np.searchsorted(first, entries, side="right") - 1
        choices = (entries - first[times]).tolist()
        pairs = list(zip([models[time] for time in times.tolist()], choices, strict=True))
        states = np.array([then.state_of[choice] for then, choice in pairs], int)
    columns = [Column("step", times + 1)] if model.criterion.horizon else []
    columns.append(state_column(model.states, states))
    if not predicts:
        columns.append(Column("action", [then.action(choice) for then, choice in pairs]))
    return columns


def state_columns(result: Estimates) -> list[Column]:
    """For JSON: what was learned of each state."""
    model, states = result.model, np.arange(len(result.model.states))
    columns = [state_column(model.states, states), Column("value", result.values)]
    if result.policy is not None:
        rows = map(result.policy.at, states.tolist())
        taken = [{action: json_number(p) for action, p in row.items()} for row in rows]
        columns.append(Column("policy", taken))
    if not result.learner.predicts:
        columns.append(Column("actions", list(map(list, taken))))
        columns.append(Column("q", by_action(model, result.estimates)))
    return columns
