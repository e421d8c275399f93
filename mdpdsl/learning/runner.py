"""One run: an agent acts in the simulator, episode after episode, until its budget is spent."""

from typing import Any

from numpy.random import Generator

from mdpdsl.learning.agents.base import Step, TabularAgent
from mdpdsl.learning.compiling import borrowed
from mdpdsl.learning.metrics import RunMetrics, record_episode, record_progress
from mdpdsl.learning.settings import Budget
from mdpdsl.learning.simulator import Simulator, is_terminal, sample, step


def run_episodes(
    simulator: Simulator,
    agent: TabularAgent,
    budget: Budget,
    metrics: RunMetrics,
    meter: Any,
    random: Generator,
) -> None:
    simulator, agent, metrics, random = borrowed((simulator, agent, metrics, random))
    steps = episodes = spent = 0
    while spent < budget.size and not meter.stop:
        state, length, weight = sample(simulator.starts, 0, random), 0, 1.0
        is_last = has_ended = is_terminal(simulator.first, state)
        G = simulator.terminal_value[state] if has_ended else 0.0
        while not is_last:
            pair = agent.act(state, random)
            next_state, reward = step(simulator, pair, random)
            has_ended = is_terminal(simulator.first, next_state)
            if has_ended:
                reward += agent.gamma * simulator.terminal_value[next_state]
            steps, length = steps + 1, length + 1
            is_spent = (budget.in_steps and steps == budget.size) or meter.stop
            is_last = has_ended or length == budget.max_steps or is_spent
            agent.observe(Step(steps, state, pair, reward, next_state, is_last), random)
            state, G = next_state, G + weight * reward
            # Tiny numbers are slow to multiply, and add nothing.
            weight = weight * agent.gamma if weight > 1e-120 else 0.0
            if budget.in_steps and not is_last:
                record_progress(metrics, agent, steps, meter)
        episodes += 1
        spent = steps if budget.in_steps else episodes
        if has_ended or length == budget.max_steps:
            record_episode(metrics, G, has_ended, spent)
        record_progress(metrics, agent, spent, meter)
    metrics.totals.steps = steps
