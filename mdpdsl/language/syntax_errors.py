"""Say what the parser stumbled on, in the modeller's words."""

import re
import unicodedata
from fractions import Fraction

from lark import UnexpectedInput, UnexpectedToken

from mdpdsl.language.literals import percent_hint
from mdpdsl.language.vocabulary import DECLARATIONS, DISCOUNT_NAMES, NAMING_A_DISTRIBUTION
from mdpdsl.runtime.errors import MdpError, Span, did_you_mean

# A pattern for the faulty line, where ‸ marks the fault, and the hint that it earns.
SLIPS = [
    (r"^(discount|values|states|actions) *‸: *\w", "write `\\1` without a colon; files in "
        "Cassandra's format, with T: and R: lines, are another language"),
    (r"(\d+)‸,(\d+)(?! *[\d,)\]}])", "write decimals with a point: \\1.\\2"),
    (r"^\s+(reward|cost) *‸[-+]?=", "write `\\1 AMOUNT` without =; it adds to this step's \\1"),
    (r"(>|→|\|).*\s‸?(rate|duration) *‸?([=:])", "leave out the `\\3`: write `\\2 VALUE`"),
    (r"^\s+(rate|at)\b *‸[^=~]*:", "an event reads `at rate 3:`, with its statements under it"),
    (r"\b(prob|reward|cost|value|discount|horizon) *‸([=:])",
        "leave out the `\\2`: write `\\1 VALUE`"),
    (r"^(reward|cost)\b[^=]*‸[^=]*$", "a \\1 inside an action is indented under it; with arrows, "
        "write `\\1 STATE = AMOUNT`"),
    (r"^‸(\w+['′’] *[-+]?=|\w+['′’]? *~|(if|measure|end)\b)", "indent this line under its action"),
    (r"^terminal\b.*‸(reward|cost)\b", "write `value` in place of `\\1`: a terminal state has a "
        "value"),
    (r"^terminal +(?!when\b)\w+ *‸[=!<>≤≥≠(]", "a condition follows `when`: "
        "`terminal when x == 6`"),
    (r"^(terminal|states|final) +(?!when\b|where\b)(\w+) +‸(?!value)(\w+) *$",
        "put commas between the states: `\\1 \\2, \\3`"),
    (r"^‸actions\b", "actions are not listed: each is named in its arrow, or has a block "
        "`action NAME:`"),
    (r"^\s+return\b.*‸", "there is no `return`: write `reward AMOUNT` to pay, `x' = VALUE` to "
        "move, or `end` to stop"),
    (r"^\s+(reward|cost) +(.+?) +if\b(?!.*\belse\b)[^:]*‸ *(#.*)?$",
        "say what it is otherwise: `\\1 \\2 if ... else 0`"),
    (r"(>|→|\||^start\b).*\s‸(p|P|pr|probability) *[=:]? *([\d./]+|(?<=\W)\w+)",
        "write `prob \\3`"),
    (r"(?<![\w\])])\( *([^(),]+?) *‸, *([^(),]+?) *\)", "a place in a grid is `place(\\1, \\2)`; "
        "a table is `[\\1, \\2]`"),
    (r"\| *‸ *(#.*)?$", "to go on to another line, put the | at the start of that line"),
    (r"^constraint +\w+ *‸", "a constraint bounds one measure, as in `constraint lost <= 0.5 * "
        "mean`; do other arithmetic in the bound or in the `measure` line"),
    (r"^param +(\w+) *‸~", f"{NAMING_A_DISTRIBUTION}; for a number that is uncertain, "
        "give its value first, as in `param \\1 = 0.2 ~ beta(20, 80)`"),
    (r"^def\b.*‸~", NAMING_A_DISTRIBUTION),
    (r"^start\b.*?(\w+) *‸?\[[^=]*\] *[=~]",
        "give the whole array, as in `\\1 = [2, 0, 0]` or `\\1 = 0`"),
    (r"(\w+)\[[^\]:]*‸:", "there are no slices: write [\\1[i] for i in 1..3]"),
    (rf"^‸(?:{'|'.join(DISCOUNT_NAMES)})(?: *[=:] *| +(?=[\d.]))([^#]*[^#\s])",
        "write `discount \\1`"),
    (r"^\s+‸(\w+ *(?:[=!<>]=|[<>≤≥≠]|in\b)[^:]*):", "a condition follows `when`: `when \\1:`"),
    (r"^‸?(\w+) *‸?= *(.+)", "to name a number, write `param \\1 = \\2`"),
    (r"^\s*‸?while\b", "there is no `while`: write `for i in 1..n:` with an `if` inside"),
    (r"^‸?for\b", "a `for` block goes inside an action; elsewhere write [... for i in 1..n]"),
    (r"^\s+for\b[^:]*\bif\b[^:]*‸:", "put the `if` inside the block, on a line of its own"),
    (r"\belse ‸if\b", "write elif"),
    (r"^\s+‸(elif|else)\b", "`\\1` must line up with its `if`"),
    (r"\b(if|elif|when|where)\b[^:]*‸=[^=]", "compare with =="),
    (r"‸(&&?)", "write `and`"),
    (r"\|‸\||‸\|\|", "write `or`"),
    (r"‸!(?!=)", "write `not`"),
    (r"‸['‘’][^'‘’]*['‘’]", 'strings take double quotes: "..."'),
    (r'‸["“][^"”]*$', "this quote is never closed"),
    (r"^\s*‸(//|%|/\*)", "a comment starts with #"),
    (r"\.\..*‸(step|by)\b", "for numbers in between, use linspace(FIRST, LAST, HOW_MANY)"),
    (r"^\s*at +rate\b.*‸when\b", "put the `at rate` block inside an `if`"),
    (r"‸;", "write one statement on each line"),
    (r"^\s*(action|policy|if|elif|else|for|at)\b[^:]*‸\s*(#.*)?$", "end this line with a colon"),
    (r"^var +(\w+) *‸", "a variable reads `var \\1 in 0..10` or `var \\1 in {sun, rain}`"),
    (r"\.\.‸\.|\.\.\.|…", "a range has two dots: 0..10"),
    (r"(?<![\w.])(\d[\d.]*)‸([^\W\d]\w*)", "to multiply, write \\1 * \\2"),
    (r"(>|→|\|) *[^\s|]+ +‸(\d[\d./]*)", "say what the number is: `prob \\2` or `reward \\2`"),
    (r"(>|→).*‸,", "join outcomes with |, and put no comma between prob and reward"),
    (r"^‸?(\w+) +‸?(\w+) *(--|–|—|→)", 'put a name with spaces in quotes: "\\1 \\2"'),
    (r"^‸?(\w+)-(\w+) *(--|–|—|→)", 'put a name with a hyphen in quotes: "\\1-\\2"'),
    (r"^[^>]*‸[^>]*(->|=>|--)|^[^>]*--\w*‸", "an arrow reads `state --action--> next`, with two "
        "dashes on each side; put a name with spaces or signs in quotes"),
]  # fmt: skip

