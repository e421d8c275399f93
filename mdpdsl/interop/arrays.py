"""Models from arrays, as pymdptoolbox and QuantEcon lay them out."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from mdpdsl.interop import labelled, layouts
from mdpdsl.interop.distributions import Distributions, checked_distributions, single_row
from mdpdsl.interop.layouts import Layout, numbers
from mdpdsl.interop.matrices import borrowed_rows, copy_rows
from mdpdsl.interop.sharing import shared_rows
from mdpdsl.interop.table import ArrayModel, check_rewards, criterion_from
from mdpdsl.model.arithmetic import Array, Doubles, Indices, Mask
from mdpdsl.model.model import Model
from mdpdsl.model.source import Settings
from mdpdsl.model.states import States
from mdpdsl.model.transitions import Rows, owners
from mdpdsl.runtime.errors import MdpError


def from_arrays(
    P: Any,
    R: Any = None,
    discount: Any = None,
    *,
    horizon: int | None = None,
    average: bool = False,
    layout: str | None = None,
    state_of_row: Any = None,
    action_of_row: Any = None,
    minimise: bool = False,
    start: Any = None,
    terminal: Any = None,
    final_values: Any = None,
    states: Iterable[Any] | None = None,
    actions: Iterable[Any] | None = None,
    copy: bool = True,
) -> Model:
    """Make a model from arrays of transition probabilities and rewards.

    Parameters
    ----------
    P : array_like, sparse matrix, or list of matrices
        The probabilities: ``P[a, s, s']``, ``P[s, a, s']``, or with `state_of_row` a row
        ``P[row, s']`` for each state-action pair. One square matrix is a Markov chain. The labels
        of a DataFrame name the states. Every Series and DataFrame is matched to them by its own
        labels. Those of a plain array are 0, 1, ...
    R : array_like, sparse matrix, or list of matrices, optional
        The rewards: ``R[s, a]``, ``R[s]``, ``R[row]``, or one for each entry of `P`. An action
        whose reward is -inf is infeasible, and a state with no feasible action is worth -inf.
    discount : float, Fraction or str, optional
        The discount factor γ. With `R`, give this, `horizon` or `average`.
    horizon : int, optional
        The number of decisions.
    average : bool, default False
        Whether to optimise the long-run reward per step.
    layout : {"actions", "states"}, optional
        What the first axis of `P` stands for. It is needed only where one array has as many
        actions as states, and the two readings differ.
    state_of_row, action_of_row : array_like of int, optional
        The state and the action of each row. By default a state's rows are its actions 0, 1, ...
    minimise : bool, default False
        Whether `R` and the values are costs. Then it is inf that marks an infeasible action.
    start : int, str, array_like or dict, optional
        A state's index or name, or a distribution. By default it is uniform over the states with
        actions.
    terminal : list, str, dict or Series, optional
        The terminal states, by index or name, or their values by state. Their rows are ignored.
    final_values : array_like, optional
        Each state's value when the horizon runs out. The default is 0.
    states, actions : list, optional
        Names. By default each is called by its index.
    copy : bool, default True
        Whether the model keeps a copy of `P`, which later changes do not reach. If not, it reads
        a dense or CSR `P` in place where it can, and you must not change that afterwards.

    Returns
    -------
    Model

    Examples
    --------
    In state 0, action 0 earns 1 and stays. Action 1 moves on to state 1, which earns 3 for ever.

    >>> import mdpdsl
    >>> P = [[[1, 0], [0, 1]], [[0, 1], [0, 1]]]
    >>> model = mdpdsl.from_arrays(P, [[1, 0], [3, 3]], discount=0.5)
    >>> mdpdsl.solve(model).values.round(6)
    array([3., 6.])
    """
    has_values = R is not None or final_values is not None
    allowed = ("actions", "states") if state_of_row is None else ("pairs",)
    if layout not in (None, *allowed):
        hint = 'it is "actions" or "states", or "pairs" together with state_of_row'
        raise MdpError(f"the layout cannot be {layout!r} here", hint=hint)
    labels = labelled.state_labels(P, rows_are_states=state_of_row is None and layout != "states")
    state_names = labels if states is None else _listed(states, "states", labels)
    action_names, namings = _listed(actions, "actions"), [state_names, labels]
    if any(map(labelled.parts, (P, R, state_of_row, action_of_row))):
        if state_of_row is None:
            P, R, action_names = labelled.axes_by_label(P, R, namings, action_names, layout)
        else:
            by_pair = labelled.pairs_by_label(P, R, state_of_row, action_of_row, namings)
            P, R, state_of_row, action_of_row = by_pair
    if state_of_row is not None:
        R = np.zeros(len(layouts.indices(state_of_row, "state_of_row"))) if R is None else R
        given = layouts.by_pair(P, R, state_of_row, action_of_row)
    elif action_of_row is None:
        given = layouts.by_axes(P, R, layout)
    else:
        raise MdpError("action_of_row needs state_of_row")
    listed = _names(state_names, "states", len(given.first_choice) - 1)
    names = listed if isinstance(listed, States) else States((), listed)
    if isinstance(start, str | Integral):
        start = labelled.position(start, names, labels)
    start = labelled.by_state(start, "start", names, labels)
    start = labelled.spread(start, "start", names, labels)
    final_values = labelled.in_order(final_values, "final_values", [names, labels])
    final_values = labelled.spread(final_values, "final_values", names, labels)
    terminal = labelled.terminal_states(terminal, names, labels)
    ends, terminal_values = _terminal(terminal, names, labels)
    has_values |= isinstance(terminal, Mapping)
    if not (has_values or average) and discount is None and horizon is None:
        discount = 1
    criterion = criterion_from(discount, horizon, average)
    action_names = list(map(str, _names(action_names, "actions", given.action_count)))
    infeasible = np.inf if minimise else -np.inf
    choices = _feasible(given, ends, names, infeasible)
    terminal_values[(np.diff(choices.first_choice) == 0) & ~ends] = infeasible

    def pair(choice: int) -> str:
        state = owners(choices.first_choice)[choice]
        return f"state {names[int(state)]}, action {action_names[choices.action_of[choice]]}"

    def branch(k: int) -> str:
        choice, target = owners(rows.given.indptr)[k], int(rows.given.indices[k])
        return f"{pair(choice)}, next state {names[target]}"

    rows, row_of = _distinct_rows(choices, pair, names, copy)
    branch_reward = None
    if choices.sure_reward is None:
        branch_reward = _branch_rewards(choices, rows.given)
        check_rewards(branch_reward, lambda k: f"the reward of {branch(k)}")
    else:
        check_rewards(choices.sure_reward, lambda choice: f"the reward of {pair(choice)}")
    return ArrayModel(
        names,
        action_names,
        choices.first_choice,
        choices.action_of,
        row_of,
        rows,
        choices.sure_reward,
        branch_reward,
        terminal_values,
        None if final_values is None else _final_values(final_values, ends, names),
        None if start is None else start_distribution(start, names),
        criterion,
        bool(minimise),
    ).build(Settings())


def _distinct_rows(
    layout: Layout, pair: Callable[[int], str], states: States, copy: bool
) -> tuple[Distributions, Indices]:
    """The checked rows, and the row of each choice."""
    (matrix, *others), choices = layout.matrices, np.arange(len(layout.action_of), dtype=np.int32)
    if not others and layout.sure_reward is not None:
        given = choices if layout.order is None else layout.order.astype(np.int32)
        if shared := shared_rows(matrix, given):
            first, row_of = shared
            rows = copy_rows([matrix[given[first]]], None)
            return checked_distributions(rows, lambda row: pair(first[row]), states), row_of
        if not copy and (borrowed := borrowed_rows(matrix)):
            return borrowed, given
    return checked_distributions(copy_rows(layout.matrices, layout.order), pair, states), choices


def _names(given: Sequence[str] | None, what: str, count: int) -> Sequence[Any]:
    """The names of the states or the actions. There may be actions that no state has."""
    if given is None:
        return range(count)
    if len(given) < count or (len(given) > count and what == "states"):
        raise MdpError(f"P has {count:,} {what}, but `{what}` names {len(given):,}")
    return given


def _listed(given: Any, what: str, labels: Sequence[str] | None = None) -> Any:
    if given is None or isinstance(given, States):
        return given
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise MdpError(f"{what} must be a list of names")
    given = labelled.labels_of(labelled.names_in_order(given, labels))
    if len(set(given)) < len(given):
        raise MdpError(f"two {what} are called {Counter(given).most_common(1)[0][0]}")
    return given


def _terminal(terminal: Any, states: States, labels: Sequence[str] | None) -> tuple[Mask, Doubles]:
    """Which states are terminal, and every state's value as one."""
    count = len(states)
    terminal = () if terminal is None else terminal
    if not isinstance(terminal, Iterable):
        raise MdpError("terminal must list states, or map them to values")
    named = [terminal] if isinstance(terminal, str) else terminal
    listed = layouts.indices([labelled.position(s, states, labels) for s in named], "terminal")
    layouts.require_within(listed, "terminal", count)
    given = list(terminal.values()) if isinstance(terminal, Mapping) else np.zeros(len(listed))
    listed_values = _vector(given, "the values in terminal", len(listed))
    ends, values = np.zeros(count, bool), np.zeros(count, listed_values.dtype)
    ends[listed], values[listed] = True, listed_values
    check_rewards(values, lambda state: f"the value of state {states[state]}")
    return ends, values


def _final_values(given: Any, ends: Mask, states: States) -> Doubles:
    values = np.where(ends, 0, _vector(given, "final_values", len(states)))
    check_rewards(values, lambda state: f"the final value of state {states[state]}")
    return values


def _vector(given: Any, name: str, count: int) -> Array:
    vector = numbers(given, name)
    if vector.shape != (count,):
        raise MdpError(f"{name} must have the shape {(count,)}, but has {vector.shape}")
    return vector


def start_distribution(start: Any, states: States) -> Distributions:
    if isinstance(start, Integral):
        layouts.require_within(np.array([start]), "start", len(states))
        start = np.arange(len(states)) == start
    row = single_row(_vector(start, "start", len(states)))
    return checked_distributions(row, lambda _: "the start", states)


def _feasible(layout: Layout, ends: Mask, states: States, infeasible: float) -> Layout:
    """Leave out the rows of terminal states and of infeasible actions."""
    counts = np.diff(layout.first_choice)
    for state in np.flatnonzero((counts == 0) & ~ends)[:1].tolist():
        hint = f"give it a row, with the reward {infeasible} if that is its value"
        hint += f", or end there with terminal=[{state}]"
        raise MdpError(f"state {states[state]} has no action", hint=hint)
    is_left_out = np.repeat(ends, counts)
    if layout.sure_reward is not None:
        is_left_out |= layout.sure_reward == infeasible
    if is_left_out.all():
        raise MdpError("every state is terminal or has no feasible action")
    return layout.only(~is_left_out) if is_left_out.any() else layout


def _branch_rewards(layout: Layout, rows: Rows) -> Doubles:
    """The reward of each transition that can happen. The others do not count."""
    row = owners(rows.indptr) if layout.order is None else np.repeat(layout.order, rows.lengths)
    stacked, *others = layout.reward_matrices
    if others:
        from scipy.sparse import csr_array, vstack

        stacked = vstack([csr_array(each) for each in layout.reward_matrices], format="csr")
    return np.asarray(stacked[row, rows.indices]).ravel()
