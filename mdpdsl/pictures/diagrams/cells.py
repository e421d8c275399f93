"""What one cell of a grid holds: the question, a value with arrows, or Q-values."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import floor, log10, sqrt

import numpy as np

from mdpdsl.model.actions import Action
from mdpdsl.model.arithmetic import Array, Indices, Number
from mdpdsl.model.bounded import Bounded
from mdpdsl.model.model import Model
from mdpdsl.model.states import label_of
from mdpdsl.pictures import overlays
from mdpdsl.pictures.diagrams.branches import branches_of
from mdpdsl.pictures.overlays import Overlay
from mdpdsl.pictures.scene import labels
from mdpdsl.pictures.scene.colormap import Colormap, as_hex
from mdpdsl.pictures.scene.labels import Label
from mdpdsl.pictures.scene.shapes import (
    WHITE,
    Box,
    Point,
    Polygon,
    Shape,
    Text,
    extent,
    fitted,
    line,
)
from mdpdsl.pictures.scene.style import INK, NARROW
from mdpdsl.report.grids import arrows_for

DIRECTIONS = {"↑": 1j, "→": 1, "↓": -1j, "←": -1}
LONGEST_LIST = 16
"""Characters of tied actions that can be read in a cell."""
COLUMNS_AT_EASE = 5
"""A wider grid must save room, to be read in a page's column."""
COLUMN_EMS = 49
"""The width of that column, in the smallest type that can be read."""
MAX_TRANSITIONS = 200_000
"""A larger model is not searched for what its exits pay."""


