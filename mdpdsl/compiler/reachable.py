"""Find the states that can be reached, without listing all combinations."""

from collections.abc import Callable

import numpy as np

from mdpdsl import limits, progress
from mdpdsl.arithmetic import Array
from mdpdsl.errors import MdpError, Span

Edges = tuple[Array, Array]
"""Pairs of a state, among those given, and the key of a state that can follow it."""

NARROW = 256
FURTHEST_GUESS = 1 << 16


def reachable(start: Array, successors: Callable[[Array], Edges], size: int, span: Span) -> Array:
    """Breadth-first search, on the keys of a whole frontier at once.

    A long, narrow model would pay NumPy's overhead for every step. So where the frontier is
    narrow, the search guesses that it will move on as it just did, and expands those states too.
    A guess counts only once a real step has led to it.
    """
    seen: set[int] = set(start.tolist())
    frontier, strides, ahead = sorted(seen), [0], 0
    while frontier:
        progress.report(f"exploring: {len(seen):,} states")
        if len(seen) > limits.REACHABLE_STATES:
            raise MdpError(
                f"more than {limits.REACHABLE_STATES:,} states can be reached",
                span,
                hint="cap a variable that keeps growing, or end with `terminal when`",
            )
        before = len(seen)
        guesses = _guesses(frontier, strides, ahead, size) if len(frontier) < NARROW else []
        batch = [*frontier, *(key for key in guesses if key not in seen)]
        try:
            edges = successors(np.array(batch, start.dtype))
        except MdpError:
            if len(batch) == len(frontier):
                raise
            ahead //= 4
            continue
        frontier, strides = _follow(batch, len(frontier), edges, seen)
        worth_it = len(seen) - before > len(guesses) // 4
        ahead = min(2 * ahead + 1, FURTHEST_GUESS) if worth_it else ahead // 4
    return np.array(sorted(seen), start.dtype)


def _guesses(frontier: list[int], strides: list[int], ahead: int, size: int) -> list[int]:
    steps = range(1, ahead // len(frontier) + 1)
    keys = (key + stride * n for stride in strides for key in frontier for n in steps)
    return list(dict.fromkeys(key for key in keys if 0 <= key < size))


def _follow(
    batch: list[int], sure: int, edges: Edges, seen: set[int]
) -> tuple[list[int], list[int]]:
    """Add to `seen` all that the batch's first `sure` states lead to, through the batch.

    Returns the new states outside it, and the least and greatest step that led to them.
    """
    source, target = edges
    order = np.argsort(source, kind="stable")
    start = np.searchsorted(source[order], np.arange(len(batch) + 1)).tolist()
    targets = target[order].tolist()
    guessed = {key: index for index, key in enumerate(batch[sure:], sure)}
    frontier, strides, waiting = [], [], list(range(sure))
    for index in waiting:
        for key in targets[start[index] : start[index + 1]]:
            if key not in seen:
                seen.add(key)
                if key in guessed:
                    waiting.append(guessed[key])
                else:
                    frontier.append(key)
                    strides.append(key - batch[index])
    return frontier, sorted({min(strides, default=0), max(strides, default=0)})
