"""Discount 1, reduced to a problem in which going on for ever always loses without bound.

Free loops are collapsed to one state that may stop for 0. States that cannot make sure of
stopping are *doomed*, and worth −inf.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import numpy as np

from mdpdsl.model.arithmetic import EPSILON, Array
from mdpdsl.model.transitions import first_in_segments, offsets
from mdpdsl.solvers.certificate import known_exactly
from mdpdsl.solvers.core import Optimum, optimise
from mdpdsl.solvers.methods.auto import rough_policy
from mdpdsl.solvers.methods.policy_iteration import (
    ImproperPolicy,
    improper_states,
    make_proper,
    policy_iteration,
)
from mdpdsl.solvers.numerics import graphs
from mdpdsl.solvers.numerics.bellman import advantages
from mdpdsl.solvers.numerics.goal import Uncertain, UncertainSigns
from mdpdsl.solvers.numerics.long_run import LongRun
from mdpdsl.solvers.numerics.problem import STOP, Problem


class NoTotal(Exception):
    """From this state the total grows without bound, or else has no limit."""

    def __init__(self, state: int, is_unbounded: bool) -> None:
        self.state, self.is_unbounded = state, is_unbounded


def optimise_total(
    problem: Problem, method: str, tolerance: float, solve: Callable[..., Optimum] | None = None
) -> Optimum:
    problem = replace(problem, origin=None)
    _require_known_signs(problem)
    if np.any((problem.reward > 0) & ~problem.stops):
        gaining = graphs.end_components(problem, problem.reward >= 0)[1] & (problem.reward > 0)
        if gaining.any():
            raise NoTotal(int(problem.state_of[gaining.argmax()]), is_unbounded=True)
    label, free = graphs.end_components(problem, problem.reward == 0)
    block, merged = _collapsed(problem, label, free)
    doomed, core, stopping = _without_doom(merged)

    def a_state_among(blocks: Array) -> int:
        return int(blocks[block].argmax())

    try:
        best = (solve or best_attempt)(core, method, tolerance, stopping)
    except ImproperPolicy as trap:
        raise NoTotal(a_state_among(_gaining(trap.problem, trap.policy, core)), True) from None
    except Uncertain as doubt:
        can_gain = np.any((core.reward > 0) & ~core.stops)
        doubt.reason = "a loop may take very long to leave" + ", or break even" * bool(can_gain)
        raise
    if core.is_exact and (wavering := _wavering(core, best.values, doomed)).any():
        raise NoTotal(a_state_among(wavering), is_unbounded=False)
    return Optimum(
        np.where(doomed, -np.inf, best.values)[block],
        _expanded(problem, free, core.origins(best.policy), block),
        np.where(doomed, 0, best.bounds)[block],
        best.scale[block],
        best.method,
    )


def best_attempt(core: Problem, method: str, tolerance: float, stopping: Array) -> Optimum:
    """A policy that stops may take too long for doubles. A slight discount finds a faster one."""
    if core.is_exact or len(core.reward) == len(core):
        return _with_bounds(optimise(core, method, tolerance, stopping))
    found: list[Optimum] = []
    faults: list[Exception] = []
    attempts: list[Callable[[], Optimum]] = [
        lambda: optimise(core, method, tolerance, stopping),
        lambda: _by_plateaus(core, tolerance, stopping),
        lambda: optimise(core, method, tolerance, _brisk_policy(core, stopping, [1e-2])),
    ]
    for attempt in attempts:
        try:
            found.append(_with_bounds(attempt()))
            if found[-1].shortfall <= 100 * tolerance:
                break
        except (ImproperPolicy, Uncertain) as fault:
            faults.append(fault)
    if not found:
        raise faults[-1]
    return min(found, key=lambda best: best.shortfall)


def _with_bounds(best: Optimum) -> Optimum:
    if not best.bounds.max() < np.inf:
        raise Uncertain
    return best


def _brisk_policy(core: Problem, policy: Array, losses: list[float]) -> Array:
    """The best under discounts that lose these shares of a value on the longest way out."""
    stopping, graph = policy, graphs.ChoiceGraph(core)
    distance = 1 + int(graph.distance_to(graphs.states_with(core, core.stops)).max())
    for loss in losses:
        discounted = replace(
            core, discount=1 - 2 * loss / distance, one_minus_discount=2 * loss / distance
        )
        if loss == losses[0]:
            policy = rough_policy(discounted, policy, 1e-4)
        else:
            *_, (policy, _, _) = islice(policy_iteration(discounted, policy), 50)
    return make_proper(core, policy, stopping)


def _by_plateaus(core: Problem, tolerance: float, stopping: Array) -> Optimum:
    """For models in which one can wait for ages at no cost, and lose almost nothing by it.

    A brisk policy gives a bound from below. Free movement among the states of almost equal value
    can only help, and makes each such plateau one state. That problem gives a bound from above.
    """
    is_free = (core.reward == 0) & (core.reward_error == 0) & ~core.stops
    if not is_free.any():
        raise Uncertain
    policy = _brisk_policy(core, stopping, [1e-2, 1e-5, 1e-8, 1e-11])
    below = _with_bounds(optimise(core.take(policy), "auto", tolerance))
    order = np.argsort(below.values)
    ranked, block = below.values[order], np.empty(len(core), np.int32)
    for gap in (1e-12, 1e-9, 1e-6):
        block[order] = np.cumsum(np.diff(ranked, prepend=ranked[0]) > gap * abs(ranked))
        merged = _merged(replace(core, origin=None), block, is_free & graphs.staying(core, block))
        with suppress(Uncertain, NoTotal):
            above = optimise_total(merged, "auto", tolerance, _single_attempt)
            ceiling = (above.values + above.bounds + EPSILON * abs(above.values))[block]
            bounds = np.maximum(below.bounds, ceiling - below.values)
            best = below._replace(policy=policy, bounds=bounds, method="pi")
            known_exactly(core, best.values, policy, bounds)
            return best
    raise Uncertain


def _single_attempt(core: Problem, method: str, tolerance: float, stopping: Array) -> Optimum:
    return _with_bounds(optimise(core, method, tolerance, _brisk_policy(core, stopping, [1e-2])))


def _require_known_signs(problem: Problem) -> None:
    if not problem.is_exact:
        doubtful = (abs(problem.reward) <= problem.reward_error) & (problem.reward_error > 0)
        if doubtful.any() and np.any(doubtful & graphs.end_components(problem, ~problem.stops)[1]):
            raise UncertainSigns


def _collapsed(problem: Problem, label: Array, free: Array) -> tuple[Array, Problem]:
    """Make one state of each free loop. Returns each state's new number, too."""
    if not free.any():
        return np.arange(len(problem)), problem
    block = np.unique(label, return_inverse=True)[1].astype(np.int32)
    loops = np.unique(block[problem.state_of[free]])
    return block, _merged(problem, block, free).with_stops(loops, problem.zeros(len(loops)))


