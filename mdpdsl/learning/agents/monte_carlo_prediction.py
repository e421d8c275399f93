"""Monte Carlo prediction: Sutton & Barto, Reinforcement Learning, 2nd edition, section 5.1.

The return of an episode that is cut short is completed by the estimate of where it stopped.
"""

from typing import ClassVar

from numpy.random import Generator

from mdpdsl.learning.agents.base import Predictor
from mdpdsl.learning.agents.data import Step
from mdpdsl.learning.agents.returns import remember, take_returns, visit_counts


class MonteCarloPrediction(Predictor):
    options: ClassVar = {"alpha": "1/n", "first_visit": None, "features": None}
    keeps_the_episode = True

    def update(self, step: Step, random: Generator) -> None:
        remember(self, step)
        if step.is_last:
            for past in take_returns(self, self.value(step.next_state)):
                if visit_counts(self, past):
                    self.move_towards(past, past.G)
