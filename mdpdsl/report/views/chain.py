"""The result of `chain`."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from mdpdsl.analysis.chain import Chain
from mdpdsl.analysis.chain_classes import Classes
from mdpdsl.model.arithmetic import Indices, as_written
from mdpdsl.model.bounded import Amount, Bounded
from mdpdsl.model.states import States
from mdpdsl.model.transitions import offsets
from mdpdsl.report.columns import Column, records, shown, state_column, table_of
from mdpdsl.report.document import (
    Block,
    Cells,
    Figure,
    Options,
    TextTable,
    cut,
    paragraph,
    rows_to_show,
)
from mdpdsl.report.figures import accuracy, figure, json_number, json_numbers, with_bounds_explained
from mdpdsl.report.selection import is_chosen, where_note
from mdpdsl.report.wording import counted, under
from mdpdsl.runtime.errors import MdpError
from mdpdsl.runtime.options import Option

NAMES_SHOWN = 6
NAMES_IN_A_HEADING = 3
MAX_COLUMNS = 12
TAKES_WHERE = True


def _members(result: Chain, classes: Indices, most: int | None = None) -> list[list[str]]:
    assert result.classes
    order = np.argsort(result.classes.of_state, kind="stable")
    start = offsets(np.bincount(result.classes.of_state + 1))[1:].tolist()
    chosen = [order[start[each] : start[each + 1]][:most] for each in classes.tolist()]
    labels = iter(result.model.states.labels(np.concatenate(chosen)))
    return [[next(labels) for _ in states] for states in chosen]


def _class_names(result: Chain, count: int) -> Iterator[str]:
    """An absorbing state's name, or the first states of a class. No state is in two classes."""
    for names in _members(result, np.arange(count), NAMES_IN_A_HEADING + 1):
        if len(names) > NAMES_IN_A_HEADING:
            names = [names[0], "..."]
        # Without braces, "north bound" would head the same column as the bound of "north".
        is_bare = len(names) == 1 and not names[0].endswith(" bound")
        yield names[0] if is_bare else "{" + ", ".join(names) + "}"


def _states(result: Chain, options: Options) -> Indices:
    if result.groups is not None and options.where is not None:
        raise MdpError(f"{Option.WHERE} does not go with {Option.BY}")
    return np.flatnonzero(~result.is_left_out & is_chosen(result.model, options.where))


def listed(result: Chain, options: Options) -> tuple[States, Indices]:
    """What the distributions are over, and which of those are shown."""
    states, groups = _states(result, options), result.groups
    return (result.model.states, states) if groups is None else (groups, np.arange(len(groups)))


def _titles(result: Chain) -> dict[str, str]:
    return {
        "long_run": "long run",
        "after_steps": f"after {counted(result.steps or 0, 'step')}",
        "after_time": f"at time {as_written(result.time or 0)}",
    }


def unit(result: Chain) -> str:
    return "time" if result.model.timing else "steps"


def _bounded(result: Chain, name: str) -> Bounded:
    return Bounded(getattr(result, name), result.bounds[name])


def _column(result: Chain, key: str, numbers: Bounded) -> Column:
    bounds = None if result.model.is_exact else numbers.bounds
    return Column(key, numbers.values, bounds, bound_key=f"{key} bound")


def distributions(result: Chain) -> list[Column]:
    """Those from the start, over the states or the groups."""
    titles = _titles(result)
    found = result.totals or {k: _bounded(result, k) for k in titles if k in result.bounds}
    return [_column(result, titles[name], numbers) for name, numbers in found.items()]


