"""Double Q-learning: Sutton & Barto, Reinforcement Learning, 2nd edition, section 6.7.

The two tables are the agent's `memory`. The `table`, on which it acts, is their mean.
"""

import numpy as np
from numpy.random import Generator

from mdpdsl.learning.agents.data import Setup, Step
from mdpdsl.learning.agents.q_learning import TABULAR_OPTIONS, QLearning
from mdpdsl.learning.selection import any_of, greedy
from mdpdsl.learning.simulator import is_terminal
from mdpdsl.model.arithmetic import Array


class DoubleQ(QLearning):
    options = TABULAR_OPTIONS
    can_replay = can_average = False

    @staticmethod
    def new_memory(setup: Setup) -> Array:
        return np.array([setup.Q.values, setup.Q.values])

    def update(self, step: Step, random: Generator) -> None:
        coin = any_of(0, 2, random)
        Q1, Q2 = self.memory[coin], self.memory[1 - coin]
        target = step.reward
        if not is_terminal(self.first, step.next_state):
            low, high = self.first[step.next_state], self.first[step.next_state + 1]
            target += step.discount * Q2[greedy(Q1, low, high, random)]
        Q1[step.pair] += self.step_size(step, target) * (target - Q1[step.pair])
        self.table.values[step.pair] = (Q1[step.pair] + Q2[step.pair]) / 2
