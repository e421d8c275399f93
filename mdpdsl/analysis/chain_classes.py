"""A chain's classes, and what follows from them: long-run shares, absorption and first passage."""

from typing import NamedTuple

import numpy as np

from mdpdsl.analysis.chain_absorption import spread, visits
from mdpdsl.model.arithmetic import Array, Indices, Mask
from mdpdsl.model.bounded import Bounded
from mdpdsl.model.holding import holding_times
from mdpdsl.model.policy import Policy
from mdpdsl.model.transitions import Rows, offsets, owners
from mdpdsl.runtime import progress
from mdpdsl.solvers.numerics import graphs
from mdpdsl.solvers.numerics.absorbing import Matrix
from mdpdsl.solvers.numerics.long_run import LongRun

MAX_ABSORPTION_COLUMNS = 200


class Classes(NamedTuple):
    """Sets of states that can all reach each other. The closed ones, never left, come first."""

    of_state: Indices
    """-1 for a state that is left out."""
    is_closed: Mask
    period: Indices
    """0 for a single state that is never seen again, and wherever steps take their own time."""


Numbers = dict[str, Bounded]


class Subject(NamedTuple):
    """The chain that a policy makes on these states, from this distribution over them."""

    policy: Policy
    states: Indices
    start: Array

    @property
    def holding(self) -> Bounded | None:
        times = holding_times(self.policy)
        return times and times.at(self.states)


def long_run_numbers(run: LongRun, subject: Subject) -> tuple[Classes, Numbers]:
    (classes, order), (policy, states, start) = _classes(run), subject
    numbers = {
        "stationary": _only(run.is_recurrent, run.shares),
        "absorption_time": _only(~run.is_recurrent, run.absorption_time()),
        "long_run": _only(run.is_recurrent, run.shares_from(start)),
    }
    if len(order) <= MAX_ABSORPTION_COLUMNS:
        columns = []
        for done, closed in enumerate(order):
            progress.report("absorption probabilities", done / len(order))
            is_it = np.where(np.arange(len(order)) == closed, run.one, 0 * run.one)
            columns.append(run.eventually(*Bounded.exactly(is_it)))
        chances, bounds = (np.stack(part, axis=1) for part in zip(*columns, strict=True))
        numbers["absorption"] = Bounded(np.clip(chances, 0 * run.one, run.one), bounds)
    numbers |= visits(run, start) | spread(run, policy, states, numbers["absorption_time"])
    return classes, numbers


def _only(states: Mask, numbers: Bounded) -> Bounded:
    """The classes are sure by now, so a cut tail leaves no doubt that the others are 0."""
    return Bounded(numbers.values, np.where(states, numbers.bounds, 0))


def first_passage(is_target: Mask, run: LongRun, _: Subject) -> tuple[None, Numbers]:
    """Where the targets stay put, first passage is absorption. The graph tells if it is sure."""
    may_miss = graphs.can_reach(run.rows, run.is_recurrent & ~is_target)
    chance = run.eventually(
        *Bounded.exactly(np.where(is_target[run.references], run.one, 0 * run.one))
    )
    time = run.absorption_time()
    return None, {
        "passage_time": Bounded(
            np.where(may_miss, np.inf, time.values), np.where(may_miss, 0, time.bounds)
        ),
        "passage_probability": Bounded(
            np.where(may_miss, np.clip(chance.values, 0 * run.one, run.one), run.one),
            np.where(may_miss, chance.bounds, 0),
        ),
    }


def one_step_more(matrix: Matrix, time: Bounded, first: Bounded) -> Bounded:
    """The `first` step's own time comes before the mean of the others."""
    is_endless = np.asarray(time.values == np.inf, bool)
    may_miss = matrix.rows.leads_to(is_endless)
    with np.errstate(all="ignore"):
        later = matrix.times(Bounded(np.where(is_endless, 0, time.values), time.bounds))
        return later.plus(first).known().replaced(may_miss, np.inf)


def _classes(run: LongRun) -> tuple[Classes, Indices]:
    """The classes, closed ones first, and the place of each closed class among `run.references`."""
    first = np.unique(run.component, return_index=True)[1]
    order = np.lexsort((first, ~run.is_closed))
    period = np.zeros(len(order), int) if run.is_timed else periods(run)
    classes = Classes(np.argsort(order)[run.component], run.is_closed[order], period[order])
    return classes, np.argsort(first[run.is_closed])


def _depths_and_periods(run: LongRun) -> tuple[Indices, Indices]:
    """A class's period divides the amount by which any edge departs from breadth-first depths.

    Only an edge into a state is a step: the others are within the layers.
    """
    component, rows, states = run.node_component, run.graph, len(run.rows)
    first, source = np.unique(run.component, return_index=True)[1], owners(rows.indptr)
    inner = component[source] == component[rows.indices]
    within = Rows(offsets(inner)[rows.indptr], rows.indices[inner], graphs.NO_WEIGHTS)
    depth, period = graphs.search(within, first, counted=states)[0], np.zeros(len(rows), np.int32)
    source, target = source[inner], within.indices
    np.gcd.at(period, component[source], depth[source] + (target < states) - depth[target])
    return depth[:states], period[component[first]]


def periods(run: LongRun) -> Indices:
    return _depths_and_periods(run)[1]


def phases(run: LongRun) -> Indices:
    """A number that states share if they are in one class, and at one point of its period."""
    depth, period = _depths_and_periods(run)
    phase = depth % np.maximum(period, 1)[run.component]
    return np.asarray(run.component.astype(np.int64) * len(depth) + phase)
