"""The column compiler agrees with the plain interpreter, on generated programs."""

from collections import defaultdict
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

import mdpdsl
from mdpdsl.language import read_program
from tests.language.interpreter import Fault, Interpreter

NUMBERS = ["0", "1", "2", "3", "0.1", "1/3", "2 ** 61", "2 ** 70", "true"]
FORMS = [
    *["({} + {})", "({} - {})", "({} + {} - {})"] * 2,
    *[
        "({} * {})",
        "(3 * {})",
        "({} / 4)",
        "({} / {})",
        "({} // {})",
        "({} % {})",
        "({} ** 2)",
        "(-{})",
    ],
    *["min({}, {})", "max({}, {}, {})", "abs({})", "floor({})", "ceil({})", "half({})"],
    *["({} < {})", "({} == {})", "({} <= {} < {})", "({} in 0..2)", "(not {})"],
    *["({} and {})", "({} or {})", "({} if {} else {})", "[5, 0.5, 7][{}]"],
    *["sum(i * {} for i in 0..x)", "sum(1 / i for i in -1..y if i != {})"],
]
LAWS = [
    "{{{}: 1/4, {}: 3/4}}", "{{{}: x / 2, {}: 1 - x / 2}}", "{{{}: 0, {}: 1}}", "uniform(0..x)",
    "uniform([{}, {}])", "bernoulli(x / 2)", "binomial(x, 0.3)", "{{k + {}: k / 6 for k in 1..3}}",
]  # fmt: skip


ARRAY_FORMS = [
    *["a[{}]", "a[floor({}) % 2 + 1]", "a[x % 2 + 1]'", "t[floor({}) % 2 + 1]"],
    *["t[2]", "m[x % 2, y % 2]", "{{0: 5, 2: 7, 1: 0}}[{}]"],
    *["sum(t)", "max(t)", "min(a')", "prod(t)", "any(a)", "all(t)", "len(t)", "sum(m)", "held"],
    *["(a == a')", "(t != [0, 1])", "(1 in t)", "round({})", "first(t)", "time"],
    *["sum(t[i] * {} for i in 1..2)", "sum(t[i] for i in 1..x)", "sum(v * v for v in t if {})"],
    *["max(t[i] + j for i in 1..2 for j in 0..x if j != {})", "min({} - i for i in 0..x)"],
    *["any(1 / a[i] > {} for i in 1..2)", "all(1 / (2 - i) > {} for i in 0..x)"],
    *["prod(i + {} for i in 0..x for j in i..1 / (x + y))", "sum([i + {} for i in 0..x])"],
    *["max({{i: t[i] - {} for i in reversed(1..2)}})", "sum([t[i] for i in 1..2 if a[i]])"],
]  # fmt: skip
ARRAY_LAWS = [
    "weights(t)", "weights([1, a[1], x])", "weights({{{}: a[i] + 1 for i in 1..2}})", "coin(x)",
    "[[0.5, 0.5], [0.1, 0.9]][a[1]]", "hypergeometric(x, 2, a[1] + 1)", "uniform(t)",
    "rounded({{{}: 1/3, -1/2: 2/3}}, -1..2)", "bernoulli(1 / x) if x else uniform(3..4)",
    "weights({{i: i for i in 0..x}})",
]  # fmt: skip
ARRAY_STATEMENTS = [
    "a[floor({}) % 2 + 1]' = {} > 0", "a[1]' = a[2]", "a[x]' = 1", "a' = [a[2], {} > 1]", "t = a'",
    "a' = [i % 2 for i in 1..x]", "a' = {{i: t[i] > 0 for i in 1..2}}",
    "t[floor({}) % 2 + 1] += {}",
    "t[1] = {}", "m[x % 2][floor({}) % 2] = {}", "m[0] = [{}, 1]", "t = t if {} else a",
    "t = {{i: i + x for i in 1..2 + 0 * x}}", "a[2]' ~ bernoulli(x / 2)",
    "t ~ multinomial(x, weights({{i: a[i] + i - 1 for i in 1..2}}))",
    "t ~ multinomial(2, {{1: x / 2, 2: 1 - x / 2}})",
]  # fmt: skip
ARRAY_LINES = [
    "horizon 2", "var a[1..2] in 0..1", "def held = x + sum(a) + time", "def first(b) = b[1]",
    "def coin(n) = binomial(n, 1/2) if a[1] else {n: 1}",
]  # fmt: skip


