"""Whole runs of `learn`, against the textbook and the exact answer."""

import csv
import json
import re
import threading
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

import mdpdsl
from mdpdsl import MdpError
from mdpdsl.learning import batches
from mdpdsl.runtime import executors, progress
from tests.interop.test_infeasible import P, R

ROBOT, CLIFF, WALK = map(mdpdsl.example, ["recycling_robot", "cliff", "random_walk"])


@pytest.mark.parametrize(("algorithm", "level"), [("q-learning", -50), ("sarsa", -27)])
def test_the_cliff_of_sutton_and_barto(algorithm, level):
    result = mdpdsl.learn(CLIFF, algorithm, alpha=0.5, epsilon=0.1, episodes=500, runs=100, seed=1)
    assert result.episode_returns.shape == (500,)
    assert result.episode_returns[400:].mean() == pytest.approx(level, abs=3)
    assert result.late_return.mean == pytest.approx(result.episode_returns[400:].mean())
    assert (result.policy_loss == 0) == (algorithm == "q-learning")


def test_td_beats_monte_carlo_on_the_random_walk_of_sutton_and_barto():
    def error(algorithm, alpha):
        settings = {"alpha": alpha, "initial": 0.5, "episodes": 100, "runs": 100, "seed": 1}
        result = mdpdsl.learn(WALK, algorithm, policy="uniform", **settings)
        return result.comparison.rms_errors.mean[-1]

    assert error("td", 0.05) == pytest.approx(0.035, abs=0.01)
    assert error("monte-carlo", 0.01) == pytest.approx(0.095, abs=0.02)


@pytest.mark.parametrize(
    "name",
    [
        "bouncing_ball", "cliff", "coin_change", "corner_grid", "four_by_three", "frozen_lake",
        "job_search", "key_and_door", "mini_chain", "recycling_robot",
        "secretary", "slot_machines", "teleport_grid", "two_state",
    ],
)  # fmt: skip
def test_default_q_learning_is_optimal_wherever_it_can_get_to(name):
    model = mdpdsl.example(name)
    result, best = mdpdsl.learn(model, seed=1), mdpdsl.solve(model)
    taken = result.policy.choices[result.is_reachable[result.policy.choices]]
    assert best.backup.is_best[taken].all()
    assert result.policy_loss == 0


def test_default_q_learning_tells_close_orders_apart():
    assert mdpdsl.learn(mdpdsl.example("inventory"), seed=1).policy_loss == 0


def test_default_exploring_learns_the_states_off_the_best_path_too():
    assert mdpdsl.learn(mdpdsl.example("key_and_door"), seed=1).max_q_error < 1e-6


def test_a_short_default_run_shows_learning():
    result = mdpdsl.learn(mdpdsl.example("four_by_three"), episodes=300, runs=20, seed=1)
    assert result.episode_returns[:30].mean() < 0
    assert 0.5 < result.late_return.mean < 0.705  # It still explores, so it is below the optimum.


def test_a_bonus_in_deviations_tries_the_noisy_action_in_any_unit():
    def visits(unit):
        text = f"""
        discount 0
        s --sure--> s reward {unit}
        s --risky--> s prob 1/2 reward {8 * unit} | s prob 1/2 reward {-8 * unit}
        s --poor--> s reward 0
        """
        return mdpdsl.learn(mdpdsl.parse(text), bonus="3sd", steps=20_000, seed=1).visits.tolist()

    # Risky is tried until 3 standard errors, give or take 2 for its mean, fall to its gap of 1.
    _, risky, poor = visits(1)
    assert 8**2 < risky < (5 * 8) ** 2
    assert poor == 1
    assert visits(1) == visits(1024)


@pytest.mark.parametrize("seed", range(3))
def test_default_values_do_not_lag_the_policy(seed):
    text = """
    discount 0.99
    a --> a prob 3/4 | b prob 1/4
    b --> b prob 3/4 | a prob 1/4
    reward a = 1
    reward b = 3
    """
    values = mdpdsl.learn(mdpdsl.parse(text), seed=seed).values
    assert values == pytest.approx([20000 / 101, 20400 / 101], rel=0.02)


