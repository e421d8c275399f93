"""Solve x = b + γ P x exactly."""

import heapq
from math import inf
from typing import Any

from flint import fmpq, fmpq_mat

from mdpdsl.model.arithmetic import Number, Objects, objects
from mdpdsl.model.rationals import to_flint, to_fraction
from mdpdsl.model.transitions import Rows
from mdpdsl.runtime import progress
from mdpdsl.runtime.options import Option
from mdpdsl.solvers.numerics import tuning
from mdpdsl.solvers.numerics.budget import TooLargeForFractions, spend, spend_on

Element = Any
"""One of FLINT's fractions, which have no types, or a rational function."""


class SparseElimination:
    """Gaussian elimination for x = b + Mx, in fractions or in rational functions.

    `leaving` holds the rows of M, and is used up. The unknown that creates the fewest entries goes
    first. Those that would create more than `max_fill` are left over, as the `core`.
    """

    def __init__(self, leaving: dict[int, dict[int, Element]], max_fill: float = inf) -> None:
        self.leaving = leaving
        self.entering: dict[int, set[int]] = {state: set() for state in leaving}
        for state, row in leaving.items():
            for target in row:
                self.entering[target].add(state)
        self.eliminated: list[tuple[int, Element, list[tuple[int, Element]]]] = []
        remaining = set(leaving)
        heap = sorted((self._fill(state), state) for state in remaining)
        while heap and heap[0][0] <= max_fill:
            fill, state = heapq.heappop(heap)
            if state in remaining and fill == self._fill(state):
                progress.report("solving exactly", 1 - len(remaining) / len(leaving))
                remaining.remove(state)
                for neighbour in self._eliminate(state):
                    heapq.heappush(heap, (self._fill(neighbour), neighbour))
        self.core = sorted(remaining)

    def _fill(self, state: int) -> int:
        loop = state in self.leaving[state]
        return (len(self.leaving[state]) - loop) * (len(self.entering[state]) - loop)

    def _eliminate(self, state: int) -> set[int]:
        """Put the state's equation into those of the states that lead to it."""
        row, sources = self.leaving[state], self.entering[state] - {state}
        scale = 1 / (1 - row.pop(state)) if state in row else 1
        shares = [(source, self.leaving[source].pop(state) * scale) for source in sources]
        spend_on(4 + len(row) * len(shares), [scale, *(share for _, share in shares[:1])])
        for target, weight in row.items():
            self.entering[target].discard(state)
            self.entering[target] |= sources
            for source, share in shares:
                self.leaving[source][target] = self.leaving[source].get(target, 0) + share * weight
        self.eliminated.append((state, scale, shares))
        return sources | row.keys()

    def forwards(self, x: dict[int, Element]) -> dict[int, Element]:
        """Carry the elimination over to b, in place."""
        for state, _, shares in self.eliminated:
            for source, share in shares if x[state] else ():
                x[source] += share * x[state]
        return x

    def backwards(self, x: dict[int, Element]) -> dict[int, Element]:
        """Substitute back, in place, once the core is solved."""
        for state, scale, _ in reversed(self.eliminated):
            onward = (weight * x[target] for target, weight in self.leaving[state].items())
            x[state] = scale * sum(onward, x[state])
            # This also pays for the backup that follows.
            spend_on(8 + 4 * len(self.leaving[state]), [x[state]])
        return x


class FractionSystem(SparseElimination):
    """Eliminates the states that have few neighbours, and leaves the rest to FLINT."""

    def __init__(self, rows: Rows, discount: Number) -> None:
        leaving: dict[int, dict[int, Element]] = {state: {} for state in range(len(rows))}
        discount = to_flint(discount)
        for state, row in leaving.items():
            for target, probability in rows[state]:
                row[target] = row.get(target, 0) + discount * to_flint(probability)
        super().__init__(leaving, tuning.MAX_FILL)
        if len(self.core) > tuning.LARGEST_CORE:
            raise TooLargeForFractions(
                f"an exact answer needs {len(self.core):,} equations solved together, "
                f"and the limit is {tuning.LARGEST_CORE:,}",
                hint=f"solve without {Option.EXACT}",
            )
        # The answer's length is at most the sum of the rows', and each of its words is one pass.
        bits = sum(
            max(w.height_bits() for w in self.leaving[state].values()) for state in self.core
        )
        self.cost = len(self.core) ** 2 * (1 + bits / 2000), bits
        place = {state: index for index, state in enumerate(self.core)}
        self.matrix = fmpq_mat(len(place), len(place))
        for state, index in place.items():
            self.matrix[index, index] = 1
            for target, weight in self.leaving[state].items():
                self.matrix[index, place[target]] = (target == state) - weight

    def solve(self, given: Objects) -> Objects:
        """The answer holds the same kind of fraction as `given`."""
        x = self.forwards(dict(enumerate(map(to_flint, given))))
        if self.core:
            spend(self.cost[0] / 10)
            spend(4 * len(self.core), self.cost[1])
            progress.report(f"solving {len(self.core):,} equations in fractions")
            column = fmpq_mat(len(self.core), 1, [x[state] for state in self.core])
            for state, value in zip(self.core, self.matrix.solve(column).entries(), strict=True):
                x[state] = value
        values = self.backwards(x).values()
        return objects(values if isinstance(given[0], fmpq) else map(to_fraction, values))
