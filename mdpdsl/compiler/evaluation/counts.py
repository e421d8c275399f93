"""The probabilities of the binomial and Poisson distributions."""

from fractions import Fraction
from math import comb, sqrt

import numpy as np

from mdpdsl.compiler.evaluation import values
from mdpdsl.compiler.evaluation.builtins import refuse_if_exact
from mdpdsl.compiler.evaluation.values import Value
from mdpdsl.model.arithmetic import EPSILON, TINY, Arithmetic, Array, objects, to_float
from mdpdsl.runtime import limits
from mdpdsl.runtime.errors import MdpError

Counts = tuple[int, Array]
"""The least value, and the probabilities from there up."""

MAX_EXACT_TRIALS = 2000


def binomial(trials: Value, chance: Value, arithmetic: Arithmetic) -> Counts:
    n = values.whole(trials)
    if n < 0:
        raise MdpError(f"binomial needs 0 or more trials, not {n}")
    _limit(n + 1)
    if chance in (0, 1):
        return int(n * chance), _in(arithmetic, np.ones(1))
    if arithmetic is Arithmetic.FLOAT:
        k = np.arange(n)
        odds = to_float(min(Fraction(chance) / (1 - Fraction(chance)), Fraction(1 / TINY)))
        return 0, np.maximum(_from_ratios((n - k) / (k + 1) * odds), TINY)
    if n > MAX_EXACT_TRIALS:
        raise MdpError(f"an exact binomial takes at most {MAX_EXACT_TRIALS:,} trials, not {n:,}")
    p = Fraction(chance) if isinstance(chance, float) else chance
    return 0, objects(comb(n, k) * p**k * (1 - p) ** (n - k) for k in range(n + 1))


def poisson(mean: Value, arithmetic: Arithmetic) -> Counts:
    refuse_if_exact("poisson", arithmetic)
    if values.number(mean) < 0:
        raise MdpError(f"the mean of poisson cannot be negative, and is {values.shown(mean)}")
    if mean == 0:
        return 0, _in(arithmetic, np.ones(1))
    rate = to_float(min(mean, 10**100))
    reach = 10 * sqrt(rate) + 30  # Far beyond the cut below.
    _limit(min(rate, reach) + reach)
    least = max(0, int(rate - reach))
    probabilities = _from_ratios(rate / np.arange(least + 1, int(rate + reach)))
    up_to, from_on = np.cumsum(probabilities), np.cumsum(probabilities[::-1])[::-1]
    low = int(np.argmax(up_to >= EPSILON / 4))
    high = max(1, int(np.flatnonzero(from_on >= EPSILON / 4)[-1]))
    probabilities[low], probabilities[high] = up_to[low], from_on[high]
    return least + low, _in(arithmetic, np.maximum(probabilities[low : high + 1], TINY))


def _from_ratios(ratios: Array) -> Array:
    """From falling ratios p(k + 1) / p(k), multiplied outwards from the mode: nothing overflows."""
    mode = int(np.count_nonzero(ratios > 1))
    below = np.cumprod(1 / ratios[:mode][::-1])[::-1]
    weights = np.concatenate([below, [1], np.cumprod(ratios[mode:])])
    return np.asarray(weights / weights.sum())


def _in(arithmetic: Arithmetic, probabilities: Array) -> Array:
    if arithmetic is Arithmetic.FLOAT:
        return probabilities
    exact = objects(map(Fraction, probabilities.tolist()))
    return np.asarray(exact / exact.sum())


def _limit(outcomes: float) -> None:
    if outcomes > limits.OUTCOMES_OF_A_DRAW:
        raise MdpError(
            f"this draw has more than {limits.OUTCOMES_OF_A_DRAW:,} values",
            hint="count in larger units",
        )
