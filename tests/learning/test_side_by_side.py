"""Learners side by side, their curves, and the figures of Sutton & Barto."""

import csv
import json

import numpy as np
import pytest

import mdpdsl
from mdpdsl import MdpError, compare_learners
from mdpdsl.learning.statistics import Band
from mdpdsl.report.views.samples import estimate

CLIFF = mdpdsl.example("cliff")
BOOK = {"alpha": 0.1, "epsilon": 0.1, "seed": 1}


def test_figure_6_5():
    model, settings = mdpdsl.example("maximisation_bias"), {"episodes": 300, "runs": 400}
    both = compare_learners(model, ["q-learning", "double-q"], curve="A:left", **settings, **BOOK)
    single, double = (each.curve for each in both.learners.values())
    assert single.points.mean.max() > 85
    assert double.points.mean.max() < 57
    assert 5 < double.late.mean < 8 < single.late.mean
    # The first choice is a fair coin, whose interval is known.
    assert single.points.margin[0] == pytest.approx(196 * 0.5 / 20, rel=0.03)


def test_figure_7_2():
    vary = {"n": [1, 4, 64], "alpha": [0.1, 0.4, 0.8]}
    settings = {"vary": vary, "against": "alpha", "episodes": 10, "runs": 50, "seed": 1}
    result = compare_learners(mdpdsl.example("long_walk"), "td", **settings)
    errors = {name: each.curve.overall.mean for name, each in result.learners.items()}
    assert min(errors, key=errors.get) == "td (n 4, alpha 0.4)"
    assert errors["td (n 4, alpha 0.4)"] == pytest.approx(0.27, abs=0.02)
    assert errors["td (n 1, alpha 0.8)"] == pytest.approx(0.35, abs=0.02)
    rows = csv.DictReader(result.render("csv").splitlines())
    assert {row["learner"]: float(row["mean"]) for row in rows} == errors


def test_figure_8_2():
    settings = {"vary": {"planning": [0, 5, 50]}, "curve": "steps", "episodes": 50, "runs": 30}
    result = compare_learners(mdpdsl.example("dyna_maze"), "dyna-q", **settings, **BOOK)
    needed = [(each.curve.points.mean < 25).argmax() + 1 for each in result.learners.values()]
    assert needed == pytest.approx([25, 5, 3], rel=0.35)


def test_each_learner_is_what_learn_gives_and_takes_only_its_own_settings():
    settings = {"alpha": 0.5, "steps": 40, "seed": 3}
    result = compare_learners(CLIFF, ["sarsa", "dyna-q"], vary={"planning": [0, 2]}, **settings)
    assert list(result.learners) == ["sarsa", "dyna-q (planning 0)", "dyna-q (planning 2)"]
    alone = mdpdsl.learn(CLIFF, "dyna-q", planning=2, **settings)
    assert result["dyna-q (planning 2)"].estimates.tolist() == alone.estimates.tolist()
    assert [each["name"] for each in json.loads(result.render("json"))["learners"]] == [
        *result.learners
    ]


@pytest.mark.parametrize(("curve", "mean"), [("return", 7), ("steps", 2), (("b", "y"), 100)])
def test_curves_by_hand(curve, mean):
    model = mdpdsl.parse("discount 1\nstart a\nterminal t\na --x--> b cost 3\nb --y--> t cost 4")
    found = mdpdsl.learn(model, episodes=5, runs=2, curve=curve).curve
    assert (found.points.mean.tolist(), found.overall, found.late) == ([mean] * 5, *[(mean, 0)] * 2)


def test_the_share_of_an_action_is_of_the_visits_and_its_interval_covers():
    text = """
    discount 1
    start a
    terminal t
    a --go--> b prob 1/3 | t prob 2/3
    b --x--> t
    b --y--> b prob 1/2 | t prob 1/2
    """
    settings = {"epsilon": 1, "episodes": 300, "runs": 100, "curve": "b:x", "seed": 1}
    points = mdpdsl.learn(mdpdsl.parse(text), **settings).curve.points
    assert np.mean((points.low < 50) & (points.high > 50)) == pytest.approx(0.95, abs=0.04)


