"""On models whose numbers span many powers of ten, each answer is right on its own scale."""

import json
import random
from decimal import Decimal, localcontext
from fractions import Fraction

import numpy as np
import pytest

import mdpdsl
from mdpdsl.report.figures import figure, figures
from mdpdsl.solvers.numerics import tuning
from tests.solvers.oracle import Toy, shares_of
from tests.solvers.test_properties import SEEDS

CRITERIA = ["discount 0.9", "discount 0.999999", "discount 1", "horizon 7"]


def wide(seed, count, reach):
    """Rewards from 1e-9 to 1e12, and probabilities down to 1e-15. The last state ends it all."""
    draw = random.Random(seed)
    signs = draw.choice([[1], [-1], [1, -1]])

    def action(state):
        near = range(max(0, state - reach), min(count, state + reach + 1))
        onward = min(count - 1, state + draw.randint(1, reach))
        rare = Fraction(1, draw.choice([2, 2, 3, 10, 10**4, 10**9, 10**15]))
        # Every action can lead on, so that the total is finite.
        law = {onward: draw.choice([rare, 1 - rare, 1 - rare]) if count < 10 else 1 - rare}
        other = draw.choice(near)
        law[other] = law.get(other, 0) + 1 - law[onward]
        size = draw.randint(1, 9) * Fraction(10) ** draw.choice([-9, -9, -6, -3, 0, 0, 4, 8, 11])
        return draw.choice([0, *signs, *signs]) * size, 0, law

    actions = [[action(s) for _ in range(draw.randint(1, 3))] for s in range(count - 1)]
    end = draw.choice([0, Fraction(1, 10**9), -(10**12)])
    return Toy([*actions, []], {count - 1: end}, draw.choice(["reward", "cost"]))


def assert_printed(text, truth):
    """Each digit is that of the truth, rounded, or the text is an interval that holds it."""
    centre, has_bound, bound = text.partition("±")
    if has_bound:
        assert abs(Fraction(centre or 0) - truth) <= Fraction(bound)
    else:
        unit = Fraction(10) ** Decimal(text).as_tuple().exponent
        assert abs(Fraction(text) - truth) <= (unit / 2 if text != "0" else 0), text


def assert_each_within(numbers, bounds, truth):
    for got, bound, text, wanted in zip(
        numbers.tolist(), bounds.tolist(), figures(numbers, bounds), truth, strict=True
    ):
        assert abs(Fraction(got) - wanted) <= Fraction(bound)
        assert_printed(text, wanted)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("discount", ["0.9", "0.999999", "1"])
def test_small_models_agree_with_enumeration(seed, discount):
    case, rate = wide(seed, 2 + seed % 4, 3), Fraction(discount)
    model = mdpdsl.parse(case.text(f"discount {discount}"))
    truth = case.best(lambda policy: case.values(policy, rate))
    for method in ("auto", "vi", "pi"):
        result = mdpdsl.solve(model, method)
        attained = case.values(shares_of(result.policy, len(truth)), rate)
        for values in (truth, attained):
            assert_each_within(result.values, result.bounds, values)
        for s, actions in enumerate(case.actions):
            assert result.bounds[s] <= 1e-7 * abs(truth[s])
            q = [r + rate * sum(p * truth[t] for t, p in law.items()) for r, _, law in actions]
            assert result.actions(f"s{s}") == [f"a{a}" for a, v in enumerate(q) if v == truth[s]]


@pytest.mark.parametrize("seed", SEEDS[::10])
@pytest.mark.parametrize("criterion", CRITERIA)
def test_large_models_agree_with_fractions(seed, criterion):
    """Given a tolerance, doubles alone decide, and a tie is anything within it."""
    model = mdpdsl.parse(wide(seed + CRITERIA.index(criterion), 520, 2).text(criterion))
    exact, tolerance = mdpdsl.solve(model, exact=True), 1e-9
    default, given = mdpdsl.solve(model), mdpdsl.solve(model, tolerance=tolerance)
    for result in (default, given):
        assert_each_within(result.values, result.bounds, exact.values)
        assert_each_within(*result.backup.q, exact.backup.q.values)
        assert_printed(figure(result.start_value, result.start_bound), exact.start_value)
    assert np.array_equal(default.backup.is_best, exact.backup.is_best)
    assert "exact" not in given.method
    assert np.all(given.backup.is_best >= exact.backup.is_best)
    assert_each_within(
        given.values, given.bounds, mdpdsl.evaluate(model, given.policy, exact=True).values
    )
    assert np.all(given.bounds <= tolerance * given.scale)


def soft_values(case, rate, temperature, steps):
    """Soft value iteration, in 60 digits."""

    def wide_number(number):
        return Decimal(Fraction(number).numerator) / Fraction(number).denominator

    with localcontext(prec=60):
        values = [wide_number(case.sign * case.ends.get(s, 0)) for s in range(len(case.actions))]
        rate, temperature = wide_number(rate), wide_number(temperature)
        for _ in range(steps):
            later = list(values)
            for s, actions in enumerate(case.actions[:-1]):
                q = [
                    wide_number(case.sign * r)
                    + rate * sum(wide_number(p) * later[t] for t, p in law.items())
                    for r, _, law in actions
                ]
                total = sum(max((each - max(q)) / temperature, Decimal(-9999)).exp() for each in q)
                values[s] = max(q) + temperature * total.ln()
        return [case.sign * Fraction(value) for value in values]


