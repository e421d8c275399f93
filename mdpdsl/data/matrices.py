"""Find a matrix in a table, and the labels above and beside it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mdpdsl.data import margins
from mdpdsl.data.numerals import BLANKS, is_number
from mdpdsl.data.table import DataTable


class Matrix(NamedTuple):
    table: DataTable
    """Its rows, with their labels and without the header."""
    columns: list[int]
    row_labels: list[str] | None
    column_labels: list[str] | None


def matrix_in(table: DataTable, is_chain: bool = False) -> Matrix:
    """Labels are known by a text among them, or by a corner that holds no number."""
    table = _without_titles(margins.without_footnotes(table))
    table, used = _without_remarks(table)
    top, side = table.row(0), table.column(used[0])
    is_label = top[0] in side[1:] and (not is_number(top[0]) or top[:-1] == side[1:])
    if not top[-1] and used[0] == 0 and is_label:
        # R writes no corner, so its header is a cell short.
        top = ["", *top[:-1]]
    corner, *others = (top[k] for k in used)
    has_top, has_side = _has_names(others), _has_names(side[1:])
    if is_number(corner):
        has_top = has_side = len(others) > 1 and _are_names(others) and _are_names(side[1:])
        has_top |= _is_numbered_header(table, used, is_chain)
    elif not (has_top or has_side):
        has_top = has_side = all(others) and all(side[1:])
    elif not corner:
        has_top = has_side = True
    elif has_side and not has_top:
        has_top = bool(others) and set(others) <= set(side[1:])
        if not has_top and len(table) != len(others) and _are_rising(others):
            hint = "if it is a header, leave its first cell empty; if not, put a header above it"
            raise table.error("this row may be a header, or data", 0, hint=hint)
    elif has_top and not has_side:
        # Under a header of names, a first column of numbers is data, unless they label it too.
        has_side = {*side[1:]} <= {*others}
    columns = used[has_side:]
    if has_top:
        table = replace(table.only(slice(1, None)), header=tuple(top))
    if not len(table) or not columns:
        raise table.error("there is no matrix of numbers here")
    table.require_unmerged(used)
    table, columns = margins.without_margins(table, columns, is_chain)
    row_labels = table.column(used[0]) if has_side else None
    column_labels = [top[k] for k in columns] if has_top else None
    if has_side:
        table.require_filled(used[0], hint="each row needs a label")
    elif table.numbering is not None and (np.diff(table.numbering[table.rows]) < 0).any():
        hint = "label the rows as the columns are, or put them back with sort_index()"
        raise table.error("the rows of this frame have no labels, and were reordered", hint=hint)
    for row in _repeats(row_labels):
        raise table.error(f"two rows are called {table.row(row)[used[0]]}", row, used[0])
    for k in [k for k in columns if has_top and not top[k]][:1]:
        hint = "write decimals with a point" if table.separator == "," and k == columns[-1] else ""
        raise table.error("this column has no label", int(table.cells[:, k].argmax()), k, hint)
    for k in _repeats(column_labels):
        raise table.error(f"two columns are called {top[columns[k]]}", column=columns[k])
    return Matrix(table, columns, row_labels, column_labels)


def is_numbering(texts: Sequence[str]) -> bool:
    """Whether they count up from 0, as pandas does, or from 1, as R does."""
    return any([*texts] == [str(first + k) for k in range(len(texts))] for first in (0, 1))


def _is_numbered_header(table: DataTable, columns: list[int], is_chain: bool) -> bool:
    """0, 1, 2 above a square is a header if that must be a chain, or its rows sum to 1."""
    if len(table) != len(columns) + 1 or not is_numbering([table.row(0)[k] for k in columns]):
        return False
    is_whole = abs(margins.summands(table, columns).sum(axis=1) - 1) <= margins.ROUNDED
    if is_whole.all() and not is_chain:
        hint = "label the columns with names, and delete that row if it is a header"
        raise table.error("this row may be a header, or data", 0, hint=hint)
    return is_chain or bool(is_whole[1:].all())


def _without_remarks(table: DataTable) -> tuple[DataTable, list[int]]:
    """The columns that count. That of the labels comes first, wherever it stands."""
    used, top = np.flatnonzero(table.cells.any(axis=0)).tolist(), {*table.row(0)}
    body = table.only(slice(1, None))
    if len(used) > 2 and _is_index(table, *used[:2]):
        used = used[1:]
    words = {k: {*body.column(k)} - {*BLANKS} for k in used if not is_number(table.row(-1)[k])}
    words = {k: texts for k, texts in words.items() if texts and _are_names([*texts])}
    labels = next((k for k, texts in words.items() if len(texts & top) > 1), None)
    if labels is None:
        return table, used
    remarks = [k for k in words if k != labels and table.row(0)[k] not in words[labels]]
    notes = [f"column {k + table.first_column} is ignored" for k in remarks]
    others = [k for k in used if k != labels and k not in remarks]
    return table.noted(*notes), [labels, *others]


def _is_index(table: DataTable, column: int, labels: int) -> bool:
    """Whether a column only numbers the rows, which have labels of their own in the next one."""
    (_, *numbers), (corner, *names) = table.column(column), table.column(labels)
    if not is_numbering(numbers) or is_number(corner) or len({*names}) < len(names):
        return False
    is_unnamed = table.row(0)[column] in ("", "Unnamed: 0")
    return _are_names(names) or (is_unnamed and {*names} <= {*table.row(0)[labels + 1 :]})


def _has_names(texts: list[str]) -> bool:
    """A label may be a number, and an entry may be mistyped, so two names or a half decide."""
    names = [text for text in texts if text not in BLANKS and not is_number(text)]
    return len(set(names)) > 1 or 2 * len(names) >= len(texts) > 0


def _are_names(texts: list[str]) -> bool:
    return not any(map(is_number, texts))


def _are_rising(texts: list[str]) -> bool:
    """As years or ages are."""
    numbers = [int(text) for text in texts if text.isdecimal() and len(text) < 10]
    return len(numbers) == len(texts) > 1 and numbers == sorted({*numbers})


def _repeats(labels: list[str] | None) -> list[int]:
    first: dict[str, int] = {}
    return [k for k, label in enumerate(labels or ()) if first.setdefault(label, k) != k][:1]


def _without_titles(table: DataTable) -> DataTable:
    """A title has no more than one number, and is narrower than a header or lies above one."""
    for row in range(len(table) - 1):
        cells, below = table.filled(row), table.filled(row + 1)
        is_narrow = len(cells) < max(2, table.width - 1) and table.width > 1
        is_data = is_number(cells[0]) or sum(map(is_number, cells)) > 1
        # A year may stand above the names of the columns.
        is_data &= not (len(cells) == 1 and len(below) > 2 and _are_names(below[1:]))
        is_above_header = _are_names(below) and not {*below[1:]} <= {*BLANKS}
        if is_data or not (is_narrow or is_above_header):
            return table.only(slice(row, None))
    return table.only(slice(-1, None))
