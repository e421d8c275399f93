"""Returns over several steps, for the n-step and Monte Carlo methods."""

from typing import Any

from mdpdsl.learning.agents.base import Step, TabularAgent
from mdpdsl.learning.compiling import jitable
from mdpdsl.model.arithmetic import Array


@jitable
def remember(agent: TabularAgent, step: Step) -> None:
    """Add a step to those that wait for an update, which are `trajectory[oldest:end]`."""
    trajectory, clock = agent.trajectory, agent.clock
    if clock.oldest:
        for index in range(clock.oldest, clock.end):
            trajectory[index - clock.oldest] = trajectory[index]
        clock.oldest, clock.end = 0, clock.end - clock.oldest
    past = trajectory[clock.end]
    past.time, past.state, past.pair, past.reward = step.time, step.state, step.pair, step.reward
    clock.end += 1


@jitable
def take_returns(agent: TabularAgent, bootstrap_value: float) -> Array:
    """Hand over the waiting steps, each with its return G.

    `bootstrap_value` is the estimate of all that comes after the last of them.
    """
    waiting, G = agent.trajectory[agent.clock.oldest : agent.clock.end], bootstrap_value
    for index in range(len(waiting) - 1, -1, -1):
        G = waiting[index].reward + agent.gamma * G
        waiting[index].G = G
    agent.clock.oldest = agent.clock.end
    return waiting


@jitable
def n_step_returns(agent: TabularAgent, step: Step, bootstrap_value: float) -> Array:
    """Remember a step. Hand over the one that has n rewards now, or at an episode's end all."""
    remember(agent, step)
    if step.is_last:
        return take_returns(agent, bootstrap_value)
    if agent.clock.end < agent.settings.n:
        return agent.trajectory[:0]
    oldest = take_returns(agent, bootstrap_value)[:1]
    agent.clock.oldest = 1
    return oldest


@jitable
def visit_counts(agent: TabularAgent, counts: Any) -> bool:
    """Every visit counts, or with `first_visit` only the first of each episode."""
    is_first, counts.last_episode = counts.last_episode != agent.clock.episode, agent.clock.episode
    return is_first or not agent.settings.first_visit


@jitable
def importance_step_size(agent: TabularAgent, past: Any) -> float:
    """W / C for a weighted mean, where C adds up the weights W, and 1 / n for an ordinary one."""
    counts, weight = agent.counts(past), past.weight if agent.settings.is_weighted else 1
    counts.total_weight += weight
    return weight / counts.total_weight if weight else 0
