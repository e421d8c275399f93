"""Proofs for the long-run average: a policy's gain and bias, and a ceiling on every policy's gain.

For any vector h, the gain on a set of states that is never left is a mean of r + P h − h there.
"""

import numpy as np

from mdpdsl.arithmetic import EPSILON, Array
from mdpdsl.rows import Rows, offsets, owners, reduce_segments
from mdpdsl.solvers import graphs
from mdpdsl.solvers.absorbing import RAISED, Bounded
from mdpdsl.solvers.bellman import advantages
from mdpdsl.solvers.goal import Uncertain
from mdpdsl.solvers.long_run import LongRun
from mdpdsl.solvers.problem import Problem
from mdpdsl.solvers.total import optimise_total


def _closer(one: Bounded, other: Bounded) -> Bounded:
    return Bounded(*np.where(other.bounds < one.bounds, other, one))


def _between(low: Array, high: Array) -> Bounded:
    return Bounded((low + high) / 2, (high - low) / 2 + EPSILON * (abs(low) + abs(high))).known()


def bounded_gain(
    problem: Problem, policy: Array, run: LongRun, bias: Array, tolerance: float
) -> tuple[Bounded, Array]:
    """The policy's gain, and its scale. `run` is its chain, and `bias` need only be a guess."""
    chain, start = problem.take(policy), offsets(run.sizes)
    reward, errors = chain.reward, chain.reward_error + 0.0

    def span(values: Array, margin: Array) -> Bounded:
        low = reduce_segments(np.minimum, (values - margin)[run.members], start)
        return _between(low, reduce_segments(np.maximum, (values + margin)[run.members], start))

    earned, margin = advantages(chain, np.where(abs(bias) < 1e250, bias, 0))
    gain = _closer(span(reward, errors), span(earned, margin))
    paid = reward[run.members]
    sizes = run.mean(abs(reward)).values[run.anchors] if paid.min() < 0 < paid.max() else None
    aim = 0 if run.is_entrywise else tolerance / 100
    if np.any(gain.bounds > aim * (abs(gain.values) if sizes is None else sizes)):
        gain = _closer(gain, run.mean(reward, errors).at(run.anchors).known())
        excess = earned - run.eventually(gain.values).values
        rest, bounds = run.mean(excess, margin + EPSILON * abs(excess)).at(run.anchors)
        total = gain.values + rest
        gain = _closer(gain, Bounded(total, bounds + EPSILON * abs(total)).known())
    if not gain.bounds.max() < np.inf:
        raise Uncertain(reason="the chain mixes too slowly")
    # However hard the way to them is to follow, every gain is a mean of the classes' gains.
    everywhere = np.zeros(len(problem), int)
    low, high = (gain.values - gain.bounds).min(), (gain.values + gain.bounds).max()
    mixed = _closer(_between(low + everywhere, high + everywhere), run.eventually(*gain))
    sizes = abs(gain.values) if sizes is None else np.maximum(sizes, abs(gain.values))
    return mixed, abs(run.eventually(sizes).values)


def bounded_bias(chain: Problem, run: LongRun, gain: Bounded) -> Bounded:
    """Where the bias overflows, it is NaN with an infinite bound."""
    excess = chain.reward - gain.values
    errors = chain.reward_error + gain.bounds + EPSILON * abs(excess)
    relative = run.relative_values(excess, errors)
    is_known = relative.bounds < np.inf
    if is_known.all() and np.any(relative.bounds > 1e-10 * abs(relative.values)):
        # One round of refinement, with a residual that rests on differences alone.
        earned, margin = advantages(chain, relative.values)
        excess = earned - gain.values
        rest, bounds = run.relative_values(excess, margin + gain.bounds + EPSILON * abs(excess))
        total = relative.values + rest
        relative = _closer(relative, Bounded(total, bounds + EPSILON * abs(total)))
    mean = run.mean(*np.where(is_known, relative, 0))
    bias = relative.values - mean.values
    if not is_known[run.members].all():
        is_known &= ~graphs.can_reach(run.rows, ~is_known & run.is_recurrent)
    bounds = relative.bounds + mean.bounds + EPSILON * abs(bias)
    return Bounded(bias, np.where(is_known, bounds, np.inf)).known()


def ceiling(problem: Problem, shaped: Array, enough: Array, tolerance: float) -> Array:
    """An upper bound on the optimal gains, where `shaped` is one on r + P h − h for some h.

    Every policy settles in an end component, whose gain is at most the greatest of those rewards
    inside it. What remains is to choose where to settle, which is a problem of total reward.
    """
    if shaped.max() <= enough.min():
        return np.full(len(problem), shaped.max())
    label, inside = graphs.end_components(problem, np.ones(len(shaped), bool))
    block = np.unique(label, return_inverse=True)[1].astype(np.int32)
    owner, tops = block[problem.state_of], np.full((2, block.max() + 1), -np.inf)
    plain = problem.reward + problem.reward_error * (1 + 4 * EPSILON)
    for top, rewards in zip(tops, (shaped, plain), strict=True):
        np.maximum.at(top, owner[inside], (rewards + EPSILON * abs(rewards))[inside])
    top = tops.min(axis=0)
    loops, highest = np.flatnonzero(top > -np.inf), np.full(len(problem), top.max())
    if top.max() <= enough.min() or len(loops) == 1:
        return highest
    settling = _between_blocks(problem, block, ~inside).with_stops(loops, top[loops])
    try:
        best = optimise_total(settling, "auto", tolerance / 4)
    except Uncertain:
        return highest
    return np.minimum(highest, (best.values + best.bounds + EPSILON * abs(best.values))[block])


def _between_blocks(problem: Problem, block: Array, leaves: Array) -> Problem:
    """One state for each block, with the choices that may leave it, and no rewards."""
    choices = np.flatnonzero(leaves)
    choices = choices[np.argsort(block[problem.state_of[choices]], kind="stable")]
    owner, rows = block[problem.state_of[choices]], problem.chain(choices)
    row, target = owners(rows.start), block[rows.target]
    # A choice is repeated until it leaves, so that a slow exit costs no digits. But a probability
    # that may have been raised to TINY must not be scaled up.
    is_tiny = reduce_segments(np.minimum, rows.probability, rows.start) < RAISED / EPSILON
    kept = (target != owner[row]) | is_tiny[row]
    start, chances = offsets(kept)[rows.start], rows.probability[kept]
    chances = chances / reduce_segments(np.add, chances, start)[row[kept]]
    first, nothing = offsets(np.bincount(owner, minlength=block.max() + 1)), np.zeros(len(owner))
    row_of, rows = np.arange(len(owner), dtype=np.int32), Rows(start, target[kept], chances)
    return Problem(first, row_of, rows, nothing, nothing, 2 * problem.rounding, 1.0, 0.0)
