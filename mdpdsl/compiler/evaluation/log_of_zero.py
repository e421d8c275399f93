"""The logarithm of 0 is a fault, except in a reward, where it is minus infinity.

A row that has failed on it is worked out again in FLINT's balls, which have infinities.
"""

from functools import partial
from math import nan

import numpy as np

from mdpdsl.compiler.evaluation import cancellation, graph
from mdpdsl.compiler.evaluation.columns import Column, group, select
from mdpdsl.compiler.evaluation.graph import Node
from mdpdsl.compiler.evaluation.values import Value
from mdpdsl.runtime import limits
from mdpdsl.runtime.errors import MdpError


def with_infinity(amount: Node, worst: float) -> Node:
    """A reward or a cost that may be `worst`. The other infinity is still a fault."""
    if not amount.formula:
        return amount
    inputs = cancellation.inputs_of([amount])
    mend = partial(_mended, amount, inputs, worst)
    return graph.derived(mend, amount, *inputs, operator="first")


def other_faults(column: Column) -> Column:
    """As `Column.only_faults`, for a local value, which may yet reach only a reward."""
    zeros = column.only_faults()
    if column.faults is None:
        return zeros
    faults = column.faults.copy()
    faults[column.has_log_of_zero] = None
    return zeros.failing(faults)


def _mended(node: Node, inputs: list[Node], worst: float, amount: Column, *given: Column) -> Column:
    if not len(rows := np.flatnonzero(amount.has_log_of_zero)):
        return amount
    columns = [column.take(rows) for column in given]
    groups, examples = group(columns, len(rows))
    cases = cancellation.sound_rows(inputs, [c.take(examples) for c in columns], len(examples))
    found = np.full(len(amount), nan)
    found[rows] = np.array([_extended(node, known, worst) for known in cases])[groups]
    stays = np.isnan(found)
    return select(Column(stays), amount, Column(np.where(stays, 0, found)))


def _extended(node: Node, known: dict[Node, Value], worst: float) -> float:
    """NaN where it has no value, as 0 * log(0) has none."""
    from flint import arb, ctx

    try:
        with ctx.workprec(cancellation.BITS[0]):
            ball = cancellation.ball_of(node, known)
    except MdpError:
        return nan
    if ball == arb(worst):
        return worst
    is_sure = ball.is_finite() and ball.rel_accuracy_bits() > 53
    return float(ball) if is_sure and abs(ball) <= limits.LARGEST_REWARD else nan
