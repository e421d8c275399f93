"""Uncertain inputs, against SciPy, hand calculation, and logs from a known model."""

import csv
import io
import json
import os
from fractions import Fraction

import numpy as np
import pytest
from scipy import stats

import mdpdsl
from mdpdsl import MdpError
from mdpdsl.analysis import sweep_batches

OFFER = """
param p = 0.6 ~ beta(6, 4)
param noise = 0 ~ normal(0, 1)
param sure = 0.6
discount 0
var x in 0..0
action keep: reward sure + noise
action risk:
    reward p + noise
    measure doubled = 2 * p
policy keep:
    otherwise: keep
policy risk:
    otherwise: risk
"""


def offer(**settings):
    model = mdpdsl.parse(OFFER, settings.pop("params", {"noise": 0}))
    return mdpdsl.sweep(model, **{"seed": 1, "policy": ["keep", "risk"]} | settings)


def test_a_sure_reward_beside_an_uncertain_one():
    result, law = offer(draws=20_000), stats.beta(6, 4)
    keep, risk = result.summary
    assert law.sf(0.6) == pytest.approx(0.517, abs=5e-4)
    assert law.expect(lambda p: max(p - 0.6, 0)) == pytest.approx(0.0602, abs=5e-5)
    assert abs(risk.chance_best - 0.517) < risk.chance_best_margin < 0.007
    assert keep.chance_best == pytest.approx(1 - risk.chance_best)
    for each in (keep, risk):
        assert abs(each.regret - 0.0602) < each.regret_margin < 0.0013
    assert risk.value.mean_margin == pytest.approx(1.96 * law.std() / 20_000**0.5, rel=0.03)
    assert abs(risk.low - law.ppf(0.025)) < risk.value.low_margin < 0.01
    assert abs(risk.high - law.ppf(0.975)) < risk.value.high_margin < 0.01
    assert risk.measures["doubled"][:3] == pytest.approx(2 * np.array(risk.value[:3]))
    (doubt,) = result.samples[0].doubts
    assert doubt.actions["risk"] == pytest.approx(risk.chance_best)


def test_what_matters_is_the_difference_between_policies_or_else_the_value():
    def shares(**settings):
        found = offer(draws=5000, params={}, **settings).samples[0].influences
        return {each.parameter: each.share for each in found}

    assert shares() == pytest.approx({"p": 1, "noise": 0}, abs=0.01)
    own = stats.beta(6, 4).var() / (stats.beta(6, 4).var() + 1)
    assert shares(policy="risk") == pytest.approx({"noise": 1 - own, "p": own}, abs=0.015)


def test_each_setting_gets_the_same_draws_and_a_varied_parameter_none():
    result = offer(draws=50, vary={"sure": [0, 0.5, 1], "noise": [7]}, params={})
    assert result.start_values.shape == (3, 1, 50, 2)
    assert np.ptp(result.start_values[..., 1], axis=0).max() == 0
    assert (result.start_values[1, 0, :, 0] == 7.5).all()
    chances = [each.chance_best for each in result.summary if each.policy == "keep"]
    assert chances[0] == 0 < chances[1] < chances[2] == 1


def test_ties_are_shared_and_nominal_is_held_fixed():
    result = offer(draws=400, policy=["keep", "nominal", "optimal"], params={"sure": 0.7})
    keep, nominal, optimal = result.summary
    stays = np.mean([run.parameters["p"] < Fraction(7, 10) for run in result.runs])
    assert keep.chance_best == nominal.chance_best == pytest.approx(stays / 3)
    assert (keep.regret, optimal.regret) == (pytest.approx(nominal.regret), 0)
    hiding = mdpdsl.parse(OFFER + "policy nominal:\n    otherwise: risk", {"sure": 0.7})
    own = mdpdsl.sweep(hiding, draws=5, seed=1, policy=["nominal", "risk"]).start_values
    assert (own[:, 0] == own[:, 1]).all()


