"""LaTeX that pdflatex compiles: a fragment to paste, or with `standalone` a whole document."""

import re
import unicodedata
from collections.abc import Iterable

from mdpdsl.errors import printable
from mdpdsl.output.document import (
    Block,
    Cell,
    Document,
    Equations,
    Figure,
    Heading,
    Math,
    Options,
    Paragraph,
    Table,
    is_numeric,
)

ROWS_ON_A_PAGE = 40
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


def write(document: Document, options: Options) -> str:
    body = "\n\n".join(map(_block, document))
    packages = r"\usepackage{amsmath" + ",longtable" * (r"\begin{longtable}" in body) + "}"
    if not options.standalone:
        return f"% Needs {packages}\n{body}"
    preamble = [r"\documentclass{article}", r"\usepackage[margin=2cm]{geometry}", packages]
    preamble += [r"\allowdisplaybreaks", r"\setlength{\parindent}{0pt}\setlength{\parskip}{1ex}"]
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


def number(text: str) -> str:
    """A `Figure`, for math mode."""
    text = re.sub(r"(\d+)/(\d+)", r"\\frac{\1}{\2}", text).replace("inf", r"\infty")
    return re.sub(r"e\+?(-?)0*(\d+)", r"\\times 10^{\1\2}", text).replace("%", r"\%")


def aligned(equations: Equations, environment: str) -> str:
    lines = " \\\\\n".join(f"{{{left.latex}}} &{right.latex}" for left, right in equations.lines)
    return f"\\begin{{{environment}}}\n{lines}\n\\end{{{environment}}}"


def _cell(cell: Cell) -> str:
    if isinstance(cell, Math):
        return f"${cell.latex}$"
    return f"${number(cell)}$" if isinstance(cell, Figure) else escape(cell)


def _row(cells: Iterable[Cell]) -> str:
    return " & ".join(map(_cell, cells)) + r" \\"


def _block(block: Block) -> str:
    match block:
        case Heading(text):
            return rf"\subsubsection*{{{escape(text)}}}"
        case Paragraph(parts):
            return "".join(map(_cell, parts))
        case Equations():
            return aligned(block, "align*")
        case Table(headers, columns):
            rows = [_row(row) for row in zip(*columns, strict=True)]
            kind = "longtable" if len(rows) > ROWS_ON_A_PAGE else "tabular"
            if headers:
                layout = "".join("r" if is_numeric(column) else "l" for column in columns)
                rows = [_row(headers), r"\hline", *rows]
            else:
                layout, rows = "|" + "c|" * len(columns), [rf"{row} \hline" for row in rows]
                rows.insert(0, r"\hline")
            opening = rf"{{\renewcommand{{\arraystretch}}{{1.3}}\begin{{{kind}}}{{{layout}}}"
            return "\n".join([opening, *rows, rf"\end{{{kind}}}}}"])
