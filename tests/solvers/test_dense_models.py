"""Large dense arrays, and backups that skip poor choices, beside plain NumPy."""

import pickle
from fractions import Fraction

import numpy as np
import pytest
from scipy import sparse

from mdpdsl import MdpError, evaluate, from_arrays, solve
from mdpdsl.solvers.numerics import tuning
from mdpdsl.solvers.numerics.action_elimination import Backups
from mdpdsl.solvers.numerics.bellman import backup
from mdpdsl.solvers.reporting import main_problem

STATES, ACTIONS = 200, 8


def arrays(states=STATES, actions=ACTIONS):
    rng = np.random.default_rng(0)
    P = rng.random((actions, states, states)) ** 20 + 1e-9
    return P / P.sum(2, keepdims=True), rng.normal(size=(states, actions))


def test_a_dense_array_stays_dense_and_is_a_copy():
    P, R = arrays()
    expected = np.zeros(STATES)
    for _ in range(400):
        expected = (R + 0.9 * (P @ expected).T).max(1)
    model, row = from_arrays(P, R, 0.9), list(enumerate(P[1, 0]))
    P[:] = 0
    assert model.transitions.is_full
    for each in (model, pickle.loads(pickle.dumps(model))):
        solution = solve(each)
        assert np.all(abs(solution.values - expected) <= solution.bounds + 1e-13)
    assert model.transitions[1] == row
    assert abs(sum(Fraction(chance) for _, chance in row) - 1) <= model.probability_error


@pytest.mark.parametrize(
    "settings",
    [
        {"average": True},
        {"horizon": 3},
        {"discount": 1, "terminal": [3]},
        {"discount": 1},
        {"discount": 0.5},
    ],
)
def test_dense_and_sparse_arrays_agree(settings):
    P, R = arrays()
    R = np.minimum(R, 0)
    dense, listed = (
        from_arrays(each, R, **settings) for each in (P, list(map(sparse.csr_array, P)))
    )
    for work in (solve, lambda model: evaluate(model, "uniform")):
        assert work(dense).values == pytest.approx(work(listed).values, rel=1e-8)


@pytest.mark.parametrize("entry", [-1e-20, np.nan, np.inf, 0.5])
def test_one_wrong_entry_in_a_dense_array_is_found(entry):
    P, R = arrays()
    P[5, 77, P[5, 77].argmin()] = entry
    with pytest.raises(MdpError, match="state 77, action 5"):
        from_arrays(P, R, 0.9)


def test_a_zero_in_a_dense_array_is_no_transition():
    P, R = arrays()
    P[5, 77] = np.arange(STATES) == 4
    assert from_arrays(P, R, 0.9).transitions[77 * ACTIONS + 5] == [(4, 1.0)]


@pytest.mark.parametrize("terminal", [None, {0: -50, 1: 50}])
def test_skipping_choices_changes_no_backup(terminal, monkeypatch):
    monkeypatch.setattr(tuning, "WORTH_SKIPPING", (0, 0))
    rng, (P, R) = np.random.default_rng(1), arrays(12, 6)
    problem = main_problem(from_arrays(P, R, 0.9, terminal=terminal))
    back_up, values, policy = Backups(problem), problem.zeros(), problem.first[:-1]
    assert back_up.is_skipping
    for _ in range(60):
        step, plain = back_up(values, policy), backup(problem, values, policy)
        assert step.values.tolist() == plain.values.tolist()
        assert step.policy.tolist() == plain.policy.tolist()
        values, policy = values + rng.normal() + 0.3 * rng.normal(size=12), step.policy
