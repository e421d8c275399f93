"""What can reach what. A graph is `Rows`, whose probabilities are not looked at."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from mdpdsl.model.arithmetic import Array, Indices, Mask
from mdpdsl.model.distances import distances
from mdpdsl.model.factored import as_graph
from mdpdsl.model.transitions import (
    Rows,
    Transitions,
    first_in_segments,
    offsets,
    owners,
    reduce_segments,
    unsigned,
)
from mdpdsl.runtime import progress
from mdpdsl.runtime.kernels import Kernel
from mdpdsl.solvers.numerics.bellman import expect
from mdpdsl.solvers.numerics.problem import Problem, across_state

NO_WEIGHTS = np.zeros(0)


@Kernel
def _reverse(start: Array, target: Array, reverse_start: Array, source: Array) -> None:
    for node in target:
        reverse_start[node + 2] += 1
    for node in range(2, len(reverse_start)):
        reverse_start[node] += reverse_start[node - 1]
    for node in range(len(start) - 1):
        for edge in range(start[node], start[node + 1]):
            source[reverse_start[target[edge] + 1]] = node
            reverse_start[target[edge] + 1] += 1


def reverse(graph: Rows) -> Rows:
    start, source = np.zeros(len(graph) + 2, np.int32), np.empty(len(graph.indices), np.int32)
    arrays = map(unsigned, (graph.indptr, graph.indices, start, source))
    _reverse.suited_to(2 * len(source))(*arrays)
    return Rows(start[:-1], source, NO_WEIGHTS)


@Kernel
def _search(
    start: Array, target: Array, need: Array, queue: Array, count: int, counted: int, depth: Array
) -> int:
    done = 0
    while done < count:
        node = queue[done]
        done += 1
        for edge in range(start[node], start[node + 1]):
            other = target[edge]
            need[other] -= 1
            if need[other] == 0 and depth[other] < 0:
                depth[other], queue[count] = depth[node] + (other < counted), other
                count += 1
    return count


def search(
    graph: Rows, seeds: Indices, need: Array | None = None, counted: int | None = None
) -> tuple[Indices, Indices]:
    """Breadth-first search: the depth of each node, or -1, and the nodes in the order found.

    A node is found once `need[node]` of the edges into it have been followed; by default one.
    Only the first `counted` nodes add to the depth of a path; by default all.
    """
    need = np.ones(len(graph), np.int32) if need is None else need.astype(np.int32)
    depth, queue = np.full(len(graph), -1, np.int32), np.empty(len(graph), np.int32)
    depth[seeds], queue[: len(seeds)] = 0, seeds
    edges = (unsigned(graph.indptr), unsigned(graph.indices))
    run = _search.suited_to(len(graph.indices))
    found = run(*edges, need, unsigned(queue), len(seeds), counted or len(graph), depth)
    return depth, queue[:found]


@Kernel
def _tarjan(start: Array, target: Array, component: Array) -> None:
    count = len(component)
    rank, lowest = np.zeros(count, np.int32), np.zeros(count, np.int32)
    path, open_nodes, next_edge = np.empty(count, np.int32), np.empty(count, np.int32), start.copy()
    ranked = opened = components = 0
    for root in range(count):
        depth, path[0] = (0 if rank[root] else 1), root
        while depth:
            node = path[depth - 1]
            if not rank[node]:
                ranked += 1
                rank[node] = lowest[node] = ranked
                open_nodes[opened] = node
                opened += 1
            if next_edge[node] < start[node + 1]:
                other = target[next_edge[node]]
                if not rank[other]:
                    path[depth] = other
                    depth += 1
                    continue
                if component[other] < 0:
                    lowest[node] = min(lowest[node], lowest[other])
                next_edge[node] += 1
                continue
            depth -= 1
            if lowest[node] == rank[node]:
                while component[node] < 0:
                    opened -= 1
                    component[open_nodes[opened]] = components
                components += 1


def strong_components(graph: Rows) -> Indices:
    """Each node's strong component. No edge leads to a component with a higher number.

    This is Tarjan's algorithm. SciPy has it too, but takes far longer to import than a small model
    takes to solve, and promises no order.
    """
    component = np.full(len(graph), -1, np.int32)
    run = _tarjan.suited_to(3 * len(graph.indices))
    run(unsigned(graph.indptr), unsigned(graph.indices), component)
    return component


def closed_components(graph: Rows, component: Indices) -> Mask:
    """For each strong component, whether no edge leaves it."""
    source = component[owners(graph.indptr)]
    closed = np.ones(int(component.max()) + 1, bool)
    closed[source[source != component[graph.indices]]] = False
    return closed


def can_reach(graph: Transitions, goal: Mask) -> Mask:
    if graph.is_factored:
        return distances(graph, goal, backwards=True) < np.inf
    return np.asarray(search(reverse(graph.listed), np.flatnonzero(goal))[0] >= 0)


def reached_from(start: Array, graph: Transitions) -> Mask:
    if graph.is_factored:
        return distances(graph, start != 0) < np.inf
    return np.asarray(search(graph.listed, np.flatnonzero(start != 0))[0] >= 0)


class ChoiceGraph:
    """States lead to the rows of their `allowed` choices, by default all, and rows to states.

    Rows are nodes too, numbered after the states, so that a shared row is walked only once.
    Those of a factored model's layers come last.
    """

    def __init__(self, problem: Problem, allowed: Mask | None = None) -> None:
        allowed = np.ones(len(problem.row_of), bool) if allowed is None else allowed
        self.problem, self.allowed, self.states = problem, allowed, len(problem)
        self.row_node = problem.row_of + np.int32(self.states)
        if problem.rows.is_factored:
            used = np.bincount(problem.row_of[allowed], minlength=len(problem.rows)) > 0
            rows = as_graph(problem.rows, used, self.states)
        else:
            rows = problem.rows.listed
        start = offsets(allowed)[problem.first]
        self.forwards = Rows(
            np.concatenate([start, rows.indptr[1:] + start[-1]]),
            np.concatenate([self.row_node[allowed], rows.indices]),
            NO_WEIGHTS,
        )

    @cached_property
    def backwards(self) -> Rows:
        return reverse(self.forwards)

    def reached_from(self, start: Array) -> Mask:
        """A mark on each state that some policy can reach."""
        return reached_from(start, self.forwards)[: self.states]

    def distance_to(self, goal: Mask) -> Indices:
        """For every node, or -1."""
        return search(self.backwards, np.flatnonzero(goal))[0]

    def avoiding(self, lost: Mask | bool = False, spared: Mask | None = None) -> Mask:
        """The allowed choices that can keep clear of the lost states for ever.

        A state that is left without choices is lost too, unless it is `spared`.
        """
        need = np.ones(len(self.forwards), np.int32)
        need[: self.states] = self.forwards.lengths[: self.states]
        if spared is not None:
            need[: self.states][spared] = -1
        seeds = np.flatnonzero(lost | (need[: self.states] == 0))
        safe = search(self.backwards, seeds, need)[0] < 0
        return np.asarray(self.allowed & safe[self.row_node] & safe[self.problem.state_of])

    def towards(self, distance: Indices) -> Indices:
        """In each state a choice, or -1, such that together they reach distance 0.

        The least mean distance wins, so as not to take ages. Where that would go round in
        circles, the choice must be one that can lead closer.
        """
        problem, own, rows = self.problem, distance[: self.states], self.problem.rows
        if problem.is_exact:
            rows = replace(rows.listed, probability=rows.listed.probability.astype(float))
        far = np.where(own < 0, len(distance), own).astype(float)
        mean = expect(rows, far)[problem.row_of]

        def best_of(open_: Mask) -> Indices:
            least = across_state(np.minimum, np.where(open_, mean, np.inf), problem.first)
            return first_in_segments(open_ & (mean == least), problem.first)

        allowed = self.allowed & (own > 0)[problem.state_of]
        quick = best_of(allowed)
        sure = best_of(allowed & (distance[self.row_node] == own[problem.state_of] - 1))
        if np.array_equal(quick, sure):
            return sure
        arrives = can_reach(problem.chain(np.maximum(quick, problem.first[:-1])), own == 0)
        return np.where(arrives, quick, sure)


def staying(problem: Problem, label: Indices | None = None) -> Mask:
    """The choices whose every next state has their own state's label: by default, its number."""
    label = np.arange(len(problem), dtype=np.int32) if label is None else label
    if problem.rows.is_factored:
        # Two labels differ if some bit does.
        leaves = problem.stops.copy()
        for bit in range(int(label.max()).bit_length()):
            for side in (label >> bit & 1 == 0, label >> bit & 1 == 1):
                leaves |= side[problem.state_of] & problem.rows.leads_to(~side)[problem.row_of]
        return ~leaves
    rows = problem.rows.listed
    onward, own = label[rows.indices], label[problem.state_of]
    least, most = (
        reduce_segments(extreme, onward, rows.indptr, empty=-1)[problem.row_of]
        for extreme in (np.minimum, np.maximum)
    )
    return np.asarray((least == own) & (most == own))


