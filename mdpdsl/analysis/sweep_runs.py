"""Answer the points of a sweep: one alone, or a batch of them in one model."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from mdpdsl.analysis.policy_changes import Best, Change, ChangeAtStep, best_of
from mdpdsl.analysis.ties import tied_measures, tied_states
from mdpdsl.compiler import parameter_named
from mdpdsl.model.arithmetic import EPSILON, TINY_ERROR, Indices, Number, may_be_rounded_up
from mdpdsl.model.bounded import Amount, Bounded
from mdpdsl.model.model import Model
from mdpdsl.model.policy import PolicyLike, measured_by
from mdpdsl.model.source import Settings
from mdpdsl.model.transitions import reduce_segments
from mdpdsl.runtime import progress
from mdpdsl.runtime.errors import MdpError
from mdpdsl.runtime.kernels import always_compile
from mdpdsl.runtime.options import INTERFACE, Interface
from mdpdsl.solvers.api import evaluate, solve
from mdpdsl.solvers.numerics import tuning
from mdpdsl.solvers.results import Solution

FEWEST_TOGETHER = 4
OPTIMAL = "optimal"
Point = Mapping[str, Any]
"""The varied parameters, under the model's own names."""


@dataclass(frozen=True)
class Run:
    """One point of a sweep: an answer, or else an `error`.

    Attributes
    ----------
    parameters : dict
        The values that were set.
    start_value, measures
        From the start, with their errors in `start_bound` and `measure_bounds`.
    tied_measures : sequence of str
        The measures that another choice among tied actions could change.
    changed_states : int
        How many states have other optimal actions than at the point `compared_with`: under a
        horizon, at any step that both points have. `changed_decisions` counts each such step.
    changes : sequence
        The first 20, each with its `state`, the actions `before` and `after`, and under a horizon
        its `step`.
    policy, draw
        Where policies are compared, the name of this one. With draws, its number, from 1.
    gap, gap_bound
        Where policies are compared, how much worse this one is than the optimum of the point.
    error : str or None
        Why the point has no answer.

    Examples
    --------
    >>> import mdpdsl
    >>> model = mdpdsl.parse("discount 0.9\\ns --> s reward 1")
    >>> print(mdpdsl.sweep(model, {"gamma": [0.5]}, exact=True).runs[0].start_value)
    2
    """

    parameters: Mapping[str, Any] = field(default_factory=dict)
    start_value: Number | None = None
    error_bound: float | None = None
    measures: Mapping[str, Number] = field(default_factory=dict)
    error: str | None = None
    compared_with: int | None = None
    """The index of the neighbouring run, in which one parameter has an earlier value."""
    changed_states: int = 0
    changes: Sequence[Change | ChangeAtStep] = ()
    start_bound: float | None = None
    """How far `start_value` may be from the true one. `error_bound` covers every state."""
    measure_bounds: Mapping[str, float] = field(default_factory=dict)
    breaks_constraint: bool = False
    """Whether the policy that was evaluated is sure to break one of the model's constraints."""
    changed_decisions: int = 0
    tied_measures: Sequence[str] = ()
    policy: str | None = None
    draw: int | None = None
    gap: Number | None = None
    gap_bound: float | None = None

    @property
    def from_the_start(self) -> Amount:
        """`start_value` with its bound. It is NaN where there is an `error`."""
        value = np.nan if self.start_value is None else self.start_value
        return Amount(value, self.start_bound or 0)


Fields = dict[str, Any]
"""Those of a `Run` that do not depend on another point."""


class Answer(NamedTuple):
    """What a worker sends back. A `Solution` would bring its whole model along."""

    by_policy: Mapping[str, Fields]
    best: Best | None = None
    about: Mapping[str, bool] | None = None


class Job(NamedTuple):
    """What is to be done at every point."""

    interface: Interface
    build: Callable[[Settings], Model]
    settings: Settings
    discount_name: str
    policies: Mapping[str, PolicyLike]
    """By name. `OPTIMAL` is among them wherever the optimum is needed."""
    method: str
    solver: str | None
    exact: bool
    tolerance: float | None
    is_drawn: bool

    @staticmethod
    def of(model: Model, *how: Any) -> "Job":
        """A varied value is to replace one that was set, under whichever spelling."""
        source = model.source
        known, params = [*model.parameters, source.discount_name], source.settings.params
        params = {parameter_named(name, known): value for name, value in params.items()}
        settings = replace(source.settings, params=params)
        return Job(INTERFACE.get(), source.build, settings, source.discount_name, *how)

    def settings_at(self, points: Sequence[Point], columns: Sequence[str] = ()) -> Settings:
        """Only the parameters in `columns` may differ among the points."""
        given = {**self.settings.params, **points[0]}
        return replace(
            self.settings,
            params={name: value for name, value in given.items() if name not in columns},
            discount=points[0].get(self.discount_name, self.settings.discount),
            batch={name: [point[name] for point in points] for name in columns},
        )

    def model(self, points: Sequence[Point], columns: Sequence[str] = ()) -> Model:
        return self.build(self.settings_at(points, columns))

    def failure(self, error: MdpError) -> Answer:
        return Answer(dict.fromkeys(self.policies, _failed(error)))

    def answers(self, points: Sequence[Point], columns: Sequence[str]) -> list[Answer]:
        if not self.exact:
            always_compile()
        # A worker in another process must be told whom its errors are for.
        INTERFACE.set(self.interface)
        listening = progress.listener.set(None)
        try:
            return self._answers(points, columns)
        finally:
            progress.listener.reset(listening)

    def _answers(self, points: Sequence[Point], columns: Sequence[str]) -> list[Answer]:
        """A batch that fails is halved, until the points at fault stand alone."""
        if len(points) < FEWEST_TOGETHER:
            return list(map(self._alone, points))
        with suppress(MdpError, MemoryError):
            found = self._together(self.model(points, columns))
            return [own or self._alone(point) for own, point in zip(found, points, strict=True)]
        half = len(points) // 2
        return self._answers(points[:half], columns) + self._answers(points[half:], columns)

    def _solution(self, model: Model, name: str) -> Solution:
        how: dict[str, Any] = {"exact": self.exact, "tolerance": self.tolerance}
        if name == OPTIMAL:
            return solve(model, self.method, solver=self.solver, **how)
        return evaluate(model, self.policies[name], **how)

    def _alone(self, point: Point) -> Answer:
        """A policy that fails spoils no other."""
        by_policy, best, about = {}, None, None
        model = cache(partial(self.model, [point]))
        for name in self.policies:
            try:
                found = self._solution(model(), name)
                best = best_of(found, self.is_drawn) if name == OPTIMAL else best
                by_policy[name], about = _fields(found), _about(found)
            except MdpError as error:
                by_policy[name] = _failed(error)
            except MemoryError:
                by_policy[name] = _failed(MdpError("this point ran out of memory"))
        return Answer(by_policy, best, about)

    def _together(self, model: Model) -> list[Answer | None]:
        """None for a point that is better solved alone, since it lacks states or digits here."""
        _, numbers, point_of = model.states.variables[0]
        first = np.searchsorted(point_of, np.arange(len(numbers) + 1))
        columns, bests = [], list[Any]([None] * len(numbers))
        for name in self.policies:
            found = self._solution(model, name)
            columns.append(_by_point(found, first, self.tolerance))
            if name == OPTIMAL:
                bests = best_of(found, self.is_drawn).by_point(first)
        about = _about(found)
        return [
            Answer(dict(zip(self.policies, own, strict=True)), best, about) if all(own) else None
            for best, *own in zip(bests, *columns, strict=True)
        ]


