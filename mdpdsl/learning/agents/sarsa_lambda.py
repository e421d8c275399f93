"""SARSA(λ): Sutton & Barto, Reinforcement Learning, 2nd edition, section 12.7."""

from numpy.random import Generator

from mdpdsl.learning.agents.base import TRACES
from mdpdsl.learning.agents.data import Step
from mdpdsl.learning.agents.sarsa import Sarsa
from mdpdsl.learning.agents.traces import decay_traces, mark_eligible


class SarsaLambda(Sarsa):
    options = Sarsa.options | TRACES
    keeps_the_episode = True

    def update(self, step: Step, random: Generator) -> None:
        delta = self.error(step, step.reward + step.discount * self.next_q(step, random))
        for past in mark_eligible(self, step):
            self.move_by_trace(past, delta)
        decay_traces(self, step)
