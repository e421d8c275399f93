"""Copy or borrow the rows of a caller's matrices, reading a large one only once."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from mdpdsl.interop.distributions import FINE, Distributions, as_given, is_rounding
from mdpdsl.model.arithmetic import EPSILON, TINY, Array, Doubles, Indices
from mdpdsl.model.full_rows import FullRows
from mdpdsl.model.transitions import Rows, offsets
from mdpdsl.runtime import limits
from mdpdsl.runtime.errors import MdpError
from mdpdsl.runtime.kernels import WORTH_REORDERING, Kernel, reordering_kernel

if TYPE_CHECKING:
    from scipy.sparse import csr_array

ENTRIES_A_STEP = 10
"""NumPy handles about this many entries in the time of an interpreted step."""

Matrix: TypeAlias = "Array | csr_array"
"""A two-dimensional array, or a SciPy matrix in CSR form."""


def copy_rows(matrices: Sequence[Matrix], order: Indices | None) -> Rows | Distributions:
    """Rows `order` of the matrices, stacked. None stands for all rows of the only matrix.

    They have no zeros or repeated targets. Large ones are checked while they are copied.
    """
    for matrix in matrices:
        require_valid(matrix)
    size = sum(matrix.size for matrix in matrices)
    if size > WORTH_REORDERING and len(matrices) == 1 and (full := _full_rows(matrices[0], order)):
        return full
    is_large = _copy_and_check.is_worth_compiling(size // ENTRIES_A_STEP)
    if is_large and all(matrix.dtype != object for matrix in matrices):
        return _copy_large(matrices, order)
    rows = Rows.stack([_small_rows(matrix) for matrix in matrices])
    return rows if order is None else rows.take(order)


def borrowed_rows(matrix: Matrix) -> Distributions | None:
    """All rows, in the matrix's own memory. None, unless each is a distribution as it stands."""
    if isinstance(matrix, np.ndarray):
        is_full = seems_full(matrix)
        return _full_rows(_read_only(matrix, float), None, copy=False) if is_full else None
    require_valid(matrix)
    size, width = int(matrix.indptr[-1]), matrix.shape[1]
    require_at_most(size, limits.TRANSITIONS, "transitions")
    arguments = *stored_arrays(matrix), width, matrix.indptr, None, None
    with np.errstate(all="ignore"):
        excess = max(_copy_and_check.in_parts(matrix.shape[0], size, *arguments))
    start, target = (_read_only(each, np.int32) for each in (matrix.indptr, matrix.indices[:size]))
    rows = Rows(start, target, _read_only(matrix.data[:size], float))
    return as_given(rows, excess) if is_rounding(excess, rows) else None


def _read_only(array: Array, dtype: type) -> Array:
    """A view through which nothing can be written. Only another type or order is copied."""
    return np.broadcast_to(np.require(array, dtype, ["C", "A", "E"]), array.shape)


def require_valid(matrix: Matrix) -> None:
    if not isinstance(matrix, np.ndarray) and (matrix.indptr[1:] < matrix.indptr[:-1]).any():
        raise MdpError("a sparse matrix is damaged: its indptr does not rise")


def stored_arrays(matrix: Matrix) -> tuple[Indices, Indices | None, Doubles]:
    """Where each row starts, the columns unless the matrix is dense, and the entries."""
    if not isinstance(matrix, np.ndarray):
        return matrix.indptr, matrix.indices, matrix.data
    count, width = matrix.shape
    return np.arange(count + 1) * width, None, matrix.ravel()


def _small_rows(matrix: Matrix) -> Rows:
    if isinstance(matrix, np.ndarray):
        row, target = np.nonzero(matrix)
        start = np.searchsorted(row, np.arange(len(matrix) + 1)).astype(np.int32)
        return Rows(start, target.astype(np.int32), matrix[row, target])
    _require_inside(matrix)
    stored = slice(matrix.indptr[-1])
    target, probability = matrix.indices[stored], matrix.data[stored]
    rows = Rows(matrix.indptr.astype(np.int32), target.astype(np.int32), probability.copy())
    return rows if _is_canonical(rows) else Rows.from_matrix(_canonical(rows, matrix.shape[1]))


def _require_inside(matrix: Matrix) -> None:
    if not isinstance(matrix, np.ndarray):
        target = matrix.indices[: matrix.indptr[-1]]
        if len(target) and not 0 <= target.min() <= target.max() < matrix.shape[1]:
            raise MdpError("a sparse matrix is damaged: it has an entry outside its columns")


def _is_canonical(rows: Rows) -> bool:
    return rises_within(rows.indices, rows.indptr) and bool(rows.probability.all())


def rises_within(items: Indices, start: Indices) -> bool:
    """Whether each segment rises strictly, and so has no repeats."""
    rises = np.ones(len(items) + 1, bool)
    np.greater(items[1:], items[:-1], out=rises[1:-1])
    rises[start] = True
    return bool(rises.all())


def _canonical(rows: Rows, width: int) -> Matrix:
    """Sort each row, add up repeated targets and drop zeros, in place."""
    matrix = rows.matrix(width)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix


