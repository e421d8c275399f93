"""Compile the `features` lines, when a linear method first asks for them."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from mdpdsl.compiler.evaluation import builtins, graph
from mdpdsl.compiler.evaluation.columns import Column, RowError
from mdpdsl.compiler.evaluation.graph import Node
from mdpdsl.compiler.lowering import arrays
from mdpdsl.compiler.lowering.parameters import Globals
from mdpdsl.compiler.lowering.policies import PolicyTerms
from mdpdsl.compiler.lowering.scope import Scope
from mdpdsl.language import syntax
from mdpdsl.model.arithmetic import Array, Indices
from mdpdsl.model.features import FeatureMatrix, Features
from mdpdsl.model.model import Model
from mdpdsl.model.transitions import Rows, offsets
from mdpdsl.runtime import limits, progress
from mdpdsl.runtime.errors import MdpError, located_in

BLOCK = 1 << 16
Inputs = Callable[[Indices], dict[Node, Column]]


def compile_features(names: Globals, terms: PolicyTerms, model: Model) -> Features:
    names = names.at_step(model.time)
    with located_in(model.source.file), names.telling_the_time():
        scope = replace(terms.scope(), globals=names)
        of_states, of_choices = Filling(model, "state"), Filling(model, "choice")
        for line in names.program.all(syntax.Features):
            if line.state:
                _of_an_arrow(line, scope, of_choices if line.action else of_states)
            else:
                of_states.add(line, scope, np.flatnonzero(~model.is_terminal), terms.columns)
        for action in names.program.all(syntax.Action):
            for line in (each for each in action.body if isinstance(each, syntax.Features)):
                _of_an_action(action, line, scope, terms, of_choices)
        return Features(of_states.matrix(), of_choices.matrix())


class Filling:
    """The columns of one matrix, as the lines give its rows."""

    def __init__(self, model: Model, kind: str) -> None:
        self.model, self.is_of_states = model, kind == "state"
        self.is_missing = ~model.is_terminal if kind == "state" else model.action_of >= 0
        self.columns: list[list[tuple[Indices, Array]]] = []
        self.line: syntax.Features | None = None

    def name(self, row: int) -> str:
        model = self.model
        if self.is_of_states:
            return f"state {model.states[row]}"
        return f"state {model.states[int(model.state_of[row])]}, action {model.action(row)}"

    def add(self, line: syntax.Features, scope: Scope, rows: Indices, inputs: Inputs) -> None:
        leaves = arrays.leaves(scope, scope.lower(line.value), line.value.span)
        nodes = [scope.apply(builtins.PAYOFF, line.value.span, leaf) for leaf in leaves]
        if self.line and len(nodes) != len(self.columns):
            fault = f"these are {len(nodes)} features, but an earlier line has {len(self.columns)}"
            raise MdpError(fault, line.span)
        if not self.is_missing[rows].all():
            twice = self.name(int(rows[self.is_missing[rows].argmin()]))
            raise MdpError(f"{twice} has features already", line.span)
        self.columns, self.line = self.columns or [[] for _ in nodes], line
        self.is_missing[rows] = False
        for first in range(0, len(rows), BLOCK):
            progress.report("compiling the features", first / len(rows))
            block = rows[first : first + BLOCK].astype(np.int32)
            known = inputs(block)
            for node, parts in zip(nodes, self.columns, strict=True):
                try:
                    column = graph.evaluate([node], dict(known))[0].require()
                except RowError as failure:
                    failure.error.context = f"in {self.name(int(block[failure.row]))}"
                    raise failure.error from None
                numbers = column.with_errors(self.model.settings.arithmetic, len(block))[0]
                if abs(numbers).max() > limits.LARGEST_FEATURE:
                    raise MdpError(f"a feature is beyond {limits.LARGEST_FEATURE:.0e}", line.span)
                parts.append((block[given := np.flatnonzero(numbers)], numbers[given]))

    def matrix(self) -> FeatureMatrix | None:
        if not self.line:
            return None
        if self.is_missing.any():
            message = f"{self.name(int(self.is_missing.argmax()))} has no features, as others do"
            raise MdpError(message, self.line.span)
        lengths = [sum(len(rows) for rows, _ in parts) for parts in self.columns]
        pieces: list[tuple[Indices, Array]] = [(np.zeros(0, np.int32), self.model.start[:0])]
        pieces += [piece for parts in self.columns for piece in parts]
        rows, values = map(np.concatenate, zip(*pieces, strict=True))
        start = offsets(np.array(lengths, int))
        return FeatureMatrix(Rows(start, rows, values), len(self.is_missing))


def _of_an_arrow(line: syntax.Features, scope: Scope, filling: Filling) -> None:
    assert line.state
    model = filling.model
    with syntax.blaming(line):
        state = model.states.index(line.state.text)
        if model.is_terminal[state]:
            raise MdpError(f"{line.state.text} is terminal, so it keeps its own value")
        row = model.choice(state, line.action.text) if line.action else state
    filling.add(line, scope, np.array([row]), lambda _: {})


def _of_an_action(
    action: syntax.Action, line: syntax.Features, scope: Scope, terms: PolicyTerms, filling: Filling
) -> None:
    model, arguments = filling.model, {binding.name.text: Node() for binding in action.bindings}
    is_own = np.array([each.name == action.name.text for each in model.actions])
    forms = [each.arguments for each in model.actions if each.name == action.name.text]
    columns, form_of = list(map(_column, zip(*forms, strict=True))), np.cumsum(is_own) - 1

    def inputs(choices: Indices) -> dict[Node, Column]:
        own = [column.take(form_of[model.action_of[choices]]) for column in columns]
        known = dict(zip(arguments.values(), own, strict=True))
        return terms.columns(model.state_of[choices]) | known

    choices = np.flatnonzero(is_own[model.action_of])
    filling.add(line, scope.with_names(arguments), choices, inputs)


def _column(arguments: Sequence[object]) -> Column:
    """A label has true and false, where the language has 1 and 0."""
    return Column.of([int(each) if isinstance(each, bool) else each for each in arguments])
