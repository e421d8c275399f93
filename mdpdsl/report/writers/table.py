"""Aligned text, for a terminal."""

from collections.abc import Sequence

from mdpdsl.report.document import (
    HEAD,
    Block,
    Cases,
    Cell,
    Document,
    Equations,
    Figure,
    Heading,
    Options,
    Paragraph,
    Table,
    is_numeric,
    text_of,
)
from mdpdsl.runtime.errors import printable, width


def write(document: Document, options: Options) -> str:
    return "\n\n".join("\n".join(line.rstrip() for line in _lines(block)) for block in document)


def _text(cell: Cell) -> str:
    return printable(text_of(cell))


def _lines(block: Block) -> list[str]:
    match block:
        case Heading(text):
            return [_text(text), "-" * width(_text(text))]
        case Paragraph(parts):
            return ["".join(map(_text, parts))]
        case Equations(lines):
            lefts = _padded([_text(left) for left, _ in lines], to_the_right=True)
            return [f"  {left} {_text(line[1])}" for left, line in zip(lefts, lines, strict=True)]
        case Cases(name, cases):
            formulas = [_text(formula) for formula, _ in cases]
            formulas = formulas if block.is_long else _padded(formulas, to_the_right=False)
            lefts = _padded([_text(name), *[""] * (len(cases) - 1)], to_the_right=True)
            each = zip(lefts, formulas, cases, strict=True)
            return [f"  {left} = {right}   if {_text(where)}" for left, right, (_, where) in each]
        case Table(headers, columns, left_out):
            titles = [[_text(header)] for header in headers] or [[]] * len(columns)
            texts = [
                _padded(title + _on_the_point(column), is_numeric(column) or not headers)
                for title, column in zip(titles, columns, strict=True)
            ]
            rows = ["  ".join(row) for row in zip(*texts, strict=True)]
            return [*rows[: HEAD + 1], *[block.omission] * bool(left_out), *rows[HEAD + 1 :]]


def _on_the_point(column: Sequence[Cell]) -> list[str]:
    """Pad decimals on the right, so that their points line up."""
    if not is_numeric(column):
        return [_text(cell) for cell in column]
    tails = [len(c) - c.find(".") if isinstance(c, Figure) and "." in c else 0 for c in column]
    longest = max(tails)
    return [_text(cell) + " " * (longest - tail) for cell, tail in zip(column, tails, strict=True)]


def _padded(texts: list[str], to_the_right: bool) -> list[str]:
    widths = [width(text) for text in texts]
    widest = max(widths, default=0)
    pairs = zip(texts, widths, strict=True)
    if to_the_right:
        return [" " * (widest - used) + text for text, used in pairs]
    return [text + " " * (widest - used) for text, used in pairs]
