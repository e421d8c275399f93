"""The kinds of number that a model can hold."""

from decimal import Decimal
from enum import Enum
from fractions import Fraction
from numbers import Integral, Rational
from typing import Any

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.integer[Any]]
"""Whole numbers: mostly those of states, choices or entries, in 32 bits."""
Mask = NDArray[np.bool_]
Doubles = NDArray[np.floating[Any]]
Objects = NDArray[np.object_]
"""Fractions, symbolic expressions or other values of Python's own."""
Array = NDArray[Any]
"""Numbers of the model's own kind, which are `Doubles` or `Objects`."""

Number = float | Fraction
"""A double, or an exact number. Formulas have their own type, `symbolic.ratios.Exact`."""

EPSILON = 2.0**-52
TINY = 1e-150
"""Smaller probabilities and rewards are rounded up to this, so that no product underflows to 0."""
TINY_ERROR = 1e10 * TINY
"""Probabilities that were rounded up to TINY have added less than this to an entry of P."""
UNDERFLOW = 1e-300
"""More than any sum can lose because its terms underflow."""


def may_be_rounded_up(probabilities: Array) -> Mask:
    """Those for which TINY_ERROR is more than rounding. No fraction is one."""
    if probabilities.dtype == object:
        return np.zeros(probabilities.shape, bool)
    return (probabilities > 0) & (probabilities < TINY_ERROR / EPSILON)


class Arithmetic(Enum):
    FLOAT = "float"
    EXACT = "exact"
    """Fractions and symbols. `sqrt`, `exp`, `log` and `poisson` are refused."""
    PRECISE = "precise"
    """Fractions, where those functions count at their value in double precision."""


class Symbolic:
    """The base of expressions that can stand for a parameter.

    They are hashable, and support `+ - * /` and whole powers, mixed with integers and
    fractions. A result that is constant comes back as a `Fraction`.
    """


def rational(number: object) -> Fraction:
    """A float counts as its printed decimal: 0.1 is 1/10."""
    if isinstance(number, float):
        return Fraction(Decimal(str(number)))
    if isinstance(number, Integral | np.bool_):
        return Fraction(int(number))
    return Fraction(number) if isinstance(number, Rational) else Fraction(str(number))


def objects(items: Any) -> Objects:
    return np.fromiter(items, dtype=object)


def element(numbers: Array, index: int) -> Number:
    """As one of Python's own numbers."""
    number: Number = numbers.item(index)
    return number


def magnitude(number: Number) -> Number:
    """As `abs`, whose result mypy cannot type for a union."""
    return -number if number < 0 else number


def to_float(number: Number) -> float:
    """Round to a double, keeping the sign of what is not 0."""
    rounded = float(number)
    if -TINY < rounded < TINY and number:
        return TINY if number > 0 else -TINY
    return rounded


def is_finite(values: Array | Number) -> Mask:
    return np.asarray(abs(values) != np.inf, dtype=bool)


def digits(whole: int) -> str:
    """Unlike `str`, this takes integers of any length."""
    return f"{Decimal(whole):f}"


def as_fraction(number: Fraction | int) -> str:
    numerator, denominator = int(number.numerator), int(number.denominator)
    return digits(numerator) if denominator == 1 else f"{digits(numerator)}/{digits(denominator)}"


def as_written(number: object) -> str:
    """A number as a modeller would type it: 0.25, but 1/3."""
    if not isinstance(number, int | Fraction):
        return str(number)
    for places in range(1, 25):
        if number.denominator > 1 and 10**places % number.denominator == 0:
            text = digits(abs(int(number * 10**places))).rjust(places + 1, "0")
            return f"{'-' if number < 0 else ''}{text[:-places]}.{text[-places:]}"
    return as_fraction(number)


def zeros(count: int, arithmetic: Arithmetic) -> Array:
    if arithmetic is Arithmetic.FLOAT:
        return np.zeros(count)
    return np.full(count, Fraction(0), dtype=object)
