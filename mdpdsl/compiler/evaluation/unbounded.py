"""The distributions over counts that have no last value: their probabilities and their tails."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from itertools import accumulate
from math import ceil, expm1, floor, inf, lgamma, log, log1p
from operator import mul
from typing import NamedTuple

import numpy as np

from mdpdsl.compiler.evaluation import counts, values
from mdpdsl.compiler.evaluation.builtins import refuse_if_exact
from mdpdsl.compiler.evaluation.values import Value
from mdpdsl.model.arithmetic import TINY, Arithmetic, Array, Objects, objects, to_float
from mdpdsl.runtime.errors import MdpError

NAMES = ("poisson", "geometric", "negative_binomial")
USUAL = 1e-16
"""The usual values of a draw are all but this much of each tail."""
VANISHING = 1e-18
"""Terms that add up to this share of a sum do not show in doubles."""
FARTHEST = 2**60


class Weight(NamedTuple):
    """The function (1 + k)^degree · exp(rate · k), which says how fast an amount can grow."""

    degree: float = 0
    rate: float = 0

    def log(self, k: int) -> float:
        return self.degree * log1p(k) + self.rate * k


FLAT, LINEAR = Weight(), Weight(1)


@dataclass(frozen=True)
class Law:
    """A law in Panjer's form, P(least + j + 1) = P(least + j) · (a j + b) / (j + 1)."""

    least: int
    a: float
    b: float
    log_first: float
    """That of P(least)."""
    one_minus_a: float
    exact: tuple[Fraction, Fraction]
    """The same a and b, unrounded."""

    @cached_property
    def mode(self) -> int:
        return self.least + max(0, int((self.b - self.a) / self.one_minus_a))

    def ratio(self, k: int | Array) -> Value:
        """P(k + 1) / P(k)."""
        j = k - self.least
        return (self.a * j + self.b) / (j + 1)

    def log_probability(self, k: int) -> float:
        j = k - self.least
        if not self.a:
            return self.log_first + j * log(self.b) - lgamma(j + 1)
        return self.log_first + j * log(self.a) + _log_rising(self.b / self.a, j) - lgamma(j + 1)

    def log_above(self, k: int, weight: Weight = FLAT, origin: int = 0) -> float:
        """An upper bound on the log of Σ P(j) · weight(j − origin), over all j from k on.

        No term is more than a fixed share of the one before, so a geometric series bounds them.
        """
        steps = k - origin
        log_share = log(max(self.ratio(k), self.a)) + weight.log(steps + 1) - weight.log(steps)
        if not log_share < -1e-15:
            return inf
        return self.log_probability(k) + weight.log(steps) - log(-expm1(log_share))

    def log_below(self, k: int) -> float:
        """An upper bound on the log of the probability of less than k, up to the mode."""
        if k <= self.least:
            return -inf
        rise = self.ratio(k - 1)
        return self.log_probability(k) - log(rise - 1) if rise > 1 else 0

    def can_sum(self, weight: Weight) -> bool:
        """Whether the mean of this weight is finite."""
        return max(weight) < inf and (not self.a or log(self.a) + weight.rate < -1e-12)

    def high(self, log_left: float, weight: Weight = FLAT, origin: int = 0) -> int:
        """The first value from which the weighted tail is this small."""
        return first(lambda k: self.log_above(k, weight, origin) < log_left, max(self.mode, origin))

    def low(self, log_left: float) -> int:
        """The last value below which the tail is this small."""
        if self.log_first >= log_left:
            return self.least
        return self.mode - first(lambda down: self.log_below(self.mode - down) < log_left, 0)

    @cached_property
    def usual(self) -> range:
        low = self.low(log(USUAL))
        return range(low, max(self.high(log(USUAL)), low + 2))

    def summed(self, weight: Weight, origin: int = 0) -> int:
        """The value at which the terms of a mean have vanished, beside those near the origin."""
        k = max(self.mode, _past_roots(weight, origin))
        log_term = self.log_probability(k) + weight.log(k - origin)
        return self.high(log_term + log(VANISHING), weight, origin)

    def log_share_above(self, k: int, weight: Weight, origin: int) -> float:
        """As `log_above`, as a share of the terms before k."""
        early = range(_past_roots(weight, origin), k)
        terms = [self.log_probability(j) + weight.log(j - origin) for j in early]
        return self.log_above(k, weight, origin) - float(np.logaddexp.reduce(terms, initial=-inf))

    def between(self, low: int, high: int, arithmetic: Arithmetic) -> counts.Counts:
        """The probabilities of low..high, with each tail put at its end."""
        counts.require_few(high - low + 1)
        # The tails are added up from their own terms, since 1 − the rest would keep no digits.
        ends = (min(max(low, self.least), self.mode), max(high, self.mode))
        bottom, top = (self.log_probability(end) + log(VANISHING) for end in ends)
        start, stop = min(ends[0], self.low(bottom)), max(ends[1], self.high(top))
        counts.require_few((stop - start) / 4)
        if in_doubles := arithmetic is Arithmetic.FLOAT:
            terms: Array = counts.from_ratios(self.ratio(np.arange(start, stop)))
        else:
            terms = self._in_decimals(start, stop)
        listed = np.add.reduceat(terms, np.append(0, np.arange(low + 1, high + 1) - start))
        if in_doubles:
            return low, np.maximum(listed, TINY)
        exact = objects(map(Fraction, listed))
        return low, exact / exact.sum()

    def _in_decimals(self, start: int, stop: int) -> Objects:
        """In proportion to the probabilities. Decimals have more digits, and never underflow."""
        a, b = (Decimal(each.numerator) / each.denominator for each in self.exact)
        ratios = ((a * j + b) / (j + 1) for j in range(start - self.least, stop - self.least))
        return objects(accumulate(ratios, mul, initial=Decimal(1)))


