"""The names that hold throughout a model: parameters, functions and declared values."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from functools import partial
from graphlib import TopologicalSorter
from math import isfinite
from numbers import Real
from typing import Any

import numpy as np

from mdpdsl.compiler.evaluation import builtins, graph, values
from mdpdsl.compiler.evaluation.columns import Column
from mdpdsl.compiler.evaluation.graph import Node
from mdpdsl.compiler.evaluation.operations import Operation
from mdpdsl.compiler.evaluation.values import Value
from mdpdsl.compiler.lowering import arrays, expressions
from mdpdsl.compiler.lowering.grid import Grid
from mdpdsl.compiler.lowering.scope import Scope
from mdpdsl.language import read_expression, syntax
from mdpdsl.language.parser import tidy
from mdpdsl.language.program import CLOCK, HORIZON, Program
from mdpdsl.language.vocabulary import DISCOUNT_NAMES, TIME
from mdpdsl.model.arithmetic import Symbolic, rational
from mdpdsl.model.source import Settings
from mdpdsl.runtime.errors import MdpError, Span, did_you_mean, listing, located_in
from mdpdsl.runtime.options import Option


class UnsetParameter(MdpError):
    pass


class Listing(Enum):
    """How the values of unbounded draws are listed."""

    LONG = "as far as the body needs"
    USUAL = "without the values that have a probability below 1e-16"
    CLIPPED = "as far as the body needs, with next values and indices kept in their ranges"


class Globals:
    def __init__(
        self, program: Program, settings: Settings, listing: Listing = Listing.LONG
    ) -> None:
        self.program, self.arithmetic = program, settings.arithmetic
        self.listing, self.whole_tails = listing, settings.whole_tails
        self.is_average = is_average(program, settings)
        self.symbolic_probabilities: set[Symbolic] = set()
        self.operations = builtins.operations(settings.arithmetic)
        for name in ("column", "matrix"):
            self.operations[name] = Operation(partial(_read_data, name, program))
        self.functions = {function.name.text: function for function in program.all(syntax.Function)}
        names: dict[str, Value] = {"bool": values.Truths((0, 1))}
        if picture := program.one(syntax.Grid):
            grid = Grid(picture)
            self.operations |= grid.operations()
            names |= grid.names()
        names |= {name: values.Word(name) for name in program.value_names}
        self._nodes = {name: graph.constant(value) for name, value in names.items()}
        self.parameters: dict[str, Value] = {}
        self.time, self.clock = 0, graph.constant(0)
        self.point, self.points = Node(), max(map(len, settings.batch.values()), default=0)
        """In a batch: the input that numbers the points, and how many there are."""
        self._set_parameters(settings)

    def lookup(self, name: str) -> Node:
        node = self.clock if name == TIME and name not in self._nodes else self._nodes[name]
        if node.constant is None:
            raise MdpError(f"{name} must have one value here")
        return node

    def scope(self) -> Scope:
        """The time and the parameters count as part of the state, where they are columns."""
        names = {name: self._nodes[name] for name in self.parameters if name in self._nodes}
        names |= dict.fromkeys([TIME, CLOCK], self.clock) if self.clock.constant is None else {}
        return Scope(self, state={name: n for name, n in names.items() if n.constant is None})

    def lower(self, scope: Scope, expression: syntax.Expression) -> Node:
        return expressions.lower(scope, expression)

    def at_step(self, time: int) -> "Globals":
        later = copy(self)
        later.time, later.clock = time, graph.constant(time)
        return later

    @contextmanager
    def telling_the_time(self) -> Iterator[None]:
        """Add the step to the errors that are raised inside, if steps differ."""
        try:
            yield
        except MdpError as error:
            for each in (error, *error.others) if self.program.reads_time else ():
                each.context = f"at time {self.time}, {each.context}".removesuffix(", ")
            raise

    def value(self, expression: syntax.Expression, check: Operation | None = None) -> Value:
        """The value of an expression that does not depend on the state."""
        scope = Scope(self)
        return (scope.checked(check, expression) if check else scope.lower(expression)).value

    def _set_parameters(self, settings: Settings) -> None:
        declared = {parameter.name.text: parameter for parameter in self.program.parameters}
        discount = self.program.discount_name
        self.given = given = {
            parameter_named(name, [*declared, discount]): value
            for name, value in settings.params.items()
        }
        if settings.discount is not None:
            given[discount] = settings.discount
        for name, value in given.items():
            self._define(name, self._given(name, value))
        for name, column in settings.batch.items():
            given[name] = column
            self._define(name, self._by_point(column))
        uses, needed = self.program.uses, needed_names(self.program, settings, given)
        # What nothing uses cannot be set, so it may go without a value.
        unset = {name for name in declared.keys() - given if declared[name].default is None}
        for name in TopologicalSorter(dict.fromkeys(declared, ()) | uses).static_order():
            if name not in needed and name not in given and unset & {name, *uses.get(name, ())}:
                unset.add(name)
                self.parameters |= dict.fromkeys({name} & declared.keys())
            elif name in declared and name not in given:
                self._define(name, self._default(declared[name]))

    def _define(self, name: str, node: Node) -> None:
        self.parameters[name] = None if node.constant is None else node.value
        self._nodes[name] = node

    def _by_point(self, given: Sequence[object]) -> Node:
        # The points of a grid share their values.
        distinct = {id(value): value for value in given}
        exact = {key: _from_python(value, self.program) for key, value in distinct.items()}
        return self._column(values.Table(exact[id(value)] for value in given))

    def _column(self, table: values.Table) -> Node:
        """Tables of one shape become an array, with a column for each entry."""
        if isinstance(table[0], values.Table):
            if not table.shape[1:]:
                raise MdpError("the tables of a batch must have one shape")
            entries = [self._column(values.Table(each)) for each in zip(*table, strict=True)]
            array = arrays.array(Scope(self), table.shape[1], entries, Span(0, 0))
            return replace(array, shape=table.shape[1:])
        column, arguments = Column.of(table), (graph.constant(table), self.point)
        return graph.derived(lambda _, point: column.take(point.data), *arguments, operator="entry")

    def _default(self, parameter: syntax.Parameter) -> Node:
        if parameter.default is None:
            name = parameter.name.text
            hint = f"give it one with {Option.SET:{name}=VALUE}, or use it as a symbol in `formula`"
            raise UnsetParameter(f"the parameter {name} has no value", parameter.span, hint=hint)
        node = self.scope().lower(parameter.default)
        if node.constant is not None:
            return _bare(node)
        # It differs from point to point, and must have a value at each.
        (column,) = graph.evaluate([node], {self.point: Column(np.arange(self.points))})
        if column.faults is not None:
            raise MdpError(f"the parameter {parameter.name.text} has no value at some point")
        return node

    def _given(self, name: str, value: object) -> Node:
        """A Python value as one of the language. A string is read as an expression."""
        try:
            if isinstance(value, str):
                return _bare(Scope(self).lower(read_expression(value, self.program)))
            return graph.constant(_from_python(value, self.program))
        except MdpError as error:
            message = f"{name} cannot be set to {str(value)[:60]}: {error.message}"
            raise MdpError(message, hint=error.hint) from None


def _read_data(function: str, program: Program, *arguments: Value) -> Value:
    from mdpdsl.compiler.lowering import data_files  # Most models need no reader.

    return data_files.call(function, program, *arguments)


def _bare(node: Node) -> Node:
    """A constant as one value, and not as the terms or items of it. Its fault is raised."""
    return replace(graph.constant(node.value), formula=node.formula)


def is_average(program: Program, settings: Settings) -> bool:
    replaced = settings.discount is not None or settings.horizon is not None
    return settings.average or (bool(program.all(syntax.Average)) and not replaced)


def needed_names(program: Program, settings: Settings, given: Collection[str]) -> set[str]:
    """The parameters and functions that count, under these settings."""
    users = [""]
    if not is_average(program, settings):
        users.append(program.discount_name)
        if settings.horizon is None:
            users.append(HORIZON)
    return program.needed_by(users, given)


def require_used(program: Program, settings: Settings, names: Iterable[str]) -> list[str]:
    """The parameters that these names mean. One whose value changes nothing is refused."""
    discount = program.discount_name
    known = [*(parameter.name.text for parameter in program.parameters), discount]
    new = [parameter_named(name, known) for name in names]
    given = {*new, *(parameter_named(name, known) for name in settings.params)}
    has_discount = settings.discount is not None
    needed = needed_names(program, settings, given | {discount} if has_discount else given)
    for name in new:
        if new.count(name) > 1:
            raise MdpError(f"the parameter {name} is given twice")
        if name in needed:
            continue
        if name == discount:
            hint = f"`average` has no discount; {Option.DISCOUNT} replaces it"
        elif name not in program.unused_parameters:
            hint = "it serves only what another setting replaces"
        elif name in DISCOUNT_NAMES:
            hint = f"it is not the discount: write `discount {name}`, or use {Option.DISCOUNT}"
        else:
            hint = "use it in the model, or leave it out"
        span = next((each.name.span for each in program.parameters if each.name.text == name), None)
        with located_in(program.source):
            message = f"nothing uses the parameter {name}, so its value changes nothing"
            raise MdpError(message, span, hint=hint)
    return new


def as_plain(value: Any) -> Any:
    """A Series as a dict, and a DataFrame as a dict of its rows."""
    if not hasattr(value, "iloc"):
        return value
    if not all(axis.is_unique for axis in value.axes):
        raise MdpError("the labels of a Series or a DataFrame must differ")
    for axis, labels in enumerate(value.axes):
        # Labels 0, 1, ... are the places in a plain table, in whatever order they come.
        if {*labels} == {*range(len(labels))}:
            value = value.sort_index(axis=axis)
    return value.to_dict("index") if value.ndim == 2 else value.to_dict()


def _from_python(value: object, program: Program) -> Value:
    """A string in a dict's keys is a declared name where there is one."""

    def item(each: object) -> Value:
        is_text = type(each) in (str, values.Word)
        return each if is_text else _from_python(each, program)

    if isinstance(value, values.Table):
        return value
    if type(value) is Fraction:
        return values.normal_form(value)
    if isinstance(value := as_plain(value), Mapping):
        keys = [values.Word(key) if key in program.value_names else item(key) for key in value]
        return values.keyed(keys, map(item, value.values()))
    if isinstance(value, Symbolic) or (isinstance(value, range) and value.step == 1):
        return value
    if isinstance(value, list | tuple | range | np.ndarray):
        return values.table(map(item, value))
    if isinstance(value, Real | Decimal | np.bool_):
        if isinstance(value, float | np.floating | Decimal) and not isfinite(value):
            raise MdpError("numbers are finite")
        return values.normal_form(rational(value))
    raise MdpError("it is not a number, a list or a dict")


def parameter_named(name: str, known: Iterable[str]) -> str:
    """The parameter that a caller means: `gamma` finds γ where nothing is called gamma."""
    known, name = list(dict.fromkeys(known)), tidy(str(name)).strip()
    by_spelling = {_in_latin(each): each for each in known} | {each: each for each in known}
    if name not in by_spelling:
        hint = did_you_mean(name, by_spelling, f"the parameters are {listing(known)}")
        if "[" in name and name.partition("[")[0] in by_spelling:
            hint = "a table is set whole; to set one entry, write a `param` of its own there"
        elif name == "horizon":
            hint = (
                f"load it with {Option.HORIZON}; to vary that, write `param T = 9` and `horizon T`"
            )
        raise MdpError(f"the model has no parameter {name}", hint=hint)
    return by_spelling[name]


def _in_latin(name: str) -> str:
    def spelt(letter: re.Match[str]) -> str:
        word = unicodedata.name(letter[0], "?").split()[-1].replace("LAMDA", "LAMBDA")
        return word.lower() if letter[0].islower() else word.title()

    return re.sub("[Α-Ωα-ω]", spelt, unicodedata.normalize("NFKC", name))
