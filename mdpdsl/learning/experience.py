"""Read steps (s, a, r, s') from a table, as a person or a spreadsheet saved it."""

import re
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import pairwise
from os import PathLike
from typing import Any, NamedTuple

from mdpdsl.compiler.loading import read_text
from mdpdsl.language.parser import tidy
from mdpdsl.model.arithmetic import rational
from mdpdsl.model.model import Model
from mdpdsl.runtime import limits
from mdpdsl.runtime.errors import MAX_ERRORS, MdpError, Source, Span, located_in, raise_together

MAX_ROWS = 200_000
COLUMN_NAMES = {
    "s": "s st state from current currentstate",
    "a": "a at action",
    "r": "r rt rt+1 r' reward cost",
    "s'": "s' st+1 s2 state' next nexts snext nextstate newstate to sprime successor",
    "a'": "a' at+1 a2 action' nexta anext nextaction aprime",
    "episode": "episode ep",
    "": "t step time row # no return g gt",
}
"""The ways to head each column. The last kind is passed over."""
COLUMNS_BY_COUNT = {3: ("s", "r", "s'"), 4: ("s", "a", "r", "s'"), 5: ("s", "a", "r", "s'", "a'")}
NO_STEP = r"[\s,;|:-]*|\s*#.*|sep=."
"""An empty row, a rule under a header, a comment, or a spreadsheet's note of its separator."""
MINUS = str.maketrans("−–", "--")
QUOTED = r'"(?:[^"]|"")*"|“[^”]*”'
BRACKETED = r"\([^()]*(?:\([^()]*\)[^()]*)*\)|\[[^\]]*\]"
WRAPPED = re.compile(r"\s*[(<⟨](.*)[)>⟩],?\s*")
NUMBER = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)(?:/0*([1-9]\d*))?")


class Cell(NamedTuple):
    text: str
    span: Span | None = None


def read_steps(given: Any, model: Model | None) -> tuple[list[dict[str, Cell]], Source | None]:
    """The cells of each step, by column. `given` is the path of a file, or rows of values.

    A model, if there is one, helps to tell where a name ends and which cell is which.
    """
    if isinstance(given, str | PathLike):
        source = Source(str(given), tidy(read_text(given)))
        with located_in(source):
            return _rows(model, list(_lines(model, source.text))), source
    if not (
        isinstance(given, Sequence) and all(isinstance(row, tuple | list) and row for row in given)
    ):
        raise MdpError("a replay is the path of a file, or a list of rows (s, a, r, s')")
    return _rows(model, [[Cell(tidy(str(value)).strip()) for value in row] for row in given]), None


def _lines(model: Model | None, text: str) -> Iterator[list[Cell]]:
    """Split the rows at the separator that the first one uses, but not inside a name."""
    lines = [line for line in re.finditer(r".+", text) if not re.fullmatch(NO_STEP, line[0])]
    variables = model.states.shapes if model else ()
    later_variables = [rf", *{re.escape(name)} *=" for name in list(variables)[1:]]
    unbroken = "|".join([BRACKETED, *later_variables])
    bare = re.sub(f"{QUOTED}|{unbroken}", "x", _unwrapped(lines[0][0])) if lines else ""
    separator = next((mark for mark in "\t;|," if bare.strip().count(mark) >= 2), " ")
    ends = r"\s" if separator == " " else separator
    field = re.compile(rf" *(?:{QUOTED}) *(?![^{ends}])|(?:{unbroken}|[^{ends}])+")
    for line in lines:
        spans = [
            _trimmed(match, line.start())
            for match in field.finditer(_unwrapped(line[0]))
            if match[0].strip()
        ] or [Span(*line.span())]
        for before, after in pairwise(spans if separator in ",;|" else []):
            if text.count(separator, before.end, after.start) > 1:
                gap = Span(before.end, after.start)
                raise MdpError("a cell is empty here", gap, hint="write 0 for no reward")
        yield [Cell(text[span.start : span.end], span) for span in spans]


def _trimmed(match: re.Match[str], offset: int) -> Span:
    start = offset + match.end() - len(match[0].lstrip())
    return Span(start, start + len(match[0].strip()))


def _unwrapped(line: str) -> str:
    """Blank out the brackets of a row that is written as a tuple."""
    match = WRAPPED.fullmatch(line)
    if not match or re.search(r"^[^(]*\)", match[1]):
        return line
    return " " * match.start(1) + match[1]


def span_over(cells: Sequence[Cell]) -> Span | None:
    spans = [cell.span for cell in cells if cell.span]
    return Span(min(spans).start, max(spans).end) if spans else None


