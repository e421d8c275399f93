"""The settings that a message can name, and how each interface words them.

A message says `f"use {Option.METHOD:lp}"`. That reads `--method lp` on the command line, and
`method="lp"` in Python. A value in capitals stands for one that the user supplies.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from enum import Enum, auto


class Interface(Enum):
    PYTHON = auto()
    COMMAND_LINE = auto()
    PAGE = auto()


INTERFACE = ContextVar("interface", default=Interface.PYTHON)


@contextmanager
def worded_for(interface: Interface) -> Iterator[None]:
    token = INTERFACE.set(interface)
    try:
        yield
    finally:
        INTERFACE.reset(token)


class Option(Enum):
    """The name gives the flag, and the value is the argument in Python."""

    ACTION = "actions="
    ALL = "whole=True"
    AVERAGE = "average=True"
    AXES = "over="
    BRIEF = "brief=True"
    BY = "by="
    COLUMNS = "columns="
    COUNTS = "counts=True"
    CURVE = "curve="
    DIRECTION = "direction="
    DISCOUNT = "discount="
    DRAWS = "draws="
    EACH = "each=True"
    EXACT = "exact=True"
    FEATURES = "features=True"
    FIRST_STEP = "first_step=True"
    FORCE = "force=True"
    FORMAT = "format="
    FRAMES = "frames="
    HORIZON = "horizon="
    INITIAL = "initial="
    KIND = "kind="
    LOG_ENDS = "log_ends="
    METHOD = "method="
    POLICY = "policy="
    Q = "q=True"
    SET = "params="
    SOLUTION = "solution=True"
    SOLVER = "solver="
    START = "start="
    STATE = "state="
    STEPS = "steps="
    SYMBOLS = "symbols="
    TEMPERATURE = "temperature="
    TIME = "time="
    TO = "to="
    TOLERANCE = "tolerance="
    UNTIL = "until="
    WHERE = "where="

    @property
    def flag(self) -> str:
        return "--" + self.name.lower().replace("_", "-")

    def __format__(self, given: str) -> str:
        typed = f"{self.flag} {given}" if given else self.flag
        match INTERFACE.get():
            case Interface.COMMAND_LINE:
                return typed
            case Interface.PAGE:
                return CONTROLS.get(self, NO_CONTROL + typed)
        if given:
            return self._as_argument(given)
        return "`with_params`" if self is Option.SET else self.value

    def _as_argument(self, given: str) -> str:
        if self is Option.FORMAT:
            return f'render("{given}")'
        if self is Option.SET:
            name, _, value = given.partition("=")
            return f'params={{"{name}": {value}}}'
        is_placeholder = given.isalpha() and given.isupper()
        return f"{self.value}{given}" if is_placeholder else f'{self.value}"{given}"'


CONTROLS = {
    Option.DISCOUNT: "the discount's slider",
    Option.SET: "the sliders",
    Option.STATE: "the button One state",
    Option.STEPS: "steps",
    Option.SYMBOLS: "the symbol menu",
}
"""What the live page has in place of an option."""
NO_CONTROL = "the command line's "
BETWEEN_CLAUSES = re.compile(r"(?=[:;.] |, or )")


def without_flags(text: str) -> str:
    """For the live page: a message without the clauses that advise what it has no control for."""
    if NO_CONTROL not in text:
        return text
    kept = "".join(each for each in BETWEEN_CLAUSES.split(text) if NO_CONTROL not in each)
    kept = re.sub(r"^([:;.] |, or )", "", kept)
    return kept + "." * (bool(kept) and text.endswith(".") and not kept.endswith("."))


def command(name: str, options: str = "", python: str = "") -> str:
    """Another command, as in `solve --q`. `python` is what follows the name of its function."""
    if INTERFACE.get() is Interface.PYTHON:
        return f"`{name}{python}`"
    typed = "`" + f"{name} {options}".strip() + "`"
    return NO_CONTROL + typed if INTERFACE.get() is Interface.PAGE else typed
