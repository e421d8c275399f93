"""`chain` and `average`: every number is right on its own scale, and within its own bound."""

import json
import random
import subprocess
import sys
from decimal import Decimal
from fractions import Fraction
from math import comb

import numpy as np
import pytest

import mdpdsl
from mdpdsl.report.figures import figure
from mdpdsl.solvers.criteria.average.optimise import optimise_average
from mdpdsl.solvers.numerics import absorbing, tuning
from mdpdsl.solvers.numerics.bellman import advantages
from mdpdsl.solvers.numerics.long_run import LongRun
from mdpdsl.solvers.reporting import main_problem
from tests.solvers.oracle import Toy
from tests.solvers.test_properties import SEEDS

METHODS = ("auto", "pi", "vi", "lp")


def assert_proven(values, bounds, truth, share=None):
    """The bounds hold, the printed digits are right, and each bound is this share of its number."""
    for value, bound, wanted in zip(
        np.ravel(values), np.ravel(bounds), np.ravel(truth), strict=True
    ):
        if bound == np.inf and share is None:
            continue
        if wanted == np.inf:
            assert value == wanted
            continue
        assert abs(Fraction(value) - wanted) <= Fraction(bound)
        if share is not None:
            assert Fraction(bound) <= Fraction(share) * abs(wanted) + Fraction(1e-280) * (
                wanted != 0
            )
        if "±" not in (text := figure(float(value), float(bound))):
            shown = Decimal(text)
            assert abs(Fraction(shown) - wanted) <= Fraction(10) ** shown.as_tuple().exponent / 2
            assert (shown == 0) == (wanted == 0)


def wide_toy(seed, count, choices=3):
    """Rewards from 1e-9 to 1e12, chances down to 1e-15, and steps that make several classes."""
    draw = random.Random(seed)
    reach, signs = draw.choice([1, 2, 4]), draw.choice([[1], [-1], [1, -1]])
    powers = draw.choice([[0, 0, 0, -9, 12], [-9, -8], range(-9, 13)])
    ends = {s: 0 for s in range(1, count) if draw.random() < 0.5 / count}

    def action(s):
        near = range(max(0, s - reach), min(count, s + reach + 1))
        first, *others = draw.sample(near, min(len(near), draw.choice([1, 2, 2, 3])))
        law = {t: Fraction(draw.randint(1, 4), 10 ** draw.choice([1, 1, 6, 15])) for t in others}
        reward = draw.choice(signs) * draw.randint(0, 9) * Fraction(10) ** draw.choice(powers)
        return reward, 0, law | {first: 1 - sum(law.values())}

    actions = [
        [] if s in ends else [action(s) for _ in range(draw.randint(1, choices))]
        for s in range(count)
    ]
    return Toy(actions, ends, "reward")


@pytest.fixture(autouse=True)
def few_sweeps(monkeypatch):
    """Sweeps never settle where chances are 1e-15, and policy iteration then finishes."""
    monkeypatch.setattr(tuning, "MAX_RELATIVE_SWEEPS", 500)


