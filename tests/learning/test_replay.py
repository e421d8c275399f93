"""Replays with no model, in fractions, and in a batch."""

from fractions import Fraction

import pytest

import mdpdsl
from mdpdsl import MdpError

PREDICTOR = [("A", 0, "B"), ("B", 0, "T"), *[("B", 1, "T")] * 6, ("B", 0, "T")]
"""Sutton & Barto's example 6.4."""
STEPS = [("A", "x", "1/3", "B"), ("B", "y", -2, "A"), ("A", "x", 1, "B"), ("B", "x", 0, "T")]


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize(("algorithm", "value"), [("td", 0.75), ("monte-carlo", 0)])
def test_you_are_the_predictor(algorithm, value, exact):
    result = mdpdsl.learn(None, algorithm, replay=PREDICTOR, discount=1, batch=True, exact=exact)
    assert (result.value("A"), result.value("B")) == (value, 0.75)


@pytest.mark.parametrize(
    "settings", [{}, {"n": 2}, {"algorithm": "monte-carlo", "first_visit": True}]
)
def test_a_batch_is_the_limit_of_small_updates(settings):
    rows = [("A", 1, "B"), ("B", -2, "A"), ("A", 3, "A"), ("A", 0, "T"), ("B", 5, "C")]
    settings = settings | {"discount": 0.5, "initial": {"C": 4}}
    limit = mdpdsl.learn(replay=rows, batch=True, **settings)
    repeated = mdpdsl.learn(replay=rows * 800, alpha="1/n^0.8", **settings)
    assert limit.values == pytest.approx(repeated.values, abs=0.02)


def test_fractions_without_a_model():
    result = mdpdsl.learn(replay=STEPS, discount=0.9, alpha="1/3", exact=True)
    # Q(B, x) is still 0 at the third row, so the -2 before it is not the maximum.
    assert result.q("A") == {"x": Fraction(11, 27), "y": 0}
    assert result.q("B") == {"x": 0, "y": (-2 + Fraction(1, 10)) / 3}
    assert (result.actions("A"), result.actions("B"), result.actions("T")) == (["x"], ["x"], [])


@pytest.mark.parametrize(
    "settings",
    [
        {}, {"n": 3}, {"lambda_": 0.7}, {"algorithm": "sarsa"}, {"algorithm": "monte-carlo"},
        {"algorithm": "expected-sarsa", "epsilon": "1/n"}, {"algorithm": "td", "lambda_": 0.3},
        {"algorithm": "sarsa", "lambda_": 0.3, "traces": "replacing", "alpha": "1..0.1"},
        {"algorithm": "monte-carlo", "behaviour": "uniform"},
        {"algorithm": "sarsa", "behaviour": "uniform", "epsilon": 0.2, "n": 2},
        {"algorithm": "expected-sarsa", "behaviour": "uniform", "lambda_": 0.3},
        {"algorithm": "monte-carlo", "behaviour": "uniform", "importance": "ordinary"},
    ],
)  # fmt: skip
def test_every_rule_stays_in_fractions_and_agrees_with_doubles(settings):
    exact, rounded = (
        mdpdsl.learn(replay=STEPS * 12, discount=0.9, initial=0.1, exact=flag, **settings)
        for flag in (True, False)
    )
    assert {type(each.numerator) for each in [*exact.estimates, *exact.updates["new"]]} == {int}
    assert exact.estimates.astype(float) == pytest.approx(rounded.estimates)
    # The last update that is shown for an estimate is what the agent was left with.
    last = dict(zip(exact.updates["entry"], exact.updates["new"], strict=True))
    assert list(last.values()) == exact.estimates[list(last)].tolist()


def test_initial_estimates_by_state_and_by_action():
    initial = {"A": 2, "B": {"x": 6, "z": 8}}
    result = mdpdsl.learn(replay=STEPS[2:3], discount=0.5, alpha=0.5, initial=initial)
    assert result.q("A") == {"x": 2 + (1 + 0.5 * 8 - 2) / 2, "z": 2}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"discount": None}, "needs a discount"),
        ({"initial": {"Z": 1}}, "no state Z"),
        ({"initial": {"A": "one"}}, "must be a number"),
        ({"algorithm": "td", "initial": {"A": {"x": 1}}}, "one initial value"),
        ({"exact": True, "alpha": "1/n^0.5"}, "no fractions"),
        ({"exact": True, "replay": STEPS * 251}, "limit is 1,000"),
        ({"batch": True, "algorithm": "sarsa"}, "for td and monte-carlo"),
        ({"batch": True, "alpha": 0.1}, "no use for alpha"),
        ({"batch": True, "replay": STEPS[:2]}, "do not settle"),
        ({"algorithm": "monte-carlo", "behaviour": {"A": "x", "B": "x"}}, "never takes y in A"),
        ({"replay": None}, "needs a model"),
    ],
)
def test_refusals(settings, message):
    with pytest.raises(MdpError, match=message):
        mdpdsl.learn(**{"replay": STEPS, "discount": 1} | settings)


def test_a_batch_shows_each_mean():
    rows = [("A", 0, "B"), ("B", 0, "T"), ("B", 1, "T"), ("B", 1, "T")]
    text = mdpdsl.learn(replay=rows, discount=1, batch=True, exact=True).render()
    assert "V(A) = 2/3\n  V(B) = (0 + 1 + 1) / 3 = 2/3" in text


@pytest.mark.parametrize(("rows", "line"), [("s,x,0,s\ns,y,0,s", 2), ("s,x,0,s,y", 1)])
def test_an_action_that_the_behaviour_never_takes_is_refused_at_its_own_row(rows, line, tmp_path):
    model = mdpdsl.parse("discount 0.5\ns --x--> s\ns --y--> s")
    (path := tmp_path / "steps.csv").write_text(rows)
    with pytest.raises(MdpError, match="never takes y in s") as caught:
        mdpdsl.learn(model, policy={"s": "x"}, behaviour={"s": "x"}, replay=path)
    assert caught.value.line == line
