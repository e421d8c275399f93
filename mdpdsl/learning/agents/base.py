"""What the built-in agents share: their estimates, how they explore, and their step size.

Every estimate is read through `read` or `value`, and changed through `move`. Those work on a table
and on weights alike, so each update serves both. Constants are written 0 and 1, not 0.0 and 1.0,
so that the same code can work in fractions.
"""

from math import inf, sqrt
from typing import Any, ClassVar, Self

import numpy as np
from numpy.random import Generator

from mdpdsl.learning.agents.data import AgentData, Counts, PastStep, Run, Setup, Step, Window
from mdpdsl.learning.agents.gain import Gain, correct_gain
from mdpdsl.learning.agents.linear import Table
from mdpdsl.learning.compiling import jitable
from mdpdsl.learning.schedules import rate
from mdpdsl.learning.selection import epsilon_greedy, maximum, softmax_choice, softmax_weights
from mdpdsl.learning.simulator import Categorical, is_terminal, sample
from mdpdsl.model.arithmetic import Array

ALPHA = "1/n^0.5*(1..0)"
"""The default step size. In a continuing task it is multiplied by 1/√(1 − γ)."""
EXPLORATION: dict[str, Any] = dict.fromkeys(["epsilon", "temperature", "bonus", "exploring_starts"])
SEMI_GRADIENT: dict[str, Any] = {"alpha": ALPHA, "features": None, "beta": None}
TRACES: dict[str, Any] = {"lambda": None, "traces": "accumulating"}


