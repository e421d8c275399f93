"""Q-learning: Sutton & Barto, Reinforcement Learning, 2nd edition, section 6.5."""

from numpy.random import Generator

from mdpdsl.learning.agents.base import ALPHA, EXPLORATION, Step, TabularAgent
from mdpdsl.learning.agents.returns import n_step_returns, take_returns


class QLearning(TabularAgent):
    options = EXPLORATION | {"alpha": ALPHA, "epsilon": "1..0.1"}
    continuing_options = options | {"epsilon": 0.1, "exploring_starts": True}

    def update(self, step: Step, random: Generator) -> None:
        target = step.reward + self.gamma * self.max_q(step.next_state)
        self.Q[step.pair] += self.step_size(step, target) * (target - self.Q[step.pair])


class TreeBackup(QLearning):
    """n-step tree backup for the greedy policy (section 7.5)."""

    def update(self, step: Step, random: Generator) -> None:
        # What follows an exploring action says nothing of the greedy policy, so returns stop there.
        if self.Q[step.pair] < self.max_q(step.state):
            for past in take_returns(self, self.max_q(step.state)):
                self.Q[past.pair] += self.step_size(past, past.G) * (past.G - self.Q[past.pair])
        for past in n_step_returns(self, step, self.max_q(step.next_state)):
            self.Q[past.pair] += self.step_size(past, past.G) * (past.G - self.Q[past.pair])
