"""Solve x = b + γ P x, by whichever method suits P."""

from __future__ import annotations

from typing import Any, Protocol

import numpy as np

from mdpdsl import progress
from mdpdsl.arithmetic import Array, Number
from mdpdsl.rows import Rows, owners
from mdpdsl.solvers import graphs
from mdpdsl.solvers.bellman import expect

ALWAYS_DENSE = 600
QUICK_ITERATIONS, PATIENT_ITERATIONS = 40, 3000
WIDEST_TO_FACTOR = 2500
ACCURACY = 1e-13


class Singular(ArithmeticError):
    """In double precision, at least."""


class System(Protocol):
    def solve(self, given: Array) -> Array: ...


def linear_system(rows: Rows, discount: Number, like: System | None = None) -> System:
    """`like` is an earlier system with nearly the same rows, whose work may be used again."""
    if rows.probability.dtype == object:
        from mdpdsl.solvers.fractions_system import FractionSystem

        return FractionSystem(rows, discount)
    if len(rows) <= ALWAYS_DENSE:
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
    """A chain that mixes fast takes a few Krylov steps, and a narrow one factors cheaply.

    Hard chains are seldom neither, because narrow passages are what make a chain mix slowly.
    """

    def __init__(self, rows: Rows, discount: float, like: SparseSystem | None) -> None:
        self.rows, self.discount = rows, discount
        self.factors: Any = like.factors if like else None
        self.factors_are_own = False
        self.is_narrow: bool | None = like.is_narrow if like else None

    def solve(self, given: Array) -> Array:
        if self.factors_are_own:
            return _finite(self.factors.solve(given))
        if not given.any():
            return given
        guess, converged = self._iterate(given, None, 8 if self.factors else QUICK_ITERATIONS)
        if not converged and self.is_narrow is None:
            self.is_narrow = breadth(self.rows) <= WIDEST_TO_FACTOR
        if not converged and not self.is_narrow:
            guess, converged = self._iterate(given, guess, PATIENT_ITERATIONS)
        if converged:
            return guess
        self._factor()
        return self.solve(given)

    def _iterate(self, given: Array, guess: Array | None, most: int) -> tuple[Array, bool]:
        from scipy.sparse.linalg import LinearOperator, bicgstab

        def apply(x: Array) -> Array:
            return np.asarray(x - self.discount * expect(self.rows, x))

        shape, scale = (len(given), len(given)), abs(given).max()
        helper = LinearOperator(shape, self.factors.solve, dtype=float) if self.factors else None
        # A start with no pattern avoids the breakdowns that a sparse right side would cause.
        start = np.sin(np.arange(len(given))) * 1e-3 if guess is None else guess / scale
        with np.errstate(all="ignore"):
            x, _ = bicgstab(
                LinearOperator(shape, apply, dtype=float), given / scale, start,
                rtol=ACCURACY, maxiter=most, M=helper,
                callback=lambda _: progress.report("solving a linear system"),
            )  # fmt: skip
            residual = abs(given / scale - apply(x)).max()
        if not residual < 1e3:
            return start * scale, False
        return x * scale, bool(residual <= min(1e-4, 100 * ACCURACY * max(1, abs(x).max())))

    def _factor(self) -> None:
        from scipy.sparse import eye_array
        from scipy.sparse.linalg import splu

        progress.report("factoring a linear system")
        count = len(self.rows)
        matrix = (eye_array(count) - self.discount * self.rows.matrix(count)).tocsc()
        has_hubs = max(np.diff(matrix.indptr).max(), self.rows.lengths.max()) > hub_degree(count)
        try:
            # The diagonal dominates, so no pivoting need spoil the order that keeps fill low.
            self.factors = splu(
                matrix, permc_spec="COLAMD" if has_hubs else "MMD_AT_PLUS_A",
                diag_pivot_thresh=0, options={"SymmetricMode": True},
            )  # fmt: skip
        except RuntimeError:
            raise Singular from None
        self.factors_are_own = True


def hub_degree(count: int) -> float:
    return 10 * float(np.sqrt(count))


def breadth(rows: Rows) -> int:
    """About how many states it takes to cut the chain's largest class in two, hubs apart.

    Factoring costs roughly the cube of this.
    """
    component = graphs.depth_first(rows)[0]
    inside = component == np.bincount(component).argmax()
    entering = np.bincount(rows.target, minlength=len(rows))
    hubs = np.maximum(entering, rows.lengths) > hub_degree(len(rows))
    ordinary = inside & ~hubs
    seeds = np.flatnonzero(ordinary)[:1]
    depths = [graphs.search(way, seeds, ordinary)[0] for way in (rows, graphs.reverse(rows))]
    widest = max(np.bincount(depth[depth >= 0], minlength=1).max() for depth in depths)
    return int(widest + np.count_nonzero(hubs & inside))
