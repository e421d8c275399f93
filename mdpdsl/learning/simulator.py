"""The one simulator: where an episode starts, and what an action leads to.

Under a horizon the time is part of what a learner must know, so the simulator has a copy of
the model's states for each step. A *pair* is a state, in that sense, with one of its actions.
Costs are negated here, so that every learner maximises.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from mdpdsl.arithmetic import Arithmetic, Array
from mdpdsl.learning.compiling import part
from mdpdsl.model import Model
from mdpdsl.outcomes import Noise
from mdpdsl.policy import Policy
from mdpdsl.rows import Rows, offsets, owners
from mdpdsl.solvers.api import require_model

MOST_TIMED_PAIRS = 50_000_000
NORMAL, BETA = int(Noise.NORMAL), int(Noise.BETA)


class Lottery(NamedTuple):
    """Rows of tickets, as in `Rows`, with each row's probabilities added up as they come."""

    start: Array
    prize: Array
    cumulative: Array


class World(NamedTuple):
    """A model's `Outcomes`, ready to draw from."""

    first: Array
    """The pairs of state s are `first[s]:first[s + 1]`. Where there are none, an episode ends."""
    worth: Array
    """What a state is worth if an episode ends there."""
    starts: Lottery
    branches: Lottery
    entry: Array
    sure_reward: Array
    reward: Array
    noise: Array
    shape: Array
    sign: float
    states_per_step: int
    """0 unless there is a horizon."""


@part
def draw(lottery: Lottery, row: int, random: Generator) -> int:
    """A ticket of the row, found by bisection."""
    ticket, count = lottery.start[row], lottery.start[row + 1] - lottery.start[row]
    if count > 1:
        luck = random.random()
        while count > 1:
            half = count >> 1
            ticket += half * (lottery.cumulative[ticket + half - 1] <= luck)
            count -= half
    return ticket  # type: ignore[no-any-return]


@part
def pick(lottery: Lottery, row: int, random: Generator) -> int:
    return lottery.prize[draw(lottery, row, random)]  # type: ignore[no-any-return]


@part
def beta(a: float, b: float, random: Generator) -> float:
    return random.beta(a, b)


@part
def step(world: World, pair: int, random: Generator) -> tuple[int, float]:
    """The next state and the reward, drawn together by a walk through the chance nodes."""
    choice, next_copy = pair, 0
    if world.states_per_step:
        time, choice = divmod(pair, len(world.entry))
        next_copy = (time + 1) * world.states_per_step
    link, reward = ~world.entry[choice], world.sure_reward[choice]
    while link < 0:
        branch = draw(world.branches, ~link, random)
        link = world.branches.prize[branch]
        reward += world.reward[branch]
        if world.noise[branch]:
            a, b = world.shape[branch, 0], world.shape[branch, 1]
            if world.noise[branch] == NORMAL:
                reward += b * random.standard_normal()
            else:
                reward += beta(a, b, random) - a / (a + b)
    return link + next_copy, world.sign * reward


@part
def is_end(first: Array, state: int) -> bool:
    return first[state] == first[state + 1]  # type: ignore[no-any-return]


def in_doubles(model: Model) -> Model:
    require_model(model)
    return model.rebuilt(arithmetic=Arithmetic.FLOAT) if model.is_exact else model


def world_of(model: Model) -> World:
    law, horizon = model.outcomes, model.criterion.horizon
    counts, worth = np.diff(model.first_choice), model.terminal_values
    if model.criterion.kind == "average":
        worth = np.zeros(len(counts))
    if horizon:
        size = horizon * max(len(model.action_of), len(counts))
        if size > MOST_TIMED_PAIRS:
            raise model.error(
                f"all steps together have {size:,} choices; the limit is {MOST_TIMED_PAIRS:,}",
                hint="shorten the horizon, or use a discount in its place",
            )
        counts = np.append(np.tile(counts, horizon), np.zeros_like(counts))
        last = np.where(model.is_terminal, worth, model.final_values)
        worth = np.append(np.tile(worth, horizon), last)
    starts, sign = np.flatnonzero(model.start), float(model.sign)
    return World(
        first=_as(np.int64, offsets(counts)),
        worth=_as(float, sign * worth),
        starts=lottery_of(Rows(np.array([0, len(starts)]), starts, model.start[starts])),
        branches=lottery_of(Rows(law.start, law.link, law.probability)),
        entry=_as(np.int64, law.entry),
        sure_reward=_as(float, law.sure_reward),
        reward=_as(float, law.reward),
        noise=_as(np.int8, law.noise),
        shape=_as(float, law.shape),
        sign=sign,
        states_per_step=len(model.states) if horizon else 0,
    )


def lottery_of(rows: Rows) -> Lottery:
    # Taking 1 off after each row keeps the running total small, and so keeps its digits.
    probability = _as(float, rows.probability)
    row = owners(rows.start)
    running = np.cumsum(probability - (np.diff(row, prepend=row[:1]) != 0))
    before = (running - probability)[rows.start[row]]
    return Lottery(_as(np.int64, rows.start), _as(np.int64, rows.target), running - before)


def steps_of(policy: Policy) -> list[Policy]:
    """The policy of each step under a horizon, and otherwise the policy alone."""
    horizon = policy.model.criterion.horizon
    steps = list(policy.schedule()) if policy.schedule and horizon else [policy] * max(horizon, 1)
    if len(steps) != max(horizon, 1):
        raise policy.model.error(f"the policy has {len(steps)} steps, but the horizon is {horizon}")
    return steps


def policy_lottery(policy: Policy) -> Lottery:
    """A row for each state, whose prizes are pairs."""
    choices = len(policy.model.action_of)
    each = [
        Rows(then.rows.start, then.choices + time * choices, then.shares)
        for time, then in enumerate(steps_of(policy))
    ]
    return lottery_of(Rows.stack(each))


def _as(kind: type, numbers: Array) -> Array:
    """Arrays of one kind and layout, so that each loop is compiled only once."""
    return np.require(numbers, kind, ["C", "W"])
