"""Decide which columns of a table are used, and for what."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from mdpdsl.data.headings import LIKE_COUNTS, role_of
from mdpdsl.data.margins import without_footnotes, without_total
from mdpdsl.data.matrices import is_numbering
from mdpdsl.data.numerals import is_number, whole_number
from mdpdsl.data.table import DataTable, heading_key
from mdpdsl.interop.tables.header import IGNORE, Columns, under_header
from mdpdsl.runtime.errors import listing
from mdpdsl.runtime.options import Option

Roles = dict[str, int]
"""The column that holds the state, the action and so on."""

STATE_FACTS = ("start_probability", "terminal_value", "final_value")
OF_TRANSITIONS = ("state", "action", "next", "prob", "reward", "cost", "done", *STATE_FACTS)
OF_LOGS = ("state", "action", "next", "count", "reward", "cost", "done", "truncated")
OF_TRAJECTORIES = ("state", "action", "reward", "cost", "done", "truncated", "episode", "step")
FEW_AMOUNTS = 10


def with_roles(table: DataTable, columns: Columns | None) -> tuple[DataTable, Roles] | None:
    """The rows under the header, and their columns. None if this can only be a matrix.

    A column that is to be ignored is headed with a dash.
    """
    if not (headed := under_header(table, columns)):
        return None
    table, roles = headed
    endings = {heading_key(table.header[k]): k for k, role in enumerate(roles) if role == "done"}
    if endings.keys() == {"done", "terminated"}:
        # Gymnasium's done is also true where an episode is only cut off.
        roles[endings["done"]] = IGNORE
    found = _used(table, roles)
    header = tuple("-" if r == IGNORE else h for h, r in zip(table.header, roles, strict=True))
    table = _without_dashes(_without_footer(replace(table, header=header), found), found)
    if "next" in found and not found.keys() & {"prob", "rate", "count"}:
        found |= _counts(table, found)
    ignored = [
        table.header[k] or f"column {k + table.first_column}"
        for k, role in enumerate(roles)
        if k not in found.values() and role not in ("episode", IGNORE) and table.cells[:, k].any()
    ]
    notes = [f"these columns are ignored: {listing(ignored)}"] if ignored else []
    return replace(table, notes=(*table.notes, *notes)), found


def unknown_columns(table: DataTable, roles: Roles) -> list[int]:
    """Those that hold something, and of which neither the header nor the user says what it is."""
    harmless = ("next_action", *(("episode", "step") if "next" in roles else ()))
    return [
        k
        for k, heading in enumerate(table.header)
        if k not in roles.values() and heading != "-" and role_of(heading) not in harmless
        if table.cells[:, k].any()
    ]


def name_of(table: DataTable, column: int) -> str:
    """What --columns may call it, without the marks that a shell would need quotes for."""
    return re.sub(r"[\s(){}$:]", "", table.header[column]) or str(column + table.first_column)


def name_it(table: DataTable, column: int, role: str) -> str:
    name = name_of(table, column)
    return f"give {Option.COLUMNS:{role}={name}}, or else {Option.COLUMNS:ignore={name}}"


def _used(table: DataTable, roles: Sequence[str | None]) -> Roles:
    used: Sequence[str]
    used = OF_TRANSITIONS if "prob" in roles else OF_LOGS if "next" in roles else OF_TRAJECTORIES
    if _has_rates(table, roles):
        used = (*OF_TRANSITIONS, "rate")
    found: Roles = {}
    for column, role in enumerate(roles):
        if role and role in (*used, "duration"):
            if other := [
                k for r, k in found.items() if r == role or {r, role} == {"reward", "cost"}
            ]:
                message = f"this column and {table.header[other[0]]} could both be the {role}"
                hint = f"leave one out, as in {Option.COLUMNS:ignore={name_of(table, column)}}"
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


def _without_footer(table: DataTable, roles: Roles) -> DataTable:
    """A row that states a transition is data, even if its state is called Total."""

    def holds(*wanted: str) -> Callable[[list[str]], bool]:
        def test(row: list[str]) -> bool:
            filled = {role for role, column in roles.items() if row[column]}
            return filled >= {*wanted} or "terminal_value" in filled

        return test

    return without_total(without_footnotes(table, holds("action", "next")), holds("next"))


def _without_dashes(table: DataTable, roles: Roles) -> DataTable:
    """A row of dashes is a rule, or in a log a gap, unless a state is so named."""
    is_dash = table.texts[table.cells[:, roles["state"]]] == "-"
    dashes = table.cells[is_dash]
    if table.width == 1 or not len(dashes) or (dashes != dashes[0, roles["state"]]).any():
        return table
    blanked = replace(table, cells=np.where(is_dash[:, None], 0, table.cells))
    return table.only(~is_dash) if roles.keys() & {"prob", "rate"} else blanked


def _counts(table: DataTable, roles: Roles) -> Roles:
    """A table that lists each step once may be a table of counts, under any heading."""
    unknown = unknown_columns(table, roles)
    named = [k for k in unknown if heading_key(table.header[k]) in LIKE_COUNTS]
    doubtful = [k for k in named if any(map(is_number, table.distinct([k])[0]))]
    if len(doubtful) == 1 and are_distinct(table, list(roles.values())):
        is_index = len(table) > 2 and is_numbering(table.column(doubtful[0]))
        if not is_index:
            return {"count": doubtful[0]}
    steps = [roles[role] for role in ("state", "action", "next") if role in roles]
    paid = [roles[role] for role in ("reward", "cost") if role in roles]
    # Amounts that vary freely make every row of a log distinct.
    steps += [k for k in paid if unknown and len(table.distinct([k])[0]) <= FEW_AMOUNTS]
    if unknown and are_distinct(table, steps):
        doubtful += [k for k in unknown if _may_be_counts(table.column(k))]
    for column in doubtful:
        hint = name_it(table, column, "count")
        raise table.error("these may be counts", column=column, hint=hint)
    return {}


def are_distinct(table: DataTable, columns: list[int]) -> bool:
    """Whether no two rows agree in all these columns. In a long log, the first few show it."""
    parts = (table.cells[:1000, columns], table.cells[:, columns])
    return all(len(np.unique(part, axis=0)) == len(part) for part in parts)


def _may_be_counts(texts: list[str]) -> bool:
    are_whole = all(whole_number(text.replace(",", "")) is not None for text in texts)
    return are_whole and len({*texts}) > 1 and not is_numbering(texts)
