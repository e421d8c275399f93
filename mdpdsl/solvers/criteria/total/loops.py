"""Discount 1, reduced to a problem in which going on for ever always loses without bound.

Free loops are collapsed to one state that may stop for 0. States that cannot make sure of
stopping are *dead ends*, and worth −inf.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mdpdsl.model.arithmetic import Array, Indices, Mask
from mdpdsl.model.bounded import Bounded
from mdpdsl.model.factored import renumbered
from mdpdsl.model.transitions import first_in_segments, offsets
from mdpdsl.solvers.methods.policy_iteration import ImproperPolicy, improper_states
from mdpdsl.solvers.numerics import graphs
from mdpdsl.solvers.numerics.bellman import advantages
from mdpdsl.solvers.numerics.goal import RestsOnCut, Uncertain, UncertainSigns
from mdpdsl.solvers.numerics.long_run import LongRun
from mdpdsl.solvers.numerics.problem import STOP, Problem
from mdpdsl.solvers.optimiser import Optimum


class NoTotal(Exception):
    """From this state the total grows without bound, or else has no limit."""

    def __init__(self, state: int, is_unbounded: bool) -> None:
        self.state, self.is_unbounded = state, is_unbounded


def solve_reduced(problem: Problem, solve: Callable[[Problem, Array], Optimum]) -> Optimum:
    """Reduce the problem, hand it to `solve` with a policy that stops, and translate back."""
    problem = replace(problem, origin=None)
    _require_known_signs(problem)
    if _can_gain(problem):
        gaining = graphs.end_components(problem, problem.reward >= 0)[1] & (problem.reward > 0)
        if gaining.any():
            raise NoTotal(int(problem.state_of[gaining.argmax()]), is_unbounded=True)
    label, free = graphs.end_components(problem, problem.reward == 0)
    block, merged = _collapsed(problem, label, free)
    dead_ends, core, stopping = _without_dead_ends(merged)
    if problem.may_lack_edges and (free.any() or dead_ends.any()):
        raise RestsOnCut

    def a_state_among(blocks: Mask) -> int:
        return int(blocks[block].argmax())

    try:
        best = solve(core, stopping)
    except ImproperPolicy as fault:
        raise NoTotal(a_state_among(_gaining(fault.problem, fault.policy, core)), True) from None
    except Uncertain as doubt:
        doubt.reason = "a loop may take very long to leave"
        if _can_gain(core):
            doubt.reason += ", or break even"
        raise
    if core.is_exact and _can_gain(core):
        # On a loop that breaks even, the sum so far may beat every way out.
        level = graphs.end_components(core, advantages(core, best.values).values == 0)[1]
        oscillating = graphs.states_with(core, level) & (dead_ends | (best.values < 0))
        if oscillating.any():
            raise NoTotal(a_state_among(oscillating), is_unbounded=False)
    values, bounds = Bounded(best.values, best.bounds).replaced(dead_ends, -np.inf).at(block)
    policy = _expanded(problem, free, core.origins(best.policy), block)
    return Optimum(values, policy, bounds, best.scale[block], best.method, best.iterations)


def _can_gain(problem: Problem) -> bool:
    """Whether some choice pays, and goes on."""
    return bool(np.any((problem.reward > 0) & ~problem.stops))


def _require_known_signs(problem: Problem) -> None:
    if not problem.is_exact:
        doubtful = problem.bounded_reward.may_be_zero & (problem.reward_error > 0)
        if doubtful.any() and np.any(doubtful & graphs.end_components(problem, ~problem.stops)[1]):
            raise UncertainSigns


def _collapsed(problem: Problem, label: Indices, free: Mask) -> tuple[Indices, Problem]:
    """Make one state of each free loop. Returns each state's new number, too."""
    if not free.any():
        return np.arange(len(problem)), problem
    block = np.unique(label, return_inverse=True)[1].astype(np.int32)
    loops = np.unique(block[problem.state_of[free]])
    return block, merge_states(problem, block, free).with_stops(loops)


def merge_states(problem: Problem, block: Indices, dropped: Mask) -> Problem:
    """One state for each block, which has its states' choices but for those that are dropped."""
    kept = np.flatnonzero(~dropped)
    owner = block[problem.state_of[kept]]
    first = offsets(np.bincount(owner, minlength=block.max() + 1))
    merged = problem.take(kept[np.argsort(owner, kind="stable")], first)
    return replace(merged, rows=renumbered(problem.rows, block))


def _without_dead_ends(problem: Problem) -> tuple[Mask, Problem, Indices]:
    """The dead ends, a problem in which they may give up, and a policy that stops."""
    can_stop = graphs.states_with(problem, problem.stops)
    graph, distance = graphs.sure_to_reach(problem, can_stop)
    dead_ends = distance[: len(problem)] < 0
    if dead_ends.any():
        # Their own choices matter only for finding loops that do not lose.
        own = dead_ends[problem.state_of]
        kept = graph.allowed | (own & np.any(problem.reward[own] > 0))
        states = np.flatnonzero(dead_ends)
        problem = problem.take(np.flatnonzero(kept)).with_stops(states)
        graph, distance = graphs.sure_to_reach(problem, can_stop | dead_ends)
    stop = first_in_segments(problem.stops, problem.first)
    stopping = np.where(stop < 0, graph.towards(distance), stop)
    # Among equals, a policy that really ends should win, so start from one.
    ends = problem.stops & (problem.origins() != STOP)
    if np.any(ends != problem.stops):
        onward = graph.towards(graph.distance_to(graphs.states_with(problem, ends)))
        stopping = np.where((onward < 0) | dead_ends, stopping, onward)
    return dead_ends, problem, stopping


def _gaining(problem: Problem, policy: Indices, core: Problem) -> Mask:
    """The states of an improper policy's loops that are proven to gain."""
    improper = improper_states(problem, policy)
    if problem.is_exact:
        return improper
    if problem is not core:
        raise Uncertain(reason="a loop seems to gain without bound")
    loops = problem.restricted(policy[improper], stay=True)
    chain = LongRun(loops.chain(loops.first[:-1]))
    gain, margin = advantages(loops, chain.gain_and_bias(loops.reward)[1])
    gaining = chain.is_recurrent & ~np.isin(chain.component, chain.component[gain <= margin])
    if not gaining.any():
        raise Uncertain(reason="a loop may gain as much as it loses")
    return np.asarray(gaining)


def _expanded(problem: Problem, free: Mask, chosen: Indices, block: Indices) -> Indices:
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
