"""Models from arrays, as pymdptoolbox and QuantEcon lay them out, and back."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from mdpdsl.arithmetic import Arithmetic, Array, Symbolic
from mdpdsl.errors import MdpError
from mdpdsl.interop import layouts
from mdpdsl.interop.layouts import Layout, numbers
from mdpdsl.interop.matrices import Copy, copy_rows
from mdpdsl.interop.sharing import shared_rows
from mdpdsl.interop.table import Chances, Table, check_amounts, checked_chances, criterion_from
from mdpdsl.model import Model, Settings
from mdpdsl.rows import Rows, owners
from mdpdsl.states import States

MOST_CELLS = 50_000_000
"""The most states times actions in the layout by action, where every pair has a row."""


def from_arrays(
    P: Any,
    R: Any,
    discount: Any = None,
    *,
    horizon: int | None = None,
    average: bool = False,
    state_of_row: Any = None,
    action_of_row: Any = None,
    minimise: bool = False,
    start: Any = None,
    terminal: Any = None,
    final_values: Any = None,
    states: Iterable[Any] | None = None,
    actions: Iterable[Any] | None = None,
) -> Model:
    """A model from probabilities `P` and rewards `R`, which may be dense or sparse.

    They are `P[a][s, s']` with `R[s, a]`, `R[s]` or `R[a][s, s']`; or, with `state_of_row`, a row
    `P[row, s']` for each state-action pair, with `R[row]` or `R[row, s']`. An action whose reward
    is -inf is unavailable. With `minimise`, R holds costs, and inf marks such an action.

    `start` is a state's index or a distribution. `terminal` lists the indices of terminal states,
    or maps them to their values; their rows are ignored. `states` and `actions` give names.
    The model keeps a copy, so later changes to the arrays do not reach it.
    """
    criterion = criterion_from(discount, horizon, average)
    if state_of_row is not None:
        layout = layouts.by_pair(P, R, state_of_row, action_of_row)
    elif action_of_row is None:
        layout = layouts.by_action(P, R)
    else:
        raise MdpError("action_of_row needs state_of_row")
    count = len(layout.first_choice) - 1
    names = _state_names(states, count)
    labels = _action_names(actions, layout.action_count)
    ends, terminal_values = _terminal(terminal, names)
    layout = _available(layout, ends, names, np.inf if minimise else -np.inf)

    def pair(choice: int) -> str:
        state = int(np.searchsorted(layout.first_choice, choice, side="right")) - 1
        return f"state {names[state]}, action {labels[layout.action_of[choice]]}"

    def branch(index: int) -> str:
        choice = int(np.searchsorted(chances.given.start, index, side="right")) - 1
        return f"the reward of {pair(choice)}, next state {names[int(chances.given.target[index])]}"

    chances, row_of = _distinct_chances(layout, pair, names)
    branch_reward = None
    if layout.sure_reward is None:
        check_amounts(branch_reward := _branch_rewards(layout, chances.given), branch)
    else:
        check_amounts(layout.sure_reward, lambda choice: f"the reward of {pair(choice)}")
    return Table(
        names,
        labels,
        layout.first_choice,
        layout.action_of,
        chances,
        layout.sure_reward,
        branch_reward,
        terminal_values,
        _final_values(final_values, ends, names),
        None if start is None else start_chances(start, names),
        criterion,
        bool(minimise),
        row_of=row_of,
    ).build(Settings())


def _distinct_chances(
    layout: Layout, pair: Callable[[int], str], states: States
) -> tuple[Chances, Array | None]:
    """The checked rows, and if choices share them, the row of each choice."""
    matrix, *others = layout.matrices
    shared = None if others or layout.sure_reward is None else shared_rows(matrix, layout.order)
    if shared is None:
        return checked_chances(copy_rows(layout.matrices, layout.order), pair, states), None
    first, row_of = shared
    copy = copy_rows([matrix[first if layout.order is None else layout.order[first]]], None)
    return checked_chances(copy, lambda row: pair(first[row]), states), row_of


def _names(given: Any, what: str) -> list[str]:
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise MdpError(f"{what} must be a list of names")
    names = [unicodedata.normalize("NFC", str(name)) for name in given]
    if len(set(names)) < len(names):
        raise MdpError(f"two {what} are called {Counter(names).most_common(1)[0][0]}")
    return names


def _state_names(given: Any, count: int) -> States:
    if given is None:
        return States((), range(count))
    names = given if isinstance(given, States) else States((), _names(given, "states"))
    if len(names) != count:
        raise MdpError(f"P has {count:,} states, but `states` names {len(names):,}")
    return names


def _action_names(given: Any, count: int) -> list[str]:
    names = list(map(str, range(count))) if given is None else _names(given, "actions")
    if len(names) < count:
        raise MdpError(f"P has {count:,} actions, but `actions` names {len(names):,}")
    return names


def _terminal(terminal: Any, states: States) -> tuple[Array | None, Array]:
    """Which states are terminal, and every state's value as one."""
    count = len(states)
    if terminal is None:
        return None, np.zeros(count)
    if not isinstance(terminal, Iterable):
        raise MdpError("terminal must list the indices of states, or map them to values")
    listed = layouts.indices(list(terminal), "terminal")
    layouts.require_within(listed, "terminal", count)
    given = list(terminal.values()) if isinstance(terminal, Mapping) else np.zeros(len(listed))
    amounts = _vector(given, "the values in terminal", len(listed))
    ends, values = np.zeros(count, bool), np.zeros(count, amounts.dtype)
    ends[listed], values[listed] = True, amounts
    check_amounts(values, lambda state: f"the value of state {states[state]}")
    return ends, values