@pytest.fixture
def doubles_only(monkeypatch):
    monkeypatch.setattr(tuning, "CHEAP_TRANSITIONS", 0)
    monkeypatch.setattr(tuning, "MAX_TRANSITIONS", 0)


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 2])
def test_every_number_of_a_chain_is_right_on_its_own_scale(seed, doubles_only):
    model = mdpdsl.parse(wide_toy(seed, [4, 8, 12, 130][seed % 4], choices=2).text("average"))
    result, exact = (mdpdsl.chain(model, "uniform", steps=3, exact=way) for way in (False, True))
    for name, bounds in result.bounds.items():
        if name != "absorption_sd":
            # A variance is a difference of two moments, so it may have fewer digits.
            share = None if name == "absorption_variance" else 1e-9
            assert_proven(getattr(result, name), bounds, getattr(exact, name), share)


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 2])
def test_gains_agree_with_trying_every_policy(seed):
    case = wide_toy(seed, 2 + seed % 3)
    nearly_one = 1 - Fraction(1, 10**400)
    truth = case.best(lambda p: [(1 - nearly_one) * v for v in case.values(p, nearly_one)])
    truth = [Fraction(round(gain * 10**250), 10**250) for gain in truth]
    result = mdpdsl.solve(mdpdsl.parse(case.text("average")), METHODS[seed % 4])
    assert_proven(result.values, result.bounds, truth)


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 2])
def test_the_bounds_on_gain_and_bias_hold_in_doubles(seed):
    model = mdpdsl.parse(wide_toy(seed, 130 if seed % 10 == 9 else 3 + seed % 10).text("average"))
    problem, exact = main_problem(model), main_problem(model.exact())
    best = optimise_average(problem, "pi", 1e-9)
    own = optimise_average(exact.take(best.policy), "pi", 0)
    assert_proven(best.values, best.bounds, optimise_average(exact, "pi", 0).values)
    assert_proven(best.values, best.bounds, own.values)
    assert_proven(*best.bias, own.bias.values)
    # A choice that is called worse lowers the gain, or else has a negative advantage.
    change = advantages(exact.paying(0 * exact.reward), own.values)[0]
    merit = advantages(exact, own.bias.values)[0] - own.values[exact.state_of]
    for choice in [] if best.worse is None else best.worse:
        (at,) = np.flatnonzero(exact.origins(np.arange(len(merit))) == choice)
        assert (change[at], merit[at]) < (0, 0)
    alone = optimise_average(problem.take(best.policy), "pi", 1e-9)
    positive = exact.take(best.policy)
    scale = optimise_average(positive.paying(abs(positive.reward)), "pi", 0).values
    assert np.all(alone.bounds <= 1e-9 * scale + 1e-280 * (scale != 0))


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 2])
def test_best_actions_agree_with_fractions(seed):
    model = mdpdsl.parse(wide_toy(seed, 3 + seed % 6).text("average"))
    result, exact = mdpdsl.solve(model, METHODS[seed % 3]), mdpdsl.solve(model, exact=True)
    assert_proven(result.values, result.bounds, exact.values)
    # The bias depends on the policy, so the actions are judged beside the one returned.
    own = mdpdsl.evaluate(model, result.policy, exact=True)
    assert list(result.backup.is_best) == list(own.backup.is_best)


def test_sticky_switches_are_binomial(doubles_only):
    result = mdpdsl.chain(mdpdsl.parse("""
        var on in 0..100
        action step:
            kept ~ binomial(on, 0.9995)
            lit ~ binomial(100 - on, 0.0005)
            on' = kept + lit
    """))  # fmt: skip
    truth = [Fraction(comb(100, k), 2**100) for k in range(101)]
    assert_proven(result.stationary, result.bounds["stationary"], truth, 1e-8)


def test_tauchens_chain_has_the_shares_that_quantecon_finds(doubles_only):
    found = pytest.importorskip("quantecon").markov.tauchen(201, 0.99, 1.0)
    result = mdpdsl.chain(mdpdsl.from_arrays(found.P[None], np.zeros((201, 1)), discount=0.9))
    assert result.stationary == pytest.approx(found.stationary_distributions[0], rel=1e-9, abs=0)
    assert np.all(result.bounds["stationary"] < 1e-8 * result.stationary)


WALK = "var k in 0..{0}\naction a:\n  k' ~ {{max(k - 1, 0): {1}, min(k + 1, {0}): 1 - {1}}}"


def test_shares_far_below_the_range_of_doubles_are_not_called_zero():
    result = mdpdsl.chain(mdpdsl.parse(WALK.format(1500, "1/3")))
    truth = [Fraction(2**k, 2**1501 - 1) for k in range(1501)]
    assert_proven(result.stationary, result.bounds["stationary"], truth, 1e-9)


def test_a_long_fair_walk_spends_equal_time_everywhere():
    result = mdpdsl.chain(mdpdsl.parse(WALK.format(50_000, "1/2")))
    assert np.all(abs(result.stationary - 1 / 50_001) <= result.bounds["stationary"])
    assert result.bounds["stationary"].max() < 1e-8 / 50_001


