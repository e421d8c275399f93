"""What passes between the page and its workers."""

from typing import NamedTuple

SWEEPS = 40
"""How far value iteration is traced."""
LAST = 10_000
"""The place of a picture that follows every part of its report."""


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
    settings: tuple[tuple[str, str], ...] = ()
    """What is typed in its boxes, or for a formula each symbol to try and its range."""


Asked = tuple[Question, View]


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
    states: int = 0
    first_state: str = ""
    has_horizon: bool = False
    unit: str = "steps"
    """What the length of learning is counted in: episodes, steps, or a bandit's pulls."""


class Table(NamedTuple):
    """A long table, for a grid that sorts and filters."""

    columns: tuple[tuple[str, bool], ...]
    """The header of each, and whether it holds numbers."""
    rows: tuple[tuple[str, ...], ...]


class Image(NamedTuple):
    """Its width and height are multiples of the size of its smallest text."""

    svg: bytes
    width: float
    height: float


class Shown(NamedTuple):
    parts: list[str | Table]
    """A string is HTML."""
    picture: Image | None = None
    awaits_picture: bool = False
    picture_after: int = 0
    """How many parts come before it."""
    last_step: int = 0
    choice: str = ""
    """The first that worked, where the user has made none."""


class Breakpoint(NamedTuple):
    value: float
    fraction: str
    """Empty if it is irrational."""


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
