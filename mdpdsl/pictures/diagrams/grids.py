"""A grid as its picture: walls, marked places and terminals, and with values a heat map."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from math import ceil
from typing import NamedTuple

import numpy as np

from mdpdsl.model.arithmetic import Doubles, Indices, Mask, Symbolic
from mdpdsl.model.model import Model
from mdpdsl.pictures import overlays
from mdpdsl.pictures.diagrams.cells import Cells
from mdpdsl.pictures.overlays import Overlay
from mdpdsl.pictures.scene import labels, scales
from mdpdsl.pictures.scene.colormap import Colormap, as_hex
from mdpdsl.pictures.scene.scales import MAX_PANELS, Panels, Scale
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
    corners,
    extent,
    fitted,
    line,
    tiled,
)
from mdpdsl.pictures.scene.style import GREY, INK
from mdpdsl.report.grids import is_from_below, places_of
from mdpdsl.runtime.errors import MdpError
from mdpdsl.runtime.options import Option
from mdpdsl.solvers.results import Solution

MAX_WRITTEN, MAX_DRAWN = 16, 48
"""The longest side of a grid whose cells hold numbers, and of one whose cells hold arrows."""
MAX_RINGS = 50
"""On a grid of colours alone, so many terminals are ringed."""
MAX_TICKS = 24
CELL, LONGEST_SIDE, GAP = 72.0, 800.0, 16.0
WALL, FLOOR, UNUSED = (0.27, 0.28, 0.30), (1.0, 1.0, 1.0), (0.88, 0.88, 0.88)
RULE, PATH = "#B0B0B0", "#B0206E"


class Ticks(NamedTuple):
    """The names of the rows from the top, or of the columns from the left."""

    title: str
    names: Sequence[str]


class Board(NamedTuple):
    """Where a model's states lie: on its grid, or on a map over two of its variables."""

    model: Model
    places: Indices
    """The row and column of each state."""
    rows: Ticks
    columns: Ticks
    panels: Panels
    """The states that are drawn, by their combination of the other variables."""


def panels_by(others: Sequence[Scale], states: Indices, most: int = MAX_PANELS) -> Panels:
    return [(name, states[items]) for name, items in scales.combinations(others, len(states), most)]


def board_of(model: Model, chosen: Mask | None = None) -> Board:
    """The model's own grid. If there would be too many copies, all states share one."""
    others, states = _other_variables(model, chosen)
    rows, columns = range(len(model.source.grid)), range(len(model.source.grid[0]))
    if is_from_below(model):
        rows, columns = range(len(rows), 0, -1), range(1, len(columns) + 1)
    ticks = Ticks("row", [*map(str, rows)]), Ticks("column", [*map(str, columns)])
    return Board(model, places_of(model), *ticks, panels_by(others, states) or [("", states)])


def fits(model: Model, chosen: Mask | None = None) -> bool:
    """A grid is drawn once for each combination of the other variables, if those are few."""
    return bool(model.source.grid) and 0 < _copies(model, chosen) <= MAX_PANELS


def check_grid(model: Model, chosen: Mask, is_solved: bool, q: bool) -> None:
    if not model.source.grid:
        raise MdpError(
            "this model has no grid", hint=f"leave out {Option.KIND}, or try {Option.KIND:graph}"
        )
    hint = (
        f"draw one state's backup with {Option.STATE:NAME}, "
        f"or make the model smaller with {Option.SET}"
    )
    if not (count := _copies(model, chosen)):
        raise MdpError("none of the chosen states lies on the grid")
    if is_solved and count > MAX_PANELS:
        raise MdpError(
            f"the other variables make {count:,} copies of the grid; the limit is {MAX_PANELS}",
            hint=f"choose some with {Option.WHERE}, or {hint}",
        )
    if q and max(len(model.source.grid), len(model.source.grid[0])) > MAX_WRITTEN:
        raise MdpError(f"Q-values fit on a grid of at most {MAX_WRITTEN} a side", hint=hint)


def _other_variables(model: Model, chosen: Mask | None) -> tuple[list[Scale], Indices]:
    """Their scales, and the chosen states that lie on the grid."""
    count = model.states.combinations
    states = np.arange(count) if chosen is None else np.flatnonzero(chosen[:count])
    others = (variable for variable in model.states.variables if variable.name != "pos")
    return [scales.as_declared(variable, states) for variable in others], states


def _copies(model: Model, chosen: Mask | None) -> int:
    others, states = _other_variables(model, chosen)
    return int(scales.numbered(others, len(states)).max(initial=-1)) + 1


