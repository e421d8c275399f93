"""A table with a row for each transition."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from mdpdsl.data.numerals import MISSING, whole_number
from mdpdsl.data.table import DataTable
from mdpdsl.interop.tables import cells
from mdpdsl.interop.tables.columns import STATE_FACTS, are_distinct, ignoring
from mdpdsl.interop.tables.listing import Listing
from mdpdsl.model.arithmetic import Array, Doubles, Indices, Mask
from mdpdsl.model.transitions import distinct
from mdpdsl.runtime import limits
from mdpdsl.runtime.options import Option

NO_NAMES = {"", "#N/A", "NaN", "nan", "<NA>"}
"""Of the texts for a missing value, these are never a name."""


def from_transitions(table: DataTable) -> Listing:
    states, state, target = read_states(table)
    facts = {fact: _facts(table, fact, state, states) for fact in filter(table.has, STATE_FACTS)}
    # A row with a value and no transition declares a terminal state.
    declares = table.gives("terminal_value")
    if declares.any():
        for row in np.flatnonzero(declares & np.isin(state, state[target >= 0]))[:1].tolist():
            raise table.error(f"{states[state[row]]} is left, so it has no terminal value", row)
    for column in table.columns_for("start_probability"):
        given = table.only(table.gives("start_probability"))
        if not len(given):
            raise table.error("no state has a start probability", column=column)
        starts, group = cells.amounts(given, [column]), np.zeros((len(given), 1), int)
        cells.checked_sums(given, [column], (), starts, group, lambda _: "the start")
    table = table.only(~declares)
    is_done = cells.truths(table, "done")
    steps = read_steps(table, states, state[~declares], target[~declares], is_done)
    if table.has("rate"):
        steps.is_race = is_race = _races(steps)
        chances = 0 if is_race.all() else _probabilities(steps, ~is_race)
        steps.weight = np.where(is_race, _rates(steps, is_race), chances)
    else:
        steps.weight = _probabilities(steps, slice(None))
    added = len(steps.states) - len(states)
    steps.facts = {name: np.pad(values, (0, added)) for name, values in facts.items()}
    return steps


def _probabilities(steps: Listing, rows: Mask | slice) -> Array:
    """Those of these rows, and 0 for the others. A pair's must sum to 1."""
    table, columns = steps.table.only(rows), steps.table.columns_for("prob")
    chances = cells.amounts(table, columns)
    hint = f"if a column holds the actions, give {Option.COLUMNS:action=NAME}"
    used, pairs = distinct(steps.choices[1][rows], len(steps.choices[0]))
    steps.notes += cells.checked_sums(
        table, columns, (), chances, pairs[:, None], lambda pair: steps.pair(used[pair]),
        "" if table.has("action") else hint,
    )  # fmt: skip
    return _placed(chances[:, 0], rows, len(steps.table))


def _races(steps: Listing) -> Mask:
    """Marks the rows with a rate. A pair's rows all have one, or a probability and a duration."""
    table, column, (first, pair) = steps.table, steps.table.roles["rate"], steps.choices
    is_race = table.gives("rate") | (not table.has("prob"))
    is_odd = is_race != is_race[first][pair]
    is_odd |= (is_race == table.gives("prob")) | (is_race == table.gives("duration"))
    for row in np.flatnonzero(is_odd)[:1].tolist():
        message = f"{steps.pair(pair[row])} needs rates alone, or else probabilities and durations"
        raise table.error(message, row)
    named = table.columns_for("state", "action", "next", "reward", "cost")
    if not are_distinct(table.only(is_race), named):
        hint = f"add the rates up, or for a log give {ignoring(table, column)}"
        raise table.error("a transition has several rates", column=column, hint=hint)
    return np.asarray(is_race)


def _rates(steps: Listing, is_race: Mask) -> Array:
    first, pair_of = steps.choices
    rates = _times(steps.table, "rate", is_race)
    for pair in np.setdiff1d(pair_of[is_race], pair_of[rates != 0])[:1].tolist():
        hint = "to stay there for ever, let it lead to its own state at any other rate"
        raise steps.table.error(f"every rate of {steps.pair(pair)} is 0", first[pair], hint=hint)
    return rates


def _times(table: DataTable, role: str, among: Mask) -> Array:
    """The rates or the durations of the rows that are marked. The others have 0."""
    column, longest = table.roles[role], limits.LARGEST_TIME
    numbers = _placed(cells.amounts(table.only(among), [column])[:, 0], among, len(table))
    is_wrong = (numbers != 0) & ((numbers < 1 / longest) | (numbers > longest))
    for row in np.flatnonzero(is_wrong)[:1].tolist():
        fault = f"must be 0, or lie between {1 / longest:.0e} and {longest:.0e}"
        hint = f"if the column is something else, give {ignoring(table, column)}"
        fault = "cannot be negative" if numbers[row] < 0 else fault
        raise table.error(f"a {role} {fault}", row, column, hint)
    return numbers


