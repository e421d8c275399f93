"""Gaussian elimination that never subtracts: Grassmann, Taksar and Heyman (1985).

To eliminate a state is to watch the chain only while it is elsewhere. The pivot, 1 − P(k, k), is
found as the *sum* of the chances of leaving k, so nothing cancels. Each entry of a solution is a
ratio of polynomials with positive coefficients, of degree at most 1 in each row (the matrix-tree
theorem). So to move one row by a share ε moves the entry by at most 2ε of itself, however slowly
the chain mixes (O'Cinneide, 1993).

Chances such as 1e-400 arise on the way, so a number is held as mantissa × 2 ** exponent.
"""

from heapq import heappop, heappush
from math import frexp, ldexp

import numpy as np

from mdpdsl.model.arithmetic import EPSILON, Array
from mdpdsl.model.transitions import Rows
from mdpdsl.runtime.kernels import Kernel
from mdpdsl.solvers.numerics import tuning

Factor = tuple[Array, Array, Array, Array]
"""The row, column, mantissa and exponent of each entry."""


class TooMuchWork(Exception):
    pass


@Kernel
def _eliminate(
    start: Array, target: Array, probability: Array, budget: int,
    lower: Factor, upper: Factor, pivot: Array, pivot_exponent: Array,
) -> tuple[int, int]:  # fmt: skip
    """Factor I − P as (I − L) D (I − U), row by row. Returns the sizes of L and U, or -1."""

    def normal(mantissa: float, exponent: int) -> tuple[float, int]:
        # Exponents move in large steps, so that most terms of a sum have the same one.
        shift = 0 if 1e-38 < mantissa < 1e38 else (frexp(mantissa)[1] + 128) // 256 * 256
        return ldexp(mantissa, -shift), exponent + shift

    def scaled(mantissa: float, shift: int) -> float:
        return mantissa if shift == 0 else ldexp(mantissa, int(max(shift, -2000)))

    count = len(pivot)
    row, exponents, seen = np.zeros(count), np.zeros(count, np.int64), np.full(count, -1)
    first, earlier, later = np.zeros(count + 1, np.int64), [0][:0], np.empty(count, np.int64)
    below = 0
    for state in range(count):
        width, source, weight, power = 0, state, 1.0, 0
        low, high = int(start[state]), int(start[state + 1])
        # Add up the state's own row, and then the rows of the eliminated states that it leads to.
        while True:
            for entry in range(low, high):
                if source == state:
                    other, (term, exponent) = int(target[entry]), normal(probability[entry], 0)
                else:
                    other = int(upper[1][entry])
                    term, exponent = weight * upper[2][entry], power + upper[3][entry]
                if other == state or term == 0:
                    continue
                if seen[other] != state:
                    seen[other], row[other], exponents[other] = state, term, exponent
                    if other < state:
                        heappush(earlier, other)
                    else:
                        later[width] = other
                        width += 1
                elif exponent <= exponents[other]:
                    row[other] += scaled(term, exponent - exponents[other])
                else:
                    row[other] = scaled(row[other], exponents[other] - exponent) + term
                    exponents[other] = exponent
            budget -= high - low
            if budget < 0 or max(below, first[state] + width) >= len(lower[0]):
                return -1, -1
            if not earlier:
                break
            source = heappop(earlier)
            weight, power = normal(row[source], exponents[source])
            lower[0][below], lower[1][below] = state, source
            lower[2][below] = weight / pivot[source]
            lower[3][below] = power - pivot_exponent[source]
            below, low, high = below + 1, first[source], first[source + 1]
        # Kahan's sum. An absorbing state has the pivot 1.
        total, lost, power = 0.0, 0.0, exponents[later[:width]].max() if width else 0
        for other in later[:width]:
            term = scaled(row[other], exponents[other] - power) - lost
            lost, total = (total + term - total) - term, total + term
        if not width and start[state] < start[state + 1]:
            return -1, -1
        pivot[state], pivot_exponent[state] = normal(total if width else 1.0, power)
        first[state + 1] = first[state] + width
        for place in range(width):
            other, entry = later[place], first[state] + place
            upper[0][entry], upper[1][entry] = state, other
            upper[2][entry], upper[3][entry] = normal(row[other] / total, exponents[other] - power)
    return below, int(first[count])


