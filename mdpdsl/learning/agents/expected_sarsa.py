"""Expected SARSA: Sutton & Barto, Reinforcement Learning, 2nd edition, section 6.6."""

from typing import Any

from numpy.random import Generator

from mdpdsl.learning.agents.base import BaseAgent
from mdpdsl.learning.agents.data import Step
from mdpdsl.learning.agents.returns import later_ratios, n_step_returns
from mdpdsl.learning.agents.sarsa import SARSA_OPTIONS


class ExpectedSarsa(BaseAgent):
    options = SARSA_OPTIONS
    is_on_policy = can_average = True

    def update(self, step: Step, random: Generator) -> None:
        target = step.reward + step.discount * self.expected_q(step.next_state)
        self.move_towards(step, target)


class NStepExpectedSarsa(ExpectedSarsa):
    """n-step Expected SARSA (section 7.2)."""

    def update(self, step: Step, random: Generator) -> None:
        for past in n_step_returns(self, step, self.expected_q(step.next_state)):
            past.weight = later_ratios(self, past)
            self.move_towards(past, past.G)

    def importance(self, step: Any) -> float:
        return step.weight  # type: ignore[no-any-return]
