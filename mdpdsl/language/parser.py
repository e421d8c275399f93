"""Run the grammar over a model's text."""

import re
import textwrap
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

from lark import Lark, Token, Tree, UnexpectedInput
from lark.exceptions import VisitError
from lark.lark import PostLex
from platformdirs import user_cache_path

from mdpdsl.language.builder import Builder
from mdpdsl.language.literals import span_of
from mdpdsl.language.syntax import Declaration
from mdpdsl.language.syntax_errors import explain
from mdpdsl.runtime import limits, resources
from mdpdsl.runtime.errors import MdpError, Span

LINE_ENDS = re.compile("\r\n?|[\v\f\x85\u2028\u2029]")
WIDE_AND_NARROW_SPACES = re.compile("[\xa0\u2000-\u200a\u202f\u3000]")
INVISIBLE = re.compile("[\ufeff\u200b\u2060\xad]")


def tidy(text: str) -> str:
    """Remove the differences that a reader cannot see."""
    text = WIDE_AND_NARROW_SPACES.sub(" ", INVISIBLE.sub("", LINE_ENDS.sub("\n", text)))
    # The micro sign is the μ on most keyboards.
    text = unicodedata.normalize("NFC", text).replace("\xb5", "μ")
    if text.lstrip("\n").startswith((" ", "\t")):
        text = textwrap.dedent(text)
    return text + "\n"


class Blocks(PostLex):
    """Turn indentation into tokens, and let a line go on inside brackets.

    Lark's `Indenter` guesses the width of a tab, and its errors have no position.
    """

    always_accept = ("_NL",)

    def process(self, stream: Iterator[Token]) -> Iterator[Token]:
        indents, brackets = [""], 0
        for token in stream:
            if token.type != "_NL":
                brackets += (token in ("(", "[", "{")) - (token in (")", "]", "}"))
                yield token
            elif brackets <= 0:
                yield token
                yield from self.follow(token, indents)

    @staticmethod
    def follow(newline: Token, indents: list[str]) -> Iterator[Token]:
        indent = newline.rpartition("\n")[2]
        if indent != indents[-1] and indent.startswith(indents[-1]):
            indents.append(indent)
            yield Token.new_borrow_pos("_INDENT", indent, newline)
        elif indent not in indents:
            mixed = len(set(indent + indents[-1])) > 1
            end = span_of(newline).end
            raise MdpError(
                "this line's indentation matches no block above it",
                Span(end - len(indent), end),
                hint="it mixes tabs and spaces; use one of them" if mixed else "",
            )
        while indent != indents[-1]:
            indents.pop()
            yield Token.new_borrow_pos("_DEDENT", indent, newline)


def grammar() -> str:
    return (resources.folder("grammar") / "mdp.lark").read_text("utf-8")


@cache
def parser_for(start: str) -> Lark:
    # The tables are a pickle, so they stay in the user's own folder. Lark does without the file
    # where it cannot write it.
    folder = user_cache_path("mdpdsl")
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    tables = str(folder / f"parser-{start}")
    return Lark(
        grammar(),
        parser="lalr",
        start=start,
        postlex=Blocks(),
        propagate_positions=True,
        cache=tables,
    )


def parse_declarations(text: str) -> list[Declaration]:
    try:
        tree = parser_for("start").parse(text)
    except UnexpectedInput as surprise:
        raise explain(surprise, text) from None
    limit_nesting(tree)
    try:
        return Builder().transform(tree)
    except VisitError as wrapped:
        raise wrapped.orig_exc from None


def limit_nesting(tree: Tree[Token]) -> None:
    level = [tree]
    for _ in range(limits.NESTING):
        level = [child for parent in level for child in parent.children if isinstance(child, Tree)]
    if deep := [branch.meta for branch in level if not branch.meta.empty]:
        raise MdpError(
            f"this is nested more than {limits.NESTING} deep",
            Span(deep[0].start_pos, deep[0].end_pos),
            hint="name its parts, or use a table",
        )
