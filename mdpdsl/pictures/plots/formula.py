"""The values against the one symbol, with the breakpoints marked."""

from fractions import Fraction
from itertools import pairwise
from math import ceil, inf, nan
from typing import Any

import numpy as np

from mdpdsl.pictures.scene.style import GREY, INK, Axes, plain, plot_states
from mdpdsl.report.algebra import decimal, exactly
from mdpdsl.report.document import Options
from mdpdsl.report.intervals import digits_apart, is_short
from mdpdsl.report.selection import chosen_states
from mdpdsl.report.views.formula.text import subject
from mdpdsl.runtime.errors import MdpError
from mdpdsl.runtime.options import Option
from mdpdsl.symbolic.closed_form import Formula
from mdpdsl.symbolic.pieces import Piece, Reason
from mdpdsl.symbolic.ratios import Exact, value_at
from mdpdsl.symbolic.roots import Real

POINTS = 200
CLEAR_OF_A_POLE = 0.08
"""Values within this share of the range from a pole do not set the scale."""
ROOM_FOR_A_LABEL = 0.06
"""As a share of the width of the axes."""


def draw(result: Formula, axes: Axes, options: Options) -> None:
    if len(result.symbols) != 1:
        raise MdpError(
            f"a formula is plotted against one symbol, and this has {len(result.symbols)}",
            hint=f"name one with {Option.SYMBOLS}, or use `sweep`",
        )
    model, (name,) = result.model, result.symbols
    live = np.flatnonzero([bool(taken) for taken in result.pieces[0].stages[0].rule])
    live = np.intersect1d(live, chosen_states(model, options))
    if not len(live):
        raise MdpError("none of these states has a formula to plot")
    result = result.merged(lambda piece: (piece.stages[0].values[s] for s in live.tolist()))
    low, high = _window(result)
    samples = [(x, piece) for piece in result.pieces for x in _samples(piece, low, high)]
    xs = np.array([x for x, _ in samples])

    def curve(state: int) -> tuple[np.ndarray, list[float]]:
        return xs, [_height(piece.stages[0].values[state], name, x) for x, piece in samples]

    curves = np.array([line.get_ydata() for line in plot_states(axes, model.states, live, curve)])
    _keep_poles_off_the_scale(result, axes, xs, curves, high - low)
    labels_height = _mark_breakpoints(result, axes, low, high)
    axes.set_title(plain(subject(result)), y=1, pad=8 + labels_height)
    what = ("optimal " if result.is_optimum else "") + model.value_word
    axes.set(xlim=(low, high), xlabel=plain(name), ylabel=what)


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


def _height(formula: Exact, name: str, x: float) -> float:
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


def _mark_breakpoints(result: Formula, axes: Axes, low: float, high: float) -> float:
    """A dashed line for each, and a label above the axes. Returns the labels' height in points."""
    points = [a.high for a, b in pairwise(result.pieces) if a.high == b.low]
    if not points:
        return 0
    for point in points:
        axes.axvline(float(point), color=INK, linewidth=0.9, dashes=(5, 3))
    # Of more than have room, only some are labelled.
    every = ceil(len(points) * ROOM_FOR_A_LABEL)
    names, points = _names(points)[::every], points[::every]
    shares = (np.array(points, float) - low) / (high - low)
    is_upright = bool((np.diff(shares) > 3 * ROOM_FOR_A_LABEL).all())
    look: dict[str, Any] = {"ha": "center", "va": "bottom"}
    if not is_upright:
        # Turned on end, a minus sign would look like one more dash of its line.
        look |= {"rotation": 45, "rotation_mode": "anchor", "ha": "left", "va": "center"}
    leader = {"arrowstyle": "-", "linewidth": 0.6, "color": GREY, "shrinkA": 3, "shrinkB": 0}
    leader |= {"relpos": (0.5 * is_upright, 0), "patchA": None}
    for point, name, place in zip(points, names, _spread(shares, ROOM_FOR_A_LABEL), strict=True):
        axes.annotate(
            name,
            (float(point), 1),
            (place, 18),
            xycoords=("data", "axes fraction"),
            textcoords=("axes fraction", "offset points"),
            arrowprops=leader,
            **look,
        )
    return 18 + (10 if is_upright else 5 * max(map(len, names)))


def _names(points: list[Real]) -> list[str]:
    """Exact where that is short, and otherwise in enough digits to tell them apart."""
    digits = digits_apart(points, 4)
    return [
        exactly(point).text if is_short(point) else decimal(point, digits)[1].text
        for point in points
    ]


def _spread(places: np.ndarray, room: float) -> np.ndarray:
    """Move rising places in 0..1 until they are `room` apart, by pushing both ways equally."""
    steps = room * np.arange(len(places))
    slack = places - steps
    middle = (np.maximum.accumulate(slack) + np.minimum.accumulate(slack[::-1])[::-1]) / 2
    return np.asarray(steps + np.clip(middle, 0, 1 - steps[-1]))
