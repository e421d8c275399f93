"""Lower expressions to the graph. What is constant is evaluated on the way."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from math import inf
from typing import Protocol

from mdpdsl.compiler.evaluation import builtins, graph
from mdpdsl.compiler.evaluation.cancellation import with_all_digits
from mdpdsl.compiler.evaluation.graph import FALSE, TRUE, Node
from mdpdsl.compiler.evaluation.operations import Operation
from mdpdsl.compiler.evaluation.values import Table, Value
from mdpdsl.compiler.lowering import arrays, comprehensions
from mdpdsl.language import syntax
from mdpdsl.language.program import Program
from mdpdsl.language.vocabulary import COMPARISONS, REDUCTIONS
from mdpdsl.runtime import limits
from mdpdsl.runtime.errors import MdpError, Span


class Globals(Protocol):
    program: Program
    operations: dict[str, Operation]
    functions: dict[str, syntax.Function]

    def lookup(self, name: str) -> Node: ...


class NotAValue(MdpError):
    """A `def` that is a distribution was used without a draw."""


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
    state: dict[str, Node] = field(default_factory=dict)
    """The state variables, which a `def` sees too."""
    work: Work = field(default_factory=Work)
    is_in_loop: bool = False
    """Whether this is under a `for` that runs on columns."""
    clips: bool = False
    """Whether next values and indices are kept within their ranges."""

    def spend(self, operations: int, span: Span) -> None:
        self.work.operations += operations
        if self.work.operations > limits.OPERATIONS:
            raise MdpError(
                f"with its functions and loops written out, this takes over {limits.OPERATIONS:,} "
                "operations",
                span,
                hint="put the results in a table, or use sum(... for i in ...)",
            )

    def apply(self, operation: Operation | str, span: Span, *arguments: Node) -> Node:
        self.spend(1, span)
        name = operation if isinstance(operation, str) else operation.name
        if isinstance(operation, str):
            operation = self.globals.operations[operation]
        node = graph.derived(partial(operation.apply, span), *arguments, operator=name)
        return with_all_digits(node, operation._replace(name=name), arguments, span)

    def kept_in(self, domain: Sequence[Value], value: Node, span: Span) -> Node:
        """If the scope `clips`, a number beyond the domain counts as the end of it."""
        if not (self.clips and domain):
            return value
        ends = domain.extremes if isinstance(domain, Table) else (domain[0], domain[-1])
        if ends[1] == inf:
            return value
        low, high = map(graph.constant, ends)
        return self.apply("min", span, self.apply("max", span, value, low), high)

    def with_names(self, names: dict[str, Node]) -> Scope:
        return replace(self, names=self.names | names)

    def local(self, name: str) -> Node | None:
        return self.names.get(name) or self.state.get(name)

    def definition(self, use: syntax.Expression) -> syntax.Function | None:
        """The `def` that an expression calls, if it is such a call."""
        if isinstance(use, syntax.Call):
            return self.globals.functions.get(use.function.text)
        if isinstance(use, syntax.Name) and not self.local(use.text):
            function = self.globals.functions.get(use.text)
            return function if function and function.is_bare else None
        return None

    def inside(self, function: syntax.Function, use: syntax.Expression) -> Scope:
        """The scope of a `def`'s body."""
        given = map(self.lower, use.arguments if isinstance(use, syntax.Call) else ())
        names = {name.text: node for name, node in zip(function.arguments, given, strict=True)}
        return replace(self, names=names)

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
        if function := self.definition(expression):
            return self._defined(function, expression)
        match expression:
            case syntax.Literal(value):
                return graph.constant(int(value) if isinstance(value, bool) else value)
            case syntax.Name(text):
                return self.local(text) or self.globals.lookup(text)
            case syntax.Operation():
                return self._operation(expression)
            case syntax.Chain():
                return self._chain(expression)
            case syntax.Call(name, arguments, span):
                return self._call(name.text, [self.lower(each) for each in arguments], span)
            case syntax.Comprehension():
                return comprehensions.lower(self, expression)

    def _operation(self, expression: syntax.Operation) -> Node:
        operator, operands, span = expression
        if operator == "if":
            holds, yes, no = self.condition(operands[0]), *map(self.lower, operands[1:])
            return arrays.select(self, holds, yes, no, span)
        if operator == "not":
            return graph.select(self.condition(operands[0]), FALSE, TRUE)
        nodes = [self.lower(operand) for operand in operands]
        if operator == "negative":
            return self._termwise(nodes[0], lambda term: self.apply(operator, span, term), span)
        if operator == "index":
            return arrays.element(self, _name_of(operands[0]), nodes[0], nodes[1], span)
        if operator in ("table", "keyed") and any(node.constant is None for node in nodes):
            return arrays.written(self, operator, nodes, span)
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
                all_hold = graph.select(
                    all_hold, arrays.compare(self, operator, left, right, span), FALSE
                )
                left = right
            elif operator in ("and", "or"):
                holds = self.apply(builtins.TRUTH, span, left)
                left = graph.select(holds, *((right, left) if operator == "and" else (left, right)))
            else:
                left = self.arithmetic(operator, left, right, span)
        return all_hold if chain.operators[0] in COMPARISONS else left

    def arithmetic(self, operator: str, left: Node, right: Node, span: Span) -> Node:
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
        if name not in self.globals.operations:
            raise NotAValue(f"{name} is a distribution, not a value", span)
        if len(arguments) == 1 and arguments[0].constant is None and arguments[0].shape:
            if name == "len":
                return graph.constant(len(arguments[0].shape[0]))
            if name in REDUCTIONS:
                terms = arrays.leaves(self, arguments[0], span)
                return comprehensions.reduced(self, name, terms, span)
        return self.apply(name, span, *arguments)

    def _defined(self, function: syntax.Function, use: syntax.Expression) -> Node:
        inner, name = self.inside(function, use), function.name.text
        read = self.globals.program.needed_by([name]) if self.state else set()
        given = (*inner.names.values(), *(node for v, node in self.state.items() if v in read))
        key = (name, *map(_identity, given))
        if key not in self.work.calls:
            try:
                self.work.calls[key] = inner.lower(function.body)
            except NotAValue:
                hint = f"draw from it with `name ~ {name}{'(...)' * (not function.is_bare)}`"
                raise NotAValue(
                    f"{name} is a distribution, not a value", use.span, hint=hint
                ) from None
        return self.work.calls[key]


def _name_of(table: syntax.Expression) -> str:
    if isinstance(table, syntax.Operation) and table.operator == "index":
        return _name_of(table.operands[0])
    return table.text.rstrip("'") if isinstance(table, syntax.Name) else ""


def _identity(node: Node) -> object:
    """Equal constants are the same argument, so that f(n - 1) + f(n - 2) is not exponential."""
    if node.constant is not None and node.constant.is_exact and node.constant.faults is None:
        return node.constant.tolist()[0]
    return node
