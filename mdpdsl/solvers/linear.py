"""Solve x = b + γ P x, by whichever method suits P."""

from __future__ import annotations

from typing import Protocol

import numpy as np

from mdpdsl import kernel, progress
from mdpdsl.arithmetic import Array, Number
from mdpdsl.rows import Rows, owners
from mdpdsl.solvers import graphs
from mdpdsl.solvers.bellman import expect
from mdpdsl.solvers.goal import Uncertain
from mdpdsl.solvers.krylov import Krylov

QUICK_ITERATIONS, PATIENT_ITERATIONS = 60, 500
WIDEST_TO_FACTOR = 2500
ACCURACY = 4e-15


class Singular(Uncertain):
    """In double precision, at least."""


class System(Protocol):
    def solve(self, given: Array) -> Array: ...


def is_small(states: int) -> bool:
    """Whether dense solves cost less than compiled loops do, counting the time to load those."""
    return states <= (120 if kernel.is_warm() else 1200)


def linear_system(rows: Rows, discount: Number, like: System | None = None) -> System:
    """`like` is an earlier system with nearly the same rows, whose choice of method is followed."""
    if rows.probability.dtype == object:
        from mdpdsl.solvers.fractions_system import FractionSystem

        return FractionSystem(rows, discount)
    if is_small(len(rows)):
        return DenseSystem(rows, discount)
    return SparseSystem(rows, discount, like if isinstance(like, SparseSystem) else None)


def transposed(rows: Rows) -> Rows:
    return Rows.from_entries(rows.target, owners(rows.start), rows.probability, len(rows))


def _finite(solution: Array) -> Array:
    if not np.all(abs(solution) < 1e250):
        raise Singular
    return solution


class DenseSystem:
    def __init__(self, rows: Rows, discount: float) -> None:
        count = len(rows)
        cells = owners(rows.start) * count + rows.target
        weights = np.bincount(cells, rows.probability, count * count).reshape(count, count)
        self.matrix = np.identity(count) - discount * weights

    def solve(self, given: Array) -> Array:
        try:
            return _finite(np.linalg.solve(self.matrix, given))
        except np.linalg.LinAlgError:
            raise Singular from None


class SparseSystem:
    """Most chains take a few Krylov steps. Those that do not mix slowly, which is the work of
    narrow passages; and a narrow chain factors cheaply.
    """

    def __init__(self, rows: Rows, discount: float, like: SparseSystem | None) -> None:
        self.rows, self.discount = rows, discount
        self.factors: FactoredSystem | None = None
        self.krylov = (
            None if like and like.factors else Krylov(rows, np.arange(len(rows)), discount)
        )

    def solve(self, given: Array) -> Array:
        if self.krylov:
            x, is_done = self._iterate(self.krylov, given, 0 * given, QUICK_ITERATIONS, 3)
            if not is_done and not is_narrow(self.rows):
                x, is_done = self._iterate(self.krylov, given, x, PATIENT_ITERATIONS, 12)
            if is_done:
                return _finite(x)
        self.krylov, self.factors = None, self.factors or FactoredSystem(self.rows, self.discount)
        return self.factors.solve(given)

    def _iterate(
        self, krylov: Krylov, given: Array, x: Array, most: int, restarts: int
    ) -> tuple[Array, bool]:
        for _ in range(restarts):
            progress.report("solving a linear system")
            residual = given + self.discount * expect(self.rows, x) - x
            size, scale = abs(residual).max(), abs(given).max()
            enough = min(ACCURACY * max(scale, abs(x).max()), 1e-4 * scale)
            if size <= enough:
                return x, True
            correction, left = krylov.improve(residual, enough / size / 10, most)
            x = x + correction
            if left > (1e-7 if most == QUICK_ITERATIONS else 0.5) and left * size > enough:
                break
        return x, False


class FactoredSystem:
    def __init__(self, rows: Rows, discount: float) -> None:
        from scipy.sparse import eye_array
        from scipy.sparse.linalg import splu

        progress.report("factoring a linear system")
        count = len(rows)
        matrix = (eye_array(count) - discount * rows.matrix(count)).tocsc()
        has_hubs = max(np.diff(matrix.indptr).max(), rows.lengths.max()) > hub_degree(count)
        try:
            # The diagonal dominates, so no pivoting need spoil the order that keeps fill low.
            self.factors = splu(
                matrix, permc_spec="COLAMD" if has_hubs else "MMD_AT_PLUS_A", diag_pivot_thresh=0,
                relax=1, panel_size=2, options={"SymmetricMode": True},
            )  # fmt: skip
        except (RuntimeError, ValueError):
            raise Singular from None

    def solve(self, given: Array) -> Array:
        return _finite(self.factors.solve(given))


def hub_degree(count: int) -> float:
    return 10 * float(np.sqrt(count))


def is_narrow(rows: Rows) -> bool:
    """Whether few states cut the chain's largest class in two, hubs apart.

    Factoring costs roughly the cube of their number.
    """
    component = graphs.depth_first(rows)[0]
    inside = component == np.bincount(component).argmax()
    entering = np.bincount(rows.target, minlength=len(rows))
    hubs = np.maximum(entering, rows.lengths) > hub_degree(len(rows))
    ordinary = inside & ~hubs
    seeds = np.flatnonzero(ordinary)[:1]
    depths = [graphs.search(way, seeds, ordinary)[0] for way in (rows, graphs.reverse(rows))]
    widest = max(np.bincount(depth[depth >= 0], minlength=1).max() for depth in depths)
    return bool(widest + np.count_nonzero(hubs & inside) <= WIDEST_TO_FACTOR)
