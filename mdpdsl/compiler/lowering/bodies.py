"""Lower an action's statements to the graph: draws, payoffs and the next state."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mdpdsl.compiler.evaluation import builtins, graph, levels, unbounded, values
from mdpdsl.compiler.evaluation.branches import Distribution, sample
from mdpdsl.compiler.evaluation.cancellation import one_of
from mdpdsl.compiler.evaluation.columns import Column
from mdpdsl.compiler.evaluation.graph import FALSE, TRUE, Node
from mdpdsl.compiler.evaluation.layers import DURATION, IS_RACE, RATE, REWARD, flow_of
from mdpdsl.compiler.evaluation.log_of_zero import other_faults
from mdpdsl.compiler.evaluation.values import Value, shown
from mdpdsl.compiler.lowering import arrays, comprehensions, distributions
from mdpdsl.compiler.lowering.distributions import Written, lower_distribution, time_check
from mdpdsl.compiler.lowering.multinomial import multinomial
from mdpdsl.compiler.lowering.parameters import Globals, Listing
from mdpdsl.compiler.lowering.scope import Scope
from mdpdsl.language import syntax
from mdpdsl.language.program import flattened, has_events
from mdpdsl.runtime import limits
from mdpdsl.runtime.errors import MdpError, Span

Names = dict[str, Node]


class Slot(NamedTuple):
    """A state variable or one element of an array: the inputs for its value and its position."""

    name: str
    domain: Sequence[Value]
    value: Node
    position: Node


class StateVariable(NamedTuple):
    """A declared variable. An array has indices in `shape`, and a slot for each element."""

    name: str
    shape: tuple[Sequence[Value], ...]
    slots: Sequence[Slot]
    span: Span
    domain: Node = FALSE

    def node(self, scope: Scope) -> Node:
        elements = (one_of(self.domain, slot.value) for slot in self.slots)
        return arrays.nested(scope, self.shape, elements, self.span)


class Draw(NamedTuple):
    name: str
    node: Node
    law: Distribution
    reached: Node
    span: Span


class Event(NamedTuple):
    """An `at rate` block, with the names as they were there. Its rate is 0 if it is not reached."""

    rate: Node
    block: syntax.Event
    scope: Scope


class Body:
    """Running the statements fills in `draws`, `payoffs`, `checks`, `ended` and `positions`.

    An `if` runs both sides, and selects between their results. `reached` is the condition under
    which the current statement really runs.
    """

    def __init__(
        self, names: Globals, scope: Scope, variables: Sequence[StateVariable], generator: Any
    ) -> None:
        self.draws: list[Draw] = []
        self.payoffs: list[tuple[str, Node]] = []
        self.checks: list[Node] = []
        self.ended = FALSE
        self._globals, self._generator = names, generator
        self._variables = {variable.name: variable for variable in variables}
        self.slots = [slot for variable in variables for slot in variable.slots]
        self._inputs = [node for node in scope.names.values() if node.constant is None]
        self._inputs += [slot.value for slot in self.slots]
        primed = {f"{variable.name}'": variable.node(scope) for variable in variables}
        primed |= {_position_of(slot): slot.position for slot in self.slots}
        self._scope = replace(scope.with_names(primed), clips=names.listing is Listing.CLIPPED)
        self._reached = TRUE
        self._turns = 0
        self._events: list[Event] = []
        self._is_between_events, self._has_duration = False, FALSE
        self._checked: set[tuple[Node, Node]] = set()

    @property
    def positions(self) -> list[Node]:
        """Where the next value of each slot lies in its domain."""
        return [graph.select(self.ended, FALSE, self.position(slot)) for slot in self.slots]

    def position(self, slot: Slot) -> Node:
        """Unless the episode ends. It is the slot's own input if nothing changes it."""
        return self._scope.names[_position_of(slot)]

    def act(self, action: syntax.Action) -> None:
        self._is_between_events = has_events(flattened(action.body))
        self.run(action.body)
        self._reached = TRUE
        if self._is_between_events:
            self._is_between_events = False
            self._race(action.span)
        elif self._globals.program.is_timed:
            hint = "give each branch a `duration`, before any `end`; it may be 0"
            error = MdpError("this step does not say how long it takes", action.span, hint=hint)
            self.checks.append(graph.select(self._has_duration, FALSE, graph.failed(error)))

    def run(self, block: syntax.Block) -> None:
        for statement in block:
            match statement:
                case syntax.Assignment():
                    self._assignment(statement)
                case syntax.Hidden(target, distribution, span):
                    self._assign(target.text, self._hidden(distribution), span)
                case syntax.Reward(word, amount):
                    self._pay(REWARD, self._value(word, amount), amount.span)
                case syntax.Measure(name, amount):
                    self._pay(name.text, self._scope.lower(amount), amount.span)
                case syntax.Duration(amount):
                    time = self._scope.checked(time_check(self._globals, "duration"), amount)
                    self.payoffs.append((DURATION, graph.select(self._reached, time, FALSE)))
                    self._has_duration = graph.select(self._reached, TRUE, self._has_duration)
                case syntax.Event(rate):
                    node = self._scope.checked(time_check(self._globals, "rate"), rate)
                    node = graph.select(self._reached, node, FALSE)
                    self._events.append(Event(node, statement, self._scope.with_names({})))
                case syntax.Conditional(branches, otherwise):
                    self._branch(branches, otherwise)
                case syntax.For():
                    self._repeat(statement)
                case syntax.End():
                    self.ended = graph.select(self._reached, TRUE, self.ended)
                    self._reached = FALSE

    def start_with(self, assignments: Sequence[syntax.Assignment]) -> None:
        """A `start` line sets each variable as if it were primed, and then lets it be read."""
        for (name, _), value, *_ in assignments:
            may_fill = not isinstance(value, syntax.Distribution)
            self._assign(f"{name}'", self._value(name, value), value.span, "starting", may_fill)
            self._scope.names[name] = self._scope.names[f"{name}'"]

    def _assignment(self, statement: syntax.Assignment) -> None:
        (name, _), value, span, indices = statement
        if indices:
            scope, places = self._scope, [self._scope.lower(index) for index in indices]
            array, prime, _ = name.partition("'")
            written = ",".join(shown(place.value) if place.is_known else "..." for place in places)
            element = self._value(f"{array}[{written}]{prime}", value)
            self._check(element)
            node = arrays.with_element(scope, array, scope.names[name], places, element, span)
        else:
            node = self._value(name, value)
        self._assign(name, node, value.span)

    def _value(self, name: str, value: syntax.Expression | syntax.Distribution) -> Node:
        if isinstance(value, syntax.Distribution):
            return self._drawn(name, Written(value.law, self._scope), self._reached)
        return self._scope.lower(value)

    def _drawn(self, name: str, written: Written, reached: Node) -> Node:
        law, scope, _ = written = written.resolved()
        if isinstance(law, syntax.Operation) and law.operator == "if":
            holds = scope.condition(law.operands[0])
            if_so = graph.select(reached, holds, FALSE)
            if_not = graph.select(reached, graph.negated(holds), FALSE)
            yes = self._drawn(name, written._replace(law=law.operands[1]), if_so)
            no = self._drawn(name, written._replace(law=law.operands[2]), if_not)
            return arrays.select(scope, holds, yes, no, law.span)
        if written.name == "multinomial":
            self._turns += 1
            return multinomial(written, self._globals, partial(self._draw, name, reached, law.span))
        if written.name == "rounded" and (inner := written.argument(0)).name in unbounded.NAMES:
            # The range is then one more cap, which the list of the draw need not always reach.
            grid = scope.checked(levels.RISING, written.arguments[1])
            drawn = self._drawn(name, inner, reached)
            return one_of(grid, scope.apply(levels.NEAREST, law.span, drawn, grid))
        distribution = lower_distribution(written, self._globals)
        if name not in ("reward", "cost"):
            distributions.require_discrete(written)
        return self._draw(name, reached, law.span, distribution)

    def _draw(
        self, name: str, reached: Node, span: Span, law: Distribution, suffix: str = ""
    ) -> Node:
        if self._turns and len(self.draws) >= limits.DRAWS:
            hint = "draw their total at once, as binomial or poisson does"
            message = f"this makes more than {limits.DRAWS} draws in one step"
            raise MdpError(message, span, hint=hint)
        node = Node(stage=len(self.draws) + 1)
        self.draws.append(Draw(name + suffix, node, law, reached, span))
        return one_of(law.options, node)

    def _hidden(self, distribution: syntax.Distribution) -> Node:
        law = lower_distribution(Written(distribution.law, self._scope), self._globals)
        rows = graph.derived(
            lambda *inputs: Column(np.zeros(max(map(len, inputs)), np.int64)), *self._inputs
        )
        value = graph.derived(partial(sample, law, self._generator), rows, *law.arguments)
        return one_of(law.options, value)

    def _check(self, node: Node, is_local: bool = False) -> None:
        """Make sure that the node has a value, wherever this statement is reached."""
        for item in node.items or ():
            self._check(item, is_local)
        for term in () if node.items is not None else node.summands:
            is_input = term.compute is None and term.constant is None
            if not (term.is_known or is_input or (term, self._reached) in self._checked):
                self._checked.add((term, self._reached))
                keep = other_faults if is_local and term.formula else Column.only_faults
                self.checks.append(graph.select(self._reached, graph.derived(keep, term), FALSE))

    def _assign(
        self, name: str, node: Node, span: Span, which: str = "next", may_fill: bool = False
    ) -> None:
        scope = self._scope
        self._check(node, is_local=not name.endswith("'"))
        if name.endswith("'"):
            variable, elements = self._variables[name[:-1]], [node]
            before = [scope.names[name]]
            if variable.shape:
                fit = partial(arrays.fitted, scope, variable.name, variable.shape, span=span)
                checks: list[Node] = []
                elements, before = fit(node, checks, may_fill), fit(before[0], [], False)
                for check in checks:
                    self._check(check)
                node = arrays.nested(scope, variable.shape, iter(elements), span)
            for slot, element, old in zip(variable.slots, elements, before, strict=True):
                if element is not old:
                    find = partial(_position, which, slot.name)
                    position = arrays.position(scope, find, slot.domain, element, span)
                    scope.names[_position_of(slot)] = position
        scope.names[name] = node

    def _pay(self, key: str, amount: Node, span: Span) -> None:
        is_reward, key = key == REWARD, flow_of(key) if self._is_between_events else key
        for term in amount.summands:
            checked = self._scope.apply(builtins.PAYOFF, span, term)
            checked = self._scope.as_reward(checked) if is_reward else checked
            self.payoffs.append((key, graph.select(self._reached, checked, FALSE)))

    def _race(self, span: Span) -> None:
        """Draw the event that comes first, and run its block. If there is none, nothing changes."""
        scope, events = self._scope, self._events
        rates = [event.rate for event in events]
        self.payoffs += [(IS_RACE, TRUE), *((RATE, rate) for rate in rates)]
        law = distributions.race(scope, rates, span, self._globals)
        first = self._draw("", TRUE, span, law)
        moved = {_position_of(slot): slot.position for slot in self.slots}
        for number, event in enumerate(events):
            happens = scope.apply("==", span, first, graph.constant(number))
            after = self._side(event.block.body, event.scope, happens, event.block.span)
            for name, position in moved.items():
                if after[name] is not scope.names[name]:
                    moved[name] = graph.select(happens, after[name], position)
        self._scope = scope.with_names(moved)

    def _repeat(self, loop: syntax.For) -> None:
        """A `for` block is written out, turn by turn."""
        (name, _), written = loop.binding
        domain = self._scope.checked(builtins.DOMAIN, written)
        if domain.constant is None:
            raise MdpError(
                "the domain of a `for` block must depend on parameters alone",
                written.span,
                hint="loop over all that it could hold, and put an `if` inside",
            )
        self._check(domain)
        items = domain.value if domain.is_known else ()
        self._turns += len(items)
        if self._turns > limits.TURNS:
            message = f"the `for` blocks of this action take more than {limits.TURNS:,} turns"
            hint = "use sum(... for i in ...), or a smaller range"
            raise MdpError(message, written.span, hint=hint)
        if not items:
            self._skip(loop.body, "for", written.span)
        for item in comprehensions.members(self._scope, domain, written.span) if items else ():
            self._scope.names[name] = item
            self.run(loop.body)
        self._scope.names.pop(name, None)

    def _skip(self, block: syntax.Block, word: str, span: Span) -> None:
        """Leave without a value the new names that a block would set."""
        for statement in flattened(block):
            if isinstance(statement, syntax.Assignment):
                name = statement.target.text
                self._scope.names.setdefault(name, _unset(name, word, span))

    def _branch(
        self, branches: Sequence[tuple[syntax.Expression, syntax.Block]], otherwise: syntax.Block
    ) -> None:
        before, entered, ended = self._scope, self._reached, self.ended
        remaining, results, span = entered, [], branches[0][0].span
        for condition, block in branches:
            holds = before.condition(condition)
            self._reached = remaining
            self._check(holds)
            reached = graph.select(remaining, holds, FALSE)
            results.append((holds, self._side(block, before, reached, span)))
            remaining = graph.select(remaining, graph.negated(holds), FALSE)
        names = self._side(otherwise, before, remaining, span)
        for holds, taken in reversed(results):
            names = _merged(before, holds, taken, names, span)
        self._scope = replace(before, names=names)
        self._reached = entered if self.ended is ended else graph.select(self.ended, FALSE, entered)

    def _side(self, block: syntax.Block, before: Scope, reached: Node, span: Span) -> Names:
        self._scope, self._reached = before.with_names({}), reached
        if reached.is_known and not reached.value:
            self._skip(block, "if", span)
        else:
            self.run(block)
        return self._scope.names