def _log_rising(n: float, j: int) -> float:
    """The log of n (n + 1) ... (n + j − 1). For a large n, Stirling's form does not cancel."""
    if n < 1e6:
        return lgamma(n + j) - lgamma(n)
    return (n - 0.5) * log1p(j / n) + j * (log(n + j) - 1)


def _past_roots(weight: Weight, origin: int) -> int:
    """A polynomial may be 0 as often as its degree, so its size shows only after that."""
    return origin + int(weight.degree) + 1


def first(holds: Callable[[int], bool], start: int) -> int:
    """The first whole number from `start` at which a condition holds that then goes on holding."""
    length = 32
    while length < FARTHEST and not holds(start + length):
        length *= 4
    return start + bisect_left(range(start, start + length), True, key=holds)


def law_of(name: str, given: tuple[Value, ...], arithmetic: Arithmetic) -> Law | int:
    """The law with these arguments, or its only value."""
    refuse_if_exact(name, arithmetic)
    if name == "poisson":
        if values.number(mean := given[0]) < 0:
            raise MdpError(f"the mean of poisson cannot be negative, and is {values.shown(mean)}")
        rate = to_float(min(mean, 10**100))
        counts.require_few(16 * rate**0.5)
        return Law(0, 0, rate, -rate, 1, (Fraction(0), Fraction(mean))) if mean else 0
    least, n, chance = (1, 1, *given) if name == "geometric" else (0, *given)
    if values.number(n) <= 0:
        raise MdpError(f"{name} needs a positive number of successes, not {values.shown(n)}")
    if values.number(chance) == 0:
        raise MdpError(f"{name} never ends, since its probability of success is 0")
    if chance == 1:
        return int(least)
    exact = (1 - Fraction(chance), Fraction(n) * (1 - Fraction(chance)))
    n, p, q = to_float(min(n, 10**100)), to_float(chance), to_float(exact[0])
    counts.require_few(max(n * q, 1) ** 0.5 / p)
    return Law(least, q, n * q, n * (log(p) if p < 0.5 else log1p(-q)), p, exact)


def listed(
    name: str, ends: Callable[[Law], tuple[int, int]], *given: Value, arithmetic: Arithmetic
) -> counts.Counts:
    """The probabilities between the two values that `ends` chooses."""
    law = law_of(name, given, arithmetic)
    if isinstance(law, int):
        return law, counts.converted(arithmetic, np.ones(1))
    return law.between(*ends(law), arithmetic)


def for_the_mean(law: Law) -> tuple[int, int]:
    """The ends for a draw that is itself the amount."""
    return law.usual.start, max(law.usual[-1], law.summed(LINEAR))


def spanning(
    name: str, levels: Sequence[Value], *given: Value, arithmetic: Arithmetic
) -> counts.Counts:
    """Every value from the first level to the last."""

    def ends(law: Law) -> tuple[int, int]:
        return max(floor(levels[0]), law.least), max(ceil(levels[-1]), law.least)

    return listed(name, ends, *given, arithmetic=arithmetic)
