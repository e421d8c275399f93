"""Off-policy Monte Carlo control: Sutton & Barto, Reinforcement Learning, 2nd edition, 5.7.

The target policy is greedy, and of tied actions it takes the first.
"""

from numpy.random import Generator

from mdpdsl.learning.agents.data import Step
from mdpdsl.learning.agents.importance import ImportanceSampling
from mdpdsl.learning.agents.returns import remember, take_returns
from mdpdsl.learning.selection import first_best


class OffPolicyControl(ImportanceSampling):
    def update(self, step: Step, random: Generator) -> None:
        remember(self, step)
        if not step.is_last:
            return
        W = 1
        for past in take_returns(self, self.max_q(step.next_state))[::-1]:
            past.weight = W
            target = past.G if self.settings.is_weighted else W * past.G
            self.move_towards(past, target)
            low, high = self.first[past.state], self.first[past.state + 1]
            best = first_best(self.read(low, high), low, high)
            W *= self.ratios[past.pair] * (past.pair == best)
