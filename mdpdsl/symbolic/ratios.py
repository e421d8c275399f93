"""Rational functions of the symbols. FLINT does the algebra."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from functools import reduce
from typing import Any

from flint import fmpq, fmpq_mpoly_ctx, fmpq_poly

from mdpdsl.model.arithmetic import Number, Symbolic
from mdpdsl.model.rationals import to_flint, to_fraction
from mdpdsl.runtime.errors import MdpError

Polynomial = Any
"""FLINT's `fmpq_mpoly`. Its variables are numbered; a `Ratio` knows their names."""

Point = Mapping[str, Fraction]
"""A value for each symbol."""

MAX_TERMS = 5_000


def symbols_named(names: Sequence[str]) -> list[Ratio]:
    ring = fmpq_mpoly_ctx.get(("x", len(names)), "deglex")
    return [Ratio(variable, ring.constant(1), tuple(names)) for variable in ring.gens()]


class Ratio(Symbolic):
    """`top / bottom` in lowest terms, with a leading coefficient of 1 below. Never constant."""

    def __init__(self, top: Polynomial, bottom: Polynomial, names: tuple[str, ...]) -> None:
        self.top, self.bottom, self.names = top, bottom, names

    def quotient(self, top: Polynomial, bottom: Polynomial | None = None) -> Number:
        """Another function of the same symbols, or a `Fraction` if it is constant."""
        if bottom is None:
            bottom = top.context().constant(1)
        if bottom.is_zero():
            raise ZeroDivisionError
        if not bottom.is_one():
            common = top.gcd(bottom) * bottom.leading_coefficient()
            top, bottom = top / common, bottom / common
        if top.is_constant() and bottom.is_one():
            return Fraction(0) if top.is_zero() else to_fraction(top.leading_coefficient())
        if (size := max(len(top), len(bottom))) > MAX_TERMS:
            raise MdpError(
                f"a formula on the way has {size:,} terms; the limit is {MAX_TERMS:,}",
                hint="use fewer symbols or a smaller model, or get numbers with `sweep`",
            )
        return Ratio(top, bottom, self.names)

    def parts_of(self, number: Number) -> tuple[Polynomial, Polynomial]:
        """The top and bottom of a function of the same symbols, or of a fraction."""
        if isinstance(number, Ratio):
            return number.top, number.bottom
        ring = self.top.context()
        return ring.constant(to_flint(number)), ring.constant(1)

    def __add__(self, other: Number) -> Number:
        top, bottom = self.parts_of(other)
        if bottom == self.bottom:
            return self.quotient(self.top + top, bottom)
        common = bottom.gcd(self.bottom)
        mine, theirs = self.bottom / common, bottom / common
        return self.quotient(self.top * theirs + top * mine, mine * bottom)

    def __mul__(self, other: Number) -> Number:
        if other and not isinstance(other, Ratio):
            return Ratio(self.top * to_flint(other), self.bottom, self.names)
        top, bottom = self.parts_of(other)
        return self.quotient(self.top * top, self.bottom * bottom)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Number:
        return self * -1

    def __pos__(self) -> Number:
        return self

    def __sub__(self, other: Number) -> Number:
        return self + -other

    def __rsub__(self, other: Number) -> Number:
        return -self + other

    def __truediv__(self, other: Number) -> Number:
        return self * (Fraction(1) / other)

    def __rtruediv__(self, other: Number) -> Number:
        return self.quotient(self.bottom, self.top) * other

    def __pow__(self, exponent: Number) -> Number:
        if exponent < 0:
            return 1 / self**-exponent
        if exponent < 2:
            return self if exponent else Fraction(1)
        # By halves, so that the limit on terms is met before memory runs out.
        half = self ** (exponent // 2)
        return half * half * self ** (exponent % 2)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Ratio) and self.top == other.top and self.bottom == other.bottom

    def __hash__(self) -> int:
        return hash((*self.top.coeffs(), *self.top.monoms(), *self.bottom.coeffs()))

    def __repr__(self) -> str:
        top, bottom = (self._written(part) for part in (self.top, self.bottom))
        return top if bottom == "1" else f"({top}) / ({bottom})"

    def _written(self, polynomial: Polynomial) -> str:
        terms = []
        for powers, coefficient in rising_terms(polynomial):
            named = zip(self.names, powers, strict=True)
            factors = [name + f"**{power}" * (power > 1) for name, power in named if power]
            terms.append("*".join([str(coefficient), *factors]))
        return f" {' + '.join(terms)}".replace("+ -", "- ").replace(" 1*", " ").strip()


def value_at(number: Number, point: Point) -> Number:
    """Raises `ZeroDivisionError` at a pole."""
    if not isinstance(number, Ratio):
        return number
    values = [to_flint(point[name]) for name in number.names]
    return to_fraction(number.top(*values) / number.bottom(*values))


def rising_terms(polynomial: Polynomial) -> list[tuple[tuple[int, ...], Fraction]]:
    """The powers and the coefficient of each term, in the order of a textbook."""
    terms = [(tuple(map(int, powers)), to_fraction(c)) for powers, c in polynomial.terms()]
    return sorted(terms, key=lambda term: (sum(term[0]), [-power for power in term[0]]))


def factors_of(polynomial: Polynomial) -> Iterator[tuple[Polynomial, int]]:
    """The irreducible factors and their powers. Each begins with a positive term."""
    for factor, power in polynomial.factor()[1]:
        yield (factor if rising_terms(factor)[0][1] > 0 else -factor), int(power)


def univariate(polynomial: Polynomial) -> Any:
    """A polynomial in one symbol, as FLINT's dense `fmpq_poly`."""
    coefficients = [0] * (polynomial.total_degree() + 1)
    for (power,), coefficient in polynomial.terms():
        coefficients[power] = coefficient
    return fmpq_poly(coefficients)


def series(number: Number, count: int) -> list[Fraction]:
    """The first coefficients of the power series of a function of one symbol: long division."""
    if not isinstance(number, Ratio):
        return [number, *[Fraction(0)] * (count - 1)]
    rest, bottom = univariate(number.top), univariate(number.bottom)
    coefficients = []
    for _ in range(count):
        coefficients.append(rest[0] / bottom[0])
        rest = (rest - coefficients[-1] * bottom).right_shift(1)
    return [to_fraction(coefficient) for coefficient in coefficients]


def whole_parts(number: Ratio) -> tuple[Polynomial, Polynomial]:
    """The top and bottom in the least whole numbers, the bottom with a positive first term."""
    scale = reduce(fmpq.gcd, [*number.top.coeffs(), *number.bottom.coeffs()])
    if rising_terms(number.bottom)[0][1] < 0:
        scale = -scale
    return number.top / scale, number.bottom / scale
