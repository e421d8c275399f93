"""Between Python's fractions and FLINT's, which are much faster when they are long."""

from fractions import Fraction
from typing import Any

from flint import fmpq

from mdpdsl.model.arithmetic import Number


def to_flint(number: Number) -> Any:
    if isinstance(number, fmpq):
        return number
    return fmpq(int(number.numerator), int(number.denominator))


def to_fraction(number: Any) -> Fraction:
    return Fraction(int(number.numerator), int(number.denominator))
