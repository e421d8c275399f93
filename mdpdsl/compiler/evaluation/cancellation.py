"""Keep the digits of a difference between nearly equal doubles, such as 1 − exp(−1e-12).

Such a row is worked out again from the exact numbers that went into it, with as many bits as it
takes.
"""

import operator
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from mdpdsl.compiler.evaluation import graph, intervals, values
from mdpdsl.compiler.evaluation.columns import Column
from mdpdsl.compiler.evaluation.graph import TRUE, Node
from mdpdsl.compiler.evaluation.operations import Operation
from mdpdsl.compiler.evaluation.values import Value
from mdpdsl.model.arithmetic import Array
from mdpdsl.runtime.errors import Span

CANCELLED = 2.0**-16
"""A result this small beside its terms has lost five of its sixteen digits."""
BITS = (160, 1300)
"""The second is enough for any difference that a double can hold."""
ROUNDING = {name: operator.methodcaller(name) for name in ("sqrt", "exp", "log", "erf")}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **ROUNDING,
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "**": operator.pow,
    "negative": operator.neg,
    "abs": abs,
    "same": operator.pos,
}


def with_all_digits(node: Node, name: str, arguments: Sequence[Node], span: Span) -> Node:
    """The node of this operation. If it may be a double, it remembers how it came about."""
    is_root = name == "**" and not (arguments[1].is_known and type(arguments[1].value) is int)
    if not (
        name in ROUNDING or is_root or (name in FUNCTIONS and any(a.formula for a in arguments))
    ):
        return node
    node.formula = name, tuple(arguments)
    if name not in ("+", "-", "log"):
        return node
    # The logarithm of a number near 1 is in effect its difference from 1.
    term, inputs = TRUE if name == "log" else arguments[0], _inputs(node)
    again = Operation(partial(_precisely, node, inputs))
    kept = graph.derived(partial(_mended, again, span), node, term, *inputs, operator="first")
    kept.formula = node.formula
    return kept


def _inputs(result: Node) -> list[Node]:
    """The nodes that a formula starts from."""
    seen, waiting = {}, [result]
    while waiting:
        if (node := waiting.pop()) not in seen:
            seen[node] = node.formula
            waiting += node.formula[1] if node.formula else ()
    return [node for node, formula in seen.items() if not formula]


def _mended(again: Operation, span: Span, result: Column, term: Column, *inputs: Column) -> Column:
    if not isinstance(result, intervals.Enclosed) and result.is_exact:
        return result
    is_blurred = _sizes(result) < CANCELLED * _sizes(term)
    if not len(rows := np.flatnonzero(is_blurred)):
        return result
    mended = again.apply(span, *(column.take(rows) for column in (result, *inputs)))
    return intervals.select(Column(is_blurred), mended.take(is_blurred.cumsum() - 1), result)


def _sizes(column: Column) -> Array:
    """They are NaN for what is not a number."""
    if isinstance(column, intervals.Enclosed):
        return np.asarray(abs(column.interval[1]))
    if column.values is None:
        return np.asarray(abs(column.data) / column.denominator)
    sizes = [min(abs(v), 1e300) if values.is_plain_number(v) else np.nan for v in column.values]
    return np.asarray(np.array(sizes, float)[column.data])


def _precisely(result: Node, inputs: Sequence[Node], rounded: Value, *given: Value) -> Value:
    """FLINT's balls carry their own errors, so they show when the bits are enough."""
    if not (isinstance(rounded, float) and all(map(values.is_plain_number, given))):
        return rounded
    from flint import arb, ctx, fmpq

    for bits in BITS:
        with ctx.workprec(bits):
            exact = (fmpq(*Fraction(each).as_integer_ratio()) for each in given)
            ball = _worked_out(result, dict(zip(inputs, map(arb, exact), strict=True)))
        if ball.is_finite() and ball.rel_accuracy_bits() > 53:
            return float(ball)
    return 0.0 if ball.is_finite() else rounded


def _worked_out(result: Node, known: dict[Node, Any]) -> Any:
    waiting = [result]
    while waiting:
        node = waiting[-1]
        assert node.formula is not None
        name, arguments = node.formula
        if missing := [each for each in arguments if each not in known]:
            waiting += missing
        else:
            known[waiting.pop()] = FUNCTIONS[name](*(known[each] for each in arguments))
    return known[result]
