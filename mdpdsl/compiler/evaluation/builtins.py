"""What each operator and built-in function means, on single values."""

import math
import operator
from collections.abc import Callable, Sequence
from fractions import Fraction

import numpy as np

from mdpdsl.compiler.evaluation import intervals, shortcuts, values
from mdpdsl.compiler.evaluation.columns import Column
from mdpdsl.compiler.evaluation.intervals import Enclosure, monotone
from mdpdsl.compiler.evaluation.operations import Operation, Shortcut
from mdpdsl.compiler.evaluation.shortcuts import Route, keeping_scale
from mdpdsl.compiler.evaluation.values import (
    LogOfZero,
    Value,
    amount,
    described,
    kind_of,
    number,
    shown,
)
from mdpdsl.model.arithmetic import Arithmetic, Symbolic
from mdpdsl.runtime import limits
from mdpdsl.runtime.errors import MdpError, NotExact, did_you_mean, listing
from mdpdsl.runtime.limits import LARGEST_REWARD
from mdpdsl.runtime.options import Option

HIGHEST_SYMBOLIC_POWER = 1000
LIBRARY_ROUNDINGS = 8
"""NumPy's `exp`, `log` and `power` are off by at most 4 units in the last place."""


def _on(
    kind: Callable[[Value], Value],
    function: Callable[..., Value],
    shortcut: Route,
    enclosure: Enclosure | None = None,
) -> Operation:
    """An operation whose operands must all be of one kind."""
    return Operation(lambda *operands: function(*map(kind, operands)), shortcut, enclosure)


def _divide(dividend: Value, divisor: Value) -> Value:
    return (Fraction(dividend) if isinstance(dividend, int) else dividend) / divisor


def _whole_power(base: Value, exponent: int) -> Value:
    if isinstance(base, Symbolic):
        if abs(exponent) > HIGHEST_SYMBOLIC_POWER:
            raise MdpError(f"a symbol's power can be at most {HIGHEST_SYMBOLIC_POWER:,}")
        return base**exponent  # type: ignore[operator]
    base = Fraction(base)
    bits = max(base.numerator.bit_length(), base.denominator.bit_length()) - 1
    if bits * abs(exponent) > limits.NUMBER_BITS:
        raise values.too_large()
    return base**exponent


