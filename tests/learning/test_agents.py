"""Each update rule against a calculation by hand."""

from math import exp
from types import SimpleNamespace

import numpy as np
import pytest

import mdpdsl
from mdpdsl import MdpError
from mdpdsl.learning.agents.data import Step
from mdpdsl.learning.batches import generator
from mdpdsl.learning.schedules import rate, read_schedule
from mdpdsl.learning.settings import chosen_learner
from mdpdsl.learning.setup import setup_of

MODEL = mdpdsl.parse(
    """
    discount 0.5
    start A
    terminal T value 8
    A --go--> B
    A --stay--> A
    B --go--> T
    B --back--> A
    """
)
# After these, with alpha 1/2 and from 0: Q(B, go) = (2 + 8/2)/2 = 3 and Q(B, back) = -1.
PRIMING = [("B", "go", 2, "T"), ("B", "back", -2, "A", "stay")]


def replay(algorithm, rows, **settings):
    return mdpdsl.learn(MODEL, algorithm, replay=rows, **{"alpha": 0.5} | settings)


def agent_for(algorithm, **settings):
    learner = chosen_learner(MODEL, algorithm, False, **settings)
    return learner.agent_class.create(setup_of(MODEL, learner, MODEL.first_choice, 10))


@pytest.mark.parametrize(
    ("algorithm", "settings", "rest"),
    [
        ("q-learning", {}, 3),
        ("sarsa", {}, -1),
        ("expected-sarsa", {"epsilon": 0.2}, 0.9 * 3 + 0.1 * -1),
        ("expected-sarsa", {"temperature": 2}, (3 * exp(2) - 1) / (exp(2) + 1)),
    ],
)
def test_one_step(algorithm, settings, rest):
    result = replay(algorithm, [*PRIMING, ("A", "go", 1, "B", "back")], **settings)
    assert result.q("B") == {"go": 3, "back": -1}
    assert result.q("A", "go") == pytest.approx(0.5 * (1 + 0.5 * rest))


def test_sarsa_reads_the_next_action_from_the_next_row():
    result = replay("sarsa", [*PRIMING, ("A", "go", 1, "B"), ("B", "go", 0, "T")])
    assert result.q("A", "go") == 0.5 * (1 + 0.5 * 3)


EPISODE = [("A", "stay", 4, "A"), ("A", "stay", 0, "A"), ("A", "go", 8, "B"), ("B", "go", 12, "T")]
"""Its returns are 8, 8, 16 and 16."""


def test_monte_carlo_every_visit_and_first_visit():
    every, first = (replay("monte-carlo", EPISODE, first_visit=flag) for flag in (False, True))
    assert every.updates["target"].tolist() == [8, 8, 16, 16]
    assert every.q("A") == {"go": 8, "stay": 6}
    assert first.q("A") == {"go": 8, "stay": 4}


def test_monte_carlo_prediction_averages_the_returns():
    result = mdpdsl.learn(MODEL, "monte-carlo", policy="uniform", replay=EPISODE)
    assert result.value("A") == pytest.approx((8 + 8 + 16) / 3)


def test_td():
    # V(A): 0 → 2 → 2 + (1 − 2)/2 → 1.5 + (8 − 1.5)/2.
    assert replay("td", EPISODE).updates["new"].tolist() == [2, 1.5, 4.75, 8]


def test_two_step_td():
    # 4 + 0 + V(A)/4, then 0 + 8/2 + V(B)/4, and then whole returns.
    assert replay("td", EPISODE, n=2, initial=4).updates["target"].tolist() == [5, 5, 16, 16]


def test_two_step_sarsa_goes_through_an_exploring_action_and_q_learning_stops_at_it():
    rows = [*PRIMING, ("B", "go", 2, "T"), ("A", "go", 1, "B"), ("B", "back", 6, "A", "stay")]
    # By then Q(B, go) = 4.5.
    assert replay("sarsa", rows, n=2).q("A", "go") == 0.5 * (1 + 0.5 * 6)
    assert replay("q-learning", rows, n=2).q("A", "go") == 0.5 * (1 + 0.5 * 4.5)


