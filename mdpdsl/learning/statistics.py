"""Means over runs and their confidence intervals, kept without keeping the runs."""

from __future__ import annotations

from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from mdpdsl.learning.compiling import jitable
from mdpdsl.model.arithmetic import Array, Doubles

CONFIDENCE = 0.95
Mean = TypeVar("Mean", bound=float | Array)


class Band(NamedTuple, Generic[Mean]):
    """A mean, or a curve of means, and half the width of its 95% confidence interval.

    Attributes
    ----------
    mean, margin : float or array
        The margin is NaN where there is no interval, as for a single sample.
    low, high : float or array
        The ends of the interval.

    Examples
    --------
    >>> mdpdsl.Band(3.0, 0.5).low
    2.5
    """

    mean: Mean
    margin: Mean

    @property
    def low(self) -> Mean:
        return self.mean - self.margin  # type: ignore[operator, return-value]

    @property
    def high(self) -> Mean:
        return self.mean + self.margin  # type: ignore[operator, return-value]

    def at(self, index: Any) -> Band[Any]:
        mean, margin = np.asarray(self.mean)[index], np.asarray(self.margin)[index]
        return Band(mean, margin) if np.ndim(mean) else Band(float(mean), float(margin))

    def times(self, factor: float) -> Band[Any]:
        return Band(self.mean * factor + 0.0, self.margin * abs(factor))


class RunningMoments(NamedTuple):
    """The mean of some samples, and the sum of their squared distances from it."""

    samples: int
    mean: Array
    squares: Array

    @staticmethod
    def of(sample: Doubles) -> RunningMoments:
        return RunningMoments(1, sample, np.zeros(sample.shape))

    @staticmethod
    def zeros(samples: int, *shape: int) -> RunningMoments:
        """Room for so many samples, which `add_sample` then takes one by one."""
        return RunningMoments(samples, np.zeros(shape), np.zeros(shape))

    def merged(self, other: RunningMoments) -> RunningMoments:
        """Of two curves, only as much is kept as both have."""
        shared, samples = min(len(self.mean), len(other.mean)), self.samples + other.samples
        mean, share = self.mean[:shared], other.samples / samples
        gap = other.mean[:shared] - mean
        squares = self.squares[:shared] + gap * gap * (self.samples * share)
        if other.samples > 1:
            squares += other.squares[:shared]
        return RunningMoments(samples, mean + gap * share, squares)

    def band(self) -> Band[Array]:
        if self.samples == 1:
            return Band(self.mean, np.full(self.mean.shape, np.nan))
        from scipy.special import stdtrit

        student = stdtrit(self.samples - 1, (1 + CONFIDENCE) / 2)
        return Band(self.mean, student * np.sqrt(self.squares / (self.samples - 1) / self.samples))


@jitable
def add_sample(mean: Array, squares: Array, index: Any, sample: float, weight: float) -> None:
    """Welford's update. `weight` is 1 over the number of samples, this one included."""
    gap = sample - mean[index]
    mean[index] += gap * weight
    squares[index] += gap * (sample - mean[index])