# What to call the tokens that could have come next, most telling first.
WANTED = {
    "_INDENT": "an indented block",
    "NUMBER": "a value",
    "KEY": "a state, `when` or `otherwise`",
    "PASS": "a statement",
    "LABEL": "the name of a state or an action",
    "NAME": "a name",
    "PICTURE": 'a picture between """ and """',
    "_ELSE": "`else`",
    "COLON": "`:`",
    "RPAR": "`)`",
    "RSQB": "`]`",
    "RBRACE": "`}`",
    "EQUAL": "`=`",
    "TILDE": "`~`",
    "LPAR": "`(`",
    "_NL": "the end of the line",
    "_VALUE": "`value`",
    "_IN": "`in`",
    "COMPARISON": "`<=` or `>=`",
}
BRACKETS = {"RPAR": ("(", ")"), "RSQB": ("[", "]"), "RBRACE": ("{", "}")}
PERCENT = re.compile(
    r"(?<![\w.])([0-9]*\.?[0-9]+) *%\s*(?:‸|(?:reward|cost|prob|measure|value|if|else|for)\b[^%]*‸)"
)
WORD = re.compile(r"[\w.]+|\S")


def explain(surprise: UnexpectedInput, text: str) -> MdpError:
    wanted = set(surprise.interactive_parser.accepts())  # type: ignore[no-untyped-call]
    token = surprise.token if isinstance(surprise, UnexpectedToken) else None
    at = surprise.pos_in_stream or 0
    if token is not None and token.type == "_INDENT":
        end = token.end_pos or 0
        hint = "only the lines under an action, a policy or an `if` are indented"
        if re.match(r"\S+ +(prob|rate|duration|reward|cost)\b(?! *=)", text[end : end + 200]):
            hint = "a further outcome of an arrow starts with |"
        return MdpError("this line is indented, but opens no block", Span(end, end + 1), hint=hint)
    if token is not None and token.type == "$END":
        at = len(text.rstrip())
    if unclosed := _unclosed_bracket(text, at, wanted):
        return unclosed
    found = WORD.match(text, at)
    span = Span(at, found.end() if found else at + 1)
    if "_INDENT" in wanted:
        hint = "indent the lines under it, or write `pass` for an action that does nothing"
        colon = max(0, text.rfind(":", 0, at + 1))
        return MdpError("a block must follow the colon", Span(colon, colon + 1), hint=hint)
    if found and "SOURCE" in wanted:
        message = f"a line cannot start with {_quoted(found[0])}, unless an arrow follows"
    elif "ARROW" in wanted:
        message = "this arrow cannot be read"
    else:
        expected = next((words for name, words in WANTED.items() if name in wanted), "more")
        instead = f"found {_quoted(found[0])}" if found else "the line ends"
        message = f"expected {expected}, but {instead}"
    return MdpError(message, span, hint=_hint(text, span, wanted))


