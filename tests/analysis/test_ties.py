"""Where actions tie, all parts of an answer describe one policy."""

import json
from pathlib import Path

import pytest

import mdpdsl
from mdpdsl.analysis.ties import tied_measures

LEVELS = (Path(__file__).parents[1] / "cases" / "keys" / "tied_levels.mdp").read_text("utf-8")
NOTE = "Another choice among the tied actions can change the measure short."


@pytest.mark.parametrize("method", ["auto", "vi", "pi", "lp"])
@pytest.mark.parametrize("criterion", ["average", "discount 0.9", "horizon 2"])
def test_the_rules_the_measure_and_the_file_are_of_one_policy(method, criterion, tmp_path):
    model = mdpdsl.parse(LEVELS.replace("average", criterion).replace("-99", "-60"))
    best = mdpdsl.solve(model, method)
    (saved := tmp_path / "policy.csv").write_text(best.render("csv"), "utf-8")
    for policy in (mdpdsl.rules(best), mdpdsl.read_policy(saved)):
        followed = mdpdsl.evaluate(model, policy)
        assert dict(followed.policy) == dict(best.policy)
        assert followed.measures["short"] == pytest.approx(best.measures["short"])
    assert NOTE in best.render() and json.loads(best.render("json"))["tied_measures"] == ["short"]


def test_the_rule_that_is_printed_has_the_shortage_that_is_printed():
    text = " ".join(mdpdsl.solve(mdpdsl.parse(LEVELS)).render().split())
    # Demand is uniform on 0..9, so a level of 7 falls short by (1 + 2) / 10, and 8 by 1 / 10.
    assert ("order(7 - x)" in text, "order(8 - x)" in text) == (
        "short 0.3 " in text,
        "short 0.1 " in text,
    )
    assert "order(7 - x)" in text or "order(8 - x)" in text


def test_rules_that_break_ties_bring_their_own_policy():
    model = mdpdsl.parse(LEVELS.replace("    measure short = max(-x', 0)\n", ""))
    best = mdpdsl.solve(model, "lp")
    assert not mdpdsl.rules(best).breaks_ties
    text = "discount 0.5\nvar x in 0..9\naction go(q in 0..1): reward q == 1 or x % 2 == 0"
    for criterion in ("discount 0.5", "horizon 2"):
        best = mdpdsl.solve(mdpdsl.parse(text.replace("discount 0.5", criterion)))
        found, data = mdpdsl.rules(best), json.loads(best.render("json", rules=True))
        assert found.breaks_ties and "Among tied actions" in found.render()
        assert found.lines == [("otherwise", "go(1)")]
        for step in data.get("steps", [data]):
            assert all(list(state["policy"]) == ["go(1)"] for state in step["states"])


FORK = """
{criterion}
start {start}
a --left--> b  measure m = 1  measure same = 2
a --right--> b  measure same = 2
b --on--> {after}
c --stay--> c  reward 1
"""


@pytest.mark.parametrize(
    ("criterion", "start", "after", "tied"),
    [
        ("discount 0.5", "a", "c", ["m"]),
        ("discount 0.5", "b", "c", []),
        ("discount 0.5", "b", "a", ["m"]),
        ("horizon 1", "b", "a", []),
        ("horizon 2", "b", "a", ["m"]),
        ("average", "a", "c", []),
        ("average", "b", "a", ["m"]),
    ],
)
@pytest.mark.parametrize("exact", [False, True])
def test_a_tie_is_named_only_where_it_can_change_the_measure(criterion, start, after, tied, exact):
    model = mdpdsl.parse(FORK.format(criterion=criterion, start=start, after=after))
    assert tied_measures(mdpdsl.solve(model, exact=exact)) == tied


@pytest.mark.parametrize(("reward", "tied"), [(0, ["m"]), (1, [])])
def test_to_wait_for_ever_is_a_tie_only_where_nothing_is_lost(reward, tied):
    text = f"discount 1\nterminal z\na --go--> z reward {reward} measure m = 1\na --wait--> a"
    assert tied_measures(mdpdsl.solve(mdpdsl.parse(text))) == tied


def test_a_sweep_says_at_which_points_a_tie_can_change_a_measure():
    model = mdpdsl.parse(
        "param price = 1\ndiscount 0.5\n"
        "s --fast--> s reward price measure wear = 2\ns --slow--> s reward 2"
    )
    swept = mdpdsl.sweep(model, {"price": [1, 2, 3]})
    assert [run.tied_measures for run in swept.runs] == [(), ("wear",), ()]
    assert "can change the measures under 'tied'" in " ".join(swept.render().split())
    assert json.loads(swept.render("json"))["runs"][1]["tied_measures"] == ["wear"]
    assert [row.endswith(",wear") for row in swept.render("csv").splitlines()[1:]] == [0, 1, 0]
