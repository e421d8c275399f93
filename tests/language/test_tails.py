"""An answer that rests on the far tail of an unbounded distribution."""

import math

import numpy as np
import pytest
from scipy import special, stats

from mdpdsl import MdpError, chain, check, convert, dumps, evaluate, example, parse, solve
from mdpdsl.compiler.state_space import tails
from mdpdsl.model.model import Model
from tests.language.test_factoring import always_factored


@pytest.mark.parametrize(
    ("draw", "law", "edge"),
    [
        ("poisson(2)", stats.poisson(2), 24),
        ("poisson(300)", stats.poisson(300), 500),
        ("geometric(0.3)", stats.geom(0.3), 200),
        ("negative_binomial(2.5, 0.5)", stats.nbinom(2.5, 0.5), 90),
    ],
)
def test_a_rare_event_has_its_true_probability(draw, law, edge):
    model = parse(f"discount 0.5\naction a:\n  d ~ {draw}\n  reward d >= {edge}")
    for result in (solve(model), evaluate(model)):
        assert result.start_value == pytest.approx(2 * law.sf(edge - 1), rel=1e-9, abs=0)


def test_a_rare_and_huge_cost_changes_the_best_action():
    text = (
        "horizon 1\naction risk:\n  d ~ poisson(2)\n  cost 1e20 * (d >= 24)\naction pay:\n  cost 9"
    )
    result = solve(parse(text))
    assert result.actions(result.model.states[0]) == ["pay"]


def test_a_rare_event_breaks_a_constraint():
    text = "discount 0.5\naction a:\n  d ~ poisson(2)\n  measure m = d > 30\nconstraint m <= 0"
    with pytest.raises(MdpError, match="no policy meets"):
        solve(parse(text))


def test_a_range_that_has_room_only_for_the_usual_draws_still_solves():
    model = parse("discount 0.5\nvar x in 0..25\naction a:\n  x' ~ poisson(2)\n  reward x'")
    assert solve(model).start_value == pytest.approx(4)


AHEAD_BY_40 = sum(stats.poisson(3).pmf(e) * stats.poisson(2).sf(39 + e) for e in range(60))


def halved(amount):
    return math.fsum(amount(k) / 2**k for k in range(1, 900))


def mean_of(body, law="poisson(2)"):
    result = solve(parse(f"horizon 1\naction a:\n  d ~ {law}\n  " + "\n  ".join(body)))
    return result.start_value, result.start_bound


@pytest.mark.parametrize(
    ("law", "body", "mean"),
    [
        ("geometric(1/2)", ["reward log(2^d)"], 2 * math.log(2)),
        ("geometric(1/2)", ["reward sqrt(2^d)"], 1 + math.sqrt(2)),
        ("geometric(1/2)", ["reward min(2^d, 2^70)"], 71),
        ("geometric(1/2)", ["reward 2^d if d <= 100 else 0"], 100),
        ("geometric(0.3)", ["reward sum(0.9^i for i in 1..d)"], 0.9 / 0.37),
        ("geometric(0.3)", ["n ~ binomial(d, 0.5)", "reward n"], 5 / 3),
        ("geometric(0.5)", ["n ~ poisson(3 * d)", "reward n^2"], 60),
        ("poisson(2)", ["reward 10^d"], math.exp(18)),
        ("poisson(2)", ["reward ~ normal(d, 1)"], 2),
        ("poisson(2)", ["e ~ poisson(3)", "reward d - e >= 40"], AHEAD_BY_40),
        ("poisson(1e-9)", ["reward d"], 1e-9),
        (
            "geometric(1/2)",
            ["n ~ uniform(0..1)", "reward 1 / (n * d) if n else 0"],
            math.log(2) / 2,
        ),
        ("negative_binomial(1e20, 1 - 1e-19)", ["reward d"], 10),
        (
            "geometric(1/2)",
            ["reward (1 - exp(-d/100))^50"],
            halved(lambda k: math.expm1(-k / 100) ** 50),
        ),
        ("geometric(1/2)", ["reward 2^sqrt(d)"], halved(lambda k: 2 ** math.sqrt(k))),
        ("geometric(1/2)", ["reward exp(1.5 * log(d))"], halved(lambda k: k**1.5)),
        ("geometric(exp(-1e-12))", ["reward d > 1"], -math.expm1(-1e-12)),
        ("bernoulli(exp(-1e-12))", ["reward d == 0"], -math.expm1(-1e-12)),
        ("poisson(1e7)", ["reward d"], 1e7),
        ("poisson(300)", ["reward d <= 20"], stats.poisson(300).cdf(20)),
        ("rounded(poisson(2), 0..60)", ["reward d == 60"], special.gammainc(60, 2)),
    ],
)
def test_a_mean_has_all_its_digits(law, body, mean):
    value, bound = mean_of(body, law)
    assert value == pytest.approx(mean, rel=1e-10, abs=0) and bound < 1e-9 * mean


