"""Short pieces of text for pictures, each both as it reads and as LaTeX."""

import re
from collections.abc import Iterable
from numbers import Rational
from typing import NamedTuple

import numpy as np

from mdpdsl.model.arithmetic import UNDERFLOW, Number, Symbolic, as_fraction, as_written
from mdpdsl.model.model import Model
from mdpdsl.model.states import label_of
from mdpdsl.pictures.plots.style import INK
from mdpdsl.report.figures import figure
from mdpdsl.report.writers import latex
from mdpdsl.runtime.errors import printable, width

LONGEST_FRACTION = 11
LONGEST_NAME = 40
SIGNIFICANT = 3


class Label(NamedTuple):
    """One line. The LaTeX is for text mode."""

    text: str
    latex: str
    colour: str = INK

    @property
    def ems(self) -> float:
        """About how wide it is, in font sizes. A layout cannot know the font that will be used."""
        return sum(map(_ems, self.text))


def _ems(character: str) -> float:
    if character in " .,:;'|()[]/-fijlrtI":
        return 0.38
    if character in "mwMW@%=+−←→" or width(character) > 1:
        return 0.95
    return 0.74 if character.isupper() else 0.63


def words(text: str, colour: str = INK) -> Label:
    return Label(printable(text), latex.escape(text), colour)


def name(text: str, colour: str = INK) -> Label:
    """A user's label, cut in the middle if it would crowd out the picture."""
    half = LONGEST_NAME // 2
    return words(text if len(text) <= LONGEST_NAME else f"{text[:half]}…{text[-half:]}", colour)


def joined(*parts: Label | str, colour: str = INK) -> Label:
    labels = [words(part) if isinstance(part, str) else part for part in parts]
    return Label("".join(p.text for p in labels), "".join(p.latex for p in labels), colour)


def equation(letter: str, value: Label, colour: str = INK, relation: str = "=") -> Label:
    sign = latex.math_sign(relation) or relation
    return Label(
        f"{letter} {relation} {value.text}", f"${letter} {sign} {{}}${value.latex}", colour
    )


def number(value: Number, fractions: bool = False, bound: float = 0) -> Label:
    """An exact number in full if that is short, and otherwise a few digits."""
    if isinstance(value, Symbolic):
        return _formula(value, fractions)
    if value != value:
        return words("no value")
    if isinstance(value, Rational):
        forms = [as_fraction(value)] if fractions else [as_written(value), as_fraction(value)]
        if short := [form for form in forms if len(form) <= LONGEST_FRACTION]:
            return _digits(short[0])
        bound = UNDERFLOW
    return _digits(rounded(float(value), bound))


def rounded(value: float, bound: float = 0) -> str:
    """Three digits, and for the hundreds one after the point."""
    return figure(value, bound, SIGNIFICANT + (100 <= abs(value) < 1000))


def _digits(text: str) -> Label:
    # A fraction stays on one line, which is all the room that a label has.
    source = text if "/" in text else latex.number(text)
    return Label(re.sub("^-", "−", text).replace("inf", "∞"), f"${source}$")


def _formula(value: Symbolic, fractions: bool) -> Label:
    from mdpdsl.report.algebra import Printer
    from mdpdsl.report.notation import flowing

    term = flowing(Printer(decimals=not fractions)(value).math)
    return Label(term.text, f"${term.latex}$")


def state_names(model: Model, states: Iterable[int]) -> list[Label]:
    """States by the values of their variables alone; `state_key` names the variables."""
    variables, combinations = model.states.variables, model.states.combinations
    return [
        name(", ".join(label_of(v.values[v.position[state]]) for v in variables))
        if state < combinations
        else name(model.states.labels(np.array([state]))[0])
        for state in states
    ]


def state_key(model: Model) -> list[str]:
    names = ", ".join(variable.name for variable in model.states.variables)
    return [f"states: {names}"] if names else []


def is_symbolic(value: Number) -> bool:
    return isinstance(value, Symbolic)
