"""Optimistic initial values: Sutton & Barto, Reinforcement Learning, 2nd edition, section 2.6."""

from mdpdsl.learning.bandits.greedy import Greedy


class Optimistic(Greedy):
    # A sample average would forget the optimistic start at the first pull.
    default, default_alpha = 5.0, 0.1

    def initial(self) -> float:
        return self.sign * self.parameter
