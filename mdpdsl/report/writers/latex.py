"""LaTeX that pdflatex compiles: a fragment to paste, or with `standalone` a whole document."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence

from mdpdsl.report.document import (
    Block,
    Cases,
    Cell,
    Code,
    Equations,
    Figure,
    Heading,
    Line,
    Math,
    Options,
    Paragraph,
    TextTable,
    is_numeric,
)
from mdpdsl.runtime.errors import printable

ROWS_IN_A_BOX, LINES_IN_A_BOX = 20, 18
"""Of a table, and of formulas. A page can break only between boxes."""
FIT = r"""\providecommand{\fitbox}{\ifdefined\resizebox
  \ifdim\wd0>\linewidth \sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi
  \ifdim\dimexpr\ht0+\dp0>.9\textheight \sbox0{\resizebox*{!}{.9\textheight}{\usebox0}}\fi
  \fi\usebox0}"""
"""Only TeX knows the size of a box and of the reader's page, so it shrinks what is too large.

The macro takes no argument, since a Beamer frame cannot hold a #.
"""
SPECIAL = {c: f"\\{c}" for c in "#$%&_{}"} | {
    "\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r"\texttt{\char34}",
    "`": r"\`{}", "[": "{[}", "]": "{]}", "*": "{*}", "–": "--", "—": "---", "’": "'",
}  # fmt: skip
SIGNS = {
    "↑": r"\uparrow", "→": r"\rightarrow", "↓": r"\downarrow", "←": r"\leftarrow", "−": "-",
    "≤": r"\le", "≥": r"\ge", "≠": r"\ne", "≈": r"\approx", "±": r"\pm", "×": r"\times",
    "·": r"\cdot", "∞": r"\infty", "…": r"\ldots", "ο": "o", "ς": r"\varsigma",
    "ε": r"\varepsilon", "ϵ": r"\epsilon", "ϕ": r"\phi", "φ": r"\varphi", "ϑ": r"\vartheta",
}  # fmt: skip
SIGNS |= {c: f"{{}}_{n}" for n, c in enumerate("₀₁₂₃₄₅₆₇₈₉")}
SIGNS |= {c: f"{{}}^{n}" for n, c in enumerate("⁰¹²³⁴⁵⁶⁷⁸⁹")}
SIGNS |= {g: rf"\mathrm{{{c}}}" for g, c in zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧ", "ABEZHIKMNOPTX", strict=True)}
# Letters that LaTeX's default fonts have, and accents that they can put on any letter.
LATIN_LETTERS = "ßæÆøØœŒłŁı"
ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327",
        "`'^~=u.\"rHvc",
        strict=True,
    )
)


def write(document: Sequence[Block], options: Options) -> str:
    body = "\n\n".join(part for block in document for part in _parts(block))
    layout = r"\raggedright\setlength{\parskip}{1ex}"
    body = "\n".join([r"\par\begingroup" + layout, FIT, "", body, r"\par\endgroup\medskip"])
    return wrapped(body, "amsmath,graphicx", "margin=2cm" if options.standalone else "")


def wrapped(body: str, packages: str, page: str) -> str:
    """A whole document with that geometry of the page, or without one a fragment."""
    needs = rf"\usepackage{{{packages}}}"
    if not page:
        return f"% Needs {needs}\n{body}"
    preamble = [r"\documentclass{article}", rf"\usepackage[{page}]{{geometry}}", needs]
    return "\n".join([*preamble, r"\begin{document}", body, r"\end{document}"])


def math_sign(character: str) -> str | None:
    """The command for a Greek letter or a mathematical sign, in math mode."""
    name = re.fullmatch(r"GREEK (SMALL|CAPITAL) LETTER (\w+)", unicodedata.name(character, ""))
    if character in SIGNS or not name or not "Α" <= character <= "ω":
        return SIGNS.get(character)
    word = name[2].replace("LAMDA", "LAMBDA")
    return "\\" + (word.lower() if name[1] == "SMALL" else word.title())


def escape(text: str) -> str:
    """Text, for text mode."""
    return "".join(map(_character, printable(text))).replace("--", "-{}-" if "--" in text else "--")


def _character(character: str) -> str:
    if character in SPECIAL or character.isascii() or character in LATIN_LETTERS:
        return SPECIAL.get(character, character)
    if sign := math_sign(character):
        return f"${sign}$"
    letter, *marks = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and len(marks) == 1 and marks[0] in ACCENTS:
        return f"\\{ACCENTS[marks[0]]}{{{letter}}}"
    # XeLaTeX and LuaLaTeX can set any script; pdflatex would stop.
    return rf"\ifdefined\Umathchar {character}\else{{[}}U+{ord(character):04X}{{]}}\fi{{}}"


def for_browsers(latex: str) -> str:
    """MathJax and KaTeX set any script, but have none of TeX's tests for an engine."""
    return re.sub(r"\\ifdefined\\Umathchar (.)\\else\{\[\}U\+\w+\{\]\}\\fi\{\}", r"\1", latex)