def _rows(model: Model | None, lines: list[list[Cell]]) -> list[dict[str, Cell]]:
    header = _header(model, lines[0]) if lines else None
    lines = lines[bool(header) :]
    if not lines:
        raise MdpError("there are no steps to replay", hint="write one row s, a, r, s' for each")
    if len(lines) > MAX_ROWS:
        raise MdpError(f"there are {len(lines):,} rows to replay; the limit is {MAX_ROWS:,}")
    rows, errors = [], []
    for number, cells in enumerate(lines, 1):
        try:
            rows.append(_row(model, cells, header))
        except MdpError as error:
            error.context = "" if error.span else f"in row {number}"
            errors.append(error)
        if len(errors) == MAX_ERRORS:
            break
    raise_together(errors)
    return rows


def _header(model: Model | None, cells: list[Cell]) -> list[str] | None:
    """A row with no number in it, and with a column's name, is a header."""

    def column(cell: Cell) -> str | None:
        word = re.sub(r"[\s_{}()$-]", "", re.sub("[′’]", "'", _text(cell).casefold()))
        return next((name for name, ways in COLUMN_NAMES.items() if word in ways.split()), None)

    columns = [column(cell) for cell in cells]
    if any(_is_number(cell) for cell in cells) or not any(columns):
        return None
    if "r" not in columns and model and any(_text(cell) in model.states for cell in cells):
        return None
    hint = "name the columns s, a, r and s', or leave the header out and keep to that order"
    for cell, name in zip(cells, columns, strict=True):
        if name is None:
            raise MdpError(f"the header has an unknown column, {_text(cell)}", cell.span, hint=hint)
        if name and columns.count(name) > 1:
            raise MdpError(f"the header has the column {name} twice", cell.span, hint=hint)
    for name in ("s", "r", "s'"):
        if name not in columns:
            raise MdpError(f"the header has no column {name}", span_over(cells), hint=hint)
    return [name or "" for name in columns]


def _row(model: Model | None, cells: list[Cell], header: Sequence[str] | None) -> dict[str, Cell]:
    columns = header or COLUMNS_BY_COUNT.get(len(cells), COLUMNS_BY_COUNT[4])
    if len(cells) == len(columns) - 1 and columns[-1] == "a'":
        columns = columns[:-1]
    # Without a header, a cell too few or too many shows as a reward in the wrong place.
    is_shifted = (
        not header
        and model is not None
        and (
            (len(cells) == 3 and len(model.action_of) > len(model.states) - model.is_terminal.sum())
            or (len(cells) == 5 and _is_number(cells[3]) and _text(cells[3]) not in model.states)
        )
    )
    if len(cells) != len(columns) or is_shifted:
        wanted = header or COLUMNS_BY_COUNT[4]
        hint = "separate the cells as in the first row"
        if len(cells) > len(wanted):
            hint = "write a decimal with a point, and quote a name that holds the separator"
        message = f"a row has {len(wanted)} cells ({', '.join(filter(None, wanted))})"
        raise MdpError(f"{message}, but this one has {len(cells)}", span_over(cells), hint=hint)
    return {name: Cell(_text(c), c.span) for name, c in zip(columns, cells, strict=True) if name}


def _text(cell: Cell) -> str:
    return cell.text[1:-1].replace('""', '"') if re.fullmatch(QUOTED, cell.text) else cell.text


def _is_number(cell: Cell) -> re.Match[str] | None:
    # A comma can be left in a cell only where it does not separate: then it is a decimal comma.
    return NUMBER.fullmatch(_text(cell).translate(MINUS).replace(" ", "").replace(",", ".").lower())


def reward_of(cell: Cell) -> Fraction:
    match = _is_number(cell)
    if not match:
        hint = "the columns are s, a, r and s', unless a header says otherwise"
        raise MdpError(f"the reward must be a number, and is {_text(cell)}", cell.span, hint=hint)
    if re.fullmatch(r"\D*[1-9]\d{0,2},\d{3}", _text(cell)):
        hint = "write a decimal with a point, and thousands without a comma"
        raise MdpError(f"{_text(cell)} can be read in two ways", cell.span, hint=hint)
    if not abs(float(match[1]) / float(match[2] or 1)) <= limits.LARGEST_REWARD:
        raise MdpError(f"a reward must lie within ±{limits.LARGEST_REWARD:g}", cell.span)
    return rational(float(match[1])) / rational(float(match[2] or 1))
