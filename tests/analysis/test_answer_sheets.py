"""`mark` on a form's sheet. By hand, V(good) = 80/7, V(worn) = 50/7 and Q(worn, ride) = 47/7.

From 0, the sweeps give (4, 1), (6, 1.8) and (7.12, 2.8).
"""

import pytest

from mdpdsl import MdpError, mark, parse

BIKE = """discount γ = 0.8
good --ride--> good prob 0.5 reward 4 | worn prob 0.5 reward 4
worn --ride--> worn reward 1
worn --mend--> good reward -2
policy always:
    otherwise: ride"""
FORM = """Timestamp,Email Address,Student ID,1. What is V*(good)?,V(worn),V(worn) [Score],\
"Q(worn, ride)",V₃(worn),Best action in worn?,Formula for V(worn),Comments
2027/01/04 9:15:02,a@example.org,007,11 3/7,~7.14,-- / 1,"Q(worn, ride) = 47/7",2.8,mend,\
(2𝛾²-2+5𝛾-2𝛾²)/((1-𝛾)(1+𝛾/2)),
2027/01/04 9:16:40,b@example.org,008,11.4,-7 1/7,-- / 1,7.14,7.14,ride,,Hard!
"""


def verdict(heading, text, model=BIKE, **settings):
    found = mark(parse(model), [("Name", heading), ("s", text)], **settings)
    return found.students["s"].marks[0].verdict


def test_a_form_has_a_row_for_each_student(tmp_path):
    (tmp_path / "form.csv").write_text(FORM, "utf-8")
    found = mark(parse(BIKE), tmp_path / "form.csv")
    assert found.students["007"].right == 6
    assert {(m.state, m.kind): m.verdict for m in found.students["008"].marks} == {
        ("good", "value"): "right",
        ("worn", "value"): "wrong",
        ("worn", "Q(ride)"): "wrong",
        ("worn", "V3"): "wrong",
        ("worn", "action"): "wrong",
        ("worn", "formula"): "missing",
    }
    assert found.notes == [
        "not marked: the columns Comments",
        "V3 is the value after sweep 3, starting from 0, as in `trace`",
    ]
    assert "the Q(ride) of worn (7.14) is wrong, expected 6.71429" in found.render("csv")


@pytest.mark.parametrize(
    ("heading", "text", "wanted"),
    [
        ("V(worn)", "7⅐", "right"),
        ("V(worn)", "≈ 7 1/7", "right"),
        ("V(worn)", "6 8/7", "unreadable"),
        ("V_{2}(good)", "V2(good) = 6", "right"),
        ("V_2(good)", "V3(good) = 6", "wrong"),
        ("V0(good)", "0", "right"),
        ("V^(2)(good)", "6", "right"),
        ("V2(good)", "V2_worn = 6", "wrong"),
        ("V2(good)", "V_2^*(good) = 6", "right"),
        ("V(worn)", "7 (1/7)", "unreadable"),
        ("V(worn)", r"V = 7\frac{1}{7}", "unreadable"),
        ("Q(worn, ride)", "Q(good) = 47/7", "unreadable"),
        ("Q1(a) What is V(worn), to 2 decimal places? (3 points)", "7.14", "right"),
        ("2b. Best action in worn? [1 mark]", "mend", "right"),
        ("Give the best action in each state [worn]", "mend", "right"),
        ("4. Which action is best in worn?", "mend", "right"),
        ("What is the optimal value of state worn?", "7.14", "right"),
        ("V^{π*}(worn)", "7.14", "right"),
        ("V(worn) in terms of γ", "(5γ-2)/((1-γ)(1+γ/2))", "right"),
        ("π*(worn)", "mend", "right"),
        ("π*(worn)", "π(worn)=mend", "right"),
        ("π*(worn)", "π_*(worn) = mend", "right"),
        ("π*(worn)", r"\pi^{*}(worn) = mend", "right"),
        ("π*(worn)", "pi*(s) = ride", "wrong"),
        ("π*(worn)", "π(good) = mend", "wrong"),
        ("Q(worn, ride)", "Q(worn, mend) = 47/7", "wrong"),
        ("Q(worn, ride)", "V(worn) = 47/7", "wrong"),
    ],
)
def test_headings_and_answers_as_they_are_typed(heading, text, wanted):
    assert verdict(heading, text) == wanted


def test_a_policys_own_q_and_sweeps():
    # V(worn) = 5 and V(good) = 10.
    assert verdict("Q^π(worn, mend)", "6", policy="always") == "right"
    assert verdict("V3(worn)", "2.44", policy="always") == "right"


