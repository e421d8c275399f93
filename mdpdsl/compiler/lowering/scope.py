"""The names in force where an expression stands, and how operations join the graph there."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from math import inf
from typing import Protocol

from mdpdsl.compiler.evaluation import builtins, graph
from mdpdsl.compiler.evaluation.cancellation import with_all_digits
from mdpdsl.compiler.evaluation.graph import FALSE, TRUE, Node
from mdpdsl.compiler.evaluation.log_of_zero import with_infinity
from mdpdsl.compiler.evaluation.operations import Operation
from mdpdsl.compiler.evaluation.values import Table, Value
from mdpdsl.language import syntax
from mdpdsl.language.program import Program
from mdpdsl.runtime import limits
from mdpdsl.runtime.errors import MdpError, Span


class Globals(Protocol):
    program: Program
    operations: dict[str, Operation]
    functions: dict[str, syntax.Function]

    def lookup(self, name: str) -> Node: ...

    def lower(self, scope: Scope, expression: syntax.Expression) -> Node: ...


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
    """The state variables, and any global name that is a column. A `def` sees them too."""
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

    def reward(self, expression: syntax.Expression | None) -> Node:
        return self.as_reward(self.payoff(expression))

    def as_reward(self, payoff: Node) -> Node:
        """Unlike other amounts, a reward or a cost may be infinitely bad."""
        program = self.globals.program
        if "log" not in program.source.text:
            return payoff
        return with_infinity(payoff, program.worst)

    def lower(self, expression: syntax.Expression) -> Node:
        self.work.depth += 1
        require_shallow(self.work.depth, expression.span)
        node = self.globals.lower(self, expression)
        self.work.depth -= 1
        return node

    def arithmetic(self, operator: str, left: Node, right: Node, span: Span) -> Node:
        """Sums are regrouped by stage, so that `stock - sold + q` first forms `stock + q`."""
        if operator in ("+", "-"):
            terms = {term.stage: term for term in left.summands}
            for term in right.summands:
                if term.stage in terms:
                    terms[term.stage] = self.apply(operator, span, terms[term.stage], term)
                elif operator == "-":
                    terms[term.stage] = self.apply("negative", span, term)
                else:
                    terms[term.stage] = term
            return self._sum([terms[stage] for stage in sorted(terms)], span)
        if operator in ("*", "/") and right.constant is not None:
            return self.termwise(left, lambda term: self.apply(operator, span, term, right), span)
        if operator == "*" and left.constant is not None:
            return self.termwise(right, lambda term: self.apply(operator, span, left, term), span)
        return self.apply(operator, span, left, right)

    def termwise(self, node: Node, change: Callable[[Node], Node], span: Span) -> Node:
        return self._sum([change(term) for term in node.summands], span)

    def _sum(self, terms: Sequence[Node], span: Span) -> Node:
        total = reduce(partial(self.apply, "+", span), terms)
        return replace(total, terms=tuple(terms)) if len(terms) > 1 else total


def require_shallow(depth: int, span: Span) -> None:
    if depth > limits.NESTING:
        message = f"with its functions written out, this is nested over {limits.NESTING} deep"
        raise MdpError(message, span)