@pytest.mark.parametrize("traces", ["accumulating", "replacing"])
def test_td_lambda(traces):
    # γλ = 1/4, and δ is 4, −1, and then 8 − V(A). The trace of A is 1, 5/4, 21/16 and 21/64,
    # which gives 2, 11/8, 5.72265625 and, with δ = 16, 8.34765625. Replaced, it is 1, 1, 1, 1/4.
    expected = {
        "accumulating": [2, 1.375, 5.72265625, 8.34765625],
        "replacing": [2, 1.5, 4.75, 6.75],
    }
    result = replay("td", EPISODE, lambda_=0.5, traces=traces)
    assert result.updates["new"].tolist() == [*expected[traces], 8]


def test_sarsa_lambda_credits_an_exploring_action_and_watkins_cuts_the_trace():
    rows = [*PRIMING, ("B", "go", 2, "T"), ("A", "go", 1, "B"), ("B", "back", 6, "A", "stay")]
    # Q(B) = (4.5, −1). SARSA's δ is 1 − 1/2 and then 6 + 1, when the trace of (A, go) is 1/4.
    assert replay("sarsa", rows, lambda_=0.5).q("A", "go") == 0.5 * 0.5 + 0.5 * 7 / 4
    assert replay("q-learning", rows, lambda_=0.5).q("A", "go") == 0.5 * (1 + 4.5 / 2)
    # After the greedy action δ = 6 + 4 − 4.5 does reach back.
    rows[-1] = ("B", "go", 6, "T")
    assert replay("q-learning", rows, lambda_=0.5).q("A", "go") == 1.625 + 0.5 * 5.5 / 4


@pytest.mark.parametrize("algorithm", ["td", "sarsa", "expected-sarsa", "q-learning"])
def test_a_lambda_of_0_is_the_one_step_rule(algorithm):
    rows = [*EPISODE, *PRIMING, *EPISODE]
    one_step, traced = (replay(algorithm, rows, lambda_=each) for each in (None, 0))
    assert traced.estimates.tolist() == one_step.estimates.tolist()


OFF_POLICY = [("A", "go", 0, "B"), ("B", "go", 4, "T"), ("A", "stay", 8, "A"), *EPISODE[2:]]
"""Two episodes, with the returns 4, 8 and 16, 16, 16."""


@pytest.mark.parametrize(("importance", "total"), [("ordinary", 3), ("weighted", 3 + 1.5 + 3)])
def test_off_policy_prediction(importance, total):
    target = {"A": {"go": 0.75, "stay": 0.25}, "B": "go"}
    settings = {"policy": target, "behaviour": "uniform", "importance": importance}
    # The ratios are 3/2 for (A, go), 1/2 for (A, stay) and 2 for (B, go).
    result = mdpdsl.learn(MODEL, "monte-carlo", replay=OFF_POLICY, **settings)
    assert result.value("A") == pytest.approx((3 * 4 + 1.5 * 16 + 3 * 16) / total)


@pytest.mark.parametrize(("importance", "value"), [("ordinary", (2 * 4 + 0) / 2), ("weighted", 4)])
def test_off_policy_control_learns_only_from_greedy_tails(importance, value):
    rows = [*OFF_POLICY[:2], ("A", "go", 9, "B"), ("B", "back", -20, "T")]
    settings = {"behaviour": "uniform", "importance": importance}
    result = mdpdsl.learn(MODEL, "monte-carlo", replay=rows, **settings)
    assert (result.q("A", "go"), result.q("B")) == (value, {"go": 8, "back": -16})


