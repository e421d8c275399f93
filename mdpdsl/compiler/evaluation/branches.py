"""A draw gives each row of a table one branch for every value that it can take."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from mdpdsl.compiler.evaluation import counts, values
from mdpdsl.compiler.evaluation.columns import Column, RowError, as_numbers, group, interleave
from mdpdsl.compiler.evaluation.graph import FALSE, Node, evaluate
from mdpdsl.compiler.evaluation.loops import LoopBody, each_value, limit_rows
from mdpdsl.compiler.evaluation.operations import Operation
from mdpdsl.compiler.evaluation.values import Value
from mdpdsl.model.arithmetic import TINY, Arithmetic, Array, Indices, Symbolic, objects
from mdpdsl.model.outcomes import Noise
from mdpdsl.model.transitions import offsets, reduce_segments, runs
from mdpdsl.runtime.errors import MdpError, Span

SLACK = 1e-9
"""How far from 1 the sum of printed probabilities may be."""
CLOSE = "write fractions, such as 1/3, or make the last one 1 minus the rest"
INDICES = Operation(values.indices_of, name="indices")


class Branches(NamedTuple):
    """For each branch: the row that it leaves, in rising order, its value and its probability."""

    parent: Indices
    value: Column
    probability: Array
    noise: Noise = Noise.NONE
    shape: Array | None = None


class Distribution(NamedTuple):
    arguments: Sequence[Node]
    branch: Callable[[Sequence[Column], int], Branches]
    """Takes the columns of the arguments, and the number of rows."""
    name: str = ""
    """That of its rule in `growth.of_draw`."""
    options: Node = FALSE
    """A table of the values, where they may be doubles."""

    def of_constants(self) -> Branches:
        """Its branches, where no argument varies."""
        try:
            return self.branch(evaluate(self.arguments, {}), 1)
        except RowError as failure:
            raise failure.error from None


def wrong_sum(total: Value, span: Span | None, is_table: bool) -> MdpError:
    hints = ["to scale them, write weights(...) around them"] if is_table and total != 0 else []
    if not isinstance(total, Symbolic):
        hints[:0] = [CLOSE] if abs(total - 1) < 0.011 else []
        total = f"{float(total):.12g}"
    return MdpError(f"these probabilities sum to {total}, not 1", span, hint="; ".join(hints))


def normalised(probability: Array, start: Indices, span: Span, is_table: bool = False) -> Array:
    """Scale each segment to a sum of 1, which it must already have within `SLACK`."""
    totals = reduce_segments(np.add, probability, start)
    if totals.dtype == object:
        wrong = np.array([isinstance(t, Symbolic) or abs(t - 1) > SLACK for t in totals], bool)
    else:
        wrong = abs(totals - 1) > SLACK * (1 + 1e-6)
    if wrong.any():
        row = int(wrong.argmax())
        raise RowError(wrong_sum(totals[row], span, is_table), row)
    if np.all(totals == 1):
        return probability
    return np.asarray(probability / np.repeat(totals, np.diff(start)))


def needed(column: Column, parent: Indices) -> Column:
    """Raise a branch's fault as that of the row which it leaves."""
    try:
        return column.require() if len(parent) else column
    except RowError as failure:
        raise RowError(failure.error, int(parent[failure.row])) from None


