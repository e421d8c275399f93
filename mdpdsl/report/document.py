"""What a view says, before it takes a format. A plain string is text, and is always escaped."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from mdpdsl.model.arithmetic import Indices
from mdpdsl.runtime.errors import MdpError
from mdpdsl.runtime.options import Option

HEAD, TAIL, LONGEST_UNCUT = 25, 10, 60
MINUS = "−"
LINE_WIDTH = 66
"""Characters of a formula that fit beside its name on a line."""
MAX_DIGITS = 15
DIGITS: ContextVar[int | None] = ContextVar("digits", default=None)
"""The significant digits that were asked for, while a result is shown."""


class Options(NamedTuple):
    whole: bool = False
    """Show every row of a long table."""
    longest: int = LONGEST_UNCUT
    """Otherwise, a table of more rows loses its middle."""
    q: bool = False
    first_step: bool = False
    standalone: bool = False
    spell: Callable[[str], str] = str
    """Spells out the characters that a terminal lacks."""
    where: str | None = None
    """A condition that picks the states to show. `selection` applies it."""
    over: Sequence[str] = ()
    """The variables along the axes of a plot."""
    frames: Sequence[int] = ()
    """The steps of a trace that are shown."""
    digits: int | None = None
    rules: bool = False
    """Show the policy as rules, in place of the table."""
    best: bool = False
    """Name the best point of a sweep."""


@contextmanager
def with_digits(digits: int | None) -> Iterator[None]:
    """Inside, numbers get so many significant digits, or as many of them as are sure."""
    if digits is not None and (type(digits) is not int or not 1 <= digits <= MAX_DIGITS):
        hint = f"for every digit, use {Option.EXACT}"
        raise MdpError(f"digits must be a whole number from 1 to {MAX_DIGITS}", hint=hint)
    token = DIGITS.set(digits or DIGITS.get())
    try:
        yield
    finally:
        DIGITS.reset(token)


class Figure(str):
    """A number in digits, such as `-2.5`, `16/3`, `1e-09` or `inf`."""


class Level(IntEnum):
    """How tightly a term holds together."""

    SUM = 0
    QUOTIENT = 1
    PRODUCT = 2
    ATOM = 3


class Math(NamedTuple):
    """Mathematics as plain text and as LaTeX. `notation` builds formulas out of these."""

    text: str
    latex: str
    code: str = ""
    """As SymPy reads it."""
    level: Level = Level.ATOM
    before: str = ""
    """What parts it, in text, from a factor on its left: nothing, a space or a dot."""
    after: str = ""

    @property
    def is_negative(self) -> bool:
        """Whether it begins with a minus sign."""
        return self.text.startswith(MINUS)

    @property
    def length(self) -> int:
        """The signs that there are to read. Brackets come free."""
        return len(self.text) - sum(map(self.text.count, " ()·"))


Cell = str | Math
Cells = dict[Cell, Sequence[Cell]]
"""The columns of a table, by header."""
Line = tuple[Math, Math]


class Heading(NamedTuple):
    text: str


class Paragraph(NamedTuple):
    parts: Sequence[Cell]


class Code(NamedTuple):
    """Lines of the language, to be copied as they stand."""

    lines: Sequence[str]


class Equations(NamedTuple):
    """Lines of a left side and a right side, which starts with its relation, aligned between."""

    lines: Sequence[Line]


class Cases(NamedTuple):
    """A name, and the formula that it equals under each condition."""

    name: Math
    rows: Sequence[Line]

    @property
    def is_long(self) -> bool:
        """Whether a formula leaves no room for a column of conditions."""
        return any(len(formula.text) > LINE_WIDTH for formula, _ in self.rows)


class TextTable(NamedTuple):
    """Columns under headers. A table without headers is a grid."""

    headers: Sequence[Cell]
    columns: Sequence[Sequence[Cell]]
    left_out: int = 0
    """How many rows are missing after the first `HEAD`."""

    @staticmethod
    def of(columns: Cells, left_out: int = 0) -> "TextTable":
        return TextTable(list(columns), list(columns.values()), left_out)

    @property
    def omission(self) -> str:
        return f"... {self.left_out:,} more rows: add {Option.ALL}, or use {Option.FORMAT:csv}"


Block = Heading | Paragraph | Code | Equations | Cases | TextTable


def width_of(columns: Iterable[Sequence[Cell]], gap: int = 2) -> int:
    """In characters, with a gap after each column."""
    return sum(gap + max(map(len, map(text_of, cells)), default=0) for cells in columns)


def paragraph(*parts: Cell) -> Paragraph:
    return Paragraph(parts)


def rows_to_show(count: int, options: Options) -> Indices:
    if options.whole or count <= options.longest:
        return np.arange(count)
    return np.concatenate([np.arange(HEAD), np.arange(count - TAIL, count)])


def cut(rows: Indices, options: Options) -> tuple[Indices, int]:
    """The rows that a table shows, and how many it leaves out."""
    shown = rows[rows_to_show(len(rows), options)]
    return shown, len(rows) - len(shown)


def text_of(cell: Cell) -> str:
    return cell.text if isinstance(cell, Math) else cell


def is_numeric(column: Sequence[Cell]) -> bool:
    return any(isinstance(cell, Figure) for cell in column[:LONGEST_UNCUT])
