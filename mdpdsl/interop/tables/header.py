"""Find a table's header, and the kind that it or --columns gives each column."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from mdpdsl.data.dates import is_date
from mdpdsl.data.headings import USUAL_NAMES, role_of
from mdpdsl.data.matrices import is_numbering
from mdpdsl.data.numerals import MISSING, is_number
from mdpdsl.data.table import DataTable, heading_key
from mdpdsl.runtime.errors import MdpError, did_you_mean
from mdpdsl.runtime.options import Option

Columns = str | Sequence[str] | Mapping[str, str | Sequence[str]]

IGNORE = "ignore"
NUMERIC = ("prob", "rate", "duration", "count", "reward", "cost")


def under_header(
    table: DataTable, columns: Columns | None
) -> tuple[DataTable, list[str | None]] | None:
    """The rows under the header, and each column's kind. None if this can only be a matrix."""
    pairs = _pairs(columns)
    if pairs and not any(heading for _, heading in pairs):
        return _by_position(table, [role for role, _ in pairs])
    if {role for role, _ in pairs} <= {IGNORE} and _header_row(table) is None:
        return None
    return _by_heading(table, pairs)


def without_ignored(table: DataTable, columns: Columns | None) -> DataTable:
    """A matrix, with those of its columns emptied that are to be ignored."""
    cells = table.cells.copy()
    for _, heading in _pairs(columns):
        cells[:, _headed(table, [heading]).index(heading)] = 0
    return replace(table, cells=cells).only(np.flatnonzero(cells.any(axis=1)))


def _pairs(columns: Columns | None) -> list[tuple[str, str]]:
    """Each kind of column that is given, with its heading unless they go by position."""
    if isinstance(columns, Mapping):
        lists = {k: v if isinstance(v, list | tuple) else [v] for k, v in columns.items()}
        columns = [f"{role}={heading}" for role, headings in lists.items() for heading in headings]
    words = columns.split(",") if isinstance(columns, str) else () if columns is None else columns
    if not isinstance(words, Iterable):
        raise MdpError(f"{Option.COLUMNS} takes a text, a list or a dict")
    pairs = []
    for word in words:
        name, equals, heading = map(str.strip, str(word).partition("="))
        role = IGNORE if name in ("", "-", "_", IGNORE) else role_of(name)
        if role is None:
            known = f"the kinds are {', '.join(USUAL_NAMES)} and {IGNORE}"
            hint = did_you_mean(name, USUAL_NAMES, known)
            hint = f"write {heading}={name}" if role_of(heading) else hint
            raise MdpError(f"there is no kind of column called {name}", hint=hint)
        pairs.append((role, heading))
        if bool(heading) != bool(pairs[0][1]) or bool(heading) != bool(equals):
            hint = "list every column, as in state,-,cost, or name some, as in step=week"
            raise MdpError(f"{Option.COLUMNS} goes either by position or by heading", hint=hint)
    return pairs


def _header_row(table: DataTable) -> int | None:
    """The row that names kinds of column, unless it heads a matrix."""
    row = table.first_row(_is_header)
    if row is None and "state" in map(heading_key, table.row(full := table.first_full_row())):
        row = full
    return None if row is None or _heads_a_matrix(table, row) else row


def _is_header(cells: list[str]) -> bool:
    """In a row of data, a state or an action may happen to be called s or a."""
    roles = set() if any(map(is_number, cells)) else {*map(role_of, cells)} - {None}
    return len(roles) > 1 and bool({"state", "next"} & roles)


def _heads_a_matrix(table: DataTable, row: int) -> bool:
    """`From,A,B` is such a header if the rows under it are called A and B."""
    if len(table) - row > 2 * table.width + 10:
        return False
    is_numbered = table.width > 2 and is_numbering(table.column(0)[row + 1 :])
    return _labels_both(table, row, 0) or (is_numbered and _labels_both(table, row, 1))


