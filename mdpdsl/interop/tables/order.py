"""Put a log's rows in order. With no column of next states, the answer rests on that order."""

import re
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from mdpdsl.data.dates import moments
from mdpdsl.data.numerals import MISSING
from mdpdsl.data.table import IN_MEMORY, DataTable, heading_key
from mdpdsl.interop.tables import cells
from mdpdsl.interop.tables.columns import ignoring, name_it, name_of, unknown_columns
from mdpdsl.model.arithmetic import Array, Doubles, Indices, Mask
from mdpdsl.runtime.errors import MdpError, listing
from mdpdsl.runtime.options import Option

EVEN = 1.15
"""Times are evenly spaced if no stride is this many times the least. Months pass."""
DIGITS_OF_DATE = re.compile(r"((?:19|20)\d\d)(\d\d)(\d\d)?")


class Order(NamedTuple):
    """The table's `rows`, episode by episode. The marks go by that order."""

    rows: Indices
    is_last: Mask
    """The last row of each episode."""
    is_before_gap: Mask
    notes: list[str]


def in_order(table: DataTable, may_end: Mask) -> Order:
    """With no column of episodes, time may start again after a row that `may_end` one."""
    may_end = may_end & (not table.has("episode"))
    episode: Indices = np.zeros(len(table), np.int32)
    for column in table.columns_for("episode"):
        episode = cells.names(table, [column])[1][:, 0]
        cells.require_given(table, column, episode < 0)
    rows: Indices = np.argsort(episode, kind="stable")
    is_last = np.append(np.diff(episode[rows]) != 0, True)
    is_before_gap, notes = np.zeros(len(table), bool), []
    if table.has("step"):
        rows, times = _by_time(table, table.roles["step"], episode, rows, is_last | may_end[rows])
        strides = _most_even(times, rows, is_last | may_end[rows])
        is_unknown = np.isnan(times[0][rows])
        is_before_gap = _jumps(strides) | is_unknown | np.roll(is_unknown, -1)
        if not is_before_gap.any() and _are_uneven(strides):
            heading = table.header[table.roles["step"]]
            notes.append(f"the rows are unevenly spaced in {heading}, but each counts as one step")
    elif table.source.name != IN_MEMORY:
        table.require_no_empty_row("write NA if a value is missing, or else delete it")
        has_empty_rows = ((np.diff(table.rows, append=0) > 1) & ~may_end).any()
        if has_empty_rows and not table.has("episode"):
            notes.append("an empty row is passed over: write NA for a gap, or number the episodes")
    if table.source.name == IN_MEMORY:
        # In a data frame, an empty row is one of missing values.
        is_before_gap[:-1] |= (abs(np.diff(rows)) == 1) & (abs(np.diff(table.rows[rows])) > 1)
    stops = is_last | may_end[rows] | is_before_gap
    if unknown_columns(table):
        _require_rising_columns(table, rows, stops)
    elif table.numbering is not None and not table.has("step"):
        _require_rising_index(table, table.numbering[table.rows], rows, stops)
    return Order(rows, is_last, is_before_gap & ~is_last, notes)


def _times(table: DataTable, column: int) -> list[Array]:
    """The column as numbers or as dates, in each way that it can be read. NaN is a missing time."""
    is_given = ~cells.are_among(table, [column], MISSING)[:, 0]
    texts, places = (given := table.only(is_given)).distinct([column])
    readings = []
    if texts and all(map(DIGITS_OF_DATE.fullmatch, texts)):
        readings = moments([DIGITS_OF_DATE.sub(r"\1 \2 \3", text).strip() for text in texts])
    found = [np.array(each)[places[:, 0]] for each in readings]
    with suppress(MdpError):
        found = found or [cells.amounts(given, [column])[:, 0]]
    found = found or [np.array(each)[places[:, 0]] for each in moments(texts)]
    times = np.full((len(found), len(table)), np.nan)
    for time, each in zip(times, found, strict=True):
        time[is_given] = each
    return list(times)


def _strides(time: Array, rows: Indices, stops: Mask) -> Doubles:
    """From each row to the next. It is NaN where an episode stops."""
    return np.asarray(np.where(stops, np.nan, np.roll(time[rows], -1) - time[rows]))