def _merged(problem: Problem, block: Array, dropped: Array) -> Problem:
    """One state for each block, which has its states' choices but for those that are dropped."""
    kept = np.flatnonzero(~dropped)
    owner = block[problem.state_of[kept]]
    first = offsets(np.bincount(owner, minlength=block.max() + 1))
    merged = problem.take(kept[np.argsort(owner, kind="stable")], first)
    return replace(merged, rows=replace(problem.rows, indices=block[problem.rows.indices]))


def _without_doom(problem: Problem) -> tuple[Array, Problem, Array]:
    """The doomed states, a problem in which they may give up, and a policy that stops."""
    can_stop = graphs.states_with(problem, problem.stops)
    graph, distance = graphs.sure_to_reach(problem, can_stop)
    doomed = distance[: len(problem)] < 0
    if doomed.any():
        # Their own choices matter only for finding loops that do not lose.
        own = doomed[problem.state_of]
        kept = graph.allowed | (own & np.any(problem.reward[own] > 0))
        states = np.flatnonzero(doomed)
        problem = problem.take(np.flatnonzero(kept)).with_stops(states, problem.zeros(len(states)))
        graph, distance = graphs.sure_to_reach(problem, can_stop | doomed)
    stop = first_in_segments(problem.stops, problem.first)
    stopping = np.where(stop < 0, graph.towards(distance), stop)
    # Among equals, a policy that really ends should win, so start from one.
    ends = problem.stops & (problem.origins(np.arange(len(problem.row_of))) != STOP)
    if np.any(ends != problem.stops):
        onward = graph.towards(graph.distance_to(graphs.states_with(problem, ends)))
        stopping = np.where((onward < 0) | doomed, stopping, onward)
    return doomed, problem, stopping


def _gaining(problem: Problem, policy: Array, core: Problem) -> Array:
    """The states of the trapped policy's loops that are proven to gain."""
    trapped = improper_states(problem, policy)
    if problem.is_exact:
        return trapped
    if problem is not core:
        raise Uncertain(reason="a loop seems to gain without bound")
    outside = np.flatnonzero(~trapped)
    loops = problem.take(policy[trapped]).with_stops(
        outside, problem.zeros(len(outside)), stay=True
    )
    chain = LongRun(loops.chain(loops.first[:-1]))
    gain, margin = advantages(loops, chain.gain_and_bias(loops.reward)[1])
    gaining = chain.is_recurrent & ~np.isin(chain.component, chain.component[gain <= margin])
    if not gaining.any():
        raise Uncertain(reason="a loop may gain as much as it loses")
    return np.asarray(gaining)


def _wavering(core: Problem, values: Array, doomed: Array) -> Array:
    """The states on loops that break even, where the sum so far can beat every way out."""
    if not np.any((core.reward > 0) & ~core.stops):
        return np.zeros(len(core), bool)
    level = graphs.end_components(core, advantages(core, values)[0] == 0)[1]
    return np.asarray(graphs.states_with(core, level) & (doomed | (values < 0)))


def _expanded(problem: Problem, free: Array, chosen: Array, block: Array) -> Array:
    """In a free loop, walk to the state that has the chosen way out, or just keep walking."""
    wandering = first_in_segments(free, problem.first)
    policy = np.where(wandering < 0, problem.first[:-1], wandering)
    real = chosen[chosen != STOP]
    policy[problem.state_of[real]] = real
    if free.any():
        is_exit = np.bincount(problem.state_of[real], minlength=len(block)) > 0
        graph = graphs.ChoiceGraph(problem, free)
        onward = graph.towards(graph.distance_to(is_exit))
        policy = np.where(onward < 0, policy, onward)
    return policy
