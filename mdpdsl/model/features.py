"""Features: the numbers that describe each state, or each choice, to a linear method."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from inspect import signature
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mdpdsl.model.arithmetic import Array, Indices, objects, rational
from mdpdsl.model.transitions import Rows, offsets, owners
from mdpdsl.runtime import limits
from mdpdsl.runtime.errors import MdpError

if TYPE_CHECKING:
    from mdpdsl.model.model import Model


@dataclass(frozen=True, eq=False)
class FeatureMatrix:
    """Φ, with a row for each state or choice. `columns` lists what is not 0 in each column."""

    columns: Rows
    height: int

    @staticmethod
    def of(row: Indices, column: Indices, values: Array, height: int, width: int) -> FeatureMatrix:
        order = np.flatnonzero(values != 0)
        order = order[np.argsort(column[order], kind="stable")]
        start = offsets(np.bincount(column[order], minlength=width))
        return FeatureMatrix(Rows(start, row[order].astype(np.int32), values[order]), height)

    @staticmethod
    def stack(parts: Sequence[FeatureMatrix]) -> FeatureMatrix:
        """One under another."""
        if len(parts) == 1:
            return parts[0]
        first = np.cumsum([0, *(part.height for part in parts)])
        entries = (part.entries(below) for part, below in zip(parts, first, strict=False))
        row, column, values = map(np.concatenate, zip(*entries, strict=True))
        return FeatureMatrix.of(row, column, values, first[-1], max(part.width for part in parts))

    @property
    def width(self) -> int:
        return len(self.columns)

    def entries(self, below: int = 0) -> tuple[Indices, Indices, Array]:
        columns = self.columns
        return columns.indices + below, owners(columns.indptr), columns.probability

    @cached_property
    def rows(self) -> Rows:
        row, column, values = self.entries()
        return FeatureMatrix.of(column, row, values, self.width, self.height).columns

    def take(self, kept: Indices, blocks: Indices | int = 0, count: int = 1) -> FeatureMatrix:
        """These rows. Each may be moved into one of `count` blocks of columns."""
        rows = self.rows.take(kept)
        row = owners(rows.indptr)
        column = rows.indices + self.width * np.broadcast_to(blocks, len(kept))[row]
        return FeatureMatrix.of(row, column, rows.probability, len(kept), self.width * count)

    def column(self, number: int) -> Array:
        own = slice(*self.columns.indptr[number : number + 2])
        found = np.zeros(self.height, self.columns.probability.dtype)
        found[self.columns.indices[own]] = self.columns.probability[own]
        return found

    def times(self, weights: Array) -> Array:
        return self.columns.spread(weights, self.height)

    def __abs__(self) -> FeatureMatrix:
        sizes = replace(self.columns, probability=abs(self.columns.probability))
        return FeatureMatrix(sizes, self.height)


class Features(NamedTuple):
    """Those of a terminal state are 0. Under a horizon, the steps come one after another."""

    of_states: FeatureMatrix | None = None
    of_choices: FeatureMatrix | None = None

    def for_values(self) -> FeatureMatrix:
        if self.of_states is None:
            hint = "write `features [...]` outside the actions, or pass a row for every state"
            raise MdpError("the values of states need features of the state alone", hint=hint)
        return self.of_states

    def for_actions(self, model: Model) -> FeatureMatrix:
        """With features of the state alone, each action has its own weights."""
        if self.of_choices is not None:
            return self.of_choices
        steps, numbers = list(model.steps()), action_numbers(model)
        states = [step.state_of + time * len(model.states) for time, step in enumerate(steps)]
        actions = [np.array([numbers[a] for a in x.actions], int)[x.action_of] for x in steps]
        require_few(self.for_values().width * len(numbers))
        return self.for_values().take(np.concatenate(states), np.concatenate(actions), len(numbers))


def action_numbers(model: Model) -> dict[str, int]:
    actions = dict.fromkeys(action for step in model.distinct_steps() for action in step.actions)
    return {action: number for number, action in enumerate(actions)}


def require_few(weights: int) -> None:
    if not 0 < weights <= limits.WEIGHTS:
        raise MdpError(f"this makes {weights:,} weights; there can be 1 to {limits.WEIGHTS:,}")


def features_of(model: Model, given: object = True) -> Features:
    """The model's own, or those of a matrix, or of a function of a state and perhaps an action."""
    if isinstance(given, Features):
        return given
    steps = [
        Features() if step.is_terminal.all() else _of_step(model, step, given)
        for step in model.steps()
    ]
    if model.criterion.has_horizon:
        steps.append(Features())
    of_states, of_choices = zip(*steps, strict=True)
    return Features(_stacked(of_states, len(model.states)), _stacked(of_choices, 0))