def test_the_rows_of_a_table_have_a_summary_too():
    result = offer(points=[{"p": 0.2}, {"p": 0.7}, {"p": 0.9}], seed=None)
    keep, risk = json.loads(result.render("json"))["summary"]
    assert (keep["chance_best"], keep["regret"]) == pytest.approx((1 / 3, 0.4 / 3))
    assert (risk["mean"], risk["low"], risk["mean_margin"]) == pytest.approx((0.6, 0.225, None))
    assert [run.gap for run in result.runs] == pytest.approx([0, 0.4, 0.1, 0, 0.3, 0])


TREATMENT = """
param moves = {well: [0.9, 0.1], ill: [0.3, 0.7]} ~ dirichlet({ill: [6, 14], well: [90, 10]})
param cure = 0.5 ~ beta(10, 10)
param effect = 0.9 ~ lognormal(-0.1, 0.1)
discount 0.9
horizon 6
var health in {well, ill}
start health = well
action wait:
    reward (health == well) * (1 - time / 10)
    next ~ moves[health]
    health' = ill if next else well
action treat when health == ill:
    reward -0.2
    measure treated = 1
    cured ~ bernoulli(cure * effect / 2)
    health' = well if cured else ill
policy early:
    when health == ill and time < 2: treat
    otherwise: wait
"""
LOG = [("state", "action", "next", "cost", "count"), ("good", "run", "good", 0, 17)]
LOG += [("good", "run", "worn", 0, 3), ("worn", "run", "worn", 2, 6), ("worn", "run", "good", 9, 2)]
LOG += [("worn", "mend", "good", 4, 4), ("worn", "mend", "worn", 4, 1)]


@pytest.mark.parametrize(
    "make, policies",
    [
        (lambda: mdpdsl.parse(TREATMENT), ["early", "nominal", "optimal"]),
        (lambda: mdpdsl.from_table(LOG, 0.9), ["observed", "nominal", "optimal"]),
        (lambda: mdpdsl.from_table(LOG, average=True), ["observed", "nominal"]),
    ],
)
def test_a_draw_in_a_batch_is_the_draw_alone_on_any_cores(make, policies, monkeypatch):
    def drawn(count, **more):
        return mdpdsl.sweep(make(), draws=count, seed=3, policy=policies, **more)

    # So many distinct products are worked in intervals.
    together, few = drawn(1500), drawn(12)
    assert drawn(12, jobs=2).render("csv") == few.render("csv")
    monkeypatch.setattr(sweep_batches, "FEWEST_TOGETHER", 10**9)
    alone = drawn(12)
    for one, other in zip(together.runs, alone.runs, strict=False):
        assert abs(one.start_value - other.start_value) <= one.start_bound + other.start_bound
        assert one.measures == pytest.approx(other.measures)
    assert few.samples[0].doubts == alone.samples[0].doubts


def draws_of(line, count=4000):
    model = mdpdsl.parse(f"param n = 3\n{line}\ndiscount 0\nvar x in {{a, b}}\naction go: y = v")
    return [run.parameters["v"] for run in mdpdsl.sweep(model, draws=count, seed=2).runs]


@pytest.mark.parametrize(
    "law, reference",
    [
        ("gamma(16, 2.5)", stats.gamma(16, scale=2.5)),
        ("normal(v, n)", stats.norm(1, 3)),
        ("exponential(2)", stats.expon(scale=2)),
        ("poisson(n)", stats.poisson(3)),
        ("{0: 0.9, 1: 0.1}", stats.bernoulli(0.1)),
        ("uniform(1..6)", stats.randint(1, 7)),
    ],
)
def test_a_parameter_follows_its_distribution(law, reference):
    drawn = np.array(draws_of(f"param v = 1 ~ {law}"), float)
    points = reference.ppf([0.1, 0.3, 0.5, 0.7, 0.95])
    assert (drawn <= points[:, None]).mean(1) == pytest.approx(reference.cdf(points), abs=0.025)


