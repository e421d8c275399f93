"""One value for each row of a table, held so that NumPy can do the work.

A column with a single row stands for that value in every row.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from itertools import chain
from math import inf, lcm

import numpy as np

from mdpdsl.compiler.evaluation.values import LogOfZero, Value
from mdpdsl.model.arithmetic import (
    TINY,
    Arithmetic,
    Array,
    Indices,
    Mask,
    Objects,
    objects,
    to_float,
)
from mdpdsl.runtime.errors import MdpError

SAFE = 2**62
"""Two integers below this can be added without overflow."""


class RowError(Exception):
    """An error that one row of a table has reached."""

    def __init__(self, error: MdpError, row: int) -> None:
        self.error, self.row = error, row


@dataclass(frozen=True, eq=False)
class Column:
    """`data` holds codes into `values` if there are any, or else doubles or exact numerators.

    A row whose evaluation failed holds a stand-in, and its error in `faults`. The error is raised
    only if the row's value is needed, which is how a branch not taken goes unevaluated.
    """

    data: Array
    values: Sequence[Value] | None = None
    denominator: int = 1
    faults: Objects | None = None

    @staticmethod
    def of(values: Sequence[Value]) -> Column:
        kinds = set(map(type, values))
        if kinds == {float}:
            return Column(np.array(values))
        if kinds <= {int, Fraction}:
            denominator = 1
            for each in {value.denominator for value in values}:
                denominator = lcm(denominator, each) if denominator < SAFE else SAFE
            numerators = [v.numerator * (denominator // v.denominator) for v in values]
            if max([denominator, *map(abs, numerators)]) < SAFE:
                return Column(np.array(numerators, np.int64), None, denominator)
        if len(values) == 1:
            return Column(np.zeros(1, np.int64), values)
        codes: dict[tuple[type, Value], int] = {}
        data = [codes.setdefault((type(value), value), len(codes)) for value in values]
        return Column(np.array(data, np.int64), [value for _, value in codes])

    @staticmethod
    def failed(error: MdpError) -> Column:
        return Column(np.zeros(1, np.int64), faults=objects([error]))

    def __len__(self) -> int:
        return len(self.data)

    @property
    def is_exact(self) -> bool:
        return self.values is None and self.data.dtype != float

    @property
    def is_double(self) -> bool:
        return bool(self.data.dtype == float)

    @property
    def is_whole(self) -> bool:
        return self.is_exact and self.denominator == 1

    @property
    def has_fault(self) -> Mask:
        return np.zeros(1, bool) if self.faults is None else self.faults.astype(bool)

    @property
    def has_log_of_zero(self) -> Mask:
        marked = self.has_fault
        if self.faults is not None:
            marked[marked] = [isinstance(fault, LogOfZero) for fault in self.faults[marked]]
        return marked

    @cached_property
    def extremes(self) -> tuple[int, int]:
        return (int(self.data.min()), int(self.data.max())) if len(self) else (0, 0)

    @property
    def magnitude(self) -> int:
        return max(1, -self.extremes[0], self.extremes[1])

    def take(self, rows: Indices) -> Column:
        if len(self) == 1:
            return self
        return Column(self.data[rows], self.values, self.denominator).failing(
            None if self.faults is None else self.faults[rows]
        )

    def spread(self, count: int) -> Array:
        """`data`, with an entry for every row."""
        return np.broadcast_to(self.data, count)

    def failing(self, faults: Objects | None) -> Column:
        if faults is None or not faults.astype(bool).any():
            return self if self.faults is None else replace(self, faults=None)
        data, faults = np.broadcast_arrays(self.data, faults)
        return Column(data, self.values, self.denominator, faults)

    def after(self, *earlier: Column) -> Column:
        """The same values. A row that has failed in an earlier column has that fault."""
        return self.failing(first_faults([*earlier, self]))

    def only_faults(self) -> Column:
        """Zeros that fail where this does. Unlike its values, they never keep rows apart."""
        return Column(np.zeros(1, np.int64)).failing(self.faults)

    def require(self) -> Column:
        """Raise the first fault, now that every row's value is needed."""
        if self.faults is not None:
            row = int(self.faults.astype(bool).argmax())
            raise RowError(self.faults[row], row)
        return self

    def tolist(self, count: int = 1) -> list[Value]:
        """A single row is repeated `count` times."""
        items: list[Value] = self.data.tolist()
        if self.values is not None:
            items = [self.values[code] for code in items]
        elif self.denominator != 1:
            whole = self.denominator
            items = [Fraction(n, whole) if n % whole else n // whole for n in items]
        return items * count if len(items) == 1 else items

    def distinct(self) -> tuple[list[Value], Indices]:
        """The values that occur, and each row's place among them."""
        codes, examples = group([self], len(self))
        return self.take(examples).tolist(), codes

    def numbers(self, arithmetic: Arithmetic, count: int) -> Array:
        """The column as it goes into a model: doubles, or fractions and symbols."""
        if arithmetic is Arithmetic.FLOAT and self.is_exact:
            array = self.data / self.denominator
        elif arithmetic is Arithmetic.FLOAT and self.is_double:
            array = np.sign(self.data) * np.maximum(abs(self.data), TINY)
        else:
            values, codes = self.distinct()
            array = as_numbers(values, arithmetic)[codes]
        return array if len(array) == count else np.repeat(array, count)

    def with_errors(self, arithmetic: Arithmetic, count: int) -> tuple[Array, Array | None]:
        """As `numbers`, or else quicker ones with a bound on what that adds to their errors."""
        return self.numbers(arithmetic, count), None

    def sources(self) -> list[Column]:
        """Rows that agree in these columns agree in this one."""
        return [self]


@dataclass(frozen=True, eq=False)
class Repeated(Column):
    """Doubles that are copies of a few. Their `codes` tell them apart with no sorting."""

    codes: Column | None = None

    def sources(self) -> list[Column]:
        return [self.codes or self]


def repeated(column: Column, rows: Indices) -> Column:
    """As `take`, for many more rows than the column has."""
    if type(column) is not Column or not column.is_double or column.faults is not None:
        return column.take(rows)
    codes = Column(group([column], len(column))[0])
    return Repeated(column.take(rows).data, codes=codes.take(rows))


def as_numbers(values: Sequence[Value], arithmetic: Arithmetic) -> Array:
    if arithmetic is Arithmetic.FLOAT:
        return np.array([to_float(value) for value in values], float)
    return objects(
        Fraction(v) if isinstance(v, int | float) and abs(v) < inf else v for v in values
    )


def first_faults(columns: Sequence[Column]) -> Objects | None:
    faults = None
    for column in columns:
        if faults is None:
            faults = column.faults
        elif column.faults is not None:
            faults = np.where(faults.astype(bool), faults, column.faults)
    return faults


def aligned(columns: Sequence[Column]) -> tuple[list[Array], Column] | None:
    """Arrays on one scale, and a column of that scale, if they can be had without any loss."""
    first = columns[0]
    if all(column.is_exact for column in columns):
        denominator = lcm(*(column.denominator for column in columns))
        factors = [denominator // column.denominator for column in columns]
        pairs = list(zip(columns, factors, strict=True))
        if denominator >= SAFE or any(c.magnitude * factor >= SAFE for c, factor in pairs):
            return None
        arrays = [c.data if factor == 1 else c.data * factor for c, factor in pairs]
        return arrays, Column(first.data, None, denominator)
    if all(c.values is first.values and c.is_double == first.is_double for c in columns):
        return [column.data for column in columns], Column(first.data, first.values)
    return None


def unified(columns: Sequence[Column]) -> tuple[list[Array], Column]:
    """As `aligned`, recoding the values where that is the only way."""
    if direct := aligned(columns):
        return direct
    parts = [column.distinct() for column in columns]
    scale = Column.of([value for values, _ in parts for value in values])
    starts = np.cumsum([0, *(len(values) for values, _ in parts[:-1])])
    arrays = [scale.data[start + codes] for start, (_, codes) in zip(starts, parts, strict=True)]
    return arrays, scale


def select(condition: Column, yes: Column, no: Column) -> Column:
    """`yes if condition else no`, with only the faults of the side taken."""
    holds = condition.data != 0
    (if_so, if_not), scale = unified([yes, no])
    chosen = Column(np.where(holds, if_so, if_not), scale.values, scale.denominator)
    if yes.faults is not None or no.faults is not None:
        chosen = chosen.failing(np.where(holds, yes.faults, no.faults))  # type: ignore[arg-type]
    return chosen.after(condition)


def pick(place: Column, *options: Column) -> Column:
    """In each row, the option at that row's place, with only its faults."""
    arrays, scale = unified(options)
    data, faults = arrays[0], objects([None])
    for number, (array, option) in enumerate(zip(arrays, options, strict=True)):
        is_taken = place.data == number
        data = np.where(is_taken, array, data)
        if option.faults is not None:
            faults = np.where(is_taken, option.faults, faults)
    return Column(data, scale.values, scale.denominator).failing(faults).after(place)


def interleave(columns: Sequence[Column], count: int) -> Column:
    """Row 0 of each column, then row 1 of each, and so on."""

    def woven(arrays: Sequence[Array]) -> Array:
        return np.stack([np.broadcast_to(array, count) for array in arrays], axis=1).ravel()

    arrays, scale = unified(columns)
    result = Column(woven(arrays), scale.values, scale.denominator)
    if all(column.faults is None for column in columns):
        return result
    return result.failing(
        woven([objects([None]) if c.faults is None else c.faults for c in columns])
    )


def group(columns: Sequence[Column], count: int) -> tuple[Indices, Indices]:
    """Number the distinct rows. Returns each row's group, and the first row of each group."""
    key: Indices = np.zeros(count, np.int64)
    size = 1
    for column in _distinctions(columns):
        kinds = inf if column.is_double else column.extremes[1] - column.extremes[0] + 1
        if size > 1 and size * kinds > _table_size(count):
            key, examples = _renumber(key, size)
            size = len(examples)
            if size == count:
                return key, examples
            # Often a column only repeats what those before it have said.
            if np.array_equal(column.data[examples][key], column.data):
                continue
        if kinds > _table_size(count):
            distinct, codes = np.unique(column.data, return_inverse=True)
            kinds = len(distinct)
        else:
            codes = column.data - column.extremes[0]
        key = key * int(kinds) + codes if size > 1 else codes
        size *= int(kinds)
    return _renumber(key, size)


def _distinctions(columns: Sequence[Column]) -> Iterator[Column]:
    """All that can tell two rows apart: their values, and whether and how they have failed."""
    for source in chain.from_iterable(column.sources() for column in columns):
        if len(source) > 1:
            yield source
            if source.faults is not None:
                yield Column(source.has_fault.astype(np.int64) + source.has_log_of_zero)


def _table_size(count: int) -> int:
    return 8 * count + 1024


def _renumber(key: Indices, size: int) -> tuple[Indices, Indices]:
    if size > _table_size(len(key)):
        _, examples, groups = np.unique(key, return_index=True, return_inverse=True)
        return groups, examples
    # A table with a slot for each possible key is much faster than sorting.
    slots = np.full(size, len(key), np.int32)
    np.minimum.at(slots, key, np.arange(len(key), dtype=np.int32))
    used = np.flatnonzero(slots < len(key))
    examples = slots[used].astype(np.int64)
    slots[used] = np.arange(len(used))
    return slots[key].astype(np.int64), examples


def variety(counts: Indices) -> float:
    """Chao's estimate of how many kinds there are, from how often each was seen in a sample."""
    once, twice = (int(np.count_nonzero(counts == times)) for times in (1, 2))
    return len(counts) + once**2 / (2 * max(twice, 1))
