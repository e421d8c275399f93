"""How a gambler chooses an arm, and the loop in which it does so."""

from math import log, sqrt
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from mdpdsl import limits
from mdpdsl.arithmetic import Array
from mdpdsl.errors import MdpError, did_you_mean
from mdpdsl.learning.choosing import by_shares, climb, epsilon_greedy, softmax
from mdpdsl.learning.compiling import part
from mdpdsl.learning.simulator import World, beta, step
from mdpdsl.learning.tallies import Tally, include

USUAL_NUMBERS = {
    "greedy": None,
    "epsilon": 0.1,
    "optimistic": 5.0,
    "ucb": 2.0,
    "thompson": None,
    "softmax": 0.2,
    "gradient": 0.1,
}
GREEDY, EPSILON, OPTIMISTIC, UCB, THOMPSON, SOFTMAX, GRADIENT = range(len(USUAL_NUMBERS))
OPTIMISTIC_STEP = 0.1
"""A sample average would forget the optimistic start at the first pull."""


class Strategy(NamedTuple):
    kind: int
    number: float
    alpha: float = 0.0
    """A constant step size, or 0 for sample averages."""


def read_strategy(text: object) -> Strategy:
    name, colon, written = (word.strip() for word in str(text).partition(":"))
    if name not in USUAL_NUMBERS:
        known = ", ".join(f"{k}:{v:g}" if v else k for k, v in USUAL_NUMBERS.items())
        hint = did_you_mean(name, USUAL_NUMBERS, f"the strategies are {known}")
        raise MdpError(f"there is no strategy {name}", hint=hint)
    kind, usual = list(USUAL_NUMBERS).index(name), USUAL_NUMBERS[name]
    if usual is None and colon:
        raise MdpError(f"{name} takes no number")
    try:
        number = float(written.replace("−", "-")) if colon else usual or 0.0
    except ValueError:
        number = np.nan
    wanted, is_valid = {
        EPSILON: (" from 0 to 1", 0 <= number <= 1),
        UCB: (" from 0 up", number >= 0),
        SOFTMAX: (" above 0", number > 0),
        GRADIENT: (" above 0", number > 0),
    }.get(kind, ("", True))
    if not (is_valid and abs(number) <= limits.LARGEST_REWARD):
        raise MdpError(f"{name} takes a number{wanted}, as in {name}:{usual:g}, not {written!r}")
    return Strategy(kind, number, OPTIMISTIC_STEP if kind == OPTIMISTIC else 0.0)


class Arms(NamedTuple):
    """A row for each run, or one for all runs. Only `is_binary` is shown to the gambler."""

    gaps: Array
    """How far each arm's mean is below the best."""
    places: Array
    """Where its pulls are counted."""
    is_binary: Array


class Gambler(NamedTuple):
    pulls: Array
    means: Array
    squares: Array
    """For each arm, the sum of its rewards' squared distances from their mean."""
    scores: Array
    shares: Array


@part
def sample_means(
    gambler: Gambler, is_binary: Array, sign: float, variance: float, random: Generator
) -> None:
    """Draw from each arm's posterior. `variance`, that of all rewards, counts as one more pull."""
    for arm in range(len(gambler.pulls)):
        pulls, mean = gambler.pulls[arm], gambler.means[arm]
        if is_binary[arm]:
            ones = np.rint(abs(mean) * pulls)
            gambler.scores[arm] = sign * beta(1 + ones, 1 + pulls - ones, random)
        elif pulls:
            deviation = sqrt(gambler.squares[arm] + variance) / pulls
            gambler.scores[arm] = mean + deviation * random.standard_normal()
        else:
            gambler.scores[arm] = np.inf


@part
def choose(gambler: Gambler, strategy: Strategy, time: int, random: Generator) -> int:
    arms, (kind, number, _) = len(gambler.pulls), strategy
    if kind in (SOFTMAX, GRADIENT):
        softmax(gambler.scores, 0, arms, number if kind == SOFTMAX else 1.0, gambler.shares)
        return by_shares(gambler.shares, 0, arms, random)
    if kind == UCB:
        log_time = log(time)
        for arm in range(arms):
            pulls = gambler.pulls[arm]
            bound = gambler.means[arm] + number * sqrt(log_time / pulls) if pulls else np.inf
            gambler.scores[arm] = bound
    return epsilon_greedy(gambler.scores, 0, arms, number if kind == EPSILON else 0.0, random)


@part
def remember(gambler: Gambler, strategy: Strategy, arm: int, reward: float, usual: float) -> None:
    """`usual` is the mean of all rewards so far, this one included."""
    gambler.pulls[arm] += 1
    alpha = strategy.alpha if strategy.alpha else 1 / gambler.pulls[arm]
    include(gambler.means, gambler.squares, arm, reward, alpha)
    if strategy.kind == GRADIENT:
        size = strategy.number * (reward - usual)
        climb(gambler.scores, gambler.shares, 0, len(gambler.pulls), arm, size)
    else:
        gambler.scores[arm] = gambler.means[arm]


def play(
    world: World,
    arms: Arms,
    strategy: Strategy,
    gambler: Gambler,
    first_run: int,
    curves: Tally,
    totals: Tally,
    meter: Any,
    random: Generator,
) -> None:
    """Tally three numbers a step in `curves`, and in `totals` the pulls and the mean reward."""
    count, steps = len(gambler.pulls), len(curves.mean)
    start = world.sign * strategy.number if strategy.kind == OPTIMISTIC else 0.0
    for run in range(curves.samples):
        row, share = (first_run + run) % len(arms.gaps), 1 / (run + 1)
        for arm in range(count):
            gambler.pulls[arm] = gambler.squares[arm] = 0.0
            gambler.means[arm] = gambler.scores[arm] = start
        regret = usual = squares = 0.0
        for time in range(steps):
            if meter.stop:
                return
            if strategy.kind == THOMPSON:
                variance = squares / max(time - 1, 1)
                sample_means(gambler, arms.is_binary, world.sign, variance, random)
            arm = choose(gambler, strategy, time + 1, random)
            _, reward = step(world, world.first[row] + arm, random)
            surprise = reward - usual
            usual += surprise / (time + 1)
            squares += surprise * (reward - usual)
            remember(gambler, strategy, arm, reward, usual)
            gap = arms.gaps[row, arm]
            regret += gap
            include(curves.mean, curves.squares, (time, 0), reward, share)
            include(curves.mean, curves.squares, (time, 1), 0.0 if gap else 1.0, share)
            include(curves.mean, curves.squares, (time, 2), regret, share)
        for arm in range(count):
            include(totals.mean, totals.squares, arms.places[row, arm], gambler.pulls[arm], share)
        include(totals.mean, totals.squares, count, usual, share)
        meter.runs += 1
