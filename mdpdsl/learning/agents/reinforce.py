"""Policy gradient: Sutton & Barto, Reinforcement Learning, 2nd edition, sections 13.3 to 13.5.

The policy is a softmax of preferences θ. They and the baseline V are the agent's `memory`, and
either may be linear in features. The book's factor γ^t is left out, so that states far from the
start are learned too. Q is kept only for the report, in a table.
"""

from math import sqrt
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.random import Generator

from mdpdsl.learning.agents.base import ALPHA, BaseAgent
from mdpdsl.learning.agents.data import Counts, Setup, Step
from mdpdsl.learning.agents.linear import Linear, Table
from mdpdsl.learning.agents.returns import remember, take_returns
from mdpdsl.learning.schedules import rate, read_schedule
from mdpdsl.learning.selection import softmax, softmax_choice
from mdpdsl.model.arithmetic import Array

POLICY_STEP, REPORT_STEP = 0.01, read_schedule("alpha", ALPHA)


class ActorAndCritic(NamedTuple):
    theta: Table | Linear
    counts: Array
    """Of the updates of θ, in each state."""
    V: Table | Linear


class Reinforce(BaseAgent):
    options: ClassVar = {"alpha": None, "beta": None, "baseline": None, "features": None}
    is_softmax, keeps_the_episode, can_replay, has_linear_table = True, True, False, False

    @staticmethod
    def new_memory(setup: Setup) -> ActorAndCritic:
        theta = setup.Q if isinstance(setup.Q, Linear) else Table(np.zeros_like(setup.Q.values))
        counts = np.zeros(len(setup.V.values), Counts.dtype())
        return ActorAndCritic(theta.copy(), counts, setup.V.copy())

    def preferences(self) -> Array:
        memory: ActorAndCritic = self.memory
        return memory.theta.read(0, len(self.pairs))

    def weights(self) -> Array:
        memory: ActorAndCritic = self.memory
        return memory.theta.weights()

    def act(self, state: int, random: Generator) -> int:
        low, high = self.first[state], self.first[state + 1]
        theta = self.memory.theta.read(low, high)
        return softmax_choice(theta, low, high, 1.0, self.probabilities, random)

    def update(self, step: Step, random: Generator) -> None:
        remember(self, step)
        if step.is_last:
            for past in take_returns(self, self.memory.V.value(step.next_state)):
                self.improve(past, past.G)

    def improve(self, step: Any, target: float) -> None:
        """V(S) ← V(S) + β δ, and θ ← θ + α δ ∇ ln π(A | S)."""
        theta, theta_counts, V = self.memory
        delta = target - V.value(step.state)
        counts = self.states[V.counter(step.state)]
        counts.updates += 1
        V.move(step.state, rate(self.settings.beta, counts.updates, self.run.progress) * delta)
        self.move_towards(step, target)

        delta = delta if self.settings.has_baseline else target
        alpha = self.policy_step(theta_counts[theta.counter(step.state)], delta)
        low, high, pi = self.first[step.state], self.first[step.state + 1], self.probabilities
        softmax(theta.read(low, high), low, high, 1.0, pi)
        for pair in range(low, high):
            theta.move(pair, alpha * delta * ((pair == step.pair) - pi[pair]))

    def step_size(self, step: Any, target: float) -> float:
        counts = self.counts(step)
        counts.updates += 1
        return rate(REPORT_STEP, counts.updates, self.run.progress)

    def policy_step(self, counts: Counts, delta: float) -> float:
        """By default α is scaled by the usual size of δ, so that the unit of reward drops out."""
        counts.updates += 1
        alpha = self.alpha_after(counts.updates)
        if self.settings.is_alpha_given:
            return alpha
        counts.squared_errors += (delta**2 - counts.squared_errors) * max(1 / counts.updates, 0.001)
        return alpha * POLICY_STEP / sqrt(counts.squared_errors) if counts.squared_errors else 0.0


class ActorCritic(Reinforce):
    """The one-step actor-critic (section 13.5)."""

    options: ClassVar = {"alpha": None, "beta": None, "features": None}
    keeps_the_episode = False

    def update(self, step: Step, random: Generator) -> None:
        self.improve(step, step.reward + step.discount * self.memory.V.value(step.next_state))
