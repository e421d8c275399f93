"""Off-policy Monte Carlo prediction: Sutton & Barto, Reinforcement Learning, 2nd edition, 5.5."""

from typing import ClassVar

from numpy.random import Generator

from mdpdsl.learning.agents.base import Predictor
from mdpdsl.learning.agents.data import Step
from mdpdsl.learning.agents.importance import ImportanceSampling
from mdpdsl.learning.agents.returns import remember, take_returns, visit_counts


class OffPolicyPrediction(ImportanceSampling, Predictor):  # type: ignore[misc]
    options: ClassVar = ImportanceSampling.options | {"first_visit": None}

    def update(self, step: Step, random: Generator) -> None:
        remember(self, step)
        if not step.is_last:
            return
        for past in take_returns(self, self.value(step.next_state)):
            if visit_counts(self, past):
                target = past.G if self.settings.is_weighted else past.weight * past.G
                self.move_towards(past, target)
