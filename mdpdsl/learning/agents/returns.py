"""Returns over several steps, for the n-step and Monte Carlo methods."""

from mdpdsl.learning.agents.base import BaseAgent, ratio_of
from mdpdsl.learning.agents.data import PastStep, Step
from mdpdsl.learning.compiling import jitable
from mdpdsl.model.arithmetic import Array


@jitable
def remember(agent: BaseAgent, step: Step) -> None:
    """Add a step to those that wait for an update, in the agent's `window`."""
    trajectory, window = agent.trajectory, agent.window
    if window.start:
        for index in range(window.start, window.stop):
            trajectory[index - window.start] = trajectory[index]
        window.start, window.stop = 0, window.stop - window.start
    past = trajectory[window.stop]
    past.time, past.state, past.pair, past.reward = step.time, step.state, step.pair, step.reward
    past.discount = step.discount
    window.stop += 1


@jitable
def take_returns(agent: BaseAgent, bootstrap_value: float) -> Array:
    """Hand over the waiting steps, each with its return G, and the product of its ratios ρ.

    `bootstrap_value` is the estimate of all that comes after the last of them.
    """
    waiting, G = agent.trajectory[agent.window.start : agent.window.stop], bootstrap_value
    W: float = 1
    for index in range(len(waiting) - 1, -1, -1):
        G = waiting[index].reward + waiting[index].discount * G
        W *= ratio_of(agent.ratios, waiting[index].pair)
        waiting[index].G, waiting[index].weight = G, W
    agent.window.start = agent.window.stop
    return waiting


@jitable
def n_step_returns(agent: BaseAgent, step: Step, bootstrap_value: float) -> Array:
    """Remember a step. Hand over the one that has n rewards now, or at an episode's end all."""
    remember(agent, step)
    if step.is_last:
        return take_returns(agent, bootstrap_value)
    if agent.window.stop < agent.settings.n:
        return agent.trajectory[:0]
    oldest = take_returns(agent, bootstrap_value)[:1]
    agent.window.start = 1
    return oldest


@jitable
def later_ratios(agent: BaseAgent, past: PastStep) -> float:
    """The product of ρ over the steps after this one, under the agent's policy as it is now."""
    W: float = 1
    for later in agent.trajectory[: agent.window.stop]:
        if later.time > past.time:
            W *= agent.ratio(later.state, later.pair)
    return W


@jitable
def visit_counts(agent: BaseAgent, past: PastStep) -> bool:
    """Every visit counts, or with `first_visit` only the first of each episode."""
    counts = agent.entries[agent.entry(past)]
    is_first, counts.last_episode = counts.last_episode != agent.run.episode, agent.run.episode
    return is_first or not agent.settings.first_visit
