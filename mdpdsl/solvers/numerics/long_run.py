"""Where a Markov chain spends its time in the long run."""

from __future__ import annotations

from contextlib import suppress
from functools import cached_property

import numpy as np

from mdpdsl.model.arithmetic import (
    EPSILON,
    TINY_ERROR,
    UNDERFLOW,
    Array,
    Doubles,
    Mask,
    may_be_rounded_up,
)
from mdpdsl.model.bounded import Bounded
from mdpdsl.model.factored import Factored, as_graph
from mdpdsl.model.transitions import Transitions, distinct, offsets, reduce_segments
from mdpdsl.solvers.numerics import absorbing, graphs, tuning
from mdpdsl.solvers.numerics.absorbing import ByElimination, ByResidual, Matrix
from mdpdsl.solvers.numerics.bellman import expect
from mdpdsl.solvers.numerics.linear import (
    Singular,
    is_exact,
    is_small,
    linear_system,
    only_rows,
    transposed,
)
from mdpdsl.solvers.numerics.problem import argmax_in_segments


class LongRun:
    """Each closed class gets a reference state, and the chain is stopped where it enters one.

    A class's mean of anything is its total over one cycle, from the reference state back to it,
    divided by the cycle's length. `error` and `cut_mass` are as in `Matrix`. `like` is an
    earlier run with nearly the same rows. With `tight_bounds` it spends more time on them.
    Shares and times count each visit to a state by its `holding` time, which by default is 1.
    """

    system: ByElimination | ByResidual

    def __init__(
        self, rows: Transitions, error: float = 0, like: LongRun | None = None,
        tight_bounds: bool = False, cut_mass: float = 0, holding: Bounded | None = None,
    ) -> None:  # fmt: skip
        self.cut_mass = cut_mass
        self.rows, self.error, self.is_exact = rows, error, is_exact(rows)
        self.one = rows.listed.probability[0] ** 0 if self.is_exact else np.float64(1)
        self.holding = holding or Bounded.exactly(np.full(len(rows), self.one))
        self.is_timed = holding is not None
        self.graph, self.tight_bounds = as_graph(rows, np.ones(len(rows), bool)), tight_bounds
        self.node_component = graphs.strong_components(self.graph)
        # A node within the layers may be a component that holds no state.
        with_states, self.component = distinct(self.node_component[: len(rows)], len(self.graph))
        self.is_closed = graphs.closed_components(self.graph, self.node_component)[with_states]
        self.is_recurrent = self.is_closed[self.component]
        members = np.flatnonzero(self.is_recurrent)
        self.members = members[np.argsort(self.component[members], kind="stable")]
        self.sizes = np.bincount(self.component)[self.is_closed]
        self.system = self._system(like)

    def _system(self, like: LongRun | None) -> ByElimination | ByResidual:
        """Choose the reference states, and how the chain that stops at them is solved.

        Elimination is the more accurate, and a general solver often the faster.
        """
        if self.is_exact:
            self._choose_references(np.zeros(len(self.rows)))
            return ByResidual(self.stopped)
        count = len(self.rows)
        if like:
            self._choose_references(np.bincount(like.references, minlength=count))
        else:
            self._choose_references(self._arrivals(tuning.LAZY_STEPS))
        earlier = like.system if like and isinstance(like.system, ByResidual) else None
        if self.tight_bounds or not (earlier or is_small(count, self.rows.work)):
            eliminated = self._eliminated(at_any_cost=self.tight_bounds)
            if eliminated:
                return eliminated
        general, longest = self._general(earlier)
        if not (longest < tuning.SLOW or self.tight_bounds):
            self.tight_bounds = True
            if eliminated := self._eliminated(at_any_cost=True):
                return eliminated
            general, longest = self._general(earlier)
        if longest == np.inf:
            raise Singular(reason="the chain mixes too slowly")
        return general

    def _arrivals(self, steps: int) -> Doubles:
        share = np.ones(len(self.rows))
        for _ in range(steps):
            share += self.rows.spread(share, len(share))
        return share

    def _choose_references(self, preference: Array) -> None:
        preferred = argmax_in_segments(preference[self.members], offsets(self.sizes))
        self.references = self.members[preferred]
        self.is_not_reference = np.bincount(self.references, minlength=len(self.rows)) == 0
        stopped = only_rows(self.rows, self.is_not_reference)
        self.stopped = Matrix(stopped, self.error, self.cut_mass)
        # Listed, so that no first step underflows. Classes share no state, so the list is short.
        take = self.rows.list_rows if isinstance(self.rows, Factored) else self.rows.take
        self.leaving = Matrix(take(self.references), self.error, self.cut_mass)

    def _eliminated(self, at_any_cost: bool) -> ByElimination | None:
        """Totals over a long cycle cancel, so a reference state that is rare is replaced."""

        def attempt() -> ByElimination | None:
            cheap = absorbing.by_cheap_elimination(self.stopped)
            return cheap or (absorbing.by_elimination(self.stopped) if at_any_cost else None)

        system = None if self.rows.is_factored else attempt()
        if system and len(self.members) > len(self.references):
            powers = system.magnitudes(self._first_step(), transpose=True)
            if powers.max() > np.log2(tuning.RARE):
                self._choose_references(powers)
                return attempt()
        return system

    def _general(self, earlier: ByResidual | None) -> tuple[ByResidual, float]:
        """A general linear solver, and the longest time to a reference state."""
        for is_first in (True, False):
            system, longest = ByResidual(self.stopped, earlier, self.tight_bounds), np.inf
            with suppress(Singular):
                time = system.time
                longest = time.max() if time.min() > 0.5 else np.inf
                lengths = expect(self.leaving.rows, time)
                if longest < np.inf and np.all(lengths < tuning.RARE * self.sizes):
                    break
            if is_first:
                self._choose_references(self._rough_shares())
        return system, float(longest)

    def _rough_shares(self) -> Doubles:
        """The visits over about a million steps, or else the arrivals after a few hundred."""
        if not self.rows.is_factored:
            with suppress(Singular):
                nearly = linear_system(transposed(self.rows), 1 - 1e-6)
                return nearly.solve(np.ones(len(self.rows)))
        return self._arrivals(tuning.MORE_LAZY_STEPS)

    def _first_step(self) -> Array:
        return self.leaving.rows.spread(np.full(len(self.references), self.one), len(self.rows))

    def _on(self, states: Array, values: Array) -> Array:
        """These values in these states, and 0 elsewhere."""
        spread = np.full(len(self.rows), 0 * self.one if values.dtype == object else 0.0)
        spread[states] = values
        return spread

    def _totals(self, given: Array, errors: Doubles | None, states: Array) -> Bounded:
        """From each state, the total of what is given in these states. No errors, no bounds."""
        given = self._on(states, given[states])
        if errors is None:
            return Bounded.exactly(self.system.solve(given))
        return self.system.bounded(Bounded(given, self._on(states, errors[states])))

    def eventually(self, by_class: Array, errors: Doubles | None = None) -> Bounded:
        """From each state, the mean of a number that goes with the class where the chain ends."""
        own = Bounded(by_class, np.zeros(len(by_class)) if errors is None else errors)
        if len(by_class) == 1:
            return own.at(np.zeros(len(self.rows), int))
        values, bounds = (self._on(self.members, np.repeat(part, self.sizes)) for part in own)
        if len(self.members) == len(self.rows):
            return Bounded(values, bounds)
        means = self._totals(values, None if errors is None else bounds, self.references)
        means.values[self.members] = values[self.members]
        means.bounds[self.members] = bounds[self.members]
        return means

    @property
    def _may_recur(self) -> Mask:
        """Beyond a cut tail, the one closed class may lead to the states that seem transient."""
        return np.asarray(self.is_recurrent | (self.cut_mass > 0 and len(self.references) == 1))

    def _per_cycle(self, values: Array, errors: Doubles | None) -> Bounded:
        totals = self._totals(values, errors, self.is_not_reference & self._may_recur)
        if errors is None or self.is_exact:
            later = expect(self.leaving.rows, totals.values)
            return Bounded.exactly(values[self.references] + later)
        later, bounds = self.leaving.times(totals)
        total = values[self.references] + later
        return Bounded(total, bounds + errors[self.references] + EPSILON * abs(total))

    @property
    def is_entrywise(self) -> bool:
        """Whether small entries of a solution are as accurate as large ones."""
        return self.tight_bounds or isinstance(self.system, ByElimination)

    @cached_property
    def _cycle_length(self) -> Array:
        """The system's `time` counts the states on the way to a reference state, with both ends."""
        return expect(self.leaving.rows, self.system.time)

    @cached_property
    def _bounded_cycle_length(self) -> Bounded:
        return self._per_cycle(*self.holding)

    def mean(self, values: Array, errors: Doubles | None = None) -> Bounded:
        """From each state, the long-run mean per step; with `errors`, bounded and per unit time."""
        totals = self._per_cycle(values, errors)
        if errors is None:
            return self.eventually(totals.values / self._cycle_length)
        return self.eventually(*totals.over(self._bounded_cycle_length))

    def relative_values(self, excess: Array, errors: Doubles | None = None) -> Bounded:
        """The total of the reward's `excess` over the gain, until a reference state is reached."""
        return self._totals(excess, errors, self.is_not_reference)

    def gain_and_bias(self, reward: Array, centred: bool = True) -> tuple[Array, Array]:
        """The bias has stationary mean 0 if `centred`, or else is 0 at the reference states.

        Where it overflows, it is infinite or NaN.
        """
        gain = self.mean(reward).values
        bias = self.relative_values(reward - gain).values
        if not (self.is_exact or np.isfinite(bias).all()):
            return gain, bias
        if not self.is_exact:
            # A cycle should total 0. What it does total shows the rounding in the gain.
            total = (reward - gain)[self.references] + expect(self.leaving.rows, bias)
            excess = self.eventually(total / self._cycle_length).values
            gain, time = gain + excess, self.system.time
            is_uniform = len(self.references) == 1 and time.max() < np.inf
            bias -= excess * (time - 1) if is_uniform else self.relative_values(excess).values
        return gain, bias - self.mean(bias).values if centred else bias

    def absorption_time(self) -> Bounded:
        if self.is_recurrent.all():
            return Bounded.exactly(np.full(len(self.rows), 0 * self.one))
        return self.until_absorbed(self.holding)

    def until_absorbed(self, each_visit: Bounded) -> Bounded:
        return self._totals(*each_visit, ~self.is_recurrent)

    def visits(self, start: Array) -> Bounded:
        if self.is_exact:
            return self.system.bounded(Bounded.exactly(start), transpose=True)
        is_tiny = may_be_rounded_up(start)
        bounds = (self.error + 4 * EPSILON) * start + TINY_ERROR * is_tiny + self.cut_mass
        return self.system.bounded(Bounded(start, bounds), transpose=True)

    @cached_property
    def shares(self) -> Bounded:
        """Each state's share of the time in its own class, or 0 if it is transient."""
        members, sizes = self.members, self.sizes
        if self._may_recur.all() and len(self.references) == 1:
            members, sizes = np.arange(len(self.rows)), np.array([len(self.rows)])
        shares = Bounded.exactly(np.full(len(members), self.one))
        if len(members) > len(self.references):
            visits = self.visits(self._first_step())
            visits.values[self.references], visits.bounds[self.references] = self.one, 0
            visits = (visits if self.is_exact else Bounded(*np.abs(visits))).at(members)
            visits = visits.times(self.holding.at(members)) if self.is_timed else visits
            totals, bounds = (reduce_segments(np.add, a, offsets(sizes)) for a in visits)
            if not self.is_exact:
                bounds += EPSILON * sizes * totals
            owner = np.repeat(np.arange(len(sizes)), sizes)
            shares = visits.over(Bounded(totals, bounds).at(owner))
        return Bounded(*(self._on(members, part) for part in shares)).known()

    def shares_from(self, start: Array) -> Bounded:
        """The share of all time that is spent in each state."""
        if len(self.references) == 1:
            return self.shares
        ends = self.visits(start).at(self.references)
        chance, doubt = (self._on(self.members, np.repeat(a, self.sizes)) for a in ends)
        shares, bounds = self.shares
        if self.is_exact:
            return Bounded.exactly(chance * shares)
        most = abs(chance) + doubt
        bounds = most * (bounds + EPSILON * shares) + doubt * shares
        return Bounded(abs(chance) * shares, bounds + UNDERFLOW * (most > 0)).known()
