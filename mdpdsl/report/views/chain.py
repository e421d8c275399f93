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
    Document,
    Figure,
    Options,
    Table,
    counted,
    paragraph,
    rows_to_show,
)
from mdpdsl.report.figures import (
    accuracy,
    explained_bounds,
    figures,
    in_full,
    json_numbers,
    records,
)
from mdpdsl.solvers.numerics.absorbing import Bounded

NAMES_SHOWN = 6


def _members(result: Chain, classes: Array, most: int | None = None) -> list[list[str]]:
    order = np.argsort(result.classes.of_state, kind="stable")
    start = offsets(np.bincount(result.classes.of_state + 1))[1:].tolist()
    chosen = [order[start[each] : start[each + 1]][:most] for each in classes.tolist()]
    labels = iter(result.model.states.labels(np.concatenate(chosen)))
    return [[next(labels) for _ in states] for states in chosen]


def _states(result: Chain) -> Array:
    return np.flatnonzero(result.classes.of_state >= 0)


def _bounded(result: Chain, name: str) -> Bounded:
    return Bounded(getattr(result, name), result.bounds[name])


def _numbers(result: Chain) -> dict[str, Bounded]:
    """The columns that say something about this chain."""
    closed = int(result.classes.is_closed.sum())
    numbers = {"stationary": _bounded(result, "stationary")}
    if closed > 1:
        numbers["long run"] = _bounded(result, "long_run")
    if closed < len(result.classes.is_closed):
        numbers["steps to absorption"] = _bounded(result, "absorption_time")
        if closed > 1 and result.absorption is not None:
            chances = _bounded(result, "absorption")
            numbers |= {f"ends in {k + 1}": chances.at(np.s_[:, k]) for k in range(closed)}
    if result.steps is not None:
        numbers[f"after {counted(result.steps, 'step')}"] = _bounded(result, "after_steps")
    return numbers


def _class_table(result: Chain, options: Options) -> Table:
    of_state, is_closed, period = result.classes
    shown, sizes = rows_to_show(len(period), options), np.bincount(of_state + 1)[1:]
    members = _members(result, shown, None if options.whole else NAMES_SHOWN)
    columns: list[Sequence[Cell]] = [
        [Figure(each + 1) for each in shown],
        [
            ("absorbing" if sizes[k] == 1 else "closed") if is_closed[k] else "transient"
            for k in shown
        ],
        [Figure(period[each]) if period[each] else "" for each in shown],
        [
            " ".join(names) + f" ... ({sizes[each]:,} states)" * bool(sizes[each] > len(names))
            for each, names in zip(shown, members, strict=True)
        ],
    ]
    return Table(["class", "kind", "period", "states"], columns, len(period) - len(shown))


def document(result: Chain, options: Options) -> Document:
    model, numbers, states = result.model, _numbers(result), _states(result)
    rows = states[rows_to_show(len(states), options)]
    columns: list[Sequence[Cell]] = [
        model.states.labels(rows),
        in_full(result.classes.of_state[rows] + 1),
    ]
    columns += [figures(*each.at(rows)) for each in numbers.values()]
    title = (
        f"The chain under the policy {result.policy_name}" if result.policy_name else "The chain"
    )
    blocks: list[Block] = [
        paragraph(f"{title} (", *accuracy(model.is_exact, result.error_bound), ")"),
        _class_table(result, options),
        Table(["state", "class", *numbers], columns, len(states) - len(rows)),
    ]
    if left_out := len(model.states) - len(states):
        blocks.append(
            paragraph(
                f"This leaves out {counted(left_out, 'state')} that the start cannot reach, "
                "where the policy has no legal action or can come to have none."
            )
        )
    if not model.start_is_given and ("long run" in numbers or result.steps is not None):
        blocks.append(
            paragraph(
                "With no `start`, it begins uniformly among the states that are not terminal."
            )
        )
    if "steps to absorption" in numbers and not model.is_exact:
        blocks.append(paragraph("For the steps, the error bound is a share of the most steps."))
    if result.absorption is None:
        blocks.append(
            paragraph("With so many closed classes, only the long run shows where the chain ends.")
        )
    return [*blocks, *explained_bounds(blocks)]


def sheet(result: Chain, options: Options) -> Table:
    states = _states(result)
    numbers = {name: each.at(states) for name, each in _numbers(result).items()}
    columns = {"class": result.classes.of_state[states] + 1}
    columns |= {name: each.values for name, each in numbers.items()}
    if not result.model.is_exact:
        columns |= {f"{name} bound": each.bounds for name, each in numbers.items()}
    labels = result.model.states.labels(states)
    return Table(["state", *columns], [labels, *map(in_full, columns.values())])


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
    for name in result.bounds:
        columns[name], columns[f"{name}_bound"] = map(_json, _bounded(result, name).at(states))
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
