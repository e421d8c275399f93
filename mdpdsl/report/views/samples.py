"""What the views of `simulate`, `learn` and `bandit` share."""

from math import floor, isnan, log10
from typing import Any

import numpy as np

from mdpdsl.learning.results import Estimates
from mdpdsl.learning.statistics import Band
from mdpdsl.model.arithmetic import Array
from mdpdsl.report.document import Cell, Columns
from mdpdsl.report.figures import by_action, figure, figures, json_number, json_numbers


def estimate(band: Band[Any]) -> list[Cell]:
    """Mean ± margin, to the margin's second digit."""
    if isnan(band.margin) or band.margin <= 1e-12 * abs(band.mean):
        return [figure(float(band.mean))]
    mean = round(float(band.mean), 1 - floor(log10(band.margin))) + 0.0
    return [figure(mean, significant=15), " ± ", figure(float(band.margin), significant=2)]


def margin_figures(margin: Array) -> list[Cell]:
    """Runs that are all alike give no interval."""
    return [figure(each, significant=2) if each > 0 else "" for each in margin.tolist()]


def margins(band: Band[Any]) -> list[float] | None:
    return None if np.isnan(band.margin).any() else json_numbers(band.margin)


def described(result: Estimates) -> str:
    """The algorithm and its settings."""
    settings = [
        name.replace("_", " ") + ("" if value is True else f" {value}".removesuffix(".0"))
        for name, value in result.learner.settings.items()
    ]
    return result.learner.algorithm + f" ({', '.join(settings)})" * bool(settings)


def entry_columns(result: Estimates, entries: Array) -> Columns:
    """The state, and unless the estimates are of V the action, of some of the estimates."""
    model, predicts = result.model, result.learner.predicts
    times, places = np.divmod(entries, len(model.states if predicts else model.action_of))
    columns: Columns = {"step": figures(times + 1)} if model.criterion.horizon else {}
    columns["state"] = model.states.labels(places if predicts else model.state_of[places])
    if not predicts:
        columns["action"] = [model.action(choice) for choice in places.tolist()]
    return columns


def state_records(result: Estimates) -> list[dict[str, Any]]:
    model, records = result.model, []
    for index, (state, value) in enumerate(zip(model.states, result.values.tolist(), strict=True)):
        record: dict[str, Any] = {"state": state, "value": json_number(value)}
        if result.policy is not None:
            record["policy"] = {str(action): p for action, p in result.policy.at(index).items()}
        if not result.learner.predicts:
            record["actions"] = list(record["policy"])
            record["q"] = by_action(model, index, result.estimates)
        records.append(record)
    return records
