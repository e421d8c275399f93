"""Eligibility traces. Those above 0 are the `weight` of each step in the agent's `window`."""

from mdpdsl.learning.agents.base import BaseAgent
from mdpdsl.learning.agents.data import Step
from mdpdsl.learning.compiling import jitable
from mdpdsl.model.arithmetic import Array


@jitable
def mark_eligible(agent: BaseAgent, step: Step) -> Array:
    """Add 1 to the trace of the step's estimate, or replace it by 1. Give all that have a trace."""
    traces, index = agent.trajectory, 0
    while index < agent.window.stop and agent.entry(traces[index]) != agent.entry(step):
        index += 1
    own = traces[index]
    if index == agent.window.stop:
        own.state, own.pair, own.weight = step.state, step.pair, 0
        agent.window.stop += 1
    own.weight = 1 if agent.settings.traces_replace else own.weight + 1
    agent.counts(step).updates += 1
    return traces[: agent.window.stop]


@jitable
def decay_traces(agent: BaseAgent, step: Step) -> None:
    """Multiply each trace by γλ. None outlasts its episode."""
    traces, kept = agent.trajectory, 0
    for index in range(0 if step.is_last else agent.window.stop):
        traces[index].weight *= step.discount * agent.settings.lambda_
        if traces[index].weight > agent.settings.negligible_trace:
            traces[kept] = traces[index]
            kept += 1
    agent.window.stop = kept


@jitable
def clear_traces(agent: BaseAgent) -> None:
    agent.window.stop = 0
