"""Compile a named policy to the probability of each choice."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from mdpdsl.arithmetic import Array
from mdpdsl.compiler import graph
from mdpdsl.compiler.columns import Column, RowError
from mdpdsl.compiler.distributions import normalised, probability_check
from mdpdsl.compiler.expressions import Scope
from mdpdsl.compiler.graph import TRUE, Node
from mdpdsl.compiler.parameters import Globals
from mdpdsl.errors import MdpError, located_in
from mdpdsl.language import syntax
from mdpdsl.model import Model, zeros
from mdpdsl.rows import first_in_segments, offsets, runs


class PolicyTerms(NamedTuple):
    """What a policy's lines can speak of."""

    scope: Callable[[], Scope]
    columns: Callable[[Array], dict[Node, Column]]
    """The variables of some states."""
    labels: Callable[[str, Sequence[Column], int], tuple[Array, list[str]]]
    """From an action's name and arguments, to each row's place among the labels, and those."""


class PolicyCompiler(NamedTuple):
    model: Model
    names: Globals
    terms: PolicyTerms

    def weights(self, policy: syntax.Policy) -> Array:
        model = self.model
        weights = zeros(len(model.action_of), self.names.arithmetic)
        undecided = ~model.is_terminal
        with located_in(model.source):
            for line in policy.lines:
                states = self._candidates(line, undecided)
                try:
                    if line.condition and len(states):
                        condition = self.terms.scope().condition(line.condition)
                        states = states[self._column(condition, states).spread(len(states)) != 0]
                    if len(states):
                        self._follow(line, states, weights)
                except RowError as failure:
                    failure.error.context = f"in state {model.states[int(states[failure.row])]}"
                    raise failure.error from None
                undecided[states] = False
        left_out = np.flatnonzero(undecided & (np.diff(model.first_choice) > 1))
        if len(left_out):
            state = model.states[int(left_out[0])]
            message = f"the policy {policy.name.text} does not say what to do in state {state}"
            raise model.error(message, policy.span, "add a line for it, or `otherwise: ACTION`")
        weights[model.first_choice[:-1][undecided]] += 1
        return weights

    def _candidates(self, line: syntax.PolicyLine, undecided: Array) -> Array:
        states = self.model.states
        if line.state is None or (
            line.state.text == "otherwise" and "otherwise" not in states.named
        ):
            return np.flatnonzero(undecided)
        try:
            state = states.index(line.state.text)
        except MdpError as error:
            error.span = line.state.span
            raise
        if self.model.is_terminal[state]:
            raise MdpError(f"{line.state.text} is terminal, so it has no actions", line.state.span)
        return np.array([state] if undecided[state] else [], int)

    def _column(self, node: Node, states: Array) -> Column:
        return graph.evaluate([node], self.terms.columns(states))[0].require()

    def _follow(self, line: syntax.PolicyLine, states: Array, weights: Array) -> None:
        scope, check = self.terms.scope(), probability_check(self.names)
        nodes = [
            scope.checked(check, c.probability) if c.probability else TRUE for c in line.choices
        ]
        shares = [
            self._column(n, states).numbers(self.names.arithmetic, len(states)) for n in nodes
        ]
        start = np.arange(len(states) + 1) * len(shares)
        table = normalised(np.stack(shares, 1).ravel(), start, line.span).reshape(len(states), -1)
        for choice, share in zip(line.choices, table.T, strict=True):
            taking = np.flatnonzero(share != 0)
            try:
                if len(taking):
                    weights[self._choices(choice, states[taking])] += share[taking]
            except RowError as failure:
                raise RowError(failure.error, int(taking[failure.row])) from None

    def _choices(self, choice: syntax.Choice, states: Array) -> Array:
        """The model's choice that this one means, in each state."""
        model, scope = self.model, self.terms.scope()
        arguments = [self._column(scope.lower(each), states) for each in choice.arguments]
        label, labels = self.terms.labels(choice.action.text, arguments, len(states))
        numbers = {name: number for number, name in enumerate(model.actions)}
        wanted = np.array([numbers.get(name, -1) for name in labels])[label]
        counts = np.diff(model.first_choice)[states]
        available = runs(model.first_choice[states], counts)
        matches = model.action_of[available] == np.repeat(wanted, counts)
        found = first_in_segments(matches, offsets(counts))
        for row in np.flatnonzero(found < 0)[:1]:
            error = model.no_such_action(int(states[row]), labels[label[row]])
            error.span = choice.span
            if model.states.variables:
                error.hint += "; guard this line with `when`, or cover that state in a line above"
            else:
                error.hint += "; give that state one of them, in a line above any `otherwise`"
            raise error
        return np.asarray(available[found])
