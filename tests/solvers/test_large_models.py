"""The compiled paths, on models of different shapes, against SciPy and plain NumPy."""

import random
from fractions import Fraction
from textwrap import dedent

import numpy as np
import pytest
from scipy.sparse import eye_array
from scipy.sparse.linalg import spsolve

import mdpdsl
from mdpdsl.runtime.kernels import always_compile
from mdpdsl.solvers import certificate
from tests.solvers.test_properties import SEEDS

SHAPES = {
    "mixing": """
        var s in 0..2999
        action a(k in 1..3):
            j ~ uniform(1..4)
            s' = (s * s * j + 977 * k * j + s) % 3000
            cost (s * k) % 7
    """,
    "maze": """
        var x in 0..69
        var y in 0..69
        terminal when x == 69 and y == 69
        action go(d in 0..3):
            h ~ {d: 0.7, (d + 1) % 4: 0.15, (d + 3) % 4: 0.15}
            x' = max(0, min(69, x + [0, 1, 0, -1][h]))
            y' = max(0, min(69, y + [1, 0, -1, 0][h]))
            cost 1 + (x * y) % 3
    """,
    "queue": """
        var n in 0..7999
        action serve(rate in {0.3, 0.45}):
            n' ~ {min(n + 1, 7999): 0.35, max(n - 1, 0): rate, n: 0.65 - rate}
            cost n / 50 + 20 * rate
    """,
    "resets": """
        var age in 0..5999
        action keep:
            age' ~ {min(age + 1, 5999): 0.9, age: 0.1}
            cost age / 1000
        action replace:
            age' = 0
            cost 500
    """,
}


def lookahead(model, values, discount):
    onward = model.transitions.matrix(len(values)) @ values
    best = np.full(len(values), np.inf)
    np.minimum.at(best, model.state_of, model.reward.mean + discount * onward[model.row_of])
    return np.where(model.is_terminal, 0, best)


@pytest.mark.parametrize(
    ("shape", "discount", "method"),
    [(shape, discount, "auto") for shape in SHAPES for discount in (0.9, 0.9995)]
    + [("maze", 1, method) for method in ("auto", "lp", "vi", "pi")]
    + [("mixing", 0.99, "pi"), ("queue", 0.99, "lp")],
)
def test_values_are_those_of_an_unimprovable_policy(shape, discount, method):
    model = mdpdsl.parse(SHAPES[shape], discount=discount)
    result, count = mdpdsl.solve(model, method), len(model.states)
    chain = result.policy.transitions().matrix(count)
    cost = result.policy.rows.expect(model.reward.mean)
    attained = spsolve((eye_array(count) - discount * chain).tocsc(), cost)
    slack = result.error_bound + 1e-11 * attained.max()
    assert abs(result.values - attained).max() <= slack <= 1.1e-9 * max(500, attained.max())
    assert (attained - lookahead(model, attained, discount)).max() <= 2 * slack


@pytest.mark.parametrize("shape", SHAPES)
def test_gain_and_bias_solve_the_optimality_equation(shape):
    model = mdpdsl.parse(SHAPES[shape], average=True)
    result = mdpdsl.solve(model)
    residual = lookahead(model, result.bias, 1) - result.bias - result.values
    assert abs(residual).max() <= result.error_bound + 1e-14 * abs(result.bias).max()


def tangle(seed):
    """A few hundred states, mostly with near neighbours, and with ties, free loops and traps."""
    draw = random.Random(seed)
    count, reach = draw.randint(130, 220), draw.choice([2, 3, 8, 200])
    rewards = draw.choice([[-1, -2], [0, 0, -1], [0], [-3, -1, -1, -1, -2, 0.1]])
    names = draw.sample(range(count), count) if seed % 2 else range(count)
    ends = draw.sample(range(count), 3)
    lines = [f"terminal s{names[s]} value {value}" for value, s in enumerate(ends)]
    for s in sorted(set(range(count)) - set(ends), key=names.__getitem__):
        for action in range(draw.randint(1, 3)):
            reward = draw.choice(rewards)
            for share in draw.choice([[1], [0.5, 0.5], [0.9, 0.1], [0.7, 0.299, 0.001]]):
                target = names[(s + draw.randint(-reach, reach)) % count]
                lines.append(f"s{names[s]} --a{action}--> s{target} prob {share} reward {reward}")
    return "\n".join(lines)


@pytest.mark.parametrize("seed", SEEDS[::5])
@pytest.mark.parametrize(
    "criterion", ["discount 0.99", "discount 0.9999999", "discount 1", "average"]
)
def test_compiled_sweeps_and_krylov_steps_agree_with_fractions(seed, criterion):
    always_compile()
    model = mdpdsl.parse(f"{criterion}\n{tangle(seed + seed // 5)}")
    try:
        exact = mdpdsl.solve(model, exact=True)
    except mdpdsl.MdpError as error:
        with pytest.raises(mdpdsl.MdpError, match=error.message.partition(",")[2]):
            mdpdsl.solve(model)
        return
    result = mdpdsl.solve(model)
    for truth in (exact, mdpdsl.evaluate(model, result.policy, exact=True)):
        for got, wanted in zip(result.values.tolist(), truth.values, strict=True):
            assert got == wanted or abs(Fraction(got) - wanted) <= result.error_bound
    if criterion != "average":
        assert np.all(result.backup.is_best >= exact.backup.is_best)


def test_steps_that_cost_nothing_are_bounded_by_a_rough_solve(monkeypatch):
    """A fair walk on 0..n takes x (n − x) tosses. Between tosses there is a free step."""
    monkeypatch.setattr(certificate, "_optimal_total", None)
    monkeypatch.setattr(certificate.tuning, "WORTH_A_ROUGH_BOUND", 0)
    text = """
        discount 1
        var x in 0..400
        var is_ready in bool
        terminal when x == 0 or x == 400
        action wait when not is_ready:
            is_ready' = true
        action toss(price in 1..2) when is_ready:
            cost price
            x' ~ uniform({x - 1, x + 1})
            is_ready' = false
    """
    found = mdpdsl.solve(mdpdsl.parse(dedent(text)), tolerance=1e-6)
    x = np.arange(401).repeat(2)
    assert np.all(abs(found.values - x * (400 - x)) <= found.bounds)
    assert 0 < found.error_bound < 1e-3


def test_a_chain_too_wide_to_eliminate_whose_first_reference_state_is_rare():
    model = mdpdsl.parse(
        dedent("""
        discount 0.98
        var queue[1..4] in 0..13
        var at in 1..4
        action serve(k in 1..4):
            who ~ {1: 0.1, 2: 0.12, 3: 0.08, 4: 0.15, 0: 0.55}
            at' = k
            for i in 1..4:
                is_served = who == 0 and k == i and at == i
                queue'[i] = min(13, max(0, queue[i] + (who == i) - is_served))
            cost sum(i * queue[i] for i in 1..4) + (k != at)
        """)
    )
    policy = mdpdsl.solve(model).policy
    shares = mdpdsl.chain(model, policy).stationary
    steps = model.transitions.listed.matrix(len(shares))[model.row_of[policy.choices]]
    assert shares.sum() == pytest.approx(1) and shares @ steps == pytest.approx(shares, abs=1e-12)
