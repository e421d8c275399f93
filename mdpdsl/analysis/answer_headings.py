"""The question that a column of a form asks, as in V(good), Q(worn, ride) or action in worn."""

import re
import unicodedata
from typing import NamedTuple

from mdpdsl.data.table import heading_key
from mdpdsl.runtime.errors import MdpError, listing
from mdpdsl.runtime.options import Option

NESTED = r"(?:[^()]|\([^()]*\))*"
FUNCTION = re.compile(
    rf"(?<![^\W\d_])(?P<letter>[VvQqπ])(?P<marks>(?:[*^_{{}}\dπ]|\\?pi)*)\((?P<of>{NESTED})\)"
)
IN_WORDS = re.compile(
    r"\b(?:(?P<value>value of)"
    r"|(?:action|policy)(?: is (?:best|optimal))? (?:in|at|for|when(?: in)?))"
    r" (?:(?:the )?state |each state\W*(?=\[))?(?P<state>.+)",
    re.IGNORECASE,
)
ASIDES = re.compile(
    r"^(?:question |part |q|(?![\d.]*\d [VQ]\W))\d+(?:\.\d+)?\(?[a-z]?[.:)]?(?: [-–])?\s"
    r"|^\(?[a-z]\)\s|(?<=\bin terms) of [^\s?]+"
    r"|[(\[]?\b\d+ ?(?:point|mark|pt)s?\b[)\]]?"
    r"|\(?\b(?:to|with) \w+ (?:decimals?(?: places?)?|significant \w+|d\.?p\b)\.?\)?",
    re.IGNORECASE,
)
"""A question's number, its points, and how the answer is to be written."""
PLAIN_WORDS = re.compile(
    r"what|which|is|s|the|an?|of|for|in|to|please|find|compute|calculate|give|enter|write|your"
    r"|answer|question|state|value|optimal|best|formula|closed|form|terms"
)
"""Any other word might change the question, as in "V(a) after 2 sweeps"."""
LAST_ARGUMENT = re.compile(r"(.*),((?:[^(),]|\([^()]*\))+)")
NUMBERED_POLICY = re.compile(r"(?:π|pi)[_{]*\d+")
GRADING = re.compile(r"(points|feedback) - .*|.*\[(score|feedback)\]", re.IGNORECASE | re.DOTALL)
OF_THE_FORM = re.compile(
    r"timestamp|(start|completion|lastmodified)time|email(address)?|username|name|id|(total)?(score|points)"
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


def read_heading(text: str, policy: str | None) -> Heading | None:
    """Words may stand around it, as in "2. What is V*(good)?"."""
    text = " ".join(unicodedata.normalize("NFKC", text).replace("∗", "*").split())
    text = ASIDES.sub("", re.sub(r"\^\{?\((\d+)\)", r"\1", text)).rstrip("?:. ")
    names_it = 0
    if policy:
        name = re.escape(policy)
        text = re.sub(rf"(?<=[VvQq])[_^]\{{?{name}\}}?(?=\()", "π", text)
        text, names_it = re.subn(rf",? under (?:the )?(?:policy )?{name}(?: policy)?$", "", text)
    found = list(FUNCTION.finditer(text))
    if len(found) > 1:
        raise MdpError("this heading names more than one question", hint="keep only what is asked")
    if not (match := found[0] if found else IN_WORDS.search(text)):
        return None
    around = f"{text[: match.start()]} {text[match.end() :]}"
    words = re.findall(r"\w+|[^\s.,:;?!()\[\]'’\"$]", around.casefold())
    if others := [word for word in words if not PLAIN_WORDS.fullmatch(word)]:
        hint = "keep only what is asked, as in V(good), or V2(good) for its value after 2 sweeps"
        raise MdpError(f"these words may change the question: {listing(others)}", hint=hint)
    if found:
        letter, marks, subject = match.groups()
    else:
        letter, marks, subject = "V" if match["value"] else "π", "", match["state"].strip("[]")
    if NUMBERED_POLICY.search(marks):
        hint = f"write V^π, and name the policy with {Option.POLICY}"
        raise MdpError("a number after π may be a policy's or a sweep's", hint=hint)
    digits, is_formula = re.findall(r"\d+", marks), bool({"formula", "closed", "terms"} & {*words})
    is_optimal = "*" in marks or "optimal" in words or "best" in words
    if is_optimal and names_it:
        raise MdpError("this heading names both a policy and the optimum", hint="keep one")
    of_a_policy = False if is_optimal else True if "π" in marks or "pi" in marks else None
    if digits[1:] or (digits and (is_formula or letter not in "Vv")):
        raise MdpError("only a value can be asked for after some sweeps, as in V3(good)")
    if letter == "π":
        return Heading("action", subject.strip(), of_a_policy=False if is_optimal else None)
    if letter in "Vv":
        sweep = int(digits[0][:9]) if digits else None
        kind = "formula" if is_formula else "value"
        return Heading(kind, subject.strip(), "", sweep, of_a_policy)
    if is_formula or not (pair := LAST_ARGUMENT.fullmatch(subject)):
        raise MdpError("Q is asked for as a number, of a state and an action, as in Q(worn, ride)")
    return Heading("Q", pair[1].strip(), pair[2].strip(), None, of_a_policy)
