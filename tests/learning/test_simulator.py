"""The simulator against the model's own probabilities, and against exact values."""

import csv
import json
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import mdpdsl
from mdpdsl.learning import simulation
from mdpdsl.learning.batches import generator
from mdpdsl.learning.simulator import categorical_of, simulator_of, step
from mdpdsl.model.transitions import Rows

SURPRISE = 1e-4
"""A test fails at this p-value. The seeds are fixed, so it fails always or never."""


def sample(text, count=6000, choice=0):
    model = mdpdsl.parse(text)
    simulator, random = simulator_of(model), generator(1, 0)
    steps = [step(simulator, choice, random) for _ in range(count)]
    return [(model.states[state], float(reward)) for state, reward, _ in steps]


def assert_law(samples, law):
    counts = Counter(samples)
    assert set(counts) == set(law)
    expected = [len(samples) * chance for chance in law.values()]
    assert stats.chisquare([counts[each] for each in law], expected).pvalue > SURPRISE


def test_next_state_and_reward_are_drawn_together():
    text = """
    discount 0.9
    terminal t
    s --a--> s prob 0.2 reward 1 | s prob 0.3 reward 5 | t prob 0.5 reward ~ {0: 0.2, 7: 0.8}
    reward s = 10
    """
    assert_law(sample(text), {("s", 11): 0.2, ("s", 15): 0.3, ("t", 10): 0.1, ("t", 17): 0.4})


def test_draws_that_depend_on_each_other():
    text = """
    discount 0.9
    var x in 0..2
    action a:
        n ~ uniform(1..2)
        k ~ binomial(n, 1/2)
        x' = k
        reward 10 * n + k
    """
    law = {("x=0", 10): 1 / 4, ("x=1", 11): 1 / 4}
    assert_law(sample(text), law | {("x=0", 20): 1 / 8, ("x=1", 21): 1 / 4, ("x=2", 22): 1 / 8})


@pytest.mark.parametrize(
    ("amount", "law"),
    [
        ("reward ~ normal(3, 2)", stats.norm(3, 2)),
        ("reward ~ beta(2, 5)", stats.beta(2, 5)),
        ("reward ~ beta(0.3, 0.5)", stats.beta(0.3, 0.5)),
        ("cost ~ beta(2, 5)", stats.beta(5, 2, loc=-1)),
    ],
)
def test_reward_noise_has_its_whole_law(amount, law):
    rewards = [reward for _, reward in sample(f"discount 0.5\ns --a--> s {amount}", 3000)]
    assert stats.kstest(rewards, law.cdf).pvalue > SURPRISE


def test_a_long_row_matches_the_transition_table():
    model = mdpdsl.example("inventory")
    choice = model.choice(0, "order(8)")
    law = {model.states[s]: p for s, p in model.transitions[model.row_of[choice]]}
    assert_law([state for state, _ in sample(model.source.file.text, choice=choice)], law)


def test_a_late_row_keeps_its_small_probabilities():
    count = 500_000
    rows = Rows(np.arange(count + 1) * 2, np.zeros(2 * count), np.tile([1e-9, 1 - 1e-9], count))
    assert categorical_of(rows).cumulative[-2] == pytest.approx(1e-9, rel=1e-5)


@pytest.mark.parametrize(
    ("name", "policy", "value"),
    [
        ("random_walk", None, 1 / 2),
        ("four_by_three", "optimal", 0.7053),  # Russell & Norvig, figure 17.3
        ("corner_grid", "uniform", -256 / 14),  # Sutton & Barto, figure 4.1
        ("recycling_robot", "careful", None),
        ("inventory", "reorder_at_5", None),
        ("season_inventory", "optimal", None),
        ("key_and_door", "uniform", None),
        ("maintenance", "optimal", None),
    ],
)
def test_the_mean_return_is_the_policys_value(name, policy, value):
    model = mdpdsl.example(name)
    result = mdpdsl.simulate(model, policy, episodes=10_000, seed=1)
    assert result.exact == pytest.approx(value or mdpdsl.evaluate(model, policy).start_value, 1e-4)
    assert abs(result.mean_return.mean - result.exact) < 2 * result.mean_return.margin
    assert result.mean_return.margin < 0.03 * abs(result.exact)


def test_the_interval_holds_the_truth_19_times_in_20():
    model = mdpdsl.parse("discount 0\ns --a--> s reward ~ normal(1e9, 1)")
    bands = [mdpdsl.simulate(model, episodes=4, seed=seed, compare=False) for seed in range(400)]
    held = sum(each.mean_return.low <= 1e9 <= each.mean_return.high for each in bands)
    assert stats.binomtest(int(held), 400, 0.95).pvalue > 0.01


def test_one_episode_has_its_returns_and_the_terminal_value():
    episode = mdpdsl.simulate(mdpdsl.example("mini_chain", discount=0.5), "optimal").episode
    assert episode.states.tolist() == [0, 1, 2]
    assert episode.rewards.tolist() == [1, 1]
    assert episode.returns.tolist() == [1 + 0.5 * 6, 1 + 0.5 * 10, 10]


