"""An answer that rests on the far tail of an unbounded distribution."""

import pytest
from scipy import stats

from mdpdsl import MdpError, evaluate, parse, solve


@pytest.mark.parametrize(
    ("draw", "law", "edge"),
    [
        ("poisson(2)", stats.poisson(2), 24),
        ("poisson(300)", stats.poisson(300), 500),
        ("geometric(0.3)", stats.geom(0.3), 200),
        ("negative_binomial(2.5, 0.5)", stats.nbinom(2.5, 0.5), 90),
    ],
)
def test_a_rare_event_has_its_true_probability(draw, law, edge):
    model = parse(f"discount 0.5\naction a:\n  d ~ {draw}\n  reward d >= {edge}")
    for result in (solve(model), evaluate(model)):
        assert result.start_value == pytest.approx(2 * law.sf(edge - 1), rel=1e-9, abs=0)


def test_a_rare_and_huge_cost_changes_the_best_action():
    text = (
        "horizon 1\naction risk:\n  d ~ poisson(2)\n  cost 1e20 * (d >= 24)\naction pay:\n  cost 9"
    )
    result = solve(parse(text))
    assert result.actions(result.model.states[0]) == ["pay"]


def test_a_rare_event_breaks_a_constraint():
    text = "discount 0.5\naction a:\n  d ~ poisson(2)\n  measure m = d > 30\nconstraint m <= 0"
    with pytest.raises(MdpError, match="no policy meets"):
        solve(parse(text))


def test_a_range_that_has_room_only_for_the_usual_draws_still_solves():
    model = parse("discount 0.5\nvar x in 0..25\naction a:\n  x' ~ poisson(2)\n  reward x'")
    assert solve(model).start_value == pytest.approx(4)
