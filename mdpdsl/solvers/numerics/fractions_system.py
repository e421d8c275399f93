"""Solve x = b + γ P x exactly."""

import heapq
from typing import Any

from flint import fmpq, fmpq_mat

from mdpdsl.model.arithmetic import Array, Number, objects
from mdpdsl.model.rationals import to_flint, to_fraction
from mdpdsl.model.transitions import Rows
from mdpdsl.runtime import progress
from mdpdsl.solvers.numerics.budget import TooLargeForFractions, spend, spend_on

MAX_FILL = 16
"""A state is eliminated by hand while that creates at most this many entries."""

LARGEST_CORE = 4000
"""The most equations to hand to FLINT, whose time grows with their cube or faster."""


class FractionSystem:
    """Eliminates the states that have few neighbours, and leaves the rest to FLINT."""

    def __init__(self, rows: Rows, discount: Number) -> None:
        self.leaving: list[dict[int, Any]] = [{} for _ in range(len(rows))]
        self.entering: list[set[int]] = [set() for _ in range(len(rows))]
        discount = to_flint(discount)
        for state, row in enumerate(self.leaving):
            for target, probability in rows[state]:
                row[target] = row.get(target, 0) + discount * to_flint(probability)
                self.entering[target].add(state)
        self.eliminated: list[tuple[int, Any, list[tuple[int, Any]]]] = []
        self.core = self._eliminate_cheap_states()
        if len(self.core) > LARGEST_CORE:
            raise TooLargeForFractions(
                f"an exact answer needs {len(self.core):,} equations solved together, "
                f"and the limit is {LARGEST_CORE:,}",
                hint="solve without --exact",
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

    def _fill(self, state: int) -> int:
        loop = state in self.leaving[state]
        return (len(self.leaving[state]) - loop) * (len(self.entering[state]) - loop)

    def _eliminate_cheap_states(self) -> list[int]:
        remaining = set(range(len(self.leaving)))
        heap = sorted((self._fill(state), state) for state in remaining)
        while heap and heap[0][0] <= MAX_FILL:
            fill, state = heapq.heappop(heap)
            if state in remaining and fill == self._fill(state):
                progress.report("solving in fractions", 1 - len(remaining) / len(self.leaving))
                remaining.remove(state)
                for neighbour in self._eliminate(state):
                    heapq.heappush(heap, (self._fill(neighbour), neighbour))
        return sorted(remaining)

    def _eliminate(self, state: int) -> set[int]:
        """Put the state's equation into those of the states that lead to it."""
        row, sources = self.leaving[state], self.entering[state] - {state}
        scale = 1 / (1 - row.pop(state, fmpq(0)))
        shares = [(source, self.leaving[source].pop(state) * scale) for source in sources]
        spend_on(4 + len(row) * len(shares), [scale, *(share for _, share in shares[:1])])
        for target, weight in row.items():
            self.entering[target].discard(state)
            self.entering[target] |= sources
            for source, share in shares:
                self.leaving[source][target] = self.leaving[source].get(target, 0) + share * weight
        self.eliminated.append((state, scale, shares))
        return sources | row.keys()

    def solve(self, given: Array) -> Array:
        """The answer holds the same kind of fraction as `given`."""
        x = [to_flint(number) for number in given]
        for state, _, shares in self.eliminated:
            for source, share in shares if x[state] else ():
                x[source] += share * x[state]
        if self.core:
            spend(self.cost[0] / 10)
            spend(4 * len(self.core), self.cost[1])
            progress.report(f"solving {len(self.core):,} equations in fractions")
            column = fmpq_mat(len(self.core), 1, [x[state] for state in self.core])
            for state, value in zip(self.core, self.matrix.solve(column).entries(), strict=True):
                x[state] = value
        for state, scale, _ in reversed(self.eliminated):
            onward = (weight * x[target] for target, weight in self.leaving[state].items())
            x[state] = scale * sum(onward, x[state])
            # This also pays for the backup that follows.
            spend_on(8 + 4 * len(self.leaving[state]), [x[state]])
        return objects(x if isinstance(given[0], fmpq) else map(to_fraction, x))