@pytest.mark.parametrize(
    ("law", "amount"),
    [
        ("geometric(0.5)", "2^d"),
        ("geometric(0.1)", "1e-30 * exp(d / 9)"),
        ("negative_binomial(3, 0.5)", "2^d if d > 500 else 0"),
        ("poisson(1)", "prod(i for i in 1..d)"),
        ("poisson(1)", "1.01^(d * d)"),
    ],
)
@pytest.mark.parametrize("word", ["cost", "measure m ="])
def test_a_mean_that_is_infinite_names_its_draw(law, amount, word):
    with pytest.raises(MdpError, match=f"this {law.partition('(')[0]} draw") as caught:
        mean_of([f"{word} {amount}"], law)
    assert caught.value.line == 3


def test_a_sum_that_stops_at_the_limit_on_amounts_says_how_close_it_is():
    value, bound = mean_of(["cost 2^d - 1"], "geometric(0.52)")
    assert 1e-9 < abs(value - 25) <= bound < 1e-3
    with pytest.raises(MdpError, match="tolerance was not met"):
        solve(parse("horizon 1\naction a:\n  d ~ geometric(0.52)\n  cost 2^d"), tolerance=1e-9)


def test_an_arrow_draws_a_reward_with_its_whole_mean():
    result = solve(parse("horizon 1\na --> a reward ~ poisson(1e-9)"))
    assert result.start_value == pytest.approx(1e-9, rel=1e-14, abs=0)


FLOOD = """
discount 1
var x in 0..{0}
start x = 0
terminal when x == {0}
action day:
    d ~ poisson(2)
    x' = {1}
    reward 1
"""


@pytest.mark.parametrize("move", ["min(d, 40)", "d", "40 if d >= 40 else 0", "min(max(d, x), 40)"])
def test_a_state_that_only_a_far_draw_leaves_is_not_absorbing(move):
    model, wait = parse(FLOOD.format(40, move)), 1 / special.gammainc(40, 2)
    assert solve(model).start_value == pytest.approx(wait, rel=1e-9)
    assert chain(model).absorption_time[0] == pytest.approx(wait, rel=1e-9)


def test_a_wait_beyond_the_range_of_doubles_has_no_false_digits():
    with pytest.raises(MdpError, match="beyond the range"):
        solve(parse(FLOOD.format(220, "220 if d >= 220 else 0")))


NO_ROOM = "var x in 0..30\nstart x = 0\naction a:\n  d ~ poisson(2)\n"


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (f"horizon 1\n{NO_ROOM}  x' = d\n  reward d == 40", stats.poisson(2).pmf(40)),
        (f"horizon 1\nfinal value x == 30\n{NO_ROOM}  x' = d + time", stats.poisson(2).sf(29)),
        (f"horizon 1\n{NO_ROOM}  reward [i == 24 for i in 0..24][d]", stats.poisson(2).sf(23)),
        (f"horizon 1\nstates where x < 26\n{NO_ROOM}  x' = d\n  reward d", 2),
        (
            "horizon 3\nstates reachable\nfinal value x >= 70\n"
            + NO_ROOM.replace("30", "80")
            + "  x' = x + d",
            stats.poisson(6).sf(69),
        ),
    ],
)
def test_a_far_draw_with_no_room_stays_at_the_end_of_the_range(text, value):
    assert solve(parse(text)).start_value == pytest.approx(value, rel=1e-9, abs=0)


def test_the_bound_covers_states_that_the_search_did_not_find():
    result = solve(
        parse("""
discount 0.5
states reachable
var x in 0..100000
start x = 0
action go:
    d ~ poisson(1)
    x' = min(d, 100000)
    cost 1e99 * (x >= 100)
""")
    )
    # Each step after the first has the same chance, and their discounts sum to 1.
    assert abs(result.start_value - 1e99 * stats.poisson(1).sf(99)) <= result.error_bound < 1e-50