def number(text: str) -> str:
    """A `Figure`, for math mode."""
    text = re.sub(r"(?<!\d)(\d+)/(\d+)", r"\\frac{\1}{\2}", text).replace("inf", r"\infty")
    text = re.sub("none|unknown|tie", r"\\text{\g<0>}", text).replace("±", r"{\pm}")
    return re.sub(r"e\+?(-?)0*(\d+)", r"\\times 10^{\1\2}", text).replace("%", r"\%")


def displayed(block: Equations | Cases) -> str:
    """For math mode, in commands that MathJax and KaTeX know too."""
    if isinstance(block, Equations):
        lines = " \\\\\n".join(f"{{{left.latex}}} &{right.latex}" for left, right in block.lines)
        return f"\\begin{{aligned}}\n{lines}\n\\end{{aligned}}"
    between = r"\\ \qquad" if block.is_long else "&"
    is_tall = any(r"\frac" in formula.latex for formula, _ in block.rows)
    rows = f" \\\\{'[2.5ex]' if is_tall else ''}\n".join(
        rf"\displaystyle {formula.latex} {between} \text{{if }} {where.latex}"
        for formula, where in block.rows
    )
    return f"{block.name.latex} = \\begin{{cases}}\n{rows}\n\\end{{cases}}"


def _cell(cell: Cell) -> str:
    if isinstance(cell, Math):
        return f"${cell.latex}$"
    return f"${number(cell)}$" if isinstance(cell, Figure) else escape(cell)


def inline(parts: Iterable[Cell]) -> str:
    """A line of text, numbers and formulas, for text mode."""
    return "".join(map(_cell, parts))


def _row(cells: Iterable[Cell]) -> str:
    return " & ".join(map(_cell, cells)) + r" \\"


def _parts(block: Block) -> Iterable[str]:
    match block:
        case Heading(text):
            # A Beamer frame would not show a \section.
            return [rf"\medskip\textbf{{{escape(text)}}}\par\nopagebreak"]
        case Paragraph(parts):
            text = inline(parts)
            return [text + (r"\par\nopagebreak" if text.endswith(":") else "")]
        case Code(lines):
            indented = (
                (r"\qquad" if line.startswith(" ") else "") + "{}" + escape(line.strip())
                for line in lines
            )
            return ["{\\ttfamily " + "\\\\\n".join(indented) + r"\par}"]
        case Equations(lines):
            return (_display(Equations(some)) for some in _in_boxes(lines))
        case Cases(name, rows):
            return (_display(Cases(name, some)) for some in _in_boxes(rows))
        case TextTable():
            return _tabulars(block)


def _display(block: Equations | Cases) -> str:
    return rf"{{\centering\sbox0{{$\displaystyle {displayed(block)}$}}\fitbox\par}}\smallskip"


def _in_boxes(rows: Sequence[Line]) -> Iterator[list[Line]]:
    box: list[Line] = []
    used = 0
    for row in rows:
        height = sum(1 + (r"\frac" in line) for line in (row[0].latex + row[1].latex).split(r"\\"))
        if box and used + height > LINES_IN_A_BOX:
            yield box
            box, used = [], 0
        box.append(row)
        used += height
    yield box


def _tabulars(table: TextTable) -> Iterator[str]:
    rows = [_row(row) for row in zip(*table.columns, strict=True)]
    if table.headers:
        layout = "".join("r" if is_numeric(column) else "l" for column in table.columns)
        top = [_row(table.headers), r"\hline"]
    else:
        layout, top = "|" + "c|" * len(table.columns), [r"\hline"]
        rows = [rf"{row} \hline" for row in rows]
    stretch = 1.7 if any(r"\frac" in row for row in rows) else 1.3
    opening = rf"\sbox0{{\renewcommand{{\arraystretch}}{{{stretch}}}\begin{{tabular}}{{{layout}}}"
    # A grid is a picture, and is the last thing to cut.
    count = ROWS_IN_A_BOX * (1 if table.headers else 2)
    for first in range(0, len(rows) or 1, count):
        some = rows[first : first + count]
        yield "\n".join([opening, *top, *some, r"\end{tabular}}\fitbox\par\smallskip"])
