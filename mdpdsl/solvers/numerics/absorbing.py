"""Totals and visits until a chain is absorbed, each with a bound of its own.

Both come from the fundamental matrix N = (I − P)⁻¹, where an absorbing state's row of P is empty.
The totals of a reward b are N b, and the visits from a start b are b N.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from mdpdsl.model.arithmetic import EPSILON, TINY_ERROR, UNDERFLOW, Array, Doubles, Indices
from mdpdsl.model.bounded import SAFETY, Bounded
from mdpdsl.model.factored import Factored
from mdpdsl.model.transitions import Rows, Transitions, reduce_segments
from mdpdsl.runtime import progress
from mdpdsl.solvers.numerics import graphs, linear, tuning
from mdpdsl.solvers.numerics.bellman import expect
from mdpdsl.solvers.numerics.elimination import Elimination, TooMuchWork


@dataclass(frozen=True, eq=False)
class Matrix:
    """Probabilities, each within a share `error` of the true one, or else rounded up to TINY.

    Besides, each row may give up to `cut_mass` to the wrong states; or each column, if transposed.
    """

    rows: Transitions
    error: float
    cut_mass: float = 0

    @cached_property
    def transposed(self) -> Matrix:
        return replace(self, rows=linear.transposed(self.rows))

    @cached_property
    def tiny_entries(self) -> Transitions | None:
        """The entries for which TINY_ERROR is more than rounding. On layers, that may be any."""
        if self.rows.least_probability >= TINY_ERROR / EPSILON:
            return None
        if isinstance(self.rows, Factored):
            each = Rows.certain(np.arange(len(self.rows)))
            return self.rows.edges.after(replace(each, probability=TINY_ERROR * each.probability))
        rows = self.rows.listed
        tiny = rows.where(rows.probability < TINY_ERROR / EPSILON)
        return replace(tiny, probability=np.full(tiny.work, TINY_ERROR))

    def doubt(self, sizes: Doubles) -> Doubles:
        """The most that P x can be off, where |x| is `sizes`."""
        terms = self.rows.terms if self.rows.is_factored else self.rows.listed.lengths
        rounding = self.error + (terms + 4) * EPSILON
        doubt = rounding * expect(self.rows, sizes)
        if self.tiny_entries is not None:
            doubt += expect(self.tiny_entries, sizes)
        return np.asarray(doubt)

    def times(self, x: Bounded) -> Bounded:
        values = expect(self.rows, x.values)
        if values.dtype == object:
            return Bounded.exactly(values)
        sizes = abs(x.values) + x.bounds
        terms = self.rows.terms * self.rows.leads_to(sizes > 0)
        bounds = expect(self.rows, x.bounds) + self.doubt(sizes) + UNDERFLOW * terms
        return Bounded(values, bounds + self.cut_mass * sizes.sum() if self.cut_mass else bounds)


class System(ABC):
    """Solves for N b, or for b N."""

    matrix: Matrix

    @abstractmethod
    def _as_listed(self, given: Bounded, transpose: bool = False) -> Bounded: ...

    @cached_property
    def _most_steps(self) -> float:
        each_step = Bounded.exactly(np.ones(len(self.matrix.rows)))
        return float(self._as_listed(each_step).high.max())

    def bounded(self, given: Bounded, transpose: bool = False) -> Bounded:
        """A cut tail errs anew at each step before absorption."""
        x = self._as_listed(given, transpose)
        if not self.matrix.cut_mass:
            return x
        sizes, share = abs(x.values) + x.bounds, 2 * self.matrix.cut_mass * self._most_steps
        size = sizes.sum() if transpose else sizes.max() * ~self.matrix.rows.is_empty
        return Bounded(x.values, x.bounds + (2 * share * size if share < 0.5 else np.inf)).known()


class ByElimination(System):
    """The bounds are known in advance, and do not depend on how long the chain runs."""

    def __init__(self, matrix: Matrix, order: Indices, budget: int) -> None:
        order = order[np.argsort(matrix.rows.is_empty[order], kind="stable")]
        self.matrix, self.budget = matrix, budget
        self.factors = Elimination(matrix.rows.listed, order, budget)
        self.solve, self.magnitudes = self.factors.solve, self.factors.magnitudes
        error = self.factors.rounding + 2 * len(order) * (matrix.error + EPSILON)
        self.error = float(np.expm1(error))

    @cached_property
    def rarest_first(self) -> ByElimination | None:
        """The same with the most visited states last, which is the order best for `differences`.

        If to sort all states by their visits fills the factors, only the local peaks are moved.
        """
        rows, order = self.matrix.rows.listed, self.factors.order
        visits = self.magnitudes(np.ones(len(rows)), transpose=True)
        likely = np.where(rows.probability > 1e-3, visits[rows.indices], -np.inf)
        is_peak = visits >= reduce_segments(np.maximum, likely, rows.indptr)
        for rank in (visits, np.where(is_peak, visits, -np.inf)):
            with suppress(TooMuchWork):
                moved = order[np.argsort(rank[order], kind="stable")]
                return ByElimination(self.matrix, moved, min(300 * len(rows.indices), 100_000_000))
        return None

    @cached_property
    def _lowered(self) -> Elimination | None:
        """The same with each probability at its least, unless that cuts a way to absorption."""
        rows = self.matrix.rows.listed
        least = replace(rows, probability=np.maximum(rows.probability - TINY_ERROR, 0))
        with suppress(TooMuchWork):
            return Elimination(least, self.factors.order, self.budget)
        return None

    @cached_property
    def time(self) -> Doubles:
        return self.solve(np.ones(len(self.matrix.rows)))

    def _as_listed(self, given: Bounded, transpose: bool = False) -> Bounded:
        x, sizes = self.solve(given.values, transpose), abs(given.values)
        size = self.solve(sizes, transpose) if given.values.min() < 0 else x
        extra = self.solve(given.bounds, transpose) if given.bounds.any() else 0
        bounds = self.error * size + (1 + self.error) * extra
        if self.matrix.tiny_entries is not None:
            # An entry of N is a ratio of two polynomials, which both grow with every probability.
            if self._lowered is None:
                return Bounded(x, np.where(size + extra > 0, np.inf, 0)).known()
            spread = self.factors.determinant_over(self._lowered) * (1 + self.error) ** 3
            with np.errstate(all="ignore"):
                bounds += (size + extra) * spread - self._lowered.solve(sizes, transpose) / spread
        return Bounded(x, SAFETY * bounds + UNDERFLOW * (size + extra > 0)).known()


class ByResidual(System):
    """Any linear solver will do. The error is N times the residual, which a second solve bounds."""

    def __init__(
        self,
        matrix: Matrix,
        like: ByResidual | None = None,
        tight_bounds: bool = False,
        solver: Callable[..., linear.LinearSolver] = linear.linear_system,
    ):
        self.matrix, self.tight_bounds, self.solver = matrix, tight_bounds, solver
        self.systems: dict[bool, linear.LinearSolver] = {}
        self.earlier = like.systems if like else {}

    def solve(self, given: Array, transpose: bool = False, refine: bool = False) -> Array:
        rows = (self.matrix.transposed if transpose else self.matrix).rows
        if transpose not in self.systems:
            like = self.earlier.get(transpose, self.systems.get(not transpose))
            self.systems[transpose] = self.solver(rows, 1, like)
        if refine or self.tight_bounds:
            return linear.refined_solve(self.systems[transpose], rows, 1, given)
        return self.systems[transpose].solve(given)

    @cached_property
    def time(self) -> Array:
        rows = self.matrix.rows
        return self.solve(np.ones(len(rows), object if linear.is_exact(rows) else float))

    def _as_listed(self, given: Bounded, transpose: bool = False) -> Bounded:
        if given.values.dtype == object:
            return Bounded.exactly(self.solve(given.values, transpose))
        matrix = self.matrix.transposed if transpose else self.matrix
        rows, sources = self.matrix.rows, abs(given.values) + given.bounds != 0
        # All other entries are exactly 0.
        support = (
            graphs.reached_from(sources, rows) if transpose else graphs.can_reach(rows, sources)
        )
        within = support.astype(float)

        def residual(b: Doubles, x: Doubles) -> Doubles:
            doubt = matrix.doubt(abs(x)) + 2 * EPSILON * (abs(b) + abs(x)) + UNDERFLOW * support
            return np.asarray(abs(b + expect(matrix.rows, x) - x) + doubt)

        @cache
        def time() -> Doubles:
            """An upper bound on N times ones."""
            x = within * (self.solve(within, True) if transpose else self.time)
            return 2 * x if residual(within, x).max() < 0.5 else np.where(support, np.inf, 0)

        x = within * self.solve(given.values, transpose, refine=given.values.min() >= 0)
        error = residual(given.values, x) + given.bounds
        if not (transpose or np.any((bounds := error.max() * time()) > 1e-10 * abs(x))):
            return Bounded(x, bounds).known()
        # Any w with w − P w ≥ error is a bound. What this one lacks is made up at every step.
        is_wide = error.max() > 1e6 * error.min(where=support, initial=np.inf)
        bounds = within * self.solve(1.25 * error, transpose, refine=is_wide)
        if (lacking := (residual(1.25 * error, bounds) - 0.25 * error).max()) > 0:
            bounds += lacking * time()
        return Bounded(x, SAFETY * bounds).known()


def by_cheap_elimination(matrix: Matrix) -> ByElimination | None:
    """In the states' own order, if that costs about as much as a few sweeps."""
    rows = matrix.rows.listed
    order = np.argsort(linear.is_hub(rows), kind="stable")
    with suppress(TooMuchWork):
        return ByElimination(matrix, order, 5 * (len(rows.indices) + len(rows)))
    return None


def by_elimination(matrix: Matrix) -> ByElimination | None:
    """In an order that keeps the factors sparse, if that can be done in seconds."""
    rows, order = matrix.rows.listed, np.arange(len(matrix.rows))
    progress.report("eliminating states")
    if len(rows) ** 2 > 100_000 + 10 * len(rows.indices):
        if linear.cost_of_factoring(rows) * (len(rows.indices) + len(rows)) > tuning.MAX_UPDATES:
            return None
        order = np.argsort(linear.LuSystem(rows, 0.5).factors.perm_c)
    with suppress(TooMuchWork):
        return ByElimination(matrix, order, tuning.MAX_UPDATES)
    return None