@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [
        ("sarsa", {}), ("expected-sarsa", {}), ("monte-carlo", {}), ("dyna-q", {}),
        ("q-learning", {"n": 3}), ("sarsa", {"n": 3}),
        ("q-learning", {"temperature": 2}), ("q-learning", {"bonus": 200}),
        ("double-q", {}), ("sarsa", {"lambda_": 0.8}), ("q-learning", {"lambda_": 0.8}),
    ],
)  # fmt: skip
def test_every_learner_finds_the_robots_values(algorithm, settings):
    result = mdpdsl.learn(ROBOT, algorithm, seed=1, **settings)
    assert (result.actions("high"), result.actions("low")) == (["search"], ["recharge"])
    assert result.values == pytest.approx([1000 / 59, 900 / 59], rel=0.02)


def test_reinforce_finds_the_robots_policy():
    result = mdpdsl.learn(ROBOT, "reinforce", seed=1)
    assert result.policy["high"]["search"] > 0.99 and result.policy["low"]["recharge"] > 0.99
    assert result.values == pytest.approx([1000 / 59, 900 / 59], rel=0.02)
    assert 0 < result.policy_loss < 0.02


GOOD_OR_BAD = "s --good--> s reward 3\ns --bad--> s reward 1"


@pytest.mark.parametrize("runs", [1, 3])
@pytest.mark.parametrize(("word", "optimum"), [("reward", 6), ("cost", 2)])
def test_reinforce_is_judged_by_its_softmax_policy(runs, word, optimum):
    # It learns nothing, so it tosses a coin, for 2 at each of the two steps.
    model = mdpdsl.parse("horizon 2\n" + GOOD_OR_BAD.replace("reward", word))
    result = mdpdsl.learn(model, "reinforce", alpha=1e-9, steps=1000, runs=runs, seed=1)
    for step in result.policy.schedule():
        assert step["s"] == pytest.approx({"good": 0.5, "bad": 0.5})
    assert result.value("s") == pytest.approx(4, abs=0.2)
    data, text = json.loads(result.render("json")), " ".join(result.render().split())
    assert (data["policy_loss"], data["policy_value"]) == pytest.approx((2, 4))
    assert data["run_losses"] == pytest.approx([2, 2, 2] if runs > 1 else [])
    assert f"softmax policy from the start: 2, against an optimum of {optimum}. Its exact" in text
    assert "good 0.5" in text and "greedy" not in text
    rows = csv.DictReader(result.render("csv").splitlines())
    assert [float(row["probability"]) for row in rows] == pytest.approx([0.5] * 4)


def test_the_picture_of_a_softmax_policy_does_not_hide_its_probabilities(tmp_path):
    grid = 'grid """\n    . .\n"""\naction good:\n    reward 3\naction bad:\n    reward 1'
    for text, shown in ((GOOD_OR_BAD, r"(pi|π).*0\.5"), (grid, "likeliest actions of the softmax")):
        model = mdpdsl.parse(f"discount 0.5\n{text}")
        result = mdpdsl.learn(model, "reinforce", alpha=1e-9, steps=50, seed=1)
        mdpdsl.draw_path(result, path := tmp_path / "path.tex")
        assert re.search(shown, path.read_text())


def test_a_learner_that_has_learned_nothing_does_not_pass_for_optimal():
    model, both = mdpdsl.parse("horizon 1\n" + GOOD_OR_BAD), ["reinforce", "q-learning"]
    result = mdpdsl.compare_learners(model, both, alpha=1e-9, steps=200, runs=4, seed=1)
    (row,) = (
        line for line in result.render().splitlines() if line.startswith("rein") and " of 4" in line
    )
    assert row.split()[-4:] == ["0", "of", "4", "1"]
    assert "Not converged, though a greedy policy loses nothing: q-learning." in result.render()
    # Actions that were never tried tie, and so share the state.
    tied = mdpdsl.parse("horizon 2\n" + GOOD_OR_BAD)
    assert mdpdsl.learn(tied, steps=1, seed=1).policy.schedule()[1]["s"] == {
        "good": 0.5,
        "bad": 0.5,
    }


@pytest.mark.parametrize(("algorithm", "n"), [("td", None), ("td", 4), ("monte-carlo", None)])
def test_prediction(algorithm, n):
    result = mdpdsl.learn(WALK, algorithm, policy="uniform", n=n, seed=1)
    assert result.values[:5] == pytest.approx(np.arange(1, 6) / 6, abs=0.01)
    assert result.max_error == pytest.approx(abs(result.values[:5] - np.arange(1, 6) / 6).max())


