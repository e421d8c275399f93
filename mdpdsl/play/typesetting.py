"""The LaTeX in a result's HTML as MathML, which browsers set without a script."""

import re
from html import escape, unescape

from math_core import LatexError, LatexToMathML

# The HTML writer puts any text that has a dollar in <code> or <pre>.
PARTS = re.compile(
    r"<(code|pre)>.*?</\1>|(?<=<p>)\$\$(?P<block>.*?)\$\$(?=</p>)|\$(?P<inline>(?:\\.|[^$\\])*)\$",
    re.DOTALL,
)
ROW_GAP = re.compile(r"(?<=\\\\)\[[\d.]+ex\]")
"""The converter would print the 2.5ex of a line break. The style sheet spaces the rows."""
CONVERTER = LatexToMathML(macros={"colon": r"{:}\;"})


def typeset(html: str) -> str:
    return PARTS.sub(_part, html)


def _part(part: re.Match[str]) -> str:
    if part[1]:
        return part[0]
    latex = ROW_GAP.sub("", unescape(part["block"] or part["inline"] or ""))
    try:
        return CONVERTER.convert_with_local_state(latex, displaystyle=bool(part["block"]))
    except LatexError:
        return f"<code>{escape(latex)}</code>"
