"""Grids of real numbers, and log(0), against NumPy, SciPy and hand calculation."""

from fractions import Fraction
from math import inf, log

import numpy as np
import pytest
from scipy import stats

import mdpdsl
from mdpdsl import MdpError
from tests.language.test_factoring import always_factored

UNEVEN = [-1, 0, 0.25, 1, 3, 7.5]


def law_of(distribution, levels=UNEVEN, exact=False):
    model = mdpdsl.parse(f"param L = {levels}\nvar x in L\naction a: x' ~ {distribution}")
    model = model.exact() if exact else model
    return {model.states[target].x: p for target, p in model.transitions[model.row_of[0]]}


def test_linspace_is_exact_and_has_both_ends():
    model = mdpdsl.parse("var x in linspace(-1, 0.5, 10)\naction a: pass")
    assert [model.states[s].x for s in range(10)] == [Fraction(k - 6, 6) for k in range(10)]


def test_linspace_keeps_the_digits_of_ends_that_are_doubles():
    text = "discount 0\nvar x in linspace(0, sqrt(2), 4)\naction a: reward floor((3 * x)^2 / 2)"
    assert mdpdsl.parse(text).reward.mean.tolist() == [0, 1, 4, 9]


@pytest.mark.parametrize(
    "value, law",
    [
        ("2.5", {1: Fraction(1, 4), 3: Fraction(3, 4)}),
        ("-2/3", {-1: Fraction(2, 3), 0: Fraction(1, 3)}),
        ("2", {1: Fraction(1, 2), 3: Fraction(1, 2)}),
        ("-1", {-1: 1}),
        ("7.5", {7.5: 1}),
    ],
)
def test_interpolation_keeps_the_mean(value, law):
    assert law_of(f"interpolated({value}, L)", exact=True) == law


def test_a_double_that_is_truly_on_a_level_has_no_neighbour():
    assert law_of("interpolated(sqrt(7.5)^2, L)") == {7.5: 1}
    assert law_of("interpolated(exp(log(3)), L)") == {3: 1}
    assert law_of("interpolated(exp(1e-20), L)") == pytest.approx({1: 1, 3: 5e-21}, abs=0)


@pytest.mark.parametrize("growth", ["sqrt(k)", "0.9 * k + 0.05", "2 * k / (1 + k)"])
def test_value_iteration_with_numpys_interpolation(growth):
    text = "param L = linspace(0.02, 1, 50)\ndiscount 0.9\nvar x in L\n"
    text += "action keep(k in L) when k <= x:\n    reward sqrt(x - k)\n"
    model = mdpdsl.parse(text + f"    x' ~ interpolated({growth}, L)")
    levels, values = np.linspace(0.02, 1, 50), np.zeros(50)
    eaten, later = levels[:, None] - levels, eval(growth, {"sqrt": np.sqrt, "k": levels})
    reward = np.where(eaten < 0, -inf, np.sqrt(abs(eaten)))
    for _ in range(300):
        values = (reward + 0.9 * np.interp(later, levels, values)).max(axis=1)
    assert mdpdsl.solve(model).values == pytest.approx(values, rel=1e-9)


@pytest.mark.parametrize(
    "written, reference",
    [
        ("normal(2, 0.7)", stats.norm(2, 0.7)),
        ("gamma(4, 0.3)", stats.gamma(4, scale=0.3)),
        ("lognormal(1, 0.2)", stats.lognorm(0.2, scale=np.e)),
        ("beta(2, 5)", stats.beta(2, 5)),
        ("poisson(4)", stats.poisson(4)),
        ("binomial(9, 0.5)", stats.binom(9, 0.5)),
    ],
)
def test_rounding_onto_uneven_levels(written, reference):
    edges = np.array([-inf, -0.5, 0.125, 0.625, 2 - 1e-13, 5.25, inf])  # A half goes up.
    chances = np.maximum(np.diff(reference.cdf(edges)), -np.diff(reference.sf(edges)))
    wanted = {level: p for level, p in zip(UNEVEN, chances, strict=True) if p}
    assert law_of(f"rounded({written}, L)") == pytest.approx(wanted, rel=1e-9)


def test_savings_is_tauchens_model():
    wealth, income = np.linspace(0, 5, 26), np.linspace(-0.69, 0.69, 7)
    edges = np.r_[-inf, income[:-1] + 0.115, inf]
    moves = np.diff(stats.norm.cdf(edges, 0.9 * income[:, None], 0.1))
    eaten = 1.01 * wealth[:, None, None] + np.exp(income)[:, None] - wealth
    reward, values = np.where(eaten > 1e-9, -1 / np.maximum(eaten, 1e-9), -inf), np.zeros((26, 7))
    for _ in range(1500):
        values = (reward + 0.98 * moves @ values.T).max(axis=2)
    assert mdpdsl.solve(mdpdsl.example("savings")).values == pytest.approx(values.ravel())


@pytest.mark.parametrize(
    "line, message",
    [
        ("x' ~ interpolated(x + 1, L)", "8.5 is outside its grid, which runs from -1 to 7.5"),
        ("x' ~ interpolated(x - 1e-30, L)", r"max\(..., -1\)"),
        ("x' ~ interpolated(1, [3, 1])", "must rise, but 1 follows 3"),
        ("x' ~ rounded(normal(0, 1), 3)", "a range such as 0..20, or a table"),
        ("x' = x / 2", r"x' ~ interpolated\(VALUE, DOMAIN\)"),
        ("reward len(linspace(0, 1, 1))", "from 2 to"),
    ],
)
def test_a_value_off_its_grid(line, message):
    with pytest.raises(MdpError, match=message) as caught:
        mdpdsl.parse(f"discount 0\nparam L = {UNEVEN}\nvar x in L\naction a: {line}")
    assert "action a" in str(caught.value)


