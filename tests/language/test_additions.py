"""Arrays, keyed tables and distributions, against SciPy, the literature and hand calculation."""

import json
import math
import pickle
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import mdpdsl

RELEASED = json.loads((Path(__file__).parent / "released_values.json").read_text("utf-8"))


@pytest.mark.parametrize("name", RELEASED)
def test_a_released_model_keeps_its_values(name):
    """The numbers are those that version 0.1.0 gave."""
    wanted, result = RELEASED[name], mdpdsl.solve(mdpdsl.example(name))
    assert len(result.values) == wanted["states"]
    got = [result.start_value, result.values.mean(), *map(result.value, wanted["values"])]
    numbers = [wanted["start"], wanted["mean"], *wanted["values"].values()]
    assert got == pytest.approx(numbers, rel=1e-7, abs=1e-8)


WORDS = """time round erf prod any all reversed weights geometric negative_binomial hypergeometric
    multinomial rounded gamma lognormal exponential linspace interpolated
    rate duration at features""".split()  # noqa: SIM905
USES = [
    "param W = 2\naction a: reward W",
    "var W in 2..2\naction a: reward W",
    "def W(n) = n + 1\naction a: reward W(1)",
    "def W(a, b) = a * b\ndef f(W) = W\naction a: reward f(W(1, 2))",
    "var x in {W}\naction a: reward 2 * (x == W)",
    "action W(W in 2..2): reward W",
    "action a:\n    W ~ uniform(1..3)\n    reward W\n    measure W = 1",
    "action a: reward sum(W for W in 2..2)",
    "W --W--> W reward 2\npolicy W:\n    W: W",
]


@pytest.mark.parametrize("word", WORDS)
def test_no_new_word_is_reserved(word):
    for use in USES:
        model = mdpdsl.parse(f"discount 0\n{use.replace('W', word)}")
        assert model.exact().reward.mean.tolist() == [2]


def test_a_def_does_not_hide_a_basic_distribution():
    text = "discount 0\ndef binomial(n, k) = comb(n, k)\n"
    text += "action a: reward ~ binomial(binomial(4, 2), 0.5)"
    assert mdpdsl.parse(text).reward.mean[0] == pytest.approx(3)


@pytest.mark.parametrize(
    "name, params, value",
    [
        ("lost_sales", {"lead": 1}, pytest.approx(4.04, abs=0.005)),  # Zipkin's table
        ("lost_sales", {}, pytest.approx(4.40, abs=0.005)),
        ("perishable", {}, pytest.approx(1603.597, abs=0.001)),
        ("noughts_and_crosses", {}, pytest.approx(191 / 192)),
        ("maximisation_bias", {}, 0),
        ("dyna_maze", {}, pytest.approx(0.95**13)),  # The shortest way has 14 steps.
        ("windy_grid", {}, pytest.approx(-15)),
    ],
)
def test_a_bundled_model_has_its_known_value(name, params, value):
    assert mdpdsl.solve(mdpdsl.example(name, params)).start_value == value


def law_of(distribution, top=400):
    model = mdpdsl.parse(f"var k in -20..{top}\naction a: k' ~ {distribution}")
    return {model.states[target].k: p for target, p in model.transitions[model.row_of[0]]}


@pytest.mark.parametrize(
    "written, reference",
    [
        ("geometric(0.3)", stats.geom(0.3)),
        ("geometric(1)", stats.randint(1, 2)),
        ("negative_binomial(3.5, 0.4)", stats.nbinom(3.5, 0.4)),
        ("negative_binomial(0.2, 0.15)", stats.nbinom(0.2, 0.15)),
        ("negative_binomial(200, 0.7)", stats.nbinom(200, 0.7)),
        ("hypergeometric(30, 7, 12)", stats.hypergeom(37, 30, 12)),
        ("hypergeometric(0, 3, 3)", stats.hypergeom(3, 0, 3)),
    ],
)
def test_counts_have_scipys_probabilities(written, reference):
    law = law_of(written)
    assert list(law.values()) == pytest.approx(reference.pmf(list(law)), rel=1e-11, abs=1e-15)
    assert reference.sf(max(law)) + reference.cdf(min(law) - 1) < 1e-16


@pytest.mark.parametrize(
    "written, reference",
    [
        ("normal(2, 0.7)", stats.norm(2, 0.7)),
        ("gamma(4, 0.3)", stats.gamma(4, scale=0.3)),
        ("exponential(2)", stats.expon(scale=2)),
        ("lognormal(1, 0.2)", stats.lognorm(0.2, scale=math.e)),
        ("beta(2, 5)", stats.beta(2, 5)),
        ("poisson(9)", stats.poisson(9)),
    ],
)
def test_rounding_keeps_the_digits_of_both_tails(written, reference):
    wanted = {-5: reference.cdf(-4.5), 12: reference.sf(11.5)}
    for k in range(-4, 12):
        tail = reference.cdf if k < reference.median() else reference.sf
        wanted[k] = abs(tail(k + 0.5) - tail(k - 0.5))
    possible = {k: p for k, p in wanted.items() if p}
    assert law_of(f"rounded({written}, -5..12)") == pytest.approx(possible, rel=1e-9, abs=0)


