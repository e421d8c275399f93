"""Traces, against the tables of textbooks and against hand calculation."""

import json
import subprocess
import sys
from fractions import Fraction
from itertools import pairwise
from pathlib import Path

import pytest

import mdpdsl
from tests.symbolic.random_models import random_model

MODELS = Path(__file__).parents[2] / "models"


def test_the_racing_car():
    result = mdpdsl.trace(mdpdsl.example("racing_car", discount=1), steps=2)
    assert result.values.tolist() == [[0, 0, 0], [2, 1, 0], [3.5, 2.5, 0]]
    assert "two arrays" in result.render()


def test_policy_evaluation_on_the_corner_grid():
    """Sutton & Barto, figure 4.1."""
    result = mdpdsl.trace(mdpdsl.example("corner_grid"), policy="uniform")
    assert result.values[2, :4].tolist() == [0, -1.75, -2, -2]
    assert result.values[3, :4].round(1).tolist() == [0, -2.4, -2.9, -3.0]
    assert result.values[10, :4].round(1).tolist() == [0, -6.1, -8.4, -9.0]
    assert "0 -1 -1 -1" in [" ".join(line.split()) for line in result.render().splitlines()]


@pytest.mark.parametrize("exact", [False, True])
def test_in_place_reads_the_newest_values(exact):
    result = mdpdsl.trace(mdpdsl.example("two_state"), steps=2, in_place=True, exact=exact)
    assert result.values.tolist() == [[0, 0], [2, 5], [4.5, 6.25]]
    assert "in place" in result.render()


@pytest.mark.parametrize(
    ("start", "first"),
    [(2, [3, 5]), ({"s1": "1/3"}, [Fraction(13, 6), 4]), ([4, 0.2], [Fraction(21, 10), 6])],
)
def test_a_given_start(start, first):
    result = mdpdsl.trace(mdpdsl.example("two_state"), steps=1, exact=True, start=start)
    assert result.values[1].tolist() == first


@pytest.mark.parametrize("in_place", [False, True])
def test_the_contraction_bounds_hold(in_place):
    for seed in range(8):
        model = mdpdsl.parse(random_model(seed, "discounted"))
        limit = mdpdsl.solve(model, exact=True).values
        result = mdpdsl.trace(model, steps=6, exact=True, in_place=in_place)
        for step in range(1, 7):
            on_change, on_error = result.bounds(step)
            assert result.rounds[step].change <= on_change
            assert max(abs(result.values[step] - limit)) <= on_error


def test_the_rises_bound_the_gain():
    result = mdpdsl.trace(mdpdsl.example("recycling_robot", average=True), steps=12)
    least, greatest = result.gain_bounds(12)
    assert least <= 5 / 3 <= greatest < least + 1e-6


def test_policy_iteration():
    result = mdpdsl.trace(mdpdsl.example("racing_car", discount=0.5), "pi", exact=True)
    assert result.values.tolist() == [[2, 2, 0], [3.5, 2.5, 0]]
    assert "No improvement changes policy 1, so it is optimal." in result.render()
    stopped = mdpdsl.trace(mdpdsl.example("cliff", discount=0.9), "pi", steps=1)
    assert len(stopped.rounds) == 2 and "can still be improved" in stopped.render()


@pytest.mark.parametrize("criterion", ["discounted", "total", "average", "horizon"])
@pytest.mark.parametrize("exact", [False, True])
def test_policy_iteration_ends_at_the_optimum_or_says_that_it_does_not(criterion, exact):
    for seed in range(10):
        model = mdpdsl.parse(random_model(seed, criterion))
        try:
            best = mdpdsl.solve(model, exact=True).values.astype(float)
        except mdpdsl.MdpError:
            continue
        result = mdpdsl.trace(model, "pi", exact=exact)
        values = result.values.astype(float)
        assert (values[-1] == pytest.approx(best, abs=1e-8)) != result.falls_short
        if criterion == "discounted":
            sense = model.sign
            assert all((sense * (b - a) > -1e-9).all() for a, b in pairwise(values))


def test_a_free_loop_can_stop_policy_iteration_short():
    model = mdpdsl.parse("discount 1\nterminal out\ns --leave--> out reward -1\ns --wait--> s")
    assert "not optimal" in mdpdsl.trace(model, "pi", policy={"s": "leave"}).render()


def test_a_policy_for_each_step():
    model = mdpdsl.example("stay_or_go", horizon=2, discount=1)
    assert mdpdsl.trace(model, policy="optimal").values[:, 0].tolist() == [0, 2.5, 6]


def test_the_command(run):
    words = ["--steps", 1, "--start", "pos=(0,1)=-4", "--exact", "--policy", "uniform"]
    done = run("trace", MODELS / "corner_grid.mdp", *words, "--format", "json")
    last = json.loads(done.stdout)["steps"][1]
    assert last["change"] == "2" and last["states"][2]["value"] == "-2"


@pytest.mark.parametrize(
    ("words", "status"),
    [
        ("--steps 0", 2),
        ("--start soon", 2),
        ("--start 1 --start s0=2", 2),
        ("--start s9=1", 1),
        ("--start 1e150", 1),
        ("--steps 1000000", 1),
        ("--method pi --in-place", 1),
        ("--horizon 2 --steps 3", 1),
    ],
)
def test_refusals(run, words, status):
    done = run("trace", MODELS / "two_state.mdp", *words.split())
    assert (done.exit_code, done.stdout) == (status, "")


def test_a_trace_imports_no_algebra():
    code = """import mdpdsl, sys
for method in ("vi", "pi"):
    mdpdsl.trace(mdpdsl.example("racing_car"), method).render("latex")
sys.exit("sympy" in sys.modules)"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
