"""The result of `solve` or `evaluate`, as JSON and CSV."""

from collections.abc import Callable, Sequence
from itertools import compress, pairwise
from numbers import Real
from typing import Any

import numpy as np

from mdpdsl.model.arithmetic import Array, objects
from mdpdsl.model.model import Model
from mdpdsl.model.policy import Policy
from mdpdsl.model.states import label_of
from mdpdsl.model.transitions import offsets
from mdpdsl.report.document import Cell, Figure, Options, Table
from mdpdsl.report.figures import in_full, json_number, json_numbers, records
from mdpdsl.solvers.results import Solution


def record(result: Solution, options: Options) -> dict[str, Any]:
    model = result.model
    labels = list(model.states)
    data: dict[str, Any] = {
        "criterion": result.criterion,
        "objective": "cost" if model.minimise else "reward",
        "method": result.method,
        "error_bound": result.error_bound,
        "start_value": json_number(result.start_value),
        "start_bound": result.start_bound,
        "start": "given" if model.start_is_given else "uniform",
        "states": _states(result, labels, options),
    }
    if result.policy.undefined is not None:
        data["no_value"] = model.states.labels(np.flatnonzero(result.policy.undefined))
    if result.temperature is not None:
        data["temperature"] = result.temperature
    if result.endless is not None:
        data["never_ends"] = model.states.labels(np.flatnonzero(result.endless))
    for key in ("measures", "measure_bounds", "shadow_prices", "shadow_price_bounds"):
        if amounts := getattr(result, key):
            data[key] = {name: json_number(amount) for name, amount in amounts.items()}
    if ranges := result.shadow_price_ranges:
        data["shadow_price_ranges"] = {
            name: list(map(json_number, ranges[name])) for name in ranges
        }
    if result.is_borderline:
        data["borderline"] = True
    if result.program:
        data["program"] = result.program._asdict()
    if result.backwards and not options.first_step:
        steps = enumerate(result.steps, 1)
        data["steps"] = [{"step": n, "states": _states(step, labels, options)} for n, step in steps]
    return data


def _names(model: Model, choices: Array) -> list[str]:
    return objects(model.actions)[model.action_of[choices]].tolist()  # type: ignore[no-any-return]


def _by_state(model: Model, choices: Array, items: list[Any]) -> list[list[Any]]:
    """Split a list that goes with these choices."""
    start = np.searchsorted(choices, model.first_choice).tolist()
    return [items[low:high] for low, high in pairwise(start)]


def _by_action(model: Model, choices: Array, numbers: Array) -> list[dict[str, Any]]:
    pairs = list(zip(_names(model, choices), json_numbers(numbers), strict=True))
    return list(map(dict, _by_state(model, choices, pairs)))


def _for_each_state(model: Model, choices: Array, form: Callable[[list[str]], Any]) -> list[Any]:
    """`form` of the actions of each state's choices. Most have one, and share the result."""
    counts = np.bincount(model.state_of[choices], minlength=len(model.states))
    start, is_single = offsets(counts), counts == 1
    formed = np.empty(len(counts), object)
    singles = objects(form([action]) for action in model.actions)
    formed[is_single] = singles[model.action_of[choices[start[:-1][is_single]]]]
    names = _names(model, choices[np.repeat(~is_single, counts)])
    bounds = pairwise(offsets(counts[~is_single]).tolist())
    formed[~is_single] = objects(form(names[low:high]) for low, high in bounds)
    return formed.tolist()


def _best_actions(result: Solution, form: Callable[[list[str]], Any]) -> list[Any]:
    return _for_each_state(result.model, np.flatnonzero(result.backup.is_best), form)


def _of_states(result: Solution) -> dict[str, Array]:
    numbers = {"value": result.values, "bias": result.bias}
    numbers |= {"error_bound": result.bounds, "bias_bound": result.bias_bounds}
    return {key: each for key, each in numbers.items() if each is not None}


def _of_choices(result: Solution, options: Options) -> dict[str, Array]:
    numbers: dict[str, Array | None] = {}
    if options.q:
        q, advantage, _, bounds, advantage_bounds = result.backup
        numbers = {"q": q, "advantage": advantage}
        numbers |= {"q_bound": bounds, "advantage_bound": advantage_bounds}
    numbers |= {"occupancy": result.occupancy, "occupancy_bound": result.occupancy_bounds}
    return {key: each for key, each in numbers.items() if each is not None}


