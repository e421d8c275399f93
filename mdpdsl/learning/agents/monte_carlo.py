"""Monte Carlo control: Sutton & Barto, Reinforcement Learning, 2nd edition, section 5.4.

The return of an episode that is cut short is completed by the estimate of where it stopped.
"""

from numpy.random import Generator

from mdpdsl.learning.agents.base import EXPLORATION, BaseAgent
from mdpdsl.learning.agents.data import Step
from mdpdsl.learning.agents.returns import remember, take_returns, visit_counts


class MonteCarlo(BaseAgent):
    # Old returns are those of old policies, so α falls more slowly than 1/n.
    options = EXPLORATION | {"alpha": "10/(9+n)", "epsilon": "0.5..0"}
    options |= {"first_visit": None, "features": None}
    is_on_policy = keeps_the_episode = True

    def update(self, step: Step, random: Generator) -> None:
        remember(self, step)
        if step.is_last:
            for past in take_returns(self, self.expected_q(step.next_state)):
                if visit_counts(self, past):
                    self.move_towards(past, past.G)
