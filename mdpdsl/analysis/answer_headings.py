"""The question that a column of a form asks, as in V(good), Q(worn, ride) or action in worn."""

import re
import unicodedata
from typing import NamedTuple

from mdpdsl.data.table import heading_key
from mdpdsl.runtime.errors import MdpError

NESTED = r"(?:[^()]|\([^()]*\))*"
FUNCTION = re.compile(
    rf"(?<![^\W\d_])(?P<letter>[VvQqπ])(?P<marks>(?:[*^_{{}}\dπ]|\\?pi)*)\((?P<of>{NESTED})\)"
)
ACTION = re.compile(r"(?i:\b(?:action|policy) (?:in|at|for) (?:state )?)(.+?)[?:. ]*$")
LAST_ARGUMENT = re.compile(r"(.*),((?:[^(),]|\([^()]*\))+)")
GRADING = re.compile(r"(points|feedback) - .*|.*\[(score|feedback)\]", re.IGNORECASE)
OF_THE_FORM = re.compile(
    r"timestamp|(start|completion|lastmodified)time|email(address)?|username|id|(total)?(score|points)"
)


class Heading(NamedTuple):
    kind: str
    """One of action, value, formula and Q."""
    state: str
    action: str = ""
    sweep: int | None = None
    """The 3 of V3(worn)."""
    of_a_policy: bool | None = None
    """True for V^π and False for V*. A plain V may be either."""


def is_of_the_form(text: str) -> bool:
    """Whether it is a column that a form adds by itself, such as a timestamp."""
    return bool(OF_THE_FORM.fullmatch(heading_key(text)) or GRADING.fullmatch(text))


def read_heading(text: str) -> Heading | None:
    """Words may stand around it, as in "2. What is V*(good)?"."""
    text = unicodedata.normalize("NFKC", text).replace("∗", "*")
    found = list(FUNCTION.finditer(text))
    if len(found) > 1:
        raise MdpError("this heading names more than one question", hint="keep only what is asked")
    if not found:
        return Heading("action", match[1]) if (match := ACTION.search(text)) else None
    letter, marks, subject = found[0].groups()
    digits = re.findall(r"\d+", marks)
    of_a_policy = True if "π" in marks or "pi" in marks else False if "*" in marks else None
    is_formula = "formula" in text.casefold()
    if digits[1:] or (digits and (is_formula or letter not in "Vv")):
        raise MdpError("only a value can be asked for after some sweeps, as in V3(good)")
    if letter == "π":
        return Heading("action", subject.strip())
    if letter in "Vv":
        sweep = int(digits[0][:9]) if digits else None
        return Heading(
            "formula" if is_formula else "value", subject.strip(), "", sweep, of_a_policy
        )
    if is_formula or not (pair := LAST_ARGUMENT.fullmatch(subject)):
        raise MdpError("Q is asked for as a number, of a state and an action, as in Q(worn, ride)")
    return Heading("Q", pair[1].strip(), pair[2].strip(), None, of_a_policy)
