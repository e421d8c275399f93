"""Interval arithmetic for each operation, while one draw ranges over a whole tail.

It tells which values stop changing with the draw, and how fast the others can grow. Every rule
errs on the safe side, and an operation without a rule may do anything.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from itertools import product
from math import ceil, e, erf, floor, inf, log
from typing import NamedTuple

from mdpdsl.compiler.evaluation import values
from mdpdsl.compiler.evaluation.unbounded import FLAT, LINEAR, Weight
from mdpdsl.compiler.evaluation.values import Value

Growth = Mapping[Weight, float]
"""A size is at most the sum of these weights of the draw, each times its factor."""

ANY_GROWTH: Growth = {Weight(inf, inf): inf}
TANGENT = 1e4
"""The value of the draw at which roots and logarithms are bounded by a line."""
LARGEST_LOG = 745
"""No double has a logarithm of greater size."""


class Bounds(NamedTuple):
    """What is known of a number, or of all the members of a table or a range."""

    low: float = -inf
    high: float = inf
    varies: bool = False
    """Whether it may change with the draw."""
    is_smooth: bool = True
    """Whether it follows one formula of sums, products and powers over the whole tail."""
    growth: Growth = ANY_GROWTH
    length: "Bounds | None" = None
    order: float = 0
    """How many factors that change with the draw a term may have. Each may start out near 0."""
    is_whole: bool = False

    @property
    def largest(self) -> float:
        return max(-self.low, self.high)

    @property
    def smallest(self) -> float:
        return max(self.low, -self.high, 0)

    @property
    def size(self) -> Growth:
        return self.growth if self.varies and self.largest == inf else {FLAT: self.largest}

    @property
    def steepest(self) -> Weight:
        return Weight(*map(max, zip(*self.size, strict=True)))

    @property
    def envelope(self) -> Weight:
        """A smooth amount rises no faster than this, even from where it is nearly 0."""
        degree, rate = self.steepest
        return Weight(max(degree, self.order) if self.order > 1 else degree, rate)


ZERO, ONE = Bounds(0, 0), Bounds(1, 1)


def of_tail(low: float, high: float) -> Bounds:
    """The draw itself."""
    return Bounds(low, high, varies=low < high, growth={LINEAR: 1}, order=1, is_whole=True)


def of_constant(value: Value) -> Bounds:
    if isinstance(value, range | values.Table):
        ends = (value.start, value.stop - 1) if isinstance(value, range) else value.extremes
        low, high = (of_constant(end) for end in ends)
        length = of_constant(len(value))
        return Bounds(low.low, high.high, length=length, is_whole=isinstance(value, range))
    if not values.is_plain_number(value) or abs(value) > 1e300:
        return Bounds()
    is_whole = value % 1 == 0
    return _made(float(value), float(value), (), is_exact=is_whole)._replace(is_whole=is_whole)


def _made(
    low: float, high: float, operands: Sequence[Bounds], growth: Growth = ANY_GROWTH,
    is_smooth: bool = False, is_exact: bool = True,
) -> Bounds:  # fmt: skip
    """The result of an operation. Its ends are moved out, if they may have been rounded."""
    if not (is_exact and low % 1 == 0 and abs(low) < 2**53):
        low = min(low, 1e300) * (1 - 1e-12 if low > 0 else 1 + 1e-12)
    if not (is_exact and high % 1 == 0 and abs(high) < 2**53):
        high = max(high, -1e300) * (1 + 1e-12 if high > 0 else 1 - 1e-12)
    if low == high or not any(each.varies for each in operands):
        return Bounds(low, high)
    is_smooth &= all(each.is_smooth for each in operands)
    return Bounds(low, high, True, is_smooth, growth, order=max(each.order for each in operands))


def _merged(combine: Callable[[float, float], float], *growths: Growth) -> Growth:
    merged: dict[Weight, float] = {}
    for weight, factor in (term for growth in growths for term in growth.items()):
        merged[weight] = combine(merged.get(weight, 0), factor)
    return merged


def _summed(*growths: Growth) -> Growth:
    return _merged(lambda one, other: one + other, *growths)


def _times(one: float, other: float) -> float:
    """An endless interval holds no infinite number, so 0 times its end is 0."""
    return one * other if one and other else 0


def _raised(base: float, exponent: float) -> float:
    try:
        return float(float(base) ** exponent)
    except (OverflowError, ZeroDivisionError):
        return inf


def any_of(*options: Bounds) -> Bounds:
    """One of these. Which it is does not change with the draw."""
    low, high = min(each.low for each in options), max(each.high for each in options)
    varies, is_smooth = any(o.varies for o in options), all(o.is_smooth for o in options)
    growth = _merged(max, *(each.size for each in options))
    return Bounds(low, high, varies, is_smooth, growth, order=max(each.order for each in options))


def chosen(by: Sequence[Bounds], option: Bounds) -> Bounds:
    """Something within the option's bounds, which depends on these others too."""
    if not any(each.varies for each in by):
        return option._replace(length=None)
    return Bounds(option.low, option.high, True, False, option.size)