class BaseAgent(AgentData):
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
    can_average: ClassVar[bool] = False
    """Whether it has a differential form (section 10.3), for the long-run average."""
    has_linear_table: ClassVar[bool] = True
    """Whether features are for its `table`, and not for its own use."""

    @classmethod
    def create(cls, setup: Setup) -> Self:
        Q, V, initial = setup.Q.values, setup.V.values, setup.V if cls.predicts else setup.Q
        pairs, states = (np.zeros(len(each), Counts.dtype(Q.dtype)) for each in (Q, V))
        pairs["total_weight"] = states["total_weight"] = 0 * setup.gamma
        run = Run.zeros(Q.dtype)
        run.episode = 1
        return cls(
            setup.first,
            setup.gamma,
            setup.settings,
            table=initial.copy() if cls.has_linear_table else Table(Q.copy()),
            pairs=pairs,
            states=states,
            entries=states if cls.predicts else pairs,
            scores=np.empty_like(Q),
            probabilities=np.empty_like(Q),
            trajectory=np.empty(setup.settings.n, PastStep.dtype(Q.dtype)),
            window=Window.zeros(),
            run=run,
            gain=Gain.zeros() if setup.settings.is_average else None,
            policy=setup.policy,
            ratios=setup.ratios,
            memory=cls.new_memory(setup),
        )

    @staticmethod
    def new_memory(setup: Setup) -> Any:
        """An array, or a tuple of arrays."""
        return None

    def read(self, low: int, high: int) -> Array:
        """An array in which at least the estimates `low:high` are up to date."""
        return self.table.read(low, high)

    def value(self, entry: int) -> float:
        """Q of a pair, or in prediction V of a state."""
        return self.table.value(entry)

    def move(self, entry: int, change: float) -> None:
        self.table.move(entry, change)

    def weights(self) -> Array:
        return self.table.weights()

    def importance(self, step: Any) -> float:
        """ρ, by which an update off policy is weighted."""
        return 1

    def error(self, step: Any, target: float) -> float:
        """δ, for a `Step` or a `PastStep`. Under `average`, it corrects the gain too."""
        delta = target - self.value(self.entry(step))
        correct_gain(
            self.gain, self.settings.beta, self.run.progress, self.importance(step) * delta
        )
        return delta

    def move_towards(self, step: Any, target: float) -> None:
        """Q(S, A) ← Q(S, A) + α ρ (target − Q(S, A))."""
        alpha = self.step_size(step, target) * self.importance(step)
        alpha = min(alpha, self.settings.largest_step)
        self.move(self.entry(step), alpha * self.error(step, target))

    def move_by_trace(self, past: PastStep, delta: float) -> None:
        """Q(S, A) ← Q(S, A) + α δ z(S, A). Only an estimate's own visits make its α fall."""
        alpha = self.alpha_after(self.counts(past).updates) * past.weight
        self.move(self.entry(past), min(alpha, self.settings.largest_step) * delta)

    def act(self, state: int, random: Generator) -> int:
        """The pair to take in this state."""
        return self.behave(state, random)

    def behave(self, state: int, random: Generator) -> int:
        """A draw from the behaviour, if one is given, or else from its own policy."""
        return _follow_or_explore(self, self.policy, state, random)

    def update(self, step: Step, random: Generator) -> None:
        """Learn from one step."""
        raise NotImplementedError

    def observe(self, step: Step, random: Generator) -> None:
        """Count the step, and learn from it."""
        self.pairs[step.pair].visits += 1
        self.states[step.state].visits += 1
        self.update(step, random)
        if step.is_last:
            self.run.episode += 1

    def estimates(self) -> Array:
        """What is compared with the exact answer."""
        return self.read(0, len(self.entries))

    def preferences(self) -> Array:
        """What the learned policy is read from."""
        return self.estimates()

    def entry(self, step: Step | PastStep) -> int:
        """Which of the estimates a step is about."""
        return step.pair

    def counts(self, step: Step | PastStep) -> Counts:
        return self.entries[self.table.counter(self.entry(step))]  # type: ignore[no-any-return]

    def max_q(self, state: int) -> float:
        if is_terminal(self.first, state):
            return 0
        low, high = self.first[state], self.first[state + 1]
        return maximum(self.read(low, high), low, high)

    def alpha_after(self, updates: int) -> float:
        return rate(self.settings.alpha, updates, self.run.progress)

    def step_size(self, step: Any, target: float) -> float:
        """Count an update of the step's estimate towards the target, and give its α."""
        counts = self.counts(step)
        counts.updates += 1
        if self.settings.is_bonus_in_deviations:
            counts.squared_errors += (target - self.value(step.pair)) ** 2
            counts.standard_error = sqrt(counts.squared_errors) / counts.updates
        return self.alpha_after(counts.updates)

    def epsilon(self, state: int) -> float:
        return rate(self.settings.epsilon, self.states[state].visits + 1, self.run.progress)

    def q_with_bonus(self, low: int, high: int) -> Array:
        Q = self.read(low, high)
        if not self.settings.bonus:
            return Q
        for pair in range(low, high):
            visits, error = self.pairs[pair].visits, self.pairs[pair].standard_error
            width = error if self.settings.is_bonus_in_deviations else 1 / sqrt(max(visits, 1))
            self.scores[pair] = Q[pair] + self.settings.bonus * width if visits else inf
        return self.scores

    def explore(self, state: int, random: Generator) -> int:
        """An ε-greedy choice, or with a temperature a softmax choice."""
        low, high = self.first[state], self.first[state + 1]
        scores = self.q_with_bonus(low, high)
        temperature = self.settings.temperature
        if temperature:
            return softmax_choice(scores, low, high, temperature, self.probabilities, random)
        return epsilon_greedy(scores, low, high, self.epsilon(state), random)

    def chances(self, state: int) -> Array:
        """An array with π(a | s) for the state's pairs: the chances that `explore` gives them."""
        low, high, pi = self.first[state], self.first[state + 1], self.probabilities
        total = softmax_weights(
            self.q_with_bonus(low, high), low, high, self.settings.temperature, pi
        )
        epsilon = self.epsilon(state)
        for pair in range(low, high):
            pi[pair] = (1 - epsilon) * pi[pair] / total + epsilon / (high - low)
        return pi

    def expected_q(self, state: int) -> float:
        if is_terminal(self.first, state):
            return 0
        pi, mean = self.chances(state), 0
        for pair in range(self.first[state], self.first[state + 1]):
            mean += pi[pair] * self.value(pair)
        return mean

    def ratio(self, state: int, pair: int) -> float:
        """ρ = π(a | s) / b(a | s), where π is the agent's own policy."""
        return _own_ratio(self, self.ratios, state, pair)


class Predictor(BaseAgent):
    """An agent that follows a given policy, and learns its V."""

    predicts = True

    def act(self, state: int, random: Generator) -> int:
        return sample(self.policy, state, random)

    def entry(self, step: Step | PastStep) -> int:
        return step.state


@jitable
def _follow_or_explore(
    agent: BaseAgent, behaviour: Categorical | None, state: int, random: Generator
) -> int:
    if behaviour is None:
        return agent.explore(state, random)
    return sample(behaviour, state, random)


@jitable
def ratio_of(ratios: Array | None, pair: int) -> float:
    if ratios is None:
        return 1
    return ratios[pair]  # type: ignore[no-any-return]


@jitable
def _own_ratio(agent: BaseAgent, ratios: Array | None, state: int, pair: int) -> float:
    if ratios is None:
        return 1
    return agent.chances(state)[pair] * ratios[pair]  # type: ignore[no-any-return]
