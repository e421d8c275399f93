"""What `simulate`, `learn` and `bandit` return. Where a model has costs, so do its results."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mdpdsl.arithmetic import Array
from mdpdsl.learning.practice import Budget
from mdpdsl.learning.settings import Learner
from mdpdsl.learning.tallies import Band
from mdpdsl.model import Model
from mdpdsl.policy import Policy
from mdpdsl.results import Solution
from mdpdsl.showing import Showable


class Episode(NamedTuple):
    """States and returns G_t for t = 0..T, and the choices and rewards that lie between them."""

    states: Array
    choices: Array
    rewards: Array
    returns: Array


@dataclass(frozen=True, eq=False, repr=False)
class Simulation(Showable):
    """Episodes under a policy. Under `average` a return is the mean reward of `max_steps` steps."""

    view = "simulation"

    model: Model
    policy_name: str | None
    seed: int
    episodes: int
    max_steps: int
    cut_short: int
    mean_return: Band
    mean_length: float
    exact: float | None
    """The policy's value from the start, unless that is out of reach."""
    episode: Episode | None
    """The episode, where only one was asked for."""
    notes: Sequence[str]

    def __repr__(self) -> str:
        return self.render()


@dataclass(frozen=True, eq=False, repr=False)
class Estimates(Showable):
    """What a learner holds: Q for each choice, or where it predicts, V for each state.

    Under a horizon there is one such table for each step, joined, first decision first.
    """

    model: Model
    learner: Learner
    estimates: Array
    policy: Policy | None
    """The greedy policy, or the one whose values were predicted."""

    @property
    def values(self) -> Array:
        model = self.model
        if self.learner.predicts or self.policy is None:
            learned = self.estimates[: len(model.states)]
        else:
            learned = self.policy.rows.expect(self.estimates)
        return np.where(model.is_terminal, model.terminal_values, learned)

    def value(self, state: object) -> float:
        return float(self.values[self.model.states.index(state)])

    def actions(self, state: object) -> list[str]:
        index = self.model.states.index(state)
        return [] if self.policy is None else list(self.policy.at(index))

    def q(self, state: object, action: object = None) -> Any:
        """Q(state, action), or without an action a dict of them all."""
        model, index = self.model, self.model.states.index(state)
        if self.learner.predicts:
            raise model.error(f"{self.learner.algorithm} with a policy learns V, and not Q")
        if action is not None:
            return self.estimates.item(model.choice(index, action))
        return {model.action(c): self.estimates.item(c) for c in model.choices(index)}

    def __repr__(self) -> str:
        return self.render()


class Comparison(NamedTuple):
    """What was learned, against the exact answer, over all that an episode can reach."""

    solution: Solution
    exact: Array
    """In the order of the estimates."""
    max_error: float
    policy_loss: float | None
    """How much worse the greedy policy is from the start. None if it cannot be evaluated."""
    run_losses: Sequence[float]
    """The same for each of the first few runs, on its own."""
    largest_errors: Band
    rms_errors: Band
    """These two are of a single run, at each of the `marks`."""


@dataclass(frozen=True, eq=False, repr=False)
class Learning(Estimates):
    """The estimates are means over the runs, and the policy is greedy for those means."""

    view = "learning"

    policy_name: str | None
    seed: int
    runs: int
    budget: Budget
    steps: float
    episodes: float
    cut_short: float
    """These three are means over the runs."""
    margins: Array
    """Of the estimates' 95% confidence intervals."""
    visits: Array
    is_reachable: Array
    returns: Band
    """Of each episode, for as many as every run finished and kept."""
    marks: Array
    """After how many steps, or episodes, each run was measured."""
    recent_returns: Band
    """Of the episodes that ended between one mark and the next; NaN where a run had none."""
    late_return: Band
    """Of the episodes in the last fifth of a run."""
    comparison: Comparison | None
    notes: Sequence[str]

    @property
    def episode_returns(self) -> Array:
        return np.asarray(self.returns.mean)

    @property
    def max_error(self) -> float | None:
        return self.comparison.max_error if self.comparison else None

    @property
    def max_q_error(self) -> float | None:
        return None if self.learner.predicts else self.max_error

    @property
    def policy_loss(self) -> float | None:
        return self.comparison.policy_loss if self.comparison else None

    @property
    def never_tried(self) -> Array:
        """The positions of the estimates that can be reached, but that no run came to."""
        return np.flatnonzero(self.is_reachable & (self.visits == 0))


@dataclass(frozen=True, eq=False, repr=False)
class Replay(Estimates):
    """The estimates after some given steps, and each update on the way."""

    view = "replay"

    updates: Array
    """Records of `step` in `rows`, `entry` in the estimates, `old`, `target`, `alpha`, `new`."""
    rows: Sequence[tuple[int, int, float, int]]
    """State, choice, reward and next state."""


class Performance(NamedTuple):
    """How one strategy did at each step, over the runs."""

    name: str
    reward: Band
    optimal: Band
    """The share of the runs that pulled a best arm."""
    regret: Band
    """Cumulative, from the arms' means."""
    mean_reward: Band
    """Over all steps."""
    pulls: Array
    """Of each arm, in a run."""


@dataclass(frozen=True, eq=False, repr=False)
class Contest(Showable):
    """Strategies on the same bandit. `contest["ucb:2"]` is one's performance."""

    view = "bandit"

    model: Model
    seed: int
    runs: int
    steps: int
    alpha: float | None
    arms: Sequence[str]
    """Where the arms differ from run to run, these are ranks, from the best arm down."""
    means: Array
    strategies: Mapping[str, Performance]

    def __getitem__(self, strategy: str) -> Performance:
        return self.strategies[strategy]

    def __repr__(self) -> str:
        return self.render()
