"""Constraints, against exact enumeration of the policies and of the pairs that can be mixed."""

import os
import pickle
import random
from fractions import Fraction
from itertools import product
from math import inf

import pytest

from mdpdsl import MdpError, evaluate, example, parse, solve
from mdpdsl.model.arithmetic import as_fraction
from mdpdsl.solvers.numerics import tuning

from .oracle import Toy

SEEDS = range(int(os.environ.get("MDPDSL_SEEDS", 24)))
WEAR = "start s\ns --fast--> s reward 3 measure wear = 2\ns --slow--> s reward 1\n"


def widely_scaled(draw):
    """Rewards from 1e-9 to 1e12, measures from 1e-15 to 1e9, and probabilities down to 1e-15."""
    count = draw.randint(2, 3)

    def amounts(low, high):
        usual = draw.randint(low, high)
        power = lambda: usual if draw.random() < 0.7 else draw.randint(low, high)  # noqa: E731
        return lambda: draw.randint(0, 999) * Fraction(10) ** power() * (draw.random() < 0.85)

    reward, measure = amounts(-9, 9), amounts(-15, 6)

    def action():
        one, other = draw.sample(range(count + 1), 2)
        p = Fraction(draw.randint(1, 9), 10 ** draw.choice([1, 1, 1, 6, 15]))
        return draw.choice([1, 1, -1]) * reward(), measure(), {one: p, other: 1 - p}

    actions = [[action(), action()] for _ in range(count)]
    return Toy([*actions, []], {count: 0}, draw.choice(["reward", "cost"]))


def within(number, bound, truth):
    return abs(Fraction(number) - truth) <= bound


@pytest.mark.parametrize("fractions", ["allowed", "out of reach"])
@pytest.mark.parametrize("seed", SEEDS)
def test_every_bound_holds(seed, fractions, monkeypatch):
    draw = random.Random(seed)
    case, discount = widely_scaled(draw), draw.choice([Fraction(9, 10), Fraction(9999, 10000)])
    points = {}
    for policy in case.policies():
        measure, value = (case.values(policy, discount, part)[0] for part in (1, 0))
        points[measure, case.sign * value] = policy
    least, some = min(points)[0], draw.choice(sorted(points))[0]
    nudge = Fraction(draw.choice([1, -1]), 10 ** draw.choice([3, 10]))
    bound = draw.choice([some, some * (1 + nudge), least * (1 + nudge), *[(least + some) / 2] * 3])
    limit = f"constraint m <= {as_fraction(bound)}"
    model = parse(case.text(f"discount {discount}", "start s0", limit, measures=True))
    if fractions == "out of reach":
        monkeypatch.setattr(tuning, "MAX_TRANSITIONS", 0)
        monkeypatch.setattr(tuning, "CHEAP_TRANSITIONS", 0)
    if bound < least:
        with pytest.raises(MdpError, match="no policy meets"):
            solve(model)
        return
    try:
        result = solve(model)
    except MdpError as error:
        assert fractions == "out of reach"
        assert "could be proven" in error.message
        return
    mixtures = [
        (v + (w - v) * share, share, (m, v), (n, w))
        for (m, v), (n, w) in product(points, points)
        if m <= bound
        for share in [(bound - m) / (n - m) if n > bound else 0]
    ]
    best, share, one, other = max(mixtures)
    assert solve(model, exact=True).start_value == case.sign * best
    assert Fraction(result.measures["m"]) - Fraction(result.measure_bounds["m"]) <= bound
    if result.is_borderline:
        assert fractions == "out of reach"
        assert case.sign * Fraction(result.start_value) + Fraction(result.start_bound) >= best
        assert "can be met only just" in result.render()
        return
    assert within(result.start_value, result.start_bound, case.sign * best)
    loosening = max([0, *((v - best) / (m - bound) for m, v in points if m > bound)])
    tightening = min([inf, *((best - v) / (bound - m) for m, v in points if m < bound)])
    price, error = case.sign * result.shadow_prices["m"], result.shadow_price_bounds["m"]
    assert within(price, error, loosening)
    assert error == inf if tightening == inf else within(price, error, tightening)
    assert loosening == tightening or fractions == "out of reach" or result.shadow_price_ranges
    if 0 < error <= 1e-3 * price and is_unique(points, loosening):
        check_occupancy(result, case, discount, [(1 - share, points[one]), (share, points[other])])


def is_unique(points, price):
    """Whether just two policies are best at this price, and by more than rounding."""
    charged = sorted((v - price * m for m, v in points), reverse=True)
    size = max(abs(v) + price * m for m, v in points)
    return len(charged) == 2 or charged[0] - charged[2] > size / 10**12


