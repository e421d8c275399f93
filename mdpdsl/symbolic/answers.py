"""The number or the rational function that a student's answer stands for."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from fractions import Fraction
from functools import reduce
from math import inf
from typing import Any, NamedTuple

from lark import Token

from mdpdsl.data.numerals import readings
from mdpdsl.language import literals
from mdpdsl.language.answers import parse_answer
from mdpdsl.runtime import limits
from mdpdsl.runtime.errors import MdpError, Span, listing
from mdpdsl.symbolic.ratios import Exact, Ratio, constant

MAX_DEGREE = 1000
MAX_WORK = 1_000_000
"""For one answer, in products of two machine words."""
WORK_OF_A_STEP = 200
GREEK = {
    letter: unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
    for letter in "αβγδεζηθικλμνξπρστυφχψω"
}
DECIMAL = re.compile(
    r"(?:[-+−–] )*([\d.,]+(?:[eE][-+−]?\d+)?)"
    r"(?: (?:[*×·⋅]|\\times|\\cdot) 10 (?:(?:\^|\*\*) (?:[-+−–] )?\d+|⁻?[⁰¹²³⁴-⁹]+))?"
)
"""The tokens of a number on its own, as −7.1, 7,1 or 7.1 × 10³."""


class Side(NamedTuple):
    value: Exact
    unit: Fraction = Fraction(0)
    """In a decimal, the worth of its last significant digit. Anything else is exact, and has 0."""


class Answer(NamedTuple):
    """In `V(a) = 16/3 ≈ 5.33`, `left` is V(a), and the `signs` are those between the `sides`."""

    left: str
    sides: list[Side]
    signs: list[str]


def spellings(values: Mapping[str, Exact], symbols: Iterable[str]) -> dict[str, Exact]:
    """The names that an answer may use. γ can be typed gamma or g, unless that is another name."""
    known = dict(values)
    for name in [*symbols, *values]:
        for letter, word in GREEK.items():
            if name in (letter, word):
                for spelling in (letter, word, word[0]):
                    known.setdefault(spelling, values[name])
    return known


def read_answer(text: str, names: Mapping[str, Exact], has_decimal_commas: bool) -> Answer:
    """Raises an `MdpError` that says what is unclear."""
    try:
        answer = _Reader(names, has_decimal_commas).answer(*parse_answer(text).children)
        if answer.left and names:
            # In g(1 + g) = g + g², the left side only looks like a name. No name has a sign.
            with suppress(MdpError):
                tree = parse_answer("+" + text.lstrip("=≈~ "))
                return _Reader(names, has_decimal_commas).answer(*tree.children)
        return answer
    except ZeroDivisionError:
        raise MdpError("it divides by zero") from None


def read_numeral(text: str, has_decimal_commas: bool) -> Side | None:
    """A point is always a decimal mark. A comma is one too, unless it may part thousands."""
    # In an account, (5) would be −5, and 5 1/3 might be taken for one number.
    if "(" in text or " " in text or not (found := readings(text)):
        return None
    value, unit = next(iter(found.values()))
    if "," in text and len({each.value for each in found.values()}) > 1:
        if not has_decimal_commas:
            raise MdpError("its comma may be a decimal mark, or may part thousands")
        value, unit = found[","]
    if unit == 1 and "e" not in text.lower():
        # The zeros of 1200 may only hold its place, so it counts as 1.2e3.
        while value % (10 * unit) == 0 and abs(value) >= 100 * unit:
            unit *= 10
    return Side(value, unit)


class _Reader:
    """Works an answer out in exact numbers. Each step is paid for before it is taken."""

    def __init__(self, names: Mapping[str, Exact], has_decimal_commas: bool) -> None:
        self.names, self.has_decimal_commas, self.work = names, has_decimal_commas, 0

    def answer(self, left: Any, *parts: Any) -> Answer:
        name = (left or "").removesuffix("\\approx").rstrip("=≈~ ")
        return Answer(name, list(map(self.side, parts[::2])), list(map(str, parts[1::2])))

    def side(self, node: Any) -> Side:
        value = self.value(node)
        tokens = node.scan_values(lambda each: isinstance(each, Token))
        decimal = DECIMAL.fullmatch(" ".join(tokens))
        if decimal and value and (digits := read_numeral(decimal[1], self.has_decimal_commas)):
            return Side(value, digits.unit * abs(Fraction(constant(value / digits.value))))
        return Side(value)

    def value(self, node: Any) -> Exact:
        if not isinstance(node, Token):
            rule: Callable[..., Exact] = getattr(self, node.data)
            return rule(*node.children)
        if node.type == "WORD":
            return self.product(self.letters(node))
        if "," in node and (numeral := read_numeral(node, self.has_decimal_commas)):
            return numeral.value
        return Fraction(literals.number(node.replace(",", "."), Span(0, 0)).value)

    def letters(self, word: str) -> list[Exact]:
        """A name, or several that are run together, as in αγ."""
        word = word.removeprefix("\\")
        found = re.findall("|".join([*sorted(self.names, key=len, reverse=True), "."]), word)
        if not set(found) <= self.names.keys():
            known = f"; the names are {listing(list(self.names))}" if self.names else ""
            raise MdpError(f"{word[:20]} has no meaning here{known}")
        return [self.names[name] for name in found]

    def infinity(self, sign: str | None) -> Exact:
        return _sign(sign) * inf

    def terms(self, *parts: Any) -> Exact:
        terms: list[Exact] = []
        is_elided = False
        for sign, part in zip([None, *parts[1::2]], parts[::2], strict=True):
            if isinstance(part, Token):
                is_elided = True
                continue
            last = _sign(sign) * self.value(part)
            if is_elided and len(terms) < 2:
                break
            while is_elided and (term := self.onward(terms[-2], terms[-1], last)) != last:
                terms.append(term)
            terms.append(last)
            is_elided = False
        if is_elided:
            raise MdpError("a series needs two terms before its dots, and its last term after them")
        total = terms[0]
        for term in terms[1:]:
            self.pay(total, term)
            total += term
        return total

    def onward(self, before: Exact, term: Exact, last: Exact) -> Exact:
        """The next term of a geometric series."""
        following = self.times(term, self.times(term, 1 / before))
        if _degree(following) > _degree(last):
            raise MdpError("the series is not geometric, or misses its last term")
        return following

    def term(self, *parts: Any) -> Exact:
        value = self.value(parts[0])
        for operator, part in zip(parts[1::2], parts[2::2], strict=True):
            divides = operator in "/÷⁄"
            if divides and sum(not _is(each, "SIGN") for each in part.children) > 1:
                raise MdpError("it is unclear how much stands under the /; it needs brackets")
            value = self.times(value, 1 / self.value(part) if divides else self.value(part))
        return value

    def factors(self, *parts: Any) -> Exact:
        factors = [part for part in parts if not _is(part, "SIGN")]
        if any(_is(part, "NUMBER") or _is(part, "COMMA_NUMBER") for part in factors[1:]):
            raise MdpError("a number follows another factor, with no sign between them")
        signs = [Fraction(_sign(part)) for part in parts if _is(part, "SIGN")]
        return self.product([*signs, *map(self.value, factors)])

    def fraction(self, above: Any, below: Any) -> Exact:
        return self.times(self.value(above), 1 / self.value(below))

    def exponent(self, sign: str | None, factor: Any) -> Exact:
        return _sign(sign) * self.value(factor)

    def raised(self, base: Any, *parts: Any) -> Exact:
        """In αγ², only γ is squared."""
        *others, value = self.letters(base) if _is(base, "WORD") else [self.value(base)]
        if _is(parts[-1], "RAISED"):
            exponent: Exact = Fraction(unicodedata.normalize("NFKC", parts[-1]).replace("−", "-"))
        else:
            exponent = self.value(parts[-1])
        if not isinstance(exponent, Fraction) or exponent % 1 or abs(exponent) > MAX_DEGREE:
            raise MdpError(f"a power must be a whole number, of at most {MAX_DEGREE:,}")
        value = 1 / value if exponent < 0 else value
        power: Exact = Fraction(1)
        for bit in f"{abs(int(exponent)):b}":
            power = self.product([power, power, *[value] * int(bit)])
        return self.product([*others, power])

    def product(self, factors: list[Exact]) -> Exact:
        return reduce(self.times, factors)

    def times(self, one: Exact, other: Exact) -> Exact:
        self.pay(one, other)
        return one * other

    def pay(self, one: Exact, other: Exact) -> None:
        (terms, bits), (other_terms, other_bits) = _size(one), _size(other)
        self.work += WORK_OF_A_STEP + terms * other_terms * (1 + (bits + other_bits) // 64)
        is_high = max(_degree(one), _degree(other)) > MAX_DEGREE
        if is_high or self.work > MAX_WORK or bits + other_bits > limits.NUMBER_BITS:
            raise MdpError("it is too large to work out")


def _is(node: Any, kind: str) -> bool:
    return isinstance(node, Token) and node.type == kind


def _sign(sign: str | None) -> int:
    return 1 if sign in (None, "+") else -1


def _degree(number: Exact) -> int:
    if not isinstance(number, Ratio):
        return 0
    return int(max(number.numerator.total_degree(), number.denominator.total_degree()))


def _size(number: Exact) -> tuple[int, int]:
    """The count of its terms, and the bits of the longest."""
    parts: list[Any] = [number]
    if isinstance(number, Ratio):
        parts = [*number.numerator.coeffs(), *number.denominator.coeffs()]
    return len(parts), max(max(x.numerator.bit_length(), x.denominator.bit_length()) for x in parts)
