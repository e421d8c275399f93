"""Whatever the text, the outcome is a model or an `MdpError` with a position."""

import re
from collections import defaultdict

from hypothesis import given
from hypothesis import strategies as st
from lark import Lark

import mdpdsl
from mdpdsl.language.parser import Blocks, grammar
from mdpdsl.runtime import resources

MODELS = [
    text
    for path in resources.example_paths().values()
    if "poisson" not in (text := path.read_text("utf-8")) and len(text) < 1500
]
WORDS = sorted({word for text in MODELS for word in re.findall(r"\w+|[^\w\s]+", text)})
WORDS += ["\n", "\n    ", "\t", "'", '"', '"""', "\0", "²", "[]", "{}", "1e999", "0/0", "-1", "1.5"]
SAMPLES = {
    "NAME": ["x", "y", "p", "min", "sum", "uniform", "bernoulli", "normal", "move", "up", "pos"],
    "PRIMED": ["x'", "y'"], "ASSIGNED": ["x", "y"], "LABEL": ["a", "b", "go", "1", '"a b"'],
    "SOURCE": ["a", "b"], "KEY": ["a", "otherwise"], "ARROW": ["--go-->", "-->"],
    "NUMBER": ["0", "1", "2", "0.5"], "STRING": ['"S"'], "PICTURE": ['"""\nS .\n"""'],
    "SIGN": ["+", "-"], "TIMES": ["*", "/", "//", "%"], "POWER": ["**"], "UPDATE": ["+="],
    "COMPARISON": ["<", "<=", "=="], "TRUTH": ["true"], "REWARD": ["reward"],
    "PLAIN_ARROWS": ["a --go--> a"],
}  # fmt: skip
PARSER = Lark(grammar(), parser="lalr", postlex=Blocks())
RULES = defaultdict(list)
for rule in sorted(PARSER.rules, key=lambda rule: len(rule.expansion)):
    RULES[rule.origin.name].append([symbol.name for symbol in rule.expansion])


def heights():
    """The least depth at which each rule can end."""
    found = {}
    while len(found) < len(RULES):
        for name, options in RULES.items():
            ready = [o for o in options if all(s in found or s not in RULES for s in o)]
            if ready and name not in found:
                found[name] = 1 + min(max([0, *(found.get(s, 0) for s in o)]) for o in ready)
    return found


HEIGHTS = heights()


def assert_model_or_located_error(text):
    try:
        model = mdpdsl.parse(text)
        mdpdsl.check(model)
    except mdpdsl.MdpError as error:
        assert error.line and error.column, error
        assert "^" in str(error)
        assert not re.search(r"\b(_NL|_INDENT|LPAR|RPAR|Token|__ANON)", error.message)
    else:
        assert len(model.states) > 0


@st.composite
def sentences(draw, symbol):
    def expand(name, room):
        if name not in RULES:
            yield name
            return
        fitting = [o for o in RULES[name] if all(HEIGHTS.get(s, 0) < room for s in o)]
        short = [o for o in fitting if len(o) == 1] * (
            6 if HEIGHTS[name] <= HEIGHTS["expression"] else 0
        )
        for part in draw(st.sampled_from(short + fitting)):
            yield from expand(part, room - 1)

    text, indent = "", 0
    for name in expand(symbol, HEIGHTS["expression"] + 9):
        if name in ("_NL", "_INDENT", "_DEDENT"):
            indent += (name == "_INDENT") - (name == "_DEDENT")
            text = text.rstrip() + "\n" + "    " * indent
        else:
            plain = PARSER.get_terminal(name).pattern.value.removesuffix(r"\b")
            text += draw(st.sampled_from(SAMPLES.get(name, [plain]))) + " "
    return text


FRAMES = [
    "",
    "discount 0.9\nparam p = 0.5\na --go--> b reward 1\nb --go--> a\n",
    "discount 0.9\nparam p = [1, 2]\nvar x in 0..2\nvar y in {a, b}\naction go:\n    reward x\n",
    'horizon 2\nparam p = 2\ngrid """\nS .\n"""\nvar x in 0..1\nvar y in bool\naction go: pass\n',
]


@given(st.sampled_from(FRAMES), st.lists(sentences("_declaration"), min_size=1, max_size=2))
def test_programs_from_the_grammar(frame, declarations):
    assert_model_or_located_error(frame + "".join(declarations))


@given(st.sampled_from(FRAMES[2:]), sentences("block"))
def test_actions_from_the_grammar(frame, block):
    assert_model_or_located_error(f"{frame}action more: {block}")


@given(st.sampled_from(MODELS), st.data())
def test_mutations_of_the_bundled_models(text, data):
    pieces = re.findall(r"\w+|\s+|.", re.sub(r"(?m)^#.*\n", "", text))
    for _ in range(data.draw(st.integers(1, 3))):
        at = data.draw(st.integers(0, len(pieces) - 1))
        other = data.draw(st.sampled_from(pieces) | st.sampled_from(WORDS))
        pieces[at] = data.draw(st.sampled_from([other, "", f"{pieces[at]} {other}"]))
    assert_model_or_located_error("".join(pieces))
