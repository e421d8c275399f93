"""One declared action: the choices that it gives some states, and what they do."""

from collections.abc import Sequence
from itertools import product, zip_longest
from math import prod
from typing import NamedTuple

import numpy as np

from mdpdsl.compiler.evaluation import builtins, graph
from mdpdsl.compiler.evaluation.cancellation import one_of
from mdpdsl.compiler.evaluation.columns import Column, RowError, group, repeated
from mdpdsl.compiler.evaluation.graph import Node
from mdpdsl.compiler.evaluation.layers import Dynamics, Steps
from mdpdsl.compiler.evaluation.loops import each_value
from mdpdsl.compiler.evaluation.values import Table, Truths, Value
from mdpdsl.compiler.lowering import comprehensions
from mdpdsl.compiler.lowering.bodies import Body
from mdpdsl.compiler.state_space.space import Find, Space
from mdpdsl.compiler.state_space.stages import Stages
from mdpdsl.compiler.state_space.tails import Allowance, Tails
from mdpdsl.language import syntax
from mdpdsl.model.actions import Action
from mdpdsl.model.arithmetic import Array, Indices
from mdpdsl.runtime import limits
from mdpdsl.runtime.errors import MdpError

WORTH_SORTING = 1000
"""With fewer states, it saves no time to sort out what depends on the state alone."""
FEW_FORMS = 64


class Choices(NamedTuple):
    """For each choice: its state, among those given, and its label, among `labels`."""

    state: Indices
    label: Indices
    labels: list[Action]
    steps: Steps


class Part(NamedTuple):
    """The same, with the steps reduced to what the solvers need."""

    state: Indices
    label: Indices
    labels: list[Action]
    dynamics: Dynamics


