"""Short lines of text for pictures."""

import re
from collections.abc import Sequence
from numbers import Rational
from typing import Any, NamedTuple

from mdpdsl.model.arithmetic import UNDERFLOW, Number, Symbolic, as_fraction, as_written, magnitude
from mdpdsl.model.model import Model
from mdpdsl.model.states import label_of
from mdpdsl.pictures.scene.style import INK
from mdpdsl.report.document import Cell, Math, text_of
from mdpdsl.report.figures import figure
from mdpdsl.report.notation import flowing
from mdpdsl.report.writers import latex
from mdpdsl.runtime.errors import printable, width

LONGEST_FRACTION = 11
LONGEST_NAME = 40
SIGNIFICANT = 3


class Label(NamedTuple):
    """One line in one colour. As in a report, its parts are plain text or `Math`."""

    parts: Sequence[Cell]
    colour: str = INK

    @property
    def text(self) -> str:
        return printable("".join(map(text_of, self.parts)))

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
    return Label([text], colour)


def name(text: str, colour: str = INK) -> Label:
    """A user's label, cut in the middle if it would crowd out the picture."""
    half = LONGEST_NAME // 2
    return words(text if len(text) <= LONGEST_NAME else f"{text[:half]}…{text[-half:]}", colour)


def equation(letter: str, value: Label, colour: str = INK) -> Label:
    return Label([Math(f"{letter} = ", f"{letter} = {{}}"), *value.parts], colour)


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
    # Three digits, and for the hundreds one after the point.
    return _digits(figure(float(value), bound, SIGNIFICANT + (100 <= magnitude(value) < 1000)))


def _digits(text: str) -> Label:
    # A fraction stays on one line, which is all the room that a label has.
    source = text if "/" in text else latex.number(text)
    return Label([Math(re.sub("^-", "−", text).replace("inf", "∞"), source)])


def _formula(value: Any, fractions: bool) -> Label:
    from mdpdsl.report.algebra import Printer  # It imports FLINT.

    return Label([flowing(Printer(decimals=not fractions)(value))])


def state_name(model: Model, state: int) -> Label:
    """A state by the values of its variables alone; `state_key` names the variables."""
    if state >= model.states.combinations:
        return name(model.states[state])
    return name(", ".join(label_of(v.values[v.position[state]]) for v in model.states.variables))


def state_key(model: Model) -> list[str]:
    names = ", ".join(variable.name for variable in model.states.variables)
    return [f"states: {names}"] if names else []
