"""SARSA(λ): Sutton & Barto, Reinforcement Learning, 2nd edition, sections 12.7 and 12.9."""

from numpy.random import Generator

from mdpdsl.learning.agents.base import TRACES
from mdpdsl.learning.agents.data import Step
from mdpdsl.learning.agents.expected_sarsa import ExpectedSarsa
from mdpdsl.learning.agents.sarsa import Sarsa
from mdpdsl.learning.agents.traces import decay_traces, mark_eligible


class SarsaLambda(Sarsa):
    options = Sarsa.options | TRACES
    keeps_the_episode = True

    def update(self, step: Step, random: Generator) -> None:
        delta = self.error(step, step.reward + step.discount * self.next_q(step, random))
        rho = self.next_ratio(step)
        for past in mark_eligible(self, step):
            past.weight *= rho
            self.move_by_trace(past, delta)
        decay_traces(self, step)


class ExpectedSarsaLambda(ExpectedSarsa):
    options = ExpectedSarsa.options | TRACES
    keeps_the_episode = True

    def update(self, step: Step, random: Generator) -> None:
        rho = self.ratio(step.state, step.pair)
        for past in self.trajectory[: self.window.stop]:
            past.weight *= rho
        delta = self.error(step, step.reward + step.discount * self.expected_q(step.next_state))
        for past in mark_eligible(self, step):
            self.move_by_trace(past, delta)
        decay_traces(self, step)