@pytest.mark.parametrize(
    "written, reference",
    [
        ("gamma(4, 0.5)", stats.gamma(4, scale=0.5)),
        ("exponential(2)", stats.expon(scale=2)),
        ("lognormal(1, 0.5)", stats.lognorm(0.5, scale=math.e)),
    ],
)
def test_a_continuous_reward_is_drawn_everywhere(written, reference):
    model = mdpdsl.parse(f"discount 1\nstart a\nterminal b\na --> b reward ~ {written}")
    assert model.reward.mean[0] == pytest.approx(reference.mean())
    env = mdpdsl.to_gymnasium(mdpdsl.parse(mdpdsl.dumps(model)))
    stepped = [(env.reset(seed=seed), env.step(0))[1][1] for seed in range(300)]
    simulated = [mdpdsl.simulate(model, episodes=1, seed=s, compare=False) for s in range(100)]
    arms = mdpdsl.parse(f"arm a ~ {{m: 1}} where m ~ {written}").with_hidden_values(300, 1)
    for sample in (stepped, [each.mean_return.mean for each in simulated], arms.reward.mean):
        assert stats.kstest(sample, reference.cdf).pvalue > 0.001


@pytest.mark.parametrize("weight", ["exp(-400 - k)", "exp(-k) * 1e-200", "(1 / 3) ** (500 + k)"])
def test_tiny_weights_keep_their_ratios(weight):
    law = law_of(f"weights([{weight} for k in 0..1])", top=1)
    assert law[0] / law[1] == pytest.approx(math.e if "exp" in weight else 3)


def test_a_multinomial_is_a_chain_of_binomials():
    text = """param P = [[0.2, 0.3, 0.5], [0, 1e-20, 1 - 1e-20]]
var z in 0..1
var n[0..2] in 0..4
action a: n' ~ multinomial(4, P[z])"""
    model = mdpdsl.parse(text)
    for z, p in enumerate([[0.2, 0.3, 0.5], [0, 1e-20, 1]]):
        row = model.transitions[model.row_of[model.states.index(z=z, n=[0, 0, 0])]]
        assert len(row) == (15, 5)[z]
        for target, chance in row:
            terms = (
                q**k / math.factorial(k) for q, k in zip(p, model.states[target].n, strict=True)
            )
            assert chance == pytest.approx(24 * math.prod(terms), rel=1e-12, abs=0)
    assert np.diff(model.outcomes.start).max() == 5


BOARD = """param n = 0
var due[1..n] in 0..1
var board[1..2, {l, r}] in {e, x}
var open[{north, south}] in bool
start due = 0, board = [[x, e], {r: x, l: e}], open = {south: true, north: false}
action a: open' = [open[south], board[2, r] == e]"""


def test_arrays_in_the_names_of_states():
    model = pickle.loads(pickle.dumps(mdpdsl.parse(BOARD)))
    state = model.states[index := int(model.start.argmax())]
    assert state == list(model.states)[index] == "due=[],board=[[x,e],[e,x]],open=[false,true]"
    assert (state.due, state.board, state.open) == ((), (("x", "e"), ("e", "x")), (False, True))
    assert model.states.index(open=state.open, board=np.array(state.board)) == index
    assert model.states[model.transitions[model.row_of[index]][0][0]].open == (True, False)
    header = mdpdsl.solve(model).render("csv").splitlines()[0]
    assert '"state.board[2,l]"' in header and "state.open[south]" in header


def test_a_keyed_table_is_set_from_python_and_written_back():
    text = """param u = {well: 1, sick: 0}
horizon 1
var h in {well, sick}
action a: reward u[h] + time"""
    for given in ({"sick": 0.25, "well": 2}, "{sick: 1/4, well: 2}"):
        model = mdpdsl.parse(mdpdsl.dumps(mdpdsl.parse(text, {"u": given})))
        assert model.exact().reward.mean.tolist() == [2, Fraction(1, 4)]
        assert model.with_params({"u": model.parameters["u"]}).reward.mean[0] == 2


def test_the_size_of_an_array_can_be_swept():
    runs = mdpdsl.sweep(mdpdsl.example("lost_sales"), {"lead": [1, 2]}, jobs=1).runs
    assert [run.start_value for run in runs] == pytest.approx([4.04, 4.40], abs=0.005)


def test_symbols_reach_weights_and_multinomials():
    text = """param w = 1
discount 0
action a:
    n ~ multinomial(2, weights([w, 1, 2]))
    k ~ weights([1, w])
    reward n[0] + k"""
    value = mdpdsl.formula(mdpdsl.parse(text), symbols=["w"], range="1..9").value("state")
    assert value.subs(*value.free_symbols, 5) == Fraction(2 * 5, 8) + Fraction(5, 6)


def test_round_and_erf():
    text = "discount 0\nvar x in -3..3\naction a: reward round(x / 2) + 10 * round(erf(x))"
    assert mdpdsl.parse(text).reward.mean.tolist() == [-12, -11, -11, 0, 11, 11, 12]
