"""The distribution of a chain's state after a number of steps."""

from collections.abc import Callable, Iterator

import numpy as np

from mdpdsl.analysis.chain_classes import Numbers
from mdpdsl.analysis.groups import Groups
from mdpdsl.model.arithmetic import EPSILON, TINY, TINY_ERROR, UNDERFLOW, Array, Indices
from mdpdsl.model.bounded import Bounded
from mdpdsl.runtime import limits, progress
from mdpdsl.runtime.errors import MdpError
from mdpdsl.runtime.options import Option
from mdpdsl.solvers.numerics.absorbing import Matrix

MAX_WORK = 1e10


def stepped_numbers(
    matrix_at: Callable[[int], Matrix], start: Array, states: Indices, steps: int, each: bool,
    groups: Groups | None,
) -> Numbers:  # fmt: skip
    """Each time may have a matrix of its own. What is in a state with an empty row stays there."""
    size = (steps + 1) * len(groups.states if groups else states)
    if each and size > limits.REPORTED_STEPS:
        raise MdpError(
            f"all steps together have {size:,} values; the limit is {limits.REPORTED_STEPS:,}",
            hint=f"add the states up with {Option.BY}, or take fewer steps",
        )
    kept = []
    for last in after_steps(matrix_at, start[states], steps, each):
        kept.append(groups.total(last, states) if groups and each else last)
    numbers = {"after_steps": last}
    return (
        numbers | {"each_step": Bounded(*map(np.stack, zip(*kept, strict=True)))}
        if each
        else numbers
    )


def _most_arrivals(matrix: Matrix) -> int:
    """The most terms that a step adds up for one state."""
    if matrix.rows.is_factored:
        return matrix.transposed.rows.terms
    return int(np.bincount(matrix.rows.listed.indices).max(initial=0))


def is_within_reach(matrix: Matrix, start: Array, steps: int) -> bool:
    work = min(matrix.rows.work, matrix.rows.entries(np.arange(len(start))))
    # Fractions get longer with every step.
    return steps * (100 + steps if start.dtype == object else 1) * (work + 1000) <= MAX_WORK


def after_steps(
    matrix_at: Callable[[int], Matrix], start: Array, steps: int, each: bool
) -> Iterator[Bounded]:
    """That after the last step, or after `each` number of steps from 0."""
    matrix, is_exact = matrix_at(0), start.dtype == object
    if not is_within_reach(matrix, start, steps):
        raise MdpError(
            f"{steps:,} steps are too many", hint=f"the long-run shares need no {Option.STEPS}"
        )
    # On this scale, what is rounded up to TINY so as not to become 0 is far below any double.
    scale = 1 if is_exact else 2.0**900
    has_tiny = not is_exact and start[start > 0].min() < TINY_ERROR / EPSILON
    running, ended, rounding, cut_mass = start * scale, 0 * start, 0.0, 0.0
    for step in range(steps + 1):
        if not step or matrix is not (now := matrix_at(step - 1)):
            matrix = now if step else matrix
            is_end = np.flatnonzero(matrix.rows.is_empty)
            # Nothing is subtracted, so each step adds its own share to the error.
            share = matrix.error + EPSILON * (_most_arrivals(matrix) + 4)
            has_tiny |= not is_exact and matrix.tiny_entries is not None
        rounding, cut_mass = rounding + share, cut_mass + matrix.cut_mass
        if step:
            progress.report("stepping the chain", step / steps)
            ended[is_end] += running[is_end]
            before, running = running, matrix.rows.spread(running, len(running))
            if has_tiny and matrix.rows.is_factored:
                # A product through several layers can underflow.
                running[matrix.rows.targets(np.flatnonzero(before), len(running))] += TINY
            elif not is_exact:
                np.maximum(running, TINY, out=running, where=running > 0)
        if is_exact and (each or step == steps):
            yield Bounded.exactly(running + ended)
        elif each or step == steps:
            floor = (step + 1) * len(start) * TINY_ERROR if has_tiny else UNDERFLOW
            values = (present := running + ended) / scale
            yield Bounded(values, np.expm1(rounding) * values + floor * (present > 0) + cut_mass)