@pytest.mark.parametrize(("coin", "tables"), [(0.1, [1 + 0.5 * 2, 0]), (0.9, [0, 1 + 0.5 * -4])])
def test_double_q_values_the_best_of_one_table_by_the_other(coin, tables):
    agent = agent_for("double-q", alpha=1)
    agent.memory[:, 2:] = [[6, -4], [2, 10]]
    agent.observe(Step(0, 0, 0, 1.0, 1, False, 0.5), SimpleNamespace(random=lambda: coin))
    assert (agent.memory[:, 0].tolist(), agent.table.values[0]) == (tables, sum(tables) / 2)


def test_dyna_q_learns_again_from_what_it_remembers():
    agent = agent_for("dyna-q", alpha=0.5, planning=2)
    agent.observe(Step(0, 0, 1, 4.0, 0, False, 0.5), generator(1, 0))
    # 0 → 2 → 2 + (4 + 1 − 2)/2 → 3.5 + (4 + 1.75 − 3.5)/2.
    assert agent.table.values.tolist() == [0, 4.625, 0, 0]


def test_reinforce_moves_the_preferences_and_the_baseline():
    agent = agent_for("reinforce", alpha=0.1, initial=1)
    agent.observe(Step(0, 0, 0, 2.0, 1, False, 0.5), None)
    agent.observe(Step(1, 1, 2, 6.0, 2, True, 0.5), None)
    # The returns are 5 and 6, which are 4 and 5 above the baseline, and π is 1/2 everywhere.
    assert agent.preferences() == pytest.approx([0.2, -0.2, 0.25, -0.25])
    assert agent.memory.V.values[:2].tolist() == [5, 6]


@pytest.mark.parametrize(
    "algorithm", ["q-learning", "sarsa", "expected-sarsa", "monte-carlo", "td"]
)
def test_a_cut_episode_bootstraps_and_an_ended_one_does_not(algorithm):
    def value(text):
        model = mdpdsl.parse(f"discount 0.5\n{text}")
        settings = {"alpha": 1, "initial": 10, "episodes": 1, "max_steps": 1}
        return mdpdsl.learn(model, algorithm, **settings).value("s")

    assert value("s --> s reward 1") == 1 + 0.5 * 10
    assert value("terminal t\ns --> t reward 1") == 1


def shares_of_acts(q, **settings):
    agent = agent_for("q-learning", **settings)
    agent.table.values[:2], random = q, generator(1, 0)
    agent.pairs["visits"][:2] = [100, 4]
    return np.mean([agent.act(0, random) == 0 for _ in range(3000)])


@pytest.mark.parametrize(
    ("q", "settings", "share"),
    [
        ([1, 0], {"epsilon": 0.4}, 0.8),
        ([1, 1], {"epsilon": 0}, 0.5),
        ([1, 0], {"temperature": 1}, 1 / (1 + exp(-1))),
        ([1e6, 0], {"temperature": 1e-3}, 1),
        ([1, 0], {"bonus": 2.4}, 1),  # 1 + 0.24 against 1.2
        ([1, 0], {"bonus": 2.6}, 0),
    ],
)
def test_exploration(q, settings, share):
    assert shares_of_acts(q, **settings) == pytest.approx(share, abs=0.03)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (0.1, 0.1), (1e-7, 1e-7), ("1/4", 0.25), ("1/n", 1 / 16), ("1 / n^0.5", 1 / 4),
        ("1/n**0.75", 1 / 8), ("100/n", 1), ("5/(4+n)", 1 / 4), ("1/(n+9)^0.5", 1 / 5),
        ("1..0.2", 0.8), ("2/n^0.5*(1..0)", 0.375), ("0.5..0.1", 0.4), (0.1 + 0.2, 0.3),
    ],
)  # fmt: skip
def test_schedules(text, value):
    assert rate(read_schedule("alpha", text), 16, 0.25) == pytest.approx(value)


@pytest.mark.parametrize("text", [-0.1, 1.5, "nan", "inf", "1/0", "0/n", "n", "2..0", "", "0,1"])
def test_bad_schedules(text):
    with pytest.raises(MdpError, match="between 0 and 1, or be a schedule"):
        read_schedule("alpha", text)


