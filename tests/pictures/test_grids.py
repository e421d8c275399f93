import pytest

from mdpdsl import MdpError, draw, example, parse
from mdpdsl.pictures.diagrams.grids import CELL, WALL
from mdpdsl.pictures.scene.colormap import as_hex
from mdpdsl.pictures.scene.shapes import Box, Curve, Raster, Text

WAYS = {1j: "↑", 1: "→", -1j: "↓", -1: "←"}


def cells(picture):
    """What a reader sees in each cell: its texts and arrows."""
    seen = {}
    for shape in picture.scene():
        if isinstance(shape, Curve):
            step = shape.tip - shape.points[0]
            place, marks = shape.tip, [WAYS[step / abs(step)]]
        elif isinstance(shape, Text):
            place, marks = shape.centre, [line.text for line in shape.lines]
        else:
            place, marks = shape.centre, ["#"] * (shape.fill == as_hex(WALL))
        seen.setdefault((-place.imag // CELL, place.real // CELL), set()).update(marks)
    return seen


def open_field(side, more=""):
    rows = "\n".join(["G" + "." * (side - 1), *["." * side] * (side - 1)])
    return parse(
        f'discount 0.9\ngrid """\n{rows}\n"""\n{more}\nterminal when cell(pos) == "G"\n'
        "action go(d in directions):\n    pos' = move(pos, d)\n    reward -1"
    )


def test_the_four_by_three_world_is_that_of_russell_and_norvig():
    seen = cells(draw(example("four_by_three"), solution=True))
    assert [[seen[row, column] for column in range(4)] for row in range(3)] == [
        [{"0.812", "→"}, {"0.868", "→"}, {"0.918", "→"}, {"G", "1"}],
        [{"0.762", "↑"}, {"#"}, {"0.66", "↑"}, {"P", "−1"}],
        [{"S", "0.705", "↑"}, {"0.655", "←"}, {"0.611", "←"}, {"0.388", "←"}],
    ]


def test_the_question_gives_nothing_away():
    seen = cells(draw(example("four_by_three")))
    assert [seen[0, 0], seen[0, 3], seen[1, 1], seen[2, 0]] == [
        set(),
        {"G", "1"},
        {"#"},
        {"S", "start"},
    ]


def test_every_optimal_arrow_is_drawn():
    """Sutton and Barto's figure 3.5."""
    seen = cells(draw(example("teleport_grid"), solution=True))
    assert seen[0, 1] == {"A", "24.4", *"↑→↓←"}
    assert seen[4, 4] == {"11.7", *"↑←"}


def test_a_policy_that_never_arrives_is_worth_minus_infinity():
    seen = cells(draw(example("corner_grid"), policy="north"))
    assert (seen[2, 0], seen[2, 1]) == ({"−2", "↑"}, {"−∞", "↑"})


def test_another_variable_gives_a_panel_for_each_value():
    scene = draw(example("key_and_door"), solution=True).scene()
    texts = [line.text for shape in scene if isinstance(shape, Text) for line in shape.lines]
    assert [text for text in texts if text.startswith("key")] == ["key = false", "key = true"]


def test_too_many_panels_are_refused():
    with pytest.raises(MdpError, match="21 copies"):
        draw(open_field(2, "var fuel in 0..20"), kind="grid", solution=True)


def test_a_large_grid_is_one_image_whose_blue_deepens_towards_the_goal(tmp_path):
    picture = draw(open_field(60), tmp_path / "field.png", solution=True)
    (raster,) = [shape for shape in picture.scene() if isinstance(shape, Raster)]
    red = raster.pixels[..., 0]
    assert red.shape == (60, 60) and red[0, 0] < red[0, 9] < red[59, 59]
    assert sum(isinstance(shape, Box) for shape in picture.scene()) < 100
    with pytest.raises(MdpError, match="too large for TikZ"):
        picture.render("tikz")


def test_the_q_of_an_action_with_no_direction_has_its_name():
    model = parse(
        'discount 0.5\ngrid """\n.G\n"""\nterminal when cell(pos) == "G" value 4\n'
        "action go(d in {left, right}):\n    pos' = move(pos, d)\naction rest:\n    reward 1/4"
    )
    scene = draw(model, solution=True, q=True).scene()
    texts = {line.text for shape in scene if isinstance(shape, Text) for line in shape.lines}
    assert texts >= {"1", "2", "rest 1.25"}
