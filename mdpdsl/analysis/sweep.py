"""Solve one model, or compare policies, over a grid of parameter values or draws of them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, repeat
from math import prod
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from mdpdsl.analysis import sweep_batches
from mdpdsl.analysis.comparison import gap_between, named
from mdpdsl.analysis.policy_changes import Best, changes_between
from mdpdsl.analysis.sweep_draws import cautions, drawn_points
from mdpdsl.analysis.sweep_points import MAX_POINTS, Grid
from mdpdsl.analysis.sweep_runs import OPTIMAL, Answer, Fields, Job, Run
from mdpdsl.analysis.sweep_summary import PolicySummary, Sample
from mdpdsl.learning.batches import chosen_seed, whole_number
from mdpdsl.model.arithmetic import Doubles, Indices
from mdpdsl.model.bounded import Amount
from mdpdsl.model.model import Model, OpenModel
from mdpdsl.model.policy import PolicyLike, PolicySource, require_known
from mdpdsl.runtime import progress
from mdpdsl.runtime.errors import MdpError
from mdpdsl.runtime.options import Option
from mdpdsl.runtime.showing import Showable
from mdpdsl.solvers.api import solve
from mdpdsl.solvers.checks import require_solvable

NOMINAL = "nominal"


@dataclass(frozen=True, eq=False, repr=False)
class Sweep(Showable):
    """A run for each combination of values, the last parameter varying fastest.

    Within a combination come its draws, and within a draw its policies.

    Attributes
    ----------
    runs : sequence of Run
    vary : dict, optional
        The values of each parameter.
    axes : sequence of tuple of str
        The parameters that move together: those of a table of points, and then each other alone.
    start_values : ndarray
        With one dimension for each of the `axes`, then any draws, and then several policies.
    summary : list of PolicySummary
        Over the draws or the table of points: for each policy, and each value that is varied.
    samples : list
        For each such value, the runs that `failed`, the `influences` of the parameters, and the
        `doubts` about the best actions.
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
    """The name of the one policy that was evaluated."""
    has_horizon: bool = False
    is_timed: bool = False
    policies: Sequence[str] = (OPTIMAL,)
    has_table: bool = False
    """Whether the first of the `axes` is a table of points."""
    draws: int = 0
    seed: int | None = None
    optima: Mapping[int, Counter[Best]] = field(default_factory=dict)
    """For each combination, how many of its draws have each set of optimal decisions."""
    notes: Sequence[str] = ()
    """Why the draws may not mean what was intended."""

    @property
    def shape(self) -> list[int]:
        sizes = [len(self.vary[names[0]]) for names in self.axes]
        return sizes + [self.draws] * (self.draws > 0) + [len(self.policies)] * self.compares

    @property
    def compares(self) -> bool:
        return len(self.policies) > 1

    @property
    def start_values(self) -> Doubles:
        """Doubles, with NaN where a point failed."""
        return np.reshape([float(run.from_the_start.value) for run in self.runs], self.shape)

    @cached_property
    def samples(self) -> list[Sample]:
        if not (self.draws or self.has_table):
            return []
        count, sign = len(self.policies), -1 if self.minimise else 1
        points = [self.runs[first : first + count] for first in range(0, len(self.runs), count)]
        if self.draws:
            groups = [points[k : k + self.draws] for k in range(0, len(points), self.draws)]
        else:
            settings = len(points) // self.shape[0]
            groups = [points[k::settings] for k in range(settings)]
        varied = list(chain(*self.axes[0 if self.draws else 1 :]))
        return [
            Sample(
                {name: group[0][0].parameters[name] for name in varied}, group, self.policies, sign,
                self.draws > 0, self.optima.get(number, Counter()),
            )
            for number, group in enumerate(groups)
        ]  # fmt: skip

    @property
    def summary(self) -> list[PolicySummary]:
        return [each for sample in self.samples for each in sample.summaries]

    @property
    def best(self) -> list[Run]:
        """A point that failed, or whose policy breaks a constraint, cannot be the best."""
        if self.draws:
            message = "the best of the draws would be only the luckiest"
            raise MdpError(message, hint=f"to compare policies, give {Option.POLICY} several")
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
    draws: int | None = None,
    seed: int | None = None,
    policy: str | PolicySource | Sequence[str | PolicySource] | None = None,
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
    draws : int, optional
        Draw the uncertain parameters so many times, or redraw the rows of a counted model.
    seed : int, optional
        By default one is drawn, and kept in the result.
    policy : str or list, optional
        The name of a policy to evaluate, or what `read_policy` gives; or several, to compare them.
        `nominal` is the optimum at the stated values, held fixed. By default it solves.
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
    policies = _policies(model, policy, exact)
    if policy is not None and (method != "auto" or solver is not None):
        raise MdpError("a sweep that evaluates a policy takes no method or solver")
    grid = Grid.of(model, vary, points, may_be_empty=draws is not None)
    count = 0 if draws is None else whole_number("draws", draws, MAX_POINTS, least=2)
    if seed is not None and not count:
        raise MdpError(f"a seed is for {Option.DRAWS}")
    total = prod(grid.shape) * (count or 1)
    if total > MAX_POINTS:
        what = "the grid times the draws" if count else "the grid"
        raise MdpError(f"{what} has more than {MAX_POINTS:,} points", hint="sweep it in parts")
    has_gaps = len(policies) > 1 or count > 0 or points is not None
    needed = {OPTIMAL: OPTIMAL} | policies if has_gaps else policies
    job = Job.of(model, needed, method, solver, exact, tolerance, count > 0)
    seed = chosen_seed(seed) if count else None
    if seed is None:
        pairs = [(point, grid.given(point)) for point in grid.points]
        # The parameter with the most values moves fastest, so along it changes are found.
        axes = np.argsort(grid.shape, kind="stable")
        order = np.arange(total).reshape(grid.shape).transpose(axes)
    else:
        pairs, order = list(drawn_points(job, model, grid, count, seed)), np.arange(total)
    shown, given = zip(*pairs, strict=True)
    answers = sweep_batches.answers(job, model, jobs, scheduler, [given[k] for k in order.flat])
    found = zip(answers, repeat({})) if count else _with_changes(answers, order)
    by_point, about, optima = {}, dict[str, Any](), defaultdict[int, Counter[Best]](Counter)
    for number, (answer, changes) in zip(order.ravel().tolist(), found, strict=True):
        draw = number % count + 1 if count else None
        by_point[number] = [
            Run(shown[number], draw=draw, **_fields(name, answer, changes, has_gaps))
            for name in policies
        ]
        about = about or dict(answer.about or {})
        if count and answer.best:
            optima[number // count][answer.best] += 1
        progress.report("sweeping", len(by_point) / total)
    runs = [run for number in range(total) for run in by_point[number]]
    notes = list(cautions(model, runs[: count * len(policies)], grid.values)) if count else []
    return Sweep(
        model.name, grid.values, grid.own_names, runs, grid.axes, notes=notes,
        policy=None if policy is None or len(policies) > 1 else next(iter(policies)),
        policies=list(policies), has_table=points is not None, draws=count, seed=seed,
        optima=dict(optima), **about,
    )  # fmt: skip


def _policies(model: Model, given: object, exact: bool) -> dict[str, PolicyLike]:
    """By name. A policy that is the same at every point is found now."""
    if given is None:
        return {OPTIMAL: OPTIMAL}
    each: list[Any] = list(given) if isinstance(given, list | tuple) else [given]
    if not each or not all(isinstance(policy, str | PolicySource) for policy in each):
        raise MdpError("a sweep evaluates a policy by its name, or what read_policy gives")
    found: dict[str, PolicyLike] = named(each) if len(each) > 1 else {str(each[0]): each[0]}
    for name, policy in found.items():
        if isinstance(policy, str) and not isinstance(model, OpenModel):
            require_known(model, policy, NOMINAL)
        if policy == NOMINAL and NOMINAL not in model.policies:
            found[name] = solve(model, exact=exact).policy
        elif isinstance(policy, PolicySource) and model.source.counts is not None:
            found[name] = policy.on(model)
    return found


def _fields(name: str, answer: Answer, changes: Fields, has_gaps: bool) -> Fields:
    own = answer.by_policy[name] | (changes if name == OPTIMAL else {})
    if has_gaps:
        own["policy"], best = name, answer.by_policy[OPTIMAL]
        if "error" not in own and "error" not in best:
            assert answer.about
            value, optimum = (Amount(x["start_value"], x["start_bound"]) for x in (own, best))
            sign = -1 if answer.about["minimise"] else 1
            gap = Amount(0) if name == OPTIMAL else gap_between(value, optimum, sign)
            own["gap"], own["gap_bound"] = gap
    return own


def _with_changes(answers: Iterator[Answer], numbers: Indices) -> Iterator[tuple[Answer, Fields]]:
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
        yield answer, found