@pytest.mark.parametrize("importance", ["weighted", "ordinary"])
@pytest.mark.parametrize(("policy", "values"), [({"a": "on", "b": "out"}, [1, 0]), (None, [3, 2])])
def test_off_policy_monte_carlo_learns_the_target_and_not_the_behaviour(policy, values, importance):
    text = """
    discount 1
    terminal t
    a --on--> b reward 1
    a --out--> t
    b --on--> t prob 1/2 reward 4 | t prob 1/2 reward 0
    b --out--> t
    """
    settings = {"behaviour": "uniform", "importance": importance, "steps": 100_000, "seed": 1}
    result = mdpdsl.learn(mdpdsl.parse(text), "monte-carlo", policy=policy, **settings)
    assert [result.value(state) for state in "ab"] == pytest.approx(values, abs=0.08)


def test_traces_are_safe_by_default_and_divergence_is_refused():
    settings = {"policy": "uniform", "lambda_": 1, "steps": 50_000, "seed": 1}
    assert mdpdsl.learn(WALK, **settings).max_error < 0.05
    assert abs(mdpdsl.learn(CLIFF, **settings).values).max() < 1e6
    with pytest.raises(MdpError, match="grew without bound"):
        mdpdsl.learn(CLIFF, alpha=1, **settings)


def test_a_short_run_in_plain_python_gives_the_compiled_digits(monkeypatch):
    def output(limit):
        monkeypatch.setattr("mdpdsl.learning.training.MAX_INTERPRETED_UPDATES", limit)
        return mdpdsl.learn(ROBOT, "sarsa", lambda_=0.8, steps=300, seed=1).render("json")

    assert output(0) == output(10**9)


def test_an_optimistic_start_explores_without_epsilon():
    model = mdpdsl.parse("discount 0\ns --a--> s cost -1\ns --b--> s cost -2")
    settings = {"epsilon": 0, "steps": 50, "runs": 200, "seed": 1}
    assert mdpdsl.learn(model, **settings).visits == pytest.approx([25, 25], abs=6)
    assert mdpdsl.learn(model, initial=-9, **settings).visits.tolist() == [1, 49]


def test_planning_saves_real_steps():
    def optimal_runs(algorithm):
        result = mdpdsl.learn(CLIFF, algorithm, epsilon=0.1, steps=1500, runs=10, seed=1)
        return result.comparison.run_losses.count(0)

    assert optimal_runs("dyna-q") >= optimal_runs("q-learning") + 4


def test_under_a_horizon_each_step_has_its_own_q():
    text = "horizon 2\nstart s\ns --wait--> s reward 1\ns --sell--> t reward 5\nterminal t"
    result = mdpdsl.learn(mdpdsl.parse(text + "\nfinal s value 2"), seed=1)
    assert result.estimates == pytest.approx([6, 5, 3, 5], abs=1e-6)
    assert [then["s"] for then in result.policy.schedule()] == [{"wait": 1}, {"sell": 1}]


def test_a_free_loop_that_holds_up_an_estimate_is_reported():
    text = "discount 1\nterminal out\ns --wait--> s\ns --play--> out reward 2"
    result = mdpdsl.learn(mdpdsl.parse(text), initial=5, steps=5000, seed=1)
    assert (result.q("s", "wait"), result.converged) == (5, False)
    assert "Not converged: 1 of the 2 estimates of Q is over 5% off." in result.render()
    assert "such as wait in s can loop for ever" in result.cause
    assert mdpdsl.learn(mdpdsl.parse(text), steps=5000, seed=1).cause is None


def test_the_report_says_whether_a_run_has_converged():
    short, long, blind = (
        mdpdsl.learn(ROBOT, steps=steps, compare=compare, seed=1)
        for steps, compare in [(20, True), (200_000, True), (20, False)]
    )
    assert [json.loads(r.render("json"))["converged"] for r in (short, long, blind)] == [
        False,
        True,
        None,
    ]
    assert "Not converged: 5 of the 5" in short.render()
    assert "not known whether" in blind.render()


def test_runs_whose_errors_cancel_have_not_converged():
    model = mdpdsl.parse("discount 0\ns --a--> s reward ~ normal(1, 1)")
    result = mdpdsl.learn(model, alpha="1/n", steps=100, runs=400, seed=1)
    assert result.max_error < 0.02
    assert not result.converged


