"""A result's table is a list of columns. Its text, CSV, data frame and JSON are read from them."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain, pairwise, repeat
from typing import Any, NamedTuple, TypeVar

import numpy as np

from mdpdsl.model.arithmetic import Array, Indices, objects
from mdpdsl.model.model import Model
from mdpdsl.model.states import States
from mdpdsl.model.transitions import offsets
from mdpdsl.report.document import Cell, Cells, Figure, Options, TextTable, cut, rows_to_show
from mdpdsl.report.figures import SIGNIFICANT, figure, json_numbers

Selection = Array | slice
ALL = slice(None)
WHOLE = Options(whole=True)
Item = TypeVar("Item")


class Column(NamedTuple):
    key: str
    """Its name in JSON and CSV."""
    values: Array | list[Any]
    """An array of numbers, with None or NaN for a gap, or a list of texts."""
    bounds: Array | None = None
    title: str = ""
    """Its name for people, if that is not the key."""
    bound_key: str = ""
    """The name of the bounds, if that is not the key followed by `_bound`."""
    states: States | None = None
    """If the values are the numbers of states: those states."""
    written: Callable[[Any], str] | None = None
    """If the values are a user's own, such as a parameter's: how one is typed."""
    significant: int = SIGNIFICANT
    """The most digits that people are shown."""
    may_tie: bool = False
    """Whether the values are differences, so that one that may be 0 is shown as a tie."""

    def at(self, rows: Selection) -> "Column":
        bounds = None if self.bounds is None else self.bounds[rows]
        if isinstance(self.values, list) and not isinstance(rows, slice):
            return self._replace(values=[self.values[row] for row in rows.tolist()], bounds=bounds)
        return self._replace(values=self.values[rows], bounds=bounds)

    def cells(self) -> Array | list[Any]:
        """The numbers as they are, and anything else as text."""
        if self.states is not None:
            return self.states.labels(np.asarray(self.values))
        return self.values if self.written is None else list(map(self.written, self.values))


def state_column(states: States, indices: Indices, key: str = "state") -> Column:
    return Column(key, indices, states=states)


def choice_columns(model: Model, choices: Indices) -> list[Column]:
    """The state and the action of each."""
    actions = Column("action", action_names(model, choices))
    return [state_column(model.states, model.state_of[choices]), actions]


def action_names(model: Model, choices: Indices) -> list[str]:
    return list(objects(model.actions)[model.action_of[choices]].tolist())


def by_state(model: Model, choices: Indices, items: list[Item]) -> list[list[Item]]:
    """Split a list that goes with these choices."""
    start = np.searchsorted(choices, model.first_choice).tolist()
    return [items[low:high] for low, high in pairwise(start)]


def by_action(model: Model, numbers: Array, choices: Indices | None = None) -> list[dict[str, Any]]:
    """For JSON: each state's numbers, from those of these choices, or else of all."""
    if choices is None:
        choices = np.arange(len(model.action_of))
    pairs = zip(action_names(model, choices), json_numbers(numbers[: len(choices)]), strict=True)
    return list(map(dict, by_state(model, choices, list(pairs))))


def for_each_state(model: Model, choices: Indices, form: Callable[[list[str]], Any]) -> list[Any]:
    """`form` of the actions of each state's choices. Most have one, and share the result."""
    counts = np.bincount(model.state_of[choices], minlength=len(model.states))
    start, is_single = offsets(counts), counts == 1
    formed = np.empty(len(counts), object)
    singles = objects(form([action]) for action in model.actions)
    formed[is_single] = singles[model.action_of[choices[start[:-1][is_single]]]]
    names = action_names(model, choices[np.repeat(~is_single, counts)])
    bounds = pairwise(offsets(counts[~is_single]).tolist())
    formed[~is_single] = objects(form(names[low:high]) for low, high in bounds)
    return formed.tolist()


def stacked(key: str, tables: Sequence[Sequence[Column]], first: int = 0) -> list[Column]:
    """One table under another, numbered from `first` in a new column."""
    numbers = np.arange(first, first + len(tables)).repeat([len(t[0].values) for t in tables])
    return [Column(key, numbers), *map(_joined, zip(*tables, strict=True))]


def _joined(parts: Sequence[Column]) -> Column:
    top, values = parts[0], [part.values for part in parts]
    joined = list(chain(*values)) if isinstance(top.values, list) else np.concatenate(values)
    bounds = [part.bounds for part in parts if part.bounds is not None]
    return top._replace(values=joined, bounds=np.concatenate(bounds) if bounds else None)


def shown(columns: Iterable[Column], rows: Selection = ALL) -> Cells:
    """For people: some rows of each column under its title, to the digits that are sure."""
    return {column.title or column.key: _figures(column.at(rows)) for column in columns}


def _figures(column: Column) -> list[str]:
    cells = column.cells()
    if isinstance(cells, list):
        return cells
    bounds = repeat(0) if column.bounds is None else column.bounds.tolist()
    pairs = zip(cells.tolist(), bounds, strict=False)
    texts = ["" if x is None else figure(x, bound or 0, column.significant) for x, bound in pairs]
    return [Figure("tie") if x[:1] == "±" else x for x in texts] if column.may_tie else texts


def table_of(
    columns: Sequence[Column], options: Options = WHOLE, rows: Indices | None = None
) -> TextTable:
    """For people: these rows, or else all. A long table loses its middle."""
    rows, left_out = cut(np.arange(len(columns[0].values)) if rows is None else rows, options)
    titles = [column.title or column.key for column in columns]
    return TextTable(titles, [_figures(column.at(rows)) for column in columns], left_out)


def tabulated(
    items: Sequence[Item], row_of: Callable[[Item], dict[str, Cell]], options: Options = WHOLE
) -> TextTable:
    """The same for a table that only people read, from each item's cells by title."""
    rows = [row_of(items[k]) for k in rows_to_show(len(items), options)]
    columns = [[row[title] for row in rows] for title in rows[0]]
    return TextTable(list(rows[0]), columns, len(items) - len(rows))


def with_bounds(columns: Iterable[Column]) -> list[Column]:
    """For programs: the bounds are columns too, after all the others."""
    columns = list(columns)
    bounds = [
        Column(column.bound_key or f"{column.key}_bound", column.bounds)
        for column in columns
        if column.bounds is not None
    ]
    return [*(column._replace(bounds=None) for column in columns), *bounds]


def records(columns: Iterable[Column]) -> list[dict[str, Any]]:
    """For JSON: a dict for each row. Here a list may hold lists and dicts too."""
    keys, values = zip(*((c.key, c.cells()) for c in with_bounds(columns)), strict=True)
    cells = (each if isinstance(each, list) else json_numbers(each) for each in values)
    return list(map(dict, map(zip, repeat(keys), zip(*cells, strict=True))))
