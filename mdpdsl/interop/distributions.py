"""Rows of probabilities as they were given: checked, and scaled to sum to 1."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from mdpdsl.interop import rounding
from mdpdsl.model.arithmetic import (
    EPSILON,
    TINY,
    Arithmetic,
    Array,
    Doubles,
    Indices,
    objects,
    rational,
    to_float,
)
from mdpdsl.model.states import States
from mdpdsl.model.transitions import Rows, owners, reduce_segments
from mdpdsl.runtime import limits
from mdpdsl.runtime.errors import MAX_ERRORS, MdpError, raise_together

FINE = 2.0**-28
"""Adding this and taking it away rounds a tiny number to a multiple of 2⁻⁸¹."""


class Distributions(NamedTuple):
    """Distributions as they were `given`, and as doubles that sum to 1."""

    given: Rows
    rounded: Doubles
    error: float
    """No double is further than this share from its given number, scaled exactly."""
    notes: Sequence[str] = ()

    def rows(self, arithmetic: Arithmetic) -> Rows:
        if arithmetic is Arithmetic.FLOAT and self.rounded is self.given.probability:
            return self.given
        start, target = self.given.indptr, self.given.indices
        if arithmetic is Arithmetic.FLOAT:
            return Rows(start, target, self.rounded)
        if len(target) > limits.EXACT_TRANSITIONS:
            raise MdpError(
                f"the model has {len(target):,} transitions; "
                f"in fractions the limit is {limits.EXACT_TRANSITIONS:,}"
            )
        probabilities = held_as(arithmetic, self.given.probability)
        totals = reduce_segments(np.add, probabilities, start)
        if (totals != 1).any():
            probabilities /= np.repeat(totals, self.given.lengths)
        return Rows(start, target, probabilities)


def single_row(weights: Array) -> Rows:
    """From a weight for each state."""
    target = np.flatnonzero(weights).astype(np.int32)
    return Rows(np.array([0, len(target)], np.int32), target, weights[target])


def as_given(rows: Rows, excess: float) -> Distributions:
    """Rows of doubles that need no scaling. No sum is further from 1 than `excess`."""
    return Distributions(rows, rows.probability, excess + 2 * EPSILON)


def scaled(rows: Rows) -> Distributions:
    """In proportion to these weights."""
    weights = rows.probability.astype(float)
    totals = np.repeat(reduce_segments(np.add, weights, rows.indptr), rows.lengths)
    additions = int(rows.lengths.max()) if (weights % 1).any() else 0
    return Distributions(rows, np.maximum(weights / totals, TINY), (additions + 2) * EPSILON)


def checked_distributions(
    rows: Rows | Distributions, subject: Callable[[int], str], states: States
) -> Distributions:
    """Refuse rows that are not distributions, naming each by `subject`, and scale the rest."""
    if isinstance(rows, Distributions):
        return rows
    probabilities, lengths = held_as(Arithmetic.FLOAT, rows.probability), rows.lengths
    smallest = probabilities.min(initial=1)
    over = row_excess(probabilities, rows.indptr)
    excess, notes = float(abs(over).max()), []
    if not (smallest >= 0 and excess <= rounding.UNSEEN):
        _require_rounded(rows, probabilities, subject, states)
        notes = rounding.scaling_notes(1 + over, subject)
    if not is_rounding(excess, rows):
        probabilities, excess = probabilities / np.repeat(1 + over, lengths), EPSILON
    rounded = np.maximum(probabilities, TINY) if smallest < TINY else probabilities
    return Distributions(rows, rounded, excess + 2 * EPSILON, notes)


def _require_rounded(
    given: Rows, doubles: Doubles, subject: Callable[[int], str], states: States
) -> None:
    rows = Rows(given.indptr, given.indices, doubles)
    with np.errstate(all="ignore"):
        totals = reduce_segments(np.add, doubles, rows.indptr)
    is_sound = np.isfinite(totals) & (reduce_segments(np.minimum, doubles, rows.indptr) >= 0)
    gaps, slack = np.where(is_sound, abs(totals - 1), np.inf), rounding.single_slack(rows.lengths)
    # Only the rows that single precision does not explain have their digits counted.
    if len(off := np.flatnonzero(is_sound & (gaps > slack * (given.probability.dtype != object)))):
        some, values = given.take(off), rows.take(off).probability
        units = rounding.printed_units(values)
        if some.probability.dtype == object:
            units *= [isinstance(each, float) for each in some.probability]
        zeros = len(states) - some.lengths
        slack[off] = rounding.slack(values, units, owners(some.indptr), zeros)
    faulty, errors = np.flatnonzero(rounding.are_faulty(gaps, slack)), []
    for row in faulty[:MAX_ERRORS].tolist():
        error = rounding.wrong_sum(subject(row), totals[row], slack[row])
        if totals[row] == 0:
            error.hint = (
                "an unavailable action has the reward -inf, and an end is listed in `terminal`"
            )
        for target, wrong in [entry for entry in rows[row] if not entry[1] >= 0][:1]:
            error = MdpError(f"{subject(row)} gives {states[target]} the probability {wrong}")
        errors.append(error)
    if len(faulty) > MAX_ERRORS:
        errors[-1].context = f"{len(faulty):,} rows are faulty in all"
    raise_together(errors)


def row_excess(probability: Doubles, start: Indices) -> Doubles:
    """Each row's sum less 1, to within EPSILON / 16.

    An entry is split into a coarse and a fine part, which each add up without rounding. So the
    order of adding does not matter, and `_copy_and_check` gets the very same number.
    """
    with np.errstate(all="ignore"):
        coarse = (probability + 1) - 1
        fine = (probability - coarse + FINE) - FINE
        excess = reduce_segments(np.add, coarse, start) - 1
        return np.asarray(excess + reduce_segments(np.add, fine, start))


def is_rounding(excess: float, rows: Rows) -> bool:
    """Whether sums this far from 1 are only as wrong as adding them up in doubles would be."""
    return excess <= (16 + rows.work / len(rows) / 8) * EPSILON


def held_as(arithmetic: Arithmetic, numbers: Array) -> Array:
    if arithmetic is Arithmetic.FLOAT:
        return numbers if numbers.dtype != object else _each(to_float, numbers).astype(float)
    return _each(lambda number: number if abs(number) == np.inf else rational(number), numbers)


def _each(convert: Callable[[Any], Any], numbers: Array) -> Array:
    """Tables repeat a few numbers many times over."""
    return objects(map(lru_cache(maxsize=4096, typed=True)(convert), numbers.tolist()))
