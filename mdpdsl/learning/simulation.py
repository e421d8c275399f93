"""`simulate`: episodes under a policy, beside the policy's exact value."""

from functools import partial
from math import ceil, log
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from mdpdsl.arithmetic import Array
from mdpdsl.learning.batches import chosen_seed, generator, in_batches, new_meter, whole_number
from mdpdsl.learning.compiling import compiled
from mdpdsl.learning.results import Episode, Simulation
from mdpdsl.learning.settings import LONGEST_EPISODE
from mdpdsl.learning.simulator import (
    Lottery,
    World,
    in_doubles,
    is_end,
    pick,
    policy_lottery,
    step,
    world_of,
)
from mdpdsl.learning.tallies import Tally, include
from mdpdsl.learning.truth import Truth, policy_name, remarks_on, truth_about
from mdpdsl.model import Model
from mdpdsl.policy import PolicyLike
from mdpdsl.solvers.api import resolve_policy

MOST_EPISODES = 10**12
DEFAULT_LIMIT, MOST_BY_DEFAULT = 10_000, 1_000_000
NEGLIGIBLE = 1e-9
"""By default an episode is cut once the discount has shrunk its rewards to this share."""
WORTH_COMPILING = 50_000
STEPS_IN_AN_EPISODE = 50
"""A guess, which only sizes the batches."""


class Trip(NamedTuple):
    world: World
    policy: Lottery
    discount: float
    max_steps: int


def simulate(
    model: Model,
    policy: PolicyLike = None,
    *,
    episodes: int = 1,
    seed: int | None = None,
    max_steps: int | None = None,
    compare: bool = True,
) -> Simulation:
    """One episode step by step, or the mean return of many with its confidence interval."""
    model = in_doubles(model)
    model.require_no_hidden_values()
    episodes, seed = whole_number("episodes", episodes, MOST_EPISODES), chosen_seed(seed)
    limit = _default_limit(model) if max_steps is None else max_steps
    limit = whole_number("the step limit", limit, LONGEST_EPISODE)
    followed, world = resolve_policy(model, policy), world_of(model)
    trip = Trip(world, policy_lottery(followed), float(model.criterion.discount), limit)
    episode = None
    if episodes == 1:
        tally, episode = _one_episode(model, trip, seed)
    else:
        job, length = partial(_batch, trip, seed), min(limit, STEPS_IN_AN_EPISODE)
        tally = in_batches(job, Tally.joined, episodes, length, "still simulating")
    truth = truth_about(model, followed) if compare else Truth()
    is_average = model.criterion.kind == "average"
    notes = list(remarks_on(model, truth))
    if is_average:
        notes.append(
            f"A return is the mean of {limit:,} steps, so the start still weighs a little."
        )
    return Simulation(
        model=model,
        policy_name=policy_name(policy),
        seed=seed,
        episodes=episodes,
        max_steps=limit,
        cut_short=round(tally.mean[2] * episodes),
        mean_return=tally.band().at(0).times(world.sign / (limit if is_average else 1)),
        mean_length=float(tally.mean[1]),
        exact=truth.solution.start_value if truth.solution else None,
        episode=episode,
        notes=notes,
    )


def _default_limit(model: Model) -> int:
    kind, discount, horizon = model.criterion
    if kind != "discounted":
        return horizon or DEFAULT_LIMIT
    fading = max(-log(max(float(discount), NEGLIGIBLE)), 1 / MOST_BY_DEFAULT**2)
    return min(ceil(-log(NEGLIGIBLE) / fading), MOST_BY_DEFAULT)


def travel(
    trip: Trip, episodes: int, tally: Tally, path: Array, meter: Any, random: Generator
) -> None:
    """Tally each episode's return, its length, and whether it was cut short.

    If `path` has room, it gets the state, the pair and the reward of each step.
    """
    world = trip.world
    for episode in range(episodes):
        state, length, total, weight = pick(world.starts, 0, random), 0, 0.0, 1.0
        while not is_end(world.first, state) and length < trip.max_steps:
            pair = pick(trip.policy, state, random)
            following, reward = step(world, pair, random)
            if len(path):
                path[length, 0], path[length, 1], path[length, 2] = state, pair, reward
            state, length, total = following, length + 1, total + weight * reward
            weight *= trip.discount
        if len(path):
            path[length, 0] = state
        has_ended, share = is_end(world.first, state), 1 / (episode + 1)
        total += weight * world.worth[state] if has_ended else 0.0
        include(tally.mean, tally.squares, 0, total, share)
        include(tally.mean, tally.squares, 1, float(length), share)
        include(tally.mean, tally.squares, 2, 0.0 if has_ended else 1.0, share)
        meter.runs += 1
        if meter.stop:
            return


def _batch(trip: Trip, seed: int, episodes: range, meter: Any) -> Tally:
    tally, no_path = Tally(len(episodes), np.zeros(3), np.zeros(3)), np.zeros((0, 3))
    compiled(travel)(trip, len(episodes), tally, no_path, meter, generator(seed, episodes[0]))
    return tally


def _one_episode(model: Model, trip: Trip, seed: int) -> tuple[Tally, Episode]:
    tally, path = Tally.of(np.zeros(3)), np.zeros((trip.max_steps + 1, 3))
    loop = compiled(travel) if trip.max_steps > WORTH_COMPILING else travel
    loop(trip, 1, tally, path, new_meter(), generator(seed, 0))
    length, is_cut = int(tally.mean[1]), tally.mean[2]
    states, pairs = path[: length + 1, 0].astype(int), path[:length, 1].astype(int)
    rewards = trip.world.sign * path[:length, 2] + 0.0
    returns = [0.0 if is_cut else trip.world.sign * trip.world.worth[states[-1]] + 0.0]
    for reward in rewards[::-1].tolist():
        returns.append(reward + trip.discount * returns[-1])
    choices = pairs % len(model.action_of)
    return tally, Episode(states % len(model.states), choices, rewards, np.array(returns[::-1]))
