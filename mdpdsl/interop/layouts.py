"""The two ways in which arrays list a model's choices: by action, and by state-action pair."""

from collections.abc import Sequence
from numbers import Rational, Real
from typing import Any, NamedTuple

import numpy as np

from mdpdsl import limits
from mdpdsl.arithmetic import Array, objects
from mdpdsl.errors import MdpError
from mdpdsl.interop.matrices import Matrix, rises_within
from mdpdsl.rows import offsets, owners, runs


class Layout(NamedTuple):
    """Choice c is row `order[c]` of the stacked matrices, or row c where there is no order."""

    matrices: Sequence[Matrix]
    order: Array | None
    first_choice: Array
    action_of: Array
    action_count: int
    sure_reward: Array | None
    """A copy, by choice."""
    reward_matrices: Sequence[Matrix] = ()
    """In place of that, matrices shaped like the others."""

    def only(self, kept: Array) -> "Layout":
        return self._replace(
            order=np.flatnonzero(kept) if self.order is None else self.order[kept],
            first_choice=offsets(kept)[self.first_choice],
            action_of=self.action_of[kept],
            sure_reward=None if self.sure_reward is None else self.sure_reward[kept],
        )


def numbers(given: Any, name: str) -> Array:
    """An array of doubles, or of objects if it holds fractions. It may be the caller's own."""
    try:
        array = np.asarray(given.toarray() if _is_sparse(given) else given)
    except ValueError:
        raise MdpError(f"the rows of {name} differ in length") from None
    if array.dtype.kind in "fiub":
        return array.astype(float, copy=False)
    if array.dtype != object or not all(isinstance(each, Real) for each in array.flat):
        raise MdpError(f"{name} must be an array of real numbers")
    return objects(map(_plain, array.flat)).reshape(array.shape)


def _plain(number: Any) -> Any:
    """A fraction stays one, unless no double is as large."""
    if not isinstance(number, Rational):
        return float(number)
    whole = int(number.numerator) // int(number.denominator)
    return number if abs(whole) < 1e300 else np.inf if whole > 0 else -np.inf


def indices(given: Any, name: str, count: int | None = None) -> Array:
    try:
        array = np.asarray(given)
    except ValueError:
        array = np.asarray(None)
    if array.ndim != 1 or (array.dtype.kind not in "iu" and len(array)):
        raise MdpError(f"{name} must be a list of whole numbers")
    if count is not None and len(array) != count:
        raise MdpError(f"{name} has {len(array):,} entries, but P has {count:,} rows")
    return array if array.dtype.kind == "i" else array.astype(np.int64)


def require_within(array: Array, name: str, count: int) -> None:
    for outside in array[(array < 0) | (array >= count)][:1]:
        raise MdpError(f"{name} holds {outside}, which is outside 0..{count - 1}")


def _is_sparse(given: Any) -> bool:
    return hasattr(given, "tocsr")


def _matrix(given: Any, name: str) -> Matrix:
    matrix: Any = given if _is_sparse(given) else numbers(given, name)
    if matrix.ndim != 2 or 0 in matrix.shape:
        raise MdpError(f"{name} must be a matrix, but has the shape {matrix.shape}")
    if not _is_sparse(matrix):
        return matrix
    if matrix.dtype.kind not in "fiub":
        raise MdpError(f"{name} must be an array of real numbers")
    return matrix.tocsr().astype(float, copy=False)


def _by_action(given: Any, name: str) -> Any:
    """A list of matrices if any is sparse, and otherwise one array."""
    if _is_sparse(given) and given.ndim == 3:
        stacked, count = given.reshape(-1, given.shape[2]).tocsr(), given.shape[1]
        given = [stacked[first : first + count] for first in range(0, stacked.shape[0], count)]
    if isinstance(given, np.ndarray) and given.dtype == object and given.ndim == 1:
        given = list(given)
    if not (isinstance(given, list | tuple) and any(map(_is_sparse, given))):
        return given if _is_sparse(given) else numbers(given, name)
    matrices = [_matrix(each, f"{name}[{action}]") for action, each in enumerate(given)]
    for action, matrix in enumerate(matrices):
        if matrix.shape != matrices[0].shape:
            shapes = f"{matrix.shape}, but {name}[0] has {matrices[0].shape}"
            raise MdpError(f"{name}[{action}] has the shape {shapes}")
    return matrices


def _shape(stack: Any) -> tuple[int, ...]:
    return (len(stack), *stack[0].shape) if isinstance(stack, list) else tuple(stack.shape)


def _matrices(stack: Any) -> list[Matrix]:
    return stack if isinstance(stack, list) else [stack.reshape(-1, stack.shape[-1])]


