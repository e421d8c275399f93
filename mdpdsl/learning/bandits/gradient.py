"""The gradient bandit: Sutton & Barto, Reinforcement Learning, 2nd edition, section 2.8."""

from math import inf, ulp

from numpy.random import Generator

from mdpdsl.learning.bandits.base import BanditAgent
from mdpdsl.learning.selection import softmax_choice


class Gradient(BanditAgent):
    default, allowed = 0.1, (" above 0", ulp(0), inf)

    def choose(self, random: Generator) -> int:
        return softmax_choice(self.scores, 0, len(self.scores), 1.0, self.probabilities, random)

    def learn(self, arm: int, reward: float) -> None:
        H, pi, baseline = self.scores, self.probabilities, self.overall.average
        for other in range(len(H)):
            H[other] += self.parameter * (reward - baseline) * ((other == arm) - pi[other])
