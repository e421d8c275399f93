"""An action's label, with the name and the arguments that it is made of."""

from __future__ import annotations

import re
from collections.abc import Iterable
from fractions import Fraction
from typing import Any, TypeVar

import numpy as np

from mdpdsl.model.arithmetic import Indices
from mdpdsl.model.states import label_of

CALL = re.compile(r"(\w+)\(([^()]+)\)")
NUMBER = re.compile(r"-?[0-9]{1,99}(\.[0-9]{1,99}|/[1-9][0-9]{0,99})?")
Label = TypeVar("Label", bound=str)


class Action(str):
    """The label `order(7)` has the `name` "order", `arguments` (7,) and `parameters` ("q",).

    Only a declared action has names for its parameters.
    """

    __slots__ = ("arguments", "name", "parameters")
    name: str
    arguments: tuple[Any, ...]
    parameters: tuple[str, ...]

    @staticmethod
    def of(name: str, arguments: tuple[Any, ...], parameters: tuple[str, ...]) -> Action:
        action = Action(f"{name}({','.join(map(label_of, arguments))})" if arguments else name)
        action.name, action.arguments, action.parameters = name, arguments, parameters
        return action

    def __getattr__(self, part: str) -> Any:
        """An arrow's or an imported label is taken apart only when a part is asked for."""
        if part not in Action.__slots__:
            raise AttributeError(f"an action has no attribute {part!r}")
        call = CALL.fullmatch(self)
        self.name, self.parameters = call[1] if call else str(self), ()
        self.arguments = tuple(_value(x.strip()) for x in call[2].split(",")) if call else ()
        return getattr(self, part)


def numbered(labels: Iterable[Label], numbers: dict[Label, int]) -> Indices:
    """The number of each label. A new one is added to `numbers`, with the next that is free."""
    return np.array([numbers.setdefault(label, len(numbers)) for label in labels], np.int32)


def _value(text: str) -> Any:
    if number := NUMBER.fullmatch(text):
        return Fraction(text) if number[1] else int(text)
    return {"true": True, "false": False}.get(text, text)
