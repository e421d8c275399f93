"""A user's own agent, and what Python callers can rely on."""

import pickle
import subprocess
import sys

import numpy as np
import pytest

import mdpdsl
from mdpdsl import MdpError

ROBOT, SEASON = mdpdsl.example("recycling_robot"), mdpdsl.example("season_inventory")


class RandomQLearning(mdpdsl.Agent):
    def act(self, state):
        self.random.random()  # The built-in agent first draws whether to explore.
        actions = list(self.Q[state])
        return actions[int(self.random.random() * len(actions))]

    def update(self, step):
        target = step.reward + self.gamma * max(self.Q[step.next_state].values(), default=0)
        self.Q[step.state][step.action] += 0.5 * (target - self.Q[step.state][step.action])


@pytest.mark.parametrize("name", ["four_by_three", "season_inventory", "bus_engine"])
def test_a_users_agent_gets_the_same_runs_curves_and_comparison(name):
    model, settings = mdpdsl.example(name), {"steps": 300, "runs": 2, "initial": 1, "seed": 4}
    own = mdpdsl.learn(model, RandomQLearning, **settings)
    built_in = mdpdsl.learn(model, alpha=0.5, epsilon=1, **settings)
    for part in ("estimates", "values", "visits", "episode_returns", "policy_loss"):
        assert getattr(own, part) == pytest.approx(getattr(built_in, part))
    assert own.comparison.rms_errors.mean == pytest.approx(built_in.comparison.rms_errors.mean)
    assert own.render().splitlines()[-1].startswith("RandomQLearning (initial 1)")


def test_what_a_users_agent_is_told():
    seen = []

    class Recorder(RandomQLearning):
        def update(self, step):
            seen.append(step)

    model = mdpdsl.parse(
        "discount 0.5\nstart a\nterminal t value 8\na --go--> b cost 1\nb --go--> t cost 2"
    )
    mdpdsl.learn(model, Recorder, steps=3)
    assert seen == [
        ("a", "go", -1, "b", False, False),
        ("b", "go", -2 - 0.5 * 8, "t", True, False),
        ("a", "go", -1, "b", False, True),
    ]


class Lost(RandomQLearning):
    def act(self, state):
        return 0


class Diverging(RandomQLearning):
    def update(self, step):
        self.Q[step.state][step.action] = np.nan


@pytest.mark.parametrize(
    ("agent", "settings", "message"),
    [
        (Lost, {}, "Lost.act chose 0 in state high\n  hint: its actions are search, wait"),
        (Diverging, {}, "not a finite number"),
        (mdpdsl.Agent, {}, "needs a method act"),
        (dict, {}, "a subclass of mdpdsl.Agent"),
        (RandomQLearning, {"alpha": 0.1}, "no use for alpha"),
        (RandomQLearning, {"policy": "uniform"}, "takes none"),
        (RandomQLearning, {"replay": [("high", "wait", 1, "high")]}, "one update a row"),
        ("sarsa", {"first_visit": True}, "no use for first_visit"),
        ("sarsa", {"max_steps": 0}, "max_steps must be"),
    ],
)
def test_refusals_name_the_argument(agent, settings, message):
    with pytest.raises(MdpError, match=message) as refusal:
        mdpdsl.learn(ROBOT, agent, **settings)
    assert "--" not in str(refusal.value)


@pytest.mark.parametrize(
    "call",
    [
        lambda: mdpdsl.simulate(SEASON, "optimal"),
        lambda: mdpdsl.learn(ROBOT, steps=50, runs=2),
        lambda: mdpdsl.learn(SEASON, steps=50),
        lambda: mdpdsl.learn(SEASON, policy="optimal", steps=50),
        lambda: mdpdsl.learn(ROBOT, RandomQLearning, steps=50),
        lambda: mdpdsl.learn(ROBOT, replay=[("high", "wait", 1, "high")]),
        lambda: mdpdsl.bandit(mdpdsl.example("ten_armed_testbed"), "ucb", steps=5, runs=2),
    ],
)
def test_results_pickle(call):
    result = call()
    assert pickle.loads(pickle.dumps(result)).render("json") == result.render("json")


def test_a_seed_gives_the_same_answer_in_a_new_process():
    code = (
        "[mdpdsl.simulate(m := mdpdsl.example('inventory'), 'optimal', seed=3).mean_return.mean,"
        " mdpdsl.learn(m, steps=999, seed=3).estimates.tolist()]"
    )
    mdpdsl.learn(ROBOT, steps=50)
    here = eval(code)
    fresh = subprocess.check_output([sys.executable, "-c", f"import mdpdsl; print({code})"])
    assert fresh.decode().strip() == str(here)


def test_a_state_can_be_given_by_its_variables():
    result = mdpdsl.learn(mdpdsl.example("bus_engine"), steps=500, seed=1)
    assert result.value(mileage=3) == result.value("mileage=3")
    assert result.actions(mileage=3) == result.actions("mileage=3")
