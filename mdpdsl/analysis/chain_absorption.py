"""Before a chain enters a closed class: its visits, and the spread of the time that they take."""

import numpy as np

from mdpdsl.model.arithmetic import EPSILON, Array, Indices, Mask
from mdpdsl.model.bounded import Bounded
from mdpdsl.model.holding import by_state
from mdpdsl.model.outcomes import Outcomes
from mdpdsl.model.policy import Policy
from mdpdsl.model.transitions import reduce_segments
from mdpdsl.solvers.numerics import graphs
from mdpdsl.solvers.numerics.long_run import LongRun

DETAILS = ("visits", "time_spent", "absorption_variance", "absorption_sd")
"""These have bounds of their own, but no work is repeated to narrow them."""


def visits(run: LongRun, start: Array) -> dict[str, Bounded]:
    """A state of a closed class is visited for ever, or never."""
    is_reached = graphs.reached_from(start, run.rows)
    found = Bounded.exactly(0 * start) if run.is_recurrent.all() else run.visits(start)
    counts = {"visits": Bounded(abs(found.values), found.bounds)}
    if run.is_timed:
        counts["time_spent"] = counts["visits"].times(run.holding)
    return {
        name: each.replaced(run.is_recurrent, np.inf).replaced(
            ~is_reached & (run.is_recurrent | (run.cut_mass == 0)), 0 * start
        )
        for name, each in counts.items()
    }


def spread(run: LongRun, policy: Policy, states: Indices, time: Bounded) -> dict[str, Bounded]:
    """With a first step of τ, the square of the time is τ² + 2τT′ + T′²."""
    variance = Bounded.exactly(0 * run.holding.values)
    may_vary = graphs.can_reach(run.rows, ~run.is_recurrent & ~_is_sure(run, policy, states))
    if policy.model.timing and policy.model.timing.is_steep:
        variance = variance.replaced(may_vary, np.nan, np.inf)
    elif may_vary.any():
        with np.errstate(all="ignore"):
            twice = time.plus(time)
            first = _first_step(policy, states, time) if run.is_timed else twice.minus(run.holding)
            values, bounds = run.until_absorbed(first).minus(time.times(time)).known()
        variance = variance.replaced(may_vary, np.maximum(values, variance.values), bounds)
    if run.is_exact:
        return {"absorption_variance": variance}
    return {"absorption_variance": variance, "absorption_sd": root(variance)}


def _is_sure(run: LongRun, policy: Policy, states: Indices) -> Mask:
    """Marks states whose next step leaves nothing to chance."""
    if run.rows.is_factored or run.cut_mass:
        return np.zeros(len(states), bool)
    if not (timing := policy.model.timing):
        return np.asarray(run.rows.listed.lengths == 1)
    is_random = timing.is_race
    if law := timing.law:
        is_random = (
            is_random | ((np.diff(law.start) > 1) | (law.link[law.start[:-1]] < 0))[law.entry]
        )
    return np.asarray((policy.rows.lengths == 1) & ~policy.rows.leads_to(is_random))[states]


def root(variance: Bounded) -> Bounded:
    values = np.sqrt(variance.values)
    with np.errstate(all="ignore"):
        bounds = np.fmin(np.sqrt(variance.bounds), variance.bounds / values)
    return Bounded(values, bounds).widened(2 * EPSILON)


def _first_step(policy: Policy, states: Indices, time: Bounded) -> Bounded:
    """The mean of τ² + 2τT′. It rises with the mean times T′, which gives its bound."""
    model, timing = policy.model, policy.model.timing
    assert timing

    def of_choices(times: Array) -> Array:
        later = 0 * model.start
        later[states] = times
        mean = 1 / timing.counted_steps.values
        races = 2 * mean * (mean + model.transitions.expect(later)[model.row_of])
        return (
            np.where(timing.is_race, races, _with_durations(timing.law, later))
            if timing.law
            else races
        )

    found = Bounded.exactly(of_choices(time.values))
    if not found.is_exact:
        given = max(timing.rate.relative_error, timing.duration.relative_error)
        terms = len(timing.law.link) if timing.law else model.transitions.terms
        error = 4 * (given + model.probability_error + (terms + 4) * EPSILON)
        found = Bounded(found.values, (1 + error) * of_choices(time.high) - found.values)
    return by_state(policy, found).at(states)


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
