"""The distribution of a chain's state after a number of steps."""

from collections.abc import Iterator

import numpy as np

from mdpdsl.analysis.chain_classes import (
    Numbers,
)
from mdpdsl.analysis.groups import Groups
from mdpdsl.model.arithmetic import EPSILON, RAISED, TINY, UNDERFLOW, Array
from mdpdsl.runtime import limits, progress
from mdpdsl.runtime.errors import MdpError
from mdpdsl.solvers.numerics.absorbing import Bounded, Matrix, exactly

MAX_WORK = 1e10


def stepped_numbers(
    matrix: Matrix, start: Array, states: Array, steps: int, each: bool, groups: Groups | None
) -> Numbers:
    size = (steps + 1) * len(groups.states if groups else states)
    if each and size > limits.REPORTED_STEPS:
        raise MdpError(
            f"all steps together have {size:,} values; the limit is {limits.REPORTED_STEPS:,}",
            hint="add the states up with --by, or take fewer steps",
        )
    kept = []
    for last in _distributions(matrix, start[states], steps, each):
        kept.append(groups.total(last, states) if groups and each else last)
    numbers = {"after_steps": last}
    return (
        numbers | {"each_step": Bounded(*map(np.stack, zip(*kept, strict=True)))}
        if each
        else numbers
    )


def _distributions(matrix: Matrix, start: Array, steps: int, each: bool) -> Iterator[Bounded]:
    """That after the last step, or after `each` number of steps from 0."""
    rows, is_exact = matrix.rows, start.dtype == object
    # Fractions get longer with every step.
    if steps * (100 + steps if is_exact else 1) * (len(rows.indices) + 1000) > MAX_WORK:
        raise MdpError(f"{steps:,} steps are too many", hint="the long-run shares need no --steps")
    # On this scale, what is raised to TINY so as not to become 0 is far below any double.
    scale = 1 if is_exact else 2.0**900
    # Nothing is subtracted, so each step adds the same share to the error.
    rounding = matrix.error + EPSILON * (int(np.bincount(rows.indices).max()) + 4)
    is_raised = not is_exact and (
        matrix.raised is not None or start[start > 0].min() < RAISED / EPSILON
    )
    present = start * scale
    for step in range(steps + 1):
        if step:
            progress.report("stepping the chain", step / steps)
            present = rows.spread(present, len(present))
            if not is_exact:
                np.maximum(present, TINY, out=present, where=present > 0)
        if is_exact and (each or step == steps):
            yield exactly(present)
        elif each or step == steps:
            floor = (step + 1) * len(start) * RAISED if is_raised else UNDERFLOW
            values = present / scale
            bounds = np.expm1((step + 1) * rounding) * values + floor * (present > 0)
            yield Bounded(values, bounds + (step + 1) * matrix.cut_mass)
