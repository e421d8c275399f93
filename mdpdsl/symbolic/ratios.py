"""Rational functions of the symbols. FLINT does the algebra."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from functools import cached_property, reduce
from typing import Any, TypeAlias

from flint import fmpq, fmpq_mpoly, fmpq_mpoly_ctx, fmpq_poly

from mdpdsl.model.arithmetic import Number, Symbolic
from mdpdsl.model.rationals import to_flint, to_fraction
from mdpdsl.runtime.errors import MdpError
from mdpdsl.runtime.options import command

Polynomial: TypeAlias = fmpq_mpoly
"""Its variables are numbered; a `Ratio` knows their names."""

Point = Mapping[str, Number]
"""A value for each symbol."""

MAX_TERMS = 5_000


def symbols_named(names: Sequence[str]) -> list[Ratio]:
    ring = fmpq_mpoly_ctx.get(("x", len(names)), "deglex")
    return [Ratio(variable, ring.constant(1), tuple(names)) for variable in ring.gens()]


class Ratio(Symbolic):
    """Two polynomials in lowest terms, with a leading coefficient of 1 below. Never constant."""

    def __init__(
        self, numerator: Polynomial, denominator: Polynomial, names: tuple[str, ...]
    ) -> None:
        self.numerator, self.denominator, self.names = numerator, denominator, names

    @cached_property
    def dense(self) -> tuple[fmpq_poly, fmpq_poly]:
        """With one symbol, the two polynomials in a form that is much quicker to evaluate."""
        return univariate(self.numerator), univariate(self.denominator)

    def quotient(self, numerator: Polynomial, denominator: Polynomial | None = None) -> Exact:
        """Another function of the same symbols, or a `Fraction` if it is constant."""
        if denominator is None:
            denominator = numerator.context().constant(1)
        if denominator.is_zero():
            raise ZeroDivisionError
        if not denominator.is_one():
            common = numerator.gcd(denominator) * denominator.leading_coefficient()
            numerator, denominator = numerator / common, denominator / common
        if numerator.is_constant() and denominator.is_one():
            return (
                Fraction(0) if numerator.is_zero() else to_fraction(numerator.leading_coefficient())
            )
        if (size := max(len(numerator), len(denominator))) > MAX_TERMS:
            raise MdpError(
                f"a formula on the way has {size:,} terms; the limit is {MAX_TERMS:,}",
                hint=f"use fewer symbols or states, or get numbers with {command('sweep')}",
            )
        return Ratio(numerator, denominator, self.names)

    def of(self, polynomial: Polynomial) -> Ratio:
        """A polynomial in the same symbols that is not constant."""
        return Ratio(polynomial, polynomial.context().constant(1), self.names)

    def parts_of(self, number: Exact) -> tuple[Polynomial, Polynomial]:
        """The numerator and denominator of a function of the same symbols, or of a fraction."""
        if isinstance(number, Ratio):
            return number.numerator, number.denominator
        ring = self.numerator.context()
        return ring.constant(to_flint(number)), ring.constant(1)

    def __add__(self, other: Exact) -> Exact:
        numerator, denominator = self.parts_of(other)
        if denominator == self.denominator:
            return self.quotient(self.numerator + numerator, denominator)
        common = denominator.gcd(self.denominator)
        mine, theirs = self.denominator / common, denominator / common
        return self.quotient(self.numerator * theirs + numerator * mine, mine * denominator)

    def __mul__(self, other: Exact) -> Exact:
        if other and not isinstance(other, Ratio):
            return Ratio(self.numerator * to_flint(other), self.denominator, self.names)
        numerator, denominator = self.parts_of(other)
        return self.quotient(self.numerator * numerator, self.denominator * denominator)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Exact:
        return self * -1

    def __pos__(self) -> Exact:
        return self

    def __sub__(self, other: Exact) -> Exact:
        return self + -other

    def __rsub__(self, other: Exact) -> Exact:
        return -self + other

    def __truediv__(self, other: Exact) -> Exact:
        return self * (Fraction(1) / other)

    def __rtruediv__(self, other: Exact) -> Exact:
        return self.quotient(self.denominator, self.numerator) * other

    def __pow__(self, exponent: int) -> Exact:
        if exponent < 0:
            return 1 / self**-exponent
        if exponent < 2:
            return self if exponent else Fraction(1)
        # By halves, so that the limit on terms is met before memory runs out.
        half = self ** (exponent // 2)
        return half * half * self ** (exponent % 2)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Ratio)
            and self.numerator == other.numerator
            and self.denominator == other.denominator
        )

    def __hash__(self) -> int:
        # The leading terms tell most ratios apart, and all of them would be slow to read.
        parts = (self.numerator, self.denominator)
        return hash(
            (
                self.numerator.leading_coefficient(),
                *(x.degrees() for x in parts),
                self.numerator.coefficient(len(self.numerator) - 1),
            )
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_terms, (self.numerator.to_dict(), self.denominator.to_dict(), self.names)

    def __repr__(self) -> str:
        numerator, denominator = (
            self._written(part) for part in (self.numerator, self.denominator)
        )
        return numerator if denominator == "1" else f"({numerator}) / ({denominator})"

    def _written(self, polynomial: Polynomial) -> str:
        terms = []
        for powers, coefficient in rising_terms(polynomial):
            named = zip(self.names, powers, strict=True)
            factors = [name + (f"**{power}" if power > 1 else "") for name, power in named if power]
            terms.append("*".join([str(coefficient), *factors]))
        return f" {' + '.join(terms)}".replace("+ -", "- ").replace(" 1*", " ").strip()


Exact: TypeAlias = Number | Ratio
"""What a formula is worked in: a fraction, an infinity, or a function of the symbols."""


def _from_terms(
    numerator: dict[Any, fmpq], denominator: dict[Any, fmpq], names: tuple[str, ...]
) -> Ratio:
    ring = symbols_named(names)[0].numerator.context()
    return Ratio(ring.from_dict(numerator), ring.from_dict(denominator), names)


def sum_of_products(pairs: Iterable[tuple[Exact, Exact]]) -> Exact:
    """Terms over one denominator are added up before they are reduced, which is the slow part."""
    total: Exact = 0
    above: list[Polynomial] = []
    below: list[Polynomial] = []
    for weight, value in pairs:
        if not isinstance(value, Ratio):
            total += weight * value
            continue
        like, (numerator, denominator) = value, value.parts_of(weight)
        if (denominator := denominator * value.denominator) in below:
            above[below.index(denominator)] += numerator * value.numerator
        else:
            above.append(numerator * value.numerator)
            below.append(denominator)
    return sum(map(like.quotient, above, below), total) if below else total


def constant(number: Exact) -> Number:
    """For a number that is known to hold no symbol."""
    assert not isinstance(number, Ratio)
    return number


def value_at(number: Exact, point: Point) -> Number:
    """Raises `ZeroDivisionError` at a pole."""
    if not isinstance(number, Ratio):
        return number
    values = [to_flint(point[name]) for name in number.names]
    above, below = number.dense if len(values) == 1 else (number.numerator, number.denominator)
    return to_fraction(above(*values) / below(*values))


def rising_terms(polynomial: Polynomial) -> list[tuple[tuple[int, ...], Fraction]]:
    """The powers and the coefficient of each term, in the order of a textbook."""
    terms = [(tuple(map(int, powers)), to_fraction(c)) for powers, c in polynomial.terms()]
    return sorted(terms, key=lambda term: (sum(term[0]), [-power for power in term[0]]))


def factors_of(polynomial: Polynomial) -> Iterator[tuple[Polynomial, int]]:
    """The irreducible factors and their powers. Each begins with a positive term."""
    for factor, power in polynomial.factor()[1]:
        yield (factor if rising_terms(factor)[0][1] > 0 else -factor), int(power)


def univariate(polynomial: Polynomial) -> fmpq_poly:
    """A polynomial in one symbol, as FLINT's dense `fmpq_poly`."""
    coefficients = [0] * (polynomial.total_degree() + 1)
    for (power,), coefficient in polynomial.terms():
        coefficients[power] = coefficient
    return fmpq_poly(coefficients)


def series(number: Exact, count: int) -> list[Number]:
    """The first coefficients of the power series of a function of one symbol: long division."""
    if not isinstance(number, Ratio):
        return [number, *[Fraction(0)] * (count - 1)]
    rest, denominator = number.dense
    coefficients = []
    for _ in range(count):
        coefficients.append(rest[0] / denominator[0])
        rest = (rest - coefficients[-1] * denominator).right_shift(1)
    return [to_fraction(coefficient) for coefficient in coefficients]


def whole_parts(number: Ratio) -> tuple[Polynomial, Polynomial]:
    """Both polynomials in the least whole numbers, the denominator with a positive first term."""
    scale = reduce(fmpq.gcd, [*number.numerator.coeffs(), *number.denominator.coeffs()])
    if rising_terms(number.denominator)[0][1] < 0:
        scale = -scale
    return number.numerator / scale, number.denominator / scale
