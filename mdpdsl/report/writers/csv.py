"""One table, for spreadsheets and data frames."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

from mdpdsl.report.document import Cell, Figure, Options, Table, text_of
from mdpdsl.runtime.errors import printable

FORMULA = re.compile(r"\s*(?!-\d+$)[-+=@]")


def write(table: Table, options: Options) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_field, table.headers))
    writer.writerows(zip(*map(_fields, table.columns), strict=True))
    return text.getvalue().removesuffix("\n")


def _fields(column: Sequence[Cell]) -> Iterable[Cell]:
    """One look at a whole column is much faster than one at each cell."""
    kinds = set(map(type, column))
    if kinds == {str}:
        joined = " ".join(column)  # type: ignore[arg-type]
        if joined.isprintable() and not any(f" {sign}" in f" {joined}" for sign in "-+=@"):
            return column
    return column if kinds == {Figure} else map(_field, column)


def _field(cell: Cell) -> str:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    if isinstance(cell, Figure):
        return cell
    text = printable(text_of(cell))
    return f"'{text}" if FORMULA.match(text) else text