class CompiledAction:
    def __init__(
        self, action: syntax.Action, space: Space, allowance: Allowance,
        generator: "np.random.Generator | None", fixed: Sequence[Node] = (),
    ) -> None:  # fmt: skip
        """With `fixed` arguments, it has only that one form."""
        self.declared, self.space, self.allowance = action, space, allowance
        scope = space.scope()
        self.bindings: list[tuple[Node, Node]] = []
        for (name, domain), value in zip_longest(action.bindings, fixed):
            argument, options = Node(), scope.checked(builtins.DISTINCT_DOMAIN, domain)
            if value:
                kind = Truths if isinstance(options.value, Truths) else Table
                options = graph.constant(kind([value.value]))
            self.bindings.append((argument, options))
            scope.names[name.text] = value or one_of(options, argument)
        self.guard = scope.condition(action.guard)
        self.body = Body(space.names, scope, space.variables, generator)
        self.body.act(action)
        self.tails = Tails(self.body, self.bindings, space.names, allowance)
        self.stages = Stages(self.body, space, action.span)
        self.of_state = self.read_of_state(self.stages.reads)
        arguments = [argument for argument, _ in self.bindings]
        self.of_arguments = [n for n in graph.resting_on(arguments, self.stages.reads) if n.compute]

    def with_each_argument(self) -> list["CompiledAction"]:
        """One for each of its forms, if they are few, and the same in every state."""
        domains = [domain for _, domain in self.bindings]
        if not (domains and all(domain.is_known for domain in domains)):
            return []
        if prod(len(domain.value) for domain in domains) > FEW_FORMS:
            return []
        scope, span = self.space.scope(), self.declared.span
        forms = product(*(comprehensions.members(scope, domain, span) for domain in domains))
        return [CompiledAction(self.declared, self.space, self.allowance, None, x) for x in forms]

    def used_slots(self) -> list[int]:
        """The places of those that it reads or changes."""
        body, slots = self.body, self.space.slots
        changed = [slot for slot in slots if body.position(slot) is not slot.position]
        nodes = [self.guard, body.ended, *body.checks, *map(body.position, changed)]
        nodes += [node for _, node in (*self.bindings, *body.payoffs)]
        nodes += [node for draw in body.draws for node in (draw.reached, *draw.law.arguments)]
        used = {*graph.in_order(nodes), *(slot.position for slot in changed)}
        return [place for place, slot in enumerate(slots) if {slot.value, slot.position} & used]

    def read_of_state(self, wanted: Sequence[Node]) -> list[Node]:
        """What the choices and these nodes read of the state alone. It is computed once a state."""
        inputs = [node for slot in self.space.slots for node in (slot.value, slot.position)]
        if not self.bindings or self.space.size < WORTH_SORTING:
            return inputs
        roots = [*(domain for _, domain in self.bindings), self.guard, *wanted]
        return graph.resting_on(inputs, roots)

    def labelled(self, arguments: Sequence[Column], count: int) -> tuple[Indices, list[Action]]:
        """Each row's place among the distinct labels, and those labels."""
        groups, examples = group(arguments, count)
        if len(examples) > limits.ACTION_LABELS:
            message = f"this action has more than {limits.ACTION_LABELS:,} forms"
            raise MdpError(message, self.declared.span, hint="use coarser units")
        lists = [
            _arguments(column.take(examples), domain) * (len(examples) if len(column) == 1 else 1)
            for column, (_, domain) in zip(arguments, self.bindings, strict=True)
        ]
        name, names = self.declared.name.text, tuple(b.name.text for b in self.declared.bindings)
        forms = zip(*lists, strict=True) if lists else [()]
        return groups, [Action.of(name, each, names) for each in forms]

    def arguments_of(self, labels: Sequence[Action]) -> dict[Node, Column]:
        """The reverse of `labelled`. In a column, a truth is 0 or 1."""
        forms = ([int(x) if isinstance(x, bool) else x for x in each.arguments] for each in labels)
        columns = map(Column.of, zip(*forms, strict=True))
        return {node: column for (node, _), column in zip(self.bindings, columns, strict=True)}

    def choices(self, keys: Array, find: Find, stages: Stages | None = None) -> Choices | None:
        reads = self.read_of_state(stages.reads) if stages else self.of_state
        state, known = self.available(keys, reads)
        if not len(state):
            return None
        label, labels = self.labelled([known[node] for node, _ in self.bindings], len(state))
        if self.of_arguments and len(state) > WORTH_SORTING + 8 * len(labels):
            known |= self._by_label(known, label, len(labels))
        try:
            steps = (stages or self.stages).run(known, len(state), find)
        except RowError as failure:
            raise self.space.blamed(failure, keys[state], labels[label[failure.row]]) from None
        return Choices(state, label, labels, steps._replace(remainders=self.tails.remainders()))

    def _by_label(
        self, known: dict[Node, Column], label: Indices, count: int
    ) -> dict[Node, Column]:
        """What depends on the arguments alone is computed once for each form of the action."""
        examples = np.zeros(count, np.int64)
        examples[label] = np.arange(len(label))
        own = {argument: known[argument].take(examples) for argument, _ in self.bindings}
        columns = graph.evaluate(self.of_arguments, own)
        return {n: repeated(c, label) for n, c in zip(self.of_arguments, columns, strict=True)}

    def available(self, keys: Array, reads: list[Node]) -> tuple[Indices, dict[Node, Column]]:
        """A row for each state and each set of arguments that meets the guard."""
        columns = graph.evaluate(reads, self.space.columns(keys))
        state: Indices = np.arange(len(keys))
        known = dict(zip(reads, columns, strict=True))
        spans = [binding.domain.span for binding in self.declared.bindings]

        def keep(rows: Indices) -> tuple[Indices, dict[Node, Column]]:
            return state[rows], {node: column.take(rows) for node, column in known.items()}

        try:
            for (argument, domain), span in zip(self.bindings, spans, strict=True):
                domains = graph.evaluate([domain], dict(known))[0].require()
                parent, value = each_value(domains, len(state), span)
                state, known = keep(parent)
                known[argument] = value
                if not len(state):
                    return state, known
            allowed = graph.evaluate([self.guard], dict(known))[0].require().spread(len(state))
        except RowError as failure:
            raise self.space.blamed(failure, keys[state], self.declared.name.text) from None
        return (state, known) if allowed.all() else keep(np.flatnonzero(allowed))


def _arguments(column: Column, domain: Node) -> list[Value]:
    if domain.constant is not None and isinstance(domain.constant.tolist()[0], Truths):
        return [bool(value) if value in (0, 1) else value for value in column.tolist()]
    return column.tolist()
