"""A chain's classes, and what follows from them: long-run shares, absorption and first passage."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mdpdsl.analysis.chain_proofs import Numbers, PolicyChain, depths_and_periods, proven
from mdpdsl.model.arithmetic import EPSILON, Array, Indices, Mask
from mdpdsl.model.bounded import Bounded
from mdpdsl.model.holding import by_state
from mdpdsl.model.outcomes import Outcomes
from mdpdsl.model.transitions import offsets, reduce_segments
from mdpdsl.runtime import progress
from mdpdsl.solvers.numerics import graphs
from mdpdsl.solvers.numerics.long_run import LongRun

MAX_ABSORPTION_COLUMNS = 200


class Classes(NamedTuple):
    """Sets of states that can all reach each other. The closed ones, never left, come first."""

    of_state: Indices
    """-1 for a state that is left out."""
    is_closed: Mask
    period: Indices
    """0 for a single state that is never seen again, and wherever steps take their own time."""


def long_run(chain: PolicyChain) -> tuple[Classes, Numbers]:
    run, numbers = proven(chain, _long_run_numbers)
    if not chain.model.is_exact:
        numbers["absorption_sd"] = _root(numbers["absorption_variance"])
    first = np.unique(run.component, return_index=True)[1]
    order = np.lexsort((first, ~run.is_closed))
    period = np.zeros(len(order), int) if run.is_timed else depths_and_periods(run)[1]
    of_state = np.full(len(chain.model.states), -1)
    of_state[chain.states] = np.argsort(order)[run.component]
    return Classes(of_state, run.is_closed[order], period[order]), numbers


def _long_run_numbers(chain: PolicyChain, run: LongRun) -> Numbers:
    numbers = {
        "stationary": _only(run.is_recurrent, run.shares),
        "absorption_time": _only(~run.is_recurrent, run.absorption_time()),
        "long_run": _only(run.is_recurrent, run.shares_from(chain.start)),
    }
    if (count := len(run.references)) <= MAX_ABSORPTION_COLUMNS:
        columns: list[Bounded] = []
        # As in `Classes`, they are in the order of their first states.
        for closed in np.argsort(run.members[offsets(run.sizes)[:-1]]):
            progress.report("absorption probabilities", len(columns) / count)
            columns.append(_chance_of_ending(run, np.arange(count) == closed))
        numbers["absorption"] = Bounded(*map(np.column_stack, zip(*columns, strict=True)))
    numbers |= _visits(run, chain.start)
    return numbers | {"absorption_variance": _variance(chain, run, numbers["absorption_time"])}


def _only(states: Mask, numbers: Bounded) -> Bounded:
    """The classes are sure by now, so a cut tail leaves no doubt that the others are 0."""
    return Bounded(numbers.values, np.where(states, numbers.bounds, 0))


def _chance_of_ending(run: LongRun, closed: Mask) -> Bounded:
    """From each state, the chance to end in one of these closed classes."""
    chances, bounds = run.eventually(*Bounded.exactly(np.where(closed, run.one, 0 * run.one)))
    return Bounded(np.clip(chances, 0 * run.one, run.one), bounds)


def first_passage(chain: PolicyChain, targets: Mask) -> Numbers:
    """Where the targets stay put, first passage is absorption. The graph tells if it is sure."""
    is_target = targets[chain.states]

    def analysis(_: PolicyChain, run: LongRun) -> Numbers:
        may_miss = graphs.can_reach(run.rows, run.is_recurrent & ~is_target)
        chance = _chance_of_ending(run, is_target[run.references])
        return {
            "passage_time": run.absorption_time().replaced(may_miss, np.inf),
            "passage_probability": chance.replaced(~may_miss, run.one),
        }

    _, numbers = proven(replace(chain, targets=targets), analysis)
    return numbers | {"return_time": _return_time(chain, numbers["passage_time"])}


def _return_time(chain: PolicyChain, passage: Bounded) -> Bounded:
    """The first step's own time comes before the mean of the others."""
    is_endless = np.asarray(passage.values == np.inf, bool)
    may_miss = chain.matrix.rows.leads_to(is_endless)
    if timing := chain.model.timing:
        # In time, what never makes a step does not come back either.
        rests = chain.model.is_terminal | chain.policy.rows.leads_to(timing.never_ends)
        may_miss = may_miss | rests[chain.states]
    first = chain.holding or Bounded.exactly(0 * chain.start + 1)
    with np.errstate(all="ignore"):
        later = chain.matrix.times(passage.replaced(is_endless, 0, passage.bounds))
        return later.plus(first).known().replaced(may_miss, np.inf)


