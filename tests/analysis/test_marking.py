"""`mark`. In PATIENCE, by hand: V(a) = 16/3 by `go` and 5 by `stay`, and V(b) = 20/3 or 13/2."""

import csv
import json
import pickle
import random
from math import inf, isnan

import pytest

from mdpdsl import MdpError, evaluate, example, formula, mark, parse, solve
from mdpdsl.report.algebra import written

PATIENCE = """param pay = 4
discount γ = 0.5
a --stay--> a reward 5/2
a --go--> b reward 2
b --back--> a reward pay"""


def marked(kind, text, state="a", model=None, **settings):
    rows = [("student", "state", kind), ("s", state, text)]
    return mark(model or parse(PATIENCE), rows, **settings).students["s"].marks[0]


def student(model, actions):
    rows = [("student", "state", "action"), *(("s", *each) for each in actions.items())]
    return mark(model, rows).students["s"]


@pytest.mark.parametrize(
    "text",
    [
        "(2+4g)/(1-g^2)",
        "(2 + 4γ)/(1 − γ²)",
        "V*(a) = (2 + 4γ) / (1 − γ²) = 16/3",
        "2*(1+2*gamma)/((1-gamma)*(1+gamma))",
        "(4*γ + 2)/(1 - γ**2)",
        "3/(1-g) - 1/(1+g)",
        "-(2 + pay·g)(g^2 – 1)^-1",
        "2[1+2g](1-gg)⁻¹",
        "（２＋４ｇ）/(1-g^2).",
        "(1+2g)/(.5-0.5g^2)",
        r"$\frac{2 + 4\,\gamma}{\left(1 - \gamma^{2}\right)}$",
        "(2+4g)(1 + g^2 + ... + g^8)/(1-g^10)",
    ],
)
def test_any_equivalent_formula_is_right(text):
    assert marked("formula", text).verdict == "right"


@pytest.mark.parametrize(
    "text",
    ["(2+4g)/(1-g)^2", "2+4g/(1-g^2)", "16/3", "(2+4g)/(1+-g^2) = g", "(2+4g)/(1-g^2)+1e-40"],
)
def test_a_formula_that_only_comes_close_is_wrong(text):
    assert marked("formula", text).verdict == "wrong"


def test_the_right_piece_is_that_of_the_declared_discount():
    assert "other values of γ" in marked("formula", "2.5/(1-g)").reason
    for discount, verdicts in (("0.2", ["right", "wrong"]), ("1/3", ["right", "right"])):
        model = parse(PATIENCE, discount=discount)
        texts = ["2.5/(1-g)", "(2+4g)/(1-g^2)"]
        assert [marked("formula", text, model=model).verdict for text in texts] == verdicts


def test_names_run_together_and_a_power_takes_the_last():
    model = parse(
        "param α = 0.5\ndiscount γ = 0.9\na --> b prob α | c prob 1 - α\n"
        "b --> d\nd --> c reward 1\nterminal c"
    )
    texts = {"αγ²": "right", "ag^2": "right", "alphagamma^2": "right", "(ag)^2": "wrong"}
    assert {t: marked("formula", t, model=model, symbols="α,γ").verdict for t in texts} == texts


@pytest.mark.parametrize(
    ("model", "symbols"),
    [
        (lambda: example("recycling_robot"), "α,β,γ"),
        (lambda: example("two_state", horizon=25), None),
        (lambda: example("racing_car", horizon=9), None),
        (lambda: example("four_by_three"), "step"),
    ],
)
def test_every_form_that_we_print_is_read_back(model, symbols):
    model = model()
    pieces = formula(model, symbols=symbols).pieces
    rows = [("student", "state", "formula")]
    for number, piece in enumerate(pieces):
        for state, value in zip(model.states, piece.stages[0].values, strict=True):
            rows += [(f"{number} {k}", state, written(value)[k]) for k in range(3)]
    students = mark(model, rows, symbols=symbols).students.values()
    marks = [each for one in students for each in one.marks]
    assert all(each.verdict == "right" or "other values" in each.reason for each in marks)
    assert sum(one.right == len(model.states) for one in students) == 3


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("9^9^9", "power"),
        ("((9^999)^999)^999", "too large"),
        ("((1+g)^999)^999", "too large"),
        ("(g^999)^999", "too large"),
        ("1e999999999", "digits"),
        ("2^g", "power"),
        ("(" * 900 + "1" + ")" * 900, "nested"),
        ("1^" * 900 + "1", "nested"),
        ("1+" * 2000 + "1", "longer"),
        ("1+1+...+2", "too large"),
        ("1+g+...+2g^5", "not geometric"),
        ("1+g+...", "last term"),
        ("1/(g-g)", "zero"),
        ("5/2(1-g)", "brackets"),
        ("5 1/3", "no sign"),
        ("(2+4g", "not closed"),
        ("(2+4g)/(1-g^2) # +1", "#"),
        ("2+x", "x has no meaning"),
        ("__import__('os').getcwd()", "out of place"),
    ],
    ids=lambda text: text[:12],
)
def test_an_unreadable_answer_says_why_and_the_rest_go_on(text, reason):
    rows = [("student", "state", "formula"), ("x", "a", text), ("y", "a", "(2+4g)/(1-g^2)")]
    x, y = mark(parse(PATIENCE), rows).students.values()
    assert x.marks[0].verdict == "unreadable" and reason in x.marks[0].reason and y.right == 1


