"""--where, --axes, --digits and data frames."""

import json
import re
from fractions import Fraction

import pytest
from matplotlib.figure import Figure

import mdpdsl

SHOP = """
param low = 1
discount 0.5
var value in 0..2
var day in {mon, tue}
var due[1..2] in bool
def coming = sum(due)
action order(q in {0, 0.5}, rush in bool) when value < 2:
    reward q * value - rush
action close when value == 2:
    end
"""


@pytest.fixture(scope="module")
def shop():
    return mdpdsl.solve(mdpdsl.parse(SHOP))


@pytest.mark.parametrize("format", ["table", "json", "csv", "markdown"])
@pytest.mark.parametrize("q", [False, True])
def test_where_keeps_just_those_states(shop, format, q):
    text = shop.render(format, q=q, where="value == low and day == tue and coming == 2").replace(
        "\\", ""
    )
    assert [state for state in shop.model.states if state in text and state != "end"] == [
        "value=1,day=tue,due=[true,true]"
    ]


def test_where_under_a_horizon_and_without_variables():
    model = mdpdsl.parse("horizon 2\n1 --> 2 reward 1\n2 --> 3 reward 1\n3 --> out\nterminal out")
    steps = json.loads(mdpdsl.solve(model).render("json", where="state >= 2"))["steps"]
    assert [[(s["state"], s["value"]) for s in each["states"]] for each in steps] == [
        [("2", 1), ("3", 0)]
    ] * 2
    robot = mdpdsl.solve(mdpdsl.example("recycling_robot"))
    assert robot.to_frame(where='state == "low"').state.tolist() == ["low"]


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("valu < 1", "did you mean value"),
        ("day = mon", "compare with =="),
        ("value > 5", "no state meets"),
        ("1 / value > 0", "in state value=0"),
        ("true\ndiscount 1", "not one condition"),
    ],
)
def test_faulty_conditions(shop, where, message):
    with pytest.raises(mdpdsl.MdpError, match=message):
        shop.render(where=where)


@pytest.mark.parametrize("format", ["table", "json", "csv"])
@pytest.mark.parametrize(
    "words", ["formula --q", "trace --q", "trace --method pi --q", "chain --policy optimal"]
)
def test_where_in_other_commands(run, words, format):
    text = "discount 0.5\nvar x in 0..5\naction go(k in 0..1):\n  reward k * (x + 1)"
    output = run(
        *words.split(), "-", "--where", "x % 3 == 1", "--format", format, input=text
    ).stdout
    if words.startswith("chain"):  # Its classes are listed whole.
        output = output[output.rindex('"states":[{' if format == "json" else "stationary") :]
    assert set(re.findall(r"(?:x=|V\*?\()(\d)", output.replace("x=0 is unbounded", ""))) == {
        "1",
        "4",
    }


def test_where_in_a_formulas_plot():
    formula = mdpdsl.formula(mdpdsl.example("recycling_robot"))
    axes = formula.plot(Figure().add_subplot(), where='state == "low"')
    assert "high" not in axes.get_legend_handles_labels()[1]
    assert "low" in axes.get_legend_handles_labels()[1]


def test_blackjack_chart():
    # Sutton and Barto, figure 5.2: the least hand that sticks, against an ace and 2 to 10.
    hard, soft = [17, 13, 13, 12, 12, 12, 17, 17, 17, 17], [19, *[18] * 7, 19, 19]
    best = mdpdsl.solve(mdpdsl.example("blackjack"))
    axes = best.plot(
        Figure().add_subplot(), where="turn == player and 11 <= hand <= 21", over="dealer,hand"
    )
    charts = axes.figure.axes[2:]
    assert [each.get_title().splitlines()[-1] for each in charts] == [
        "usable = false",
        "usable = true",
    ]
    assert [(11 + (c.images[0].get_array() == 1).argmax(axis=0)).tolist() for c in charts] == [
        hard,
        soft,
    ]


def test_axes_refusals(run, shop):
    assert run("solve", "-", "--axes", "value", input=SHOP).exit_code == 2
    for over, message in (("valu,day", "did you mean value"), ("day,day", "different")):
        with pytest.raises(mdpdsl.MdpError, match=message):
            shop.plot(Figure().add_subplot(), over=over)


