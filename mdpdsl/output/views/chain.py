"""The result of `chain`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mdpdsl.arithmetic import Array
from mdpdsl.output.document import (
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
from mdpdsl.output.figures import accuracy, figures, in_full, json_numbers, records
from mdpdsl.results import Chain
from mdpdsl.rows import offsets

NAMES_SHOWN = 6


def _members(result: Chain, classes: Array, most: int | None = None) -> list[list[str]]:
    order = np.argsort(result.classes.of_state, kind="stable")
    start = offsets(np.bincount(result.classes.of_state)).tolist()
    chosen = [order[start[each] : start[each + 1]][:most] for each in classes.tolist()]
    labels = iter(result.model.states.labels(np.concatenate(chosen)))
    return [[next(labels) for _ in states] for states in chosen]


def _numbers(result: Chain) -> dict[str, Array]:
    """The columns that say something about this chain."""
    closed = int(result.classes.is_closed.sum())
    numbers = {"stationary": result.stationary}
    if closed > 1:
        numbers["long run"] = result.long_run
    if closed < len(result.classes.is_closed):
        numbers["steps to absorption"] = result.absorption_time
        if closed > 1 and result.absorption is not None:
            numbers |= {f"ends in {k}": column for k, column in enumerate(result.absorption.T, 1)}
    if result.after_steps is not None:
        numbers[f"after {counted(result.steps or 0, 'step')}"] = result.after_steps
    return numbers


def _class_table(result: Chain, options: Options) -> Table:
    of_state, is_closed, period = result.classes
    shown, sizes = rows_to_show(len(period), options), np.bincount(of_state)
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
    model, numbers = result.model, _numbers(result)
    rows = rows_to_show(len(model.states), options)
    columns: list[Sequence[Cell]] = [
        model.states.labels(rows),
        in_full(result.classes.of_state[rows] + 1),
    ]
    columns += [
        figures(a[rows], result.error_bound * max(1, float(a.max()))) for a in numbers.values()
    ]
    title = (
        f"The chain under the policy {result.policy_name}" if result.policy_name else "The chain"
    )
    blocks: list[Block] = [
        paragraph(f"{title} (", *accuracy(model.is_exact, result.error_bound), ")"),
        _class_table(result, options),
        Table(["state", "class", *numbers], columns, len(model.states) - len(rows)),
    ]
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
    return blocks


def sheet(result: Chain, options: Options) -> Table:
    numbers = {"class": result.classes.of_state + 1} | _numbers(result)
    return Table(["state", *numbers], [list(result.model.states), *map(in_full, numbers.values())])


def record(result: Chain, options: Options) -> dict[str, Any]:
    of_state, is_closed, period = result.classes
    members = _members(result, np.arange(len(period)))
    columns: dict[str, list[Any]] = {"state": list(result.model.states), "class": of_state.tolist()}
    for key in ("stationary", "long_run", "absorption_time", "after_steps"):
        if (numbers := getattr(result, key)) is not None:
            columns[key] = json_numbers(numbers)
    if result.absorption is not None:
        columns["absorption"] = list(zip(*map(json_numbers, result.absorption.T), strict=True))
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
    }
