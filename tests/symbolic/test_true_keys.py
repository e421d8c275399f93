"""Keys of models that read their discount or have several classes, and parts of a formula."""

import json
import re
from fractions import Fraction
from itertools import takewhile

import pytest
import sympy
from matplotlib.figure import Figure

from mdpdsl import evaluate, example, explain, formula, parse, solve, trace
from mdpdsl.report.document import Equations, Heading, Options
from mdpdsl.report.views.explanation import document

from .random_models import random_model
from .test_explain import assert_in_order

γ = sympy.Symbol("γ")
DECLARED = Fraction(4, 5)


def reading_the_discount(seed, criterion):
    """Probabilities, rewards, values at the end and the policy's shares all come to depend on γ."""
    text = random_model(seed, criterion, most_states=3)
    y = "time - 1/γ" if criterion == "horizon" else "-1/γ"
    text = text.replace("x = 2/5", "x = γ/2").replace("θ = 1/4", "θ = 1 - γ")
    return text.replace("param y = -1/2\n", "").replace("(y)", f"({y})")


def closed_forms(key):
    rows = json.loads(key.render("json"))["states"]
    return {row["state"]: sympy.sympify(row["formula"]) for row in rows}


def exact_values(text, policy, discount):
    """By the numerical solvers, in fractions."""
    model = parse(text, discount=discount)
    answer = evaluate(model, policy, exact=True) if policy else solve(model, exact=True)
    return dict(zip(model.states, answer.values, strict=True))


