"""Random bodies over the unbounded distributions. Every number must lie within its own bound of
what mpmath finds by summing hundreds of terms in hundreds of digits."""

import os
import random
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from functools import cache
from itertools import product

import numpy as np
import pytest
from mpmath import mp, mpf

import mdpdsl
from mdpdsl.compiler.state_space import tails
from tests.language.test_factoring import always_factored

SEEDS = range(int(os.environ.get("MDPDSL_SEEDS", 16)))
TOP, ACTIONS = 3, (0, 1)
STATES = range(TOP + 1)
LAWS = {
    "poisson(2)": (lambda k: mp.exp(-2) * mpf(2) ** k / mp.factorial(k), 0, 170),
    "poisson(45)": (lambda k: mp.exp(-45) * mpf(45) ** k / mp.factorial(k), 0, 420),
    "geometric(3/4)": (lambda k: 3 / mpf(4) ** k, 1, 400),
    "negative_binomial(5/2, 4/5)": (
        lambda k: mp.binomial(k + 1.5, k) * (mpf(4) / 5) ** 2.5 / mpf(5) ** k,
        0,
        350,
    ),
}
# These read alike in the language and in Python. K is a threshold, which may be far out.
MOVES = [
    "min(d, 3)",
    "max(min(x + q, 3) - d, 0)",
    "min(max(x - q, 0) + d // K, 3)",
    "3 if d >= K else max(x - q, 0)",
    "3 if d == K + q else x",
    "3 if d == 0 or d > K else min(x + q, 2)",
    "min(max(d - K, 0) + q, 3)",
]
ENDLESS_MOVES = ["(x + q + d) % 4", "min(x * d, 3) if x else q", "3 if d % K == 0 else q"]
AMOUNTS = [
    "d + q", "max(d - K - x, 0)", "(d - x)**2", "b**d * (x + q)", "x * d", "d >= K + q",
    "min(d, K) - q", "abs(d - K)", "2 * q - min(d, x)", "b**(d - K) if d > K else 0",
    "d * (d == K)",
]  # fmt: skip
ROUGH_AMOUNTS = [
    "sqrt(d + q)", "log(1 + d) * x", "d // K", "(d + q) % 3", "1 / (1 + d + x)",
    "sum(i * x for i in range(d % 3))", "exp(-d) + q",
]  # fmt: skip
NAMES = {"b": Fraction(3, 2), "sqrt": mp.sqrt, "log": mp.log, "exp": mp.exp}


@pytest.fixture(autouse=True)
def many_digits():
    with mp.workdps(260):
        yield


@cache
def probabilities(law):
    probability, first, last = LAWS[law]
    listed = {k: probability(k) for k in range(first, last)}
    total = mp.fsum(listed.values())
    return {k: p / total for k, p in listed.items()}


class Drawn:
    """A model as text, and its exact matrices."""

    def __init__(self, seed):
        pick = random.Random(seed).choice
        self.law, threshold = pick(list(LAWS)), pick([2, 9, 30, 50, 70])
        moves = ENDLESS_MOVES if seed % 4 == 3 else MOVES
        amounts = AMOUNTS + ROUGH_AMOUNTS if seed % 4 >= 2 else AMOUNTS
        self.is_provable = seed % 4 < 2
        self.move, self.reward, self.measure = (
            pick(each).replace("K", str(threshold)) for each in (moves, amounts, amounts)
        )
        self.P = {q: mp.zeros(TOP + 1) for q in ACTIONS}
        self.r, self.m = ({q: mp.zeros(TOP + 1, 1) for q in ACTIONS} for _ in range(2))
        move, reward, measure = (
            eval(f"lambda x, q, d: {each}", dict(NAMES))
            for each in (self.move, self.reward, self.measure)
        )
        for x, q, (d, p) in product(STATES, ACTIONS, probabilities(self.law).items()):
            self.P[q][x, move(x, q, d)] += p
            self.r[q][x] += p * number(reward(x, q, d))
            self.m[q][x] += p * number(measure(x, q, d))

    def model(self, criterion):
        text = f"""
param b = 3/2
{criterion}
var x in 0..{TOP}
start x = 0
action go(q in 0..1):
    d ~ {self.law}
    x' = {self.move}
    reward {self.reward}
    measure m = {self.measure}
policy lazy:
    otherwise: go(0)
"""
        return mdpdsl.parse(text.replace("range(d % 3)", "0..d % 3 - 1"))

    def under(self, policy):
        P = mp.matrix([[self.P[q][x, y] for y in STATES] for x, q in enumerate(policy)])
        return P, *(mp.matrix([t[q][x] for x, q in enumerate(policy)]) for t in (self.r, self.m))

    def q(self, values, discount):
        later = {q: self.r[q] + discount * self.P[q] * mp.matrix(values) for q in ACTIONS}
        return [[later[q][x] for q in ACTIONS] for x in STATES]


def number(value):
    return mpf(value.numerator) / value.denominator if isinstance(value, Fraction) else value


def limit(P):
    """The long-run shares from each state. The mean with I removes any period."""
    P = (P + mp.eye(TOP + 1)) / 2
    for _ in range(480):
        P = P * P
    return P


def reach(P):
    """Entry [x, y] says whether x can lead to y."""
    step = np.eye(TOP + 1, dtype=int) + np.array([[P[x, y] > 0 for y in STATES] for x in STATES])
    return np.linalg.matrix_power(step, TOP) > 0


@contextmanager
def compiled(how):
    """`short` cuts the tails at first, as in a large model, and `cut` never lists more."""
    with pytest.MonkeyPatch.context() as patch, ExitStack() as stack:
        if how == "factored":
            stack.enter_context(always_factored())
        if how in ("short", "cut"):
            patch.setattr(tails, "ENTRIES", 0)
            patch.setattr(tails, "WORTH_COMPLETING", 0)
        if how == "cut":
            patch.setattr(tails, "MOST_ENTRIES", 0)
        yield


