"""`learn`: check its arguments, and then train an agent or replay given steps."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any

from mdpdsl.learning.agents.custom import Agent
from mdpdsl.learning.batches import chosen_seed, whole_number
from mdpdsl.learning.replay import replayed
from mdpdsl.learning.results import Learning, Replay
from mdpdsl.learning.settings import budget_of, chosen_learner
from mdpdsl.learning.simulator import in_doubles
from mdpdsl.learning.training import MAX_RUNS, Task, prepared, trained
from mdpdsl.model.model import Model
from mdpdsl.model.policy import PolicyLike
from mdpdsl.runtime.errors import MdpError


def learn(
    model: Model | None = None,
    algorithm: str | type[Agent] | None = None,
    *,
    policy: PolicyLike = None,
    steps: int | None = None,
    episodes: int | None = None,
    runs: int = 1,
    seed: int | None = None,
    features: Any = False,
    alpha: float | str | None = None,
    beta: float | str | None = None,
    epsilon: float | str | None = None,
    temperature: float | None = None,
    bonus: float | str | None = None,
    initial: float | Sequence[float] | Mapping[Any, Any] | None = None,
    n: int | None = None,
    lambda_: float | None = None,
    traces: str | None = None,
    behaviour: PolicyLike = None,
    importance: str | None = None,
    planning: int | None = None,
    first_visit: bool = False,
    baseline: bool | None = None,
    exploring_starts: bool | None = None,
    max_steps: int | None = None,
    curve: str | tuple[object, object] | None = None,
    compare: bool = True,
    scheduler: str | None = None,
    replay: str | PathLike[str] | Sequence[Sequence[object]] | None = None,
    discount: Any = None,
    exact: bool = False,
    batch: bool = False,
) -> Learning | Replay:
    """Learn by trial and error, and compare the result with the exact answer.

    Parameters
    ----------
    model : Model
        What to learn. The agent sees only sampled steps, and which actions each state has.
        A replay needs no model.
    algorithm : str or subclass of Agent, optional
        "q-learning" (the default), "double-q", "sarsa", "expected-sarsa", "monte-carlo",
        "dyna-q", "reinforce", "actor-critic", "td" (the default with a policy), or your own class.
    policy : str, Policy, dict or function, optional
        Predict this policy's V, and learn no other policy.
    steps, episodes : int, optional
        The length of a run; give at most one. The default grows with the model.
    runs : int
        How many independent runs are averaged.
    seed : int, optional
        Fixes every draw.
    features : bool, matrix or function
        Learn weights in place of a table. True takes the model's features. A matrix has a row for
        each state or each choice. A function gives the row of a state, or of a state and an action.
    alpha, epsilon : float or str, optional
        The step size, and the chance of a random action: a number, or a schedule such as
        "1/n^0.7" or "1..0.05".
    beta : float or str, optional
        The step size of a baseline or a critic, or under `average` of the gain.
    temperature : float, optional
        Explore by a softmax over Q.
    bonus : float or str, optional
        Act on Q + bonus / √tries. As in "10sd", it is in standard deviations of the errors.
    initial : float, list or dict, optional
        Where every estimate starts; by default 0. A dict gives some states a number, or a dict
        by action. With features it sets the weights, and a list gives each its own.
    n : int, optional
        Use n-step returns.
    lambda_ : float, optional
        Use eligibility traces that fade by γλ, with td, q-learning or either SARSA.
    traces : {"accumulating", "replacing"}, optional
        Whether a visit adds 1 to a trace, or sets it to 1. By default it adds, except in a table
        whose alpha is left out, unless that is a SARSA's with a behaviour.
    behaviour : str, Policy, dict or function, optional
        Follow this policy, and learn about another.
    importance : {"weighted", "ordinary"}, optional
        The kind of importance sampling; by default weighted.
    planning : int, optional
        For dyna-q, the remembered steps for each real one; by default 10.
    first_visit : bool
        For monte-carlo, skip an episode's repeated visits.
    baseline : bool, optional
        For reinforce, whether V is taken off the return. By default it is.
    exploring_starts : bool, optional
        Begin each episode with a random state and action, of those that can be reached.
    max_steps : int, optional
        Cut an episode after so many steps.
    curve : str or (state, action), optional
        The result's `curve`: "return", "steps" in an episode, RMS "error", or as in "A:left" how
        often an action is taken in a state.
    compare : bool
        Whether to find the exact answer too.
    scheduler : str, optional
        The address of a Dask cluster to do the runs on.
    replay : path or list of rows, optional
        Steps (s, a, r, s') to learn from, in place of simulated ones.
    discount : float, Fraction or str, optional
        For a replay without a model.
    exact : bool
        Do a replay in fractions.
    batch : bool
        Give the V to which td or monte-carlo converges when a replay is repeated.

    Returns
    -------
    Learning or Replay
        The estimates, with their errors and learning curves, or for a replay with each update.

    Examples
    --------
    >>> import mdpdsl
    >>> cliff = mdpdsl.example("cliff")
    >>> mdpdsl.learn(cliff, alpha=0.5, epsilon=0.1, episodes=500, seed=1).policy_loss
    0.0
    """
    if isinstance(algorithm, list | tuple):
        raise MdpError("learn takes one algorithm", hint="compare_learners takes several")
    settings = {
        "features": None if features is False else features,
        "alpha": alpha,
        "beta": beta,
        "baseline": baseline,
        "epsilon": epsilon,
        "temperature": temperature,
        "bonus": bonus,
        "initial": initial,
        "n": n,
        "lambda": lambda_,
        "traces": traces,
        "behaviour": behaviour,
        "importance": importance,
        "planning": planning,
        "first_visit": first_visit or None,
        "exploring_starts": exploring_starts,
    }
    if model is not None:
        model = in_doubles(model)
        model.require_no_hidden_values()
        if discount is not None:
            raise MdpError("the model gives the discount", hint="load it with another")
    if replay is not None:
        is_limited = {steps, episodes, max_steps} != {None}
        if is_limited or runs != 1 or exploring_starts or curve or scheduler is not None:
            unused = "steps, episodes, runs, max_steps, exploring_starts, curve or scheduler"
            raise MdpError(f"a replay takes no {unused}")
        return replayed(
            model, algorithm, policy, settings, replay, discount=discount, exact=exact, batch=batch
        )
    if model is None:
        raise MdpError("learn needs a model, or steps to replay")
    if exact or batch:
        raise MdpError(f"{'exact' if exact else 'batch'} is for a replay of given steps")
    learner = chosen_learner(model, algorithm, policy is not None, **settings)
    runs, seed = whole_number("runs", runs, MAX_RUNS), chosen_seed(seed)
    budget = budget_of(model, learner, runs, steps, episodes, max_steps)
    task = Task(model, policy, learner.predicts, compare)
    config = prepared(task, learner, budget, runs, seed, curve)
    return trained(task, learner, config, runs, scheduler)
