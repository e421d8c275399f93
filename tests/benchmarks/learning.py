"""What the runner's options and curves cost, beside a plain Numba loop on the same simulator."""

from pathlib import Path

import numpy as np

import mdpdsl
from mdpdsl.learning.batches import generator
from mdpdsl.learning.compiling import borrowed, compiled
from mdpdsl.learning.selection import epsilon_greedy, maximum
from mdpdsl.learning.simulator import sample, simulator_of, step

from . import report, timing
from .plan import Plan

ALPHA, EPSILON, TARGET = 0.1, 0.1, 0.8


def plain_q_learning(simulator, Q, gamma, steps, random):
    """For a task that never ends."""
    simulator, Q, random = borrowed((simulator, Q, random))
    first, state = simulator.first, sample(simulator.starts, 0, random)
    for _ in range(steps):
        pair = epsilon_greedy(Q, first[state], first[state + 1], EPSILON, random)
        state, reward, _ = step(simulator, pair, random)
        Q[pair] += ALPHA * (reward + gamma * maximum(Q, first[state], first[state + 1]) - Q[pair])


def contenders():
    """Two functions of the number of steps, which give Q. They draw the same random numbers."""
    model = mdpdsl.load(Path(__file__).parent / "models" / "machine.mdp", params={"n": 20})

    def ours(steps):
        settings = {"alpha": ALPHA, "epsilon": EPSILON, "max_steps": min(steps, 10**7), "seed": 1}
        return mdpdsl.learn(model, steps=steps, compare=False, **settings).estimates

    def plain(steps):
        Q = np.zeros(len(model.action_of))
        compiled(plain_q_learning)(simulator_of(model), Q, model.discount, steps, generator(1, 0))
        return Q

    return ours, plain


def run(plan: Plan) -> None:
    if not plan.wants("loop", "machine"):
        return
    steps, (ours, plain) = 10**5 if plan.quick else 10**7, contenders()

    def timed(name, work, cap=timing.OUR_CAP):
        work(1)
        return timing.call(name, lambda: (lambda: work(steps), np.asarray), cap, least=3)

    mine = timed("mdpdsl", ours)
    result = report.contest(
        mine,
        ["a plain Numba loop"],
        lambda name, cap: timed(name, plain, cap),
        lambda Q: np.allclose(Q, mine.answer),
        TARGET,
        plan.patience,
    )
    report.beside("loop", f"machine, {steps:,} steps", mine, result, TARGET)
