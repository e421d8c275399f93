"""A model that reads `time` agrees with its twin, which keeps a clock among its variables."""

import gc
import pickle
import re
import weakref

import numpy as np
import pytest

import mdpdsl
from mdpdsl.compiler import timeline

SHOP = """param p = 1/2
param price = [3, 5, 2, 4]
horizon 4
discount 0.9
var x in 0..3
start x = 1
terminal when x == 3 and time >= 2 value time
final value x * time
action wait when time != 1: pass
action buy(q in 1..3 - x) when time > 0:
    x' += q
    reward -2 * q
    measure bought = q
action sell when x > 0 or time == 1:
    sold ~ binomial(x, p / (1 + time))
    x' -= sold
    reward price[time] * sold
policy eager:
    when time == 1 and x < 2: buy(1)
    when time == 1 or x > 0: sell
    otherwise: wait
"""
MODELS = {
    "plain": SHOP,
    "reachable": SHOP + "states reachable\n",
    "over early": SHOP + "terminal when time == 3 value 1 - x\n",
    "all ended": SHOP + "terminal when time == 2 value x\nstates reachable\n",
}


def twin_of(text):
    text = text.replace("time", "t").replace("x = 1\n", "x = 1, t = 0\nvar t in 0..4\n")
    text = text.replace("horizon 4", "").replace("final value x * t", "")
    text = re.sub(r"(action .*):\s+", r"\1:\n    t' += 1\n    ", text).replace(
        "states reachable", ""
    )
    return mdpdsl.parse(text + "terminal when t == 4 value x * t")


@pytest.fixture(params=MODELS)
def text(request):
    return MODELS[request.param]


def assert_alike(result, twin):
    assert result.start_value == pytest.approx(twin.start_value)
    assert result.measures == pytest.approx(twin.measures, abs=1e-9)
    for t, step in enumerate(result.steps):
        for x in (x for x in range(4) if f"x={x}" in step.model.states):
            if step.value(x=x) == step.value(x=x):
                assert step.value(x=x) == pytest.approx(twin.value(x=x, t=t))
                assert step.actions(x=x) == twin.actions(x=x, t=t)
            else:
                assert step.model.steps_known is not None


@pytest.mark.parametrize(
    "options", [{}, {"exact": True}, {"method": "lp"}, {"temperature": 0.5}], ids=str
)
def test_the_optimum(text, options):
    result = pickle.loads(pickle.dumps(mdpdsl.solve(mdpdsl.parse(text), **options)))
    assert_alike(result, mdpdsl.solve(twin_of(text), **options))


@pytest.mark.parametrize("policy", ["eager", "uniform", "optimal"])
def test_a_policy(text, policy):
    for exact in (False, True):
        result = mdpdsl.evaluate(mdpdsl.parse(text), policy, exact=exact)
        assert_alike(result, mdpdsl.evaluate(twin_of(text), policy, exact=exact))


@pytest.mark.parametrize("options", [{}, {"exact": True}, {"method": "lp"}], ids=str)
def test_a_constraint(text, options):
    text += "constraint bought <= 0.3\n"
    result, twin = (mdpdsl.solve(m, **options) for m in (mdpdsl.parse(text), twin_of(text)))
    assert result.start_value == pytest.approx(twin.start_value)
    assert result.shadow_prices == pytest.approx(twin.shadow_prices)
    assert result.render()


def test_the_program_the_trace_and_the_formula(text):
    model, twin = mdpdsl.parse(text), twin_of(text)
    best = mdpdsl.solve(twin, exact=True).start_value
    program = mdpdsl.linear_program(model)
    assert program.solve() == pytest.approx(best, abs=1e-6)
    assert mdpdsl.evaluate(model, program.policy()).start_value == pytest.approx(best, abs=1e-5)
    assert program.occupancy_of(step=2).value == pytest.approx(0.9)
    assert mdpdsl.trace(model, exact=True).value("x=1") == best
    assert mdpdsl.explain(model).value("x=1") == mdpdsl.explain(model).check.partial_sum == best
    value = mdpdsl.formula(model, symbols=["p"], range="0..1").value("x=1")
    for p in (0.1, 0.9):
        wanted = mdpdsl.solve(twin.with_params({"p": p})).start_value
        assert float(value.subs(*value.free_symbols, p)) == pytest.approx(wanted)


def test_gymnasium_and_text(text):
    env = mdpdsl.to_gymnasium(mdpdsl.parse(mdpdsl.dumps(mdpdsl.parse(text))))
    start = env.reset(seed=0)[0]

    def value(observation):
        return max(
            sum(p * (reward + (0 if ends else 0.9 * value(to))) for p, to, reward, ends in branches)
            for branches in env.P[observation].values()
        )

    assert value(start) == pytest.approx(mdpdsl.solve(twin_of(text)).start_value)
    env.step(env.actions.index("wait"))
    offered = np.array(env.actions)[env.action_masks()]
    assert sorted(offered) == ["buy(1)", "buy(2)", "sell"]
    assert env.step(env.actions.index("buy(1)"))[1] < 0


def test_sampling(text):
    model, best = mdpdsl.parse(text), mdpdsl.solve(twin_of(text)).start_value
    mean, margin = mdpdsl.simulate(model, "optimal", episodes=4000, seed=1).mean_return
    assert abs(mean - best) <= 2 * margin + 1e-9
    learned = mdpdsl.learn(model, episodes=5000, seed=1)
    assert mdpdsl.evaluate(model, learned).start_value == pytest.approx(best, rel=0.05)


COMMANDS = [
    "solve --q", "evaluate --policy eager --q", "check", "trace --q", "trace --policy eager",
    "explain", "explain --state x=1", "formula --symbols p --q", "formula --symbols p,γ",
    "sweep --vary p=0.1,0.9", "simulate --policy eager --episodes 1", "learn --episodes 50",
]  # fmt: skip


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("name", ["over early", "reachable"])
def test_every_command_prints(run, name, command):
    verb, *options = command.split()
    for format in ("table", "json", "csv")[: 2 if verb in ("explain", "check") else 3]:
        result = run(verb, "-", *options, "--format", format, input=MODELS[name])
        assert result.exit_code == 0, result.output


def test_arrows_read_time():
    text = """param death = [0.1, 0.5]
horizon 2
terminal dead value -time
final alive value 10 * time
alive --> alive prob 1 - death[time] | dead prob death[time]"""
    assert mdpdsl.solve(mdpdsl.parse(text)).value("alive") == pytest.approx(-0.1 + 0.45 * 18)


def test_a_step_that_cannot_happen_is_no_error():
    text = "horizon 3\nvar x in 0..3\nstart x = 0\nstates reachable\n"
    text += "action a:\n    x' += 1\n    reward 1 / (1 + time - x)"
    assert mdpdsl.solve(mdpdsl.parse(text)).start_value == 3


def test_steps_past_the_budget_are_not_kept(monkeypatch):
    monkeypatch.setattr(timeline, "KEPT_BYTES", 0)
    model = mdpdsl.parse(SHOP)
    step = weakref.ref(model.at_step(2))
    best = mdpdsl.solve(model).start_value
    gc.collect()
    assert step() is None
    assert best == pytest.approx(mdpdsl.solve(twin_of(SHOP)).start_value)