def seems_full(matrix: Matrix) -> bool:
    """Whether this is an array of doubles, and a few of its rows have no zeros."""
    is_array = isinstance(matrix, np.ndarray) and matrix.dtype == float
    return is_array and bool(matrix[:: 1 + len(matrix) // 8].all())


def _full_rows(matrix: Matrix, order: Indices | None, copy: bool = True) -> Distributions | None:
    """None, unless these rows are distributions in which every state is a target."""
    if not seems_full(matrix) or matrix.size > limits.TRANSITIONS:
        return None
    order = np.arange(len(matrix)) if order is None else order.astype(np.int64)
    table = np.empty((len(order), matrix.shape[1])) if copy else None
    rows = FullRows(matrix if table is None else table)
    with np.errstate(all="ignore"):
        excess = max(_copy_and_sum.in_parts(len(rows), rows.work, matrix, order, table))
    # In whatever order a row is added up, each term costs at most half a unit in the last place.
    rounding = matrix.shape[1] * EPSILON / 2
    return as_given(rows, excess + rounding) if is_rounding(excess, rows) else None


@reordering_kernel
def _copy_and_sum(low: int, high: int, matrix: Array, order: Array, table: Array | None) -> float:
    """Gives the furthest that a sum is from 1; or inf, at a row with an entry below `TINY`."""
    worst = 0.0
    for row in range(low, high):
        source, total, usable = order[row], 0.0, 0
        for column in range(matrix.shape[1]):
            entry = matrix[source, column]
            if table is not None:
                table[row, column] = entry
            total += entry
            usable += entry >= TINY
        if usable < matrix.shape[1]:
            return np.inf
        worst = max(worst, abs(total - 1))
    return worst


def _copy_large(matrices: Sequence[Matrix], order: Indices | None) -> Rows | Distributions:
    width = matrices[0].shape[1]
    start, destinations = _destinations(matrices, order)
    rows = Rows(start, np.empty(start[-1], np.int32), np.empty(start[-1]))
    excess = 0.0
    for matrix, destination in zip(matrices, destinations, strict=True):
        arguments = *stored_arrays(matrix), width, destination, rows.indices, rows.probability
        excess = max(excess, *_copy_and_check.in_parts(matrix.shape[0], matrix.size, *arguments))
    if is_rounding(excess, rows):
        return as_given(rows, excess)
    for matrix in matrices:
        _require_inside(matrix)
    return rows if _is_canonical(rows) else _copy_large([_canonical(rows, width)], None)


def _destinations(matrices: Sequence[Matrix], order: Indices | None) -> tuple[Indices, list[Array]]:
    """The copy's `start`, and where each row of each matrix goes, or -1 if it is left out."""
    lengths = np.concatenate([_lengths(matrix) for matrix in matrices])
    taken = slice(None) if order is None else order
    destination = np.full(len(lengths), -1, np.int32)
    lengths = lengths[taken]
    require_at_most(lengths.sum(dtype=np.int64), limits.TRANSITIONS, "transitions")
    start = offsets(lengths)
    destination[taken] = start[:-1]
    return start, list(destination.reshape(len(matrices), -1))


def require_at_most(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise MdpError(f"P has {count:,} {what}; the limit is {limit:,}")


def _lengths(matrix: Matrix) -> Indices:
    if not isinstance(matrix, np.ndarray):
        return np.asarray(np.diff(matrix.indptr))
    lengths = np.empty(len(matrix), np.int32)
    _count_entries.in_parts(len(matrix), matrix.size, matrix, lengths)
    return lengths


@Kernel
def _count_entries(low: int, high: int, matrix: Array, lengths: Array) -> None:
    for row in range(low, high):
        count = 0
        for column in range(matrix.shape[1]):
            count += matrix[row, column] != 0
        lengths[row] = count


@Kernel
def _copy_and_check(
    low: int, high: int, start: Array, columns: Array | None, entries: Array, width: int,
    destination: Array, target: Array | None, probability: Array | None,
) -> float:  # fmt: skip
    """Gives the furthest that a sum is from 1; or inf, unless the targets are states that rise
    and no entry is below `TINY`. Dense rows have no `columns`. With no `target` it only checks.
    """
    worst, is_clean = 0.0, True
    for row in range(low, high):
        if destination[row] < 0:
            continue
        # Unsigned indices spare Numba its test for negative ones.
        first, to = np.uint64(start[row]), np.uint64(destination[row])
        coarse, fine, previous = 0.0, 0.0, np.int64(-1)
        for k in range(first, np.uint64(start[row + 1])):
            entry, column = entries[k], np.int64(k - first) if columns is None else columns[k]
            if columns is None and entry == 0:
                continue
            if target is not None and probability is not None:
                target[to], probability[to] = column, entry
            to += np.uint64(1)
            coarse += (entry + 1) - 1
            fine += (entry - ((entry + 1) - 1) + FINE) - FINE
            is_clean &= (column > previous) & (entry >= TINY)
            previous = column
        excess = abs(coarse - 1 + fine)
        is_clean &= bool(previous < width) & (excess == excess)
        worst = max(worst, excess)
    return worst if is_clean else np.inf
