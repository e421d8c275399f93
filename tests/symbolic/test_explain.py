"""Worked solutions, against working done by hand."""

import json
from fractions import Fraction

import pytest

import mdpdsl

from .test_own_scale import PARTIAL


def assert_in_order(result, *lines):
    text = " ".join(result.render().split())
    for line in lines:
        assert line in text
        text = text.partition(line)[2]


def test_two_states():
    assert_in_order(
        mdpdsl.explain(mdpdsl.example("two_state")),
        "V(s0) = 2 + γ V(s1)",
        "V(s0) = 2 + γ(4 + γ V(s0)) = 2 + 4γ + γ² V(s0)",
        "(1 − γ²) V(s0) = 2 + 4γ",
        "V(s0) = (2 + 4γ) / (1 − γ²)",
        "V(s0) = (2 + 4·0.5) / (1 − 0.5²) = 16/3",
        "V(s0) = 2 + 4γ + 2γ² + 4γ³ + 2γ⁴ + …",
    )


def test_the_lines_follow_the_model():
    model = mdpdsl.parse("discount δ = 1/3\nu --> v reward -1\nv --> u reward 7")
    assert_in_order(
        mdpdsl.explain(model),
        "V(u) = −1 + δ V(v)",
        "V(u) = (−1 + 7·(1/3)) / (1 − (1/3)²) = 3/2",
        "−1 + 7δ − δ²",
    )


def test_an_optimum_shows_each_q_and_the_maximum():
    assert_in_order(
        mdpdsl.explain(mdpdsl.example("stay_or_go", discount=0.5)),
        "V*(a) = max{stay: 2.5 + γ V*(a), go: 2 + γ V*(b)}",
        "Q*(a, stay) = 2.5 + 0.5·(16/3) = 31/6",
        "V*(a) = max{stay: 31/6, go: 16/3} = 16/3",
        "the best action is go",
    )


def test_costs_take_the_minimum():
    model = mdpdsl.parse("discount 0.9\nterminal out\ns --buy--> out cost 4\ns --rent--> s cost 1")
    assert_in_order(mdpdsl.explain(model), "V*(s) = min{buy: 4, rent: 4.6} = 4")


def test_a_horizon_is_worked_backwards():
    assert_in_order(
        mdpdsl.explain(mdpdsl.example("racing_car", discount=1, horizon=2)),
        "V₁(cool) = max{slow: 1, fast: 2} = 2",
        "Q₂(cool, fast) = 2 + 0.5·2 + 0.5·1 = 3.5",
        "V₂(warm) = max{slow: 2.5, fast: −10} = 2.5",
    )


def test_the_average():
    result = mdpdsl.explain(mdpdsl.example("two_state", average=True))
    assert_in_order(result, "2 g = 6", "g = 3", "h(s0) = −0.5", "h(s1) = 0.5")


def test_a_tie_with_a_free_loop_names_the_way_out():
    model = mdpdsl.parse("discount 1\nterminal out\ns --wait--> s\ns --play--> out reward 2")
    assert "play is safe" in mdpdsl.explain(model).render()


def test_json():
    answer = json.loads(mdpdsl.explain(mdpdsl.example("two_state")).render("json"))
    assert answer["states"][0]["value"] == "16/3"
    assert answer["check"]["rewards"] == ["2", "4", "2", "4", "2"]


def test_one_state_of_a_grid():
    """Russell & Norvig's utility of the start is 0.705."""
    result = mdpdsl.explain(mdpdsl.example("four_by_three"), state="pos=(2,0)")
    assert round(result.backup.value, 3) == Fraction(705, 1000)
    assert_in_order(result, "go(up)) = −0.04 + 0.8 V*(1,0)", "best action is go(up)")


@pytest.mark.parametrize("horizon", [None, 1, 3])
def test_one_state_of_a_model_in_doubles(horizon):
    model = mdpdsl.example("inventory", horizon=horizon)
    result, best = mdpdsl.explain(model, state="stock=3"), mdpdsl.solve(model)
    totals = [option.total for option in result.backup.options]
    assert totals == pytest.approx(list(best.q("stock=3").values()))
    assert "≈ max{" in result.render()


def test_a_terminal_state_has_no_backup():
    assert (
        "is terminal" in mdpdsl.explain(mdpdsl.example("racing_car"), state="overheated").render()
    )


@pytest.mark.parametrize(
    ("name", "options", "said"),
    [
        ("gambler", {}, "state="),
        ("inventory", {}, "state="),
        ("two_state", {"state": "s2"}, "no state s2"),
        ("maintenance", {}, "constraints"),
    ],
)
def test_refusals(name, options, said):
    with pytest.raises(mdpdsl.MdpError, match=said):
        mdpdsl.explain(mdpdsl.example(name), **options)


def test_states_without_a_value_are_left_out():
    worked = mdpdsl.explain(mdpdsl.parse(PARTIAL), "home")
    assert "No value" in worked.render()
    assert "V(b)" not in worked.render()
    assert json.loads(worked.render("json"))["no_value"] == ["b", "c"]