def test_tables_and_names_are_drawn():
    drawn = draws_of("param v = {a: 0.5, b: 0.5} ~ dirichlet({b: 1, a: 4})")
    assert {each["a"] + each["b"] for each in drawn} == {1}
    assert stats.kstest([float(each["a"]) for each in drawn], stats.beta(4, 1).cdf).pvalue > 0.01
    counts = np.array(draws_of("param v = [1, 2] ~ multinomial(n, [0.2, 0.8])"))
    assert counts.mean(0) == pytest.approx([0.6, 2.4], abs=0.04)
    assert set(draws_of("param v = a ~ uniform({a, b})", 20)) == {"a", "b"}


@pytest.mark.parametrize(
    "line, message",
    [
        ("param v = 1", "nothing to draw"),
        ("param v ~ beta(1, 1)", "give its value first"),
        ("param v = 1 ~ beta(0, 1)", "two positive numbers"),
        ("param v = 1 ~ dirichlet([1, 2])", "but the parameter is the number 1"),
        ("param v = [1, 0, 0] ~ dirichlet([1, 2])", "keys 0..1, but the parameter is"),
        ("param v = [1, 0] ~ dirichlet([1, -2])", "counts of 0 or more"),
        ("param v = [1, 0] ~ beta(1, 2)", "this draws a number"),
        ("param u = 1 ~ gamma(1, 1)\nparam w = u\nparam v = 1 ~ normal(w, 1)", "cannot read u"),
    ],
)
def test_a_bad_distribution(line, message):
    with pytest.raises(MdpError, match=message):
        draws_of(line, 5)


def test_an_invalid_draw_is_counted_and_named(run):
    text = "param p = 0.1 ~ normal(0.1, 0.1)\ndiscount 0\naction a: reward ~ bernoulli(p)"
    words = "sweep", "-", "--draws", 60, "--seed", 1
    rows = list(csv.DictReader(io.StringIO(run(*words, "--format", "csv", input=text).stdout)))
    bad = [row for row in rows if float(row["p"].lstrip("'")) < 0]
    assert len(rows) == 60 and bad and all("negative" in row["error"] for row in bad)
    shown = run(*words, input=text).stdout
    assert f"{len(bad)} of the 60 draws failed" in shown and f"Draw {bad[0]['draw']}, p=-" in shown
    data = json.loads(run(*words, "--format", "json", input=text).stdout)
    good = [float(row["p"]) for row in rows if row not in bad]
    assert (data["failed"], data["summary"][0]["mean"]) == (len(bad), pytest.approx(np.mean(good)))


def test_a_counted_model_says_what_it_rests_on():
    model = mdpdsl.from_table(LOG, 0)
    assert "draws=1000" in str(mdpdsl.solve(model))
    observed = mdpdsl.evaluate(model, "observed", exact=True)
    assert observed.policy["worn"] == {"run": Fraction(8, 13), "mend": Fraction(5, 13)}
    # Half start worn. To run then costs 9 with a chance that is beta(2, 6), and otherwise 2.
    running = mdpdsl.read_policy([["state", "action"], ["worn", "run"]])
    costs = mdpdsl.sweep(model, draws=3000, seed=1, policy=running).start_values
    assert stats.kstest((2 * costs - 2) / 7, stats.beta(2, 6).cdf).pvalue > 0.01
    with pytest.raises(MdpError, match="nothing to draw"):
        mdpdsl.sweep(mdpdsl.from_table([("s", "next", "p"), ("a", "a", 1)], 0.5), draws=5)


def test_the_interval_of_a_log_covers_the_truth():
    """MDPDSL_LOGS=200 gives the figure in docs/uncertainty.md."""
    P, costs = np.array([[0.7, 0.25, 0.05], [0.2, 0.5, 0.3], [0.6, 0.1, 0.3]]), np.array([0, 2, 9])
    truth, random = np.linalg.solve(np.eye(3) - 0.9 * P, costs).mean(), np.random.default_rng(1)
    logs, covered = int(os.environ.get("MDPDSL_LOGS", 40)), 0
    for seed in range(logs):
        rows, state = [("state", "cost", "next")], 0
        for _ in range(300):
            rows.append(
                (f"s{state}", int(costs[state]), f"s{(state := random.choice(3, p=P[state]))}")
            )
        (found,) = mdpdsl.sweep(mdpdsl.from_table(rows, 0.9), draws=1000, seed=seed).summary
        covered += found.low <= truth <= found.high
    print(covered, "of", logs)
    assert stats.binomtest(covered, logs, 0.95).pvalue > 0.02