def _fields(found: Solution) -> Fields:
    names = "start_value", "start_bound", "error_bound", "measures", "measure_bounds"
    fields = {name: getattr(found, name) for name in names}
    fields["breaks_constraint"] = found.evaluated is not None and _breaks_constraint(found)
    return fields | {"tied_measures": tuple(tied_measures(found))}


def _by_point(found: Solution, first: Indices, tolerance: float | None) -> list[Fields]:
    """As `_fields`, for each point of a batch. They are empty where it lacks states or digits."""
    model = found.model
    start = _start_means(model, found.bounded.values, first)
    measures = {
        name: _start_means(model, _measure_by_state(found, name, tolerance), first)
        for name in model.measures
    }
    is_sure = np.diff(model.first_choice[first]) > 0
    for values, bounds in [start, *measures.values()]:
        is_sure &= np.isfinite(values) & (bounds <= (tolerance or tuning.SIX_DIGITS) * abs(values))
    errors = reduce_segments(np.maximum, found.bounds[: first[-1]], first)
    ties = {
        name: reduce_segments(np.logical_or, is_tied[: first[-1]], first)
        for name, is_tied in tied_states(found).items()
    }

    def fields(point: int) -> Fields:
        return {
            "start_value": start.values.item(point),
            "start_bound": start.bounds.item(point),
            "error_bound": errors.item(point),
            "measures": {name: each.values.item(point) for name, each in measures.items()},
            "measure_bounds": {name: each.bounds.item(point) for name, each in measures.items()},
            "tied_measures": tuple(name for name, is_tied in ties.items() if is_tied[point]),
        }

    return [fields(point) if sure else {} for point, sure in enumerate(is_sure)]


def _measure_by_state(found: Solution, name: str, tolerance: float | None) -> Bounded:
    if (known := found.measures_by_state.get(name)) and not known.is_exact:
        return known
    paying = measured_by(found.policy, name)
    return evaluate(paying.model, paying, tolerance=tolerance).bounded.values


def _start_means(model: Model, by_state: Bounded, first: Indices) -> Bounded:
    """As `start_mean`, for the states of each point. It is NaN where none of them can start."""
    own = slice(first[-1])  # The state after `end` belongs to no point.
    start, (values, bounds) = model.start[own], by_state.at(own)

    def total(numbers: Any) -> Any:
        return reduce_segments(np.add, np.where(start > 0, numbers, 0), first)

    with np.errstate(invalid="ignore"):
        counts, chances = total(1), start / total(start).repeat(np.diff(first))
        rounding = np.where(counts > 1, (32 + 2 * counts) * EPSILON, 0)
        errors = (1 + rounding) * total(chances * bounds) + rounding * total(chances * abs(values))
        errors += TINY_ERROR * total(np.where(may_be_rounded_up(start), abs(values) + bounds, 0))
        largest = reduce_segments(np.fmax, abs(values), first)
        errors += 2 * model.cut_mass * largest if model.cut_mass else 0
        return Bounded(np.where(counts, total(chances * values), np.nan), errors)


def _about(found: Solution) -> dict[str, bool]:
    model, criterion = found.model, found.model.criterion
    about = {"minimise": model.minimise, "start_is_given": model.start_is_given}
    about["is_timed"] = bool(model.timing)
    return about | {"is_gain": criterion.is_average, "has_horizon": criterion.has_horizon}


def _breaks_constraint(result: Solution) -> bool:
    for limit in result.model.constraints:
        amount, bound = result.bounded.measures[limit.measure]
        if not (amount - limit.bound if limit.relation == "<=" else limit.bound - amount) <= bound:
            return True
    return False


def _failed(error: MdpError) -> Fields:
    line = f"line {error.line}: " if error.line else ""
    return {"error": line + error.message + (f", {error.context}" if error.context else "")}
