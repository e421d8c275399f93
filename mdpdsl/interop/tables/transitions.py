"""A table with a row for each transition."""

import re
import unicodedata
from collections.abc import Callable, Sequence

import numpy as np

from mdpdsl.data.numerals import MISSING, whole_number
from mdpdsl.data.table import DataTable
from mdpdsl.interop.tables import cells
from mdpdsl.interop.tables.columns import STATE_FACTS, Roles
from mdpdsl.interop.tables.listing import ONLY_ACTION, Listing
from mdpdsl.interop.tables.sums import checked_sums
from mdpdsl.interop.tables.times import durations, races, rates
from mdpdsl.model.arithmetic import Array, Doubles, Indices, Mask
from mdpdsl.model.transitions import distinct
from mdpdsl.runtime.options import Option

NO_NAMES = {"", "#N/A", "NaN", "nan", "<NA>"}
"""Of the texts for a missing value, these are never a name."""


def from_transitions(table: DataTable, roles: Roles) -> Listing:
    states, state, target = read_states(table, roles)
    facts = {x: _facts(table, roles[x], state, states) for x in STATE_FACTS if x in roles}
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
        starts, group = cells.amounts(given, [column]), np.zeros((len(given), 1), int)
        checked_sums(given, [column], (), starts, group, lambda _: "the start")
    table = table.only(~declares)
    is_done = cells.truths(table, roles.get("done"))
    steps = read_steps(table, roles, states, state[~declares], target[~declares], is_done)
    if "rate" in roles:
        steps.is_race = races(steps, roles)
    steps.weight = _weights(steps, roles)
    added = len(steps.states) - len(states)
    steps.facts = {name: np.pad(values, (0, added)) for name, values in facts.items()}
    return steps


def _weights(steps: Listing, roles: Roles) -> Array:
    """Each row's rate or probability. A pair's probabilities must sum to 1."""
    table, is_race = steps.table, steps.is_race
    if is_race is not None and is_race.all():
        return rates(steps, roles["rate"], is_race)
    rows = slice(None) if is_race is None else ~is_race
    own, column = table.only(rows), roles["prob"]
    chances = cells.amounts(own, [column])
    hint = f"if a column holds the actions, give {Option.COLUMNS:action=NAME}"
    used, pairs = distinct(steps.choices[1][rows], len(steps.choices[0]))
    steps.notes += checked_sums(
        own, [column], (), chances, pairs[:, None], lambda pair: steps.pair(used[pair]),
        "" if "action" in roles else hint,
    )  # fmt: skip
    if is_race is None:
        return chances[:, 0]
    weights = np.zeros(len(table), object)
    weights[rows], weights[is_race] = chances[:, 0], rates(steps, roles["rate"], is_race)
    return weights


def read_states(
    table: DataTable, roles: Roles, is_log: bool = False
) -> tuple[list[str], Indices, Indices]:
    """The states in the order of their first row, and each row's state and next state, or -1."""
    columns = [roles[role] for role in ("state", "next") if role in roles]
    names, codes = cells.names(table, columns, MISSING if is_log else _missing(table, columns[0]))
    if not is_log:
        require_given(table, roles["state"], codes[:, 0])
    in_turn = codes.T[codes.T >= 0]
    first = np.full(len(names), len(in_turn))
    np.minimum.at(first, in_turn, np.arange(len(in_turn)))
    order = np.argsort(first)
    if is_log and None not in map(whole_number, names):
        order = np.argsort(np.array(list(map(whole_number, names))))
    codes = np.append(np.argsort(order), -1).astype(np.int32)[codes]
    states = [names[k] for k in order.tolist()]
    _require_one_spelling(table, columns, states, codes, _differ(table, roles, codes, "action"))
    return states, codes[:, 0], codes[:, -1]


def _missing(table: DataTable, column: int) -> set[str]:
    """In a table of transitions, NA is a name if it has rows of its own among other names."""
    own = {*table.distinct([column])[0]}
    words = own & {*MISSING} - NO_NAMES
    if words and None not in map(whole_number, own - words):
        words &= table.quoted
    return {*MISSING} - words


def require_given(table: DataTable, column: int, codes: Indices) -> None:
    for row in np.flatnonzero(codes < 0)[:1].tolist():
        text = table.row(row)[column]
        raise table.error(f"{text} is no name" if text else "a cell is empty", row, column)