def _states(result: Solution, labels: list[str], options: Options) -> list[dict[str, Any]]:
    model = result.model
    columns: dict[str, list[Any]] = {"state": labels}
    columns |= {key: json_numbers(numbers) for key, numbers in _of_states(result).items()}
    if result.evaluated is None:
        columns["actions"] = _best_actions(result, list)
    policy = result.policy
    if policy.is_deterministic:
        sure = json_number(policy.probabilities.item(0))
        columns["policy"] = _for_each_state(model, policy.choices, lambda a: dict.fromkeys(a, sure))
    else:
        columns["policy"] = _by_action(model, policy.choices, policy.probabilities)
    if result.policy_bounds is not None:
        columns["policy_bound"] = _by_action(
            model, policy.choices, result.policy_bounds[policy.choices]
        )
    for key, numbers in _of_choices(result, options).items():
        columns[key] = _by_action(model, np.arange(len(numbers)), numbers)
    rows = records(columns)
    return rows if policy.undefined is None else list(compress(rows, ~policy.undefined))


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
    columns: dict[str, Sequence[Cell]] = {"state": list(model.states)}
    columns |= {key: in_full(numbers) for key, numbers in _of_states(result).items()}
    if options.q:
        columns = _by_choice(
            result, columns | _variables(model), np.arange(len(model.action_of)), options
        )
    elif result.occupancy is not None:
        columns = _by_choice(result, columns | _variables(model), policy.choices, options)
    else:
        columns["policy"] = _policy_cells(policy)
        if policy.undefined is not None:
            columns["policy"] = np.where(policy.undefined, "", objects(columns["policy"])).tolist()
        if result.evaluated is None:
            columns["actions"] = _best_actions(result, " | ".join)
        columns |= _variables(model)
    # The bounds come last, so that each other column keeps its place whether or not they apply.
    last = [key for key in columns if key.endswith("_bound") and not key.startswith("state.")]
    return {key: columns[key] for key in sorted(columns, key=last.__contains__)}


def _variables(model: Model) -> dict[str, Sequence[Cell]]:
    """A column for each variable, to sort and filter by."""
    columns: dict[str, Sequence[Cell]] = {}
    for name, values, position in model.states.variables if len(model.states.variables) > 1 else ():
        used, codes = np.unique(position, return_inverse=True)
        kinds = ((Figure if isinstance(values[i], Real) else str, values[i]) for i in used.tolist())
        cells = objects(kind(label_of(value)) for kind, value in kinds)
        columns[f"state.{name}"] = cells[codes].tolist() + [""] * len(model.states.named)
    return columns


def _policy_cells(policy: Policy) -> list[str]:
    if policy.is_deterministic:
        return _for_each_state(policy.model, policy.choices, "".join)
    pairs = zip(_names(policy.model, policy.choices), in_full(policy.probabilities), strict=True)
    taken = [f"{action} prob {share}" for action, share in pairs]
    return list(map(" | ".join, _by_state(policy.model, policy.choices, taken)))


def _by_choice(
    result: Solution, of_states: dict[str, Sequence[Cell]], choices: Array, options: Options
) -> dict[str, Sequence[Cell]]:
    """A terminal state keeps one row, without an action."""
    model = result.model
    start = np.searchsorted(choices, model.first_choice)
    repeats, gaps = np.maximum(1, np.diff(start)), start[:-1][model.is_terminal]
    columns = {key: np.repeat(objects(cells), repeats).tolist() for key, cells in of_states.items()}
    cells: dict[str, Sequence[Cell]] = {"action": _names(model, choices)}
    weights, undefined = result.policy.weights, result.policy.undefined
    if undefined is not None:
        weights[undefined[model.state_of]] = np.nan
    of_choices = {"probability": weights} | _of_choices(result, options)
    cells |= {key: in_full(numbers[choices]) for key, numbers in of_choices.items()}
    return columns | {key: np.insert(objects(c), gaps, "").tolist() for key, c in cells.items()}
