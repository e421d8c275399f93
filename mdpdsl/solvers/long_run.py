"""Where a Markov chain spends its time in the long run."""

from functools import cached_property

import numpy as np

from mdpdsl.arithmetic import Array
from mdpdsl.rows import Rows, first_in_segments, offsets, reduce_segments
from mdpdsl.solvers import graphs
from mdpdsl.solvers.bellman import expect
from mdpdsl.solvers.linear import Singular, System, linear_system, transposed

RARE = 1e4


class LongRun:
    """Each closed class gets an *anchor* state, and the chain is cut where it enters one.

    What is left is a linear system that counts up to the next visit to an anchor. A class's mean
    of anything is then its total over one such cycle, divided by the cycle's length.
    """

    def __init__(self, rows: Rows, like: "LongRun | None" = None) -> None:
        self.rows, self.is_exact = rows, rows.probability.dtype == object
        self.one = rows.probability[0] ** 0
        self.component = graphs.depth_first(rows)[0]
        self.is_closed = graphs.closed_components(rows, self.component)
        self.is_recurrent = self.is_closed[self.component]
        members = np.flatnonzero(self.is_recurrent)
        self.members = members[np.argsort(self.component[members], kind="stable")]
        self.sizes = np.bincount(self.component)[self.is_closed]
        self.earlier: System | None = like.system if like else None
        if self.is_exact:
            self._anchor_at(np.zeros(len(rows)))
            return
        # In doubles, a cycle through a rare state is too long to count accurately.
        try:
            self._anchor_at(
                np.bincount(like.anchors, minlength=len(rows)) if like else self._arrivals()
            )
            lengths = self.time[self.anchors]
            if np.all((lengths > 0.5) & (lengths < RARE * self.sizes)):
                return
        except Singular:
            pass
        self._anchor_at(linear_system(transposed(rows), 1 - 1e-9).solve(np.ones(len(rows))))

    def _arrivals(self) -> Array:
        share = np.ones(len(self.rows))
        for _ in range(10):
            share += self.rows.spread(share, len(share))
        return share

    def _anchor_at(self, preference: Array) -> None:
        start, scores = offsets(self.sizes), preference[self.members]
        best = np.repeat(reduce_segments(np.maximum, scores, start), self.sizes)
        self.anchors = self.members[first_in_segments(scores == best, start)]
        kept = ~np.isin(self.rows.target, self.anchors)
        start = offsets(kept)[self.rows.start]
        self.cut = Rows(start, self.rows.target[kept], self.rows.probability[kept])
        self.system = linear_system(self.cut, self.one, self.earlier)
        self.time = self.system.solve(np.full(len(self.rows), self.one))

    def _zeros(self) -> Array:
        return np.full(len(self.rows), 0 * self.one)

    def eventually(self, by_class: Array) -> Array:
        """From each state, the mean of a number that goes with the class where the chain ends."""
        if len(by_class) == 1:
            return np.full(len(self.rows), by_class[0])
        at_anchors = self._zeros()
        at_anchors[self.anchors] = by_class
        means = self.system.solve(expect(self.rows, at_anchors))
        means[self.members] = np.repeat(by_class, self.sizes)
        return means

    def _per_step(self, totals: Array) -> Array:
        return self.eventually(totals[self.anchors] / self.time[self.anchors])

    def gain_and_bias(self, reward: Array) -> tuple[Array, Array]:
        """The bias has mean 0 under the stationary distribution."""
        gain = self._per_step(self.system.solve(reward))
        bias = self.system.solve(reward - gain)
        if not self.is_exact:
            # A cycle should total 0. What it does total shows the rounding in the gain.
            excess = self._per_step(bias)
            is_uniform = len(self.anchors) == 1
            gain += excess
            bias -= excess * self.time if is_uniform else self.system.solve(excess)
        return gain, bias - self._per_step(self.system.solve(bias))

    @cached_property
    def stationary(self) -> Array:
        """Each state's share of the time in its own class, or 0 if it is transient."""
        entries = self._zeros()
        entries[self.anchors] = self.one
        visits = linear_system(transposed(self.cut), self.one).solve(entries)[self.members]
        visits = np.maximum(visits, 0 * self.one)
        totals = reduce_segments(np.add, visits, offsets(self.sizes))
        shares = self._zeros()
        shares[self.members] = visits / np.repeat(totals, self.sizes)
        return shares