def test_one_form_asks_about_a_policy_and_the_optimum():
    headings = ["V^π(worn)", "V*(worn)", "V3*(worn)", "Best action in worn", "Formula for V*(worn)"]
    right = ["5", "50/7", "2.8", "mend", "(5γ-2)/((1-γ)(1+γ/2))"]
    swapped = ["50/7", "5", "2.44", "ride", "1/(1-γ)"]
    rows = [("student", *headings), ("s1", *right), ("s2", *swapped)]
    found = mark(parse(BIKE), rows, policy="always")
    assert [student.right for student in found.students.values()] == [5, 0]
    assert found.students["s2"].loss == pytest.approx((80 / 7 - 10 + 50 / 7 - 5) / 2)
    assert "the optimal value of worn (5) is wrong, expected 7.14286" in found.render("csv")
    with pytest.raises(MdpError, match="against the optimum only"):
        verdict("π(worn)", "ride", policy="always")


@pytest.mark.parametrize(
    ("heading", "text", "wanted"),
    [
        ("V^always(worn)", "5", "right"),
        ("V_{always}(worn)", "about 5", "right"),
        ("Value of worn under the policy always", "V^π(worn) = 5", "right"),
        ("V^π(worn)", "V*(worn) = 5", "wrong"),
        ("V*(worn)", "V^π(worn) = 50/7", "wrong"),
        ("V*(worn)", "V^{π*}(worn) = 50/7", "right"),
    ],
)
def test_a_policy_and_the_optimum_are_told_apart(heading, text, wanted):
    assert verdict(heading, text, policy="always") == wanted


def test_a_question_with_no_right_answer_is_refused_though_nobody_answers_it():
    with pytest.raises(MdpError, match="against the optimum only"):
        mark(parse(BIKE), [("Name", "V(worn)", "π(worn)"), ("s", "5", "")], policy="always")


def test_compass_points_are_directions_unless_they_are_actions():
    both = "discount 0\ns --up--> s reward 1\ns --down--> s"
    assert [verdict("action in s", x, both) for x in ("North", "south")] == ["right", "wrong"]
    assert verdict("action in s", "north", both + "\ns --north--> s") == "wrong"


@pytest.mark.parametrize(
    ("headings", "message"),
    [
        (["V(wron)"], r"column 2 \(V\(wron\)\): .*wron"),
        (["Q(good, mend)"], "mend cannot be taken in good"),
        (["Q(good)"], "a state and an action"),
        (["V(good)", "V*(good)"], "asks the same as V"),
        (["V^π(good)"], "asks about a policy"),
        (["Given V(good), find V(worn)"], "more than one question"),
        (["V(good) after 2 sweeps"], "may change the question: after, 2"),
        (["V(good) when γ = 0.5"], "may change the question"),
        (["Given V(good) = 3, what is the other value?"], "may change the question"),
        (["Worst action in worn"], "may change the question: worst"),
        (["V(good) (use the Bellman formula)"], "may change the question"),
        (["V^{π_1}(good)"], "a number after π"),
        (["0.9 V(good)"], "may change the question"),
        (["-V(good)"], "may change the question"),
        (["Question 1"], "no column state"),
    ],
)
def test_a_heading_that_is_unclear_is_refused(headings, message):
    with pytest.raises(MdpError, match=message):
        mark(parse(BIKE), [("student", *headings), ("s", *["1"] * len(headings))])


def test_a_step_on_the_left_side_must_be_the_first_decision():
    model = "horizon 3\ns --go--> s reward 1"
    found = [verdict("V(s)", f"V_{step}(s) = 3", model) for step in (0, 1, 2, 3)]
    assert found == ["right", "right", "wrong", "right"]


def test_rows_with_one_name_are_marked_apart():
    found = mark(parse(BIKE), [("Name", "V(worn)", "V(good)"), ("Li", "7.14", ""), ("Li", "", "1")])
    assert {name: each.right for name, each in found.students.items()} == {
        "Li (row 2)": 1,
        "Li (row 3)": 0,
    }


def test_an_address_names_students_where_nothing_else_does():
    rows = [("Email", "Name", "V(worn)"), ("a@example.org", "", "7"), ("b@example.org", "Li", "7")]
    assert list(mark(parse(BIKE), rows).students) == ["a@example.org", "Li"]


def test_headings_of_several_lines(tmp_path):
    text = 'Name;"1.\nWhat is\nthe value\nV(worn)?";"Points - 1.\nV(worn)"\ns;7,14;1\n'
    (tmp_path / "form.csv").write_text(text)
    found = mark(parse(BIKE), tmp_path / "form.csv")
    assert (found.students["s"].right, found.notes) == (1, [])


def test_a_discount_whose_rate_is_no_fraction():
    # The reward flows at rate 1 for ever, so it is worth 1 / log 2.
    model = "discount 0.5\nvar x in 0..1\naction a:\n  reward 1\n  at rate 1:\n    x' = 1 - x"
    assert verdict("V(0)", "1.443", model) == "right"


def test_a_gradebook_does_not_hide_a_column_that_is_not_marked(run, tmp_path):
    (tmp_path / "form.csv").write_text("Name,V(worn),How good is good?\ns,7.14,11")
    done = run("mark", "-", tmp_path / "form.csv", "--format", "csv", input=BIKE)
    assert "not marked: the columns How good is good?" in done.stderr
