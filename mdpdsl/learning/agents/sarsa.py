"""SARSA: Sutton & Barto, Reinforcement Learning, 2nd edition, section 6.4.

Off policy (section 7.3), an update is weighted by the ratios ρ of the actions after its own.
"""

from typing import Any

import numpy as np
from numpy.random import Generator

from mdpdsl.learning.agents.base import EXPLORATION, SEMI_GRADIENT, BaseAgent
from mdpdsl.learning.agents.data import Setup, Step
from mdpdsl.learning.agents.returns import later_ratios, n_step_returns
from mdpdsl.learning.simulator import is_terminal
from mdpdsl.model.arithmetic import Array

SARSA_OPTIONS = EXPLORATION | SEMI_GRADIENT | {"epsilon": "10/n^0.5", "behaviour": None}


class Sarsa(BaseAgent):
    options = SARSA_OPTIONS
    is_on_policy = can_average = True

    @staticmethod
    def new_memory(setup: Setup) -> Array:
        """The pair that the last update chose, and the episode in which it did."""
        return np.zeros(2, np.int64)

    def update(self, step: Step, random: Generator) -> None:
        target = step.reward + step.discount * self.next_q(step, random)
        self.move_towards(step, target)

    def next_q(self, step: Step, random: Generator) -> float:
        """Choose the next action A′ now, and give Q(S′, A′)."""
        if is_terminal(self.first, step.next_state):
            return 0
        pair = self.behave(step.next_state, random)
        self.memory[0], self.memory[1] = pair, self.run.episode
        return self.value(pair)

    def next_ratio(self, step: Step) -> float:
        """ρ of A′."""
        if is_terminal(self.first, step.next_state):
            return 1
        return self.ratio(step.next_state, self.memory[0])

    def importance(self, step: Any) -> float:
        return self.next_ratio(step)

    def act(self, state: int, random: Generator) -> int:
        """The action that the last update chose, if the episode has had one."""
        pair, episode = self.memory[0], self.memory[1]
        return pair if episode == self.run.episode else self.behave(state, random)


class NStepSarsa(Sarsa):
    """n-step SARSA (section 7.2)."""

    def update(self, step: Step, random: Generator) -> None:
        for past in n_step_returns(self, step, self.next_q(step, random)):
            past.weight = later_ratios(self, past) * self.next_ratio(step)
            self.move_towards(past, past.G)

    def importance(self, step: Any) -> float:
        return step.weight  # type: ignore[no-any-return]
