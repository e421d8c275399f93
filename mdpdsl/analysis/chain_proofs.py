"""The Markov chain that a policy makes, and its analysis to digits that are proven."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from mdpdsl.analysis.chain_absorption import DETAILS, root
from mdpdsl.analysis.chain_classes import (
    Classes,
    Numbers,
    Subject,
    periods,
    phases,
)
from mdpdsl.model.arithmetic import EPSILON, TINY_ERROR, Array, Indices, Mask
from mdpdsl.model.bounded import Bounded
from mdpdsl.model.cut import is_constant
from mdpdsl.model.factored import renumbered
from mdpdsl.model.model import Model
from mdpdsl.model.policy import Policy, PolicyLike
from mdpdsl.model.transitions import Transitions, reduce_segments
from mdpdsl.runtime.errors import MdpError
from mdpdsl.solvers import precision
from mdpdsl.solvers.api import resolve_policy
from mdpdsl.solvers.numerics import tuning
from mdpdsl.solvers.numerics.absorbing import Matrix
from mdpdsl.solvers.numerics.gmres import can_list, is_cheap_to_list
from mdpdsl.solvers.numerics.goal import NEGLIGIBLE, RestsOnCut
from mdpdsl.solvers.numerics.linear import Singular, is_exact
from mdpdsl.solvers.numerics.long_run import LongRun
from mdpdsl.solvers.occupancy import staying_put

SMALL = 300
"""Up to so many states, the aim is always worth a second try."""

Analysis = Callable[[LongRun, Subject], tuple[Classes | None, Numbers]]


def proven(
    chosen: Policy,
    policy: PolicyLike,
    starts: Indices | None,
    analysis: Analysis,
    stops: Mask | None = None,
) -> tuple[Classes | None, Numbers]:
    """Analyse the chain, in which the `stops` stay put: in doubles, or else in fractions."""
    states, matrix = chain_of(chosen, stops)
    subject, found = Subject(chosen, states, start_among(chosen.model, starts)[states]), None
    for form in _forms(matrix):
        with suppress(Singular):
            run = LongRun(form.rows, form.error, cut_mass=form.cut_mass, holding=subject.holding)
            _require_sure_classes(chosen.model, states, run, stops)
            found = _in_doubles(run, form, subject, analysis)
            if is_accurate(found[1], tuning.SIX_DIGITS, _floor(form)):
                return found
    found = _in_fractions(chosen.model, policy, starts, analysis, stops) or found
    if found is None:
        raise too_slow(chosen.model)
    return found


def _forms(matrix: Matrix) -> Iterator[Matrix]:
    """Where the layers prove too few digits, the listed states can be eliminated."""
    yield matrix
    if matrix.rows.is_factored and can_list(matrix.rows):
        yield replace(matrix, rows=matrix.rows.listed)


def _require_sure_classes(model: Model, states: Indices, run: LongRun, stops: Mask | None) -> None:
    """Refuse if a draw beyond a cut could open a closed class, join two, or change a period."""
    if not (model.cut and model.may_lack_edges):
        return
    labels = np.full(len(model.states), -1)
    labels[states] = phases(run)
    stays = model.is_terminal[states] if stops is None else model.is_terminal[states] | stops
    group = model.cut.groups(model.states)
    is_sure = is_constant(labels, group, states[run.is_recurrent & ~stays])
    if stops is None:
        # A transient class stays what it is, whichever terminal states it may lead to.
        live = ~model.is_terminal
        is_sure &= is_constant(labels[live], group[live], labels[live] >= 0)
    if not (is_sure or (len(states) == len(labels) and _leads_on_anyway(model, run))):
        raise precision.unproven(model, RestsOnCut())


def _leads_on_anyway(model: Model, run: LongRun) -> bool:
    """Whether the chain gets, state by state, wherever a far draw could take it at once."""
    pairs = model.cut.neighbours(model.states) if model.cut else None
    if pairs is None or periods(run).max() > 1:
        return False
    state, neighbour = pairs
    apart = run.component[state] != run.component[neighbour]
    rows = run.rows.take(state[apart]).listed
    is_step = rows.indices == neighbour[apart].repeat(rows.lengths)
    return bool(reduce_segments(np.logical_or, is_step, rows.indptr).all())


def chain_of(policy: Policy, stops: Mask | None = None) -> tuple[Indices, Matrix]:
    """The states in which the policy is defined, and the chain on them, which never leaves."""
    stays = np.zeros(len(policy.model.states), bool)
    states = np.flatnonzero(~(stays if policy.undefined is None else policy.undefined))
    if stops is not None:
        stays[states] = stops
    rows = staying_put(policy, stays)
    if policy.undefined is not None:
        number = np.zeros(len(stays), np.int32)
        number[states] = np.arange(len(states))
        rows = renumbered(rows.take(states), number)
    return states, matrix_of(policy, rows)


def matrix_of(policy: Policy, rows: Transitions) -> Matrix:
    mixing = 0 if policy.is_deterministic else 2 * int(policy.rows.lengths.max()) + 4
    error = policy.model.probability_error + mixing * EPSILON
    return Matrix(rows.listed if is_cheap_to_list(rows) else rows, error, policy.model.cut_mass)


def _in_doubles(
    run: LongRun, matrix: Matrix, subject: Subject, analysis: Analysis
) -> tuple[Classes | None, Numbers]:
    aim = tuning.AIM if len(subject.start) <= SMALL else tuning.SIX_DIGITS
    with suppress(Singular):
        found = analysis(run, subject)
        if run.is_entrywise or is_accurate(found[1], aim, _floor(matrix)):
            return found
    tighter = LongRun(matrix.rows, matrix.error, run, True, matrix.cut_mass, subject.holding)
    return analysis(tighter, subject)


def _in_fractions(
    model: Model, policy: PolicyLike, starts: Array | None, analysis: Analysis, stops: Array | None
) -> tuple[Classes | None, Numbers] | None:
    """The answer in fractions, rounded, if that is within their budget of work."""

    def work(precise: Model) -> tuple[Classes | None, Numbers]:
        states, matrix = chain_of(chosen := resolve_policy(precise, policy), stops)
        subject = Subject(chosen, states, start_among(precise, starts)[states])
        classes, exact = analysis(LongRun(matrix.rows, holding=subject.holding), subject)
        numbers = {name: Bounded.nearest(each.values) for name, each in exact.items()}
        if "absorption_variance" in numbers:
            numbers["absorption_sd"] = root(numbers["absorption_variance"])
        return classes, numbers

    return precision.in_fractions(model, work, is_needed=True)


def is_accurate(numbers: Numbers, aim: float, floor: float) -> bool:
    """Whether each number meets the aim, or has a bound below the floor."""
    return all(
        values.dtype == object or np.all((bounds <= aim * values + floor) | (bounds == 0))
        for name, (values, bounds) in numbers.items()
        if name not in DETAILS
    )


def _floor(matrix: Matrix) -> float:
    """Smaller numbers are too small for the probabilities to tell."""
    has_tiny = not is_exact(matrix.rows) and matrix.tiny_entries is not None
    return TINY_ERROR / EPSILON if has_tiny else NEGLIGIBLE


def too_slow(model: Model) -> MdpError:
    return model.error(
        "no error bound could be proven in double precision: the chain mixes too slowly",
        hint="use a smaller model, whose states can be eliminated one by one",
    )


def start_among(model: Model, starts: Indices | None) -> Array:
    if starts is None:
        return model.start
    start = 0 * model.start
    start[starts] = (start[0] + 1) / len(starts)
    return np.asarray(start)
