"""Learners with features, policy gradient, and the long-run average."""

from fractions import Fraction

import numpy as np
import pytest

import mdpdsl
from mdpdsl.learning import training
from tests.solvers.test_approximate import GAMMA, STATES, random_task, shares_of, stock

ON_POLICY = [{}, {"n": 3}, {"lambda_": 0.6}]
LEARNERS = [
    *({"policy": "uniform"} | each for each in ON_POLICY),
    *({"policy": "optimal", "behaviour": "uniform"} | each for each in ON_POLICY),
    *(
        {"algorithm": a, "epsilon": 0.3} | each
        for a in ("sarsa", "q-learning")
        for each in ON_POLICY
    ),
    *(
        {"algorithm": a, "behaviour": "uniform"} | each
        for a in ("sarsa", "expected-sarsa", "q-learning")
        for each in ON_POLICY
    ),
    {"algorithm": "expected-sarsa", "epsilon": 0.3},
    {"algorithm": "monte-carlo", "epsilon": 0.3},
    {"algorithm": "monte-carlo", "policy": "uniform"},
]


@pytest.mark.parametrize("settings", LEARNERS, ids=str)
def test_one_feature_for_each_state_learns_what_a_table_does(settings, monkeypatch):
    monkeypatch.setattr(training, "MAX_INTERPRETED_UPDATES", np.inf)
    model = stock("total", "[n == i for i in 0..4]")
    given = settings | {"alpha": 0.125, "steps": 200, "seed": 3, "initial": 1}
    table, linear = (mdpdsl.learn(model, features=each, **given) for each in (False, True))
    assert linear.estimates == pytest.approx(table.estimates, abs=1e-12)
    assert np.ptp(table.estimates) > 0.5


@pytest.mark.parametrize("steps", ON_POLICY, ids=str)
def test_td_off_policy_ends_at_the_fixed_point_of_its_own_returns(steps):
    model, P, R, X = random_task(1)
    pi = np.array([0.6, 0.3, 0.1])
    later, rest = GAMMA * np.tensordot(pi, P, 1), np.eye(STATES)
    summed = sum(np.linalg.matrix_power(later, k) for k in range(steps.get("n", 1)))
    left = X.T * shares_of(P.mean(axis=0)) @ summed
    left = left @ np.linalg.inv(rest - steps.get("lambda_", 0) * later)
    wanted = np.linalg.solve(left @ (rest - later) @ X, left @ R @ pi)
    policy = {state: dict(zip(model.actions, pi, strict=True)) for state in model.states}
    given = {"policy": policy, "behaviour": "uniform", "features": X, "steps": 3_000_000}
    found = mdpdsl.learn(model, seed=1, **given, **steps)
    assert found.linear.limit.weights == pytest.approx(wanted)
    assert found.weights == pytest.approx(wanted, abs=0.03)


@pytest.mark.parametrize(
    ("algorithm", "steps"), [("sarsa", {"n": 2}), ("expected-sarsa", {"lambda_": 0.6})], ids=str
)
def test_off_policy_the_sarsas_end_at_the_values_of_their_own_policy(algorithm, steps):
    model, P, R, _ = random_task(1)
    Q = 0 * R
    for _ in range(300):
        Q = R + GAMMA * (P @ (0.7 * Q.max(axis=1) + 0.3 * Q.mean(axis=1))).T
    given = {"behaviour": "uniform", "epsilon": 0.3, "steps": 3_000_000, "seed": 1}
    found = mdpdsl.learn(model, algorithm, **given, **steps)
    assert found.estimates == pytest.approx(Q.ravel(), abs=0.05)


@pytest.mark.parametrize("steps", ON_POLICY, ids=str)
@pytest.mark.parametrize("algorithm", ["q-learning", "sarsa", "expected-sarsa"])
def test_a_replay_off_policy_shows_the_weights_that_it_leaves(algorithm, steps):
    model = mdpdsl.parse("discount 0.5\ns --x--> s\ns --y--> s\nfeatures s = [1, 2]")
    rows = [("s", "x", 1, "s"), ("s", "x", 2, "s"), ("s", "y", 3, "s"), ("s", "x", 1, "s", "x")]
    given = {"behaviour": "uniform", "features": True, "alpha": 0.125, "exact": True}
    found = mdpdsl.learn(model, algorithm, replay=rows, **given, **steps)
    last = dict(zip(found.updates["entry"], found.updates["new"], strict=True))
    assert list(last.values()) == found.weights[list(last)].tolist() != []


@pytest.mark.parametrize("kind", ["costs", "horizon", "timed average"])
def test_td_ends_near_its_fixed_point_in_other_kinds_of_model(kind):
    found = mdpdsl.learn(stock(kind, "[1, n / 4]"), policy="uniform", features=True, seed=1)
    limit, counts = found.linear.limit, found.linear.limit.state_weights > 0
    assert found.linear.values[counts] == pytest.approx(limit.values[counts], abs=0.06)


