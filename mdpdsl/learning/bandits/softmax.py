"""Softmax action selection: Sutton & Barto, Reinforcement Learning, 1st edition, section 2.3."""

from math import inf, ulp

from numpy.random import Generator

from mdpdsl.learning.bandits.base import BanditAgent
from mdpdsl.learning.selection import by_probabilities, softmax


class Softmax(BanditAgent):
    default, allowed = 0.2, (" above 0", ulp(0), inf)

    def choose(self, random: Generator) -> int:
        softmax(self.Q, 0, len(self.Q), self.parameter, self.probabilities)
        return by_probabilities(self.probabilities, 0, len(self.Q), random)
