"""`chain`: the classes and the long-run behaviour of a Markov chain."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from numbers import Integral
from typing import NamedTuple

import numpy as np

from mdpdsl.model.arithmetic import EPSILON, TINY, UNDERFLOW, Array
from mdpdsl.model.model import Model
from mdpdsl.model.policy import Policy, PolicyLike
from mdpdsl.model.transitions import Rows, offsets, owners
from mdpdsl.runtime import progress
from mdpdsl.runtime.errors import MdpError
from mdpdsl.runtime.showing import Showable
from mdpdsl.solvers import precision
from mdpdsl.solvers.api import resolve_policy
from mdpdsl.solvers.checks import require_solvable
from mdpdsl.solvers.numerics import graphs, tuning
from mdpdsl.solvers.numerics.absorbing import RAISED, Bounded, Matrix, exactly
from mdpdsl.solvers.numerics.budget import TooLargeForFractions, budget
from mdpdsl.solvers.numerics.goal import NEGLIGIBLE, Uncertain
from mdpdsl.solvers.numerics.linear import Singular
from mdpdsl.solvers.numerics.long_run import LongRun
from mdpdsl.solvers.occupancy import staying_put

SMALL = 300
"""Up to so many states, the aim is always worth a second try."""

MAX_ABSORPTION_COLUMNS = 200
MAX_WORK = 1e10


class Classes(NamedTuple):
    """Sets of states that can all reach each other. The closed ones, never left, come first."""

    of_state: Array
    """-1 for a state that is left out."""
    is_closed: Array
    period: Array
    """0 for a single state that is never seen again."""


@dataclass(frozen=True, eq=False, repr=False)
class Chain(Showable):
    """The long-run behaviour of a Markov chain. A terminal state stays put.

    A state in which the policy is undefined is left out: its numbers are NaN.

    Attributes
    ----------
    classes : Classes
        Each state's class, and whether each class is closed, and its period.
    stationary, long_run, after_steps : ndarray
        Distributions over the states: within each closed class, over all time from the start, and
        after the `steps` that were asked for.
    absorption, absorption_time : ndarray
        From each state, the chance of each closed class, and the mean time to enter one.
    bounds : dict
        The error bounds of each of those arrays, by its name.

    Examples
    --------
    >>> import mdpdsl
    >>> model = mdpdsl.parse("average\\na --go--> a prob 2/3 | b prob 1/3\\nb --go--> a")
    >>> mdpdsl.chain(model).classes.period.tolist()
    [1]
    """

    view = "chain"

    model: Model
    policy_name: str | None
    classes: Classes
    steps: int | None
    bounds: Mapping[str, Array]
    """For each array below, by its name, a proven bound on the error of each entry."""
    stationary: Array
    """Each state's share in the stationary distribution of its class; 0 if that is not closed."""
    absorption_time: Array
    """The mean number of steps until a closed class is entered; NaN where that overflows."""
    long_run: Array
    """The share of time spent in each state, from the start."""
    absorption: Array | None = None
    """Entry [s, k] is the chance of ending in closed class k from s. None past 200 classes."""
    after_steps: Array | None = None

    @property
    def error_bound(self) -> float:
        """For all probabilities; for the times that are known, as a share of the longest."""
        if self.model.is_exact:
            return 0.0
        bounds, is_known = dict(self.bounds), ~np.isnan(self.absorption_time)
        longest = self.absorption_time[is_known].max(initial=1)
        bounds["absorption_time"] = bounds["absorption_time"][is_known] / longest
        return max(float(each.max()) for each in bounds.values())


Numbers = dict[str, Bounded]


def chain(
    model: Model, policy: PolicyLike = None, *, steps: int | None = None, exact: bool = False
) -> Chain:
    """Analyse a Markov chain, or a model under a policy. Terminal states stay put.

    Parameters
    ----------
    model : Model
    policy : optional
        Anything that `evaluate` takes. A model with no choices to make needs none.
    steps : int, optional
        Also give the distribution after so many steps from the start.
    exact : bool
        Work in fractions, with no error at all.

    Returns
    -------
    Chain
        Every number has a proven bound of its own, in the result's `bounds`.

    Examples
    --------
    >>> import mdpdsl
    >>> model = mdpdsl.parse("average\\na --go--> a prob 2/3 | b prob 1/3\\nb --go--> a")
    >>> print(*mdpdsl.chain(model, exact=True).stationary)
    3/4 1/4
    """
    require_solvable(model)
    if not (steps is None or (isinstance(steps, Integral) and steps >= 0)):
        raise MdpError(f"the number of steps must be a whole number, 0 or more, not {steps}")
    name = policy if isinstance(policy, str) else None
    model = model.exact() if exact or model.is_exact else model
    model.require_one_step(
        "a Markov chain", "keep the time in a variable, such as `var day in 0..6`"
    )
    chosen = resolve_policy(model, policy)
    if chosen.schedule:
        raise MdpError("this policy changes from step to step, so it makes no one chain")
    if model.steps_known is not None:
        # The horizon cut the search for states short, and a chain has no horizon.
        model = model.rebuilt(discount=None, horizon=None, average=True)
        chosen = resolve_policy(model, policy)
    # The optimum of a model with constraints can be found only in doubles.
    policy = chosen if name == "optimal" else policy
    states, matrix = _transitions(chosen)
    start, found = model.start[states], None
    with suppress(Singular):
        found = _with_enough_care(matrix, start)
    if found is None or not _is_accurate(found[1], matrix, tuning.SIX_DIGITS):
        found = _in_fractions(model, policy) or found
    refusal = model.error(
        "no error bound could be proven in double precision: the chain mixes too slowly",
        hint="use a smaller model, whose states can be eliminated one by one",
    )
    if found is None:
        raise refusal
    classes, numbers = found
    if steps is not None:
        numbers["after_steps"] = _after(matrix, start, steps)

    def placed(array: Array, gap: float) -> Array:
        whole = np.full((len(model.states), *array.shape[1:]), gap, array.dtype)
        whole[states] = array
        return whole

    classes = classes._replace(of_state=placed(classes.of_state, -1))
    bounds = {key: placed(each.bounds, 0) for key, each in numbers.items()}
    values = {key: placed(each.values, np.nan) for key, each in numbers.items()}
    result = Chain(model, name, classes, steps, bounds, **values)
    if not result.error_bound <= tuning.TWO_DIGITS:
        raise refusal
    return result


