"""The weights at which TD's expected update is 0: Sutton & Barto, sections 9.4, 11.2 and 12.2.

They solve A w = b, with A = Φᵀ D (I − γP) Φ and b = Φᵀ D r. D holds the weights of the states.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from mdpdsl.model.arithmetic import EPSILON, Array, rational
from mdpdsl.model.bounded import Bounded
from mdpdsl.model.features import FeatureMatrix
from mdpdsl.model.policy import Policy
from mdpdsl.model.transitions import Transitions
from mdpdsl.model.untimed import decisions
from mdpdsl.runtime import progress
from mdpdsl.solvers import occupancy
from mdpdsl.solvers.approximate import least_norm
from mdpdsl.solvers.numerics.bellman import expect
from mdpdsl.solvers.numerics.goal import Uncertain
from mdpdsl.solvers.numerics.linear import linear_system
from mdpdsl.solvers.results import Solution

MARGIN, ROUGH = 1e-9, 1e-6
"""As shares: an eigenvalue too near 0 to judge, and too much doubt about some states' weight."""
NEEDS_FRACTIONS = "under `average` and off policy, only fractions prove TD's fixed point"


class Equations(NamedTuple):
    """The error of each state's update is `targets` − `apply`(Φw)."""

    apply: Callable[[Array], Array]
    size: Callable[[Array], Array]
    """The same, with no term subtracted."""
    targets: Bounded
    onward: Array
    """The doubt about the weights of the next states."""
    rounding: float = 0
    is_relative: bool = False
    """Whether a constant may be added to the values."""


class FixedPoint(NamedTuple):
    weights: Bounded
    free: int
    stable: bool | None


def state_weights(policy: Policy, features: FeatureMatrix) -> Bounded:
    """They are found with more care where some feature lives only in states that are rare."""
    found = _state_weights(policy, tight_bounds=False)
    if found.is_exact:
        return found
    weights, doubts = (expect(abs(features).columns, part) for part in found)
    is_rough = ((doubts > ROUGH * weights) & (weights > 0)).any()
    return _state_weights(policy, tight_bounds=True) if is_rough else found


def _state_weights(policy: Policy, tight_bounds: bool) -> Bounded:
    """The long-run shares where the policy can go on for ever, and otherwise the visits."""
    model, run = policy.model, occupancy.long_run_of(policy, tight_bounds)
    found = run.shares_from(model.start) if (run.is_recurrent & ~model.is_terminal).any() else None
    if not (found and found.values[~model.is_terminal].any()):
        found = run.visits(model.start).replaced(run.is_recurrent, 0 * model.start)
    found = found._replace(values=abs(found.values)).replaced(model.is_terminal, 0 * model.start)
    total = found.values.sum()
    return Bounded(found.values / total, found.bounds / float(total))


def projection(features: FeatureMatrix, truth: Solution, mu: Bounded) -> FixedPoint:
    """The least-squares fit, which is TD's fixed point if each target is the true value."""
    values = truth.bounded.bias_or_values
    values = values.replaced(mu.values == 0, 0 * mu.values)
    return _solved(features, mu, Equations(lambda v: v, lambda v: v, values, 0 * mu.bounds), True)


def td(
    features: FeatureMatrix, truth: Solution, mu: Bounded, is_on_policy: bool, n: int = 1,
    lambda_: float = 0,
) -> FixedPoint:  # fmt: skip
    """With n steps or with traces, the errors of later steps count too."""
    model, policy = truth.model, truth.policy
    chain, discount, reward = _one_step(truth)
    rounding = occupancy.error_of(policy) + (chain.terms + 4) * EPSILON + 2 * model.cut_mass

    def later(v: Array) -> Array:
        return np.asarray(discount * expect(chain, np.append(v, 0 * v[:1])))

    fading = discount * (rational(lambda_) if model.is_exact else lambda_)
    system = linear_system(chain.with_empty_row(), fading) if lambda_ else None

    def summed(errors: Array) -> Array:
        if system:
            return np.asarray(system.solve(np.append(errors, 0))[:-1])
        total = errors
        for _ in range(n - 1):
            total = errors + later(total)
        return total

    learns_gain = model.criterion.is_average and not is_on_policy
    if learns_gain and not model.is_exact:
        raise Uncertain(reason=NEEDS_FRACTIONS)

    counted = _less_the_gain(summed, mu, policy, bool(system)) if learns_gain else summed
    onward, doubt = mu.bounds, reward.bounds
    if not model.is_exact:
        onward = chain.spread(mu.bounds + (rounding + _adding(mu)) * mu.values, len(chain) + 1)[:-1]
        doubt = summed(doubt)
    equations = Equations(
        lambda v: counted(v - later(v)), lambda v: summed(v + later(v)),
        Bounded(counted(reward.values), doubt), onward, n * rounding, model.criterion.is_average,
    )  # fmt: skip
    found = _solved(features, mu, equations, is_on_policy)
    # With a gain to learn, whether the weights settle depends on the two step sizes.
    return found._replace(stable=None) if learns_gain else found


