"""A log of steps, which are counted."""

from contextlib import suppress

import numpy as np

from mdpdsl.data.headings import role_of
from mdpdsl.data.numerals import is_number
from mdpdsl.data.table import Table
from mdpdsl.interop.tables import cells
from mdpdsl.interop.tables.columns import NAME_THEM, Roles
from mdpdsl.interop.tables.listing import Listing
from mdpdsl.interop.tables.rounding import whole_of
from mdpdsl.interop.tables.transitions import end_name, read_states, read_steps, require_given
from mdpdsl.model.arithmetic import Array
from mdpdsl.runtime.errors import MdpError, listing

LEAST_SEEN = 3


def from_log(table: Table, roles: Roles) -> Listing:
    states, state, target = read_states(table, roles, by_number=True)
    _require_no_other_meaning(table, roles, states)
    notes: list[str] = []
    if "next" not in roles:
        # With nothing paid and no state seen twice, this is more likely a mislabelled matrix.
        if len(states) == len(table) and not roles.keys() & {"reward", "cost", "episode"}:
            message = "no state comes twice, so this is no log, nor do the labels make a matrix"
            raise table.error(message, hint="label a matrix's columns as its rows are")
        rows, target, states, notes = _followed(table, roles, states, state)
        table, state = table.only(rows), state[rows]
    steps = read_steps(table, roles, states, state, target)
    _require_no_probabilities(steps, roles)
    if "count" in roles:
        steps.weight = cells.amounts(table, [roles["count"]])[:, 0]
        for row in np.flatnonzero(steps.weight < 0)[:1].tolist():
            raise table.error("a count cannot be negative", row, roles["count"])
    seen = steps.sums(steps.weight)
    least = np.argsort(seen, kind="stable")[:LEAST_SEEN].tolist()
    if not seen[least[0]]:
        row = steps.choices[0][least[0]]
        raise table.error(f"every count of {steps.pair(least[0])} is 0", row, hint="leave it out")
    rare = "; ".join(f"{steps.pair(choice)} ({seen[choice]:,.10g})" for choice in least)
    counted = f"counted {seen.sum():,.10g} step{'s' * bool(seen.sum() != 1)}; seen least: {rare}"
    steps.notes[:0] = [counted, *notes]
    return steps


def _followed(
    table: Table, roles: Roles, states: list[str], state: Array
) -> tuple[Array, Array, list[str], list[str]]:
    """With no column of next states: the rows that are steps, their next states, and notes."""
    episode = np.zeros(len(table), np.int32)
    if "episode" in roles:
        require_given(table, roles["episode"], episode := cells.names(table, [roles["episode"]])[1])
    order = np.argsort(episode.ravel(), kind="stable")
    table, state, episode = table.only(order), state[order], episode.ravel()[order]
    acted = [roles[role] for role in ("action", "reward", "cost") if role in roles]
    texts, places = table.distinct(acted)
    is_given = np.array([text not in (*cells.MISSING, "NA", "-") for text in texts], bool)
    is_step = np.asarray(is_given[places].any(axis=1))
    is_done = cells.truths(table, roles.get("done"))
    is_cut = cells.truths(table, roles.get("truncated")) & ~is_done
    is_last = np.append(episode[1:] != episode[:-1], True)
    if acted and "episode" not in roles:
        is_last |= ~is_step
    # The row after the last step may hold only the state in which the episode ended.
    is_last |= (is_done | is_cut) & np.append(is_step[1:] | (not acted), True)
    _require_in_order(table, roles.get("step"), is_last)
    ends = is_last & is_step & (is_done if "done" in roles else ~is_cut & ("episode" in roles))
    notes, target = [], np.roll(state, -1)
    if ends.any():
        states, target = [*states, end_name(states)], np.where(ends, len(states), target)
        notes.append(f"the last step of an episode leads to the added state {states[-1]}")
    if len(lost := table.rows[is_last & is_step & ~ends]):
        notes.append(f"not counted, since no state follows: row {listing(list(map(str, lost)))}")
    if "episode" not in roles and ((np.diff(table.rows) > 1) & ~is_last[:-1]).any():
        notes.append("an empty row does not end an episode; a column called episode does")
    kept = ~is_last | ends
    return order[kept], target[kept], states, notes


def _require_in_order(table: Table, column: int | None, is_last: Array) -> None:
    if column is not None and all(map(is_number, table.distinct([column])[0])):
        time = cells.amounts(table, [column])[:, 0]
        for row in np.flatnonzero((time[1:] <= time[:-1]) & ~is_last[:-1])[:1].tolist():
            hint = "sort the rows by time, or tell the episodes apart in a column called episode"
            raise table.error("time does not go forward here", row + 1, column, hint)


def _unknown_columns(table: Table, roles: Roles) -> list[int]:
    """Those that a header names, but not as any kind of column."""
    unused = (k for k in range(table.width) if k not in roles.values())
    return [k for k in unused if table.header[k] not in ("-", "_") and not role_of(table.header[k])]


def _require_no_other_meaning(table: Table, roles: Roles, states: list[str]) -> None:
    """Under an unknown heading, next states would be passed over and guessed from the order."""
    for column in _unknown_columns(table, roles) if "next" not in roles else ():
        own, follows = table.cells[:-1, column], table.cells[1:, roles["state"]]
        names = [text for text in table.distinct([column])[0] if not is_number(text)]
        if 2 * len({*names} & {*states}) > len(names) or (own == follows).sum() > 0.8 * len(own):
            hint = f"{NAME_THEM}; - ignores one"
            raise table.error("this may be the next state", column=column, hint=hint)


def _require_no_probabilities(steps: Listing, roles: Roles) -> None:
    """Under an unknown heading, probabilities would be passed over and the rows counted."""
    table = steps.table
    for column in _unknown_columns(table, roles):
        if all(map(is_number, table.only(slice(100)).column(column))):
            with suppress(MdpError):
                totals = steps.sums(cells.amounts(table, [column])[:, 0])
                if (
                    len(totals) < len(table)
                    and np.median(abs(totals / whole_of(totals) - 1)) < 0.02
                ):
                    break
    else:
        return
    hint = f"{NAME_THEM}; - ignores one"
    raise table.error("these may be probabilities", column=column, hint=hint)
