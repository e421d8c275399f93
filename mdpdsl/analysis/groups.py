"""States that are added up, because they agree in some variables."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mdpdsl.model.arithmetic import EPSILON, Indices
from mdpdsl.model.bounded import Bounded
from mdpdsl.model.states import States, Variable
from mdpdsl.runtime.errors import MdpError, did_you_mean, listing


def combination_numbers(columns: Iterable[Indices], count: int) -> Indices:
    """For each of so many rows, the rank of its combination of these numbers."""
    rank = np.zeros(count, int)
    for column in columns:
        rank = np.unique(rank * (int(column.max(initial=0)) + 1) + column, return_inverse=True)[1]
    return rank


def group_numbers(states: States, variables: Sequence[Variable]) -> Indices:
    """States share a number if they agree in these variables. A state without any stays alone."""
    group = combination_numbers((each.position for each in variables), states.combinations)
    return np.append(group, group.max(initial=-1) + 1 + np.arange(len(states.named)))


class Groups(NamedTuple):
    states: States
    """The groups, as states that have only those variables."""
    of_state: Indices

    @staticmethod
    def by(states: States, given: str | Sequence[str]) -> "Groups":
        names = re.split(r",(?![^\[]*\])", given) if isinstance(given, str) else given
        names = [name.replace(" ", "") for name in names]
        known = list(dict.fromkeys([*states.shapes, *(each.name for each in states.variables)]))
        for name in set(names or [""]) - set(known):
            listed = f"the variables are {listing(known)}" if known else "the model has none"
            raise MdpError(f"there is no variable {name}", hint=did_you_mean(name, known, listed))
        kept = [v for v in states.variables if {v.name, v.name.partition("[")[0]} & {*names}]
        if not kept:
            raise MdpError(f"{listing(names)} has no elements to add up by")
        group = group_numbers(states, kept)
        first = np.unique(group[: states.combinations], return_index=True)[1]
        variables = tuple(each._replace(position=each.position[first]) for each in kept)
        shapes: dict[str, tuple[int, ...]] = {}
        for each in kept:
            # An element that is named alone stands as a variable of its own.
            whole = each.name.partition("[")[0]
            shapes |= {whole: states.shapes[whole]} if whole in names else {each.name: ()}
        return Groups(replace(states, variables=variables, shapes=shapes), group)

    def total(self, shares: Bounded, states: Indices) -> Bounded:
        """The sums of probabilities, which are given for these states."""
        group, count = self.of_state[states], len(self.states)
        if shares.values.dtype == object:
            totals = np.full(count, 0 * shares.values[0])
            np.add.at(totals, group, shares.values)
            return Bounded.exactly(totals)
        totals, bounds = (np.bincount(group, part, count) for part in shares)
        rounding = EPSILON * np.maximum(np.bincount(group, minlength=count) - 1, 0)
        return Bounded(totals, bounds + rounding * (totals + bounds))
