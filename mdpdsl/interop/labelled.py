"""Data frames and series in place of arrays. They are matched by their labels, not by position."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from mdpdsl.model.states import States
from mdpdsl.runtime.errors import MdpError, listing

Namings = Sequence[Iterable[Any] | None]
"""What an axis may be labelled with: the names that were given, or else P's own labels."""


def is_labelled(given: Any) -> bool:
    return hasattr(given, "iloc")


def labels_of(axis: Iterable[Any]) -> list[str]:
    return [unicodedata.normalize("NFC", str(label)) for label in axis]


def are_numbers(labels: Sequence[str]) -> bool:
    """Whether they are 0, 1, ... in any order."""
    return {*labels} == {*map(str, range(len(labels)))}


def parts(given: Any) -> list[Any]:
    """The frames and series in an argument, which may be a list of them."""
    if isinstance(given, list | tuple) and given and not np.isscalar(given[0]):
        return [part for each in given for part in parts(each)]
    return [given] if is_labelled(given) else []


def _dimensions(given: Any) -> int:
    if isinstance(given, list | tuple) and given:
        return 1 + _dimensions(given[0])
    return int(getattr(given, "ndim", 0))


def _places(axis: Iterable[Any], name: str, namings: Namings, count: int | None = None) -> Any:
    """Where each label belongs. Without a `count` of all the places, none may be left out."""
    labels, lists = labels_of(axis), [labels_of(each) for each in namings if each is not None]
    # The rows of a table of pairs may repeat their labels, if all arguments do so alike.
    if labels in lists[:1]:
        return np.arange(len(labels))
    # Where P has labels of its own, numbers serve only as pandas gives them by default.
    numbers = labels_of(range(count or len(labels)))
    for names in [*lists, numbers] if namings[-1] is None or labels == numbers else lists:
        place = {label: k for k, label in enumerate(names)}
        is_whole = count or len(labels) == len(names)
        if is_whole and len({*labels} & place.keys()) == len(labels):
            return np.array([place[label] for label in labels], int)
    wanted = listing(lists[0]) if lists else "0, 1, ..."
    hint = "use the labels of P, `states` and `actions`, once each; .to_numpy() goes by position"
    raise MdpError(f"{name} is labelled {listing(labels)}, and not {wanted}", hint=hint)


def in_order(given: Any, name: str, *axes: Namings) -> Any:
    """The same numbers without labels, each axis in the order of the names for it."""
    if not is_labelled(given):
        return [in_order(each, name, *axes[1:]) for each in given] if parts(given) else given
    numbers = given.to_numpy()
    for axis, (labels, namings) in enumerate(zip(given.axes, axes, strict=False)):
        numbers = numbers.take(_places(labels, name, namings).argsort(), axis)
    return numbers


def axes_by_label(
    P: Any, R: Any, states: Namings, actions: Any, layout: str | None
) -> tuple[Any, Any, Any]:
    """P and R without labels, and the actions, which the columns of R[s, a] may name."""
    is_chain = _dimensions(P) == 2
    if is_labelled(R) and R.ndim == 2 and actions is None:
        columns = labels_of(R.columns)
        if not are_numbers(columns) and not (is_chain and len(columns) > 1):
            actions = states[0] if {*columns} == {*(states[0] or ())} else columns
    by_action = [actions, None]
    axes = [states, by_action, states] if layout == "states" else [by_action, states, states]
    P = in_order(P, "P", *([states, states] if is_chain else axes))
    if _dimensions(R) < 3:
        axes = [states, states if is_chain and np.shape(R)[1:] != (1,) else by_action]
    return P, in_order(R, "R", *axes), actions


def pairs_by_label(
    P: Any, R: Any, state_of_row: Any, action_of_row: Any, states: Namings
) -> list[Any]:
    """Each without labels, in the order of P's rows."""
    rows = P.index if is_labelled(P) else None
    if rows is None and is_labelled(state_of_row):
        own = labels_of(state_of_row.index)
        rows = None if are_numbers(own) else own
    given = {"P": P, "R": R, "state_of_row": state_of_row, "action_of_row": action_of_row}
    return [in_order(each, name, [rows], states) for name, each in given.items()]


def state_labels(P: Any, rows_are_states: bool) -> list[str] | None:
    """Those of P's rows, or of its columns if the rows are not states, or only numbered."""
    for part in parts(P):
        rows, columns = labels_of(part.axes[0]), labels_of(part.axes[-1])
        is_square = rows_are_states and part.shape == (len(rows), len(rows))
        if is_square and (are_numbers(columns) or not are_numbers(rows)):
            return rows
        return None if are_numbers(columns) else columns
    return None


def names_in_order(names: Any, labels: Sequence[str] | None) -> Any:
    """A series of names is only a list, unless its own labels say what each is the name of."""
    if is_labelled(names):
        own = labels_of(names.index)
        if are_numbers(own) or {*own} == {*(labels or ())}:
            return in_order(names, "the series of names", [labels])
    return names


def position(state: Any, states: States, labels: Sequence[str] | None) -> Any:
    """A string is a state's name. A whole number is its index, unless that would mislead."""
    if isinstance(state, str):
        return states.index(state)
    if labels and isinstance(state, Integral) and states.find(state) not in (None, state):
        hint = f'give the name as a string, "{state}"'
        raise MdpError(f"{state} may be a state's label or an index", hint=hint)
    return state


def by_state(given: Any, name: str, states: States, labels: Sequence[str] | None) -> Any:
    """A series over some of the states, as a dict from their names."""
    if not is_labelled(given):
        return given
    places = _places(given.index, name, [states, labels], len(states))
    return dict(zip(states.labels(places), given.to_numpy().tolist(), strict=True))


def terminal_states(given: Any, states: States, labels: Sequence[str] | None) -> Any:
    """A series may list the terminal states, mark them as true, or give their values."""
    if not is_labelled(given) or given.ndim != 1 or all(isinstance(s, str) for s in given):
        return given
    if given.dtype.kind == "b":
        return [s for s, ends in by_state(given, "terminal", states, labels).items() if ends]
    are_whole = given.dtype.kind in "iu" and given.index.dtype.kind in "iu"
    if are_whole and given.between(0, len(states) - 1).all():
        hint = "give terminal.tolist() for the first, or terminal.to_dict() for the second"
        raise MdpError("terminal may list states, or give their values", hint=hint)
    return by_state(given, "terminal", states, labels)


def spread(given: Any, name: str, states: States, labels: Sequence[str] | None) -> Any:
    """A dict from states to numbers as a list, with 0 for the others."""
    if not isinstance(given, Mapping):
        return given
    numbers = np.zeros(len(states), object)
    for state, number in given.items():
        if (index := position(state, states, labels)) not in range(len(states)):
            raise MdpError(f"{name} holds {state}, which is outside 0..{len(states) - 1}")
        numbers[index] = number
    return numbers