def spelling_keys(names: Sequence[str]) -> list[str]:
    """Names that look alike have the same key."""
    joined = unicodedata.normalize("NFKC", "\n".join(names) + "\n").casefold().replace("−", "-")
    joined = re.sub(r"(?<=\n)0+(?=\d)", "", "\n" + joined)
    return joined.replace(".000\n", "\n").replace(".\n", "\n").split("\n")[1:-1]


def _differ(
    table: DataTable, roles: Roles, codes: Indices, partner: str
) -> Callable[[int, int], bool]:
    """Whether transitions show that two states, or two actions, are not one that is misspelt.

    They do if both have probabilities with the same `partner`, or can be both entered and left.
    """

    def differ(*names: int) -> bool:
        own = [codes[:, 0] == name for name in names]
        if not roles.keys() & {"prob", "rate"} or not all(map(np.any, own)):
            return False
        partners = table.cells[:, roles.get(partner, 0)] * (partner in roles)
        if len(np.intersect1d(*(partners[rows] for rows in own))):
            return True
        column = roles.get("start_probability")
        starts = [] if column is None else codes[table.cells[:, column] != 0, 0]
        return partner == "action" and bool(np.isin(names, np.append(codes[:, 1], starts)).all())

    return differ


def _require_one_spelling(
    table: DataTable, columns: list[int], names: list[str], codes: Indices,
    differ: Callable[[int, int], bool],
) -> None:  # fmt: skip
    """Names that look alike are seldom two things, unless both are in quotes.

    Yet a and A, or Aa and AA, may be. But a state that is never left is in doubt, however short.
    """
    keys = spelling_keys(names)
    if len({*keys}) == len(keys):
        return
    uses = np.bincount(codes[codes >= 0], minlength=len(names))
    is_left = np.isin(np.arange(len(names)), codes[:, 0])
    # Some programs quote every name, and the header with them.
    quoted = set() if table.header[columns[0]] in table.quoted else table.quoted
    commonest: dict[str, int] = {}
    for k in np.argsort(-uses, kind="stable").tolist():
        other = commonest.setdefault(keys[k], k)
        if other == k or {names[k], names[other]} <= quoted:
            continue
        is_alike = bool(re.search(r"[^\W\d]", keys[k])) and len({*keys[k]}) > 1
        is_alike |= len({unicodedata.normalize("NFKC", names[each]) for each in (k, other)}) == 1
        if (is_alike or is_left[k] != is_left[other]) and not differ(k, other):
            row, place = np.argwhere(codes == k)[0]
            message = f"{names[k]} is spelt much like {names[other]}"
            hint = "spell them alike; if they differ, put both in quotes, or rename one"
            raise table.error(message, row, columns[place], hint)


def _facts(table: DataTable, column: int, state: Indices, states: list[str]) -> Doubles:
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
    table: DataTable,
    roles: Roles,
    states: list[str],
    state: Indices,
    target: Indices,
    is_done: Mask,
) -> Listing:
    """Each row as a transition of weight 1."""
    if not len(table):
        raise table.error("the table has no step from one state to another")
    notes = []
    # Where an episode is done, nothing follows, even if its next state has actions.
    goes_on = np.append(np.bincount(state, minlength=len(states)) > 0, True)[target]
    if (ends := is_done & goes_on).any():
        states, target = [*states, _end_name(states)], np.where(ends, len(states), target)
        notes.append(f"the last step of an episode leads to the added state {states[-1]}")
    require_given(table, roles.get("next", 0), target)
    actions = [ONLY_ACTION]
    action: Indices = np.zeros(len(table), np.int32)
    if "action" in roles:
        column = roles["action"]
        actions, codes = cells.names(table, [column], _missing(table, column))
        require_given(table, column, action := codes[:, 0])
        _require_one_spelling(
            table, [column], actions, codes, _differ(table, roles, codes, "state")
        )
    paid = roles.get("reward", roles.get("cost"))
    reward = None if paid is None else cells.amounts(table, [paid])[:, 0]
    entries = state, action, target, np.ones(len(table)), reward
    duration = durations(table, roles) if "duration" in roles else None
    return Listing(
        table, states, actions, *entries, "cost" in roles, notes=notes, duration=duration
    )


def _end_name(states: list[str]) -> str:
    name = "end"
    while name in states:
        name += "_"
    return name