def _numbers(result: Chain) -> Iterator[Column]:
    """Those that say something about this chain."""
    if result.classes is None or result.groups is not None:
        yield from distributions(result)
        return

    def column(name: str, key: str) -> Column:
        return _column(result, key, _bounded(result, name))

    closed = int(result.classes.is_closed.sum())
    yield Column("class", result.classes.of_state + 1)
    yield column("stationary", "stationary")
    if closed > 1:
        yield column("long_run", "long run")
    if closed < len(result.classes.is_closed):
        yield column("absorption_time", f"{unit(result)} to absorption")
        spread = "variance" if result.absorption_sd is None else "sd"
        yield column(f"absorption_{spread}", spread)
        if closed > 1 and result.absorption is not None:
            chances = _bounded(result, "absorption")
            for k, name in enumerate(_class_names(result, closed)):
                yield _column(result, f"ends in {name}", chances.at(np.s_[:, k]))
        yield column("visits", "visits")
        if result.time_spent is not None:
            yield column("time_spent", "time spent")
    for name in ("after_steps", "after_time"):
        if name in result.bounds:
            yield column(name, _titles(result)[name])
    if result.passage_time is not None:
        yield column("passage_time", "first passage")
        if (result.passage_time == np.inf).any():
            yield column("passage_probability", "chance of passage")


def _each_step(result: Chain, options: Options) -> list[Column]:
    """A row for each step and state, or group."""
    names, items = listed(result, options)
    chances, bounds = _bounded(result, "each_step").at(np.s_[:, items])
    return [
        Column("step", np.arange(len(chances)).repeat(len(items))),
        state_column(names, np.tile(items, len(chances))),
        Column("probability", chances.ravel(), bounds.ravel(), bound_key="probability bound"),
    ]


def _step_table(result: Chain, options: Options) -> TextTable:
    """A row for each step. Where the columns would be too many, a row for each state too."""
    (names, items), columns = listed(result, options), _each_step(result, options)
    if len(items) > MAX_COLUMNS:
        return table_of(columns, options)
    steps, _, chances = columns
    rows, left_out = cut(np.asarray(steps.values)[:: len(items)], options)
    cells = [shown([chances], rows * len(items) + k)[chances.key] for k in range(len(items))]
    return TextTable(["step", *names.labels(items)], [list(map(Figure, rows)), *cells], left_out)


def _from_the_start(result: Chain) -> dict[str, Amount]:
    start, found = result.start, {}
    for name in ("passage_time", "passage_probability") if result.targets is not None else ():
        numbers = _bounded(result, name)
        is_known = np.isfinite(numbers.bounds[start != 0]).all()
        mean = numbers.mean(start)
        found[name] = mean if is_known else mean._replace(bound=np.inf)
    return found


def _first_of(result: Chain, states: Indices, word: str) -> str:
    others = f" {word} {counted(len(states) - 1, 'other state')}" if len(states) > 1 else ""
    return f"{result.model.states[int(states[0])]}{others}"


def _passage_notes(result: Chain) -> Iterator[Block]:
    if result.targets is None or result.return_time is None:
        return
    first, target = int(result.targets[0]), _first_of(result, result.targets, "or")
    time, chance = _from_the_start(result).values()
    parts = [f"Mean {unit(result)} from the start to {target}: ", figure(*time)]
    if time.value == np.inf:
        parts += [". The chance of ever getting there is ", figure(*chance), "."]
    yield paragraph(*parts)
    if len(result.targets) == 1:
        back = figure(result.return_time.item(first), result.bounds["return_time"][first])
        yield paragraph(f"Mean {unit(result)} from {target} back to it: ", back)


def _class_table(result: Chain, classes: Classes, options: Options) -> TextTable:
    of_state, is_closed, period = classes
    rows, sizes = rows_to_show(len(period), options), np.bincount(of_state + 1)[1:]
    members = _members(result, rows, None if options.whole else NAMES_SHOWN)
    kinds = np.where(
        is_closed[rows], np.where(sizes[rows] == 1, "absorbing", "closed"), "transient"
    )
    columns: Cells = {"class": [Figure(k + 1) for k in rows], "kind": kinds.tolist()}
    if not result.model.timing:
        columns["period"] = [Figure(each) if each else "" for each in period[rows]]
    columns["states"] = [
        " ".join(names) + (f" ... ({size:,} states)" if size > len(names) else "")
        for size, names in zip(sizes[rows], members, strict=True)
    ]
    return TextTable.of(columns, len(period) - len(rows))


