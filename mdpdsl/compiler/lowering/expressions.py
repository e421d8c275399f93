"""Lower expressions to the graph. What is constant is evaluated on the way."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Protocol

from mdpdsl.compiler.evaluation import builtins, graph
from mdpdsl.compiler.evaluation.graph import FALSE, TRUE, Node
from mdpdsl.compiler.evaluation.loops import LoopBody
from mdpdsl.compiler.evaluation.operations import Operation
from mdpdsl.language import syntax
from mdpdsl.language.vocabulary import COMPARISONS
from mdpdsl.runtime import limits
from mdpdsl.runtime.errors import MdpError, Span


class Globals(Protocol):
    operations: dict[str, Operation]
    functions: dict[str, syntax.Function]

    def lookup(self, name: str) -> Node: ...


@dataclass
class Work:
    """What one declaration has cost so far, and the calls that need not be lowered again."""

    operations: int = 0
    depth: int = 0
    calls: dict[tuple[object, ...], Node] = field(default_factory=dict)


@dataclass(frozen=True)
class Scope:
    globals: Globals
    names: dict[str, Node] = field(default_factory=dict)
    work: Work = field(default_factory=Work)

    def apply(self, operation: Operation | str, span: Span, *arguments: Node) -> Node:
        self.work.operations += 1
        if self.work.operations > limits.OPERATIONS:
            raise MdpError(
                f"with its functions written out, this takes over {limits.OPERATIONS:,} operations",
                span,
                hint="put the results in a table, or use sum(... for i in ...)",
            )
        if isinstance(operation, str):
            operation = self.globals.operations[operation]
        return graph.derived(partial(operation.apply, span), *arguments)

    def checked(self, check: Operation, expression: syntax.Expression) -> Node:
        return self.apply(check, expression.span, self.lower(expression))

    def condition(self, expression: syntax.Expression | None) -> Node:
        return self.checked(builtins.TRUTH, expression) if expression else TRUE

    def payoff(self, expression: syntax.Expression | None) -> Node:
        return self.checked(builtins.PAYOFF, expression) if expression else FALSE

    def lower(self, expression: syntax.Expression) -> Node:
        self.work.depth += 1
        if self.work.depth > limits.NESTING:
            message = f"with its functions written out, this is nested over {limits.NESTING} deep"
            raise MdpError(message, expression.span)
        node = self._lower(expression)
        self.work.depth -= 1
        return node

    def _lower(self, expression: syntax.Expression) -> Node:
        match expression:
            case syntax.Literal(value):
                return graph.constant(int(value) if isinstance(value, bool) else value)
            case syntax.Name(text):
                return self.names.get(text) or self.globals.lookup(text)
            case syntax.Operation():
                return self._operation(expression)
            case syntax.Chain():
                return self._chain(expression)
            case syntax.Call(name, arguments, span):
                return self._call(name.text, [self.lower(each) for each in arguments], span)
            case syntax.Summation(term, loop, span):
                body, arguments_of_body = self.loop(loop, span, lambda inner: [inner.payoff(term)])
                return graph.derived(body.total, *arguments_of_body)

    def _operation(self, expression: syntax.Operation) -> Node:
        operator, operands, span = expression
        if operator == "if":
            return graph.select(self.condition(operands[0]), *map(self.lower, operands[1:]))
        if operator == "not":
            return graph.select(self.condition(operands[0]), FALSE, TRUE)
        nodes = [self.lower(operand) for operand in operands]
        if operator == "negative":
            return self._termwise(nodes[0], lambda term: self.apply(operator, span, term), span)
        if operator in ("table", "set"):
            truths = all(isinstance(o, syntax.Literal) and type(o.value) is bool for o in operands)
            table = self.apply("truths" if truths else "table", span, *nodes)
            is_declared = operator == "set" and table.constant is not None
            return self.apply(builtins.DISTINCT_DOMAIN, span, table) if is_declared else table
        return self.apply(operator, span, *nodes)

    def _chain(self, chain: syntax.Chain) -> Node:
        left = self.lower(chain.operands[0])
        all_hold = TRUE
        for operator, operand in zip(chain.operators, chain.operands[1:], strict=True):
            right, span = self.lower(operand), Span(chain.span.start, operand.span.end)
            span = chain.span if operand is chain.operands[-1] else span
            if operator in COMPARISONS:
                all_hold = graph.select(all_hold, self.apply(operator, span, left, right), FALSE)
                left = right
            elif operator in ("and", "or"):
                holds = self.apply(builtins.TRUTH, span, left)
                left = graph.select(holds, *((right, left) if operator == "and" else (left, right)))
            else:
                left = self._arithmetic(operator, left, right, span)
        return all_hold if chain.operators[0] in COMPARISONS else left

    def _arithmetic(self, operator: str, left: Node, right: Node, span: Span) -> Node:
        """Sums are regrouped by stage, so that `stock - sold + q` first forms `stock + q`."""
        if operator in ("+", "-"):
            terms = {term.stage: term for term in left.summands}
            for term in right.summands:
                if term.stage in terms:
                    terms[term.stage] = self.apply(operator, span, terms[term.stage], term)
                else:
                    terms[term.stage] = (
                        term if operator == "+" else self.apply("negative", span, term)
                    )
            return self._sum([terms[stage] for stage in sorted(terms)], span)
        if operator in ("*", "/") and right.constant is not None:
            return self._termwise(left, lambda term: self.apply(operator, span, term, right), span)
        if operator == "*" and left.constant is not None:
            return self._termwise(right, lambda term: self.apply(operator, span, left, term), span)
        return self.apply(operator, span, left, right)

    def _termwise(self, node: Node, change: Callable[[Node], Node], span: Span) -> Node:
        return self._sum([change(term) for term in node.summands], span)

    def _sum(self, terms: Sequence[Node], span: Span) -> Node:
        total = reduce(partial(self.apply, "+", span), terms)
        return replace(total, terms=tuple(terms)) if len(terms) > 1 else total

    def _call(self, name: str, arguments: list[Node], span: Span) -> Node:
        function = self.globals.functions.get(name)
        if function is None:
            return self.apply(name, span, *arguments)
        key = (name, *map(_identity, arguments))
        if key not in self.work.calls:
            names = {n.text: node for n, node in zip(function.arguments, arguments, strict=True)}
            self.work.calls[key] = replace(self, names=names).lower(function.body)
        return self.work.calls[key]

    def loop(
        self, loop: syntax.Loop, span: Span, results: Callable[[Scope], list[Node]]
    ) -> tuple[LoopBody, list[Node]]:
        """A loop's body, and its arguments: the domain, then what it uses from outside."""
        copies = {name: Node() for name, node in self.names.items() if node.constant is None}
        variable = Node()
        inner = replace(self, names=self.names | copies | {loop.binding.name.text: variable})
        condition, nodes = inner.condition(loop.condition), results(inner)
        needed = set(graph.in_order([condition, *nodes]))
        used = [name for name, copy in copies.items() if copy in needed]
        body = LoopBody(variable, [copies[name] for name in used], condition, nodes, span)
        domain = self.checked(builtins.DOMAIN, loop.binding.domain)
        return body, [domain, *(self.names[name] for name in used)]


def _identity(node: Node) -> object:
    """Equal constants are the same argument, so that f(n - 1) + f(n - 2) is not exponential."""
    if node.constant is not None and node.constant.is_exact and node.constant.faults is None:
        return node.constant.tolist()[0]
    return node
