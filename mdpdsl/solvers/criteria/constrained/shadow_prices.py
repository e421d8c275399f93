"""The range of each shadow price: one number, unless the optimum has a kink at the bound.

At optimal prices, no policy earns more than the optimum once its measures are charged. So each
column cuts off some prices, and the least and greatest that are left solve another master.
"""

from dataclasses import replace
from fractions import Fraction

import numpy as np

from mdpdsl.model.arithmetic import EPSILON, Number, Objects, magnitude
from mdpdsl.model.bounded import Amount
from mdpdsl.solvers.criteria.constrained.column_generation import (
    HUGE,
    ColumnGenerator,
    Master,
    Mixture,
)
from mdpdsl.solvers.criteria.stationary import Unbounded
from mdpdsl.solvers.numerics import tuning
from mdpdsl.solvers.results import Solution


def price_ranges(
    generator: ColumnGenerator, master: Master, mixture: Mixture, floor: Number
) -> dict[str, tuple[Number, Number, Number]]:
    """By measure: the price, and the least and the most that it can be.

    The optimum lies between `floor` and the mixture's upper bound.
    """
    model, ranges = generator.model, {}
    slacks = zip(master.kept, mixture.vertex.x[len(mixture.columns) :], strict=True)
    kept = [
        k for k, slack in slacks if not (slack and _is_free(generator, mixture, floor, k, slack))
    ]
    master = master._replace(kept=kept, caution=1, fee=mixture.upper_bound)
    for name in dict.fromkeys(constraint.measure for constraint in model.constraints):
        is_own = [each.measure == name and k in kept for k, each in enumerate(model.constraints)]
        signs = model.sign * generator.directions * np.array(is_own)
        price = low = high = signs @ mixture.prices
        if any(is_own):
            low = _least(generator, master, signs, price)
            high = -_least(generator, master, -signs, -price)
        ranges[name] = price, low, high
    return ranges


def _is_free(
    generator: ColumnGenerator, mixture: Mixture, floor: Number, k: int, slack: Number
) -> bool:
    """Whether the price is proven to be 0, because policies that use up the slack earn less."""
    if generator.model.is_exact:
        return True
    prices = mixture.prices.copy()
    prices[k] = -1000 * magnitude(mixture.upper_bound - floor) / slack
    return bool(generator.at_prices(generator.only(0), prices)[1] < floor)


def _least(generator: ColumnGenerator, master: Master, signs: Objects, near: Number) -> Number:
    """A lower bound on `signs @ prices`. New columns are sought only if it is not yet `near`."""
    narrow = 0 if generator.model.is_exact else tuning.NARROW * magnitude(near)
    try:
        mixture = generator.among_known(master := master._replace(allowance=signs))
        if not (mixture.is_feasible and near - mixture.value <= narrow):
            mixture = generator.best(master)
    except Unbounded:
        return -np.inf
    return mixture.value if mixture.is_feasible else -np.inf


def with_prices(result: Solution, ranges: dict[str, tuple[Number, Number, Number]]) -> Solution:
    prices, wide = {}, {}
    convert = (lambda number: number + Fraction(0)) if result.model.is_exact else float
    for name, (price, low, high) in ranges.items():
        low, high = (
            end if magnitude(end) < HUGE else np.inf if end > 0 else -np.inf for end in (low, high)
        )
        if high - low > (0 if result.model.is_exact else tuning.WIDE * magnitude(price)):
            price = min(max(low, 0), high)
            wide[name] = convert(low), convert(high)
        value, bound = convert(price), float(max(high - price, price - low))
        bound += 0 if result.model.is_exact else EPSILON * (abs(value) + bound)
        prices[name] = Amount(value, bound)
    return replace(result.with_numbers(shadow_prices=prices), shadow_price_ranges=wide)


def with_rounded_ranges(result: Solution) -> Solution:
    """For a result that was found in fractions, and then rounded."""
    if result.model.is_exact or result.policy_bounds is not None:
        return result
    ranges = {
        name: (price, *result.shadow_price_ranges.get(name, (price, price)))
        for name, price in result.shadow_prices.items()
    }
    is_random = (result.policy.rows.lengths > 1)[result.model.state_of]
    bounds = EPSILON * result.policy.weights * is_random
    rounded = replace(with_prices(result, ranges), policy_bounds=bounds)
    kinks = {name: tuple(map(float, ends)) for name, ends in result.shadow_price_ranges.items()}
    return replace(rounded, shadow_price_ranges=kinks)  # type: ignore[arg-type]
