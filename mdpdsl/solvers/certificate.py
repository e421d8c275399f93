"""Proofs that each value is close to the optimum, and that a policy attains it.

All rest on one argument. If a vector W falls along every choice by more than that choice's
advantage, a backup lowers V + W, so V + W lies above the optimum. If W also falls along the policy
by more than minus the advantage, the policy earns at least V − W. So W bounds the error, state by
state. At discount 1, the strict fall also proves that every loop loses, so that only policies that
stop matter.
"""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import numpy as np

from mdpdsl.model.arithmetic import EPSILON, UNDERFLOW, Array, Doubles, Indices, Mask
from mdpdsl.model.bounded import SAFETY, Bounded
from mdpdsl.model.transitions import Transitions, segments
from mdpdsl.solvers.methods.inexact_policy_iteration import inexact_policy_iteration
from mdpdsl.solvers.methods.policy_iteration import (
    ImproperPolicy,
    improper_states,
    last,
    policy_rounds,
)
from mdpdsl.solvers.numerics import graphs, tuning
from mdpdsl.solvers.numerics.bellman import Iterate, advantages, expect, expect_next
from mdpdsl.solvers.numerics.linear import Singular
from mdpdsl.solvers.numerics.problem import Problem


def span_bound(problem: Problem, step: Iterate) -> tuple[float, float]:
    """MacQueen's bounds after a backup, for a discount below 1: a shift, and the error left.

    The optimum, and the greedy policy's values, lie between the new values plus γ / (1 − γ)
    times the least change, and the same with the greatest.
    """
    most = step.largest_change if problem.can_stop else step.most
    least = -most if problem.can_stop else step.least
    horizon = problem.discount / problem.one_minus_discount
    size = step.largest_value + step.largest_change
    shift = horizon * (most + least) / 2
    rounding = (problem.rounding + 16 * EPSILON) * size + problem.worst_reward_error
    error = horizon * (most - least) / 2 + rounding / problem.one_minus_discount
    return shift, SAFETY * (error + 4 * EPSILON * abs(shift))


def state_bounds(
    problem: Problem, values: Doubles, policy: Indices, thorough: bool
) -> Iterator[Array]:
    """Bounds for each state, from ever more costly choices of W."""
    advantage, margin = advantages(problem, values)
    needed, sizes = advantage + margin, abs(values)
    needed[policy] = abs(advantage[policy]) + margin[policy]
    of_constant: Doubles | float = float(problem.one_minus_discount)
    if problem.can_stop:
        of_constant = np.where(problem.stops, 1, of_constant)
    # Where every step costs, or every step pays, what is still to come falls by the step's reward.
    sign, most = np.sign(values[sizes.argmax()]), sizes.max()
    least = sizes.min(where=sizes > tuning.SPARE * most, initial=most or 1)
    fall = sign * (problem.reward - advantage) - 2 * margin + least / SAFETY * of_constant
    multiple = _least_multiple(needed, fall, policy)
    yield multiple * (sizes + least)
    if problem.one_minus_discount:
        fall = np.broadcast_to(of_constant, len(needed))
        yield np.full(len(values), _least_multiple(needed, fall, policy))
    if thorough and (problem.one_minus_discount or not improper_states(problem, policy).any()):
        if len(problem) > tuning.WORTH_A_ROUGH_BOUND and least > tuning.SIX_DIGITS * most:
            yield _rough_total(problem, needed, policy)
        yield _optimal_total(problem, needed, margin, policy)


def _least_multiple(needed: Doubles, fall: Doubles, policy: Indices) -> float:
    """The least multiple of a vector with this fall along each choice that will do as W."""
    falls = fall > 0
    if not falls[policy].all():
        return np.inf
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        multiple = SAFETY * (needed / fall).max(where=falls, initial=EPSILON)
        fails = not falls.all() and np.any(~falls & (needed >= SAFETY * multiple * fall))
    return np.inf if fails else float(SAFETY * multiple)


