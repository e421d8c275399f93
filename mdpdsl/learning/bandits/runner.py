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
    """There is a state and a row for each run, or one for all runs. The agent sees none of it."""

    simulator: Simulator
    gaps: Array
    """How far each arm's mean is below the best."""
    places: Array
    """Where its pulls are counted."""


class PullStatistics(NamedTuple):
    curves: RunningMoments
    """At each step: the reward, whether a best arm was pulled, and the regret."""
    totals: RunningMoments
    """The pulls of each arm, and then the mean reward."""


def run_batch(
    arms: Arms,
    new_agent: Callable[[], BanditAgent],
    steps: int,
    seed: int,
    is_compiled: bool,
    runs: range,
    meter: Any,
) -> PullStatistics:
    agent, random = new_agent(), generator(seed, runs[0])
    curves = RunningMoments.zeros(len(runs), steps, 3)
    summary = PullStatistics(curves, RunningMoments.zeros(len(runs), len(agent.Q) + 1))
    loop = compiled(pull_arms, type(agent)) if is_compiled else pull_arms
    with np.errstate(over="ignore"):  # In a cold softmax, a weight of exp(−∞) is rightly 0.
        loop(arms, agent, runs[0], summary, meter, random)
    return summary


def pull_arms(
    arms: Arms,
    agent: BanditAgent,
    first_run: int,
    summary: PullStatistics,
    meter: Any,
    random: Generator,
) -> None:
    arms, agent, (curves, totals), random = borrowed((arms, agent, summary, random))
    (simulator, gaps, places), count, overall = arms, len(agent.Q), agent.overall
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
            optimal = 0.0 if gaps[row, arm] else 1.0
            add_sample(curves.mean, curves.squares, (time, 0), reward, weight)
            add_sample(curves.mean, curves.squares, (time, 1), optimal, weight)
            add_sample(curves.mean, curves.squares, (time, 2), regret, weight)
        for arm in range(count):
            add_sample(totals.mean, totals.squares, places[row, arm], agent.N[arm], weight)
        add_sample(totals.mean, totals.squares, count, overall.average, weight)
        meter.runs += 1
