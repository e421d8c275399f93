import numpy as np
import pytest
from scipy.sparse import csr_array

import mdpdsl


def repeated_rows():
    """Forty distinct rows. Half differ from another only in two entries that lie side by side."""
    rng = np.random.default_rng(0)
    distinct = np.tile(rng.dirichlet(np.ones(100), 20), (2, 1))
    distinct[20:, [1, 2]] = distinct[20:, [2, 1]]
    return distinct[rng.integers(0, 40, 5000)], rng.random(5000), np.arange(5000) // 50


@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_equal_rows_are_shared_and_unequal_ones_are_not(form):
    P, R, states = repeated_rows()
    model = mdpdsl.from_arrays(form(P), R, 0.9, state_of_row=states)
    assert len(model.transitions) < 3000
    assert np.array_equal(model.transitions.take(model.row_of).matrix(100).toarray(), P)
    assert np.array_equal(model.outcomes.entry, model.row_of)


@pytest.mark.parametrize("wrong", [0.5, np.nan])
def test_a_faulty_row_among_shared_ones_is_named(wrong):
    P, R, states = repeated_rows()
    P[4203, 0] = wrong
    with pytest.raises(mdpdsl.MdpError, match="state 84, action 3"):
        mdpdsl.from_arrays(P, R, 0.9, state_of_row=states)
