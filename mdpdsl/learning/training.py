"""`learn`: run an agent many times, and compare what it learned with the exact answer."""

from collections.abc import Iterator, Sequence
from functools import partial
from os import PathLike

import numpy as np

from mdpdsl.learning import exact
from mdpdsl.learning.agents.base import TabularAgent
from mdpdsl.learning.agents.custom import Agent, attach, names_of
from mdpdsl.learning.batches import chosen_seed, in_batches, whole_number
from mdpdsl.learning.metrics import LARGEST_ERROR, RECENT_RETURN, RMS_ERROR
from mdpdsl.learning.replay import replayed
from mdpdsl.learning.results import Comparison, Learning, Replay
from mdpdsl.learning.runner import RunConfig, Summary, run_batch
from mdpdsl.learning.settings import Learner, budget_of, chosen_learner, hyperparameters
from mdpdsl.learning.simulator import (
    categorical_over,
    in_doubles,
    policy_distribution,
    simulator_of,
    steps_of,
)
from mdpdsl.model.arithmetic import Array
from mdpdsl.model.model import Model
from mdpdsl.model.policy import Policy, PolicyLike
from mdpdsl.runtime.errors import MdpError
from mdpdsl.solvers.api import resolve_policy

MAX_RUNS, MAX_CHECKPOINTS, MAX_MEASURED = 10_000_000, 100, 20_000_000
RUNS_EVALUATED, MAX_EVALUATED = 20, 1_000_000
"""So many runs have their own policies evaluated, while that takes in so many transitions."""
STEPS_IN_AN_EPISODE = 20
"""A guess, which only sizes the batches."""
CONVERGED = 0.05


