import pickle
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest
from scipy import sparse

import mdpdsl
from mdpdsl import MdpError, from_arrays, solve, to_arrays
from mdpdsl.interop import matrices
from tests.interop.common import assert_close, bundled, small

# The forest of pymdptoolbox's documentation, which gives these values at discount 0.9.
P = np.array([[[0.1, 0.9, 0], [0.1, 0, 0.9], [0.1, 0, 0.9]], [[1.0, 0, 0]] * 3])
R = np.array([[0.0, 0], [0, 1], [4, 2]])
VALUES = [26.244, 29.484, 33.484]
PAIRS, STATE_OF_ROW = P.transpose(1, 0, 2).reshape(6, 3), np.array([0, 0, 1, 1, 2, 2])
BY_TRANSITION = np.repeat(R.T[:, :, None], 3, axis=2)


@pytest.fixture(params=["numpy", "kernel"])
def either_path(request, monkeypatch):
    is_kernel = request.param == "kernel"
    monkeypatch.setattr(matrices._copy_and_check, "is_worth_compiling", lambda _: is_kernel)


def each(kind, stack):
    return [kind(matrix) for matrix in stack]


@pytest.mark.parametrize(
    ("transitions", "rewards"),
    [
        (P, R),
        (P.tolist(), R.tolist()),
        (np.asfortranarray(P), R.astype(int)),
        (P, BY_TRANSITION),
        (P, sparse.csr_array(R)),
        (each(sparse.csr_matrix, P), each(sparse.csr_matrix, BY_TRANSITION)),
        (np.array(each(sparse.coo_matrix, P)), BY_TRANSITION),
        ([sparse.lil_array(P[0]), P[1]], R),
    ],
)
def test_the_layout_by_action(transitions, rewards, either_path):
    assert_close(solve(from_arrays(transitions, rewards, 0.9)).values, VALUES)


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array, sparse.csc_matrix])
@pytest.mark.parametrize("order", [np.arange(6), np.array([5, 0, 3, 2, 4, 1])])
@pytest.mark.parametrize("by_transition", [False, True])
def test_pairs_in_any_order(kind, order, by_transition, either_path):
    rewards = R.ravel()[order]
    model = from_arrays(
        kind(PAIRS[order]),
        kind(np.tile(rewards, (3, 1)).T) if by_transition else rewards,
        0.9,
        state_of_row=STATE_OF_ROW[order],
        action_of_row=order % 2,
        actions=["wait", "cut"],
    )
    assert_close(solve(model).values, VALUES)
    assert solve(model).q("2", "cut") == pytest.approx(2 + 0.9 * VALUES[0])


@pytest.mark.parametrize(
    "kind", [np.asarray, sparse.coo_array, lambda x: each(sparse.csr_array, x)]
)
def test_the_layout_by_state(kind, either_path):
    for rewards in (R, kind(BY_TRANSITION.transpose(1, 0, 2))):
        assert_close(solve(from_arrays(kind(P.transpose(1, 0, 2)), rewards, 0.9)).values, VALUES)


# Read as P[a, s, s'], action a leads to state a. Read as P[s, a, s'], every state stays put.
SQUARE = np.array([[[1, 0], [1, 0]], [[0, 1], [0, 1]]])


@pytest.mark.parametrize("kind", [np.asarray, np.ndarray.tolist, sparse.coo_array])
def test_an_array_that_fits_both_layouts_needs_one(kind):
    with pytest.raises(MdpError, match=r'layout="actions".*layout="states"'):
        from_arrays(kind(SQUARE), [0, 1], 0.5)
    assert_close(solve(from_arrays(kind(SQUARE), [0, 1], 0.5, layout="actions")).values, [1, 2])
    assert_close(solve(from_arrays(kind(SQUARE), [0, 1], 0.5, layout="states")).values, [0, 2])


def test_the_layout_is_asked_for_only_where_it_is_in_doubt():
    assert_close(solve(from_arrays(list(SQUARE), [0, 1], 0.5)).values, [1, 2])
    halves = np.full((2, 2, 2), 0.5)
    assert_close(solve(from_arrays(halves, [0, 1], 0.5)).values, [0.5, 1.5])
    with pytest.raises(MdpError, match="may be"):
        from_arrays(halves, SQUARE, 0.5)


