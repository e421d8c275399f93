"""The combinations of a model's variables. Each has a *key*: its rank among them all."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from functools import partial
from itertools import product
from math import prod

import numpy as np

from mdpdsl.compiler.evaluation import builtins, graph, shortcuts, values
from mdpdsl.compiler.evaluation.columns import SAFE, Column, RowError
from mdpdsl.compiler.evaluation.graph import Node
from mdpdsl.compiler.lowering.bodies import Slot, StateVariable
from mdpdsl.compiler.lowering.parameters import Globals
from mdpdsl.compiler.lowering.scope import Scope
from mdpdsl.language import syntax
from mdpdsl.model.arithmetic import Array, Indices, Mask
from mdpdsl.model.states import POINT, States, Variable, label_of
from mdpdsl.runtime import limits, progress
from mdpdsl.runtime.errors import MdpError, Span

BLOCK = 1 << 16
"""States are worked on this many at a time, so that the columns stay small."""

Find = Callable[[Array], Indices]
"""From keys to states, or to -1 where there is none. Past the last key lies the end."""


class Space:
    def __init__(self, names: Globals, runs: int) -> None:
        self.names = names
        declared = names.program.all(syntax.Variable)
        self.variables = [self._variable(each) for each in declared]
        self.span = declared[-1].span if declared else None
        has_slots = any(variable.slots for variable in self.variables)
        self.is_nameless = not has_slots and runs == 1
        if not has_slots:
            # A bandit's only variable tells its runs apart.
            self.variables.append(_hidden("(run)", range(runs), Node()))
        if names.points:
            if not has_slots:
                raise MdpError("a batch needs a variable", self.span)
            self.variables.insert(0, _hidden(POINT, range(names.points), names.point))
        self._number()

    def _number(self) -> None:
        self.slots = [slot for variable in self.variables for slot in variable.slots]
        self.size = prod(len(slot.domain) for slot in self.slots)
        self.key_type = np.int64 if self.size < SAFE else object

    @property
    def copying(self) -> list[Slot]:
        """The time and the point, where they are columns. Each pair has a copy of the states."""
        inputs = self.names.clock, self.names.point
        return [slot for slot in self.slots[:2] if slot.value in inputs]

    @property
    def is_stacked(self) -> bool:
        """Whether it holds the states of several points, or of several steps."""
        return self.names.points > 1 or self.names.clock.constant is None

    def at_step(self, time: int) -> "Space":
        later = copy(self)
        later.names = self.names.at_step(time)
        return later

    def over_steps(self, times: range) -> "Space":
        """With the time as its first variable, in place of a constant."""
        space = self.at_step(times[0])
        space.names.clock = Node()
        space.variables = [_hidden("(time)", times, space.names.clock), *self.variables]
        space._number()
        return space

    def _variable(self, variable: syntax.Variable) -> StateVariable:
        name = variable.name.text
        options = Scope(self.names).checked(builtins.DISTINCT_DOMAIN, variable.domain)
        if not (domain := options.value):
            raise MdpError(f"{name} has no values to take", variable.domain.span)
        indices = [self.names.value(each, builtins.DISTINCT_DOMAIN) for each in variable.indices]
        if prod(max(1, len(each)) for each in indices) > limits.ARRAY_ELEMENTS:
            hint = "count how many elements have each value, in place of listing them"
            message = f"{name} has more than {limits.ARRAY_ELEMENTS:,} elements"
            raise MdpError(message, variable.span, hint=hint)
        slots = [
            Slot(f"{name}{label_of(index)}" if indices else name, domain, Node(), Node())
            for index in product(*map(values.for_labels, indices))
        ]
        shape = tuple(map(values.as_indices, indices))
        return StateVariable(name, shape, slots, variable.span, options)

    def scope(self) -> Scope:
        scope = self.names.scope()
        scope.state.update({variable.name: variable.node(scope) for variable in self.variables})
        return scope

    def positions(self, keys: Array) -> list[Array]:
        # Narrow integers divide faster, and a large model keeps one array for each variable.
        kind = np.int32 if self.size < 2**31 else np.int64
        found, keys = [], keys if keys.dtype == object else keys.astype(kind)
        for slot in self.slots[:0:-1]:
            rest = keys // len(slot.domain)
            found.append(keys - rest * len(slot.domain))
            keys = rest
        return [position.astype(kind, copy=False) for position in (keys, *reversed(found))]

    def keys(self, positions: Sequence[Column], count: int) -> Array:
        keys: Array = np.zeros(count, self.key_type)
        for slot, position in zip(self.slots, positions, strict=True):
            keys *= len(slot.domain)
            keys += position.data.astype(self.key_type, copy=False)
        return keys

    def finder(self, states: Array) -> Find:
        """For the states that have these keys, which rise. The end is numbered after them."""
        end = self.size
        if len(states) == end:
            return partial(np.minimum, end)

        def search(keys: Array) -> Indices:
            index = np.searchsorted(states, keys)
            return np.where((states.take(index, mode="clip") == keys) | (keys >= end), index, -1)

        if end > 8 * len(states):
            return search
        by_key = np.full(end + 1, -1, np.int32)
        by_key[states], by_key[end] = np.arange(len(states)), len(states)
        return lambda keys: by_key.take(keys, mode="clip")

    def columns(self, keys: Array) -> dict[Node, Column]:
        known = {}
        for slot, position in zip(self.slots, self.positions(keys), strict=True):
            known[slot.position] = Column(position.astype(np.int64))
            known[slot.value] = shortcuts.items_at(slot.domain, position)
        return known

    def states(self, keys: Array, named: Sequence[str] = ()) -> States:
        if self.is_nameless:
            return States((), ["bandit" if self.names.program.is_bandit else "state", *named])
        variables = (
            Variable(slot.name, values.for_labels(slot.domain), position)
            for slot, position in zip(self.slots, self.positions(keys), strict=True)
        )
        shapes = {each.name: tuple(map(len, each.shape)) for each in self.variables}
        return States(tuple(variables), named, shapes)

    def label(self, key: int) -> str:
        return self.states(np.array([key], self.key_type))[0]

    def blamed(self, failure: RowError, keys: Array, action: str = "") -> MdpError:
        """The failed row's error, with its state."""
        place = f"in state {self.label(keys[failure.row])}"
        place += f", action {action}" if action else ""
        failure.error.context = place + failure.error.context
        return failure.error

    def evaluate(self, node: Node, keys: Array) -> Iterator[tuple[Column, int]]:
        """A function of the state, block by block, with each block's length."""
        for first in range(0, len(keys), BLOCK):
            block = keys[first : first + BLOCK]
            try:
                known = self.columns(block) if node.constant is None else {}
                yield graph.evaluate([node], known)[0].require(), len(block)
            except RowError as failure:
                raise self.blamed(failure, block) from None

    def holds(self, condition: Node, keys: Array) -> Mask:
        blocks = (column.spread(count) != 0 for column, count in self.evaluate(condition, keys))
        return np.concatenate([np.zeros(0, bool), *blocks])

    def numbers(self, node: Node, keys: Array) -> Array:
        arithmetic = self.names.arithmetic
        return np.concatenate([c.numbers(arithmetic, n) for c, n in self.evaluate(node, keys)])

    def where(self, condition: Node, span: Span | None) -> Indices:
        """The keys of all combinations that meet a condition. Some must."""
        limit = limits.STATES if condition is graph.TRUE else limits.COMBINATIONS
        if self.size > limit:
            fact = f"the variables have {values.shown(self.size)} combinations"
            raise _too_many(fact, limit, span)
        found, count = [], 0
        for first in range(0, self.size, 16 * BLOCK):
            progress.report("listing states", first / self.size)
            keys = np.arange(first, min(first + 16 * BLOCK, self.size))
            found.append(keys[self.holds(condition, keys)])
            count += len(found[-1])
            if count > limits.STATES:
                raise _too_many("too many states meet this condition", limits.STATES, span)
        if not count:
            raise MdpError("no state meets this condition", span)
        return np.concatenate(found)


class Collector:
    """A `Find` for while the states are unknown: it numbers the `keys` that it was last given."""

    keys: Array

    def __init__(self, space: Space, allowed: Node) -> None:
        self.space, self.allowed = space, allowed

    def __call__(self, keys: Array) -> Indices:
        self.keys, index = np.unique(keys, return_inverse=True)
        is_allowed = self.keys >= self.space.size
        is_allowed[~is_allowed] = self.space.holds(self.allowed, self.keys[~is_allowed])
        return index if is_allowed.all() else np.where(is_allowed[index], index, -1)


def _hidden(name: str, domain: range, value: Node) -> StateVariable:
    """A variable that no expression can name, and so no action can change."""
    return StateVariable(name, (), [Slot(name, domain, value, Node())], Span(0, 0))


def _too_many(fact: str, limit: int, span: Span | None) -> MdpError:
    return MdpError(
        f"{fact}, and the limit is {limit:,}",
        span,
        hint="use smaller ranges, or add `states reachable` and a start such as `start x = 0`",
    )
