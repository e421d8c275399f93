"""Long decimals are worked in doubles, and yet decide everything as fractions do."""

import math
from fractions import Fraction

import pytest
from hypothesis import given, settings

import mdpdsl
from mdpdsl.compiler.evaluation import intervals, operations
from tests.language import test_against_interpreter as generated

Y = [Fraction(f"{0.3 + 1.013**k:.17f}") for k in range(70)]
MODEL = f"""discount 0.9
param y = [{", ".join(f"{y.numerator} / {y.denominator}" for y in Y)}]
var i in 0..69
var z in 0..69
action go(j in 0..3) when y[i] * y[z] / 3 * 3 - y[z] * y[i] + j != 1:
    c = y[i] / 7 + y[z] - y[j]
    reward REWARD
    i' = floor(y[i] * y[z] / y[z] - y[i] + j)
    z' = y[i] + y[z] - y[j] >= y[i]
"""


@pytest.mark.parametrize(
    ("text", "reward"),
    [
        ("c ** -2 / 3", lambda c, i, z, j: c**-2 / 3),
        ("c - y[i] / 7", lambda c, i, z, j: Y[z] - Y[j]),
        (
            "max(c - 1, 0) if j else -abs(c - 1)",
            lambda c, i, z, j: max(c - 1, 0) if j else -abs(c - 1),
        ),
        ("log(c)", lambda c, i, z, j: Fraction(math.log(c))),
    ],
)
def test_structure_is_exact_and_rewards_are_within_their_bounds(text, reward):
    model = mdpdsl.parse(MODEL.replace("REWARD", text))
    assert len(model.action_of) == 70 * 70 * 3
    for choice in range(0, len(model.action_of), 5):
        (i, z), (j,) = divmod(int(model.state_of[choice]), 70), model.action(choice).arguments
        assert model.transitions[model.row_of[choice]] == [(70 * j + (z >= j), 1)]
        true, error = reward(Y[i] / 7 + Y[z] - Y[j], i, z, j), model.reward.error[choice]
        assert abs(Fraction(model.reward.mean[choice]) - true) <= error <= 2e-12 * abs(true)


def test_few_rows_need_fractions(monkeypatch):
    calls, attempt = [], operations.Operation._attempt
    monkeypatch.setattr(
        operations.Operation, "_attempt", lambda *given: calls.append(1) or attempt(*given)
    )
    mdpdsl.parse(
        MODEL.split("action")[0] + "action go(j in 0..9):\n    reward 1 / (y[i] * y[z] + j)"
    )
    assert len(calls) < 2000


def test_a_division_by_an_exact_zero_is_found():
    with pytest.raises(mdpdsl.MdpError, match="divides by zero") as caught:
        mdpdsl.parse(MODEL.replace("REWARD", "1 / (c - y[5] / 7 - y[9] + y[2])"))
    assert "i=5,z=9, action go(2)" in caught.value.context


@settings(max_examples=settings().max_examples // 3)
@given(generated.programs())
def test_the_interpreter_agrees_when_intervals_serve_everywhere(text):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(operations, "is_worthwhile", lambda columns, count: count > 1)
        patch.setattr(intervals, "MAX_OPERATIONS", 6)
        generated.test_same_model_or_both_refuse.hypothesis.inner_test(
            text.replace("0.1", "0.1234567890123456789012")
        )