def by_action(transitions: Any, rewards: Any) -> Layout:
    """P[a][s, s'], with R[s], R[s, a] or R[a][s, s']."""
    transitions, rewards = _by_action(transitions, "P"), _by_action(rewards, "R")
    shape = _shape(transitions)
    if len(shape) != 3 or shape[1] != shape[2] or 0 in shape:
        hint = "give [P] for one action, or state_of_row for a row per state-action pair"
        if len(shape) == 3 and shape[0] == shape[2]:
            hint = "if it is P[s, a, s'], give P.transpose(1, 0, 2)"
        message = f"P must have the shape (actions, states, states), but has {shape}"
        raise MdpError(message, hint=hint)
    actions, states, _ = shape
    _require_room(states, states * actions)
    first_choice = np.arange(0, states * actions + 1, actions, dtype=np.int32)
    action_of = np.empty((states, actions), np.int32)
    action_of[:] = np.arange(actions)
    order = action_of * states
    order += np.arange(states, dtype=np.int32)[:, None]
    choices = _matrices(transitions), order.ravel(), first_choice, action_of.ravel(), actions
    if _shape(rewards) == shape:
        return Layout(*choices, None, _matrices(rewards))
    if _shape(rewards) == (states, actions):
        return Layout(
            *choices, (numbers(rewards, "R") if _is_sparse(rewards) else rewards).flatten()
        )
    if _shape(rewards) == (states,):
        return Layout(*choices, np.repeat(numbers(rewards, "R"), actions))
    raise MdpError(
        f"R must have the shape {(states, actions)}, {(states,)} or {shape}, "
        f"but has {_shape(rewards)}",
        hint="if it is R[a, s], give R.T" if _shape(rewards) == (actions, states) else "",
    )


def by_pair(transitions: Any, rewards: Any, state_of_row: Any, action_of_row: Any) -> Layout:
    """P[row, s'], with R[row] or R[row, s']. The rows may come in any order."""
    matrix = _matrix(transitions, "P")
    count, states = matrix.shape
    _require_room(states, count)
    state = indices(state_of_row, "state_of_row", count)
    order = np.argsort(state, kind="stable") if (state[1:] < state[:-1]).any() else None
    state = state if order is None else state[order]
    if state[0] < 0 or state[-1] >= states:
        require_within(state[[0, -1]], "state_of_row", states)
    first_choice = _first_choices(state, states)
    if action_of_row is None:
        action_of = _positions(first_choice)
    else:
        action_of = indices(action_of_row, "action_of_row", count)
        action_of = _checked_actions(action_of if order is None else action_of[order], first_choice)
    choices = [matrix], order, first_choice, action_of, int(action_of.max()) + 1
    rewards = rewards if _is_sparse(rewards) and rewards.ndim == 2 else numbers(rewards, "R")
    if rewards.shape == (count,):
        return Layout(*choices, rewards.copy() if order is None else rewards[order])
    if rewards.shape == matrix.shape:
        return Layout(*choices, None, [_matrix(rewards, "R")])
    raise MdpError(f"R must have the shape {(count,)} or {matrix.shape}, but has {rewards.shape}")


def _first_choices(state: Array, states: int) -> Array:
    changes = np.ones(len(state) + 1, bool)
    np.not_equal(state[1:], state[:-1], out=changes[1:-1])
    firsts = np.flatnonzero(changes)
    if len(firsts) == states + 1:
        return firsts.astype(np.int32)
    return offsets(np.bincount(state, minlength=states))


def _positions(first_choice: Array) -> Array:
    """The place of each choice among those of its state."""
    counts = first_choice[1:] - first_choice[:-1]
    if (counts == counts[0]).all():
        return np.tile(np.arange(counts[0], dtype=np.int32), len(counts))
    return runs(np.zeros_like(counts), counts).astype(np.int32)


def _checked_actions(action: Array, first_choice: Array) -> Array:
    if not 0 <= action.min() <= action.max() < limits.ACTION_LABELS:
        require_within(action, "action_of_row", limits.ACTION_LABELS)
    if not rises_within(action, first_choice):
        pairs = np.sort(owners(first_choice).astype(np.int64) << 32 | action)
        for pair in pairs[1:][pairs[1:] == pairs[:-1]][:1].tolist():
            raise MdpError(f"state {pair >> 32}, action {pair % 2**32} has more than one row")
    return action.astype(np.int32)


def _require_room(states: int, choices: int) -> None:
    for count, what, most in ((states, "states", limits.STATES), (choices, "rows", limits.CHOICES)):
        if count > most:
            raise MdpError(f"P has {count:,} {what}; the limit is {most:,}")
