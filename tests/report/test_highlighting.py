import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pygments.lexers import get_lexer_by_name, get_lexer_for_filename
from pygments.token import Comment, Error, Keyword, Name, Number, Operator, String, Text

from mdpdsl.report.highlighting import MdpLexer
from mdpdsl.runtime import resources


def tokens(text):
    return [(kind, word) for kind, word in MdpLexer().get_tokens(text) if word.strip()]


def test_pygments_finds_it():
    assert isinstance(get_lexer_by_name("mdp"), MdpLexer)
    assert isinstance(get_lexer_for_filename("robot.mdp"), MdpLexer)


@pytest.mark.parametrize("name", resources.example_paths())
def test_every_character_of_a_bundled_model_is_understood(name):
    text = resources.example_path(name).read_text(encoding="utf-8")
    assert [word for kind, word in tokens(text) if kind in (Error, Text)] == []


def test_no_word_is_reserved_in_an_arrow():
    assert tokens("start --end--> terminal prob 0.5 | reward reward 1  # why") == [
        (Name.Label, "start"),
        (Operator, "--"),
        (Name.Function, "end"),
        (Operator, "-->"),
        (Name.Label, "terminal"),
        (Keyword, "prob"),
        (Number, "0.5"),
        (Operator, "|"),
        (Name.Label, "reward"),
        (Keyword, "reward"),
        (Number, "1"),
        (Comment.Single, "# why"),
    ]


@pytest.mark.parametrize(
    ("text", "word", "kind"),
    [
        ("var x in 0..5", "..", Operator),
        ("var x in 0..5", "0", Number),
        ("terminal goal value -1", "value", Keyword),
        ("    y = value + 1", "value", Name),
        ("    value = 3", "value", Name),
        ("    start = 3", "start", Name),
        ("    costs = 3", "costs", Name),
        ("    x′ ~ poisson(4)", "x′", Name.Variable),
        ("    x' ~ poisson(4)", "poisson", Name.Builtin),
        ("    else:", "else", Keyword),
        ("    when x < 5: order(2)", "when", Keyword),
        ("    low: recharge prob 3/4", "low", Name.Label),
        ("action order(q in 0..3) when q < 2:", "order", Name.Function),
        ('"a # b" --go--> c', '"a # b"', Name.Label),
        ("α –go→ β", "β", Name.Label),
        ('grid """\n . # G\n"""', '"""\n . # G\n"""', String.Heredoc),
    ],
)
def test_a_word_is_read_by_its_place(text, word, kind):
    assert (kind, word) in tokens(text)


@settings(derandomize=True, database=None, deadline=None)
@given(st.text("ab1 \n\t\"#|:->→='.é$"))
def test_any_text_comes_through_whole(text):
    pieces = list(MdpLexer().get_tokens_unprocessed(text))
    assert "".join(word for _, _, word in pieces) == text
    assert Error not in [kind for _, kind, _ in pieces]


def test_the_prime_of_an_element_and_the_time():
    tokens = list(MdpLexer().get_tokens("action a:\n    for i in 1..2: x[i]' ~ geometric(time)"))
    kinds = {text: str(kind) for kind, text in tokens}
    assert (kinds["'"], kinds["for"]) == ("Token.Name.Variable", "Token.Keyword")
    assert kinds["geometric"] == kinds["time"] == "Token.Name.Builtin"


def test_the_numbering_of_a_grid_is_a_keyword():
    assert tokens('grid """.G""" from bottom left')[-1] == (Keyword, "from bottom left")
