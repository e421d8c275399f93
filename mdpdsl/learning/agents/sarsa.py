"""SARSA: Sutton & Barto, Reinforcement Learning, 2nd edition, section 6.4."""

import numpy as np
from numpy.random import Generator

from mdpdsl.learning.agents.base import EXPLORATION, SEMI_GRADIENT, BaseAgent
from mdpdsl.learning.agents.data import Setup, Step
from mdpdsl.learning.agents.returns import n_step_returns
from mdpdsl.learning.simulator import is_terminal
from mdpdsl.model.arithmetic import Array


class Sarsa(BaseAgent):
    options = EXPLORATION | SEMI_GRADIENT | {"epsilon": "10/n^0.5"}
    is_on_policy = can_average = True

    @staticmethod
    def new_memory(setup: Setup) -> Array:
        """The pair that the last update chose, or −1."""
        return np.full(1, -1)

    def update(self, step: Step, random: Generator) -> None:
        target = step.reward + step.discount * self.next_q(step, random)
        self.move_towards(step, target)

    def next_q(self, step: Step, random: Generator) -> float:
        """Choose the next action A′ now, and give Q(S′, A′)."""
        if is_terminal(self.first, step.next_state):
            return 0
        pair = self.explore(step.next_state, random)
        self.memory[0] = -1 if step.is_last else pair
        return self.value(pair)

    def act(self, state: int, random: Generator) -> int:
        """The action that the last update chose, if the episode has had one."""
        pair, self.memory[0] = self.memory[0], -1
        return pair if pair >= 0 else self.explore(state, random)


class NStepSarsa(Sarsa):
    """n-step SARSA (section 7.2)."""

    def update(self, step: Step, random: Generator) -> None:
        for past in n_step_returns(self, step, self.next_q(step, random)):
            self.move_towards(past, past.G)
