"""`simulate`, `learn` and `bandit` on the command line, in every format, and their plots."""

import csv
import json
import re

import pytest

import mdpdsl
from mdpdsl.learning import agents
from mdpdsl.pictures.diagrams.grids import PATH
from mdpdsl.runtime.resources import example_path

CALLS = [
    "simulate four_by_three --policy optimal",
    "simulate weather",
    "simulate admission_queue --policy uniform --episodes 5",
    "simulate corner_grid --policy north --episodes 50 --max-steps 20",
    "learn cliff --episodes 5 --runs 2 --q",
    "learn cliff --steps 3",
    "learn key_and_door --steps 50 --algorithm reinforce --no-compare",
    "learn season_inventory --steps 500 --algorithm dyna-q",
    "learn season_inventory --steps 500 --policy optimal --runs 2",
    "learn corner_grid --steps 500 --policy north",
    "learn cliff --steps 9 --algorithm sarsa --algorithm dyna-q --vary epsilon=1..0.1,0.2",
    "learn random_walk --steps 9 --runs 2 --vary lambda=0..1:0.5 --algorithm td --against lambda",
    "learn season_inventory --steps 50 --curve steps --algorithm monte-carlo --behaviour uniform",
    "simulate inventory --policy optimal --episodes 3 --summary",
    "bandit ten_armed_testbed --steps 20 --runs 3",
    "bandit slot_machines --steps 1 --runs 1 --strategy softmax:0.2",
]


@pytest.fixture
def call(run):
    def command(line, *more):
        name, model, *words = line.split()
        return run(name, example_path(model), *words, *more)

    return command


@pytest.mark.parametrize("line", CALLS)
def test_every_format(call, line):
    outputs = {}
    for format in ("table", "json", "csv", "markdown", "latex"):
        result = call(line, "--seed", 1, "--format", format)
        assert (result.exit_code, result.stderr) == (0, "")
        assert not re.search(r"\b(nan|None)\b", result.stdout)
        outputs[format] = result.stdout
    assert json.loads(outputs["json"])["seed"] == 1
    assert len({len(row) for row in csv.reader(outputs["csv"].splitlines())}) == 1


@pytest.mark.parametrize("line", [CALLS[0], CALLS[4], CALLS[-2]])
def test_a_drawn_seed_is_told_and_repeats_the_run(call, line):
    first = call(line, "--format", "csv")
    seed = re.search(r"--seed (\d+)", first.stderr)[1]
    assert call(line, "--format", "csv", "--seed", seed).stdout == first.stdout


def test_the_json_of_learn(call):
    data = json.loads(call("learn mini_chain --episodes 3000 --runs 2 --format json").stdout)
    first, _, last = data["states"]
    assert first["q"] == pytest.approx({"right": 10, "left": 9}, abs=0.01)
    assert (first["actions"], first["policy"]) == (["right"], {"right": 1})
    assert (last["value"], last["actions"], last["q"]) == (10, [], {})
    assert (data["policy_loss"], len(data["episode_returns"])) == (0, 3000)
    assert data["max_q_error"] < 0.01


def test_the_json_of_bandit(call):
    line = "bandit slot_machines --strategy epsilon:1 --steps 30 --seed 1 --format json"
    (one,) = json.loads(call(line).stdout)["strategies"]
    assert one["name"] == "epsilon:1"
    assert one["reward"] == pytest.approx([0.5] * 30, abs=0.05)
    assert one["optimal"] == pytest.approx([1 / 3] * 30, abs=0.05)
    assert one["regret"][-1] == pytest.approx(30 * 0.2, abs=0.1)


def test_a_replay_shows_each_update(call, tmp_path):
    (tmp_path / "steps.csv").write_text("s1,right,1,s2\ns0,right,1,s1\n")
    line = ("learn mini_chain --alpha 0.5 --replay", tmp_path / "steps.csv")
    rows = [row.split() for row in call(*line, "--all").stdout.splitlines()]
    assert "target  alpha" not in call(*line).stdout
    assert ["2", "s0", "right", "1", "s1", "0", "5.5", "0.5", "2.75"] in rows
    assert call(*line, "--format", "csv").stdout.endswith("2,s0,right,1.0,s1,0.0,5.5,0.5,2.75\n")
    assert json.loads(call(*line, "--format", "json").stdout)["updates"][0]["target"] == 10


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("learn cliff --steps 5 --episodes 5", 2), ("learn cliff --runs 0", 2),
        ("learn cliff --algorithm dqn", 2), ("bandit slot_machines --strategy luck", 2),
        ("learn cliff --initial A=1 --initial 2", 2), ("learn cliff --batch", 1),
        ("learn cliff --alpha 7", 1), ("learn cliff --average", 1), ("bandit cliff", 1),
        ("learn cliff --replay nowhere.csv", 1), ("simulate cliff", 1),
        ("simulate ten_armed_testbed --policy uniform", 1),
    ],
)  # fmt: skip
def test_exit_status(call, line, status):
    result = call(line)
    assert (result.exit_code, result.stdout) == (status, "")


