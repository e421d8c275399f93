"""Means over runs and their confidence intervals, kept without keeping the runs."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from mdpdsl.arithmetic import Array
from mdpdsl.learning.compiling import part

CONFIDENCE = 0.95


class Band(NamedTuple):
    """A mean, or a curve of means, and half the width of its 95% confidence interval.

    One sample gives no interval, and its margin is NaN.
    """

    mean: Any
    margin: Any

    @property
    def low(self) -> Any:
        return self.mean - self.margin

    @property
    def high(self) -> Any:
        return self.mean + self.margin

    def at(self, index: Any) -> Band:
        mean, margin = self.mean[index], self.margin[index]
        return Band(mean, margin) if np.ndim(mean) else Band(float(mean), float(margin))

    def times(self, factor: float) -> Band:
        return Band(self.mean * factor + 0.0, self.margin * abs(factor))


class Tally(NamedTuple):
    """The mean of some samples, and the sum of their squared distances from it."""

    samples: int
    mean: Array
    squares: Array

    @staticmethod
    def of(sample: Array) -> Tally:
        return Tally(1, sample, np.zeros(sample.shape))

    def joined(self, other: Tally) -> Tally:
        """Of two curves, only as much is kept as both have."""
        shared, samples = min(len(self.mean), len(other.mean)), self.samples + other.samples
        gap, share = other.mean[:shared] - self.mean[:shared], other.samples / samples
        squares = self.squares[:shared] + other.squares[:shared] + gap**2 * (self.samples * share)
        return Tally(samples, self.mean[:shared] + gap * share, squares)

    def band(self) -> Band:
        if self.samples == 1:
            return Band(self.mean, np.full(self.mean.shape, np.nan))
        from scipy.special import stdtrit

        student = stdtrit(self.samples - 1, (1 + CONFIDENCE) / 2)
        return Band(self.mean, student * np.sqrt(self.squares / (self.samples - 1) / self.samples))


@part
def include(mean: Array, squares: Array, index: Any, sample: float, share: float) -> None:
    """Welford's update. `share` is 1 over the number of samples, this one included."""
    gap = sample - mean[index]
    mean[index] += gap * share
    squares[index] += gap * (sample - mean[index])
