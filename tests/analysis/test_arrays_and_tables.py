"""Where arrays, keyed tables and time meet the options of the commands."""

from fractions import Fraction

import pytest

import mdpdsl

COINS = """
average
var up[1..2, 1..1] in 0..1
action toss:
    up[1, 1]' ~ bernoulli(1/3)
    up[2, 1]' ~ bernoulli(1/4)
"""
RATED = """
param pay = {"AA": 1, "B": 2}
horizon 2
var rating in {"AA", "B"}
action hold:
    reward pay[rating]
    measure years = 1
"""


@pytest.mark.parametrize("by", ["up[2,1]", "up[2, 1]", ["up[2,1]"]])
def test_a_chain_is_added_up_by_one_element(by):
    found = mdpdsl.chain(mdpdsl.parse(COINS), by=by, exact=True)
    assert [label[-2:] for label in found.groups] == ["=0", "=1"]
    assert list(found.totals["long_run"].values) == [Fraction(3, 4), Fraction(1, 4)]


@pytest.mark.parametrize(
    ("where", "hint"), [("rating == AA", 'write "AA"'), ("time == 1", "--format csv")]
)
def test_a_condition_that_fails_shows_a_way_on(where, hint):
    with pytest.raises(mdpdsl.MdpError) as refusal:
        mdpdsl.solve(mdpdsl.parse(RATED)).render(where=where)
    assert hint in refusal.value.hint


@pytest.mark.parametrize(("name", "hint"), [('pay["B"]', "set whole"), ("horizon", "horizon T")])
def test_what_cannot_be_varied_shows_a_way_on(name, hint):
    with pytest.raises(mdpdsl.MdpError) as refusal:
        mdpdsl.sweep(mdpdsl.parse(RATED), {name: [1, 2]})
    assert hint in refusal.value.hint


def test_one_episode_says_that_its_measures_are_not_drawn():
    assert "not what was drawn" in mdpdsl.simulate(mdpdsl.parse(RATED), seed=1).render()
