"""Lower distributions: each gives a row of a table one branch for every value it can draw."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import partial
from typing import NamedTuple

import numpy as np

from mdpdsl.compiler.evaluation import builtins, counts, values
from mdpdsl.compiler.evaluation.columns import Column, RowError, group, interleave
from mdpdsl.compiler.evaluation.graph import FALSE, TRUE, Node
from mdpdsl.compiler.evaluation.loops import LoopBody, each_value, limit_rows
from mdpdsl.compiler.evaluation.operations import Operation, Shortcut
from mdpdsl.compiler.evaluation.values import Value, shown
from mdpdsl.compiler.lowering.expressions import Scope
from mdpdsl.compiler.lowering.parameters import Globals
from mdpdsl.language import syntax
from mdpdsl.model.arithmetic import Arithmetic, Array, Symbolic, objects
from mdpdsl.model.outcomes import Noise
from mdpdsl.model.transitions import offsets, reduce_segments, runs
from mdpdsl.runtime.errors import MdpError, Span

SLACK = 1e-9
"""How far from 1 the sum of printed probabilities may be."""


class Branches(NamedTuple):
    """For each branch: the row that it leaves, in rising order, its value and its probability."""

    parent: Array
    value: Column
    probability: Array
    noise: Noise = Noise.NONE
    shape: Array | None = None


class Distribution(NamedTuple):
    arguments: Sequence[Node]
    branch: Callable[[Sequence[Column], int], Branches]
    """Takes the columns of the arguments, and the number of rows."""


def probability_check(names: Globals, at_most_one: bool = False) -> Operation:
    def scalar(value: Value) -> Value:
        if isinstance(values.amount(value), Symbolic):
            names.symbolic_probabilities |= {value, 1 - value}
        elif value < 0:
            raise MdpError(f"a probability cannot be negative, and this is {shown(value)}")
        elif value > (1 if at_most_one else 10**9):
            raise MdpError(f"a probability cannot exceed 1, and this is {shown(value)}")
        return value

    def shortcut(column: Column) -> Shortcut:
        if column.values is not None or (at_most_one and column.is_double):
            return None
        return column, (column.data < 0) | (at_most_one & (column.data > column.denominator))

    return Operation(scalar, shortcut)


def normalised(probability: Array, start: Array, span: Span) -> Array:
    """Scale each segment to a sum of 1, which it must already have within `SLACK`."""
    totals = reduce_segments(np.add, probability, start)
    if totals.dtype == object:
        wrong = np.array([isinstance(t, Symbolic) or abs(t - 1) > SLACK for t in totals], bool)
    else:
        wrong = abs(totals - 1) > SLACK * (1 + 1e-6)
    if wrong.any():
        row = int(wrong.argmax())
        total = totals[row] if isinstance(totals[row], Symbolic) else f"{float(totals[row]):.12g}"
        is_close = not isinstance(total, Symbolic) and abs(totals[row] - 1) < 0.011
        hint = "write fractions, such as 1/3, or make the last one 1 minus the rest" * bool(
            is_close
        )
        raise RowError(MdpError(f"these probabilities sum to {total}, not 1", span, hint=hint), row)
    if np.all(totals == 1):
        return probability
    return np.asarray(probability / np.repeat(totals, np.diff(start)))


def lower_distribution(law: syntax.Distribution, scope: Scope, names: Globals) -> Distribution:
    span, arithmetic = law.span, names.arithmetic
    if isinstance(law, syntax.ListedDistribution):
        is_probability = probability_check(names)

        def pairs(inner: Scope) -> list[Node]:
            lowered = [(inner.lower(v), inner.checked(is_probability, p)) for v, p in law.pairs]
            return [node for pair in lowered for node in pair]

        if law.loop is None:
            return Distribution(pairs(scope), partial(_listed, span, arithmetic))
        body, arguments = scope.loop(law.loop, span, pairs)
        return Distribution(arguments, partial(_looped, body, arithmetic))
    first, last = law.arguments[0], law.arguments[-1]
    match law.name.text:
        case "uniform":
            return Distribution(
                [scope.checked(builtins.DOMAIN, first)], partial(_uniform, span, arithmetic)
            )
        case "bernoulli":
            chance = scope.checked(probability_check(names, at_most_one=True), first)
            outcomes = [FALSE, scope.apply("-", span, TRUE, chance), TRUE, chance]
            return Distribution(outcomes, partial(_listed, span, arithmetic))
        case "binomial":
            chance = scope.checked(probability_check(names, at_most_one=True), last)
            table = partial(counts.binomial, arithmetic=arithmetic)
            return Distribution([scope.lower(first), chance], partial(_counted, span, table))
        case "poisson":
            table = partial(counts.poisson, arithmetic=arithmetic)
            return Distribution([scope.lower(first)], partial(_counted, span, table))
    noise = Noise[law.name.text.upper()]
    shape = [scope.payoff(first), scope.payoff(last)]
    mean_of = partial(_normal_mean if noise is Noise.NORMAL else _beta_mean, names)
    mean = scope.apply(Operation(mean_of), span, *shape)
    return Distribution([mean, *shape], partial(_continuous, noise, arithmetic))


def _needed(column: Column, parent: Array) -> Column:
    """Raise a branch's fault as that of the row which it leaves."""
    try:
        return column.require() if len(parent) else column
    except RowError as failure:
        raise RowError(failure.error, int(parent[failure.row])) from None


