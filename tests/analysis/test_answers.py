"""Comparing policies, files of policies and of points, and the questions that a chain answers."""

import json
from fractions import Fraction

import numpy as np
import pytest
from matplotlib.figure import Figure

import mdpdsl

CHOICE = """
discount 0.5
start s
s --rest--> s cost 3 measure wear = 0
s --work--> s cost 1 measure wear = 2
policy lazy:
    s: rest
"""
SHOP = """
discount 0.5
var x in 0..1
var open in bool
action buy(n in 0..1):
    reward n * (x + 2 * open)
"""
RUIN = """
param n = 4
param p = 1/2
var x in 0..n
var even in bool
start x = 1, even = false
terminal when x == 0 or x == n
action bet:
    x' ~ {x + 1: p, x - 1: 1 - p}
    even' = x' % 2 == 0
states reachable
"""


def test_several_policies(run):
    words = ["evaluate", "-", "--policy", "lazy", "--policy", "uniform", "--exact"]
    data = json.loads(run(*words, "--format", "json", input=CHOICE).stdout)
    rows = [(p["policy"], p["start_value"], p["gap"], p["measures"]) for p in data["policies"]]
    assert rows == [("lazy", "6", "4", {"wear": "0"}), ("uniform", "4", "2", {"wear": "2"})]
    assert run(*words, "--q", input=CHOICE).exit_code == 2


def test_a_gap_has_a_bound_and_the_optimum_may_be_missing():
    found = mdpdsl.compare(mdpdsl.parse(CHOICE), ["lazy", {"s": "work"}])
    assert abs(found.gaps["lazy"] - 4) <= found.gap_bounds["lazy"] < 1e-8
    assert (found.gaps["policy 2"], found.gap_bounds["policy 2"]) == (0, 0)
    assert [bar.get_width() for bar in found.plot(Figure().add_subplot()).patches] == pytest.approx(
        [6, 2]
    )
    endless = mdpdsl.compare(mdpdsl.parse(CHOICE + "constraint wear <= -1"), ["lazy"])
    assert endless.optimum is None
    assert "no optimum" in endless.render()


@pytest.mark.parametrize(
    "call",
    [
        "car_rental --set room=4",
        "maintenance",
        "maintenance --horizon 4",
        "gambler --q",
        "key_and_door --exact",
        "lot_sizing",
        "recycling_robot --method lp",
    ],
)
def test_the_csv_of_solve_is_read_back(run, tmp_path, call):
    name, *flags = call.split()
    path, file = f"models/{name}.mdp", tmp_path / "best.csv"
    file.write_text(run("solve", path, *flags, "--format", "csv").stdout)
    flags = [flag for flag in flags if flag not in ("--method", "lp", "--q")]
    best, read = (
        json.loads(run(*words, path, *flags, "--first-step", "--format", "json").stdout)[
            "start_value"
        ]
        for words in (["solve"], ["evaluate", "--policy", file])
    )
    assert float(Fraction(read)) == pytest.approx(float(Fraction(best)), rel=1e-9)


@pytest.mark.parametrize(
    "text",
    [
        "X;Open;Action\n0;FALSE;buy(0)\n0;TRUE;buy(1)\n1,0;FALSE;Buy(0)\n1;TRUE;buy( 1 )\n",
        "\ufeffOur rule\n\nopen,x,action\n0,0,buy(0)\n1,0,buy(1)\n0,1,buy(0)\n1,1,buy(1)\n",
        "x=0,open=false,buy(0)\nx=0,open=true,buy(1)\nx=1,open=false,buy(0)\nx=1,open=true,buy(1)",
        "policy mine:\n    when open: buy(1)\n    otherwise: buy(0)\n",
    ],
)
def test_policies_as_people_write_them(tmp_path, text):
    (tmp_path / "rule.txt").write_text(text)
    found = mdpdsl.evaluate(
        mdpdsl.parse(SHOP), mdpdsl.read_policy(tmp_path / "rule.txt"), exact=True
    )
    assert found.values.tolist() == [0, 4, 0, 6]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("state,action\ns,wrok", "row 2, column 2 (action): there is no action wrok"),
        ("state,action\nt,work", "row 2, column 1 (state): there is no state t"),
        ("state,action\ns,work\ns,rest", "row 3: the probabilities of s add up to 2"),
        ("state,action,prob\ns,work,1.5\ns,rest,-0.5", "cannot be negative"),
        ("step,state,action\n1,s,work", "needs a horizon"),
        ("state,value\ns,1", "needs a column called action"),
    ],
)
def test_faulty_policy_files(run, tmp_path, text, message):
    (tmp_path / "p.csv").write_text(text)
    result = run("evaluate", "-", "--policy", tmp_path / "p.csv", input=CHOICE)
    assert result.exit_code == 1
    assert message in result.stderr


@pytest.mark.parametrize(
    "words",
    [
        "chain",
        "formula",
        "explain",
        "trace --steps 2",
        "simulate --seed 1 --episodes 5",
        "learn --seed 1 --steps 20",
        "sweep --vary gamma=0.5",
    ],
)
def test_every_command_takes_a_policy_file(run, tmp_path, words):
    (tmp_path / "p.csv").write_text("state,action\ns,rest")
    by_file, by_name = (
        run(*words.split(), "-", "--policy", policy, "--format", "csv", input=CHOICE)
        for policy in (tmp_path / "p.csv", "lazy")
    )
    assert (by_file.exit_code, by_file.stdout) == (0, by_name.stdout)


