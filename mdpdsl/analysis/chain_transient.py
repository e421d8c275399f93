"""The distribution of a chain's state after a number of steps or, with rates, at a given time."""

from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import lru_cache, reduce
from math import ceil, sqrt

import numpy as np

from mdpdsl.analysis.chain_proofs import Numbers, PolicyChain, matrix_of, start_among
from mdpdsl.analysis.groups import Groups
from mdpdsl.model.arithmetic import (
    EPSILON,
    TINY,
    TINY_ERROR,
    UNDERFLOW,
    Array,
    Doubles,
    may_be_rounded_up,
)
from mdpdsl.model.bounded import Bounded
from mdpdsl.model.transitions import Rows
from mdpdsl.model.untimed import instants_ahead, or_staying
from mdpdsl.runtime import limits, progress
from mdpdsl.runtime.errors import MdpError, NotExact
from mdpdsl.runtime.options import Option
from mdpdsl.solvers import precision
from mdpdsl.solvers.numerics import graphs
from mdpdsl.solvers.numerics.absorbing import Matrix

MAX_WORK = 1e10
TAIL = 1e-30
"""A Poisson number with mean m passes m + 12√m + 50 with less than this chance (Chernoff)."""
MANY_TICKS, FEW_STATES, BITS = 10_000, 200, 320


def after_steps(chain: PolicyChain, steps: int, each: bool, groups: Groups | None) -> Numbers:
    """Each time may have a matrix of its own. What is in a state with an empty row stays there."""
    size = (steps + 1) * len(groups.states if groups else chain.states)
    if each and size > limits.REPORTED_STEPS:
        raise MdpError(
            f"all steps together have {size:,} values; the limit is {limits.REPORTED_STEPS:,}",
            hint=f"add the states up with {Option.BY}, or take fewer steps",
        )
    if chain.policy.schedule:
        schedule = chain.policy.schedule()
        matrix_at = lru_cache(1)(lambda t: matrix_of(schedule[t], schedule[t].transitions()))
    else:
        matrix_at = lru_cache(1)(lambda _: chain.matrix)
    kept = []
    for last in _distributions(matrix_at, chain.start, steps, each):
        kept.append(groups.total(last, chain.states) if groups and each else last)
    if not each:
        return {"after_steps": last}
    return {"after_steps": last, "each_step": Bounded(*map(np.stack, zip(*kept, strict=True)))}


def _most_arrivals(matrix: Matrix) -> int:
    """The most terms that a step adds up for one state."""
    if matrix.rows.is_factored:
        return matrix.transposed.rows.terms
    return int(np.bincount(matrix.rows.listed.indices).max(initial=0))


def _is_within_reach(matrix: Matrix, start: Array, steps: int) -> bool:
    work = min(matrix.rows.work, matrix.rows.entries(np.arange(len(start))))
    # Fractions get longer with every step.
    return steps * (100 + steps if start.dtype == object else 1) * (work + 1000) <= MAX_WORK


def _distributions(
    matrix_at: Callable[[int], Matrix], start: Array, steps: int, each: bool
) -> Iterator[Bounded]:
    """That after the last step, or after `each` number of steps from 0."""
    matrix, is_exact = None, start.dtype == object
    if not _is_within_reach(matrix_at(0), start, steps):
        raise MdpError(
            f"{steps:,} steps are too many", hint=f"the long-run shares need no {Option.STEPS}"
        )
    # On this scale, what is rounded up to TINY so as not to become 0 is far below any double.
    scale = 1 if is_exact else 2.0**900
    has_tiny = may_be_rounded_up(start).any()
    running, ended, rounding, cut_mass = start * scale, 0 * start, 0.0, 0.0
    for step in range(steps + 1):
        now = matrix_at(max(step - 1, 0))
        if now is not matrix:
            matrix = now
            is_end = np.flatnonzero(matrix.rows.is_empty)
            # Nothing is subtracted, so each step adds its own share to the error.
            share = matrix.error + EPSILON * (_most_arrivals(matrix) + 4)
            has_tiny |= not is_exact and matrix.tiny_entries is not None
        rounding, cut_mass = rounding + share, cut_mass + matrix.cut_mass
        if step:
            progress.report("stepping the chain", step / steps)
            ended[is_end] += running[is_end]
            before, running = running, matrix.rows.spread(running, len(running))
            if has_tiny and matrix.rows.is_factored:
                # A product through several layers can underflow.
                running[matrix.rows.targets(np.flatnonzero(before), len(running))] += TINY
            elif not is_exact:
                np.maximum(running, TINY, out=running, where=running > 0)
        if is_exact and (each or step == steps):
            yield Bounded.exactly(running + ended)
        elif each or step == steps:
            floor = (step + 1) * len(start) * TINY_ERROR if has_tiny else UNDERFLOW
            values = (present := running + ended) / scale
            yield Bounded(values, np.expm1(rounding) * values + floor * (present > 0) + cut_mass)


class Jumps:
    """A choice lasts until its first event. So the chain is on the choices, and terminal states."""

    def __init__(self, chain: PolicyChain) -> None:
        policy, model, ends = chain.policy, chain.model, np.flatnonzero(chain.model.is_terminal)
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
        self.start = decide.spread(start_among(model, chain.starts), len(own))


def after_time(chain: PolicyChain, time: Fraction) -> Bounded:
    timing = chain.model.timing
    if not (timing and (timing.is_race | timing.is_instant)[chain.policy.choices].all()):
        message = f"{Option.TIME} is for a chain in which every step has rates, or takes no time"
        raise MdpError(message, hint=f"{Option.STEPS} gives the distribution after some steps")
    if chain.model.is_exact:
        message = "the distribution at a given time is made of exponentials, not of fractions"
        raise NotExact(message, hint=f"leave out {Option.EXACT}")
    jumps, found = Jumps(chain), None
    if jumps.rates.max() * time > MANY_TICKS and len(jumps.state) <= FEW_STATES:
        found = precision.in_fractions(
            chain.model, lambda model: _by_exponential(Jumps(chain.on(model)), time), is_needed=True
        )
    return (found or _by_uniformisation(jumps, float(time))).at(chain.states)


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
    if not _is_within_reach(matrix, jumps.start, ticks):
        message = f"by time {time:g}, the fastest rate brings too many events: about {mean:.2g}"
        raise MdpError(message, hint=f"the long-run shares need no {Option.TIME}")
    values, bounds = np.zeros((2, len(own)))
    each = _distributions(lambda _: matrix, jumps.start, ticks, each=True)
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
