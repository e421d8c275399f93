"""Greedy action selection: Sutton & Barto, Reinforcement Learning, 2nd edition, section 2.2."""

from numpy.random import Generator

from mdpdsl.learning.bandits.base import BanditAgent
from mdpdsl.learning.selection import greedy


class Greedy(BanditAgent):
    def choose(self, random: Generator) -> int:
        return greedy(self.Q, 0, len(self.Q), random)
