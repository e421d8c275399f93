"""Numbers, each with a proven bound on its error."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from mdpdsl.model.arithmetic import (
    EPSILON,
    TINY_ERROR,
    UNDERFLOW,
    Array,
    Mask,
    Number,
    Objects,
    is_finite,
    magnitude,
    may_be_rounded_up,
)

SAFETY = 1 + 1e-6
"""Covers the rounding in working out a bound."""


class Bounded(NamedTuple):
    """Each true number is within its bound of its value. A fraction's bound is 0."""

    values: Array
    bounds: Array

    @staticmethod
    def exactly(values: Array) -> Bounded:
        return Bounded(values, np.zeros(values.shape))

    @staticmethod
    def nearest(fractions: Objects) -> Bounded:
        """As doubles. A number beyond their range is NaN, with an infinite bound."""
        values = np.array(list(map(_nearest, fractions.ravel().tolist()))).reshape(fractions.shape)
        bounds = np.where(np.isinf(values), 0, EPSILON * abs(values) + 5e-324 * (fractions != 0))
        is_beyond = np.isnan(values) & (fractions == fractions)
        return Bounded(values, np.where(is_beyond, np.inf, np.nan_to_num(bounds)))

    @property
    def is_exact(self) -> bool:
        return bool(self.values.dtype == object)

    @property
    def low(self) -> Array:
        return self.values if self.is_exact else self.values - self.bounds

    @property
    def high(self) -> Array:
        return self.values if self.is_exact else self.values + self.bounds

    @property
    def may_be_zero(self) -> Mask:
        return np.asarray(abs(self.values) <= self.bounds, bool)

    @property
    def relative_error(self) -> float:
        """The largest bound of a number other than 0, as a share of it."""
        if self.is_exact:
            return 0.0
        known = self.at(self.values != 0)
        return float((known.bounds / abs(known.values)).max(initial=0))

    def at(self, places: Any) -> Bounded:
        return Bounded(self.values[places], self.bounds[places])

    def item(self, place: int) -> Amount:
        return Amount(self.values.item(place), float(self.bounds[place]))

    def replaced(self, marked: Mask, value: Array | float, bound: Array | float = 0) -> Bounded:
        return Bounded(np.where(marked, value, self.values), np.where(marked, bound, self.bounds))

    def known(self) -> Bounded:
        """What has overflowed is NaN, with an infinite bound."""
        if self.is_exact:
            return self
        return self.replaced(~(np.isfinite(self.values) & np.isfinite(self.bounds)), np.nan, np.inf)

    def is_blurred(self, share: float) -> bool:
        """Whether some bound is more than this share of its value."""
        return bool(np.any(self.bounds > share * abs(self.values)))

    def widened(self, share: float) -> Bounded:
        """By this share of each value. An infinite value is exact."""
        if self.is_exact:
            return Bounded.exactly(self.values)
        sizes = np.where(np.isfinite(self.values), abs(self.values), 0)
        return Bounded(self.values, self.bounds + share * sizes)

    def minus(self, other: Bounded) -> Bounded:
        with np.errstate(invalid="ignore"):
            values = self.values - other.values
        return Bounded(values, self.bounds + other.bounds).widened(EPSILON)

    def plus(self, other: Bounded) -> Bounded:
        return Bounded(self.values + other.values, self.bounds + other.bounds).widened(EPSILON)

    def times(self, other: Bounded) -> Bounded:
        product = self.values * other.values
        if product.dtype == object:
            return Bounded.exactly(product)
        bounds = abs(self.values) * other.bounds + self.bounds * (abs(other.values) + other.bounds)
        return Bounded(product, SAFETY * bounds).widened(EPSILON)

    def over(self, other: Bounded) -> Bounded:
        """The quotient by positive numbers."""
        ratio = self.values / other.values
        if ratio.dtype == object:
            return Bounded.exactly(ratio)
        least = np.maximum(other.low, 0)
        with np.errstate(all="ignore"):
            bounds = (self.bounds + abs(ratio) * other.bounds) / least + EPSILON * abs(ratio)
        return Bounded(ratio, SAFETY * bounds + UNDERFLOW * (self.bounds > 0))

    def mean(self, chances: Array) -> Amount:
        """What has no chance does not count, even if it is infinite."""
        possible = np.flatnonzero(chances != 0)
        chances, (values, bounds) = chances[possible], self.at(possible)
        mean = (chances * values).sum()
        if self.is_exact or not is_finite(values).all():
            return Amount(mean if self.is_exact else float(mean))
        rounding = 0 if len(possible) == 1 else (32 + np.log2(len(possible))) * EPSILON
        errors = chances @ (bounds + rounding * abs(values))
        is_tiny = may_be_rounded_up(chances)
        errors += TINY_ERROR * (abs(values[is_tiny]) + bounds[is_tiny]).sum()
        return Amount(float(mean), float((1 + rounding) * errors))


class Amount(NamedTuple):
    """One such number."""

    value: Number
    bound: float = 0.0

    @staticmethod
    def nearest(fraction: object) -> Amount:
        return Bounded.nearest(np.array([fraction], object)).item(0)

    def is_blurred(self, share: float) -> bool:
        return bool(self.bound > share * magnitude(self.value))


def _nearest(number: Number) -> float:
    try:
        return float(number)
    except OverflowError:
        return np.nan
