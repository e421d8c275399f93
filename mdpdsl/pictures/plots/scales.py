"""States and actions as places along an axis."""

import re
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from matplotlib.ticker import FuncFormatter, MaxNLocator

from mdpdsl.model.arithmetic import Array
from mdpdsl.model.model import Model
from mdpdsl.model.states import Variable, label_of
from mdpdsl.pictures.scene import labels
from mdpdsl.pictures.scene.style import plain

MAX_TICKS = 12
LARGEST_PLACE = 1e15
"""Doubles cannot tell larger whole numbers apart, so those are spaced evenly, like names."""


class Scale(NamedTuple):
    """Item i is at level `level[i]`. Each level has a name, and perhaps a number."""

    title: str
    level: Array
    names: Sequence[str]
    numbers: Array | None = None

    @property
    def places(self) -> Array:
        """Where each level lies, if numbers keep their distances."""
        return np.arange(len(self.names)) if self.numbers is None else self.numbers

    def label(self, axis: Any, by_level: bool = False) -> None:
        """Title and tick an axis that is measured in `places`, or else in levels."""
        axis.set_label_text(plain(self.title))
        places = np.arange(len(self.names)) if by_level else self.places
        if len(places) <= MAX_TICKS and len(set(np.diff(places))) <= 1:
            axis.set_ticks(places, [self.name(level) for level in range(len(places))])
            return
        is_whole = bool((places % 1 == 0).all())
        axis.set_major_locator(MaxNLocator("auto", integer=is_whole, steps=[1, 2, 5, 10]))
        if by_level or self.numbers is None:
            axis.set_major_formatter(FuncFormatter(lambda level, _: self.name(round(level))))

    def name(self, level: int) -> str:
        if not 0 <= level < len(self.names):
            return ""
        return plain(re.sub(r"^-(?=\d)", "−", labels.name(self.names[level]).text))


def of_variable(variable: Variable) -> Scale:
    used, level = np.unique(variable.position, return_inverse=True)
    values = [variable.values[index] for index in used.tolist()]
    if all(map(_has_a_place, values)):
        return _in_order(variable.name, level, values)
    return Scale(variable.name, level, list(map(label_of, values)))


def varying(model: Model) -> list[Scale]:
    """The variables that take more than one value. A grid's place is not on a scale."""
    scales = [] if model.grid else map(of_variable, model.states.variables)
    return [scale for scale in scales if len(scale.names) > 1]


def of_actions(model: Model, choices: Array) -> Scale:
    """Actions such as stake(1) and stake(5) lie at their numbers."""
    used, level = np.unique(model.action_of[choices], return_inverse=True)
    verb = model.actions[0].name
    if all(
        a.name == verb and len(a.arguments) == 1 and _has_a_place(*a.arguments)
        for a in model.actions
    ):
        return _in_order(
            verb, level, [model.actions[index].arguments[0] for index in used.tolist()]
        )
    if len(model.actions) <= MAX_TICKS:
        return Scale("action", model.action_of[choices], model.actions)
    return Scale("action", level, [model.actions[index] for index in used.tolist()])


def _has_a_place(value: Any) -> bool:
    return type(value) in (int, Fraction) and abs(value) < LARGEST_PLACE


def _in_order(title: str, level: Array, values: list[Any]) -> Scale:
    numbers = np.array(values, float)
    order = np.argsort(numbers)
    return Scale(
        title, np.argsort(order)[level], [label_of(values[i]) for i in order], numbers[order]
    )
