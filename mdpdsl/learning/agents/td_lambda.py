"""TD(λ): Sutton & Barto, Reinforcement Learning, 2nd edition, section 12.2."""

from numpy.random import Generator

from mdpdsl.learning.agents.base import TRACES
from mdpdsl.learning.agents.data import Step
from mdpdsl.learning.agents.td import TD
from mdpdsl.learning.agents.traces import decay_traces, mark_eligible


class TDLambda(TD):
    options = TD.options | TRACES
    keeps_the_episode = True

    def update(self, step: Step, random: Generator) -> None:
        delta = self.error(step, step.reward + step.discount * self.value(step.next_state))
        for past in mark_eligible(self, step):
            past.weight *= self.importance(step)
            self.move_by_trace(past, delta)
        decay_traces(self, step)