def test_the_help_names_every_algorithm(run):
    words = re.sub(r"-\s+", "-", run("learn", "--help").stdout)
    assert all(name in words for name in agents.CONTROL | agents.PREDICTION)


@pytest.mark.parametrize("line", [CALLS[5], CALLS[6], *CALLS[10:13], CALLS[-1]])
def test_even_a_short_run_has_a_plot(call, line, tmp_path):
    pytest.importorskip("matplotlib")
    assert call(line, "--plot", tmp_path / "curves.svg").exit_code == 0
    assert "<svg" in (tmp_path / "curves.svg").read_text()


def test_the_plots_hold_the_curves_and_their_bands():
    figure = pytest.importorskip("matplotlib.figure").Figure
    played = mdpdsl.bandit(mdpdsl.example("slot_machines"), "ucb:2", steps=30, runs=9, seed=1)
    *_, regret = played.plot(figure().add_subplot()).figure.axes
    assert regret.lines[0].get_ydata() == pytest.approx(played["ucb:2"].regret.mean)
    top = regret.collections[0].get_paths()[0].vertices[:, 1].max()
    assert top == pytest.approx(played["ucb:2"].regret.high.max())

    learned = mdpdsl.learn(mdpdsl.example("cliff"), episodes=20, runs=3, seed=1)
    returns, errors = learned.plot(figure().add_subplot()).figure.axes
    assert returns.lines[0].get_ydata() == pytest.approx(learned.episode_returns)
    assert returns.lines[1].get_ydata() == pytest.approx([-13, -13])
    assert len(errors.collections) == 2


def test_a_long_run_is_plotted_to_its_end_in_means():
    figure = pytest.importorskip("matplotlib.figure").Figure
    learned = mdpdsl.learn(mdpdsl.example("random_walk"), episodes=2000, runs=3, seed=1)
    episodes, means = learned.plot(figure().add_subplot()).lines[0].get_data()
    assert episodes[-1] == 2000
    assert means == pytest.approx(learned.episode_returns.reshape(100, 20).mean(axis=1))


def test_a_plot_names_the_model_counts_whole_episodes_and_keeps_its_legend_clear():
    figure = pytest.importorskip("matplotlib.figure").Figure
    learned = mdpdsl.learn(mdpdsl.load(example_path("recycling_robot")), episodes=3, seed=1)
    axes = learned.plot(figure().add_subplot())
    assert axes.get_title("left") == "recycling_robot: 1 run"
    assert not any(axes.get_xticks() % 1)
    assert not axes.get_legend().get_window_extent().overlaps(axes.get_window_extent())


def test_a_replay_without_a_model_shows_its_arithmetic_and_its_policy(run, tmp_path):
    (tmp_path / "steps.csv").write_text("A,x,1/3,B\nB,y,-2,T\n")
    line = ("learn", "--replay", tmp_path / "steps.csv", "--discount", 0.9, "--alpha", "1/2")
    line += ("--exact", "--initial", "A=1", "--initial", "B:x=5")
    text = run(*line).stdout
    assert "Q(A, x) ← 1 + (1/2)(1/3 + (9/10)·5 − 1) = 35/12" in text
    assert text.split()[-4:] == ["A", "x", "B", "x"]
    assert json.loads(run(*line, "--format", "json").stdout)["states"][0]["value"] == "35/12"
    for more in (["--lambda", "1/2"], ["--n", 2], ["--algorithm", "monte-carlo"]):
        for format in ("csv", "markdown", "latex"):
            assert run(*line, *more, "--format", format).exit_code == 0


def test_the_path_on_a_grid_and_on_a_graph(call, tmp_path):
    pytest.importorskip("matplotlib")
    assert call("simulate mini_chain --policy optimal --draw", tmp_path / "a.dot").exit_code == 0
    assert re.findall(r"t = \d", (tmp_path / "a.dot").read_text()) == ["t = 0", "t = 1", "t = 2"]
    learned = mdpdsl.learn(mdpdsl.example("cliff"), alpha=0.5, epsilon=0.1, episodes=500, seed=1)
    moves = [s for s in mdpdsl.draw_path(learned).scene() if getattr(s, "colour", "") == PATH]
    assert len(moves) == 13
    assert call("learn cliff --steps 1000000000000 --draw", tmp_path / "a.doc").exit_code == 1
