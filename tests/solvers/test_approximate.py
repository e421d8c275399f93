"""`approximate`, against the book's formulas in dense NumPy, and against SciPy's linear program."""

from fractions import Fraction

import numpy as np
import pytest
from scipy import optimize, sparse

import mdpdsl
from mdpdsl.solvers.approximate.api import predicted

STATES, ACTIONS, GAMMA = 7, 3, 0.9
STOCK = """
var n in 0..4
start n = 2
{head}
action order(k in 0..2) when n + k <= 4:
    sold ~ binomial(2, 1/2)
    n' = max(n + k - sold, 0)
    {word} 3 * min(n + k, sold) - k - n / 4
    {more}
"""
KINDS = {
    "discount": {"head": "discount 9/10"},
    "costs": {"head": "discount 9/10", "word": "cost"},
    "terminal value": {"head": "discount 9/10\nterminal when n == 0 value 30"},
    "total": {"head": "discount 1", "more": "stop ~ bernoulli(1/4)\n    if stop: end"},
    "average": {"head": "average"},
    "durations": {"head": "discount 9/10", "more": "duration 1 + k"},
    "timed average": {"head": "average", "word": "cost", "more": "duration 1 + k"},
    "timed gain": {"head": "average", "more": "duration 1 + k / 4"},
    "horizon": {"head": "horizon 3", "more": "reward time"},
}


def stock(kind, features):
    parts = {"word": "reward", "more": ""} | KINDS[kind]
    return mdpdsl.parse(STOCK.format(**parts) + f"features {features}\n")


def random_task(seed):
    random = np.random.default_rng(seed)
    P = random.dirichlet(np.ones(STATES), (ACTIONS, STATES))
    R, X = random.normal(size=(STATES, ACTIONS)), random.normal(size=(STATES, 3))
    X[:, 0] = 1
    return mdpdsl.from_arrays(P, R, GAMMA, layout="actions"), P, R, X


def shares_of(P):
    values, vectors = np.linalg.eig(P.T)
    found = vectors[:, values.real.argmax()].real
    return found / found.sum()


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("behaviour", [None, "uniform"])
def test_the_weights_are_those_of_the_books_equations(seed, behaviour):
    model, P, R, X = random_task(seed)
    D, rest = (
        np.diag(shares_of(P.mean(axis=0) if behaviour else P[0])),
        np.eye(STATES) - GAMMA * P[0],
    )
    given = {"policy": lambda _: model.actions[0], "behaviour": behaviour, "features": X}
    td = mdpdsl.approximate(model, **given)
    assert td.weights == pytest.approx(np.linalg.solve(X.T @ D @ rest @ X, X.T @ D @ R[:, 0]))
    assert td.stable == (np.linalg.eigvals(X.T @ D @ rest @ X).real.min() > 0)
    V, fit = np.linalg.solve(rest, R[:, 0]), mdpdsl.approximate(model, method="projection", **given)
    assert fit.weights == pytest.approx(np.linalg.solve(X.T @ D @ X, X.T @ D @ V))
    assert fit.mean_squared_error == pytest.approx(np.diag(D) @ (X @ fit.weights - V) ** 2)


@pytest.mark.parametrize("seed", range(5))
def test_the_linear_program_is_scipys_and_bounds_the_optimum(seed):
    model, P, R, X = random_task(seed)
    rows = np.vstack([(GAMMA * each - np.eye(STATES)) @ X for each in P])
    wanted = optimize.linprog(X.sum(axis=0), rows, -R.T.ravel(), bounds=(None, None))
    found = mdpdsl.approximate(model, features=sparse.csr_array(X))
    assert found.weights == pytest.approx(wanted.x, abs=1e-6)
    assert (found.values >= found.true_values - 1e-9).all()
    greedy = (R + GAMMA * (P @ X @ wanted.x).T).argmax(axis=1)
    own = np.arange(STATES)
    V = np.linalg.solve(np.eye(STATES) - GAMMA * P[greedy, own], R[own, greedy])
    assert found.policy_loss == pytest.approx((found.true_values - V).mean(), abs=1e-9)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("method", ["td", "projection", "lp"])
@pytest.mark.parametrize("exact", [False, True])
def test_one_feature_for_each_state_gives_the_true_values(kind, method, exact):
    timed = "[[n == i and time == t for i in 0..4] for t in 0..2]"
    model = stock(kind, timed if kind == "horizon" else "[n == i for i in 0..4]")
    policy = None if method == "lp" else "uniform"
    found = mdpdsl.approximate(model, policy, method=method, exact=exact)
    truth = mdpdsl.evaluate(model, policy) if policy else mdpdsl.solve(model)
    wanted = truth.bias if model.criterion.is_average else truth.values
    if method == "lp" and model.criterion.is_average:
        # The program fixes the bias only where the best policy keeps returning.
        often = np.flatnonzero(mdpdsl.chain(model, "optimal").stationary)
        assert np.ptp(found.values[often] - wanted[often]) <= 1e-7
        assert found.gain_bound == pytest.approx(truth.start_value)
        return
    state = model.states.index(n=2)
    assert float(found.values[state]) == pytest.approx(wanted[state], abs=1e-7)
    assert found.largest_error <= (0 if exact else 1e-7)
    if method == "lp":
        assert found.policy_loss <= 1e-9


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("method", ["td", "projection"])
@pytest.mark.parametrize("features", ["[1, n, n^2]", "[1, n, 2 * n + 1]", "[1, n + 1000]"])
def test_the_bounds_hold_the_exact_weights(kind, method, features):
    model = stock(kind, features)
    found = mdpdsl.approximate(model, "uniform", method=method)
    exact = mdpdsl.approximate(model, "uniform", method=method, exact=True)
    assert found.free == exact.free
    for weight, bound, wanted in zip(
        found.weights, found.weight_bounds, exact.weights, strict=True
    ):
        assert abs(Fraction(weight) - wanted) <= bound <= 1e-6 * abs(found.weights).max()


