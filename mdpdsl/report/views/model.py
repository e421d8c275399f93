"""A model itself: a row for each choice."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from mdpdsl.model.arithmetic import Indices
from mdpdsl.model.bounded import Bounded
from mdpdsl.model.model import Model, OpenModel
from mdpdsl.report.columns import Column, choice_columns, shown, stacked
from mdpdsl.report.document import Block, Options, TextTable, cut, paragraph
from mdpdsl.report.figures import figure, json_number
from mdpdsl.report.wording import counted
from mdpdsl.runtime.errors import listing


def document(model: Model, options: Options) -> list[Block]:
    if isinstance(model, OpenModel):
        return [paragraph(f"{model.name}: {model.refusal.message}")]
    sizes = f"{counted(len(model.states), 'state')}, {counted(len(model.action_of), 'choice')}"
    when = f" at time {model.time}" if model.depends_on_time else ""
    title = paragraph(f"{model.name}: {sizes}{when}; {model.criterion}")
    if model.source.hidden:
        return [title, *map(paragraph, model.notes)]
    choices, left_out = cut(np.arange(len(model.action_of)), options)
    table = TextTable.of(shown(_choices(model, choices, options)), left_out)
    return [title, table, *map(paragraph, model.notes)]


def sheet(model: Model, options: Options) -> list[Column]:
    tables = [_choices(step, np.arange(len(step.action_of)), options) for step in _steps(model)]
    columns = stacked("time", tables, model.time) if model.depends_on_time else tables[0]
    return [column._replace(bounds=None) for column in columns]


def _steps(model: Model) -> Iterable[Model]:
    """A later step stands for itself, but the first for all of them."""
    return [model] if model.time else model.distinct_steps()


def _times(model: Model) -> dict[str, Bounded]:
    """The total rate of each race and what flows during it, and the mean of each duration."""
    if not (timing := model.timing):
        return {}
    races = {"flow": timing.flow, "rate": timing.rate} if timing.is_race.any() else {}
    return races | ({} if timing.is_race.all() else {"duration": timing.duration})


def _choices(model: Model, choices: Indices, options: Options) -> list[Column]:
    def law(choice: int) -> str:
        row = model.transitions[model.row_of[choice]]
        outcomes = [f"{model.states[s]} ({figure(p, model.probability_bound(p))})" for s, p in row]
        return listing(outcomes, len(outcomes) if options.whole else 4)

    return [
        *choice_columns(model, choices),
        Column(model.reward_word, model.reward.mean[choices], model.reward.error[choices]),
        *(Column(key, *each.at(choices)) for key, each in _times(model).items()),
        Column("next state", [law(choice) for choice in choices.tolist()]),
    ]


def record(model: Model, options: Options) -> dict[str, Any]:
    labels, times = list(model.states), _times(model)
    choices = [
        {
            **({"time": step.time} if model.depends_on_time else {}),
            "state": labels[step.state_of[choice]],
            "action": step.action(choice),
            model.reward_word: json_number(step.reward.mean[choice]),
            **{key: json_number(each.values[choice]) for key, each in times.items()},
            "next": {labels[target]: json_number(p) for target, p in step.transitions[row]},
        }
        for step in _steps(model)
        for choice, row in enumerate(step.row_of.tolist())
    ]
    return {"criterion": model.criterion.kind, "states": labels, "choices": choices}