def document(result: Chain, options: Options) -> list[Block]:
    names, items = listed(result, options)
    columns = [state_column(names, np.arange(len(names))), *_numbers(result)]
    error = accuracy(result.model.is_exact, result.error_bound)
    blocks: list[Block] = [
        paragraph(f"The chain{under(result.policy_name)} (", *error, ")"),
        *([_class_table(result, result.classes, options)] if result.classes else []),
        table_of(columns, options, items),
        *([] if result.each_step is None else [_step_table(result, options)]),
        *where_note(options),
        *_passage_notes(result),
        *map(paragraph, _notes(result, {column.key for column in columns})),
    ]
    return with_bounds_explained(blocks)


def _notes(result: Chain, titles: set[str]) -> Iterator[str]:
    model, has_targets = result.model, result.targets is not None
    if left_out := int(result.is_left_out.sum()):
        yield (
            f"This leaves out {counted(left_out, 'state')} that the start cannot reach, "
            "where the policy has no legal action or can come to have none."
        )
    needs_start = has_targets or titles & {"visits", *_titles(result).values()}
    if result.starts is not None:
        several = "uniformly among " if len(result.starts) > 1 else "in "
        yield f"It begins {several}{_first_of(result, result.starts, 'and')}."
    elif needs_start and not model.start_is_given:
        yield "With no `start`, it begins uniformly among the states that are not terminal."
    if ("sd" in titles or has_targets) and not model.is_exact:
        most = "longest" if model.timing else "most steps"
        yield f"For the {unit(result)}, the error bound is a share of the {most}."
    if result.classes is None:
        yield "It changes from step to step, so it has no long run."
    elif result.absorption is None:
        yield "With so many closed classes, only the long run shows where the chain ends."


def sheet(result: Chain, options: Options) -> list[Column]:
    """A row for each state or group, and with `each` for each step."""
    if result.each_step is not None:
        return _each_step(result, options)
    names, items = listed(result, options)
    return [state_column(names, items), *(column.at(items) for column in _numbers(result))]


def _additions(result: Chain, options: Options) -> dict[str, Any]:
    """The keys that only some options bring."""
    names, items = listed(result, options)
    data: dict[str, Any] = {}
    if result.time is not None:
        data["time"] = float(result.time)
    if result.starts is not None:
        data["starts"] = result.model.states.labels(result.starts)
    if result.targets is not None:
        data["to"] = result.model.states.labels(result.targets)
    for name, (value, bound) in _from_the_start(result).items():
        data |= {f"start_{name}": json_number(value), f"start_{name}_bound": json_number(bound)}
    if result.groups is not None:
        totals = (Column(name, *pair) for name, pair in result.totals.items())
        data["groups"] = records([Column("group", list(names)), *totals])
    if result.each_step is not None:
        arrays = {"each_step": result.each_step, "each_step_bound": result.bounds["each_step"]}
        data |= {key: list(map(json_numbers, each[:, items])) for key, each in arrays.items()}
    return data


def _class_records(result: Chain, classes: Classes) -> list[dict[str, Any]]:
    members = _members(result, np.arange(len(classes.period)))
    parts = zip(members, classes.is_closed.tolist(), classes.period.tolist(), strict=True)
    return [{"states": own, "closed": closed, "period": n or None} for own, closed, n in parts]


def record(result: Chain, options: Options) -> dict[str, Any]:
    states = _states(result, options)
    columns = [state_column(result.model.states, np.arange(len(result.model.states)))]
    if result.classes:
        columns.append(Column("class", result.classes.of_state))
    for name, bounds in result.bounds.items():
        if name != "each_step":
            columns.append(Column(name, getattr(result, name), bounds))
    return _additions(result, options) | {
        "policy": result.policy_name,
        "error_bound": result.error_bound,
        "steps": result.steps,
        "classes": result.classes and _class_records(result, result.classes),
        "states": records(column.at(states) for column in columns),
        "left_out": result.model.states.labels(np.flatnonzero(result.is_left_out)),
    }