def assert_within(found, bounds, true):
    for value, bound, wanted in zip(np.ravel(found), np.ravel(bounds), true, strict=True):
        # An amount that is not a fraction counts at its value in doubles.
        assert value != value or abs(value - wanted) <= bound + 1e-15 * abs(wanted) + 1e-190


def taken(solution):
    return [int(next(iter(solution.policy.at(x)))[3]) for x in STATES]


def check_discounted(drawn, is_sharp):
    model, discount = drawn.model("discount 0.9"), mpf(9) / 10

    def values(policy, part=1):
        parts = drawn.under(policy)
        return list(mp.lu_solve(mp.eye(TOP + 1) - discount * parts[0], parts[part]))

    best = list(map(max, zip(*map(values, product(ACTIONS, repeat=TOP + 1)), strict=True)))
    for method in ("auto", "lp"):
        found = mdpdsl.solve(model, method)
        assert_within(found.values, found.bounds, best)
        assert_within(*found.backup.q, np.ravel(drawn.q(best, discount)))
        measure = values(taken(found), 2)[0]
        assert_within(found.measures["m"], found.measure_bounds["m"], [measure])
        if is_sharp and abs(measure) > 1e-100:
            assert found.measures["m"] == pytest.approx(float(measure), rel=1e-6, abs=0)
    visits = (mp.eye(TOP + 1) - discount * drawn.under(taken(found))[0]) ** -1
    occupancy = [visits[0, x] * (q == taken(found)[x]) for x in STATES for q in ACTIONS]
    assert_within(found.occupancy, found.occupancy_bounds, occupancy)
    lazy = mdpdsl.evaluate(model, "lazy")
    assert_within(lazy.values, lazy.bounds, values([0] * (TOP + 1)))
    swept = [0] * (TOP + 1)
    for sweep in mdpdsl.trace(model, steps=3).rounds[1:]:
        swept = list(map(max, drawn.q(swept, discount)))
        assert_within(*sweep.bounded, swept)


def check_horizon(drawn, is_sharp):
    values = list(STATES)
    for _ in range(3):
        values = list(map(max, drawn.q(values, 1)))
    found = mdpdsl.solve(drawn.model("horizon 3\nfinal value x"))
    assert_within(found.values, found.bounds, values)


def check_average(drawn, is_sharp):
    found = mdpdsl.solve(drawn.model("average"))
    P, r, m = drawn.under(taken(found))
    shares = limit(P)
    assert_within(found.values, found.bounds, shares * r)
    assert_within(found.measures["m"], found.measure_bounds["m"], [(shares * m)[0]])
    for policy in ([0] * (TOP + 1), [1] * (TOP + 1)):
        P, r, _ = drawn.under(policy)
        for gain, value, bound in zip(limit(P) * r, found.values, found.bounds, strict=True):
            assert gain <= value + bound + 1e-15 * abs(gain) + 1e-190


def check_time_to_the_top(drawn, is_sharp):
    drawn_reward, drawn.reward = drawn.reward, "-1"
    model, drawn.reward = drawn.model(f"discount 1\nterminal when x == {TOP}"), drawn_reward
    found, P = mdpdsl.evaluate(model, "lazy"), drawn.P[0].copy()
    P[TOP, :] = mp.zeros(1, TOP + 1)
    ways = reach(P)
    sure = [x for x in range(TOP) if ways[ways[x], TOP].all()]
    assert np.isfinite(found.values[:TOP]).tolist() == [x in sure for x in range(TOP)]
    if sure:
        rest = mp.eye(len(sure)) - mp.matrix([[P[x, y] for y in sure] for x in sure])
        assert_within(found.values[sure], found.bounds[sure], mp.lu_solve(rest, [-1] * len(sure)))


def check_chain(drawn, is_sharp):
    found, P = mdpdsl.chain(drawn.model("average"), "lazy", steps=2), drawn.P[0]
    ways, classes = reach(P), found.classes
    assert ((classes.of_state[:, None] == classes.of_state) == (ways & ways.T)).all()
    assert (classes.is_closed[classes.of_state] == (ways <= ways.T).all(axis=1)).all()
    assert_within(found.long_run, found.bounds["long_run"], limit(P)[0, :])
    assert_within(found.after_steps, found.bounds["after_steps"], (P * P)[0, :])


def check_reachable(drawn, is_sharp):
    lost = [x for x in STATES if not reach(drawn.P[0] + drawn.P[1])[0, x]]
    claims = [each for each in mdpdsl.check(drawn.model("average")).warnings if "reached" in each]
    named = ", ".join(f"x={x}" for x in lost)
    assert all(each.endswith(f"start: {named}") for each in claims)
    assert len(claims) == bool(lost) or not is_sharp


CHECKS = [
    check_discounted, check_horizon, check_average, check_time_to_the_top, check_chain,
    check_reachable,
]  # fmt: skip


@pytest.mark.parametrize("seed", SEEDS)
def test_every_number_is_within_its_bound_and_every_claim_is_true(seed):
    drawn = Drawn(seed)
    hows = ("plain", ("factored", "short", "cut")[seed % 3])
    for how, check in product(hows, CHECKS):
        is_sharp = drawn.is_provable and how in ("plain", "factored")
        try:
            with compiled(how):
                check(drawn, is_sharp)
        except mdpdsl.MdpError as error:
            may_refuse = not drawn.is_provable or how == "cut"
            assert may_refuse, (how, check.__name__, error.message)
            assert "far tail" in error.message or "digits could be proven" in error.message
