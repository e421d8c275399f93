"""Arithmetic on long decimals in doubles, with fractions only for the rows that need them.

An `IntervalColumn` knows two doubles between which each exact value lies. That decides nearly
every comparison, and gives a reward to 12 digits or more. Anything else reads the exact values,
which are then worked out. So no state, action or outcome ever depends on a rounding.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cached_property, reduce
from itertools import product
from math import inf

import numpy as np

from mdpdsl.compiler.evaluation import columns
from mdpdsl.compiler.evaluation.columns import Column, group
from mdpdsl.compiler.evaluation.values import Value
from mdpdsl.model.arithmetic import EPSILON, Arithmetic, Array, Doubles, Indices, Mask, Objects

MANY = 1000
"""With fewer distinct rows, fractions take no time."""
MAX_OPERATIONS = 200
"""A doubtful row repeats all that led to it, so longer calculations are done exactly."""
ACCURACY = 1e-12
"""A payoff whose terms cancel so far that it is less sure than this is worked out exactly."""
LEAST, GREATEST = 1e-100, 1e100
"""Between these sizes, no product or quotient leaves the range of doubles."""

Interval = tuple[Array, Array]
Exactly = Callable[..., Column]
Enclosure = Callable[[Exactly, Sequence[Column]], Column | None]
"""From an operation's exact form and its operands to its result, if intervals can give it."""


class IntervalColumn(Column):
    """The `rows` of `exactly(*operands)`, or all of them."""

    interval: Interval
    exactly: Exactly
    operands: Sequence[Column]
    rows: Indices | None
    operations: int

    def __init__(
        self, interval: Interval, exactly: Exactly, operands: Sequence[Column],
        faults: Objects | None, rows: Indices | None = None,
    ) -> None:  # fmt: skip
        earlier = sum(each.operations for each in operands if isinstance(each, IntervalColumn))
        self.__dict__.update(interval=interval, exactly=exactly, operands=operands, faults=faults)
        self.__dict__.update(rows=rows, operations=earlier + 1)

    def __len__(self) -> int:
        return len(self.interval[0])

    @cached_property
    def _exact(self) -> Column:
        return self.exactly(*(self._own_rows(each) for each in self.operands))

    def _own_rows(self, operand: Column) -> Column:
        return operand if self.rows is None else operand.take(self.rows)

    @property
    def data(self) -> Array:
        return self._exact.spread(len(self))

    @property
    def values(self) -> Sequence[Value] | None:
        return self._exact.values

    @property
    def denominator(self) -> int:
        return self._exact.denominator

    def take(self, rows: Indices) -> Column:
        if len(self) == 1:
            return self
        if "_exact" in self.__dict__:
            return super().take(rows)
        low, high = self.interval
        own = rows if self.rows is None else self.rows[rows]
        taken = IntervalColumn((low[rows], high[rows]), self.exactly, self.operands, None, own)
        return taken if self.faults is None else taken.failing(self.faults[rows])

    def failing(self, faults: Objects | None) -> Column:
        if faults is self.faults:
            return self
        has_any = faults is not None and faults.astype(bool).any()
        faults = np.broadcast_to(faults, len(self)) if has_any else None  # type: ignore[arg-type]
        return IntervalColumn(self.interval, self.exactly, self.operands, faults, self.rows)

    def sources(self) -> list[Column]:
        if "_exact" in self.__dict__:
            return [self]
        found = [self._own_rows(source) for each in self.operands for source in each.sources()]
        return [*found, self.only_faults()]

    def with_errors(self, arithmetic: Arithmetic, count: int) -> tuple[Array, Doubles | None]:
        if arithmetic is not Arithmetic.FLOAT or len(self) < count or not self.is_moderate:
            return super().with_errors(arithmetic, count)
        low, high = self.interval
        middle, errors = (low + high) / 2, (high - low) / 2
        if len(rows := np.flatnonzero(errors > ACCURACY * abs(middle))):
            middle[rows], errors[rows] = self.take(rows).numbers(arithmetic, len(rows)), 0
        return middle, errors

    @cached_property
    def is_moderate(self) -> bool:
        return all(map(_is_moderate, self.interval))


def _widened(low: Doubles, high: Doubles, roundings: int = 1) -> Interval:
    slack = roundings * EPSILON
    return (low - slack * abs(low), high + slack * abs(high)) if roundings else (low, high)


def _is_moderate(numbers: Doubles) -> bool:
    least, most = numbers.min(), numbers.max()
    if least <= LEAST and most >= -LEAST and numbers[abs(numbers) < LEAST].any():
        return False
    return bool(max(most, -least) <= GREATEST)


def _interval(column: Column) -> Interval | None:
    """A column whose doubles are exact has one array for both ends."""
    if isinstance(column, IntervalColumn):
        is_usable = column.operations < MAX_OPERATIONS and column.is_moderate
        return column.interval if is_usable else None
    if column.values is not None:
        sizes = (abs(v) if type(v) in (int, Fraction, float) else inf for v in column.values)
        if not all(not size or LEAST < size < GREATEST for size in sizes):
            return None
        nearest = np.array([float(value) for value in column.values])
        low, high = _widened(nearest, nearest)
        return low[column.data], high[column.data]
    doubles = column.data / column.denominator
    if column.is_double:
        return (doubles, doubles) if _is_moderate(doubles) else None
    is_exact = column.is_whole and column.magnitude < 2**53
    return (doubles, doubles) if is_exact else _widened(doubles, doubles, 2)


