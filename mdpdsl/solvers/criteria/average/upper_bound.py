"""A proof that no policy has a greater gain than the one that was found, but for a bound."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from mdpdsl.model.arithmetic import EPSILON, TINY_ERROR, UNDERFLOW, Array, Doubles, Indices, Mask
from mdpdsl.model.bounded import SAFETY, Bounded
from mdpdsl.model.transitions import Rows, offsets, owners, reduce_segments
from mdpdsl.solvers.criteria.average.gains import GainAndBias
from mdpdsl.solvers.criteria.average.howard import howard
from mdpdsl.solvers.numerics import graphs, tuning
from mdpdsl.solvers.numerics.bellman import advantages, backup
from mdpdsl.solvers.numerics.goal import Uncertain
from mdpdsl.solvers.numerics.problem import STOP, Problem


def upper_bound(found: GainAndBias, tolerance: float) -> Doubles:
    """An upper bound on the optimal gains, which aims to lie within the tolerance of those found.

    To pay r + P h − h in place of r changes no policy's gain. With the bias as h, this *shaped*
    reward is the gain plus the advantage. Every policy settles in an end component, whose gain is
    at most the greatest shaped reward inside it. What remains is to choose where to settle.
    """
    problem, enough = found.problem, found.gain.values + tolerance * found.scale
    shaped = _sum(_most(found.gain)[problem.state_of], _most(found.advantages))
    # This bound needs no end components, which may rest on a cut tail.
    if shaped.max() <= enough.min() or (problem.may_lack_edges and not found.is_multichain):
        return np.full(len(problem), shaped.max())
    label, inside = graphs.end_components(problem, np.ones(len(shaped), bool))
    block = np.unique(label, return_inverse=True)[1].astype(np.int32)
    owner, plain = block[problem.state_of[inside]], _most(problem.bounded_reward)

    def greatest(rewards: Doubles) -> Doubles:
        top = np.full(block.max() + 1, -np.inf)
        np.maximum.at(top, owner, rewards)
        return top

    top = np.minimum(greatest(plain[inside]), greatest(shaped[inside]))
    closer = _shaped_on_loops(problem, inside)
    # A quarter of the tolerance is for the loops, and the rest for the way to them.
    while np.any(top[block] > enough - 0.75 * tolerance * found.scale):
        if (rewards := next(closer, None)) is None:
            break
        top = np.minimum(top, greatest(rewards))
    highest = np.full(len(problem), top.max())
    if top.max() > enough.min() and _most(found.gain_changes).max() <= 0:
        highest = np.minimum(highest, _superharmonic_bound(found.equalised[0], top[block]))
    if np.any(highest > enough) and np.count_nonzero(top > -np.inf) > 1:
        with suppress(Uncertain):
            settled = _best_total(_settling(problem, block, ~inside, top))
            highest = np.minimum(highest, settled[block])
    return highest


def _sum(one: Doubles, other: Doubles) -> Doubles:
    """Rounded up. What is beyond 1e250 may have been scaled down, so it counts as infinite."""
    total = one + other + EPSILON * (abs(one) + abs(other))
    return np.where(total < 1e250, total, np.inf)


def _most(numbers: Bounded) -> Doubles:
    return _sum(*numbers)


def _refined(problem: Problem, policy: Indices) -> Iterator[GainAndBias]:
    """The best policy, and then again with the most that its advantages can be as the rewards.

    Each round tells apart choices that the one before left tied.
    """
    for _ in range(tuning.GAIN_REFINEMENTS):
        best = howard(howard(GainAndBias(problem, policy, tight_bounds=True)), proven=True)
        yield best
        policy, problem = best.policy, problem.paying(_most(best.advantages))
        if not 0 < problem.reward.max() < np.inf:
            return


def _shaped_on_loops(problem: Problem, inside: Mask) -> Iterator[Array]:
    """Ever closer shaped rewards for the choices `inside`, with no slow exit to swell the bias."""
    loops = problem.restricted(np.flatnonzero(inside), stay=True)
    gain, shaped, is_real = loops.zeros(), loops, loops.origin != STOP
    with suppress(Uncertain):
        first = rest = howard(GainAndBias(loops, backup(loops, gain, loops.first[:-1]).policy))
        # Iterative refinement holds h as a sum of doubles. The margin counts twice, so that a
        # choice that is only on the way to a loop stays below the gain.
        for _ in range(2):
            earned, margin = advantages(shaped, rest.rough_bias)
            shaped = loops.paying(earned + 2 * margin)
            rest = howard(GainAndBias(shaped, rest.policy, rest))
            yield _sum(*advantages(shaped, rest.rough_bias))[is_real]
        for best in _refined(loops, first.policy):
            gain = _sum(gain, _most(best.gain))
            yield _sum(gain[loops.state_of], _most(best.advantages))[is_real]


def _superharmonic_bound(gain: Bounded, top: Doubles) -> Doubles:
    """A gain with P g ≤ g for every choice is an upper bound, once it is above each loop's top."""
    values, bounds = gain
    excess = np.maximum(top - gain.low, 0)
    added = excess.max()
    if np.all(values >= bounds) or np.all(values <= -bounds):
        # To multiply will do as well as to add, and keeps small gains on their own scale.
        share = (excess / np.maximum(abs(values) - bounds, excess + UNDERFLOW)).max()
        added = np.minimum(added, share * (abs(values) + bounds)) if share < 0.5 else added
    return _sum(values, SAFETY * (bounds + added))


def _best_total(problem: Problem) -> Doubles:
    """An upper bound on the optimal total, where every policy ends in one state that pays 0.

    The total is then the bias. The optimum exceeds it by at most the best total of the advantages.
    """
    total = problem.zeros()
    for best in _refined(problem, problem.first[1:] - 1):
        total = _sum(total, _most(best.bias))
        if _most(best.advantages).max() <= 0:
            return total
    raise Uncertain


def _settling(problem: Problem, block: Indices, leaves: Mask, top: Doubles) -> Problem:
    """One state for each block, which may take a choice that leaves it, or end for its `top`."""
    choices = np.flatnonzero(leaves)
    choices = choices[np.argsort(block[problem.state_of[choices]], kind="stable")]
    owner, rows = block[problem.state_of[choices]], problem.chain(choices).listed
    row, target = owners(rows.indptr), block[rows.indices]
    # A choice is repeated until it leaves, so that a slow exit costs no digits. But a probability
    # that may have been rounded up to TINY must not be scaled up.
    is_tiny = reduce_segments(np.minimum, rows.probability, rows.indptr) < TINY_ERROR / EPSILON
    kept = (target != owner[row]) | is_tiny[row]
    start, chances = offsets(kept)[rows.indptr], rows.probability[kept]
    chances = chances / reduce_segments(np.add, chances, start)[row[kept]]
    loops = np.append(np.flatnonzero(top > -np.inf), len(top))
    to_the_end = Rows.certain(np.full(len(loops), len(top)))
    rows = Rows.stack([Rows(start, target[kept], chances), to_the_end])
    reward = np.concatenate([np.zeros(len(owner)), top[loops[:-1]], [0]])
    owner = np.append(owner, loops)
    order = np.argsort(owner, kind="stable").astype(np.int32)
    first, error = offsets(np.bincount(owner)), 2 * problem.rounding
    return Problem(first, order, rows, reward[order], np.zeros(len(order)), error, 1.0, 0.0)
