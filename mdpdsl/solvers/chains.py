"""`chain`: the classes and the long-run behaviour of a Markov chain."""

from dataclasses import replace
from numbers import Integral

import numpy as np

from mdpdsl import progress
from mdpdsl.arithmetic import EPSILON, Array
from mdpdsl.errors import MdpError
from mdpdsl.model import Model
from mdpdsl.policy import PolicyLike
from mdpdsl.results import Chain, Classes
from mdpdsl.rows import Rows, offsets, owners
from mdpdsl.solvers import graphs, precision
from mdpdsl.solvers.api import require_model, resolve_policy
from mdpdsl.solvers.bellman import expect
from mdpdsl.solvers.goal import Uncertain
from mdpdsl.solvers.linear import Singular
from mdpdsl.solvers.long_run import LongRun
from mdpdsl.solvers.occupancy import long_run_shares, staying_put
from mdpdsl.solvers.problem import largest

LOOSEST_BOUND = 1e-6
CHEAP_IN_FRACTIONS = 300
MOST_ABSORPTION_COLUMNS = 200
MOST_WORK = 1e10


def chain(
    model: Model, policy: PolicyLike = None, *, steps: int | None = None, exact: bool = False
) -> Chain:
    """Analyse a Markov chain, or a model under a policy, in which terminal states stay put.

    With `steps`, the result also has the distribution after so many steps from the start.
    """
    require_model(model)
    model.require_no_hidden_values()
    if not (steps is None or (isinstance(steps, Integral) and steps >= 0)):
        raise MdpError(f"the number of steps must be a whole number, 0 or more, not {steps}")
    if exact or model.is_exact:
        return _analysed(model.exact(), policy, steps)
    try:
        result = _analysed(model, policy, steps)
        bound = result.error_bound
    except Singular:
        bound = np.inf
    if bound <= (precision.AIM if len(model.states) <= CHEAP_IN_FRACTIONS else LOOSEST_BOUND):
        return result
    if len(model.transitions.target) > precision.MOST_TRANSITIONS:
        raise precision.unproven(model, Uncertain(reason="the chain mixes too slowly"))
    # The optimum of a model with constraints can be found only in doubles.
    policy = (
        resolve_policy(model, policy) if isinstance(policy, str) and policy == "optimal" else policy
    )
    result = _analysed(precision.precise(model), policy, steps)
    arrays = ("stationary", "absorption", "absorption_time", "long_run", "after_steps")
    rounded = {
        name: precision.floats(a) for name in arrays if (a := getattr(result, name)) is not None
    }
    return replace(result, model=model, error_bound=EPSILON, **rounded)  # type: ignore[arg-type]


def _analysed(model: Model, policy: PolicyLike, steps: int | None) -> Chain:
    chosen = resolve_policy(model, policy)
    if chosen.schedule:
        raise MdpError("this policy changes from step to step, so it makes no one chain")
    rows = staying_put(chosen)
    run = LongRun(rows)
    classes, closed_order = _classes(run)
    time = run.system.solve(np.where(run.is_recurrent, 0 * run.one, run.one))
    time = np.where(run.is_recurrent, 0 * run.one, time)
    absorption = _absorption(run, closed_order)
    terms = max(rows.lengths.max(), np.bincount(rows.target).max()) + 2 * chosen.rows.lengths.max()
    rounding = model.probability_error + EPSILON * (int(terms) + 8)
    bound = 0.0 if model.is_exact else _bound(run, absorption, time, rounding)
    after = None if steps is None else _after(rows, model.start, steps)
    if steps and not model.is_exact:
        bound = max(bound, steps * rounding)
    name = policy if isinstance(policy, str) else None
    shares = long_run_shares(run, model.start)
    return Chain(
        model, name, classes, run.stationary, absorption, time, shares, bound, steps, after
    )


def _classes(run: LongRun) -> tuple[Classes, Array]:
    """The classes, closed ones first, and for each closed class its place among `run.anchors`."""
    component, rows = run.component, run.rows
    first = np.unique(component, return_index=True)[1]
    order = np.lexsort((first, ~run.is_closed))
    source = owners(rows.start)
    inner = component[source] == component[rows.target]
    within = Rows(offsets(inner)[rows.start], rows.target[inner], graphs.NO_WEIGHTS)
    # The period divides the amount by which any edge departs from breadth-first depths.
    depth, period = graphs.search(within, first)[0], np.zeros(len(first), np.int32)
    np.gcd.at(period, component[source[inner]], depth[source[inner]] + 1 - depth[within.target])
    classes = Classes(np.argsort(order)[component], run.is_closed[order], period[order])
    return classes, np.argsort(first[run.is_closed])


def _absorption(run: LongRun, order: Array) -> Array | None:
    if len(order) > MOST_ABSORPTION_COLUMNS:
        return None
    columns = []
    for done, closed in enumerate(order):
        progress.report("absorption probabilities", done / len(order))
        columns.append(
            run.eventually(np.where(np.arange(len(order)) == closed, run.one, 0 * run.one))
        )
    return np.stack([np.clip(column, 0 * run.one, run.one) for column in columns], axis=1)


def _bound(run: LongRun, absorption: Array | None, time: Array, rounding: float) -> float:
    """A residual costs at most its size at every step until an anchor is reached."""
    rows, longest = run.rows, largest(run.time)
    if not largest(1 + expect(run.cut, run.time) - run.time) + rounding * longest < 0.5:
        return np.inf
    transient = ~run.is_recurrent
    residuals = [largest((1 + expect(rows, time) - time)[transient]) / max(1, largest(time))]
    residuals += [
        largest(expect(rows, p) - p) for p in (() if absorption is None else absorption.T)
    ]
    drift = abs(rows.spread(run.stationary, len(rows)) - run.stationary)
    residuals.append(np.bincount(run.component, drift).max())
    return float(8 * longest * (max(residuals) + rounding))


def _after(rows: Rows, start: Array, steps: int) -> Array:
    # Fractions get longer with every step.
    cost = 100 + steps if start.dtype == object else 1
    if steps * cost * (len(rows.target) + 1000) > MOST_WORK:
        raise MdpError(f"{steps:,} steps are too many", hint="the long-run shares need no --steps")
    for step in range(steps):
        progress.report("stepping the chain", step / steps)
        start = rows.spread(start, len(start))
    return start
