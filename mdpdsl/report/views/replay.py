"""The result of `learn --replay`: each update, and the estimates that they leave."""

from typing import Any

import numpy as np

from mdpdsl.learning.results import Replay
from mdpdsl.model.arithmetic import objects
from mdpdsl.report.document import Block, Column, Options, Sheet, Table, paragraph, rows_to_show
from mdpdsl.report.figures import fields, figures, json_numbers, records, shown
from mdpdsl.report.views.samples import described, entry_columns, state_records
from mdpdsl.report.wording import counted

AMOUNTS = ("old", "target", "alpha", "new")


def document(result: Replay, options: Options) -> list[Block]:
    letter, count = "V" if result.learner.predicts else "Q", len(result.updates)
    some, moved = rows_to_show(count, options), np.unique(result.updates["entry"])
    listed = moved[rows_to_show(len(moved), options)]
    final = entry_columns(result, listed) | {letter: figures(result.estimates[listed])}
    rows = counted(len(result.rows), "row")
    return [
        paragraph(f"{described(result)}, {result.model.criterion}: {rows} replayed"),
        paragraph(f"Each line is one update of {letter}: new = old + alpha × (target − old)."),
        Table.of(shown(_updates(result), some), count - len(some)),
        paragraph("At the end, with every other estimate as it began:"),
        Table.of(final, len(moved) - len(listed)),
    ]


def _updates(result: Replay) -> list[Column]:
    """Each update, beside the row whose state and action it is for."""
    model, updates = result.model, result.updates
    rows = [result.rows[index] for index in updates["step"].tolist()]
    return [
        Column("row", updates["step"] + 1),
        Column("state", objects(model.states[state] for state, *_ in rows)),
        Column("action", objects(model.action(choice) for _, choice, *_ in rows)),
        Column(model.reward_word, np.array([reward for *_, reward, _ in rows])),
        Column("next", objects(model.states[next_state] for *_, next_state in rows)),
        *(Column(amount, updates[amount]) for amount in AMOUNTS),
    ]


def sheet(result: Replay, options: Options) -> Sheet:
    return fields(_updates(result)).items()


def record(result: Replay, options: Options) -> dict[str, Any]:
    columns = {
        "reward" if key == "cost" else key: json_numbers(x)
        for key, x in fields(_updates(result)).items()
    }
    return {
        "algorithm": result.learner.algorithm,
        "updates": records(columns),
        "states": state_records(result),
    }
