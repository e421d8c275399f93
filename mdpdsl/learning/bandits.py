"""`bandit`: strategies side by side, on a model with one state."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mdpdsl.arithmetic import Array
from mdpdsl.errors import MdpError
from mdpdsl.learning.batches import chosen_seed, generator, in_batches, whole_number
from mdpdsl.learning.compiling import compiled
from mdpdsl.learning.results import Contest, Performance
from mdpdsl.learning.settings import real_number
from mdpdsl.learning.simulator import World, in_doubles, world_of
from mdpdsl.learning.strategies import THOMPSON, Arms, Gambler, Strategy, play, read_strategy
from mdpdsl.learning.tallies import Band, Tally
from mdpdsl.model import Criterion, Model
from mdpdsl.rows import runs as consecutive

USUAL_STRATEGIES = ("greedy", "epsilon:0.1", "ucb:2", "thompson", "gradient:0.1")
USUAL_STEPS = 1000
MOST_STEPS, MOST_RUNS, MOST_HIDDEN_ARMS = 5_000_000, 100_000_000, 10_000_000
MOST_PATHS = 20_000_000
"""Arms with more ways to a reward than this are not searched for being 0 or 1."""


def bandit(
    model: Model,
    strategies: str | Iterable[str] | None = None,
    *,
    steps: int | None = None,
    runs: int = 2000,
    seed: int | None = None,
    alpha: float | None = None,
) -> Contest:
    """Play each strategy, such as "epsilon:0.1", for `runs` runs of `steps` pulls.

    `alpha` is a constant step size, in place of sample averages; thompson keeps its posterior.
    """
    model = in_doubles(model)
    _require_bandit(model)
    steps = (model.criterion.horizon or USUAL_STEPS) if steps is None else steps
    steps, runs = whole_number("steps", steps, MOST_STEPS), whole_number("runs", runs, MOST_RUNS)
    if alpha is not None and not 0 < real_number("alpha", alpha) <= 1:
        raise MdpError(f"alpha must be above 0 and at most 1, and is {alpha}")
    names: Any = strategies or USUAL_STRATEGIES
    if isinstance(names, str) or not isinstance(names, Iterable):
        names = [names]
    chosen, seed = {str(name): read_strategy(name) for name in names}, chosen_seed(seed)

    count, played = len(model.action_of), model
    if model.hidden:
        if runs * count > MOST_HIDDEN_ARMS:
            message = f"all runs together have {runs * count:,} arms with hidden values"
            raise MdpError(
                f"{message}; the limit is {MOST_HIDDEN_ARMS:,}", hint="ask for fewer runs"
            )
        played = model.with_hidden_values(runs, seed)
    # Every pull is judged by its own reward, whatever the criterion.
    world = world_of(replace(played, criterion=Criterion("average")))
    means = played.reward.mean.reshape(-1, count)
    gaps = (world.sign * means).max(axis=1, keepdims=True) - world.sign * means
    gaps[gaps <= 2 * played.reward.error.reshape(-1, count).max(axis=1, keepdims=True)] = 0
    order = np.argsort(gaps, kind="stable") if model.hidden else np.arange(count)[None]
    needs_support = any(strategy.kind == THOMPSON for strategy in chosen.values())
    is_binary = pays_0_or_1(world) if needs_support else np.zeros(count, bool)
    arms = Arms(gaps, np.argsort(order), np.logical_and.reduce(is_binary.reshape(-1, count)))

    performances = {}
    for name, strategy in chosen.items():
        if alpha is not None and strategy.kind != THOMPSON:
            strategy = strategy._replace(alpha=float(alpha))
        performances[name] = _performance(name, world, arms, strategy, steps, runs, seed)
    ranks = ["best", *(f"rank {place}" for place in range(2, count + 1))]
    return Contest(
        model=model,
        seed=seed,
        runs=runs,
        steps=steps,
        alpha=alpha,
        arms=ranks if model.hidden else [model.action(choice) for choice in range(count)],
        means=np.take_along_axis(means, order, axis=1).mean(axis=0),
        strategies=performances,
    )


def _require_bandit(model: Model) -> None:
    if len(model.states) != 1:
        hint = "write its arms with `arm`, or learn this model with the learn command"
        message = f"a bandit has one state, and this model has {len(model.states):,}"
        raise model.error(message, hint=hint)
    if model.constraints:
        raise model.error(
            "no bandit strategy can keep to a constraint",
            model.constraints[0].span,
            hint="remove it, or put its price into the reward",
        )


def pays_0_or_1(world: World) -> Array:
    """For each choice, whether every walk through the chance nodes adds up to 0 or 1."""
    start, links, _ = world.branches
    choice, node, total = np.arange(len(world.entry)), world.entry, world.sure_reward
    is_binary = np.ones(len(choice), bool)
    while len(choice):
        counts = start[node + 1] - start[node]
        if counts.sum() > MOST_PATHS:
            is_binary[choice] = False
            break
        branch = consecutive(start[node], counts)
        choice, total = np.repeat(choice, counts), np.repeat(total, counts) + world.reward[branch]
        is_other = (links[branch] >= 0) & (total != 0) & (total != 1)
        is_binary[choice[is_other | (world.noise[branch] != 0)]] = False
        goes_on = (links[branch] < 0) & is_binary[choice]
        choice, node, total = choice[goes_on], ~links[branch[goes_on]], total[goes_on]
    return is_binary


def _performance(
    name: str, world: World, arms: Arms, strategy: Strategy, steps: int, runs: int, seed: int
) -> Performance:
    job = partial(_batch, world, arms, strategy, steps, seed)
    curves, totals = in_batches(job, _joined, runs, steps, f"still playing {name}")
    reward, optimal, regret = map(Band, *(numbers.T for numbers in curves.band()))
    mean_reward = totals.band().at(-1).times(world.sign)
    return Performance(
        name, reward.times(world.sign), optimal, regret, mean_reward, totals.mean[:-1]
    )


def _joined(one: tuple[Tally, Tally], other: tuple[Tally, Tally]) -> tuple[Tally, Tally]:
    return one[0].joined(other[0]), one[1].joined(other[1])


def _batch(
    world: World, arms: Arms, strategy: Strategy, steps: int, seed: int, runs: range, meter: Any
) -> tuple[Tally, Tally]:
    count = len(arms.is_binary)
    curves = Tally(len(runs), np.zeros((steps, 3)), np.zeros((steps, 3)))
    totals = Tally(len(runs), np.zeros(count + 1), np.zeros(count + 1))
    gambler, random = Gambler(*np.zeros((5, count))), generator(seed, runs[0])
    compiled(play)(world, arms, strategy, gambler, runs[0], curves, totals, meter, random)
    return curves, totals