def test_a_likely_draw_with_no_room_is_an_error():
    with pytest.raises(MdpError, match="the next x is 31") as caught:
        parse(f"horizon 1\n{NO_ROOM}  x' = d + 20")
    assert "d=11" in caught.value.context


def test_the_start_may_be_far_out():
    model = parse("horizon 1\nvar x in 0..90\nstart x ~ poisson(2)\naction a: reward x == 80")
    assert solve(model).start_value == pytest.approx(stats.poisson(2).pmf(80), rel=1e-9, abs=0)


QUEUE = """
average
var x in 0..12
var shift in 0..1
start x = 0, shift = 0
action serve:
    arriving ~ poisson(1)
    leaving ~ poisson(2)
    x' = min(max(x + arriving - leaving, 0), 12)
    cost x * (1 + shift)
"""


def test_a_draw_that_never_settles_leaves_the_other_variables_sure():
    model = parse(QUEUE)
    assert model.cut.unsettled == {"x"}
    result = solve(model)
    assert result.value(x=3, shift=1) == pytest.approx(2 * result.value(x=5, shift=0))
    assert chain(model).classes.is_closed.tolist() == [True, True]
    assert check(model).warnings[0].startswith("13 of the states cannot be reached")


def test_no_claim_rests_on_a_tail_that_cannot_be_listed():
    model = parse(FLOOD.format(1, "1 if d % 1000 == 999 else 0"))
    for command in (solve, chain):
        with pytest.raises(MdpError, match="far tail of poisson") as caught:
            command(model)
        assert caught.value.line == 7
    assert check(model).warnings == []


def test_a_large_model_lists_more_only_if_its_answer_needs_it(monkeypatch):
    monkeypatch.setattr(tails, "ENTRIES", 1)
    model = parse(FLOOD.format(90, "min(d, 90)"))
    assert model.cut_mass > 0
    assert chain(model).absorption_time[0] == pytest.approx(1 / special.gammainc(90, 2), rel=1e-9)
    hit = (
        "horizon 1\nvar x in 0..90\nfinal value x == 90\naction a: x' ~ rounded(poisson(2), 0..90)"
    )
    assert solve(parse(hit)).start_value == pytest.approx(special.gammainc(90, 2), rel=1e-9, abs=0)


@pytest.mark.parametrize("name", ["inventory", "car_rental", "lost_sales", "lot_sizing"])
def test_an_ordinary_model_is_compiled_once(name, monkeypatch):
    model = example(name)
    monkeypatch.setattr(Model, "rebuilt", lambda *_, **__: pytest.fail("it was compiled again"))
    assert solve(model).error_bound < 1e-6


def test_a_factored_model_has_the_same_rare_events():
    text = "discount 0\nvar q[1..2] in 0..30\naction a:\n  for i in 1..2:\n    d ~ poisson(0.5)\n"
    with always_factored():
        model = parse(text + "    q[i]' = min(d, 30)\n    reward max(d - 29, 0)")
    excess = sum(stats.poisson(0.5).sf(k) for k in range(29, 60))
    assert model.transitions.is_factored
    assert solve(model).start_value == pytest.approx(2 * excess, rel=1e-9, abs=0)


def test_multinomial_needs_a_last_value():
    body = "horizon 1\naction a:\n  n ~ multinomial(1, {})\n  reward n[30]"
    with pytest.raises(MdpError, match="poisson has no last one"):
        parse(body.format("poisson(2)"))
    result = solve(parse(body.format("rounded(poisson(2), 0..30)")))
    assert result.start_value == pytest.approx(stats.poisson(2).sf(29), rel=1e-9, abs=0)


STOCK = """
discount 0.9
var x in 0..150
action order:
    d ~ poisson(2)
    x' = max(({} if x < 5 else x) - d, 0)
"""