def test_a_chain_that_cannot_be_eliminated_is_bounded_by_its_residual(monkeypatch, doubles_only):
    """Three queues side by side, each with the shares 1, 1/7, 1/49, ..."""
    monkeypatch.setattr(tuning, "MAX_UPDATES", 0)
    model = mdpdsl.parse("""
        var x in 0..11
        var y in 0..11
        var z in 0..11
        action a:
            d ~ {0: 1/24, 1: 1/24, 2: 1/24, 3: 7/24, 4: 7/24, 5: 7/24}
            x' = max(0, min(11, x + [1, 0, 0, -1, 0, 0][d]))
            y' = max(0, min(11, y + [0, 1, 0, 0, -1, 0][d]))
            z' = max(0, min(11, z + [0, 0, 1, 0, 0, -1][d]))
    """)
    assert isinstance(LongRun(model.transitions.take(model.row_of)).system, absorbing.ByResidual)
    result, weights = mdpdsl.chain(model), [Fraction(1, 7**k) for k in range(12)]
    truth = [a * b * c / sum(weights) ** 3 for a in weights for b in weights for c in weights]
    assert_proven(result.stationary, result.bounds["stationary"], truth, 1e-9)


def test_probabilities_below_what_is_stored_widen_the_bounds(doubles_only):
    model = mdpdsl.parse("""
        start a
        a --> a prob 1/2 - 1e-200 | b prob 1/2 | rare prob 1e-200
        b --> a
        rare --> a
    """)
    result, exact = (mdpdsl.chain(model, steps=1, exact=way) for way in (False, True))
    for name, bounds in result.bounds.items():
        if name != "absorption_sd":
            assert_proven(getattr(result, name), bounds, getattr(exact, name))
    assert result.error_bound < 1e-12


def test_a_way_out_below_what_is_stored_is_timed_in_fractions():
    model = mdpdsl.parse("a --> a prob 1 - 1e-200 | b prob 1e-200\nterminal b")
    assert mdpdsl.chain(model).absorption_time[0] == 1e200


def test_each_time_has_its_own_digits_and_bound_in_every_format():
    result = mdpdsl.chain(mdpdsl.parse("""
        quick --> quick prob 1/2 | gone prob 1/2
        slow --> slow prob 1 - 1e-17 | gone prob 1e-17
        gone --> gone
    """))  # fmt: skip
    assert {"quick 2 0 2", "slow 3 0 1e+17"} <= {
        " ".join(x.split()[:4]) for x in str(result).split("\n")
    }
    rows = {row["state"]: row for row in json.loads(result.render("json"))["states"]}
    assert 0 < rows["quick"]["absorption_time_bound"] < 1e-12
    assert rows["quick"]["stationary_bound"] == rows["gone"]["absorption_time_bound"] == 0
    assert "steps to absorption bound" in result.render("csv").splitlines()[0].split(",")


def test_a_time_beyond_doubles_is_unknown_and_spoils_nothing_else(doubles_only):
    text = WALK.format(400, "0.9") + "\nterminal when k == 400"
    result = mdpdsl.chain(mdpdsl.parse(text))
    assert result.bounds["absorption_time"][0] == np.inf
    assert "unknown" in str(result)
    assert result.stationary[400] == 1


def test_states_in_which_the_policy_is_undefined_are_left_out():
    model = mdpdsl.parse("start a\nc --x--> c\nc --y--> a\na --x--> b\nb --x--> a")
    result = mdpdsl.chain(model, {"a": "x", "b": "x"})
    record = json.loads(result.render("json"))
    assert {row["state"]: row["stationary"] for row in record["states"]} == {"a": 0.5, "b": 0.5}
    assert record["left_out"] == ["c"]
    assert "leaves out 1 state" in str(result)


def test_a_horizon_does_not_cut_the_chain_short():
    text = "horizon 2\nstates reachable\nstart k = 0\n" + WALK.format(9, "1/2")
    assert mdpdsl.chain(mdpdsl.parse(text)).stationary == pytest.approx([0.1] * 10)


def test_an_easy_chain_loads_no_heavy_library():
    code = (
        "import sys, mdpdsl; mdpdsl.chain(mdpdsl.parse(sys.argv[1]));"
        "sys.exit(bool({'numba', 'scipy', 'flint'} & set(sys.modules)))"
    )
    subprocess.run([sys.executable, "-c", code, WALK.format(800, "0.45")], check=True)


