"""`simulate`: episodes under a policy, beside the policy's exact value."""

from functools import partial
from math import ceil, inf, log, nan
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from mdpdsl.learning.batches import chosen_seed, generator, in_batches, new_meter, whole_number
from mdpdsl.learning.compiling import borrowed, compiled
from mdpdsl.learning.exact import ExactAnswer, exact_answer, policy_name
from mdpdsl.learning.results import Episode, Simulation
from mdpdsl.learning.settings import MAX_EPISODE_LENGTH
from mdpdsl.learning.simulator import (
    Categorical,
    Simulator,
    in_doubles,
    is_terminal,
    policy_distribution,
    sample,
    simulator_of,
    step,
)
from mdpdsl.learning.statistics import RunningMoments, add_sample
from mdpdsl.model.arithmetic import Array
from mdpdsl.model.model import Model
from mdpdsl.model.policy import Policy, PolicyLike
from mdpdsl.solvers.api import resolve_policy
from mdpdsl.solvers.criteria.stationary import never_ending
from mdpdsl.solvers.numerics.graphs import reached_from

MAX_EPISODES, MAX_INTERPRETED_STEPS = 10**12, 50_000
DEFAULT_LIMIT, MAX_DISCOUNTED_LIMIT = 10_000, 1_000_000
NEGLIGIBLE = 1e-9
"""By default an episode is cut once the discount has shrunk its rewards to this share."""
STEPS_IN_AN_EPISODE = 50
"""A guess, which only sizes the batches."""
MEASURED = RETURN, LENGTH, IS_CUT, LEFT_OUT = range(4)


class Rollout(NamedTuple):
    simulator: Simulator
    policy: Categorical
    gamma: float
    max_steps: int
    value_sizes: Array
    """For each state, a bound on the size of the value that a cut there leaves out."""


def simulate(
    model: Model,
    policy: PolicyLike = None,
    *,
    episodes: int = 1,
    seed: int | None = None,
    max_steps: int | None = None,
    compare: bool = True,
) -> Simulation:
    """Run episodes under a policy, and compare their mean return with its exact value.

    Parameters
    ----------
    model : Model
        What to simulate.
    policy : str, Policy, dict or function, optional
        As for `evaluate`. A model with no choices to make needs none.
    episodes : int
        A single episode is kept step by step.
    seed : int, optional
        Fixes every draw.
    max_steps : int, optional
        Cut an episode after so many steps. By default an episode that must end is run to its
        end, or until the discount has made the rest negligible.
    compare : bool
        Whether to find the exact value too.

    Returns
    -------
    Simulation
        The mean return, with a 95% confidence interval unless a cut may have biased it.

    Examples
    --------
    >>> import mdpdsl
    >>> simulate(mdpdsl.example("mini_chain"), "optimal").episode.returns
    array([10., 10., 10.])
    """
    model = in_doubles(model)
    model.require_no_hidden_values()
    episodes, seed = whole_number("episodes", episodes, MAX_EPISODES), chosen_seed(seed)
    followed, simulator = resolve_policy(model, policy), simulator_of(model)
    limit = _default_limit(followed) if max_steps is None else max_steps
    limit = whole_number("max_steps", limit, MAX_EPISODE_LENGTH)
    exact, notes = exact_answer(model, followed, compare)
    sizes = _value_sizes(model, simulator, exact)
    gamma, episode = float(model.criterion.discount), None
    rollout = Rollout(simulator, policy_distribution(followed), gamma, limit, sizes)
    if episodes == 1:
        moments, episode = _one_episode(model, rollout, seed)
    else:
        job, length = partial(_batch, rollout, seed), min(limit, STEPS_IN_AN_EPISODE)
        moments = in_batches(job, episodes, length, "still simulating")
    means = moments.band()
    mean, bias = means.at(RETURN).times(simulator.sign), means.mean[LEFT_OUT]
    if model.criterion.is_average:
        mean, bias = mean.times(1 / limit), _weight_of_the_start(followed, exact) / limit
    # A shift by a tenth of the margin leaves the confidence above 94%.
    is_biased = bool(bias > np.fmax(mean.margin / 10, 1e-7 * abs(mean.mean)))
    return Simulation(
        model=model,
        policy_name=policy_name(policy),
        seed=seed,
        episodes=episodes,
        max_steps=limit,
        cut_short=round(means.mean[IS_CUT] * episodes),
        mean_return=mean._replace(margin=nan) if is_biased else mean,
        is_biased=is_biased,
        mean_length=float(means.mean[LENGTH]),
        length_margin=float(means.margin[LENGTH]),
        exact=exact.solution.start_value if exact else None,
        exact_bound=exact.solution.start_bound if exact else None,
        episode=episode,
        notes=notes,
    )


