"""What passes between the page and its workers."""

from typing import NamedTuple

SWEEPS = 40
"""How far value iteration is traced."""


class Setting(NamedTuple):
    """A slider's value. It holds until the parameter's line is edited."""

    name: str
    value: str
    declaration: str


class Question(NamedTuple):
    text: str
    path: str
    """The model's data files lie beside it."""
    settings: tuple[Setting, ...] = ()
    data: frozenset[tuple[int, ...]] = frozenset()
    """The stamps of its data files. With other data, it is another question."""

    def without(self, name: str) -> "Question":
        return self._replace(settings=tuple(each for each in self.settings if each.name != name))


class View(NamedTuple):
    """A tab, and the choices that were made on it."""

    tab: str
    choice: str = ""
    number: int = 0
    """The step of a trace, or a learner's seed."""
    state: str = ""
    range: str | None = None


class Parameter(NamedTuple):
    name: str
    value: float | None
    written: str
    declaration: str
    is_discount: bool
    is_rate: bool = False


class Compiled(NamedTuple):
    parameters: list[Parameter]
    warnings: list[str]
    states: int


class Shown(NamedTuple):
    html: str
    svg: str | None = ""
    """None if the picture is still being drawn."""
    last_step: int = 0
    picture_last: bool = False


class Breakpoint(NamedTuple):
    value: float
    exact: str
    is_rational: bool


class Fault(NamedTuple):
    message: str
    detail: str = ""
    line: int | None = None
    start: int = 0
    end: int = 0
    """The offsets are those of the text as it was typed."""


class Failed(NamedTuple):
    faults: list[Fault]


class Progress(NamedTuple):
    task: str
    share: float | None = None
