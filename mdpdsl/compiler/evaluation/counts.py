"""The probabilities of the distributions over counts."""

from collections.abc import Callable
from fractions import Fraction
from math import comb, log, sqrt

import numpy as np

from mdpdsl.compiler.evaluation import values
from mdpdsl.compiler.evaluation.builtins import refuse_if_exact
from mdpdsl.compiler.evaluation.values import Value
from mdpdsl.model.arithmetic import TAIL, TINY, Arithmetic, Array, objects, to_float
from mdpdsl.runtime import limits
from mdpdsl.runtime.errors import MdpError

Counts = tuple[int, Array]
"""The least value, and the probabilities from there up."""

MAX_EXACT_TRIALS = 2000
UNBOUNDED = ("poisson", "geometric", "negative_binomial")
"""These take a `tail`: the probability that is left beyond the values that they list."""


def binomial(trials: Value, chance: Value, arithmetic: Arithmetic) -> Counts:
    n = values.whole(trials)
    if n < 0:
        raise MdpError(f"binomial needs 0 or more trials, not {n}")
    require_few(n + 1)
    if chance in (0, 1):
        return int(n * chance), converted(arithmetic, np.ones(1))
    if arithmetic is Arithmetic.FLOAT:
        k = np.arange(n)
        odds = to_float(min(Fraction(chance) / (1 - Fraction(chance)), Fraction(1 / TINY)))
        return 0, np.maximum(_from_ratios((n - k) / (k + 1) * odds), TINY)
    if n > MAX_EXACT_TRIALS:
        raise MdpError(f"an exact binomial takes at most {MAX_EXACT_TRIALS:,} trials, not {n:,}")
    p = Fraction(chance) if isinstance(chance, float) else chance
    return 0, objects(comb(n, k) * p**k * (1 - p) ** (n - k) for k in range(n + 1))


def poisson(mean: Value, arithmetic: Arithmetic, tail: float) -> Counts:
    refuse_if_exact("poisson", arithmetic)
    if values.number(mean) < 0:
        raise MdpError(f"the mean of poisson cannot be negative, and is {values.shown(mean)}")
    if mean == 0:
        return 0, converted(arithmetic, np.ones(1))
    rate = to_float(min(mean, 10**100))
    reach = (10 * sqrt(rate) + 30) * _stretch(tail)  # Far beyond the cut below.
    require_few(min(rate, reach) + reach)
    least = max(0, int(rate - reach))
    probabilities = _from_ratios(rate / np.arange(least + 1, int(rate + reach)))
    return _without_tails(least, probabilities, arithmetic, tail)


def geometric(chance: Value, arithmetic: Arithmetic, tail: float) -> Counts:
    least, probabilities = negative_binomial(1, chance, arithmetic, tail, "geometric")
    return least + 1, probabilities


def negative_binomial(
    successes: Value,
    chance: Value,
    arithmetic: Arithmetic,
    tail: float,
    name: str = "negative_binomial",
) -> Counts:
    refuse_if_exact(name, arithmetic)
    if values.number(successes) <= 0:
        raise MdpError(
            f"{name} needs a positive number of successes, not {values.shown(successes)}"
        )
    if values.number(chance) == 0:
        raise MdpError(f"{name} never ends, since its probability of success is 0")
    if chance == 1:
        return 0, converted(arithmetic, np.ones(1))
    n, p, q = to_float(min(successes, 10**100)), to_float(chance), to_float(1 - Fraction(chance))
    reach = (n * q + (10 * sqrt(n * q) + 60) * _stretch(tail)) / p  # Far beyond the cut.
    require_few(reach)
    k = np.arange(int(reach))
    return _without_tails(0, _from_ratios((k + n) / (k + 1) * q), arithmetic, tail)


def hypergeometric(good: Value, bad: Value, drawn: Value, arithmetic: Arithmetic) -> Counts:
    good, bad, n = map(values.whole, (good, bad, drawn))
    if min(good, bad, n) < 0 or n > good + bad:
        hint = "it is hypergeometric(good, bad, drawn), and none of them is negative"
        raise MdpError(f"{n} cannot be drawn from {good} good and {bad} bad ones", hint=hint)
    possible = range(max(0, n - bad), min(good, n) + 1)
    require_few(possible.stop - possible.start)
    if arithmetic is Arithmetic.FLOAT:
        ratios = [(good - k) * (n - k) / ((k + 1) * (bad - n + k + 1)) for k in possible[:-1]]
        return possible.start, np.maximum(_from_ratios(np.array(ratios)), TINY)
    if n > MAX_EXACT_TRIALS:
        raise MdpError(f"an exact draw takes at most {MAX_EXACT_TRIALS:,} items, not {n:,}")
    ways = objects(Fraction(comb(good, k) * comb(bad, n - k)) for k in possible)
    return possible.start, ways / ways.sum()


DISTRIBUTIONS: dict[str, Callable[..., Counts]] = {
    each.__name__: each
    for each in (binomial, poisson, geometric, negative_binomial, hypergeometric)
}
BY_CHANCE = ("binomial", "geometric", "negative_binomial")
"""Their last argument is a probability."""


def _stretch(tail: float) -> float:
    """How many times as far as usual one must go, at most, to leave so small a tail."""
    return log(tail) / log(TAIL)


def _without_tails(least: int, probabilities: Array, arithmetic: Arithmetic, tail: float) -> Counts:
    """Each tail goes to the nearest value that is kept."""
    up_to, from_on = np.cumsum(probabilities), np.cumsum(probabilities[::-1])[::-1]
    low = int(np.argmax(up_to >= tail))
    high = max(1, int(np.flatnonzero(from_on >= tail)[-1]))
    probabilities[low], probabilities[high] = up_to[low], from_on[high]
    return least + low, converted(arithmetic, np.maximum(probabilities[low : high + 1], TINY))


def _from_ratios(ratios: Array) -> Array:
    """From falling ratios p(k + 1) / p(k), multiplied outwards from the mode: nothing overflows."""
    mode = int(np.count_nonzero(ratios > 1))
    below = np.cumprod(1 / ratios[:mode][::-1])[::-1]
    weights = np.concatenate([below, [1], np.cumprod(ratios[mode:])])
    return np.asarray(weights / weights.sum())


def converted(arithmetic: Arithmetic, probabilities: Array) -> Array:
    if arithmetic is Arithmetic.FLOAT:
        return probabilities
    exact = objects(map(Fraction, probabilities.tolist()))
    return np.asarray(exact / exact.sum())


def require_few(outcomes: float) -> None:
    if outcomes > limits.OUTCOMES_OF_A_DRAW:
        raise MdpError(
            f"this draw has more than {limits.OUTCOMES_OF_A_DRAW:,} values",
            hint="count in larger units",
        )