def test_a_horizon_has_a_policy_for_each_step_and_a_final_value():
    text = """
    horizon 3
    start young
    young --save--> young  reward 1
    young --spend--> old  reward 5
    old --rest--> old
    final old value 100
    """
    result = mdpdsl.simulate(mdpdsl.parse(text), "optimal", seed=1)
    assert result.episode.rewards.tolist() == [1, 1, 5]
    assert (result.mean_return.mean, result.cut_short) == (107, 0)


def test_a_start_may_be_terminal_and_costs_stay_costs():
    text = "discount 1\nstart s prob 1/4 | t prob 3/4\nterminal t value 2\ns --> t cost 4"
    result = mdpdsl.simulate(mdpdsl.parse(text), episodes=20_000, seed=1)
    assert result.mean_return.mean == pytest.approx(3, abs=0.05)
    assert result.mean_length == pytest.approx(1 / 4, abs=0.015)


def test_episodes_that_are_cut_short_are_counted():
    model = mdpdsl.parse("discount 1\nterminal t\ns --> s prob 1/2 | t prob 1/2")
    result = mdpdsl.simulate(model, episodes=80_000, max_steps=3, seed=1)
    assert stats.binomtest(result.cut_short, 80_000, 1 / 8).pvalue > SURPRISE
    assert f"cut {result.cut_short:,} short" in result.render()


def test_under_average_a_return_is_the_reward_per_step():
    model = mdpdsl.example("two_state", average=True)
    result = mdpdsl.simulate(model, episodes=3, seed=1)
    assert (result.mean_return.mean, result.exact) == pytest.approx((3, 3))


def test_plain_python_and_the_compiled_loop_draw_alike(monkeypatch):
    text = """
    discount 1
    start s
    terminal t
    s --> s prob 0.49 reward ~ beta(2, 3) | s prob 0.49 reward ~ normal(0, 1) | t prob 0.02 reward 0
    """
    short = mdpdsl.simulate(mdpdsl.parse(text), seed=3).episode.rewards
    monkeypatch.setattr(simulation, "MAX_INTERPRETED_STEPS", 2)
    assert len(short) > 5
    assert mdpdsl.simulate(mdpdsl.parse(text), seed=3).episode.rewards == pytest.approx(
        short, 1e-12
    )


SLOW_END = "discount 1\nstart s\nterminal t\ns --> s prob 0.99999 | t prob 0.00001\nreward s = 1"
SLOW_START = "average\nstart a\na --> a prob 0.999999 | b prob 0.000001\nb --> b reward 1"
LATE_PRIZE = """
discount 0.9
var x in 0..300
start x = 0
action go:
    x' = min(x + 1, 300)
    reward ~ normal(1e15 if x == 300 else 0, 1)
"""


def test_episodes_that_must_end_are_run_to_their_end():
    result = mdpdsl.simulate(mdpdsl.parse(SLOW_END), episodes=100, seed=1)
    assert (result.cut_short, result.is_biased) == (0, False)
    assert result.mean_return.low < 100_000 < result.mean_return.high


@pytest.mark.parametrize("compare", [True, False])
@pytest.mark.parametrize(
    ("text", "limit"),
    [
        (SLOW_END, 10_000),
        (SLOW_START, None),
        (LATE_PRIZE, None),
        ("horizon 9\ns --> s reward 1", 3),
    ],
)
def test_no_format_gives_an_interval_where_a_cut_or_the_start_matters(text, limit, compare):
    model = mdpdsl.parse(text)
    result = mdpdsl.simulate(model, episodes=50, max_steps=limit, seed=1, compare=compare)
    assert np.isnan(result.mean_return.margin)
    summary = replace(result, returns=result.returns[:0]).render("csv")
    data, (row,) = json.loads(result.render("json")), csv.DictReader(summary.split())
    assert np.isnan(result.quantiles[0].low)
    assert (data["margin"], data["biased"], row["margin"], row["biased"]) == (None, True, "", "1")
    for format in ("table", "markdown", "latex", "html"):
        assert "no confidence interval" in result.render(format)
        assert "95" + "\\" * (format == "latex") + "%" not in result.render(format)


@pytest.mark.parametrize(
    "text",
    [
        "discount 0.9\ns --> s reward ~ normal(1, 1)",
        "average\ns --> s reward ~ normal(1, 1)",
        "discount 1\nstart s\ns --> idle reward ~ normal(1, 1)\nidle --> idle",
    ],
)
def test_a_cut_that_does_not_matter_keeps_the_interval(text):
    result = mdpdsl.simulate(mdpdsl.parse(text), episodes=50, seed=1)
    assert (result.cut_short, result.is_biased) == (50, False)
    assert "(95% confidence)" in result.render()


def test_a_timed_model_is_simulated_without_its_exact_answer():
    model = mdpdsl.example("four_rooms")
    alone, compared = (
        mdpdsl.simulate(model, "uniform", episodes=20, seed=1, compare=compare)
        for compare in (False, True)
    )
    assert alone.returns.tolist() == compared.returns.tolist()


