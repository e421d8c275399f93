"""The result of `chain`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mdpdsl.analysis.chain import Chain
from mdpdsl.model.arithmetic import Array
from mdpdsl.model.transitions import offsets
from mdpdsl.report.document import (
    Block,
    Cell,
    Column,
    Figure,
    Options,
    Sheet,
    Table,
    paragraph,
    rows_to_show,
)
from mdpdsl.report.figures import accuracy, explained_bounds, fields, json_numbers, records, shown
from mdpdsl.report.wording import counted, under

NAMES_SHOWN = 6


def _members(result: Chain, classes: Array, most: int | None = None) -> list[list[str]]:
    order = np.argsort(result.classes.of_state, kind="stable")
    start = offsets(np.bincount(result.classes.of_state + 1))[1:].tolist()
    chosen = [order[start[each] : start[each + 1]][:most] for each in classes.tolist()]
    labels = iter(result.model.states.labels(np.concatenate(chosen)))
    return [[next(labels) for _ in states] for states in chosen]


def _states(result: Chain) -> Array:
    return np.flatnonzero(result.classes.of_state >= 0)


def _column(result: Chain, name: str, key: str, part: Any = ...) -> Column:
    bounds = None if result.model.is_exact else result.bounds[name][part]
    return Column(key, getattr(result, name)[part], bounds, bound_key=f"{key} bound")


def _columns(result: Chain) -> list[Column]:
    """The numbers that say something about this chain."""
    closed = int(result.classes.is_closed.sum())
    columns = [
        Column("class", result.classes.of_state + 1),
        _column(result, "stationary", "stationary"),
    ]
    if closed > 1:
        columns.append(_column(result, "long_run", "long run"))
    if closed < len(result.classes.is_closed):
        columns.append(_column(result, "absorption_time", "steps to absorption"))
        for k in range(closed) if closed > 1 and result.absorption is not None else ():
            columns.append(_column(result, "absorption", f"ends in {k + 1}", np.s_[:, k]))
    if result.steps is not None:
        columns.append(_column(result, "after_steps", f"after {counted(result.steps, 'step')}"))
    return columns


def _class_table(result: Chain, options: Options) -> Table:
    of_state, is_closed, period = result.classes
    rows, sizes = rows_to_show(len(period), options), np.bincount(of_state + 1)[1:]
    members = _members(result, rows, None if options.whole else NAMES_SHOWN)
    columns: list[Sequence[Cell]] = [
        [Figure(each + 1) for each in rows],
        [
            ("absorbing" if sizes[k] == 1 else "closed") if is_closed[k] else "transient"
            for k in rows
        ],
        [Figure(period[each]) if period[each] else "" for each in rows],
        [
            " ".join(names) + f" ... ({sizes[each]:,} states)" * bool(sizes[each] > len(names))
            for each, names in zip(rows, members, strict=True)
        ],
    ]
    return Table(["class", "kind", "period", "states"], columns, len(period) - len(rows))


def document(result: Chain, options: Options) -> list[Block]:
    model, states = result.model, _states(result)
    rows = states[rows_to_show(len(states), options)]
    numbers, notes = shown(_columns(result), rows), []
    if left_out := len(model.states) - len(states):
        notes.append(
            f"This leaves out {counted(left_out, 'state')} that the start cannot reach, "
            "where the policy has no legal action or can come to have none."
        )
    if not model.start_is_given and ("long run" in numbers or result.steps is not None):
        notes.append("With no `start`, it begins uniformly among the states that are not terminal.")
    if "steps to absorption" in numbers and not model.is_exact:
        notes.append("For the steps, the error bound is a share of the most steps.")
    if result.absorption is None:
        notes.append("With so many closed classes, only the long run shows where the chain ends.")
    error = accuracy(model.is_exact, result.error_bound)
    blocks: list[Block] = [
        paragraph(f"The chain{under(result.policy_name)} (", *error, ")"),
        _class_table(result, options),
        Table.of({"state": model.states.labels(rows), **numbers}, len(states) - len(rows)),
    ]
    return [*blocks, *map(paragraph, notes), *explained_bounds(blocks)]


def sheet(result: Chain, options: Options) -> Sheet:
    states = _states(result)
    return [
        ("state", result.model.states.labels(states)),
        *fields(_columns(result), states).items(),
    ]


def _json(numbers: Array) -> list[Any]:
    if numbers.ndim == 1:
        return json_numbers(numbers)
    return list(zip(*map(json_numbers, numbers.T), strict=True))


def record(result: Chain, options: Options) -> dict[str, Any]:
    (of_state, is_closed, period), states = result.classes, _states(result)
    members = _members(result, np.arange(len(period)))
    columns: dict[str, list[Any]] = {
        "state": result.model.states.labels(states),
        "class": of_state[states].tolist(),
    }
    numbers = [
        Column(name, getattr(result, name), bounds) for name, bounds in result.bounds.items()
    ]
    columns |= {key: _json(each) for key, each in fields(numbers, states).items()}
    return {
        "policy": result.policy_name,
        "error_bound": result.error_bound,
        "steps": result.steps,
        "classes": [
            {"states": states, "closed": closed, "period": length or None}
            for states, closed, length in zip(
                members, is_closed.tolist(), period.tolist(), strict=True
            )
        ],
        "states": records(columns),
        "left_out": result.model.states.labels(np.flatnonzero(of_state < 0)),
    }
