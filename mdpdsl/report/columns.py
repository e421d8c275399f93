"""A result's table is a list of columns. Its text, CSV, data frame and JSON are read from them."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain, repeat
from typing import Any, NamedTuple

import numpy as np

from mdpdsl.model.arithmetic import Array, Indices, objects
from mdpdsl.model.model import Model
from mdpdsl.model.states import States
from mdpdsl.report.document import Cells, Options, TextTable, rows_to_show
from mdpdsl.report.figures import SIGNIFICANT, figure, json_numbers

Selection = Array | slice
ALL = slice(None)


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
    actions = objects(model.actions)[model.action_of[choices]].tolist()
    return [state_column(model.states, model.state_of[choices]), Column("action", actions)]


def stacked(key: str, tables: Sequence[Sequence[Column]], first: int = 0) -> list[Column]:
    """One table under another, numbered from `first` in a new column."""
    numbers = np.arange(first, first + len(tables)).repeat([len(t[0].values) for t in tables])
    return [Column(key, numbers), *map(_joined, zip(*tables, strict=True))]


def _joined(parts: Sequence[Column]) -> Column:
    top, values = parts[0], [part.values for part in parts]
    joined = list(chain(*values)) if isinstance(top.values, list) else np.concatenate(values)
    bounds = [part.bounds for part in parts if part.bounds is not None]
    return top._replace(values=joined, bounds=np.concatenate(bounds) if bounds else None)


def shown(
    columns: Iterable[Column], rows: Selection = ALL, significant: int = SIGNIFICANT
) -> Cells:
    """For people: some rows of each column under its title, to the digits that are sure."""
    each = (column.at(rows) for column in columns)
    return {column.title or column.key: _figures(column, significant) for column in each}


def _figures(column: Column, significant: int) -> list[str]:
    cells = column.cells()
    if isinstance(cells, list):
        return cells
    bounds = repeat(0) if column.bounds is None else column.bounds.tolist()
    pairs = zip(cells.tolist(), bounds, strict=False)
    return ["" if x is None else figure(x, bound or 0, significant) for x, bound in pairs]


def table_of(columns: Sequence[Column], options: Options) -> TextTable:
    """For people. A long table loses its middle."""
    count = len(columns[0].values)
    rows = rows_to_show(count, options)
    return TextTable.of(shown(columns, rows), count - len(rows))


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
