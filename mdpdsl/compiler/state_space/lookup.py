"""For `states reachable`: compile an action once for each combination of the variables it uses.

What it does there is kept as changes to the state's key. The search, and afterwards the model's
transitions, are then look-ups. An action that uses every variable is still compiled only once for
each state.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import prod

import numpy as np

from mdpdsl.compiler.evaluation import graph
from mdpdsl.compiler.evaluation.columns import SAFE, Column, group
from mdpdsl.compiler.evaluation.layers import Dynamics, join, payoff_keys, reduce_steps
from mdpdsl.compiler.state_space.actions import CompiledAction, Part
from mdpdsl.compiler.state_space.numbering import Growing, Numbering
from mdpdsl.compiler.state_space.space import Collector, Find
from mdpdsl.model.actions import Action, numbered
from mdpdsl.model.arithmetic import Array, Indices
from mdpdsl.model.transitions import segments

MOST_OUTCOMES = 32
"""With more in a state, choices are likely to share rows, which a look-up would repeat."""
TO_THE_END = SAFE
"""The change that stands for `end`. It takes any key past the last."""


class TooManyOutcomes(Exception):
    pass


class Lookup:
    """An *entry* holds the choices of the states that agree in the variables that are used."""

    def __init__(self, action: CompiledAction) -> None:
        self.action, self.space, self.used = action, action.space, action.used_slots()
        self.size = prod(len(self.space.slots[place].domain) for place in self.used)
        self.entries = Numbering()
        self.first_choice, self.first_change = Growing([0]), Growing([0])
        """Where those of each entry begin."""
        self.label, self.changes = Growing(), Growing(kind=np.int64)
        self.labels: dict[Action, int] = {}
        self.tables: list[Dynamics] = []
        """Together they have a row for each choice, with its changes in place of targets."""

    def successors(self, keys: Array, positions: Sequence[Array]) -> tuple[Indices, Array]:
        """For each outcome: its state among these, and the next key."""
        source, places = _among(self.first_change, self._entries(keys, positions))
        return source, keys[source] + self.changes.items[places]

    def part(self, keys: Array, positions: Sequence[Array], find: Find) -> Part | None:
        """The choices of these states, if they have any."""
        state, choices = _among(self.first_choice, self._entries(keys, positions))
        if not len(state):
            return None
        if len(self.tables) > 1:
            self.tables = [join(self.tables, slice(None))]
        (table,) = self.tables
        rows = table.transitions.listed.take(choices)
        targets = find(keys[state].repeat(rows.lengths) + rows.indices)
        payoffs = {name: payoff.at(choices) for name, payoff in table.payoffs.items()}
        rows = replace(rows, indices=targets.astype(np.int32))
        row_of = np.arange(len(rows), dtype=np.int32)
        dynamics = Dynamics(row_of, rows, table.probability_error, payoffs, None)
        return Part(state, self.label.items[choices], list(self.labels), dynamics)

    def _entries(self, keys: Array, positions: Sequence[Array]) -> Indices:
        local = np.zeros(len(keys), np.int64)
        for place in self.used:
            local *= len(self.space.slots[place].domain)
            local += positions[place]
        entries = self.entries.find(local)
        if len(new := np.flatnonzero(entries < 0)):
            groups, examples = group([Column(local[new])], len(new))
            self._compile(keys[new[examples]])
            entries[new] = len(self.entries) + groups
            self.entries.add(local[new[examples]])
        return entries

    def _compile(self, keys: Array) -> None:
        """Add an entry for each of these states."""
        found, names = Collector(self.space, graph.TRUE), self.space.names
        state: Indices = np.arange(0)
        source = state
        if choices := self.action.choices(keys, found):
            table = reduce_steps(choices.steps, payoff_keys(names.program), names.arithmetic, False)
            if table.transitions.entries(table.row_of) > MOST_OUTCOMES * len(keys):
                raise TooManyOutcomes
            rows = table.transitions.listed.take(table.row_of)
            state, targets = choices.state, found.keys[rows.indices]
            source = state.repeat(rows.lengths)
            changes = np.where(targets < self.space.size, targets - keys[source], TO_THE_END)
            self.changes.add(changes)
            self.label.add(numbered(choices.labels, self.labels)[choices.label])
            self.tables.append(replace(table, transitions=replace(rows, indices=changes)))
        for first, owner in ((self.first_choice, state), (self.first_change, source)):
            first.add(first.items[-1] + np.bincount(owner, minlength=len(keys)).cumsum())


def _among(starts: Growing, entries: Indices) -> tuple[Indices, Indices]:
    """For each item of these entries: the place of its entry among them, and its own number."""
    items, counts = segments(starts.items, entries)
    return np.arange(len(entries)).repeat(counts), items


def lookups(action: CompiledAction) -> list[Lookup]:
    """One for the action or, if they use fewer variables, one for each value of its arguments."""
    whole = Lookup(action)
    each = list(map(Lookup, action.with_each_argument()))
    return each if each and sum(x.size for x in each) < whole.size else [whole]
