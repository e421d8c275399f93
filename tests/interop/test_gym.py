from fractions import Fraction

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.toy_text import FrozenLakeEnv
from gymnasium.utils.env_checker import check_env

import mdpdsl
from mdpdsl import MdpError, from_gymnasium, parse, solve, to_gymnasium
from tests.interop.common import assert_close, bundled, small


def test_frozen_lake_is_won_14_times_in_17():
    model = from_gymnasium(gymnasium.make("FrozenLake-v1"), discount=1)
    assert solve(model, exact=True).start_value == Fraction(14, 17)
    assert solve(model).start_value == pytest.approx(14 / 17)
    assert np.flatnonzero(model.is_terminal).tolist() == [5, 7, 11, 12, 15]
    assert dict(model.exact().transitions[0]) == {0: Fraction(2, 3), 4: Fraction(1, 3)}


def named(prefix):
    return max(name for name in gymnasium.registry if name.startswith(prefix))


def test_taxi_ends_at_the_drop_off():
    model = from_gymnasium(named("Taxi-v"), discount=0.9)
    assert solve(model).start_value == pytest.approx(-1.26, abs=0.005)
    assert np.count_nonzero(model.start) == 300


def test_the_cliff_takes_13_steps():
    assert solve(from_gymnasium(named("CliffWalking-v"), 1)).start_value == pytest.approx(-13)


def test_the_policy_wins_as_often_in_the_real_environment():
    env = gymnasium.make("FrozenLake-v1").unwrapped
    policy = solve(from_gymnasium(env, 1)).policy
    action = {int(state): int(next(iter(shares))) for state, shares in policy.items()}
    wins = 0
    for seed in range(400):
        state, terminated = env.reset(seed=seed)[0], False
        while not terminated:
            state, reward, terminated, _, _ = env.step(action[state])
        wins += reward
    assert wins / 400 == pytest.approx(14 / 17, abs=0.07)


def test_one_state_may_be_reached_with_and_without_terminating():
    table = {0: {0: [(0.5, 0, 1, False), (0.25, 0, 2, True), (0.25, 0, 6, True), (0, 0, 9, False)]}}
    assert list(solve(from_gymnasium(table, 1), exact=True).values) == [5, 0]


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (lambda: "CartPole-v1", "no table P"),
        (lambda: "Nowhere-v0", "cannot make"),
        (lambda: None, "no table P"),
        (dict, "no transitions"),
        (lambda: {1: {}}, "numbered from 0"),
        (lambda: {0: {}}, "no action"),
        (lambda: {0: {0: [(1, 0, 0)]}}, r"P\[0\]\[0\] must list"),
        (lambda: {0: {3: []}}, "state 0, action 3 sum to 0"),
        (lambda: {0: {3: [(0.5, 0, 0, False)]}}, "state 0, action 3 sum to 0.5"),
        (lambda: {0: {0: [(1, 4, 0, False)]}}, "leads to 4"),
        (lambda: {0: {0: [(1, 0, np.nan, False)]}}, "is nan"),
        (
            lambda: gymnasium.wrappers.ClipReward(gymnasium.make("FrozenLake-v1"), 0, 0.5),
            "ClipReward",
        ),
        pytest.param(
            lambda: gymnasium.make(named("Taxi-v"), fickle_passenger=True),
            "fickle",
            marks=pytest.mark.skipif(gymnasium.__version__ < "1.2", reason="new in Gymnasium 1.2"),
        ),
    ],
)
def test_refusals(env, message):
    with pytest.raises(MdpError, match=message):
        from_gymnasium(env(), 0.9)


class StepCost(gymnasium.Wrapper):
    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, reward - 1, *rest


class TimeLimit(StepCost, gymnasium.wrappers.TimeLimit):
    def __init__(self, env):
        gymnasium.wrappers.TimeLimit.__init__(self, env, 10)