def member(items: Bounds) -> Bounds:
    return chosen([items], items)


def unknown(*operands: Bounds) -> Bounds:
    return _made(-inf, inf, operands)


def add(a: Bounds, b: Bounds) -> Bounds:
    return _made(a.low + b.low, a.high + b.high, (a, b), _summed(a.size, b.size), True)


def negative(a: Bounds) -> Bounds:
    return a._replace(low=-a.high, high=-a.low)


def multiply(a: Bounds, b: Bounds) -> Bounds:
    corners = [_times(*pair) for pair in product(a[:2], b[:2])]
    terms = [
        {Weight(one.degree + other.degree, one.rate + other.rate): _times(first, second)}
        for (one, first), (other, second) in product(a.size.items(), b.size.items())
    ]
    result = _made(min(corners), max(corners), (a, b), _summed(*terms), True)
    return result._replace(order=a.order + b.order) if result.varies else result


def divide(a: Bounds, b: Bounds) -> Bounds:
    if b.smallest:
        return multiply(a, _made(1 / b.high, 1 / b.low, [b], is_exact=False))
    # A divisor of 0 is an error, so it does not count against the sign.
    most = 1 if b.is_whole else inf
    return multiply(a, _made(0 if b.low >= 0 else -most, most, [b]))


def power(base: Bounds, exponent: Bounds) -> Bounds:
    corners = [_raised(*pair) for pair in product((base.smallest, base.largest), exponent[:2])]
    is_plain = exponent.low == exponent.high and exponent.low >= 0
    is_positive = base.low >= 0 or (is_plain and exponent.low % 2 == 0)
    low, high = min(corners) if is_positive else -max(corners), max(corners)
    if exponent.varies:
        growth = _exponential(base, exponent)
        is_smooth = not base.varies and exponent.largest == inf and growth is not ANY_GROWTH
    else:
        growth, is_smooth = _polynomial(base, exponent), 0 <= exponent.low <= exponent.high < inf
    result = _made(low, high, (base, exponent), growth, is_smooth, is_exact=is_plain)
    if result.varies and not exponent.varies:
        return result._replace(order=_times(base.order, exponent.high))
    return result


def _polynomial(base: Bounds, exponent: Bounds) -> Growth:
    """The growth of a power whose exponent does not change with the draw."""
    if exponent.low < 0 and not base.smallest:
        return ANY_GROWTH
    most, (degree, rate) = max(exponent.high, 0), base.steepest
    factor = _raised(max(sum(base.size.values()), 1), most)
    return _summed(
        {Weight(_times(degree, most), _times(rate, most)): factor},
        {FLAT: _raised(base.smallest, min(exponent.low, 0))},
    )


