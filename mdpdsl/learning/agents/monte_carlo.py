"""Monte Carlo methods: Sutton & Barto, Reinforcement Learning, 2nd edition, chapter 5.

The return of an episode that is cut short is completed by the estimate of where it stopped.
"""

from typing import Any, ClassVar

from numpy.random import Generator

from mdpdsl.learning.agents.base import EXPLORATION, Predictor, Step, TabularAgent
from mdpdsl.learning.agents.returns import remember, take_returns
from mdpdsl.learning.compiling import jitable


class MonteCarloPrediction(Predictor):
    """Section 5.1."""

    options: ClassVar = {"alpha": "1/n", "first_visit": None}
    waits_for_the_return = True

    def update(self, step: Step, random: Generator) -> None:
        remember(self, step)
        if step.is_last:
            for past in take_returns(self, self.V[step.next_state]):
                if visit_counts(self, self.states[past.state]):
                    alpha = self.step_size(past, past.G)
                    self.V[past.state] += alpha * (past.G - self.V[past.state])


class MonteCarlo(TabularAgent):
    """On-policy control (section 5.4). Old returns are of old policies, so α falls slowly."""

    options = EXPLORATION | {"alpha": "10/(9+n)", "epsilon": "0.5..0", "first_visit": None}
    is_on_policy = waits_for_the_return = True

    def update(self, step: Step, random: Generator) -> None:
        remember(self, step)
        if step.is_last:
            for past in take_returns(self, self.expected_q(step.next_state)):
                if visit_counts(self, self.pairs[past.pair]):
                    alpha = self.step_size(past, past.G)
                    self.Q[past.pair] += alpha * (past.G - self.Q[past.pair])


@jitable
def visit_counts(agent: TabularAgent, counts: Any) -> bool:
    """Every visit counts, or with `first_visit` only the first of each episode."""
    is_first, counts.last_episode = counts.last_episode != agent.clock.episode, agent.clock.episode
    return is_first or not agent.settings.first_visit
