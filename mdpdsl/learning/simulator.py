"""The one simulator: where an episode starts, and what an action leads to.

Under a horizon the time is part of what a learner must know, so the simulator has a copy of
the model's states for each step. A *pair* is a state, in that sense, with one of its actions.
Costs are negated here, so that every learner maximises.
"""

from collections.abc import Sequence
from math import exp, expm1, inf
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from mdpdsl.learning.compiling import jitable
from mdpdsl.model.arithmetic import Array, Doubles, Indices
from mdpdsl.model.discounting import rate_of
from mdpdsl.model.model import Model
from mdpdsl.model.outcomes import CarriedVariables, Noise, Outcomes, row_and_shift
from mdpdsl.model.policy import Policy
from mdpdsl.model.transitions import Rows, offsets, owners
from mdpdsl.model.untimed import untimed
from mdpdsl.solvers.checks import require_model, steps_of

MAX_TIMED_PAIRS = 50_000_000
NORMAL, BETA, GAMMA = int(Noise.NORMAL), int(Noise.BETA), int(Noise.GAMMA)


class Categorical(NamedTuple):
    """A distribution in each row, as in `Rows`, with cumulative probabilities."""

    indptr: Array
    outcome: Array
    cumulative: Array


class Timer(NamedTuple):
    """A model's `Timing`, ready to draw from."""

    is_race: Array
    rate: Array
    flow: Array
    sure_duration: Array
    duration: Array
    """That of each branch."""
    alpha: float
    """The discount rate."""
    is_average: bool


class Simulator(NamedTuple):
    """A model's `Outcomes`, ready to draw from."""

    first: Array
    """The pairs of state s are `first[s]:first[s + 1]`. Where there are none, an episode ends."""
    terminal_value: Array
    """The value of a state, if an episode ends there."""
    starts: Categorical
    branches: Categorical
    carried: CarriedVariables | None
    entry: Array
    sure_reward: Array
    reward: Array
    noise: Array
    deviation: Array
    """Of each branch's noise, if that is normal."""
    shape: Array | None
    """The two parameters of each branch's noise, or None if all noise is normal."""
    sign: float
    next_copy: Array
    """Under a horizon, the first state of the step that follows each pair. Otherwise empty."""
    timer: Timer | None


jitable(row_and_shift)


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
def step(simulator: Simulator, pair: int, random: Generator) -> tuple[int, float, float]:
    """The next state, the reward and the time taken, drawn by a walk through the chance nodes."""
    next_copy = simulator.next_copy[pair] if len(simulator.next_copy) else 0
    link, reward, duration = ~simulator.entry[pair], simulator.sure_reward[pair], 0.0
    while link < 0:
        row, shift = _row_and_shift(simulator.carried, ~link)
        branch = draw(simulator.branches, row, random)
        link = simulator.branches.outcome[branch] - shift
        reward += simulator.reward[branch]
        duration += _duration(simulator.timer, branch)
        if simulator.noise[branch] == NORMAL:
            reward += simulator.deviation[branch] * random.standard_normal()
        elif simulator.noise[branch]:
            reward += _skewed_noise(simulator.shape, simulator.noise[branch], branch, random)
    reward, duration = _in_time(simulator.timer, pair, reward, duration, random)
    return link + next_copy, simulator.sign * reward, duration


# Numba compiles no branch that an argument of None rules out, which saves a first run a second.


@jitable
def discount_over(timer: Timer | None, duration: float, gamma: float) -> float:
    if timer is None:
        return gamma
    return exp(-timer.alpha * duration) if duration < inf else 0.0


@jitable
def _duration(timer: Timer | None, branch: int) -> float:
    if timer is None:
        return 0.0
    return timer.duration[branch]  # type: ignore[no-any-return]


@jitable
def _in_time(
    timer: Timer | None, pair: int, reward: float, duration: float, random: Generator
) -> tuple[float, float]:
    """What the step is worth when it begins, and how long it takes."""
    if timer is None:
        return reward, 1.0
    if not timer.is_race[pair]:
        return reward, timer.sure_duration[pair] + duration
    rate, flow, alpha = timer.rate[pair], timer.flow[pair], timer.alpha
    if rate:
        wait = random.standard_exponential() / rate
    elif alpha or not (flow or timer.is_average):
        return flow / alpha if alpha else 0.0, inf
    else:
        # What adds up for ever is followed one unit of time after another.
        wait = 1.0
    if not alpha:
        return flow * wait + reward, wait
    return -flow * expm1(-alpha * wait) / alpha + reward * exp(-alpha * wait), wait


@jitable
def _row_and_shift(carried: CarriedVariables | None, node: int) -> tuple[int, int]:
    if carried is None:
        return node, 0
    return row_and_shift(carried, node)


@jitable
def _skewed_noise(shape: Doubles | None, noise: int, branch: int, random: Generator) -> float:
    if shape is None:
        return 0.0
    a, b = float(shape[branch, 0]), float(shape[branch, 1])
    if noise == BETA:
        return random.beta(a, b) - a / (a + b)
    if noise == GAMMA:
        return random.gamma(a, b) - a * b
    return random.lognormal(a, b) - exp(a + b * b / 2)


