"""The names and functions that a `grid` brings."""

from functools import cached_property

import numpy as np

from mdpdsl.compiler.evaluation.columns import Column
from mdpdsl.compiler.evaluation.operations import Operation, Shortcut
from mdpdsl.compiler.evaluation.values import Table, Value, Word, described, shown, whole
from mdpdsl.language import syntax
from mdpdsl.language.pictures import number_in
from mdpdsl.language.vocabulary import DIRECTIONS
from mdpdsl.model.arithmetic import Indices
from mdpdsl.model.states import Place, PlaceFromBelow
from mdpdsl.runtime.errors import MdpError

HEADINGS = Table(map(Word, DIRECTIONS))
STEPS = ((-1, 0), (0, 1), (1, 0), (0, -1))


class Grid:
    def __init__(self, picture: syntax.Grid) -> None:
        self.rows, self.walls = picture.rows, picture.walls
        is_open = ~np.isin(self.rows, list(self.walls))
        self.coordinates = np.argwhere(is_open)
        self.is_from_below, self.height = picture.is_from_below, len(self.rows)
        self.places = Table(
            PlaceFromBelow(self.height - row, col + 1) if self.is_from_below else Place(row, col)
            for row, col in self.coordinates.tolist()
        )
        # Each place's number, or -1 on a wall and on a border all round.
        numbers = np.where(is_open, is_open.cumsum().reshape(is_open.shape) - 1, -1)
        self.numbers = np.pad(numbers, 1, constant_values=-1)

    @cached_property
    def neighbours(self) -> Indices:
        """The place that each direction leads to, from each place."""
        beside = np.stack([self.numbers[*(self.coordinates + 1 + step).T] for step in STEPS], 1)
        return np.where(beside < 0, np.arange(len(beside))[:, None], beside)

    def names(self) -> dict[str, Value]:
        return {"places": self.places, "directions": HEADINGS} | {word: word for word in HEADINGS}

    def operations(self) -> dict[str, Operation]:
        return {
            "places": Operation(lambda: self.places),
            "move": Operation(self.move, self._move_all),
            "cell": Operation(self.cell),
            "number": Operation(lambda place: number_in(self.cell(place))),
            "row": Operation(lambda place: _place(place).row),
            "col": Operation(lambda place: _place(place).col),
            "find": Operation(self.find),
            "place": Operation(self.place),
            "left_of": Operation(lambda direction: HEADINGS[_heading(direction) - 1]),
            "right_of": Operation(lambda direction: HEADINGS[_heading(direction) - 3]),
        }

    def cell(self, place: Value) -> str:
        row, col = _place(place).in_picture(self.height)
        return self.rows[row][col]

    def move(self, place: Value, direction: Value) -> Value:
        row, col = _place(place).in_picture(self.height)
        number = self.numbers[row + 1, col + 1]
        return self.places[self.neighbours[number, _heading(direction)]]

    def _move_all(self, place: Column, direction: Column) -> Shortcut:
        headings, codes = direction.distinct()
        if place.values is not self.places or not all(map(_is_heading, headings)):
            return None
        turns = np.array([_heading(heading) for heading in headings])[codes]
        return Column(self.neighbours[place.data, turns], self.places), None

    def find(self, character: Value) -> Place:
        if type(character) is not str:
            raise MdpError(f'find needs a string such as "S", not {described(character)}')
        found = [place for place in self.places if self.cell(place) == character]
        if len(found) != 1:
            hint = f"to match them all, write cell(pos) == {shown(character)}" if found else ""
            message = f"the grid has {len(found)} places marked {shown(character)}, not one"
            raise MdpError(message, hint=hint)
        return found[0]  # type: ignore[no-any-return]

    def place(self, first: Value, second: Value) -> Place:
        """The coordinates are in the order of the place's name."""
        first, second = whole(first), whole(second)
        place = PlaceFromBelow(second, first) if self.is_from_below else Place(first, second)
        row, col = place.in_picture(self.height)
        if not (0 <= row < self.height and 0 <= col < len(self.rows[0])):
            raise MdpError(f"{shown(place)} is outside the grid")
        if self.cell(place) in self.walls:
            raise MdpError(f"{shown(place)} is a wall")
        return place


def _place(value: Value) -> Place:
    if not isinstance(value, Place):
        raise MdpError(f"a place is needed here, not {described(value)}")
    return value


def _is_heading(value: Value) -> bool:
    return isinstance(value, Word) and value in HEADINGS


def _heading(value: Value) -> int:
    if not _is_heading(value):
        raise MdpError(f"a direction is needed here, not {described(value)}")
    return HEADINGS.index(value)


def as_shown(picture: syntax.Grid | None) -> tuple[tuple[str, ...], ...]:
    """Every wall is shown as #."""
    if picture is None:
        return ()
    return tuple(tuple("#" if c in picture.walls else c for c in row) for row in picture.rows)
