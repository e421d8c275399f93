"""`bandit`: strategies side by side, on a model with one state."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np

from mdpdsl.learning.bandits.results import BanditResult, StrategyResult
from mdpdsl.learning.bandits.runner import Arms, run_batch
from mdpdsl.learning.bandits.strategies import read_strategy
from mdpdsl.learning.batches import chosen_seed, in_batches, whole_number
from mdpdsl.learning.settings import real_number
from mdpdsl.learning.simulator import Simulator, in_doubles, simulator_of
from mdpdsl.learning.statistics import Band
from mdpdsl.model.arithmetic import Mask
from mdpdsl.model.model import Model
from mdpdsl.model.reductions import on_average
from mdpdsl.model.transitions import runs as consecutive
from mdpdsl.runtime.errors import MdpError

DEFAULT_STRATEGIES = ("greedy", "epsilon:0.1", "ucb:2", "thompson", "gradient:0.1")
DEFAULT_STEPS = 1000
MAX_STEPS, MAX_RUNS, MAX_HIDDEN_ARMS = 5_000_000, 100_000_000, 10_000_000
MAX_INTERPRETED_WORK = 50_000
"""Up to this many pulls times arms, plain Python has finished before Numba has compiled."""
MAX_PATHS = 20_000_000
"""Arms with more ways to a reward than this are not searched for being 0 or 1."""


def bandit(
    model: Model,
    strategies: str | Iterable[str] | None = None,
    *,
    steps: int | None = None,
    runs: int = 2000,
    seed: int | None = None,
    alpha: float | None = None,
) -> BanditResult:
    """Play bandit strategies side by side, on a model with one state.

    Parameters
    ----------
    model : Model
        Its actions are the arms.
    strategies : str or list of str, optional
        Of "greedy", "epsilon:0.1", "optimistic:5", "ucb:2", "thompson", "softmax:0.2" and
        "gradient:0.1", with any number after the colon. By default five of them.
    steps : int, optional
        The pulls in a run: by default the horizon, or 1,000.
    runs : int
        How many runs each strategy is averaged over.
    seed : int, optional
        Fixes every draw.
    alpha : float, optional
        A constant step size, in place of sample averages. thompson and gradient have none.

    Returns
    -------
    BanditResult
        The reward, the optimal pulls and the regret of each strategy, at each step.

    Examples
    --------
    >>> import mdpdsl
    >>> model = mdpdsl.example("slot_machines")
    >>> result = mdpdsl.bandit(model, ["greedy", "thompson"], runs=100, seed=1)
    >>> print(result["thompson"].regret.mean[-1] < result["greedy"].regret.mean[-1])
    True
    """
    model = in_doubles(model)
    _require_bandit(model)
    steps = (model.criterion.horizon or DEFAULT_STEPS) if steps is None else steps
    steps, runs = whole_number("steps", steps, MAX_STEPS), whole_number("runs", runs, MAX_RUNS)
    if alpha is not None and not 0 < real_number("alpha", alpha) <= 1:
        raise MdpError(f"alpha must be above 0 and at most 1, and is {alpha}")
    names: Any = strategies or DEFAULT_STRATEGIES
    if isinstance(names, str) or not isinstance(names, Iterable):
        names = [names]
    chosen, seed = {str(name): read_strategy(name) for name in names}, chosen_seed(seed)

    count, played = len(model.action_of), model
    if model.source.hidden:
        if runs * count > MAX_HIDDEN_ARMS:
            message = f"all runs together have {runs * count:,} arms with hidden values"
            raise MdpError(
                f"{message}; the limit is {MAX_HIDDEN_ARMS:,}", hint="ask for fewer runs"
            )
        played = model.with_hidden_values(runs, seed)
    # Every pull is judged by its own reward, whatever the criterion.
    simulator = simulator_of(played.reduced(on_average))
    means, errors = (numbers.reshape(-1, count) for numbers in played.reward)
    gaps = (simulator.sign * means).max(axis=1, keepdims=True) - simulator.sign * means
    gaps[gaps <= 2 * errors.max(axis=1, keepdims=True)] = 0
    order = np.argsort(gaps, kind="stable") if model.source.hidden else np.arange(count)[None]
    arms, results = Arms(simulator, gaps, np.argsort(order)), {}
    is_binary = np.zeros(count, bool)
    if any(agent_class.asks_if_binary for agent_class, _ in chosen.values()):
        is_binary = np.logical_and.reduce(pays_0_or_1(simulator).reshape(-1, count))
    is_compiled = runs * steps * count > MAX_INTERPRETED_WORK
    for name, (agent_class, parameter) in chosen.items():
        new_agent = partial(agent_class.create, parameter, alpha, simulator.sign, is_binary)
        job = partial(run_batch, arms, new_agent, steps, seed, is_compiled)
        curves, totals = in_batches(job, runs, steps, f"still playing {name}")
        reward, optimal, regret = map(Band, *(numbers.T for numbers in curves.band()))
        mean_reward = totals.band().at(-1).times(simulator.sign)
        results[name] = StrategyResult(
            name, reward.times(simulator.sign), optimal, regret, mean_reward, totals.mean[:-1]
        )
    ranks = ["best", *(f"rank {place}" for place in range(2, count + 1))]
    return BanditResult(
        model=model,
        seed=seed,
        runs=runs,
        steps=steps,
        alpha=alpha,
        arms=ranks if model.source.hidden else [model.action(choice) for choice in range(count)],
        means=np.take_along_axis(means, order, axis=1).mean(axis=0),
        mean_bounds=np.take_along_axis(errors, order, axis=1).mean(axis=0),
        strategies=results,
    )


def _require_bandit(model: Model) -> None:
    if len(model.states) != 1:
        hint = "write its arms with `arm`, or learn this model with the learn command"
        message = f"a bandit has one state, and this model has {len(model.states):,}"
        raise model.error(message, hint=hint)
    if model.timing:
        raise model.error("a bandit's pulls take no time", hint="use the learn command")
    if model.constraints:
        hint = "remove it, or put its price into the reward"
        message = "no bandit strategy can keep to a constraint"
        raise model.error(message, model.constraints[0].span, hint)


def pays_0_or_1(simulator: Simulator) -> Mask:
    """For each choice, whether every walk through the chance nodes adds up to 0 or 1."""
    start, links, _ = simulator.branches
    choice, node, total = np.arange(len(simulator.entry)), simulator.entry, simulator.sure_reward
    is_binary = np.ones(len(choice), bool)
    while len(choice):
        counts = start[node + 1] - start[node]
        if counts.sum() > MAX_PATHS:
            is_binary[choice] = False
            break
        branch = consecutive(start[node], counts)
        choice = np.repeat(choice, counts)
        total = np.repeat(total, counts) + simulator.reward[branch]
        is_other = (links[branch] >= 0) & (total != 0) & (total != 1)
        is_binary[choice[is_other | (simulator.noise[branch] != 0)]] = False
        goes_on = (links[branch] < 0) & is_binary[choice]
        choice, node, total = choice[goes_on], ~links[branch[goes_on]], total[goes_on]
    return is_binary
