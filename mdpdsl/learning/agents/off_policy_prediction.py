"""Off-policy Monte Carlo prediction: Sutton & Barto, Reinforcement Learning, 2nd edition, 5.5."""

from typing import Any, ClassVar

from numpy.random import Generator

from mdpdsl.learning.agents.base import IMPORTANCE, Predictor
from mdpdsl.learning.agents.data import Step
from mdpdsl.learning.agents.returns import (
    importance_step_size,
    remember,
    take_returns,
    visit_counts,
)


class OffPolicyPrediction(Predictor):
    options: ClassVar = IMPORTANCE | {"first_visit": None}
    keeps_the_episode = True

    def update(self, step: Step, random: Generator) -> None:
        remember(self, step)
        if not step.is_last:
            return
        for past in take_returns(self, self.value(step.next_state)):
            if visit_counts(self, self.states[past.state]):
                target = past.G if self.settings.is_weighted else past.weight * past.G
                self.move_towards(past, target)

    def step_size(self, step: Any, target: float) -> float:
        return importance_step_size(self, step)

    def importance(self, step: Any) -> float:
        return step.weight if self.settings.has_features else 1