def _labels_both(table: DataTable, row: int, first: int) -> bool:
    side = [label.casefold() for label in table.column(first)[row + 1 :]]
    top = {label.casefold() for label in table.row(row)[first + 1 :] if label}
    are_numbers = all(is_number(cell) for cell in table.row(-1)[first + 1 :] if len(cell) > 1)
    return are_numbers and len({*side}) == len(side) and 2 * len(top & {*side}) >= len(top)


def _headed(table: DataTable, headings: Iterable[str]) -> DataTable:
    """The rows under the one that has these headings."""
    wanted = {heading_key(heading) for heading in headings if not heading.isdecimal()}
    row = table.first_row(lambda cells: wanted <= {*map(heading_key, cells)}) if wanted else None
    if row is None or table.reaches()[row] < table.reaches()[table.first_full_row()]:
        row = _header_row(table)
    return table.headed(row)


def _by_heading(
    table: DataTable, pairs: list[tuple[str, str]]
) -> tuple[DataTable, list[str | None]]:
    """The columns that are not named go by their headings. One with none goes by its number."""
    table, given = _headed(table, (heading for _, heading in pairs)), {role for role, _ in pairs}
    roles = [None if role in given else role for role in map(role_of, table.header)]
    header, named = list(table.header), set[int]()
    for role, heading in pairs:
        unheaded = {str(k + table.first_column): k for k, each in enumerate(header) if not each}
        column = unheaded[heading] if heading in unheaded else table.index(heading)
        if column in named:
            raise table.error(f"{Option.COLUMNS} names this column twice", column=column)
        named.add(column)
        roles[column] = role
        if role == "step" and role_of(heading):
            header[column] = role
    return replace(table, header=tuple(header)), roles


def _by_position(table: DataTable, roles: list[str]) -> tuple[DataTable, list[str | None]]:
    row = table.first_full_row()
    width = table.only(slice(row, row + 1)).reaches()[0]
    if len(roles) > table.width or len(roles) < width:
        message = f"{Option.COLUMNS} names {len(roles)} columns, but this row has {width}"
        raise table.error(message, row, hint="write - for a column to ignore")
    body = table.only(slice(row, None))
    # A first row of data may be short.
    row = next((title for title in range(row) if table.is_like(title, body)), row)
    is_header = _starts_with_header(table.only(slice(row, None)), roles)
    skipped = [f"row {number} is ignored, as a title" for number in table.rows[:row]]
    skipped += [f"row {table.rows[row]} is taken as the header"] if is_header else []
    is_kept = np.arange(len(table)) >= row
    if is_header:
        # Files that were joined end to end repeat it.
        is_kept &= (table.cells != table.cells[row]).any(axis=1) | (not table.rows[row])
        is_kept[row] = False
    if not is_kept.any():
        raise table.error("there are no rows under the header")
    return replace(table.only(is_kept), notes=tuple(skipped)).named(roles), [*roles]


def _starts_with_header(table: DataTable, roles: list[str]) -> bool:
    """It does if the first row has a word above numbers or dates, or a heading that we know."""
    first, body = table.row(0), table.only(slice(1, None))
    # A data frame that has no names for its columns numbers them.
    if not table.rows[0]:
        return True
    numbers = [first[k] for k, role in enumerate(roles) if role in NUMERIC]
    labels = [table.cells[0, k] for k, r in enumerate(roles) if r in ("state", "action", "next")]
    if _is_header(first):
        return True
    if not len(body) or any(map(is_number, numbers)) or any(code in body.cells for code in labels):
        return False
    own, *below = ([_is_amount(cell) for cell in row] for row in (first, body.row(0), body.row(-1)))
    is_word = ~np.array(own) & [cell not in MISSING for cell in first]
    if (is_word & np.all(below, axis=0)).any():
        return True
    if any(own):
        return False
    if any(role_of(cell) == role for cell, role in zip(first, roles, strict=False)):
        return True
    example = ",".join(f"{role}={cell}" for role, cell in zip(roles, first, strict=False))
    hint = f"for a header, give {Option.COLUMNS:{example}}; for data, put a header above it"
    raise table.error("this row may be a header, or data", 0, hint=hint)


def _is_amount(text: str) -> bool:
    return is_number(text) or is_date(text)
