"""Proofs that values are close to the optimum, and that a policy attains them."""

from itertools import islice

import numpy as np

from mdpdsl.arithmetic import EPSILON, Array
from mdpdsl.solvers.bellman import Step, advantages
from mdpdsl.solvers.linear import Singular
from mdpdsl.solvers.policy_iteration import Trapped, never_stopping, policy_iteration
from mdpdsl.solvers.problem import Problem, largest

SAFETY = 1 + 1e-6
"""Covers the rounding in working out a bound."""

SPARE = 1e-13
"""Room for the rounding in W itself, as a share of the bound that is wanted."""

MOST_ROUNDS = 60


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

    If W falls along every choice by more than that choice's advantage, a backup lowers V + W, so
    V + W lies above the optimum. Likewise, if W falls along the policy by more than minus the
    advantage, then the policy earns at least V − W. At discount 1, the strict fall also proves
    that every loop loses, so that only policies that stop matter.
    """
    advantage, margin = advantages(problem, values)
    above, below = advantage + margin, (margin - advantage)[policy]
    bound = np.inf
    if problem.leak:
        bound = _in_proportion(problem, np.ones(len(problem)), above, below, policy)
    elif (dearest := problem.reward.max(where=~problem.stops, initial=-1.0)) < 0:
        # Where every step costs, the cost still to come falls at each step.
        bound = _in_proportion(problem, values.max() - values - dearest, above, below, policy)
    if bound <= enough or (not problem.leak and never_stopping(problem, policy).any()):
        return bound
    if not (above.any() or below.any()):
        return 0.0
    spare = SPARE * max(enough, EPSILON * problem.largest_reward, 1e-100)
    under = _total(
        problem.take(policy), below, margin[policy] + spare, np.arange(len(policy)), spare
    )
    return min(
        bound,
        under
        if under >= bound
        else max(under, _total(problem, above, margin + spare, policy, spare)),
    )


def _in_proportion(
    problem: Problem, weights: Array, above: Array, below: Array, policy: Array
) -> float:
    """The bound from the least multiple of these weights that will do as W."""
    rise, margin = advantages(problem.paying(np.zeros(len(above))), weights)
    fall = -rise - margin
    if not np.all(fall[policy] > 0):
        return np.inf
    ratios = np.divide(above, fall, out=np.zeros(len(fall)), where=fall > 0)
    multiple = SAFETY * max(0.0, ratios.max(), (below / fall[policy]).max())
    is_spoilt = np.any((fall <= 0) & (above >= SAFETY * multiple * fall))
    return np.inf if is_spoilt else float(SAFETY * multiple * largest(weights))


def _total(problem: Problem, needed: Array, extra: Array, policy: Array, spare: float) -> float:
    """The bound from taking as W the optimal total of what is `needed`, and a little `extra`."""
    try:
        rounds = policy_iteration(problem.paying(needed + extra), policy)
        for evaluation in islice(rounds, MOST_ROUNDS):
            if evaluation.improvement.most <= spare / 2:
                break
    except (Trapped, Singular):
        return np.inf
    total = evaluation.values
    excess, margin = advantages(problem.paying(needed), total)
    return float(SAFETY * max(0, total.max())) if np.all(excess + margin < 0) else np.inf
