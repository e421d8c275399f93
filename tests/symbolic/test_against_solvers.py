"""A formula equals what the exact solvers give, at random points and at all its special ones."""

import random
from fractions import Fraction
from math import inf

import pytest
import sympy

import mdpdsl
from mdpdsl.symbolic.pieces import Reason
from mdpdsl.symbolic.ratios import value_at
from tests.symbolic.random_models import CRITERIA, random_model

SEEDS = range(8)


def exact_answer(model, policy, point):
    # A random model may not use every parameter, which `with_params` would refuse.
    there = model.rebuilt(params={**model.settings.params, **point})
    if policy is None:
        return mdpdsl.solve(there, exact=True)
    return mdpdsl.evaluate(there, policy, exact=True)


def points_of(result, seed):
    """Random ones, every rational end, and both sides of each end."""
    chance = random.Random(seed)
    points = {Fraction(chance.randint(0, 97), 97) for _ in range(3)}
    for end in {end for each in (*result.pieces, *result.gaps) for end in (each.low, each.high)}:
        if isinstance(end, Fraction):
            points.add(end)
        if end not in (-inf, inf):
            points |= {Fraction(round(float(end) * 10**7) + side, 10**7) for side in (-2, 2)}
    return sorted(points)


def compare_along(model, name, policy, seed):
    try:
        result = mdpdsl.formula(model, policy, symbols=name)
    except mdpdsl.MdpError as refusal:
        assert "the total" in refusal.message
        with pytest.raises(mdpdsl.MdpError):
            exact_answer(model, policy, {name: Fraction(37, 101)})
        return
    for x in points_of(result, seed):
        point = {name: x}
        covering = [piece for piece in result.pieces if piece.holds_at(x)]
        for piece in covering:
            answer = exact_answer(model, policy, point)
            stage = piece.stages[0]
            assert [value_at(each, point) for each in stage.values] == list(answer.values)
            if piece.for_backups().holds_at(x) and answer.criterion != "average":
                q = [stage.q(state, choice) for choice, state in enumerate(model.state_of)]
                assert [value_at(each, point) for each in q] == list(answer.backup.q.values)
            if policy is None and answer.criterion != "horizon":
                taken = {s: min(a) for s, a in result.policy(result.pieces.index(piece)).items()}
                assert list(exact_answer(model, taken, point).values) == list(answer.values)
        is_special = any(gap.low == x or gap.high == x for gap in result.gaps)
        if not covering and not is_special:
            with pytest.raises(mdpdsl.MdpError):
                exact_answer(model, policy, point)
    for gap in result.gaps:
        assert gap.reason is not Reason.JUMP or gap.low == gap.high


@pytest.mark.parametrize("policy", [None, "mixed"])
@pytest.mark.parametrize("criterion", CRITERIA)
def test_in_a_parameter(criterion, policy):
    for seed in SEEDS:
        compare_along(mdpdsl.parse(random_model(seed, criterion)), "x", policy, seed)


@pytest.mark.parametrize("criterion", ["discounted", "horizon", "total"])
def test_in_the_discount(criterion):
    for seed in SEEDS:
        compare_along(mdpdsl.parse(random_model(seed, criterion, most_states=9)), "γ", None, seed)


def compare_around(model, names, policy, seed):
    """Returns how many points met the conditions."""
    try:
        result = mdpdsl.formula(model, policy, symbols=names)
    except mdpdsl.MdpError as refusal:
        assert "the total" in refusal.message or "special case" in refusal.message
        return 0
    chance, met = random.Random(seed), 0
    for _ in range(6):
        point = {name: Fraction(chance.randint(1, 11), 12) for name in names}
        point["y"] = Fraction(chance.randint(-8, 4), 4)
        numbers = {sympy.Symbol(name): sympy.Rational(x) for name, x in point.items()}
        values = [value_at(each, point) for each in result.pieces[0].stages[0].values]
        if all(condition.xreplace(numbers) for condition in result.conditions):
            assert values == list(exact_answer(model, policy, point).values)
            met += 1
        elif model.criterion.kind == "discounted":
            assert values != list(exact_answer(model, policy, point).values)
    return met


@pytest.mark.parametrize("policy", [None, "mixed"])
@pytest.mark.parametrize("criterion", CRITERIA)
def test_in_several_symbols(criterion, policy):
    names = ["x", "y", "θ", "γ"][: 4 if "γ" in CRITERIA[criterion] else 3]
    models = (mdpdsl.parse(random_model(seed, criterion, most_states=4)) for seed in SEEDS)
    assert sum(compare_around(model, names, policy, 1) for model in models) > len(SEEDS) / 2


def test_a_tangled_chain_whose_probabilities_and_rewards_hold_the_symbol():
    model = mdpdsl.parse("""
param x = 1/3
discount 0.9
var s in 0..11
action step:
    s' ~ {(s + 1) % 12: x/2, (5 * s) % 12: 1/2, max(s - 2, 0): (1 - x)/2}
    reward s / (1 + x)
""")
    compare_along(model, "x", None, 0)
    compare_along(model, "γ", None, 0)


@pytest.mark.parametrize("criterion", ["discount 0.9", "average"])
def test_states_that_share_their_transitions(criterion):
    text = mdpdsl.example("access_control").source.file.text.replace("average", criterion)
    compare_along(mdpdsl.parse(text, params={"servers": 2}), "freed", None, 0)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_a_worked_solution_reaches_the_exact_values(criterion):
    for seed in SEEDS:
        model = mdpdsl.parse(random_model(seed, criterion, most_states=4))
        for policy in (None, "mixed"):
            try:
                answer = exact_answer(model, policy, {})
            except mdpdsl.MdpError:
                with pytest.raises(mdpdsl.MdpError, match="the total"):
                    mdpdsl.explain(model, policy)
                continue
            worked = mdpdsl.explain(model, policy)
            assert [worked.value(state) for state in model.states] == list(answer.values)
            assert "Bellman" in worked.render("latex")
            last = {step.unknown: step.after for step in worked.steps}
            assert not any(right.terms for right in last.values())
            if criterion != "average":
                assert all(r.constant == worked.closed.values[s] for s, r in last.items())
            elif -1 in last:
                assert last[-1].constant == answer.values[0]
            if check := worked.check:
                assert check.partial_sum + check.rest == answer.values[check.state]
                assert check.expansion in (None, check.rewards)
            backup = mdpdsl.explain(model, policy, state="s0").backup
            if policy or criterion != "average":
                mean = sum(option.share * option.total for option in backup.options if option.share)
                assert mean == answer.values[0] + (backup.bias or 0)
