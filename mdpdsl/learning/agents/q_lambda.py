"""Watkins's Q(λ): Sutton & Barto, Reinforcement Learning, 2nd edition, section 12.10."""

from numpy.random import Generator

from mdpdsl.learning.agents.base import TRACES
from mdpdsl.learning.agents.data import Step
from mdpdsl.learning.agents.q_learning import QLearning
from mdpdsl.learning.agents.traces import clear_traces, decay_traces, mark_eligible


class QLambda(QLearning):
    options = QLearning.options | TRACES
    keeps_the_episode = True

    def update(self, step: Step, random: Generator) -> None:
        # What follows an exploring action says nothing of the greedy policy.
        if self.value(step.pair) < self.max_q(step.state):
            clear_traces(self)
        delta = self.error(step, step.reward + step.discount * self.max_q(step.next_state))
        for past in mark_eligible(self, step):
            self.move_by_trace(past, delta)
        decay_traces(self, step)