def _final_values(given: Any, ends: Array | None, states: States) -> Array:
    if given is None:
        return np.zeros(len(states))
    values = _vector(given, "final_values", len(states)).copy()
    if ends is not None:
        values[ends] = 0
    check_amounts(values, lambda state: f"the final value of state {states[state]}")
    return values


def _vector(given: Any, name: str, count: int) -> Array:
    vector = numbers(given, name)
    if vector.shape != (count,):
        raise MdpError(f"{name} must have the shape {(count,)}, but has {vector.shape}")
    return vector


def start_chances(start: Any, states: States) -> Chances:
    if isinstance(start, Integral):
        layouts.require_within(np.array([start]), "start", len(states))
        start = np.arange(len(states)) == start
    shares = _vector(start, "start", len(states))
    target = np.flatnonzero(shares).astype(np.int32)
    rows = Rows(np.array([0, len(target)], np.int32), target, shares[target])
    return checked_chances(Copy(rows), lambda _: "the start", states)


def _available(layout: Layout, ends: Array | None, states: States, mark: float) -> Layout:
    """Leave out the rows of terminal states, and those whose reward is the mark."""
    if layout.sure_reward is not None and (marked := layout.sure_reward == mark).any():
        layout = layout.only(~marked)
    if ends is not None:
        counts = np.diff(layout.first_choice)
        layout = layout.only(np.repeat(~ends, counts)) if counts[ends].any() else layout
    is_idle = layout.first_choice[1:] == layout.first_choice[:-1]
    if (is_stuck := is_idle if ends is None else is_idle & ~ends).any():
        state = int(is_stuck.argmax())
        hint = f"give it one, or end there with terminal=[{state}]"
        raise MdpError(f"state {states[state]} has no available action", hint=hint)
    if not len(layout.action_of):
        raise MdpError("every state is terminal, so the model has no transitions")
    return layout


def _branch_rewards(layout: Layout, rows: Rows) -> Array:
    """The reward of each transition that can happen. The others do not count."""
    row = owners(rows.start) if layout.order is None else np.repeat(layout.order, rows.lengths)
    stacked, *others = layout.reward_matrices
    if others:
        from scipy.sparse import csr_array, vstack

        stacked = vstack([csr_array(each) for each in layout.reward_matrices], format="csr")
    return np.asarray(stacked[row, rows.target]).ravel()


