"""A difference of nearly equal doubles keeps its digits."""

import math

import numpy as np
import pytest
from mpmath import mp

from mdpdsl import parse, solve


@pytest.mark.parametrize(
    ("text", "true"),
    [
        ("1 - exp(-1e-12)", lambda: -mp.expm1(mp.mpf("-1e-12"))),
        ("1 - kept", lambda: -mp.expm1(mp.mpf("-1e-20"))),
        ("(1 + erf(-9 / sqrt(2))) / 2", lambda: mp.ncdf(-9)),
        ("erf(21) - erf(20)", lambda: mp.erfc(20) - mp.erfc(21)),
        ("log(1 - 1e-14)", lambda: mp.log1p(mp.mpf("-1e-14"))),
        ("1 - (1 - 1e-13)^(1/12)", lambda: 1 - mp.root(1 - mp.mpf("1e-13"), 12)),
        ("sqrt(1e20 + 1) - 1e10", lambda: mp.sqrt(10**20 + 1) - 10**10),
        ("sqrt(2)^2 - 2", lambda: 0),
        ("log(3) - log(3)", lambda: 0),
    ],
)
def test_a_constant(text, true):
    model = parse(f"param kept = exp(-1e-20)\nparam p = {text}\nhorizon 1\na --> a reward p")
    with mp.workdps(250):
        assert model.parameters["p"] == pytest.approx(float(true()), rel=1e-15, abs=0)


@pytest.mark.parametrize("states", [5, 5000])
def test_a_reward_and_a_probability_in_every_state(states):
    head = f"horizon 1\nvar x in 0..{states}\ndef p = 1 - exp(-x^3 / 1e15)\naction a:\n"
    true = [-math.expm1(-(x**3) / 1e15) for x in range(states + 1)]
    for body in ("  reward p", "  b ~ bernoulli(p)\n  reward b"):
        np.testing.assert_allclose(solve(parse(head + body)).values, true, rtol=2e-11)


def test_a_fraction_stays_exact():
    model = parse("horizon 1\nvar n in 1..2\naction a: reward 1 - (1 - 1e-9)^n")
    assert solve(model, exact=True).value(n=2) * 10**18 == 2 * 10**9 - 1


def test_a_parameter_that_is_set():
    model = parse("param p = 1\nhorizon 1\na --> a reward 1 - p", params={"p": "exp(-1e-12)"})
    assert solve(model).start_value == pytest.approx(-math.expm1(-1e-12), rel=1e-14, abs=0)
