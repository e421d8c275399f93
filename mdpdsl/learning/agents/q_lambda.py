"""Watkins's Q(λ): Sutton & Barto, Reinforcement Learning, 2nd edition, section 12.10."""

from numpy.random import Generator

from mdpdsl.learning.agents.base import TRACES, Step
from mdpdsl.learning.agents.q_learning import QLearning
from mdpdsl.learning.agents.traces import clear_traces, decay_traces, mark_eligible


class QLambda(QLearning):
    options = QLearning.options | TRACES
    keeps_the_episode = True

    def update(self, step: Step, random: Generator) -> None:
        # What follows an exploring action says nothing of the greedy policy.
        if self.Q[step.pair] < self.max_q(step.state):
            clear_traces(self)
        delta = step.reward + self.gamma * self.max_q(step.next_state) - self.Q[step.pair]
        for past in mark_eligible(self, step):
            self.Q[past.pair] += self.trace_step_size(past, delta) * delta * past.weight
        decay_traces(self, step)