def test_a_chain_too_large_for_whole_tails_has_classes_only_where_they_are_sure(monkeypatch):
    monkeypatch.setattr(tails, "ENTRIES", 0)
    monkeypatch.setattr(tails, "MOST_ENTRIES", 0)
    classes = chain(parse(STOCK.format(20))).classes
    assert classes.is_closed[classes.of_state].tolist() == [x <= 20 for x in range(151)]
    # Here the low states seem transient, but a far draw can take the stock there.
    with pytest.raises(MdpError, match="far tail"):
        chain(parse(STOCK.replace("x < 5", "x < 140").format(150)))


def test_a_rare_measure_of_a_large_model_has_its_digits():
    text = "average\nvar q in 0..9999\naction a:\n  d ~ poisson(2)\n  q' = min(d, 70)"
    model = parse(text + "\n  measure full = q == 70")
    assert model.cut_mass > 0
    assert solve(model).measures["full"] == pytest.approx(special.gammainc(70, 2), rel=1e-7, abs=0)


def test_a_cut_probability_is_never_shown_or_written_as_sure(tmp_path):
    model = parse(FLOOD.format(220, "220 if d >= 220 else 0"))
    assert "x=220 (±2e-140)" in model.render() and "poisson" in dumps(model)
    queue = parse(QUEUE)
    assert "poisson" in dumps(queue) and "at least" in check(queue).render()
    assert "far tail of poisson on line" in convert(queue, tmp_path / "queue.csv")[-1]


def test_a_steep_amount_does_not_hide_a_rare_one():
    body = "horizon 1\naction a:\n  d ~ geometric(0.6)\n  reward 2^d\n  measure far = d > 340"
    result = solve(parse(body))
    assert abs(result.measures["far"] - 0.4**340) <= result.measure_bounds["far"] < 1e-120


def test_the_value_from_a_start_that_is_cut(monkeypatch):
    monkeypatch.setattr(tails, "ENTRIES", 1)
    text = "horizon 1\nvar x in 0..200\nstart x ~ poisson(2)\naction a: reward 1e-40 + (x >= 35)"
    true = 1e-40 + stats.poisson(2).sf(34)
    assert solve(parse(text)).start_value == pytest.approx(true, rel=1e-9, abs=0)


def test_a_difference_of_draws_that_reaches_every_state_leaves_no_doubt():
    births = "  born ~ poisson(x)\n  died ~ poisson(x)\n  x' = max(0, min(3, x + born - died))"
    model = parse(f"discount 1\nvar x in 0..3\naction step:\n{births}\n  cost x > 0")
    found = chain(model)
    assert found.classes.is_closed[found.classes.of_state].tolist() == [True, False, False, False]
    steps = [
        [stats.skellam(x, x).pmf(y - x) for y in (1, 2)] + [stats.skellam(x, x).sf(2 - x)]
        for x in (1, 2, 3)
    ]
    true = np.linalg.solve(np.eye(3) - steps, np.ones(3))
    assert solve(model).values == pytest.approx([0, *true], rel=1e-9)


def test_a_policy_may_leave_out_states_that_far_draws_lead_away_from(monkeypatch):
    monkeypatch.setattr(tails, "ENTRIES", 0)
    monkeypatch.setattr(tails, "MOST_ENTRIES", 0)
    text = "discount 0.5\nvar x in 0..150\nstart x = 0\naction order(q in 0..150 - x):\n"
    text += "  d ~ poisson(2)\n  x' = max(x + q - d, 0)\n  reward 1\n"
    text += "policy up:\n  otherwise: order(9 - x)"
    assert evaluate(parse(text), "up").start_value == pytest.approx(2)


def test_check_says_when_a_far_draw_has_no_room():
    assert "stays at its end" in check(parse(f"horizon 1\n{NO_ROOM}  x' = d")).warnings[-1]
    assert check(parse(f"horizon 1\n{NO_ROOM}  x' = min(d, 30)")).warnings == []


def test_a_choice_whose_row_has_all_that_it_could_reach_leaves_no_doubt():
    text = "discount 0.5\nvar x in 0..20\nstart x = 0\naction order(q in 0..20 - x):\n"
    text += "  d ~ poisson(2)\n  e ~ poisson(1)\n  x' = max(0, min(x + q, x + q + e - d))\n"
    model = parse(text + "  reward 1\npolicy up:\n  otherwise: order(5 - x)")
    assert evaluate(model, "up").start_value == pytest.approx(2)
    assert chain(model, "up").classes.of_state.tolist() == [0] * 6 + [-1] * 15