def _placed(numbers: Array, places: Array | slice, count: int) -> Array:
    """So many numbers, with these in their places and 0 elsewhere."""
    placed = np.zeros(count, numbers.dtype)
    placed[places] = numbers
    return placed


def read_states(table: DataTable, is_log: bool = False) -> tuple[list[str], Indices, Indices]:
    """The states in the order of their first row, and each row's state and next state, or -1."""
    columns = table.columns_for("state", "next")
    names, codes = cells.names(table, columns, MISSING if is_log else _missing(table, columns[0]))
    if not is_log:
        cells.require_given(table, columns[0], codes[:, 0] < 0)
    in_turn = codes.T[codes.T >= 0]
    first = np.full(len(names), len(in_turn))
    np.minimum.at(first, in_turn, np.arange(len(in_turn)))
    order = np.argsort(first)
    if is_log and None not in map(whole_number, names):
        order = np.argsort(np.array(list(map(whole_number, names))))
    codes = np.append(np.argsort(order), -1).astype(np.int32)[codes]
    states = [names[k] for k in order.tolist()]
    _require_one_spelling(table, columns, states, codes, "action")
    return states, codes[:, 0], codes[:, -1]


def _missing(table: DataTable, column: int) -> set[str]:
    """In a table of transitions, NA is a name if it has rows of its own among other names."""
    own = {*table.distinct([column])[0]}
    words = own & {*MISSING} - NO_NAMES
    if words and None not in map(whole_number, own - words):
        words &= table.quoted
    return {*MISSING} - words


def spelling_keys(names: Sequence[str]) -> list[str]:
    """Names that look alike have the same key."""
    joined = unicodedata.normalize("NFKC", "\n".join(names) + "\n").casefold().replace("−", "-")
    joined = re.sub(r"(?<=\n)0+(?=\d)", "", "\n" + joined)
    return joined.replace(".000\n", "\n").replace(".\n", "\n").split("\n")[1:-1]


def _differ(table: DataTable, codes: Indices, names: list[int], partner: str) -> bool:
    """Whether transitions show that two states, or two actions, are not one that is misspelt.

    They do if both have probabilities with the same `partner`, or can be both entered and left.
    """
    own = [codes[:, 0] == name for name in names]
    if not table.has("prob", "rate") or not all(map(np.any, own)):
        return False
    if not table.has(partner):
        return True
    if len(np.intersect1d(*(table.cells[rows, table.roles[partner]] for rows in own))):
        return True
    entered = np.append(codes[:, -1], codes[table.gives("start_probability"), 0])
    return partner == "action" and bool(np.isin(names, entered).all())


def _require_one_spelling(
    table: DataTable, columns: list[int], names: list[str], codes: Indices, partner: str
) -> None:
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
        is_in_doubt = is_alike or is_left[k] != is_left[other]
        if is_in_doubt and not _differ(table, codes, [k, other], partner):
            hint = "spell them alike; if they differ, put both in quotes, or rename one"
            table.refuse(codes == k, f"{names[k]} is spelt much like {names[other]}", columns, hint)


def _facts(table: DataTable, role: str, state: Indices, states: list[str]) -> Doubles:
    """A number for each state, which one of its rows gives."""
    rows, column = np.flatnonzero(table.gives(role)), table.roles[role]
    first = np.unique(state[rows], return_index=True)[1]
    for row in np.delete(rows, first)[:1].tolist():
        raise table.error(f"this is given twice for {states[state[row]]}", row, column)
    return _placed(cells.amounts(table.only(rows), [column])[:, 0], state[rows], len(states))


def read_steps(
    table: DataTable, states: list[str], state: Indices, target: Indices, is_done: Mask
) -> Listing:
    """Each row as a transition of weight 1."""
    if not len(table):
        raise table.error("the table has no step from one state to another")
    steps = Listing(table, states, state, target, np.ones(len(table)), np.zeros_like(state))
    # Where an episode is done, nothing follows, even if its next state has actions.
    goes_on = np.append(np.bincount(state, minlength=len(states)) > 0, True)[target]
    if (ends := is_done & goes_on).any():
        end = "end"
        while end in states:
            end += "_"
        steps.states, steps.next = [*states, end], np.where(ends, len(states), target)
        steps.notes.append(f"the last step of an episode leads to the added state {end}")
    cells.require_given(table, table.roles.get("next", 0), steps.next < 0)
    for column in table.columns_for("action"):
        actions, codes = cells.names(table, [column], _missing(table, column))
        cells.require_given(table, column, codes[:, 0] < 0)
        _require_one_spelling(table, [column], actions, codes, "state")
        steps.actions, steps.action = actions, codes[:, 0]
    for column in table.columns_for("reward", "cost"):
        steps.reward = cells.amounts(table, [column])[:, 0]
    if table.has("duration"):
        # A row with a rate has none.
        steps.duration = _times(
            table, "duration", table.gives("duration") | (not table.has("rate"))
        )
    return steps