def test_noise_is_never_right_and_never_raises():
    draw = random.Random(0)
    parts = [
        *[
            "g",
            "γ",
            "1",
            "2",
            "0",
            ".5",
            "+",
            "-",
            "*",
            "/",
            "^",
            "(",
            ")",
            "(",
            ")",
            "²",
            "⁻¹",
            "…",
            "=",
            ",",
            "%",
            "inf",
            "V(",
            "{",
            "}",
            "\\frac",
        ],
        " ",
    ]
    rows = [("student", "state", "action", "value", "formula")]
    rows += [
        (n, "a", *["".join(draw.choices(parts, k=draw.randint(1, 7)))] * 3) for n in range(1500)
    ]
    assert not any(each.right for each in mark(parse(PATIENCE), rows).students.values())


@pytest.mark.parametrize(
    ("text", "tolerance", "verdict"),
    [
        ("5.33", None, "right"),
        ("5,33", None, "right"),
        ("5.333", None, "right"),
        ("5,333", None, "unreadable"),
        ("V(a) = 16/3 ≈ 5.33333", None, "right"),
        ("16/3 = 7", None, "wrong"),
        ("5.3", None, "wrong"),
        ("-5.33", None, "wrong"),
        ("inf", None, "wrong"),
        ("5.3", "1%", "right"),
        ("5.27", "1%", "wrong"),
        ("5", "1/3", "right"),
        ("16/3", 0, "right"),
        ("5.33333333333333333333", 0, "wrong"),
    ],
)
def test_values_within_the_tolerance(text, tolerance, verdict):
    assert marked("value", text, tolerance=tolerance).verdict == verdict


def test_zero_does_not_pass_for_a_tiny_value():
    model = parse("discount 0.5\na --> a reward 0.002")
    assert [marked("value", x, model=model).verdict for x in ("0", "0.004")] == ["wrong", "right"]


def test_a_policy_has_its_own_values():
    model = example("corner_grid")
    assert marked("value", "−∞", "(2,1)", model, policy="north").verdict == "right"
    assert marked("value", "-14", "0,1", model, policy="uniform").verdict == "right"
    with pytest.raises(MdpError, match="optimum only"):
        marked("action", "up", "0,1", model, policy="uniform")


def test_every_tied_action_is_right_however_it_is_written():
    """Sutton and Barto's figure 4.1: from (1,1), up and left are equally near the corner."""
    model = example("corner_grid")
    right = ["up", "LEFT", "go(up)", "go left", "↑←", "go(up), go(left)", "up or left"]
    verdicts = dict.fromkeys(right, "right") | {"down": "wrong", "up/down": "wrong"}
    verdicts |= {"sideways": "unreadable"}
    assert {t: marked("action", t, "(1,1)", model).verdict for t in verdicts} == verdicts


def test_the_loss_is_measured_from_the_start():
    assert student(parse(PATIENCE + "\nstart a"), {"a": "stay"}).loss == pytest.approx(1 / 3)
    assert student(parse(PATIENCE), {"a": "stay"}).loss == pytest.approx((1 / 3 + 1 / 6) / 2)
    assert student(parse(PATIENCE), {"a": "go"}).loss == 0
    assert isnan(student(parse(PATIENCE), {"a": "back"}).loss)
    assert student(parse(PATIENCE, average=True), {"a": "stay"}).loss == pytest.approx(3 - 2.5)
    # With two steps left, go earns 2 + 4/2, and stay 2.5 + 2.5/2.
    assert student(parse(PATIENCE + "\nstart a", horizon=2), {"a": "stay"}).loss == 0.25
    costs = parse("discount 0.5\na --low--> a cost 1\na --high--> a cost 4")
    assert student(costs, {"a": "high"}).loss == pytest.approx(6)


