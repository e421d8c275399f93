"""Frames, Q-values, grids for questions, and chains in a line."""

import re
from itertools import combinations

import pytest

from mdpdsl import MdpError, draw, example, formula, parse, trace
from mdpdsl.pictures.diagrams.grids import CELL
from mdpdsl.pictures.plots import frames
from mdpdsl.pictures.scene.shapes import WHITE, Box, Text
from mdpdsl.report.document import Options
from tests.pictures.test_grids import cells, open_field

RIVER = """discount 0.95
var s in 1..6
action left:
    s' = max(s - 1, 1)
action right:
    s' ~ {max(s - 1, 1): 0.05, s: 0.6, min(s + 1, 6): 0.35}
    if s == 6: reward 1"""


class Page:
    def __init__(self, drawing):
        self.scene = lambda: drawing.args[0]


def pages(result, **options):
    return list(map(Page, frames.pages(result, Options(**options))))


def texts(picture):
    shapes = (shape for shape in picture.scene() if isinstance(shape, Text))
    return [(line.text, shape.centre) for shape in shapes for line in shape.lines]


def test_frames_hold_each_sweep_with_its_arrows():
    """By hand, beside the goal: −0.04 + 0.8, and then −0.04 + 0.8 + 0.1·0.76 − 0.1·0.04."""
    seen = [cells(page) for page in pages(trace(example("four_by_three"), steps=2))]
    assert [each[0, 2] for each in seen] == [{"0"}, {"0.76", "→"}, {"0.832", "→"}]
    assert seen[1][1, 2] == {"−0.04", "←"}


def test_a_pdf_has_a_page_for_each_step_and_a_plot_a_panel(run, tmp_path, axes):
    done = run(
        "trace", "models/four_by_three.mdp", "--steps", "3", "--plot", str(tmp_path / "a.pdf")
    )
    assert done.exit_code == 0
    boxes = re.findall(rb"/MediaBox \[[^]]*\]", (tmp_path / "a.pdf").read_bytes())
    assert len(boxes) == 4 and len(set(boxes)) == 1
    trace(example("four_by_three"), steps=3).plot(axes)
    titles = [text.get_text() for text in axes.texts if text.get_text().startswith("k =")]
    assert titles == ["k = 0", "k = 1", "k = 2", "k = 3"]


def test_a_long_trace_keeps_its_first_steps_and_its_last():
    for last in range(200):
        for most in (2, 3, 7, 12):
            steps = frames.some_steps(last, most)
            assert steps == sorted(set(steps)) and len(steps) == min(most, last + 1)
            assert (steps[0], steps[-1]) == (0, last)


def test_frames_of_a_map_follow_time_and_have_the_origin_below():
    model = parse(
        "horizon 2\nvar x in 0..2\nvar y in 0..1\n"
        "action early when time == 0: reward x + 10 * y + 1\naction wait: pass"
    )
    _, last, first = map(cells, pages(trace(model)))
    assert (last[0, 1], first[0, 1], first[2, 0]) == (
        {"0", "wait"},
        {"13", "early"},
        {"1", "early"},
    )


def test_four_q_values_lie_towards_their_directions():
    """From Russell and Norvig's values: up is −0.04 + 0.8·0.762 + 0.1·0.705 + 0.1·0.655."""
    picture, middle = draw(example("four_by_three"), q=True, digits=2), (0.5 - 2.5j) * CELL
    near = {
        (at - middle) / abs(at - middle): t for t, at in texts(picture) if abs(at - middle) < 30
    }
    assert near == {1j: "0.71", -1: "0.67", -1j: "0.66", 1: "0.63"}
    boxes = [s.centre - middle for s in picture.scene() if isinstance(s, Box) and s.fill == WHITE]
    assert [at / abs(at) for at in boxes if abs(at) < 30] == [1j]


def test_a_graph_takes_q_values_and_large_grids_refuse_them():
    assert (
        "Q = 4"
        in draw(parse("discount 0.5\ns --a--> s reward 1\ns --b--> s reward 3"), q=True).render()
    )
    with pytest.raises(MdpError, match="at most 16"):
        draw(open_field(17), q=True)