@pytest.mark.parametrize(("word", "sign"), [("reward", 1), ("cost", -1)])
def test_the_learned_value_is_the_mean_of_each_runs_own_maximum(word, sign):
    # Each Q is one standard normal draw, and the larger of two has the mean 1/√π.
    text = "discount 0\n" + "".join(f"s --{a}--> s {word} ~ normal(0, 1)\n" for a in "ab")
    result = mdpdsl.learn(mdpdsl.parse(text), bonus=1, alpha=1, steps=2, runs=1000, seed=1)
    (state,) = json.loads(result.render("json"))["states"]
    assert state["value"] == result.value("s") == pytest.approx(sign / np.sqrt(np.pi), abs=0.07)
    assert state["value_margin"] == pytest.approx(1.96 * np.sqrt((1 - 1 / np.pi) / 1000), rel=0.1)
    assert result.estimates == pytest.approx([0, 0], abs=0.1)


def test_the_report_leaves_out_what_cannot_be_reached_and_names_what_was_not_tried():
    text = """
    discount 0.5
    start s
    terminal t
    s --near--> t  reward 1
    s --far--> t  reward 3
    island --rest--> island  reward 100
    """
    results = [mdpdsl.learn(mdpdsl.parse(text), steps=1, seed=seed) for seed in range(8)]
    found = {(*r.never_tried.tolist(), r.max_q_error, r.policy_loss) for r in results}
    assert found == {(1, 3, 2), (0, 1, 0)}


def test_it_learns_where_there_is_no_exact_answer():
    model = mdpdsl.parse("discount 1\ns --a--> s reward 1")
    result = mdpdsl.learn(model, alpha=1, steps=10, seed=1)
    assert (result.value("s"), result.max_q_error, result.policy_loss) == (10, None, None)
    assert "out of reach" in result.render()


def test_infinite_values_are_left_out_of_the_errors():
    text = "discount 1\nstart s\nterminal t\ns --a--> t\ns --b--> pit\npit --a--> pit reward -1"
    result = mdpdsl.learn(mdpdsl.parse(text), steps=5000, seed=1)
    assert (result.max_q_error, result.policy_loss) == (0, 0)
    assert "Infinite exact values" in result.render()


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        ("admission_queue", {"algorithm": "monte-carlo"}, "does not learn a long-run average"),
        ("maintenance", {}, "cannot keep to a constraint"),
        ("ten_armed_testbed", {}, "differ from run to run"),
        ("cliff", {"algorithm": "sarssa"}, "did you mean sarsa"),
        ("cliff", {"algorithm": "td"}, "needs a policy"),
        ("cliff", {"algorithm": "sarsa", "policy": "uniform"}, "takes none"),
        ("cliff", {"algorithm": "reinforce", "epsilon": 0.1}, "no use for epsilon"),
        ("cliff", {"planning": 5}, "no use for planning"),
        ("cliff", {"epsilon": 0.1, "temperature": 1}, "not both"),
        ("cliff", {"steps": 5, "episodes": 5}, "not both"),
        ("cliff", {"alpha": 0}, "nothing is learned"),
        ("cliff", {"temperature": 0}, "above 0"),
        ("cliff", {"initial": float("nan")}, "must be a number"),
        ("cliff", {"bonus": "sd"}, "must be a number"),
        ("cliff", {"runs": 2.5}, "whole number"),
        ("cliff", {"seed": -1}, "whole number"),
    ],
)
def test_refusals(model, settings, message):
    with pytest.raises(MdpError, match=message):
        mdpdsl.learn(mdpdsl.example(model), **settings)


def everything(**settings):
    return mdpdsl.learn(ROBOT, steps=30_000, runs=20, seed=5, **settings).render("json")


def test_the_seed_fixes_everything_whatever_the_threads(monkeypatch):
    def outputs(cores):
        monkeypatch.setattr(batches, "cores", lambda: cores)
        monkeypatch.setattr(executors, "cores", lambda: cores)
        simulated = mdpdsl.simulate(ROBOT, "careful", episodes=9000, seed=5)
        played = mdpdsl.bandit(mdpdsl.example("ten_armed_testbed"), runs=450, seed=5)
        return everything(), simulated.render("json"), played.render("json")

    assert outputs(1) == outputs(5)


