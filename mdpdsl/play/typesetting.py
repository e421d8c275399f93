"""A report for the page: formulas as MathML that wraps, and long tables as data for a grid."""

import re
from collections.abc import Iterator, Sequence
from html import escape, unescape
from itertools import groupby

from math_core import LatexError, LatexToMathML

from mdpdsl.model.states import BETWEEN_VARIABLES
from mdpdsl.play.messages import Table
from mdpdsl.report.document import (
    Block,
    Cases,
    Equations,
    Math,
    Paragraph,
    TextTable,
    is_numeric,
    text_of,
    width_of,
)
from mdpdsl.report.notation import flowing
from mdpdsl.report.writers import html
from mdpdsl.report.writers.latex import for_browsers
from mdpdsl.runtime.errors import printable
from mdpdsl.runtime.options import without_flags

LONGEST_PLAIN_TABLE, LONGEST_LEFT_SIDE, LONGEST_FRACTION = 30, 24, 90
WIDEST_TABLE = 50
# The HTML writer puts any text that has a dollar in <code> or <pre>.
INLINE = re.compile(r"<(code|pre)>.*?</\1>|\$(?P<latex>(?:\\.|[^$\\])*)\$", re.DOTALL)
STRETCH = re.compile(r"\\(?:left|right)(?![a-z])")
SIGN = r"(?:[-+=<>]|\\(?:cdot|approx|le|ge)) "
GAP = rf"(?<=[\w)}}]) (?={SIGN})|(?<=\)) (?=(?:\\big)?\()|(?<=,)\\ "
"""Where a line may break: before a sign, between two brackets, or after a comma."""
OPTION = re.compile(r"(?<=,\\ )(?=\\\w+\{[^{}]*\}\\colon)")
"""Where a line had best break: before an action of a maximum."""
TOKEN = re.compile(rf"(?P<gap>{GAP})|\\frac|\\.|[{{}}]")
NUMBER = re.compile(r"-?[\d.]+(/\d+)?")
CONVERTER = LatexToMathML(macros={"colon": r"{:}\;"})


def typeset(blocks: Sequence[Block], variables: Sequence[str]) -> list[str | Table]:
    """The first block is a part by itself, so that a picture can follow it."""
    parts: list[str | Table] = []
    for some in (blocks[:1], blocks[1:]):
        for is_long, run in groupby(some, _is_a_long_table):
            if is_long:
                parts += [_table(each, variables) for each in run if isinstance(each, TextTable)]
            else:
                parts.append("\n".join(map(_block, run)))
    return parts


def _is_a_long_table(block: Block) -> bool:
    if not isinstance(block, TextTable) or block.left_out:
        return False
    return bool(block.headers) and len(block.columns[0]) > LONGEST_PLAIN_TABLE


def _table(table: TextTable, variables: Sequence[str]) -> Table:
    headers, columns, numeric = list[str](), list[Sequence[str]](), list[bool]()
    for header, cells in zip(map(text_of, table.headers), table.columns, strict=True):
        texts = [printable(text_of(cell)) for cell in cells]
        if header == "state" and variables:
            own = list(zip(*(_values_in(label, variables) for label in texts), strict=True))
            headers += variables
            columns += own
            numeric += [bool(NUMBER.fullmatch(column[0])) for column in own]
        else:
            headers.append(printable(header))
            columns.append(texts)
            numeric.append(is_numeric(cells))
    return Table(tuple(zip(headers, numeric, strict=True)), tuple(zip(*columns, strict=True)))


def _values_in(label: str, variables: Sequence[str]) -> list[str]:
    """A state without variables, such as `end`, stands in the first column."""
    pairs = [each.partition("=") for each in BETWEEN_VARIABLES.split(label)]
    if [name for name, _, _ in pairs] == list(variables):
        return [value for _, _, value in pairs]
    return [label, *[""] * (len(variables) - 1)]