def test_differential_td_off_policy_ends_near_its_fixed_point():
    given = {"policy": "optimal", "behaviour": "uniform", "features": True, "seed": 1}
    found = mdpdsl.learn(stock("timed gain", "[n / 4, n % 2]"), **given)
    assert found.weights == pytest.approx(found.linear.limit.weights, abs=0.03)


@pytest.mark.parametrize("steps", ON_POLICY[1:], ids=str)
def test_under_average_the_gain_moves_by_the_errors_that_the_learner_gives_it(steps):
    _, P, R, X = random_task(2)
    model, X = mdpdsl.from_arrays(P, R, average=True, layout="actions"), X[:, 1:]
    mu, rest = shares_of(P.mean(axis=0)), np.eye(STATES)
    several = sum(np.linalg.matrix_power(P[0], k) for k in range(steps.get("n", 1)))
    traced = np.linalg.inv(rest - steps.get("lambda_", 0) * P[0])
    # The unknowns are the gain and the weights. Traces do not reach the gain.
    left = np.vstack([mu @ several, X.T * mu @ several @ traced])
    errors = np.column_stack([np.ones(STATES), X - P[0] @ X])
    _, *wanted = np.linalg.solve(left @ errors, left @ R[:, 0])
    given = {"policy": dict.fromkeys(model.states, model.actions[0]), "behaviour": "uniform"}
    found = mdpdsl.learn(model, features=X, steps=10, **given, **steps)
    assert found.linear.limit.weights == pytest.approx(wanted)


def test_the_default_traces_off_policy_find_the_optimum():
    given = {"lambda_": 0.8, "behaviour": "uniform", "runs": 6, "steps": 1_000_000, "seed": 1}
    found = mdpdsl.learn(mdpdsl.example("recycling_robot"), "expected-sarsa", **given)
    assert found.comparison.run_losses == [0] * 6


@pytest.mark.parametrize(("epsilon", "explores"), [("0", False), ("1/n", False), ("0.1", True)])
def test_a_note_says_if_the_policy_that_is_learned_keeps_exploring(epsilon, explores):
    given = {"behaviour": "uniform", "epsilon": epsilon, "steps": 10}
    found = mdpdsl.learn(mdpdsl.example("recycling_robot"), "sarsa", **given)
    assert ("a policy that explores" in found.render()) == explores


def test_by_default_no_ratio_makes_a_step_overshoot():
    found = mdpdsl.learn(
        mdpdsl.example("cliff"), "sarsa", n=2, behaviour="uniform", seed=1, steps=2_000_000
    )
    assert found.comparison.policy_loss == 0


@pytest.mark.parametrize("steps", [1000, 200_000])
def test_divergence_is_a_result(steps, tmp_path):
    given = {"policy": "target", "behaviour": "mixed", "initial": [1, 1, 1, 1, 1, 1, 10, 1]}
    found = mdpdsl.learn(mdpdsl.example("baird"), features=True, alpha=0.01, steps=steps, **given)
    assert found.linear.has_diverged and 100 < abs(found.weights).max() < np.inf
    assert "TD is unstable here" in str(found)
    low, high = found.plot().get_ylim()
    assert low < 1 and found.weights.max() <= high < np.inf


def test_too_long_a_step_is_said_to_diverge():
    found = mdpdsl.learn(stock("discount", "[1, n^2]"), features=True, alpha=1, steps=500, seed=1)
    assert "The weights diverged" in str(found)


def test_a_replay_gives_each_weights_update_once():
    text = "discount 1/2\na --go--> b\nb --go--> a\nfeatures a = [1, 2]\nfeatures b = [0, 1]"
    rows = [("a", "go", 4, "b"), ("b", "go", 0, "a")]
    given = {"features": True, "alpha": "1/4", "initial": [1, 2], "lambda_": Fraction(1, 2)}
    found = mdpdsl.learn(mdpdsl.parse(text), "td", replay=rows, exact=True, **given)
    # δ = 4 + 1 − 5 = 0, and then δ = 5/2 − 2 with the traces (1/4, 3/2).
    assert found.weights.tolist() == [Fraction(33, 32), Fraction(35, 16)]
    assert found.updates["new"].tolist() == [1, 2, *found.weights]
    assert str(found).count("w₂ ← 2 + (1/4)·(1/2)·(3/2) = 35/16") == 1


def test_monte_carlo_off_policy_weights_each_update():
    given = {"policy": "target", "behaviour": "mixed", "features": True, "alpha": "1/10"}
    rows = [("s=1", "solid", 1, "s=7")]
    found = mdpdsl.learn(mdpdsl.example("baird"), "monte-carlo", replay=rows, exact=True, **given)
    assert found.weights[[0, 7]].tolist() == [Fraction(14, 10), Fraction(7, 10)]


@pytest.mark.parametrize(
    "settings",
    [
        {"algorithm": "reinforce"},
        {"algorithm": "reinforce", "baseline": False},
        {"algorithm": "actor-critic"},
    ],
    ids=str,
)
def test_policy_gradient_finds_the_best_chance_in_the_short_corridor(settings):
    found = mdpdsl.learn(mdpdsl.example("short_corridor"), features=True, seed=1, **settings)
    right = found.policy.at(0)["go(right)"]
    assert right == pytest.approx(2 - 2**0.5, abs=0.015)
    assert found.comparison.policy_value == pytest.approx(2 * (right - 2) / (right * (1 - right)))
    assert found.comparison.policy_value == pytest.approx(-11.66, abs=0.01)


