"""`mark`. In PATIENCE, by hand: V(a) = 16/3 by `go` and 5 by `stay`, and V(b) = 20/3 or 13/2."""

import csv
import datetime
import json
import pickle
import random
from math import inf, isnan

import openpyxl
import pandas as pd
import pytest

from mdpdsl import MdpError, evaluate, example, formula, mark, parse, solve
from mdpdsl.report.algebra import written
from tests.solvers.oracle import toy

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
    assert sum(one.right == sum(~model.is_terminal) for one in students) == 3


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
        ("5 4/3", "no sign"),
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
        ("5.3", "0.01", "wrong"),
        ("5.3", "0.1%", "wrong"),
        ("16/3 ≈ 5", "1/3", "right"),
        ("16/3 = 5.5", "1/3", "wrong"),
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


@pytest.mark.parametrize(
    ("value", "right", "wrong"),
    [
        ("80/7", ["11", "11.4", "11,4", "11.32", "11.54", "23/2"], ["10", "11.0", "11.3", "11.55"]),
        ("0.001", ["1e-3", "0.00101", "0.1%"], ["0", "0.00", "0.002", "0.001011"]),
        ("0.104", ["0.10", "0,10", "10%", "V = 0,10", "1.0e-1"], ["0.1", "0.100", "1/10", "0.11"]),
        ("1234", ["1.2e3", "1200", "1.2×10³", "12*10^2"], ["1e3", "1000", "1.200e3", "1200.0"]),
        ("-1.25", ["-1.2", "−1.3", "V = –1.3"], ["1.2", "-1", "-1.20", "-1.4"]),
        ("0", ["0", "0.0", "-0"], ["0.001", "1.0e-30"]),
    ],
)
def test_by_default_a_value_is_within_one_percent_or_rounded(value, right, wrong):
    model = parse(f"discount 0.5\nterminal b\na --> b reward {value}")
    verdicts = dict.fromkeys(right, "right") | dict.fromkeys(wrong, "wrong")
    assert {text: marked("value", text, model=model).verdict for text in verdicts} == verdicts


def test_the_solvers_error_is_not_held_against_a_student(monkeypatch):
    """In doubles, 0.125 / (1 − 0.9) is not 1.25 exactly."""
    monkeypatch.setattr("mdpdsl.analysis.answer_key.as_for_a_backup", lambda model: model)
    model = parse("discount 0.9\na --> b reward 0.125\nb --> a reward 0.125")
    found = [marked("value", text, model=model) for text in ("1.2", "1.3", "1.4")]
    assert [each.verdict for each in found] == ["right", "right", "wrong"] and found[0].bound > 0


def test_the_report_names_its_rule():
    model, rows = parse(PATIENCE), [("student", "state", "value"), ("s", "a", "5")]
    assert "off by 1%, or correctly rounded" in mark(model, rows).render()
    assert "off by 1%." in mark(model, rows, tolerance="1%").render()
    assert json.loads(mark(model, rows).render("json"))["rounding"] is True


@pytest.mark.parametrize(
    ("kind", "text", "verdict"),
    [
        ("value", "2 + 10/3 = 16/3 = 5.33 = 5.3", "right"),
        ("value", "16/3 ≈ 5,3", "right"),
        ("value", r"V \approx 16/3 \approx 5.34", "right"),
        ("value", "16/3 = 5.34", "wrong: two of its sides"),
        ("value", "16/3 = 107/20", "wrong: two of its sides"),
        ("value", "V ≈ 7 ≈ 5.33", "wrong: two of its sides"),
        ("formula", "F = (2+4g)/(1-g)/(1+g) = 4/0.75 = 5.3", "right"),
        ("formula", "F ≈ 5.34", "right"),
        ("formula", "16/3 = F", "right"),
        ("formula", "g(2+4g)/(g-g^3) = F", "right"),
        ("formula", "F = 5.34", "wrong: its number"),
        ("formula", "F ≈ 99", "wrong: its number"),
        ("formula", "F = 16/3 = 6", "wrong: two of its sides"),
        ("formula", "F = 8/(1+g)", "wrong: two of its sides"),
        ("formula", "g(1+g) = F", "wrong: two of its sides"),
        ("formula", "1/(1-2g) = 0", "wrong: its number"),
    ],
)
def test_every_link_of_a_chain_must_hold(kind, text, verdict):
    found = marked(kind, text.replace("F", "(2+4g)/(1-g^2)"))
    assert f"{found.verdict}: {found.reason}".startswith(verdict)


