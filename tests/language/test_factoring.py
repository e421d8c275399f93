"""Factored transitions mean the same as listed ones, and large models need no list."""

import os
import random
from collections import defaultdict
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings

import mdpdsl
from mdpdsl.compiler.state_space import actions, choices
from mdpdsl.compiler.state_space.factoring import action, layout
from mdpdsl.compiler.state_space.factoring.elimination import NoFactors
from mdpdsl.compiler.state_space.factoring.plan import Plan
from mdpdsl.language import read_program
from mdpdsl.model.factored import Factored
from mdpdsl.runtime import limits, progress
from mdpdsl.solvers.numerics import tuning
from tests.language.interpreter import Fault, Interpreter
from tests.language.test_against_interpreter import programs

MODELS = Path(__file__).parents[1] / "benchmarks" / "models"


@contextmanager
def always_factored(fuse=True, payoffs=True):
    def refuse(_):
        raise NoFactors

    with pytest.MonkeyPatch.context() as patch:
        for name in ("FEW_STATES", "FEW_OUTCOMES", "FEW_ENTRIES", "MANY_ENTRIES"):
            patch.setattr(choices, name, 0)
        patch.setattr(action, "BRANCH_COST", np.inf)
        patch.setattr(actions, "WORTH_SORTING", 0)
        if not fuse:
            patch.setattr(layout, "_is_worth_fusing", lambda *_: False)
        if not payoffs:
            patch.setattr(Plan, "checks", property(refuse))
        yield


@pytest.fixture
def no_list(monkeypatch):
    """Fails the test if more than a few factored rows are multiplied out."""
    monkeypatch.setattr(Factored, "listed", property(lambda _: pytest.fail("rows were listed")))


