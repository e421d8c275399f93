"""A point of a batch, and a step among many, are what they are when compiled alone."""

import os
from dataclasses import replace
from fractions import Fraction
from functools import partial
from math import log
from textwrap import indent

import numpy as np
import pytest

import mdpdsl
from mdpdsl import MdpError, compiler
from mdpdsl.analysis import sweep_batches
from mdpdsl.compiler.state_space import choices, refill
from mdpdsl.compiler.state_space.stages import Stages
from mdpdsl.model.model import Model

HEAD = """
param p = 0.5
param price = 2
param n = 4
param twice = 2 * price
param ladder = [price * i for i in 0..2]
var x in 0..n
var mood in {calm, wild}
policy cautious:
    when x < price: go(1)
    otherwise: go(0)
"""
STARTS = [
    "",
    "start x = 0, mood = calm",
    "start x ~ binomial(2, p), mood = wild",
    "start when x < price",
    "start x = 1, mood = calm\nstates reachable",
    "start x = 0, mood = calm\nstates where x <= price + 2 or mood == calm or x <= n",
]
DRAWS = ["bernoulli(p)", "poisson(p * 3)", "geometric(0.2 + p / 2)", "{0: p, 2: 1 - p}"]
DRAWS += ["weights([raised(i) for i in 1..3])"]
REWARDS = [
    "twice * min(d, x) - a",
    "d / price - x",
    "(1 - exp(-p * x / 1e9)) * 1e9 - a * price / 3",
    "x if mood == calm else 0",
    "price * (x - 2) + {time}",
    "sum(twice * i + {time} for i in 0..3) - x",
    "ladder[x % 3] + sum(raised(i) for i in 0..x if i < price)",
]
CRITERIA = ["discount 0.9", "discount 1", "average", "horizon 9", "discount 0.5\nhorizon 9"]


def random_text(random):
    def any_of(options):
        return options[random.integers(len(options))]

    criterion = CRITERIA[random.integers(len(CRITERIA))]
    time = any_of(["0", "time", "time % 3"]) if "horizon" in criterion else "0"
    lines = [
        f"def raised(k) = k + p + sum({time} for j in 1..2)",
        f"action go(a in 0..1 + ({time}) % 2):",
        f"    d ~ {any_of(DRAWS)}",
        "    x' = min(n, max(x - d, 0) + a)",
        "    mood' ~ {calm: 1 - p / 2, wild: p / 2}",
        f"    {any_of(['reward', 'cost'])} {any_of(REWARDS).format(time=time)}",
        any_of(["", "    measure orders = a"]),
    ]
    if criterion == "discount 1" or (criterion != "average" and random.random() < 0.4):
        lines += ["    stops ~ bernoulli(0.1 + p / 9)", "    if stops:", "        end"]
    lines.append(any_of(["", f"terminal when x == n and {time} < price value twice"]))
    return "\n".join([HEAD, criterion, any_of(STARTS), *lines])


def counting(model):
    """The model, and the sizes of the batches that are built from it."""
    sizes = []

    def build(settings):
        sizes.append(max(map(len, settings.batch.values()), default=0))
        return model.source.build(settings)

    return Model(model.process, replace(model.source, build=build)), sizes


def assert_close(one, one_bound, other, other_bound):
    assert one == other or abs(one - other) <= one_bound + other_bound


@pytest.mark.parametrize("seed", range(int(os.environ.get("MDPDSL_SEEDS", 24))))
def test_a_batched_point_is_the_point_alone(seed, monkeypatch):
    random = np.random.default_rng(seed)
    model, sizes = counting(mdpdsl.parse(random_text(random)))
    vary = {"n": [3, 5], "price": [1, Fraction(7, 3), 3.25], "p": [0.125, 0.3, random.random()]}
    policy = [None, None, "cautious", "uniform"][seed % 4]
    together = mdpdsl.sweep(model, vary, policy=policy)
    assert max(sizes) == 9 and sizes.count(0) < 18
    monkeypatch.setattr(sweep_batches, "SIZE", 1)
    for run, alone in zip(
        together.runs, mdpdsl.sweep(model, vary, policy=policy).runs, strict=True
    ):
        assert_close(run.start_value, run.start_bound, alone.start_value, alone.start_bound)
        assert run.start_bound <= 1e-6 * abs(run.start_value) or run == alone
        for name, amount in alone.measures.items():
            if name not in alone.tied_measures:
                bounds = run.measure_bounds[name], alone.measure_bounds[name]
                assert_close(run.measures[name], bounds[0], amount, bounds[1])
        for field in ("parameters", "error", "tied_measures", "changes", "changed_decisions"):
            assert getattr(run, field) == getattr(alone, field)


def test_a_point_that_fails_spoils_no_other():
    text = "param p = 1\nparam unread = 1 / p\ndiscount 0.5\nvar x in 0..1\naction a:\n"
    model, sizes = counting(
        mdpdsl.parse(text + "    reward 6 / (p - 9) + (unread if x > 1 else 0)")
    )
    runs = mdpdsl.sweep(model, {"p": range(64)}).runs
    for p, run in enumerate(runs):
        if p in (0, 9):
            assert "divides by zero" in run.error and "point" not in run.error
        else:
            assert run.start_value == pytest.approx(12 / (p - 9))
    assert sizes.count(0) <= 8


