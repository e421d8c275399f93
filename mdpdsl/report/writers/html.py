"""HTML, for notebooks."""

from collections.abc import Iterable, Sequence
from html import escape

from mdpdsl.report.document import (
    HEAD,
    Block,
    Cases,
    Cell,
    Code,
    Equations,
    Heading,
    Math,
    Options,
    Paragraph,
    TextTable,
)
from mdpdsl.report.writers.latex import displayed, for_browsers
from mdpdsl.runtime.errors import printable


def write(document: Sequence[Block], options: Options) -> str:
    return "\n".join(["<div>", *map(write_block, document), "</div>"])


def _cell(cell: Cell) -> str:
    if isinstance(cell, Math):
        return f"${escape(for_browsers(cell.latex))}$"
    text = escape(printable(cell))
    # Notebooks read dollars and backslashes as the bounds of a formula, except in code.
    return f"<code>{text}</code>" if "$" in text or "\\" in text else text


def _row(tag: str, cells: Iterable[Cell]) -> str:
    return f"<tr>{''.join(f'<{tag}>{_cell(cell)}</{tag}>' for cell in cells)}</tr>"


def write_block(block: Block) -> str:
    match block:
        case Heading(text):
            return f"<h4>{_cell(text)}</h4>"
        case Paragraph(parts):
            return f"<p>{''.join(map(_cell, parts))}</p>"
        case Code(lines):
            return "<pre>" + "\n".join(escape(printable(line)) for line in lines) + "</pre>"
        case Equations() | Cases():
            return f"<p>$${escape(for_browsers(displayed(block)))}$$</p>"
        case TextTable(headers, columns, left_out):
            rows = [_row("td", row) for row in zip(*columns, strict=True)]
            if left_out:
                rows.insert(
                    HEAD, f'<tr><td colspan="{len(columns)}">{left_out:,} more rows</td></tr>'
                )
            return "\n".join(
                ["<table>", *([_row("th", headers)] if headers else []), *rows, "</table>"]
            )
