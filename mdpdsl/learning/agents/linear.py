"""Estimates as a table, or as weights times features: Sutton & Barto, section 9.4.

A table is the case of one feature for each estimate. It has a `linear` of None, so that Numba
compiles only its own branch.
"""

from typing import NamedTuple

from mdpdsl.learning.compiling import as_index, jitable
from mdpdsl.model.arithmetic import Array

LARGEST_CHANGE = 1e100
"""Weights that diverge stop here, before they overflow."""


class Linear(NamedTuple):
    """The features of estimate e that are not 0 are listed at `indptr[e]:indptr[e + 1]`."""

    indptr: Array
    indices: Array
    features: Array
    weights: Array


def with_own_weights(linear: Linear | None) -> Linear | None:
    return linear and linear._replace(weights=linear.weights.copy())


@jitable
def estimate(table: Array, linear: Linear | None, entry: int) -> float:
    """w · x"""
    if linear is None:
        return table[entry]  # type: ignore[no-any-return]
    total = 0
    for place in range(linear.indptr[entry], linear.indptr[entry + 1]):
        total += linear.weights[linear.indices[as_index(place)]] * linear.features[as_index(place)]
    return total


@jitable
def shift(table: Array, linear: Linear | None, entry: int, change: float) -> None:
    """w ← w + change × x"""
    if linear is None:
        table[entry] += change
    elif abs(change) < LARGEST_CHANGE:
        for place in range(linear.indptr[entry], linear.indptr[entry + 1]):
            feature = linear.features[as_index(place)]
            linear.weights[linear.indices[as_index(place)]] += change * feature


@jitable
def refreshed(table: Array, linear: Linear | None, low: int, high: int) -> Array:
    """The table, in which at least the estimates `low:high` are up to date."""
    if linear is not None:
        for entry in range(low, high):
            table[entry] = estimate(table, linear, entry)
    return table


@jitable
def counter_of(linear: Linear | None, entry: int) -> int:
    """Estimates that share their weights share one count of updates, and so one step size."""
    if linear is None:
        return entry
    return 0


@jitable
def weights_of(table: Array, linear: Linear | None) -> Array:
    if linear is None:
        return table[:0]
    return linear.weights