@pytest.mark.parametrize("vary", [None, {"sure": [0.4, 0.6, 0.8]}])
def test_the_plots(vary):
    result = offer(draws=200, vary=vary, params={})
    figure = result.plot().figure
    if vary:
        heights = figure.axes[0].lines[0].get_ydata()
        assert list(heights) == [each.chance_best for each in result.summary[::2]]
    else:
        assert [text.get_text() for text in figure.axes[1].get_yticklabels()] == ["noise", "p"]


def test_formula_starts_with_how_far_the_policy_holds():
    text = "param r = 2\ndiscount 0\ns --a--> s reward 1\ns --b--> s reward r\n"
    model = mdpdsl.parse(text + "s --c--> s reward 2 * r - 5")
    first = str(mdpdsl.formula(model, symbols="r")).partition("\n")[0]
    assert first == "The best policy at r = 2 stays the best for 1 ≤ r ≤ 5."
    assert "Two policies meet at r = 5" in str(
        mdpdsl.formula(model.with_params({"r": 5}), symbols="r")
    )
    long = mdpdsl.formula(mdpdsl.example("four_by_three"), symbols="step")
    assert "V*(" not in str(long) and "V*(" in long.render(whole=True)


def test_the_lead_and_the_value_of_information():
    (sample,) = offer(draws=8000, params={"sure": 0.5}).samples
    law = stats.beta(6, 4)
    assert sample.lead[:3] == pytest.approx([0.1, *law.ppf([0.025, 0.975]) - 0.5], abs=0.01)
    worth = sample.value_of_information
    assert abs(worth.mean - law.expect(lambda p: max(0.5 - p, 0))) < 2 * worth.margin < 0.003


@pytest.mark.parametrize("law", ["lognormal(0, 1.5)", "normal(1e10, 1)"])
def test_a_parameter_that_is_the_value_explains_it_all(law):
    model = mdpdsl.parse(f"param r = 1 ~ {law}\ndiscount 0\nvar x in 0..0\naction a: reward r")
    assert mdpdsl.sweep(model, draws=200, seed=1).samples[0].influences[0].share > 0.999


def test_nominal_serves_where_a_draw_has_fewer_states():
    text = "param n = 3 ~ uniform(2..3)\ndiscount 0.5\nvar x in 0..n\nstart x = 0\n"
    model = mdpdsl.parse(text + "action a:\n    x' = min(n, x + 1)\n    reward x")
    found = mdpdsl.sweep(model, draws=20, seed=1, policy="nominal").start_values
    assert sorted({*found.round(9)}) == [1.5, 1.75]


def test_a_policy_that_breaks_a_constraint_has_no_regret_and_is_not_best():
    model = mdpdsl.parse(OFFER + "constraint doubled <= 0.01", {"sure": 0})
    result = mdpdsl.sweep(model, draws=5, seed=1, policy=["keep", "risk"])
    assert [each.chance_best for each in result.summary] == [1, 0]
    assert np.isnan(result.summary[1].regret) and "breaks_constraint" in result.render("csv")


def test_doubtful_inputs_are_pointed_out():
    slip = mdpdsl.parse(OFFER.replace("beta(6, 4)", "lognormal(0.6, 0.15)"))
    assert "distribution of p: it is stated as 0.6" in str(mdpdsl.sweep(slip, draws=100, seed=1))
    assert not offer(draws=100).notes
    (note,) = mdpdsl.sweep(mdpdsl.from_table(LOG, 0.9), draws=5, seed=1).notes
    assert "run in worn, mend in worn" in note


def test_formula_claims_nothing_for_a_value_that_it_leaves_out():
    text = "param p = 0\ndiscount 1\nterminal t\ns --a--> s reward -p\ns --b--> t reward -1"
    assert "stays the best" not in str(mdpdsl.formula(mdpdsl.parse(text), symbols="p"))
