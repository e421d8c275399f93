"""Compile an action's choices in the form that suits it: rows that are listed, or factored."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace

import numpy as np

from mdpdsl.compiler.evaluation.layers import Dynamics, join, reduce_steps
from mdpdsl.compiler.evaluation.loops import TooManyRows
from mdpdsl.compiler.state_space.actions import Choices, CompiledAction, Part
from mdpdsl.compiler.state_space.factoring.action import FactoredAction, Fails
from mdpdsl.compiler.state_space.factoring.elimination import NoFactors
from mdpdsl.compiler.state_space.factoring.estimate import Estimate, estimate
from mdpdsl.compiler.state_space.lookup import Lookup, TooManyOutcomes
from mdpdsl.compiler.state_space.refill import refilled
from mdpdsl.compiler.state_space.space import BLOCK, Find
from mdpdsl.compiler.state_space.stages import Stages
from mdpdsl.model.arithmetic import Arithmetic, Array, Indices
from mdpdsl.model.factored import Factored
from mdpdsl.model.process import Payoff
from mdpdsl.model.source import Settings
from mdpdsl.runtime import limits, progress
from mdpdsl.runtime.errors import MdpError, raise_together
from mdpdsl.runtime.options import Option

CHOICES_IN_A_BLOCK = 1_000_000
FEW_STATES = 1000
"""A smaller model is compiled with no estimate of its size."""
MOST_TOGETHER = 2_000_000
"""The choices and outcomes of several steps or points. A first step may not foretell them."""
FEW_OUTCOMES = 8
"""Shorter rows are listed, as the solvers can then sweep in place."""
FEW_ENTRIES, MANY_ENTRIES = 1_500_000, 30_000_000
"""Between these sizes of a list, the form with the faster sweep is chosen."""
Sizes = tuple[int, int]
"""So many choices, and so many transitions."""


@dataclass
class ChoiceCompiler:
    """Compiles the actions of the `live` states, and keeps count of the model's size."""

    keys: Array
    live: Indices
    payoffs: Sequence[str]
    settings: Settings
    find: Find
    lookups: Mapping[CompiledAction, Sequence[Lookup]]
    choices: int = 0
    transitions: int = 0

    @property
    def is_float(self) -> bool:
        return self.settings.arithmetic is Arithmetic.FLOAT

    @property
    def max_transitions(self) -> int:
        return limits.TRANSITIONS if self.is_float else limits.EXACT_TRANSITIONS

    def parts(self, actions: Sequence[CompiledAction]) -> list[Part]:
        """The faults of all the actions are reported together."""
        parts: list[Part] = []
        errors: list[MdpError] = []
        ready = {action: self._refilled(action) for action in actions}
        sizes = self._estimates([action for action in actions if not ready[action]])
        for action in actions:
            try:
                size = sizes.get(action)
                quick = ready[action] or self._looked_up(action)
                quick = quick or (size and self._factored(action, size)) or []
                parts += quick or self._listed(action, size)
            except MdpError as error:
                errors.append(error)
        raise_together(errors)
        return parts

    def _estimates(self, actions: Sequence[CompiledAction]) -> dict[CompiledAction, Estimate]:
        """What is sure to be too large is refused before any of it is compiled."""
        sizes, choices, least, together = {}, 0.0, 0.0, 0.0
        for action in actions:
            if size := self._estimate(action):
                sizes[action] = size
                choices, least = choices + size.choices, least + size.least_choices
                together += size.choices + size.rows * min(size.outcomes, len(self.keys))
            if action.space.is_stacked:
                _require_few_together(self.choices + self.transitions + together)
            if least > limits.CHOICES:
                raise _too_large(choices, "choices", limits.CHOICES, action)
        return sizes

    def _looked_up(self, action: CompiledAction) -> list[Part]:
        """None where the search did not look it up, or a state leads where the search stopped."""
        if not (lookups := self.lookups[action]):
            return []
        parts = []
        try:
            for first in range(0, len(self.live), BLOCK):
                block = self.live[first : first + BLOCK].astype(np.int32)
                keys = self.keys[block]
                positions = action.space.positions(keys)
                found = (each.part(keys, positions, self.find) for each in lookups)
                parts += [part._replace(state=block[part.state]) for part in found if part]
        except (MdpError, TooManyOutcomes):
            return []
        if any(part.dynamics.transitions.listed.indices.min() < 0 for part in parts):
            return []
        for part in parts:
            self._count(action, part.dynamics)
        return parts

    def _refilled(self, action: CompiledAction) -> list[Part]:
        program = action.space.names.program
        needs_outcomes = self.settings.keep_outcomes or program.is_timed or program.hidden
        if needs_outcomes or not (self.is_float and action.space.is_stacked):
            return []
        if not (part := refilled(action, self.keys, self.live, self.payoffs, self.find)):
            return []
        self._count(action, part.dynamics)
        _require_few_together(self.choices + self.transitions)
        return [part]

    def _estimate(self, action: CompiledAction) -> Estimate | None:
        may_be_large = len(self.live) >= FEW_STATES or action.space.is_stacked
        if may_be_large and not action.space.names.program.hidden:
            # A fault is left for the full run, which finds the first one.
            with suppress(MdpError, NoFactors):
                return estimate(action, self.keys[self.live])
        return None

    def _factored(self, action: CompiledAction, size: Estimate) -> list[Part] | None:
        # With time, each choice gets a row of its own in the end.
        is_timed = action.space.names.program.is_timed
        if is_timed or not (self.is_float and _may_repay_factoring(size, len(self.keys))):
            return None
        factored, keep_outcomes = FactoredAction(action, self.find), self.settings.keep_outcomes
        try:
            part = factored.part(self.keys[self.live], size, self.payoffs, keep_outcomes)
        except Fails as fault:
            # The body, run for that state alone, names the fault and the draws that lead to it.
            action.choices(self.keys[self.live[[fault.state]]], self.find)
            return None
        except (NoFactors, MdpError):
            return None
        dynamics = part.dynamics
        if not dynamics.payoffs:
            dynamics = replace(dynamics, payoffs=self._payoffs(action))
        assert isinstance(dynamics.transitions, Factored)
        entries = dynamics.transitions.mean_length * len(dynamics.transitions)
        if entries < min(MANY_ENTRIES, max(FEW_ENTRIES / 2, factored.plan.transitions.cost / 16)):
            dynamics = replace(dynamics, transitions=dynamics.transitions.listed)
        self._count(action, dynamics)
        return [part._replace(state=self.live.astype(np.int32)[part.state], dynamics=dynamics)]

    def _payoffs(self, action: CompiledAction) -> Mapping[str, Payoff]:
        """Run the body for every choice, but without the next states."""
        action, parts = copy(action), []
        action.stages = Stages(action.body, action.space, action.declared.span, moves=False)
        for block, choices in in_blocks(action, self.keys, self.live, self.find):
            progress.report("adding up the expected payoffs", block[-1] / len(self.keys))
            parts.append(reduce_steps(choices.steps, self.payoffs, Arithmetic.FLOAT, False))
        return join(parts, slice(None)).payoffs

    def _listed(self, action: CompiledAction, size: Estimate | None) -> Iterator[Part]:
        if size and size.rows * min(size.outcomes, len(self.keys)) > self.max_transitions:
            self._refuse_if_too_large(action, size)
        before = self.choices, self.transitions
        arithmetic, keep_outcomes = self.settings.arithmetic, self.settings.keep_outcomes
        for block, choices in in_blocks(action, self.keys, self.live, self.find):
            dynamics = reduce_steps(choices.steps, self.payoffs, arithmetic, keep_outcomes)
            share = (np.searchsorted(self.live, block[-1]) + 1) / len(self.live)
            progress.report(f"compiling {action.declared.name.text}", share)
            self._count(action, dynamics, share, before)
            state = block[choices.state].astype(np.int32)
            yield Part(state, choices.label, choices.labels, dynamics)

    def _refuse_if_too_large(self, action: CompiledAction, size: Estimate) -> None:
        """Paths meet, and neighbours share rows. So some runs of states are compiled, to see."""
        states = entries = rows = work = 0
        for turn, place in enumerate(np.random.default_rng(0).random(12)):
            first = int(place * len(self.live))
            block = self.live[first : first + 2**turn]
            states += len(block)
            if choices := action.choices(self.keys[block], self.find):
                found = reduce_steps(choices.steps, [], self.settings.arithmetic, False).transitions
                entries, rows = entries + found.work, rows + len(found)
                work += found.work + sum(layer.branches.work for layer in choices.steps.layers)
            if work > self.max_transitions / 100:
                break
        scale = min(len(self.live) / states, size.rows / (rows or 1))
        expected = self.transitions + entries * scale
        if expected > 1.2 * self.max_transitions:
            raise _too_large(expected, "transitions", self.max_transitions, action)

    def _count(
        self, action: CompiledAction, dynamics: Dynamics, share: float = 1, before: Sizes = (0, 0)
    ) -> None:
        """Refuse a model that is too large, or that a share of an action shows will be by far."""
        self.choices += len(dynamics.row_of)
        self.transitions += 0 if dynamics.transitions.is_factored else dynamics.transitions.work
        most = self.max_transitions
        sizes = (("choices", limits.CHOICES, self.choices), ("transitions", most, self.transitions))
        for (what, limit, count), earlier in zip(sizes, before, strict=True):
            expected = earlier + (count - earlier) / share
            if count > limit or expected > 2 * limit:
                raise _too_large(expected, what, limit, action)


