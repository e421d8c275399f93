"""Decide whether probabilities that miss 1 do so by rounding alone."""

from collections.abc import Callable, Sequence

import numpy as np

from mdpdsl.data.table import Table
from mdpdsl.model.arithmetic import Array
from mdpdsl.runtime.errors import MAX_ERRORS, MdpError, raise_together

UNSEEN, LARGEST_GAP = 1e-9, 0.002


def whole_of(totals: Array) -> int:
    """What the rows should sum to: 100 where they are percentages without the sign."""
    return 100 if 50 < np.median(totals) < 150 else 1


def checked_sums(
    table: Table,
    columns: Sequence[int],
    zeros: Sequence[str],
    probabilities: Array,
    group: Array,
    subject: Callable[[int], str],
    hint: str = "",
) -> list[str]:
    """Refuse any group of the table's rows that is no distribution. Gives a note on the scaling."""
    doubles = probabilities.astype(float)
    for row, k in np.argwhere(doubles < 0)[:1].tolist():
        raise table.error("a probability cannot be negative", row, columns[k])
    totals = np.bincount(group, doubles.sum(axis=1))
    whole = whole_of(totals)
    gaps = abs(totals / whole - 1)
    if not (is_off := gaps > UNSEEN).any():
        return []
    rows = is_off[group]
    slack = _rounding(table.only(rows), columns, zeros, group[rows], len(totals)) / whole
    errors: list[MdpError] = []
    for faulty in np.flatnonzero(gaps > np.minimum(slack, LARGEST_GAP) + UNSEEN)[:MAX_ERRORS]:
        message = (
            f"the probabilities of {subject(faulty)} sum to {totals[faulty]:.10g}, not {whole}"
        )
        why = "that is more than their rounding explains" if gaps[faulty] <= LARGEST_GAP else hint
        if gaps[faulty] <= slack[faulty] + UNSEEN:
            why = f"rounding is mended only up to {LARGEST_GAP * whole:g}: give more digits"
        errors.append(table.error(message, int((group == faulty).argmax()), hint=why))
    raise_together(errors)
    worst, count = int(gaps.argmax()), int(is_off.sum())
    which = f"{count:,} rows miss" if count > 1 else "1 row misses"
    return [
        f"{which} {whole} by rounding, and {'are' if count > 1 else 'is'} scaled; "
        f"that of {subject(worst)} sums to {totals[worst]:.10g}"
    ]


def _rounding(
    table: Table, columns: Sequence[int], zeros: Sequence[str], group: Array, count: int
) -> Array:
    """Half a unit in the last place of each number, summed over its group.

    Spreadsheets drop the zeros of 0.5000, so a number is taken to have as many decimals, or else
    as many significant digits, as the longest in its group.
    """
    numerals, places = table.numerals(columns, zeros)
    value = np.array([float(each.value) for each in numerals])
    unit = np.array([min(each.unit, 1) for each in numerals], float)
    leading = 10 ** np.floor(np.log10(np.where(value > 0, value, 1)) + UNSEEN) * (value > 0)
    share = np.divide(unit, leading, out=np.ones(len(unit)), where=leading * unit > 0)
    finest, fewest = np.ones((2, count))
    np.minimum.at(finest, group, np.where(unit > 0, unit, 1)[places].min(axis=1))
    np.minimum.at(fewest, group, share[places].min(axis=1))
    meant = np.maximum(finest[group, None], leading[places] * fewest[group, None])
    is_written = table.cells[:, columns] != 0
    halves = np.minimum(unit[places], meant) * is_written / 2
    return np.bincount(group, halves.sum(axis=1), count) * (finest < 1)