@pytest.mark.parametrize(("baseline", "wanted"), [(True, -0.125), (False, -0.375)])
def test_the_baseline_is_taken_off_the_return(baseline, wanted):
    model = mdpdsl.parse("discount 1\ns --a--> end reward -3\ns --b--> end reward -3\nterminal end")
    given = {"alpha": 0.25, "initial": -2, "episodes": 1, "baseline": baseline}
    found = mdpdsl.learn(model, "reinforce", seed=1, **given)
    # The action that was taken moves by α δ / 2, and the other by as much the other way.
    assert min(found.policy.at(0).values()) == pytest.approx(1 / (1 + np.exp(-2 * wanted)))


@pytest.mark.parametrize("kind", ["average", "timed average"])
@pytest.mark.parametrize("settings", [{}, {"algorithm": "sarsa"}, {"policy": "uniform"}], ids=str)
def test_differential_learners_find_the_gain_and_the_bias(kind, settings):
    model = stock(kind, "[1]")
    found = mdpdsl.learn(model, seed=1, **settings)
    truth = mdpdsl.evaluate(model, "uniform") if "policy" in settings else mdpdsl.solve(model)
    assert found.gain.mean == pytest.approx(truth.start_value, abs=0.03)
    most = found.visits.argmax()
    assert found.estimates[most] == pytest.approx(found.comparison.exact[most], abs=0.05)
    if "algorithm" not in settings:
        assert found.values == pytest.approx(truth.bias, abs=0.08)


def test_a_learner_refuses_a_model_with_two_gains():
    text = "average\nstart s\ns --go--> a prob 1/2\ns --go--> b prob 1/2"
    text += "\na --go--> a reward 1\nb --go--> b"
    with pytest.raises(mdpdsl.MdpError, match="the gain differs"):
        mdpdsl.learn(mdpdsl.parse(text), steps=10)


def test_a_parameter_of_the_model_can_be_varied():
    model = mdpdsl.parse("param pay = 1\ndiscount 1\ns --go--> end reward pay\nterminal end")
    found = mdpdsl.compare_learners(model, vary={"pay": [2, 5]}, against="pay", steps=20)
    returns = {name: each.curve.overall.mean for name, each in found.learners.items()}
    assert returns == {"q-learning (pay 2)": 2, "q-learning (pay 5)": 5}


class Linear(mdpdsl.Agent):
    w = 0

    def q(self, state, action):
        return float(np.sum(self.w * self.features(state, action)))

    def act(self, state):
        return "go"

    def update(self, step):
        x = self.features(step.state, step.action)
        self.w = self.w + (step.reward - self.q(step.state, step.action)) * x / 4


def test_a_users_agent_gets_the_features():
    model = mdpdsl.parse("discount 1\ns --go--> end reward 8\nterminal end\nfeatures s go = [1, 1]")
    assert mdpdsl.learn(model, Linear, features=True, episodes=2).q("s", "go") == 6


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"algorithm": "dyna-q"}, "no use for features"),
        ({"bonus": 1}, "with features has no use for bonus"),
        ({"initial": [1, 2]}, "there are 6 weights, but initial gives 2"),
        ({"initial": {"n=1": 2}}, "initial sets the weights"),
        ({"initial": [1, 2], "features": False}, "is for weights"),
        ({"lambda_": 0.5, "traces": "replacing"}, "traces accumulate"),
        ({"beta": 0.1}, "only under `average`"),
    ],
)
def test_settings_that_do_not_fit_are_refused(settings, message):
    with pytest.raises(mdpdsl.MdpError, match=message):
        mdpdsl.learn(stock("discount", "[1, n]"), steps=10, **{"features": True} | settings)


def test_weights_that_begin_at_an_unstable_point_have_not_diverged():
    given = {"policy": "target", "behaviour": "mixed", "features": True, "steps": 50}
    found = mdpdsl.learn(mdpdsl.example("baird"), **given)
    assert not found.linear.has_diverged and "began at the fixed point" in str(found)


def test_the_books_baseline_of_one_weight_keeps_every_run_going():
    given = {"alpha": "2^-9", "beta": "2^-6", "initial": [-1.47, 1.47], "features": True}
    model = mdpdsl.example("short_corridor")
    found = mdpdsl.learn(model, "reinforce", episodes=1000, runs=30, seed=1, **given)
    # The first policy loses 79, and a run that is stuck at one end loses thousands.
    assert max(found.comparison.run_losses) < 20


def test_a_function_that_gives_features_is_asked_once_for_each_state():
    asked = []
    model = stock("discount", "[1]")

    def features(state):
        asked.append(state)
        return [1, state.n]

    found = mdpdsl.learn(model, policy="uniform", features=features, steps=10)
    assert found.linear.limit
    assert asked == list(model.states)
