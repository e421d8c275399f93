"""Solve x = b + γ P x, by whichever method suits P."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import Protocol

import numpy as np

from mdpdsl.model.arithmetic import EPSILON, UNDERFLOW, Array, Doubles, Indices, Mask, Number
from mdpdsl.model.factored import Factored
from mdpdsl.model.transitions import Rows, Transitions, offsets, owners
from mdpdsl.runtime import progress
from mdpdsl.solvers.numerics import graphs, tuning
from mdpdsl.solvers.numerics.bellman import expect
from mdpdsl.solvers.numerics.gmres import Gmres, is_worth_listing
from mdpdsl.solvers.numerics.goal import Uncertain
from mdpdsl.solvers.numerics.krylov import Krylov


class Singular(Uncertain):
    """In double precision, at least."""


class LinearSolver(Protocol):
    def solve(self, given: Array) -> Array: ...


def is_small(states: int, entries: int, choices: int = 0) -> bool:
    """Whether dense linear solves suit a problem of this size."""
    is_light = entries <= tuning.DENSE_ENTRIES and choices <= tuning.DENSE_CHOICES
    return states <= (tuning.DENSE_STATES if is_light else tuning.FEW_STATES)


def is_exact(rows: Transitions) -> bool:
    return not rows.is_factored and rows.listed.probability.dtype == object


def linear_system(
    rows: Transitions, discount: Number, like: LinearSolver | None = None
) -> LinearSolver:
    """`like` is an earlier system with nearly the same rows, whose choice of method is followed."""
    if is_exact(rows):
        from mdpdsl.solvers.numerics.fractions_system import FractionSystem

        return FractionSystem(rows.listed, discount)
    if is_small(len(rows), rows.work):
        return DenseSystem(dense(rows.listed, len(rows)), float(discount))
    return SparseSystem(rows, float(discount), like if isinstance(like, SparseSystem) else None)


def krylov_for(rows: Transitions, chosen: Indices, discount: float) -> Krylov | Gmres:
    """A preconditioner needs the rows listed."""
    if rows.is_factored:
        # At discount 1 the chain stops, even if it is transposed and so has no empty row.
        return Gmres(rows, chosen, discount, deflate=discount < 1)
    return Krylov(rows.listed, chosen, discount)


def refined_solve(
    system: LinearSolver, rows: Transitions, discount: float, given: Doubles
) -> Doubles:
    """A solution whose residual is small in each equation, beside that equation's own terms.

    A solver's error is in proportion to the largest entry. So each round solves again for only
    the residuals that are still too large, and reaches entries some 14 digits smaller.
    """
    x, earlier, is_zero = system.solve(given), np.inf, None
    for _ in range(tuning.MAX_REFINEMENTS):
        residual = given + discount * expect(rows, x) - x
        terms = abs(given) + discount * expect(rows, abs(x)) + abs(x)
        residual[abs(residual) <= 16 * EPSILON * terms + UNDERFLOW] = 0
        if not 0 < (size := abs(residual).max()) < earlier / 2:
            break
        if is_zero is None:
            is_zero = ~graphs.can_reach(rows, given != 0)
        x, earlier = np.where(is_zero, 0, x + system.solve(residual)), size
    return x


def only_rows(rows: Transitions, kept: Mask) -> Transitions:
    """The same, with the rows of all states emptied but those that are marked."""
    if rows.is_factored:
        return rows.after(replace(Rows.certain(np.flatnonzero(kept)), indptr=offsets(kept)))
    rows = rows.listed
    return replace(rows.take(np.flatnonzero(kept)), indptr=offsets(rows.lengths * kept))


def transposed(rows: Transitions) -> Transitions:
    if isinstance(rows, Factored):
        return rows.transposed(len(rows))
    rows = rows.listed
    return Rows.from_entries(rows.indices, owners(rows.indptr), rows.probability, len(rows))


def _finite(solution: Doubles) -> Doubles:
    if not abs(solution).max(initial=0) < 1e250:
        raise Singular
    return solution


def dense(rows: Rows, width: int) -> Array:
    cells = np.arange(0, len(rows) * width, width).repeat(rows.lengths) + rows.indices
    return np.bincount(cells, rows.probability, len(rows) * width).reshape(len(rows), width)


class DenseSystem:
    def __init__(self, weights: Array, discount: float) -> None:
        self.matrix = weights * -discount
        self.matrix.ravel()[:: len(weights) + 1] += 1

    def solve(self, given: Doubles) -> Doubles:
        try:
            return _finite(np.linalg.solve(self.matrix, given))
        except np.linalg.LinAlgError:
            raise Singular from None


class SparseSystem:
    """Takes Krylov steps until they have cost as much as factoring would, and then factors."""

    def __init__(self, rows: Transitions, discount: float, like: SparseSystem | None) -> None:
        self.rows, self.discount = rows, discount
        self.factors: LuSystem | None = None
        has_factors = like is not None and like.factors is not None
        self.krylov = None if has_factors else krylov_for(rows, np.arange(len(rows)), discount)
        self.is_slow: bool = like is not None and like.is_slow

    def solve(self, given: Doubles) -> Doubles:
        x = self._iterate(self.krylov, given) if self.krylov else None
        if x is not None:
            return _finite(x)
        self.krylov = None
        self.factors = self.factors or LuSystem(self.rows.listed, self.discount)
        return self.factors.solve(given)

    @cached_property
    def _patience(self) -> float:
        return cost_of_factoring(self.rows)

    def _iterate(self, krylov: Krylov | Gmres, given: Doubles) -> Doubles | None:
        x, spent, scale = 0 * given, 0, abs(given).max()
        while True:
            progress.report("solving a linear system")
            residual = given + self.discount * expect(self.rows, x) - x
            size = abs(residual).max()
            enough = min(tuning.ACCURACY * max(scale, abs(x).max()), 1e-4 * scale)
            if size <= enough:
                return x
            planned = min(spent + tuning.PATIENT_ITERATIONS, tuning.MAX_ITERATIONS)
            if self.is_slow and self._patience < planned:
                return None
            if spent > tuning.MAX_ITERATIONS:
                raise Singular(reason="the chain mixes too slowly for a linear solve")
            most = tuning.PATIENT_ITERATIONS if self.is_slow else tuning.QUICK_ITERATIONS
            correction, left = krylov.improve(residual, max(enough / size / 10, 1e-13), most)
            x = x + correction
            if isinstance(krylov, Gmres) and krylov.gave_up:
                self.rows = self.rows.listed
                self.krylov = krylov = Krylov(self.rows, np.arange(len(x)), self.discount)
                continue
            # Steps that gain nothing would only be repeated.
            spent += tuning.MAX_ITERATIONS if self.is_slow and left >= 1 else most
            falls_short = left > 1e-7 and left * size > enough
            self.is_slow |= falls_short or spent > 3 * tuning.QUICK_ITERATIONS


class LuSystem:
    def __init__(self, rows: Rows, discount: float) -> None:
        from scipy.sparse import eye_array
        from scipy.sparse.linalg import splu

        progress.report("factoring a linear system")
        count = len(rows)
        matrix = (eye_array(count) - discount * rows.matrix(count)).tocsc()
        has_hubs = max(np.diff(matrix.indptr).max(), rows.lengths.max()) > _hub_degree(count)
        try:
            # The diagonal dominates, so no pivoting need spoil the order that keeps fill low.
            self.factors = splu(
                matrix, permc_spec="COLAMD" if has_hubs else "MMD_AT_PLUS_A", diag_pivot_thresh=0,
                relax=1, panel_size=2, options={"SymmetricMode": True},
            )  # fmt: skip
        except (RuntimeError, ValueError):
            raise Singular from None

    def solve(self, given: Doubles) -> Doubles:
        return _finite(self.factors.solve(given))


def _hub_degree(count: int) -> float:
    return 10 * float(np.sqrt(count))


def is_hub(rows: Rows) -> Mask:
    """The states that very many others lead to, or that lead to very many."""
    entering = np.bincount(rows.indices, minlength=len(rows))
    return np.maximum(entering, rows.lengths) > _hub_degree(len(rows))


def cost_of_factoring(rows: Transitions) -> float:
    """In Krylov iterations. It grows with the cube of how many states cut the chain in two."""
    if rows.is_factored and not is_worth_listing(rows, len(rows)):
        return np.inf
    rows = rows.listed
    component = graphs.strong_components(rows)
    inside = component == np.bincount(component).argmax()
    hubs = is_hub(rows)
    ordinary = inside & ~hubs
    seeds = np.flatnonzero(ordinary)[:1]
    depths = [graphs.search(way, seeds, ordinary)[0] for way in (rows, graphs.reverse(rows))]
    widest = max(np.bincount(depth[depth >= 0], minlength=1).max() for depth in depths)
    cut = float(widest + np.count_nonzero(hubs & inside))
    return 3 * cut**3 / (len(rows.indices) + len(rows))
