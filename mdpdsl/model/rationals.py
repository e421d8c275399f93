"""Between Python's fractions and FLINT's, which are much faster when they are long."""

from fractions import Fraction
from typing import Any

from flint import fmpq


def to_flint(number: Any) -> Any:
    if isinstance(number, fmpq):
        return number
    return fmpq(int(number.numerator), int(number.denominator))


def to_fraction(number: Any) -> Fraction:
    return Fraction(int(number.numerator), int(number.denominator))
