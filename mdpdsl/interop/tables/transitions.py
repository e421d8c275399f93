"""A table with a row for each transition."""

import re
import unicodedata

import numpy as np

from mdpdsl.data.table import Table
from mdpdsl.interop.tables import cells
from mdpdsl.interop.tables.columns import NAME_THEM, STATE_FACTS, Roles
from mdpdsl.interop.tables.listing import ONLY_ACTION, Listing
from mdpdsl.interop.tables.rounding import checked_sums
from mdpdsl.model.arithmetic import Array


def from_transitions(table: Table, roles: Roles) -> Listing:
    states, state, target = read_states(table, roles)
    facts = {fact: _facts(table, roles[fact], state, states) for fact in STATE_FACTS & roles.keys()}
    # A row with a value and no transition declares a terminal state.
    declares = np.zeros(len(table), bool)
    if "terminal_value" in roles:
        declares = table.cells[:, roles["terminal_value"]] != 0
        for row in np.flatnonzero(declares & np.isin(state, state[target >= 0]))[:1].tolist():
            raise table.error(f"{states[state[row]]} is left, so it has no terminal value", row)
    if "start_probability" in facts:
        column = roles["start_probability"]
        given = table.only(table.cells[:, column] != 0)
        if not len(given):
            raise table.error("no state has a start probability", column=column)
        starts, group = cells.amounts(given, [column]), np.zeros(len(given), int)
        checked_sums(given, [column], (), starts, group, lambda _: "the start")
    steps = read_steps(table.only(~declares), roles, states, state[~declares], target[~declares])
    steps.weight = cells.amounts(steps.table, [roles["prob"]])[:, 0]
    hint = "" if "action" in roles else f"if one column holds the actions, {NAME_THEM}"
    steps.notes += checked_sums(
        steps.table, [roles["prob"]], (), steps.weight[:, None], steps.choices[1], steps.pair, hint
    )
    added = len(steps.states) - len(states)
    steps.facts = {name: np.pad(values, (0, added)) for name, values in facts.items()}
    return steps


def read_states(
    table: Table, roles: Roles, by_number: bool = False
) -> tuple[list[str], Array, Array]:
    """The states in the order of their first row, and each row's state and next state."""
    columns = [roles[role] for role in ("state", "next") if role in roles]
    names, codes = cells.names(table, columns)
    require_given(table, roles["state"], codes[:, 0])
    in_turn = codes.T[codes.T >= 0]
    first = np.full(len(names), len(in_turn))
    np.minimum.at(first, in_turn, np.arange(len(in_turn)))
    order = np.argsort(first)
    if by_number and all(map(cells.WHOLE.fullmatch, names)):
        order = np.argsort(list(map(int, names)))
    codes = np.append(np.argsort(order), -1).astype(np.int32)[codes]
    states = [names[k] for k in order.tolist()]
    _require_one_spelling(table, columns, states, codes)
    return states, codes[:, 0], codes[:, -1]


def require_given(table: Table, column: int, codes: Array) -> None:
    for row in np.flatnonzero(codes < 0)[:1].tolist():
        text = table.row(row)[column]
        raise table.error(f"{text} is no name" if text else "a cell is empty", row, column)


def _require_one_spelling(table: Table, columns: list[int], names: list[str], codes: Array) -> None:
    """Names that look alike are seldom two things. Yet a and A, or Aa and AA, may.

    But a state that is never left is in doubt, however short its name.
    """
    joined = unicodedata.normalize("NFKC", "\n".join(names) + "\n").casefold().replace("−", "-")
    keys = re.sub(r"(?<=\n)0+(?=\d)", "", "\n" + joined).replace(".\n", "\n").split("\n")[1:-1]
    if len({*keys}) == len(keys):
        return
    uses = np.bincount(codes[codes >= 0], minlength=len(names))
    is_left, commonest = np.bincount(codes[:, 0], minlength=len(names)) > 0, dict[str, int]()
    for k in np.argsort(-uses, kind="stable").tolist():
        other = commonest.setdefault(keys[k], k)
        is_word = bool(re.search(r"[^\W\d]", keys[k])) and len({*keys[k]}) > 1
        if other != k and (is_word or is_left[k] != is_left[other]):
            row, place = np.argwhere(codes == k)[0]
            message = f"{names[k]} is spelt much like {names[other]}"
            hint = "spell them alike, or rename one if they differ"
            raise table.error(message, row, columns[place], hint)


def _facts(table: Table, column: int, state: Array, states: list[str]) -> Array:
    """A number for each state, which one of its rows gives."""
    rows = np.flatnonzero(table.cells[:, column])
    first = np.unique(state[rows], return_index=True)[1]
    for row in np.delete(rows, first)[:1].tolist():
        raise table.error(f"this is given twice for {states[state[row]]}", row, column)
    given = cells.amounts(table.only(rows), [column])[:, 0]
    values = np.zeros(len(states), given.dtype)
    values[state[rows]] = given
    return values


def read_steps(
    table: Table, roles: Roles, states: list[str], state: Array, target: Array
) -> Listing:
    """Each row as a transition of weight 1."""
    if not len(table):
        raise table.error("the table has no step from one state to another")
    notes = []
    if "next" in roles:
        # Where an episode is done, nothing follows, even if its next state has actions.
        goes_on = np.append(np.bincount(state, minlength=len(states)) > 0, True)[target]
        if (is_cut := cells.truths(table, roles.get("done")) & goes_on).any():
            states, target = [*states, end_name(states)], np.where(is_cut, len(states), target)
            notes.append(f"steps that are marked done lead to the added state {states[-1]}")
        require_given(table, roles["next"], target)
    actions, action = [ONLY_ACTION], np.zeros(len(table), np.int32)
    if "action" in roles:
        actions, codes = cells.names(table, [roles["action"]])
        require_given(table, roles["action"], action := codes[:, 0])
        _require_one_spelling(table, [roles["action"]], actions, codes)
    paid = roles.get("reward", roles.get("cost"))
    reward = None if paid is None else cells.amounts(table, [paid])[:, 0]
    entries = state, action, target, np.ones(len(table)), reward
    return Listing(table, states, actions, *entries, "cost" in roles, notes=notes)


def end_name(states: list[str]) -> str:
    name = "end"
    while name in states:
        name += "_"
    return name
