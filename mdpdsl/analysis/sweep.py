"""Solve one model over a grid of parameter values."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice, product
from math import prod
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from mdpdsl.analysis.policy_changes import Best, changes_between
from mdpdsl.analysis.sweep_batches import Batch, batches
from mdpdsl.analysis.sweep_points import LABELS, MAX_POINTS, read_grid, read_points
from mdpdsl.analysis.sweep_runs import Answer, Job, Point, Run, failure
from mdpdsl.compiler import parameter_named
from mdpdsl.model.arithmetic import Doubles, Indices
from mdpdsl.model.model import Model
from mdpdsl.model.policy import PolicySource
from mdpdsl.runtime import progress
from mdpdsl.runtime.errors import MdpError
from mdpdsl.runtime.executors import InProcess, WorkerLost, executor
from mdpdsl.runtime.showing import Showable
from mdpdsl.solvers.checks import require_solvable

BATCHES_AHEAD = 256
"""How many batches a pool has in hand, since finished ones wait in memory for their turn."""


@dataclass(frozen=True, eq=False, repr=False)
class Sweep(Showable):
    """A run for each combination of values, the last parameter varying fastest.

    Attributes
    ----------
    runs : sequence of Run
    vary : dict, optional
        The values of each parameter.
    axes : sequence of tuple of str
        The parameters that move together: those of a table of points, and then each other alone.
    start_values : ndarray
        With one dimension for each of the `axes`.
    best : list of Run
        Those with the best start value. There are several if their bounds cannot tell them apart.

    Examples
    --------
    >>> import mdpdsl
    >>> model = mdpdsl.parse("param p = 0\\ndiscount 0.9\\ns --> s reward p * (4 - p)")
    >>> [run.parameters for run in mdpdsl.sweep(model, {"p": range(5)}).best]
    [{'p': 2}]
    """

    view = "sweep"

    name: str
    vary: Mapping[str, Sequence[Any]]
    own_names: Mapping[str, str]
    """The model's name for each key of `vary`: γ for `gamma`."""
    runs: Sequence[Run]
    axes: Sequence[tuple[str, ...]]
    minimise: bool = False
    is_gain: bool = False
    start_is_given: bool = True
    policy: str | None = None
    has_horizon: bool = False
    is_timed: bool = False

    @property
    def start_values(self) -> Doubles:
        """Doubles, with a dimension for each of the `axes`, and NaN where a point failed."""
        values = [float(run.from_the_start.value) for run in self.runs]
        return np.reshape(values, [len(self.vary[names[0]]) for names in self.axes])

    @property
    def best(self) -> list[Run]:
        """A point that failed, or whose policy breaks a constraint, cannot be the best."""
        runs = [run for run in self.runs if not (run.error or run.breaks_constraint)]
        sign = -1 if self.minimise else 1
        merits = [(sign * value, bound) for value, bound in (run.from_the_start for run in runs)]
        sure = max((merit - bound for merit, bound in merits), default=0)
        return [run for run, merit in zip(runs, merits, strict=True) if sum(merit) >= sure]

    @property
    def measure_names(self) -> list[str]:
        return list(dict.fromkeys(name for run in self.runs for name in run.measures))


