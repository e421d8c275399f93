"""What a picture must be to be read from the back of a room."""

import shutil
import subprocess
from itertools import product

import pytest

import mdpdsl
from mdpdsl import draw, example, parse, solve, trace
from mdpdsl.pictures.scene.shapes import Text
from tests.pictures.test_lectures import pages, texts

WORLD = example("four_by_three").source.file.text.replace(
    '"""\nstart', '""" from bottom left\nstart'
)


def test_blackjack_is_the_two_charts_of_figure_5_2(axes):
    solve(example("blackjack")).plot(axes)
    hard, soft = (each.images[0].get_array() for each in axes.figure.axes[2:4])
    assert hard.shape == (18, 10) and (axes.get_xlabel(), axes.get_ylabel()) == ("dealer", "hand")
    # The lowest hand that sticks, against each card of the dealer. The chart begins at 4.
    assert (4 + hard.argmax(axis=0)).tolist() == [17, 13, 13, 12, 12, 12, 17, 17, 17, 17]
    assert (4 + soft.argmax(axis=0)).tolist() == [19, 18, 18, 18, 18, 18, 18, 18, 19, 19]


@pytest.mark.parametrize("name", ["four_by_three", "cliff", "dyna_maze"])
def test_values_are_the_largest_text(name):
    for picture in (draw(solve(example(name))), pages(trace(example(name), steps=2))[-1]):
        shapes = [each for each in picture.scene() if isinstance(each, Text) and each.lines]
        values = [each.font for each in shapes if each.lines[0].text.lstrip("−")[0].isdigit()]
        assert min(values) == max(each.font for each in shapes)


@pytest.mark.parametrize("solution", [False, True])
def test_an_exit_shows_its_number_once(solution):
    model = parse(
        'discount 0.5\ngrid """\n. +70\n"""\n'
        "action exit when number(pos) != 0:\n  reward number(pos)\n  end\n"
        "action go(d in directions) when number(pos) == 0:\n  pos' = move(pos, d)"
    )
    assert sum("70" in text for text, _ in texts(draw(model, solution=solution))) == 1


def test_a_complete_graph_has_a_copy_for_each_action_and_keeps_its_fractions():
    outcomes = "a prob 1/16 | b prob 3/4 | c prob 3/16"
    arrows = (f"{state} --{action}--> {outcomes}" for state, action in product("abc", "xyz"))
    picture = draw(parse("\n".join(["discount 0.9", *arrows])))
    written = [text for text, _ in texts(picture)]
    assert [written.count(each) for each in ("a", "x", "1/16", "3/4")] == [3, 3, 9, 9]
    shapes = [each for each in picture.scene() if isinstance(each, Text) and each.lines]
    for one, other in product(shapes, shapes):
        apart, reach = one.centre - other.centre, (one.size + other.size) / 2
        assert one is other or abs(apart.real) >= reach.real or abs(apart.imag) >= reach.imag


def test_a_grid_is_numbered_as_russell_and_norvig_do():
    """Their figure 17.3."""
    model = parse(WORLD)
    solution = solve(model)
    places = [(1, 1), (4, 1), (1, 3), (3, 2), (4, 2)]
    assert [round(solution.value(each), 3) for each in places] == [0.705, 0.388, 0.812, 0.66, -1]
    assert solution.render() == solve(example("four_by_three")).render()
    frame = solution.to_frame().set_index(["pos.col", "pos.row"])
    assert frame.value[4, 1] == pytest.approx(0.388, abs=1e-3)
    marked = mdpdsl.mark(model, [("student", "V(S)", "action in (3,2)"), ("s", "0.705", "up")])
    assert marked.students["s"].right == 2
    ruled = parse(f"{WORLD}\n{mdpdsl.rules(solution).text}")
    assert mdpdsl.evaluate(ruled, "rules").values == pytest.approx(solution.values)
    where = dict(texts(draw(solution)))
    assert where["0.705"].imag < where["0.812"].imag and where["0.388"].real == where["4"].real
    assert where["0.812"].imag == where["3"].imag


def test_one_diverging_point_does_not_set_the_axis(axes):
    model = parse("discount γ = 0\ns --> s reward 1")
    mdpdsl.sweep(model, {"γ": [0, 0.2, 0.4, 0.5, 0.75, 0.9999]}).plot(axes)
    assert 4 < axes.get_ylim()[1] < 5
    assert [each.get_text() for each in axes.texts] == ["↑ ≈ 1e+04 "]


def test_a_step_and_a_whole_curve_stay_in_the_plot(axes):
    model = parse("param p = 0\ndiscount 0\ns --a--> s reward 1 + p / 1000\ns --b--> s reward -90")
    mdpdsl.sweep(model, {"p": range(6)}, policy=["optimal", "uniform"]).plot(axes)
    assert axes.get_ylim()[0] < -44 and not axes.texts


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_can_be_pasted_into_a_beamer_frame(tmp_path):
    fragment = mdpdsl.formula(example("stay_or_go")).render("latex")
    frame = rf"\begin{{frame}}{{Title}}{fragment}\end{{frame}}"
    head = r"\documentclass{beamer}\showoutput\begin{document}"
    (tmp_path / "a.tex").write_text(rf"{head}{frame}\end{{document}}", "utf-8")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "a.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, errors="replace")
    assert done.returncode == 0, done.stdout[-1000:]
    # The log lists each letter on the page.
    lines = (tmp_path / "a.log").read_text(errors="replace").splitlines()
    assert "Breakpoints" in "".join(line[-1] for line in lines if "\\OT1/" in line)
