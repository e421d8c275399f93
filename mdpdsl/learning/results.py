"""What `learn` returns. Where a model has costs, so do its results."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mdpdsl.learning.settings import Budget, Learner
from mdpdsl.learning.statistics import Band
from mdpdsl.model.arithmetic import Array, Doubles, Indices, Mask, Number, element
from mdpdsl.model.bounded import Bounded
from mdpdsl.model.model import Model
from mdpdsl.model.policy import Policy
from mdpdsl.runtime.showing import Showable
from mdpdsl.solvers.approximate.api import Approximation
from mdpdsl.solvers.results import Solution


@dataclass(frozen=True, eq=False, repr=False)
class Estimates(Showable):
    """What a learner holds: Q for each choice, or where it predicts, V for each state.

    Under a horizon there is one such table for each step, joined, first decision first.
    """

    model: Model
    learner: Learner
    estimates: Array
    values: Array
    policy: Policy | None
    """The policy that was learned, or the one whose values were predicted."""

    def value(self, state: object = None, /, **variables: object) -> Number:
        return element(self.values, self.model.states.index(state, **variables))

    def actions(self, state: object = None, /, **variables: object) -> list[str]:
        index = self.model.states.index(state, **variables)
        return [] if self.policy is None else list(self.policy.at(index))

    def q(self, state: object, action: object = None) -> Number | dict[str, Number]:
        """Q(state, action), or without an action a dict of them all."""
        model, index = self.model, self.model.states.index(state)
        if self.learner.predicts:
            raise model.error(f"{self.learner.algorithm} with a policy learns V, and not Q")
        if action is not None:
            return element(self.estimates, model.choice(index, action))
        return {model.action(c): self.estimates.item(c) for c in model.choices(index)}


class Comparison(NamedTuple):
    """What was learned, against the exact answer, over all that an episode can reach.

    Attributes
    ----------
    solution : Solution
        The optimum, or the given policy's values.
    exact, exact_bounds : array
        The exact value of each estimate, and a bound on its error.
    max_error : float
        The largest error of the estimates.
    unconverged : int
        How many estimates are, in a typical run, more than 5% from their exact values.
    policy_loss, loss_bound : float or None
        How much worse the learned policy is from the start, and a bound on that number's error.
    policy_value, policy_value_bound : float or None
        Its exact value from the start, and a bound on that.
    run_losses : list of float
        The loss of each of the first few runs, on its own.
    largest_errors, rms_errors : Band
        Of a single run, at each of the result's `checkpoints`.

    Examples
    --------
    >>> import mdpdsl
    >>> mdpdsl.learn(mdpdsl.example("mini_chain"), seed=1).comparison.unconverged
    0
    """

    solution: Solution
    exact: Array
    exact_bounds: Array
    max_error: float
    unconverged: int
    policy_loss: float | None
    loss_bound: float | None
    run_losses: Sequence[float]
    largest_errors: Band[Array]
    rms_errors: Band[Array]
    policy_value: float | None
    policy_value_bound: float | None

    @property
    def values(self) -> Bounded:
        """What the states' learned values stand for: under `average`, the bias."""
        return self.solution.bounded.bias_or_values


class Curve(NamedTuple):
    """One quantity as learning goes on, over all runs.

    Attributes
    ----------
    kind, quantity : str
        "return", "steps", "error" or "action", and what it is in words.
    places : array
        The step or the episode at which each stretch of the run ends.
    points, overall, late : Band
        The mean in each stretch, in the whole run, and in its last fifth. It is NaN where there
        was nothing to measure.

    Examples
    --------
    >>> import mdpdsl
    >>> mdpdsl.learn(mdpdsl.example("cliff"), steps=50, curve="error").curve.quantity
    'RMS error of Q'
    """

    kind: str
    quantity: str
    places: Array
    points: Band[Array]
    overall: Band[float]
    late: Band[float]


class Weights(NamedTuple):
    """What a learner with features holds.

    Attributes
    ----------
    final : Band
        The weights, as means over the runs. For a softmax policy they are its θ.
    history : Band
        A row for the start and for each of the `checkpoints`, with the first 20 weights.
    limit : Approximation or None
        In prediction, the fixed point of this method, or for monte-carlo the best fit.
    values : array
        What the weights give in each state of the limit's model.
    has_diverged : bool
        Whether they grew where TD is unstable, or give a million times the largest true value.

    Examples
    --------
    >>> import mdpdsl
    >>> settings = dict(policy="target", behaviour="mixed", features=True, initial=1, seed=1)
    >>> mdpdsl.learn(mdpdsl.example("baird"), steps=3000, **settings).linear.has_diverged
    True
    """

    final: Band[Array]
    history: Band[Array]
    limit: Approximation | None
    values: Doubles
    has_diverged: bool


