"""Find a geometric series among the terms of a polynomial."""

from collections.abc import Sequence
from fractions import Fraction
from itertools import groupby
from typing import NamedTuple

Term = tuple[tuple[int, ...], Fraction]
"""The power of each symbol, and a coefficient."""

FEWEST_REPEATS = 6
LONGEST_PERIOD = 6


class Run(NamedTuple):
    """From `start`, a block of `period` terms comes `repeats` times, growing by `ratio`."""

    start: int
    period: int
    repeats: int
    ratio: Term


def geometric_run(terms: Sequence[Term]) -> Run | None:
    """The run that saves most terms, among terms in rising order. Its ratio is positive."""
    runs = []
    for period in range(1, min(LONGEST_PERIOD, len(terms) // FEWEST_REPEATS) + 1):
        start = 0
        for ratio, alike in groupby(map(_ratio, terms, terms[period:])):
            length = len(list(alike))
            if length // period + 1 >= FEWEST_REPEATS and min(ratio[0]) >= 0 and ratio[1] > 0:
                runs.append(Run(start, period, length // period + 1, ratio))
            start += length
    return max(runs, key=lambda run: run.period * (run.repeats - 1), default=None)


def _ratio(term: Term, later: Term) -> Term:
    return tuple(b - a for a, b in zip(term[0], later[0], strict=True)), later[1] / term[1]