def _quoted(word: str) -> str:
    if len(word) == 1 and not word.isascii() and not word.isalnum():
        return f"`{word}` ({unicodedata.name(word, 'a control character').lower()})"
    return f"`{word[:40]}`"


def _unclosed_bracket(text: str, at: int, wanted: set[str]) -> MdpError | None:
    """Blame the opening bracket where the parser ran on past the end of its line."""
    starts_a_line = not text[text.rfind("\n", 0, at) + 1 : at].strip()
    if not starts_a_line and text[at:].strip():
        return None
    for opening, closing in (pair for name, pair in BRACKETS.items() if name in wanted):
        depth = 0
        for position in reversed(range(at)):
            depth += (text[position] == opening) - (text[position] == closing)
            if depth > 0 and text.count(opening, position) > text.count(closing, position):
                return MdpError(f"this {opening} is never closed", Span(position, position + 1))
            if depth > 0:
                break
    return None


def _hint(text: str, span: Span, wanted: set[str]) -> str:
    before = text[text.rfind("\n", 0, span.start) + 1 : span.start][-200:]
    line = f"{before}‸{text[span.start : span.start + 200].partition(chr(10))[0]}"
    if percent := PERCENT.search(line):
        return percent_hint(Fraction(percent[1]))
    for pattern, hint in SLIPS:
        if slip := re.search(pattern, line):
            return slip.expand(hint)
    word = text[span.start : span.end]
    if "KEY" in wanted:
        return "a policy's line reads `STATE: ACTION`, `when COND: ACTION` or `otherwise: ACTION`"
    if "SOURCE" in wanted:
        return did_you_mean(word, DECLARATIONS, f"a line starts with {', '.join(DECLARATIONS)}")
    if "TILDE" in wanted and before.split():
        statements = ["reward", "cost", "measure", "duration", "elif", "end"]
        return did_you_mean(before.split()[-1], statements)
    keywords = [name.strip("_").lower() for name in wanted if name.startswith("_")]
    if "REWARD" in wanted:
        keywords += ["reward", "cost"]
    label = re.search(r"[>→|] *(\w+ *-?)$", before) if "_PROB" in wanted else None
    quote = "put a name with spaces or signs in quotes" if label else ""
    return did_you_mean(word, keywords, quote)
