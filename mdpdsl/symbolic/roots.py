"""The real roots of polynomials, exactly: Descartes' rule of signs, and bisection."""

from collections.abc import Iterator
from fractions import Fraction
from functools import lru_cache, total_ordering
from itertools import pairwise
from math import ceil, floor, inf
from typing import Any, TypeAlias

from flint import fmpq_poly

from mdpdsl.model.arithmetic import Number
from mdpdsl.model.rationals import to_flint, to_fraction

Real: TypeAlias = "Fraction | Irrational | float"
"""The float is infinite."""


@total_ordering
class Irrational:
    """Real root number `index`, from the left, of an irreducible polynomial.

    It is the only root between `low` and `high`, which close in as comparisons need it.
    """

    def __init__(
        self, coefficients: tuple[int, ...], index: int, low: Fraction, high: Fraction
    ) -> None:
        self.coefficients, self.index = coefficients, index
        self.low, self.high = low, high
        self.polynomial = fmpq_poly(list(coefficients))
        self._rises = self.polynomial(to_flint(high)) > 0

    def narrow(self) -> None:
        middle = (self.low + self.high) / 2
        if (self.polynomial(to_flint(middle)) > 0) == self._rises:
            self.high = middle
        else:
            self.low = middle

    def is_root_of(self, polynomial: fmpq_poly) -> bool:
        return bool((polynomial % self.polynomial).is_zero())

    def approximation(self) -> Fraction:
        while self.high - self.low > abs(self.low) / 2**64:
            self.narrow()
        return Fraction(self.low)

    def __float__(self) -> float:
        return float(self.approximation())

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Irrational):
            return False
        return (self.coefficients, self.index) == (other.coefficients, other.index)

    def __hash__(self) -> int:
        return hash((self.coefficients, self.index))

    def __lt__(self, other: Real) -> bool:
        return self != other and bool(_apart(self, other)[0] < _below(other))

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Irrational, (self.coefficients, self.index, self.low, self.high)

    def __repr__(self) -> str:
        return f"<Irrational {float(self)}>"


def _below(number: Real) -> Number:
    return number.low if isinstance(number, Irrational) else number


def _above(number: Real) -> Number:
    return number.high if isinstance(number, Irrational) else number


def _apart(first: Real, second: Real) -> tuple[Number, Number]:
    """Narrow two different numbers until their bounds do not meet. Gives the inner bounds."""
    while _above(first) >= _below(second) and _above(second) >= _below(first):
        for number in (first, second):
            if isinstance(number, Irrational):
                number.narrow()
    return _above(first), _below(second)


def just_above(low: Real, high: Real) -> Fraction:
    """A fraction of few digits strictly between two numbers, near the lower one."""
    left, right = _apart(low, high)
    if left == -inf:
        return Fraction(-1 if right == inf else floor(right) - 1)
    scale = 2 ** ceil(64 / (min(right, left + 1) - left)).bit_length()
    return Fraction(floor(left * scale) + 1, scale)


def roots_between(polynomial: fmpq_poly, low: Real, high: Real) -> list[Real]:
    """The distinct roots that lie strictly between two numbers."""
    left, right = _below(low), _above(high)
    if -inf < left < right < inf and not _most_roots(polynomial, left, right):
        return []
    factors = (tuple(map(int, factor.coeffs())) for factor, _ in polynomial.numer().factor()[1])
    return sorted(root for factor in factors for root in _real_roots(factor) if low < root < high)


def _most_roots(polynomial: Any, low: Number, high: Number) -> int:
    """Map the interval to the positive numbers, and count changes of sign. 0 and 1 are exact."""
    on_unit = polynomial(fmpq_poly([to_flint(low), to_flint(high - low)])).numer()
    on_positives = fmpq_poly(on_unit.coeffs()[::-1])(fmpq_poly([1, 1])).numer()
    signs = [coefficient > 0 for coefficient in on_positives.coeffs() if coefficient]
    return sum(first != second for first, second in pairwise(signs))


@lru_cache(maxsize=4096)
def _real_roots(irreducible: tuple[int, ...]) -> list[Real]:
    if len(irreducible) == 2:
        return [Fraction(-irreducible[0], irreducible[1])]
    polynomial = fmpq_poly(list(irreducible))
    # Fujiwara's bound on the size of a root, rounded up to a power of 2.
    ratios = (abs(to_fraction(c / irreducible[-1])) for c in polynomial.coeffs()[-2::-1])
    bits = max(ceil(ceil(ratio).bit_length() / k) for k, ratio in enumerate(ratios, 1))
    bound = Fraction(2 ** (bits + 1))
    intervals = _isolated(polynomial, -bound, bound)
    return [Irrational(irreducible, index, *ends) for index, ends in enumerate(intervals)]


def _isolated(
    polynomial: Any, low: Fraction, high: Fraction
) -> Iterator[tuple[Fraction, Fraction]]:
    """Intervals with one root each, from the left. No root is rational, so none is an end."""
    waiting = [(low, high)]
    while waiting:
        low, high = waiting.pop()
        count, middle = _most_roots(polynomial, low, high), (low + high) / 2
        if count == 1:
            yield low, high
        elif count:
            waiting += [(middle, high), (low, middle)]
