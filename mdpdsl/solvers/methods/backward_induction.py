"""Backward induction, for a finite horizon."""

from collections.abc import Callable, Iterator
from typing import TypeVar

from mdpdsl.runtime import progress

V = TypeVar("V")
F = TypeVar("F")


def backward_induction(horizon: int, final: F, backup: Callable[[int, V | F], V]) -> Iterator[V]:
    """Puterman, Markov Decision Processes (1994), section 4.5. Yields the last decision first.

    `backup(t, later)` gives the values at time t from those at t + 1: for the optimum, it is
    Vₜ(s) = max of r + γ Σ P(s') Vₜ₊₁(s'). After `horizon` backups the answer is exact.
    """
    later: V | F = final
    for time in reversed(range(horizon)):
        progress.report("backward induction", 1 - time / horizon)
        later = values = backup(time, later)
        yield values
