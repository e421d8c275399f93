"""Carry the bounds of `growth.py` through a body's graph, and tell which way each node moves."""

from collections.abc import Iterable, Mapping, Sequence
from math import nan

from mdpdsl.compiler.evaluation import graph, growth, values
from mdpdsl.compiler.evaluation.graph import Node
from mdpdsl.compiler.evaluation.growth import ONE, RULES, Bounds, chosen, of_constant, unknown
from mdpdsl.compiler.evaluation.loops import LoopBody

KEEPING_WHOLE = ("+", "-", "*", "negative", "abs", "min", "max", "..")


def _loop(kind: str, body: LoopBody, outside: Sequence[Bounds]) -> Bounds:
    known, count = dict(zip(body.captured, outside, strict=True)), ONE
    for variable, domain, condition in body.clauses:
        (members,) = evaluate([domain], known)
        known[variable] = growth.member(members)
        length = members.length or chosen([members], growth.absolute(unknown(members)))
        count = chosen(evaluate([condition], known), growth.multiply(count, length))
    *keys, term = evaluate(body.results, known)
    return chosen(keys, growth.reduced(kind, term, count))


def _entry(table: Node, items: Bounds, index: Bounds) -> Bounds:
    if table.is_known and isinstance(table.value, values.Table):
        index = growth.clipped(index, of_constant(table.value.indices))
    return chosen([index], items)


def of_node(node: Node, operands: Sequence[Bounds]) -> Bounds:
    if node.constant is not None:
        return of_constant(node.constant.tolist()[0])
    if node.loop:
        return _loop(node.operator, node.loop, operands)
    if node.operator == "position":
        return growth.place(node.arguments[0].value, operands[1])
    if node.operator == "entry":
        return _entry(node.arguments[0], *operands)
    result = RULES.get(node.operator, unknown)(*operands)
    is_whole = node.operator in KEEPING_WHOLE and all(each.is_whole for each in operands)
    return result._replace(is_whole=True) if is_whole else result


def evaluate(wanted: Sequence[Node], known: dict[Node, Bounds]) -> list[Bounds]:
    """As `graph.evaluate`, for bounds."""
    for node in graph.in_order(wanted, known):
        if node not in known:
            known[node] = of_node(node, [known[argument] for argument in node.arguments])
    return [known[node] for node in wanted]


def direction(node: Node, varying: Mapping[Node, float]) -> float:
    """Whether a node can only rise with the draw (1) or only fall (-1), or else NaN."""
    signs = [varying.get(argument, 0) for argument in node.arguments]
    match node.operator:
        case "negative" | "-":
            return common([*signs[:-1], -signs[-1]])
        case "position" if isinstance(node.arguments[0].value, range):
            return signs[1]
        case "select" if signs[0] == 0:
            return common(signs)
        case "+" | "same" | "clip" | "floor" | "ceil" | "round":
            return common(signs)
        case "min" | "max" if len(signs) > 1:
            return common(signs)
    return nan


def common(directions: Iterable[float]) -> float:
    found = set(directions) - {0}
    return found.pop() if len(found) == 1 else nan
