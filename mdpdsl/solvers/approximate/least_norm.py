"""Solve A w = b for the w of least norm, with a bound on each weight.

Beside the weights comes the number of directions in which they could move, and still solve it.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mdpdsl.model.arithmetic import EPSILON, Array, Doubles, Mask, Objects, objects
from mdpdsl.model.bounded import Bounded
from mdpdsl.model.features import FeatureMatrix
from mdpdsl.runtime.errors import MdpError
from mdpdsl.solvers.numerics.goal import Uncertain

IDLE = 1e-10
"""A change of this share is only rounding."""


class Dependence(NamedTuple):
    """The directions in which weights can move, and change no value."""

    basis: Doubles
    """Orthonormal columns."""
    error: float


def dependence(features: FeatureMatrix, counts: Mask, is_relative: bool) -> Dependence:
    """Over the states that count. With `is_relative`, a constant added to all is no change."""
    matrix = features.columns.matrix(features.height).T.tocsr()[np.flatnonzero(counts)]
    gram = (matrix.T @ matrix).toarray()
    unit = 1 / np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1))
    if is_relative:
        totals = np.asarray(matrix.sum(axis=0)).ravel()
        gram = gram - np.outer(totals, totals) / matrix.shape[0]
    sizes, vectors = np.linalg.eigh(np.outer(unit, unit) * gram)
    is_idle = sizes < IDLE
    for number in np.flatnonzero(is_idle):
        change = matrix @ (unit * vectors[:, number])
        is_idle[number] = np.linalg.norm(change - change.mean() * is_relative) < IDLE
    free = (unit * vectors[:, is_idle].T).T
    error = EPSILON * len(sizes) / sizes[~is_idle].min(initial=1) * unit.max() / unit.min()
    return Dependence(np.linalg.qr(free)[0], abs(error))


def in_fractions(A: Objects, b: Objects) -> tuple[Bounded, int]:
    """It is Aᵀy, for any y with A Aᵀ y = b."""
    from flint import fmpq_mat

    from mdpdsl.model.rationals import to_flint, to_fraction

    def matrix(table: Any) -> Any:
        return fmpq_mat([list(map(to_flint, row)) for row in table])

    left, y = matrix(A), fmpq_mat(len(b), 1)
    square = (left * left.transpose()).tolist()
    reduced, rank = matrix([[*row, x] for row, x in zip(square, b, strict=True)]).rref()
    for *row, x in reduced.tolist()[:rank]:
        if not any(row):
            raise MdpError("TD has no fixed point here: its equations contradict each other")
        y[next(place for place, entry in enumerate(row) if entry), 0] = x
    weights = objects(map(to_fraction, (left.transpose() * y).entries()))
    return Bounded.exactly(weights), len(b) - rank


def in_doubles(
    A: Bounded,
    b: Doubles,
    scale: Doubles,
    residual: Callable[[Array], Array],
    dependent: Callable[[], Dependence],
) -> tuple[Bounded, int]:
    """`scale` is the size of each feature. `residual` bounds b − A w for the true A and b.

    Raises `Uncertain` if the features are nearly dependent, but not quite.
    """
    unit, count = 1 / np.where(scale > 0, scale, 1), len(scale)
    matrix, errors = (np.outer(unit, unit) * part for part in A)
    errors = errors + 4 * count * EPSILON * abs(matrix)
    left, sizes, right = np.linalg.svd(matrix)
    rank = int(np.count_nonzero(sizes > 2 * np.linalg.norm(errors)))
    free = dependent() if rank < count else None
    if free and free.basis.shape[1] != count - rank:
        raise Uncertain(reason="some features nearly depend on others, or are almost never met")
    inverse = right[:rank].T / sizes[:rank] @ left[:, :rank].T
    scaled = inverse @ (unit * b)
    slack = unit * residual(unit * scaled) * (scale > 0)
    # The error of the inverse at most doubles that of the first order, as the rank was chosen.
    bounds = abs(inverse) @ slack
    bounds = bounds + 2 * abs(inverse) @ errors.sum(axis=1) * np.linalg.norm(bounds)
    weights, bounds = unit * scaled, unit * bounds
    if free:
        projection = np.identity(count) - free.basis @ free.basis.T
        bounds = abs(projection) @ bounds + free.error * np.linalg.norm(weights)
        weights = projection @ weights
    return Bounded(weights, bounds + EPSILON * abs(weights)), count - rank
