"""What is measured during a run. The agent sees none of it."""

from math import isnan, sqrt
from typing import NamedTuple

import numpy as np

from mdpdsl.learning.agents.base import BaseAgent
from mdpdsl.learning.compiling import Record, jitable
from mdpdsl.learning.settings import Budget
from mdpdsl.model.arithmetic import Array, Doubles, Indices

KEPT_RETURNS, KEPT_RETURNS_BY_STEPS = 1_000_000, 100_000
TRACKED_WEIGHTS = 20
LATE = 0.8
"""The episodes that end after this share of a run show where its return has settled."""
STRETCH = LARGEST_ERROR, RMS_ERROR, RETURNS, POINTS, EPISODES, LENGTHS, TAKEN, VISITS = range(8)
"""The errors at a checkpoint, and the sums since the one before."""


class Totals(Record):
    steps: int
    episodes: int
    cut_short: int
    late: int
    """How many episodes make up `late_return`."""
    checkpoint: int
    taken: int
    visits: int
    late_return: float


class RunMetrics(NamedTuple):
    exact: Array
    """The exact value of each estimate, or NaN where it does not count."""
    checkpoints: Array
    """After how much of the budget the curves get a point. The last is the whole budget."""
    watched: Array
    """Rows of a pair whose tries are counted, and 1 if it takes the action in question."""
    stretches: Array
    weights: Array
    """The first few, at the start and at each checkpoint."""
    returns: Array
    totals: Totals


def new_metrics(
    exact: Doubles, checkpoints: Indices, watched: Indices, budget: Budget, initial: Doubles
) -> RunMetrics:
    kept = min(budget.size, KEPT_RETURNS_BY_STEPS if budget.in_steps else KEPT_RETURNS)
    stretches, totals = np.zeros((len(STRETCH), len(checkpoints))), Totals.zeros()
    weights = np.tile(initial[:TRACKED_WEIGHTS], (len(checkpoints) + 1, 1))
    return RunMetrics(exact, checkpoints, watched, stretches, weights, np.empty(kept), totals)


@jitable
def record_episode(metrics: RunMetrics, G: float, length: int, has_ended: bool, spent: int) -> None:
    totals = metrics.totals
    if totals.episodes < len(metrics.returns):
        metrics.returns[totals.episodes] = G
    totals.episodes, totals.cut_short = totals.episodes + 1, totals.cut_short + (not has_ended)
    metrics.stretches[EPISODES, totals.checkpoint] += 1
    metrics.stretches[RETURNS, totals.checkpoint] += G
    metrics.stretches[LENGTHS, totals.checkpoint] += length
    if spent > LATE * metrics.checkpoints[-1]:
        totals.late, totals.late_return = totals.late + 1, totals.late_return + G


@jitable
def record_checkpoint(metrics: RunMetrics, agent: BaseAgent) -> int:
    """Close a stretch of the run, and give the next checkpoint."""
    totals, point = metrics.totals, metrics.stretches[:, metrics.totals.checkpoint]
    estimates = agent.estimates()
    level = offset(agent, estimates, metrics.exact)
    point[LARGEST_ERROR], point[RMS_ERROR] = errors(estimates, level, metrics.exact)
    for index in range(metrics.weights.shape[1]):
        metrics.weights[totals.checkpoint + 1, index] = agent.weights()[index]
    taken = visits = 0
    for index in range(len(metrics.watched)):
        tries = agent.pairs[metrics.watched[index, 0]].visits
        taken, visits = taken + tries * metrics.watched[index, 1], visits + tries
    point[POINTS], point[TAKEN], point[VISITS] = 1, taken - totals.taken, visits - totals.visits
    totals.checkpoint, totals.taken, totals.visits = totals.checkpoint + 1, taken, visits
    return int(metrics.checkpoints[totals.checkpoint % len(metrics.checkpoints)])


@jitable
def offset(agent: BaseAgent, estimates: Array, exact: Array) -> float:
    """A bias is fixed only up to a constant. This is the mean error, over the visits."""
    total, visits = 0.0, 0
    for index in range(len(exact) if agent.settings.is_average else 0):
        if not isnan(exact[index]):
            own = agent.entries[index].visits
            total, visits = total + own * (estimates[index] - exact[index]), visits + own
    return total / max(visits, 1)


@jitable
def errors(estimates: Array, level: float, exact: Array) -> tuple[float, float]:
    """The largest error, and the root mean square."""
    largest, squares, count = 0.0, 0.0, 0
    for index in range(len(exact)):
        if not isnan(exact[index]):
            error = abs(estimates[index] - level - exact[index])
            largest, squares, count = max(largest, error), squares + error * error, count + 1
    return largest, sqrt(squares / max(count, 1))