@pytest.mark.parametrize(
    "wrap", [StepCost, TimeLimit, lambda env: gymnasium.wrappers.DelayObservation(env, 1)]
)
def test_a_wrapper_that_is_not_known_to_be_harmless_is_refused(wrap):
    env = gymnasium.wrappers.RecordEpisodeStatistics(wrap(gymnasium.make("FrozenLake-v1")))
    with pytest.raises(MdpError, match="may change what the table says"):
        from_gymnasium(env, 1)
    env = gymnasium.wrappers.RecordEpisodeStatistics(env.unwrapped)
    assert solve(from_gymnasium(env, 1)).start_value == pytest.approx(14 / 17)


def test_a_subclass_may_change_its_table_but_not_its_step():
    class Dry(FrozenLakeEnv):
        def __init__(self):
            super().__init__(is_slippery=False)

    class Costly(Dry):
        def step(self, action):
            observation, reward, *rest = super().step(action)
            return observation, reward - 1, *rest

    assert solve(from_gymnasium(Dry(), 0.5)).start_value == pytest.approx(0.5**5)
    with pytest.raises(MdpError, match="its own step"):
        from_gymnasium(Costly(), 0.5)


def test_the_id_makes_the_environment():
    model = parse("discount 0.5\nstart a\na --> a reward 3")
    env = gymnasium.make(to_gymnasium(model).spec.id, model=model, max_episode_steps=1)
    env.reset(seed=0)
    assert env.step(0)[:4] == (0, 3, False, True)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", bundled())
def test_check_env_and_round_trip(name):
    model = mdpdsl.example(name, {"room": 4}) if name == "car_rental" else small(name)
    if model.constraints or model.timing:
        with pytest.raises(MdpError, match=r"cannot hold the constraint|take no time"):
            to_gymnasium(model)
        return
    env, (kind, discount, *_) = to_gymnasium(model), model.criterion
    check_env(env)
    again = from_gymnasium(
        env, **{"average": True} if kind == "average" else {"discount": discount}
    )
    sign, before, after = model.sign, solve(model), solve(again)
    assert_close(sign * after.values[: len(model.states)], before.values)
    assert_close([sign * after.start_value], [before.start_value])


def test_an_unavailable_action_is_masked_and_replaced():
    env = to_gymnasium(parse("discount 0.5\nstart b\na --x--> a\nb --y--> a cost 2\nb --z--> b"))
    observation, info = env.reset(seed=0)
    assert (observation, info["state"], info["action_mask"].tolist()) == (1, "b", [0, 1, 1])
    assert env.action_space.sample(info["action_mask"]) in (1, 2)
    observation, reward, terminated, truncated, info = env.step(0)
    assert (observation, reward, terminated, truncated, info["replaced"]) == (0, -2, 0, 0, True)
    with pytest.raises(MdpError, match=r"in 0\.\.2"):
        env.step(3)


def test_the_last_step_pays_the_discounted_value_of_the_end_once():
    env = to_gymnasium(parse("discount 0.5\nstart a\na --> b reward 1\nterminal b value 10"))
    with pytest.raises(MdpError, match="reset"):
        env.step(0)
    env.reset()
    assert [env.step(0)[:3] for _ in range(2)] == [(1, 6, True), (1, 0, True)]
    env.reset(options={"state": "b"})
    assert env.step(0)[:3] == (1, 10, True)


def test_a_horizon_is_in_the_observation():
    env = to_gymnasium(parse("horizon 2\nstart a\na --> b reward 1\nb --> a\nfinal a value 5"))
    env.reset()
    assert [env.step(0)[:4] for _ in range(2)] == [(3, 1, False, False), (4, 5, True, False)]


def test_steps_follow_the_joint_law():
    text = "discount 0.5\na --> a prob 1/4 reward 100 | b prob 3/4 reward ~ normal(1, 2)\nb --> b"
    env, steps = to_gymnasium(parse(text)), []
    env.reset(seed=3)
    for _ in range(3000):
        env.reset(options={"state": "a"})
        steps.append(env.step(0)[:2])
    state, reward = np.array(steps).T
    assert state.mean() == pytest.approx(0.75, abs=0.03)
    assert set(reward[state == 0]) == {100}
    assert [reward[state == 1].mean(), reward[state == 1].std()] == pytest.approx([1, 2], abs=0.15)