def _exponential(base: Bounds, exponent: Bounds) -> Growth:
    """The growth of a power whose exponent does, at most in proportion."""
    if max(exponent.steepest.degree - 1, exponent.steepest.rate, *base.steepest) > 0:
        return ANY_GROWTH
    # A positive exponent can make much of a large base, and a negative one of a small base.
    sides = [(base.largest, exponent.high), (_raised(base.smallest, -1), -exponent.low)]
    step = max([1, *(size for size, end in sides if end == inf)])
    limited = [_raised(max(size, 1), max(end, 0)) for size, end in sides if end < inf]
    # A root stays below its tangent, so that 2^sqrt(d) grows hardly faster than a constant.
    terms = [(weight.degree, factor) for weight, factor in exponent.size.items()]
    slope = sum(_times(factor, p * TANGENT ** (p - 1)) for p, factor in terms)
    offset = sum(_times(factor, (1 - p) * TANGENT**p) for p, factor in terms)
    return {Weight(0, _times(slope, log(step))): max([_raised(step, offset + slope), *limited])}


def logarithm(a: Bounds) -> Bounds:
    low, high = (log(end) if end > 0 else -LARGEST_LOG for end in a[:2])
    (degree, rate), factor = a.steepest, sum(a.size.values())
    # A logarithm stays below its tangent too.
    offset = abs(low) + log(1 + factor) + degree * log(TANGENT)
    growth = {FLAT: offset, LINEAR: rate + degree / TANGENT}
    return _made(low, high, [a], growth if max(a.steepest) < inf else ANY_GROWTH, is_exact=False)


def rounding(a: Bounds, down: Callable[[float], int], up: Callable[[float], int]) -> Bounds:
    low, high = (f(end) if abs(end) < inf else end for f, end in ((down, a.low), (up, a.high)))
    return _made(low, high, [a], _summed(a.size, {FLAT: 1}))


def absolute(a: Bounds) -> Bounds:
    if a.low >= 0 or a.high <= 0:
        return a if a.low >= 0 else negative(a)
    return _made(0, a.largest, [a], a.size)


def least(*operands: Bounds) -> Bounds:
    if len(operands) == 1:
        return member(operands[0])
    lowest = min(operands, key=lambda each: (each.high, each.varies))
    rivals = [each for each in operands if each is not lowest and each.low < lowest.high]
    if not rivals:
        return lowest
    either = any_of(lowest, *rivals)
    return _made(either.low, lowest.high, [either], either.size)


def greatest(*operands: Bounds) -> Bounds:
    return negative(least(*map(negative, operands)))


def clipped(value: Bounds, domain: Bounds) -> Bounds:
    """A value beyond its range counts as the end of that range."""
    is_beyond = value.low > domain.high or value.high < domain.low
    return chosen([] if is_beyond else [value], domain)


def remainder(a: Bounds, b: Bounds) -> Bounds:
    return _made(min(b.low, 0), max(b.high, 0), (a, b), b.size)


def combinations(n: Bounds, k: Bounds) -> Bounds:
    most = power(greatest(n, ONE), k) if k.high < inf else power(Bounds(2, 2), n)
    return _made(0, most.high, (n, k), most.size)


def _decided(is_true: bool, is_false: bool, *operands: Bounds) -> Bounds:
    return ONE if is_true else ZERO if is_false else _made(0, 1, operands)


def less(a: Bounds, b: Bounds) -> Bounds:
    return _decided(a.high < b.low, a.low >= b.high, a, b)


def differs(a: Bounds, b: Bounds) -> Bounds:
    are_one_number = a.low == a.high == b.low == b.high and not (a.length or b.length)
    return _decided(a.high < b.low or b.high < a.low, are_one_number, a, b)


def _outside(a: Bounds, items: Bounds) -> Bounds:
    return _decided(a.high < items.low or items.high < a.low, False, a, items)


def select(holds: Bounds, yes: Bounds, no: Bounds) -> Bounds:
    if holds.low == holds.high:
        return yes if holds.low else no
    return chosen([holds], any_of(yes, no))


def _not(holds: Bounds) -> Bounds:
    return select(holds, ZERO, ONE)


def _interval(low: Bounds, high: Bounds) -> Bounds:
    members = chosen([low, high], any_of(low, high))
    length = greatest(add(add(high, negative(low)), ONE), ZERO)
    return members._replace(low=min(low.low, high.high), high=high.high, length=length)


def _table(*items: Bounds) -> Bounds:
    return any_of(*items)._replace(length=of_constant(len(items)))


