"""What arrows, and variables with actions, both compile to."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from mdpdsl.compiler.evaluation.layers import REWARD, Dynamics, flow_of, join, payoff_keys
from mdpdsl.compiler.lowering.parameters import Globals
from mdpdsl.compiler.lowering.policies import PolicyTerms
from mdpdsl.compiler.lowering.scope import Scope
from mdpdsl.model.actions import Action
from mdpdsl.model.arithmetic import Arithmetic, Array, Doubles, Indices, Mask, zeros
from mdpdsl.model.cut import Cut
from mdpdsl.model.outcomes import Outcomes
from mdpdsl.model.process import Payoff
from mdpdsl.model.source import Settings
from mdpdsl.model.transitions import Rows, distinct, offsets
from mdpdsl.runtime.errors import ModelWarning


class Structure(NamedTuple):
    """The choices of one step, or of every step alike."""

    actions: Sequence[Action]
    first_choice: Indices
    action_of: Indices
    dynamics: Dynamics
    terminal_values: Array
    final_values: Callable[[], Array]
    policy_terms: PolicyTerms
    warnings: Sequence[ModelWarning]
    steps_known: Doubles | None = None
    cut: Cut | None = None
    has_steep_durations: bool = False

    def feasible(self, worst: float) -> "Structure":
        """Without the choices that are infinitely bad. A state with no other is worth `worst`."""
        payoffs = self.dynamics.payoffs
        means = [payoffs[key].mean for key in (REWARD, flow_of(REWARD)) if key in payoffs]
        # In fractions, a tiny chance of infinity comes out as NaN.
        is_kept = np.all([(mean != worst) & (mean == mean) for mean in means], axis=0)
        if is_kept.all():
            return self
        kept = np.flatnonzero(is_kept)
        first_choice = np.searchsorted(kept, self.first_choice).astype(self.first_choice.dtype)
        is_lost = (np.diff(first_choice) == 0) & (np.diff(self.first_choice) > 0)
        values = np.where(is_lost, worst, self.terminal_values)
        return self._only(kept, first_choice, join([self.dynamics], kept), values)

    def among(self, states: range, has_end: bool) -> "Structure":
        """The part for these states, which lead only to one another, or to the end."""
        first = self.first_choice[states.start : states.stop + 1]
        choices, dynamics = slice(first[0], first[-1]), self.dynamics
        used, row_of = distinct(dynamics.row_of[choices], len(dynamics.transitions))
        rows = dynamics.transitions.listed.take(used)
        rows = replace(rows, indices=np.minimum(rows.indices - states.start, len(states)))
        payoffs = {name: payoff.at(choices) for name, payoff in dynamics.payoffs.items()}
        dynamics = replace(dynamics, row_of=row_of, transitions=rows, payoffs=payoffs)
        values = self.terminal_values[states.start : states.stop]
        if has_end:
            first, values = np.append(first, first[-1]), np.append(values, 0)
        return self._only(choices, first - first[0], dynamics, values)

    def _only(
        self, choices: Indices | slice, first_choice: Indices, dynamics: Dynamics, values: Array
    ) -> "Structure":
        """With just these choices, and the actions that they take."""
        actions, action_of = distinct(self.action_of[choices], len(self.actions))
        return self._replace(
            actions=[self.actions[action] for action in actions.tolist()],
            first_choice=first_choice,
            action_of=action_of,
            dynamics=dynamics,
            terminal_values=values,
        )


def uniform_over(marked: Mask, arithmetic: Arithmetic) -> Array:
    probabilities = zeros(len(marked), arithmetic)
    probabilities[marked] = (zeros(1, arithmetic)[0] + 1) / int(np.count_nonzero(marked))
    return probabilities


def arrow_terms(names: Globals) -> PolicyTerms:
    """A policy over arrows sees no variables, and its actions have no arguments."""
    return PolicyTerms(
        lambda: Scope(names),
        lambda states: {},
        lambda name, arguments, count: (np.zeros(count, int), [name]),
    )


def without_choices(values: Array, names: Globals, settings: Settings) -> Structure:
    """A step at which every episode is over."""
    nothing, none = np.zeros(0, np.int32), zeros(0, names.arithmetic)
    payoffs = dict.fromkeys(payoff_keys(names.program), Payoff(none, np.zeros(0)))
    rows = Rows(offsets(nothing), nothing, none)
    law = Outcomes.of_rows(nothing, rows, none, none) if settings.keep_outcomes else None
    dynamics = Dynamics(nothing, rows, 0.0, payoffs, law)
    first_choice = np.zeros(len(values) + 1, np.int32)
    finals = partial(zeros, len(values), names.arithmetic)
    return Structure([], first_choice, nothing, dynamics, values, finals, arrow_terms(names), ())
