"""Solving a few equations by hand: every substitution, as a pupil would write it down."""

from collections.abc import Mapping, Sequence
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


Step = Substitution
