"""`simulate`: episodes under a policy, beside the policy's exact value."""

from bisect import bisect_left
from functools import partial
from itertools import compress
from math import ceil, inf, log, nan
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from mdpdsl.learning.batches import chosen_seed, generator, in_batches, new_meter, whole_number
from mdpdsl.learning.compiling import borrowed, compiled
from mdpdsl.learning.exact import ExactAnswer, exact_answer
from mdpdsl.learning.settings import MAX_EPISODE_LENGTH
from mdpdsl.learning.simulation_results import Episode, Quantile, Simulation
from mdpdsl.learning.simulator import (
    Categorical,
    Simulator,
    discount_over,
    discounted_away,
    first_pairs,
    is_terminal,
    models_of,
    policy_distribution,
    sample,
    simulator_of,
    step,
)
from mdpdsl.learning.statistics import CONFIDENCE, Band, RunningMoments, add_sample
from mdpdsl.model.arithmetic import Array, Doubles, is_finite
from mdpdsl.model.holding import require_steady
from mdpdsl.model.model import Model
from mdpdsl.model.policy import Policy, PolicyLike, measured_by
from mdpdsl.model.untimed import decisions
from mdpdsl.solvers.api import evaluate, resolve_policy
from mdpdsl.solvers.checks import policy_name, require_model
from mdpdsl.solvers.criteria.stationary import never_ending
from mdpdsl.solvers.numerics.graphs import reached_from

MAX_EPISODES, MAX_INTERPRETED_STEPS = 10**12, 50_000
DEFAULT_LIMIT, MAX_DISCOUNTED_LIMIT = 10_000, 1_000_000
NEGLIGIBLE = 1e-9
"""By default an episode is cut once the discount has shrunk its rewards to this share."""
STEPS_IN_AN_EPISODE = 50
"""A guess, which only sizes the batches."""
KEPT_EPISODES = 1_000_000
SHARES = (0.05, 0.25, 0.5, 0.75, 0.95)
LENGTH, TIME, IS_CUT, RETURN, MEASURES = range(5)
"""What is measured of an episode. The return and the model's measures are its *totals*. After
them comes, for each total, a bound on what a cut left out of it. With time and under `average`,
the totals are divided by the time, and those that come after them are not."""


class Rollout(NamedTuple):
    simulator: Simulator
    policy: Categorical
    gamma: float
    max_steps: int
    value_sizes: Array
    """For each state, a bound on the size of what a cut there leaves out of each total."""
    amounts: Array
    """For each pair, the mean of each of the model's measures."""
    least_weight: float
    """An episode is also cut once the discount has shrunk its rewards below this."""
    is_per_time: bool

    @property
    def width(self) -> int:
        return int(RETURN + 2 * self.value_sizes.shape[1])


class Sample(NamedTuple):
    moments: RunningMoments
    kept: list[Array]
    """What was measured of each of the first episodes."""