def _unset(name: str, word: str, span: Span) -> Node:
    message = f"{name} is needed, but this `{word}` did not give it a value"
    return graph.failed(MdpError(message, span, hint=f"give {name} a value before the `{word}`"))


def _merged(scope: Scope, holds: Node, yes: Names, no: Names, span: Span) -> Names:
    """The names after an `if`, from those after each of its sides."""
    merged = yes | no
    for name in merged:
        if yes.get(name) is not no.get(name):
            unset = _unset(name, "if", span)
            if_so, if_not = yes.get(name, unset), no.get(name, unset)
            merged[name] = arrays.select(scope, holds, if_so, if_not, span)
    return merged


def _position_of(slot: Slot) -> str:
    return f"position of {slot.name}"


def _position(which: str, name: str, domain: Sequence[Value], value: Value) -> int:
    position = values.position_in(domain, value)
    if position is not None:
        return position
    hint = ""
    if isinstance(domain, range) and values.kind_of(value) == "number" and which == "next":
        cap = f"min(..., {domain[-1]})" if value > domain[-1] else f"max(..., {domain[0]})"
        hint = f"narrow the action with its range or `when`, or cap the value with {cap}"
        hint = "round it with floor or ceil, or divide with //" if value % 1 else hint
    elif values.kind_of(value) == "number" and _is_between(value, domain):
        target = f"{name}'" if which == "next" else name
        hint = f"share it between its neighbours with {target} ~ interpolated(VALUE, DOMAIN)"
    if isinstance(value, values.Table):
        hint = "to draw from a table of probabilities, write ~ in place of ="
    raise MdpError(f"the {which} {name} is {shown(value)}, outside {shown(domain)}", hint=hint)


def _is_between(value: Value, domain: Sequence[Value]) -> bool:
    is_numeric = isinstance(domain, values.Table) and domain.kinds == {"number"}
    return is_numeric and min(domain) < value < max(domain)
