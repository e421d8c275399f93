"""Read whole columns as names, numbers, truth values and probabilities."""

import re
from collections.abc import Callable, Container, Sequence
from contextlib import suppress

import numpy as np

from mdpdsl.data.numerals import MISSING, TRUTHS, whole_number
from mdpdsl.data.table import DataTable
from mdpdsl.interop import rounding
from mdpdsl.model.arithmetic import TINY, Array, Doubles, Indices, Mask, objects, rational
from mdpdsl.runtime import limits
from mdpdsl.runtime.errors import MAX_ERRORS, MdpError, raise_together

MANY = 20_000
"""More distinct numbers than this, if they are plainly written, are read straight as doubles."""


def names(
    table: DataTable, columns: Sequence[int], missing: Container[str] = MISSING
) -> tuple[list[str], Indices]:
    """The names in these columns, and the number of each cell's name, or -1 where it is missing."""
    texts, places = table.distinct(columns)
    if "\n" in (joined := "".join(texts)):
        is_long = np.array(["\n" in text for text in texts])[places]
        table.refuse(is_long, "a name runs over several lines", columns, "close its quote")
    if re.search("[.,−]", joined):
        texts = as_read(texts, missing)
    numbers: dict[str, int] = {}
    codes = [-1 if text in missing else numbers.setdefault(text, len(numbers)) for text in texts]
    return list(numbers), np.array(codes, np.int32)[places]


def as_read(texts: list[str], missing: Container[str] = ()) -> list[str]:
    """A data frame with a missing value saves its whole numbers as 1.0, which is read as 1."""
    if any(text not in missing and whole_number(text) is None for text in texts):
        return texts
    return [text if text in missing else str(whole_number(text)) for text in texts]


def require_given(table: DataTable, column: int, is_missing: Mask) -> None:
    for row in np.flatnonzero(is_missing)[:1].tolist():
        text = table.row(row)[column]
        raise table.error(f"{text} is no name" if text else "a cell is empty", row, column)


def are_among(table: DataTable, columns: Sequence[int], wanted: Container[str]) -> Mask:
    """Marks the cells of these columns that hold one of these texts."""
    texts, places = table.distinct(columns)
    return np.array([text in wanted for text in texts], bool)[places]


def amounts(table: DataTable, columns: Sequence[int], zeros: Sequence[str] = ()) -> Array:
    """The numbers as doubles, or as fractions if some double would not print as its number."""
    texts, places = table.distinct(columns)
    if len(texts) > MANY and (doubles := _plain(table, texts, zeros)) is not None:
        return np.asarray(doubles[places])
    values = [numeral.value for numeral in table.numerals(columns, zeros)[0]]
    fits = all(rational(float(x)) == x and not 0 < abs(x) < TINY for x in values)
    return np.asarray((np.array(values, float) if fits else objects(values))[places])


def _plain(table: DataTable, texts: list[str], zeros: Sequence[str]) -> Doubles | None:
    texts = ["0" if text in zeros else text for text in texts]
    joined = " ".join(texts)
    if table.separator == ";" and "." not in joined:
        joined = joined.replace(",", ".")
    # Were they all like 1.234, the mark might group thousands.
    if re.search(r"[^-+0-9.eE ]", joined) or not re.search(r"\.(?!\d{3}\b)|^[^.]*$", joined):
        return None
    with suppress(ValueError):
        doubles = np.array(joined.split(" "), float)
        if len(doubles) == len(texts) and abs(doubles).max() <= limits.LARGEST_REWARD:
            return doubles
    return None


def truths(table: DataTable, role: str) -> Mask:
    if (column := table.roles.get(role)) is None:
        return np.zeros(len(table), bool)
    texts, places = table.distinct([column])
    for place, text in enumerate(texts):
        if text.casefold() not in TRUTHS:
            row = int((places[:, 0] == place).argmax())
            raise table.error(f"this must be true or false, and is {text}", row, column)
    return np.array([TRUTHS[text.casefold()] for text in texts])[places[:, 0]]


def whole_of(totals: Doubles) -> int:
    """What the rows should sum to: 100 where they are percentages without the sign."""
    return 100 if 50 < np.median(totals) < 150 else 1


def checked_sums(
    table: DataTable,
    columns: Sequence[int],
    zeros: Sequence[str],
    probabilities: Array,
    group: Indices,
    subject: Callable[[int], str],
    hint: str = "",
) -> list[str]:
    """Refuse any group of cells that is no distribution. Gives a note on the scaling.

    `group` is a column, with the group of each row, or a row, with that of each column.
    """
    doubles, by_rows = probabilities.astype(float), len(group) == len(table)
    table.refuse(doubles < 0, "a probability cannot be negative", columns)
    group = np.broadcast_to(group, doubles.shape)
    totals = np.bincount(group.ravel(), doubles.ravel()).astype(float)
    whole = whole_of(totals)
    gaps = abs(totals / whole - 1)
    if not len(rows := np.flatnonzero((gaps > rounding.UNSEEN)[group].any(axis=1))):
        return []
    numerals, places = table.only(rows).numerals(columns, zeros)
    is_written = table.cells[rows][:, columns] != 0
    values, units = np.array(numerals, float)[places[is_written]].T
    slack = rounding.slack(values, units, group[rows][is_written], 0 * totals) / whole
    errors: list[MdpError] = []
    for faulty in np.flatnonzero(rounding.are_faulty(gaps, slack))[:MAX_ERRORS].tolist():
        error = rounding.wrong_sum(subject(faulty), totals[faulty], slack[faulty], whole)
        row, k = np.argwhere(group == faulty)[0]
        row, column = (row, None) if by_rows else (None, columns[k])
        errors.append(table.error(error.message, row, column, error.hint or hint))
    raise_together(errors)
    return rounding.scaling_notes(totals, subject, whole)
