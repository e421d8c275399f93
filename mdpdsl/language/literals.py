"""What single tokens mean: numbers, labels and runs of plain arrows."""

import re
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache

from lark import Token

from mdpdsl.language.syntax import Arrow, Literal, Name, Outcome, Reward
from mdpdsl.model.arithmetic import as_written
from mdpdsl.runtime import limits
from mdpdsl.runtime.errors import MdpError, Span

QUOTES = '"“”„'
MAX_DIGITS = limits.NUMBER_BITS * 3 // 10
ARROW_PARTS = re.compile(r"[-−–—]*\s*(.*?)\s*[-−–—]*[>→⟶]")
MAYBE_NEGATIVE = re.compile(r"((?:[-−]{2,}|[–—][-–—]*)[-−])([0-9]+)\s*([-−–—]*)[>→⟶]")


def span_of(token: Token) -> Span:
    return Span(token.start_pos or 0, token.end_pos or 0)


def number(text: str, span: Span) -> Literal:
    value = _value(text)
    if value is None:
        raise MdpError(f"this number has more than {MAX_DIGITS:,} digits", span)
    return Literal(value, span)


@lru_cache(maxsize=4096)
def _value(text: str) -> int | Fraction | None:
    text = text.replace("−", "-").lower()
    if len(text) > MAX_DIGITS or abs(int(text.partition("e")[2] or 0)) + len(text) > MAX_DIGITS:
        return None
    numerator, denominator = (Fraction(text) if "/" in text else Decimal(text)).as_integer_ratio()
    return numerator if denominator == 1 else Fraction(numerator, denominator)


def label(text: str, span: Span) -> Name:
    if text[0] not in QUOTES:
        text = "".join(text.split()) if text[0] == "(" else text
        return Name(text.replace("−", "-"), span)
    if not text[1:-1].strip():
        raise MdpError("a state or an action needs a name, and this one is empty", span)
    return Name(text[1:-1], span)


@lru_cache(maxsize=4096)
def _action_text(arrow: str) -> str:
    parts = ARROW_PARTS.fullmatch(arrow)
    return parts[1] if parts and parts[1] else "step"


def action_of(arrow: str, span: Span) -> str:
    if (signed := MAYBE_NEGATIVE.fullmatch(arrow)) and signed[1] != signed[3]:
        digits = signed[2]
        raise MdpError(
            f"this action could be {digits} or -{digits}",
            span,
            hint=f'write --"-{digits}"--> for the negative number, or else --{digits}-->',
        )
    return label(_action_text(arrow), span).text


def percent_hint(percent: int | Fraction) -> str:
    return f"write {as_written(percent)}% as {as_written(Fraction(percent, 100))}"


def plain_arrows(token: Token) -> list[Arrow]:
    """Split a PLAIN_ARROWS token, whose shape the grammar has checked, at its spaces."""
    arrows: list[Arrow] = []
    start = span_of(token).start
    for line in token.split("\n"):
        span = Span(start, start + len(line))
        start = span.end + 1
        words = line.partition("#")[0].split()
        if words and words[0] == "|":
            outcomes = arrows[-1].outcomes + _plain_outcomes(words, 1, span)
            arrows[-1] = arrows[-1]._replace(outcomes=outcomes)
        elif words:
            source, action = Name(words[0].strip('"'), span), action_of(words[1], span)
            arrows.append(Arrow(source, action, _plain_outcomes(words, 2, span), span))
    return arrows


def _plain_outcomes(words: list[str], at: int, span: Span) -> tuple[Outcome, ...]:
    outcomes = []
    while at < len(words):
        target, probability, reward = Name(words[at].strip('"'), span), None, None
        at += 1
        while at < len(words) and words[at] != "|":
            if words[at] == "prob":
                probability = number(words[at + 1], span)
            else:
                reward = Reward(words[at], number(words[at + 1], span), span)
            at += 2
        at += 1
        outcomes.append(Outcome(target, probability, reward, (), span))
    return tuple(outcomes)
