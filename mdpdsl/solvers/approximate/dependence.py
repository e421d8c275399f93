"""The directions in which weights can move, and change no value."""

from typing import NamedTuple

import numpy as np

from mdpdsl.model.arithmetic import EPSILON, Doubles, Mask
from mdpdsl.model.features import FeatureMatrix

IDLE = 1e-10
"""A change of this share is only rounding."""


class Dependence(NamedTuple):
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