def test_dependent_features_get_the_weights_of_least_norm():
    model = mdpdsl.parse("discount 1/2\ns --stay--> s reward 5\nfeatures s = [1, 2]")
    found = mdpdsl.approximate(model, "uniform", exact=True)
    assert (found.weights.tolist(), found.free) == ([2, 4], 1)
    assert "least norm" in str(found)


def test_a_function_gives_what_the_line_does():
    model = stock("discount", "[1, n]")
    own = mdpdsl.approximate(model, "uniform", features=lambda state: [1, state.n])
    assert own.weights == pytest.approx(mdpdsl.approximate(model, "uniform").weights)


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ([[1, 2]], "a row for each of the 5 states"),
        ([[1], [1, 2]], "rows of one length"),
        (np.full((5, 1), np.nan), "rows of one length, of numbers"),
        ([[-1], [1], [1], [1], [1]], "no weights bound every value"),
    ],
)
def test_features_that_cannot_serve_are_refused(features, message):
    with pytest.raises(mdpdsl.MdpError, match=message):
        mdpdsl.approximate(stock("discount", "[1]"), features=features)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a --go--> b\nb --go--> a\nfeatures a = [1]", "state b has no features"),
        ("a --go--> b\nb --go--> a\nfeatures a = [1]\nfeatures b = [1, 2]", "earlier line has 1"),
        ("a --go--> a\nfeatures a = [1]\nfeatures a = [2]", "has features already"),
        ("var x in 0..1\nfeatures [1 / x]\naction a: reward 1", "in state x=0"),
        ("var x in 0..1\naction a:\n    if x == 0:\n        features [1]", "in a block"),
    ],
)
def test_check_finds_faults_in_features(text, message):
    with pytest.raises(mdpdsl.MdpError) as caught:
        mdpdsl.check(mdpdsl.parse(f"discount 1/2\n{text}"))
    assert message in str(caught.value)


@pytest.mark.parametrize(("value", "weight"), [(4, 3), (-4, -1)])
@pytest.mark.parametrize("exact", [False, True])
def test_the_linear_program_counts_terminal_values(value, weight, exact):
    text = f"discount 1/2\na --go--> T reward 1\nterminal T value {value}\nfeatures a = [1, 2]"
    found = mdpdsl.approximate(mdpdsl.parse(text), exact=exact)
    assert found.weights.astype(float) == pytest.approx([weight / 5, 2 * weight / 5])


def test_the_greedy_policy_leaves_a_free_loop():
    text = "discount 1\na --stay--> a\na --go--> b reward -1\nb --go--> T reward 3\nterminal T"
    assert mdpdsl.approximate(mdpdsl.parse(text), features=lambda s: [s == "a", 1]).policy_loss == 0


def test_tilings_over_rare_states_get_the_weights_of_least_norm():
    model = mdpdsl.parse(
        "discount 1/2\nvar x in 0..23\nstart x = 0\naction go:\n    reward x\n"
        "    up ~ bernoulli(1/3)\n    x' = min(x + 1, 23) if up else 0\n"
        "features [[(x + t) // 4 == g for g in 0..6] for t in 0..2]"
    )
    exact = mdpdsl.approximate(model, "uniform", exact=True)
    found = predicted(model, "uniform", None, True, "td")
    assert found.weights == pytest.approx(exact.weights.astype(float), abs=1e-6)
    assert found.free == exact.free > 0


def test_off_policy_under_average_the_gain_is_one_more_weight():
    _, P, R, X = random_task(2)
    model = mdpdsl.from_arrays(P, R, average=True, layout="actions")
    mu = shares_of(P.mean(axis=0))
    # The first feature is the constant, which changes no error. The gain takes its place.
    errors = np.column_stack([np.ones(STATES), (X - P[0] @ X)[:, 1:]])
    _, *wanted = np.linalg.solve(X.T * mu @ errors, X.T * mu @ R[:, 0])
    policy = dict.fromkeys(model.states, model.actions[0])
    found = mdpdsl.approximate(model, policy, behaviour="uniform", features=X)
    assert found.weights == pytest.approx([0, *wanted], abs=1e-9)
    assert found.stable is None
    assert "two step sizes" in found.render()


def test_what_has_no_fixed_point_to_give_is_refused():
    ended = mdpdsl.parse("discount 1\na --go--> T\nterminal T\nstart T\nfeatures a = [1]")
    with pytest.raises(mdpdsl.MdpError, match="nothing to fit"):
        mdpdsl.approximate(ended, "uniform")


def test_the_report_of_a_linear_program_whose_features_repeat():
    arrows = "a --x--> b reward 1\na --y--> a\nb --x--> b reward 2"
    model = mdpdsl.parse(f"discount 0.5\n{arrows}\nfeatures a = [1, 1]\nfeatures b = [1, 1]")
    found = mdpdsl.approximate(model, exact=True)
    # V* is 3 and 4, and the least constant above it is 4.
    assert (found.value("a"), found.weights.tolist()) == (4, [2, 2])
    for words in (
        "squared error: 1/2. Largest error: 1.",
        "lies above",
        "loses nothing",
        "least norm",
    ):
        assert words in found.render()
