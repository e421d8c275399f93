"""Renumber the states, so that a sweep in place meets each after those it depends on."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mdpdsl.arithmetic import Array
from mdpdsl.rows import Rows, offsets, runs
from mdpdsl.solvers import graphs
from mdpdsl.solvers.bellman import Step
from mdpdsl.solvers.problem import Problem


class Renumbered(NamedTuple):
    """State i here is state `order[i]` of the original, and choice c its `choices[c]`."""

    problem: Problem
    order: Array
    choices: Array

    def restore(self, step: Step) -> Step:
        values, policy = np.empty_like(step.values), np.empty_like(step.policy)
        values[self.order], policy[self.order] = step.values, self.choices[step.policy]
        return step._replace(values=values, policy=policy)


def by_dependence(problem: Problem, values: Array) -> Renumbered:
    """Outwards from where value comes from: the states that stop, or else the best state."""
    graph = graphs.ChoiceGraph(problem, np.ones(len(problem.row_of), bool))
    sources = problem.state_of[problem.stops] if problem.can_stop else [values.argmax()]
    depth, found = graphs.search(graph.backwards, np.unique(sources))
    order = np.concatenate([found[found < len(problem)], np.flatnonzero(depth[: len(problem)] < 0)])
    return renumbered(problem, order)


def renumbered(problem: Problem, order: Array) -> Renumbered:
    counts, place = np.diff(problem.first)[order], np.empty(len(order), np.int32)
    place[order] = np.arange(len(order))
    choices = runs(problem.first[order], counts)
    moved = problem.take(choices, offsets(counts))
    rows = problem.rows.take(moved.row_of)
    rows = Rows(rows.start, place[rows.target], rows.probability)
    moved = replace(moved, rows=rows, row_of=np.arange(len(choices), dtype=np.int32))
    return Renumbered(moved, order, choices)