class Weighing(NamedTuple):
    """Makes branches from values and their probabilities or, if it `scales`, their weights."""

    check: Operation
    span: Span
    arithmetic: Arithmetic
    scales: bool = False

    def listed(self, pairs: Sequence[Column], count: int) -> Branches:
        limit_rows(count * len(pairs) // 2, self.span)
        parent = np.repeat(np.arange(count), len(pairs) // 2)
        value, weight = interleave(pairs[::2], count), interleave(pairs[1::2], count)
        return self._branches(parent, value, weight, count)

    def looped(self, body: LoopBody, given: Sequence[Column], count: int) -> Branches:
        parent, (value, weight) = body.run(given, count)
        return self._branches(parent, value, weight, count)

    def tabled(self, given: Sequence[Column], count: int) -> Branches:
        parent, weight = each_value(given[0].require(), count, self.span)
        _, value = each_value(INDICES.apply(self.span, given[0]), count, self.span)
        weight = self.check.apply(self.span, weight) if len(parent) else weight
        return self._branches(parent, value, weight, count)

    def _branches(self, parent: Indices, value: Column, weight: Column, count: int) -> Branches:
        weight = needed(weight, parent)
        if self.scales:
            probability = self._scaled(weight, parent, count)
        else:
            probability = weight.numbers(self.arithmetic, len(parent))
        possible = np.flatnonzero(probability != 0)
        if len(possible) < len(parent):
            parent, probability = parent[possible], probability[possible]
            value = value.take(possible)
        if not self.scales:
            start = offsets(np.bincount(parent, minlength=count))
            probability = normalised(probability, start, self.span, is_table=True)
        return Branches(parent, needed(value, parent), probability)

    def _scaled(self, weight: Column, parent: Indices, count: int) -> Array:
        """Weights are scaled before they are rounded, since all of them may be tiny."""
        in_doubles = self.arithmetic is Arithmetic.FLOAT and weight.values is None
        if in_doubles:
            sizes = weight.spread(len(parent)).astype(float)
        else:
            sizes = weight.numbers(Arithmetic.PRECISE, len(parent))
        totals = reduce_segments(np.add, sizes, offsets(np.bincount(parent, minlength=count)))
        for row in np.flatnonzero(totals == 0)[:1].tolist():
            raise RowError(no_weight(self.span), row)
        scaled = sizes / totals[parent]
        if in_doubles:
            return np.where(sizes > 0, np.maximum(scaled, TINY), 0)
        return as_numbers(scaled.tolist(), self.arithmetic)


def no_weight(span: Span | None) -> MdpError:
    hint = "guard the draw with `if`, or the action with `when`"
    return MdpError("there is nothing to draw: every weight is 0", span, hint=hint)


def uniform_branches(
    span: Span, arithmetic: Arithmetic, given: Sequence[Column], count: int
) -> Branches:
    parent, value = each_value(given[0].require(), count, span)
    sizes = np.bincount(parent, minlength=count)
    if not sizes.all():
        error = MdpError("there is nothing to draw: the domain is empty", span)
        raise RowError(error, int(sizes.argmin()))
    chances = 1 / sizes if arithmetic is Arithmetic.FLOAT else Fraction(1) / sizes.astype(object)
    return Branches(parent, value, chances[parent])


def counted_branches(
    span: Span, table: Callable[..., counts.Counts], given: Sequence[Column], count: int
) -> Branches:
    groups, examples = group([column.require() for column in given], count)
    tables, total = [], 0
    for row, uses in zip(examples, np.bincount(groups).tolist(), strict=True):
        try:
            tables.append(table(*(column.take(row[None]).tolist()[0] for column in given)))
        except MdpError as error:
            error.span = span
            raise RowError(error, int(row)) from None
        total += uses * len(tables[-1][1])
        limit_rows(total, span)
    least = np.array([first for first, _ in tables])
    lengths = np.array([len(chances) for _, chances in tables])
    chances = np.concatenate([chances for _, chances in tables])
    return Branches(
        np.repeat(np.arange(count), lengths[groups]),
        Column(runs(least[groups], lengths[groups])),
        chances[runs(offsets(lengths)[groups], lengths[groups])],
    )


def continuous_branches(
    noise: Noise, arithmetic: Arithmetic, given: Sequence[Column], count: int
) -> Branches:
    """One branch, which holds the mean."""
    mean, *shape = (column.require() for column in given)
    certain = np.ones(count) if arithmetic is Arithmetic.FLOAT else objects([Fraction(1)] * count)
    both = np.stack([column.numbers(arithmetic, count) for column in shape], axis=1)
    return Branches(np.arange(count), mean, certain, noise, both)


def sample(
    law: Distribution, generator: "np.random.Generator", rows: Column, *arguments: Column
) -> Column:
    """One value for each of the rows: an arm's hidden value."""
    branches = law.branch(arguments, len(rows))
    if branches.shape is not None:
        return Column(branches.noise.sample(generator, *branches.shape.astype(float).T))
    start = offsets(np.bincount(branches.parent))
    # Each row's probabilities sum to 1, so row r covers r..r + 1 of the running total.
    running = np.cumsum(branches.probability.astype(float))
    picks = np.searchsorted(running, np.arange(len(rows)) + generator.random(len(rows)))
    return branches.value.take(np.clip(picks, start[:-1], start[1:] - 1))