def _visits(run: LongRun, start: Array) -> Numbers:
    """A state of a closed class is visited for ever, or never."""
    is_never = ~graphs.reached_from(start, run.rows) & (run.is_recurrent | (run.cut_mass == 0))
    found = Bounded.exactly(0 * start) if run.is_recurrent.all() else run.visits(start)
    counts = {"visits": Bounded(abs(found.values), found.bounds)}
    if run.is_timed:
        counts["time_spent"] = counts["visits"].times(run.holding)
    return {
        name: each.replaced(run.is_recurrent, np.inf).replaced(is_never, 0 * start)
        for name, each in counts.items()
    }


def _variance(chain: PolicyChain, run: LongRun, time: Bounded) -> Bounded:
    """With a first step of τ, the square of the time to absorption is τ² + 2τT′ + T′²."""
    zero = Bounded.exactly(0 * run.holding.values)
    may_vary = graphs.can_reach(run.rows, ~run.is_recurrent & ~_is_sure(chain, run))
    if chain.model.timing and chain.model.timing.is_steep:
        return zero.replaced(may_vary, np.nan, np.inf)
    if not may_vary.any():
        return zero
    with np.errstate(all="ignore"):
        first = _first_step(chain, time) if run.is_timed else time.plus(time).minus(run.holding)
        values, bounds = run.until_absorbed(first).minus(time.times(time)).known()
    return zero.replaced(may_vary, np.maximum(values, zero.values), bounds)


def _root(variance: Bounded) -> Bounded:
    values = np.sqrt(variance.values)
    with np.errstate(all="ignore"):
        bounds = np.fmin(np.sqrt(variance.bounds), variance.bounds / values)
    return Bounded(values, bounds).widened(2 * EPSILON)


def _is_sure(chain: PolicyChain, run: LongRun) -> Mask:
    """Marks states whose next step leaves nothing to chance."""
    if run.rows.is_factored or run.cut_mass:
        return np.zeros(len(chain.states), bool)
    if not (timing := chain.model.timing):
        return np.asarray(run.rows.listed.lengths == 1)
    is_random, taken = timing.is_race, chain.policy.rows
    if law := timing.law:
        has_draws = (np.diff(law.start) > 1) | (law.link[law.start[:-1]] < 0)
        is_random = is_random | has_draws[law.entry]
    return np.asarray((taken.lengths == 1) & ~taken.leads_to(is_random))[chain.states]


def _first_step(chain: PolicyChain, time: Bounded) -> Bounded:
    """The mean of τ² + 2τT′. It rises with the mean times T′, which gives its bound."""
    model, timing = chain.model, chain.model.timing
    assert timing

    def of_choices(times: Array) -> Array:
        later = 0 * model.start
        later[chain.states] = times
        mean = 1 / timing.counted_steps.values
        races = 2 * mean * (mean + model.transitions.expect(later)[model.row_of])
        if not timing.law:
            return np.asarray(races)
        return np.where(timing.is_race, races, _with_durations(timing.law, later))

    found = Bounded.exactly(of_choices(time.values))
    if not found.is_exact:
        given = max(timing.rate.relative_error, timing.duration.relative_error)
        terms = len(timing.law.link) if timing.law else model.transitions.terms
        error = 4 * (given + model.probability_error + (terms + 4) * EPSILON)
        found = Bounded(found.values, (1 + error) * of_choices(time.high) - found.values)
    return by_state(chain.policy, found).at(chain.states)


def _with_durations(law: Outcomes, later: Array) -> Array:
    """A duration d, before τ and T′, adds d to τ + T′, and d(d + 2(τ + T′)) to τ² + 2τT′."""
    place = np.where(law.link >= 0, law.link, len(later) + ~law.link)
    total = square = 0 * law.probability[law.start[:-1]]
    is_pending = np.ones(len(total), bool)
    while is_pending.any():
        rest, squares = np.append(later, total)[place], np.append(0 * later, square)[place]
        total, square = (
            reduce_segments(np.add, law.probability * each, law.start)
            for each in (law.reward + rest, squares + law.reward * (law.reward + 2 * rest))
        )
        is_late = np.append(np.zeros(len(later), bool), is_pending)[place]
        is_pending = reduce_segments(np.logical_or, is_late, law.start)
    sure = law.sure_reward
    return np.asarray(square[law.entry] + sure * (sure + 2 * total[law.entry]))
