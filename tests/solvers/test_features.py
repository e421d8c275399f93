"""Each feature of the solvers, against a hand calculation or a textbook's formula."""

import math
from fractions import Fraction

import numpy as np
import pytest

from mdpdsl import MdpError, evaluate, example, parse, solve


def test_occupancies_are_the_duals_of_the_linear_program():
    """x(high) = 1 + 0.9 (0.8 x(high) + x(low)) and x(low) = 0.9 · 0.2 x(high)."""
    result = solve(example("recycling_robot"), "lp", exact=True)
    assert result.method == "lp"
    assert list(result.occupancy) == [Fraction(500, 59), 0, 0, 0, Fraction(90, 59)]


def test_policies_from_python():
    model = example("inventory")

    def rule(state):
        return f"order({20 - state.stock if state.stock < 5 else 0})"

    named = evaluate(model, "reorder_at_5")
    for policy in (
        rule,
        {model.states[s]: rule(model.states.at(s)) for s in range(21)},
        named.policy,
    ):
        assert evaluate(model, policy).values == pytest.approx(named.values, rel=1e-12)
    mixed = {"high": "search", "low": {"recharge": 0.75, "wait": 0.25}}
    assert evaluate(example("recycling_robot"), mixed, exact=True).value("high") == Fraction(
        3190, 191
    )
    for wrong in (
        {"high": "search"},
        {**mixed, "low": {"wait": 0.5}},
        {**mixed, "high": "fly"},
        3,
        None,
    ):
        with pytest.raises(MdpError):
            evaluate(example("recycling_robot"), wrong)


def test_where_the_policy_never_ends_the_result_says_so():
    model = example("corner_grid")
    result = evaluate(model, "north")
    assert list(np.flatnonzero(~result.endless)) == [0, 4, 8, 12, 15]
    assert "never end from 11 states" in result.render()
    assert not solve(example("gambler")).endless.any()


def test_a_loop_that_breaks_even_is_harmless_only_beside_a_better_way_out():
    text = "discount 1\nterminal t\na --> b reward 1\nb --> a reward -1\na --out--> t reward {}"
    assert list(solve(parse(text.format(5))).values) == [5, 4, 0]
    with pytest.raises(MdpError, match="no limit"):
        solve(parse(text.format(0)))


def test_rewards_that_cancel_exactly_make_a_free_loop():
    model = parse(
        "discount 1\na --> a prob 0.1 reward 0.9 | a prob 0.3 reward -0.3 | a prob 0.6 reward 0"
    )
    assert solve(model).value("a") == 0


def test_a_long_walk_is_refined_beyond_double_precision():
    """A fair walk from k, on 0..n, ends after k (n − k) steps."""
    model = parse("""
        discount 1
        var k in 0..20000
        terminal when k == 0 or k == 20000
        action step:
            k' ~ {k - 1: 1/2, k + 1: 1/2}
            cost 1
    """)
    result, k = solve(model), np.arange(20001)
    assert abs(result.values - k * (20000 - k)).max() <= result.error_bound <= 1e-9 * 1e8
    assert "exact" not in result.method


def test_an_unreachable_tolerance_fails_with_the_bound_reached():
    model = parse("discount 0.9\na --l--> a reward 1\na --r--> a")
    with pytest.raises(MdpError, match=r"best error bound reached is \d"):
        solve(model, temperature=1, tolerance=3e-16)


@pytest.mark.parametrize("method", ["auto", "vi", "pi"])
@pytest.mark.parametrize(("word", "sign"), [("reward", 1), ("cost", -1)])
def test_soft_values(method, word, sign):
    text = f"a --l--> a {word} 1\na --r--> a {word} 0"
    step = sign * 0.5 * math.log(math.exp(sign * 2) + 1)
    result = solve(parse(text, discount=0.9), method, temperature=0.5)
    assert abs(result.value("a") - 10 * step) <= result.error_bound + 1e-14
    assert result.policy["a"]["l"] == pytest.approx(1 / (1 + math.exp(-2 * sign)))
    assert solve(parse(text, horizon=3), method, temperature=0.5).value("a") == pytest.approx(
        3 * step
    )


WEAR = """
start s
s --fast--> s reward 3 measure wear = 2
s --slow--> s reward 1
constraint wear <= {}
"""


@pytest.mark.parametrize(
    ("criterion", "bound", "value"), [("horizon 4", 3, 7), ("average", 0.5, 1.5)]
)
def test_constraints_under_other_criteria(criterion, bound, value):
    """Each unit of wear buys one of reward."""
    result = solve(parse(WEAR.format(bound) + criterion))
    assert result.start_value == pytest.approx(value)
    assert result.measures == pytest.approx({"wear": bound})
    assert result.shadow_prices == pytest.approx({"wear": 1})


def test_a_constraint_can_bound_a_gaining_loop():
    text = "discount 1\nstart s\nterminal t\ns --play--> s reward 2 measure n = 1\ns --quit--> t\n"
    result = solve(parse(text + "constraint n <= 3"))
    assert result.start_value == pytest.approx(6)
    assert result.policy["s"] == pytest.approx({"play": 3 / 4, "quit": 1 / 4})


def test_shadow_prices_of_costs_and_lower_bounds():
    text = (
        "discount 0.5\ns --good--> s cost 3 measure q = 1\ns --poor--> s cost 1\nconstraint q >= 1"
    )
    result = solve(parse(text))
    assert (result.start_value, result.shadow_prices["q"]) == pytest.approx((4, 2))


@pytest.mark.parametrize("way", [{"method": "vi"}, {"method": "pi"}, {"temperature": 1}])
def test_what_cannot_honour_a_constraint_refuses(way):
    with pytest.raises(MdpError, match="cannot honour"):
        solve(example("maintenance"), **way)


def test_an_endless_measure_is_infinite():
    assert solve(parse("discount 1\na --> a measure n = 1")).measures == {"n": np.inf}


def test_the_admission_queue_matches_the_birth_and_death_formula():
    def gain(threshold):
        shares = [Fraction(9, 11) ** k for k in range(threshold + 1)]
        earned = (s * (Fraction(27, 5) * (k < threshold) - k) for k, s in enumerate(shares))
        return sum(earned) / sum(shares)

    assert solve(example("admission_queue"), exact=True).start_value == max(map(gain, range(11)))