def _transitions(policy: Policy) -> tuple[Array, Matrix]:
    """The states in which the policy is defined, and the chain on them, which never leaves."""
    rows, states = staying_put(policy), np.arange(len(policy.model.states))
    if policy.undefined is not None:
        states = states[~policy.undefined]
        rows = rows.take(states)
        rows = Rows(rows.indptr, offsets(~policy.undefined)[rows.indices], rows.probability)
    mixing = 0 if policy.is_deterministic else 2 * int(policy.rows.lengths.max()) + 4
    return states, Matrix(rows, policy.model.probability_error + mixing * EPSILON)


def _with_enough_care(matrix: Matrix, start: Array) -> tuple[Classes, Numbers]:
    run = LongRun(matrix.rows, matrix.error)
    aim = tuning.AIM if len(start) <= SMALL else tuning.SIX_DIGITS
    with suppress(Singular):
        found = _analysed(run, start)
        if run.is_entrywise or _is_accurate(found[1], matrix, aim):
            return found
    return _analysed(LongRun(matrix.rows, matrix.error, run, careful=True), start)


def _in_fractions(model: Model, policy: PolicyLike) -> tuple[Classes, Numbers] | None:
    """The answer in fractions, rounded, if that is within their budget of work."""
    if len(model.transitions.indices) > tuning.CHEAP_TRANSITIONS:
        return None
    with suppress(TooLargeForFractions, Uncertain), budget(tuning.PATIENCE):
        precise = precision.precise(model)
        states, matrix = _transitions(resolve_policy(precise, policy))
        classes, numbers = _analysed(LongRun(matrix.rows), precise.start[states])
        return classes, {
            name: Bounded(precision.floats(exact), precision.float_bounds(exact))
            for name, (exact, _) in numbers.items()
        }
    return None


def _is_accurate(numbers: Numbers, matrix: Matrix, aim: float) -> bool:
    """Whether each number meets the aim, or is too small for the probabilities to tell."""
    if matrix.rows.probability.dtype == object:
        return True
    floor = NEGLIGIBLE if matrix.raised is None else RAISED / EPSILON
    return all(np.all(bounds <= aim * values + floor) for values, bounds in numbers.values())


def _analysed(run: LongRun, start: Array) -> tuple[Classes, Numbers]:
    classes, order = _classes(run)
    numbers = {
        "stationary": run.shares,
        "absorption_time": run.absorption_time(),
        "long_run": run.shares_from(start),
    }
    if len(order) <= MAX_ABSORPTION_COLUMNS:
        columns = []
        for done, closed in enumerate(order):
            progress.report("absorption probabilities", done / len(order))
            is_it = np.where(np.arange(len(order)) == closed, run.one, 0 * run.one)
            columns.append(run.eventually(*exactly(is_it)))
        chances, bounds = (np.stack(part, axis=1) for part in zip(*columns, strict=True))
        numbers["absorption"] = Bounded(np.clip(chances, 0 * run.one, run.one), bounds)
    return classes, numbers


def _classes(run: LongRun) -> tuple[Classes, Array]:
    """The classes, closed ones first, and for each closed class its place among `run.anchors`."""
    component, rows = run.component, run.rows
    first = np.unique(component, return_index=True)[1]
    order = np.lexsort((first, ~run.is_closed))
    source = owners(rows.indptr)
    inner = component[source] == component[rows.indices]
    within = Rows(offsets(inner)[rows.indptr], rows.indices[inner], graphs.NO_WEIGHTS)
    # The period divides the amount by which any edge departs from breadth-first depths.
    depth, period = graphs.search(within, first)[0], np.zeros(len(first), np.int32)
    np.gcd.at(period, component[source[inner]], depth[source[inner]] + 1 - depth[within.indices])
    classes = Classes(np.argsort(order)[component], run.is_closed[order], period[order])
    return classes, np.argsort(first[run.is_closed])


def _after(matrix: Matrix, start: Array, steps: int) -> Bounded:
    rows, is_exact = matrix.rows, start.dtype == object
    # Fractions get longer with every step.
    if steps * (100 + steps if is_exact else 1) * (len(rows.indices) + 1000) > MAX_WORK:
        raise MdpError(f"{steps:,} steps are too many", hint="the long-run shares need no --steps")
    # On this scale, what is raised to TINY so as not to become 0 is far below any double.
    scale = 1 if is_exact else 2.0**900
    present = start * scale
    for step in range(steps):
        progress.report("stepping the chain", step / steps)
        present = rows.spread(present, len(present))
        if not is_exact:
            np.maximum(present, TINY, out=present, where=present > 0)
    if is_exact:
        return exactly(present)
    # Nothing is subtracted, so each step adds the same share to the error.
    rounding = matrix.error + EPSILON * (int(np.bincount(rows.indices).max()) + 4)
    is_raised = matrix.raised is not None or start[start > 0].min() < RAISED / EPSILON
    floor = (steps + 1) * len(start) * RAISED if is_raised else UNDERFLOW
    values = present / scale
    return Bounded(values, np.expm1((steps + 1) * rounding) * values + floor * (present > 0))