def _default_limit(policy: Policy) -> int:
    kind, discount, horizon = policy.model.criterion
    if kind in ("horizon", "average"):
        return horizon or DEFAULT_LIMIT
    fading = ceil(-log(NEGLIGIBLE) / max(-log(max(float(discount), NEGLIGIBLE)), 1e-12))
    if fading <= MAX_DISCOUNTED_LIMIT:
        return fading
    if not never_ending(policy)[policy.model.start != 0].any():
        return min(fading, MAX_EPISODE_LENGTH)
    return DEFAULT_LIMIT if kind == "total" else MAX_DISCOUNTED_LIMIT


def _value_sizes(model: Model, simulator: Simulator, exact: ExactAnswer | None) -> Array:
    gamma, count = float(model.criterion.discount), len(simulator.terminal_value)
    if exact:
        sizes = abs(exact.values) + exact.bounds
    else:
        rewards = abs(model.reward.mean).max(initial=0) / (1 - gamma) if gamma < 1 else inf
        sizes = np.full(count, rewards + abs(simulator.terminal_value).max())
    # A finite stand-in for infinity keeps the running mean a number.
    return np.asarray(np.fmin(sizes, 1e140))


def _weight_of_the_start(policy: Policy, exact: ExactAnswer | None) -> float:
    """T steps earn T gains on average, plus the bias at the start, less the bias at the end."""
    if exact is None or exact.solution.bias is None or exact.solution.bias_bounds is None:
        return inf
    reached = reached_from(policy.model.start, policy.transitions())
    bias, bounds = exact.solution.bias[reached], exact.solution.bias_bounds[reached]
    return float(np.ptp(bias) + 2 * bounds.max()) if np.isfinite(bias).all() else inf


def follow_policy(
    rollout: Rollout, moments: RunningMoments, trajectory: Array, meter: Any, random: Generator
) -> None:
    """If `trajectory` has room, it gets the state, the pair and the reward of each step."""
    rollout, moments, trajectory, random = borrowed((rollout, moments, trajectory, random))
    simulator = rollout.simulator
    for episode in range(moments.samples):
        state, length, G, weight = sample(simulator.starts, 0, random), 0, 0.0, 1.0
        while not is_terminal(simulator.first, state) and length < rollout.max_steps:
            pair = sample(rollout.policy, state, random)
            next_state, reward = step(simulator, pair, random)
            if len(trajectory):
                trajectory[length, 0], trajectory[length, 1] = state, pair
                trajectory[length, 2] = reward
            state, length, G = next_state, length + 1, G + weight * reward
            weight *= rollout.gamma
        if len(trajectory):
            trajectory[length, 0] = state
        if is_terminal(simulator.first, state):
            measured = G + weight * simulator.terminal_value[state], float(length), 0.0, 0.0
        else:
            measured = G, float(length), 1.0, weight * rollout.value_sizes[state]
        for index, number in enumerate(measured):
            add_sample(moments.mean, moments.squares, index, number, 1 / (episode + 1))
        meter.runs += 1
        if meter.stop:
            return


def _batch(rollout: Rollout, seed: int, episodes: range, meter: Any) -> RunningMoments:
    moments = RunningMoments(len(episodes), *np.zeros((2, len(MEASURED))))
    compiled(follow_policy)(rollout, moments, np.zeros((0, 3)), meter, generator(seed, episodes[0]))
    return moments


def _one_episode(model: Model, rollout: Rollout, seed: int) -> tuple[RunningMoments, Episode]:
    """A short episode is not worth loading Numba for. A long one is run again, compiled."""
    trajectory = np.zeros((rollout.max_steps + 1, 3))
    moments = RunningMoments.of(np.zeros(len(MEASURED)))
    short = rollout._replace(max_steps=min(rollout.max_steps, MAX_INTERPRETED_STEPS))
    follow_policy(short, moments, trajectory, new_meter(), generator(seed, 0))
    if moments.mean[IS_CUT] and short.max_steps < rollout.max_steps:
        moments = RunningMoments.of(np.zeros(len(MEASURED)))
        compiled(follow_policy)(rollout, moments, trajectory, new_meter(), generator(seed, 0))
    length, sign = int(moments.mean[LENGTH]), rollout.simulator.sign
    states, pairs = trajectory[: length + 1, 0].astype(int), trajectory[:length, 1].astype(int)
    rewards = sign * trajectory[:length, 2] + 0.0
    returns = [0.0 if moments.mean[IS_CUT] else sign * rollout.simulator.terminal_value[states[-1]]]
    for reward in rewards[::-1].tolist():
        returns.append(reward + rollout.gamma * returns[-1])
    states, choices = states % len(model.states), pairs % len(model.action_of)
    return moments, Episode(states, choices, rewards, np.array(returns[::-1]) + 0.0)