def to_arrays(model: Model, layout: str = "pairs") -> dict[str, Any]:
    """The arguments with which `from_arrays` makes this model again, with mean rewards.

    `layout` is "pairs", for QuantEcon: a sparse `P` with a row for each state-action pair; or
    "actions", for pymdptoolbox: a sparse `P[a]` for each action, and `R[s, a]`. Those libraries
    know no terminal states, so each gets a row that stays put and keeps its value.
    """
    if layout not in ("pairs", "actions"):
        raise MdpError(f"there is no layout {layout}", hint="the layouts are pairs and actions")
    model = in_doubles(model, "arrays")
    kind, discount, horizon = model.criterion
    ends, count = np.flatnonzero(model.is_terminal), len(model.states)
    loops = Rows(np.arange(count + 1), np.arange(count, dtype=np.int32), np.ones(count))
    rows, loop_of = (
        Rows.stack([model.transitions, loops]),
        len(model.transitions) + np.arange(count),
    )
    state = np.append(model.state_of, ends)
    action = np.append(model.action_of, np.zeros_like(ends))
    row = np.append(model.row_of, loop_of[ends])
    reward = np.append(model.reward.mean, float(1 - discount) * model.terminal_values[ends])
    if layout == "pairs":
        order = np.lexsort((action, state))
        arrays = {"P": rows.take(row[order]).matrix(count), "R": reward[order]}
        arrays |= {"state_of_row": state[order], "action_of_row": action[order]}
    else:
        _require_room(count, model.actions)
        row_by_action = np.tile(loop_of, (len(model.actions), 1))
        rewards = np.full((count, len(model.actions)), np.inf if model.minimise else -np.inf)
        row_by_action[action, state], rewards[state, action] = row, reward
        rewards[ends] = rewards[ends, :1]
        arrays = {
            "P": [_old_style(rows.take(r).matrix(count)) for r in row_by_action],
            "R": rewards,
        }
    final_values = np.where(model.is_terminal, model.terminal_values, model.final_values)
    return arrays | {
        "discount": None if kind == "average" else float(discount),
        "horizon": horizon or None,
        "average": kind == "average",
        "minimise": model.minimise,
        "start": model.start.copy() if model.start_is_given else None,
        "terminal": dict(zip(ends.tolist(), model.terminal_values[ends].tolist(), strict=True)),
        "final_values": final_values if horizon else None,
        "states": model.states,
        "actions": list(model.actions),
    }


def _old_style(matrix: Any) -> Any:
    """pymdptoolbox is older than SciPy's sparse arrays."""
    from scipy.sparse import csr_matrix

    return csr_matrix(matrix)


def _require_room(states: int, actions: Sequence[str]) -> None:
    if states * len(actions) > MOST_CELLS:
        raise MdpError(
            f"{states:,} states and {len(actions):,} actions make over {MOST_CELLS:,} rows",
            hint='the layout "pairs" has rows only for the actions that a state has',
        )


def in_doubles(model: Model, target: str) -> Model:
    """The model, if a target that knows only numbers and one objective can hold it."""
    require_numbers(model, target)
    model.require_no_hidden_values()
    if model.constraints:
        raise model.error(
            f"{target} cannot hold the constraint {model.constraints[0]}",
            model.constraints[0].span,
            hint="without it the optimum would differ; dumps keeps it",
        )
    return model.rebuilt(arithmetic=Arithmetic.FLOAT) if model.is_exact else model


def require_numbers(model: Model, target: str) -> None:
    if not isinstance(model, Model):
        raise MdpError(f"a model is needed here, not a {type(model).__name__}")
    if any(isinstance(value, Symbolic) for value in model.parameters.values()):
        raise model.error(f"{target} cannot hold symbols", hint="give each parameter a value")
