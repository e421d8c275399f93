"""A finite Markov decision process, as plain data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mdpdsl.model.actions import Action
from mdpdsl.model.arithmetic import EPSILON, TINY_ERROR, Array, Doubles, Indices, Mask, Number
from mdpdsl.model.bounded import Bounded
from mdpdsl.model.criterion import Constraint, Criterion
from mdpdsl.model.cut import Cut, is_constant
from mdpdsl.model.outcomes import Outcomes
from mdpdsl.model.states import States
from mdpdsl.model.transitions import Transitions, owners
from mdpdsl.runtime.errors import MdpError, listing


class Payoff(NamedTuple):
    """The mean reward, or measure, of each choice, and how far rounding may have moved it."""

    mean: Array
    error: Doubles

    def at(self, choices: Array | slice) -> "Payoff":
        return Payoff(self.mean[choices], self.error[choices])


class Timing(NamedTuple):
    """How long each choice takes: until the first event of a *race*, or else a duration.

    The process's own reward and measures are paid once a step. Those here flow during a race.
    """

    is_race: Mask
    rate: Bounded
    """That of all its events together. Without any, the race never ends."""
    duration: Bounded
    """The mean. It is 0 for a race."""
    flow: Bounded
    measure_flows: Mapping[str, Bounded]
    law: Outcomes | None = None
    """Where there are durations: the outcomes, each with its duration in place of its reward."""
    is_steep: bool = False
    """Whether a duration grows so fast with an unbounded draw that `law` gives only its mean."""

    @property
    def steps(self) -> Bounded:
        """A choice that is taken again and again makes so many steps in its `time`."""
        return self.rate.replaced(~self.is_race, self._ones)

    @property
    def counted_steps(self) -> Bounded:
        """As `steps`, but a race that never ends counts as one for each unit of time."""
        return self.rate.replaced(self.rate.values == 0, self._ones)

    @property
    def time(self) -> Bounded:
        return self.duration.replaced(self.is_race, self._ones)

    @property
    def _ones(self) -> Array:
        return np.asarray(0 * self.rate.values + 1)

    @property
    def is_instant(self) -> Mask:
        return np.asarray(~self.is_race & (self.duration.values == 0))

    @property
    def never_ends(self) -> Mask:
        return np.asarray(self.is_race & (self.rate.values == 0))

    def paid(self, once: Payoff, flow: Bounded) -> Bounded:
        """What each choice pays in its `time`."""
        return self.steps.times(Bounded(*once)).plus(flow)

    def at(self, choices: Mask) -> "Timing":
        return Timing(
            self.is_race[choices],
            self.rate.at(choices),
            self.duration.at(choices),
            self.flow.at(choices),
            {name: flow.at(choices) for name, flow in self.measure_flows.items()},
            self.law and self.law.of_choices(choices),
            self.is_steep,
        )


@dataclass(frozen=True, eq=False, repr=False)
class Process:
    """There is one *choice* for each action that a state has.

    The choices of state s are `first_choice[s]:first_choice[s + 1]`; a terminal state has none.
    Choice c takes the action `actions[action_of[c]]`, pays `reward.mean[c]`, and draws the next
    state from row `row_of[c]` of `transitions`. The numbers are all doubles, or all exact.
    """

    states: States
    actions: Sequence[Action]
    first_choice: Indices
    action_of: Indices
    row_of: Indices
    transitions: Transitions
    reward: Payoff
    terminal_values: Array
    final_values: Array
    start: Array
    criterion: Criterion
    minimise: bool = False
    """Whether the rewards and the values are costs."""
    start_is_given: bool = True
    probability_error: float = 0.0
    """How far rounding may have moved a probability, as a share of it."""
    measures: Mapping[str, Payoff] = field(default_factory=dict)
    constraints: tuple[Constraint, ...] = ()
    cut: Cut | None = None
    steps_known: Doubles | None = None
    """Where `states reachable` stopped at the horizon: how many steps from each state are known.
    A state with none cannot be reached before the end. It is held as terminal, at its final value.
    """
    kept_outcomes: Outcomes | None = None
    """The joint law of the next state and the reward, if the settings asked for it."""
    timing: Timing | None = None
    """Without it, each step takes one unit of time."""

    @property
    def is_exact(self) -> bool:
        return bool(self.start.dtype == object)

    @property
    def sign(self) -> int:
        """Minimising is maximising the negative."""
        return -1 if self.minimise else 1

    @property
    def reward_word(self) -> str:
        return "cost" if self.minimise else "reward"

    @property
    def value_word(self) -> str:
        """What a solution gives for each state."""
        return "gain" if self.criterion.is_average else "cost" if self.minimise else "value"

    @property
    def discount(self) -> Number:
        """The criterion's discount, in the model's own kind of number."""
        return self.criterion.discount if self.is_exact else float(self.criterion.discount)

    @property
    def size(self) -> int:
        """The choices, and the entries that its transitions have once they are listed."""
        rows = self.transitions
        return len(self.row_of) + (rows.entries(self.row_of) if rows.is_factored else rows.work)

    @property
    def cut_mass(self) -> float:
        """The most probability that a row may give to the wrong next states."""
        return self.cut.mass if self.cut else 0.0

    def probability_bound(self, probability: Number) -> float:
        """How far a cut tail, or being rounded up to `TINY`, may have moved this probability."""
        is_tiny = not self.is_exact and probability < TINY_ERROR / EPSILON
        return self.cut_mass + (TINY_ERROR if is_tiny else 0)

    @property
    def may_lack_edges(self) -> bool:
        """Whether a draw beyond a cut tail may lead to a state that its row does not list."""
        return self.cut is not None and self.cut.mass > 0 and self.cut.may_lack_edges

    def far_draws_keep(self, labels: Array, among: Mask) -> bool:
        """Whether such a draw, in place of one to a state `among` these, keeps to its label."""
        if not (self.cut and self.may_lack_edges):
            return True
        if pairs := self.cut.neighbours(self.states):
            state, neighbour = pairs
            return not np.any(among[state] & (labels[state] != labels[neighbour]))
        return is_constant(labels, self.cut.groups(self.states), among)

    @cached_property
    def is_terminal(self) -> Mask:
        return np.asarray(self.first_choice[1:] == self.first_choice[:-1])

    @cached_property
    def is_end(self) -> Mask:
        """The terminal states, without those that are only held so at the horizon."""
        known = self.steps_known
        return self.is_terminal if known is None else self.is_terminal & (known > 0)

    @cached_property
    def state_of(self) -> Indices:
        """The state of each choice."""
        return owners(self.first_choice)

    def unknown(self, steps: int) -> Mask | None:
        """Marks the states whose value is not known with so many steps left, if there are any.

        The start cannot reach them so early.
        """
        return None if self.steps_known is None or not steps else self.steps_known < steps

    @property
    def why_no_value(self) -> str:
        if self.steps_known is None:
            return "the policy does not cover all that can follow"
        return "the start does not lead there in time"

    def is_too_far(self, label: object) -> bool:
        """Whether this names values of the variables that no decision meets before the horizon."""
        if self.steps_known is None:
            return False
        state = self.states.find(label)
        return self.states.could_have(label) if state is None else not self.steps_known[state]

    def choices(self, state: int) -> range:
        return range(self.first_choice[state], self.first_choice[state + 1])

    def action(self, choice: int) -> Action:
        return self.actions[int(self.action_of[choice])]

    def choice(self, state: int, action: object) -> int:
        """The choice that takes the named action in this state."""
        available = {str(self.action(choice)): choice for choice in self.choices(state)}
        for spelling in (str(action), str(action).replace(" ", "")):
            if spelling in available:
                return available[spelling]
        raise self.no_such_action(state, action)

    def no_such_action(self, state: int, action: object) -> MdpError:
        available = [self.action(choice) for choice in self.choices(state)]
        hint = f"its actions are {listing(available)}" if available else "it is terminal"
        return MdpError(f"the state {self.states[state]} has no action {action}", hint=hint)