@pytest.mark.parametrize("seed", SEEDS[::2])
@pytest.mark.parametrize(("criterion", "steps"), [("discount 1/4", 100), ("horizon 3", 3)])
def test_soft_values(seed, criterion, steps):
    case, temperature = wide(seed, 5, 3), Fraction(1, 2 ** (seed % 3 * 15))
    truth = soft_values(case, Fraction(1, 4) if steps > 3 else 1, temperature, steps)
    result = mdpdsl.solve(mdpdsl.parse(case.text(criterion)), temperature=float(temperature))
    for got, bound, wanted in zip(result.values.tolist(), result.bounds, truth, strict=True):
        assert abs(Fraction(got) - wanted) <= Fraction(bound) + Fraction(1, 10**45)
    assert np.all(result.bounds <= 1e-9 * result.scale + 1e-280)


def test_soft_values_at_a_discount_near_1():
    """Every policy that matters ends within some 20 steps, so the discount costs little."""
    patient, less = (mdpdsl.example("four_by_three", discount=d) for d in (0.999999, 0.99999))
    result = mdpdsl.solve(patient, temperature=0.01)
    assert result.error_bound < 1e-9
    assert result.values == pytest.approx(mdpdsl.solve(less, temperature=0.01).values, abs=2e-4)


@pytest.mark.parametrize("method", ["auto", "vi"])
def test_a_value_below_the_range_of_doubles_is_not_shown_as_0(method):
    model = mdpdsl.parse("""
        discount 0.5
        var x in 0..40000
        start x = 0
        terminal when x == 40000 value 1
        action right:
            x' = x + 1
    """)
    result = mdpdsl.solve(model, method)
    assert figure(result.start_value, result.start_bound).startswith("±")
    assert result.value("x=39200") == pytest.approx(2.0**-800, rel=1e-9, abs=0)


def test_a_value_that_is_exactly_0_has_no_error():
    model = mdpdsl.parse("""
        discount 0.9
        var x in 0..40000
        action rest:
            reward x >= 30000
        action slip:
            x' = max(x - 1, 0)
            reward -1
    """)
    result = mdpdsl.solve(model)
    assert not result.values[:30000].any() and not result.bounds[:30000].any()
    assert result.values[30000:] == pytest.approx(10, rel=1e-9)


@pytest.mark.parametrize(
    ("number", "bound", "text"),
    [
        (16 / 3, 1e-9, "5.33333"),
        (2.0, 1e-9, "2"),
        (2.0, 0.004, "2.00"),
        (2.015625, 1e-15, "2.015625"),
        (123456789.0, 1e-3, "123456789"),
        (123456789.0, 400.0, "1.2346e+08"),
        (999999.7, 0.0, "1000000"),
        (1.08965e-113, 1e-122, "1.08965e-113"),
        (0.0, 0.0, "0"),
        (1e-17, 1.5e-15, "±2e-15"),
        (0.2, 0.059, "0.2±6e-02"),
        # The doubles 0.2 and 0.06 add up to 0.26 + 9e-18, which 0.2 ± 0.06 would leave out.
        (0.2, 0.06, "0.2±7e-02"),
    ],
)
def test_only_sure_digits_are_shown(number, bound, text):
    assert figure(number, bound) == text


@pytest.mark.parametrize(
    ("criterion", "steps"), [("discount 0.5", 2), ("horizon 3", 3), ("average", 1)]
)
def test_the_bounds_cover_a_start_too_rare_for_doubles(criterion, steps, monkeypatch):
    monkeypatch.setattr(tuning, "CHEAP_TRANSITIONS", 0)
    start = "start a prob 1 - 1e-200 | b prob 1e-200"
    model = mdpdsl.parse(f"{criterion}\n{start}\na --x--> a\nb --x--> b reward 1 measure m = 1")
    result, truth = mdpdsl.solve(model, "lp"), steps * 1e-200
    assert abs(result.start_value - truth) <= result.start_bound
    assert abs(result.measures["m"] - truth) <= result.measure_bounds["m"]
    assert abs(result.occupancy[1] - truth) <= result.occupancy_bounds[1]


def test_the_bound_of_a_passage_covers_a_start_too_rare_for_doubles(monkeypatch):
    monkeypatch.setattr(tuning, "CHEAP_TRANSITIONS", 0)
    model = mdpdsl.parse("start a prob 1 - 1e-200 | b prob 1e-200\na --> a\nb --> c\nc --> c")
    found = json.loads(mdpdsl.chain(model, to="c").render("json"))
    error = abs(found["start_passage_probability"] - 1e-200)
    assert error <= found["start_passage_probability_bound"]
