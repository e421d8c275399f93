"""Sparse rows of probabilities, in doubles or in exact numbers, on NumPy alone.

Throughout, `start` marks consecutive segments: segment i is `start[i]:start[i + 1]`.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any, ClassVar, Protocol

import numpy as np

from mdpdsl.model.arithmetic import TINY, Array, Indices, Mask

WORTH_SCIPY = 3_000_000
"""Products with more terms than this repay the import of SciPy."""


def offsets(counts: Array) -> Indices:
    """The `start` of segments with these lengths."""
    start = np.zeros(len(counts) + 1, np.int32)
    counts.cumsum(out=start[1:])
    return start


def owners(start: Indices) -> Indices:
    """The segment of each item."""
    return np.arange(len(start) - 1, dtype=np.int32).repeat(start[1:] - start[:-1])


def runs(firsts: Indices, counts: Indices) -> Indices:
    """`counts[i]` consecutive numbers from each `firsts[i]`, joined."""
    numbers: Array = (firsts + counts - counts.cumsum()).repeat(counts)
    numbers += np.arange(len(numbers))
    return numbers


def copied(numbers: Array, copies: int, step: int) -> Array:
    """The numbers so many times over, each copy a `step` above the one before."""
    return np.ravel(np.add.outer(np.arange(copies).astype(numbers.dtype) * step, numbers))


def segments(start: Indices, chosen: Indices) -> tuple[Indices, Indices]:
    """The numbers of the items in the chosen segments, and how many each segment has."""
    first = start[chosen]
    counts = start[chosen + 1] - first
    return runs(first, counts), counts


def reduce_segments(operation: np.ufunc, items: Array, start: Indices, empty: Any = 0) -> Array:
    """Reduce each segment, as by `np.add` or `np.maximum`."""
    filled = start[1:] > start[:-1]
    if len(items) and filled.all():
        return np.asarray(operation.reduceat(items, start[:-1], -1))
    result = np.full(len(filled), empty, dtype=items.dtype)
    if len(items):
        result[filled] = operation.reduceat(items, start[:-1][filled])
    return result


def first_in_segments(marked: Mask, start: Indices) -> Indices:
    """The first marked item of each segment, or -1."""
    found = np.concatenate((marked.nonzero()[0], [len(marked)]))
    first = found[found.searchsorted(start[:-1])]
    return np.where(first < start[1:], first, -1).astype(np.int32)


def distinct(indices: Indices, count: int) -> tuple[Indices, Indices]:
    """Those of `range(count)` that occur, in order, and the place of each index among them."""
    if count > 16 * len(indices):
        found, places = np.unique(indices, return_inverse=True)
        return found, places.astype(np.int32)
    occurs = np.zeros(count, bool)
    occurs[indices] = True
    return np.flatnonzero(occurs), (occurs.cumsum(dtype=np.int32) - 1)[indices]


def unsigned(indices: Indices) -> Indices:
    """Spares compiled code the test for a negative index."""
    return np.ascontiguousarray(indices, np.int32).view(np.uint32)


class Transitions(Protocol):
    """A matrix of probabilities, as an operator. Only `listed` gives all of its entries.

    That can take gigabytes, where the matrix is held as a product of factors.
    """

    is_factored: ClassVar[bool] = False
    is_full: ClassVar[bool] = False

    def __len__(self) -> int: ...

    def __getitem__(self, row: int) -> list[tuple[int, Any]]:
        """One row, as pairs of target and probability."""

    @property
    def listed(self) -> Rows: ...

    @property
    def is_empty(self) -> Mask: ...

    @property
    def work(self) -> int:
        """The products that `expect` takes."""

    @property
    def stored(self) -> int:
        """The entries that are held in memory."""

    @property
    def terms(self) -> int:
        """The most terms that `expect` adds up for one row."""

    @property
    def least_probability(self) -> float:
        """No entry is smaller."""

    def expect(self, values: Array) -> Array:
        """The mean of the targets' values, for each row: P @ values."""

    def spread(self, weights: Array, width: int) -> Array:
        """Where the rows carry their weights: weights @ P."""

    def entries(self, rows: Indices) -> int:
        """How many these rows have."""

    def targets(self, rows: Indices, width: int) -> Mask:
        """Marks all that these rows can lead to."""

    def leads_to(self, marked: Mask) -> Mask:
        """Marks the rows that have a marked target."""

    def take(self, rows: Indices) -> Transitions: ...

    def with_empty_row(self) -> Transitions: ...

    def after(self, earlier: Rows) -> Transitions:
        """A step by those rows, and then one by these: the matrix product."""