def sweep(
    model: Model,
    vary: Mapping[str, Iterable[Any]] | None = None,
    *,
    points: Any = None,
    policy: str | PolicySource | None = None,
    method: str = "auto",
    solver: str | None = None,
    exact: bool = False,
    tolerance: float | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> Sweep:
    """Solve a model, or evaluate a policy, at every combination of some parameters' values.

    Parameters
    ----------
    model : Model
        The model whose parameters are varied.
    vary : dict
        The values of each parameter. The last parameter varies fastest.
    points : path, DataFrame or list of dict, optional
        A table with a column for each parameter and a row for each point. Each row is combined
        with all of `vary`. A column called name, scenario, label or id only names the points.
    policy : str, optional
        The name of a policy to evaluate, or what `read_policy` gives. By default it solves.
    method, solver, exact, tolerance : optional
        As for `solve`.
    jobs : int, optional
        Share the points among up to this many local cores. The results are the same.
    scheduler : str, optional
        Share them among the workers of the Dask cluster at this address instead.

    Returns
    -------
    Sweep
        Its ``runs`` hold each point's start value and measures with their error bounds, and the
        states whose optimal actions changed. A point that fails has its ``error`` there instead.

    Examples
    --------
    >>> import mdpdsl
    >>> model = mdpdsl.parse("discount 0.9\\ns --> s reward 1")
    >>> mdpdsl.sweep(model, {"gamma": [0, 0.5, 0.75]}).start_values.round(6)
    array([1., 2., 4.])
    """
    require_solvable(model)
    if not (
        policy is None
        or (isinstance(policy, str | PolicySource) and method == "auto" and solver is None)
    ):
        raise MdpError("a sweep evaluates a policy by its name, and then takes no method or solver")
    known = [*model.parameters, model.source.discount_name]
    listed = {} if points is None else read_points(points)
    varied = {} if listed and not vary else read_grid(vary)
    labels = [name for name in listed if name.lower() in LABELS and name not in known]
    names = [parameter_named(name, known) for name in (*listed, *varied) if name not in labels]
    if len(set(names)) < len(names):
        raise MdpError(f"{max(names, key=names.count)} is varied twice")
    if not names:
        raise MdpError("the table of points has no column for a parameter")
    model.source.require_used(names)
    grid, axes = listed | varied, ([tuple(listed)] if listed else []) + [(name,) for name in varied]
    own_names = dict(zip((name for name in grid if name not in labels), names, strict=True))
    steps = [list(zip(*(grid[name] for name in axis), strict=True)) for axis in axes]
    if prod(map(len, steps)) > MAX_POINTS:
        raise MdpError(f"the grid has more than {MAX_POINTS:,} points", hint="sweep it in parts")
    points = [dict(zip(grid, chain(*parts), strict=True)) for parts in product(*steps)]
    # The parameter with the most values moves fastest, so it is along it that changes are found.
    numbers = np.arange(len(points)).reshape(list(map(len, steps)))
    numbers = numbers.transpose(np.argsort(numbers.shape, kind="stable"))
    given = [{own: points[n][name] for name, own in own_names.items()} for n in numbers.flat]
    job = Job.of(model, policy, method, solver, exact, tolerance)
    answers = _in_order(_answers(job, given, batches(job, model, given), jobs, scheduler))
    runs = [Run()] * len(points)
    about: Mapping[str, bool] = {}
    for done, (number, answer, changes) in enumerate(_with_changes(answers, numbers), 1):
        runs[number] = Run(points[number], **answer.fields, **changes)
        about = answer.about or about
        progress.report("sweeping", done / len(points))
    evaluated = None if policy is None else str(policy)
    return Sweep(model.name, grid, own_names, runs, axes, policy=evaluated, **about)


def _with_changes(
    answers: Iterator[Answer], numbers: Indices
) -> Iterator[tuple[int, Answer, dict[str, Any]]]:
    """Compare each point with the one before it, along the last axis that has such a point."""
    axes = np.zeros(numbers.shape, int)
    for axis in range(numbers.ndim):
        np.moveaxis(axes, axis, 0)[1:] = axis
    # For each axis, the latest point with an answer that is at the beginning of all later axes.
    latest: list[tuple[int, Best] | None] = [None] * numbers.ndim
    # The points of a batch share a few policies, so each pair of those is compared once.
    compared: WeakKeyDictionary[Best, WeakKeyDictionary[Best, Any]] = WeakKeyDictionary()
    for answer, number, axis in zip(
        answers, numbers.ravel().tolist(), axes.ravel().tolist(), strict=True
    ):
        earlier, found = latest[axis], dict[str, Any]()
        if earlier and answer.best:
            known = compared.setdefault(earlier[1], WeakKeyDictionary())
            if answer.best not in known:
                known[answer.best] = changes_between(earlier[1], answer.best)
            states, decisions, changes = known[answer.best]
            found = {"changed_states": states, "changed_decisions": decisions, "changes": changes}
            found["compared_with"] = earlier[0]
        own = (number, answer.best) if answer.best else None
        latest[axis:] = [own or earlier, *[own] * (numbers.ndim - axis - 1)]
        yield number, answer, found


def _in_order(answers: Iterator[tuple[int, Answer]]) -> Iterator[Answer]:
    waiting, wanted = {}, 0
    for place, answer in answers:
        waiting[place] = answer
        while wanted in waiting:
            yield waiting.pop(wanted)
            wanted += 1


def _answers(
    job: Job, points: Sequence[Point], batches: Iterable[Batch], jobs: int | None, scheduler: Any
) -> Iterator[tuple[int, Answer]]:
    """When a worker dies, the next batch runs by itself, and then each of its points."""
    left, is_alone, has_answered = deque(batches), False, False

    def submit(batch: Batch) -> Any:
        return pool.submit(job.answers, [points[place] for place in batch.places], batch.columns)

    while left:
        try:
            with executor(jobs, scheduler) as pool:
                waiting = iter([left[0]] if is_alone else list(left))
                ahead = 1 if isinstance(pool, InProcess) else BATCHES_AHEAD
                futures = deque(map(submit, islice(waiting, ahead)))
                while futures:
                    answers, has_answered = futures.popleft().result(), True
                    yield from zip(left.popleft().places, answers, strict=True)
                    futures.extend(map(submit, islice(waiting, 1)))
            is_alone = False
        except WorkerLost as error:
            if is_alone and len(places := left.popleft().places) > 1:
                left.extendleft(Batch([place]) for place in reversed(places))
            elif is_alone:
                yield places[0], failure(error)
            is_alone = not is_alone
        except MdpError as error:
            if not has_answered:
                raise
            # The cluster is gone, but the points that it finished are kept.
            yield from ((place, failure(error)) for batch in left for place in batch.places)
            return
