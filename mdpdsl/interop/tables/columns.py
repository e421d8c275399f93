"""Tell which column of a table is which."""

from collections.abc import Sequence
from dataclasses import replace

from mdpdsl.data.headings import USUAL_NAMES, role_of
from mdpdsl.data.numerals import is_number
from mdpdsl.data.table import Table, heading_key
from mdpdsl.runtime.errors import MdpError, did_you_mean, listing

Roles = dict[str, int]
"""The column that holds the state, the action and so on."""

NAME_THEM = "name the columns in order, as in --columns state,action,next,prob,reward"
NUMERIC = ("prob", "count", "reward", "cost")
STATE_FACTS = ("start_probability", "terminal_value", "final_value")
OF_TRANSITIONS = ("state", "action", "next", "prob", "reward", "cost", "done", *STATE_FACTS)
OF_LOGS = ("state", "action", "next", "count", "reward", "cost", "done")
OF_TRAJECTORIES = ("state", "action", "reward", "cost", "done", "truncated", "episode", "step")


def with_roles(table: Table, names: str | Sequence[str] | None) -> tuple[Table, Roles] | None:
    """The rows under the header, and their columns. None if this can only be a matrix."""
    if names is not None:
        table, roles = _as_named(table, names.split(",") if isinstance(names, str) else names)
    else:
        row = table.first_row(_is_header)
        if row is None and "state" in map(heading_key, table.row(full := table.first_full_row())):
            row = full
        if row is None or _heads_a_matrix(table, row):
            return None
        table = table.headed(row)
        roles = [role_of(heading) for heading in table.header]
    used = OF_TRANSITIONS if "prob" in roles else OF_LOGS if "next" in roles else OF_TRAJECTORIES
    found: Roles = {}
    for column, role in enumerate(roles):
        if role and role in used:
            if other := [k for r, k in found.items() if r == role or {r, role} == {*NUMERIC[2:]}]:
                message = f"this column and {table.header[other[0]]} could both be the {role}"
                raise table.error(message, column=column, hint=f"{NAME_THEM}; - ignores one")
            found[role] = column
    for role in ["state", *["next"] * ("prob" in roles or "count" in roles)]:
        if role not in found:
            what = "next state" if role == "next" else role
            message = f"there is no column for the {what} among {listing(table.header)}"
            raise table.error(message, hint=NAME_THEM)
    table = table.without_footer()
    ignored = [
        table.header[k] or f"column {k + table.first_column}"
        for k, role in enumerate(roles)
        if k not in found.values() and role != "episode" and table.cells[:, k].any()
    ]
    notes = [f"these columns are ignored: {listing(ignored)}"] * bool(ignored and names is None)
    return replace(table, notes=(*table.notes, *notes)), found


def _is_header(cells: list[str]) -> bool:
    """In a row of data, a state or an action may happen to be called s or a."""
    roles = [role_of(cell) for cell in cells]
    if any(map(is_number, cells)) or not {"state", "next"} & {*roles}:
        return False
    return len({*roles} - {None}) > 1


def _heads_a_matrix(table: Table, row: int) -> bool:
    """`From,A,B` is such a header if the rows under it are called A and B."""
    if len(table) - row > 2 * table.width + 10:
        return False
    side = [label.casefold() for label in table.column(0)[row + 1 :]]
    top = {label.casefold() for label in table.row(row)[1:] if label}
    are_numbers = all(is_number(cell) for cell in table.row(-1)[1:] if len(cell) > 1)
    return are_numbers and len({*side}) == len(side) and 2 * len(top & {*side}) >= len(top)


def _as_named(table: Table, names: Sequence[str]) -> tuple[Table, list[str | None]]:
    names = [str(name).strip() for name in names]
    roles = [role_of(name) for name in names]
    for name, role in zip(names, roles, strict=True):
        if role is None and name not in ("", "-", "_"):
            known = f"the kinds are {', '.join(USUAL_NAMES)}, and - to ignore one"
            hint = did_you_mean(name, USUAL_NAMES, known)
            raise MdpError(f"there is no kind of column called {name}", hint=hint)
    row = table.first_full_row()
    first, width = table.row(row), table.only(slice(row, row + 1)).reaches()[0]
    if len(names) > table.width or len(names) < width:
        message = f"--columns names {len(names)} columns, but this row has {width}"
        raise table.error(message, row, hint="write - for a column to ignore")
    numbers = [first[k] for k, role in enumerate(roles) if role in NUMERIC]
    labels = [table.cells[row, k] for k, r in enumerate(roles) if r in ("state", "action", "next")]
    is_new = not any(code in table.cells[row + 1 :] for code in labels)
    is_header = (is_new or _is_header(first)) and not any(map(is_number, numbers or first))
    # A data frame that has no names for its columns numbers them.
    is_header |= not table.rows[row]
    skipped = [f"row {number} is ignored, as a title" for number in table.rows[:row]]
    skipped += [f"row {table.rows[row]} is taken as the header"] * is_header
    table = replace(table.only(slice(row + is_header, None)), notes=tuple(skipped))
    if not len(table):
        raise table.error("there are no rows under the header")
    return table.named(names), roles