def scene(model: Model, solution: Solution | None, q: bool, chosen: Mask) -> Scene:
    """The question, or with a solution the answer."""
    board, phrases = board_of(model, chosen), overlays.setting(model, solution)
    if solution is None:
        return HeatMap(board, [Overlay()]).scene(phrases)
    values, marks = overlays.values(solution), overlays.marks(solution)
    heat_map = HeatMap(board, [Overlay(values, marks, solution.backup.q if q else None)])
    phrases.append("Q of each action" if q else overlays.quantity(solution))
    if heat_map.side <= MAX_DRAWN and model.has_choices_to_make:
        phrases.append(("boxed: " if q else "") + overlays.marked_actions(solution))
    return heat_map.scene(phrases)


@dataclass(frozen=True)
class HeatMap:
    """A copy of the board for each overlay, all in the same colours and type."""

    board: Board
    overlays: Sequence[Overlay]

    @cached_property
    def shape(self) -> tuple[int, int]:
        return len(self.board.rows.names), len(self.board.columns.names)

    @property
    def side(self) -> int:
        return max(self.shape)

    @cached_property
    def cell(self) -> float:
        return min(CELL, LONGEST_SIDE / self.side)

    @cached_property
    def size(self) -> Point:
        return complex(self.shape[1], self.shape[0]) * self.cell

    @cached_property
    def is_from_above(self) -> bool:
        return bool(self.board.model.source.grid) and not is_from_below(self.board.model)

    def font(self, frames: int = 1) -> float:
        """Of ticks and titles. They must be read on a slide, but are no larger than the values."""
        font = max(FONT, max(self.size.real, self.size.imag) / 36) * min(2, frames**0.3)
        has_numbers = self.has_values and self.cells.is_roomy
        return min(font, self.cells.font) if has_numbers else font

    @cached_property
    def cells(self) -> Cells:
        model, is_roomy = self.board.model, self.side <= MAX_WRITTEN
        cells = Cells(model, self.cell, is_roomy, self.overlays, self.colormap)
        return cells.in_a_column() if cells.is_tight and is_roomy and self.has_values else cells

    @cached_property
    def has_values(self) -> bool:
        return any(overlay.values is not None for overlay in self.overlays)

    @cached_property
    def colormap(self) -> Colormap:
        minimise = self.board.model.minimise
        drawn = np.concatenate([states for _, states in self.board.panels])
        heights = [self.heights(overlay)[drawn] for overlay in self.overlays]
        heights += [overlay.q.values.astype(float) for overlay in self.overlays if overlay.q]
        if self.has_values:
            return Colormap.over(np.concatenate(heights), minimise)
        largest = float(abs(heights[0]).max()) or 1.0
        return Colormap(-largest, largest, minimise)

    def heights(self, overlay: Overlay) -> Doubles:
        """The number that colours each state. Symbols have no colour."""
        values = overlay.values.values if overlay.values else self.board.model.terminal_values
        values = values[: len(self.board.places)]
        is_symbolic = values.dtype == object and any(isinstance(v, Symbolic) for v in set(values))
        return np.zeros(len(values)) if is_symbolic else values.astype(float)

    def scene(self, phrases: Sequence[str]) -> Scene:
        """All the overlays side by side."""
        font = self.font(len(self.overlays))
        frames = [self.frame(overlay, font) for overlay in self.overlays]
        return self.with_key(tiled(frames, GAP), phrases, font)

    def pages(self, phrases: Sequence[str]) -> list[Scene]:
        """A scene for each overlay."""
        font = self.font()
        return [self.with_key(self.frame(each, font), phrases, font) for each in self.overlays]

    def with_key(self, scene: Scene, phrases: Sequence[str], font: float) -> Scene:
        if self.has_values and not self.cells.is_roomy:
            scene = [*scene, *self.colour_bar(corners(scene)[1].real + GAP, font)]
        return captioned(scene, phrases, font)

    def frame(self, overlay: Overlay, font: float) -> Scene:
        """The panels of one overlay, each under its title."""
        panels = []
        for title, states in self.board.panels:
            panel = list(self.panel(overlay, states))
            if not (self.has_values and self.is_from_above):
                panel += self.ticks()
            if heading := ", ".join(filter(None, [overlay.title, title])):
                above = complex(self.size.real / 2, corners(panel)[1].imag + font / 2)
                panel.append(fitted(above, [labels.words(heading)], font, self.size.real))
            panels.append(panel)
        return tiled(panels, GAP)

    def centre(self, row: int, column: int) -> Point:
        return complex(column + 0.5, -row - 0.5) * self.cell

    def panel(self, overlay: Overlay, states: Indices) -> Iterator[Shape]:
        """One copy of the board, whose top left is at 0."""
        model, places = self.board.model, self.board.places
        characters = np.array(model.source.grid) if model.source.grid else np.full(self.shape, ".")
        colours = np.where((characters == "#")[..., None], WALL, UNUSED)
        rows, columns = places[states].T
        is_unused = characters != "#"
        is_unused[rows, columns] = False
        colours[rows, columns] = self.colormap.colours(self.heights(overlay)[states])
        if overlay.values is None:
            is_live = ~model.is_terminal[states]
            colours[rows[is_live], columns[is_live]] = FLOOR
        middle, square = self.size.conjugate() / 2, complex(self.cell, self.cell)
        if self.side > MAX_DRAWN:
            yield Raster(middle, self.size, colours)
            yield from self.path(overlay.path, states)
            ends = np.unique(places[states[model.is_end[states]]], axis=0)
            for row, column in ends.tolist() if len(ends) <= MAX_RINGS else []:
                yield Oval(self.centre(row, column), square + complex(8, 8), None)
        else:
            for row, column in np.ndindex(*self.shape):
                yield Box(self.centre(row, column), square, as_hex(colours[row, column]), RULE, 0.6)
            for row, column in np.argwhere(is_unused & (characters != ".")).tolist():
                letter = [labels.words(characters[row, column], GREY)]
                yield Text(self.centre(row, column), letter, self.cells.note_font)
            yield from self.path(overlay.path, states)
            spots = rows * self.shape[1] + columns
            for spot in np.unique(spots).tolist():
                place, here = divmod(spot, self.shape[1]), states[spots == spot]
                centre = self.centre(*place)
                yield from self.cells.contents(overlay, here, centre, characters[place])
            if overlay.marks is not None and not model.source.grid:
                yield from self.borders(overlay.model or model, overlay.marks, states)
        yield Box(middle, self.size, None, INK, 1.5)

    def borders(self, model: Model, marks: Mask, states: Indices) -> Iterator[Shape]:
        """The contours of a policy on a map: a line wherever the first marked action changes."""
        actions = np.full(self.shape, np.nan)
        actions[*self.board.places[states].T] = overlays.first_actions(model, marks != 0)[states]
        for axis, onward in enumerate((-0.5j * self.cell, 0.5 * self.cell)):
            for row, column in np.argwhere(abs(np.diff(actions, axis=axis)) > 0).tolist():
                middle = self.centre(row, column) + onward
                yield line(middle - 1j * onward, middle + 1j * onward, INK, self.font() / 8)

    def path(self, visited: Sequence[int], states: Indices) -> Iterator[Shape]:
        """Each move that starts in this panel. It runs beside the centres, which hold numbers."""
        places, here = self.board.places, set(states.tolist())
        aside, weight = self.cell * (0.25 - 0.25j), max(1, self.cell / 28)
        for state, target in dict.fromkeys(pairwise(visited)):
            if state in here and target < len(places):
                start, end = self.centre(*places[state]), self.centre(*places[target])
                if start != end:
                    yield line(start + aside, end + aside, PATH, weight, self.cell / 7)

    def ticks(self) -> Iterator[Shape]:
        rows, columns, font = self.board.rows, self.board.columns, self.font()
        top, outwards = (0.0, 1) if self.is_from_above else (-self.size.imag, -1)
        step = 1 if self.side <= MAX_TICKS else 5 * ceil(self.side / 5 / MAX_TICKS * 2)
        for column in range(0, self.shape[1], step):
            place = complex(self.centre(0, column).real, top + outwards * 0.9 * font)
            yield fitted(place, [labels.name(columns.names[column], GREY)], font, self.cell * step)
        names = {row: [labels.name(rows.names[row], GREY)] for row in range(0, self.shape[0], step)}
        widest = max(extent(name, font).real for name in names.values())
        for row, name in names.items():
            yield Text(complex(-(font + widest) / 2, self.centre(row, 0).imag), name, font)
        place = complex(self.size.real / 2, top + outwards * 2.1 * font)
        yield Text(place, [labels.name(columns.title, GREY)], font)
        title = [labels.name(rows.title, GREY)]
        left = -font - widest - extent(title, font).real / 2
        yield Text(complex(left, -self.size.imag / 2), title, font)

    def colour_bar(self, left: float, font: float) -> Iterator[Shape]:
        steps, height, width = 40, max(self.size.imag, 10 * font), 1.2 * font
        low, high = self.colormap.low, self.colormap.high
        for index, colour in enumerate(self.colormap.colours(np.linspace(high, low, steps))):
            centre = complex(left + width / 2, -(index + 0.5) * height / steps)
            yield Box(centre, complex(width, height / steps), as_hex(colour), as_hex(colour), 0.5)
        yield Box(complex(left + width / 2, -height / 2), complex(width, height), None, INK, 0.8)
        for share in np.linspace(0, 1, 5).tolist():
            tick = high + (low - high) * share
            is_rounding = 0 < share < 1 and abs(tick) <= (high - low) * 1e-9
            lines = [labels.number(0.0 if is_rounding else tick)]
            across = left + 1.5 * width + extent(lines, font).real / 2
            yield Text(complex(across, -share * height), lines, font)