@dataclass(frozen=True)
class Cells:
    model: Model
    side: float
    is_roomy: bool
    """Whether a cell can hold a number."""
    overlays: Sequence[Overlay]
    colormap: Colormap
    places: int | None = None
    """The decimal places of all values, if they must be short."""

    def in_a_column(self) -> "Cells":
        """With as many digits as can be read there, or else with colours and arrows alone."""
        whole = floor(log10(max(abs(self.colormap.low), abs(self.colormap.high)) or 1)) + 1
        for places in (None, max(0, 3 - whole), max(0, 2 - whole)):
            cells = replace(self, places=places)
            if len(self.model.source.grid[0]) * self.side <= COLUMN_EMS * cells.font:
                return cells
        return replace(self, is_roomy=False)

    @cached_property
    def directions(self) -> dict[str, Point]:
        """A map of two variables has no arrows, since `up` need not lead up in it."""
        arrows = arrows_for(self.model) if self.model.source.grid else {}
        return {action: DIRECTIONS[arrow] for action, arrow in arrows.items()}

    @cached_property
    def is_tight(self) -> bool:
        grid = self.model.source.grid
        return NARROW.get() and bool(grid) and len(grid[0]) > COLUMNS_AT_EASE

    @cached_property
    def font(self) -> float:
        """One size for all values, at which the widest fits between two arrows."""
        states = range(self.model.states.combinations)
        known = (each.values for each in self.overlays if each.values)
        sizes = [extent(self.value(values, state), 1) for values in known for state in states]
        widest, tallest = max(size.real for size in sizes), max(size.imag for size in sizes)
        has_arrows = self.directions and any(each.marks is not None for each in self.overlays)
        room = (0.67 if self.is_tight else 0.58) if has_arrows else 0.8
        return self.side * min(0.5 / tallest, 0.27, room / widest)

    @cached_property
    def note_font(self) -> float:
        """Of the letters and actions beside a value, which is the largest text."""
        has_values = any(each.values is not None for each in self.overlays)
        if not self.is_roomy:
            return self.side * 0.5
        return self.font if has_values else self.side * 0.24

    @cached_property
    def q_font(self) -> float:
        choices = range(len(self.model.action_of))
        known = (each.q for each in self.overlays if each.q)
        widest = max(overlays.amount(*q.item(choice)).ems for q in known for choice in choices)
        return self.side * min(0.14, 0.37 / widest)

    @cached_property
    def exits(self) -> dict[int, Number]:
        """What is paid for ending in a terminal cell, or for leaving by a cell that only ends.

        A reward that other moves pay too is the price of a step, and no mark of an exit.
        """
        model, paid = self.model, defaultdict(set)
        if model.transitions.entries(model.row_of) > MAX_TRANSITIONS:
            return {}
        for choice, branches in branches_of(model, list(range(len(model.action_of)))).items():
            source = int(model.state_of[choice])
            for target, _, reward, is_mean, *_ in branches:
                is_out = target >= model.states.combinations
                paid[source].add(reward if is_out and not is_mean else None)
                if not is_out:
                    paid[target if model.is_end[target] else -1].add(None if is_mean else reward)
        steps = paid.pop(-1, set())
        sure = {state: rewards.pop() for state, rewards in paid.items() if len(rewards) == 1}
        return {s: r for s, r in sure.items() if r and not (model.is_end[s] and r in steps)}

    def contents(
        self, overlay: Overlay, states: Indices, centre: Point, character: str
    ) -> Iterator[Shape]:
        """Several states share a cell only on a bare grid."""
        state, side = int(states[0]), self.side
        is_terminal = (overlay.model or self.model).is_end[states].all()
        letter = [labels.words(character)] if character != "." else []
        if is_terminal:
            yield Box(centre, complex(side, side) * 0.88, None, INK, 1.0)
        if overlay.q is not None and not self.model.is_terminal[state]:
            yield from self.action_values(overlay, state, centre)
            return
        if overlay.values is None:
            lines = letter + (self.question(states, character) if self.is_roomy else [])
            yield fitted(centre, lines, side * (0.24 if self.is_roomy else 0.6), side * 0.8)
        elif self.is_roomy:
            value = Text(centre, self.value(overlay.values, state), self.font)
            if "/".join(each.text for each in value.lines) != _signed(character):
                corner = centre + complex(-0.3, 0.3) * side
                yield fitted(corner, letter, self.note_font, side * 0.3)
            yield value
            if len(value.lines) > 1:
                yield line(centre - value.size.real / 2, centre + value.size.real / 2, weight=0.7)
        elif is_terminal:
            yield fitted(centre, letter, side * 0.6, side * 0.8)
        if overlay.marks is not None:
            yield from self.moves(overlay.model or self.model, overlay.marks, state, centre)

    def value(self, values: Bounded, state: int) -> list[Label]:
        """A fraction takes two lines, since a cell is narrow."""
        number, bound = values.item(state)
        if self.places is not None and bound < 10.0**-self.places / 1000:
            number, bound = round(float(number), self.places) + 0.0, 0
        value = overlays.amount(number, bound)
        return [*map(labels.words, value.text.split("/"))] if "/" in value.text else [value]

    def question(self, states: Indices, character: str) -> list[Label]:
        """What a student needs to know of a place, if it is the same for all its states."""
        model, notes = self.model, []
        (last, *others) = set(model.terminal_values[states].tolist())
        if last != 0 and not others:
            notes.append(labels.number(last))
        (reward, *others) = {self.exits.get(state) for state in states.tolist()}
        if reward and not others:
            notes.append(labels.equation("c" if model.minimise else "r", labels.number(reward)))
        # A cell of the picture may be its own value already.
        notes = [note for note in notes if note.text.split()[-1] != _signed(character)]
        is_start = model.start_is_given and (model.start[states] != 0).any()
        return notes + ([labels.words("start")] if is_start else [])

    def moves(self, model: Model, marks: Array, state: int, centre: Point) -> Iterator[Shape]:
        """An arrow for each marked action, larger if it is likelier, or its name."""
        side, is_roomy, choices = self.side, self.is_roomy, model.choices(state)
        marked = {model.action(c): float(marks[c]) for c in choices if marks[c] > 0}
        for action, share in marked.items():
            if way := self.directions.get(action):
                scale = max(0.25, sqrt(share / max(marked.values())))
                inner, outer = (0.345, 0.485) if is_roomy else (-0.3 * (len(marked) == 1), 0.4)
                inner += 0.03 * (is_roomy and self.is_tight)  # Clear of a minus sign.
                start, end = (inner, inner + (outer - inner) * scale)
                head = side * scale * (0.12 if is_roomy else 0.26)
                weight = side * scale / (36 if is_roomy else 18)
                yield line(
                    centre + way * side * start, centre + way * side * end, INK, weight, head
                )
        named = [action for action in marked if action not in self.directions]
        if named and is_roomy:
            text, font = ", ".join(named), min(self.note_font, side * 0.17)
            if self.is_tight:
                text, font = ",".join(map(self.short_name, named)), self.note_font
            if len(named) > 1 and len(text) > LONGEST_LIST:
                text = named[0] + (", …" if model.source.grid else "*")
            below = centre - (0.21 if self.directions else 0.32) * side * 1j
            yield fitted(below, [labels.name(text)], font, side * 0.9)
        elif named and self.model.source.grid:
            yield Box(centre, complex(side, side) * 0.2, INK, INK, 0)
        elif named:
            text = self.short_name(named[0]) + ("*" if len(named) > 1 else "")
            yield fitted(centre, [labels.name(text.replace("-", "−"))], side * 0.55, side * 0.9)

    def short_name(self, action: Action) -> str:
        return ",".join(map(label_of, action.arguments if self.has_one_verb else ())) or action

    @cached_property
    def has_one_verb(self) -> bool:
        """Among the actions that have no arrow."""
        return len({each.name for each in self.model.actions if each not in self.directions}) == 1

    def action_values(self, overlay: Overlay, state: int, centre: Point) -> Iterator[Shape]:
        """A triangle for each direction, and the other actions by name in the middle."""
        assert overlay.q is not None and overlay.marks is not None
        model, half = self.model, self.side / 2
        texts: list[Text] = []
        borders: list[Box] = []
        named = []
        for choice in model.choices(state):
            value, is_marked = overlays.amount(*overlay.q.item(choice)), overlay.marks[choice] > 0
            if way := self.directions.get(model.action(choice)):
                points = [centre, centre + way * half * (1 + 1j), centre + way * half * (1 - 1j)]
                colour = self.colormap.colours(np.array(float(overlay.q.values[choice])))
                yield Polygon(points, as_hex(colour), WHITE, 0.6)
                reach = 0.57 if way.real else 0.7
                texts.append(text := Text(centre + way * half * reach, [value], self.q_font))
                if is_marked:
                    borders.append(Box(text.centre, text.size + 1, WHITE, INK, 1.0))
            else:
                named.append((Label([f"{model.action(choice)} ", *value.parts]), is_marked))
        yield Box(centre, complex(self.side, self.side), None, INK, 0.8)
        yield from borders
        yield from texts
        font = min(self.side * 0.15, self.side * (0.25 if texts else 0.7) / (len(named) or 1))
        for index, (label, is_marked) in enumerate(named):
            rows_up = (len(named) - 1) / 2 - index
            place = centre + 1.4j * font * rows_up + 0.3j * half * bool(texts)
            text = fitted(place, [label], font, self.side * 0.8)
            if is_marked:
                yield Box(place, text.size + 1, WHITE, INK, 1.0)
            yield text


def _signed(character: str) -> str:
    """A cell of the picture, as its number would be written."""
    return character.lstrip("+").replace("-", "−")
