"""Solving a few equations by hand: every substitution, as a pupil would write it down."""

from collections.abc import Iterable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from mdpdsl.symbolic.linear import Linear, System


class Substitution(NamedTuple):
    """The right side of `unknown` goes from `before` to `after`.

    The `inserted` unknowns are replaced. If there are none, the unknown is collected on the left.
    """

    unknown: int
    before: Linear
    inserted: Mapping[int, Linear]
    after: Linear


def substitutions(system: System) -> Sequence[Substitution]:
    """Eliminate the unknowns from the last to the first, and then substitute back."""
    current, order = dict(system), list(system)
    steps = []

    def change(unknown: int, inserted: Mapping[int, Linear], after: Linear) -> None:
        steps.append(Substitution(unknown, current[unknown], inserted, after))
        current[unknown] = after

    for place, unknown in reversed(list(enumerate(order))):
        if unknown in current[unknown].terms:
            change(unknown, {}, current[unknown].solved_for(unknown))
        for earlier in order[:place]:
            if unknown in current[earlier].terms:
                right = current[unknown]
                change(earlier, {unknown: right}, current[earlier].substituted(unknown, right))
    for unknown in order:
        if known := {other: current[other] for other in current[unknown].terms}:
            values = {other: right.constant for other, right in known.items()}
            change(unknown, known, current[unknown].with_values(values))
    return steps


def back_substitutions(system: System) -> Sequence[Substitution] | None:
    """Each unknown once, after all that it needs. None if some depend on each other."""
    order = acyclic_order({k: right.terms.keys() - {k} for k, right in system.items()})
    if order is None:
        return None
    solved: System = {}
    steps = []
    for unknown in order:
        right = system[unknown]
        if known := {other: solved[other] for other in right.terms if other != unknown}:
            after = right.with_values({other: each.constant for other, each in known.items()})
            steps.append(Substitution(unknown, right, known, after))
            right = after
        if unknown in right.terms:
            steps.append(Substitution(unknown, right, {}, right.solved_for(unknown)))
            right = steps[-1].after
        solved[unknown] = right
    return steps


def acyclic_order(needs: Mapping[int, Iterable[int]]) -> list[int] | None:
    """The keys, each after those that it needs. None if there is a cycle."""
    try:
        return [k for k in TopologicalSorter(needs).static_order() if k in needs]
    except CycleError:
        return None
