"""Some runs of one strategy, and their means at each step."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from mdpdsl.learning.bandits.base import BanditAgent
from mdpdsl.learning.batches import generator
from mdpdsl.learning.compiling import borrowed, compiled
from mdpdsl.learning.simulator import Simulator, step
from mdpdsl.learning.statistics import RunningMoments, add_sample
from mdpdsl.model.arithmetic import Array


class Arms(NamedTuple):
    """How far each arm's mean is below the best, and where its pulls are counted.

    There is a row for each run, or one for all runs. The agent sees none of it.
    """

    gaps: Array
    places: Array


class PullStatistics(NamedTuple):
    curves: RunningMoments
    """At each step: the reward, whether a best arm was pulled, and the regret."""
    totals: RunningMoments
    """The pulls of each arm, and then the mean reward."""


def run_batch(
    simulator: Simulator,
    arms: Arms,
    new_agent: Callable[[], BanditAgent],
    steps: int,
    seed: int,
    is_compiled: bool,
    runs: range,
    meter: Any,
) -> PullStatistics:
    agent, random = new_agent(), generator(seed, runs[0])
    curves = RunningMoments(len(runs), *np.zeros((2, steps, 3)))
    summary = PullStatistics(curves, RunningMoments(len(runs), *np.zeros((2, len(agent.Q) + 1))))
    loop = compiled(pull_arms, type(agent)) if is_compiled else pull_arms
    with np.errstate(over="ignore"):  # In a cold softmax, a weight of exp(−∞) is rightly 0.
        loop(simulator, arms, agent, runs[0], summary, meter, random)
    return summary


def pull_arms(
    simulator: Simulator,
    arms: Arms,
    agent: BanditAgent,
    first_run: int,
    summary: PullStatistics,
    meter: Any,
    random: Generator,
) -> None:
    simulator, agent, (curves, totals), random = borrowed((simulator, agent, summary, random))
    (gaps, places), count, overall = borrowed(arms), len(agent.Q), agent.overall
    for run in range(curves.samples):
        row, weight, regret = (first_run + run) % len(gaps), 1 / (run + 1), 0.0
        overall.pulls, overall.average, overall.squares = 0, 0.0, 0.0
        for arm in range(count):
            agent.N[arm] = agent.squares[arm] = agent.scores[arm] = 0.0
            agent.Q[arm] = agent.initial()
        for time in range(len(curves.mean)):
            if meter.stop:
                return
            arm = agent.choose(random)
            _, reward, _ = step(simulator, simulator.first[row] + arm, random)
            agent.N[arm] += 1
            overall.pulls, deviation = time + 1, reward - overall.average
            overall.average += deviation / overall.pulls
            overall.squares += deviation * (reward - overall.average)
            agent.learn(arm, reward)
            regret += gaps[row, arm]
            add_sample(curves.mean, curves.squares, (time, 0), reward, weight)
            add_sample(
                curves.mean, curves.squares, (time, 1), 0.0 if gaps[row, arm] else 1.0, weight
            )
            add_sample(curves.mean, curves.squares, (time, 2), regret, weight)
        for arm in range(count):
            add_sample(totals.mean, totals.squares, places[row, arm], agent.N[arm], weight)
        add_sample(totals.mean, totals.squares, count, overall.average, weight)
        meter.runs += 1