@pytest.mark.parametrize(
    ("algorithm", "settings", "weight"),
    [
        # 0 → 0 + (4 + 0 − 0)/2 → 2 + (6 − 2)/2.
        ("q-learning", {}, 4),
        ("sarsa", {}, 4),
        ("expected-sarsa", {}, 4),
        # The returns are 7 and 6: 0 → 3.5 → 4.75.
        ("monte-carlo", {}, 4.75),
        ("sarsa", {"n": 2}, 4.75),
        # The second δ is 4, and the traces are γλ = 1/2 and 1: 2 + 4 × 1.5/2.
        ("sarsa", {"lambda": 1}, 5),
        ("q-learning", {"lambda": 1}, 5),
    ],
)
def test_one_weight_for_every_pair(algorithm, settings, weight):
    agent = agent_for(algorithm, alpha=0.5, features=np.ones((4, 1)), **settings)
    random = generator(1, 0)
    agent.observe(Step(0, 0, 0, 4.0, 1, False, 0.5), random)
    agent.observe(Step(1, 1, 2, 6.0, 2, True, 0.5), random)
    assert agent.estimates().tolist() == [weight] * 4


EXPLORING = [*PRIMING, ("A", "go", 1, "B"), ("B", "back", 6, "A", "stay")]
"""With ε = 1/2 and a uniform behaviour, ρ is 3/2 if greedy, 1/2 if not, and 1 at a tie."""


@pytest.mark.parametrize(
    ("algorithm", "settings", "value"),
    [
        # Q(B) = (3, −1), so the mean is 2. The target is 1 − 1/2, with ρ(B, back) = 1/2.
        ("sarsa", {}, 0.5 * 0.5 * 0.5),
        ("expected-sarsa", {}, 0.5 * (1 + 0.5 * 2)),
        # The return is 1 + 6/2, and A's actions are tied.
        ("sarsa", {"n": 2}, 0.5 * 0.5 * 4),
        ("expected-sarsa", {"n": 2}, 0.5 * 0.5 * 4),
        # Then δ = 6 + 1, and (A, go) is greedy, so ρ(A, stay) = 1/2. The trace is ρ ρ γλ.
        ("sarsa", {"lambda_": 0.5}, 0.125 + 0.5 * 7 * 0.5 * 0.5 / 4),
        # Then Q(A) = (1, 0), so δ = 6 + 3/8 + 1. The trace is ρ γλ.
        ("expected-sarsa", {"lambda_": 0.5}, 1 + 0.5 * 7.375 * 0.5 / 4),
    ],
)
def test_the_sarsas_off_policy(algorithm, settings, value):
    result = replay(algorithm, EXPLORING, behaviour="uniform", epsilon=0.5, **settings)
    assert result.q("A", "go") == value


def test_expected_sarsa_off_policy_is_q_learning_unless_its_own_policy_explores():
    given = {"behaviour": "uniform", "alpha": 0.3, "steps": 200, "seed": 1}
    found, wanted = (mdpdsl.learn(MODEL, a, **given) for a in ("expected-sarsa", "q-learning"))
    assert found.estimates.tolist() == wanted.estimates.tolist()


def test_off_policy_the_ratio_of_an_updates_own_action_does_not_count():
    given = {"behaviour": "uniform", "epsilon": 0.5, "n": 2}
    given["initial"] = {"A": {"go": 2}, "B": {"go": 2}}
    # The rewards come to 4. ρ(B, back) = ρ(A, stay) = 1/2, and the mean of Q(A) is 3/2.
    assert replay("sarsa", EXPLORING[2:], **given).q("A", "go") == 2 + 0.5 * 0.25 * (4 - 2)
    assert replay("expected-sarsa", EXPLORING[2:], **given).q("A", "go") == 2 + 0.25 * (4.375 - 2)