def check_occupancy(result, case, discount, mixture):
    """The occupancy of a choice is the total of a measure that counts it."""

    def occupancy(state, action):
        actions = [
            [(0, int((s, a) == (state, action)), law) for a, (_, _, law) in enumerate(each)]
            for s, each in enumerate(case.actions)
        ]
        counting = Toy(actions, case.ends, "reward")
        return sum(weight * counting.values(policy, discount, 1)[0] for weight, policy in mixture)

    for state in range(len(case.actions) - 1):
        visits = [occupancy(state, action) for action in (0, 1)]
        for action, truth in enumerate(visits):
            choice = result.model.choice(state, f"a{action}")
            assert within(result.occupancy[choice], result.occupancy_bounds[choice], truth)
            if sum(visits):
                share = result.policy.weights[choice]
                assert within(share, result.policy_bounds[choice], truth / sum(visits))


@pytest.mark.parametrize("method", ["auto", "lp"])
@pytest.mark.parametrize(
    ("criterion", "bound", "value"),
    [("discount 0.9", 5, 15), ("horizon 4", 3, 7), ("average", 0.5, Fraction(3, 2))],
)
def test_exact_answers(criterion, bound, value, method):
    """Each unit of wear buys one of reward."""
    result = solve(parse(f"{WEAR}{criterion}\nconstraint wear <= {bound}"), method, exact=True)
    numbers = result.start_value, result.measures["wear"], result.shadow_prices["wear"]
    assert numbers == (value, bound, 1)
    assert all(isinstance(number, Fraction) for number in numbers)
    assert criterion == "horizon 4" or result.policy["s"]["fast"] == Fraction(1, 4)
    assert result.method == ("lp" if method == "lp" else "column generation")


@pytest.mark.parametrize(("bound", "ends"), [(0, (1, inf)), (20, (0, 1))])
def test_a_price_at_a_kink_is_a_range(bound, ends):
    result = solve(parse(f"{WEAR}discount 0.9\nconstraint wear <= {bound}"))
    assert result.shadow_price_ranges == {"wear": ends}
    assert result.shadow_prices == {"wear": ends[0]}
    assert f"{ends[0]} to {ends[1]}" in result.render()


def test_a_slack_constraint_and_an_equality_need_no_fractions():
    slack = solve(parse(f"{WEAR}discount 0.9\nconstraint wear <= 30"))
    assert (slack.shadow_prices, slack.shadow_price_bounds) == ({"wear": 0}, {"wear": 0})
    pair = solve(parse(f"{WEAR}discount 0.9\nconstraint wear <= 5\nconstraint wear >= 5"))
    assert pair.shadow_prices == pytest.approx({"wear": 1})
    assert slack.method == pair.method == "column generation"


TWO_SCALES = """
discount 0
start s
s --a--> s reward 4 measure big = 1e12
s --b--> s reward 2 measure small = 1e-14
s --c--> s reward 1
constraint big <= 2.5e11
constraint small <= 5e-15
"""


@pytest.mark.parametrize("method", ["auto", "lp"])
def test_each_constraint_has_its_own_scale(method):
    result = solve(parse(TWO_SCALES), method)
    assert result.policy["s"] == pytest.approx({"a": 1 / 4, "b": 1 / 2, "c": 1 / 4})
    assert result.shadow_prices == pytest.approx({"big": 3e-12, "small": 1e14}, abs=0, rel=1e-9)


def test_a_miss_that_doubles_cannot_see_is_infeasible():
    text = "discount 0.9\ns --> s measure m = 1\nconstraint m <= 10 - 1e-20"
    with pytest.raises(MdpError, match="least m that can be reached is 10\n"):
        solve(parse(text))


def test_a_given_tolerance_is_strict(monkeypatch):
    monkeypatch.setattr(tuning, "MAX_TRANSITIONS", 0)
    with pytest.raises(MdpError, match="tolerance was not met"):
        solve(example("maintenance"), tolerance=3e-16)


def test_evaluate_judges_a_constraint_by_its_own_bound():
    def verdict(bound):
        model = parse(f"{WEAR}discount 0.9\nconstraint wear <= {bound}")
        return evaluate(model, {"s": "fast"}).render()

    assert "(not met)" in verdict("20 - 1e-9")
    assert "(met)" in verdict("20 + 1e-9")
    assert "on the bound" in verdict(20)


@pytest.mark.parametrize("criterion", ["discount 0.9", "horizon 3"])
def test_results_pickle(criterion):
    result = solve(parse(f"{WEAR}{criterion}\nconstraint wear <= 3"), "lp")
    assert pickle.loads(pickle.dumps(result)).render("json", q=True) == result.render(
        "json", q=True
    )
