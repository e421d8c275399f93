"""What is no data: comments, footnotes and totals. Each goes only if the table proves it."""

import re
from collections.abc import Callable, Container

import numpy as np

from mdpdsl.data.numerals import BLANKS, MISSING, is_number
from mdpdsl.data.table import TITLE_ROWS, DataTable
from mdpdsl.model.arithmetic import Doubles

COMMENT = re.compile(r"#(?!\d|N/A|[A-Z/0]+[!?]$).+", re.DOTALL)
FOOTNOTE = re.compile(r"(sources?|notes?) ?:|[*†©].* ", re.IGNORECASE)
TOTAL = re.compile(r"(grand |row )?(totals?|sum|all):?", re.IGNORECASE)
ROUNDED, NEARLY = 0.002, 0.1
"""A total that misses its sum by the first share is rounded. By the second, it may be stale."""
RowTest = Callable[[list[str]], bool]


def without_comments(table: DataTable, names: Container[str]) -> DataTable:
    """A row that starts with # is a comment, unless that cell is shown to be a name."""
    starts = np.flatnonzero(np.bincount(table.cells[:, 0])).tolist()
    codes = [code for code in starts if COMMENT.match(table.texts[code])]
    if not codes:
        return table
    is_comment = np.isin(table.cells[:, 0], codes)
    others = table.only(~is_comment)
    firsts, is_wide = {*others.column(0)}, others.cells[:, 1:].any()
    elsewhere = {*table.texts[np.unique(table.cells[:, 1:])]}
    for row in np.flatnonzero(is_comment).tolist():
        first, *rest = table.row(row)
        is_alone = is_wide and not any(rest)
        if not len(others) or (is_alone and (" " in first or first not in table.quoted)):
            continue
        if not table.separator or first in table.quoted or first in elsewhere or first in names:
            is_comment[row] = False
        elif not first[1].isspace() and first[1:] not in firsts and _is_among(table, row, others):
            hint = "put a space after the # of a comment, and quotes round a name"
            raise table.error(f"{first} may start a comment, or be a name", row, hint=hint)
    return table.only(~is_comment)


def _is_among(table: DataTable, row: int, others: DataTable) -> bool:
    return bool(table.rows[row] > others.rows[0]) or table.kinds(row) == others.kinds(-1)


def without_footer(table: DataTable, is_data: RowTest = lambda _: False) -> DataTable:
    return without_total(without_footnotes(table, is_data), is_data)


def without_footnotes(table: DataTable, is_data: RowTest = lambda _: False) -> DataTable:
    """They begin with a word such as Source:, or are prose that stands apart from the table."""
    end = len(table)
    for row in range(len(table) - 1, max(0, len(table) - TITLE_ROWS), -1):
        first, *others = table.filled(row)
        is_prose = not others and table.width > 1 and " " in first
        may_be_note = is_prose or FOOTNOTE.match(first)
        if not may_be_note or is_data(table.row(row)) or _is_named_above(table, row):
            break
        is_apart = table.rows[row] - table.rows[row - 1] > np.diff(table.rows[: row + 1]).min()
        if others and not is_apart and _is_like_those_above(table, row):
            hint = "put an empty row above a footnote, and rename data"
            raise table.error("this row may be a footnote, or data", row, hint=hint)
        if is_apart or FOOTNOTE.match(first):
            end = row
    return _cut(table, end)


def without_total(table: DataTable, is_data: RowTest = lambda _: False) -> DataTable:
    """A last row that is called total goes if it holds the sums of the others."""
    row = len(table) - 1
    label, *columns = np.flatnonzero(table.cells[row]).tolist()
    texts = table.row(row)
    if not row or not TOTAL.fullmatch(texts[label]) or is_data(texts):
        return table
    words = [k for k in columns if not is_number(texts[k]) and texts[k] not in BLANKS]
    if _is_named_above(table, row) or (table.cells[:row, words] == table.cells[row, words]).any():
        return table
    columns = [k for k in columns if is_number(texts[k])]
    if not columns:
        return table
    numbers = summands(table, columns)
    misses = _misses(numbers)
    is_sum = misses <= ROUNDED
    if is_sum.all():
        return _cut(table, row)
    is_telling = is_sum & (np.count_nonzero(numbers[:-1], axis=0) > 1)
    if is_telling.any() or (misses <= NEARLY).all() or not _is_like_those_above(table, row):
        k = int(is_sum.argmin())
        message = f"this row may hold totals, but this column sums to {numbers[:-1, k].sum():.10g}"
        raise table.error(message, row, columns[k], "delete a row of totals, and rename data")
    return table


