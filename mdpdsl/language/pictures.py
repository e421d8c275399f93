"""Cut a grid's picture into cells."""

import re
from fractions import Fraction

from lark import Token

from mdpdsl.language.literals import span_of
from mdpdsl.runtime.errors import MdpError, Span

NUMBER = re.compile(
    r"[-+−–]?(?=\.?[0-9])(?:0|[1-9][0-9]{0,99})?"
    r"(?:/[1-9][0-9]{0,99}|(?:\.[0-9]{1,99})?(?:[eE][-+]?[0-9]{1,2})?)"
)


def cells(picture: Token, walls: str) -> tuple[tuple[str, ...], ...]:
    lines, start = list(re.finditer(r"\S.*", picture[3:-3])), span_of(picture).start + 3
    words = [line[0].split() for line in lines]
    by_word = _has_long_numbers(words)
    rows = tuple(tuple(row if by_word else "".join(row)) for row in words)
    for row, line in zip(rows, lines, strict=True):
        where = Span(start + line.start(), start + line.end())
        for cell in row if by_word else ():
            if not _is_cell(cell):
                hint = "in a grid with numbers, put a space between each two cells"
                raise MdpError(f"{cell} is neither one character nor a number", where, hint=hint)
        if len(row) != len(rows[0]):
            rule = "a number is one cell" if by_word else "spaces are only layout"
            raise MdpError(
                f"this row has {len(row)} cells, but the first has {len(rows[0])}",
                where,
                hint=f"{rule}: write . for an empty place and {walls[:1] or '#'} for a wall",
            )
    if set().union(*rows) <= set(walls):
        raise MdpError("this grid has no places", span_of(picture))
    return rows


def _has_long_numbers(rows: list[list[str]]) -> bool:
    """Whether `10` is one cell here. In a picture such as `0110 1001` it is two."""
    words = {word for row in rows for word in row}
    numbers = [word for word in words if len(word) > 1 and NUMBER.fullmatch(word)]
    if not numbers:
        return False
    are_cells, is_even = all(map(_is_cell, words)), len(set(map(len, rows))) == 1
    if any(len(word) == 1 for word in words):
        return are_cells or is_even
    is_one_block = len(rows[0]) == 1 and len(set(map(len, words))) == 1
    is_signed = any(number[0] in "-+−–" for number in numbers)
    return are_cells and is_even and (is_signed or not is_one_block)


def _is_cell(word: str) -> bool:
    return len(word) == 1 or bool(NUMBER.fullmatch(word))


def number_in(cell: str) -> Fraction:
    """A cell that is not a number counts as 0."""
    return Fraction(re.sub("[−–]", "-", cell) if NUMBER.fullmatch(cell) else 0)