def _less_the_gain(
    summed: Callable[[Array], Array], mu: Bounded, policy: Policy, has_traces: bool
) -> Callable[[Array], Array]:
    """Off policy, the learned gain ends where its own errors have a mean of 0.

    Those are the errors of n steps, but traces do not reach it.
    """
    model = policy.model
    durations = decisions(model).time.values if model.timing else 0 * model.reward.mean + 1
    times = policy.rows.expect(durations)
    summed_times = summed(times)
    mean_time = mu.values @ (times if has_traces else summed_times)

    def counted(errors: Array) -> Array:
        total = summed(errors)
        gain = mu.values @ (errors if has_traces else total) / mean_time
        return np.asarray(total - gain * summed_times)

    return counted


def _one_step(truth: Solution) -> tuple[Transitions, float, Bounded]:
    """The policy's chain, its discount, and what each state is paid beyond the next estimate."""
    model, policy = truth.model, truth.policy
    timed = decisions(model) if model.timing else None
    process = timed.process if timed else model.process
    discount, paid = process.discount, Bounded(*process.reward)
    if model.criterion.is_average:
        gains = truth.bounded.values.at(model.state_of)
        gains = gains.replaced(gains.values != gains.values, 0 * paid.values)
        paid = paid.minus(gains.times(timed.time) if timed else gains)
    elif process.terminal_values.any():
        ends = discount * process.transitions.expect(process.terminal_values)[process.row_of]
        sizes = process.transitions.expect(abs(process.terminal_values))[process.row_of]
        error = process.probability_error + (process.transitions.terms + 4) * EPSILON
        paid = paid.plus(Bounded(ends, 0 * paid.bounds if model.is_exact else error * sizes))
    taken = replace(policy.rows, indices=process.row_of[policy.choices])
    errors = paid.widened(occupancy.error_of(policy)).bounds
    mixing = replace(policy.rows, probability=policy.probabilities.astype(float))
    reward = Bounded(policy.rows.expect(paid.values), mixing.expect(errors))
    return process.transitions.after(taken), discount, reward  # type: ignore[return-value]


def _adding(mu: Bounded) -> float:
    return (len(mu.values) + 8) * EPSILON


def _solved(
    features: FeatureMatrix, mu: Bounded, equations: Equations, is_stable: bool
) -> FixedPoint:
    columns, A = features.columns, []
    for number in range(features.width):
        progress.report("fitting the weights", number / features.width)
        A.append(expect(columns, mu.values * equations.apply(features.column(number))))
    matrix, b = np.array(A).T, expect(columns, mu.values * equations.targets.values)
    if mu.is_exact:
        weights, free = least_norm.in_fractions(matrix, b)
    else:
        weights, free = _in_doubles(features, mu, equations, matrix, b)
    return FixedPoint(weights, free, is_stable or _is_stable(matrix.astype(float), free))


def _in_doubles(
    features: FeatureMatrix, mu: Bounded, equations: Equations, A: Array, b: Array
) -> tuple[Bounded, int]:
    sizes, doubt, targets = abs(features), mu.bounds + _adding(mu) * mu.values, equations.targets
    squares = replace(features.columns, probability=features.columns.probability**2)
    own, later, scale = (np.sqrt(expect(squares, x)) for x in (doubt, equations.onward, mu.values))
    # By Cauchy and Schwarz. A feature of states that never count has an equation of 0 = 0.
    errors = np.outer(own, own + later) * np.outer(scale > 0, scale > 0)

    def residual(weights: Array) -> Array:
        """A bound on the true b − A w."""
        deltas = targets.values - equations.apply(features.times(weights))
        share = equations.rounding + (features.width + 4) * EPSILON
        slack = targets.bounds + share * equations.size(sizes.times(abs(weights)))
        found = abs(expect(features.columns, mu.values * deltas))
        return np.asarray(found + expect(sizes.columns, doubt * abs(deltas) + mu.high * slack))

    dependent = partial(least_norm.dependence, features, mu.values > 0, equations.is_relative)
    return least_norm.in_doubles(Bounded(A, errors), b, scale, residual, dependent)


def _is_stable(A: Array, free: int) -> bool | None:
    """w ← w + α (b − A w) converges for a small α, if each eigenvalue has a positive real part."""
    eigenvalues = sorted(np.linalg.eigvals(A), key=abs)[free:]
    least = min((each.real for each in eigenvalues), default=np.inf)
    return bool(least > 0) if abs(least) > MARGIN * np.linalg.norm(A) else None
