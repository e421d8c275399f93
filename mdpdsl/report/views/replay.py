"""The result of `learn --replay`: each update, and the estimates that they leave."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mdpdsl.learning.results import Replay
from mdpdsl.model.arithmetic import Array
from mdpdsl.report.document import Cell, Document, Options, Table, counted, paragraph, rows_to_show
from mdpdsl.report.figures import figures, in_full
from mdpdsl.report.views.samples import (
    Columns,
    described,
    entry_columns,
    gain_word,
    state_records,
    table,
    wholes,
)

AMOUNTS = ("old", "target", "alpha", "new")


def document(result: Replay, options: Options) -> Document:
    letter, count = "V" if result.learner.predicts else "Q", len(result.updates)
    shown, moved = rows_to_show(count, options), np.unique(result.updates["entry"])
    listed = moved[rows_to_show(len(moved), options)]
    final = entry_columns(result, listed) | {letter: figures(result.estimates[listed])}
    rows = counted(len(result.rows), "row")
    return [
        paragraph(f"{described(result)}, {result.model.criterion}: {rows} replayed"),
        paragraph(f"Each line is one update of {letter}: new = old + alpha × (target − old)."),
        table(_updates(result, shown, figures), count - len(shown)),
        paragraph("At the end, with every other estimate as it began:"),
        table(final, len(moved) - len(listed)),
    ]


def _updates(result: Replay, shown: Array, written: Callable[[Array], Sequence[Cell]]) -> Columns:
    """Each update, beside the row whose state and action it is for."""
    model, updates = result.model, result.updates[shown]
    rows = [result.rows[index] for index in updates["step"].tolist()]
    return {
        "row": wholes(updates["step"] + 1),
        "state": [model.states[state] for state, *_ in rows],
        "action": [model.action(choice) for _, choice, *_ in rows],
        gain_word(model, "reward"): written(np.array([reward for *_, reward, _ in rows])),
        "next": [model.states[next_state] for *_, next_state in rows],
        **{amount: written(updates[amount]) for amount in AMOUNTS},
    }


def sheet(result: Replay, options: Options) -> Table:
    return table(_updates(result, np.arange(len(result.updates)), in_full))


def record(result: Replay, options: Options) -> dict[str, Any]:
    model, updates = result.model, []
    for update in result.updates:
        state, choice, reward, next_state = result.rows[update["step"]]
        updates.append(
            {
                "row": int(update["step"]) + 1,
                "state": str(model.states[state]),
                "action": model.action(choice),
                "reward": reward,
                "next": str(model.states[next_state]),
                **{amount: float(update[amount]) for amount in AMOUNTS},
            }
        )
    return {
        "algorithm": result.learner.algorithm,
        "updates": updates,
        "states": state_records(result),
    }
