"""What is right in its digits, but could be misread."""

import re

from matplotlib.figure import Figure

import mdpdsl
from mdpdsl.report.notation import negated, numeral, product, quotient, tagged


def texts(result):
    axes = result.plot(Figure().subplots())
    return [text.get_text() for text in axes.texts]


def test_a_denominator_of_two_lines_is_in_brackets():
    long = product([numeral("7" * 30), numeral("9" * 30)])
    assert re.match(r"\\frac\{1\}\{\\left\(.*\\right\)\}$", quotient(numeral("1"), long).latex)


def test_a_minus_after_an_action_is_a_sign():
    assert tagged("a", negated(numeral("2"))).latex == r"a\colon {-}2"


def test_an_exit_that_is_its_own_value_is_written_once():
    model = mdpdsl.parse(
        'discount 0.5\ngrid """\n. 7\n"""\nterminal when number(pos) > 0 value number(pos)\n'
        "action go(d in directions):\n    pos' = move(pos, d)"
    )
    assert texts(mdpdsl.draw(mdpdsl.solve(model))).count("7") == 1


def test_frames_of_several_times_name_no_one_time():
    model = mdpdsl.parse("horizon 2\nvar x in 0..1\nvar y in 0..1\naction a:\n    reward time")
    caption = " ".join(texts(mdpdsl.trace(model)))
    assert "steps left" in caption and "at time" not in caption
