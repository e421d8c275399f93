"""Mathematics in three notations at once: plain text, LaTeX, and what SymPy reads."""

from __future__ import annotations

import keyword
import re
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import pairwise

from mdpdsl.model.model import Model
from mdpdsl.report.document import MINUS, Level, Line, Math
from mdpdsl.report.wording import is_chain
from mdpdsl.report.writers.latex import escape, math_sign, number
from mdpdsl.runtime.errors import printable

SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
LOWERED = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
TYPESET_WIDTH = 52
"""Characters of a formula that fit beside its name in a LaTeX article."""
IN_MATH = {c: f"\\{c}" for c in " #$%&_{}"} | {c: f"{{{c}}}" for c in "=,+*<>:;!?.()[]/@"}
IN_MATH |= {"(": "(", ")": ")", "-": r"\text{-}", "|": r"{\vert}", "\\": r"{\backslash}"}
NOTHING, DOTS = Math("", ""), Math("…", r"\dots")


def numeral(digits: str) -> Math:
    """A number without a sign, such as 12, 0.5 or 1e-09."""
    latex = number(digits)
    return Math(digits, latex, digits, Level.ATOM if latex == digits else Level.QUOTIENT, "·")


def kept(term: Math) -> Math:
    """A number that is put into a formula. It stays in sight even if it is 0 or 1."""
    return term._replace(code="")


def symbol(name: str) -> Math:
    # Python, which reads for SymPy, knows some names as keywords and respells some letters.
    is_safe = not keyword.iskeyword(name) and unicodedata.normalize("NFKC", name) == name
    code = name if is_safe and name.isidentifier() else f"Symbol({name!r})"
    gap = "·" if len(name) > 1 else ""
    head, _, tail = name.partition("_")
    if len(head) == 1 and tail.isalnum():
        return Math(name, f"{label(head)}_{{{label(tail)}}}", code, Level.ATOM, gap, gap)
    return Math(name, label(name, "mathit"), code, Level.ATOM, gap, gap)


def subscripted(base: Math, index: int) -> Math:
    latex = f"{{{base.latex}}}" if "_" in base.latex else base.latex
    return base._replace(
        text=base.text + str(index).translate(LOWERED), latex=f"{latex}_{{{index}}}"
    )


def label(name: str, font: str = "mathrm") -> str:
    """A user's name for math mode, in commands that pdflatex, MathJax and KaTeX all know."""
    name = printable(name)
    if match := re.fullmatch(r"([A-Za-zΑ-ω])([0-9]*)", name):
        return (math_sign(match[1]) or match[1]) + (f"_{{{match[2]}}}" if match[2] else "")
    runs = re.findall(r"([A-Za-z0-9]+)|(.)", name)
    return "".join(rf"\{font}{{{word}}}" if word else _in_math(other) for word, other in runs)


def _in_math(character: str) -> str:
    if sign := math_sign(character):
        return f"{{{sign}}}"
    return IN_MATH.get(character) or rf"\text{{{escape(character)}}}"


def applied(function: Math, *names: str) -> Math:
    """Such as V(s) or Q(s, a)."""
    latex = f"{function.latex}({', '.join(map(label, names))})"
    return Math(f"{function.text}({', '.join(names)})", latex, before=" ")


def letter(name: str, is_optimum: bool = False) -> Math:
    return Math(f"{name}*", f"{label(name)}^*") if is_optimum else Math(name, label(name))


def short_name(model: Model, state: int) -> str:
    """With one variable, its value is name enough: 0, and not total=0."""
    states, name = model.states, model.states[state]
    if len(states.variables) != 1 or state >= states.combinations:
        return name
    value = name.partition("=")[2]
    return name if value in ("true", "false", *states.named) else value


def of_state(function: Math, model: Model, state: int) -> Math:
    name = short_name(model, state)
    return applied(function, name[1:-1] if model.source.grid and name[0] == "(" else name)


def of_choice(function: Math, model: Model, choice: int) -> Math:
    state = int(model.state_of[choice])
    if is_chain(model):
        return of_state(function, model, state)
    return applied(function, short_name(model, state), model.action(choice))


def tagged(name: str, term: Math) -> Math:
    """A term with the name of its action."""
    # After a colon, LaTeX would space a bare minus as a subtraction.
    latex = re.sub("^-", "{-}", term.latex)
    return Math(f"{name}: {term.text}", rf"{label(name)}\colon {latex}")


def bracketed(term: Math) -> Math:
    is_tall = "\\frac" in term.latex or "\\begin" in term.latex
    latex = rf"\left({term.latex}\right)" if is_tall else f"({term.latex})"
    is_number = re.fullmatch(rf"{MINUS}?[\d./∞]+", term.text)
    return Math(f"({term.text})", latex, f"({term.code})", before="·" if is_number else "")


def negated(term: Math) -> Math:
    if term.level is Level.SUM:
        term = bracketed(term)
    if term.is_negative:
        return term._replace(text=term.text[1:], latex=term.latex[1:], code=term.code[1:])
    level = min(term.level, Level.PRODUCT)
    return Math(MINUS + term.text, "-" + term.latex, "-" + term.code, level, "·", term.after)


