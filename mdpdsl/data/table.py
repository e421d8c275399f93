"""A table's cells, its header, and the errors that point at a row and a column."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property

import numpy as np

from mdpdsl.data.dates import is_date
from mdpdsl.data.numerals import Numeral, decimal_mark, is_number, readings
from mdpdsl.model.arithmetic import Array, Indices, Mask, Objects, objects
from mdpdsl.runtime import limits
from mdpdsl.runtime.errors import MdpError, SourceText, did_you_mean, listing

IN_MEMORY = "table"
"""What errors call a data frame, or a list of rows."""
TITLE_ROWS = 100
"""The header is looked for in this many rows."""
Merged = tuple[range, range]
"""The rows and columns of a workbook's cells that show as one, by their numbers in the file."""


def heading_key(text: str) -> str:
    """What is left of a heading without its case, spaces and punctuation."""
    return re.sub(r"[\s_{}()$.:-]", "", re.sub("[′’]", "'", text.casefold()))


@dataclass(frozen=True, eq=False)
class DataTable:
    """The cell in row i and column j holds `texts[cells[i, j]]`, and `texts[0]` is empty.

    Each text is kept once, so that work on a long table is done once for each.
    """

    source: SourceText
    texts: Objects
    cells: Indices
    rows: Indices
    """The number of each row in the file, from 1."""
    first_column: int = 1
    separator: str = ""
    header: tuple[str, ...] = ()
    roles: Mapping[str, int] = field(default_factory=dict)
    """In a table that is a model: the column that holds the state, the action and so on."""
    notes: tuple[str, ...] = ()
    """What was passed over."""
    numbering: Indices | None = None
    """The index of a data frame, by row number, if it is of whole numbers and so no column."""
    merged: Sequence[Merged] = ()
    errors: Sequence[int] = ()
    """The codes of a spreadsheet's errors, such as #DIV/0!."""

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def width(self) -> int:
        return int(self.cells.shape[1])

    @cached_property
    def quoted(self) -> set[str]:
        """The texts that the file puts in quotes."""
        found = re.findall(r'"((?:[^"\n]|"")*)"', self.source.text)
        return {text.replace('""', '"') for text in {*found}}

    def kinds(self, row: int) -> list[str]:
        return [text and ("number" if is_number(text) else "name") for text in self.row(row)]

    def row(self, index: int) -> list[str]:
        return list(self.texts[self.cells[index]])

    def filled(self, row: int) -> list[str]:
        return list(filter(None, self.row(row)))

    def column(self, index: int) -> list[str]:
        return list(self.texts[self.cells[:, index]])

    def only(self, rows: slice | list[int] | Array) -> DataTable:
        return replace(self, cells=self.cells[rows], rows=self.rows[rows])

    def noted(self, *notes: str) -> DataTable:
        return replace(self, notes=(*self.notes, *notes))

    def columns_for(self, *roles: str) -> list[int]:
        """Those of these roles that the table has."""
        return [self.roles[role] for role in roles if role in self.roles]

    def has(self, *roles: str) -> bool:
        """Whether there is a column for any of them."""
        return bool(self.columns_for(*roles))

    def gives(self, role: str) -> Mask:
        """Marks the rows that have something in the column for this role."""
        return np.asarray(self.cells[:, self.columns_for(role)].any(axis=1))

    def reaches(self) -> Indices:
        """For each row, the number of cells up to the last that is filled."""
        return np.asarray(self.width - (self.cells[:, ::-1] != 0).argmax(axis=1))

    def first_row(self, fits: Callable[[list[str]], object]) -> int | None:
        return next((i for i in range(min(len(self), TITLE_ROWS)) if fits(self.row(i))), None)

    def first_full_row(self) -> int:
        """The first row that is as wide as most, and so is no title."""
        reaches = self.only(slice(2 * TITLE_ROWS)).reaches()
        return int((reaches >= np.sort(reaches)[len(reaches) // 2]).argmax())

    def headed(self, row: int | None = None) -> DataTable:
        """The rows under this one, which is their `header`. By default it is the first full row."""
        row = self.first_full_row() if row is None else row
        body = self.only(slice(row + 1, None))
        # Files that were joined end to end repeat their header.
        body = body.only((body.cells != self.cells[row]).any(axis=1))
        if not len(body):
            raise self.error("there are no rows under the header")
        for title in filter(lambda title: self.is_like(title, body), range(row)):
            hint = "move it under the header, or delete it"
            raise self.error("this row is above the header, but looks like data", title, hint=hint)
        return body.named(self.row(row)[: self.only([row]).reaches()[0]])

    def is_like(self, row: int, body: DataTable) -> bool:
        """Whether the row has cells in common with these others, or their shape. No title has."""
        shared = int(((body.cells == self.cells[row]).any(axis=0) & (self.cells[row] != 0)).sum())
        has_shape = self.kinds(row) == body.kinds(0)
        return shared > 1 or (has_shape and (shared > 0 or is_number(self.row(row)[0])))

    def named(self, header: Sequence[str]) -> DataTable:
        """The table with these names for its columns. No row may have more cells."""
        count = len(header)
        for row in np.flatnonzero(self.cells[:, count:].any(axis=1))[:1].tolist():
            wanted = f"a row has {count} cells ({listing(header)})"
            hint = "write a decimal with a point, and quote a name that holds the separator"
            raise self.error(f"{wanted}, but this one has {self.reaches()[row]}", row, hint=hint)
        cells = np.pad(self.cells[:, :count], [(0, 0), (0, max(0, count - self.width))])
        return replace(self, cells=cells, header=tuple(header))

    def find(self, *names: str) -> int | None:
        """The column with one of these headings, whatever its case and spacing."""
        keys = set(map(heading_key, names))
        found = [j for j, text in enumerate(self.header) if text in names]
        found = found or [j for j, text in enumerate(self.header) if heading_key(text) in keys]
        if len(found) > 1:
            one, other = (j + self.first_column for j in found[:2])
            message = f"columns {one} and {other} are both called {self.header[found[0]]}"
            raise self.error(message, hint="rename one")
        return found[0] if found else None

    def index(self, name: str) -> int:
        """As `find`, but the column must be there."""
        if (column := self.find(name)) is None:
            known = list(filter(None, self.header))
            hint = did_you_mean(name, known, f"the columns are {listing(known)}")
            raise self.error(f"there is no column {name}", hint=hint)
        return column

    def require_filled(self, column: int, hint: str = "") -> None:
        self.require_sound([column])
        self.refuse(self.cells[:, column] == 0, "a cell is empty", [column], hint)

    def require_sound(self, columns: Sequence[int]) -> None:
        """No cell may hold an error, or be merged, which leaves all but the first one empty."""
        if self.errors:
            for row, k in np.argwhere(np.isin(self.cells[:, columns], self.errors))[:1].tolist():
                message = f"this cell holds the error {self.row(row)[columns[k]]}"
                raise self.error(message, row, columns[k])
        self.require_unmerged(columns if self.header else ())

    def require_unmerged(self, columns: Sequence[int]) -> None:
        for rows, spanned in self.merged:
            for column in (k for k in columns if k + self.first_column in spanned):
                is_merged = (rows[0] <= self.rows) & (self.rows <= rows[-1])
                hint = "unmerge them, and fill in each"
                self.refuse(is_merged, "this is one of several merged cells", [column], hint)

    def require_no_empty_row(self, hint: str) -> None:
        """In a lone column, an empty row may be a missing value."""
        steps = np.diff(self.rows)
        if self.width == 1 and len(steps) and steps.min() < steps.max():
            raise self.error("the row above this one is empty", int(steps.argmax()) + 1, hint=hint)

    def distinct(self, columns: Sequence[int]) -> tuple[list[str], Indices]:
        """The texts in these columns, and for each of their cells the place of its own."""
        self.require_sound(columns)
        cells, is_used = self.cells[:, columns], np.zeros(len(self.texts), bool)
        is_used[cells] = True
        return self.texts[is_used].tolist(), (np.cumsum(is_used, dtype=np.int32) - 1)[cells]

    def numerals(
        self, columns: Sequence[int], zeros: Sequence[str] = ()
    ) -> tuple[list[Numeral], Indices]:
        """As `distinct`, for numbers. The texts in `zeros` stand for 0."""
        texts, places = self.distinct(columns)
        numerals, marks = [], None
        for place, text in enumerate(texts):
            found, fault, hint = readings("0" if text in zeros else text), "", ""
            if len({each.value for each in found.values()}) > 1:
                if marks is None:
                    others = self.texts if self.separator == ";" else texts
                    marks = decimal_mark(others, self.separator)
                mark = marks.get("," if "," in text else ".")
                found = {mark: found[mark]} if mark else {}
                fault = f"{text} can be read in two ways"
                hint = "write thousands without a mark, or give a decimal one more digit"
            if numeral := next(iter(found.values()), None):
                if abs(numeral.value) <= limits.LARGEST_REWARD:
                    numerals.append(numeral)
                    continue
                fault = f"a number must lie within ±{limits.LARGEST_REWARD:g}"
            elif not text:
                fault, hint = "a cell is empty", "write 0 if that is meant"
            elif is_date(text):
                fault = f"this must be a number, and is the date {text}"
                hint = "a spreadsheet turns a fraction such as 1/2 into a date: type =1/2, or 0.5"
            row, column = np.argwhere(places == place)[0]
            fault = fault or f"this must be a number, and is {text[:60]}"
            raise self.error(fault, row, columns[column], hint=hint)
        return numerals, places

    def numbers(self, column: int) -> list[Fraction]:
        """A column's numbers, each exactly as it is printed."""
        numerals, places = self.numerals([column])
        return list(objects(each.value for each in numerals)[places[:, 0]])

    def refuse(
        self, is_wrong: Mask, message: str, columns: Sequence[int] = (), hint: str = ""
    ) -> None:
        """Raise an error at the first row that is marked, or the first cell of these columns."""
        for row, k in np.argwhere(is_wrong.reshape(len(self), len(columns) or 1))[:1].tolist():
            raise self.error(message, row, columns[k] if columns else None, hint)

    def error(
        self, message: str, row: int | None = None, column: int | None = None, hint: str = ""
    ) -> MdpError:
        """An error that gives the row and the column by their numbers in the file."""
        place = [] if row is None else [f"row {self.rows[row]}"]
        if column is not None:
            title = self.header[column] if column < len(self.header) else ""
            place.append(f"column {column + self.first_column}" + (f" ({title})" if title else ""))
        error = MdpError(f"{', '.join(place)}: {message}".removeprefix(": "), hint=hint)
        if row is not None:
            error.context = listing([text[:30] for text in self.row(row)], 12).rstrip(", ")
        error.source = SourceText(self.source.name, "")
        return error
