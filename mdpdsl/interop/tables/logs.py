"""A log of steps, which are counted."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from mdpdsl.data.numerals import BLANKS, MISSING, is_number
from mdpdsl.data.table import DataTable, heading_key
from mdpdsl.interop.tables import cells
from mdpdsl.interop.tables.columns import name_it, unknown_columns
from mdpdsl.interop.tables.listing import Listing
from mdpdsl.interop.tables.order import in_order
from mdpdsl.interop.tables.transitions import read_states, read_steps
from mdpdsl.model.arithmetic import Array, Indices, Mask
from mdpdsl.runtime.errors import MdpError, listing
from mdpdsl.runtime.options import Option

ACTED = ("action", "reward", "cost")


class LogRows(NamedTuple):
    """What each row of a log holds."""

    state: Indices
    is_bare: Mask
    """It has neither an action nor an amount, though the log has such columns."""
    is_whole: Mask
    """None of its values is missing."""
    is_done: Mask
    is_cut: Mask


def from_log(table: DataTable, ends: str | None) -> Listing:
    states, state, target = read_states(table, is_log=True)
    given = _rows(table, state)
    if table.has("next"):
        steps = _stated(table, states, given, target)
        _require_no_probabilities(steps)
    else:
        _require_a_log(table, states)
        steps = _followed(table, states, given, ends)
    for column in table.columns_for("count"):
        steps.weight = cells.amounts(steps.table, [column])[:, 0]
        steps.table.refuse(steps.weight < 0, "a count cannot be negative", [column])
    steps.count()
    return steps


def _rows(table: DataTable, state: Indices) -> LogRows:
    acted = table.columns_for(*ACTED)
    flags = table.columns_for("done", "truncated")
    # A dash stands for nothing, unless it is an action beside +, or next states are given.
    is_dash_a_name = table.has("next") or "+" in table.distinct(acted)[0]
    blanks = MISSING if is_dash_a_name else (*MISSING, "-")
    is_bare = cells.are_among(table, acted, blanks).all(axis=1) & bool(acted)
    lacks = cells.are_among(table, acted, MISSING).any(axis=1) | is_bare | (state < 0)
    lacks |= cells.are_among(table, flags, {*MISSING} - {""}).any(axis=1)
    is_done, is_cut = cells.truths(table, "done"), cells.truths(table, "truncated")
    # Unlike `terminated`, `done` is often true at a time limit too.
    if table.has("done") and heading_key(table.header[table.roles["done"]]) == "done":
        is_done &= ~is_cut
    return LogRows(state, np.asarray(is_bare), ~lacks, is_done, is_cut & ~is_done)


def _stated(table: DataTable, states: list[str], given: LogRows, target: Indices) -> Listing:
    kept = given.is_whole & ((target >= 0) | given.is_done)
    _require_no_blank_zeros(table, (given.state >= 0) & (target >= 0))
    steps = read_steps(
        table.only(kept), states, given.state[kept], target[kept], given.is_done[kept]
    )
    steps.notes[:0] = _gap_notes(table.rows[~kept])
    return steps


def _followed(table: DataTable, states: list[str], given: LogRows, ends: str | None) -> Listing:
    """With no column of next states, each row leads to the next one of its episode."""
    order = in_order(table, given.is_done | given.is_cut | given.is_bare)
    table, given = table.only(order.rows), LogRows._make(each[order.rows] for each in given)
    state, is_bare, is_whole, *_ = given
    # After the last step, a bare row may hold the state in which the episode stopped.
    is_arrival, stops = is_bare & (state >= 0), given.is_done | given.is_cut
    is_last = order.is_last | (stops & ~_next(is_arrival))
    is_last |= is_arrival & _previous(stops & ~is_last)
    is_gap = ~is_whole & ~(is_last & is_arrival)
    leads_on = np.isin(state, state[~is_bare & ~is_last])
    if not table.has("episode"):
        is_last |= is_arrival & ~leads_on
    is_done = _done(table, given, is_last, leads_on, ends)
    is_followed = ~is_last & ~order.is_before_gap & _next(state >= 0)
    is_step = is_whole & (is_followed | (is_done & (table.has(*ACTED) | leads_on)))
    _require_no_blank_zeros(table, is_gap & ~is_last & (state >= 0))
    is_gap |= _previous(order.is_before_gap & is_whole & ~is_last)
    notes = [*order.notes, *_gap_notes(table.rows[is_gap])]
    if ends != "terminal":
        breaks_off = is_whole & ~is_step & (~is_last | given.is_cut | (ends == "cut"))
        _require_a_way_on(table, state, breaks_off & _previous(is_step & ~is_last))
    if table.has(*ACTED) and len(lost := table.rows[is_last & is_whole & ~is_step]):
        notes.append(f"not counted, since no state follows: row {listing(list(map(str, lost)))}")
    target = np.where(is_followed, _next(state), -1)[is_step]
    steps = read_steps(table.only(is_step), states, state[is_step], target, is_done[is_step])
    steps.notes[:0] = notes
    return steps


def _done(
    table: DataTable, given: LogRows, is_last: Mask, leads_on: Mask, ends: str | None
) -> Mask:
    """The rows after which nothing follows, as the table shows, or else as `ends` says."""
    is_done, is_cut = given.is_done.copy(), given.is_cut
    is_open = is_last & ~is_cut & ~_previous(is_cut & ~is_last) & (not table.has("done"))
    is_last_step = is_open & given.is_whole & table.has(*ACTED)
    if table.has("truncated"):
        # Only the last row of all may be where the logging stopped.
        is_done[:-1] |= is_last_step[:-1]
    if ends == "terminal":
        is_done |= is_open
    elif ends is None and table.has("episode"):
        message = "the episode may end here, or the log be cut off: elsewhere, this state leads on"
        option = Option.LOG_ENDS
        hint = f"give {option:terminal} if nothing follows a last row, or {option:cut}"
        table.refuse(is_last_step & ~is_done & leads_on, message, hint=hint)
        is_done |= is_last_step
    return np.asarray(is_done | (~is_last & _next(is_done & given.is_bare)))


def _next(column: Array) -> Array:
    return np.append(column[1:], np.zeros(1, column.dtype))


def _previous(marks: Mask) -> Mask:
    return np.append(False, marks[:-1])


def _require_a_way_on(table: DataTable, state: Indices, is_cut_off: Mask) -> None:
    """A state that is seen once, where the log breaks off, would become a free terminal state."""
    is_seen_once = np.bincount(state + 1)[state + 1] == 1
    message = "this state is seen only here, where the log breaks off, so its way on is unknown"
    hint = f"delete the row, or give {Option.LOG_ENDS:terminal} if the state is an end"
    table.refuse(is_cut_off & is_seen_once, message, hint=hint)


def _require_no_blank_zeros(table: DataTable, among: Mask) -> None:
    """Where many amounts are empty and none is 0, the empty ones may stand for 0."""
    for column in table.columns_for("reward", "cost"):
        empty = np.flatnonzero(among & (table.cells[:, column] == 0))
        if len(empty) > max(1, len(table) / 4):
            amounts = table.only(~cells.are_among(table, [column], MISSING)[:, 0])
            if cells.amounts(amounts, [column], BLANKS).all():
                hint = "write 0 if that is meant, and NA for a value that is missing"
                raise table.error("many cells are empty, and none is 0", empty[0], column, hint)


def _gap_notes(rows: Indices) -> list[str]:
    if not len(rows):
        return []
    gaps = f"{len(rows):,} gap{'s' if len(rows) > 1 else ''}"
    return [f"no step is counted across {gaps}, at row {listing(list(map(str, np.sort(rows))))}"]


def _require_a_log(table: DataTable, states: list[str]) -> None:
    """Under an unknown heading, next states would be passed over and guessed from the order."""
    for column in unknown_columns(table):
        own, follows = table.cells[:-1, column], table.cells[1:, table.roles["state"]]
        texts = table.distinct([column])[0]
        names = [text for text in {*texts} & {*states} if not is_number(text)]
        if 2 * len(names) > len(texts) or (own == follows).sum() > 0.8 * len(own):
            hint = name_it(table, column, "next")
            raise table.error("this may be the next state", column=column, hint=hint)
    # With nothing paid and no state seen twice, this is more likely a mislabelled matrix.
    if len(states) == len(table) and not table.has("reward", "cost", "episode", "step"):
        message = "no state comes twice, so this is no log, nor do the labels make a matrix"
        raise table.error(message, hint="label a matrix's columns as its rows are")


def _require_no_probabilities(steps: Listing) -> None:
    """Under an unknown heading, probabilities would be passed over and the rows counted."""
    table = steps.table
    for column in unknown_columns(table):
        misses = 1.0
        with suppress(MdpError):
            totals = steps.sums(cells.amounts(table, [column])[:, 0])
            if len(totals) < len(table):
                misses = float(np.median(abs(totals / cells.whole_of(totals) - 1)))
        if misses < 0.02:
            hint = name_it(table, column, "prob")
            raise table.error("these may be probabilities", column=column, hint=hint)