def _block(block: Block) -> str:
    match block:
        case Equations(lines) if max(len(left.text) for left, _ in lines) > LONGEST_LEFT_SIDE:
            rows = (f"<div>{_math(left)} {_math(right)}</div>" for left, right in lines)
            return f'<div class="lines">{"".join(rows)}</div>'
        case Equations(lines):
            return _aligned([(_math(left), _math(right)) for left, right in lines])
        case Cases(name, cases):
            # Each case is an equation of its own, since a brace round them could not wrap.
            conditions = (f'<span class="case">if {_math(where)}</span>' for _, where in cases)
            sides = (_math(Math("", f"{{}} = {formula.latex}")) for formula, _ in cases)
            return _aligned(
                [(_math(name), f"{x} {y}") for x, y in zip(sides, conditions, strict=True)]
            )
        case Paragraph(parts):
            block = Paragraph([p if isinstance(p, Math) else without_flags(p) for p in parts])
    text = INLINE.sub(
        lambda m: m[0] if m[1] else _wrapped(unescape(m["latex"])), html.write_block(block)
    )
    if isinstance(block, TextTable):
        more = "<p>The menu Download has the whole table.</p>" * bool(block.left_out)
        return _framed(block, text) + more
    return text


def _framed(table: TextTable, text: str) -> str:
    """A wide table is fitted to the column, with less padding and then smaller type."""
    if (characters := width_of(table.columns, gap=1)) <= WIDEST_TABLE:
        return f'<div class="table">{text}</div>'
    font = f"clamp(0.75rem, {180 / characters:.2f}cqi, 1em)"
    style = f"font-size: {font}; max-width: {0.7 * characters:.0f}em"
    return f'<div class="table wide"><div style="{style}">{text}</div></div>'


def _aligned(rows: Sequence[tuple[str, str]]) -> str:
    cells = (f"<div>{side}</div>" for row in rows for side in row)
    return f'<div class="aligned">{"".join(cells)}</div>'


def _math(math: Math) -> str:
    return _wrapped(for_browsers(math.latex), r"\displaystyle ")


def _wrapped(latex: str, style: str = "") -> str:
    """Browsers do not break MathML, so each term is a formula of its own."""
    latex = STRETCH.sub(r"\\big", flowing(Math("", latex)).latex)
    first, *options = ("<wbr>".join(_terms(part, style)) for part in OPTION.split(latex))
    return first + "".join(f'<span class="option">{option}</span>' for option in options)


def _terms(latex: str, style: str) -> Iterator[str]:
    start = depth = 0
    for token in TOKEN.finditer(latex):
        depth += {"{": 1, "}": -1}.get(token[0], 0)
        if depth or token.start() < start:
            continue
        if token["gap"]:
            yield _mathml(latex[start : token.end()], style, start > 0)
            start = token.end()
        elif token[0] == r"\frac":
            middle = _after_group(latex, token.end())
            if (end := _after_group(latex, middle)) - token.end() > LONGEST_FRACTION:
                yield _mathml(latex[start : token.start()] + "{}", style, start > 0)
                halves = latex[token.end() + 1 : middle - 1], latex[middle + 1 : end - 1]
                above, below = (f"<span>{_wrapped(half)}</span>" for half in halves)
                yield f'<span class="fraction">{above}{below}</span>'
                start = end
    yield _mathml(latex[start:], style, start > 0)


def _after_group(latex: str, start: int) -> int:
    """The place after the brace that closes the one at `start`."""
    depth = 0
    for token in TOKEN.finditer(latex, start):
        if not (depth := depth + {"{": 1, "}": -1}.get(token[0], 0)):
            return token.end()
    return len(latex)


def _mathml(latex: str, style: str, follows: bool) -> str:
    """A sign that `follows` a term is spaced as between two."""
    is_signed = follows and re.match(SIGN, latex)
    try:
        return CONVERTER.convert_with_local_state(
            style + "{}" * bool(is_signed) + latex, displaystyle=False
        )
    except LatexError:
        return f"<code>{escape(latex)}</code>"
