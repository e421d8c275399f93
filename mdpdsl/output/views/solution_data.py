"""The result of `solve` or `evaluate`, as JSON and CSV."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from mdpdsl.arithmetic import Array, objects
from mdpdsl.model import Model
from mdpdsl.output.document import Cell, Figure, Options, Table
from mdpdsl.output.figures import in_full, json_number, json_numbers
from mdpdsl.results import Solution


def record(result: Solution, options: Options) -> dict[str, Any]:
    model = result.model
    labels = list(model.states)
    data: dict[str, Any] = {
        "criterion": result.criterion,
        "objective": "cost" if model.minimise else "reward",
        "method": result.method,
        "error_bound": result.error_bound,
        "start_value": json_number(result.start_value),
        "start": "given" if model.start_is_given else "uniform",
        "states": _states(result, labels, options),
    }
    if result.temperature is not None:
        data["temperature"] = result.temperature
    if result.endless is not None:
        data["never_ends"] = model.states.labels(np.flatnonzero(result.endless))
    for key, amounts in (("measures", result.measures), ("shadow_prices", result.shadow_prices)):
        if amounts:
            data[key] = {name: json_number(a) if a == a else None for name, a in amounts.items()}
    if result.backwards and not options.first_step:
        steps = enumerate(result.steps, 1)
        data["steps"] = [{"step": n, "states": _states(step, labels, options)} for n, step in steps]
    return data


def _names(model: Model, choices: Array) -> list[str]:
    return list(objects(model.actions)[model.action_of[choices]])


def _by_state(model: Model, choices: Array, items: list[Any]) -> list[list[Any]]:
    """Split a list that goes with these choices."""
    start = np.searchsorted(choices, model.first_choice).tolist()
    return [items[low:high] for low, high in pairwise(start)]


def _by_action(model: Model, choices: Array, numbers: Array) -> list[dict[str, Any]]:
    pairs = list(zip(_names(model, choices), json_numbers(numbers), strict=True))
    return list(map(dict, _by_state(model, choices, pairs)))


def _best_actions(result: Solution) -> list[list[str]]:
    best = np.flatnonzero(result.backup.is_best)
    return _by_state(result.model, best, _names(result.model, best))


def _of_choices(result: Solution, options: Options) -> dict[str, Array]:
    numbers = {"q": result.backup.q, "advantage": result.backup.advantage} if options.q else {}
    return numbers if result.occupancy is None else numbers | {"occupancy": result.occupancy}


def _states(result: Solution, labels: list[str], options: Options) -> list[dict[str, Any]]:
    model = result.model
    columns: dict[str, list[Any]] = {"state": labels, "value": json_numbers(result.values)}
    if result.bias is not None:
        columns["bias"] = json_numbers(result.bias)
    if result.evaluated is None:
        columns["actions"] = _best_actions(result)
    columns["policy"] = _by_action(model, result.policy.choices, result.policy.shares)
    for key, numbers in _of_choices(result, options).items():
        columns[key] = _by_action(model, np.arange(len(numbers)), numbers)
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def sheet(result: Solution, options: Options) -> Table:
    """A row for each state; with Q-values or occupancies, for each choice; and for each step."""
    if result.backwards is None or options.first_step:
        columns = _columns(result, options)
    else:
        steps = [_columns(step, options) for step in result.steps]
        numbers = [Figure(n) for n, step in enumerate(steps, 1) for _ in step["state"]]
        columns = {"step": numbers} | {key: [c for s in steps for c in s[key]] for key in steps[0]}
    return Table(list(columns), list(columns.values()))


def _columns(result: Solution, options: Options) -> dict[str, Sequence[Cell]]:
    model, policy = result.model, result.policy
    columns: dict[str, Sequence[Cell]] = {
        "state": list(model.states),
        "value": in_full(result.values),
    }
    if result.bias is not None:
        columns["bias"] = in_full(result.bias)
    if of_choices := _of_choices(result, options):
        return _by_choice(model, columns, {"probability": policy.weights} | of_choices)
    taken = _names(model, policy.choices)
    if not policy.is_deterministic:
        taken = [f"{a} prob {p}" for a, p in zip(taken, in_full(policy.shares), strict=True)]
    columns["policy"] = list(map(" | ".join, _by_state(model, policy.choices, taken)))
    if result.evaluated is None:
        columns["actions"] = list(map(" | ".join, _best_actions(result)))
    return columns


def _by_choice(
    model: Model, of_states: dict[str, Sequence[Cell]], of_choices: dict[str, Array]
) -> dict[str, Sequence[Cell]]:
    """A terminal state keeps one row, without an action."""
    repeats = np.maximum(1, np.diff(model.first_choice))
    columns = {key: list(np.repeat(objects(cells), repeats)) for key, cells in of_states.items()}
    cells: dict[str, Sequence[Cell]] = {"action": _names(model, np.arange(len(model.action_of)))}
    cells |= {key: in_full(numbers) for key, numbers in of_choices.items()}
    gaps = model.first_choice[:-1][model.is_terminal]
    return {**columns, **{key: list(np.insert(objects(c), gaps, "")) for key, c in cells.items()}}
