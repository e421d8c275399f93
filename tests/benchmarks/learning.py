"""What the runner's options and curves cost, beside a plain Numba loop on the same simulator."""

from pathlib import Path

import numpy as np
from scipy import sparse

import mdpdsl
from mdpdsl.learning.batches import generator
from mdpdsl.learning.compiling import borrowed, compiled
from mdpdsl.learning.selection import epsilon_greedy, maximum
from mdpdsl.learning.simulator import policy_distribution, sample, simulator_of, step
from mdpdsl.model.policy import uniform_policy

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


def plain_td(simulator, policy, x, w, gamma, steps, random):
    """Semi-gradient TD(0), with the features that are not 0 listed for each state."""
    simulator, policy, x, w, random = borrowed((simulator, policy, x, w, random))
    (start, index, feature), state = x, sample(simulator.starts, 0, random)
    for _ in range(steps):
        later, delta, _ = step(simulator, sample(policy, state, random), random)
        for k in range(start[later], start[later + 1]):
            delta += gamma * w[index[k]] * feature[k]
        for k in range(start[state], start[state + 1]):
            delta -= w[index[k]] * feature[k]
        for k in range(start[state], start[state + 1]):
            w[index[k]] += ALPHA / 10 * delta * feature[k]
        state = later


def machine():
    return mdpdsl.load(Path(__file__).parent / "models" / "machine.mdp", params={"n": 20})


def contenders():
    """Two functions of the number of steps, which give Q. They draw the same random numbers."""
    model = machine()

    def ours(steps):
        settings = {"alpha": ALPHA, "epsilon": EPSILON, "max_steps": min(steps, 10**7), "seed": 1}
        return mdpdsl.learn(model, steps=steps, compare=False, **settings).estimates

    def plain(steps):
        Q = np.zeros(len(model.action_of))
        compiled(plain_q_learning)(simulator_of(model), Q, model.discount, steps, generator(1, 0))
        return Q

    return ours, plain


def linear_contenders():
    """The same for TD, with eight cosine features. They give the weights."""
    model = machine()
    X = np.cos(np.outer(np.linspace(0, np.pi, len(model.states)), np.arange(8)))
    rows, policy = sparse.csr_array(X), policy_distribution(uniform_policy(model))

    def ours(steps):
        settings = {"alpha": ALPHA / 10, "policy": "uniform", "features": X, "seed": 1}
        return mdpdsl.learn(model, steps=steps, compare=False, **settings).weights

    def plain(steps):
        w, x = np.zeros(8), (rows.indptr, rows.indices, rows.data)
        compiled(plain_td)(
            simulator_of(model), policy, x, w, model.discount, steps, generator(1, 0)
        )
        return w

    return ours, plain


def run(plan: Plan) -> None:
    if plan.wants("loop", "machine"):
        race(plan, "machine", *contenders())
        race(plan, "machine, semi-gradient TD", *linear_contenders())


def race(plan, case, ours, plain):
    steps = 10**5 if plan.quick else 10**7

    def timed(name, work, cap=timing.OUR_CAP):
        work(1)
        return timing.call(name, lambda: (lambda: work(steps), np.asarray), cap, least=3)

    mine = timed("mdpdsl", ours)
    result = report.contest(
        mine,
        ["a plain Numba loop"],
        lambda name, cap: timed(name, plain, cap),
        lambda found: np.allclose(found, mine.answer),
        TARGET,
        plan.patience,
    )
    report.beside("loop", f"{case}, {steps:,} steps", mine, result, TARGET)
