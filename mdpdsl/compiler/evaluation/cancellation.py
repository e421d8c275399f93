"""Keep the digits of a difference between nearly equal doubles, such as 1 − exp(−1e-12).

Such a row is worked out again from the exact numbers that went into it, with as many bits as it
takes. So is a comparison, or a rounding to a whole number, that such a difference decides.
"""

import operator
from collections.abc import Callable, Container, Iterable, Sequence
from fractions import Fraction
from functools import partial, reduce
from math import nan, prod
from typing import Any

import numpy as np

from mdpdsl.compiler.evaluation import graph, intervals, values
from mdpdsl.compiler.evaluation.builtins import EXACT_OPERATIONS
from mdpdsl.compiler.evaluation.columns import Column
from mdpdsl.compiler.evaluation.graph import FALSE, TRUE, Node
from mdpdsl.compiler.evaluation.loops import LoopBody
from mdpdsl.compiler.evaluation.operations import Operation
from mdpdsl.compiler.evaluation.values import Value
from mdpdsl.language.vocabulary import COMPARISONS
from mdpdsl.model.arithmetic import Doubles
from mdpdsl.runtime.errors import Span

CANCELLED = 2.0**-16
"""A result this small beside its terms has lost five of its sixteen digits."""
TIED = 2.0**-32
"""Doubles that are this close may be in the wrong order."""
BITS = (160, 1300)
"""The second is enough for any difference that a double can hold."""
ROUNDING = {name: operator.methodcaller(name) for name in ("sqrt", "exp", "log", "erf")}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **ROUNDING,
    "log": lambda ball: ball.neg_inf() if ball.is_zero() else ball.log(),
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "**": operator.pow,
    "negative": operator.neg,
    "abs": abs,
    "sum": lambda *terms: sum(terms),
    "prod": lambda *factors: prod(factors),
    "min": lambda *options: reduce(lambda one, other: one.min(other), options),
    "max": lambda *options: reduce(lambda one, other: one.max(other), options),
}
MOVES = {"table", "keyed", "entry", "with entry", "fitted", "indices", "reversed"}
"""These only move numbers about, so each number keeps its ball."""
KEYS_AMONG_ARGUMENTS = {"keyed": slice(0, None, 2), "entry": slice(1, 2), "with entry": slice(1, 2)}
STEPS = {*COMPARISONS, "floor", "ceil", "round", "//", "%"} - {"in", "not in"}
HALF = graph.constant(Fraction(1, 2))
Known = dict[Node, Any]


class Precise(float):
    """A double, and a ball that holds the true number."""

    ball: Any

    @staticmethod
    def of(double: Any, ball: Any) -> "Precise":
        number = Precise(double)
        number.ball = ball
        return number


def with_all_digits(
    node: Node, operation: Operation, arguments: Sequence[Node], span: Span
) -> Node:
    """The node of this operation. If it may be a double, it remembers how it came about."""
    name = operation.name
    is_root = name == "**" and not (arguments[1].is_known and type(arguments[1].value) is int)
    if not (name in ROUNDING or is_root or any(each.formula for each in arguments)):
        return node
    if name in FUNCTIONS:
        node.formula = partial(_on_balls, name), tuple(arguments)
    elif name == "same":
        node.formula = _same, tuple(arguments)
    elif name == "linspace":
        node.formula = _spaced, tuple(arguments)
    elif name in MOVES:
        given, keys = list(arguments), KEYS_AMONG_ARGUMENTS.get(name, slice(0))
        given[keys] = map(_as_key, given[keys])
        node.formula = operation.scalar, tuple(given)
    elif name in STEPS:
        sure = _step(name, span, *arguments)
        node = graph.derived(_unless_failed, node, sure, operator="first")
        node.formula = sure.formula
    if name not in ("+", "-", "log", "sum"):
        return node
    # The logarithm of a number near 1 is in effect its difference from 1.
    return _kept(node, TRUE if name == "log" else arguments[0], span)


def _spaced(low: Any, high: Any, count: Value) -> Value:
    first, gaps = _ball(low), int(count) - 1
    balls = (first + (_ball(high) - first) * place / gaps for place in range(gaps + 1))
    return values.Table(Precise.of(ball, ball) for ball in balls)


