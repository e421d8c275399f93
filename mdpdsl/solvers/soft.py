"""Maximum entropy: V = τ log Σ exp(Q / τ), with the softmax policy."""

from itertools import count

import numpy as np

from mdpdsl import progress
from mdpdsl.arithmetic import EPSILON, Array
from mdpdsl.rows import Rows, reduce_segments
from mdpdsl.solvers.bellman import advantages
from mdpdsl.solvers.certificate import SAFETY
from mdpdsl.solvers.goal import Uncertain
from mdpdsl.solvers.linear import Singular, linear_system
from mdpdsl.solvers.problem import Problem, largest

MOST_SWEEPS = 20_000
MOST_NEWTON_STEPS = 200


def soft_maximum(problem: Problem, q: Array, temperature: float) -> tuple[Array, Array, float]:
    """The soft maximum in each state, the probability of each choice, and the rounding error."""
    best = reduce_segments(np.maximum, q, problem.first)
    with np.errstate(over="ignore"):
        weights = np.exp((q - best[problem.state_of]) / temperature)
    totals = reduce_segments(np.add, weights, problem.first)
    values = best + temperature * np.log(totals)
    error = 4 * EPSILON * (temperature * (np.diff(problem.first).max() + 4) + largest(values))
    return values, weights / totals[problem.state_of], float(error)


def optimise_softly(
    problem: Problem, method: str, tolerance: float, temperature: float
) -> tuple[Array, Array, float, str]:
    """Values, the probability of each choice, a bound, and the method that ran.

    Soft policy iteration is Newton's method on the soft Bellman equation.
    """
    values, sweeps = problem.zeros(), MOST_SWEEPS if method == "vi" else 0
    for rounds in count():
        progress.report(f"soft values: round {rounds:,}")
        advantage, margin = advantages(problem, values)
        change, weights, error = soft_maximum(problem, advantage, temperature)
        # The soft maximum is monotone, so it carries the margins through.
        ends = [soft_maximum(problem, advantage + way * margin, temperature)[0] for way in (1, -1)]
        bound = SAFETY * (max(map(largest, ends)) + error) / problem.leak
        is_stalled = largest(change) <= 8 * EPSILON * largest(values)
        if (
            bound <= tolerance * largest(values)
            or is_stalled
            or rounds > sweeps + MOST_NEWTON_STEPS
        ):
            break
        if rounds >= sweeps:
            chain = Rows(problem.first, problem.row_of, weights).then(problem.rows)
            try:
                change = linear_system(chain, problem.discount).solve(change)
            except Singular:
                break
        values = values + change
    if not bound <= tolerance * max(largest(values), problem.largest_reward):
        raise Uncertain(bound)
    return values, weights, bound, "pi" if not sweeps else "vi" if rounds <= sweeps else "vi+pi"