@jitable
def is_terminal(first: Array, state: int) -> bool:
    return first[state] == first[state + 1]  # type: ignore[no-any-return]


def in_doubles(model: Model) -> Model:
    """The model in floating point, if a learner can explore it."""
    require_model(model)
    model.require_finite_values("learning")
    return model.in_doubles()


def models_of(model: Model) -> list[Model]:
    """The model of each step under a horizon, and otherwise the model alone."""
    size = model.criterion.horizon * max(len(model.action_of), len(model.states))
    if size > MAX_TIMED_PAIRS:
        raise model.error(
            f"all steps together have {size:,} choices; the limit is {MAX_TIMED_PAIRS:,}",
            hint="shorten the horizon, or use a discount in its place",
        )
    return list(model.steps())


def first_pairs(models: Sequence[Model]) -> Indices:
    """Where the pairs of each step begin, and at last how many there are."""
    return offsets(np.array([len(then.action_of) for then in models]))


def simulator_of(model: Model) -> Simulator:
    models, horizon, sign = models_of(model), model.criterion.horizon, float(model.sign)
    counts = [np.diff(then.first_choice) for then in models]
    values = [np.where(model.criterion.is_average, 0.0, then.terminal_values) for then in models]
    next_copy: Indices = np.zeros(0, int)
    if horizon:
        counts.append(np.zeros_like(counts[0]))
        values.append(model.values_at_the_end)
        next_copy = (owners(first_pairs(models)) + 1) * len(model.states)
    # Steps that share a model share its chance nodes too.
    distinct = list(dict.fromkeys(models))
    law, first = Outcomes.joined([then.outcomes for then in distinct]), first_pairs(distinct)
    own = {then: slice(first[index], first[index + 1]) for index, then in enumerate(distinct)}
    is_skewed = (law.noise != 0) & (law.noise != NORMAL)
    return Simulator(
        first=_as(np.int64, offsets(np.concatenate(counts))),
        terminal_value=sign * _joined(float, values),
        starts=categorical_over(model.start),
        branches=categorical_of(Rows(law.start, law.link, law.probability)),
        carried=law.carried and CarriedVariables(*(_as(np.int64, each) for each in law.carried)),
        entry=_joined(np.int64, [law.entry[own[then]] for then in models]),
        sure_reward=_joined(float, [law.sure_reward[own[then]] for then in models]),
        reward=_as(float, law.reward),
        noise=_as(np.int8, law.noise),
        deviation=_as(float, law.shape[:, 1]),
        shape=_as(float, law.shape) if is_skewed.any() else None,
        sign=sign,
        next_copy=_as(np.int64, next_copy),
        timer=_timer(model, len(law.reward)),
    )


def _timer(model: Model, branches: int) -> Timer | None:
    if not (timing := model.timing):
        return None
    law = timing.law
    durations = (
        (law.sure_reward, law.reward) if law else (timing.duration.values, np.zeros(branches))
    )
    rate, flow, sure, duration = (
        _as(float, each) for each in (timing.rate.values, timing.flow.values, *durations)
    )
    alpha, is_average = rate_of(model.criterion) + 0.0, model.criterion.is_average
    return Timer(_as(bool, timing.is_race), rate, flow, sure, duration, alpha, is_average)


def discounted_away(model: Model) -> Doubles:
    """For each choice, 1 − γ. With time, that is a mean over the step's length."""
    if not (model.timing and model.criterion.kind == "discounted"):
        return np.full(len(model.action_of), float(1 - model.criterion.discount))
    plain = untimed(model)
    return plain.transitions.expect(1.0 * (np.arange(len(plain.states)) == len(model.states)))


def categorical_of(rows: Rows) -> Categorical:
    # Taking 1 off after each row keeps the running total small, and so keeps its digits.
    probability = _as(float, rows.probability)
    row = owners(rows.indptr)
    running = np.cumsum(probability - (np.diff(row, prepend=row[:1]) != 0))
    before = (running - probability)[rows.indptr[row]]
    return Categorical(_as(np.int64, rows.indptr), _as(np.int64, rows.indices), running - before)


def categorical_over(probabilities: Doubles) -> Categorical:
    """One row, whose outcomes are positions in the array."""
    possible = np.flatnonzero(probabilities)
    return categorical_of(Rows(np.array([0, len(possible)]), possible, probabilities[possible]))


def policy_distribution(policy: Policy) -> Categorical:
    """A row for each state, whose outcomes are pairs."""
    steps = steps_of(policy)
    each = [
        Rows(then.rows.indptr, then.choices + first, then.probabilities)
        for then, first in zip(steps, first_pairs([then.model for then in steps]), strict=False)
    ]
    return categorical_of(Rows.stack(each))


def _joined(kind: type, parts: Sequence[Array]) -> Array:
    return _as(kind, parts[0] if len(parts) == 1 else np.concatenate(parts))


def _as(kind: type, numbers: Array) -> Array:
    """Arrays of one kind and layout, so that each loop is compiled only once."""
    return np.require(numbers, kind, ["C", "W"])
