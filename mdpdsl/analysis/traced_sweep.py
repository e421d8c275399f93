"""One sweep of a trace, with a bound on the rounding in each of its numbers."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mdpdsl.model.arithmetic import EPSILON, Array, Indices, Mask, Number, Objects, objects
from mdpdsl.model.bounded import Amount, Bounded
from mdpdsl.model.model import Model
from mdpdsl.model.policy import Policy
from mdpdsl.model.transitions import reduce_segments
from mdpdsl.solvers.numerics.absorbing import Matrix
from mdpdsl.solvers.numerics.bellman import q_values
from mdpdsl.solvers.numerics.problem import Problem, choices_of
from mdpdsl.solvers.reporting import as_given, best_of, finite, may_be_best, signed


class Round(NamedTuple):
    """The values after a sweep, or those of one policy in policy iteration.

    NaN stands where there is no value. A bound says how far a double may be from the number
    that exact arithmetic gives in the same round.
    """

    bounded: Bounded
    bounded_q: Bounded | None = None
    """For each choice: what the sweep weighed, or what the improvement will."""
    taken: Mask | None = None
    """Marks the choices that were best in the sweep, or that the policy takes."""
    difference: Amount = Amount(np.nan)
    """The largest from the round before."""
    bias: Bounded | None = None
    improved: Mask | None = None
    """Marks the choices of the next policy, if there is a better one."""

    @property
    def values(self) -> Array:
        return self.bounded.values

    @property
    def q(self) -> Array | None:
        return self.bounded_q.values if self.bounded_q else None

    @property
    def change(self) -> Number | None:
        change = self.difference.value
        return change if change == change else None

    def with_change(self, before: "Round") -> "Round":
        """With its `difference` filled in."""
        rises, errors = self.rises(before)
        change = max([0, *abs(rises).tolist()])
        if rises.dtype == object:
            return self._replace(difference=Amount(change))
        bound = (abs(rises) - change + errors).max(initial=0) if change < np.inf else 0
        return self._replace(difference=Amount(float(change), float(bound)))

    def is_within(self, limit: Number) -> bool:
        """Whether the change is surely no more than this."""
        change, bound = self.difference
        return change + (bound or 0) <= limit

    def rises(self, before: "Round") -> Bounded:
        """By how much each value has risen."""
        known = (self.values == self.values) & (before.values == before.values)
        now, then = self.bounded.at(known), before.bounded.at(known)
        with np.errstate(invalid="ignore"):
            rises = np.where(now.values == then.values, 0, now.values - then.values)
        return Bounded(rises, now.bounds + then.bounds)

    def in_doubles(self) -> "Round":
        """A sweep that was made in fractions."""
        q = None if self.q is None else _in_doubles(self.q)
        difference = _in_doubles(objects([self.difference.value])).item(0)
        return Round(_in_doubles(self.values), q, self.taken, difference)


def _in_doubles(fractions: Objects) -> Bounded:
    """Many of a small trace's numbers are doubles as they stand, and keep a bound of 0."""
    nearest = Bounded.nearest(fractions)
    return nearest.replaced(nearest.values == fractions, nearest.values)


def sweep(
    model: Model, policy: Policy | None, before: Round, in_place: bool, undefined: Mask | None
) -> Round:
    """Back up every state: by its best choice, or else by the policy's mean."""
    weights = None if policy is None else policy.weights
    values, bounds = map(np.copy, before.bounded)
    q, q_bounds = model.reward.mean.copy(), np.zeros(len(model.action_of))
    live, problem = np.flatnonzero(~model.is_terminal), choices_of(model, model.reward)
    with np.errstate(invalid="ignore"):
        for states in live[:, None] if in_place or not len(live) else [live]:
            start = model.first_choice[np.append(states, states[-1] + 1)]
            own, first = np.arange(start[0], start[-1]), start - start[0]
            part = _alone(problem, own) if in_place else problem
            q[own], q_bounds[own] = found = _look_ahead(part, Bounded(values, bounds))
            if weights is None:
                best, bounds[states] = best_of(found._replace(values=signed(model, q[own])), first)
                values[states] = signed(model, best)
            else:
                values[states], bounds[states] = _mean(weights[own], found, first)
        taken = may_be_best(model, Bounded(q, q_bounds)) if weights is None else weights != 0
    if model.criterion.has_horizon:
        ends = model.terminal_values[model.is_terminal]
        values[model.is_terminal], bounds[model.is_terminal] = as_given(ends)
    if undefined is not None:
        hidden = undefined[model.state_of]
        values[undefined], q[hidden], taken[hidden] = np.nan, np.nan, False
        bounds[undefined] = q_bounds[hidden] = 0
    return Round(Bounded(values, bounds), Bounded(q, q_bounds), taken).with_change(before)


def _look_ahead(problem: Problem, later: Bounded) -> Bounded:
    """Each choice's Q."""
    q = q_values(problem, later.values)
    if problem.is_exact:
        return Bounded.exactly(q)
    matrix = Matrix(problem.rows.listed, problem.probability_error, problem.cut_mass)
    onward = matrix.times(later._replace(values=finite(later.values)))
    errors = problem.reward_error + EPSILON * abs(problem.reward)
    errors += problem.gamma * onward.bounds[problem.row_of]
    return Bounded(q, np.where(np.isfinite(q), errors * (1 + problem.rounding), 0))


def _alone(problem: Problem, choices: Indices) -> Problem:
    """Only these choices, with only their rows."""
    rows, row_of = problem.chain(choices), np.arange(len(choices))
    return replace(problem.take(choices, np.array([0, len(choices)])), rows=rows, row_of=row_of)


def _mean(weights: Array, q: Bounded, first: Indices) -> Bounded:
    terms = weights * np.where(weights != 0, q.values, 0)
    mean = reduce_segments(np.add, terms, first)
    if q.is_exact:
        return Bounded.exactly(mean)
    errors = weights * q.bounds + EPSILON * (np.diff(first).max() + 4) * abs(finite(terms))
    return Bounded(mean, reduce_segments(np.add, errors, first))