@pytest.mark.parametrize(
    ("algorithms", "settings", "message"),
    [
        (["sarsa", "sarsa"], {}, "given twice"),
        (["sarsa", "q-learning"], {"planning": 3}, "has a use for planning"),
        (["td", "q-learning"], {}, "takes none"),
        (None, {"vary": {"alfa": [1]}}, "did you mean alpha"),
        (None, {"vary": {"alpha": [0.1]}, "alpha": 0.2}, "both given and varied"),
        (None, {"vary": {"alpha": [0.1, 7]}, "steps": 10**14}, "between 0 and 1"),
        (None, {"vary": {"n": range(1, 600)}}, "limit is 500"),
        (None, {"vary": {"alpha": ["1/n"]}, "against": "alpha"}, "over some numbers"),
        (None, {"curve": "reward"}, "no curve reward"),
        (None, {"curve": "error", "compare": False}, "needs the exact answer"),
    ],
)
def test_refusals(algorithms, settings, message):
    with pytest.raises(MdpError, match=message):
        compare_learners(CLIFF, algorithms, **settings)


def test_results_on_the_same_axes_share_their_panels_and_differ_in_colour():
    axes = pytest.importorskip("matplotlib.figure").Figure().add_subplot()
    for algorithm in ("q-learning", "sarsa"):
        mdpdsl.learn(CLIFF, algorithm, episodes=3, max_steps=9, **BOOK).plot(axes)
    returns, errors = axes.figure.axes
    assert [text.get_text() for text in returns.get_legend().texts] == [
        "q-learning (alpha 0.1, epsilon 0.1)",
        "sarsa (alpha 0.1, epsilon 0.1)",
    ]
    first, second = (line.get_color() for line in returns.lines)
    assert first != second
    assert [line.get_color() for line in errors.lines] == [first, first, second, second]


def test_default_learners_share_their_starts():
    # From the start nothing is ever paid, so any return above 0 began elsewhere.
    arrows = "a --stay--> a\na --go--> b prob 1e-9 | a prob 1 - 1e-9\nb --stay--> b reward 1"
    model = mdpdsl.parse(f"discount 0.5\nstart a\n{arrows}")
    both = compare_learners(model, ["q-learning", "sarsa"], steps=3000, seed=1)
    assert [each.curve.late.mean for each in both.learners.values()] == [0, 0]
    assert "exploring starts" not in str(both)


def test_a_schedule_that_ends_at_0_is_shown_whole():
    result = mdpdsl.learn(CLIFF, epsilon="0.5..0", alpha=1.0, steps=10, seed=1)
    assert "(alpha 1, epsilon 0.5..0)" in str(result)


def test_first_visit_can_be_varied():
    model = mdpdsl.example("random_walk")
    settings = {"policy": "uniform", "steps": 99, "seed": 1}
    both = compare_learners(model, "monte-carlo", vary={"first_visit": [False, True]}, **settings)
    every, first = (each.estimates.tolist() for each in both.learners.values())
    assert every == mdpdsl.learn(model, "monte-carlo", **settings).estimates.tolist() != first


def test_notes_say_why_a_loss_is_infinite_and_pass_over_a_task_that_never_ends():
    hasty = compare_learners(CLIFF, ["q-learning", "sarsa"], episodes=1, **BOOK).render("table")
    assert "It is inf where that policy may never end." in hasty
    endless = compare_learners(
        mdpdsl.example("two_state"), ["q-learning", "sarsa"], steps=500, max_steps=50, **BOOK
    )
    assert endless["sarsa"].cut_short and "episodes short" not in endless.render("table")


def test_a_huge_mean_is_written_with_a_power_of_ten():
    assert estimate(Band(1.1234e14, 2.119e14)) == ["1.1e+14", " ± ", "2.1e+14"]
