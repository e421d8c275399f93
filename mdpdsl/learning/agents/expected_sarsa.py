"""Expected SARSA: Sutton & Barto, Reinforcement Learning, 2nd edition, section 6.6."""

from numpy.random import Generator

from mdpdsl.learning.agents.base import EXPLORATION, SEMI_GRADIENT, BaseAgent
from mdpdsl.learning.agents.data import Step
from mdpdsl.learning.agents.returns import n_step_returns


class ExpectedSarsa(BaseAgent):
    options = EXPLORATION | SEMI_GRADIENT | {"epsilon": "10/n^0.5"}
    is_on_policy = can_average = True

    def update(self, step: Step, random: Generator) -> None:
        target = step.reward + step.discount * self.expected_q(step.next_state)
        self.move_towards(step, target)


class NStepExpectedSarsa(ExpectedSarsa):
    """n-step Expected SARSA (section 7.2)."""

    def update(self, step: Step, random: Generator) -> None:
        for past in n_step_returns(self, step, self.expected_q(step.next_state)):
            self.move_towards(past, past.G)
