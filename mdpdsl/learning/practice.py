"""One run of a learner in the simulator, and the measurements that are taken on the way."""

from math import isnan, sqrt
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from mdpdsl.arithmetic import Array
from mdpdsl.learning.compiling import part
from mdpdsl.learning.rules import DYNA_Q, SARSA, Agent, Rule, act, best_q, is_idle, observe, plan
from mdpdsl.learning.simulator import Lottery, World, is_end, pick, step

LATE = 0.8
"""The episodes that end after this share of a run show where its return has settled."""


class Budget(NamedTuple):
    size: int
    in_steps: bool
    """Whether `size` counts steps, and not episodes."""
    max_steps: int
    """The most that one episode may take."""


class Diary(NamedTuple):
    """What an onlooker notes. The learner never sees it."""

    truth: Array
    """The exact values, with NaN for those that do not count."""
    marks: Array
    """After how much of the budget the errors are measured."""
    curves: Array
    """At each mark: the largest error, the root mean square, and the mean return since the last."""
    returns: Array
    estimates: Array
    """As of the latest mark."""


@part
def measure(agent: Agent, rule: Rule, diary: Diary, mark: int) -> None:
    values = diary.estimates
    for index in range(len(values)):
        values[index] = agent.v.value[index] if rule.predicts else agent.q.value[index]
    for state in range(len(agent.first) - 1 if rule.spots_idling else 0):
        # Q counts idling once and then going on at its best, which is as good as the state.
        best = best_q(agent, state)
        for pair in range(agent.first[state], agent.first[state + 1]):
            values[pair] = best if is_idle(agent.q.about[pair]) else values[pair]
    largest, squares, count = 0.0, 0.0, 0
    for index in range(len(diary.truth)):
        if not isnan(diary.truth[index]):
            error = abs(values[index] - diary.truth[index])
            largest, squares, count = max(largest, error), squares + error * error, count + 1
    diary.curves[mark, 0], diary.curves[mark, 1] = largest, sqrt(squares / max(count, 1))


def practise(
    world: World,
    policy: Lottery,
    agent: Agent,
    rule: Rule,
    budget: Budget,
    diary: Diary,
    meter: Any,
    random: Generator,
) -> tuple[int, int, int, float]:
    """Return the counts of steps, episodes and cut episodes, and the mean late return."""
    steps = episodes = cut = spent = mark = late = recent = length = 0
    late_total, recent_total, total, weight, share = 0.0, 0.0, 0.0, 1.0, 1 / budget.size
    state, pair = pick(world.starts, 0, random), -1
    while spent < budget.size and not meter.stop:
        if not is_end(world.first, state):
            if rule.predicts:
                pair = pick(policy, state, random)
            elif pair < 0:
                pair = act(agent, rule, state, random)
            following, reward = step(world, pair, random)
            steps, length, next_pair = steps + 1, length + 1, -1
            total += weight * reward
            # Tiny numbers are slow to multiply, and add nothing.
            weight = weight * rule.discount if weight > 1e-100 else 0.0
            is_last = length == budget.max_steps or (budget.in_steps and steps == budget.size)
            if is_end(world.first, following):
                reward, is_last = reward + rule.discount * world.worth[following], True
            elif rule.algorithm == SARSA:
                next_pair = act(agent, rule, following, random)
            observe(agent, rule, state, pair, reward, following, next_pair, is_last)
            if rule.algorithm == DYNA_Q:
                plan(agent, rule, pair, reward, following, random)
            state, pair = following, next_pair

        has_ended = is_end(world.first, state)
        if has_ended or length == budget.max_steps:
            total += weight * world.worth[state] if has_ended else 0.0
            if episodes < len(diary.returns):
                diary.returns[episodes] = total
            episodes, cut = episodes + 1, cut + (not has_ended)
            recent, recent_total = recent + 1, recent_total + total
            if (steps if budget.in_steps else episodes) > LATE * budget.size:
                late, late_total = late + 1, late_total + total
            state, pair, length, total, weight = pick(world.starts, 0, random), -1, 0, 0.0, 1.0

        spent = steps if budget.in_steps else episodes
        agent.clock.done = meter.part = spent * share
        if mark < len(diary.marks) and spent == diary.marks[mark]:
            measure(agent, rule, diary, mark)
            diary.curves[mark, 2] = recent_total / recent if recent else np.nan
            mark, recent, recent_total = mark + 1, 0, 0.0
    return steps, episodes, cut, late_total / late if late else np.nan
