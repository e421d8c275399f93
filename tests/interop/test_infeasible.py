"""States whose every action has the reward -inf, against plain backward induction."""

from fractions import Fraction

import numpy as np
import pytest

import mdpdsl
from mdpdsl import MdpError, evaluate, from_arrays, solve, to_arrays
from tests.interop.common import assert_close

INF = np.inf
# State 0 can stay for 1, or take 5 and risk state 1. That leads to 2, which has no feasible action.
P = np.array([[[1, 0, 0], [0, 0, 1], [0, 0, 0]], [[0.5, 0.5, 0], [0, 0, 0], [0, 0, 0]]])
R = np.array([[1, 5], [7, -INF], [-INF, -INF]])


def backward_induction(P, R, discount, steps, values):
    for _ in range(steps):
        is_doomed = values == -INF
        ahead = np.where(P @ is_doomed > 0, -INF, P @ np.where(is_doomed, 0, values))
        values = (R + discount * ahead.T).max(axis=1)
    return values


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("how", ["auto", "vi", "pi", "lp", "exact"])
@pytest.mark.parametrize(
    ("criterion", "values"),
    [
        ({"discount": 0.5}, [2, -INF, -INF]),
        ({"discount": 0}, [5, 7, -INF]),
        ({"average": True}, [1, -INF, -INF]),
        ({"horizon": 1}, [5, 7, -INF]),
        ({"horizon": 2}, [11, -INF, -INF]),
        ({"horizon": 3}, [12, -INF, -INF]),
    ],
)
def test_a_state_that_cannot_avoid_infeasibility(criterion, values, how, sign):
    model = from_arrays(P, sign * R, minimise=sign < 0, start=0, **criterion)
    best = solve(model, exact=True) if how == "exact" else solve(model, how)
    assert_close(sign * best.values, values)
    assert_close([sign * best.start_value], values[:1])


def test_at_discount_one():
    rewards = np.array([[-1, 5], [7, -INF], [-INF, -INF], [0, 0]])
    transitions = np.pad(P, ((0, 0), (0, 1), (0, 1)))
    transitions[0, 0] = [0.5, 0, 0, 0.5]
    model = from_arrays(transitions, rewards, 1, terminal=[3])
    assert_close(solve(model).values, [-2, -INF, -INF, 0])
    assert list(solve(model, exact=True).values) == [-2, -INF, -INF, 0]


def test_policies():
    model = from_arrays(P, R, Fraction(1, 2))
    assert solve(model).actions(0) == ["0"]
    assert list(evaluate(model, {0: 0, 1: 0}, exact=True).values) == [2, -INF, -INF]
    assert list(evaluate(model, "uniform").values) == [-INF] * 3


@pytest.mark.parametrize("seed", range(20))
def test_random_models(seed):
    rng = np.random.default_rng(seed)
    weights = np.eye(8)[rng.integers(0, 8, (2, 3, 8))].mean(axis=0)
    rewards = np.where(rng.random((8, 3)) < 0.3, -INF, rng.integers(-9, 10, (8, 3)))
    rewards[rng.integers(8)] = -INF
    final = rng.integers(-9, 10, 8).astype(float)
    assert_close(
        solve(from_arrays(weights, rewards, 0.5)).values,
        backward_induction(weights, rewards, 0.5, 60, final),
    )
    assert_close(
        solve(from_arrays(weights, rewards, 0.5, horizon=3, final_values=final)).values,
        backward_induction(weights, rewards, 0.5, 3, final),
    )


@pytest.mark.parametrize("layout", ["pairs", "actions"])
@pytest.mark.parametrize("criterion", [{"discount": 1}, {"horizon": 2, "final_values": [1, 2, 3]}])
def test_arrays_keep_it(layout, criterion):
    model = from_arrays(P, R, **criterion)
    again = from_arrays(**to_arrays(model, layout))
    assert again.terminal_values.tolist() == [0, 0, -INF]
    assert again.final_values.tolist() == criterion.get("final_values", [0, 0, 0])


@pytest.mark.parametrize("export", [mdpdsl.dumps, mdpdsl.to_gymnasium])
def test_text_and_gymnasium_refuse_it(export):
    with pytest.raises(MdpError, match="state 2, which is worth -inf"):
        export(from_arrays(P, R, 0.5))
