"""Tidy the inequalities in several symbols, by dropping the factors whose sign is known."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

from mdpdsl.runtime import progress
from mdpdsl.symbolic.optimality import Condition
from mdpdsl.symbolic.ratios import (
    MAX_TERMS,
    Exact,
    Point,
    Polynomial,
    Ratio,
    constant,
    factors_of,
    value_at,
)


@dataclass(frozen=True, eq=False)
class Region:
    """Where a model is valid, and one point of that."""

    probabilities: Sequence[Ratio]
    poles: Sequence[Polynomial]
    point: Point

    def tidied(self, conditions: Sequence[Condition]) -> list[Condition]:
        """Conditions that imply the given ones. Each comes once, and none that always holds."""
        kept: dict[Exact, Condition] = {}
        for index, condition in enumerate(conditions):
            progress.report("simplifying the conditions", index / len(conditions))
            margin = self._simplified(condition.ratio)
            if not isinstance(margin, Ratio):
                if margin > 0:
                    continue
                # It holds only on the border, where a dropped factor is 0.
                margin = condition.margin
            if margin not in kept or condition.is_strict:
                kept[margin] = condition._replace(margin=margin)
        return list(kept.values())

    def _simplified(self, margin: Ratio) -> Exact:
        """The margin over something positive."""
        scale: Exact = margin
        kept: Exact = 1
        for part, direction in ((margin.numerator, 1), (margin.denominator, -1)):
            for polynomial, power in factors_of(part):
                factor = margin.of(polynomial)
                scale /= factor ** (direction * power)
                sign = self._sign(factor) or (direction < 0 and self._sign_below(factor))
                kept *= sign**power if sign else factor ** (direction * power)
        return kept if constant(scale) > 0 else -kept

    def _sign(self, factor: Ratio) -> int:
        """1 or -1 if that is the sign throughout the region, and otherwise 0."""
        for probability in self.probabilities:
            if not isinstance(multiple := factor / probability, Ratio):
                return 1 if multiple > 0 else -1
        variables, degrees = factor.numerator.context().gens(), factor.numerator.degrees()
        used = [factor.quotient(x) for x, degree in zip(variables, degrees, strict=True) if degree]
        if not all(x in self.probabilities for x in used):
            return 0
        # A rate has no upper end.
        is_capped = [int(1 - factor.quotient(x) in self.probabilities) for x in variables]
        if prod(degree + 1 for degree in degrees) > MAX_TERMS:
            return 0
        # With u / (1 + u) for a probability, every u is positive. Terms of one sign then settle it.
        stretched: Polynomial = 0
        for exponents, coefficient in factor.numerator.terms():
            parts = zip(variables, exponents, degrees, is_capped, strict=True)
            stretched += coefficient * prod(u**k * (1 + c * u) ** (d - k) for u, k, d, c in parts)
        signs = {1 if coefficient > 0 else -1 for coefficient in stretched.coeffs()}
        return signs.pop() if len(signs) == 1 else 0

    def _sign_below(self, factor: Ratio) -> int:
        """Values are finite where the model is defined, so in a convex region their
        denominators keep one sign."""
        is_convex = all(
            p.denominator.is_one() and p.numerator.total_degree() == 1 for p in self.probabilities
        )
        if not is_convex or any(not pole.gcd(factor.numerator).is_one() for pole in self.poles):
            return 0
        value = value_at(factor, self.point)
        return int(value > 0) - int(value < 0)
