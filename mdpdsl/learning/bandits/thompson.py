"""Thompson sampling: Russo and others, A Tutorial on Thompson Sampling (2018), chapters 3 and 4."""

from math import inf, sqrt

from numpy.random import Generator

from mdpdsl.learning.bandits.base import BanditAgent
from mdpdsl.learning.selection import greedy
from mdpdsl.learning.statistics import add_sample


class Thompson(BanditAgent):
    asks_if_binary = True

    def choose(self, random: Generator) -> int:
        """Draw a mean from each arm's posterior, and pull the best."""
        # The variance of all rewards counts as one more pull of each arm.
        variance = self.overall.squares / max(self.overall.pulls - 1, 1)
        for arm in range(len(self.Q)):
            pulls, mean = self.N[arm], self.Q[arm]
            if self.is_binary[arm]:
                ones = int(abs(mean) * pulls + 0.5)
                self.scores[arm] = self.sign * random.beta(1.0 + ones, 1 + pulls - ones)
            elif pulls:
                deviation = sqrt(self.squares[arm] + variance) / pulls
                self.scores[arm] = mean + deviation * random.standard_normal()
            else:
                self.scores[arm] = inf
        return greedy(self.scores, 0, len(self.Q), random)

    def learn(self, arm: int, reward: float) -> None:
        add_sample(self.Q, self.squares, arm, reward, 1 / self.N[arm])