def place(domain: Sequence[Value], value: Bounds) -> Bounds:
    """Where a value lies in its domain."""
    members, places = of_constant(domain), Bounds(0, len(domain) - 1)
    if isinstance(domain, range):
        kept = least(greatest(value, of_constant(domain.start)), of_constant(domain.stop - 1))
        places = Bounds(*rounding(add(kept, of_constant(-domain.start)), ceil, floor)[:2])
    return chosen([clipped(value, members)], places)


def _lognormal_mean(a: Bounds, b: Bounds) -> Bounds:
    return power(of_constant(e), add(a, multiply(multiply(b, b), of_constant(0.5))))


RULES: dict[str, Callable[..., Bounds]] = {
    "same": lambda a: a,
    "first": lambda a, *others: a,
    "positive": lambda a: a,
    "negative": negative,
    "+": add,
    "-": lambda a, b: add(a, negative(b)),
    "*": multiply,
    "/": divide,
    "//": lambda a, b: rounding(divide(a, b), floor, floor),
    "%": remainder,
    "**": power,
    "sqrt": lambda a: chosen([a], power(a, of_constant(0.5))),
    "exp": lambda a: power(of_constant(e), a),
    "log": logarithm,
    "erf": lambda a: _made(erf(a.low), erf(a.high), [a], is_exact=False),
    "abs": absolute,
    "floor": lambda a: rounding(a, floor, floor),
    "ceil": lambda a: rounding(a, ceil, ceil),
    "round": lambda a: rounding(a, floor, ceil),
    "min": least,
    "max": greatest,
    "clip": clipped,
    "member": lambda *given: chosen(given, given[-1]),
    "comb": combinations,
    "<": less,
    ">": lambda a, b: less(b, a),
    "<=": lambda a, b: _not(less(b, a)),
    ">=": lambda a, b: _not(less(a, b)),
    "!=": differs,
    "==": lambda a, b: _not(differs(a, b)),
    "not in": _outside,
    "in": lambda a, b: _not(_outside(a, b)),
    "truth": lambda a: a if 0 <= a.low == a.high <= 1 else differs(a, ZERO),
    "select": select,
    "pick": lambda place, *options: chosen([place], any_of(*options)),
    "..": _interval,
    "table": _table,
    "keyed": lambda *parts: chosen(parts[::2], _table(*parts[1::2])),
    "mean of normal": lambda mean, deviation: mean,
    "mean of beta": lambda a, b: _made(0, 1, (a, b)),
    "mean of gamma": multiply,
    "mean of lognormal": _lognormal_mean,
    "len": lambda items: items.length or unknown(items),
    "sum": lambda items: reduced("sum", items, items.length or unknown(items)),
}


def reduced(kind: str, term: Bounds, count: Bounds) -> Bounds:
    """A comprehension with at most `count` turns."""
    if kind == "sum":
        term = multiply(any_of(count, ZERO), term)
    elif kind == "prod":
        term = power(any_of(term, ONE), any_of(count, ZERO))
    elif kind in ("any", "all"):
        term = chosen([term], Bounds(0, 1))
    return chosen([count], term)


def of_draw(name: str, given: Sequence[Bounds], farthest: float) -> Bounds:
    """The values of a distribution. An unbounded one is taken to stop at `farthest`."""
    match name:
        case "listed":
            option = any_of(*given[::2])
        case "uniform" | "rounded":
            option = given[0]
        case "continuous":
            return given[0]
        case "binomial" | "hypergeometric":
            option = any_of(ZERO, given[0])._replace(low=0)
        case "poisson" if given[0].high == 0:
            option = ZERO
        case "poisson" | "geometric" | "negative_binomial":
            # Its moments grow no faster than the powers of its mean.
            sizes = [*given[:-1], given[-1] if name == "poisson" else divide(ONE, given[-1])]
            mean = reduce(multiply, [add(absolute(each), ONE) for each in sizes])
            option = multiply(mean, Bounds(0, farthest)) if mean.varies else Bounds(0, farthest)
            return chosen(given, option)._replace(low=int(name == "geometric"), is_whole=True)
        case _:
            option = unknown(*given)
    return chosen(given, option)