def simulate(
    model: Model,
    policy: PolicyLike = None,
    *,
    episodes: int = 1,
    seed: int | None = None,
    max_steps: int | None = None,
    compare: bool = True,
    summary: bool = False,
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
    summary : bool
        Keep only the means. There are then no quantiles, and the CSV is one row.

    Returns
    -------
    Simulation
        The mean return, its quantiles and the measures. Each has a 95% confidence interval,
        unless a cut, or under `average` the start, may have biased it.

    Examples
    --------
    >>> import mdpdsl
    >>> mdpdsl.simulate(mdpdsl.example("mini_chain"), "optimal").episode.returns
    array([10., 10., 10.])
    """
    require_model(model)
    model = model.in_doubles()
    model.require_no_hidden_values()
    episodes, seed = whole_number("episodes", episodes, MAX_EPISODES), chosen_seed(seed)
    followed, simulator = resolve_policy(model, policy), simulator_of(model)
    _require_finite_returns(followed)
    limit = _default_limit(followed) if max_steps is None else max_steps
    limit = whole_number("max_steps", limit, MAX_EPISODE_LENGTH)
    exact, notes = exact_answer(model, followed, compare)
    measured = [measured_by(followed, name) for name in model.measures]
    totals = [(followed, exact)]
    totals += [(each, exact_answer(each.model, each, bool(exact))[0]) for each in measured]
    sizes = np.column_stack([_value_sizes(*total) for total in totals])
    gamma, episode = float(model.criterion.discount), None
    least_weight = NEGLIGIBLE if model.timing and max_steps is None else 0.0
    is_per_time = bool(model.timing) and model.criterion.is_average
    if model.timing and model.criterion.kind != "discounted":
        require_steady(followed)
    rollout = Rollout(
        simulator, policy_distribution(followed), gamma, limit, sizes, _amounts(model),
        least_weight, is_per_time,
    )  # fmt: skip
    if episodes == 1:
        moments, episode = _one_episode(model, rollout, seed)
        kept = [moments.mean[None]]
    else:
        job = partial(_batch, rollout, seed, 0 if summary else KEPT_EPISODES)
        moments, kept = in_batches(
            job, episodes, min(limit, STEPS_IN_AN_EPISODE), "still simulating"
        )
    each, means = np.concatenate(kept), moments.band()
    per_step = 1 / limit if model.criterion.is_average and not is_per_time else 1
    shifts = _shifts(totals, means.mean, limit)
    bands = [means.at(RETURN + index).times(per_step) for index in range(len(totals))]
    biased = list(map(_matters, shifts, bands))
    mean, *measures = (
        band._replace(margin=nan) if is_biased else band
        for band, is_biased in zip(bands, biased, strict=True)
    )
    returns = simulator.sign * per_step * each[:, RETURN] + 0.0
    is_cut = not model.criterion.is_average and shifts[0] > 1e-7 * abs(returns).max(initial=0)
    return Simulation(
        model=model,
        policy=followed,
        policy_name=policy_name(policy),
        seed=seed,
        episodes=episodes,
        max_steps=limit,
        cut_short=round(means.mean[IS_CUT] * episodes),
        mean_return=mean.times(simulator.sign),
        is_biased=biased[0],
        mean_length=float(means.mean[LENGTH]),
        length_margin=float(means.margin[LENGTH]),
        mean_time=means.at(TIME) if model.timing else None,
        exact=float(exact.solution.start_value) if exact else None,
        exact_bound=exact.solution.start_bound if exact else None,
        episode=episode,
        measures=dict(zip(model.measures, measures, strict=True)),
        biased_measures=list(compress(model.measures, biased[1:])),
        solution=exact.solution if exact else None,
        quantiles=_quantiles(returns, is_cut or biased[0]) if len(returns) > 1 else [],
        returns=returns,
        lengths=each[:, LENGTH].astype(int),
        times=each[:, TIME],
        is_cut=each[:, IS_CUT] > 0,
        amounts={name: per_step * each[:, MEASURES + i] for i, name in enumerate(model.measures)},
        notes=notes,
    )


def _shifts(totals: list[tuple[Policy, ExactAnswer | None]], means: Doubles, limit: int) -> Doubles:
    """How far a cut, or under `average` the start, may have moved the mean of each total."""
    model, (own, later) = totals[0][0].model, np.split(means[RETURN:], 2)
    if not model.criterion.is_average:
        return later
    starts = np.array([_weight_of_the_start(*total) for total in totals])
    if not model.timing:
        return np.asarray(starts / limit)
    # A mean of ratios is not the ratio of the means, which is what tends to the gain.
    time = means[TIME]
    return np.asarray(starts / time + abs(own - later / time) if time else starts + inf)


def _matters(shift: float, band: Band[float]) -> bool:
    """A shift by a tenth of the margin leaves the confidence above 94%."""
    return bool(shift > np.fmax(band.margin / 10, 1e-7 * abs(band.mean)))


def _amounts(model: Model) -> Doubles:
    steps = [decisions(model).process] if model.timing else models_of(model)
    by_name = [
        np.concatenate([then.measures[name].mean for then in steps]) for name in model.measures
    ]
    return np.column_stack(by_name) if by_name else np.zeros((0, 0))


def _quantiles(returns: Doubles, is_biased: bool) -> list[Quantile]:
    """Two of the sorted returns enclose a quantile, with a confidence that is binomial."""
    from scipy.special import bdtr

    ordered, count = np.concatenate([[-inf], np.sort(returns), [inf]]), len(returns)
    quantiles = []
    for share in SHARES:
        tails = (1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2
        low, high = (
            bisect_left(range(count), tail, key=lambda k: bdtr(k, count, share)) for tail in tails
        )
        ends = (nan, nan) if is_biased else ordered[[low, high + 1]].tolist()
        quantiles.append(Quantile(share, float(ordered[ceil(round(share * count, 6))]), *ends))
    return quantiles


def _require_finite_returns(policy: Policy) -> None:
    """A policy that keeps clear of what is infinitely bad can be simulated like any other."""
    model = policy.model
    if not model.infinite_end:
        return
    if not (model.criterion.discount and is_finite(evaluate(model, policy).start_value)):
        model.require_finite_values("a simulation of this policy")


def _default_limit(policy: Policy) -> int:
    kind, discount, horizon, _ = policy.model.criterion
    if kind in ("horizon", "average"):
        return horizon or DEFAULT_LIMIT
    if policy.model.timing and kind == "discounted":
        return MAX_DISCOUNTED_LIMIT
    fading = ceil(-log(NEGLIGIBLE) / max(-log(max(float(discount), NEGLIGIBLE)), 1e-12))
    if fading <= MAX_DISCOUNTED_LIMIT:
        return fading
    if not never_ending(policy)[policy.model.start != 0].any():
        return min(fading, MAX_EPISODE_LENGTH)
    return DEFAULT_LIMIT if kind == "total" else MAX_DISCOUNTED_LIMIT


def _value_sizes(policy: Policy, exact: ExactAnswer | None) -> Doubles:
    model = policy.model
    if exact:
        sizes = abs(exact.values) + exact.bounds
    else:
        steps = {decisions(model).process} if model.timing else set(models_of(model))
        largest = max(abs(then.reward.mean).max(initial=0) for then in steps)
        ends = [model.values_at_the_end, *(then.terminal_values for then in steps)]
        lost = discounted_away(model).min()
        rewards = largest / lost if lost else inf if largest else 0
        size = rewards + max(np.abs(each).max() for each in ends)
        sizes = np.full(len(model.states) * max(1, model.criterion.horizon), size)
    # A finite stand-in for infinity keeps the running mean a number.
    return np.asarray(np.fmin(sizes, 1e140))


def _weight_of_the_start(policy: Policy, exact: ExactAnswer | None) -> float:
    """T steps earn T gains on average, plus the bias at the start, less the bias at the end."""
    if exact is None or exact.solution.bounded.bias is None:
        return inf
    reached = reached_from(policy.model.start, policy.transitions())
    bias, bounds = exact.solution.bounded.bias.at(reached)
    return float(np.ptp(bias) + 2 * bounds.max()) if np.isfinite(bias).all() else inf


def follow_policy(
    rollout: Rollout,
    moments: RunningMoments,
    kept: Array,
    trajectory: Array,
    meter: Any,
    random: Generator,
) -> None:
    """Each episode is measured in a row of `kept`, whose last row serves all further ones.

    If `trajectory` has room, it gets the state, the pair, the reward and the time of each step.
    """
    rollout, moments, kept, trajectory, random = borrowed(
        (rollout, moments, kept, trajectory, random)
    )
    simulator, amounts, totals = rollout.simulator, rollout.amounts, rollout.value_sizes.shape[1]
    for episode in range(moments.samples):
        state, length, time, G, weight = sample(simulator.starts, 0, random), 0, 0.0, 0.0, 1.0
        row = min(episode, len(kept) - 1)
        for index in range(amounts.shape[1]):
            kept[row, MEASURES + index] = 0
        has_ended = is_terminal(simulator.first, state)
        while not has_ended and length < rollout.max_steps and weight >= rollout.least_weight:
            pair = sample(rollout.policy, state, random)
            next_state, reward, duration = step(simulator, pair, random)
            if len(trajectory):
                trajectory[length, 0], trajectory[length, 1] = state, pair
                trajectory[length, 2], trajectory[length, 3] = reward, duration
            for index in range(amounts.shape[1]):
                kept[row, MEASURES + index] += weight * amounts[pair, index]
            state, length, G = next_state, length + 1, G + weight * reward
            weight *= discount_over(simulator.timer, duration, rollout.gamma)
            has_ended = duration == inf or is_terminal(simulator.first, state)
            time += duration if duration < inf else 0.0
        if len(trajectory):
            trajectory[length, 0] = state
        is_cut = not has_ended
        kept[row, LENGTH], kept[row, TIME], kept[row, IS_CUT] = length, time, is_cut
        kept[row, RETURN] = G if is_cut else G + weight * simulator.terminal_value[state]
        for index in range(totals):
            left_out = weight * rollout.value_sizes[state, index] if is_cut else 0.0
            kept[row, RETURN + totals + index] = left_out
            if rollout.is_per_time:
                kept[row, RETURN + totals + index] = total = kept[row, RETURN + index]
                kept[row, RETURN + index] = total / time if is_cut and time else 0.0
        for index in range(kept.shape[1]):
            add_sample(moments.mean, moments.squares, index, kept[row, index], 1 / (episode + 1))
        meter.runs += 1
        if meter.stop:
            return


def _batch(rollout: Rollout, seed: int, to_keep: int, episodes: range, meter: Any) -> Sample:
    rows = len(episodes[: max(0, to_keep - episodes[0])])
    moments = RunningMoments.zeros(len(episodes), rollout.width)
    kept = np.empty((rows + 1, rollout.width))
    random = generator(seed, episodes[0])
    compiled(follow_policy)(rollout, moments, kept, np.zeros((0, 4)), meter, random)
    return Sample(moments, [kept[:rows]])


def _one_episode(model: Model, rollout: Rollout, seed: int) -> tuple[RunningMoments, Episode]:
    """A short episode is not worth loading Numba for. A long one is run again, compiled."""
    trajectory = np.zeros((rollout.max_steps + 1, 4))
    kept = np.empty((1, rollout.width))
    moments = RunningMoments.zeros(1, rollout.width)
    short = rollout._replace(max_steps=min(rollout.max_steps, MAX_INTERPRETED_STEPS))
    follow_policy(short, moments, kept, trajectory, new_meter(), generator(seed, 0))
    if moments.mean[IS_CUT] and moments.mean[LENGTH] == short.max_steps < rollout.max_steps:
        moments = RunningMoments.zeros(1, rollout.width)
        compiled(follow_policy)(rollout, moments, kept, trajectory, new_meter(), generator(seed, 0))
    length, sign = int(moments.mean[LENGTH]), rollout.simulator.sign
    states, pairs = trajectory[: length + 1, 0].astype(int), trajectory[:length, 1].astype(int)
    rewards = sign * trajectory[:length, 2] + 0.0
    returns = [0.0 if moments.mean[IS_CUT] else sign * rollout.simulator.terminal_value[states[-1]]]
    durations, timer = trajectory[:length, 3], rollout.simulator.timer
    for reward, duration in zip(rewards[::-1].tolist(), durations[::-1].tolist(), strict=True):
        returns.append(reward + discount_over(timer, duration, rollout.gamma) * returns[-1])
    times, states = np.divmod(states, len(model.states))
    choices = pairs - first_pairs(models_of(model))[times[:-1]]
    clock = np.append(0, durations.cumsum())
    return moments, Episode(states, choices, rewards, np.array(returns[::-1]) + 0.0, clock)