def _weighted(
    parent: Array, value: Column, weight: Column, count: int, span: Span, arithmetic: Arithmetic
) -> Branches:
    probability = _needed(weight, parent).numbers(arithmetic, len(parent))
    possible = np.flatnonzero(probability != 0)
    if len(possible) < len(parent):
        parent, value, probability = parent[possible], value.take(possible), probability[possible]
    start = offsets(np.bincount(parent, minlength=count))
    probability = normalised(probability, start, span)
    return Branches(parent, _needed(value, parent), probability)


def _listed(span: Span, arithmetic: Arithmetic, pairs: Sequence[Column], count: int) -> Branches:
    limit_rows(count * len(pairs) // 2, span)
    parent = np.repeat(np.arange(count), len(pairs) // 2)
    value, weight = interleave(pairs[::2], count), interleave(pairs[1::2], count)
    return _weighted(parent, value, weight, count, span, arithmetic)


def _looped(
    body: LoopBody, arithmetic: Arithmetic, given: Sequence[Column], count: int
) -> Branches:
    parent, (value, weight) = body.run(given[0].require(), given[1:], count)
    return _weighted(parent, value, weight, count, body.span, arithmetic)


def _uniform(span: Span, arithmetic: Arithmetic, given: Sequence[Column], count: int) -> Branches:
    parent, value = each_value(given[0].require(), count, span)
    sizes = np.bincount(parent, minlength=count)
    if not sizes.all():
        raise RowError(
            MdpError("there is nothing to draw: the domain is empty", span), int(sizes.argmin())
        )
    probabilities = (
        1 / sizes if arithmetic is Arithmetic.FLOAT else Fraction(1) / sizes.astype(object)
    )
    return Branches(parent, value, probabilities[parent])


def _counted(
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


def _normal_mean(names: Globals, mean: Value, deviation: Value) -> Value:
    if isinstance(deviation, Symbolic):
        names.symbolic_probabilities.add(deviation)
    elif deviation < 0:
        raise MdpError(f"a standard deviation cannot be negative, and this is {shown(deviation)}")
    return mean


def _beta_mean(names: Globals, a: Value, b: Value) -> Value:
    names.symbolic_probabilities |= {each for each in (a, b) if isinstance(each, Symbolic)}
    if any(not isinstance(each, Symbolic) and each <= 0 for each in (a, b)):
        raise MdpError(f"beta needs two positive numbers, not {shown(a)} and {shown(b)}")
    return builtins.EXACT_OPERATIONS["/"].scalar(a, a + b)


def _continuous(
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
        draw = generator.normal if branches.noise is Noise.NORMAL else generator.beta
        return Column(draw(*branches.shape.astype(float).T))
    start = offsets(np.bincount(branches.parent))
    # Each row's probabilities sum to 1, so row r covers r..r + 1 of the running total.
    running = np.cumsum(branches.probability.astype(float))
    picks = np.searchsorted(running, np.arange(len(rows)) + generator.random(len(rows)))
    return branches.value.take(np.clip(picks, start[:-1], start[1:] - 1))
