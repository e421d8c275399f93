"""Softmax action selection: Sutton & Barto, Reinforcement Learning, 1st edition, section 2.3."""

from math import inf, ulp

from numpy.random import Generator

from mdpdsl.learning.bandits.base import BanditAgent
from mdpdsl.learning.selection import softmax_choice


class Softmax(BanditAgent):
    default, allowed = 0.2, (" above 0", ulp(0), inf)

    def choose(self, random: Generator) -> int:
        return softmax_choice(self.Q, 0, len(self.Q), self.parameter, self.probabilities, random)
