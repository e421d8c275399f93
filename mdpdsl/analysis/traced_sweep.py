"""One sweep of a trace, with a bound on the rounding in each of its numbers."""

from typing import NamedTuple

import numpy as np

from mdpdsl.model.arithmetic import EPSILON, TINY, UNDERFLOW, Array, Number
from mdpdsl.model.model import Model
from mdpdsl.model.policy import Policy
from mdpdsl.model.transitions import reduce_segments
from mdpdsl.solvers.reporting import finite, signed
from mdpdsl.symbolic.checks import rounding_error


class Round(NamedTuple):
    """The values after a sweep, or those of one policy in policy iteration.

    NaN stands where there is no value. A bound says how far a double may be from the number
    that exact arithmetic gives in the same round.
    """

    values: Array
    bounds: Array
    q: Array | None = None
    """For each choice: what the sweep weighed, or what the improvement will."""
    q_bounds: Array | float = 0.0
    taken: Array | None = None
    """Marks the choices that were best in the sweep, or that the policy takes."""
    change: Number = None
    """The largest difference from the round before."""
    change_bound: float = 0.0
    bias: Array | None = None
    bias_bounds: Array | float = 0.0

    def following(self, before: "Round") -> "Round":
        """With its `change` filled in."""
        rises, errors = self.rises(before)
        change = max([0, *abs(rises).tolist()])
        if rises.dtype == object:
            return self._replace(change=change)
        bound = (abs(rises) - change + errors).max(initial=0) if change < np.inf else 0
        return self._replace(change=float(change), change_bound=float(bound))

    def rises(self, before: "Round") -> tuple[Array, Array]:
        """By how much each value has risen, and the error in that."""
        known = (self.values == self.values) & (before.values == before.values)
        now, then = self.values[known], before.values[known]
        with np.errstate(invalid="ignore"):
            rises = np.where(now == then, 0, now - then)
        return rises, (self.bounds + before.bounds)[known]

    def in_doubles(self) -> "Round":
        """A sweep that was made in fractions."""
        errors = np.vectorize(rounding_error, [float])
        with np.errstate(invalid="ignore"):
            first = Round(self.values.astype(float), errors(self.values))
            if self.q is None:
                return first
            q = self.q.astype(float), errors(self.q)
        return Round(*first[:2], *q, self.taken, float(self.change), rounding_error(self.change))


def sweep(
    model: Model, policy: Policy | None, before: Round, in_place: bool, undefined: Array | None
) -> Round:
    weights = None if policy is None else policy.weights
    values, bounds = before.values.copy(), before.bounds.copy()
    q, q_bounds = model.reward.mean.copy(), np.zeros(len(model.action_of))
    live = np.flatnonzero(~model.is_terminal)
    with np.errstate(invalid="ignore"):
        for states in live[:, None] if in_place else [live]:
            start = model.first_choice[np.append(states, states[-1] + 1)]
            own = slice(start[0], start[-1])
            q[own], q_bounds[own] = _look_ahead(model, values, bounds, own, in_place)
            parts = q[own], q_bounds[own], start - start[0]
            values[states], bounds[states] = (
                _best_of(model, *parts) if weights is None else _mean(model, weights[own], *parts)
            )
        taken = may_be_best(model, q, q_bounds) if weights is None else weights != 0
    if undefined is not None:
        hidden = undefined[model.state_of]
        values[undefined], q[hidden], taken[hidden] = np.nan, np.nan, False
        bounds[undefined] = q_bounds[hidden] = 0
    return Round(values, bounds, q, q_bounds, taken).following(before)


def _look_ahead(
    model: Model, values: Array, bounds: Array, choices: slice, are_few: bool
) -> tuple[Array, Array | float]:
    rows, row_of = model.transitions, model.row_of[choices]
    if are_few:
        rows, row_of = rows.take(row_of), np.arange(len(row_of))
    reward = model.reward.mean[choices]
    q = reward + model.discount * rows.expect(values)[row_of]
    if model.is_exact:
        return q, 0.0
    rounding = model.probability_error + EPSILON * (rows.lengths.max() + 4)
    # A probability of TINY stands for any that is smaller.
    doubt = rounding * rows.probability + TINY * (rows.probability <= TINY)
    sizes = abs(finite(values[rows.indices]))
    lost = reduce_segments(np.add, doubt * sizes + UNDERFLOW * (sizes > 0), rows.indptr)
    onward = rows.expect(bounds) + lost
    errors = model.reward.error[choices] + EPSILON * abs(reward) + model.discount * onward[row_of]
    return q, np.where(np.isfinite(q), errors * (1 + rounding), 0)


def _best_of(model: Model, q: Array, errors: Array, start: Array) -> tuple[Array, Array | float]:
    merit = signed(model, q)
    best = reduce_segments(np.maximum, merit, start)
    if model.is_exact:
        return signed(model, best), 0.0
    # Only a choice that comes close to the best passes its error on.
    excess = merit - best.repeat(np.diff(start)) + errors
    return signed(model, best), np.fmax(reduce_segments(np.fmax, excess, start), 0)


def _mean(
    model: Model, weights: Array, q: Array, errors: Array, start: Array
) -> tuple[Array, Array | float]:
    terms = weights * np.where(weights != 0, q, 0)
    mean = reduce_segments(np.add, terms, start)
    if model.is_exact:
        return mean, 0.0
    rounding = EPSILON * (np.diff(start).max() + 4)
    return mean, reduce_segments(np.add, weights * errors + rounding * abs(finite(terms)), start)


def may_be_best(model: Model, q: Array, errors: Array) -> Array:
    """Mark each choice unless another in its state is sure to be better."""
    merit = signed(model, q)
    low, high = (merit, merit) if model.is_exact else (merit - errors, merit + errors)
    best = reduce_segments(np.maximum, low, model.first_choice)[model.state_of]
    return ~np.asarray(high < best, bool)
