"""The weights at which TD's expected update is 0: Sutton & Barto, sections 9.4, 11.2 and 12.2.

They solve A w = b, with A = Φᵀ D (I − γP) Φ and b = Φᵀ D r. D holds the weights of the states.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mdpdsl.model.arithmetic import EPSILON, Array
from mdpdsl.model.bounded import Bounded
from mdpdsl.model.features import FeatureMatrix
from mdpdsl.model.policy import Policy
from mdpdsl.model.transitions import Rows, Transitions
from mdpdsl.model.untimed import decisions
from mdpdsl.runtime import progress
from mdpdsl.solvers import occupancy
from mdpdsl.solvers.approximate import least_norm
from mdpdsl.solvers.numerics.bellman import expect
from mdpdsl.solvers.numerics.linear import linear_system
from mdpdsl.solvers.numerics.long_run import LongRun
from mdpdsl.solvers.results import Solution

IDLE, MARGIN = 1e-11, 1e-9
"""As shares: a change that is only rounding, and an eigenvalue that is too near 0 to judge."""


class FixedPoint(NamedTuple):
    weights: Bounded
    free: int
    stable: bool | None


def state_weights(policy: Policy) -> Bounded:
    """The long-run shares where the policy can go on for ever, and otherwise the visits."""
    model, rows = policy.model, occupancy.staying_put(policy)
    run = LongRun(rows.listed, occupancy.error_of(policy), cut_mass=model.cut_mass)
    found = run.shares_from(model.start) if (run.is_recurrent & ~model.is_terminal).any() else None
    if not (found and found.values[~model.is_terminal].any()):
        found = run.visits(model.start).replaced(run.is_recurrent, 0 * model.start)
    found = found._replace(values=abs(found.values)).replaced(model.is_terminal, 0 * model.start)
    total = found.values.sum()
    return Bounded(found.values / total, found.bounds / float(total))


def projection(features: FeatureMatrix, truth: Solution, mu: Bounded) -> FixedPoint:
    """The least-squares fit, which is TD's fixed point if each target is the true value."""
    values = truth.bounded.bias or truth.bounded.values
    values = values.replaced(mu.values == 0, 0 * mu.values)
    return _solved(features, mu, lambda v: v, values, 0 * mu.bounds, True, False)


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

    system = linear_system(chain.with_empty_row(), discount * lambda_) if lambda_ else None

    def summed(errors: Array) -> Array:
        if system:
            return np.asarray(system.solve(np.append(errors, 0))[:-1])
        total = errors
        for _ in range(n - 1):
            total = errors + later(total)
        return total

    onward = mu.bounds
    if not model.is_exact:
        onward = chain.spread(mu.bounds + (rounding + _adding(mu)) * mu.values, len(chain) + 1)[:-1]
    targets = reward if n == 1 and not system else Bounded(*map(summed, reward))

    def apply(v: Array) -> Array:
        return summed(v - later(v))

    is_relative = model.criterion.is_average
    return _solved(features, mu, apply, targets, onward, is_on_policy, is_relative)


def _one_step(truth: Solution) -> tuple[Transitions, float, Bounded]:
    """The policy's chain, its discount, and what each state is paid beyond the next estimate."""
    model, policy, count = truth.model, truth.policy, len(truth.model.states)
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
    taken = Rows(
        policy.rows.indptr[: count + 1], process.row_of[policy.choices], policy.probabilities
    )
    errors = paid.widened(occupancy.error_of(policy)).bounds
    mixing = replace(policy.rows, probability=policy.probabilities.astype(float))
    reward = Bounded(policy.rows.expect(paid.values), mixing.expect(errors))
    return process.transitions.after(taken), discount, reward  # type: ignore[return-value]


def _adding(mu: Bounded) -> float:
    return (len(mu.values) + 8) * EPSILON


def _solved(
    features: FeatureMatrix, mu: Bounded, apply: Callable[[Array], Array], targets: Bounded,
    onward: Array, is_stable: bool, is_relative: bool,
) -> FixedPoint:  # fmt: skip
    """`apply` is the operator between D and Φ. `onward` is the doubt about the next states."""
    columns, A = features.columns, []
    for number in range(features.width):
        progress.report("fitting the weights", number / features.width)
        A.append(expect(columns, mu.values * apply(features.column(number))))
    matrix, b = np.array(A).T, expect(columns, mu.values * targets.values)
    if mu.is_exact:
        solved = least_norm.in_fractions(matrix, b)
    else:
        sizes, doubt = abs(features), mu.bounds + _adding(mu) * mu.values
        squares = replace(columns, probability=columns.probability**2)
        own, later, scale = (np.sqrt(expect(squares, x)) for x in (doubt, onward, mu.values))
        # By Cauchy and Schwarz.
        errors = np.outer(own, own + later)
        given = doubt * abs(targets.values) + mu.high * targets.bounds

        def is_idle(weights: Array) -> bool:
            """Under `average`, a constant may be added to the values."""
            counts = mu.values > 0
            change, most = features.times(weights)[counts], sizes.times(abs(weights))[counts]
            change = change - change.mean() * is_relative
            return bool(
                abs(change).max() <= IDLE * max(most.max(), abs(weights * scale).max(), IDLE)
            )

        right = Bounded(b, expect(sizes.columns, given))
        solved = least_norm.in_doubles(Bounded(matrix, errors), right, scale, is_idle)
    return FixedPoint(*solved, is_stable or _is_stable(matrix.astype(float), solved.free))


def _is_stable(A: Array, free: int) -> bool | None:
    """w ← w + α (b − A w) converges for a small α, if each eigenvalue has a positive real part."""
    eigenvalues = sorted(np.linalg.eigvals(A), key=abs)[free:]
    least = min((each.real for each in eigenvalues), default=np.inf)
    return bool(least > 0) if abs(least) > MARGIN * np.linalg.norm(A) else None
