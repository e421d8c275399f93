"""Lower an action's statements to the graph: draws, payoffs and the next state."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mdpdsl.compiler.evaluation import builtins, graph, shortcuts, values
from mdpdsl.compiler.evaluation.columns import Column
from mdpdsl.compiler.evaluation.graph import FALSE, TRUE, Node
from mdpdsl.compiler.evaluation.layers import REWARD
from mdpdsl.compiler.evaluation.operations import Operation
from mdpdsl.compiler.evaluation.values import Value, shown
from mdpdsl.compiler.lowering.distributions import Distribution, lower_distribution, sample
from mdpdsl.compiler.lowering.expressions import Scope
from mdpdsl.compiler.lowering.parameters import Globals
from mdpdsl.language import syntax
from mdpdsl.runtime.errors import MdpError, Span


class Slot(NamedTuple):
    """A state variable, with the inputs that hold its value and that value's position."""

    name: str
    domain: Sequence[Value]
    value: Node
    position: Node


class Draw(NamedTuple):
    name: str
    node: Node
    law: Distribution
    reached: Node
    span: Span


class Body:
    """Running the statements fills in `draws`, `payoffs`, `checks`, `ended` and `positions`.

    An `if` runs both sides, and selects between their results. `reached` is the condition under
    which the current statement really runs.
    """

    def __init__(self, names: Globals, scope: Scope, slots: Sequence[Slot], generator: Any) -> None:
        self.draws: list[Draw] = []
        self.payoffs: list[tuple[str, Node]] = []
        self.checks: list[Node] = []
        self.ended = FALSE
        self._globals, self._generator = names, generator
        self._slots = {slot.name: slot for slot in slots}
        self._inputs = [node for node in scope.names.values() if node.constant is None]
        primed = {f"{slot.name}'": slot.value for slot in slots}
        primed |= {_position_of(slot.name): slot.position for slot in slots}
        self._scope = replace(scope, names=scope.names | primed)
        self._reached = TRUE

    @property
    def positions(self) -> list[Node]:
        """Where the next value of each variable lies in its domain."""
        chosen = (self._scope.names[_position_of(name)] for name in self._slots)
        return [graph.select(self.ended, FALSE, position) for position in chosen]

    def run(self, block: syntax.Block) -> None:
        for statement in block:
            match statement:
                case syntax.Assignment(target, value, span):
                    self._assign(target.text, self._value(target.text, value), value.span)
                case syntax.Hidden(target, distribution, span):
                    self._assign(target.text, self._hidden(distribution), span)
                case syntax.Reward(word, amount):
                    self._pay(REWARD, self._value(word, amount), amount.span)
                case syntax.Measure(name, amount):
                    self._pay(name.text, self._scope.lower(amount), amount.span)
                case syntax.Conditional(branches, otherwise):
                    self._branch(branches, otherwise)
                case syntax.End():
                    self.ended = graph.select(self._reached, TRUE, self.ended)
                    self._reached = FALSE

    def start_with(self, assignments: Sequence[syntax.Assignment]) -> None:
        """A `start` line sets each variable as if it were primed, and then lets it be read."""
        for target, value, _ in assignments:
            self._assign(f"{target.text}'", self._value(target.text, value), value.span, "starting")
            self._scope.names[target.text] = self._scope.names[f"{target.text}'"]

    def _value(self, name: str, value: syntax.Expression | syntax.Distribution) -> Node:
        if not isinstance(value, syntax.NamedDistribution | syntax.ListedDistribution):
            return self._scope.lower(value)
        law = lower_distribution(value, self._scope, self._globals)
        node = Node(stage=len(self.draws) + 1)
        self.draws.append(Draw(name, node, law, self._reached, value.span))
        return node

    def _hidden(self, distribution: syntax.Distribution) -> Node:
        law = lower_distribution(distribution, self._scope, self._globals)
        rows = graph.derived(
            lambda *inputs: Column(np.zeros(max(map(len, inputs)), np.int64)), *self._inputs
        )
        return graph.derived(partial(sample, law, self._generator), rows, *law.arguments)

    def _check(self, node: Node) -> None:
        for term in node.summands:
            self.checks.append(graph.select(self._reached, graph.faults_of(term), FALSE))

    def _assign(self, name: str, node: Node, span: Span, which: str = "next") -> None:
        self._check(node)
        self._scope.names[name] = node
        if name.endswith("'"):
            slot = self._slots[name[:-1]]
            locate = Operation(partial(_position, which, slot.name), shortcuts.position)
            position = self._scope.apply(locate, span, graph.constant(slot.domain), node)
            self._scope.names[_position_of(slot.name)] = position

    def _pay(self, key: str, amount: Node, span: Span) -> None:
        for term in amount.summands:
            checked = self._scope.apply(builtins.PAYOFF, span, term)
            self.payoffs.append((key, graph.select(self._reached, checked, FALSE)))

    def _branch(
        self, branches: Sequence[tuple[syntax.Expression, syntax.Block]], otherwise: syntax.Block
    ) -> None:
        before, entered, ended = self._scope, self._reached, self.ended
        remaining, results = entered, []
        for condition, block in branches:
            holds = before.condition(condition)
            self._reached = remaining
            self._check(holds)
            results.append(
                (holds, self._side(block, before, graph.select(remaining, holds, FALSE)))
            )
            remaining = graph.select(remaining, graph.select(holds, FALSE, TRUE), FALSE)
        names = self._side(otherwise, before, remaining)
        for holds, taken in reversed(results):
            names = {
                name: _merge(name, holds, taken, names, branches[0][0].span)
                for name in taken | names
            }
        self._scope = replace(before, names=names)
        self._reached = entered if self.ended is ended else graph.select(self.ended, FALSE, entered)

    def _side(self, block: syntax.Block, before: Scope, reached: Node) -> dict[str, Node]:
        self._scope, self._reached = replace(before, names=dict(before.names)), reached
        self.run(block)
        return self._scope.names


def _merge(name: str, holds: Node, yes: dict[str, Node], no: dict[str, Node], span: Span) -> Node:
    if yes.get(name) is no.get(name):
        return yes[name]
    hint = f"give {name} a value before the `if`"
    error = MdpError(f"{name} is needed, but this `if` did not give it a value", span, hint=hint)
    unset = Node(constant=Column.failed(error))
    return graph.select(holds, yes.get(name, unset), no.get(name, unset))


def _position_of(variable: str) -> str:
    return f"position of {variable}"


def _position(which: str, name: str, domain: Sequence[Value], value: Value) -> int:
    position = values.position_in(domain, value)
    if position is not None:
        return position
    hint = ""
    if isinstance(domain, range) and values.kind_of(value) == "number" and which == "next":
        cap = f"min(..., {domain[-1]})" if value > domain[-1] else f"max(..., {domain[0]})"
        hint = f"narrow the action with its range or `when`, or cap the value with {cap}"
        hint = "round it with floor or ceil, or divide with //" if value % 1 else hint
    raise MdpError(f"the {which} {name} is {shown(value)}, outside {shown(domain)}", hint=hint)