def _falls(time: Array, rows: Indices, stops: Mask) -> Indices:
    """The rows that are no later than the last one of their episode that has a time."""
    is_known = ~np.isnan(time[rows])
    episode, rows = np.cumsum(np.roll(stops, 1))[is_known], rows[is_known]
    return np.asarray(rows[1:][(np.diff(time[rows]) <= 0) & (np.diff(episode) == 0)])


def _are_uneven(strides: Doubles) -> bool:
    known = strides[strides > 0]
    return bool(len(known) and known.max() > EVEN * known.min())


def _jumps(strides: Doubles) -> Mask:
    """Where most rows are evenly spaced, a longer stride shows that some are missing."""
    least = strides[strides > 0].min(initial=np.inf)
    is_regular = 2 * (strides <= EVEN * least).sum() > (strides > 0).sum()
    return np.asarray(is_regular & (strides > 1.5 * least))


def _most_even(times: list[Array], rows: Indices, stops: Mask) -> Doubles:
    """The strides. If day and month were swapped, the first of each month would seem to jump."""
    return min((_strides(time, rows, stops) for time in times), key=lambda each: _jumps(each).sum())


def _by_time(
    table: DataTable, column: int, episode: Indices, rows: Indices, stops: Mask
) -> tuple[Indices, list[Array]]:
    """The rows in the order of this column, and its times."""
    times, hint = _times(table, column), "write dates as 2024-01-31"
    if not times:
        hint += f"; if the rows are in order, give {ignoring(table, column)}"
        raise table.error("these are neither numbers nor dates", column=column, hint=hint)
    falls = np.concatenate([_falls(time, rows, stops) for time in times])
    if not len(falls):
        return rows, times
    cells.require_given(table, column, np.isnan(times[0]))
    rows, *others = (np.lexsort((time, episode)) for time in times)
    if any((other != rows).any() for other in others):
        raise table.error("these dates can be read in two orders", column=column, hint=hint)
    strides = _most_even(times, rows, np.append(np.diff(episode[rows]) != 0, True))
    for row in rows[1:][strides[:-1] == 0][:1].tolist():
        hint = f"tell the episodes apart in a column, and name it: {Option.COLUMNS:episode=NAME}"
        raise table.error("time does not go forward here", row, column, hint)
    # Such a heading may stand for how long a step took.
    if heading_key(name_of(table, column)) in ("t", "time") and _are_uneven(strides):
        hint = f"to sort by it, {name_it(table, column, 'step')}"
        raise table.error("time does not go forward here", falls[0], column, hint)
    return rows, times


def _require_rising_columns(table: DataTable, rows: Indices, stops: Mask) -> None:
    """A column that does not rise may tell episodes apart, or show that the order is another."""
    has_state = ~cells.are_among(table, [table.roles["state"]], MISSING)[:, 0]
    rising = {
        column: [
            time
            for time in _times(table, column)
            if not (len(_falls(time, rows, stops)) or np.isnan(time[has_state]).any())
        ]
        for column in unknown_columns(table)
    }
    if doubtful := [column for column in rising if not rising[column]]:
        names = listing([table.header[k] or f"column {name_of(table, k)}" for k in doubtful], 40)
        raise table.error(
            "with no column of next states, this log rests on the order of its rows, which these "
            f"columns may contradict: {names}",
            # It guesses nothing, since a wrong guess would be followed.
            hint=f"give each its kind, as in {Option.COLUMNS:episode=NAME,step=NAME,ignore=NAME} "
            "(episode: whose history a row is, such as a machine's or a patient's; "
            "step: when it was)",
        )
    for column in rising if not table.has("step") else ():
        for row in rows[1:][_jumps(_most_even(rising[column], rows, stops))[:-1]][:1].tolist():
            hint = f"if so, {name_it(table, column, 'step')}"
            raise table.error("this jumps, so rows may be missing", row, column, hint)


def _require_rising_index(table: DataTable, index: Indices, rows: Indices, stops: Mask) -> None:
    """It shows where a data frame was sorted, or lost rows."""
    otherwise = "or else call reset_index(drop=True)"
    for row in _falls(index, rows, stops)[:1].tolist():
        hint = f"call sort_index() if that is the order of the steps, {otherwise}"
        raise table.error("the frame's index does not rise here", row, hint=hint)
    for row in rows[1:][_jumps(_strides(index, rows, stops))[:-1]][:1].tolist():
        hint = f"keep the rows that have missing values, {otherwise}"
        raise table.error("the frame's index jumps here, so rows may be missing", row, hint=hint)
