"""A Series or a DataFrame counts by its labels, so it gives what the plain array gives."""

import numpy as np
import pandas as pd
import pytest

import mdpdsl
from mdpdsl import MdpError, from_arrays

RANDOM = np.random.default_rng(1)
P = RANDOM.dirichlet(np.ones(3), (2, 3))
R, PAID = RANDOM.normal(size=(3, 2)), RANDOM.normal(size=(2, 3, 3))
NAMES, ACTIONS = ["a", "b", "c"], ["x", "y"]
PAIRS = {"state_of_row": np.tile(range(3), 2), "action_of_row": np.repeat(range(2), 3)}


def rolled(array, *labels):
    """With labels, and each axis in another order."""
    given = (pd.Series if np.ndim(array) == 1 else pd.DataFrame)(array, *labels)
    return given.iloc[tuple(np.roll(range(size), 1) for size in given.shape)]


def answers(model):
    best = mdpdsl.solve(model)
    found = {(s, a): q for s in model.states for a, q in best.q(s).items()}
    return {key: round(q, 8) for key, q in (found | {"start": best.start_value}).items()}


@pytest.mark.parametrize("labels", [None, NAMES, [1, 2, 0]])
@pytest.mark.parametrize("is_plain", [True, False])
def test_all_that_is_given_by_state(labels, is_plain):
    frames = [rolled(P[0], labels, labels), pd.DataFrame(P[1], labels, labels).iloc[::-1]]
    matrices, names = (P, labels) if is_plain else (frames, None)
    vectors = {"start": [0.2, 0.3, 0.5], "final_values": [1, 2, 4]}
    series = {name: rolled(each, labels) for name, each in vectors.items()}
    ends = pd.Series([7.0, 9.0], pd.Index(labels or range(3))[[2, 0]])
    for plain, labelled in (
        (R, rolled(R, labels)),
        (R[:, 0], rolled(R[:, 0], labels)),
        (PAID, [rolled(each, labels, labels) for each in PAID]),
    ):
        found = from_arrays(matrices, labelled, horizon=2, states=names, terminal=ends, **series)
        expected = from_arrays(P, plain, horizon=2, states=labels, terminal={2: 7, 0: 9}, **vectors)
        assert answers(found) == answers(expected)
        found = from_arrays(matrices, labelled, horizon=2, states=names, **series)
        expected = from_arrays(P, plain, horizon=2, states=labels, **vectors)
        assert answers(found) == answers(expected)


@pytest.mark.parametrize("actions", [None, ACTIONS])
def test_a_matrix_for_each_state(actions):
    frames = [rolled(P[:, state], actions) for state in range(3)]
    found = from_arrays(frames, rolled(R, None, actions), 0.5, layout="states", actions=actions)
    assert answers(found) == answers(from_arrays(P, R, 0.5, actions=actions))


def test_a_chain():
    expected = answers(from_arrays(P[0], PAID[0], 0.5))
    for matrix in (pd.DataFrame(P[0]).iloc[:, ::-1], [rolled(row) for row in P[0]]):
        model = from_arrays(matrix, rolled(PAID[0]), 0.5)
        assert model.states == ["0", "1", "2"] and answers(model) == expected


@pytest.mark.parametrize("rows", [None, list("uvwxyz")])
def test_pairs(rows):
    expected, stacked = answers(from_arrays(P, R, 0.5)), P.reshape(6, 3)
    rewards = pd.Series(R.T.ravel(), rows).sort_values()
    pairs = {name: pd.Series(each, rows).iloc[::-1] for name, each in PAIRS.items()}
    assert answers(from_arrays(rolled(stacked, rows), rewards, 0.5, **pairs)) == expected
    pairs["state_of_row"] = pairs["state_of_row"].sort_index()
    assert answers(from_arrays(stacked, rewards, 0.5, **pairs)) == expected


def test_series_of_names_and_of_terminal_states():
    model = from_arrays(P, R, 0.5, states=rolled(NAMES), terminal=rolled([True, False, False]))
    assert model.states == NAMES and model.is_terminal.tolist() == [True, False, False]
    model = from_arrays(P, R, 0.5, states=NAMES, terminal=pd.Series(["b"]))
    assert model.is_terminal.tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"R": pd.Series([1, 2, 3], NAMES)}, "R is labelled a, b, c, and not 0, 1"),
        ({"R": pd.Series([1, 2, 3], [1, 2, 3])}, "R is labelled 1, 2, 3"),
        ({"R": pd.Series([1, 2, 3], [0, 1, 1])}, "R is labelled 0, 1, 1"),
        ({"R": pd.DataFrame(R, None, ["x", "z"]), "actions": ACTIONS}, "x, z, and not x, y"),
        ({"P": pd.DataFrame(P[0], NAMES, NAMES), "R": rolled(R[:, 0])}, "2, 0, 1, and not a, b"),
        ({"P": rolled(P[0], None, NAMES)}, "P is labelled 2, 0, 1"),
        ({"start": pd.Series([0, 0, 1], [1, 2, 3])}, "start is labelled"),
        ({"final_values": pd.Series([1, 2], ["a", "b"]), "states": NAMES}, "final_values is"),
        ({"terminal": pd.Series([2])}, "may list states, or give their values"),
    ],
)
def test_labels_that_do_not_fit(given, message):
    with pytest.raises(MdpError, match=message):
        from_arrays(**{"P": P} | given, horizon=2)


def test_parameters_and_tables():
    text = """
    param pay
    param P
    horizon 2
    var x in 0..2
    start x = 0
    action go:
        x' ~ P[x]
        reward [each for each in pay][x]
    """
    moves = [[0.5, 0.25, 0.25], [0, 1, 0], [0, 0, 1]]
    model = mdpdsl.parse(text, {"pay": rolled([2, 4, 8]), "P": rolled(moves)})
    assert mdpdsl.solve(model).start_value == pytest.approx(2 + 1 + 1 + 2)
    chain = mdpdsl.from_table(rolled(moves))
    row = chain.transitions[chain.row_of[chain.choices(chain.states.index("0"))[0]]]
    assert {chain.states[state]: p for state, p in row} == {"0": 0.5, "1": 0.25, "2": 0.25}
