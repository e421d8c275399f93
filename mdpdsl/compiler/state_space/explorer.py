"""For `states reachable`: where one action leads, while the states are still unknown."""

from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np

from mdpdsl.compiler.evaluation.columns import SAFE
from mdpdsl.compiler.evaluation.graph import Node
from mdpdsl.compiler.evaluation.layers import reduce_steps
from mdpdsl.compiler.evaluation.loops import TooManyRows
from mdpdsl.compiler.state_space.actions import CompiledAction
from mdpdsl.compiler.state_space.choices import FEW_ENTRIES, FEW_OUTCOMES, FEW_STATES, in_blocks
from mdpdsl.compiler.state_space.factoring.action import BRANCH_COST, FactoredAction, Fails
from mdpdsl.compiler.state_space.factoring.elimination import NoFactors
from mdpdsl.compiler.state_space.factoring.estimate import estimate
from mdpdsl.compiler.state_space.lookup import Lookup, TooManyOutcomes, lookups
from mdpdsl.compiler.state_space.reachable import LABEL, Successors
from mdpdsl.compiler.state_space.space import Collector
from mdpdsl.model.arithmetic import Arithmetic, Array
from mdpdsl.model.transitions import owners
from mdpdsl.runtime import limits
from mdpdsl.runtime.errors import MdpError

WORTH_LOOKING_UP = 5000
"""A search that has expanded so many states goes on by look-up."""


class Explorer:
    """By look-up or by layers where those are faster, and else by the body, which names faults."""

    def __init__(self, action: CompiledAction, allowed: Node, keep_outcomes: bool) -> None:
        self.action, self.space, self.allowed = action, action.space, allowed
        names, size = action.space.names, action.space.size
        is_float = names.arithmetic is Arithmetic.FLOAT
        self.has_factors = is_float and size <= limits.STATES
        is_plain = not (keep_outcomes or action.tails.tails or names.program.reads_time)
        self.may_look_up = is_float and is_plain and size < SAFE and not names.program.has_durations
        self.lookups: list[Lookup] = []
        self.expanded = 0
        self.branches_of_a_state = float(FEW_STATES)
        """As last seen in the body."""

    def successors(self, keys: Array, positions: Sequence[Array], traced: bool) -> Successors:
        """Of states that are not terminal. Only if `traced` must each have its source."""
        self.expanded += len(keys)
        found = self._by_lookup(keys, positions) or (not traced and self._by_layers(keys))
        return found or self._by_body(keys, traced)

    def _by_lookup(self, keys: Array, positions: Sequence[Array]) -> Successors | None:
        if not (self.may_look_up and self.expanded > WORTH_LOOKING_UP and len(keys)):
            return None
        self.lookups = self.lookups or lookups(self.action)
        try:
            found = [each.successors(keys, positions) for each in self.lookups]
        except (TooManyOutcomes, TooManyRows):
            self.may_look_up, self.lookups = False, []
            return None
        except MdpError:
            return None
        source, target = map(np.concatenate, zip(*found, strict=True))
        goes_on = target < self.space.size
        source, target = source[goes_on], target[goes_on]
        is_allowed = self.space.holds(self.allowed, target).all()
        return Successors(target, source, len(keys) + len(target)) if is_allowed else None

    @cached_property
    def _factored(self) -> FactoredAction:
        """It numbers each state by its key."""
        return FactoredAction(self.action, partial(np.minimum, self.space.size))

    def _by_layers(self, keys: Array) -> Successors | None:
        if not (self.has_factors and len(keys) * self.branches_of_a_state > FEW_ENTRIES / 8):
            return None
        try:
            size = estimate(self.action, keys)
            is_long = size.choices and size.outcomes >= FEW_OUTCOMES
            if not (is_long and self._factored.is_worth_it(size)):
                return None
            found = self._factored.targets(keys, size)
        except (NoFactors, Fails, MdpError):
            self.has_factors = False
            return None
        found = found[found < self.space.size]
        work = size.choices + self._factored.plan.transitions.cost / BRANCH_COST
        return Successors(found[self.space.holds(self.allowed, found)], np.arange(0), int(work))

    def _by_body(self, keys: Array, traced: bool) -> Successors:
        sources, targets, work = [np.arange(0)], [keys[:0]], 0
        found, end = Collector(self.space, self.allowed), self.space.size
        for block, choices in in_blocks(self.action, keys, np.arange(len(keys)), found):
            steps, target = choices.steps, found.keys
            branches = sum(each.branches.work for each in steps.layers)
            self.branches_of_a_state = branches / len(block)
            work += len(steps.entry) + LABEL * len(choices.labels) + branches
            if traced:
                dynamics = reduce_steps(steps, [], self.space.names.arithmetic, False)
                rows = dynamics.transitions.listed.take(dynamics.row_of)
                target = target[rows.indices]
                sources.append(block[choices.state][owners(rows.indptr)][target < end])
            targets.append(target[target < end])
        return Successors(np.concatenate(targets), np.concatenate(sources), work)