WELLS = """
    average
    var x in 0..{0}
    action go(k in 0..{1}):
        against ~ bernoulli(1/100 + k/100)
        down = (2 * x < {0}) != (against == 1)
        x' = max(x - 1, 0) if down else min(x + 1, {0})
        reward x / {0} - k / 10
"""


def test_a_gain_is_given_where_the_bias_overflows(doubles_only):
    """By symmetry the walker is in each well half the time."""
    result = mdpdsl.solve(mdpdsl.parse(WELLS.format(401, 0)))
    assert_proven(result.values, result.bounds, [Fraction(1, 2)] * 402, 1e-9)
    assert np.isnan(result.bias).all()
    assert np.all(result.bias_bounds == np.inf)


QUEUE = """
    average
    var n in 0..{}
    action serve(fast in 0..1):
        n' ~ {{min(n + 1, {}): 0.3, max(n - 1, 0): 0.4 + 0.1 * fast, n: 0.3 - 0.1 * fast}}
        cost n * n + 20 * fast
    action panic:
        cost 1e15
"""


def test_a_long_queue_with_a_quadratic_cost_has_the_gain_of_a_short_one():
    """A queue of 150 is so rare that the two differ by less than 1e-25."""
    short = mdpdsl.solve(mdpdsl.parse(QUEUE.format(150, 150)), exact=True)
    long = mdpdsl.solve(mdpdsl.parse(QUEUE.format(99_999, 99_999)))
    assert_proven(long.values[:151], long.bounds[:151], short.values, 1e-9)
    assert list(long.backup.is_best[:300]) == list(short.backup.is_best[:300])
    assert np.count_nonzero(long.backup.is_best) == 100_000


@pytest.mark.parametrize("method", METHODS)
def test_a_huge_gain_elsewhere_and_an_unpaid_penalty_change_nothing(method, doubles_only):
    model = mdpdsl.parse("""
        average
        rich --> rich reward 1e12
        a --stay--> a reward 1e-9
        a --go--> b
        a --crash--> a reward -1e12
        b --stay--> b reward 2e-9
        b --back--> a
    """)
    result = mdpdsl.solve(model, method)
    truth = [10**12, Fraction(2, 10**9), Fraction(2, 10**9)]
    assert_proven(result.values, result.bounds, truth, 1e-9)
    assert (result.actions("a"), result.actions("b")) == (["go"], ["stay"])
    assert method != "vi" or result.method == "vi"


@pytest.mark.parametrize("size", [21, 101])
def test_best_actions_are_told_apart_under_a_huge_bias(size, doubles_only):
    model = mdpdsl.parse(WELLS.format(size, 1))
    result, exact = mdpdsl.solve(model), mdpdsl.solve(model, exact=True)
    assert abs(exact.bias).max() > 1e18
    assert_proven(result.values, result.bounds, exact.values, 1e-9)
    assert list(result.backup.is_best) == list(exact.backup.is_best)


def test_the_optimum_is_proven_where_the_bias_overflows(doubles_only):
    """Pushing up the left well, and never the right one, keeps the walker at the right end."""
    result = mdpdsl.solve(mdpdsl.parse(WELLS.format(1001, 1)))
    # There its distance from the end is geometric, with mean 1/98.
    assert_proven(result.values, result.bounds, [1 - Fraction(1, 98 * 1001)] * 1002, 1e-9)
    assert np.count_nonzero(result.backup.is_best) == 1002


@pytest.mark.parametrize("eps", ["1e-7", "1e-15"])
def test_weakly_coupled_regimes_have_the_best_actions_of_fractions(eps, doubles_only):
    model = mdpdsl.parse(f"""
        average
        var m in 0..3
        var x in 0..9
        action go(k in 0..1):
            e ~ {{1: 0.4 + 0.2 * k, -1: 0.6 - 0.2 * k}}
            x' = max(0, min(9, x + e))
            m' ~ {{m: 1 - {eps}, (m + 1) % 4: {eps}}}
            reward m * x / 9 - 0.5 * k
    """)
    result, exact = mdpdsl.solve(model), mdpdsl.solve(model, exact=True)
    assert_proven(result.values, result.bounds, exact.values, 1e-9)
    assert_proven(result.bias, result.bias_bounds, exact.bias)
    assert list(result.backup.is_best) == list(exact.backup.is_best)