def total(terms: Iterable[Math]) -> Math:
    first, *rest = [term for term in terms if term.code != "0"] or [numeral("0")]
    if not rest:
        return first
    parts = [first]
    for term in rest:
        signed = (f" − {x[1:]}" if x[:1] in ("-", MINUS) else f" + {x}" for x in term[:3])
        text, latex, code = signed
        parts.append(Math(text, latex.replace(MINUS, "-", 1), code.replace(MINUS, "-", 1)))
    text, code = "".join(part.text for part in parts), "".join(part.code for part in parts)
    return Math(text, _in_lines(parts), code, Level.SUM)


def product(factors: Iterable[Math]) -> Math:
    first, *rest = [factor for factor in factors if factor.code != "1"] or [numeral("1")]
    if not rest:
        return first
    if first.is_negative and first.level is not Level.SUM:
        return negated(product([negated(first), *rest]))
    parts = [_as_factor(factor) for factor in (first, *rest)]
    joined = parts[:1]
    for left, right in pairwise(parts):
        gap = max(left.after, right.before)
        is_number = bool(re.match(r"[\d∞]|\([−\d./∞]+\)", right.text))
        is_number = is_number or (left.latex.endswith("}") and right.latex.startswith(r"\frac"))
        latex = r" \cdot " if is_number else r"\," if gap else " "
        joined.append(Math(gap + right.text, latex + right.latex))
    text, code = "".join(part.text for part in joined), "*".join(part.code for part in parts)
    return Math(
        text, _in_lines(joined, r"\cdot "), code, Level.PRODUCT, parts[0].before, parts[-1].after
    )


def _as_factor(term: Math) -> Math:
    if term.level is Level.SUM or term.is_negative:
        return bracketed(term)
    # A fraction that is stacked needs no brackets.
    return bracketed(term)._replace(latex=term.latex) if term.level is Level.QUOTIENT else term


def quotient(numerator: Math, denominator: Math) -> Math:
    if denominator.text == "1":
        return numerator
    if numerator.is_negative and numerator.level is not Level.SUM:
        return negated(quotient(negated(numerator), denominator))
    above = numerator if numerator.level >= Level.PRODUCT else bracketed(numerator)
    below = denominator if denominator.level is Level.ATOM else bracketed(denominator)
    bar = " / " if " " in above.text + below.text else "/"
    # Without brackets, a denominator's second line would seem to multiply the whole fraction.
    is_broken = denominator.latex.startswith(r"\begin")
    latex = rf"\frac{{{numerator.latex}}}{{{(below if is_broken else denominator).latex}}}"
    text, code = above.text + bar + below.text, f"{above.code}/{below.code}"
    return Math(text, latex, code, Level.QUOTIENT)


def power(base: Math, exponent: int) -> Math:
    if exponent < 2 or base.code == "1":
        return base if exponent else numeral("1")
    if base.level is not Level.ATOM:
        base = bracketed(base)
    return base._replace(
        text=base.text + str(exponent).translate(SUPERSCRIPTS),
        latex=f"{base.latex}^{{{exponent}}}",
        code=f"{base.code}**{exponent}",
    )


def extreme(word: str, terms: Sequence[Math]) -> Math:
    """The `max` or `min` of some terms."""
    if len(terms) == 1:
        return terms[0]
    parts = [Math(f"{term.text}, ", rf"{term.latex},\ ") for term in terms[:-1]] + [terms[-1]]
    latex = rf"\{word}\left\{{{_in_lines(parts)}\right\}}"
    return Math(f"{word}{{{''.join(part.text for part in parts)}}}", latex)


def _in_lines(parts: Sequence[Math], sign: str = "") -> str:
    """Join in LaTeX, which would let a long formula run off the page. A `sign` opens each break."""
    lines, used = [""], 0
    for part in parts:
        if used > TYPESET_WIDTH // 6 and used + min(len(part.text), TYPESET_WIDTH) > TYPESET_WIDTH:
            lines.append("" if part.latex.lstrip().startswith(sign) else sign)
            used = 0
        lines[-1] += part.latex
        used += len(part.text)
    if len(lines) == 1:
        return lines[0]
    return r"\begin{aligned}&" + r" \\ &".join(lines) + r"\end{aligned}"


def flowing(math: Math) -> Math:
    """For use in a sentence, where LaTeX breaks the lines itself."""
    latex = re.sub(r"\\begin\{aligned\}&| \\\\ &|\\end\{aligned\}", "", math.latex)
    return Math(math.text, latex)


def chained(*parts: Math | str) -> Math:
    """Terms with relations between them, as in 0 ≤ γ < 1."""
    both = [Math(p, math_sign(p) or p) if isinstance(p, str) else p for p in parts]
    return Math(" ".join(part.text for part in both), " ".join(part.latex for part in both))


def equation(left: Math, *rights: Math, relation: str = "=") -> Line:
    """A chain of equal things in one line, without those that add nothing."""
    return left, chained(*(part for right in _distinct(rights) for part in (relation, right)))


def steps(left: Math, *rights: Math, relation: str = "=") -> list[Line]:
    """The same with a line for each."""
    numbered = enumerate(_distinct(rights))
    return [(NOTHING if k else left, chained(relation, right)) for k, right in numbered]


def _distinct(terms: Iterable[Math]) -> Iterable[Math]:
    return {term.text: term for term in terms}.values()