def test_a_whole_policy_loses_what_evaluate_says():
    model, draw = example("frozen_lake"), random.Random(0)
    best = solve(model)
    for _ in range(5):
        policy = {state: draw.choice(model.actions) for state in best.policy}
        loss = best.start_value - evaluate(model, policy).start_value
        assert student(model, policy).loss == pytest.approx(loss)


def test_actions_that_never_end_lose_even_if_each_ties():
    model = parse("discount 1\nstart a\na --wait--> a\na --go--> b reward 1\nterminal b")
    waiting = student(model, {"a": "wait"})
    assert (waiting.right, waiting.loss) == (1, 1)
    assert student(example("corner_grid"), {"(0,1)": "up"}).loss == inf


def test_rows_that_are_missing_repeated_or_astray():
    rows = [("Student", "State", "Value"), ("x", "a", 16 / 3), ("x", "b", 20 / 3)]
    rows += [("y", "A", "5.33"), ("y", "a", "7"), ("y", "c", "1"), ("", "b", "6.67")]
    students = mark(parse(PATIENCE), rows).students
    assert {name: [m.verdict for m in each.marks] for name, each in students.items()} == {
        "x": ["right", "right"],
        "y": ["unreadable", "missing", "unreadable"],
        "(no name in row 7)": ["missing", "right"],
    }


@pytest.mark.parametrize(
    ("header", "message"),
    [(("name", "state", "value"), "no column student"), (("student", "state", "v"), "nothing to")],
)
def test_a_table_without_the_columns_is_refused(header, message):
    with pytest.raises(MdpError, match=message):
        mark(parse(PATIENCE), [header, ("x", "a", "1")])


def test_students_text_stays_text_in_every_format():
    name, text = "=cmd|<b>&\\input{x}\x1b[31m", "@<i>$\\end{document}"
    rows = [("student", "state", "action", "formula"), (name, "a", "stay", text)]
    result = pickle.loads(pickle.dumps(mark(parse(PATIENCE), rows)))
    (row,) = csv.DictReader(result.render("csv").splitlines())
    assert row["student"].startswith("'=cmd") and row["wrong"] == row["unreadable"] == "1"
    assert "\x1b" not in result.render() and "<b>" not in result.render("html")
    assert "\\input" not in result.render("latex") and "<i>" not in result.render("markdown")
    assert "\\end{document}" not in result.render("latex")
    assert json.loads(result.render("json"))["students"][0]["marks"][1]["given"] == text
    assert result.to_frame()["loss"].tolist() == pytest.approx([0.25])


@pytest.mark.parametrize(
    ("criterion", "right", "wrong"),
    [
        ("discount γ = 1/2", ["p/(1-γ)", "q/(1-γ)"], ["2p", "(p+q)/(2(1-γ))", "1/(1-γ)"]),
        ("horizon 2", ["2p", "2q", "p+q"], ["3p-q", "p*q+2"]),
        ("average", ["p", "q"], ["(p+q)/2"]),
    ],
)
def test_the_formula_of_any_tied_policy_is_right(criterion, right, wrong):
    arrows = "a --x--> a reward p\na --y--> a reward q\na --z--> a reward 1"
    model = parse(f"param p = 2\nparam q = 2\n{criterion}\n{arrows}")
    symbols = "p,q,γ" if "γ" in criterion else "p,q"
    found = [marked("formula", text, "a", model, symbols=symbols).verdict for text in right + wrong]
    assert found == ["right"] * len(right) + ["wrong"] * len(wrong)


def test_tied_formulas_beside_a_free_loop():
    text = "param q = 2\nparam r = 2\ndiscount 1\nterminal b\n"
    model = parse(text + "a --x--> b reward q\na --y--> b reward r\na --z--> a")
    found = [marked("formula", x, "a", model, symbols="q,r").verdict for x in ("q", "r", "2")]
    assert found == ["right", "right", "wrong"]


@pytest.mark.parametrize(
    ("variables", "written", "meant"),
    [
        ("var on[1..2] in 0..1", "[0, 1]", "on=[0,1]"),
        ("var on[1..2] in 0..1\nvar n in 0..3", "([0,1], 3)", "on=[0,1],n=3"),
        ('grid """\n. S\n"""', "S", "pos=(0,1)"),
    ],
)
def test_a_state_by_its_array_or_its_letter(variables, written, meant):
    model = parse(f"discount 0.5\n{variables}\naction go:\n    reward 1")
    found = marked("value", "2", written, model)
    assert (found.state, found.verdict) == (meant, "right")
