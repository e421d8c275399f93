"""Measure how hard a layout is to read."""

from math import log

import numpy as np

from mdpdsl.model.arithmetic import Array
from mdpdsl.pictures.drawing.layout.nodes import Layout
from mdpdsl.pictures.drawing.scene import Curve

SLIDE_WIDTH, SLIDE_SHAPE = 720.0, 1.5


def sampled(curve: Curve, count: int) -> Array:
    """So many points along each cubic piece."""
    t, p = (np.arange(count) + 0.5) / count, np.array(curve.points)[:, None]
    a, b, c, d = p[:-1:3], p[1::3], p[2::3], p[3::3]
    return np.ravel((1 - t) ** 3 * a + 3 * t * (1 - t) * ((1 - t) * b + t * c) + t**3 * d)


def crossings(layout: Layout) -> int:
    """Two segments cross if the ends of each lie on both sides of the other."""
    lines = [sampled(curve, 8) for curve in layout.curves]
    starts = np.concatenate([line[:-1] for line in lines])
    steps = np.concatenate([np.diff(line) for line in lines])
    to_start = starts - starts[:, None]
    turn = steps[:, None].conj()
    straddles = (turn * to_start).imag * (turn * (to_start + steps)).imag < -1e-6
    return int((straddles & straddles.T).sum()) // 2


def untidiness(layout: Layout) -> float:
    """A crossing is about as bad as having to shrink the picture by a fifth to fit a slide."""
    points = np.concatenate([sampled(curve, 4) for curve in layout.curves])
    points = np.append(points, list(layout.places.values()))
    width = max(SLIDE_WIDTH, np.ptp(points.real), np.ptp(points.imag) * SLIDE_SHAPE)
    return crossings(layout) + 5 * log(width)


def overlap(centres: Array, sizes: Array, other_centres: Array, other_sizes: Array) -> Array:
    """Whether each box of the first kind meets each of the other."""
    apart, reach = centres[:, None] - other_centres, (sizes[:, None] + other_sizes) / 2
    return np.asarray((abs(apart.real) < reach.real) & (abs(apart.imag) < reach.imag))
