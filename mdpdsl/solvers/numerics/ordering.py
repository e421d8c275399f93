"""Renumber the states, so that a sweep in place meets each after those it depends on."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mdpdsl.model.arithmetic import Doubles, Indices
from mdpdsl.model.factored import renumbered
from mdpdsl.model.transitions import offsets, segments
from mdpdsl.solvers.numerics import graphs, tuning
from mdpdsl.solvers.numerics.bellman import Iterate
from mdpdsl.solvers.numerics.problem import Problem


class Order(NamedTuple):
    """State i of `problem` is state `states[i]` of the original, and choice c its `choices[c]`."""

    problem: Problem
    states: Indices
    choices: Indices

    def policy(self, policy: Indices) -> Indices:
        first = self.problem.first[:-1]
        return np.asarray(first + policy[self.states] - self.choices[first], np.int32)

    def step(self, step: Iterate) -> Iterate:
        return replace(step, values=step.values[self.states], policy=self.policy(step.policy))

    def restore(self, step: Iterate) -> Iterate:
        values, policy = np.empty_like(step.values), np.empty_like(step.policy)
        values[self.states], policy[self.states] = step.values, self.choices[step.policy]
        return replace(step, values=values, policy=policy)


def for_sweeps(problem: Problem, values: Doubles) -> Order | None:
    """Outwards from where value comes from: the states that stop, or else the best state.

    A numbering in which most steps are short already follows the model's shape, and needs no other.
    """
    if not (_can_renumber(problem) and _is_scattered(problem)):
        return None
    graph = graphs.ChoiceGraph(problem)
    sources = problem.state_of[problem.stops] if problem.can_stop else [values.argmax()]
    depth, found = graphs.search(graph.backwards, np.unique(sources))
    unreached = np.flatnonzero(depth[: len(problem)] < 0)
    return _renumbered(problem, np.concatenate([found[found < len(problem)], unreached]))


def by_components(problem: Problem) -> Order | None:
    """Each strong component after those that it leads to, unless one holds most of the states.

    Where there are no cycles, one sweep or one Krylov step then solves a policy's equations.
    """
    if problem.is_exact or len(problem) < tuning.WORTH_ORDERING or not _can_renumber(problem):
        return None
    component = graphs.strong_components(graphs.ChoiceGraph(problem).forwards)[: len(problem)]
    if 2 * np.bincount(component).max() > len(problem):
        return None
    return _renumbered(problem, np.argsort(component, kind="stable"))


def _can_renumber(problem: Problem) -> bool:
    """Cheaply, and with no great loss of shared rows."""
    rows = problem.rows
    return not (rows.is_factored or rows.is_full) and 2 * len(rows) >= len(problem.row_of)


def _is_scattered(problem: Problem) -> bool:
    states = np.arange(0, len(problem), 1 + len(problem) // tuning.SAMPLE)
    rows = problem.chain(problem.first[states]).listed
    is_long = abs(rows.indices - np.repeat(states, rows.lengths)) > len(problem) / 8
    return bool(is_long @ rows.probability > len(states) / 3)


def _renumbered(problem: Problem, states: Indices) -> Order:
    place = np.empty(len(states), np.int32)
    place[states] = np.arange(len(states))
    choices, counts = segments(problem.first, states)
    moved = problem.take(choices, offsets(counts))
    rows = renumbered(problem.chain(choices), place)
    return Order(moved.with_own_rows(rows), states, choices)