def test_minus_infinity_is_an_unavailable_action():
    # Puterman's two-state example, section 3.1: the values are -60/7 and -20 at discount 0.95.
    transitions = [[[0.5, 0.5], [0, 1]], [[0, 1], [0, 0]]]
    model = from_arrays(transitions, [[5, 10], [-1, -np.inf]], 0.95)
    assert list(solve(model, exact=True).values) == [Fraction(-60, 7), -20]
    assert len(model.action_of) == 3


def test_terminals_costs_start_and_names():
    model = from_arrays(
        [[[0.5, 0.5], [0, 0]]],
        [3, 0],
        1,
        minimise=True,
        terminal={1: 4},
        start=0,
        states=["a", "b"],
    )
    assert solve(model, exact=True).value("a") == solve(model, exact=True).start_value == 10


def test_later_changes_to_the_arrays_do_not_reach_the_model(either_path):
    matrix, rewards = sparse.csr_array(PAIRS), R.ravel().copy()
    model = from_arrays(matrix, rewards, 0.9, state_of_row=STATE_OF_ROW)
    matrix.data[:], matrix.indices[:], matrix.indptr[:], rewards[:] = 7, 0, 0, 7
    assert_close(solve(model).values, VALUES)
    assert_close(solve(model, exact=True).values, VALUES)


def test_stored_zeros_are_no_edges_and_repeats_add_up(either_path):
    stored = [0.25, 0.0, 0.5, 0.25, 1, 0, 1], [2, 1, 0, 2, 1, 0, 2], [0, 4, 6, 7]
    matrix = sparse.csr_array(stored, shape=(3, 3))
    rows = from_arrays([matrix], np.zeros(3), 1).transitions
    assert [dict(rows[row]) for row in range(3)] == [{0: 0.5, 2: 0.5}, {1: 1}, {2: 1}]
    assert len(rows.indices) == 4
    assert matrix.nnz == 7


@pytest.mark.parametrize("off", [0, 3e-15, 9e-10])
def test_the_stated_errors_bound_the_distance_from_the_exact_model(off, either_path):
    rng = np.random.default_rng(1)
    transitions = rng.dirichlet(np.ones(30), (2, 30)) * (1 + off * rng.uniform(-1, 1, (2, 30, 1)))
    rewards = rng.normal(size=transitions.shape) * 1e6
    model = from_arrays(transitions, rewards, 0.9)
    decimals = np.vectorize(lambda x: Fraction(str(x)))
    shares, amounts = (
        decimals(x).transpose(1, 0, 2).reshape(60, 30) for x in (transitions, rewards)
    )
    shares /= shares.sum(1, keepdims=True)
    means, exactly = (shares * amounts).sum(1), np.vectorize(Fraction)
    assert (model.exact().transitions.probability == shares.ravel()).all()
    assert (model.exact().reward.mean == means).all()
    distance = abs(exactly(model.transitions.probability) / shares.ravel() - 1).max()
    assert distance <= model.probability_error < 1e-14
    assert (abs(exactly(model.reward.mean) - means) <= model.reward.error).all()


def test_fractions_stay_exact():
    third = Fraction(1, 3)
    model = from_arrays([[[third, 2 * third], [0, 1]]], [third, 0], Fraction(1, 7))
    assert solve(model, exact=True).values[0] == Fraction(7, 20)
    assert solve(model).values[0] == pytest.approx(0.35)


def test_settings_and_pickling():
    model = pickle.loads(pickle.dumps(from_arrays([[[1.0]]], [2], 0.5)))
    assert model.parameters == {"γ": Fraction(1, 2)}
    assert solve(model.with_params({"gamma": "3/4"})).values[0] == pytest.approx(8)
    assert solve(model.rebuilt(horizon=2)).values[0] == pytest.approx(3)
    assert solve(model.rebuilt(average=True)).values[0] == pytest.approx(2)
    assert str(mdpdsl.formula(model).value("0").factor()) == "-2/(γ - 1)"
    with pytest.raises(MdpError, match="no parameter p"):
        model.with_params({"p": 1})