def _intervals(operands: Sequence[Column]) -> list[Interval] | None:
    found = [interval for each in operands if (interval := _interval(each))]
    return found if len(found) == len(operands) else None


def is_worthwhile(operands: Sequence[Column], count: int) -> bool:
    """Whether a sample of the rows suggests that there are many distinct ones."""
    if count <= 2 * MANY:
        return False
    sample = np.random.default_rng(0).integers(count, size=2 * MANY)
    groups = group([each.take(sample) for each in operands], len(sample))[0]
    return columns.variety(np.bincount(groups)) > MANY


def _settled(
    exactly: Exactly, operands: Sequence[Column], rows: Indices
) -> tuple[Column, Objects | None]:
    """The exact result in these rows, and the faults of all rows."""
    exact, faults = exactly(*(each.take(rows) for each in operands)), None
    if exact.faults is not None:
        faults = np.empty(max(map(len, operands)), object)
        faults[rows] = exact.faults
    return exact, faults


def monotone(
    function: Callable[..., Array], roundings: int = 1, breaks: int | None = None
) -> Enclosure:
    """For a function that rises or falls with each operand, and so is extreme at the corners.

    The operand numbered `breaks` must keep clear of 0. The result is NaN where it is unsure.
    """

    def enclosure(exactly: Exactly, operands: Sequence[Column]) -> Column | None:
        if len(operands) > 3 or not (intervals := _intervals(operands)):
            return None
        ends = [(low,) if low is high else (low, high) for low, high in intervals]
        corners = [function(*corner) for corner in product(*ends)]
        low, high = _widened(reduce(np.minimum, corners), reduce(np.maximum, corners), roundings)
        high = high.copy() if high is low else high
        in_doubt, faults = ~np.isfinite(high - low), None
        if breaks is not None:
            in_doubt |= (intervals[breaks][0] <= 0) & (intervals[breaks][1] >= 0)
        if len(rows := np.flatnonzero(in_doubt)):
            exact, faults = _settled(exactly, operands, rows)
            if not (interval := _interval(exact)):
                return None
            low[rows], high[rows] = interval
        return IntervalColumn((low, high), exactly, operands, faults)

    return enclosure


def extreme(function: np.ufunc) -> Enclosure:
    enclosure = monotone(lambda *each: reduce(function, each), 0)
    return lambda exactly, operands: enclosure(exactly, operands) if len(operands) > 1 else None


def never_zero(function: Callable[..., Array]) -> Callable[..., Array]:
    """For a function that gives 0 only where it underflows."""
    return lambda *operands: np.where((result := function(*operands)) == 0, np.nan, result)


def _decided(exactly: Exactly, operands: Sequence[Column], whole: Array, in_doubt: Mask) -> Column:
    whole, faults = whole.astype(np.int64), None
    if len(rows := np.flatnonzero(in_doubt)):
        exact, faults = _settled(exactly, operands, rows)
        whole[rows] = exact.data
    return Column(whole).failing(faults)


def comparison(function: Callable[[Array, Array], Array]) -> Enclosure:
    def enclosure(exactly: Exactly, operands: Sequence[Column]) -> Column | None:
        if not (intervals := _intervals(operands)):
            return None
        (low, high), (other_low, other_high) = intervals
        overlap = (low <= other_high) & (other_low <= high)
        return _decided(exactly, operands, function(low, other_low), overlap)

    return enclosure


def rounding(function: Callable[[Array], Array]) -> Enclosure:
    def enclosure(exactly: Exactly, operands: Sequence[Column]) -> Column | None:
        if not (intervals := _intervals(operands)) or abs(intervals[0][0]).max() > 2**52:
            return None
        low, high = map(function, intervals[0])
        return _decided(exactly, operands, low, low != high)

    return enclosure


def within(least: float, most: float) -> Enclosure:
    """For a check that every number between these passes."""

    def enclosure(exactly: Exactly, operands: Sequence[Column]) -> Column | None:
        (operand,) = operands
        if not (interval := _interval(operand)):
            return None
        rows = np.flatnonzero((interval[0] < least) | (interval[1] > most))
        return operand.failing(_settled(exactly, operands, rows)[1]) if len(rows) else operand

    return enclosure


def as_doubles(weights: Sequence[Column]) -> tuple[list[Column], float]:
    """Without working out any fractions, and the most that one is off, as a share of itself."""
    if not (any(isinstance(each, IntervalColumn) for each in weights) and _intervals(weights)):
        return list(weights), 0.0
    doubles, share = [], EPSILON
    for each in weights:
        numbers, errors = each.with_errors(Arithmetic.FLOAT, len(each))
        doubles.append(Column(numbers).failing(each.faults))
        if errors is not None:
            share = max(share, EPSILON + np.max(errors / np.where(numbers, abs(numbers), 1)))
    return doubles, share


def select(condition: Column, yes: Column, no: Column) -> Column:
    """As `columns.select`, without working out the exact values of either side."""
    is_enclosed = isinstance(yes, IntervalColumn) or isinstance(no, IntervalColumn)
    if not is_enclosed or not (intervals := _intervals([yes, no])):
        return columns.select(condition, yes, no)
    low, high = (np.where(condition.data != 0, *ends) for ends in zip(*intervals, strict=True))
    chosen = IntervalColumn((low, high), columns.select, [condition, yes, no], None)
    return chosen.failing(columns.select(condition, yes.only_faults(), no.only_faults()).faults)