@pytest.mark.parametrize("levels", ["linspace(-1, 1, 7)", "[exp(i / 2) - 2 for i in -30..3]"])
def test_a_printed_name_can_be_typed_back(levels, tmp_path, run):
    text = f"param L = {levels}\ndiscount 0.5\nvar x in L\naction go(y in L):\n"
    text += "    reward -abs(y - x / 2)\n    x' = y"
    best = mdpdsl.solve(model := mdpdsl.parse(text))
    for place, name in enumerate(model.states):
        x = model.states[place].x
        assert {model.states.index(name), model.states.index(x=x)} == {place}
        assert model.states.index(x=float(x)) == place
    for options in (["--format", "csv"], ["--rules"]):
        file = tmp_path / f"policy.{'csv' if 'csv' in options else 'txt'}"
        file.write_text(run("solve", "-", *options, input=text).stdout, "utf-8")
        assert mdpdsl.evaluate(model, mdpdsl.read_policy(file)).values == pytest.approx(best.values)


def eating(body):
    text = f"horizon 1\nvar x in 0..2\naction eat(c in 0..x):\n    {body}"
    return mdpdsl.solve(mdpdsl.parse(text)).values.tolist()


@pytest.mark.parametrize(
    "body, values",
    [
        ("reward 1 + 2 * log(c)", [-inf, 1, 1 + 2 * log(2)]),
        ("cost -log(c) / 2", [inf, 0, -log(2) / 2]),
        ("u = log(c)\n    reward u + u", [-inf, 0, 2 * log(2)]),
        ("reward log(c) + log(x - c)", [-inf, -inf, 0]),
        ("reward sum(log(c * i) for i in 1..300) * 0 + 1 if c else 7", [7, 7, 7]),
        ("reward min(log(c * i) for i in 1..300)", [-inf, 0, log(2)]),
        ("reward max(log(c * i) for i in 0..300) if c else -1", [-1, log(300), log(600)]),
        ("reward max(log(c), -5)", [-5, 0, log(2)]),
        ("d ~ uniform(0..1)\n    reward log(c - d) if c else -9", [-9, -9, log(2) / 2]),
    ],
)
def test_log_of_zero_in_a_reward(body, values):
    assert eating(body) == pytest.approx(values)


@pytest.mark.parametrize(
    "body",
    [
        "reward -log(c)",
        "cost log(c)",
        "reward c * log(c)",
        "reward log(c) - log(x)",
        "reward log(c) + 1 / x",
        "measure m = log(c)",
        "if log(c) > 0: reward 1",
        "u = log(c)\n    x' = floor(u)",
        "reward ~ normal(log(c), 1)",
    ],
)
def test_log_of_zero_anywhere_else(body):
    with pytest.raises(MdpError, match="log of 0"):
        eating(body)


KELLY = """
horizon 2
var w in 0..20
start w = 5
final value log(w)
action bet(b in 0..min(w, 20 - w)):
    win ~ bernoulli(0.8)
    w' = w + b if win else w - b
"""


@pytest.mark.parametrize("method", ["auto", "lp"])
def test_ruin_at_the_end_is_infinitely_bad(method):
    def best(w, left):
        if not (w and left):
            return log(w) if w else -inf
        bets = range(min(w, 20 - w) + 1)
        return max(0.8 * best(w + b, left - 1) + 0.2 * best(w - b, left - 1) for b in bets)

    model = mdpdsl.parse(KELLY)
    wanted = [best(w, 2) for w in range(21)]
    assert mdpdsl.solve(model, method=method).values == pytest.approx(wanted)
    assert mdpdsl.trace(model).values[-1] == pytest.approx(wanted)
    simulated = mdpdsl.simulate(model, "optimal", episodes=2000, seed=1)
    assert simulated.mean_return.mean == pytest.approx(wanted[5], rel=0.03)
    with pytest.raises(MdpError, match="w=0, which is worth -inf"):
        mdpdsl.simulate(model, "uniform")


def test_log_of_zero_after_a_draw_in_a_factored_model():
    text = "discount 0\nvar x in 0..2\nvar y in 0..1\naction a:\n    y' ~ uniform(0..1)\n"
    with always_factored():
        values = mdpdsl.solve(mdpdsl.parse(text + "    reward log(x + y')")).values
    assert values[::2] == pytest.approx([-inf, log(2) / 2, log(6) / 2])


def test_log_of_zero_in_arrows_and_in_a_flow():
    text = "discount rate 1\na --go--> b rate 1\na --stay--> a rate 1\nb --go--> b rate 1\n"
    model = mdpdsl.parse(text + "reward a stay = -2\nreward b = log(0)")
    assert mdpdsl.solve(model).values.tolist() == pytest.approx([-2, -inf])


def test_a_model_whose_every_action_is_infinitely_bad():
    with pytest.raises(MdpError, match="every action"):
        mdpdsl.parse("discount 0.5\na --> a reward log(0)")


@pytest.mark.filterwarnings("error")
def test_log_of_zero_with_a_temperature_or_an_unbounded_draw():
    text = "horizon 2\nvar x in 0..3\naction eat(c in 0..x):\n    reward log(c)\n    x' = x - c"
    soft = mdpdsl.solve(mdpdsl.parse(text), temperature=1)
    # The products of the meals are 1·1, 1·2 and 2·1.
    assert soft.value(x=3) == pytest.approx(log(5)) and "(no feasible action)" in str(soft)
    text = "discount 0\naction a:\n    d ~ poisson(3)\n    reward log(d)\naction b: reward -7"
    assert mdpdsl.solve(mdpdsl.parse(text)).start_value == -7
