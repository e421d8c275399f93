"""Estimates as a table, or as weights times features: Sutton & Barto, section 9.4.

A table is the case of one feature for each estimate. The two have the same methods.
"""

from typing import NamedTuple

from mdpdsl.learning.compiling import as_index, jitable
from mdpdsl.model.arithmetic import Array

LARGEST_CHANGE = 1e100
"""Weights that diverge stop here, before they overflow."""


@jitable
class Table(NamedTuple):
    values: Array

    def copy(self) -> "Table":
        return Table(self.values.copy())

    def value(self, entry: int) -> float:
        return self.values[entry]  # type: ignore[no-any-return]

    def move(self, entry: int, change: float) -> None:
        self.values[entry] += change

    def read(self, low: int, high: int) -> Array:
        return self.values

    def counter(self, entry: int) -> int:
        return entry

    def weights(self) -> Array:
        return self.values[:0]


@jitable
class Linear(NamedTuple):
    """The features of estimate e that are not 0 are listed at `indptr[e]:indptr[e + 1]`."""

    values: Array
    """The estimates, as they were when they were last read."""
    indptr: Array
    indices: Array
    x: Array
    w: Array

    def copy(self) -> "Linear":
        return self._replace(values=self.values.copy(), w=self.w.copy())

    def value(self, entry: int) -> float:
        """w · x"""
        total = 0
        for place in range(self.indptr[entry], self.indptr[entry + 1]):
            total += self.w[self.indices[as_index(place)]] * self.x[as_index(place)]
        return total

    def move(self, entry: int, change: float) -> None:
        """w ← w + change × x"""
        if abs(change) < LARGEST_CHANGE:
            for place in range(self.indptr[entry], self.indptr[entry + 1]):
                self.w[self.indices[as_index(place)]] += change * self.x[as_index(place)]

    def read(self, low: int, high: int) -> Array:
        for entry in range(low, high):
            self.values[entry] = self.value(entry)
        return self.values

    def counter(self, entry: int) -> int:
        """Estimates that share their weights share one count of updates, and so one step size."""
        return 0

    def weights(self) -> Array:
        return self.w
