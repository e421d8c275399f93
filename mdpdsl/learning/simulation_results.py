"""What `simulate` returns. Where a model has costs, so do its results."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mdpdsl.learning.statistics import Band
from mdpdsl.model.arithmetic import Array, Doubles, Indices, Mask
from mdpdsl.model.model import Model
from mdpdsl.model.policy import Policy
from mdpdsl.runtime.showing import Showable
from mdpdsl.solvers.results import Solution


class Episode(NamedTuple):
    """One simulated episode of T steps.

    Attributes
    ----------
    states, returns : array
        The state's number and the return G_t, for t = 0..T.
    choices, rewards : array
        The number of the choice in `model.at_step(t)`, and the reward, of each step. With rates,
        a reward is all that the step pays, discounted to its beginning.
    times : array
        The clock, for t = 0..T.

    Examples
    --------
    >>> import mdpdsl
    >>> mdpdsl.simulate(mdpdsl.example("mini_chain"), "optimal").episode.rewards
    array([1., 1.])
    """

    states: Array
    choices: Array
    rewards: Array
    returns: Array
    times: Array


class Quantile(NamedTuple):
    """The least return that a `share` of the episodes do not exceed.

    Attributes
    ----------
    value : float
        In the sample.
    low, high : float
        An interval for the true quantile, with a confidence of at least 95%. An end is infinite
        where the episodes are too few, and both are NaN where a cut or the start may matter.

    Examples
    --------
    >>> import mdpdsl
    >>> mdpdsl.simulate(mdpdsl.example("random_walk"), episodes=100, seed=1).quantiles[-1]
    Quantile(share=0.95, value=1.0, low=1.0, high=1.0)
    """

    share: float
    value: float
    low: float
    high: float


@dataclass(frozen=True, eq=False, repr=False)
class Simulation(Showable):
    """What `simulate` returns.

    Attributes
    ----------
    mean_return : Band
        Under `average`, a return is the mean reward of `max_steps` steps.
    is_biased : bool
        Whether cutting episodes, or the start under `average`, may have moved the mean away from
        the policy's value. Then there is no interval, and the margin is NaN.
    exact, exact_bound : float or None
        The policy's value from the start, and a bound on its error.
    mean_length, length_margin : float
        Of an episode in steps, and half the width of its 95% confidence interval.
    mean_time : Band or None
        With rates or durations, the time until an episode's last event.
    cut_short : int
        How many of the `episodes` were stopped at `max_steps`, or with time by the discount.
    episode : Episode or None
        The episode, where only one was asked for.
    measures : dict of Band
        The mean of each measure.
    biased_measures : list of str
        Those that a cut or the start may have moved, as in `is_biased`. Their margins are NaN.
    solution : Solution or None
        The policy's exact values and measures.
    quantiles : list of Quantile
        Of the `returns`.
    returns, lengths, times, is_cut : array
        Of each of the first million episodes, or with `summary` of none.
    amounts : dict of array
        Their measures. A step adds the measure's mean for its state and action, and no draw of it.

    Examples
    --------
    >>> import mdpdsl
    >>> result = mdpdsl.simulate(mdpdsl.example("random_walk"), episodes=1000, seed=1)
    >>> result.mean_return.low < 0.5 < result.mean_return.high, result.cut_short
    (True, 0)
    """

    view = "simulation"

    model: Model
    policy: Policy
    policy_name: str | None
    seed: int
    episodes: int
    max_steps: int
    cut_short: int
    mean_return: Band[float]
    is_biased: bool
    mean_length: float
    length_margin: float
    mean_time: Band[float] | None
    exact: float | None
    exact_bound: float | None
    episode: Episode | None
    measures: Mapping[str, Band[float]]
    biased_measures: Sequence[str]
    solution: Solution | None
    quantiles: Sequence[Quantile]
    returns: Doubles
    lengths: Indices
    times: Doubles
    is_cut: Mask
    amounts: Mapping[str, Array]
    notes: Sequence[str]
