"""States and actions as places along an axis."""

import re
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from mdpdsl.analysis.groups import combination_numbers
from mdpdsl.model.actions import Action
from mdpdsl.model.arithmetic import Array, Indices
from mdpdsl.model.states import Place, States, Variable, label_of
from mdpdsl.pictures.scene import labels
from mdpdsl.pictures.scene.style import plain
from mdpdsl.runtime.errors import MdpError, did_you_mean, listing

MAX_TICKS = 12
MAX_PANELS = 12
LARGEST_PLACE = 1e15
"""Doubles cannot tell larger whole numbers apart, so those are spaced evenly, like names."""

Panels = list[tuple[str, Array]]
"""The name of each panel, and the items in it."""


class Scale(NamedTuple):
    """Item i is at level `level[i]`. Each level has a name, and perhaps a number."""

    title: str
    level: Indices
    names: Sequence[str]
    numbers: Array | None = None
    falls: bool = False
    """Whether it runs downwards, as the rows of a grid do."""

    @property
    def size(self) -> int:
        return len(self.names)

    @property
    def places(self) -> Array:
        """Where each level lies, if numbers keep their distances."""
        return np.arange(self.size) if self.numbers is None else self.numbers

    def label(self, axis: Any, by_level: bool = False) -> None:
        """Title and tick an axis that is measured in `places`, or else in levels."""
        from matplotlib.ticker import MaxNLocator  # A grid in TikZ does without Matplotlib.

        axis.set_label_text(plain(self.title))
        places = np.arange(self.size) if by_level else self.places
        if len(places) <= MAX_TICKS and len(set(np.diff(places))) <= 1:
            axis.set_ticks(places, [self.name(level) for level in range(len(places))])
            return
        is_whole = bool((places % 1 == 0).all())
        axis.set_major_locator(MaxNLocator("auto", integer=is_whole, steps=[1, 2, 5, 10]))
        if by_level or self.numbers is None:
            axis.set_major_formatter(lambda level, _: self.name(round(level)))

    def name(self, level: int) -> str:
        if not 0 <= level < self.size:
            return ""
        return plain(re.sub(r"^-(?=\d)", "−", labels.name(self.names[level]).text))


def of_states(names: States, states: Indices) -> list[Scale]:
    """A scale for each variable, whose items are these states. A place of a grid makes two."""
    scales = []
    for name, domain, position in names.variables:
        used, level = np.unique(position[states], return_inverse=True)
        values = [domain[index] for index in used.tolist()]
        if values and all(isinstance(value, Place) for value in values):
            for part in ("col", "row"):
                numbers, index = np.unique([getattr(v, part) for v in values], return_inverse=True)
                scale = _in_order(
                    part if name == "pos" else f"{name}.{part}", index[level], numbers.tolist()
                )
                scales.append(scale._replace(falls=part == "row" and type(values[0]) is Place))
        elif all(map(_has_a_place, values)):
            scales.append(_in_order(name, level, values))
        else:
            scales.append(Scale(name, level, list(map(label_of, values))))
    return scales


def as_declared(variable: Variable, states: Indices) -> Scale:
    """A variable's values as mere names, in the order of its declaration."""
    used, level = np.unique(variable.position[states], return_inverse=True)
    return Scale(variable.name, level, [label_of(variable.values[i]) for i in used.tolist()])


def of_table(title: str, count: int) -> Scale:
    """Items in their order, which are too many to name."""
    return Scale(title, np.arange(count), [""] * count, np.arange(count))


def varying(names: States, states: Indices) -> list[Scale]:
    return [scale for scale in of_states(names, states) if scale.size > 1]


def longest_first(scales: Sequence[Scale]) -> list[Scale]:
    return sorted(scales, key=lambda scale: -scale.size)


def longest_two(scales: Sequence[Scale]) -> list[Scale]:
    """They keep their order."""
    places = sorted(range(len(scales)), key=lambda place: -scales[place].size)
    return [scales[place] for place in sorted(places[:2])]


def named(title: str, scales: Sequence[Scale]) -> Scale:
    titles = [scale.title for scale in scales]
    if title not in titles:
        known = f"the variables are {listing(titles)}" if titles else "the model has no variables"
        raise MdpError(f"there is no variable {title}", hint=did_you_mean(title, titles, known))
    return scales[titles.index(title)]


def numbered(scales: Sequence[Scale], count: int) -> Indices:
    """For each item, the number of its combination of values."""
    return combination_numbers((scale.level for scale in scales), count)


def combinations(scales: Sequence[Scale], count: int, most: int = MAX_PANELS) -> Panels:
    """A panel for each combination of values that occurs, or none if there are too many."""
    panel = numbered(scales, count)
    if panel.max() >= most:
        return []
    groups = (np.flatnonzero(panel == number) for number in range(panel.max() + 1))
    return [
        (", ".join(f"{s.title} = {s.names[s.level[items[0]]]}" for s in scales), items)
        for items in groups
    ]


def of_actions(known: Sequence[Action], taken: Indices) -> Scale:
    """Actions such as stake(1) and stake(5) lie at their numbers. `taken` indexes those `known`."""
    used, level = np.unique(taken, return_inverse=True)
    verb = known[0].name
    if all(a.name == verb and len(a.arguments) == 1 and _has_a_place(*a.arguments) for a in known):
        return _in_order(verb, level, [known[index].arguments[0] for index in used.tolist()])
    if len(known) <= MAX_TICKS:
        return Scale("action", taken, known)
    return Scale("action", level, [known[index] for index in used.tolist()])


def _has_a_place(value: Any) -> bool:
    return type(value) in (int, Fraction) and abs(value) < LARGEST_PLACE


def _in_order(title: str, level: Indices, values: list[Any]) -> Scale:
    numbers = np.array(values, float)
    order = np.argsort(numbers)
    return Scale(
        title, np.argsort(order)[level], [label_of(values[i]) for i in order], numbers[order]
    )
