"""What graphs say, read back from their DOT by Graphviz, and how they are laid out."""

import random
from itertools import combinations

import pygraphviz
import pytest

import mdpdsl
from mdpdsl import MdpError, draw, example, parse
from mdpdsl.pictures.scene.shapes import Curve, Oval, Text


def read(picture):
    """{(state, action): {(next state, label)}}, the bold actions, and the states."""
    graph = pygraphviz.AGraph(string=picture.render("dot"))

    def lines(item):
        return (item.attr["label"] or "").replace("\\n", "; ")

    def name(node):
        return lines(node).partition(";")[0]

    choices, bold = {}, set()
    for dot in (node for node in graph if node.attr["shape"] == "point"):
        (decision,) = graph.in_edges(dot)
        key = name(decision[0]), lines(decision)
        choices[key] = {(name(edge[1]), lines(edge)) for edge in graph.out_edges(dot)}
        bold |= {key} if float(decision.attr["penwidth"]) > 1 else set()
    return choices, bold, {lines(node) for node in graph if "circle" in node.attr["shape"]}


def test_each_outcome_has_its_own_probability_and_reward():
    choices, bold, states = read(draw(example("recycling_robot")))
    assert choices == {
        ("high", "search; r = 2"): {("high", "0.8"), ("low", "0.2")},
        ("high", "wait"): {("high", "r = 1")},
        ("low", "search"): {("low", "0.6; r = 2"), ("high", "0.4; r = −3")},
        ("low", "wait"): {("low", "r = 1")},
        ("low", "recharge"): {("high", "")},
    }
    assert (bold, states) == (set(), {"high", "low"})


def test_a_solution_adds_values_and_marks_the_optimal_actions():
    # V(high) = 2 + 0.9 (0.8 + 0.2 × 0.9) V(high), and V(low) = 0.9 V(high).
    choices, bold, states = read(draw(example("recycling_robot"), solution=True, exact=True))
    assert bold == {("high", "search; r = 2"), ("low", "recharge")}
    assert states == {"high; V = 1000/59", "low; V = 900/59"}
    assert ("high", "4/5") in choices["high", "search; r = 2"]


def test_every_tied_action_is_marked():
    model = parse("discount 0.5\ns --a--> s reward 1\ns --b--> s reward 1\ns --c--> s")
    assert read(draw(mdpdsl.solve(model)))[1] == {("s", "a"), ("s", "b")}


def test_a_policy_shows_its_probabilities():
    _, bold, _ = read(draw(example("recycling_robot"), policy="careful"))
    assert bold == {
        ("high", "search; r = 2"),
        ("low", "wait; π = 0.25"),
        ("low", "recharge; π = 0.75"),
    }


def test_a_constrained_optimum_shows_its_mix():
    # Wear is 2 π / (1 − 0.9), which may be 5.
    model = parse("""
        discount 0.9
        s --fast--> s  reward 3  measure wear = 2
        s --slow--> s  reward 1
        constraint wear <= 5
    """)
    picture = draw(model, solution=True)
    assert read(picture)[1] == {("s", "fast; π = 0.25; wear = 2"), ("s", "slow; π = 0.75")}
    assert "subject to wear ≤ 5" in picture.graph.caption


def test_symbols_on_request():
    picture = draw(example("recycling_robot"), symbols="alpha,gamma", solution=True)
    assert read(picture)[0]["high", "search; r = 2"] == {("high", "α"), ("low", "1 − α")}
    assert {"discount γ", "solved at γ = 0.9, α = 0.8"} <= set(picture.graph.caption)
    assert r"\alpha" in picture.render("tikz")


def test_a_parameter_without_a_value_is_a_symbol():
    text = """
        param p
        param k
        discount 0.5
        terminal b
        a --go--> a prob p reward k | b prob 1 - p reward 0
    """
    assert read(draw(parse(text)))[0]["a", "go"] == {("a", "p; r = k"), ("b", "1 − p")}
    assert ("a", "p; r = 3") in read(draw(parse(text, {"k": 3})))[0]["a", "go"]
    with pytest.raises(MdpError, match="has no value"):
        draw(parse(text), solution=True)


def test_several_draws_are_multiplied_out():
    model = parse("""
        discount 0.5
        var x in 0..1
        action toss:
            first ~ bernoulli(1/3)
            second ~ bernoulli(1/2)
            x' = first * second
            cost first + second
    """)
    assert read(draw(model))[0]["0", "toss"] == {
        ("0", "1/3"),
        ("0", "1/2; c = 1"),
        ("1", "1/6; c = 2"),
    }


