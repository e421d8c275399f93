"""The distribution of a chain with rates, at a given time."""

from fractions import Fraction
from functools import reduce
from math import ceil, sqrt

import numpy as np

from mdpdsl.analysis.chain_proofs import matrix_of, start_among
from mdpdsl.analysis.chain_steps import after_steps, is_within_reach
from mdpdsl.model.arithmetic import EPSILON, Array, Doubles, Indices
from mdpdsl.model.bounded import Bounded
from mdpdsl.model.model import Model
from mdpdsl.model.policy import Policy, PolicyLike
from mdpdsl.model.transitions import Rows
from mdpdsl.model.untimed import instants_ahead, or_staying
from mdpdsl.runtime.errors import MdpError, NotExact
from mdpdsl.runtime.options import Option
from mdpdsl.solvers import precision
from mdpdsl.solvers.api import resolve_policy
from mdpdsl.solvers.numerics import graphs
from mdpdsl.solvers.numerics.absorbing import Matrix

TAIL = 1e-30
"""A Poisson number with mean m passes m + 12√m + 50 with less than this chance (Chernoff)."""
MANY_TICKS, FEW_STATES, BITS = 10_000, 200, 320


class Jumps:
    """A choice lasts until its first event. So the chain is on the choices, and terminal states."""

    def __init__(self, policy: Policy, starts: Indices | None) -> None:
        model, ends = policy.model, np.flatnonzero(policy.model.is_terminal)
        assert model.timing
        self.policy, zero = policy, 0 * model.start[ends]
        self.state = np.append(model.state_of[policy.choices], ends)
        own, chances = np.arange(len(self.state)), np.append(policy.probabilities, zero + 1)
        decide = Rows.from_entries(self.state, own, chances, len(model.states))
        taken = model.transitions.listed.take(model.row_of[policy.choices])
        moves = Rows.stack([taken, Rows(np.arange(len(ends) + 1), ends, zero + 1)])
        # A decision that takes no time leads straight on to the next one.
        self.depth = int(instants_ahead(model, model.timing).max())
        is_instant = np.append(model.timing.is_instant[policy.choices], zero != 0)
        if self.depth:
            onward = or_staying(moves.then(decide), own, own, 0 * chances + is_instant)
            decide = reduce(Rows.then, [onward] * self.depth, decide)
        self.rows = moves.then(decide)
        self.rates: Array = np.append(model.timing.rate.values[policy.choices], zero)
        self.start = decide.spread(start_among(model, starts), len(own))


def after_time(
    chosen: Policy, policy: PolicyLike, starts: Indices | None, time: Fraction
) -> Bounded:
    _require_rates(chosen)
    jumps, found = Jumps(chosen, starts), None

    def precisely(model: Model) -> Bounded:
        return _by_exponential(Jumps(resolve_policy(model, policy), starts), time)

    if jumps.rates.max() * time > MANY_TICKS and len(jumps.state) <= FEW_STATES:
        found = precision.in_fractions(chosen.model, precisely, is_needed=True)
    return found or _by_uniformisation(jumps, float(time))


def _require_rates(policy: Policy) -> None:
    model = policy.model
    if not (
        model.timing and (model.timing.is_race | model.timing.is_instant)[policy.choices].all()
    ):
        message = f"{Option.TIME} is for a chain in which every step has rates, or takes no time"
        raise MdpError(message, hint=f"{Option.STEPS} gives the distribution after some steps")
    if model.is_exact:
        message = "the distribution at a given time is made of exponentials, not of fractions"
        raise NotExact(message, hint=f"leave out {Option.EXACT}")


def _by_uniformisation(jumps: Jumps, time: float) -> Bounded:
    """A clock ticks faster than any rate. The number of ticks by this time is Poisson."""
    model, own = jumps.policy.model, np.arange(len(jumps.state))
    assert model.timing
    # With room to spare, the chance of staying put keeps its digits.
    rate = 1.125 * jumps.rates.max() or 1.0
    mean = rate * time
    ticks = ceil(mean + 12 * sqrt(mean) + 50)
    rows = or_staying(jumps.rows, own, own, jumps.rates / rate)
    error = matrix_of(jumps.policy, rows).error + 9 * (model.timing.rate.relative_error + EPSILON)
    error += 2 * jumps.depth * (error + (rows.terms + 2) * EPSILON)
    matrix = Matrix(rows, error, (1 + jumps.depth) * model.cut_mass)
    if not is_within_reach(matrix, jumps.start, ticks):
        message = f"by time {time:g}, the fastest rate brings too many events: about {mean:.2g}"
        raise MdpError(message, hint=f"the long-run shares need no {Option.TIME}")
    values, bounds = np.zeros((2, len(own)))
    each = after_steps(lambda _: matrix, jumps.start, ticks, each=True)
    for weight, distribution in zip(_poisson(mean, ticks), each, strict=True):
        values += weight * distribution.values
        bounds += weight * distribution.bounds
    return _by_state(jumps, Bounded(values, bounds).widened(8 * ticks * EPSILON + error))


def _poisson(mean: float, last: int) -> Doubles:
    """Outwards from the mode, since exp(−mean) may underflow."""
    mode = int(mean)
    below = np.cumprod(np.arange(mode, 0, -1) / (mean or 1))[::-1]
    weights = np.concatenate([below, [1], np.cumprod(mean / np.arange(mode + 1, last + 1))])
    return np.asarray(weights / weights.sum())


def _by_exponential(jumps: Jumps, time: Fraction) -> Bounded:
    """The start times exp(QT), in interval arithmetic. Rates far apart cost no more."""
    from flint import arb_mat, ctx

    from mdpdsl.model.rationals import to_flint

    generator = np.diag(-jumps.rates)
    for own, rate in enumerate(jumps.rates):
        for target, chance in jumps.rows[own]:
            generator[own, target] += rate * chance
    with ctx.workprec(BITS):
        exponent = arb_mat([list(map(to_flint, row)) for row in generator * time])
        found = (arb_mat([list(map(to_flint, jumps.start))]) * exponent.exp()).entries()
    values, bounds = np.array([(float(each.mid()), float(each.rad())) for each in found]).T
    return _by_state(jumps, Bounded(np.maximum(values, 0), 2 * bounds))


def _by_state(jumps: Jumps, found: Bounded) -> Bounded:
    """What cannot be reached has exactly no chance."""
    model = jumps.policy.model
    is_reached = graphs.reached_from(jumps.start, jumps.rows) | (model.cut_mass > 0)
    found = Bounded(found.values, found.bounds + TAIL).replaced(~is_reached, 0)
    totals = Bounded(*(np.bincount(jumps.state, part, len(model.states)) for part in found))
    return totals.widened((jumps.policy.rows.terms + 2) * EPSILON)
