"""A policy need not be legal in states that it cannot reach from a given start."""

import pytest

import mdpdsl
from mdpdsl import MdpError
from mdpdsl.model.policy import given_policy

STOCK = """
discount 1/2
var x in 0..4
{start}
action order(q in 0..4 - x):
    x' = max(x + q - 1, 0) if x != 3 else 4
    reward q
action idle:
    pass
policy illegal:
    when x == 3: idle prob 1/2 | order(0) prob 1/2
    otherwise: order(2 - x)
policy silent:
    when x == 3: order(0)
    when x <= 2: order(2 - x)
policy faulty:
    when x == 3: order(0)
    when 1 / (4 - x) > 0: order(2 - x)
    otherwise: idle
"""
ANSWERS = {"x=0": "order(2)", "x=1": "order(1)", "x=2": "order(0)", "x=3": "order(0)"}
POLICIES = ["illegal", "silent", "faulty", ANSWERS, ANSWERS.__getitem__, ANSWERS.get]


@pytest.mark.parametrize("policy", POLICIES)
def test_states_that_can_get_to_a_gap_are_undefined(policy):
    model = mdpdsl.parse(STOCK.format(start="start x = 0"))
    partial = given_policy(model, policy)
    for each in (partial, given_policy(model.exact(), partial)):
        assert each.undefined.tolist() == [False, False, False, True, True]
        assert dict(each) == {f"x={x}": {f"order({2 - x})": 1} for x in range(3)}
        assert "x=4" not in each and "x=4" not in repr(each)
    # It orders 2, and then 1 for ever.
    assert mdpdsl.evaluate(model, policy).start_value == pytest.approx(3)


@pytest.mark.parametrize("start", ["", "start x = 3"])
@pytest.mark.parametrize("policy", POLICIES)
def test_a_gap_that_the_start_may_reach_is_an_error(policy, start):
    with pytest.raises((MdpError, KeyError), match="x=4"):
        mdpdsl.evaluate(mdpdsl.parse(STOCK.format(start=start)), policy)


def test_a_gap_beyond_the_horizon_is_no_error():
    text = """
    var x in 0..3
    start x = 0
    action step when x < 3:
        x' = x + 1
        reward 1
    action rest:
        pass
    policy onward:
        otherwise: step
    """
    model = mdpdsl.parse(text, horizon=3)
    policy = given_policy(model, "onward")
    for each in (policy, given_policy(model.exact(), policy)):
        assert [len(step) for step in each.schedule()] == [1, 2, 3]
    assert mdpdsl.evaluate(model, "onward").start_value == 3
    with pytest.raises(MdpError, match="x=3 has no action step"):
        mdpdsl.evaluate(mdpdsl.parse(text, horizon=4), "onward")