def _step(name: str, span: Span, x: Node, y: Node = FALSE) -> Node:
    """A function with steps, written so that the sign of a difference decides it."""

    def plain(name: str, *arguments: Node) -> Node:
        return graph.derived(partial(EXACT_OPERATIONS[name].apply, span), *arguments)

    def precise(name: str, *arguments: Node) -> Node:
        operation = EXACT_OPERATIONS[name]._replace(name=name)
        return with_all_digits(plain(name, *arguments), operation, arguments, span)

    match name:
        case "floor":
            return plain("-", nearest := plain("round", x), _step("<", span, x, nearest))
        case "ceil":
            return plain("+", nearest := plain("round", x), _step(">", span, x, nearest))
        case "round":
            size = precise("floor", precise("+", precise("abs", x), HALF))
            return graph.select(plain("<", x, FALSE), plain("negative", size), size)
        case "//":
            return precise("floor", precise("/", x, y))
        case "%":
            return precise("-", x, precise("*", y, precise("//", x, y)))
    difference = plain("-", x, y)
    difference.formula = partial(_on_balls, "-"), (x, y)
    return plain(name, _kept(difference, x, span, TIED), FALSE)


def _unless_failed(plain: Column, sure: Column) -> Column:
    """What is no number has no difference, though it may be compared."""
    return intervals.select(Column(sure.has_fault), plain, sure).failing(plain.faults)


def _kept(node: Node, term: Node, span: Span, share: float = CANCELLED) -> Node:
    """The same, worked out again in the rows where it is below this share of the term."""
    inputs = inputs_of([node])
    mend = partial(_mended, Operation(partial(_precisely, node, inputs)), share, span)
    kept = graph.derived(mend, node, term, *inputs, operator="first")
    kept.formula = node.formula
    return kept


def loop_with_all_digits(node: Node, kind: str, body: LoopBody, arguments: Sequence[Node]) -> Node:
    """As `with_all_digits`, for a comprehension."""
    if not any(result.formula for result in body.results) or kind in ("any", "all"):
        return node
    results = [*map(_as_key, body.results[:-1]), body.results[-1]]
    inputs = inputs_of(results)
    turns = body._replace(results=[*inputs, body.results[-1]])

    def reduced(*outside: Value) -> Any:
        parent, columns = turns.run([Column.of([each]) for each in outside], 1)
        rows = _contenders(kind, sound_rows(inputs, columns[:-1], len(parent)), columns[-1])
        *keys, terms = ([_worked_out(result, row) for row in rows] for result in results)
        if kind in FUNCTIONS:
            return _on_balls(kind, *terms)
        return values.keyed(keys[0], terms) if keys else values.table(terms)

    node.formula = reduced, tuple(map(_as_double, arguments))
    if kind != "sum":
        return node
    size = graph.derived(partial(EXACT_OPERATIONS["abs"].apply, body.span), *body.results)
    sizes = graph.derived(partial(body._replace(results=[size]).reduced, kind), *arguments)
    return _kept(node, sizes, body.span)


def sound_rows(nodes: Sequence[Node], columns: Sequence[Column], count: int) -> list[Known]:
    """The values of these nodes in each row, without those that have failed there."""
    rows: list[Known] = [{} for _ in range(count)]
    for node, column in zip(nodes, columns, strict=True):
        given = column.tolist(count)
        for row in np.flatnonzero(~np.broadcast_to(column.has_fault, count)).tolist():
            rows[row][node] = given[row]
    return rows


def _contenders(kind: str, turns: list[Known], terms: Column) -> list[Known]:
    """The turns that count, of which `min` and `max` need few."""
    if kind not in ("min", "max") or terms.faults is not None or len(terms) < len(turns):
        return turns
    best = (min if kind == "min" else max)(doubles := terms.tolist())
    pairs = zip(turns, doubles, strict=True)
    return [turn for turn, term in pairs if abs(term - best) <= TIED * abs(best)]


def one_of(options: Node, value: Node) -> Node:
    """A variable, an argument or a draw, with the formula that its value has among the options."""
    if not options.formula:
        return value
    node = graph.derived(_same, value, operator="same")
    node.formula = _option, (value, _as_double(options), options)
    return node


def _option(value: Value, doubles: Value, options: Value) -> Any:
    # The options are not there if one that cannot be drawn has failed.
    place = values.position_in(doubles, value) if isinstance(doubles, values.Table) else None
    return value if place is None else options[place]