@dataclass(frozen=True, eq=False, repr=False)
class Learning(Estimates):
    """What `learn` returns. `value`, `actions` and `q` look up one state.

    Attributes
    ----------
    estimates, values : array
        Q for each choice (V with a given policy), and each state's learned value. Both are means
        over the runs, so a value is the mean of the runs' own maxima, or for reinforce of Σ π Q.
    margins, value_margins : array
        Half the width of the 95% confidence intervals of those means.
    policy : Policy
        Greedy for the mean estimates, or the given one. For reinforce it is the softmax policy,
        with the runs' mean probabilities, and `actions` lists all that it may take.
    steps, episodes, cut_short : float
        Means over the runs, as are the `visits` of each estimate.
    returns, recent_returns, late_return : Band
        The return of each episode; its mean between one of the `checkpoints` and the next; and
        its mean in the last fifth of a run. An episode that is cut counts as far as it went.
    cause : str or None
        What in the model may keep the estimates wrong, and what to do about it.
    curve : Curve or None
        The one that was asked for.
    comparison : Comparison or None
        The exact answer, and the errors.
    converged : bool or None
        Whether every estimate is within 5% of its exact value. None if nothing was compared.
    weights, linear : array or None, Weights or None
        With features, the weights, and all that is known of them.
    gain : Band or None
        Under `average`, the learner's own estimate. Its other estimates are then of the bias.

    Examples
    --------
    >>> import mdpdsl
    >>> result = mdpdsl.learn(mdpdsl.example("recycling_robot"), seed=1)
    >>> result.actions("low"), result.policy_loss, result.converged
    (['recharge'], 0.0, True)
    """

    view = "learning"

    policy_name: str | None
    seed: int
    runs: int
    budget: Budget
    steps: float
    episodes: float
    cut_short: float
    margins: Doubles
    value_margins: Doubles
    visits: Doubles
    is_reachable: Mask
    returns: Band[Array]
    checkpoints: Indices
    recent_returns: Band[Array]
    late_return: Band[float]
    curve: Curve | None
    cause: str | None
    comparison: Comparison | None
    linear: Weights | None
    gain: Band[float] | None
    notes: Sequence[str]

    @property
    def weights(self) -> Doubles | None:
        return self.linear.final.mean if self.linear else None

    @property
    def converged(self) -> bool | None:
        return not self.comparison.unconverged if self.comparison else None

    @property
    def episode_returns(self) -> Doubles:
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
    def never_tried(self) -> Indices:
        """The positions of the estimates that can be reached, but that no run came to."""
        return np.flatnonzero(self.is_reachable & (self.visits == 0))


@dataclass(frozen=True, eq=False, repr=False)
class Learners(Showable):
    """What `compare_learners` returns. Index it by a learner's name.

    Attributes
    ----------
    learners : dict of Learning
        By name, such as "sarsa" or "td (n 4, alpha 0.5)". Each has a `curve`.
    varied : list of str
        The settings that differ.
    against : str or None
        The one of them that the plot has on its x axis.

    Examples
    --------
    >>> import mdpdsl
    >>> result = mdpdsl.compare_learners(mdpdsl.example("cliff"), vary={"n": [1, 2]}, steps=50)
    >>> list(result.learners)
    ['q-learning (n 1)', 'q-learning (n 2)']
    """

    view = "learners"

    model: Model
    seed: int
    learners: Mapping[str, Learning]
    varied: Sequence[str]
    against: str | None

    def __getitem__(self, name: str) -> Learning:
        return self.learners[name]


@dataclass(frozen=True, eq=False, repr=False)
class Replay(Estimates):
    """What `learn` returns for given steps. `value`, `actions` and `q` look up one state.

    Attributes
    ----------
    updates : array
        Records of `step` in `rows`, `entry` in the estimates, `old`, `target`, `alpha` and `new`.
        The target has the rewards from `step` to `last`, and then the estimate `later`. `error` is
        δ, and `weight` is the trace or the importance weight.
    weights : array or None
        With features, those at the end. An update's `entry` is then a weight, and its `weight` is
        the feature, or the trace.
    bounds : array
        On the error of each estimate, where batch updating solves for them.
    rows : list of tuple
        The state, choice, reward and next state of each step.

    Examples
    --------
    >>> import mdpdsl
    >>> rows = [("s1", "right", 1, "s2")]
    >>> mdpdsl.learn(mdpdsl.example("mini_chain"), alpha=0.5, replay=rows).updates["new"]
    array([5.])
    """

    view = "replay"

    updates: Array
    weights: Array | None
    rows: Sequence[tuple[int, int, Number, int]]
    bounds: Doubles
    notes: Sequence[str]