def test_the_best_point(run):
    text = "param p = 1\ndiscount 0.5\ns --> s cost (p - 2) ^ 2 + 1 / p measure m = p"
    assert (
        "Best: p=2, with start cost 1"
        in run("sweep", "-", "--vary", "p=0..4", "--best", input=text).stdout
    )
    limited = mdpdsl.parse(text + "\nconstraint m <= 2", {"p": 1})
    assert [r.parameters for r in mdpdsl.sweep(limited, {"p": [1, 2]}, policy="uniform").best] == [
        {"p": 1}
    ]
    tied = mdpdsl.sweep(
        mdpdsl.parse("param p = 0\ndiscount 0.9\ns --> s reward p * p"), {"p": [-1, 0, 1]}
    )
    assert [
        row["parameters"]["p"] for row in json.loads(tied.render("json", best=True))["best"]
    ] == [-1, 1]


def test_points_from_a_table(tmp_path):
    model = mdpdsl.parse("param a = 0\nparam b = 0\ndiscount 0.5\ns --> s reward a + 10 * b")
    (file := tmp_path / "points.csv").write_text("Scenario;a;b\nlow;0,5;1\nhigh;2;3\n")
    found = mdpdsl.sweep(model, {"gamma": [0, 0.5]}, points=file, exact=True)
    assert found.start_values.tolist() == [[10.5, 21], [32, 64]]
    assert found.best[0].parameters["Scenario"] == "high"
    assert found.plot(Figure().add_subplot()).lines
    assert mdpdsl.sweep(model, points=[{"a": 1, "b": 0}], exact=True).start_values.tolist() == [2]
    file.write_text("a,bb\n1,2")
    with pytest.raises(mdpdsl.MdpError, match="bb"):
        mdpdsl.sweep(model, points=file)


@pytest.mark.parametrize("exact", [True, False])
def test_first_passage_in_the_gamblers_ruin(exact):
    # A fair game from x lasts x (n - x) steps, and reaches n with probability x / n.
    model = mdpdsl.parse(RUIN)
    either = mdpdsl.chain(model, to="x == 0 or x == n", exact=exact)
    assert np.all(abs(either.passage_time - [0, 3, 4, 3, 0]) <= either.bounds["passage_time"])
    top = mdpdsl.chain(model, to="x=4,even=true", exact=exact)
    assert top.passage_time.tolist() == [np.inf] * 4 + [0]
    assert np.all(
        abs(top.passage_probability - np.arange(5) / 4) <= top.bounds["passage_probability"]
    )
    assert json.loads(top.render("json"))["start_passage_time"] == "inf"
    assert "The chance of ever getting there is " + ("1/4" if exact else "0.25") in top.render()


def test_long_passages_keep_their_digits():
    # The mean wait for n heads in a row is 2^(n + 1) - 2. A return takes 1 / its share.
    model = mdpdsl.parse("var x in 0..80\naction toss:\n    x' ~ {min(x + 1, 80): 1/2, 0: 1/2}")
    found = mdpdsl.chain(model, to="x=80")
    assert (
        abs(Fraction(found.passage_time[0]) - (2**81 - 2))
        <= found.bounds["passage_time"][0]
        < 2**50
    )
    assert abs(Fraction(found.return_time[80]) - 2**80) <= found.bounds["return_time"][80] < 2**50


@pytest.mark.parametrize("exact", [True, False])
def test_each_step_added_up(exact):
    found = mdpdsl.chain(mdpdsl.parse(RUIN), steps=2, each=True, by="even", exact=exact)
    assert list(found.groups) == ["even=false", "even=true"]
    assert np.all(abs(found.each_step - [[1, 0], [0, 1], [0.5, 0.5]]) <= found.bounds["each_step"])
    assert found.bounds["each_step"].max() < 1e-12
    frame = found.to_frame()
    assert frame[frame.even].probability.tolist() == [0, 1, 0.5]
    assert found.plot(Figure().add_subplot()).lines[1].get_ydata().tolist() == [0, 1, 0.5]
    assert json.loads(found.render("json"))["groups"][1]["group"] == "even=true"


def test_states_that_a_policy_leaves_out_have_no_share():
    text = "var x in 0..2\nstart x = 1\naction a:\n  x' = 3 - max(x, 1)\n"
    text += "action b:\n  pass\npolicy p:\n  when x > 0: a"
    found = mdpdsl.chain(mdpdsl.parse(text), "p", steps=1, each=True, to="x=2", exact=True)
    assert found.each_step[:, 1:].tolist() == [[1, 0], [0, 1]]
    assert found.to_frame().x.tolist() == [1, 2, 1, 2]
    assert "Mean steps from the start to x=2: 1" in found.render()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"each": True}, "steps"),
        ({"by": "evn"}, "did you mean even"),
        ({"to": "x > 9"}, "no state"),
    ],
)
def test_chain_refusals(settings, message):
    with pytest.raises(mdpdsl.MdpError, match=message):
        mdpdsl.chain(mdpdsl.parse(RUIN), **settings)


def test_a_long_file_gives_its_policy_without_its_values_being_read(tmp_path, monkeypatch):
    monkeypatch.setattr("mdpdsl.data.reading.LONG_TEXT", 0)
    model = mdpdsl.parse("discount 0.5\ns --rest--> s reward 1\ns --work--> s reward 3")
    path = tmp_path / "saved.csv"
    path.write_text("state,value,action,error_bound\ns,6,rest,0\n")
    assert mdpdsl.evaluate(model, mdpdsl.read_policy(path)).value("s") == 2


def test_a_measure_called_constraints_keeps_its_column():
    text = "discount 0.5\ns --x--> s measure constraints = 21\nconstraint constraints <= 50"
    row = mdpdsl.compare(mdpdsl.parse(text), ["uniform"]).render()
    assert " 42 " in row
    assert "constraints <= 50 (met)" in row
