"""Data frames and series in place of arrays. They are matched by their labels, not by position."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from mdpdsl.model.states import States
from mdpdsl.runtime.errors import MdpError, listing


def is_labelled(given: Any) -> bool:
    return hasattr(given, "iloc")


def _labels(axis: Any) -> list[str]:
    return list(map(str, axis))


def in_order(given: Any, name: str, *wanted: Sequence[str] | None) -> Any:
    """The numbers of a frame or a series, with each axis in the order of the names for it."""
    if not is_labelled(given):
        return given
    numbers = given.to_numpy()
    for axis, (labels, names) in enumerate(zip(map(_labels, given.axes), wanted, strict=False)):
        place = {label: k for k, label in enumerate(labels)}
        if names is not None and len(labels) == len(names) and place.keys() == set(names):
            numbers = numbers.take([place[each] for each in names], axis)
        elif names is not None and labels != _labels(range(len(labels))):
            raise MdpError(f"{name} is labelled {listing(labels)}, and not {listing(names)}")
    return numbers


def state_labels(P: Any) -> list[str] | None:
    """Those of P's rows, or of its columns if the rows are only numbered."""
    frame = P[0] if isinstance(P, list | tuple) and P else P
    axes = map(_labels, frame.axes) if is_labelled(frame) else ()
    return next((labels for labels in axes if labels != _labels(range(len(labels)))), None)


def position(state: Any, states: States, are_labels: bool) -> Any:
    """A string is a state's name. A whole number is its index, unless that would mislead."""
    if isinstance(state, str):
        return states.index(state)
    if are_labels and isinstance(state, Integral) and states.find(state) not in (None, state):
        hint = f'give the name as a string, "{state}"'
        raise MdpError(f"{state} may be a state's label or an index", hint=hint)
    return state


def spread(given: Any, name: str, states: States, are_labels: bool) -> Any:
    """A dict from states to numbers as a list, with 0 for the others."""
    if is_labelled(given) and (labels := _labels(given.index)) != _labels(range(len(states))):
        are_names = are_labels or all(label in states for label in labels)
        if are_names:
            given = dict(zip(labels, given.to_numpy(), strict=True))
    if not isinstance(given, Mapping):
        return given
    numbers = np.zeros(len(states), object)
    for state, number in given.items():
        if (index := position(state, states, are_labels)) not in range(len(states)):
            raise MdpError(f"{name} holds {state}, which is outside 0..{len(states) - 1}")
        numbers[index] = number
    return numbers
