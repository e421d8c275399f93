"""From a list of weighted transitions to a model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from mdpdsl.data.table import DataTable
from mdpdsl.interop.distributions import scaled, single_row
from mdpdsl.interop.table import ArrayModel
from mdpdsl.model.arithmetic import Array, Doubles, Indices, Mask, objects, rational
from mdpdsl.model.states import States
from mdpdsl.model.transitions import Rows, offsets, reduce_segments
from mdpdsl.runtime.errors import SourceText, listing

ONLY_ACTION = "step"
LEAST_SEEN = 3


@dataclass(eq=False)
class Listing:
    """Transition k leads from `state[k]` by `action[k]` to `next[k]`, in proportion to its weight.

    The number of a state or an action is its place in `states` or `actions`.
    """

    table: DataTable
    states: list[str]
    state: Indices
    next: Indices
    weight: Doubles
    action: Indices
    actions: Sequence[str] = (ONLY_ACTION,)
    reward: Array | None = None
    facts: Mapping[str, Array] = field(default_factory=dict)
    """For each state, its start probability, terminal value or final value."""
    notes: list[str] = field(default_factory=list)
    duration: Array | None = None
    is_race: Mask | None = None
    """Marks the transitions whose weight is a rate."""
    counts: Doubles | None = None
    """How often each pair was seen, if the weights are counts."""

    @cached_property
    def choices(self) -> tuple[Indices, Indices]:
        """The first transition of each state-action pair, and the pair of each transition.

        The pairs go by state, and then in the order of the table.
        """
        pairs = self.state.astype(np.int64) * len(self.actions) + self.action
        is_first = np.diff(pairs, prepend=-1) != 0
        # Most tables are in this order already, and sorting millions of rows takes seconds.
        if (np.diff(pairs) >= 0).all():
            return np.flatnonzero(is_first), np.cumsum(is_first, dtype=np.int32) - 1
        _, first, pair_of = np.unique(pairs, return_index=True, return_inverse=True)
        order = np.lexsort((first, self.state[first]))
        return first[order], np.argsort(order).astype(np.int32)[pair_of]

    def pair(self, choice: int) -> str:
        k = self.choices[0][choice]
        state, action = f"state {self.states[self.state[k]]}", self.actions[self.action[k]]
        return state if [*self.actions] == [ONLY_ACTION] else f"{state}, action {action}"

    def sums(self, amounts: Doubles) -> Doubles:
        """Over the transitions of each pair."""
        return np.bincount(self.choices[1], amounts.astype(float)).astype(float)

    def count(self) -> None:
        """Take the weights as counts, and note how many steps they stand for."""
        self.counts = seen = self.sums(self.weight)
        least = np.argsort(seen, kind="stable")[:LEAST_SEEN].tolist()
        if not seen[least[0]]:
            row = self.choices[0][least[0]]
            message = f"every count of {self.pair(least[0])} is 0"
            raise self.table.error(message, row, hint="leave it out")
        rare = "; ".join(f"{self.pair(choice)} ({seen[choice]:,.10g})" for choice in least)
        steps = f"{seen.sum():,.10g} step{'' if seen.sum() == 1 else 's'}"
        self.notes.insert(0, f"counted {steps}; seen least: {rare}")


def table_model(given: Listing) -> ArrayModel:
    """It keeps the numbers, so the file is read once, however often the model is rebuilt."""
    first, choice = given.choices
    first_choice = offsets(np.bincount(given.state[first], minlength=len(given.states)))
    reward = np.zeros(len(choice)) if given.reward is None else given.reward
    amounts = [reward] if given.duration is None else [reward, given.duration]
    rows, (paid, *taken) = merged(choice, given.next, given.weight, *amounts)
    if len(paid) < np.count_nonzero(given.weight) and (given.weight % 1).any():
        rows, (paid, *taken) = merged(choice, given.next, _exactly(given.weight), *amounts)
    is_sure = (paid == np.repeat(paid[rows.indptr[:-1]], rows.lengths)).all()
    start = given.facts.get("start_probability")
    is_end = first_choice[1:] == first_choice[:-1]
    notes = [*given.table.notes, *given.notes]
    if ends := [given.states[state] for state in np.flatnonzero(is_end).tolist()]:
        notes.append(f"never left, and so terminal: {listing(ends)}")
    return ArrayModel(
        States((), given.states),
        given.actions,
        first_choice,
        given.action[first].astype(np.int32),
        np.arange(len(first), dtype=np.int32),
        scaled(rows),
        sure_reward=paid[rows.indptr[:-1]] if is_sure else None,
        branch_reward=None if is_sure else paid,
        terminal_values=given.facts.get("terminal_value"),
        final_values=np.where(is_end, 0, given.facts.get("final_value", 0.0)),
        start=None if start is None else scaled(single_row(start)),
        minimise=given.table.has("cost"),
        repeats_targets=bool(taken) or not is_sure,
        branch_duration=taken[0] if taken else None,
        is_race=None if given.is_race is None else given.is_race[first],
        file=SourceText(given.table.source.name, ""),
        notes=notes,
        counts=given.counts,
    )


def merged(
    choice: Indices, target: Indices, weight: Array, *amounts: Array
) -> tuple[Rows, list[Array]]:
    """One branch for each choice, next state and amounts that has any weight, and its amounts."""
    kinds = [x if x.dtype != object else np.unique(x, return_inverse=True)[1] for x in amounts]
    key = choice.astype(np.int64) << 32 | target
    order = np.lexsort((*kinds, key))
    order = order[weight[order] != 0]
    is_first = np.append(
        True, np.any([np.diff(each[order]) != 0 for each in (key, *kinds)], axis=0)
    )
    start, kept, weight = np.flatnonzero(np.append(is_first, True)), order[is_first], weight[order]
    totals = reduce_segments(np.add, weight, start)
    rows = Rows(offsets(np.bincount(choice[kept])), target[kept], totals)
    return rows, [each[kept] for each in amounts]


def _exactly(doubles: Array) -> Array:
    """In doubles, 0.1 + 0.2 would not print as 0.3."""
    distinct, places = np.unique(doubles, return_inverse=True)
    return objects(map(rational, distinct.tolist()))[places]
