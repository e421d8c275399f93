"""A grid as its picture: walls, marked places and terminals, and with a solution a heat map."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from math import ceil, sqrt

import numpy as np

from mdpdsl.model.arithmetic import Array, Symbolic
from mdpdsl.model.model import Model
from mdpdsl.model.states import Variable, label_of
from mdpdsl.pictures import answers
from mdpdsl.pictures.scene import labels
from mdpdsl.pictures.scene.colormap import Colormap, as_hex
from mdpdsl.pictures.scene.labels import Label
from mdpdsl.pictures.scene.shapes import (
    FONT,
    Box,
    Oval,
    Point,
    Raster,
    Scene,
    Shape,
    Text,
    captioned,
    extent,
    line,
)
from mdpdsl.pictures.scene.style import GREY, INK
from mdpdsl.report.grids import arrows_for
from mdpdsl.report.wording import has_choices
from mdpdsl.runtime.errors import MdpError
from mdpdsl.solvers.results import Solution

MAX_PANELS = 12
MAX_WRITTEN, MAX_DRAWN = 16, 48
"""The longest side of a grid whose cells hold numbers, and of one whose cells hold arrows."""
MAX_RINGS = 50
"""On a grid of colours alone, so many terminals are ringed."""
CELL, LONGEST_SIDE, GAP = 72.0, 800.0, 28.0
WALL, FLOOR, UNUSED = (0.27, 0.28, 0.30), (1.0, 1.0, 1.0), (0.88, 0.88, 0.88)
RULE = "#B0B0B0"
DIRECTIONS = {"↑": 1j, "→": 1, "↓": -1j, "←": -1}


def fits(model: Model) -> bool:
    """A grid is drawn once for each combination of the other variables, if those are few."""
    return bool(model.grid) and len(_panels(model)[1]) <= MAX_PANELS


def check_grid(model: Model) -> None:
    if not model.grid:
        raise MdpError("this model has no grid", hint="leave out --kind, or try --kind graph")
    if (count := len(_panels(model)[1])) > MAX_PANELS:
        raise MdpError(
            f"the other variables make {count:,} copies of the grid; the limit is {MAX_PANELS}",
            hint="draw one state's backup with --state NAME, or make the model smaller with --set",
        )


def _others(model: Model) -> list[Variable]:
    return [variable for variable in model.states.variables if variable.name != "pos"]


def _panels(model: Model) -> tuple[Array, Array]:
    """The panel of each state, and a state of each panel."""
    panel = examples = np.zeros(model.states.combinations, np.int64)
    for variable in _others(model):
        _, ranks = np.unique(variable.position, return_inverse=True)
        _, examples, panel = np.unique(
            panel * len(panel) + ranks, return_index=True, return_inverse=True
        )
    return panel, examples if _others(model) else examples[:1]


@dataclass(frozen=True)
class HeatMap:
    model: Model
    solution: Solution | None

    @cached_property
    def shape(self) -> tuple[int, int]:
        return len(self.model.grid), len(self.model.grid[0])

    @cached_property
    def cell(self) -> float:
        return min(CELL, LONGEST_SIDE / max(self.shape))

    @cached_property
    def size(self) -> Point:
        return complex(self.shape[1], self.shape[0]) * self.cell

    @cached_property
    def places(self) -> Array:
        """The row and column of each state."""
        _, values, position = next(v for v in self.model.states.variables if v.name == "pos")
        return np.asarray(np.array(list(values))[position])

    @cached_property
    def heights(self) -> Array:
        """The number that colours each state. Symbols have no colour."""
        values = answers.heights(self.solution) if self.solution else self.model.terminal_values
        values = values[: self.model.states.combinations]
        is_symbolic = any(isinstance(value, Symbolic) for value in set(values))
        return np.zeros(len(values)) if is_symbolic else values.astype(float)

    @cached_property
    def colormap(self) -> Colormap:
        if self.solution:
            return Colormap.over(self.heights, self.model.minimise)
        largest = float(abs(self.heights).max()) or 1.0
        return Colormap(-largest, largest, self.model.minimise)

    @cached_property
    def marks(self) -> Array:
        assert self.solution
        return answers.marks(self.solution).astype(float)

    @cached_property
    def written(self) -> list[list[Label]]:
        assert self.solution
        return list(map(_stacked, answers.amounts(self.solution)[: len(self.heights)]))

    @cached_property
    def font(self) -> float:
        """One size for all values, at which the widest fits between two arrows."""
        return self.cell * min(0.17, 0.47 / max(extent(lines, 1).real for lines in self.written))

    @cached_property
    def directions(self) -> dict[str, Point]:
        return {action: DIRECTIONS[arrow] for action, arrow in arrows_for(self.model).items()}

    def scene(self) -> Scene:
        model, solution = self.model, self.solution
        panel_of, examples = _panels(model)
        across = min(len(examples), ceil(sqrt(2 * len(examples) * self.shape[0] / self.shape[1])))
        scene: list[Shape] = []
        for index, example in enumerate(examples.tolist()):
            row, column = divmod(index, across)
            corner = complex(column * (self.size.real + GAP), -row * (self.size.imag + 1.5 * GAP))
            scene += self.panel(corner, np.flatnonzero(panel_of == index))
            title = (
                f"{v.name} = {label_of(v.values[v.position[example]])}" for v in _others(model)
            )
            if heading := ", ".join(title):
                above = corner + self.size.real / 2 + 1j * FONT
                scene.append(_fitted(above, [labels.words(heading)], FONT, self.size.real))
        phrases = answers.setting(model, solution)
        if solution:
            if max(self.shape) > MAX_WRITTEN:
                scene += self.colour_bar(across * (self.size.real + GAP))
            phrases.append(answers.quantity(solution))
            if max(self.shape) <= MAX_DRAWN and has_choices(model):
                phrases.append(answers.marked_actions(solution))
        return captioned(scene, phrases)

    def panel(self, corner: Point, states: Array) -> Iterator[Shape]:
        """One copy of the grid, whose top left is at `corner`."""
        characters = np.array(self.model.grid)
        colours = np.where((characters == "#")[..., None], WALL, UNUSED)
        rows, columns = self.places[states].T
        is_unused = characters != "#"
        is_unused[rows, columns] = False
        colours[rows, columns] = self.colormap.colours(self.heights[states])
        if not self.solution:
            is_live = ~self.model.is_terminal[states]
            colours[rows[is_live], columns[is_live]] = FLOOR
        middle, square = corner + self.size.conjugate() / 2, complex(self.cell, self.cell)

        def centre(row: int, column: int) -> Point:
            return corner + complex(column + 0.5, -row - 0.5) * self.cell

        if max(self.shape) > MAX_DRAWN:
            yield Raster(middle, self.size, colours)
            ends = self.places[states[self.model.is_end[states]]]
            for row, column in ends.tolist() if len(ends) <= MAX_RINGS else []:
                yield Oval(centre(row, column), square + complex(8, 8), None)
        else:
            for row, column in np.ndindex(*self.shape):
                yield Box(centre(row, column), square, as_hex(colours[row, column]), RULE, 0.6)
            for row, column in np.argwhere(is_unused & (characters != ".")).tolist():
                letter = [labels.words(characters[row, column], GREY)]
                yield Text(centre(row, column), letter, self.cell * 0.24)
            for state, (row, column) in zip(states, self.places[states].tolist(), strict=True):
                yield from self.contents(state, centre(row, column), self.model.grid[row][column])
        yield Box(middle, self.size, None, INK, 1.5)

    def contents(self, state: int, centre: Point, character: str) -> Iterator[Shape]:
        model, solution, cell = self.model, self.solution, self.cell
        is_terminal, is_roomy = model.is_end[state], max(self.shape) <= MAX_WRITTEN
        letter = [labels.words(character)] * (character != ".")
        if is_terminal:
            yield Box(centre, complex(cell, cell) * 0.88, None, INK, 1.0)
        if not solution:
            last = model.terminal_values[state]
            notes = [labels.number(last)] * bool(last != 0)
            is_start = model.start_is_given and model.start[state] != 0
            lines = letter + (notes + [labels.words("start")] * bool(is_start)) * is_roomy
            yield _fitted(centre, lines, cell * (0.24 if is_roomy else 0.6), cell * 0.8)
            return
        if is_roomy:
            yield Text(centre + complex(-0.32, 0.31) * cell, letter, cell * 0.17)
            yield (value := Text(centre, self.written[state], self.font))
            if len(value.lines) > 1:
                yield line(centre - value.size.real / 2, centre + value.size.real / 2, weight=0.7)
        elif is_terminal:
            yield Text(centre, letter, cell * 0.6)
        yield from self.moves(state, centre, is_roomy)

    def moves(self, state: int, centre: Point, is_roomy: bool) -> Iterator[Shape]:
        """An arrow for each marked action, larger if it is likelier, or its name."""
        cell, choices = self.cell, self.model.choices(state)
        marked = {self.model.action(c): self.marks[c] for c in choices if self.marks[c] > 0}
        for action, share in marked.items():
            if way := self.directions.get(action):
                scale = max(0.25, sqrt(share / max(marked.values())))
                inner, outer = (0.29, 0.475) if is_roomy else (-0.3 * (len(marked) == 1), 0.4)
                start, end = (inner, inner + (outer - inner) * scale)
                head = cell * scale * (0.13 if is_roomy else 0.26)
                weight = cell * scale / (36 if is_roomy else 18)
                yield line(
                    centre + way * cell * start, centre + way * cell * end, INK, weight, head
                )
        named = [action for action in marked if action not in self.directions]
        if named and is_roomy:
            text = [labels.name(", ".join(named))]
            yield _fitted(centre - 0.19j * cell, text, cell * 0.14, cell * 0.9)
        elif named:
            yield Box(centre, complex(cell, cell) * 0.2, INK, INK, 0)

    def colour_bar(self, left: float) -> Iterator[Shape]:
        steps, height, width = 40, max(self.size.imag, 120.0), 14.0
        low, high = self.colormap.low, self.colormap.high
        for index, colour in enumerate(self.colormap.colours(np.linspace(high, low, steps))):
            centre = complex(left, -(index + 0.5) * height / steps)
            yield Box(centre, complex(width, height / steps), as_hex(colour), as_hex(colour), 0.5)
        yield Box(complex(left, -height / 2), complex(width, height), None, INK, 0.8)
        for share in np.linspace(0, 1, 5).tolist():
            tick = high + (low - high) * share
            lines = [
                labels.number(tick if abs(tick) > (high - low) * 1e-9 or share % 1 == 0 else 0.0)
            ]
            yield Text(
                complex(left + width + extent(lines, FONT).real / 2, -share * height), lines, FONT
            )


def _stacked(value: Label) -> list[Label]:
    """A fraction takes two lines, since a cell is narrow."""
    return [*map(labels.words, value.text.split("/"))] if "/" in value.text else [value]


def _fitted(centre: Point, lines: list[Label], font: float, room: float) -> Text:
    """Text in this font, or in a smaller one if it would be wider than the room."""
    return Text(centre, lines, min(font, room / (extent(lines, 1).real or 1)))
