"""TD(0) prediction: Sutton & Barto, Reinforcement Learning, 2nd edition, section 6.1."""

from typing import ClassVar

from numpy.random import Generator

from mdpdsl.learning.agents.base import ALPHA, Predictor
from mdpdsl.learning.agents.data import Step
from mdpdsl.learning.agents.returns import n_step_returns


class TD(Predictor):
    options: ClassVar = {"alpha": ALPHA}

    def update(self, step: Step, random: Generator) -> None:
        target = step.reward + step.discount * self.value(step.next_state)
        self.move_towards(step, target)


class NStepTD(TD):
    """n-step TD (section 7.1)."""

    def update(self, step: Step, random: Generator) -> None:
        for past in n_step_returns(self, step, self.value(step.next_state)):
            self.move_towards(past, past.G)