class Writer:
    forms, laws = FORMS, LAWS

    def __init__(self, draw):
        self.draw, self.names, self.draws = draw, ["x", "y", "k0", "x'", "y'"], 0

    def pick(self, items):
        return self.draw(st.sampled_from(items))

    def fill(self, form, depth):
        return form.format(*(self.expression(depth) for _ in range(form.count("{}"))))

    def expression(self, depth=2):
        if depth == 0 or self.pick([True, False, False]):
            return f"({self.pick(self.names[::-1] * 2 + NUMBERS)})"
        return self.fill(self.pick(self.forms), depth - 1)

    def block(self, indent):
        lines = []
        for _ in range(self.pick([4, 5, 6, 2] if indent == 1 else [1, 2])):
            lines += self.statement(indent)
        return ["    " + line for line in lines]

    def statement(self, indent):
        kind = self.pick(["draw", "reward", "next", "local", "if", "draw", "measure", "rare"])
        if kind == "if" and indent < 3:
            heads = self.pick([["if {}:"], ["if {}:", "else:"], ["if {}:", "elif {}:", "else:"]])
            heads, before, after, lines = [self.fill(h, 1) for h in heads], self.names, [], []
            for head in heads:
                self.names = before
                lines += [head, *self.block(indent + 1)]
                after += self.names[len(before) :]
            self.names = before + after[:1]
            return lines
        if kind == "draw" and self.draws < 4:
            self.draws += 1
            name, law = self.pick(["d", "e", "f", "reward"]), self.fill(self.pick(self.laws), 1)
            self.names = [*self.names, name] if name != "reward" else self.names
            return [f"{name} ~ {law}"]
        if kind == "local":
            name, value = self.pick(["u", "v"]), self.expression()
            self.names = [*self.names, name]
            return [f"{name} = {value}"]
        forms = {
            "next": ["x' = floor({}) % 3", "y' = min(max(ceil({}), -(x > 1)), 1)"],
            "measure": ["measure m = {}"],
            "rare": ["end", "pass", "x' += {}"],
        }
        return [self.fill(self.pick(forms.get(kind, ["reward {}"])), 2)]


class ArrayWriter(Writer):
    forms, laws = ARRAY_FORMS * 2 + FORMS, ARRAY_LAWS + LAWS[:2]

    def statement(self, indent):
        kind = self.pick(["element", "other", "for", "element", "other"])
        if kind == "for" and indent == 1:
            self.names = [*self.names, "n"]
            lines = [f"for n in {self.pick(['1..2', 'reversed(0..1)', '1..0'])}:", *self.block(2)]
            self.names = [name for name in self.names if name != "n"]
            return lines
        if kind == "element":
            return [self.fill(self.pick(ARRAY_STATEMENTS), 1)]
        return super().statement(indent)


@st.composite
def programs(draw, arrays=False):
    writer = (ArrayWriter if arrays else Writer)(draw)
    header = writer.pick(["k0 in 0..1)", "k0 in 0..x)", "k0 in y..1) when k0 != x or k0 < 2"])
    lines = ["discount 0.5", "var x in 0..2", "var y in -1..1", "def half(n) = n / 2 + 0 * n"]
    if arrays:
        lines[2:3] = ["var y in 0..1", *ARRAY_LINES]
    lines += [f"action go({header}:", "    measure m = 0"]
    lines += ["    t = a", "    m = [[x, 1], [a[1], 0 * time]]"] * arrays + writer.block(1)
    return "\n".join(lines)


def joint_law(model, choice):
    law, found = model.outcomes, defaultdict(Fraction)
    waiting = [(law.entry[choice], Fraction(1), law.sure_reward[choice])]
    for node, chance, reward in waiting:
        for branch in range(law.start[node], law.start[node + 1]):
            link, both = (
                law.link[branch],
                (chance * law.probability[branch], reward + law.reward[branch]),
            )
            if link < 0:
                waiting.append((~link, *both))
            else:
                found[model.states[link], both[1]] += both[0]
    return dict(found)


@given(programs())
def test_same_model_or_both_refuse(text):
    compare(text)


@given(programs(arrays=True))
def test_the_same_with_arrays_loops_and_time(text):
    compare(text, time=1)


def compare(text, time=0):
    try:
        *_, wanted = (Interpreter(read_program(text, ""), t).choices() for t in range(time + 1))
    except (Fault, ZeroDivisionError):
        with pytest.raises(mdpdsl.MdpError) as caught:
            mdpdsl.parse(text).at_step(time)
        assert caught.value.line
        return
    try:
        rounded = mdpdsl.parse(text).at_step(time)
    except mdpdsl.MdpError as error:
        assert "beyond 1e+100" in error.message or "digits" in error.message, error
        return
    exact = rounded.exact()
    assert len(exact.action_of) == len(wanted)
    for (state, action), (law, measure) in wanted.items():
        choice = exact.choice(exact.states.index(state), action)
        assert joint_law(exact, choice) == law
        assert exact.measures["m"].mean[choice] == measure
        reward = sum(chance * reward for (_, reward), chance in law.items())
        assert exact.reward.mean[choice] == reward
        assert abs(Fraction(rounded.reward.mean[choice]) - reward) <= rounded.reward.error[choice]
        row = rounded.transitions[rounded.row_of[choice]]
        assert {rounded.states[target] for target, _ in row} == {following for following, _ in law}
        for target, chance in row:
            true = sum(
                p for (following, _), p in law.items() if following == rounded.states[target]
            )
            assert abs(Fraction(chance) - true) <= rounded.probability_error * true