def end_components(problem: Problem, allowed: Mask) -> tuple[Indices, Mask]:
    """The largest sets of states in which the allowed choices can go round for ever.

    Returns a label that the states of each set share, and a mark on the choices that stay inside.
    """
    inside = allowed & ~problem.stops
    # Left in, these would keep their states alive, to be peeled off one in each round.
    loops = inside & staying(problem) if inside.any() else inside
    inside = inside & ~loops
    while inside.any():
        progress.report("finding loops")
        inside = ChoiceGraph(problem, inside).avoiding()
        if not inside.any():
            break
        label = strong_components(ChoiceGraph(problem, inside).forwards)[: len(problem)]
        stays = inside & staying(problem, label)
        if np.array_equal(stays, inside):
            return label, inside | loops
        inside = stays
    return np.arange(len(problem), dtype=np.int32), loops


def states_with(problem: Problem, marked: Mask) -> Mask:
    """A mark on each state that has a marked choice."""
    return np.asarray(np.diff(offsets(marked)[problem.first]) > 0)


def sure_to_reach(problem: Problem, goal: Mask) -> tuple[ChoiceGraph, Indices]:
    """The graph of the choices that keep the goal certain, and the distances to it there."""
    graph = ChoiceGraph(problem)
    while True:
        distance = graph.distance_to(goal)
        lost = distance[: len(problem)] < 0
        if not lost.any():
            return graph, distance
        moving = ChoiceGraph(problem, graph.allowed & ~staying(problem))
        allowed = moving.avoiding(lost, spared=goal)
        if np.array_equal(allowed, graph.allowed):
            return graph, distance
        graph = ChoiceGraph(problem, allowed)
