"""Upper confidence bounds: Sutton & Barto, Reinforcement Learning, 2nd edition, section 2.7."""

from math import inf, log, sqrt

from numpy.random import Generator

from mdpdsl.learning.bandits.base import BanditAgent
from mdpdsl.learning.selection import greedy


class UCB(BanditAgent):
    default, allowed = 2.0, (" from 0 up", 0, inf)

    def choose(self, random: Generator) -> int:
        c, log_t, Q, N = self.parameter, log(self.overall.pulls + 1), self.Q, self.N
        for arm in range(len(Q)):
            self.scores[arm] = Q[arm] + c * sqrt(log_t / N[arm]) if N[arm] else inf
        return greedy(self.scores, 0, len(Q), random)
