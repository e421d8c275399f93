"""NumPy's ways to the results of the built-in operations, taken only where nothing is lost."""

import operator
from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np

from mdpdsl.compiler.evaluation.columns import SAFE, Column, aligned
from mdpdsl.compiler.evaluation.operations import Shortcut
from mdpdsl.compiler.evaluation.values import Table, Word
from mdpdsl.model.arithmetic import Array, Doubles, Indices

Route = Callable[..., Shortcut]
EXACT_IN_A_DOUBLE = 2**53


def in_doubles(function: Callable[..., Array]) -> Route:
    """For a function that rounds whatever it is given."""

    def shortcut(*columns: Column) -> Shortcut:
        if any(column.values is not None for column in columns):
            return None
        result = function(*map(_nearest_doubles, columns))
        failed = ~np.isfinite(result)
        return Column(np.where(failed, 0.0, result)), failed

    return shortcut


def _fits_a_double(column: Column) -> bool:
    return not column.is_exact or max(column.magnitude, column.denominator) <= EXACT_IN_A_DOUBLE


def _nearest_doubles(column: Column) -> Doubles:
    """Python divides long integers with a single rounding, where NumPy would round them first."""
    data = column.data if _fits_a_double(column) else column.data.astype(object)
    return np.asarray(data / column.denominator, float)


def _if_any_double(function: Callable[..., Array], *columns: Column) -> Shortcut:
    return in_doubles(function)(*columns) if any(c.is_double for c in columns) else None


def _on_one_scale(*columns: Column) -> tuple[list[Array], int] | None:
    scaled = aligned(columns) if all(column.is_exact for column in columns) else None
    return (scaled[0], scaled[1].denominator) if scaled else None


def keeping_scale(function: Callable[..., Array]) -> Route:
    """For functions that commute with scaling, and at most add their operands."""

    def shortcut(*columns: Column) -> Shortcut:
        if scaled := _on_one_scale(*columns):
            return Column(function(*scaled[0]), None, scaled[1]), None
        return _if_any_double(function, *columns)

    return shortcut


def extreme(function: np.ufunc) -> Route:
    def shortcut(*columns: Column) -> Shortcut:
        scaled = aligned(columns) if all(column.values is None for column in columns) else None
        if scaled is None or len(columns) < 2:
            return None
        return Column(reduce(function, scaled[0]), None, scaled[1].denominator), None

    return shortcut


def comparison(function: Callable[[Array, Array], Array]) -> Route:
    def shortcut(left: Column, right: Column) -> Shortcut:
        if scaled := _on_one_scale(left, right):
            return Column(function(*scaled[0]).astype(np.int64)), None
        if function in (operator.eq, operator.ne) and len(right) == 1 and _are_words(left, right):
            (word,) = right.tolist()
            holds = [function(each, word) for each in left.values or ()]
            return Column(np.array(holds, np.int64)[left.data]), None
        if not (_fits_a_double(left) and _fits_a_double(right)):
            return None
        rounded = _if_any_double(function, left, right)
        return rounded and (Column(rounded[0].data.astype(np.int64)), None)

    return shortcut


def _are_words(*columns: Column) -> bool:
    """Whether they hold only a few declared names, such as `low` and `high`."""
    lists = [column.values for column in columns]
    return all(each and len(each) <= 64 and set(map(type, each)) == {Word} for each in lists)


def multiply(left: Column, right: Column) -> Shortcut:
    if left.is_exact and right.is_exact:
        denominator = left.denominator * right.denominator
        if max(left.magnitude * right.magnitude, denominator) < SAFE:
            return Column(left.data * right.data, None, denominator), None
    return _if_any_double(np.multiply, left, right)


def divide(left: Column, right: Column) -> Shortcut:
    if right.is_exact and len(right) == 1 and left.is_exact and (divisor := int(right.data[0])):
        numerator = np.sign(right.data) * right.denominator
        return multiply(left, Column(numerator, None, abs(divisor)))
    return _if_any_double(np.divide, left, right)


def whole_division(keep_remainder: bool) -> Route:
    def shortcut(left: Column, right: Column) -> Shortcut:
        scaled = _on_one_scale(left, right)
        if scaled is None:
            return None
        (dividend, divisor), denominator = scaled
        if keep_remainder:
            return Column(dividend % divisor, None, denominator), divisor == 0
        return Column(dividend // divisor), divisor == 0

    return shortcut


def power(base: Column, exponent: Column) -> Shortcut:
    if base.is_exact and exponent.is_whole and len(exponent) == 1:
        times = int(exponent.data[0])
        if 0 <= times < 64 and max(base.magnitude, base.denominator) ** times < SAFE:
            return Column(base.data**times, None, base.denominator**times), None
    return _if_any_double(np.power, base, exponent)


def rounding(sign: int) -> Route:
    """Down for 1, and up for -1."""

    def shortcut(column: Column) -> Shortcut:
        if column.is_exact:
            return Column(sign * (sign * column.data // column.denominator)), None
        if column.is_double and abs(column.data).max() < SAFE:
            return Column(sign * np.floor(sign * column.data).astype(np.int64)), None
        return None

    return shortcut


def nearest(column: Column) -> Shortcut:
    if not column.is_exact:
        return None
    size = (abs(column.data) + column.denominator // 2) // column.denominator
    return Column(np.sign(column.data) * size), None


def truth(column: Column) -> Shortcut:
    if column.is_whole and column.extremes[0] >= 0 and column.extremes[1] <= 1:
        return column, None
    return None if column.values is not None else (Column((column.data != 0).astype(int)), None)


def already_numbers(column: Column) -> Shortcut:
    return (column, None) if column.is_exact else None


def position(items: Column, value: Column) -> Shortcut:
    """The place of each value in a domain that is the same for all rows."""
    domain = items.tolist()[0]
    if value.values is domain:
        return Column(value.data), None
    if isinstance(domain, range) and value.is_whole and max(-domain.start, domain.stop) < SAFE:
        outside = (value.data < domain.start) | (value.data >= domain.stop)
        return Column(np.where(outside, 0, value.data - domain.start)), outside
    return None


def items_at(domain: Sequence[object], positions: Indices) -> Column:
    """The reverse of `position`."""
    if isinstance(domain, range) and max(-domain.start, domain.stop) < SAFE:
        return Column(positions.astype(np.int64) + domain.start)
    if isinstance(domain, Table) and domain.kinds != {"number"}:
        return Column(positions.astype(np.int64), domain)
    if len(domain) <= len(positions):
        return Column.of(domain).take(positions)
    used, codes = np.unique(positions, return_inverse=True)
    return Column.of([domain[index] for index in used.tolist()]).take(codes)