@Kernel
def _substitute(factor: Factor, backwards: bool, x: Array, exponents: Array) -> None:
    """Multiply x by the inverse of I − factor."""
    size = len(factor[0])
    for turn in range(size):
        entry = size - 1 - turn if backwards else turn
        row, column = factor[0][entry], factor[1][entry]
        if x[column] == 0:
            continue
        term, exponent = factor[2][entry] * x[column], factor[3][entry] + exponents[column]
        top = max(exponent, exponents[row]) if x[row] else exponent
        held = ldexp(x[row], int(max(exponents[row] - top, -2000))) if x[row] else 0.0
        x[row], shift = frexp(held + ldexp(term, int(max(exponent - top, -2000))))
        exponents[row] = top + shift


class Elimination:
    """Solves x = b + P x, where P leads to absorbing states, whose rows are empty.

    The states are eliminated in this `order`, in which the absorbing ones must come last.
    """

    def __init__(self, rows: Rows, order: Array, budget: int) -> None:
        count, self.order, self.place = len(rows), order, np.empty_like(order)
        self.place[order] = np.arange(count)
        rows, room = rows.take(order), min(budget, count * count, tuning.MAX_ENTRIES) + 1
        kinds = (np.int32, np.int32, float, np.int64)
        lower, upper = (tuple(np.empty(room, kind) for kind in kinds) for _ in "LU")
        self.pivot, self.pivot_exponent = np.empty(count), np.empty(count, np.int64)
        below, above = _eliminate.suited_to(min(budget, count**3 // 3))(
            rows.indptr, self.place[rows.indices], rows.probability, budget,
            lower, upper, self.pivot, self.pivot_exponent,
        )  # fmt: skip
        if below < 0:
            raise TooMuchWork
        self.lower, self.upper = [a[:below] for a in lower], [a[:above] for a in upper]
        self.rounding = EPSILON * (7 * below + 2 * above + 6 * count + len(rows.indices))
        """The relative error of a solution for b ≥ 0.

        An entry of L stands for one update of a row, with five roundings that count twice.
        """

    def _through(self, x: Array, exponents: Array, transpose: bool, backwards: bool) -> None:
        row, column, *numbers = self.lower if transpose == backwards else self.upper
        factor = (column, row, *numbers) if transpose else (row, column, *numbers)
        _substitute.suited_to(len(row))(factor, backwards, x, exponents)

    def forwards(self, given: Array, transpose: bool = False) -> tuple[Array, Array]:
        """In the order of elimination, each state's total until it reaches a later state."""
        x, exponents = np.frexp(given[self.order])
        self._through(x, exponents := exponents.astype(np.int64), transpose, backwards=False)
        x, shift = np.frexp(x / self.pivot)
        return x, exponents + shift - self.pivot_exponent

    def _solve(self, given: Array, transpose: bool) -> tuple[Array, Array]:
        x, exponents = self.forwards(given, transpose)
        self._through(x, exponents, transpose, backwards=True)
        return x[self.place], exponents[self.place]

    def solve(self, given: Array, transpose: bool = False) -> Array:
        """What overflows is infinite, and what underflows is the least double, not 0."""
        x, exponents = self._solve(given, transpose)
        with np.errstate(over="ignore"):
            return np.asarray(np.ldexp(x, np.clip(exponents, -1073, 1025).astype(np.int32)))

    def magnitudes(self, given: Array, transpose: bool = False) -> Array:
        """Numbers in the same order as the entries of the solution, which never overflow."""
        x, exponents = self._solve(given, transpose)
        return np.where(x > 0, exponents + x, -np.inf)

    def determinant_over(self, other: "Elimination") -> float:
        powers = np.log2(self.pivot / other.pivot) + (self.pivot_exponent - other.pivot_exponent)
        return float(2 ** min(powers.sum(), 1000))