def read(text, discount, values):
    """The number that one side of a printed equation stands for."""
    text = re.sub(r"V\*?\((\w+)\)", lambda found: f"({values[found[1]]})", text)
    text = re.sub(r"\w+: ", "", text.replace("γ", f"({discount})"))
    text = re.sub("[⁰¹²³⁴⁵⁶⁷⁸⁹]+", r"**\g<0>", text)
    text = text.translate(str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹−·{}", "0123456789-*()"))
    text = re.sub(r"(?<=[\d)]) ?(?=\()", "*", text)
    return eval(re.sub(r"[\d.]+", r"Fraction('\g<0>')", text))


def equations_before(heading, key):
    blocks = takewhile(lambda block: block != Heading(heading), document(key, Options()))
    for block in blocks:
        for left, right in block.lines if isinstance(block, Equations) else ():
            if left.text:
                name = left.text
            for side in right.text.split("= ")[1:]:
                yield name, side


@pytest.mark.parametrize("criterion", ["discounted", "horizon"])
@pytest.mark.parametrize("policy", [None, "mixed"])
def test_the_closed_form_is_formulas_and_holds_at_another_discount(criterion, policy):
    for seed in range(8):
        text = reading_the_discount(seed, criterion)
        key, whole = explain(parse(text), policy), formula(parse(text), policy)
        index = next(k for k, piece in enumerate(whole.pieces) if piece.holds_at(DECLARED))
        printed = json.loads(whole.render("json"))["pieces"]
        forms = closed_forms(key)
        assert forms == {s: sympy.sympify(form) for s, form in printed[index]["values"].items()}
        other = DECLARED - Fraction(1, 997)
        assert whole.pieces[index].holds_at(other)
        for discount in (DECLARED, other):
            values = exact_values(text, policy, discount)
            assert {state: form.subs(γ, discount) for state, form in forms.items()} == values
            if criterion == "discounted":
                # The backups of an acyclic optimum are in numbers.
                last = "Solving them" if key.is_acyclic_optimum else "In numbers"
                for left, right in equations_before(last, key):
                    assert read(left, discount, values) == read(right, discount, values)
        assert key.check.expansion in (None, key.check.rewards)


def test_rewards_that_read_the_discount_make_no_power_series():
    """By hand, V(a) = (1/γ) / (1 − γ), and every step pays 2 at γ = 1/2."""
    model = parse("discount γ = 0.5\na --> a reward 1/γ")
    assert_in_order(
        explain(model), "V(a) = 1/γ + γ V(a)", "with γ = 0.5", "V(a) = 2 + 2·0.5 + 2·0.5²"
    )
    assert "Long division" not in explain(model).render()
    assert "V(a) = 1/γ + γ V(a)" in explain(model, brief=True).render()


@pytest.mark.parametrize(
    "text",
    [
        "a --> a reward (1 if γ < 0.7 else 5)",
        "var x in 0..floor(γ)\naction on: reward 1",
        # The state x=1 is reached at any other discount.
        "var x in 0..1\nstart x = 0\nstates reachable\n"
        "action on:\n  x' ~ {0: 2 * γ, 1: 1 - 2 * γ}\n  reward 1 + x",
    ],
)
def test_a_discount_that_cannot_be_a_symbol_stays_a_number(text):
    key = explain(parse(f"discount γ = 0.5\n{text}"))
    assert_in_order(key, ") = 1 + 0.5 V(", "There is no closed form", ") = 2")
    assert "Closed form" not in key.render() and "γ V" not in key.render()
    answer = json.loads(key.render("json"))
    assert (answer["symbols"], answer["states"][0]["formula"]) == ([], "2")


def test_at_a_breakpoint_the_key_takes_one_of_the_formulas_pieces():
    """Both states switch at 1/2. The first actions, a mix of both sides, are best only there."""
    model = parse("""
        discount γ = 0.5
        terminal t
        a --sure--> t reward 1/2
        a --risk--> t reward γ
        b --risk--> t reward γ
        b --sure--> t reward 1/2""")
    assert closed_forms(explain(model)) == {"a": Fraction(1, 2), "b": Fraction(1, 2), "t": 0}
    rows = json.loads(explain(model).render("json"))["states"]
    assert {row["state"]: row["policy"] for row in rows}["b"] == {"sure": "1"}


def test_a_terminal_value_is_that_of_its_own_step():
    model = parse("horizon 2\nvar x in 0..1\nterminal when x == 1 value time\naction on: x' = 1")
    assert_in_order(explain(model), "V₂(0) = V₁(1) V₂(1) = 0")


def test_a_trace_calls_the_discount_by_its_name():
    text = trace(parse("param γ = 3\ndiscount δ = 0.5\na --> a reward γ")).render(whole=True)
    assert "δΔₖ/(1−δ)" in text and "γ" not in text


@pytest.mark.parametrize("brief", [False, True])
@pytest.mark.parametrize(("word", "best", "worse"), [("reward", "max", "<"), ("cost", "min", ">")])
def test_several_classes_have_an_equation_for_the_gain(brief, word, best, worse):
    good, bad = (3, 1) if word == "reward" else (1, 3)
    model = parse(f"""
        average
        s --gamble--> a prob 1/2 | b prob 1/2
        s --sure--> b
        s --slow--> b {word} {bad}
        a --on--> a {word} {bad}
        b --on--> b {word} {good}""")
    assert_in_order(
        explain(model, brief=brief),
        f"g*(s) = {best}{{gamble: 0.5 g*(a) + 0.5 g*(b), sure: g*(b), slow: g*(b)}}",
        f"g*(s) + h(s) = {best}{{sure: h(b), slow: {bad} + h(b)}}",
        "In state s, the action gamble is dropped, since it leads to a worse gain",
        f"0.5 g*(a) + 0.5 g*(b) = 2 {worse} g*(s) = {good}",
    )
    assert_in_order(explain(model, "uniform", brief=brief), "g(a) = g(a)", "g(a) + h(a) =")


# By hand: a switches at 1/3 and b at 2/3. c follows b, and d never takes the way to b.
TWO_SWITCHES = """
    discount γ = 0.5
    terminal t
    a --sure--> t reward 1/3
    a --risk--> t reward γ
    b --sure--> t reward 2/3
    b --risk--> t reward γ
    c --on--> b
    d --stop--> t reward 5
    d --on--> b"""


@pytest.mark.parametrize(
    ("state", "q", "points"),
    [("a", False, ["1/3"]), ("c", False, ["2/3"]), ("d", False, []), ("d", True, ["2/3"])],
)
def test_only_the_breakpoints_of_what_is_shown_are_announced(state, q, points):
    result, shown = formula(parse(TWO_SWITCHES)), {"where": f'state == "{state}"', "q": q}
    text = result.render(**shown)
    assert re.findall(r"At γ = (\S+)", text) == points
    assert text.count("For ") == len(points) + 1
    pieces = json.loads(result.render("json", **shown))["pieces"]
    assert [piece["from"] for piece in pieces] == ["0", *points]
    assert list(dict.fromkeys(result.to_frame(**shown)["from"])) == ["0", *points]
    if not q:
        axes = result.plot(Figure().add_subplot(), where=shown["where"])
        assert [label.get_text() for label in axes.texts] == points


def test_each_format_has_the_breakpoints_of_the_steps_that_it_shows():
    """The choice at the last step in b is no part of the answer with both steps left."""
    model = parse("""
        discount γ = 0.5
        horizon 2
        terminal t
        b --sure--> t reward 1/3
        b --risk--> t reward γ
        b --wait--> c
        c --on--> t reward 9""")
    result = formula(model, range="1/4..1/2")
    assert "from sure to risk at step 2" in result.render()
    assert len(json.loads(result.render("json"))["pieces"]) == 2
    assert set(result.to_frame()["piece"]) == {1}


def test_a_merged_piece_still_leaves_out_a_point_without_a_formula():
    model = parse("""
        param x = 1
        discount 0.5
        terminal t
        a --stop--> t
        a --on--> t reward 1/x
        b --on--> t reward x""")
    text = formula(model, symbols="x", range="-1..1").render(where='state == "b"')
    assert "for −1 ≤ x ≤ 1, x ≠ 0:" in text and "Breakpoints" not in text


@pytest.mark.parametrize(("time", "totals"), [("", [3, 0]), (" duration 2", [1, -2])])
def test_a_backup_that_mixes_actions_with_different_gains(time, totals):
    """The gain of s is 1, and the other two states have no bias."""
    text = f"average\ns --up--> good reward 3{time}\ns --down--> bad{time}\n"
    loops = "good --> good reward 2{0}\nbad --> bad{0}".format(time and " duration 1")
    found = explain(parse(text + loops), "uniform", state="s")
    assert [option.total for option in found.backup.options] == totals
    assert "∞" not in found.render("table")


@pytest.mark.parametrize("criterion", ["discount 1/2", "average"])
@pytest.mark.parametrize("reward", [0, 1])
def test_no_formula_holds_where_a_loop_takes_no_time(criterion, reward):
    text = f"""param p = 1/2
{criterion}
a --> a prob p duration 0 reward {reward} | b prob 1 - p duration 1 reward 0
b --> b duration 1"""
    (piece,) = formula(parse(text), symbols="p").pieces
    assert piece.holds_at(Fraction(0)) and not piece.holds_at(Fraction(1))


def test_formulas_with_no_breakpoint_are_shown():
    assert "V*(0,0) = γ¹³" in formula(example("dyna_maze")).render("table")
