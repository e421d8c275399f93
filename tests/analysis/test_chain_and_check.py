"""`chain` and `check`, against textbooks and hand calculation."""

import numpy as np
import pytest

import mdpdsl
from mdpdsl import example, parse


def test_chain_classes_periods_and_absorption():
    model = parse("""
        start s
        s --> s prob 1/2 | a prob 1/8 | t prob 3/8
        a --> b
        b --> c prob 1/4 | a prob 3/4
        c --> b
        terminal t
    """)
    for exact in (True, False):
        result = mdpdsl.chain(model, steps=2, exact=exact)
        assert [list(part) for part in result.classes] == [[2, 0, 0, 0, 1], [1, 1, 0], [2, 1, 1]]
        assert list(result.stationary) == pytest.approx([0, 3 / 8, 1 / 2, 1 / 8, 1])
        assert list(result.absorption[0]) == pytest.approx([1 / 4, 3 / 4])
        assert list(result.absorption_time) == pytest.approx([2, 0, 0, 0, 0])
        assert list(result.long_run) == pytest.approx([0, 3 / 32, 1 / 8, 1 / 32, 3 / 4])
        assert list(result.after_steps) == pytest.approx([1 / 4, 1 / 16, 1 / 8, 0, 9 / 16])


def test_absorption_is_headed_by_the_states_of_each_class():
    """The states are numbers, and not those of their classes."""
    model = parse("""
        0 --> 2 prob 1/8 | 1 prob 1/4 | 5 prob 5/8
        2 --> 2
        1 --> 3
        3 --> 1
        5 --> 6
        6 --> 7
        7 --> 8
        8 --> 5
    """)
    result = mdpdsl.chain(model, exact=True)
    row = result.to_frame().iloc[0]
    chances = {"ends in 2": 1 / 8, "ends in {1, 3}": 1 / 4, "ends in {5, ...}": 5 / 8}
    assert {name: row[name] for name in row.index if name.startswith("ends")} == chances
    assert all(name in result.render() for name in chances)


def test_no_heading_is_also_that_of_a_bound():
    model = parse('s --> n prob 1/4 | "n bound" prob 3/4\nterminal n, "n bound"')
    row = mdpdsl.chain(model).to_frame().iloc[0]
    chances = row[["ends in n", "ends in n bound", "ends in {n bound}"]]
    assert list(chances) == pytest.approx([1 / 4, 0, 3 / 4])


def test_a_chain_with_very_rare_states():
    model = parse("var k in 0..3000\naction a:\n  k' ~ {max(k - 1, 0): 1/3, min(k + 1, 3000): 2/3}")
    result = mdpdsl.chain(model)
    assert abs(result.stationary - 0.5 ** np.arange(3001, 0, -1)).max() <= result.error_bound < 1e-6


def test_markov_check():
    ball = example("bouncing_ball")
    first, second, action, _ = mdpdsl.check(ball, "position").difference
    assert (first, second, action) == ("position=1,velocity=-1", "position=1,velocity=1", "watch")
    assert mdpdsl.check(ball, "velocity, position").is_markov
    text = """
        discount 0.5
        var x in 0..1
        var noise in 0..2
        action a{}:
            x' = 1 - x
            noise' ~ uniform(0..2)
            reward {}
        action b: pass
    """
    assert mdpdsl.check(parse(text.format("", "x")), "x").is_markov
    assert "reward" in mdpdsl.check(parse(text.format("", "noise")), "x").difference.reason
    assert "only one" in mdpdsl.check(parse(text.format(" when noise", "x")), "x").difference.reason


def test_check_warns_of_unreachable_states_and_unused_parameters():
    summary = mdpdsl.check(parse("param p = 1\nparam q = p\nstart a\na --> a\nb --> a"))
    assert [warning.split()[-1] for warning in summary.warnings] == ["b", "used", "used"]
