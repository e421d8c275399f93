"""A Pygments lexer for `.mdp` files. It colours any text, valid or not, and never fails."""

from collections.abc import Iterable

from pygments.lexer import RegexLexer, bygroups, default, include
from pygments.token import (
    Comment,
    Keyword,
    Name,
    Number,
    Operator,
    Punctuation,
    String,
    Text,
    Whitespace,
)

from mdpdsl.language import vocabulary

LETTERS = r"[\w\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0eff]+"
STRING = r'["“”„][^"“”\n]*["“”]'
COORDINATES = r"\([-−\w. \t]+(?:,[-−\w. \t]+)+\)"
LABEL = rf"(?:{LETTERS}|[-−][0-9]+|{STRING}|{COORDINATES})"
DASHES = r"(?:[-−]{2,}|[–—][-–—]*)"
HEAD = rf"(?:{DASHES}>|[-–—]*[→⟶])"
SPACE = r"[^\S\n]*"
BEFORE_OPERAND = rf'(?={SPACE}[\w(."“]|[^\S\n]+[-−]\S)(?!{SPACE}(?:if|else|in|and|or|for)\b)'
CALLED = (*vocabulary.FUNCTIONS, *vocabulary.GRID_FUNCTIONS, *vocabulary.DISTRIBUTIONS)
OPERATOR_WORDS = ("and", "or", "not", "in")
TRUTHS = ("true", "false")


def _any_of(words: Iterable[str]) -> str:
    return rf"(?:{'|'.join(sorted(words))})\b"


class MdpLexer(RegexLexer):  # type: ignore[misc]
    """As in the language, a word is a keyword only where one can stand: `start` may be a state."""

    name = "MDP"
    aliases = ("mdp", "mdpdsl")
    filenames = ("*.mdp",)
    mimetypes = ("text/x-mdp",)

    tokens = {  # noqa: RUF012
        "root": [
            include("blank"),
            (r"\n", Whitespace),
            (rf"{LABEL}(?={SPACE}(?:[-−]{{2}}|[–—→⟶]))", Name.Label, "line"),
            (r"\|", Operator, ("line", "label")),
            (rf"{_any_of(['else', 'otherwise'])}(?={SPACE}:)", Keyword, "line"),
            (
                rf"({LABEL})({SPACE})(:)",
                bygroups(Name.Label, Whitespace, Punctuation),
                ("line", "label"),
            ),
            (
                rf"({_any_of(['action', 'arm', 'def', 'policy'])})({SPACE})({LABEL})",
                bygroups(Keyword.Declaration, Whitespace, Name.Function),
                "line",
            ),
            (
                rf"(states)({SPACE})(where|reachable)\b",
                bygroups(Keyword.Declaration, Whitespace, Keyword),
                "line",
            ),
            (rf"{_any_of(vocabulary.KEYWORDS | {'when'})}", Keyword, "line"),
            (rf"at{SPACE}rate\b", Keyword, "line"),
            (
                rf"{_any_of(vocabulary.DECLARATIONS)}(?!{SPACE}(?:[-+]?=|[~'′’]))",
                Keyword.Declaration,
                "line",
            ),
            default("line"),
        ],
        "blank": [(r"[^\S\n]+", Whitespace), (r"#.*", Comment.Single)],
        "label": [include("blank"), (LABEL, Name.Label, "#pop"), default("#pop")],
        "line": [
            (r"\n", Whitespace, "#pop"),
            (HEAD, Operator, "label"),
            (
                rf"({DASHES})({SPACE})({LABEL})({SPACE})({HEAD})",
                bygroups(Operator, Whitespace, Name.Function, Whitespace, Operator),
                "label",
            ),
            (r"\|", Operator, "label"),
            (
                _any_of(["prob", "rate", "duration", "value", "walls", "when", "where"])
                + BEFORE_OPERAND,
                Keyword,
            ),
            (rf"from{SPACE}bottom{SPACE}left\b", Keyword),
            include("expression"),
        ],
        "expression": [
            include("blank"),
            (r'["“”]{3}[^"“”]*["“”]{3}', String.Heredoc),
            (STRING, String.Double),
            (r"(?:[0-9][0-9_]*(?:\.(?!\.)[0-9_]*)?|\.[0-9][0-9_]*)(?:[eE][-+−]?[0-9]+)?", Number),
            (_any_of(OPERATOR_WORDS), Operator.Word),
            (_any_of(TRUTHS), Keyword.Constant),
            (_any_of(vocabulary.KEYWORDS), Keyword),
            (
                rf"{_any_of(CALLED)}(?={SPACE}\()",
                Name.Builtin,
            ),
            (_any_of(["bool", vocabulary.TIME, *vocabulary.GRID_NAMES]), Name.Builtin),
            (rf"{LETTERS}['′’]", Name.Variable),
            (r"(\])(['′’])", bygroups(Punctuation, Name.Variable)),
            (LETTERS, Name),
            (r"\.\.|[-+−–*/%^×·⋅÷<>=!≤≥≠~]", Operator),
            (r"[()\[\]{},:]", Punctuation),
            (r".", Text),
        ],
    }
