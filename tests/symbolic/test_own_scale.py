"""Each number of a trace, a backup or a picture has its own bound, or is marked as missing."""

import json
import random
from fractions import Fraction

import pytest
import sympy

import mdpdsl
from mdpdsl.analysis import trace as tracing
from mdpdsl.symbolic import backups

PENALTY = """
discount 1/2
start a
terminal done
a --small--> done reward 1e-9
a --large--> done reward 3e-9
b --crash--> done reward -1e12
"""
PARTIAL = """
discount 1/2
start a
a --stay--> a reward 1
a --leave--> b reward 7
b --on--> c reward 7
c --this--> c reward 7
c --that--> a reward 7
policy home:
    a: stay
"""
COUNTER = """
horizon 2
param prize = 1
var x in 0..2
start x = 0
states reachable
final value x * x
action step:
    x' = x + 1
action rest:
    reward prize
"""


@pytest.fixture
def in_doubles(monkeypatch):
    monkeypatch.setattr(tracing, "MAX_SWEEPS_IN_FRACTIONS", 0)
    monkeypatch.setattr(backups, "MAX_EXACT_STATES", 0)


def test_a_penalty_elsewhere_hides_no_digit(in_doubles):
    model = mdpdsl.parse(PENALTY)
    for result in (mdpdsl.trace(model), mdpdsl.trace(model, "pi")):
        assert "3e-09" in result.render()
        assert json.loads(result.render("json"))["steps"][-1]["states"][0]["actions"] == ["large"]
    assert "max{small: 1e-09, large: 3e-09} ≈ 3e-09" in mdpdsl.explain(model, state="a").render()
    assert "V = 3e-09" in mdpdsl.draw(model, solution=True).render("dot")


@pytest.mark.parametrize("seed", range(12))
def test_a_sweeps_bounds_hold(in_doubles, seed):
    draw = random.Random(seed)
    lines = [
        f"{s} --{a}--> {draw.randrange(5)} prob {p} reward {r} | {s} prob 1 - {p} reward -{r}/3"
        for s in range(5)
        for a in "xy"
        for p, r in [(draw.choice(["1e-15", "1/4", "0.3"]), f"1e{draw.randint(-9, 12)}")]
    ]
    model = mdpdsl.parse("\n".join(lines), discount=0.9)
    settings = {"in_place": seed % 2, "policy": "uniform" if seed % 3 else None, "steps": 6}
    rough, exact = (mdpdsl.trace(model, exact=each, **settings) for each in (False, True))
    for got, true in zip(rough.rounds[1:], exact.rounds[1:], strict=True):
        numbers = [*got.values, *got.q, got.change]
        bounds = [*got.bounded.bounds, *got.bounded_q.bounds, got.difference.bound]
        for x, bound, y in zip(numbers, bounds, [*true.values, *true.q, true.change], strict=True):
            assert abs(Fraction(x) - y) <= bound
        assert (got.taken >= true.taken).all()


def test_a_zero_by_cancellation(monkeypatch):
    model = mdpdsl.parse("discount 1\nterminal t\na --> b reward 0.3\nb --> t reward -0.3")
    assert "±" not in mdpdsl.trace(model).render()
    monkeypatch.setattr(tracing, "MAX_SWEEPS_IN_FRACTIONS", 0)
    assert "±" in mdpdsl.trace(model).render()
    assert r"{\pm}" in mdpdsl.trace(model).render("latex")


def test_a_partial_policy_has_no_value_where_it_does_not_lead():
    model = mdpdsl.parse(PARTIAL)
    closed = mdpdsl.formula(model, "home")
    assert closed.value("a").subs("γ", 0.5) == 2.0
    assert closed.value("b") is closed.q("a", "leave") is sympy.nan
    assert json.loads(closed.render("json"))["pieces"][0]["no_value"] == ["b", "c"]
    swept = mdpdsl.trace(model, policy="home", steps=3)
    assert (swept.value("a"), swept.rounds[-1].change) == (1.75, 0.25)
    texts = [each.render(q=True) for each in (closed, swept)]
    texts += [mdpdsl.draw(model, policy="home").render("dot")]
    assert all("no value" in text.lower() for text in texts)
    assert "7" not in texts[0] + texts[1].replace(".75", "")
    assert "7" not in mdpdsl.explain(model, "home", state="a").render("json")
    with pytest.raises(mdpdsl.MdpError, match="no value"):
        mdpdsl.explain(model, "home", state="b")
    with pytest.raises(mdpdsl.MdpError, match="none in b"):
        mdpdsl.trace(model, "pi", policy="home")


def test_a_step_that_cannot_happen_in_time_has_no_value():
    model = mdpdsl.parse(COUNTER)
    # One step left: max(1, prize) at 0, and max(4, 1 + prize) at 1. Two: 4, by two steps.
    steps = json.loads(mdpdsl.trace(model).render("json"))["steps"]
    values = [[state["value"] for state in step["states"]] for step in steps]
    assert values == [[0, 1, 4], [1, 4, None], [4, None, None]]
    closed = mdpdsl.formula(model, symbols="prize")
    assert closed.breakpoints == [1, 2, 3]
    assert [closed.value("x=1", step).subs("prize", 5) for step in (0, 1)] == [sympy.nan, 6]
    assert mdpdsl.draw(model, solution=True, kind="graph").render("dot").count('no value"') >= 2


@pytest.mark.parametrize("form", ["markdown", "html"])
def test_a_browser_gets_any_script_as_it_is(form):
    text = mdpdsl.formula(mdpdsl.parse("discount 0.9\nд --> 家 reward 1\n家 --> д")).render(form)
    assert r"V(\text{д})" in text and r"V(\text{家})" in text