def test_gains_that_differ_keep_their_column():
    text = "average\na --> a reward 1\nb --> b reward "
    assert mdpdsl.solve(mdpdsl.parse(text + "1.001")).render().count("1.001") == 1
    assert "from every state" not in mdpdsl.solve(mdpdsl.parse(text + "1.001")).render()
    assert "Gain from every state: 1" in mdpdsl.solve(mdpdsl.parse(text + "1")).render()


def test_digits(run):
    text = "discount 0.7\ns --> s reward 1"
    assert " 3.33\n" in run("solve", "-", "--digits", 3, input=text).stdout
    assert " 3.3333333\n" in run("solve", "-", "--digits", 8, input=text).stdout
    assert run("solve", "-", "--digits", 3, "--format", "csv", input=text).exit_code == 2
    rough = mdpdsl.solve(mdpdsl.example("car_rental", {"room": 5}), "vi", tolerance=1e-3)
    assert (
        rough.render(digits=15).splitlines()[3].split()[1]
        == rough.render().splitlines()[3].split()[1]
    )


def test_a_frame_has_typed_columns(shop):
    frame = shop.to_frame(q=True)
    kinds = {name: str(kind) for name, kind in frame.dtypes.items()}
    assert kinds.items() >= {
        "state.value": "Int64", "value": "float64", "day": "category", "due[1]": "boolean",
        "action.q": "float64", "q": "float64", "rush": "boolean",
    }.items()  # fmt: skip
    row = frame[(frame["state.value"] == 1) & (frame.action == "order(0.5,true)")].iloc[0]
    assert (row["action.q"], row.rush, row.q) == (0.5, True, pytest.approx(0))
    assert frame[frame.action == "close"].rush.isna().all()
    exact = mdpdsl.solve(mdpdsl.example("recycling_robot"), exact=True).to_frame()
    assert exact.value.tolist() == [Fraction(1000, 59), Fraction(900, 59)]


@pytest.mark.parametrize(
    "make",
    [
        lambda m: m,
        mdpdsl.check,
        mdpdsl.rules,
        mdpdsl.formula,
        mdpdsl.explain,
        lambda m: mdpdsl.trace(m, steps=2),
        lambda m: mdpdsl.chain(m, "uniform"),
        lambda m: mdpdsl.compare(m, ["uniform"]),
        lambda m: mdpdsl.sweep(m, {"gamma": [0.5, 2]}),
        lambda m: mdpdsl.simulate(m, "uniform", episodes=3, seed=1),
        lambda m: mdpdsl.learn(m, steps=20, seed=1),
        lambda _: mdpdsl.bandit(
            mdpdsl.example("slot_machines"), ["greedy"], steps=3, runs=2, seed=1
        ),
    ],
)
def test_every_result_has_a_frame_with_the_rows_of_its_csv(make):
    result = make(
        mdpdsl.parse("discount 0.5\nvar x in 0..1\naction go(k in 0..1):\n  x' = k\n  reward x")
    )
    frame, (header, *rows) = result.to_frame(), result.render("csv").splitlines()
    assert len(frame) == len(rows)
    assert set(header.split(",")) <= set(frame.columns)
    assert "state" not in frame or frame.x.dtype.kind == "i"


def test_a_wide_policy_grid_numbers_its_named_actions():
    lines = mdpdsl.solve(mdpdsl.example("four_rooms")).render().splitlines()
    assert max(map(len, lines)) <= 120
    assert "[1] is walk_to(N), [2] is walk_to(W), [3] is walk_to(E), [4] is walk_to(S)." in lines


def test_a_long_breakpoint_is_a_decimal_unless_all_is_asked_for():
    model = mdpdsl.parse(
        "param r = 0\ndiscount 0.5\ns --a--> s reward r\ns --b--> s reward (3/7)^30"
    )
    found = mdpdsl.formula(model, symbols="r")
    assert str(7**30) not in found.render().partition("Optimal")[0]
    assert str(7**30) in found.render(whole=True).partition("Optimal")[0]


def test_a_policy_that_changes_often_is_one_column():
    text = "horizon 8\nvar x in 0..0\naction a:\n    reward time % 2\naction b:\n    reward 1/2"
    assert (
        "1: b; 2: a; 3: b; 4: a; 5: b; 6: a; 7: b; 8: a"
        in mdpdsl.solve(mdpdsl.parse(text)).render()
    )
