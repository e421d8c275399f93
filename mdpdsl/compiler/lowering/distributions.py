"""Lower a distribution, as it is written, to its arguments and the maker of its branches."""

from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from functools import partial
from typing import NamedTuple

import numpy as np

from mdpdsl.compiler.evaluation import (
    branches,
    builtins,
    continuous,
    counts,
    graph,
    intervals,
    levels,
    unbounded,
    values,
)
from mdpdsl.compiler.evaluation.branches import Branches, Distribution, Weighing
from mdpdsl.compiler.evaluation.cancellation import CANCELLED, one_of
from mdpdsl.compiler.evaluation.columns import Column
from mdpdsl.compiler.evaluation.graph import FALSE, TRUE, Node
from mdpdsl.compiler.evaluation.operations import Operation, Shortcut
from mdpdsl.compiler.evaluation.values import Value, shown
from mdpdsl.compiler.lowering import arrays, comprehensions
from mdpdsl.compiler.lowering.parameters import Globals
from mdpdsl.compiler.lowering.scope import Scope, require_shallow
from mdpdsl.language import syntax, vocabulary
from mdpdsl.model.arithmetic import Arithmetic, Symbolic
from mdpdsl.model.outcomes import Noise
from mdpdsl.model.transitions import Rows, owners
from mdpdsl.runtime import limits
from mdpdsl.runtime.errors import MdpError, Span

LARGEST_WEIGHT = 1e300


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
        if column.values is not None:
            return None
        return column, (column.data < 0) | (at_most_one & (column.data > column.denominator))

    return Operation(scalar, shortcut, intervals.within(0, 1), "same")


def weight_check(names: Globals) -> Operation:
    def scalar(value: Value) -> Value:
        if isinstance(values.amount(value), Symbolic):
            names.symbolic_probabilities.add(value)
        elif value < 0:
            hint = "cap it with max(..., 0), or for a score use exp(...)"
            raise MdpError(f"a weight cannot be negative, and this is {shown(value)}", hint=hint)
        elif isinstance(value, float) and value > LARGEST_WEIGHT:
            hint = "divide them all by a constant"
            raise MdpError("this weight is too large to add up", hint=hint)
        return value

    def shortcut(column: Column) -> Shortcut:
        is_wrong = (column.data < 0) | (column.data > LARGEST_WEIGHT)
        return None if column.values is not None else (column, is_wrong)

    return Operation(scalar, shortcut, intervals.within(0, LARGEST_WEIGHT), "same")


def time_check(names: Globals, word: str) -> Operation:
    """For a rate or a duration."""
    shortest, longest = 1 / limits.LARGEST_TIME, limits.LARGEST_TIME

    def scalar(value: Value) -> Value:
        if isinstance(values.amount(value), Symbolic):
            names.symbolic_probabilities.add(value)
        elif value < 0:
            raise MdpError(f"a {word} cannot be negative, and this is {shown(value)}")
        elif value and not shortest <= value <= longest:
            message = f"a {word} other than 0 must lie between {shortest:.0e} and {longest:.0e}"
            raise MdpError(message, hint="use another unit of time")
        return value

    def shortcut(column: Column) -> Shortcut:
        is_wrong = (column.data != 0) & ((column.data < shortest) | (column.data > longest))
        return None if column.values is not None else (column, is_wrong)

    return Operation(scalar, shortcut, intervals.within(shortest, longest), "same")


def race(scope: Scope, rates: Sequence[Node], span: Span, names: Globals) -> Distribution:
    """The number of the event that comes first. It is one past the last if none can happen."""
    none = TRUE
    for rate in rates:
        none = graph.select(scope.apply(IS_ZERO, span, rate), none, FALSE)
    pairs = _alternating(map(graph.constant, range(len(rates) + 1)), [*rates, none])
    return Distribution(pairs, _by_weight(names, span).listed, "listed")


def _by_weight(names: Globals, span: Span) -> Weighing:
    return Weighing(weight_check(names), span, names.arithmetic, scales=True)


def _alternating(keys: Iterable[Node], entries: Iterable[Node]) -> list[Node]:
    return [node for pair in zip(keys, entries, strict=True) for node in pair]


def _are_zero(column: Column) -> Shortcut:
    return None if column.values is not None else (Column((column.data == 0).astype(int)), None)


IS_ZERO = Operation(lambda value: int(value == 0), _are_zero)
"""Unlike `==`, it takes a symbol."""