@settings(max_examples=settings().max_examples // 2)
@given(programs() | programs(arrays=True))
def test_the_interpreter_agrees_or_both_refuse(text):
    try:
        wanted = Interpreter(read_program(text, "generated"), 0).choices()
        mdpdsl.parse(text)
    except (Fault, ZeroDivisionError, mdpdsl.MdpError):
        with always_factored(payoffs=len(text) % 2), pytest.raises(mdpdsl.MdpError) as caught:
            mdpdsl.parse(text)
        assert caught.value.line
        return
    with always_factored(fuse=len(text) % 2, payoffs=len(text) % 3):
        model = mdpdsl.parse(text)
        walk, sure = model.outcomes.walk(), model.outcomes.sure_reward
    assert model.transitions.is_factored
    assert len(model.action_of) == len(wanted)
    for (state, name), (law, measure) in wanted.items():
        choice = model.choice(model.states.index(state), name)
        reward = sum(chance * reward for (_, reward), chance in law.items())
        for payoff, true in ((model.reward, reward), (model.measures["m"], measure)):
            assert abs(Fraction(payoff.mean[choice]) - true) <= payoff.error[choice]
        chances, paid, drawn = (defaultdict(Fraction) for _ in range(3))
        for (target, reward), chance in law.items():
            chances[target] += chance
            paid[target] += chance * reward
        row = {model.states[t]: chance for t, chance in model.transitions[model.row_of[choice]]}
        assert row.keys() == chances.keys()
        for target, true in chances.items():
            assert abs(Fraction(row[target]) - true) <= model.probability_error * true
        # The reward goes with the next state as it should.
        for (target, reward, *_), chance in walk(choice).items():
            drawn[model.states[target]] += chance * (reward + sure[choice])
        slack = (
            1e-12 * float(max(abs(reward) for _, reward in law)) + 1e3 * model.reward.error[choice]
        )
        assert drawn == pytest.approx({t: float(each) for t, each in paid.items()}, abs=slack)


def structured(seed):
    """Components that move alone, pass things on, or share a draw, under random restrictions."""
    pick = random.Random(seed).choice
    moves = [
        ["d ~ bernoulli(0.2 + 0.1 * x[i])", "x[i]' = (x[i] + d + (k == i)) % 3"],
        ["x[i]' ~ binomial(2, 0.3 + 0.2 * x[i])"],
        ["d ~ uniform(0..x[i])", "x[i]' = min(x[i] - d + carry, 2)", "carry = d", "reward d * i"],
        ["if k == i:", "    x[i]' = 0", "else:", "    x[i]' ~ {x[i]: 0.6, 2: 0.3, 1: 0.1}"],
        ["x[i]' = abs(x[i] - shock)", "reward -0.3 * x[i]' * shock"],
        ["d ~ bernoulli(0.1 + sum(x) / 10)", "x[i]' = 1 + d if x[i] == 0 else x[i] - 1 + d"],
    ]
    reset = pick(
        ["", "", "action reset when z > 0:\n    x' = [0, 1, 0]\n    z' = 0\n    reward -1"]
    )
    guard = pick(["", " when k <= x[1] + z"])
    loops = ([f"    for i in {i}..{i}:", *(" " * 8 + s for s in pick(moves))] for i in (1, 2, 3))
    lines = [
        "var x[1..3] in 0..2", "var z in 0..2", "start x = 0, z = 0", reset,
        pick(["", "", "states reachable", "terminal when sum(x) == 6 and z == 2"]),
        f"action go(k in 0..{pick(['3', 'z + 1'])}){guard}:",
        f"    shock ~ binomial({pick(['2', 'z', 'min(2, z + 3 - k)'])}, 0.4)",
        "    carry = shock",
        *(line for loop in loops for line in loop),
        pick(["    z' ~ {0: 0.2, z: 0.5, 2: 0.3}", "    z' = (z + 1) % 3", "    z' = shock"]),
        f"    reward {pick(['2 + ', '', '-20 + '])}sum(x) / 7 - 0.4 * k + z * x[2]'",
        "    measure busy = x[1]'",
        pick(["", "", "", "    if shock == 2 and k == 1:\n        end"]),
    ]  # fmt: skip
    return "\n".join(lines)


def assert_agree(found, other):
    """The intervals overlap, and they are narrow."""
    known = ~np.isnan(other.values)
    assert np.all((abs(found.values - other.values) <= found.bounds + other.bounds)[known])
    assert np.all(found.bounds <= 1e-9 * found.scale + 1e-100)
    assert found.measures == pytest.approx(other.measures)


@pytest.mark.parametrize("seed", range(int(os.environ.get("MDPDSL_SEEDS", 11))))
def test_both_forms_give_the_same_values(seed, monkeypatch):
    text = ["discount 0.9", "horizon 4", "average"][seed % 3] + "\n" + structured(seed)
    listed = mdpdsl.parse(text)
    best, uniform = mdpdsl.solve(listed), mdpdsl.evaluate(listed, "uniform")
    with always_factored(fuse=seed % 2):
        model = mdpdsl.parse(text)
    assert model.transitions.is_factored
    assert list(model.states) == list(listed.states)
    for name in ("FEW_STATES", "DENSE_STATES"):
        monkeypatch.setattr(tuning, name, 0)
    for method in ("auto", "vi", "pi"):
        found = mdpdsl.solve(model, method)
        # Tied policies differ in their measures.
        assert_agree(found.with_numbers(measures=best.bounded.measures), best)
    assert_agree(found := mdpdsl.evaluate(model, "uniform"), uniform)
    if found.bias is not None:
        assert np.all(abs(found.bias - uniform.bias) <= found.bias_bounds + uniform.bias_bounds)


def fleet(n, **settings):
    return mdpdsl.load(MODELS / "fleet.mdp", params={"n": n}, **settings)


@pytest.mark.parametrize("criterion", [{}, {"horizon": 5}, {"average": True}])
def test_solving_needs_no_list(criterion, no_list):
    with always_factored():
        factored = fleet(5, **criterion)
    listed = fleet(5, **criterion)
    assert factored.transitions.is_factored
    assert not listed.transitions.is_factored
    for work in (mdpdsl.solve, lambda model: mdpdsl.evaluate(model, "uniform")):
        found, other = work(factored), work(listed)
        assert_agree(found, other)
        assert found.actions(factored.states[700]) == other.actions(listed.states[700])
        if found.bias is not None:
            assert np.all(abs(found.bias - other.bias) <= found.bias_bounds + other.bias_bounds)
            assert found.bias_bounds.max() < 1e-6
    assert mdpdsl.check(factored).warnings == []


@pytest.mark.parametrize(
    ("name", "params", "value"),
    [
        ("perishable", {"life": 4, "lead": 2}, 1546.3733),
        ("platelets", {}, 410.2846),
    ],
)
def test_published_models_are_factored_unasked(name, params, value, no_list):
    """The values come from separate NumPy programs."""
    model = mdpdsl.load(MODELS / f"{name}.mdp", params=params)
    assert model.transitions.is_factored
    assert mdpdsl.solve(model).start_value == pytest.approx(value, abs=5e-5)


def test_each_step_of_a_model_that_reads_time_is_factored(no_list):
    text = (MODELS / "fleet.mdp").read_text().replace("0.04 +", "0.1 * time +")
    with always_factored():
        model = mdpdsl.parse(text, params={"n": 4}, horizon=3)
        found = mdpdsl.solve(model)
        assert model.at_step(2).transitions.is_factored
    assert_agree(found, mdpdsl.solve(mdpdsl.parse(text, params={"n": 4}, horizon=3)))


def test_the_search_for_states_goes_by_layers(monkeypatch):
    """Wear stops at 2 here, so each machine takes three of its four values."""
    text = "states reachable\n" + (MODELS / "fleet.mdp").read_text().replace(", 3)", ", 2)")
    calls, targets = [], action.FactoredAction.targets
    monkeypatch.setattr(
        action.FactoredAction, "targets", lambda *given: calls.append(1) or targets(*given)
    )
    model = mdpdsl.parse(text, params={"n": 8})
    assert calls
    assert len(model.states) == 3**8


def test_sampling_goes_layer_by_layer(no_list):
    model = fleet(7, horizon=6)
    assert model.outcomes.carried
    assert len(model.outcomes.link) < 20_000
    run, exact = (
        mdpdsl.simulate(model, "uniform", episodes=4000, seed=1),
        mdpdsl.evaluate(model, "uniform"),
    )
    assert run.mean_return.mean == pytest.approx(exact.start_value, rel=0.01)
    mdpdsl.learn(fleet(7), steps=2000, seed=1)


def test_variables_that_ride_through_are_in_no_core():
    (chain,) = fleet(7).transitions.chains
    assert sum(layer.core.work for layer in chain if len(layer.shifts) > 1) < 20_000


def test_what_needs_a_list_gets_one_or_the_size(monkeypatch):
    with always_factored():
        small, large = fleet(3), fleet(7)
    assert mdpdsl.solve(small, "lp").values == pytest.approx(mdpdsl.solve(fleet(3)).values)
    monkeypatch.setattr(limits, "TRANSITIONS", 10_000)
    with pytest.raises(mdpdsl.MdpError, match=r"listed one by one: there are about [\d,]{7,9},"):
        mdpdsl.solve(large, "lp")


def test_a_fault_names_its_state_and_draws():
    text = (MODELS / "fleet.mdp").read_text().replace("min(wear[i] + worse, 3)", "wear[i] + worse")
    with pytest.raises(mdpdsl.MdpError, match=r"is 4, outside 0\.\.3") as caught:
        mdpdsl.parse(text, params={"n": 7})
    assert "wear=[0,0,0,0,0,0,3]" in caught.value.context
    assert "worse=1" in caught.value.context


TANGLED = """discount 0.9
var x in 0..2999
var y in 0..2999
action go:
    d ~ uniform(0..999)
    x' = (x * y + d) % 3000
    y' = (x + y * d) % 3000
"""
MANY = "discount 0.9\nvar x in 0..9999999\naction go(k in 0..49):\n    x' = (x + k) % 7\n"


@pytest.mark.parametrize(
    ("text", "size", "line"),
    [(TANGLED, r"[5-9],\d\d0,000,000 transitions", 4), (MANY, "500,000,000 choices", 3)],
)
def test_too_large_a_model_is_refused_before_it_is_compiled(text, size, line):
    tasks = []
    token = progress.listener.set(lambda task, _: tasks.append(task))
    try:
        with pytest.raises(mdpdsl.MdpError, match=size) as caught:
            mdpdsl.parse(text)
    finally:
        progress.listener.reset(token)
    assert caught.value.line == line
    assert "compiling go" not in tasks


def test_a_measure_keeps_a_model_factored(no_list, monkeypatch):
    monkeypatch.setattr(tuning, "WORTH_ELIMINATING", 0)
    text = "discount 0.5\nvar x in 0..1999\naction a:\n  x' ~ uniform(0..3)\n  measure m = x"
    with always_factored():
        assert mdpdsl.solve(mdpdsl.parse(text)).measures["m"] == pytest.approx(1999 / 2 + 3 / 2)
