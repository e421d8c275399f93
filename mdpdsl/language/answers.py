"""Run the grammar over a student's answer. It is data, and nothing in it is ever run."""

import re
import unicodedata

from lark import Token, Tree, UnexpectedInput

from mdpdsl.language.parser import limit_nesting, parser_for, tidy
from mdpdsl.runtime.errors import MdpError

MAX_LENGTH = 2000
LATEX_LAYOUT = re.compile(
    r"\\(?:left|right|math[a-z]{2}|text(?:[a-z]{2})?(?=\{)|(?:begin|end)\{aligned\}|[,;! \\])|[$&]"
)
SUBSCRIPT = re.compile(r"_\{(\w+)\}|\{\\_\}|\\_")
STYLED = re.compile("[\U0001d400-\U0001d7ff]")
"""The italic and bold letters that an equation editor gives."""
ABOUT = re.compile(r"^(?:about|approx\.?|approximately|roughly) (?=[-−\d])", re.IGNORECASE)
SMALL_FRACTION = re.compile("[¼-¾⅐-⅞]")
MIXED_NUMBER = re.compile(r"(?<![\w.,/^])(?<![/^] )(\d{1,30}) (\d{1,30})[/⁄](\d{1,30})(?![\d.,^])")
MIXED_OR_PRODUCT = re.compile(
    r"(?:^|[=≈~])[-−+ ]*\d+ ?(?:\(\d+/\d+\)|\\[dt]?frac\{\d+\}\{\d+\}) ?(?=$|[=≈~])"
)


def _plain(match: re.Match[str]) -> str:
    return unicodedata.normalize("NFKC", match[0])


def _as_a_sum(match: re.Match[str]) -> str:
    """7 1/7 is 7 + 1/7, where the fraction is proper."""
    whole, above, below = match.groups()
    return f"({whole}+{above}/{below})" if int(above) < int(below) else match[0]


def parse_answer(text: str) -> Tree[Token]:
    if len(text) > MAX_LENGTH:
        raise MdpError(f"it is longer than {MAX_LENGTH:,} characters")
    text = SMALL_FRACTION.sub(lambda match: f" {_plain(match)}", STYLED.sub(_plain, text))
    text = " ".join(SUBSCRIPT.sub(r"_\1", LATEX_LAYOUT.sub(" ", tidy(text))).split())
    # In a model this begins a comment, which would hide the rest of the answer.
    if "#" in text:
        raise MdpError("# has no meaning here")
    text = ABOUT.sub("", text)
    if MIXED_OR_PRODUCT.search(text):
        raise MdpError("it may be a mixed number or a product")
    try:
        tree = parser_for("answer").parse(MIXED_NUMBER.sub(_as_a_sum, text).lstrip("=≈~"))
    except UnexpectedInput as surprise:
        found = getattr(surprise, "char", None) or getattr(surprise, "token", "")
        if found:
            raise MdpError(f"{found[:20]} is out of place") from None
        is_open = text.count("(") > text.count(")")
        raise MdpError("a bracket is not closed" if is_open else "it ends too soon") from None
    limit_nesting(tree)
    return tree
