"""The rates and durations in a table."""

import numpy as np

from mdpdsl.data.table import DataTable
from mdpdsl.interop.tables import cells
from mdpdsl.interop.tables.columns import Roles, are_distinct, name_of
from mdpdsl.interop.tables.listing import Listing
from mdpdsl.model.arithmetic import Array, Mask
from mdpdsl.runtime import limits
from mdpdsl.runtime.options import Option


def races(steps: Listing, roles: Roles) -> Mask:
    """Marks the rows with a rate. A pair's rows all have one, or a probability and a duration."""
    table, column, (first, pair) = steps.table, roles["rate"], steps.choices
    is_race = (table.cells[:, column] != 0) | ("prob" not in roles)
    is_odd = is_race != is_race[first][pair]
    for role in ("prob", "duration"):
        is_odd |= is_race == (table.cells[:, roles[role]] != 0 if role in roles else False)
    for row in np.flatnonzero(is_odd)[:1].tolist():
        message = f"{steps.pair(pair[row])} needs rates alone, or else probabilities and durations"
        raise table.error(message, row)
    named = [roles[role] for role in ("state", "action", "next", "reward", "cost") if role in roles]
    if not are_distinct(table.only(is_race), named):
        hint = f"add the rates up, or for a log give {_ignoring(table, column)}"
        raise table.error("a transition has several rates", column=column, hint=hint)
    return np.asarray(is_race)


def rates(steps: Listing, column: int, is_race: Mask) -> Array:
    found, pairs = _times(steps.table.only(is_race), column, "rate"), steps.choices[1][is_race]
    for pair in np.setdiff1d(pairs, pairs[found != 0])[:1].tolist():
        hint = "to stay there for ever, let it lead to its own state at any other rate"
        message = f"every rate of {steps.pair(pair)} is 0"
        raise steps.table.error(message, steps.choices[0][pair], hint=hint)
    return found


def durations(table: DataTable, roles: Roles) -> Array:
    """A row with a rate has 0."""
    column = roles["duration"]
    if "rate" not in roles:
        return _times(table, column, "duration")
    is_given, found = table.cells[:, column] != 0, np.zeros(len(table), object)
    found[is_given] = _times(table.only(is_given), column, "duration") if is_given.any() else 0
    return found


def _times(table: DataTable, column: int, word: str) -> Array:
    numbers, longest = cells.amounts(table, [column])[:, 0], limits.LARGEST_TIME
    is_wrong = (numbers != 0) & ((numbers < 1 / longest) | (numbers > longest))
    for row in np.flatnonzero(is_wrong)[:1].tolist():
        fault = f"must be 0, or lie between {1 / longest:.0e} and {longest:.0e}"
        hint = f"if the column is something else, give {_ignoring(table, column)}"
        fault = "cannot be negative" if numbers[row] < 0 else fault
        raise table.error(f"a {word} {fault}", row, column, hint)
    return numbers


def _ignoring(table: DataTable, column: int) -> str:
    return f"{Option.COLUMNS:ignore={name_of(table, column)}}"
