"""Exact numbers and rational functions, set as a textbook would set them.

Powers rise, a denominator begins with a positive term, and a polynomial is factored only where
that is shorter: (2 + 4γ) / (1 − γ²).
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Context
from fractions import Fraction
from itertools import combinations, groupby, starmap
from math import gcd, isinf, prod
from typing import Any, NamedTuple

from mdpdsl.model.arithmetic import as_written, digits
from mdpdsl.report.document import DIGITS, Line, Math
from mdpdsl.report.figures import SIGNIFICANT, figure
from mdpdsl.report.notation import (
    DOTS,
    bracketed,
    chained,
    equation,
    negated,
    numeral,
    power,
    product,
    quotient,
    symbol,
    total,
)
from mdpdsl.symbolic.ratios import Exact, Polynomial, Ratio, factors_of, rising_terms, whole_parts
from mdpdsl.symbolic.roots import Irrational, Real

WORTH_FACTORING = 40
"""A polynomial with more terms is printed as it is."""
MAX_FACTORS = 8
DECIMAL_PLACES = 6
FEWEST_REPEATS = 6
LONGEST_PERIOD = 6
INFINITY = Math("∞", r"\infty", "oo", before="·")

Factor = tuple[Polynomial, int]
Term = tuple[tuple[int, ...], Fraction]
"""The power of each symbol, and a coefficient."""


def _is_short_decimal(number: Fraction) -> bool:
    return bool(10**DECIMAL_PLACES % number.denominator == 0)


@dataclass(frozen=True, eq=False)
class Printer:
    decimals: bool = False
    """Write 0.8 for 4/5, as the model does."""
    stand_ins: Mapping[str, Math] = field(default_factory=dict)
    """What to write in place of a symbol."""

    def __call__(self, number: Exact, bound: float = 0) -> Math:
        """`bound` is how far a double may be from the truth."""
        if isinstance(number, Ratio):
            return self._ratio(number)
        if number < -bound:
            return negated(self(-number, bound))
        if isinstance(number, float) and isinf(number):
            return INFINITY
        if isinstance(number, float):
            term = numeral(figure(number, bound))
            return bracketed(term) if "±" in term.text else term
        if self.decimals and _is_short_decimal(number):
            return numeral(as_written(number))
        return quotient(numeral(digits(number.numerator)), numeral(digits(number.denominator)))

    def stated(self, name: Math, number: Exact) -> Line:
        """Such as V(s) = 16/3 ≈ 5.33333."""
        return with_decimal(equation(name, self(number)), number)

    def monomial(self, coefficient: Fraction, factors: Sequence[Math]) -> Math:
        """A number times some factors: 3γ/2 in text, and with the fraction first in LaTeX."""
        leading = product([self(coefficient), *factors])
        if not factors or coefficient.denominator == 1 or "/" not in leading.text:
            return leading
        top = product([self(coefficient.numerator), *factors])
        return quotient(top, self(coefficient.denominator))._replace(latex=leading.latex)

    def expanded(self, polynomial: Polynomial, names: Sequence[str]) -> Math:
        symbols = [self.stand_ins.get(name) or symbol(name) for name in names]
        return self.sum_of(rising_terms(polynomial), symbols)

    def sum_of(self, terms: Sequence[Term], symbols: Sequence[Math]) -> Math:
        """A long geometric run is folded, as in (2 + 4γ)(1 + γ² + … + γ¹⁸)."""

        def shown(powers: Sequence[int], coefficient: Fraction) -> Math:
            raised = [power(x, k) for x, k in zip(symbols, powers, strict=True) if k]
            return self.monomial(coefficient, raised)

        if not (run := _geometric_run(terms)):
            return total(starmap(shown, terms))
        start, period, count, (steps, factor) = run
        block, end = terms[start : start + period], start + period * count
        series = [
            shown([step * k for step in steps], factor) if factor == 1 or k == 1
            else power(shown(steps, factor), k)
            for k in range(count)
        ]  # fmt: skip
        folded = total([*series[:2], DOTS, series[-1]])._replace(code=total(series).code)
        middle = product([total(starmap(shown, block)), folded])
        return total([*starmap(shown, terms[:start]), middle, *starmap(shown, terms[end:])])

    def _ratio(self, number: Ratio) -> Math:
        top, bottom = whole_parts(number)
        names = number.names
        # The form is chosen with the symbols in place, so that it stays when numbers go in.
        plain = Printer(self.decimals)
        above, below = plain._shortest(top, names), plain._shortest(bottom, names, is_below=True)
        if bottom.is_constant() and not bottom.is_one():
            over = quotient(plain._product(above, names), plain._product(below, names))
            if self.decimals or plain.expanded(number.numerator, names).length <= over.length:
                return self.expanded(number.numerator, names)
        return quotient(self._product(above, names), self._product(below, names))

    def _product(self, factors: Sequence[Factor], names: Sequence[str]) -> Math:
        return product(power(self.expanded(factor, names), k) for factor, k in factors)

    def _shortest(
        self, polynomial: Polynomial, names: Sequence[str], is_below: bool = False
    ) -> list[Factor]:
        """The factors to print. In a tie, a denominator is factored and a numerator is not."""
        minus_one = polynomial.context().constant(-1)
        is_negative = all(coefficient < 0 for coefficient in polynomial.coeffs())
        whole = [(minus_one, 1), (-polynomial, 1)] if is_negative else [(polynomial, 1)]
        if not 1 < len(polynomial) <= WORTH_FACTORING:
            return whole
        factors = _regrouped(list(factors_of(polynomial)))
        factors.sort(key=lambda each: (len(each[0]), each[0].total_degree(), _signs(each[0])))
        factored = [(polynomial / prod(factor**k for factor, k in factors), 1), *factors]
        if len(factors) == 1 and factors[0][0] in (polynomial, -polynomial):
            return whole
        forms = (factored, whole) if is_below else (whole, factored)
        return min(forms, key=lambda form: self._product(form, names).length)


written = Printer()


def printer_for(numbers: Sequence[Exact]) -> Printer:
    """In decimals, if all of the model's numbers are short ones."""
    exact = [number for number in numbers if isinstance(number, Fraction)]
    return Printer(decimals=all(map(_is_short_decimal, exact)))