def without_margins(
    table: DataTable, columns: list[int], is_chain: bool
) -> tuple[DataTable, list[int]]:
    """A matrix without its totals. A row is data if a column of its name is."""
    totals = [k for k in columns if table.header and TOTAL.fullmatch(table.header[k])]
    if totals and _is_total(table, columns, totals[-1]):
        note = f"column {totals[-1] + table.first_column} is ignored, as it holds the sums"
        table = table.noted(note)
        columns = [k for k in columns if k != totals[-1]]
    elif is_chain and table.header and _has_other_margins(table, columns):
        note = "the last row and column are ignored, as they hold the sums"
        return table.only(slice(-1)).noted(note), columns[:-1]
    kept = {table.header[k].casefold() for k in columns if table.header}
    is_state = table.filled(-1)[0].casefold() in kept
    return table if is_state else without_total(table), columns


def _has_other_margins(table: DataTable, columns: list[int]) -> bool:
    """Whether a chain's last row and column both hold the sums, under any name."""

    def ends_in_sums(numbers: Doubles) -> bool:
        return len(numbers) > 2 and bool((_misses(numbers) < 1e-9).all())

    # The first row mostly settles it.
    if not ends_in_sums(summands(table.only(slice(1)), columns).T):
        return False
    numbers = summands(table, columns)
    if not ends_in_sums(numbers.T) or _are_distributions(numbers):
        return False
    if not (ends_in_sums(numbers) or table.header[columns[-1]] in table.texts[table.cells]):
        hint = "call it Total, or give the state a row"
        raise table.error("this may be a state, or the sums", None, columns[-1], hint)
    return ends_in_sums(numbers)


def _is_total(table: DataTable, columns: list[int], total: int) -> bool:
    """Whether it holds the sums of the other columns, or of those before it."""
    for others in ([k for k in columns if k != total], [k for k in columns if k < total]):
        numbers = summands(table, [*others, total])
        misses = _misses(numbers.T)
        if others and (misses <= NEARLY).all():
            if _are_distributions(summands(table, columns)):
                return False
            for row in np.flatnonzero(misses > ROUNDED)[:1].tolist():
                message = f"this may be a total, but its row sums to {numbers[row, :-1].sum():.10g}"
                raise table.error(message, row, total, "delete totals, and rename data")
            return True
    return False


def _are_distributions(numbers: Doubles) -> bool:
    """Then a column that equals the sum of the others is a state, with half the probability."""
    return bool(np.allclose(numbers.sum(axis=1), 1, atol=0.01))


def summands(table: DataTable, columns: list[int]) -> Doubles:
    """The numbers in these columns, with 0 for a blank. A column that holds words has NaN."""
    found = np.full((len(table), len(columns)), np.nan)
    for k, column in enumerate(columns):
        texts = table.distinct([column])[0]
        if all(is_number(text) or text in BLANKS or text in MISSING for text in texts):
            numerals, places = table.numerals([column], (*BLANKS, *MISSING))
            found[:, k] = np.array([float(each.value) for each in numerals])[places[:, 0]]
    return found


def _misses(numbers: Doubles) -> Doubles:
    """For each column, how far its last number is from the sum of the others, as a share."""
    sizes = np.maximum(abs(numbers[:-1]).sum(axis=0), abs(numbers[-1]))
    return np.asarray(abs(numbers[:-1].sum(axis=0) - numbers[-1]) / np.where(sizes, sizes, 1))


def _is_like_those_above(table: DataTable, row: int) -> bool:
    return table.kinds(row) in map(table.kinds, range(row)[-TITLE_ROWS:])


def _is_named_above(table: DataTable, row: int) -> bool:
    return next(filter(None, table.cells[row])) in table.cells[:row]


def _cut(table: DataTable, end: int) -> DataTable:
    rows = range(end, len(table))
    notes = [f"row {table.rows[row]} is ignored: {table.filled(row)[0][:60]}" for row in rows]
    return table.only(slice(end)).noted(*notes)