def _comb(n: Value, k: Value) -> int:
    if min(values.whole(n), values.whole(k)) < 0:
        raise MdpError(f"comb needs numbers that are not negative, not {shown(n)} and {shown(k)}")
    fewer = min(k, n - k)
    if fewer > 0 and fewer * (int(n // fewer).bit_length() - 1) > limits.NUMBER_BITS:
        raise values.too_large()
    return math.comb(int(n), int(k))


def _same(left: Value, right: Value) -> bool:
    """Two tables are matched as they would be if one were assigned to the other."""
    if not (isinstance(left, values.Table) and isinstance(right, values.Table)):
        return bool(values.known(left) == values.known(right))
    if isinstance(left.indices, range):
        left, right = right, left
    order = values.matched(left.indices, right.indices)
    return order is not None and all(map(_same, left, (right[place] for place in order)))


def _comparison(function: Callable[..., Value]) -> Operation:
    def compare(left: Value, right: Value) -> int:
        if kind_of(values.known(left)) != kind_of(values.known(right)):
            is_slip = isinstance(left, str) and isinstance(right, str)
            hint = "write a name without quotes, and a string with them" if is_slip else ""
            message = f"{described(left)} cannot be compared with {described(right)}"
            raise MdpError(message, hint=hint)
        if function not in (operator.eq, operator.ne) and kind_of(left) != "number":
            raise MdpError(f"only numbers have an order, and this is {described(left)}")
        if isinstance(left, values.Table):
            return int(function(_same(left, right), True))
        if isinstance(left, float) or isinstance(right, float):
            left, right = float(left), float(right)
        return int(function(left, right))

    return Operation(compare, shortcuts.comparison(function), intervals.comparison(function))


def _contains(value: Value, items: Value) -> int:
    kinds = items.kinds if isinstance(values.domain(items), values.Table) else {"number"}
    if items and kind_of(value) not in kinds:
        raise MdpError(f"{described(value)} cannot be compared with the items of {shown(items)}")
    if isinstance(value, values.Table):
        return int(any(_same(value, item) for item in items))
    for item in items if isinstance(items, values.Table) else ():
        values.known(item)
    return int(values.position_in(items, value) is not None)


def _truth(value: Value) -> int:
    if kind_of(value) != "number":
        hint = "compare it with something, as in x == a or x == b"
        raise MdpError(f"a condition is needed here, not {described(value)}", hint=hint)
    return int(values.known(value) != 0)


def _interval(low: Value, high: Value) -> range:
    if number(low) % 1 or number(high) % 1:
        hint = "round it with floor or ceil; for numbers in between, use linspace(FIRST, LAST, N)"
        end = shown(low if low % 1 else high)
        raise MdpError(f"a whole number is needed here, not {end}", hint=hint)
    if high - low >= limits.VARIABLE_VALUES:
        raise MdpError(f"this range has more than {limits.VARIABLE_VALUES:.0e} values")
    return range(int(low), int(high) + 1)


def place_of(name: str, indices: Sequence[Value], index: Value) -> int:
    """Where an index lies among those of the table that is called `name`, if it has a name."""
    key = values.whole(index) if isinstance(indices, range) else index
    place = values.position_in(indices, key)
    if place is not None:
        return place
    if not isinstance(indices, range):
        keys = [shown(key) for key in indices]
        hint = did_you_mean(shown(index), keys, f"its keys are {listing(keys)}")
        raise MdpError(f"{name or 'this table'} has no key {shown(index)}", hint=hint)
    hint = "keep the index in range, or guard this with `if`"
    if index == indices.stop and indices.start == 0:
        hint = f"a table is indexed from 0; {hint}"
    whose = f", the range of {name}" if name else ""
    raise MdpError(f"the index {shown(index)} is outside {shown(indices)}{whose}", hint=hint)


def entry(name: str, items: Value, index: Value) -> Value:
    return items[place_of(name, values.indices_of(items), index)]


def _round(value: Value) -> int:
    """Halves go away from zero."""
    size = math.floor(abs(Fraction(number(value))) + Fraction(1, 2))
    return -size if value < 0 else size


def _reversed(items: Value) -> Value:
    values.require_room(len(values.domain(items)))
    return values.table(reversed(items))


def _linspace(low: Value, high: Value, count: Value) -> Value:
    if not 2 <= values.whole(count) <= limits.TABLE_ENTRIES:
        most = f"{limits.TABLE_ENTRIES:,}"
        raise MdpError(f"linspace makes from 2 to {most} numbers, not {shown(count)}")
    first, last = Fraction(number(low)), Fraction(number(high))
    step = (last - first) / (int(count) - 1)
    kind = float if isinstance(low, float) or isinstance(high, float) else values.normal_form
    return values.table(kind(first + place * step) for place in range(int(count)))


def _product(items: Value) -> Value:
    product = 1
    for item in values.flattened(items):
        if (product := values.normal_form(product * amount(item))) == 0:
            break
    return product


def _extreme(function: Callable[..., Value], of_arrays: np.ufunc) -> Operation:
    def extreme(*operands: Value) -> Value:
        items = values.domain(operands[0]) if len(operands) == 1 else operands
        if isinstance(items, values.Table):
            items = tuple(values.flattened(items))
        if not items:
            hint = "say what it is then, as in `... if n > 0 else 0`"
            raise MdpError(f"an empty table has no {function.__name__}", hint=hint)
        return function(map(number, (items[0], items[-1]) if isinstance(items, range) else items))

    return Operation(extreme, shortcuts.extreme(of_arrays), intervals.extreme(of_arrays))


def _total(items: Value) -> Value:
    if isinstance(values.domain(items), range):
        return Fraction(len(items) * (items.start + items.stop - 1), 2)
    return sum(map(amount, values.flattened(items)))


def _payoff(value: Value) -> Value:
    if not isinstance(amount(value), Symbolic) and abs(value) > LARGEST_REWARD:
        hint = "use larger units; to forbid an action, leave it out"
        raise MdpError(f"this amount is beyond {LARGEST_REWARD:.0e}", hint=hint)
    return value


def _modest(column: Column) -> Shortcut:
    if column.is_double:
        return column, abs(column.data) > LARGEST_REWARD
    return shortcuts.already_numbers(column)


def refuse_if_exact(what: str, arithmetic: Arithmetic) -> None:
    if arithmetic is Arithmetic.EXACT:
        raise NotExact(
            f"{what} is computed in double precision, so no exact answer can rest on it",
            hint=f"leave out {Option.EXACT}, or write the numbers as fractions",
        )


def _rounded(name: str, function: Callable[..., Value], arithmetic: Arithmetic) -> Operation:
    def scalar(*operands: Value) -> float:
        refuse_if_exact(name, arithmetic)
        with np.errstate(all="ignore"):
            result = float(function(*(float(number(operand)) for operand in operands)))
        if name == "log" and operands[0] == 0:
            hint = "guard it with `when` or `if`; only a sum or multiple of it can be a reward"
            raise LogOfZero("log of 0 is not a real number", hint=hint)
        if math.isnan(result) or (math.isinf(result) and not operands[0]):
            message = f"{name} of {shown(operands[0])} is not a real number"
            raise MdpError(message, hint="guard it with `when` or `if`")
        return result

    if arithmetic is Arithmetic.EXACT:
        return Operation(scalar)
    enclosure = monotone(intervals.never_zero(function), LIBRARY_ROUNDINGS, breaks=0)
    return Operation(scalar, shortcuts.in_doubles(function), enclosure)


def _power(arithmetic: Arithmetic) -> Operation:
    fractional, _, enclosure, _ = _rounded("a fractional power", np.power, arithmetic)

    def scalar(base: Value, exponent: Value) -> Value:
        if number(exponent) % 1 or isinstance(base, float) or isinstance(exponent, float):
            return fractional(base, exponent)
        return _whole_power(amount(base), exponent)

    return Operation(scalar, shortcuts.power, enclosure)


EXACT_OPERATIONS = {
    "+": _on(amount, operator.add, keeping_scale(np.add), monotone(np.add)),
    "-": _on(amount, operator.sub, keeping_scale(np.subtract), monotone(np.subtract)),
    "*": _on(amount, operator.mul, shortcuts.multiply, monotone(np.multiply)),
    "/": _on(amount, _divide, shortcuts.divide, monotone(np.divide, breaks=1)),
    "//": _on(number, operator.floordiv, shortcuts.whole_division(keep_remainder=False)),
    "%": _on(number, operator.mod, shortcuts.whole_division(keep_remainder=True)),
    "negative": _on(amount, lambda x: 0 - x, keeping_scale(np.negative), monotone(np.negative, 0)),
    "positive": Operation(amount, shortcuts.already_numbers),
    "<": _comparison(operator.lt),
    "<=": _comparison(operator.le),
    ">": _comparison(operator.gt),
    ">=": _comparison(operator.ge),
    "==": _comparison(operator.eq),
    "!=": _comparison(operator.ne),
    "in": Operation(_contains),
    "not in": Operation(lambda value, items: 1 - _contains(value, items)),
    "..": Operation(_interval),
    "keyed": Operation(lambda *parts: values.keyed(parts[::2], parts[1::2])),
    "table": Operation(lambda *items: values.table(items)),
    "truths": Operation(lambda *items: values.table(items, values.Truths)),
    "abs": _on(number, abs, keeping_scale(np.abs), monotone(np.abs, 0, breaks=0)),
    "floor": _on(number, math.floor, shortcuts.rounding(1), intervals.rounding(np.floor)),
    "ceil": _on(number, math.ceil, shortcuts.rounding(-1), intervals.rounding(np.ceil)),
    "round": Operation(_round, shortcuts.nearest),
    "min": _extreme(min, np.minimum),
    "max": _extreme(max, np.maximum),
    "len": Operation(lambda items: len(values.domain(items))),
    "sum": Operation(_total),
    "prod": Operation(_product),
    "any": Operation(lambda items: int(any(map(_truth, values.flattened(items))))),
    "all": Operation(lambda items: int(all(map(_truth, values.flattened(items))))),
    "reversed": Operation(_reversed),
    "comb": Operation(_comb),
    "linspace": Operation(_linspace),
}

# Checks of what a value is used as.
TRUTH = Operation(_truth, shortcuts.truth, name="truth")
PAYOFF = Operation(_payoff, _modest, intervals.within(-LARGEST_REWARD, LARGEST_REWARD), name="same")
DOMAIN = Operation(values.domain, name="same")
DISTINCT_DOMAIN = Operation(values.distinct_domain, name="same")


def operations(arithmetic: Arithmetic) -> dict[str, Operation]:
    return EXACT_OPERATIONS | {
        "**": _power(arithmetic),
        "sqrt": _rounded("sqrt", np.sqrt, arithmetic),
        "exp": _rounded("exp", np.exp, arithmetic),
        "log": _rounded("log", np.log, arithmetic),
        "erf": _rounded("erf", np.vectorize(math.erf, [float]), arithmetic),
    }