class Written(NamedTuple):
    """A distribution as the text has it, and the scope that it is written in."""

    law: syntax.Expression
    scope: Scope
    depth: int = 0
    """How many `def`s lie between it and the ~."""

    @property
    def name(self) -> str:
        """That of the built-in distribution which it calls, if it does."""
        name = self.law.function.text if isinstance(self.law, syntax.Call) else ""
        is_hidden = name in self.scope.globals.functions
        is_hidden &= bool(self.depth) or name not in vocabulary.BASIC_DISTRIBUTIONS
        return name if name in vocabulary.DISTRIBUTIONS and not is_hidden else ""

    @property
    def arguments(self) -> tuple[syntax.Expression, ...]:
        return self.law.arguments if isinstance(self.law, syntax.Call) else ()

    def argument(self, place: int) -> "Written":
        return self._replace(law=self.arguments[place]).resolved()

    def resolved(self) -> "Written":
        """What it comes to once `def`s are written out, and constant conditions are settled."""
        law, scope, depth = self
        scope.spend(1, law.span)
        require_shallow(depth, law.span)
        if not self.name and (function := scope.definition(law)):
            return Written(function.body, scope.inside(function, law), depth + 1).resolved()
        if isinstance(law, syntax.Operation) and law.operator == "if":
            holds = scope.condition(law.operands[0])
            if holds.is_known:
                return self._replace(law=law.operands[1 if holds.value else 2]).resolved()
        return self


def require_discrete(written: Written) -> None:
    if written.name in continuous.NAMES:
        message = f"{written.name} has endless values, so only a reward can follow it"
        hint = f"round it to a range or a table, as in rounded({written.name}(...), 0..20)"
        if written.name == "exponential" and written.scope.globals.program.has_durations:
            hint = "for a step that takes an exponential time, write a block `at rate 1 / MEAN:`"
        raise MdpError(message, written.law.span, hint=hint)


def lower_distribution(written: Written, names: Globals) -> Distribution:
    """A distribution that takes a single draw."""
    law, scope, _ = written = written.resolved()
    name, span, arithmetic = written.name, law.span, names.arithmetic
    if name == "multinomial":
        hint = "draw it on a line of its own, as in `counts ~ multinomial(...)`"
        raise MdpError("multinomial gives an array, which cannot be used here", span, hint=hint)
    if name == "dirichlet":
        hint = "write it after a parameter's value: `param p = [0.7, 0.3] ~ dirichlet([70, 30])`"
        raise MdpError("dirichlet is only for an uncertain parameter", span, hint=hint)
    if not name:
        return _from_table(written, Weighing(probability_check(names), span, arithmetic))
    first, last = written.arguments[0], written.arguments[-1]
    is_chance = probability_check(names, at_most_one=True)
    if name in counts.DISTRIBUTIONS:
        return counted(name, counts.DISTRIBUTIONS[name], _given(written, names), span, arithmetic)
    if name in unbounded.NAMES:
        # In a body, `Tails` replaces this list with the one that the body needs.
        table = partial(unbounded.listed, name, unbounded.for_the_mean)
        return counted(name, table, _given(written, names), span, arithmetic)
    match name:
        case "weights":
            return _from_table(written.argument(0), _by_weight(names, span))
        case "uniform":
            domain = scope.checked(builtins.DOMAIN, first)
            evenly = partial(branches.uniform_branches, span, arithmetic)
            return Distribution([domain], evenly, name, domain)
        case "bernoulli":
            chance = scope.checked(is_chance, first)
            outcomes = [FALSE, scope.apply("-", span, TRUE, chance), TRUE, chance]
            return Distribution(outcomes, Weighing(is_chance, span, arithmetic).listed, "listed")
        case "rounded":
            return _rounded(written.argument(0), scope.checked(levels.RISING, last), span, names)
        case "interpolated":
            grid = scope.checked(levels.RISING, last)
            pairs = _neighbours(scope, scope.lower(first), grid, span)
            return Distribution(pairs, _by_weight(names, span).listed, "listed", grid)
    noise, shape = _shape(written)
    find = partial(continuous.mean, noise, name, arithmetic, names.symbolic_probabilities)
    mean = scope.apply(Operation(find, name=f"mean of {noise.name.lower()}"), span, *shape)
    branch = partial(branches.continuous_branches, noise, arithmetic)
    return Distribution([mean, *shape], branch, "continuous")


def _given(written: Written, names: Globals) -> list[Node]:
    """The arguments of a distribution over counts."""
    scope, (*others, last) = written.scope, written.arguments
    given = [scope.lower(each) for each in others]
    if written.name not in counts.BY_CHANCE:
        return [*given, scope.lower(last)]
    chance = scope.checked(probability_check(names, at_most_one=True), last)
    if chance.formula:
        rest = scope.apply("-", last.span, TRUE, chance)
        chance = scope.apply(NEAR_ONE, last.span, chance, rest)
    return [*given, chance]


def _shape(written: Written) -> tuple[Noise, list[Node]]:
    shape = [written.scope.payoff(each) for each in written.arguments]
    if written.name == "exponential":
        return Noise.GAMMA, [TRUE, *shape]
    return Noise[written.name.upper()], shape


def counted(
    name: str, table: Callable[..., counts.Counts], given: Sequence[Node], span: Span,
    arithmetic: Arithmetic,
) -> Distribution:  # fmt: skip
    branch = partial(branches.counted_branches, span, partial(table, arithmetic=arithmetic))
    return Distribution(given, branch, name)


