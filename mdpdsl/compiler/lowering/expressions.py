"""Lower expressions to the graph. What is constant is evaluated on the way."""

from mdpdsl.compiler.evaluation import builtins, graph
from mdpdsl.compiler.evaluation.graph import FALSE, TRUE, Node
from mdpdsl.compiler.lowering import arrays, comprehensions
from mdpdsl.compiler.lowering.scope import Scope
from mdpdsl.language import syntax
from mdpdsl.language.vocabulary import COMPARISONS, REDUCTIONS
from mdpdsl.runtime.errors import MdpError, Span


class NotAValue(MdpError):
    """A `def` that is a distribution was used without a draw."""


def lower(scope: Scope, expression: syntax.Expression) -> Node:
    if function := scope.definition(expression):
        return _defined(scope, function, expression)
    match expression:
        case syntax.Literal(value):
            return graph.constant(int(value) if isinstance(value, bool) else value)
        case syntax.Name(text):
            return scope.local(text) or scope.globals.lookup(text)
        case syntax.Operation():
            return _operation(scope, expression)
        case syntax.Infix():
            return _chain(scope, expression)
        case syntax.Call(name, arguments, span):
            return _call(scope, name.text, [scope.lower(each) for each in arguments], span)
        case syntax.Comprehension():
            return comprehensions.lower(scope, expression)


def _operation(scope: Scope, expression: syntax.Operation) -> Node:
    operator, operands, span = expression
    if operator == "if":
        holds, yes, no = scope.condition(operands[0]), *map(scope.lower, operands[1:])
        return arrays.select(scope, holds, yes, no, span)
    if operator == "not":
        return graph.negated(scope.condition(operands[0]))
    nodes = [scope.lower(operand) for operand in operands]
    if operator == "negative":
        return scope.termwise(nodes[0], lambda term: scope.apply(operator, span, term), span)
    if operator == "index":
        return arrays.element(scope, _name_of(operands[0]), nodes[0], nodes[1], span)
    if operator in ("table", "keyed") and any(node.constant is None for node in nodes):
        return arrays.written(scope, operator, nodes, span)
    if operator in ("table", "set"):
        truths = all(isinstance(o, syntax.Literal) and type(o.value) is bool for o in operands)
        table = scope.apply("truths" if truths else "table", span, *nodes)
        is_declared = operator == "set" and table.constant is not None
        return scope.apply(builtins.DISTINCT_DOMAIN, span, table) if is_declared else table
    return scope.apply(operator, span, *nodes)


def _chain(scope: Scope, chain: syntax.Infix) -> Node:
    left = scope.lower(chain.operands[0])
    all_hold = TRUE
    for operator, operand in zip(chain.operators, chain.operands[1:], strict=True):
        right, span = scope.lower(operand), Span(chain.span.start, operand.span.end)
        span = chain.span if operand is chain.operands[-1] else span
        if operator in COMPARISONS:
            holds = arrays.compare(scope, operator, left, right, span)
            all_hold = graph.select(all_hold, holds, FALSE)
            left = right
        elif operator in ("and", "or"):
            holds = scope.apply(builtins.TRUTH, span, left)
            left = graph.select(holds, *((right, left) if operator == "and" else (left, right)))
        else:
            left = scope.arithmetic(operator, left, right, span)
    return all_hold if chain.operators[0] in COMPARISONS else left


def _call(scope: Scope, name: str, arguments: list[Node], span: Span) -> Node:
    if name not in scope.globals.operations:
        raise NotAValue(f"{name} is a distribution, not a value", span)
    if len(arguments) == 1 and arguments[0].constant is None and arguments[0].shape:
        if name == "len":
            return graph.constant(len(arguments[0].shape[0]))
        if name in REDUCTIONS:
            terms = arrays.leaves(scope, arguments[0], span)
            return comprehensions.reduced(scope, name, terms, span)
    return scope.apply(name, span, *arguments)


def _defined(scope: Scope, function: syntax.Function, use: syntax.Expression) -> Node:
    inner, name = scope.inside(function, use), function.name.text
    read = scope.globals.program.needed_by([name]) if scope.state else set()
    given = (*inner.names.values(), *(node for v, node in scope.state.items() if v in read))
    key = (name, *map(_identity, given))
    if key not in scope.work.calls:
        try:
            scope.work.calls[key] = inner.lower(function.body)
        except NotAValue:
            call = name if function.is_bare else f"{name}(...)"
            hint = f"draw from it with `name ~ {call}`"
            raise NotAValue(f"{name} is a distribution, not a value", use.span, hint=hint) from None
    return scope.work.calls[key]


def _name_of(table: syntax.Expression) -> str:
    if isinstance(table, syntax.Operation) and table.operator == "index":
        return _name_of(table.operands[0])
    return table.text.rstrip("'") if isinstance(table, syntax.Name) else ""


def _identity(node: Node) -> object:
    """Equal constants are the same argument, so that f(n - 1) + f(n - 2) is not exponential."""
    if node.constant is not None and node.constant.is_exact and node.constant.faults is None:
        return node.constant.tolist()[0]
    return node