@dataclass(frozen=True, eq=False)
class Rows(Transitions):
    """As in SciPy: row i gives `probability[k]` to `indices[k]`, for k in `indptr[i:i + 2]`."""

    indptr: Indices
    indices: Indices
    probability: Array

    @staticmethod
    def from_entries(row: Indices, target: Indices, probability: Array, count: int) -> Rows:
        """Collect entries in any order. Those with the same row and target add up."""
        key = row.astype(np.int64) << 32 | target
        order = np.argsort(key, kind="stable")
        key = key[order]
        start = np.append(np.flatnonzero(np.diff(key, prepend=-1)), len(key))
        kept = order[start[:-1]]
        return Rows(
            offsets(np.bincount(row[kept], minlength=count)),
            target[kept].astype(np.int32),
            reduce_segments(np.add, probability.take(order, -1), start),
        )

    @staticmethod
    def certain(targets: Indices, is_exact: bool = False) -> Rows:
        """One row for each target, which it leads to for sure."""
        indptr = np.arange(len(targets) + 1, dtype=np.int32)
        ones = np.full(len(targets), Fraction(1) if is_exact else 1.0)
        return Rows(indptr, targets.astype(np.int32, copy=False), ones)

    @staticmethod
    def stack(parts: Sequence[Rows]) -> Rows:
        """The rows of one part after those of another."""
        if len(parts) == 1:
            return parts[0]
        return Rows(
            offsets(np.concatenate([part.lengths for part in parts])),
            np.concatenate([part.indices for part in parts]),
            np.concatenate([part.probability for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.indptr) - 1

    def __getitem__(self, row: int) -> list[tuple[int, Any]]:
        entries = slice(self.indptr[row], self.indptr[row + 1])
        targets, probabilities = self.indices[entries].tolist(), self.probability[entries].tolist()
        return list(zip(targets, probabilities, strict=True))

    @property
    def has_copies(self) -> bool:
        """While many points compile, `probability` has a line for each, with 0 for no entry."""
        return self.probability.ndim > 1

    @cached_property
    def lengths(self) -> Indices:
        return np.asarray(self.indptr[1:] - self.indptr[:-1])

    @property
    def listed(self) -> Rows:
        return self

    @property
    def is_empty(self) -> Mask:
        return np.asarray(self.lengths == 0)

    @property
    def work(self) -> int:
        return len(self.probability)

    @property
    def stored(self) -> int:
        return len(self.probability)

    @cached_property
    def terms(self) -> int:
        return int(self.lengths.max(initial=0))

    @property
    def least_probability(self) -> float:
        return float(np.fmin.reduce(self.probability, initial=1))

    def take(self, rows: Indices) -> Rows:
        entries, lengths = segments(self.indptr, rows)
        return Rows(offsets(lengths), self.indices[entries], self.probability.take(entries, -1))

    def where(self, is_kept: Mask) -> Rows:
        """The same rows, with only the marked entries."""
        start = offsets(is_kept)[self.indptr]
        return Rows(start, self.indices[is_kept], self.probability[is_kept])

    def with_empty_row(self) -> Rows:
        return Rows(np.append(self.indptr, self.indptr[-1]), self.indices, self.probability)

    def expect(self, values: Array) -> Array:
        return reduce_segments(np.add, self.probability * values[self.indices], self.indptr)

    def spread(self, weights: Array, width: int) -> Array:
        total = np.zeros(width, np.result_type(self.probability, weights))
        np.add.at(total, self.indices, self.probability * np.repeat(weights, self.lengths))
        return total

    def entries(self, rows: Indices) -> int:
        return int(self.lengths[rows].sum(dtype=np.int64))

    def targets(self, rows: Indices, width: int) -> Mask:
        return np.bincount(self.take(np.unique(rows)).indices, minlength=width) > 0

    def leads_to(self, marked: Mask) -> Mask:
        return reduce_segments(np.logical_or, marked[self.indices], self.indptr)

    def then(self, other: Rows) -> Rows:
        """A step by these rows and then one by `other`: the matrix product."""
        lengths = other.lengths[self.indices]
        is_plain = self.probability.dtype != object and not (self.has_copies or other.has_copies)
        if is_plain and lengths.sum(dtype=float) > WORTH_SCIPY:
            # SciPy drops an entry that comes out as 0, but the transition can still happen.
            first, second = self._at_least_tiny(), other._at_least_tiny()
            product = first.matrix(len(other)) @ second.matrix(int(other.indices.max()) + 1)
            result = Rows.from_matrix(product)
        else:
            onward = other.take(self.indices)
            row = np.repeat(owners(self.indptr), lengths)
            probability = self.probability.repeat(lengths, -1) * onward.probability
            result = Rows.from_entries(row, onward.indices, probability, len(self))
        return result._at_least_tiny()

    def after(self, earlier: Rows) -> Rows:
        return earlier.then(self)

    def _at_least_tiny(self) -> Rows:
        if self.probability.dtype == object or self.probability.min(initial=1) >= TINY:
            return self
        least = TINY * (self.probability > 0) if self.has_copies else TINY
        return Rows(self.indptr, self.indices, np.maximum(self.probability, least))

    def matrix(self, width: int) -> Any:
        """The same arrays as a SciPy matrix."""
        from scipy.sparse import csr_array

        return csr_array((self.probability, self.indices, self.indptr), shape=(len(self), width))

    @staticmethod
    def from_matrix(matrix: Any) -> Rows:
        start, target = (np.asarray(part, np.int32) for part in (matrix.indptr, matrix.indices))
        return Rows(start, target, matrix.data)
