"""ε-greedy action selection: Sutton & Barto, Reinforcement Learning, 2nd edition, section 2.2."""

from numpy.random import Generator

from mdpdsl.learning.bandits.base import BanditAgent
from mdpdsl.learning.selection import epsilon_greedy


class EpsilonGreedy(BanditAgent):
    default, allowed = 0.1, (" from 0 to 1", 0, 1)

    def choose(self, random: Generator) -> int:
        return epsilon_greedy(self.Q, 0, len(self.Q), self.parameter, random)
