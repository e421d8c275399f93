"""A solution's columns, which every format shows, and from them its JSON and its CSV."""

from collections.abc import Callable, Iterator
from itertools import compress
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from mdpdsl.model.arithmetic import Indices, objects
from mdpdsl.model.model import Model
from mdpdsl.model.policy import Policy
from mdpdsl.model.states import label_of
from mdpdsl.model.transitions import offsets, owners
from mdpdsl.report.columns import (
    Column,
    action_names,
    by_action,
    by_state,
    for_each_state,
    records,
    stacked,
    state_column,
    with_bounds,
)
from mdpdsl.report.document import Figure, Options
from mdpdsl.report.figures import json_number, json_numbers
from mdpdsl.report.selection import chosen_states, is_chosen
from mdpdsl.report.views import rules as rules_view
from mdpdsl.report.wording import value_name
from mdpdsl.runtime.errors import MdpError
from mdpdsl.solvers.results import Solution

if TYPE_CHECKING:
    from mdpdsl.analysis.rules import Rules


def of_states(result: Solution) -> list[Column]:
    """The numbers of each state, in every format."""
    values, bias, *_ = result.bounded
    value = Column("value", *values, value_name(result.model), "error_bound")
    return [value, Column("bias", *bias)] if bias else [value]


def of_choices(result: Solution, options: Options) -> list[Column]:
    """The numbers of each state and action, in every format."""
    columns = []
    if options.q:
        columns.append(Column("q", *result.backup.q, "Q"))
        columns.append(Column("advantage", *result.backup.advantage, may_tie=True))
    if occupancy := result.bounded.occupancy:
        # Where the model reads `time`, those of the later steps follow this one's.
        columns.append(Column("occupancy", *occupancy.at(slice(len(result.model.action_of)))))
    return columns


def rules_of(result: Solution, options: Options) -> "Rules":
    from mdpdsl.analysis.rules import rules

    if options.q or options.first_step or options.where is not None:
        raise MdpError("rules cover every state and step, so they are shown alone")
    return rules(result)


def tied_measures_of(result: Solution) -> list[str]:
    if not result.measures:
        return []
    from mdpdsl.analysis.ties import tied_measures

    return tied_measures(result)


def record(result: Solution, options: Options) -> dict[str, Any]:
    rules = rules_of(result, Options()) if options.rules else None
    model, result = result.model, rules.solution if rules else result
    states = chosen_states(model, options)
    labels = Column("state", model.states.labels(states))
    data: dict[str, Any] = {
        "criterion": result.criterion,
        "objective": "cost" if model.minimise else "reward",
        "method": result.method,
        "iterations": result.iterations,
        "error_bound": result.error_bound,
        "start_value": json_number(result.start_value),
        "start_bound": result.start_bound,
        "start": "given" if model.start_is_given else "uniform",
        "states": _state_records(result, states, labels, options),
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
            {"step": n, "states": _state_records(step, states, labels, options)}
            for n, step in steps
        ]
    return data


def _best_actions(result: Solution, form: Callable[[list[str]], Any]) -> list[Any]:
    return for_each_state(result.model, np.flatnonzero(result.backup.is_best), form)


def _state_records(
    result: Solution, states: Indices, labels: Column, options: Options
) -> list[dict[str, Any]]:
    model, policy, columns = result.model, result.policy, with_bounds(of_states(result))
    if result.evaluated is None:
        columns.append(Column("actions", _best_actions(result, list)))
    if policy.is_deterministic and len(policy.choices):
        sure = json_number(policy.probabilities.item(0))
        taken = for_each_state(model, policy.choices, lambda a: dict.fromkeys(a, sure))
    else:
        taken = by_action(model, policy.probabilities, policy.choices)
    columns.append(Column("policy", taken))
    if result.policy_bounds is not None:
        bounds = result.policy_bounds[policy.choices]
        columns.append(Column("policy_bound", by_action(model, bounds, policy.choices)))
    for key, numbers, *_ in with_bounds(of_choices(result, options)):
        columns.append(Column(key, by_action(model, np.asarray(numbers))))
    if len(states) < len(model.states):
        columns = [column.at(states) for column in columns]
    rows = records([labels, *columns])
    return rows if policy.undefined is None else list(compress(rows, ~policy.undefined[states]))


def sheet(result: Solution, options: Options) -> list[Column]:
    """A row for each state; with Q-values or occupancies, for each choice; and for each step."""
    if options.rules:
        return rules_view.sheet(rules_of(result, options), options)
    if result.backwards is None or options.first_step:
        return _step_sheet(result, options)
    return stacked("step", [_step_sheet(step, options) for step in result.steps], first=1)


def _step_sheet(result: Solution, options: Options) -> list[Column]:
    model = result.model
    columns = [state_column(model.states, np.arange(len(model.states))), *of_states(result)]
    if of_choices(result, options):
        columns = _by_choice(result, [*columns, *_variables(model)], options)
    else:
        columns.append(Column("policy", _policy_cells(result.policy)))
        if result.evaluated is None:
            columns.append(Column("actions", _best_actions(result, " | ".join)))
        columns += _variables(model)
    if options.where is None:
        return columns
    kept = np.flatnonzero(is_chosen(model, options.where)[columns[0].values])
    return [column.at(kept) for column in columns]


def _variables(model: Model) -> Iterator[Column]:
    """A column for each variable, to sort and filter by."""
    variables = model.states.variables
    # A lone variable needs none, unless `read_policy` would take another column for it.
    if len(variables) == 1 and variables[0].name.casefold() not in ("state", "step", "probability"):
        return
    for name, values, position in variables:
        used, codes = np.unique(position, return_inverse=True)
        kinds = ((Figure if isinstance(values[i], Real) else str, values[i]) for i in used.tolist())
        cells = objects(kind(label_of(value)) for kind, value in kinds)
        yield Column(f"state.{name}", cells[codes].tolist() + [""] * len(model.states.named))


def _policy_cells(policy: Policy) -> list[str]:
    if policy.is_deterministic:
        cells = for_each_state(policy.model, policy.choices, "".join)
    else:
        actions, chances = (
            action_names(policy.model, policy.choices),
            json_numbers(policy.probabilities),
        )
        taken = [f"{action} prob {p}" for action, p in zip(actions, chances, strict=True)]
        cells = list(map(" | ".join, by_state(policy.model, policy.choices, taken)))
    if policy.undefined is not None:
        for state in np.flatnonzero(policy.undefined).tolist():
            cells[state] = ""
    return cells


def _by_choice(result: Solution, per_state: list[Column], options: Options) -> list[Column]:
    """A terminal state keeps one row, without an action."""
    model, policy = result.model, result.policy
    choices = np.arange(len(model.action_of)) if options.q else policy.choices
    start = np.searchsorted(choices, model.first_choice)
    states, gaps = owners(offsets(np.maximum(1, np.diff(start)))), start[:-1][model.is_terminal]
    weights = policy.weights
    if policy.undefined is not None:
        weights = np.where(policy.undefined[model.state_of], np.nan, weights)

    def spaced(numbers: Any) -> Any:
        return None if numbers is None else np.insert(numbers[choices], gaps, np.nan)

    return [
        *(column.at(states) for column in per_state),
        Column("action", np.insert(objects(action_names(model, choices)), gaps, "").tolist()),
        *(
            column._replace(values=spaced(column.values), bounds=spaced(column.bounds))
            for column in [Column("probability", weights), *of_choices(result, options)]
        ),
    ]