def changed(array, index, value):
    array = array.copy()
    array[index] = value
    return array


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"P": changed(P, (1, 2, 0), 0.9)}, "state 2, action 1 sum to 0.9, not 1"),
        ({"P": changed(P, (1, 2, 0), 0)}, "state 2, action 1 sum to 0, not 1"),
        (
            {"P": changed(P, (0, 1), [1.5, -0.5, 0])},
            "state 1, action 0 gives 1 the probability -0.5",
        ),
        ({"P": changed(P, (0, 1, 2), np.nan)}, "state 1, action 0 gives 2 the probability nan"),
        ({"P": changed(P, (0, 1, 2), np.inf)}, "state 1, action 0 sum to inf"),
        ({"P": P.transpose(1, 0, 2), "layout": "actions"}, r"shape \(actions, states, states\),"),
        ({"layout": "states"}, r"shape \(states, actions, states\),"),
        ({"layout": "pairs"}, "layout cannot be 'pairs'"),
        ({"P": [P[0], P[1, :2]]}, r"P\[1\] has the shape \(2, 3\)"),
        ({"P": [[[1], [0, 1]]]}, "differ in length"),
        ({"P": None}, "real numbers"),
        ({"P": P * 1j}, "real numbers"),
        ({"P": []}, "must have the shape"),
        ({"P": sparse.csr_array(PAIRS)}, "state_of_row"),
        ({"R": R.T}, "give R.T"),
        ({"R": changed(R, (1, 0), np.nan)}, "reward of state 1, action 0 is nan"),
        ({"R": changed(R, (1, 0), np.inf)}, "reward of state 1, action 0 is inf"),
        ({"R": changed(BY_TRANSITION, (0, 1, 2), np.nan)}, "state 1, action 0, next state 2"),
        ({"R": R - np.inf}, "every state is terminal or has no feasible action"),
        ({"discount": None}, "no default criterion"),
        ({"discount": 1.5}, "between 0 and 1"),
        ({"discount": "much"}, "cannot be set to much"),
        ({"start": [0.5, 0.1, 0]}, "the start sum to 0.6"),
        ({"start": 3}, "outside 0..2"),
        ({"terminal": [0, 1, 2]}, "every state is terminal"),
        ({"terminal": [-1]}, "outside 0..2"),
        ({"states": ["a", "b", "a"]}, "two states are called a"),
        ({"P": PAIRS, "R": R.ravel(), "state_of_row": [0, 0, 1, 1, 2, 3]}, "holds 3"),
        ({"P": PAIRS, "R": R.ravel(), "state_of_row": [0, 0, 0, 0, 2, 2]}, "state 1 has no"),
        ({"P": PAIRS, "R": R.ravel(), "state_of_row": [0, 1, 2]}, "has 3 entries"),
        (
            {
                "P": PAIRS,
                "R": R.ravel(),
                "state_of_row": STATE_OF_ROW,
                "action_of_row": [0, 1, 1] * 2,
            },
            "state 2, action 1 has more than one row",
        ),
    ],
)
def test_refusals(arguments, message, either_path):
    with pytest.raises(MdpError, match=message):
        from_arrays(**{"P": P, "R": R, "discount": 0.9} | arguments)


def test_a_damaged_sparse_matrix_is_refused(either_path):
    matrix = sparse.csr_array(P[0])
    matrix.indices[1] = 3
    with pytest.raises(MdpError, match="outside its columns"):
        from_arrays([matrix], np.zeros(3), 0.9)


def test_sparse_input_stays_sparse():
    count = 400_000  # A dense matrix would take over a terabyte.
    stay = sparse.eye_array(count, format="csr")
    model = from_arrays([stay, stay[::-1]], [stay, 3 * stay[::-1]], 0.5)
    assert len(model.transitions.indices) == 2 * count
    assert (model.reward.mean.reshape(-1, 2) == [1, 3]).all()


def test_small_dense_input_needs_no_heavy_library():
    code = "import sys, mdpdsl; mdpdsl.from_arrays([[[1]]], [1], 0.5); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "numpy" in loaded
    assert not {"scipy", "numba", "lark"} & set(loaded)


@pytest.mark.parametrize("layout", ["pairs", "actions"])
@pytest.mark.parametrize("name", bundled())
def test_round_trip(name, layout):
    model = small(name)
    if model.constraints:
        with pytest.raises(MdpError, match="cannot hold the constraint"):
            to_arrays(model, layout)
        return
    again = from_arrays(**to_arrays(model, layout))
    # An unrolled model begins with the states of the first step.
    assert model.depends_on_time or model.timing or again.states == model.states
    assert_close(solve(again).values[: len(model.states)], solve(model).values)
    assert_close([solve(again).start_value], [solve(model).start_value])


def test_a_terminal_state_keeps_its_value_for_a_library_that_has_none():
    model = mdpdsl.parse("discount 0.5\na --go--> b reward 1\nterminal b value 10")
    arrays = to_arrays(model)
    assert_close(np.linalg.solve(np.eye(2) - 0.5 * arrays["P"].toarray(), arrays["R"]), [6, 10])
