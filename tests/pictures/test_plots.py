"""`.plot()` on solutions and models: the numbers that reach the axes."""

import matplotlib.pyplot as plt
import numpy as np
import pytest

from mdpdsl import MdpError, check, evaluate, example, examples, parse, solve

pytestmark = pytest.mark.filterwarnings("error")
SOLVABLE = [name for name in examples() if name != "ten_armed_testbed"]


@pytest.mark.parametrize("name", SOLVABLE)
def test_every_bundled_solution_plots_on_the_given_axes(name, axes):
    assert solve(example(name)).plot(axes) is axes
    assert axes.has_data() or axes.patches
    assert axes.figure.get_size_inches().tolist() == plt.rcParams["figure.figsize"]


def test_without_axes_it_makes_its_own_and_a_refusal_leaves_none():
    plt.switch_backend("agg")
    axes = example("two_state").plot()
    assert {"s0", "s1", "r = 4"} <= {text.get_text() for text in axes.texts}
    plt.close(axes.figure)
    before = plt.get_fignums()
    with pytest.raises(MdpError, match="too large to read"):
        example("gambler").plot()
    assert plt.get_fignums() == before


def test_a_result_without_a_plot_says_so():
    with pytest.raises(MdpError, match="has no plot"):
        check(example("two_state")).plot()


def test_the_gambler_has_a_curve_and_every_optimal_stake(axes):
    solve(example("gambler")).plot(axes)
    curve = dict(axes.lines[0].get_xydata())
    # Bold play wins p from 50, p² from 25 and p + (1 − p) p from 75.
    assert [curve[25], curve[50], curve[75]] == pytest.approx([0.16, 0.4, 0.64])
    below = axes.figure.axes[1]
    stakes = {tuple(point) for dots in below.collections for point in dots.get_offsets().tolist()}
    assert {stake for capital, stake in stakes if capital == 51} == {0, 1, 49}
    assert (below.get_xlabel(), below.get_ylabel()) == ("capital", "stake")


def test_the_car_rental_map_is_that_of_sutton_and_barto(axes):
    solve(example("car_rental")).plot(axes)
    beside = axes.figure.axes[1]
    moved = beside.images[0].get_array()
    assert (beside.get_xlabel(), beside.get_ylabel()) == ("second", "first")
    assert [moved[20, 0], moved[0, 20], moved[0, 0], moved[20, 20]] == [5, -4, 0, 0]


def test_a_horizon_is_a_map_over_time(axes):
    solve(parse("horizon 3\nvar x in {2, 1}\naction earn:\n    reward x")).plot(axes)
    assert axes.images[0].get_array().tolist() == [[3, 2, 1], [6, 4, 2]]
    assert [tick.get_text() for tick in axes.get_yticklabels()] == ["1", "2"]


def test_named_states_are_bars(axes):
    solve(example("two_state"), exact=True).plot(axes)
    assert [bar.get_width() for bar in axes.patches] == pytest.approx([16 / 3, 20 / 3])
    assert [text.get_text() for text in axes.texts] == ["16/3", "20/3"]


def test_infinite_values_are_marked_and_not_dropped(axes):
    model = parse("""
        discount 1
        var x in 0..3
        terminal when x == 0
        action go:
            x' = 0 if x == 1 else x
            reward -1
    """)
    evaluate(model).plot(axes)
    marks = {line.get_label(): list(line.get_xdata()) for line in axes.lines}
    assert marks["−∞"] == [2, 3]


@pytest.mark.parametrize(
    "variables",
    [
        "var x in 0..0",
        "var x in {sun, rain}",
        "var x in 0..3\nvar y in {sun, rain}",
        "var x in 0..3\nvar y in 0..3\nvar z in 0..3",
        "var x in {0, 0.5, 1e30}",
        "var x in 0..3\nvar y in 0..3\nstates where x <= y\nterminal when x == 3",
    ],
)
@pytest.mark.parametrize("criterion", ["discount 0.5", "horizon 2", "average"])
def test_any_shape_of_state_plots(variables, criterion, axes):
    model = parse(f"{criterion}\n{variables}\naction stay:\n    reward 1\naction quit:\n    end")
    solution = solve(model)
    solution.plot(axes)
    drawn = [line.get_ydata() for line in axes.lines] + [i.get_array() for i in axes.images]
    drawn += [bar.get_width() for bar in axes.patches]
    assert any(np.any(np.isclose(each, solution.values[0])) for each in drawn)


def test_one_step_of_a_horizon_plots_alone(axes):
    solve(parse("horizon 3\nvar x in 1..2\naction earn:\n    reward x")).steps[1].plot(axes)
    assert axes.lines[0].get_xydata().tolist() == [[1, 2], [2, 4]]
    assert axes.get_title() == "horizon 3, one decision"
