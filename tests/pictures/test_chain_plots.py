"""`.plot()` on a chain: the numbers that reach the axes."""

import pytest

from mdpdsl import chain, parse

TWO = parse("start a\na --> a prob 1/2 | b prob 1/2\nb --> a prob 1/4 | b prob 3/4")
RING = parse("var x in 0..59\nstart x = 0\naction go:\n    x' = (x + 1) % 60")


@pytest.mark.parametrize(("asked", "heights"), [({}, [1 / 3, 2 / 3]), ({"to": "b"}, [2, 0])])
def test_few_states_have_bars(asked, heights, axes):
    bars = chain(TWO, **asked).plot(axes).patches
    assert [bar.get_height() for bar in bars] == pytest.approx(heights)


def test_many_states_have_points(axes):
    assert chain(RING).plot(axes).lines[0].get_ydata() == pytest.approx([1 / 60] * 60)


def test_the_steps_of_many_states_are_a_map(axes):
    (image,) = chain(RING, steps=3, each=True).plot(axes).images
    assert image.get_array().argmax(axis=0).tolist() == [0, 1, 2, 3]
