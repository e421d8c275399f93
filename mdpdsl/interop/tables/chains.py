"""A matrix of probabilities or of counts, as a Markov chain."""

import re

import numpy as np

from mdpdsl.data.dates import is_date
from mdpdsl.data.matrices import Matrix, is_numbering, matrix_in
from mdpdsl.data.numerals import BLANKS, is_number
from mdpdsl.data.table import DataTable
from mdpdsl.interop.rounding import LARGEST_GAP
from mdpdsl.interop.tables import cells
from mdpdsl.interop.tables.columns import ignoring
from mdpdsl.interop.tables.listing import Listing
from mdpdsl.model.arithmetic import Doubles, Indices
from mdpdsl.runtime.errors import MdpError, listing
from mdpdsl.runtime.options import Option


def from_matrix(table: DataTable, counts: bool) -> Listing:
    table, columns, side, top = matrix = _labelled(table)
    assert side and top
    P = cells.amounts(table, columns, BLANKS)
    doubles = P.astype(float)
    is_transposed = not counts and _goes_by_columns(table, doubles)
    sources, targets = (top, side) if is_transposed else (side, top)
    state, states = _states(matrix, sources, targets, is_transposed)
    weights = P.T if is_transposed else P
    row, target = np.nonzero(weights)
    entries = state[row], target.astype(np.int32), weights[row, target]
    steps = Listing(table, states, *entries, action=np.zeros_like(row))
    if is_transposed:
        steps.notes.append("its columns sum to 1, so each is the state that is left")
    if counts:
        table.refuse(P < 0, "a count cannot be negative", columns)
        steps.count()
    else:
        # A state that is neither left nor entered has no distribution to check.
        is_used = (weights != 0).any(axis=1) | (weights[:, state] != 0).any(axis=0)
        names, group = np.array(sources)[is_used], np.arange(is_used.sum())
        if is_transposed:
            given = table, np.array(columns)[is_used].tolist(), BLANKS, P[:, is_used], group[None]
        else:
            given = table.only(is_used), columns, BLANKS, P[is_used], group[:, None]
        hint = _hint(matrix, doubles)
        steps.notes += cells.checked_sums(*given, lambda k: f"state {names[k]}", hint)
    return steps


def _labelled(table: DataTable) -> Matrix:
    """The matrix, with labels on both sides."""
    sample = [cell for row in range(len(table))[:200] for cell in table.row(row)[1:30] if cell]
    numbers = sum(is_number(cell) or is_date(cell) for cell in sample)
    if len(table) > 2 * table.width + 200 or 5 * numbers < len(sample):
        raise _no_header(table)
    try:
        body, columns, side, top = matrix_in(table, is_chain=True)
    except MdpError:
        if len({*table.column(0)}) < len(table) - 1 or len(table) > table.width + 5:
            raise _no_header(table) from None
        raise
    if side and top and {*map(str.casefold, side)}.isdisjoint(map(str.casefold, top)):
        if not is_numbering(side):
            message = f"the rows are called {listing(side, 4)}, but the columns {listing(top, 4)}"
            raise _no_matrix(body, columns, message, "give both the same labels")
        side = None
    if not (side and top) and len(body) != len(columns):
        message = f"this has {len(body):,} rows and {len(columns):,} columns of numbers"
        raise _no_matrix(body, columns, message, "make it square, or label its rows and columns")
    if not cells.amounts(body, columns, BLANKS).any():
        raise table.error("every number in this matrix is 0")
    numbered = list(map(str, range(len(body))))
    return Matrix(body, columns, side or top or numbered, top or side or numbered)


def _no_header(table: DataTable) -> MdpError:
    message = "this table has no header that names its columns, and is no square of numbers"
    first = table.row(row := table.first_full_row())
    hint = f"name the columns in order, as in {Option.COLUMNS:state,action,next,prob,reward}"
    if not table.is_like(row, table.only(slice(min(row + 1, len(table) - 1), None))):
        example = f"{Option.COLUMNS:state=NAME,next=NAME}"
        hint = f"say which of {listing(first)} is which, as in {example}"
    return table.error(message, hint=hint)


def _no_matrix(table: DataTable, columns: list[int], message: str, hint: str) -> MdpError:
    """It was meant as a matrix if its cells could be probabilities."""
    texts = [text for text in table.distinct(columns)[0] if text not in BLANKS]
    if all(map(is_number, texts)) or any(map(is_date, texts)):
        P = cells.amounts(table, columns, BLANKS).astype(float)
        if P.max() <= 1 or _sum_to_one(P.sum(axis=1)) or _sum_to_one(P.sum(axis=0)):
            return table.error(message, hint=hint)
    error = _no_header(table)
    error.context = message
    return error


def _goes_by_columns(table: DataTable, P: Doubles) -> bool:
    if _sum_to_one(P.sum(axis=1)) or not _sum_to_one(P.sum(axis=0)):
        return False
    if any(re.match(r"from\b", heading, re.IGNORECASE) for heading in table.header):
        message = "the corner says that the rows are left, but it is the columns that sum to 1"
        hint = "if each column is the state that is left, clear the corner"
        raise table.error(message, hint=hint)
    return True


def _sum_to_one(totals: Doubles) -> bool:
    """Those of unused states are 0."""
    totals = totals[totals != 0]
    return bool(len(totals) and abs(totals / cells.whole_of(totals) - 1).max() <= LARGEST_GAP)


def _states(
    matrix: Matrix, sources: list[str], targets: list[str], is_transposed: bool
) -> tuple[Indices, list[str]]:
    """Each source's place among the targets, and their names.

    A target that is no source, such as that of withdrawn ratings, is a state that is never left.
    """
    exact = {name: k for k, name in enumerate(targets)}
    loose = {name.casefold(): k for name, k in exact.items() if name not in sources}
    places = [exact[name] if name in exact else loose.pop(name.casefold(), -1) for name in sources]
    own, other = ("column", "row") if is_transposed else ("row", "column")
    for k in (k for k, place in enumerate(places) if place < 0):
        message = f"the {own} {sources[k]} has no {other} of that name"
        row, column = (None, matrix.columns[k]) if is_transposed else (k, None)
        raise matrix.table.error(message, row, column, f"the {other}s are {listing(targets)}")
    spelt = dict(zip(places, sources, strict=True))
    return np.array(places), [spelt.get(k, name) for k, name in enumerate(targets)]


def _hint(matrix: Matrix, P: Doubles) -> str:
    totals = P.sum(axis=1)
    if _sum_to_one(totals) or _sum_to_one(P.sum(axis=0)):
        return "a state that is never left has 1 in its own column"
    for k, column in enumerate(matrix.columns if matrix.table.header and len(P) > 1 else ()):
        others = totals - P[:, k]
        if P[:, k].all() and (others > 0).all() and _sum_to_one(others):
            return f"one column is too many; to leave it out, give {ignoring(matrix.table, column)}"
    may_be_counts = totals.max() > 1 and not (P % 1).any()
    return f"if these are counts, give {Option.COUNTS}" if may_be_counts else ""
