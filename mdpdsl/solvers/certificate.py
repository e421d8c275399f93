"""Proofs that values are close to the optimum, and that a policy attains them."""

from collections.abc import Iterator

import numpy as np

from mdpdsl.arithmetic import EPSILON, Array
from mdpdsl.solvers.bellman import Step, advantages
from mdpdsl.solvers.linear import Singular
from mdpdsl.solvers.policy_iteration import Trapped, never_stopping, policy_iteration
from mdpdsl.solvers.problem import Problem, largest

SAFETY = 1 + 1e-6
"""Covers the rounding in working out a bound."""

ROUNDS_OF_TIES = 12


def span_bound(problem: Problem, step: Step) -> tuple[float, float]:
    """MacQueen's bounds after a backup, for a discount below 1: a shift, and the error left.

    The optimum, and the greedy policy's values, lie between the new values plus γ / (1 − γ)
    times the least change, and the same with the greatest.
    """
    most = max(step.most, -step.least) if problem.can_stop else step.most
    least = -most if problem.can_stop else step.least
    horizon, size = problem.discount / problem.leak, largest(step.values) + max(most, -least)
    shift = horizon * (most + least) / 2
    rounding = (problem.rounding + 16 * EPSILON) * size + problem.worst_reward_error
    error = horizon * (most - least) / 2 + rounding / problem.leak + 4 * EPSILON * abs(shift)
    return shift, SAFETY * error


def careful_bound(problem: Problem, values: Array, policy: Array, enough: float) -> float:
    """A bound for any discount, which stops being improved once it is `enough`.

    Take weights w that fall by d = w − γ P w along each choice. If no advantage exceeds ε d, then
    V + ε w is not raised by a backup, so it lies above the optimum. If no advantage of the policy
    is below −ε d, with d > 0, then the policy stops, and earns at least V − ε w.
    """
    advantage, margin = advantages(problem, values)
    above, below = advantage + margin, (margin - advantage)[policy]
    best = np.inf
    for weights in _simple_weights(problem, values):
        best = min(best, _bound(problem, weights, above, below, policy)[0])
    tied = above >= 0
    tied[policy] = True
    for _ in range(ROUNDS_OF_TIES):
        if best <= enough or (steps := _most_steps(problem, tied, policy)) is None:
            break
        bound, unproven = _bound(problem, steps, above, below, policy)
        best = min(best, bound)
        if not (unproven & ~tied).any():
            break
        tied |= unproven
    return best


def _simple_weights(problem: Problem, values: Array) -> Iterator[Array]:
    if problem.leak:
        yield np.ones(len(problem))
    elif (dearest := problem.reward[~problem.stops].max(initial=-1.0)) < 0:
        # Where every step costs, the cost still to come falls at each step.
        yield values.max() - values - dearest


def _most_steps(problem: Problem, tied: Array, policy: Array) -> Array | None:
    """About the longest that the tied choices can go on, from each state."""
    choices = np.flatnonzero(tied)
    counting = problem.take(choices).paying(np.ones(len(choices)))
    try:
        if not problem.leak and never_stopping(problem, policy).any():
            return None
        for _, steps, improvement in policy_iteration(counting, np.searchsorted(choices, policy)):
            if improvement.most < 0.5:
                return steps
    except (Trapped, Singular):
        pass
    return None


def _bound(
    problem: Problem, weights: Array, above: Array, below: Array, policy: Array
) -> tuple[float, Array]:
    """The bound that these weights prove, and the choices that spoil it, or may."""
    rise, margin = advantages(problem.paying(np.zeros(len(above))), weights)
    fall = -rise - margin
    if not np.all(fall[policy] > 0):
        return np.inf, np.zeros(len(above), bool)
    ratios = np.divide(above, fall, out=np.zeros(len(fall)), where=fall > 0)
    own = max(0.0, (below / fall[policy]).max(), ratios[policy].max())
    # Strictness also proves that every loop loses, so that only policies that stop matter.
    epsilon = SAFETY * max(own, ratios.max())
    spoilt = (fall <= 0) & (above >= SAFETY * epsilon * fall)
    bound = np.inf if spoilt.any() else SAFETY * epsilon * largest(weights)
    return float(bound), spoilt | (ratios > 4 * own)