def test_a_sample_that_misses_a_rare_outcome_says_so():
    text = "discount 1\nterminal t\ns --> t prob 1e-9 reward 1e12 | t prob 1 - 1e-9 reward 0"
    assert "rare outcome" in mdpdsl.simulate(mdpdsl.parse(text), episodes=50, seed=1).render()


def test_quantiles_and_their_intervals():
    result = mdpdsl.simulate(
        mdpdsl.parse("discount 0\ns --> s reward ~ normal(0, 1)"), episodes=100, seed=1
    )
    ordered, (lowest, _, median, *_) = np.sort(result.returns), result.quantiles
    # The tables give the 40th and 61st of 100 for a median, and the 1st and 11th for 0.05.
    assert median == (0.5, ordered[49], ordered[39], ordered[60])
    assert lowest == (0.05, ordered[4], ordered[0], ordered[10])
    few = mdpdsl.simulate(result.model, episodes=5, seed=1).quantiles[2]
    assert (few.low, few.high) == (-np.inf, np.inf)


MEASURED = "discount 0.5\nterminal t\ns --> s prob 1/2 measure wear = 3 | t prob 1/2"


def test_a_measure_is_discounted_and_has_no_interval_where_a_cut_matters():
    model = mdpdsl.parse(MEASURED)
    whole, cut = (mdpdsl.simulate(model, episodes=900, max_steps=n, seed=1) for n in (None, 2))
    assert whole.measures["wear"].low < 1.5 / (1 - 1 / 4) < whole.measures["wear"].high
    assert np.isnan(cut.measures["wear"].margin)
    assert "wear up to the cut" in cut.render()


# The measure begins once the machine has worn: at 0.99, it is worth 0.099 / 0.109 of 100.
WEARING = """
start new
new --> new prob 0.9 | worn prob 0.1
worn --> worn measure repairs = 1
"""


@pytest.mark.parametrize(
    ("criterion", "exact"),
    [("average", "value in the long run is 1."), ("discount 0.99", "value with no cut is 90.8257")],
)
def test_a_measure_that_the_limit_biases_has_no_interval(criterion, exact):
    model = mdpdsl.parse(criterion + WEARING)
    result = mdpdsl.simulate(model, episodes=200, max_steps=52, seed=1)
    assert (result.is_biased, result.biased_measures) == (False, ["repairs"])
    text, data = " ".join(result.render().split()), json.loads(result.render("json"))
    assert f"in this sample. Its exact {exact}" in text and "negligible" not in text
    assert "may matter to the measure repairs, so no confidence interval" in text
    assert (data["measures"]["repairs"]["margin"], data["measures"]["repairs"]["biased"]) == (
        None,
        True,
    )


@pytest.mark.parametrize("criterion", ["average", "discount 0.99", "horizon 99"])
def test_a_measure_that_equals_the_reward_is_treated_alike(criterion):
    text = WEARING.replace("measure", "reward 1 measure")
    for limit in (5, 52, 3000):
        for compare in (True, False):
            result = mdpdsl.simulate(
                mdpdsl.parse(criterion + text), episodes=5, max_steps=limit, seed=1, compare=compare
            )
            assert result.biased_measures == (["repairs"] if result.is_biased else [])
            np.testing.assert_allclose(result.measures["repairs"], result.mean_return)


def test_a_measure_keeps_its_interval_where_only_the_return_is_biased():
    text = "discount 1\nstart s\ns --> a prob 1/2 measure m = 2 | b prob 1/2\na --> b measure m = 4"
    text += "\nb --> b prob 0.99 reward 1 | t prob 0.01 reward 1\nterminal t"
    result = mdpdsl.simulate(mdpdsl.parse(text), episodes=200, max_steps=5, seed=1)
    assert (result.is_biased, result.biased_measures) == (True, [])
    assert result.measures["m"].low < 1 + 4 / 2 < result.measures["m"].high
    assert "may matter to the return, so" in " ".join(result.render().split())


def test_the_csv_has_a_row_for_each_episode_or_the_summary(monkeypatch):
    def rows(**settings):
        result = mdpdsl.simulate(mdpdsl.parse(MEASURED), episodes=5000, seed=1, **settings)
        return list(csv.DictReader(result.render("csv").splitlines()))

    each, (summary,) = rows(), rows(summary=True)
    assert list(each[0]) == ["episode", "return", "length", "cut_short", "measure_wear"]
    lengths = np.array([int(row["length"]) for row in each])
    assert (len(each), lengths.mean()) == (5000, pytest.approx(float(summary["mean_length"])))
    assert [float(row["measure_wear"]) for row in each] == pytest.approx(3 - 3 * 0.5**lengths)
    monkeypatch.setattr("mdpdsl.learning.simulation.KEPT_EPISODES", 2500)
    with pytest.raises(mdpdsl.MdpError, match="first 2,500"):
        rows()