def _of_step(model: Model, step: Model, given: object) -> Features:
    if given is not True:
        return _by_function(step, given) if callable(given) else _by_matrix(step, given)
    if not model.source.features:
        hint = "write a line such as `features [1, x, x^2]`, "
        hint += "or in Python pass a matrix or a function"
        raise model.error("this model has no features", hint=hint)
    return model.source.features(step)


def _stacked(steps: Sequence[FeatureMatrix | None], height: int) -> FeatureMatrix | None:
    """If the first step has a matrix. A later one that has none gets so many rows of zeros."""
    if not (first := steps[0]):
        return None
    require_few(first.width)
    nothing = FeatureMatrix(first.columns.take(np.arange(0)), height)
    return FeatureMatrix.stack([step or nothing for step in steps])


def _by_function(model: Model, function: Callable[..., Any]) -> Features:
    live = np.flatnonzero(~model.is_terminal).tolist()
    needed = [p for p in signature(function).parameters.values() if p.default is p.empty]
    if len(needed) < 2:
        found = _numbers(model, [function(model.states.at(state)) for state in live])
        return Features(_placed(found, np.array(live), len(model.states)))
    pairs = ((model.states.at(s), model.action(c)) for s in live for c in model.choices(s))
    found = _numbers(model, [function(*pair) for pair in pairs])
    return Features(None, _placed(found, np.arange(len(found)), len(found)))


def _by_matrix(model: Model, given: Any) -> Features:
    from scipy import sparse

    matrix = given if sparse.issparse(given) else _numbers(model, given)
    height, states, choices = matrix.shape[0], len(model.states), len(model.action_of)
    if height not in (states, choices):
        wanted = f"each of the {states:,} states, or of the {choices:,} choices"
        raise MdpError(f"the features need a row for {wanted}, and have {height:,}")
    if sparse.issparse(matrix):
        entries = sparse.coo_array(given.tocsr())
        row, column, values = entries.row, entries.col, _numbers(model, [entries.data])[0]
    else:
        row, column = np.nonzero(matrix)
        values = matrix[row, column]
    values = values * ~model.is_terminal[row] if height == states else values
    found = FeatureMatrix.of(row, column, values, height, matrix.shape[1])
    return Features(found) if height == states else Features(None, found)


def _numbers(model: Model, given: Any) -> Array:
    """A table with the model's own kind of number."""
    try:
        doubles = np.asarray(given, float)
    except (TypeError, ValueError):
        doubles = np.zeros(0)
    if doubles.ndim != 2 or not np.all(abs(doubles) <= limits.LARGEST_FEATURE):
        most = f"{limits.LARGEST_FEATURE:.0e}"
        raise MdpError(f"features must be rows of one length, of numbers between ±{most}")
    if not model.is_exact:
        return doubles
    return objects(map(rational, np.asarray(given, object).flat)).reshape(doubles.shape)


def _placed(table: Array, rows: Indices, height: int) -> FeatureMatrix:
    row, column = np.nonzero(table)
    return FeatureMatrix.of(rows[row], column, table[row, column], height, table.shape[1])
