"""The gradient bandit: Sutton & Barto, Reinforcement Learning, 2nd edition, section 2.8."""

from math import inf, ulp

from numpy.random import Generator

from mdpdsl.learning.bandits.base import BanditAgent
from mdpdsl.learning.selection import by_probabilities, softmax


class Gradient(BanditAgent):
    default, allowed = 0.1, (" above 0", ulp(0), inf)

    def choose(self, random: Generator) -> int:
        softmax(self.scores, 0, len(self.scores), 1.0, self.probabilities)
        return by_probabilities(self.probabilities, 0, len(self.scores), random)

    def learn(self, arm: int, reward: float) -> None:
        H, pi, alpha, baseline = (
            self.scores,
            self.probabilities,
            self.parameter,
            self.overall.average,
        )
        for other in range(len(H)):
            H[other] += alpha * (reward - baseline) * ((other == arm) - pi[other])
