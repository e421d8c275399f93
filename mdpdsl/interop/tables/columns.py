"""Find a table's header, and the role that it or --columns gives each column."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from mdpdsl.data.dates import is_date
from mdpdsl.data.headings import LIKE_COUNTS, USUAL_NAMES, role_of
from mdpdsl.data.margins import without_footnotes, without_total
from mdpdsl.data.matrices import is_numbering
from mdpdsl.data.numerals import MISSING, is_number, whole_number
from mdpdsl.data.table import DataTable, heading_key
from mdpdsl.runtime.errors import MdpError, did_you_mean, listing
from mdpdsl.runtime.options import Option

Columns = str | Sequence[str] | Mapping[str, str | Sequence[str]]
Headed = tuple[DataTable, list[str | None]]
"""The rows under the header, and the role of each column."""

IGNORE = "ignore"
NUMERIC = ("prob", "rate", "duration", "count", "reward", "cost")
STATE_FACTS = ("start_probability", "terminal_value", "final_value")
OF_TRANSITIONS = ("state", "action", "next", "prob", "reward", "cost", "done", *STATE_FACTS)
OF_LOGS = ("state", "action", "next", "count", "reward", "cost", "done", "truncated")
OF_TRAJECTORIES = ("state", "action", "reward", "cost", "done", "truncated", "episode", "step")
FEW_AMOUNTS = 10


def with_roles(table: DataTable, columns: Columns | None) -> DataTable | None:
    """The rows under the header, with their `roles`. None if this can only be a matrix.

    A column that is to be ignored is headed with a dash.
    """
    pairs = _pairs(columns)
    if pairs and not any(heading for _, heading in pairs):
        table, roles = _by_position(table, [role for role, _ in pairs])
    elif {role for role, _ in pairs} <= {IGNORE} and _header_row(table) is None:
        return None
    else:
        table, roles = _by_heading(table, pairs)
    endings = {heading_key(table.header[k]): k for k, role in enumerate(roles) if role == "done"}
    if endings.keys() == {"done", "terminated"}:
        # Gymnasium's done is also true where an episode is only cut off.
        roles[endings["done"]] = IGNORE
    header = tuple("-" if r == IGNORE else h for h, r in zip(table.header, roles, strict=True))
    table = replace(table, header=header, roles=_used(table, roles))
    table = _without_dashes(_without_footer(table))
    if table.has("next") and not table.has("prob", "rate", "count"):
        table = _with_counts(table)
    ignored = [
        table.header[k] or f"column {k + table.first_column}"
        for k in _unused_columns(table)
        if roles[k] not in ("episode", IGNORE)
    ]
    return table.noted(f"these columns are ignored: {listing(ignored)}") if ignored else table


def _unused_columns(table: DataTable) -> list[int]:
    others = [k for k in range(table.width) if k not in table.roles.values()]
    return [k for k in others if table.cells[:, k].any()]


def unknown_columns(table: DataTable) -> list[int]:
    """Those that hold something, and of which neither the header nor the user says what it is."""
    harmless = ("next_action", "episode", "step") if table.has("next") else ("next_action",)
    headings = {k: table.header[k] for k in _unused_columns(table)}
    return [k for k, text in headings.items() if text != "-" and role_of(text) not in harmless]


def name_of(table: DataTable, column: int) -> str:
    """What --columns may call it, without the marks that a shell would need quotes for."""
    return re.sub(r"[\s(){}$:]", "", table.header[column]) or str(column + table.first_column)


def ignoring(table: DataTable, column: int) -> str:
    return f"{Option.COLUMNS:ignore={name_of(table, column)}}"


def name_it(table: DataTable, column: int, role: str) -> str:
    naming = f"{Option.COLUMNS:{role}={name_of(table, column)}}"
    return f"give {naming}, or else {ignoring(table, column)}"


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


def _by_heading(table: DataTable, pairs: list[tuple[str, str]]) -> Headed:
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


def _by_position(table: DataTable, roles: list[str]) -> Headed:
    row = table.first_full_row()
    width = table.only([row]).reaches()[0]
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


def _used(table: DataTable, roles: Sequence[str | None]) -> dict[str, int]:
    """The column of each role that this kind of table has a use for."""
    used: Sequence[str]
    used = OF_TRANSITIONS if "prob" in roles else OF_LOGS if "next" in roles else OF_TRAJECTORIES
    if _has_rates(table, roles):
        used = (*OF_TRANSITIONS, "rate")
    found: dict[str, int] = {}
    for column, role in enumerate(roles):
        if role and role in (*used, "duration"):
            rivals = ("reward", "cost") if role in ("reward", "cost") else (role,)
            for other in (found[rival] for rival in rivals if rival in found):
                message = f"this column and {table.header[other]} could both be the {role}"
                hint = f"leave one out, as in {ignoring(table, column)}"
                raise table.error(message, column=column, hint=hint)
            found[role] = column
    for role in ("state", "next") if {"prob", "count"} & {*roles} else ("state",):
        if role not in found:
            what = "next state" if role == "next" else role
            message = f"there is no column for the {what} among {listing(table.header)}"
            raise table.error(message, hint=f"say which it is, as in {Option.COLUMNS:{role}=NAME}")
    return found


def _has_rates(table: DataTable, roles: Sequence[str | None]) -> bool:
    """Rates stand where probabilities or counts would. Beside those, they are something else."""
    if "rate" not in roles or "next" not in roles or "count" in roles:
        return False
    if "prob" not in roles:
        return True
    rates, chances = (table.cells[:, roles.index(role)] != 0 for role in ("rate", "prob"))
    return bool((rates & ~chances).any())


def _without_footer(table: DataTable) -> DataTable:
    """A row that states a transition is data, even if its state is called Total."""

    def gives(row: list[str], *wanted: str) -> bool:
        filled = {role for role, column in table.roles.items() if row[column]}
        return filled >= {*wanted} or "terminal_value" in filled

    body = without_footnotes(table, lambda row: gives(row, "action", "next"))
    return without_total(body, lambda row: gives(row, "next"))


def _without_dashes(table: DataTable) -> DataTable:
    """A row of dashes is a rule, or in a log a gap, unless a state is so named."""
    is_dash = table.texts[table.cells[:, table.roles["state"]]] == "-"
    dashes = table.cells[is_dash]
    if table.width == 1 or not len(dashes) or (dashes != dashes[0, table.roles["state"]]).any():
        return table
    blanked = replace(table, cells=np.where(is_dash[:, None], 0, table.cells))
    return table.only(~is_dash) if table.has("prob", "rate") else blanked


def _with_counts(table: DataTable) -> DataTable:
    """A table that lists each step once may be a table of counts, under any heading."""
    unknown = unknown_columns(table)
    named = [k for k in unknown if heading_key(table.header[k]) in LIKE_COUNTS]
    doubtful = [k for k in named if any(map(is_number, table.distinct([k])[0]))]
    if len(doubtful) == 1 and are_distinct(table, list(table.roles.values())):
        is_index = len(table) > 2 and is_numbering(table.column(doubtful[0]))
        if not is_index:
            return replace(table, roles={**table.roles, "count": doubtful[0]})
    steps = table.columns_for("state", "action", "next")
    paid = table.columns_for("reward", "cost")
    # Amounts that vary freely make every row of a log distinct.
    steps += [k for k in paid if unknown and len(table.distinct([k])[0]) <= FEW_AMOUNTS]
    if unknown and are_distinct(table, steps):
        doubtful += [k for k in unknown if _may_be_counts(table.column(k))]
    for column in doubtful:
        hint = name_it(table, column, "count")
        raise table.error("these may be counts", column=column, hint=hint)
    return table


def are_distinct(table: DataTable, columns: list[int]) -> bool:
    """Whether no two rows agree in all these columns. In a long log, the first few show it."""
    parts = (table.cells[:1000, columns], table.cells[:, columns])
    return all(len(np.unique(part, axis=0)) == len(part) for part in parts)


def _may_be_counts(texts: list[str]) -> bool:
    are_whole = all(whole_number(text.replace(",", "")) is not None for text in texts)
    return are_whole and len({*texts}) > 1 and not is_numbering(texts)