def learn(
    model: Model,
    algorithm: str | type[Agent] | None = None,
    *,
    policy: PolicyLike = None,
    steps: int | None = None,
    episodes: int | None = None,
    runs: int = 1,
    seed: int | None = None,
    alpha: float | str | None = None,
    epsilon: float | str | None = None,
    temperature: float | None = None,
    bonus: float | str | None = None,
    initial: float | None = None,
    n: int | None = None,
    planning: int | None = None,
    first_visit: bool = False,
    exploring_starts: bool | None = None,
    max_steps: int | None = None,
    compare: bool = True,
    scheduler: str | None = None,
    replay: str | PathLike[str] | Sequence[Sequence[object]] | None = None,
) -> Learning | Replay:
    """Learn by trial and error, and compare the result with the exact answer.

    Parameters
    ----------
    model : Model
        What to learn. The agent sees only sampled steps, and which actions each state has.
    algorithm : str or subclass of Agent, optional
        "q-learning" (the default), "sarsa", "expected-sarsa", "monte-carlo", "dyna-q",
        "reinforce", "td" (the default with a policy), or a class of your own.
    policy : str, Policy, dict or function, optional
        Predict this policy's V, and learn no other policy.
    steps, episodes : int, optional
        The length of a run; give at most one. The default grows with the model.
    runs : int
        How many independent runs are averaged.
    seed : int, optional
        Fixes every draw.
    alpha, epsilon : float or str, optional
        The step size, and the chance of a random action: a number, or a schedule such as
        "1/n^0.7" or "1..0.05".
    temperature : float, optional
        Explore by a softmax over Q.
    bonus : float or str, optional
        Act on Q + bonus / √tries. As in "10sd", it is in standard deviations of the errors.
    initial : float, optional
        Where every estimate starts; by default 0.
    n : int, optional
        Use n-step returns.
    planning : int, optional
        For dyna-q, the remembered steps for each real one; by default 10.
    first_visit : bool
        For monte-carlo, skip an episode's repeated visits.
    exploring_starts : bool, optional
        Begin each episode with a random state and action, of those that can be reached.
    max_steps : int, optional
        Cut an episode after so many steps.
    compare : bool
        Whether to find the exact answer too.
    scheduler : str, optional
        The address of a Dask cluster to do the runs on.
    replay : path or list of rows, optional
        Steps (s, a, r, s') to learn from, in place of simulated ones.

    Returns
    -------
    Learning or Replay
        The estimates, with their errors and learning curves, or for a replay with each update.

    Examples
    --------
    >>> import mdpdsl
    >>> cliff = mdpdsl.example("cliff")
    >>> learn(cliff, alpha=0.5, epsilon=0.1, episodes=500, seed=1).policy_loss
    0.0
    """
    model = in_doubles(model)
    model.require_no_hidden_values()
    learner, agent_class = chosen_learner(
        model,
        algorithm,
        policy is not None,
        alpha=alpha,
        epsilon=epsilon,
        temperature=temperature,
        bonus=bonus,
        initial=initial,
        n=n,
        planning=planning,
        first_visit=first_visit or None,
        exploring_starts=exploring_starts,
    )
    if replay is not None:
        if runs != 1 or exploring_starts or {steps, episodes, max_steps, scheduler} != {None}:
            unused = "steps, episodes, runs, max_steps, exploring_starts or scheduler"
            raise MdpError(f"a replay takes no {unused}")
        if alpha is None:
            learner.settings["alpha"] = "1/n"
        followed = None if policy is None else resolve_policy(model, policy)
        return replayed(model, learner, agent_class, followed, replay)

    runs, seed = whole_number("runs", runs, MAX_RUNS), chosen_seed(seed)
    budget = budget_of(model, learner, runs, steps, episodes, max_steps)
    settings = hyperparameters(model, learner, agent_class, budget.max_steps)
    simulator, gamma = simulator_of(model), float(model.criterion.discount)
    followed = resolve_policy(model, policy) if learner.predicts else None
    answer, notes = exact.exact_answer(model, followed, compare)
    is_reachable = exact.reachable(model, followed)
    if budget.exploring_starts:
        simulator = simulator._replace(starts=categorical_over(is_reachable / is_reachable.sum()))
    if followed is None:
        is_reachable = np.repeat(is_reachable, np.diff(simulator.first)[: len(is_reachable)])
    counted = np.zeros(0)
    if answer:
        is_counted = is_reachable & np.isfinite(answer.values)
        counted = np.where(is_counted, simulator.sign * answer.values, np.nan)

    size = len(model.transitions.indices) * max(model.criterion.horizon, 1)
    count = min(MAX_CHECKPOINTS, budget.size, max(1, MAX_MEASURED // len(is_reachable)))
    distribution = None if followed is None else policy_distribution(followed)
    config = RunConfig(
        simulator,
        partial(agent_class.create, simulator.first, gamma, settings, distribution),
        partial(attach, algorithm, names_of(model)) if isinstance(algorithm, type) else None,
        budget,
        counted,
        np.array([budget.size * (index + 1) // count for index in range(count)]),
        seed,
        len(model.states),
        0 if learner.predicts or runs == 1 else min(RUNS_EVALUATED, MAX_EVALUATED // size),
    )
    work = budget.size * (1 if budget.in_steps else STEPS_IN_AN_EPISODE)
    task = f"still learning by {learner.algorithm}"
    summary = in_batches(partial(run_batch, config), runs, work, task, scheduler)

    learned = summary.estimates.band().at(slice(len(is_reachable))).times(simulator.sign)
    values, totals = summary.values.band().times(simulator.sign), summary.totals.band()
    final = exact.greedy_policy(model, summary.preferences.mean) if followed is None else followed
    for time, then in enumerate(steps_of(final) if learner.predicts else []):
        if then.undefined is not None:
            learned.mean[time * len(model.states) + np.flatnonzero(then.undefined)] = np.nan
    state_values = learned.mean[: len(model.states)] if learner.predicts else values.mean
    return Learning(
        model=model,
        learner=learner,
        estimates=learned.mean,
        values=np.where(model.is_terminal, model.terminal_values, state_values),
        policy=final,
        policy_name=exact.policy_name(policy),
        seed=seed,
        runs=runs,
        budget=budget,
        steps=float(totals.mean[0]),
        episodes=float(totals.mean[1]),
        cut_short=float(totals.mean[2]),
        margins=learned.margin,
        value_margins=values.margin,
        visits=summary.visits.mean[: len(is_reachable)],
        is_reachable=is_reachable,
        returns=summary.returns.band().times(simulator.sign),
        checkpoints=config.checkpoints,
        recent_returns=summary.curves.band().at(RECENT_RETURN).times(simulator.sign),
        late_return=totals.at(3).times(simulator.sign),
        comparison=_comparison(learner, summary, answer, counted, final) if answer else None,
        notes=[*notes, *_notes(model, learner, agent_class, counted[is_reachable[: len(counted)]])],
    )


def _comparison(
    learner: Learner, summary: Summary, answer: exact.ExactAnswer, counted: Array, policy: Policy
) -> Comparison:
    runs, mean, squares = summary.estimates
    gaps, sizes = abs(mean[: len(counted)] - counted), abs(counted)
    # An exact value near 0 is judged on the scale of the median one.
    typical = np.median(sizes[sizes > answer.bounds]) if (sizes > answer.bounds).any() else 0
    errors = np.sqrt(gaps**2 + squares[: len(counted)] / runs) - answer.bounds
    own = [exact.greedy_policy(policy.model, each) for each in summary.own_preferences]
    losses = [exact.loss_of(each, answer.solution)[0] for each in own]
    loss, bound = (None, None) if learner.predicts else exact.loss_of(policy, answer.solution)
    return Comparison(
        solution=answer.solution,
        exact=answer.values,
        exact_bounds=answer.bounds,
        max_error=float(np.nanmax(gaps, initial=0)),
        unconverged=int(np.count_nonzero(errors > CONVERGED * np.maximum(sizes, typical))),
        policy_loss=loss,
        loss_bound=bound,
        run_losses=[] if None in losses else [loss for loss in losses if loss is not None],
        largest_errors=summary.curves.band().at(LARGEST_ERROR),
        rms_errors=summary.curves.band().at(RMS_ERROR),
    )


def _notes(
    model: Model, learner: Learner, agent_class: type[TabularAgent], reachable_exact: Array
) -> Iterator[str]:
    if infinite := np.count_nonzero(np.isnan(reachable_exact)):
        yield f"Infinite exact values are left out of the errors: there are {infinite:,}."
    if "exploring_starts" in learner.settings:
        yield "Episodes begin with a random state and action, so returns are not from the start."
    if agent_class.is_on_policy:
        yield (
            f"{learner.algorithm} learns the values of the policy that it follows, exploring "
            "included. They near the optimal ones only as exploring fades."
        )
    if model.criterion.is_total and not learner.predicts and exact.has_free_loop(model):
        yield (
            "This model can loop for ever at no reward. At discount 1 such a loop can keep an "
            "estimate that is too high, and hold a greedy policy. A discount rules that out."
        )
