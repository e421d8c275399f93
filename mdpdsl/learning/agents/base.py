"""What the built-in agents share: their tables, how they explore, and their step size.

An agent is a named tuple of arrays with methods, so that Numba can compile it. States and
state-action pairs are numbers. The pairs of state s are `first[s]:first[s + 1]`.
Constants are written 0 and 1, not 0.0 and 1.0, so that the same code can work in fractions.
"""

from math import inf, sqrt
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.random import Generator

from mdpdsl.learning.compiling import record_type
from mdpdsl.learning.schedules import Schedule, rate
from mdpdsl.learning.selection import (
    by_probabilities,
    epsilon_greedy,
    maximum,
    softmax,
    softmax_weights,
)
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
TRACES: dict[str, Any] = {"lambda": None, "traces": "accumulating"}
IMPORTANCE: dict[str, Any] = {"behaviour": None, "importance": "weighted"}
COUNTS = "visits updates last_episode", "squared_errors standard_error total_weight"
PAST_STEP = "time state pair", "reward G weight"
CLOCK = "episode oldest end next_pair", "progress"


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
    n: int
    planning: int
    first_visit: bool
    lambda_: float
    traces_replace: bool
    negligible_trace: float
    is_weighted: bool


class Setup(NamedTuple):
    """What an agent is made from. Its numbers are doubles, or in an exact replay fractions."""

    first: Array
    gamma: float
    settings: Hyperparameters
    Q: Array
    V: Array
    """These two are the initial estimates."""
    policy: Categorical | None
    ratios: Array | None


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
    """The `Categorical` from which the pairs are drawn, where the agent does not choose them."""
    ratios: Any
    """Off policy, π(a | s) / b(a | s) for each pair. In control π is taken to be 1."""
    memory: Any
    """Whatever else an algorithm keeps, as made by its `new_memory`."""


class TabularAgent(AgentData):
    """An agent that learns Q. A subclass gives `update`."""

    options: ClassVar[dict[str, Any]] = {}
    """The arguments of `learn` that it takes besides `initial`, with their defaults or None."""
    continuing_options: ClassVar[dict[str, Any]] = {}
    """The defaults that differ in a discounted task that has no terminal state."""
    predicts: ClassVar[bool] = False
    is_on_policy: ClassVar[bool] = False
    is_softmax: ClassVar[bool] = False
    """Whether the policy that it learns is a softmax of its `preferences`, and not greedy."""
    keeps_the_episode: ClassVar[bool] = False
    """Whether `trajectory` needs room for a whole episode, and not just for n steps."""
    can_replay: ClassVar[bool] = True

    @classmethod
    def create(cls, setup: Setup) -> Self:
        Q, V, real = setup.Q.copy(), setup.V.copy(), setup.Q.dtype
        pairs, states = (np.zeros(len(each), record_type(*COUNTS, real)) for each in (Q, V))
        pairs["total_weight"] = states["total_weight"] = 0 * setup.gamma
        return cls(
            setup.first,
            setup.gamma,
            setup.settings,
            Q,
            V,
            pairs,
            states,
            scores=np.empty_like(Q),
            probabilities=np.empty_like(Q),
            trajectory=np.empty(setup.settings.n, record_type(*PAST_STEP, real)),
            clock=np.array([(1, 0, 0, -1, 0)], record_type(*CLOCK, real))[0],
            policy=setup.policy,
            ratios=setup.ratios,
            memory=cls.new_memory(Q),
        )

    @staticmethod
    def new_memory(Q: Array) -> Any:
        """An array, or a tuple of arrays, made when Q holds the initial estimates."""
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
        """What the learned policy is read from."""
        return self.Q

    def entry(self, step: Step) -> int:
        """Which of the `estimates` a step is about."""
        return step.pair

    def counts(self, step: Step) -> Any:
        return self.pairs[step.pair]

    def max_q(self, state: int) -> float:
        if is_terminal(self.first, state):
            return 0
        return maximum(self.Q, self.first[state], self.first[state + 1])

    def step_size(self, step: Step, target: float) -> float:
        """Count an update of the step's estimate towards the target, and give its α."""
        counts = self.pairs[step.pair]
        counts.updates += 1
        if self.settings.is_bonus_in_deviations:
            counts.squared_errors += (target - self.Q[step.pair]) ** 2
            counts.standard_error = sqrt(counts.squared_errors) / counts.updates
        return rate(self.settings.alpha, counts.updates, self.clock.progress)

    def trace_step_size(self, past: Step, delta: float) -> float:
        """The α of an estimate that has a trace. Only its own visits make it fall."""
        return rate(self.settings.alpha, self.counts(past).updates, self.clock.progress)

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
            return 0
        low, high, weights = self.first[state], self.first[state + 1], self.probabilities
        scores = self.q_with_bonus(low, high)
        total = softmax_weights(scores, low, high, self.settings.temperature, weights)
        epsilon, mean = self.epsilon(state), 0
        for pair in range(low, high):
            mean += ((1 - epsilon) * weights[pair] / total + epsilon / (high - low)) * self.Q[pair]
        return mean


class Predictor(TabularAgent):
    """An agent that follows a given policy, and learns its V."""

    predicts = True

    def act(self, state: int, random: Generator) -> int:
        return sample(self.policy, state, random)

    def estimates(self) -> Array:
        return self.V

    def entry(self, step: Step) -> int:
        return step.state

    def counts(self, step: Step) -> Any:
        return self.states[step.state]

    def step_size(self, step: Step, target: float) -> float:
        self.states[step.state].updates += 1
        return rate(self.settings.alpha, self.states[step.state].updates, self.clock.progress)
