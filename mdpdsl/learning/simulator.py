"""The one simulator: where an episode starts, and what an action leads to.

Under a horizon the time is jitable of what a learner must know, so the simulator has a copy of
the model's states for each step. A *pair* is a state, in that sense, with one of its actions.
Costs are negated here, so that every learner maximises.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from mdpdsl.learning.compiling import jitable
from mdpdsl.model.arithmetic import Arithmetic, Array
from mdpdsl.model.model import Model
from mdpdsl.model.outcomes import Noise
from mdpdsl.model.policy import Policy
from mdpdsl.model.transitions import Rows, offsets, owners
from mdpdsl.solvers.api import require_model

MAX_TIMED_PAIRS = 50_000_000
NORMAL, BETA, GAMMA = int(Noise.NORMAL), int(Noise.BETA), int(Noise.GAMMA)


class Categorical(NamedTuple):
    """A distribution in each row, as in `Rows`, with cumulative probabilities."""

    indptr: Array
    outcome: Array
    cumulative: Array


class Simulator(NamedTuple):
    """A model's `Outcomes`, ready to draw from."""

    first: Array
    """The pairs of state s are `first[s]:first[s + 1]`. Where there are none, an episode ends."""
    terminal_value: Array
    """The value of a state, if an episode ends there."""
    starts: Categorical
    branches: Categorical
    entry: Array
    sure_reward: Array
    reward: Array
    noise: Array
    shape: Array
    sign: float
    states_per_step: int
    """0 unless there is a horizon."""


@jitable
def draw(categorical: Categorical, row: int, random: Generator) -> int:
    """The position of a random entry of the row, found by bisection."""
    index, count = categorical.indptr[row], categorical.indptr[row + 1] - categorical.indptr[row]
    if count > 1:
        uniform = random.random()
        while count > 1:
            half = count >> 1
            index += half * (categorical.cumulative[index + half - 1] <= uniform)
            count -= half
    return index  # type: ignore[no-any-return]


@jitable
def sample(categorical: Categorical, row: int, random: Generator) -> int:
    """A random outcome of the row."""
    return categorical.outcome[draw(categorical, row, random)]  # type: ignore[no-any-return]


@jitable
def step(simulator: Simulator, pair: int, random: Generator) -> tuple[int, float]:
    """The next state and the reward, drawn together by a walk through the chance nodes."""
    choice, next_copy = pair, 0
    if simulator.states_per_step:
        time, choice = divmod(pair, len(simulator.entry))
        next_copy = (time + 1) * simulator.states_per_step
    link, reward = ~simulator.entry[choice], simulator.sure_reward[choice]
    while link < 0:
        branch = draw(simulator.branches, ~link, random)
        link = simulator.branches.outcome[branch]
        reward += simulator.reward[branch]
        if simulator.noise[branch]:
            a, b = simulator.shape[branch, 0], simulator.shape[branch, 1]
            if simulator.noise[branch] == NORMAL:
                reward += b * random.standard_normal()
            elif simulator.noise[branch] == BETA:
                reward += random.beta(a, b) - a / (a + b)
            elif simulator.noise[branch] == GAMMA:
                reward += random.gamma(a, b) - a * b
            else:
                reward += random.lognormal(a, b) - np.exp(a + b * b / 2)
    return link + next_copy, simulator.sign * reward


@jitable
def is_terminal(first: Array, state: int) -> bool:
    return first[state] == first[state + 1]  # type: ignore[no-any-return]


def in_doubles(model: Model) -> Model:
    """The model in floating point, if it can be simulated."""
    require_model(model)
    model.require_finite_values("a simulation")
    model.require_one_step("a simulation")
    return model.rebuilt(arithmetic=Arithmetic.FLOAT) if model.is_exact else model


def simulator_of(model: Model) -> Simulator:
    law, horizon = model.outcomes, model.criterion.horizon
    counts, values = np.diff(model.first_choice), model.terminal_values
    if model.criterion.is_average:
        values = np.zeros(len(counts))
    if horizon:
        size = horizon * max(len(model.action_of), len(counts))
        if size > MAX_TIMED_PAIRS:
            raise model.error(
                f"all steps together have {size:,} choices; the limit is {MAX_TIMED_PAIRS:,}",
                hint="shorten the horizon, or use a discount in its place",
            )
        counts = np.append(np.tile(counts, horizon), np.zeros_like(counts))
        last = np.where(model.is_terminal, values, model.final_values)
        values = np.append(np.tile(values, horizon), last)
    sign = float(model.sign)
    return Simulator(
        first=_as(np.int64, offsets(counts)),
        terminal_value=_as(float, sign * values),
        starts=categorical_over(model.start),
        branches=categorical_of(Rows(law.start, law.link, law.probability)),
        entry=_as(np.int64, law.entry),
        sure_reward=_as(float, law.sure_reward),
        reward=_as(float, law.reward),
        noise=_as(np.int8, law.noise),
        shape=_as(float, law.shape),
        sign=sign,
        states_per_step=len(model.states) if horizon else 0,
    )


def categorical_of(rows: Rows) -> Categorical:
    # Taking 1 off after each row keeps the running total small, and so keeps its digits.
    probability = _as(float, rows.probability)
    row = owners(rows.indptr)
    running = np.cumsum(probability - (np.diff(row, prepend=row[:1]) != 0))
    before = (running - probability)[rows.indptr[row]]
    return Categorical(_as(np.int64, rows.indptr), _as(np.int64, rows.indices), running - before)


def categorical_over(probabilities: Array) -> Categorical:
    """One row, whose outcomes are positions in the array."""
    possible = np.flatnonzero(probabilities)
    return categorical_of(Rows(np.array([0, len(possible)]), possible, probabilities[possible]))


def steps_of(policy: Policy) -> list[Policy]:
    """The policy of each step under a horizon, and otherwise the policy alone."""
    horizon = policy.model.criterion.horizon
    steps = list(policy.schedule()) if policy.schedule and horizon else [policy] * max(horizon, 1)
    if len(steps) != max(horizon, 1):
        raise policy.model.error(f"the policy has {len(steps)} steps, but the horizon is {horizon}")
    return steps


def policy_distribution(policy: Policy) -> Categorical:
    """A row for each state, whose outcomes are pairs."""
    choices = len(policy.model.action_of)
    each = [
        Rows(then.rows.indptr, then.choices + time * choices, then.probabilities)
        for time, then in enumerate(steps_of(policy))
    ]
    return categorical_of(Rows.stack(each))


def _as(kind: type, numbers: Array) -> Array:
    """Arrays of one kind and layout, so that each loop is compiled only once."""
    return np.require(numbers, kind, ["C", "W"])
