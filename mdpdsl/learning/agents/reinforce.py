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
from mdpdsl.learning.agents.linear import (
    Linear,
    counter_of,
    estimate,
    refreshed,
    shift,
    weights_of,
    with_own_weights,
)
from mdpdsl.learning.agents.returns import remember, take_returns
from mdpdsl.learning.schedules import rate, read_schedule
from mdpdsl.learning.selection import by_probabilities, softmax
from mdpdsl.model.arithmetic import Array

POLICY_STEP, REPORT_STEP = 0.01, read_schedule("alpha", ALPHA)


class ActorAndCritic(NamedTuple):
    theta: Array
    actor: Linear | None
    counts: Array
    """Of the updates of θ, in each state."""
    V: Array
    critic: Linear | None


class Reinforce(BaseAgent):
    options: ClassVar = {"alpha": None, "beta": None, "baseline": None, "features": None}
    is_softmax, keeps_the_episode, can_replay, has_linear_table = True, True, False, False

    @staticmethod
    def new_memory(setup: Setup) -> ActorAndCritic:
        actor, critic = with_own_weights(setup.of_pairs), with_own_weights(setup.of_states)
        counts = np.zeros(len(setup.V), Counts.dtype())
        return ActorAndCritic(np.zeros_like(setup.Q), actor, counts, setup.V.copy(), critic)

    def preferences(self) -> Array:
        return refreshed(self.memory.theta, self.memory.actor, 0, len(self.table))

    def weights(self) -> Array:
        return weights_of(self.table, self.memory.actor)

    def v(self, state: int) -> float:
        return estimate(self.memory.V, self.memory.critic, state)

    def chances(self, low: int, high: int) -> Array:
        theta = refreshed(self.memory.theta, self.memory.actor, low, high)
        softmax(theta, low, high, 1.0, self.probabilities)
        return self.probabilities

    def act(self, state: int, random: Generator) -> int:
        low, high = self.first[state], self.first[state + 1]
        return by_probabilities(self.chances(low, high), low, high, random)

    def update(self, step: Step, random: Generator) -> None:
        remember(self, step)
        if step.is_last:
            for past in take_returns(self, self.v(step.next_state)):
                self.improve(past, past.G)

    def improve(self, step: Any, target: float) -> None:
        """V(S) ← V(S) + β δ, and θ ← θ + α δ ∇ ln π(A | S)."""
        memory, delta = self.memory, target - self.v(step.state)
        counts = self.states[counter_of(memory.critic, step.state)]
        counts.updates += 1
        beta = rate(self.settings.beta, counts.updates, self.run.progress)
        shift(memory.V, memory.critic, step.state, beta * delta)
        self.move_towards(step, target)

        delta = delta if self.settings.has_baseline else target
        alpha = self.policy_step(memory.counts[counter_of(memory.actor, step.state)], delta)
        low, high = self.first[step.state], self.first[step.state + 1]
        pi = self.chances(low, high)
        for pair in range(low, high):
            shift(
                memory.theta, memory.actor, pair, alpha * delta * ((pair == step.pair) - pi[pair])
            )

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
        self.improve(step, step.reward + step.discount * self.v(step.next_state))