def _as_key(node: Node) -> Node:
    """Keys are matched as the doubles that they were, and not as their balls would round."""

    def key(double: Value, precise: Any) -> Any:
        return Precise.of(double, precise.ball) if isinstance(precise, Precise) else double

    if not node.formula:
        return node
    keyed = _as_double(node)
    keyed.formula = key, (_as_double(node), node)
    return keyed


def _same(value: Any) -> Any:
    return value


def _as_double(node: Node) -> Node:
    return graph.derived(_same, node, operator="same") if node.formula else node


def steps(results: Iterable[Node], known: Container[Node] = ()) -> list[Node]:
    """The nodes of these formulas, each after its arguments. A constant counts as one step."""
    return graph.in_order(results, known, _arguments_that_vary)


def _arguments_that_vary(node: Node) -> Sequence[Node]:
    return node.formula[1] if node.formula and node.constant is None else ()


def inputs_of(results: Iterable[Node]) -> list[Node]:
    """The nodes, other than constants, that these formulas start from."""
    return [node for node in steps(results) if not node.formula and node.constant is None]


def _mended(
    again: Operation, share: float, span: Span, result: Column, term: Column, *inputs: Column
) -> Column:
    if not isinstance(result, intervals.IntervalColumn) and result.is_exact:
        return result
    is_blurred = (_sizes(result) < share * _sizes(term)) & ~result.has_fault
    if not len(rows := np.flatnonzero(is_blurred)):
        return result
    # An input may have failed on a side of an `if` that is not taken.
    given = (column.take(rows).failing(None) for column in inputs)
    mended = again.apply(span, result.take(rows), *given)
    return intervals.select(Column(is_blurred), mended.take(is_blurred.cumsum() - 1), result)


def _sizes(column: Column) -> Doubles:
    """They are NaN for what is not a number."""
    if isinstance(column, intervals.IntervalColumn):
        return np.asarray(abs(column.interval[1]))
    if column.values is None:
        return np.asarray(abs(column.data) / column.denominator)
    return np.asarray(np.array(list(map(_size, column.values)), float)[column.data])


def _size(value: Value) -> float:
    if isinstance(value, values.Table):
        return max(map(_size, value.extremes)) if value else 0
    return min(abs(value), 1e300) if values.is_plain_number(value) else nan


def _precisely(result: Node, inputs: Sequence[Node], rounded: Value, *given: Value) -> Value:
    """FLINT's balls carry their own errors, so they show when the bits are enough."""
    if not isinstance(rounded, float):
        return rounded
    from flint import ctx

    # What is 0 in doubles is mostly 0 in truth, which only the most bits can show.
    for bits in BITS if rounded else BITS[-1:]:
        with ctx.workprec(bits):
            ball = ball_of(result, dict(zip(inputs, given, strict=True)))
        if ball.is_finite() and ball.rel_accuracy_bits() > 53:
            return float(ball)
    return 0.0 if ball.is_finite() else rounded


def ball_of(result: Node, known: Known) -> Any:
    return _ball(_worked_out(result, known))


def _ball(value: Any) -> Any:
    from flint import arb, fmpq

    if isinstance(value, Precise):
        return value.ball
    if isinstance(value, int | Fraction):
        return arb(fmpq(*value.as_integer_ratio()))
    return arb(value if isinstance(value, float) else nan)


def _on_balls(name: str, *arguments: Any) -> Precise:
    from flint import arb

    ball = arb(FUNCTIONS[name](*map(_ball, values.flattened(values.Table(arguments)))))
    return Precise.of(ball, ball)


def _worked_out(result: Node, known: Known) -> Any:
    from flint import ctx

    waiting = [result]
    while waiting:
        if (node := waiting[-1]) in known:
            waiting.pop()
            continue
        if not node.formula:
            known[node] = node.value
            continue
        function, arguments = node.formula
        if not function:
            arguments = (arguments[1 + _worked_out(arguments[0], known)],)
        if node.constant is not None and ctx.prec in node.precise:
            known[node] = node.precise[ctx.prec]
        elif missing := [each for each in arguments if each not in known]:
            waiting += missing
        else:
            given = [known[each] for each in arguments]
            known[node] = function(*given) if function else given[0]
            if node.constant is not None:
                node.precise[ctx.prec] = known[node]
    return known[result]
