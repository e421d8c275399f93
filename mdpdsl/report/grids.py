"""A grid model's states, laid out as its picture."""

import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from mdpdsl.model.actions import Action
from mdpdsl.model.arithmetic import Indices
from mdpdsl.model.model import Model
from mdpdsl.model.states import PlaceFromBelow
from mdpdsl.report.document import Block, Cell, Options, TextTable, paragraph, width_of

ARROWS = {"up": "↑", "right": "→", "down": "↓", "left": "←"}
LARGEST_UNCUT = 30
WIDEST, SHORT_NAME = 120, 3
"""In characters."""


def fits_grid(model: Model, options: Options) -> bool:
    """Whether the place is the whole state, and the picture is small enough to read."""
    if not model.source.grid or len(model.states.variables) != 1 or options.where is not None:
        return False
    return options.whole or max(len(model.source.grid), len(model.source.grid[0])) <= LARGEST_UNCUT


def places_of(model: Model) -> Indices:
    """The row and column of each state in the picture, from its top left."""
    _, places, position = next(v for v in model.states.variables if v.name == "pos")
    return np.array([place.in_picture(len(model.source.grid)) for place in places])[position]


def is_from_below(model: Model) -> bool:
    places = (v.values[0] for v in model.states.variables if v.name == "pos")
    return isinstance(next(places, None), PlaceFromBelow)


def as_grid(model: Model, cells: Sequence[Cell]) -> TextTable:
    """Put each state's cell in its place. A place that is no state stays empty."""
    columns: list[list[Cell]] = [
        ["#" if character == "#" else "" for character in column]
        for column in zip(*model.source.grid, strict=True)
    ]
    for (row, col), cell in zip(places_of(model).tolist(), cells, strict=False):
        columns[col][row] = cell
    return TextTable((), columns)


def as_policy_grid(model: Model, cells: Sequence[str]) -> Iterator[Block]:
    """A state without an action shows its letter. If the grid is wide, actions get numbers."""
    key: list[str] = []
    if width_of(as_grid(model, cells).columns) > WIDEST:
        cells, key = _numbered(model, cells)
    letters = (model.source.grid[row][col] for row, col in places_of(model).tolist())
    yield as_grid(model, [cell or letter for cell, letter in zip(cells, letters, strict=False)])
    if key:
        yield paragraph(", ".join(key), ".")


def _numbered(model: Model, cells: Sequence[str]) -> tuple[Sequence[str], list[str]]:
    """The cells with a number for each long name, the same in every grid, and their key."""
    arrows = arrows_for(model)
    names = [name for name in model.actions if name not in arrows and len(name) > SHORT_NAME]
    if not names:
        return cells, []
    signs = {str(name): f"[{number}]" for number, name in enumerate(names, 1)}
    longest_first = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    any_name = re.compile(rf"(?<!\S)(?:{longest_first})(?!\S)")
    used = {name for cell in cells for name in any_name.findall(cell)}
    key = [f"{sign} is {name}" for name, sign in signs.items() if name in used]
    return [any_name.sub(lambda name: signs[name[0]], cell) for cell in cells], key


def direction_of(action: Action) -> str | None:
    """The direction of an action such as `go(up)` or `up`."""
    words = action.arguments or (action.name,)
    return str(words[0]) if len(words) == 1 and words[0] in ARROWS else None


def arrows_for(model: Model) -> dict[str, str]:
    """An arrow for each action that is the only one in its direction."""
    directions = [direction_of(action) for action in model.actions]
    pairs = zip(model.actions, directions, strict=True)
    return {action: ARROWS[way] for action, way in pairs if way and directions.count(way) == 1}


def as_arrows(actions: Iterable[str], arrows: dict[str, str]) -> str:
    actions = list(actions)
    pointing = "".join(arrows[action] for action in actions if action in arrows)
    return " ".join([pointing, *(action for action in actions if action not in arrows)]).strip()
