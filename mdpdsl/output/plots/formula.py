"""The values against the one symbol, with the breakpoints marked."""

from fractions import Fraction
from itertools import pairwise
from math import inf, nan

import numpy as np

from mdpdsl.arithmetic import Number
from mdpdsl.errors import MdpError
from mdpdsl.output.plots.style import GREY, Axes, plain
from mdpdsl.output.plots.trace import plot_states
from mdpdsl.symbolic.closed_form import Formula
from mdpdsl.symbolic.pieces import Piece, Reason
from mdpdsl.symbolic.ratios import value_at

POINTS = 200
CLEAR_OF_A_POLE = 0.08
"""Values within this share of the range from a pole do not set the scale."""
ROOM_FOR_A_LABEL = 0.025


def draw(result: Formula, axes: Axes) -> Axes:
    if len(result.symbols) != 1:
        raise MdpError(
            f"a formula is plotted against one symbol, and this has {len(result.symbols)}",
            hint="name one with --symbols, or use `sweep`",
        )
    model, (name,) = result.model, result.symbols
    low, high = _window(result)
    samples = [(x, piece) for piece in result.pieces for x in _samples(piece, low, high)]
    xs = np.array([x for x, _ in samples])
    curves = []

    def curve(state: int) -> tuple[np.ndarray, list[float]]:
        curves.append([_height(piece.stages[0].values[state], name, x) for x, piece in samples])
        return xs, curves[-1]

    plot_states(axes, model, curve)
    _keep_poles_off_the_scale(result, axes, xs, np.array(curves), high - low)
    _mark_breakpoints(result, axes, high - low)
    what = "gain" if model.criterion.kind == "average" else "cost" if model.minimise else "value"
    axes.set(xlim=(low, high), xlabel=plain(name), ylabel="optimal " * result.is_optimum + what)
    return axes


def _window(result: Formula) -> tuple[float, float]:
    """An endless range is cut a little beyond its last breakpoint."""
    ends = [float(end) for piece in result.pieces for end in (piece.low, piece.high)]
    finite = [end for end in ends if abs(end) < inf] or [0.0]
    margin = (finite[-1] - finite[0]) / 4 or max(1, abs(finite[0]))
    return finite[0] - margin * (ends[0] == -inf), finite[-1] + margin * (ends[-1] == inf)


def _samples(piece: Piece, low: float, high: float) -> list[float]:
    """The gap after the last lifts the pen, as values may jump between pieces."""
    first, last = max(low, float(piece.low)), min(high, float(piece.high))
    count = 10 + int(POINTS * (last - first) / ((high - low) or 1))
    return [*np.linspace(first, last, count).tolist(), nan]


def _height(formula: Number, name: str, x: float) -> float:
    """In fractions, since the terms of a long formula cancel."""
    try:
        return float(value_at(formula, {name: Fraction(x)}))
    except (ValueError, ZeroDivisionError, OverflowError):
        return nan


def _keep_poles_off_the_scale(
    result: Formula, axes: Axes, xs: np.ndarray, curves: np.ndarray, width: float
) -> None:
    poles = [float(gap.low) for gap in result.gaps if gap.reason in (Reason.POLE, Reason.UNDEFINED)]
    is_clear = np.array([all(abs(x - p) > CLEAR_OF_A_POLE * width for p in poles) for x in xs])
    heights = curves[:, is_clear][np.isfinite(curves[:, is_clear])]
    if poles and len(heights) and (spread := np.ptp(heights)):
        axes.set_ylim(heights.min() - spread / 20, heights.max() + spread / 20)


def _mark_breakpoints(result: Formula, axes: Axes, width: float) -> None:
    points = [float(a.high) for a, b in pairwise(result.pieces) if a.high == b.low]
    labelled: list[float] = []
    for point in points:
        axes.axvline(point, color=GREY, linewidth=0.8, linestyle=":")
        if not labelled or point - labelled[-1] > ROOM_FOR_A_LABEL * width:
            labelled.append(point)
    if points:
        top = axes.secondary_xaxis("top")
        names = [f"{point:.4g}".replace("-", "−") for point in labelled]
        top.set_xticks(labelled, names, rotation=90 * (len(points) > 2), fontsize="small")
        top.spines["top"].set_visible(False)
