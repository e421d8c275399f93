"""Bandit strategies, against the textbook and against short runs worked by hand."""

from math import exp, log, sqrt

import numpy as np
import pytest

import mdpdsl
from mdpdsl import MdpError
from mdpdsl.learning.bandits import pays_0_or_1
from mdpdsl.learning.simulator import simulator_of

TESTBED, SLOTS = mdpdsl.example("ten_armed_testbed"), mdpdsl.example("slot_machines")
SURE = mdpdsl.parse("arm low ~ {1: 1}\narm high ~ {2: 1}")


def play(model, strategy, **settings):
    return mdpdsl.bandit(model, strategy, seed=1, **settings)[strategy]


def test_the_testbed_of_sutton_and_barto():
    result = mdpdsl.bandit(TESTBED, ["greedy", "epsilon:0.1", "ucb:2", "gradient:0.1"], seed=1)
    late = {name: one.optimal.mean[-20:].mean() for name, one in result.strategies.items()}
    assert late["epsilon:0.1"] == pytest.approx(0.80, abs=0.03)  # figure 2.2
    assert late["greedy"] == pytest.approx(0.35, abs=0.03)
    assert late["gradient:0.1"] == pytest.approx(0.85, abs=0.03)  # figure 2.5
    assert result.means[0] == pytest.approx(1.54, abs=0.04)
    spike = result["ucb:2"].reward.mean  # figure 2.4
    assert spike[10] > max(spike[9], spike[11]) + 0.1


def test_an_optimistic_start_beats_epsilon_at_a_constant_step_size():
    result = mdpdsl.bandit(TESTBED, ["optimistic:5", "epsilon:0.1"], alpha=0.1, seed=1)
    late = [one.optimal.mean[-20:].mean() for one in result.strategies.values()]
    assert late == pytest.approx([0.85, 0.76], abs=0.03)  # figure 2.3


def test_greedy_keeps_to_its_first_arm_and_ties_are_broken_at_random():
    one = play(SURE, "greedy", steps=10)
    assert np.ptp(one.optimal.mean) == 0
    share = one.optimal.mean[0]
    assert share == pytest.approx(0.5, abs=0.04)
    assert one.regret.mean == pytest.approx((1 - share) * np.arange(1, 11))
    assert one.pulls == pytest.approx([10 * (1 - share), 10 * share])
    assert one.optimal.margin[0] == pytest.approx(1.961 * sqrt(share * (1 - share) / 1999), 1e-3)


def test_epsilon_explores_all_arms_alike():
    assert play(SURE, "epsilon:0.4").optimal.mean[100:].mean() == pytest.approx(0.8, abs=0.005)


def test_ucb_follows_its_formula():
    pulls, expected = [1, 1], []
    for time in range(3, 61):
        bounds = [mean + 2 * sqrt(log(time) / n) for mean, n in zip([1, 2], pulls, strict=True)]
        expected.append(int(np.argmax(bounds)))
        pulls[expected[-1]] += 1
    one = play(SURE, "ucb:2", steps=60, runs=3)
    assert one.optimal.mean[2:].tolist() == expected
    assert one.pulls.tolist() == pulls


def test_optimistic_comes_down_by_a_tenth_of_the_gap():
    # The low arm is given up once 1 + 4 × 0.9^n < 2, which takes 14 pulls.
    assert play(SURE, "optimistic:5", runs=3).pulls.tolist() == [14, 986]


def test_softmax_settles_at_its_shares():
    share = play(SURE, "softmax:1").optimal.mean[200:].mean()
    assert share == pytest.approx(1 / (1 + exp(-1)), abs=0.005)


def test_gradient_moves_against_the_mean_reward():
    # The first pull equals the baseline. The other arm is then 1/2 off, and opens a gap of 2.
    shares = play(SURE, "gradient:4", steps=3, runs=100_000).optimal.mean
    assert shares == pytest.approx([0.5, 0.5, 0.25 + 0.5 / (1 + exp(-2))], abs=0.005)


@pytest.mark.parametrize("word", ["reward", "cost"])
def test_thompson_has_a_beta_posterior_for_0_or_1(word):
    # After one pull, Beta(2, 1) or Beta(1, 2) meets a uniform draw: right 2 times in 3.
    model = mdpdsl.parse(f"discount 0\ns --a--> s {word} 1\ns --b--> s {word} 0")
    shares = play(model, "thompson", steps=2, runs=100_000).optimal.mean
    assert shares == pytest.approx([1 / 2, 2 / 3], abs=0.005)


def test_gaussian_thompson_does_not_depend_on_the_unit():
    def pulls(shift, scale):
        text = f"arm a(i in 0..2) ~ normal({shift} + {scale} * i, {scale})"
        return play(mdpdsl.parse(text), "thompson", runs=200).pulls

    assert pulls(0, 1)[2] > 950
    assert pulls(-5000, 100) == pytest.approx(pulls(0, 1), abs=1)


def test_which_arms_pay_0_or_1():
    text = """
    discount 0
    var x in 0..0
    action coin:
        reward ~ bernoulli(0.3)
    action either:
        a ~ bernoulli(0.5)
        b ~ bernoulli(0.5)
        reward a
        reward b - a * b
    action both:
        reward ~ bernoulli(0.5)
        reward ~ bernoulli(0.5)
    action smooth:
        reward ~ normal(1, 1)
    """
    assert pays_0_or_1(simulator_of(mdpdsl.parse(text))).tolist() == [True, True, False, False]


def test_regret_comes_from_the_means_and_equal_arms_are_both_optimal():
    model = mdpdsl.parse("arm a ~ normal(0.3, 9)\narm b ~ {0.1: 1/2, 0.5: 1/2}")
    one = play(model, "epsilon:1", steps=20, runs=50)
    assert (one.regret.mean[-1], one.optimal.mean.min()) == (0, 1)


def test_a_strategy_does_not_depend_on_its_company():
    alone = play(SLOTS, "thompson", runs=50).regret.mean
    assert (mdpdsl.bandit(SLOTS, runs=50, seed=1)["thompson"].regret.mean == alone).all()


def test_a_horizon_is_the_number_of_pulls():
    assert mdpdsl.bandit(mdpdsl.example("ten_armed_testbed", horizon=7), runs=5).steps == 7


@pytest.mark.parametrize(
    ("strategy", "message"),
    [
        ("thomson", "did you mean thompson"), ("greedy:1", "takes no number"),
        ("epsilon:2", "from 0 to 1"), ("ucb:x", "from 0 up"), ("softmax:0", "above 0"),
        ("optimistic:inf", "takes a number"),
    ],
)  # fmt: skip
def test_bad_strategies(strategy, message):
    with pytest.raises(MdpError, match=message):
        mdpdsl.bandit(SLOTS, strategy)


def test_a_bandit_has_one_state():
    with pytest.raises(MdpError, match="one state, and this model has 2"):
        mdpdsl.bandit(mdpdsl.example("two_state"))


def test_a_short_contest_is_the_same_without_compiling(monkeypatch):
    model, found = mdpdsl.example("ten_armed_testbed"), []
    for limit in (0, 10**9):
        monkeypatch.setattr("mdpdsl.learning.bandits.MAX_INTERPRETED_WORK", limit)
        found.append(mdpdsl.bandit(model, runs=3, steps=40, seed=1))
    for name, compiled in found[0].strategies.items():
        assert found[1][name].regret.mean == pytest.approx(compiled.regret.mean)
