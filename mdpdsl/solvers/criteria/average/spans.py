"""The long-run average from products with P alone, where all states have the same gain.

Whatever h is, every gain lies between the least and the greatest entry of r + Ph − h
(Odoni, 1969). No graph of the transitions is needed, so this serves factored ones.
"""

import numpy as np

from mdpdsl.model.arithmetic import EPSILON, Doubles, Indices
from mdpdsl.model.bounded import SAFETY, Bounded
from mdpdsl.runtime import progress
from mdpdsl.solvers.methods.policy_iteration import fingerprint, last, policy_iteration
from mdpdsl.solvers.numerics import tuning
from mdpdsl.solvers.numerics.bellman import advantages, backup, q_values
from mdpdsl.solvers.numerics.gmres import Gmres
from mdpdsl.solvers.numerics.goal import Uncertain
from mdpdsl.solvers.numerics.problem import Problem, max_norm
from mdpdsl.solvers.optimiser import Optimum


def by_spans(problem: Problem, start: Indices, tolerance: float) -> Optimum:
    """Raises `Uncertain` unless the gain is proven, and the policy has one closed class."""
    h, rounds = problem.zeros(), 0

    def evaluate(policy: Indices) -> Indices:
        nonlocal h, rounds
        h, rounds = _relative_values(problem.take(policy), h), rounds + 1
        if rounds > tuning.MAX_ROUNDS:
            raise Uncertain
        return policy

    def improve(policy: Indices) -> Indices:
        return backup(problem, h, policy, tuning.NOISE * max_norm(h)).policy

    policy = last(policy_iteration(start, evaluate, improve, fingerprint))
    chain = problem.take(policy)
    low, top = _span(chain, h)
    high = _span(problem, h)[1]
    gain, bound = _middle(low, high)
    scale = abs(gain) - bound
    if chain.reward.min() < 0 < chain.reward.max():
        scale = max(scale, _mean(chain, abs(chain.reward))[0])
    if not bound <= max(tolerance, tuning.AIM) * scale:
        raise Uncertain
    # Each step before the reference state adds at most the span to the error of a relative value.
    mean, error = _middle(*_mean(chain, h))
    steps, bias = _steps_to_reference(chain), h - mean
    errors = SAFETY * ((top - low) * (steps + steps.max()) + error + EPSILON * abs(bias))
    gains, bounds, scales = (np.full(len(h), each) for each in (gain, bound, scale))
    return Optimum(gains, policy, bounds, scales, "pi", rounds, Bounded(bias, errors))


def _relative_values(chain: Problem, h: Doubles) -> Doubles:
    """Improve h until r + Ph − h is the same in all states, or rounding hides the rest."""
    solver, earlier = Gmres(chain.rows, chain.row_of, 1.0), np.inf
    while True:
        change = q_values(chain, h) - h
        span, size = float(np.ptp(change)), max_norm(h) + chain.largest_reward
        if span <= 16 * tuning.ACCURACY * size or not span < earlier / 2:
            if not span <= tuning.SIX_DIGITS * size:
                raise Uncertain
            return h
        reduction = max(tuning.ACCURACY * size / span, 1e-10)
        correction, _ = solver.improve(change, reduction, tuning.PATIENT_ITERATIONS)
        h = h + correction
        h, earlier = h - h.mean(), span
        if solver.gave_up:
            raise Uncertain


def _span(problem: Problem, h: Doubles) -> tuple[float, float]:
    change = advantages(problem, h)
    return float(change.low.min()), float(change.high.max())


def _middle(low: float, high: float) -> tuple[float, float]:
    return (low + high) / 2, (high - low) / 2 + 2 * EPSILON * (abs(low) + abs(high))


def _mean(chain: Problem, amounts: Doubles) -> tuple[float, float]:
    """Two numbers between which the long-run mean of these amounts lies."""
    paying = chain.paying(amounts)
    return _span(paying, _relative_values(paying, chain.zeros()))


def _steps_to_reference(chain: Problem) -> Doubles:
    """From each state, an upper bound on the mean time to reach one that is often visited.

    Let u be the relative values where only the reference state pays 1. If the gain is at least
    δ > 0, then u rises by δ or more in the mean with each step elsewhere, until it is that of the
    reference state.
    """
    rows, shares = chain.rows.take(chain.row_of), np.full(len(chain), 1 / len(chain))
    for steps in tuning.STEPS_TO_SETTLE:
        for step in range(steps):
            progress.report("looking for a frequent state", step / steps)
            shares = (shares + 3 * rows.spread(shares, len(shares))) / 4
        reference = shares.argmax()
        visits = chain.paying(1.0 * (np.arange(len(chain)) == reference))
        u = _relative_values(visits, chain.zeros())
        if (least := _span(visits, u)[0]) > 0:
            return np.asarray((u[reference] - u) / least)
    raise Uncertain
