"""Maximum entropy: V = τ log Σ exp(Q / τ), with the softmax policy."""

from contextlib import suppress
from itertools import count

import numpy as np

from mdpdsl.model.arithmetic import EPSILON, UNDERFLOW, Doubles, Mask
from mdpdsl.model.bounded import SAFETY
from mdpdsl.model.transitions import Rows, Transitions, first_in_segments, reduce_segments
from mdpdsl.runtime import progress
from mdpdsl.solvers.certificate import estimated_scale
from mdpdsl.solvers.numerics import graphs, tuning
from mdpdsl.solvers.numerics.bellman import advantages, expect_next
from mdpdsl.solvers.numerics.linear import Singular, linear_system, refined_solve
from mdpdsl.solvers.numerics.problem import Problem
from mdpdsl.solvers.optimiser import Optimum


def soft_maximum(
    problem: Problem, q: Doubles, temperature: float
) -> tuple[Doubles, Doubles, Doubles]:
    """The soft maximum in each state, the probability of each choice, and the rounding error."""
    best = reduce_segments(np.maximum, q, problem.first)
    with np.errstate(over="ignore", invalid="ignore"):
        gaps = np.where(q == best[problem.state_of], 0, (best[problem.state_of] - q) / temperature)
    weights, leading = np.exp(-gaps), first_in_segments(gaps == 0, problem.first)
    # The best choice is left out of the sum, or it would swamp a tiny rest.
    weights[leading] = 0
    rest = reduce_segments(np.add, weights, problem.first)
    weights[leading] = 1
    bonus, counts = temperature * np.log1p(rest), np.diff(problem.first)
    # exp magnifies the rounding in a gap by that gap, which is about −log(rest) where it matters.
    error = (counts + 4 - np.log(np.clip(rest, UNDERFLOW, 1))) * bonus + abs(best)
    error = 4 * EPSILON * error + (1 + temperature) * UNDERFLOW * (counts > 1)
    return best + bonus, weights / (1 + rest)[problem.state_of], error


def optimise_softly(problem: Problem, method: str, tolerance: float, temperature: float) -> Optimum:
    """The result's policy holds the probability of each choice.

    Soft policy iteration is Newton's method on the soft Bellman equation.
    """
    values, sweeps = problem.zeros(), tuning.MAX_SOFT_SWEEPS if method == "vi" else 0
    is_worthless = _is_worthless(problem)
    for rounds in count():
        progress.report(f"soft values: round {rounds:,}")
        advantage, margin = advantages(problem, values)
        change, weights, _ = soft_maximum(problem, advantage, temperature)
        low, high = soft_range(problem, advantage, margin, temperature)
        # The soft backup contracts like the plain one.
        bound = SAFETY * max(high.max(), -low.min()) / problem.one_minus_discount
        onward = weights * expect_next(problem, abs(values))
        terms = abs(values) + reduce_segments(np.add, onward, problem.first)
        change[abs(change) <= high - low + 4 * EPSILON * terms] = 0
        is_proven = bound <= tolerance * abs(values).min(where=~is_worthless, initial=np.inf)
        if is_proven or not change.any() or rounds > sweeps + tuning.MAX_NEWTON_STEPS:
            break
        if rounds >= sweeps:
            chain = _chain(problem, weights)
            change = linear_system(chain, problem.discount).solve(change)
        values = np.where(is_worthless, 0, values + change)
    name = "pi" if not sweeps else "vi" if rounds <= sweeps else "vi+pi"
    bounds = np.where(is_worthless, 0, bound)
    if is_proven:
        return Optimum(values, weights, bounds, abs(values), name, rounds)
    chain = _chain(problem, weights)
    with suppress(Singular):
        bounds = np.minimum(bounds, _state_bounds(problem, chain, advantage, margin, temperature))
    surprise = -temperature * np.log(weights + UNDERFLOW)
    sizes = problem.reward_sizes(np.arange(len(weights))) + surprise
    sizes = reduce_segments(np.add, weights * sizes, problem.first)
    scale = estimated_scale(chain, sizes, problem.gamma, np.maximum(abs(values) - bounds, 0))
    return Optimum(values, weights, bounds, scale, name, rounds)


def _chain(problem: Problem, weights: Doubles) -> Transitions:
    return problem.rows.after(Rows(problem.first, problem.row_of, weights))


def _is_worthless(problem: Problem) -> Mask:
    """The states from which there is never a reward, nor a choice to earn entropy with."""
    pays = graphs.states_with(problem, (problem.reward != 0) | (problem.reward_error > 0))
    earns = pays | (np.diff(problem.first) > 1)
    if earns.all() or not problem.discount:
        return ~earns
    return ~graphs.can_reach(problem.chain(problem.first[:-1]), earns)


def soft_range(
    problem: Problem, q: Doubles, margin: Doubles, temperature: float
) -> tuple[Doubles, Doubles]:
    """The soft maximum is monotone, so it carries the margins through."""
    margin = np.where(np.isinf(q), 0, margin)
    low, _, low_error = soft_maximum(problem, q - margin, temperature)
    high, _, high_error = soft_maximum(problem, q + margin, temperature)
    return low - low_error, high + high_error


def _state_bounds(
    problem: Problem, chain: Transitions, advantage: Doubles, margin: Doubles, temperature: float
) -> Doubles:
    """A vector W such that a soft backup lowers V + W, and raises V − W."""
    system, total = linear_system(chain, problem.discount), problem.zeros()
    needed = np.full(len(problem), 4 * UNDERFLOW)
    for _ in range(5):
        rise, error = advantages(problem.paying(np.zeros(len(margin))), total)
        error += margin + EPSILON * (abs(advantage) + abs(rise))
        high = soft_range(problem, advantage + rise, error, temperature)[1]
        low = soft_range(problem, advantage - rise, error, temperature)[0]
        if (excess := np.maximum(high, -low)).max() <= 0:
            return np.asarray(SAFETY * total)
        needed += 2 * np.maximum(excess, 0) + tuning.SPARE * total
        total = refined_solve(system, chain, problem.gamma, needed)
    return np.full(len(problem), np.inf)