def _require_few_together(size: float) -> None:
    if size > MOST_TOGETHER:
        raise MdpError("these steps or points are too large to compile together")


def _may_repay_factoring(size: Estimate, states: int) -> bool:
    # Listed rows are shared only within a block.
    rows = min(size.choices, size.rows * (1 + size.choices // CHOICES_IN_A_BLOCK))
    # A list that is hardly longer than the choices themselves leaves little to save.
    enough = min(MANY_ENTRIES, max(FEW_ENTRIES, 4 * size.choices))
    return size.outcomes >= FEW_OUTCOMES and rows * min(size.outcomes, states) > enough


def _too_large(expected: float, what: str, limit: int, action: CompiledAction) -> MdpError:
    return MdpError(
        f"the model would have about {float(f'{expected:.3g}'):,.0f} {what}, "
        f"and the limit is {limit:,}",
        action.declared.span,
        hint="use smaller ranges or coarser units"
        + (f", or leave out {Option.EXACT}" if limit == limits.EXACT_TRANSITIONS else ""),
    )


def in_blocks(
    action: CompiledAction, keys: Array, live: Indices, find: Find
) -> Iterator[tuple[Array, Choices]]:
    """The choices of the live states, in blocks that shrink until their tables fit.

    Small blocks stay in the processor's cache, but only within a block can choices share a row.
    """
    done, size, most = 0, min(BLOCK // 8, len(live)), BLOCK
    while done < len(live):
        block = live[done : done + size]
        try:
            choices = action.choices(keys[block], find)
        except TooManyRows:
            if size == 1:
                raise
            size = most = max(1, size // 4)
            continue
        done += len(block)
        if choices:
            yield block, choices
            if 2 * len(choices.steps.layers[0].branches) <= len(choices.state):
                size = min(most, max(size, CHOICES_IN_A_BLOCK * len(block) // len(choices.state)))
