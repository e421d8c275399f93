"""The continuous distributions: their means, and the probabilities of their rounded values."""

from fractions import Fraction

import numpy as np

from mdpdsl.compiler.evaluation import counts, values
from mdpdsl.compiler.evaluation.builtins import refuse_if_exact
from mdpdsl.compiler.evaluation.levels import Levels, nearest_place
from mdpdsl.compiler.evaluation.values import Value, shown
from mdpdsl.model.arithmetic import TINY, Arithmetic, Doubles, Symbolic
from mdpdsl.model.outcomes import Noise
from mdpdsl.runtime.errors import MdpError

NAMES = ("normal", "beta", "gamma", "lognormal", "exponential")
JUST_BELOW_ONE = 1 - Fraction(1, 2**200)


def _bounded(noise: Noise, name: str, a: Value, b: Value) -> tuple[Value, ...]:
    """Check the arguments, and return those that must not be negative."""
    if noise in (Noise.NORMAL, Noise.LOGNORMAL):
        if not isinstance(b, Symbolic) and b < 0:
            raise MdpError(f"a standard deviation cannot be negative, and this is {shown(b)}")
        return (b,)
    if any(not isinstance(each, Symbolic) and each <= 0 for each in (a, b)):
        if name == "exponential":
            raise MdpError(f"exponential needs a positive mean, not {shown(b)}")
        raise MdpError(f"{name} needs two positive numbers, not {shown(a)} and {shown(b)}")
    return a, b


def mean(
    noise: Noise, name: str, arithmetic: Arithmetic, assumed: set[Symbolic], a: Value, b: Value
) -> Value:
    """Symbols that must not be negative are added to `assumed`."""
    assumed.update(each for each in _bounded(noise, name, a, b) if isinstance(each, Symbolic))
    if noise is Noise.LOGNORMAL:
        refuse_if_exact(name, arithmetic)
        a, b = values.number(a), values.number(b)
    return noise.mean(Fraction(a) if isinstance(a, int) else a, b)


def rounded(
    noise: Noise, name: str, levels: Levels, a: Value, b: Value, arithmetic: Arithmetic
) -> counts.Counts:
    """The nearest level to a draw, with each tail at its end. A table's levels count from 0."""
    refuse_if_exact(f"a rounded {name}", arithmetic)
    _bounded(noise, name, values.number(a), values.number(b))
    # Cut the levels down to those that can happen.
    if b == 0:
        low = high = nearest_place(noise.mean(a, b), levels)
    else:
        low = 0 if noise is Noise.NORMAL else nearest_place(0, levels)
        high = nearest_place(JUST_BELOW_ONE, levels) if noise is Noise.BETA else len(levels) - 1
    counts.require_few(high - low + 1)
    if isinstance(levels, range):
        first = origin = levels[low]
        rises = np.arange(high - low) + 0.5
    else:
        first, origin, rises = low, levels[0], levels.rises[low:high]
    below, above = _tails(noise, a, b, origin, rises)
    # A difference is taken in the tail where its terms are small, so that it keeps its digits.
    below, above = np.r_[0, below, 1], np.r_[1, above, 0]
    chances = np.where(below[1:] < 0.5, np.diff(below), -np.diff(above))
    return first, counts.converted(arithmetic, np.maximum(chances / chances.sum(), TINY))


def _tails(
    noise: Noise, a: Value, b: Value, origin: Value, rises: Doubles
) -> tuple[Doubles, Doubles]:
    """The probabilities below and above each of the points `origin + rises`."""
    from scipy import special

    x = float(origin) + rises
    if noise is Noise.GAMMA:
        return special.gammainc(float(a), x / float(b)), special.gammaincc(float(a), x / float(b))
    if noise is Noise.BETA:
        return special.betainc(float(a), float(b), x), special.betainc(float(b), float(a), 1 - x)
    distance = np.log(x) - float(a) if noise is Noise.LOGNORMAL else float(origin - a) + rises
    return special.ndtr(distance / float(b)), special.ndtr(-distance / float(b))