def test_a_point_whose_value_cancels_is_solved_alone():
    text = "param p = 1\ndiscount 0.3\nvar x in 0..1999\naction a:\n    reward x % 2 - p / 10"
    values = mdpdsl.sweep(mdpdsl.parse(text), {"p": range(9)}).start_values
    assert values == pytest.approx((0.5 - np.arange(9) / 10) / 0.7) and values[5] == 0


def test_each_point_has_a_bound_that_covers_its_own_error():
    text = "param p = 1\ndiscount 0.99\nvar x in 0..99\nstart x = 0\naction a:\n"
    model = mdpdsl.parse(text + "    reward p * (x + 1)\n    x' = (x + 1) % 100")
    gamma = Fraction(99, 100)
    truth = sum((x + 1) * gamma**x for x in range(100)) / (1 - gamma**100)
    runs = mdpdsl.sweep(model, {"p": range(1, 9)}, method="vi", tolerance=1e-3).runs
    errors = [abs(run.start_value - p * truth) for p, run in enumerate(runs, 1)]
    assert max(errors) > 1e-6
    assert all(e <= run.start_bound <= run.error_bound for e, run in zip(errors, runs, strict=True))


def test_changes_name_the_states_of_their_own_points():
    text = "param p = 0\ndiscount 0\nvar x in 0..9\nstates where x >= p\naction a:\n    reward x\n"
    model = mdpdsl.parse(text + "action b:\n    reward p + 2.5")
    runs = mdpdsl.sweep(model, {"p": range(5)}).runs
    assert [run.changes for run in runs[1:]] == [[(f"x={x}", ["a"], ["b"])] for x in (3, 4, 5, 6)]


def test_a_parameter_that_sets_the_discount_is_no_column():
    text = "param r = 1\ndiscount 1 / (1 + r)\nhorizon 2\nvar x in 0..1\naction a:\n    reward 1"
    values = mdpdsl.sweep(mdpdsl.parse(text), {"r": range(8)}).start_values
    assert values == pytest.approx(1 + 1 / np.arange(1, 9))


def test_a_model_whose_only_array_is_empty():
    text = "param p = 1\nhorizon 2\nvar s[1..0] in bool\naction a:\n    reward p"
    assert mdpdsl.sweep(mdpdsl.parse(text), {"p": range(4)}).start_values.tolist() == [0, 2, 4, 6]


def test_later_steps_that_are_far_larger_are_not_compiled_together(monkeypatch):
    text = "param p = 1\nhorizon 9\nvar x in 0..9\naction a(q in 0..(300 if time else 0)):\n"
    model, sizes, run = mdpdsl.parse(text + "    reward p * q"), [], Stages.run
    monkeypatch.setattr(choices, "MOST_TOGETHER", 20_000)
    monkeypatch.setattr(Stages, "run", lambda *given: sizes.append(given[2]) or run(*given))
    assert mdpdsl.solve(model).start_value == 2400
    assert mdpdsl.sweep(model, {"p": range(9)}).start_values == pytest.approx(2400 * np.arange(9))
    assert max(sizes) <= 20_000


def test_a_parameter_that_counts_the_turns_of_a_loop_is_no_column():
    text = "param k = 1\nparam r = 1\ndiscount 0.5\nvar x in 0..1\naction a:\n    for i in 1..k:\n"
    model, sizes = counting(mdpdsl.parse(text + "        reward r"))
    values = mdpdsl.sweep(model, {"k": [1, 2, 3], "r": range(1, 6)}).start_values
    assert values == pytest.approx(2 * np.outer([1, 2, 3], range(1, 6))) and sizes.count(5) == 3


def dying(build, settings):
    if len(settings.batch.get("p", ())) > 1 or settings.params.get("p") == 2:
        os._exit(1)
    return build(settings)


def test_a_worker_that_dies_in_a_batch_loses_only_the_fatal_point():
    model = mdpdsl.parse("param p = 1\ndiscount 0.5\nvar x in 0..1\naction a:\n    reward p")
    fatal = Model(model.process, replace(model.source, build=partial(dying, model.source.build)))
    values = mdpdsl.sweep(fatal, {"p": range(4)}, jobs=2).start_values
    assert values == pytest.approx([0, 2, np.nan, 6], nan_ok=True)


def steps_in(model):
    def step(model):
        rows = [model.transitions[row] for row in model.row_of]
        actions = [model.action(choice) for choice in range(len(rows))]
        exact = model.first_choice.tolist(), actions, [[t for t, _ in row] for row in rows]
        chances = [p for row in rows for _, p in row]
        return exact, [*chances, *model.reward.mean, *model.terminal_values]

    return list(map(step, model.steps()))


def steps_of(text):
    return steps_in(mdpdsl.parse(text))


