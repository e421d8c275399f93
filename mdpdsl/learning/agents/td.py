"""TD(0) prediction: Sutton & Barto, Reinforcement Learning, 2nd edition, section 6.1."""

from typing import Any

from numpy.random import Generator

from mdpdsl.learning.agents.base import SEMI_GRADIENT, Predictor, ratio_of
from mdpdsl.learning.agents.data import Step
from mdpdsl.learning.agents.returns import n_step_returns


class TD(Predictor):
    options = SEMI_GRADIENT | {"behaviour": None}
    can_average = True

    def update(self, step: Step, random: Generator) -> None:
        target = step.reward + step.discount * self.value(step.next_state)
        self.move_towards(step, target)

    def importance(self, step: Any) -> float:
        return ratio_of(self.ratios, step.pair)


class NStepTD(TD):
    """n-step TD (section 7.1)."""

    def update(self, step: Step, random: Generator) -> None:
        for past in n_step_returns(self, step, self.value(step.next_state)):
            self.move_towards(past, past.G)

    def importance(self, step: Any) -> float:
        return step.weight  # type: ignore[no-any-return]