class Run(NamedTuple):
    """From `start`, a block of `period` terms comes `repeats` times, growing by `ratio`."""

    start: int
    period: int
    repeats: int
    ratio: Term


def _geometric_run(terms: Sequence[Term]) -> Run | None:
    """The run that saves most terms, among terms in rising order. Its ratio is positive."""
    runs = []
    for period in range(1, min(LONGEST_PERIOD, len(terms) // FEWEST_REPEATS) + 1):
        start = 0
        for ratio, alike in groupby(map(_growth, terms, terms[period:])):
            length = len(list(alike))
            if length // period + 1 >= FEWEST_REPEATS and min(ratio[0]) >= 0 and ratio[1] > 0:
                runs.append(Run(start, period, length // period + 1, ratio))
            start += length
    return max(runs, key=lambda run: run.period * (run.repeats - 1), default=None)


def _growth(term: Term, later: Term) -> Term:
    return tuple(b - a for a, b in zip(term[0], later[0], strict=True)), later[1] / term[1]


def _regrouped(factors: list[Factor]) -> list[Factor]:
    """Multiply out the pairs whose terms cancel, as in (1 − γ)(1 + γ)."""
    sums = [each for each in factors if len(each[0]) > 1]
    for one, other in combinations(sums[:MAX_FACTORS], 2):
        merged = (one[0] * other[0], one[1])
        if one[1] == other[1] and len(merged[0]) <= max(len(one[0]), len(other[0])):
            rest = [each for each in factors if each is not one and each is not other]
            return _regrouped([merged, *rest])
    return factors


def _signs(polynomial: Polynomial) -> list[bool]:
    return [coefficient > 0 for _, coefficient in rising_terms(polynomial)]


def exactly(number: Real) -> Math:
    """A fraction or a radical. A root of higher degree has only the form that SymPy reads."""
    if not isinstance(number, Irrational):
        return written(number)
    if len(number.coefficients) > 3:
        return Math("", "", f"CRootOf({polynomial_of(number, 'x').code}, {number.index})")
    c, b, a = number.coefficients
    outside, inside = 1, b * b - 4 * a * c
    for factor in range(2, 1000):
        while inside % factor**2 == 0:
            outside, inside = outside * factor, inside // factor**2
    common, under = gcd(b, outside, 2 * a), digits(inside)
    root = product(
        [written(outside // common), Math(f"√{under}", rf"\sqrt{{{under}}}", f"sqrt({under})")]
    )
    terms = [written(-b // common), root if number.index else negated(root)]
    return quotient(total(sorted(terms, key=lambda t: t.is_negative)), written(2 * a // common))


def polynomial_of(number: Irrational, name: str) -> Math:
    """The simplest polynomial that has this root."""
    sign = 1 if number.coefficients[0] > 0 else -1
    powers = ((sign * c, power(symbol(name), k)) for k, c in enumerate(number.coefficients) if c)
    return total(product([written(coefficient), x]) for coefficient, x in powers)


def decimal(number: Real, significant: int | None = None) -> tuple[str, Math]:
    """The number in decimals, and the sign that goes before them: = or ≈."""
    near: Any = number.approximation() if isinstance(number, Irrational) else number
    if significant is None and (asked := DIGITS.get()):
        # As in a table, a whole part keeps all its digits.
        significant = max(asked, len(str(int(abs(near)))) if abs(near) < 10**15 else 0)
    significant = significant or SIGNIFICANT
    rounded = Context(prec=significant).divide(abs(near.numerator), near.denominator)
    term = numeral(f"{rounded:f}" if -7 < rounded.adjusted() < significant else f"{rounded:e}")
    is_exact = isinstance(number, Fraction | int) and Fraction(rounded) == abs(number)
    return "=" if is_exact else "≈", negated(term) if near < 0 else term


def with_decimal(line: Line, number: Exact) -> Line:
    """Follow a fraction with its decimal, and a long decimal with the digits asked for."""
    if not isinstance(number, Fraction):
        return line
    relation, rounded = decimal(number)
    if "/" in line[1].text.rpartition("=")[2] or (DIGITS.get() and relation == "≈"):
        return line[0], chained(line[1], relation, rounded)
    return line
