"""Compile a named policy to the probability of each choice."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import isfinite
from typing import NamedTuple

import numpy as np

from mdpdsl.compiler.evaluation import graph
from mdpdsl.compiler.evaluation.branches import normalised
from mdpdsl.compiler.evaluation.columns import Column, RowError, first_faults
from mdpdsl.compiler.evaluation.graph import TRUE, Node
from mdpdsl.compiler.lowering.distributions import probability_check
from mdpdsl.compiler.lowering.parameters import Globals
from mdpdsl.compiler.lowering.scope import Scope
from mdpdsl.language import syntax
from mdpdsl.model.actions import Action
from mdpdsl.model.arithmetic import Array, Indices, Mask, rational, zeros
from mdpdsl.model.model import Model
from mdpdsl.model.source import Fault
from mdpdsl.model.transitions import first_in_segments, offsets, segments
from mdpdsl.runtime.errors import MdpError, located_in


class PolicyTerms(NamedTuple):
    """What a policy's lines can speak of."""

    scope: Callable[[], Scope]
    columns: Callable[[Array], dict[Node, Column]]
    """The variables of some states."""
    labels: Callable[[str, Sequence[Column], int], tuple[Array, Sequence[str]]]
    """From an action's name and arguments, to each row's place among the labels, and those."""


def compile_policy(
    names: Globals, terms: PolicyTerms, policy: syntax.Policy, time: int, model: Model
) -> tuple[Array, Fault]:
    """The probability of each choice, and why a state has none."""
    names = names.at_step(time)

    def fault(state: int) -> MdpError:
        try:
            with located_in(model.source.file), names.telling_the_time():
                PolicyCompiler(model, names, terms, needed=state).weights(policy)
                name = model.states[state]
                message = f"the policy {policy.name.text} does not say what to do in state {name}"
                hint = "add a line for it, or `otherwise: ACTION`"
                raise MdpError(message, policy.span, hint=hint)
        except MdpError as error:
            return error

    with located_in(model.source.file), names.telling_the_time():
        return PolicyCompiler(model, names, terms).weights(policy), fault


class PolicyCompiler(NamedTuple):
    model: Model
    names: Globals
    terms: PolicyTerms
    needed: int | None = None
    """The state in which a fault is raised. In any other, it leaves a gap in the policy."""

    def weights(self, policy: syntax.Policy) -> Array:
        model = self.model
        weights = zeros(len(model.action_of), self.names.arithmetic)
        undecided, failed = ~model.is_terminal, np.zeros(len(model.states), bool)
        for line in policy.lines if len(weights) else ():
            try:
                states = self._candidates(line, undecided)
                if line.condition and len(states):
                    condition = self._scope().condition(line.condition)
                    states, (holds,) = self._columns([condition], states, failed)
                    states = states[holds.spread(len(states)) != 0] if len(states) else states
                if len(states):
                    self._follow(line, states, weights, failed)
            except MdpError as error:
                # A block from another file may fail in the model's text, so its line is blamed.
                if model.source.file != self.names.program.source:
                    error.span, error.source = line.span, model.source.file
                raise
            undecided[states] = False
            undecided &= ~failed
        weights[model.first_choice[:-1][undecided & (np.diff(model.first_choice) == 1)]] += 1
        weights[failed[model.state_of]] *= 0
        return weights

    def _scope(self) -> Scope:
        return replace(self.terms.scope(), globals=self.names)

    def _candidates(self, line: syntax.PolicyLine, undecided: Mask) -> Indices:
        states = self.model.states
        if not line.state or (line.state.text == "otherwise" and "otherwise" not in states.named):
            return np.flatnonzero(undecided)
        if self.model.is_too_far(line.state.text):
            return np.arange(0)
        with syntax.blaming(line.state):
            state = states.index(line.state.text)
        if self.model.is_terminal[state] and not self.model.depends_on_time:
            raise MdpError(f"{line.state.text} is terminal, so it has no actions", line.state.span)
        return np.array([state] if undecided[state] else [], int)

    def _columns(
        self, nodes: Sequence[Node], states: Indices, failed: Mask
    ) -> tuple[Indices, list[Column]]:
        """The states in which all nodes have values, and those values. The rest have `failed`."""
        columns = graph.evaluate(nodes, self.terms.columns(states))
        if (faults := first_faults(columns)) is None:
            return states, columns
        faults = np.broadcast_to(faults, len(states))
        is_faulty = faults.astype(bool)
        for row in np.flatnonzero(is_faulty & (states == self.needed)):
            raise self._blamed(faults[row], states[row])
        failed[states[is_faulty]] = True
        return states[~is_faulty], [column.take(np.flatnonzero(~is_faulty)) for column in columns]

    def _blamed(self, error: MdpError, state: int) -> MdpError:
        error.context = f"in state {self.model.states[int(state)]}"
        return error

    def _follow(
        self, line: syntax.PolicyLine, states: Indices, weights: Array, failed: Mask
    ) -> None:
        scope, check = self._scope(), probability_check(self.names)
        nodes = [
            scope.checked(check, c.probability) if c.probability else TRUE for c in line.choices
        ]
        states, columns = self._columns(nodes, states, failed)
        if not len(states):
            return
        probabilities = [column.numbers(self.names.arithmetic, len(states)) for column in columns]
        start = np.arange(len(states) + 1) * len(probabilities)
        try:
            table = normalised(np.stack(probabilities, 1).ravel(), start, line.span)
        except RowError as failure:
            raise self._blamed(failure.error, states[failure.row]) from None
        for choice, share in zip(line.choices, table.reshape(len(states), -1).T, strict=True):
            if (share != 0).any():
                taking, choices = self._choices(choice, states[share != 0], failed)
                weights[choices] += share[np.searchsorted(states, taking)]

    def _choices(
        self, choice: syntax.Choice, states: Indices, failed: Mask
    ) -> tuple[Indices, Indices]:
        """The states in which this choice is legal, and the model's choice that it means there."""
        model, scope = self.model, self._scope()
        states, arguments = self._columns(list(map(scope.lower, choice.arguments)), states, failed)
        if not len(states):
            return states, states
        label, labels = self.terms.labels(choice.action.text, arguments, len(states))
        numbers = {str(name): number for number, name in enumerate(model.actions)}
        if any(name not in numbers for name in labels):
            numbers = {_as_typed(each): n for n, each in enumerate(model.actions)} | numbers
        wanted = np.array([numbers.get(name, -1) for name in labels])[label]
        available, counts = segments(model.first_choice, states)
        matches = model.action_of[available] == np.repeat(wanted, counts)
        found = first_in_segments(matches, offsets(counts))
        for row in np.flatnonzero((found < 0) & (states == self.needed)):
            error = model.no_such_action(int(states[row]), labels[label[row]])
            error.span = choice.span
            if model.states.variables:
                error.hint += "; guard this line with `when`, or cover that state in a line above"
            else:
                error.hint += "; give that state one of them, in a line above any `otherwise`"
            raise error
        failed[states[found < 0]] = True
        return states[found >= 0], available[found[found >= 0]]


def _as_typed(action: Action) -> str:
    """A number in a text is exact, so the label go(1.0) of a double is met as go(1)."""
    exact = (rational(x) if isinstance(x, float) and isfinite(x) else x for x in action.arguments)
    return Action.of(action.name, tuple(exact), ()) if action.parameters else action
