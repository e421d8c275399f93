"""Past a limit, the refusal says what is too large and where. Large real models stay inside."""

import pytest

import mdpdsl
from mdpdsl.runtime import limits


def parse(text):
    return mdpdsl.parse("discount 0.9\n" + text)


def refusal(text):
    with pytest.raises(mdpdsl.MdpError) as caught:
        parse(text)
    assert caught.value.line
    return caught.value


def doubling(depth):
    lines = [f"def f{n}(v) = f{n - 1}(2 * v) + f{n - 1}(2 * v + 1)" for n in range(1, depth + 1)]
    return "\n".join(["def f0(v) = v", *lines, f"var x in 0..1\naction a: reward f{depth}(x)"])


TOO_LARGE = {
    "nesting": ("a --> a reward " + "abs(" * 200 + "1" + ")" * 200, "nested more than 100"),
    "power": ("a --> a reward 9 ** 9 ** 9", "3,000 digits"),
    "harmonic sum": ("a --> a reward sum(1 / i for i in 1..10**6)", "3,000 digits"),
    "reward": ("a --> a reward 1e101", "beyond 1e+100"),
    "long sum": ("a --> a reward sum(i for i in 1..10**9)", "20,000,000"),
    "doubling functions": (doubling(30), "50,000 operations"),
    "range": ("var x in 0..10**19\naction a: pass", "1e+18 values"),
    "states": ("var x in 0..10**9\naction a: pass", "20,000,000"),
    "combinations": ("var x in 0..10**9\nstates where x < 3\naction a: pass", "200,000,000"),
    "arguments": ("var x in 0..1\naction a(q in 0..10**9): pass", "20,000,000"),
    "draw": ("var x in 0..1\naction a: d ~ poisson(1e12)", "1,000,000 values"),
    "horizon": ("horizon 10**9\na --> a", "1..1000000"),
}


@pytest.mark.parametrize(("text", "words"), TOO_LARGE.values(), ids=TOO_LARGE)
def test_refusal(text, words):
    assert words in refusal(text).message


def test_a_sum_of_rounded_terms_can_be_long():
    model = parse("a --> a reward sum(exp(log(1 / i)) for i in 1..20000)")
    # ln n + γ + 1 / 2n
    assert model.reward.mean[0] == pytest.approx(9.9034875525 + 0.5772156649 + 1 / 40000)


STEPS = {
    "steady": "action a: x' = x + 1",
    "periodic": "action a:\n  y' = (y + 1) % 24\n  x' += y == 23",
    "irregular": "action a:\n  x' = x + 1\n  y' = (y * y + x) % 97",
    "wide": "action a(q in 0..100):\n  d ~ poisson(20)\n  x' = max(0, x + q - d)",
}


def searching(steps, top="10**15", more=""):
    return (
        f"var x in 0..{top}\nvar y in 0..99\nstates reachable\nstart x = 0, y = 0\n{more}\n{steps}"
    )


@pytest.mark.parametrize("steps", STEPS.values(), ids=STEPS)
def test_an_endless_search_names_the_growing_variable(monkeypatch, steps):
    monkeypatch.setattr(limits, "OPEN_ENDED_SEARCH", 4_000_000)
    error = refusal(searching(steps))
    assert "no end" in error.message
    assert error.context.startswith("x keeps growing")
    assert "y keeps" not in error.context


def test_a_search_within_modest_ranges_has_the_larger_limit(monkeypatch):
    monkeypatch.setattr(limits, "OPEN_ENDED_SEARCH", 10_000)
    text = searching(STEPS["irregular"], 300, "terminal when x == 300")
    assert len(parse(text).states) == 301
    monkeypatch.setattr(limits, "SEARCH", 100_000)
    assert "no end" in refusal(text).message


def test_too_many_reachable_states(monkeypatch):
    monkeypatch.setattr(limits, "REACHABLE_STATES", 1000)
    assert "more than 1,000 states" in refusal(searching(STEPS["steady"])).message


@pytest.mark.parametrize(("steps", "top"), [("steady", 120_000), ("periodic", 5000)])
def test_a_deep_search_ends(steps, top):
    assert len(parse(searching(STEPS[steps], more=f"terminal when x == {top}")).states) == 120_001


def test_a_search_finds_what_a_plain_one_does():
    steps = """action a(q in 1..2) when q == 1 or x % 50 == 0:
      x' = x + q
      y' = (y + q) % 7 if x < 900 else 3 * (x % 5)"""
    expected, waiting = set(), [(0, 0)]
    for x, y in waiting:
        if (x, y) not in expected:
            expected.add((x, y))
            for q in () if x >= 2000 else (1, 2) if x % 50 == 0 else (1,):
                waiting.append((x + q, (y + q) % 7 if x < 900 else 3 * (x % 5)))
    model = parse(searching(steps, more="terminal when x >= 2000"))
    assert list(model.states) == [f"x={x},y={y}" for x, y in sorted(expected)]