def test_a_question_numbers_its_rows_and_columns():
    seen = cells(draw(example("four_by_three")))
    assert all(str(n) in seen[-1, n] for n in range(4))
    assert all(str(n) in seen[n, -1] for n in range(3))


def test_exits_show_what_they_pay_but_a_step_does_not():
    assert cells(draw(example("frozen_lake")))[3, 3] == {"G", "r = 1"}
    assert cells(draw(open_field(3)))[0, 0] == {"G"}
    model = parse(
        'discount 0.9\ngrid """\nA.\n"""\n'
        'action exit when cell(pos) == "A":\n    reward 10\n    end\n'
        'action go when cell(pos) != "A": pos\' = move(pos, left)'
    )
    assert cells(draw(model))[0, 0] == {"A", "r = 10"}


def test_the_bare_grid_can_always_be_drawn_and_where_picks_a_panel():
    model = open_field(2, "var fuel in 0..20")
    assert [text for text, _ in texts(draw(model))].count("G") == 1
    picture = draw(model, solution=True, where="fuel == 7")
    assert "fuel = 7" in dict(texts(picture)) and cells(picture)[1, 1] == {"−1.9", "↑", "←"}


def test_where_keeps_the_arrows_that_leave_the_chosen_states():
    source = draw(parse(RIVER), where="s == 1").render("dot")
    assert re.findall(r"(?m)^  (s\d) \[label", source) == ["s0", "s1"]


@pytest.mark.parametrize(("direction", "way"), [(None, 1), ("down", -1j)])
def test_a_chain_lies_in_a_line_in_order(direction, way):
    reset = RIVER.replace("s' = max(s - 1, 1)", "s' = 1")
    for model, names in [
        (parse(RIVER), "123456"),
        (parse(reset), "123456"),
        (example("random_walk"), ["left", *"ABCDE", "right"]),
    ]:
        at = dict(texts(draw(model, direction=direction)))
        places = [at[name] / way for name in names]
        assert [p.real for p in places] == sorted(p.real for p in places)
        assert [p.imag for p in places] == pytest.approx([places[0].imag] * len(names), abs=1)


@pytest.mark.parametrize("direction", ["right", "down"])
def test_no_labels_of_a_chain_overlap(direction):
    scene = draw(parse(RIVER), q=True, direction=direction).scene()
    for a, b in combinations([s for s in scene if isinstance(s, Text) and s.lines], 2):
        apart, reach = a.centre - b.centre, (a.size + b.size) / 2
        assert abs(apart.real) >= reach.real - 0.01 or abs(apart.imag) >= reach.imag - 0.01


def test_direction_turns_only_graphs():
    assert "rankdir=TB" in draw(example("two_state"), direction="down").render("dot")
    with pytest.raises(MdpError, match="turns a graph"):
        draw(example("four_by_three"), direction="down")


def test_a_minus_sign_does_not_stand_in_line_with_its_breakpoint(axes):
    formula(example("four_by_three"), symbols="step", range="-2..-0.001").plot(axes)
    assert all(t.get_text()[0] == "−" and t.get_rotation() < 60 for t in axes.texts)


def test_chosen_frames_of_an_evaluation_have_the_greedy_arrows():
    found = trace(example("corner_grid"), policy="uniform", steps=10)
    model = found.model
    overlays = [frames._overlay(found, step) for step in (0, 1, 2)]

    def greedy(overlay, place):
        choices = model.choices(model.states.index(place))
        return {str(model.action(c))[3:-1] for c in choices if overlay.marks[c]}

    # As in Sutton & Barto's figure 4.1.
    assert [len(greedy(each, "pos=(0,2)")) for each in overlays] == [4, 4, 1]
    assert greedy(overlays[1], "pos=(0,1)") == {"left"}
    assert len(pages(found, frames=[0, 2, 10])) == 3
    with pytest.raises(MdpError, match=r"numbered 0\.\.10"):
        pages(found, frames=[11])
