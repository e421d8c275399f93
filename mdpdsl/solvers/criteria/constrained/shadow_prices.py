"""The range of each shadow price: one number, unless the optimum has a kink at the bound.

At optimal prices, no policy earns more than the optimum once its measures are charged. So each
column cuts off some prices, and the least and greatest that are left solve another master.
"""

import numpy as np

from mdpdsl.model.arithmetic import Array, Number
from mdpdsl.solvers.criteria.constrained.column_generation import Generator, Master, Mixture
from mdpdsl.solvers.criteria.stationary import Unbounded

NARROW = 1e-9


def price_ranges(
    generator: Generator, master: Master, mixture: Mixture, floor: Number
) -> dict[str, tuple[Number, Number, Number]]:
    """By measure: the price, and the least and the most that it can be.

    The optimum lies between `floor` and the mixture's ceiling.
    """
    model, ranges = generator.model, {}
    slacks = zip(master.kept, mixture.vertex.x[len(mixture.columns) :], strict=True)
    kept = [
        k for k, slack in slacks if not (slack and _is_free(generator, mixture, floor, k, slack))
    ]
    master = master._replace(kept=kept, caution=1, fee=mixture.ceiling)
    for name in dict.fromkeys(constraint.measure for constraint in model.constraints):
        is_own = [each.measure == name and k in kept for k, each in enumerate(model.constraints)]
        signs = model.sign * generator.directions * np.array(is_own)
        price = signs @ mixture.prices
        ranges[name] = price, price, price
        if any(is_own):
            low, high = (
                way * _least(generator, master, way * signs, way * price) for way in (1, -1)
            )
            ranges[name] = price, low, high
    return ranges


def _is_free(generator: Generator, mixture: Mixture, floor: Number, k: int, slack: Number) -> bool:
    """Whether the price is proven to be 0, because policies that use up the slack earn less."""
    if generator.model.is_exact:
        return True
    prices = mixture.prices.copy()
    prices[k] = -1000 * abs(mixture.ceiling - floor) / slack
    return bool(generator.at_prices(generator.only(0), prices)[1] < floor)


def _least(generator: Generator, master: Master, signs: Array, near: Number) -> Number:
    """A lower bound on `signs @ prices`. New columns are sought only if it is not yet `near`."""
    narrow = 0 if generator.model.is_exact else NARROW * abs(near)
    try:
        mixture = generator.among_known(master := master._replace(allowance=signs))
        if not (mixture.is_feasible and near - mixture.value <= narrow):
            mixture = generator.best(master)
    except Unbounded:
        return -np.inf
    return mixture.value if mixture.is_feasible else -np.inf
