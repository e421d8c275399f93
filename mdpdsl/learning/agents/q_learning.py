"""Q-learning: Sutton & Barto, Reinforcement Learning, 2nd edition, section 6.5.

Q(S, A) ← Q(S, A) + α (R + γ max Q(S′, ·) − Q(S, A))
"""

from typing import ClassVar

from numpy.random import Generator

from mdpdsl.learning.agents.base import ALPHA, EXPLORATION, SEMI_GRADIENT, BaseAgent
from mdpdsl.learning.agents.data import Step
from mdpdsl.learning.agents.returns import n_step_returns, take_returns

TABULAR_OPTIONS = EXPLORATION | {"alpha": ALPHA, "epsilon": "1..0.1", "behaviour": None}


class QLearning(BaseAgent):
    options = TABULAR_OPTIONS | SEMI_GRADIENT
    continuing_options: ClassVar = {"epsilon": 0.1, "exploring_starts": True}
    can_average = True

    def update(self, step: Step, random: Generator) -> None:
        target = step.reward + step.discount * self.max_q(step.next_state)
        self.move_towards(step, target)


class TreeBackup(QLearning):
    """n-step tree backup for the greedy policy (section 7.5)."""

    def update(self, step: Step, random: Generator) -> None:
        # What follows an exploring action says nothing of the greedy policy, so returns stop there.
        if self.value(step.pair) < self.max_q(step.state):
            for past in take_returns(self, self.max_q(step.state)):
                self.move_towards(past, past.G)
        for past in n_step_returns(self, step, self.max_q(step.next_state)):
            self.move_towards(past, past.G)