def _rough_total(problem: Problem, needed: Doubles, policy: Indices) -> Doubles:
    """With the same amount added to every step, a rough solve has room enough to give a W."""
    padded = problem.paying(needed + needed[policy].max())
    steps = inexact_policy_iteration(padded, policy, Iterate(problem.zeros(), policy, 0, 0))
    with suppress(Singular):
        for step in islice(steps, tuning.ROUGH_ROUNDS):
            if np.all(advantages(problem.paying(needed), step.values).high < 0):
                return np.asarray(SAFETY * step.values)
    return np.full(len(problem), np.inf)


def _optimal_total(problem: Problem, needed: Doubles, margin: Doubles, policy: Indices) -> Doubles:
    """The least W that there is: the optimal total of what is needed, and a little extra."""
    extra = margin + 4 * UNDERFLOW
    with suppress(ImproperPolicy, Singular):
        for _ in range(3):
            rounds = policy_rounds(problem.paying(needed + extra), policy, locally=True)
            policy, total, _ = last(rounds, tuning.MAX_ROUNDS)
            if np.all(advantages(problem.paying(needed), total).high < 0):
                return np.asarray(SAFETY * total)
            extra = extra + tuning.SPARE * abs(total)[problem.state_of]
    return np.full(len(problem), np.inf)


def q_bounds(problem: Problem, values: Doubles, bounds: Doubles) -> Doubles:
    """The error of each Q that is worked out from these values."""
    onward = expect_next(problem, bounds + problem.rounding * abs(values))
    error = problem.reward_error + 2 * EPSILON * abs(problem.reward)
    return np.asarray(error + problem.gamma * (onward + problem.absolute_error(values, bounds)))


def known_exactly(problem: Problem, values: Doubles, policy: Indices, bounds: Doubles) -> None:
    """Sharpen, in place, the states that can only stop, and those that are worth exactly 0."""
    if problem.can_stop:
        ends = (problem.stops[policy] & (problem.first[1:] - problem.first[:-1] == 1)).nonzero()
        values[ends] = problem.reward[policy[ends]]
        bounds[ends] = problem.reward_error[policy[ends]] + EPSILON * abs(values[ends])
    near_zero = abs(values) <= bounds
    if bounds[near_zero].any() and bounds.max() < np.inf and not problem.may_lack_edges:
        zeros = _zero_states(problem, Bounded(values, bounds), policy, near_zero)
        values[zeros] = bounds[zeros] = 0


def _zero_states(problem: Problem, found: Bounded, policy: Indices, near_zero: Mask) -> Indices:
    """The largest set among these states that no choice which may be best leaves, or is paid in."""
    values, bounds = found
    states = np.flatnonzero(near_zero & (bounds > 0))
    choices, counts = segments(problem.first, states)
    rows, reward = problem.chain(choices), problem.reward[choices]
    error = problem.reward_error[choices]
    if not (reward.any() or error.any()) and not rows.leads_to(~near_zero).any():
        return states
    owner = np.arange(len(states)).repeat(counts)
    highest = values + bounds + SAFETY * problem.rounding * (abs(values) + bounds)
    onward = rows.expect(highest) + problem.absolute_error(values, bounds)
    is_taken = choices == policy[states][owner]
    matters = is_taken | (reward + error + 2 * EPSILON * abs(reward) + problem.gamma * onward >= 0)
    pays = np.where(is_taken, (reward != 0) | (error > 0), reward + error > 0)
    not_zero = ~near_zero
    not_zero[states[owner[matters & pays]]] = True
    own = problem.take(choices).with_own_rows(rows)
    graph = graphs.ChoiceGraph(own, matters & (problem.discount > 0))
    return np.asarray(states[graph.distance_to(not_zero)[states] < 0])


def estimated_scale(chain: Transitions, sizes: Doubles, discount: float, least: Doubles) -> Doubles:
    """A few sweeps towards each state's scale, from below. `sizes` are those of its rewards."""
    for _ in range(tuning.SCALE_SWEEPS):
        least = np.maximum(least, sizes + discount * expect(chain, least))
    return least
