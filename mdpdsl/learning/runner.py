"""The one runner: an agent acts in the simulator until its budget is spent, run after run."""

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from mdpdsl.learning import metrics as measured
from mdpdsl.learning.agents.base import BaseAgent
from mdpdsl.learning.agents.data import Setup, Step
from mdpdsl.learning.agents.gain import beyond_gain, time_so_far
from mdpdsl.learning.batches import generator, merge
from mdpdsl.learning.compiling import as_index, borrowed, compiled
from mdpdsl.learning.curves import Ratio, sums_of
from mdpdsl.learning.exact import softmax_probabilities
from mdpdsl.learning.metrics import RunMetrics, new_metrics, record_checkpoint, record_episode
from mdpdsl.learning.selection import any_of
from mdpdsl.learning.settings import Budget
from mdpdsl.learning.simulator import Simulator, discount_over, is_terminal, sample, step
from mdpdsl.learning.statistics import RunningMoments
from mdpdsl.model.arithmetic import Array
from mdpdsl.model.transitions import reduce_segments


def run_episodes(
    simulator: Simulator,
    agent: BaseAgent,
    budget: Budget,
    metrics: RunMetrics,
    meter: Any,
    random: Generator,
) -> None:
    """One run. It is compiled for each built-in agent, unless the run is very short."""
    simulator, agent, metrics, random = borrowed((simulator, agent, metrics, random))
    first, steps, episodes, spent = simulator.first, 0, 0, 0
    share, checkpoint = 1 / budget.size, metrics.checkpoints[0]
    while spent < budget.size and not meter.stop:
        state, begin, weight = sample(simulator.starts, 0, random), steps, 1.0
        limit, began = begin + budget.max_steps, time_so_far(agent.gain)
        last_step = min(limit, budget.size) if budget.in_steps else limit
        is_last = has_ended = is_terminal(first, state)
        G = simulator.terminal_value[state] if has_ended else 0.0
        while not is_last:
            if budget.exploring_starts and steps == begin:
                pair = any_of(first[state], first[state + 1], random)
            else:
                pair = agent.act(state, random)
            next_state, reward, duration = step(simulator, pair, random)
            discount = discount_over(simulator.timer, duration, agent.gamma)
            state, pair, next_state = as_index(state), as_index(pair), as_index(next_state)
            steps, has_ended = steps + 1, is_terminal(first, next_state)
            if has_ended:
                reward += discount * simulator.terminal_value[next_state]
            is_last = has_ended or steps == last_step or meter.stop > 0
            net = beyond_gain(agent.gain, reward, duration)
            agent.observe(Step(steps, state, pair, net, next_state, is_last, discount), random)
            state = next_state
            if weight > 1e-120:  # Tiny numbers are slow to multiply, and add nothing.
                G, weight = G + weight * reward, weight * discount
            if budget.in_steps:
                agent.run.progress = meter.part = steps * share
                if steps == checkpoint and not is_last:
                    checkpoint = record_checkpoint(metrics, agent)
        episodes += 1
        spent = steps if budget.in_steps else episodes
        if time_so_far(agent.gain) > began:
            G /= time_so_far(agent.gain) - began  # Under `average`, a return is a mean over time.
        if has_ended or steps == limit:
            record_episode(metrics, G, steps - begin, has_ended, spent)
        agent.run.progress = meter.part = spent * share
        if spent == checkpoint:
            checkpoint = record_checkpoint(metrics, agent)
    metrics.totals.steps, meter.runs, meter.part = steps, meter.runs + 1, 0.0


class RunConfig(NamedTuple):
    """All that a run needs, wherever it takes place."""

    simulator: Simulator
    agent_class: type[BaseAgent]
    setup: Setup
    custom: Callable[[Setup, Generator], BaseAgent] | None
    """It makes a user's own agent."""
    budget: Budget
    exact: Array
    checkpoints: Array
    ratio: Ratio | None
    seed: int
    states: int
    """How many the model has. Under a horizon the simulator has more."""
    evaluated_runs: int
    is_compiled: bool


class RunStatistics(NamedTuple):
    """What some runs came to."""

    estimates: RunningMoments
    values: RunningMoments
    scores: RunningMoments
    """Q, or for a softmax policy the probabilities."""
    visits: RunningMoments
    curves: RunningMoments
    """The first rows of the stretches: the two errors, and the mean return."""
    sums: RunningMoments
    """For the curve that was asked for."""
    returns: RunningMoments
    totals: RunningMoments
    """Steps, episodes, episodes cut short, the late return, and the gain."""
    weights: RunningMoments
    tracked_weights: RunningMoments
    own_scores: list[Array]


def run_batch(config: RunConfig, runs: range, meter: Any) -> RunStatistics:
    wanted = (run for run in runs if run == runs[0] or not meter["stop"])
    # Estimates that diverge are refused afterwards.
    with np.errstate(all="ignore"):
        return reduce(merge, (_run(config, run, meter) for run in wanted))


def _run(config: RunConfig, run: int, meter: Any) -> RunStatistics:
    setup, random = config.setup, generator(config.seed, run)
    agent = config.custom(setup, random) if config.custom else config.agent_class.create(setup)
    watched = config.ratio.watched if config.ratio else np.zeros((0, 2), np.int64)
    metrics = new_metrics(config.exact, config.checkpoints, watched, config.budget, agent.weights())
    loop = compiled(run_episodes, type(agent)) if config.is_compiled else run_episodes
    loop(config.simulator, agent, config.budget, metrics, meter, random)
    estimates, scores = agent.estimates(), agent.preferences()
    gain = 0.0
    if agent.gain is not None:
        gain = agent.gain.estimate
        estimates = estimates - measured.offset(agent, estimates, config.exact)
    first = agent.first[: config.states + 1]
    if agent.predicts:
        values = estimates[: config.states]
    elif agent.is_softmax:
        scores = softmax_probabilities(agent.first, scores)
        values = reduce_segments(np.add, (scores * estimates)[: first[-1]], first)
    else:
        # Each run's own maximum counts: the maximum of the mean Q would hide its bias.
        values = reduce_segments(np.maximum, estimates[: first[-1]], first)
    visits = agent.entries["visits"].astype(float)
    counted = metrics.totals
    late_return = counted.late_return / counted.late if counted.late else np.nan
    totals = np.array([counted.steps, counted.episodes, counted.cut_short, late_return, gain])
    returns = metrics.returns[: counted.episodes]
    stretches = metrics.stretches
    curves = stretches[: measured.RETURNS + 1].copy()
    curves[measured.RETURNS] /= stretches[measured.EPISODES]
    sums = sums_of(config.ratio, stretches, config.checkpoints) if config.ratio else np.zeros(0)
    weights = agent.weights(), metrics.weights
    samples = estimates, values, scores, visits, curves, sums, returns, totals, *weights
    own = [scores] if run < config.evaluated_runs else []
    return RunStatistics._make([*map(RunningMoments.of, samples), own])
