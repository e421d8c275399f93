"""What the built-in agents share: their tables, how they explore, and their step size.

An agent is a named tuple of arrays with methods, so that Numba can compile it. States and
state-action pairs are numbers. The pairs of state s are `first[s]:first[s + 1]`.
"""

from math import inf, sqrt
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.random import Generator

from mdpdsl.learning.compiling import record_type
from mdpdsl.learning.schedules import Schedule, rate
from mdpdsl.learning.selection import by_probabilities, epsilon_greedy, maximum, softmax
from mdpdsl.learning.simulator import Categorical, is_terminal, sample
from mdpdsl.model.arithmetic import Array

ALPHA = "1/n^0.5*(1..0)"
"""The default step size. In a continuing task it is multiplied by 1/√(1 − γ)."""
EXPLORATION: dict[str, Any] = {
    "epsilon": None,
    "temperature": None,
    "bonus": None,
    "exploring_starts": None,
}
COUNTS = record_type("visits updates last_episode", "squared_errors standard_error")
PAST_STEP = record_type("time state pair", "reward G")
CLOCK = record_type("episode oldest end next_pair", "progress")


class Step(NamedTuple):
    time: int
    state: int
    pair: int
    reward: float
    """It includes the discounted value of a terminal state that the step reaches."""
    next_state: int
    is_last: bool
    """Whether the episode ends here, or is cut short here."""


class Hyperparameters(NamedTuple):
    alpha: Schedule
    is_alpha_given: bool
    epsilon: Schedule
    temperature: float
    bonus: float
    is_bonus_in_deviations: bool
    initial: float
    n: int
    planning: int
    first_visit: bool


class AgentData(NamedTuple):
    first: Array
    gamma: float
    settings: Hyperparameters
    Q: Array
    V: Array
    pairs: Array
    states: Array
    """These two hold the `COUNTS` of each pair and each state."""
    scores: Array
    probabilities: Array
    """These two are working space for choosing an action."""
    trajectory: Array
    clock: Any
    policy: Any
    """In prediction, the `Categorical` from which the pairs are drawn."""
    memory: Any
    """Whatever else an algorithm keeps, as made by its `new_memory`."""


class TabularAgent(AgentData):
    """An agent that learns Q. A subclass gives `update`."""

    options: ClassVar[dict[str, Any]] = {}
    """The arguments of `learn` that it takes besides `initial`, with their defaults or None."""
    continuing_options: ClassVar[dict[str, Any]] = {}
    """The defaults that differ in a discounted task that has no terminal state."""
    is_on_policy: ClassVar[bool] = False
    waits_for_the_return: ClassVar[bool] = False
    can_replay: ClassVar[bool] = True

    @classmethod
    def create(
        cls, first: Array, gamma: float, settings: Hyperparameters, policy: Categorical | None
    ) -> Self:
        pairs, states = int(first[-1]), len(first) - 1
        return cls(
            first,
            gamma,
            settings,
            Q=np.full(pairs, settings.initial),
            V=np.where(first[1:] > first[:-1], settings.initial, 0.0),
            pairs=np.zeros(pairs, COUNTS),
            states=np.zeros(states, COUNTS),
            scores=np.empty(pairs),
            probabilities=np.empty(pairs),
            trajectory=np.empty(settings.n, PAST_STEP),
            clock=np.array([(1, 0, 0, -1, 0.0)], CLOCK)[0],
            policy=policy,
            memory=cls.new_memory(pairs),
        )

    @staticmethod
    def new_memory(pairs: int) -> Any:
        return None

    def act(self, state: int, random: Generator) -> int:
        """The pair to take in this state."""
        return self.explore(state, random)

    def update(self, step: Step, random: Generator) -> None:
        """Learn from one step."""
        raise NotImplementedError

    def observe(self, step: Step, random: Generator) -> None:
        """Count the step, and learn from it."""
        self.pairs[step.pair].visits += 1
        self.states[step.state].visits += 1
        self.update(step, random)
        if step.is_last:
            self.clock.episode += 1

    def estimates(self) -> Array:
        """What is compared with the exact answer."""
        return self.Q

    def preferences(self) -> Array:
        """What the greedy policy is read from."""
        return self.Q

    def max_q(self, state: int) -> float:
        if is_terminal(self.first, state):
            return 0.0
        return maximum(self.Q, self.first[state], self.first[state + 1])

    def step_size(self, step: Step, target: float) -> float:
        """Count an update of the step's estimate towards the target, and give its α."""
        counts = self.pairs[step.pair]
        counts.updates += 1
        if self.settings.is_bonus_in_deviations:
            counts.squared_errors += (target - self.Q[step.pair]) ** 2
            counts.standard_error = sqrt(counts.squared_errors) / counts.updates
        return rate(self.settings.alpha, counts.updates, self.clock.progress)

    def epsilon(self, state: int) -> float:
        return rate(self.settings.epsilon, self.states[state].visits + 1, self.clock.progress)

    def q_with_bonus(self, low: int, high: int) -> Array:
        if not self.settings.bonus:
            return self.Q
        for pair in range(low, high):
            visits, error = self.pairs[pair].visits, self.pairs[pair].standard_error
            width = error if self.settings.is_bonus_in_deviations else 1 / sqrt(max(visits, 1))
            self.scores[pair] = self.Q[pair] + self.settings.bonus * width if visits else inf
        return self.scores

    def explore(self, state: int, random: Generator) -> int:
        """An ε-greedy choice, or with a temperature a softmax choice."""
        low, high = self.first[state], self.first[state + 1]
        scores = self.q_with_bonus(low, high)
        if self.settings.temperature:
            softmax(scores, low, high, self.settings.temperature, self.probabilities)
            return by_probabilities(self.probabilities, low, high, random)
        return epsilon_greedy(scores, low, high, self.epsilon(state), random)

    def expected_q(self, state: int) -> float:
        """The mean of Q over what `explore` would choose."""
        if is_terminal(self.first, state):
            return 0.0
        low, high, pi = self.first[state], self.first[state + 1], self.probabilities
        softmax(self.q_with_bonus(low, high), low, high, self.settings.temperature, pi)
        epsilon, mean = self.epsilon(state), 0.0
        for pair in range(low, high):
            mean += ((1 - epsilon) * pi[pair] + epsilon / (high - low)) * self.Q[pair]
        return mean


class Predictor(TabularAgent):
    """An agent that follows a given policy, and learns its V."""

    def act(self, state: int, random: Generator) -> int:
        return sample(self.policy, state, random)

    def estimates(self) -> Array:
        return self.V

    def step_size(self, step: Step, target: float) -> float:
        self.states[step.state].updates += 1
        return rate(self.settings.alpha, self.states[step.state].updates, self.clock.progress)