def _neighbours(scope: Scope, value: Node, grid: Node, span: Span) -> list[Node]:
    """The levels on both sides of a value, each with its weight: the distance to the other."""
    near = one_of(grid, scope.apply(levels.NEARBY, span, value, grid))
    gap = scope.apply("-", span, value, near)
    far = one_of(grid, scope.apply(levels.ACROSS, span, gap, near, value, grid))
    # On a level there is no distance at all, and all the weight is its own.
    rest = scope.apply("abs", span, scope.apply("-", span, far, value))
    rest = scope.apply("+", span, rest, scope.apply(IS_ZERO, span, gap))
    return [near, rest, far, scope.apply("abs", span, gap)]


def _rounded(inner: Written, grid: Node, span: Span, names: Globals) -> Distribution:
    arithmetic, is_continuous = names.arithmetic, inner.name in continuous.NAMES
    if is_continuous:
        noise, shape = _shape(inner)
        table = partial(continuous.rounded, noise, inner.name)
        law = counted("", table, [grid, *shape], span, arithmetic)
    elif inner.name in unbounded.NAMES:
        table = partial(unbounded.spanning, inner.name)
        law = counted("", table, [grid, *_given(inner, names)], span, arithmetic)
    else:
        law = lower_distribution(inner, names)

    def branch(given: Sequence[Column], count: int) -> Branches:
        parent, value, probability, *_ = law.branch(given[1:], count)
        grids = given[0].require().take(parent)
        if is_continuous:
            return Branches(parent, levels.MEMBER.apply(span, value, grids), probability)
        nearest = levels.NEAREST.apply(span, value, grids)
        items, codes = branches.needed(nearest, parent).distinct()
        rows = Rows.from_entries(parent, np.broadcast_to(codes, len(parent)), probability, count)
        return Branches(owners(rows.indptr), Column.of(items).take(rows.indices), rows.probability)

    return Distribution([grid, *law.arguments], branch, "rounded", grid)


def _near_one(chance: Value, rest: Value) -> Value:
    """A double near 1 has lost the digits of the rest, so it gives way to a fraction."""
    return 1 - Fraction(rest) if 0 < rest < CANCELLED else chance


def _table(value: Value) -> Value:
    if not isinstance(value, values.Table):
        hint = "for a value that is certain, write = in place of ~, or draw from interpolated(...)"
        hint = f"write uniform({shown(value)})" if isinstance(value, range) else hint
        message = f"a distribution or a table is needed here, not {values.described(value)}"
        raise MdpError(message, hint=hint)
    return value


TABLE, NEAR_ONE = Operation(_table, name="same"), Operation(_near_one, name="first")


def listed_pairs(written: Written, check: Operation, always: bool = False) -> list[Node] | None:
    """A table's first key, its entry, the next key and so on, if they can be written out."""
    law, scope, _ = written
    if isinstance(law, syntax.Operation) and law.operator == "set":
        hint = "give each value a probability, {a: 0.5, b: 0.5}, or use uniform({a, b})"
        raise MdpError("a set is not a distribution", law.span, hint=hint)
    if isinstance(law, syntax.Operation) and law.operator == "keyed":
        entries = (scope.checked(check, p) for p in law.operands[1::2])
        return _alternating(map(scope.lower, law.operands[::2]), entries)
    if isinstance(law, syntax.Comprehension) and law.kind == "keyed":
        (key, p), nodes = law.terms, []
        for inner, holds in comprehensions.turns(scope, law, always) or ():
            nodes += [inner.lower(key), graph.select(holds, inner.checked(check, p), FALSE)]
        return nodes or None
    node = scope.lower(law)
    if (always or node.items) and (parts := arrays.unpacked(scope, node, law.span)):
        entries = (scope.apply(check, law.span, item) for item in parts[1])
        return _alternating(map(graph.constant, parts[0]), entries)
    return None


def _from_table(written: Written, weighing: Weighing) -> Distribution:
    law, scope, _ = written
    if pairs := listed_pairs(written, weighing.check):
        has_doubles = any(key.formula for key in pairs[::2])
        keys = scope.apply("table", law.span, *pairs[::2]) if has_doubles else FALSE
        return Distribution(pairs, weighing.listed, "listed", keys)
    if isinstance(law, syntax.Comprehension) and law.kind == "keyed":
        key, p = law.terms
        body, arguments = comprehensions.looped(
            scope, law, lambda inner: [inner.lower(key), inner.checked(weighing.check, p)]
        )
        has_doubles = bool(body.results[0].formula)
        keys = scope.lower(law._replace(kind="table", terms=(key,))) if has_doubles else FALSE
        return Distribution(arguments, partial(weighing.looped, body), options=keys)
    table = scope.checked(TABLE, law)
    keys = scope.apply(branches.INDICES, law.span, table) if table.formula else FALSE
    has_doubles = not keys.is_known or not isinstance(keys.value, range)
    return Distribution([table], weighing.tabled, options=keys if has_doubles else FALSE)