@pytest.mark.parametrize(
    ("body", "label"),
    [("reward ~ normal(3, 1)", "E[r] = 3"), ("n ~ poisson(2.5)\n    reward n", "E[r] = 2.5")],
)
def test_a_reward_with_many_values_is_shown_as_a_mean(body, label):
    model = parse(f"discount 0.5\nvar x in 0..0\naction go:\n    {body}")
    assert read(draw(model))[0] == {("0", "go"): {("0", label)}}


def test_a_chain_has_no_dots():
    graph = draw(example("weather")).graph
    arrows = {(e.tail, e.head): [line.text for line in e.lines] for e in graph.edges}
    assert arrows["s1", "s0"] == ["0.4"]
    assert [node.kind for node in graph.nodes] == ["state", "state", "entry"]


def test_a_backup_adds_up():
    picture = draw(example("mini_chain"), state="s1", solution=True)
    assert read(picture)[0] == {
        ("s1", "right"): {("s2", "r = 1")},
        ("s1", "left"): {("s0", "r = −1")},
    }
    worths = [node.lines[0].text for node in picture.graph.nodes if node.kind == "action"]
    assert worths == ["Q = 10", "Q = 8"]


@pytest.mark.parametrize(("steps", "now", "then"), [(1, 8, 7), (3, 10, 9)])
def test_under_a_horizon_a_backup_reads_the_next_step(steps, now, then):
    model = parse(f"horizon {steps}\ns --go--> s reward 1\nfinal s value 7")
    assert read(draw(model, state="s", solution=True))[2] == {f"s; V = {now}", f"s; V = {then}"}


def test_under_average_states_show_their_bias():
    picture = draw(example("two_state", average=True), solution=True)
    assert read(picture)[2] == {"s0; h = −0.5", "s1; h = 0.5"}
    assert "gain 3" in picture.graph.caption


def test_a_backup_can_keep_some_actions():
    choices, _, _ = read(draw(example("gambler"), state="capital=50", actions=["stake(50)"]))
    assert choices == {("50", "stake(50)"): {("0", "0.6"), ("100", "0.4")}}


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("car_rental", {}, "too large to read.*\n.*solution=True"),
        ("gambler", {"format": "dot"}, "too large to read"),
        ("gambler", {"state": "capital=50"}, "too many to read.*\n.*actions="),
        ("gambler", {"state": "capital=0"}, "is terminal"),
        ("gambler", {"solution": True, "kind": "values", "format": "tex"}, "not written as TikZ"),
        ("four_by_three", {"kind": "grid", "format": "dot"}, "only graphs"),
        ("two_state", {"state": "s9"}, "no state s9"),
        ("two_state", {"kind": "backup"}, "needs a state"),
        ("two_state", {"kind": "grid"}, "has no grid"),
        ("two_state", {"kind": "grph"}, "did you mean graph"),
        ("two_state", {"symbols": "q"}, "no parameter q"),
        ("ten_armed_testbed", {}, "differ from run to run"),
    ],
)
def test_refusals(name, options, words):
    with pytest.raises(MdpError, match=words):
        draw(example(name), **options)


def random_model(seed):
    rng = random.Random(seed)
    states = range(rng.randint(1, 7))
    lines = ["discount 0.9", "start s0"]
    for state in states:
        for action in ["go", "wait"][: rng.randint(1, 2)]:
            targets = rng.sample(states, min(len(states), rng.randint(1, 2)))
            ends = (f"s{t} prob 1/{len(targets)} reward {rng.randint(-1, 2)}" for t in targets)
            lines.append(f"s{state} --{action}--> {' | '.join(ends)}")
    return parse("\n".join(lines))


@pytest.mark.parametrize("seed", range(12))
def test_arrows_join_their_nodes_and_no_label_hides_another(seed):
    picture = draw(random_model(seed))
    scene = picture.scene()
    ovals = [shape for shape in scene if isinstance(shape, Oval)]
    curves = [shape for shape in scene if isinstance(shape, Curve)]
    nodes = [node.name for node in picture.graph.nodes if node.kind != "entry"]

    def node_at(point):
        pairs = zip(nodes, ovals, strict=True)
        return next((n for n, o in pairs if abs(point - o.centre) < o.size.real / 2 + 3), "start0")

    joined = [
        (node_at(c.points[0]), node_at(c.points[-1] if c.tip is None else c.tip)) for c in curves
    ]
    assert sorted(joined) == sorted((edge.tail, edge.head) for edge in picture.graph.edges)
    texts = [shape for shape in scene if isinstance(shape, Text) and shape.backed]
    for first, second in combinations(texts, 2):
        apart, reach = first.centre - second.centre, (first.size + second.size) / 2
        assert abs(apart.real) >= reach.real or abs(apart.imag) >= reach.imag