def test_a_cluster_gives_the_same_result():
    distributed = pytest.importorskip("distributed")
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp"}
    with distributed.LocalCluster(n_workers=2, processes=False, **settings) as cluster:
        assert everything(scheduler=cluster.scheduler_address) == everything()


def test_a_long_run_reports_progress_and_can_be_interrupted():
    def interrupt(task, share):
        if task == "still learning by q-learning" and share > 0:
            raise KeyboardInterrupt

    threads, token = threading.active_count(), progress.listener.set(interrupt)
    with pytest.raises(KeyboardInterrupt):
        mdpdsl.learn(ROBOT, steps=10**13, runs=9)
    progress.listener.reset(token)
    assert threading.active_count() <= threads


@pytest.mark.usefixtures("usual_collection")
def test_memory_does_not_grow_with_the_runs(monkeypatch):
    def peak(runs):
        tracemalloc.start()
        mdpdsl.learn(WALK, episodes=2000, runs=runs, seed=1)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    monkeypatch.setattr(batches, "cores", lambda: 1)
    monkeypatch.setattr(executors, "cores", lambda: 1)
    # The peak of a first call includes the interpreter's own caches, as they fill.
    many, few = (min(peak(runs) for _ in range(4)) for runs in (900, 300))
    assert many < 1.3 * few


def test_exploring_starts_try_every_pair_that_can_be_reached_alike():
    text = (
        "discount 1\nstart a\nterminal t\na --x--> b\na --y--> t reward 1\nb --x--> t\nc --x--> t"
    )
    settings = {"epsilon": 0, "episodes": 8000, "max_steps": 1, "seed": 1}
    visits = mdpdsl.learn(mdpdsl.parse(text), exploring_starts=True, **settings).visits
    assert sorted(visits) == pytest.approx([0, 2000, 2000, 4000], rel=0.06)


def test_the_defaults_and_what_replaces_them():
    def settings(model, **given):
        return mdpdsl.learn(model, steps=1, **given).learner.settings

    assert settings(CLIFF) == {"alpha": "1/n^0.5*(1..0)", "epsilon": "1..0.1"}
    continuing = {"alpha": "3.16/n^0.5*(1..0)", "epsilon": 0.1}  # 1/√(1 − 0.9)
    assert settings(ROBOT) == continuing | {"exploring_starts": True}
    assert settings(ROBOT, epsilon=0.1) == settings(ROBOT, exploring_starts=False) == continuing


def test_the_defaults_learn_a_value_that_takes_ten_thousand_steps_to_build():
    model = mdpdsl.example("bus_engine")
    learned, exact = mdpdsl.learn(model, seed=1).values, mdpdsl.solve(model).values
    assert learned == pytest.approx(exact, rel=0.1)


def test_a_state_in_which_the_policy_has_no_value_gets_none():
    text = "discount 0.5\nstart s\ns --a--> s reward 1\nfar --a--> far\nfar --b--> s"
    result = mdpdsl.learn(mdpdsl.parse(text), policy={"s": "a"}, steps=1000, seed=1)
    values = {
        state["state"]: state["value"] for state in json.loads(result.render("json"))["states"]
    }
    assert values == {"s": pytest.approx(2), "far": None}
    assert result.converged
    assert "nan" not in result.render() + result.render("csv")


def test_exact_values_are_shown_to_the_digits_that_are_proven():
    result = mdpdsl.learn(ROBOT, steps=1, seed=1)
    assert "14.34" in result.render()  # Q(low, search)
    rough = result.comparison._replace(exact_bounds=np.full(5, 0.1))
    assert "14.3" not in replace(result, comparison=rough).render()


def test_a_state_without_a_feasible_action_is_refused():
    model = mdpdsl.from_arrays(P, R, 0.5)
    for call in (mdpdsl.learn, lambda model: mdpdsl.simulate(model, "uniform")):
        with pytest.raises(MdpError, match="is worth -inf"):
            call(model)


@pytest.mark.parametrize(("other", "is_sure"), [("0", True), ("1", False)])
def test_a_loss_has_no_error_if_no_other_action_can_be_as_good(other, is_sure):
    model = mdpdsl.parse(f"discount 0.9\ns --a--> s reward 1\ns --b--> s reward {other}")
    result = mdpdsl.learn(model, steps=2000, seed=1)
    assert (result.comparison.policy_loss, result.comparison.loss_bound == 0) == (0, is_sure)
    assert "The task never ends" in result.render()
