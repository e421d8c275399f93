"""The plots of `formula`, `trace` and `sweep`: their numbers and their labels."""

from itertools import pairwise

import pytest

from mdpdsl import MdpError, example, formula, load, sweep, trace
from mdpdsl.runtime import resources


def test_a_formula_has_a_title_and_exact_breakpoints(axes):
    a, _, mark = formula(example("stay_or_go")).plot(axes).lines
    assert a.get_xydata()[0].tolist() == [0, 2.5] and mark.get_xdata()[0] == pytest.approx(1 / 3)
    assert [text.get_text() for text in axes.texts] == ["1/3"]
    assert axes.get_title() == "Optimal values"
    with pytest.raises(MdpError, match="one symbol"):
        formula(example("recycling_robot"), symbols="α,β").plot(axes)


def test_crowded_breakpoints_all_have_labels_with_room(axes):
    formula(example("four_by_three"), symbols="step", range="-2..-0.001").plot(axes)
    assert len(axes.get_legend().get_texts()) == 9
    places = [text.get_position()[0] for text in axes.texts]
    assert len(places) == 8 and min(b - a for a, b in pairwise(places)) > 0.03


def test_few_states_have_a_line_each_over_plain_ticks(axes):
    trace(example("stay_or_go"), steps=2).plot(axes)
    assert axes.lines[0].get_ydata().tolist() == pytest.approx([0, 2.5, 5.6])
    ticks = {tick.get_text() for tick in axes.figure.axes[1].get_yticklabels(which="both")}
    assert "4" in ticks and not any("$" in tick for tick in ticks)


def test_the_gambler_has_a_curve_for_each_sweep(axes):
    trace(example("gambler"), steps=2).plot(axes)
    assert axes.get_xlabel() == "capital"
    # From 25 it takes two wins, and from 50 one.
    heights = [dict(line.get_xydata())[x] for line in axes.lines for x in (25, 50)]
    assert heights == pytest.approx([0, 0, 0, 0.4, 0.16, 0.4])


def test_a_sweep_is_titled_by_its_model_and_spells_greek(axes):
    model = load(resources.example_path("recycling_robot"))
    sweep(model, {"gamma": [0.5, 0.9], "alpha": [0.1, 0.5, 0.9]}).plot(axes)
    assert (axes.get_title(), axes.get_xlabel()) == ("recycling_robot", "α")
    assert [text.get_text() for text in axes.get_legend().get_texts()][:2] == ["γ = 0.5", "γ = 0.9"]
