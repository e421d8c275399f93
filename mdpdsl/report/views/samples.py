"""What the views of `simulate`, `learn` and `bandit` share."""

from collections.abc import Mapping, Sequence
from math import floor, isnan, log10
from typing import Any

import numpy as np

from mdpdsl.learning.results import Estimates
from mdpdsl.learning.statistics import Band
from mdpdsl.model.arithmetic import Array
from mdpdsl.model.model import Model
from mdpdsl.report.document import Cell, Figure, Table
from mdpdsl.report.figures import figure, in_full, json_numbers

Columns = dict[str, Sequence[Cell]]


def table(columns: Mapping[str, Sequence[Cell]], left_out: int = 0) -> Table:
    return Table(list(columns), list(columns.values()), left_out)


def estimate(band: Band[Any]) -> list[Cell]:
    """Mean ± margin, to the margin's second digit."""
    if isnan(band.margin) or band.margin <= 1e-12 * abs(band.mean):
        return [figure(float(band.mean))]
    mean = round(float(band.mean), 1 - floor(log10(band.margin))) + 0.0
    return [figure(mean, significant=15), " ± ", figure(float(band.margin), significant=2)]


def margin_figures(margin: Array) -> list[Cell]:
    """Runs that are all alike give no interval."""
    return [figure(each, significant=2) if each > 0 else "" for each in margin.tolist()]


def wholes(numbers: Array) -> list[Figure]:
    return [Figure(number) for number in numbers.tolist()]


def or_none(number: float | None) -> Any:
    """For JSON, which has neither NaN nor infinity."""
    return None if number is None or isnan(number) else json_numbers(np.array([float(number)]))[0]


def margins(band: Band[Any]) -> list[float] | None:
    return None if np.isnan(band.margin).any() else json_numbers(band.margin)


def margin_cells(margin: Array) -> Sequence[Cell]:
    return [""] * len(margin) if np.isnan(margin).any() else in_full(margin)


def gain_word(model: Model, otherwise: str) -> str:
    return "cost" if model.minimise else otherwise


def named_policy(name: str | None) -> str:
    return "the given policy" if name == "given" else f"the policy {name}"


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
    columns: Columns = {"step": wholes(times + 1)} if model.criterion.horizon else {}
    columns["state"] = model.states.labels(places if predicts else model.state_of[places])
    if not predicts:
        columns["action"] = [model.action(choice) for choice in places.tolist()]
    return columns


def state_records(result: Estimates) -> list[dict[str, Any]]:
    model, records = result.model, []
    for index, (state, value) in enumerate(zip(model.states, result.values.tolist(), strict=True)):
        record: dict[str, Any] = {"state": state, "value": or_none(value)}
        if result.policy is not None:
            record["policy"] = {str(action): p for action, p in result.policy.at(index).items()}
        if not result.learner.predicts:
            record["actions"] = list(record["policy"])
            record["q"] = by_action(model, index, result.estimates)
        records.append(record)
    return records


def by_action(model: Model, state: int, numbers: Array) -> dict[str, Any]:
    choices = model.choices(state)
    amounts = json_numbers(numbers[choices.start : choices.stop])
    return {str(model.action(c)): amount for c, amount in zip(choices, amounts, strict=True)}
