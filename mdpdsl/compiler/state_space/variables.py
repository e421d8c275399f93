"""Compile a model of variables and actions, or of arms."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from copy import copy
from functools import cached_property

import numpy as np

from mdpdsl.compiler.evaluation import graph
from mdpdsl.compiler.evaluation.columns import Column, RowError
from mdpdsl.compiler.evaluation.graph import FALSE, TRUE, Node
from mdpdsl.compiler.evaluation.layers import DURATION, Dynamics, join, payoff_keys, reduce_steps
from mdpdsl.compiler.lowering.bodies import Body
from mdpdsl.compiler.lowering.parameters import Globals
from mdpdsl.compiler.lowering.policies import PolicyTerms
from mdpdsl.compiler.state_space.actions import CompiledAction, Part
from mdpdsl.compiler.state_space.choices import ChoiceCompiler
from mdpdsl.compiler.state_space.cuts import lacks_edges, with_unfound_states
from mdpdsl.compiler.state_space.explorer import Explorer
from mdpdsl.compiler.state_space.reachable import Search, Successors, step_by_step
from mdpdsl.compiler.state_space.space import Collector, Find, Space
from mdpdsl.compiler.state_space.stages import Stages
from mdpdsl.compiler.state_space.structure import Structure, uniform_over, without_choices
from mdpdsl.compiler.state_space.tails import Allowance, Tails
from mdpdsl.language import syntax
from mdpdsl.model.actions import Action, numbered
from mdpdsl.model.arithmetic import Arithmetic, Array, Doubles, Indices, Mask, zeros
from mdpdsl.model.criterion import Criterion
from mdpdsl.model.cut import END, Cut
from mdpdsl.model.distances import distances
from mdpdsl.model.factored import stacked
from mdpdsl.model.source import Settings
from mdpdsl.model.states import States
from mdpdsl.model.transitions import Rows, copied, offsets
from mdpdsl.runtime.errors import MdpError, ModelWarning, Span


class VariableCompiler:
    def __init__(self, names: Globals, settings: Settings, criterion: Criterion) -> None:
        self.names, self.program, self.settings = names, names.program, settings
        self.space = Space(names, settings.hidden_runs)
        self.criterion, steps = criterion, criterion.horizon if self.program.reads_time else 1
        self.allowance = Allowance.of(names, self.space.size * steps)
        self.generator = (
            np.random.default_rng(settings.hidden_seed) if self.program.hidden else None
        )
        self.allowed, scope = TRUE, self.space.scope()
        for where in self.program.all(syntax.StatesWhere):
            self.allowed = graph.select(self.allowed, scope.condition(where.condition), FALSE)
        self.has_end = any(isinstance(each, syntax.End) for each in self.program.statements)
        self.reached: list[Array] = []
        """Where the model reads `time`, the keys that `states reachable` finds at each step."""
        self.farthest: Indices = np.arange(0)
        """The keys at which the horizon stopped a search."""
        if line := self.program.one(syntax.StatesReachable):
            self.keys = self._search(line.span)
        else:
            first = self.program.one(syntax.StatesWhere)
            self.keys = self.space.where(self.allowed, first.span if first else self.space.span)
        self.find = self.space.finder(self.keys)

    def at_step(self, time: int) -> "VariableCompiler":
        """A compiler with the same states, whose lines are lowered anew."""
        return self._in(self.space.at_step(time))

    def over_steps(self, times: range) -> "VariableCompiler":
        """A compiler with a copy of the states for each of these times, which leads to itself."""
        later = self._in(self.space.over_steps(times))
        later.keys = copied(self.keys.astype(later.space.key_type), len(times), self.space.size)
        later.find = later.space.finder(later.keys)
        return later

    def _in(self, space: Space) -> "VariableCompiler":
        later = copy(self)
        later.names, later.space = space.names, space
        for lowered in ("actions", "explorers", "terminal"):
            vars(later).pop(lowered, None)
        return later

    @cached_property
    def actions(self) -> list[CompiledAction]:
        declared = self.program.all(syntax.Action)
        return [CompiledAction(a, self.space, self.allowance, self.generator) for a in declared]

    @cached_property
    def explorers(self) -> list[Explorer]:
        return [Explorer(each, self.allowed, self.settings.keep_outcomes) for each in self.actions]

    @cached_property
    def terminal(self) -> tuple[Node, Node]:
        """Whether a state is terminal, and its value if it is."""
        scope, is_terminal, terminal_value = self.space.scope(), FALSE, FALSE
        for condition, value, _ in reversed(self.program.all(syntax.TerminalWhen)):
            holds = scope.condition(condition)
            is_terminal = graph.select(holds, TRUE, is_terminal)
            if value or terminal_value is not FALSE:
                terminal_value = graph.select(holds, scope.reward(value), terminal_value)
        return is_terminal, terminal_value

    @property
    def count(self) -> int:
        """That of the states, with the end."""
        return len(self.keys) + self.has_end

    def states(self) -> States:
        return self.space.states(self.keys, [END] if self.has_end else [])

    def structure(self, is_over: bool = False) -> Structure:
        space, keys, time = self.space, self.keys, self.names.time
        met = np.searchsorted(keys, self.reached[time]) if self.reached else slice(None)
        is_live = np.zeros(len(keys), bool)
        is_live[met] = ~space.holds(self.terminal[0], keys[met])
        terminal_values = self._values(self.terminal[1], met)
        steps_known: Doubles | None = None
        if self.reached:
            steps_known = np.zeros(self.count)
            steps_known[met] = steps_known[len(keys) :] = np.inf
        if is_over or (time and not is_live.any()):
            ends = terminal_values + self._final_values(met) if is_over else terminal_values
            return without_choices(ends, self.names, self.settings)._replace(
                steps_known=steps_known
            )
        is_held = self._held(~is_live)
        live = np.flatnonzero(is_live & ~is_held)
        if not len(live):
            span = self.program.all(syntax.TerminalWhen)[0].span
            raise MdpError("every state is terminal, so there is nothing to decide", span)
        choices = self._all_choices(live)
        state, action_of, labels, dynamics = choices
        if (cut := self._cut()) and cut.mass:
            cut, dynamics = self._in_doubt(cut, choices)
        first_choice = offsets(np.bincount(state, minlength=self.count))
        final_values: Callable[[], Array] = self._final_values
        if is_held.any():
            held, finals = np.flatnonzero(is_held), self._final_values()
            terminal_values[held] = finals[held]
            finals[held] *= 0
            final_values, steps_known = finals.copy, _steps_to(held, first_choice, dynamics)
        return Structure(
            labels,
            first_choice,
            action_of,
            dynamics,
            terminal_values,
            final_values,
            self.policy_terms(),
            # A line that is idle at one step may serve another.
            [] if self.program.reads_time else list(self._idle_lines(keys[~is_live], labels)),
            steps_known,
            cut,
            any(action.tails.is_steep(DURATION) for action in self.actions),
        ).feasible(self.program.worst)

    def policy_terms(self) -> PolicyTerms:
        def labels(name: str, arguments: Sequence[Column], rows: int) -> tuple[Array, list[Action]]:
            action = next(each for each in self.actions if each.declared.name.text == name)
            return action.labelled(arguments, rows)

        space = self.space
        return PolicyTerms(space.scope, lambda states: space.columns(self.keys[states]), labels)

    def _cut(self) -> Cut | None:
        """What the draws of the actions and of the start have left out."""
        if not (self._start_cuts or any(action.tails.listed for action in self.actions)):
            return None
        domains = {}
        if self.program.one(syntax.StatesReachable):
            # A range may be far wider than the values that were found.
            for slot, found in zip(self.space.slots, self.space.positions(self.keys), strict=True):
                if isinstance(slot.domain, range):
                    domains[slot.name] = slot.domain[found.min() : found.max() + 1]
        cuts = [cut for action in self.actions for cut in action.tails.cuts(domains)]
        cut = Cut.joined([*cuts, *self._start_cuts])
        if cut and cut.mass and self.settings.arithmetic is not Arithmetic.FLOAT:
            raise MdpError(f"the tail of {cut.distribution} is too long for fractions", cut.span)
        return cut

    def _in_doubt(self, cut: Cut, choices: Part) -> tuple[Cut, Dynamics]:
        """Whether the cut may hide edges, and the errors for the states that it may hide."""
        states, dynamics = self.states(), choices.dynamics
        if self.settings.whole_tails and not self._start_cuts:
            cut = cut._replace(may_lack_edges=lacks_edges(cut, states, choices, self.actions))
        if self.program.one(syntax.StatesReachable):
            # With time, a discount does not limit the number of steps.
            criterion = Criterion("total") if self.program.is_timed else self.criterion
            dynamics = with_unfound_states(dynamics, cut, states, criterion)
        return cut, dynamics

    def _held(self, is_terminal: Mask) -> Mask:
        """The states that are met only when time is up, if their actions lead any further."""
        is_held = np.zeros(len(self.keys), bool)
        is_held[np.searchsorted(self.keys, self.farthest)] = True
        is_held &= ~is_terminal
        if is_held.any():
            with suppress(MdpError):
                self._all_choices(np.flatnonzero(is_held))
                is_held[:] = False
        return is_held

    def _idle_lines(self, ends: Array, labels: list[Action]) -> Iterator[ModelWarning]:
        source, unmatched = self.program.source, ends
        for line in self.program.all(syntax.TerminalWhen):
            holds = self.space.holds(self.space.scope().condition(line.condition), unmatched)
            if not holds.any():
                which = "no state" if len(unmatched) == len(ends) else "no further state"
                number = source.line_of(line.span)
                yield ModelWarning(f"line {number}: `terminal when` matches {which}")
            unmatched = unmatched[~holds]
        offered = {label.name for label in labels}
        for name, span in (action.declared.name for action in self.actions):
            if name not in offered:
                yield ModelWarning(f"line {source.line_of(span)}: no state has the action {name}")

    def _values(self, node: Node, states: Array | slice) -> Array:
        """A function of these states. It is 0 in the others."""
        values = zeros(self.count, self.names.arithmetic)
        if node is not FALSE and len(keys := self.keys[states]):
            values[: len(self.keys)][states] = self.space.numbers(node, keys)
        return values

    def _final_values(self, states: Array | slice = slice(None)) -> Array:
        final = self.program.one(syntax.FinalValue)
        value = self.space.scope().reward(final.value if final else None)
        return self._values(graph.select(self.terminal[0], FALSE, value), states)

    # States

    def _search(self, span: Span) -> Array:
        """The keys that the start can lead to."""
        start, horizon = self._start_keys(), self.criterion.horizon
        if self.program.reads_time:
            self.reached, keys = step_by_step(start, self._next_keys, horizon, span)
            return keys
        search = Search(start, self._successors, self.space, len(self.actions))
        if not horizon:
            return search.keys(span)
        keys, self.farthest = search.within(horizon, span)
        return keys

    def _next_keys(self, time: int, keys: Indices) -> Successors:
        step = self.at_step(time)
        with step.names.telling_the_time():
            return step._successors(keys, False)

    def _successors(self, keys: Array, traced: bool) -> Successors:
        live = np.flatnonzero(~self.space.holds(self.terminal[0], keys))
        positions = self.space.positions(keys := keys[live])
        found = (each.successors(keys, positions, traced) for each in self.explorers)
        targets, sources, work = zip(*found, strict=True)
        source = live[np.concatenate(sources)] if traced else live[:0]
        return Successors(np.concatenate(targets), source, sum(work))

    # The start

    @cached_property
    def _start_body(self) -> tuple[Stages, Tails] | None:
        if not (line := self.program.one(syntax.StartValues)):
            return None
        body = Body(self.names, self.names.scope(), self.space.variables, None)
        body.start_with(line.assignments)
        tails = Tails(body, [], self.names, Allowance.of(self.names, 1))
        return Stages(body, self.space, line.span, "starting"), tails

    @cached_property
    def _start_cuts(self) -> list[Cut]:
        if not (self._start_body and self._start_body[1].tails):
            return []
        self.start()  # This lists its draws.
        return self._start_body[1].cuts({})

    def _start_row(self, stages: Stages, find: Find) -> Rows:
        # A batch has a row for each point, which is its first variable.
        points, (_, _, *inputs) = self.names.points, self.space.slots[0]
        known = dict.fromkeys(inputs, Column(np.arange(points))) if points else {}
        try:
            steps = stages.run(known, points or 1, find)
        except RowError as failure:
            failure.error.context = failure.error.context.removeprefix(", ")
            raise failure.error from None
        return reduce_steps(steps, [], self.names.arithmetic, False).transitions.listed

    def _start_keys(self) -> Array:
        if self._start_body:
            found = Collector(self.space, self.allowed)
            self._start_row(self._start_body[0], found)
            return found.keys
        when = self.program.all(syntax.StartWhen)[0]
        matches = graph.select(self.allowed, self.space.scope().condition(when.condition), FALSE)
        return self.space.where(matches, when.span)

    def start(self) -> Array | None:
        if self._start_body:
            row = self._start_row(self._start_body[0], self.find)
            start = zeros(self.count, self.names.arithmetic)
            start[row.indices] = row.probability / len(row)
            return start
        if when := self.program.one(syntax.StartWhen):
            matches = self.space.holds(self.space.scope().condition(when.condition), self.keys)
            if not matches.any():
                raise MdpError("no state meets this condition", when.span)
            return uniform_over(np.pad(matches, (0, int(self.has_end))), self.names.arithmetic)
        return None

    # Choices

    def _all_choices(self, live: Indices) -> Part:
        """Those of all the actions, in the order of their states."""
        lookups = {each.action: each.lookups for each in self.explorers}
        payoffs = payoff_keys(self.program)
        compiler = ChoiceCompiler(self.keys, live, payoffs, self.settings, self.find, lookups)
        parts = compiler.parts(self.actions)
        state = np.concatenate([np.zeros(0, np.int32), *(part.state for part in parts)])
        self._require_actions(live[np.bincount(state, minlength=len(self.keys))[live] == 0])
        labels: dict[Action, int] = {}
        label = np.concatenate([numbered(part.labels, labels)[part.label] for part in parts])
        order = np.argsort(state, kind="stable") if np.any(state[1:] < state[:-1]) else slice(None)
        dynamics = join([part.dynamics for part in parts], order)
        return Part(state[order], label[order], list(labels), dynamics)

    def _require_actions(self, stuck: Indices) -> None:
        if len(stuck):
            others = f", and so have {len(stuck) - 1:,} more" if len(stuck) > 1 else ""
            last = self.actions[-1].declared
            raise MdpError(
                f"the state {self.space.label(self.keys[stuck[0]])} has no action{others}",
                last.guard.span if last.guard else last.span,
                hint="give it one, end there with `terminal when`, or drop it with `states where`",
            )


def _steps_to(goals: Indices, first_choice: Indices, dynamics: Dynamics) -> Doubles:
    """The fewest steps from each state to a goal. A step leads to a shared row, and on from it."""
    count = len(first_choice) - 1
    to_rows = Rows(first_choice, dynamics.row_of + count, np.ones(len(dynamics.row_of)))
    both = stacked([to_rows, dynamics.transitions])
    return distances(both, np.isin(np.arange(len(both)), goals), backwards=True)[:count] / 2
