"""A solution for programs: as JSON, and as the rows of a CSV."""

from collections.abc import Callable
from itertools import compress, pairwise
from numbers import Real
from typing import Any

import numpy as np

from mdpdsl.model.arithmetic import Array, objects
from mdpdsl.model.model import Model
from mdpdsl.model.policy import Policy
from mdpdsl.model.states import label_of
from mdpdsl.model.transitions import offsets
from mdpdsl.report.document import (
    Column,
    Figure,
    Labels,
    Options,
    Sheet,
)
from mdpdsl.report.figures import (
    fields,
    json_number,
    json_numbers,
    records,
)
from mdpdsl.report.selection import chosen_states, is_chosen
from mdpdsl.report.views import rules as rules_view
from mdpdsl.report.views.solution.contents import of_choices, of_states, rules_of, tied_measures_of
from mdpdsl.solvers.results import Solution


def record(result: Solution, options: Options) -> dict[str, Any]:
    rules = rules_of(result, Options()) if options.rules else None
    model, result = result.model, rules.solution if rules else result
    labels = Labels(model.states, chosen_states(model, options))
    data: dict[str, Any] = {
        "criterion": result.criterion,
        "objective": "cost" if model.minimise else "reward",
        "method": result.method,
        "iterations": result.iterations,
        "error_bound": result.error_bound,
        "start_value": json_number(result.start_value),
        "start_bound": result.start_bound,
        "start": "given" if model.start_is_given else "uniform",
        "states": _state_records(result, labels, options),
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
    if tied := tied_measures_of(result):
        data["tied_measures"] = tied
    if rules:
        data |= rules_view.record(rules, options)
    if result.is_borderline:
        data["borderline"] = True
    if result.program:
        data["program"] = result.program._asdict()
    if result.backwards and not options.first_step:
        steps = enumerate(result.steps, 1)
        data["steps"] = [
            {"step": n, "states": _state_records(step, labels, options)} for n, step in steps
        ]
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


def _state_records(result: Solution, labels: Labels, options: Options) -> list[dict[str, Any]]:
    model = result.model
    columns: dict[str, list[Any]] = {}
    columns |= {key: json_numbers(numbers) for key, numbers in fields(of_states(result)).items()}
    if result.evaluated is None:
        columns["actions"] = _best_actions(result, list)
    policy = result.policy
    if policy.is_deterministic and len(policy.choices):
        sure = json_number(policy.probabilities.item(0))
        columns["policy"] = _for_each_state(model, policy.choices, lambda a: dict.fromkeys(a, sure))
    else:
        columns["policy"] = _by_action(model, policy.choices, policy.probabilities)
    if result.policy_bounds is not None:
        columns["policy_bound"] = _by_action(
            model, policy.choices, result.policy_bounds[policy.choices]
        )
    for key, numbers in fields(of_choices(result, options)).items():
        columns[key] = _by_action(model, np.arange(len(numbers)), numbers)
    states = labels.indices
    if len(states) < len(model.states):
        columns = {key: [each[s] for s in states.tolist()] for key, each in columns.items()}
    rows = records({"state": labels, **columns})
    return rows if policy.undefined is None else list(compress(rows, ~policy.undefined[states]))


def sheet(result: Solution, options: Options) -> Sheet:
    """A row for each state; with Q-values or occupancies, for each choice; and for each step."""
    if options.rules:
        return rules_view.sheet(rules_of(result, options), options)
    model = result.model
    if result.backwards is None or options.first_step:
        columns = _step_sheet(result, options)
    else:
        steps = [_step_sheet(step, options) for step in result.steps]
        columns = {"step": np.repeat(np.arange(len(steps)) + 1, [len(s["state"]) for s in steps])}
        columns |= {key: np.concatenate([step[key] for step in steps]) for key in steps[0]}
    if options.where is not None:
        kept = is_chosen(model, options.where)[columns["state"]]
        columns = {key: cells[kept] for key, cells in columns.items()}
    return [(k, Labels(model.states, c) if k == "state" else c) for k, c in columns.items()]


def _step_sheet(result: Solution, options: Options) -> dict[str, Array]:
    model = result.model
    columns = {"state": np.arange(len(model.states))} | fields(of_states(result))
    if of_choices(result, options):
        columns = _by_choice(result, columns | _variables(model), options)
    else:
        columns["policy"] = objects(_policy_cells(result.policy))
        if result.policy.undefined is not None:
            columns["policy"][result.policy.undefined] = ""
        if result.evaluated is None:
            columns["actions"] = objects(_best_actions(result, " | ".join))
        columns |= _variables(model)
    # The bounds come last, so that each other column keeps its place whether or not they apply.
    last = [key for key in columns if key.endswith("_bound") and not key.startswith("state.")]
    return {key: columns[key] for key in sorted(columns, key=last.__contains__)}


def _variables(model: Model) -> dict[str, Array]:
    """A column for each variable, to sort and filter by."""
    columns, variables = {}, model.states.variables
    # A lone variable needs none, unless `read_policy` would take another column for it.
    if len(variables) == 1 and variables[0].name.casefold() not in ("state", "step", "probability"):
        return {}
    for name, values, position in variables:
        used, codes = np.unique(position, return_inverse=True)
        kinds = ((Figure if isinstance(values[i], Real) else str, values[i]) for i in used.tolist())
        cells = objects(kind(label_of(value)) for kind, value in kinds)
        columns[f"state.{name}"] = np.append(cells[codes], objects([""] * len(model.states.named)))
    return columns


def _policy_cells(policy: Policy) -> list[str]:
    if policy.is_deterministic:
        return _for_each_state(policy.model, policy.choices, "".join)
    pairs = zip(
        _names(policy.model, policy.choices), json_numbers(policy.probabilities), strict=True
    )
    taken = [f"{action} prob {p}" for action, p in pairs]
    return list(map(" | ".join, _by_state(policy.model, policy.choices, taken)))


def _by_choice(result: Solution, per_state: dict[str, Array], options: Options) -> dict[str, Array]:
    """A terminal state keeps one row, without an action."""
    model, policy = result.model, result.policy
    choices = np.arange(len(model.action_of)) if options.q else policy.choices
    start = np.searchsorted(choices, model.first_choice)
    repeats, gaps = np.maximum(1, np.diff(start)), start[:-1][model.is_terminal]
    columns = {key: np.repeat(cells, repeats) for key, cells in per_state.items()}
    columns["action"] = np.insert(objects(_names(model, choices)), gaps, "")
    weights = policy.weights
    if policy.undefined is not None:
        weights = np.where(policy.undefined[model.state_of], np.nan, weights)
    numbers = fields([Column("probability", weights), *of_choices(result, options)], choices)
    return columns | {key: np.insert(each, gaps, np.nan) for key, each in numbers.items()}
