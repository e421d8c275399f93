"""`compare_learners`: several algorithms, or several settings, on one task."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product
from math import prod
from numbers import Real
from typing import Any

from mdpdsl.learning.batches import chosen_seed, whole_number
from mdpdsl.learning.results import Learners
from mdpdsl.learning.settings import (
    SETTINGS,
    Algorithm,
    Learner,
    accepted_settings,
    budget_of,
    chosen_learner,
)
from mdpdsl.learning.simulator import in_doubles
from mdpdsl.learning.training import MAX_RUNS, Task, prepared, trained
from mdpdsl.model.model import Model
from mdpdsl.model.policy import PolicyLike
from mdpdsl.runtime.errors import MdpError, did_you_mean, listing

MAX_LEARNERS = 500
Entrant = tuple[Algorithm, dict[str, Any]]
"""An algorithm, with its settings and the values of the model's parameters."""


def compare_learners(
    model: Model,
    algorithms: Algorithm | Sequence[Algorithm] = None,
    *,
    vary: Mapping[str, Iterable[Any]] | None = None,
    curve: str | tuple[object, object] | None = None,
    against: str | None = None,
    policy: PolicyLike = None,
    steps: int | None = None,
    episodes: int | None = None,
    runs: int = 1,
    seed: int | None = None,
    max_steps: int | None = None,
    compare: bool = True,
    scheduler: str | None = None,
    **settings: Any,
) -> Learners:
    """Run several learners side by side, for the same length and with the same seed.

    Parameters
    ----------
    model : Model
        What to learn.
    algorithms : list of str or of subclasses of Agent, optional
        Each is as in `learn`.
    vary : dict, optional
        Values for some settings or the model's parameters, as in ``{"alpha": [0.1, 0.5]}``. Every
        combination is run. A setting hides a parameter of the same name.
    curve : str or (state, action), optional
        What to compare, as in `learn`. By default the return, or in prediction the error.
    against : str, optional
        One of the settings in `vary`. The plot is then of the curve's mean against that setting.
    policy, steps, episodes, runs, seed, max_steps, compare, scheduler
        As in `learn`.
    **settings
        Those of `learn`, such as `alpha`. Each goes to the algorithms that have a use for it.

    Returns
    -------
    Learners
        The result of each learner, by its name.

    Examples
    --------
    >>> import mdpdsl
    >>> settings = dict(alpha=0.5, epsilon=0.1, episodes=500, runs=20, seed=1)
    >>> cliff = mdpdsl.example("cliff")
    >>> both = mdpdsl.compare_learners(cliff, ["q-learning", "sarsa"], **settings)
    >>> both["sarsa"].curve.late.mean > both["q-learning"].curve.late.mean
    True
    """
    model = in_doubles(model)
    model.require_no_hidden_values()
    listed = list(algorithms) if isinstance(algorithms, list | tuple) else [algorithms]
    predicts = policy is not None or "td" in listed
    fixed = {_setting(name): v for name, v in settings.items() if v is not None and v is not False}
    fixed |= {
        name: False for name in ("exploring_starts", "baseline") if settings.get(name) is False
    }
    parameters = [name for name in model.parameters if name not in SETTINGS]
    varied = {_setting(name, parameters): _values(name, x) for name, x in (vary or {}).items()}
    for name in varied.keys() & fixed.keys():
        raise MdpError(f"{name} is both given and varied")
    if (count := len(listed) * prod(map(len, varied.values()))) > MAX_LEARNERS:
        raise MdpError(f"that makes {count:,} learners; the limit is {MAX_LEARNERS}")
    if against is not None:
        against = _setting(against, parameters)
        if against not in varied or not all(map(_is_number, varied[against])):
            raise MdpError(f"to plot against {against}, vary it over some numbers")

    runs, seed = whole_number("runs", runs, MAX_RUNS), chosen_seed(seed)
    entrants = list(_entrants(listed or [None], predicts, fixed, varied))
    chosen = list(_entered(model, entrants, policy, predicts, compare))
    if unused := [name for name in fixed | varied if all(name not in own for _, own in entrants)]:
        raise MdpError(f"none of these learners has a use for {listing(unused)}")
    starts = {"exploring_starts" in learner.settings for _, learner in chosen}
    if len(starts) > 1 and "exploring_starts" not in fixed | varied:
        # Returns can be compared only if all episodes start alike, and are cut alike.
        for _, learner in chosen:
            learner.settings.pop("exploring_starts", None)
    budgets = [
        budget_of(task.model, each, runs, steps, episodes, max_steps) for task, each in chosen
    ]
    size = min(budget.size for budget in budgets)
    curve = curve or ("error" if predicts and all(task.answer for task, _ in chosen) else "return")
    # Every setting is checked before the first run.
    plans = {}
    for (_, own), (task, learner), budget in zip(entrants, chosen, budgets, strict=True):
        name = learner.name([name for name in varied if name in own])
        if name in plans:
            raise MdpError(f"the learner {name} is given twice")
        plans[name] = task, learner, budget._replace(size=size)
        prepared(*plans[name], runs, seed, curve)
    results = {}
    for name, (task, learner, budget) in plans.items():
        config = prepared(task, learner, budget, runs, seed, curve)
        results[name] = trained(task, learner, config, runs, scheduler)
    return Learners(model, seed, results, list(varied), against)


def _entered(
    model: Model, entrants: list[Entrant], policy: PolicyLike, predicts: bool, compare: bool
) -> Iterator[tuple[Task, Learner]]:
    """Learners with the same parameters share a task."""
    tasks: dict[str, Task] = {}
    for algorithm, given in entrants:
        params = {name: value for name, value in given.items() if name not in SETTINGS}
        own = {name: value for name, value in given.items() if name in SETTINGS}
        if own.get("features") is False:
            del own["features"]
        if task := tasks.get(repr(params)):
            own_model = task.model
        else:
            own_model = in_doubles(model.with_params(params)) if params else model
        learner = chosen_learner(own_model, algorithm, predicts, **own)
        learner.settings.update(params)
        task = tasks[repr(params)] = task or Task(own_model, policy, predicts, compare)
        yield task, learner


def _setting(name: str, parameters: Sequence[str] = ()) -> str:
    if name in parameters:
        return name
    name = str(name).removesuffix("_").replace("-", "_")
    if name not in SETTINGS:
        known = [*SETTINGS, *parameters]
        hint = did_you_mean(name, known, f"the settings are {', '.join(known)}")
        raise MdpError(f"a learner has no setting {name}", hint=hint)
    return name


def _values(name: str, values: Any) -> list[Any]:
    if isinstance(values, str) or not isinstance(values, Iterable) or not (values := list(values)):
        raise MdpError(f"give a list of the values that {name} takes")
    return values


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _entrants(
    algorithms: Sequence[Any], predicts: bool, fixed: dict[str, Any], varied: dict[str, list[Any]]
) -> Iterator[Entrant]:
    """Each algorithm, with each combination of those settings that it has a use for."""
    for algorithm in algorithms:
        accepted = accepted_settings(algorithm, predicts, fixed | varied)
        given = {name: value for name, value in fixed.items() if name in accepted}
        names = [name for name in varied if name in accepted or name not in SETTINGS]
        for values in product(*(varied[name] for name in names)):
            yield algorithm, given | dict(zip(names, values, strict=True))