def assert_same_steps(steps, others):
    for (exact, numbers), other in zip(steps, others, strict=True):
        assert exact == other[0] and numbers == pytest.approx(other[1], rel=1e-12, abs=1e-14)


@pytest.mark.parametrize("seed", range(25))
def test_a_step_among_many_is_the_step_alone(seed, monkeypatch):
    random, text = np.random.default_rng(seed), ""
    while "time" not in text or "reachable" in text:
        text = random_text(random)
    monkeypatch.setattr(compiler, "SIZE_OF_A_BLOCK", 5 * mdpdsl.parse(text).size)
    together = steps_of(text)
    monkeypatch.setattr(compiler, "SIZE_OF_A_BLOCK", 0)
    assert_same_steps(together, steps_of(text))


@pytest.fixture
def refills(monkeypatch):
    """Whether each action that was tried could be refilled."""
    found = []

    def refilled(*given):
        found.append(bool(part := refill.refilled(*given)))
        return part

    monkeypatch.setattr(choices, "refilled", refilled)
    return found


@pytest.mark.parametrize("seed", range(int(os.environ.get("MDPDSL_SEEDS", 24))))
def test_refilled_numbers_are_those_of_a_plain_run(seed, refills, monkeypatch):
    random = np.random.default_rng(seed)
    while not any(refills):
        model = mdpdsl.parse(random_text(random))
        batch = {"p": [0, 0.3, 1, random.random(), 0.3], "price": [1, 2, 1, 2, 1.5]}
        settings = replace(model.settings, batch=batch)
        refills.clear()
        refilled = steps_in(model.source.build(settings))
    monkeypatch.setattr(refill, "MOST_NUMBERS", 0)
    assert_same_steps(refilled, steps_in(model.source.build(settings)))


@pytest.mark.parametrize(
    ("body", "values", "is_refilled"),
    [
        # Rows that agree at the first point, but not at the others.
        ("d ~ bernoulli(p * x)\nreward d", [0, 0.25, 0.5, 1], True),
        ("d ~ {4: p, 4 * x: 1 - p}\nreward d", [4, 4, 4, 4], True),
        ("d ~ binomial(4 * p, 1/2)\nreward d", [0, 0.5, 1, 2], True),
        ("d ~ {p: 1/2, 3 * p: 1/2}\nreward d", [0, 0.5, 1, 2], False),
        # The branch that p = 0 lacks has a fault there, or is infinitely bad.
        ("d ~ bernoulli(p)\nreward 1 / p if d else 0", [0, 1, 1, 1], False),
        ("d ~ bernoulli(p)\nreward log(p) if d else 0", [0, -log(2) / 2, -log(2) / 2, 0], False),
    ],
)
def test_points_may_lack_branches(body, values, is_refilled, refills):
    text = "param p = 1\ndiscount 0\nvar x in 0..1\nstart x = 1\naction a:\n" + indent(body, "  ")
    found = mdpdsl.sweep(mdpdsl.parse(text), {"p": [0, 0.25, 0.5, 1]})
    assert found.start_values == pytest.approx(values) and refills == [is_refilled]


def test_points_that_end_in_different_states_are_not_refilled(refills):
    text = "param p = 1\ndiscount 0\nvar x in 0..1\nstart x = 1\nterminal when x == p % 2\n"
    found = mdpdsl.sweep(mdpdsl.parse(text + "action a:\n  reward 5"), {"p": range(4)})
    assert found.start_values.tolist() == [5, 0, 5, 0] and refills == [False]


@pytest.mark.parametrize("condition", ["time == 3", "d"])
def test_a_log_of_zero_does_not_hide_a_log_of_less(condition):
    body = f"d ~ bernoulli(0.5)\nunused = log(1 - x) if {condition} else 0\nx' = 0\nreward 1"
    with pytest.raises(MdpError, match="x=2"):
        mdpdsl.solve(mdpdsl.parse("horizon 6\nvar x in 0..2\naction a:\n" + indent(body, "  ")))


@pytest.mark.parametrize(
    "body",
    [
        "d ~ uniform(0..99)\nfor i in 1..20:\n  reward p * (d + x > i)",
        "d ~ binomial(900 + x, p)\nreward d",
        "v = 0\nfor i in 1..3:\n  d ~ uniform(1..2)\n  v = max(v, d - p)\nreward v",
    ],
)
def test_refilling_gives_way_where_it_would_take_more_memory(body, refills, monkeypatch):
    monkeypatch.setattr(refill, "MOST_NUMBERS", 6000)
    text = "param p = 1\ndiscount 0\nvar x in 0..1\naction a:\n" + indent(body, "  ")
    mdpdsl.sweep(mdpdsl.parse(text), {"p": [0.1, 0.2, 0.3, 0.4]})
    assert refills == [False]


def test_a_fault_among_many_steps_names_its_own_time():
    model = mdpdsl.parse("horizon 30\nvar x in 0..1\naction a:\n    reward 1 / (time - 17)")
    assert model.at_step(16).reward.mean[0] == -1
    with pytest.raises(MdpError, match="at time 17, in state x=0"):
        mdpdsl.solve(model)