@pytest.mark.parametrize(("kind", "answer"), [("value", "5.33"), ("formula", "(2+4g)/(1-g^2)")])
def test_a_left_side_must_name_the_state_that_is_asked(kind, answer):
    right = ["V", "V*", "V(s)", "v_π(s)", "V*(A)", "V_a", "J[a]", "V(s = a)", r"V^{*}(\text{a})"]
    wrong = ["V(b)", "v_π(B)", "V_b", "V_{b}^*", r"V^\pi_b", "V[b]", "Q(a, go)", "q*(a,go)"]
    verdicts = dict.fromkeys(right, "right") | dict.fromkeys(wrong, "wrong")
    verdicts["V(c)"] = "unreadable"
    found = {left: marked(kind, f"{left} = {answer}") for left in verdicts}
    assert {left: each.verdict for left, each in found.items()} == verdicts
    assert found["V(b)"].reason == "its left side names the state b"


@pytest.mark.parametrize(
    ("text", "state", "right", "wrong"),
    [
        ("s --> t reward 1\nt --> s reward 1", "t", ["V(t)"], ["V(s)"]),
        ("s0 --> s1 reward 1\ns1 --> s0 reward 1", "s0", ["V(s_0)", "V(s₀)"], ["V(s_{1})"]),
        (
            "var s in 0..1\nvar t in 0..1\naction go:\n    reward 1",
            "0,1",
            ["V(0,1)", "V((0, 1))", "V(s=0,t=1)", "V(s, t)"],
            ["V(1,0)", "V(t=0,s=1)"],
        ),
    ],
)
def test_a_left_side_is_read_as_the_state_column_is(text, state, right, wrong):
    model = parse(f"discount 0.5\n{text}")
    found = [marked("value", f"{left} = 2", state, model).verdict for left in right + wrong]
    assert found == ["right"] * len(right) + ["wrong"] * len(wrong)


@pytest.mark.parametrize("in_fractions", [True, False])
def test_under_average_an_action_is_right_if_some_policy_with_it_loses_no_gain(
    monkeypatch, in_fractions
):
    if not in_fractions:
        monkeypatch.setattr("mdpdsl.analysis.answer_key.as_for_a_backup", lambda model: model)
    for seed in range(40):
        small = toy(seed)
        policies = [(policy, small.gains(policy)) for policy in small.policies()]
        best = [
            max(small.sign * gains[s] for _, gains in policies) for s in range(len(small.actions))
        ]
        rows, losses, right = [("student", "state", "action")], {}, {}
        for number, (policy, gains) in enumerate(policies):
            losses[str(number)] = lost = [
                b - small.sign * g for b, g in zip(best, gains, strict=True)
            ]
            for s, shares in enumerate(policy):
                for a in shares:
                    rows += [(number, f"s{s}", f"a{a}"), (f"s{s} a{a}", f"s{s}", f"a{a}")]
                    if lost[s] < 1e-20:
                        right.setdefault(f"s{s}", set()).add(f"a{a}")
        result = mark(parse(small.text("average")), rows)
        for name, one in result.students.items():
            given = [each for each in one.marks if each.given]
            assert all((m.verdict == "right") == (m.given in m.expected) for m in given)
            assert not given or (one.right == len(given)) == (one.loss <= one.loss_bound)
            if name in losses:
                assert (one.right == len(given)) == (max(losses[name]) < 1e-20)
            else:
                assert all(set(each.expected) == right[each.state] for each in given)


def test_detours_that_are_right_alone_may_close_a_worse_loop():
    model = parse(
        "average\na --stay--> a reward 1\nb --stay--> b reward 1\na --over--> b\nb --over--> a"
    )
    assert student(model, {"a": "over", "b": "stay"})[1:3] == (2, 0)
    both = student(model, {"a": "over", "b": "over"})
    assert both[1:3] == (0, 1) and "closes a loop" in both.marks[0].reason


def test_forced_actions_and_terminal_values_are_no_questions():
    model = parse(PATIENCE + "\na --quit--> end\nterminal end")
    rows = [("student", "state", "action", "value", "formula"), ("x", "a", "go", "", "")]
    rows += [("y", "a", "go", "", ""), ("y", "b", "back", "", ""), ("y", "end", "-", "0", "0")]
    result = mark(model, rows)
    assert result.questions == [("a", "action")] and "the action of b" in result.notes[0]
    assert [(one.right, len(one.marks)) for one in result.students.values()] == [(1, 1)] * 2


@pytest.mark.parametrize("kind", ["action", "value", "formula"])
def test_a_date_is_unreadable(kind):
    dates = ["2027-01-02", "2027/1/2", "2-Jan", "Jul-80", "1/2/2027", "16/3/27", "02.01.2027"]
    dates += ["02.Jan", "16. Mrz", "02-févr.", "January 2, 2027", "1月2日", "1/2/2027 0:00"]
    assert all("spreadsheet" in marked(kind, text).reason for text in dates)
    assert marked(kind, "2027-01-02").verdict == "unreadable"
    assert "spreadsheet" in marked(kind, "1", state="2-Jan").reason


def test_what_only_looks_like_a_date_is_read():
    assert [marked("value", x).verdict for x in ("16/3", "1/2", "160/3/10")] == [
        "right",
        "wrong",
        "right",
    ]
    arrows = '"2-Jan" --"3-Jan"--> "2-Jan" reward 2 - decay\n"2-Jan" --rest--> "2-Jan"'
    model = parse(f"param decay = 1\naverage\n{arrows}")
    assert marked("action", "3-Jan", "2-Jan", model).verdict == "right"
    assert marked("formula", "2-decay", "2-Jan", model).verdict == "right"


def test_date_cells_are_unreadable(tmp_path):
    header, book = ["student", "state", "value"], openpyxl.Workbook()
    for row in (header, ["s", "a", datetime.date(2027, 3, 16)]):
        book.active.append(row)
    book.save(tmp_path / "answers.xlsx")
    frame = pd.DataFrame([["s", "a", pd.Timestamp(2027, 3, 16)]], columns=header)
    for table in (tmp_path / "answers.xlsx", frame, frame.astype(object)):
        (found,) = mark(parse(PATIENCE), table).students["s"].marks
        assert found.verdict == "unreadable" and "spreadsheet" in found.reason


def test_a_student_called_sum_is_no_row_of_totals():
    rows = [("student", "state", "value"), ("x", "a", "5.33"), ("Sum", "a", "5.33")]
    result = mark(parse(PATIENCE), [*rows, ("Total", "", "10.66")])
    assert {name: one.right for name, one in result.students.items()} == {"x": 1, "Sum": 1}
    assert result.notes == ["row 4 is ignored: Total"]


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


def test_tied_actions_that_never_end_are_wrong():
    model = parse("discount 1\nstart a\na --wait--> a\na --go--> b reward 1\nterminal b")
    waiting = student(model, {"a": "wait"})
    assert (waiting.right, waiting.loss, waiting.marks[0].expected) == (0, 1, ["go"])
    ring = parse(
        "discount 1\nterminal t\na --on--> b\nb --on--> a\n"
        "a --out--> t reward 1\nb --out--> t reward 1"
    )
    assert student(ring, {"a": "on", "b": "out"}).right == 2
    assert student(ring, {"a": "out", "b": "on"}).right == 2
    circling = student(ring, {"a": "on", "b": "on"})
    assert circling.right < 2 and circling.loss == 1
    free = parse("discount 1\nterminal t\na --wait--> a\na --out--> t")
    assert student(free, {"a": "wait"}).right == student(free, {"a": "out"}).right == 1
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
    [(("who", "state", "value"), "no column student"), (("student", "state", "v"), "nothing to")],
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


def test_a_loss_in_a_model_with_rates():
    lines = "up --run--> down rate 1 reward 2\ndown --fix--> up rate 3\ndown --slow--> up rate 1"
    rows = [("student", "state", "action"), ("s1", "down", "slow")]
    # A cycle pays 2, and takes 1 + 1/3 at best, or else 1 + 1.
    assert mark(parse(f"average\n{lines}"), rows).students["s1"].loss == 3 / 2 - 1


@pytest.mark.parametrize(
    ("state", "kind", "text", "verdict"),
    [
        ("s'", "value", "V(s') = 4", "right"),
        ("s'", "value", "V_s' = 4", "right"),
        ("s'", "value", "V(s) = 4", "wrong"),
        ("s", "action", "π(s') = go", "wrong"),
        ("s", "action", "π('s') = go", "right"),
    ],
)
def test_a_prime_on_the_left_side_is_part_of_a_states_name(state, kind, text, verdict):
    arrows = """s --go--> "s'"\ns --wait--> s\n"s'" --go--> "s'" reward 2"""
    rows = [("student", "state", kind), ("s1", state, text)]
    (found,) = mark(parse(f"discount 0.5\n{arrows}"), rows).students["s1"].marks
    assert found.verdict == verdict
