"""The syntax tree. Every node knows the span of text that it came from."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from typing import NamedTuple

from mdpdsl.runtime.errors import MdpError, Span

# Expressions


class Literal(NamedTuple):
    value: bool | int | Fraction | str
    span: Span


class Name(NamedTuple):
    """A name, with its prime if it has one; or the label of a state or an action."""

    text: str
    span: Span


class Operation(NamedTuple):
    """An operator with its operands. `if`, `..`, `index`, `table` and `set` count as operators.

    So does `keyed`, whose operands are a key, its entry, the next key, and so on.
    """

    operator: str
    operands: tuple[Expression, ...]
    span: Span


class Infix(NamedTuple):
    """Operands with an operator between each two: `a + b - c`, or `a < b <= c`."""

    operators: tuple[str, ...]
    operands: tuple[Expression, ...]
    span: Span


class Call(NamedTuple):
    function: Name
    arguments: tuple[Expression, ...]
    span: Span


class Binding(NamedTuple):
    """`name in domain`: a variable, an action's parameter, or the subject of a `for`."""

    name: Name
    domain: Expression


class Loop(NamedTuple):
    binding: Binding
    condition: Expression | None


class Comprehension(NamedTuple):
    """`kind` is `table`, a reduction such as `sum`, or `keyed`, whose terms are key and entry."""

    kind: str
    terms: tuple[Expression, ...]
    loops: tuple[Loop, ...]
    span: Span


Expression = Literal | Name | Operation | Infix | Call | Comprehension


class Distribution(NamedTuple):
    """What follows a `~`."""

    law: Expression
    span: Span


# Statements


class Assignment(NamedTuple):
    """`target = value`, or `target ~ value` where the value is a distribution."""

    target: Name
    value: Expression | Distribution
    span: Span
    indices: tuple[Expression, ...] = ()
    """Those of the element that is set, if the target is an array."""


class Hidden(NamedTuple):
    """An arm's `where name ~ distribution`."""

    target: Name
    distribution: Distribution
    span: Span


class Reward(NamedTuple):
    word: str
    amount: Expression | Distribution
    span: Span


class Measure(NamedTuple):
    name: Name
    amount: Expression
    span: Span


class Duration(NamedTuple):
    amount: Expression
    span: Span


class Event(NamedTuple):
    """An `at rate` block."""

    rate: Expression
    body: Block
    span: Span


class Conditional(NamedTuple):
    branches: tuple[tuple[Expression, Block], ...]
    otherwise: Block


class For(NamedTuple):
    binding: Binding
    body: Block
    span: Span


class End(NamedTuple):
    span: Span


class Features(NamedTuple):
    """Among arrows, they are those of one state, or of one of its actions."""

    value: Expression
    span: Span
    state: Name | None = None
    action: Name | None = None


Statement = (
    Assignment | Hidden | Reward | Measure | Duration | Features | Event | Conditional | For | End
)
Block = tuple[Statement, ...]

# Declarations


class Parameter(NamedTuple):
    name: Name
    default: Expression | None
    law: Expression | None
    """The distribution that a sweep may draw it from."""
    span: Span


class Function(NamedTuple):
    name: Name
    arguments: tuple[Name, ...]
    body: Expression
    span: Span
    is_bare: bool
    """Whether it is written, and used, without brackets."""


class Discount(NamedTuple):
    name: Name | None
    value: Expression
    span: Span


class DiscountRate(NamedTuple):
    name: Name | None
    value: Expression
    span: Span


class Horizon(NamedTuple):
    steps: Expression
    span: Span


class Average(NamedTuple):
    span: Span


class Constraint(NamedTuple):
    measure: Name
    relation: str
    bound: Expression
    span: Span


class Outcome(NamedTuple):
    target: Name
    probability: Expression | None
    reward: Reward | None
    measures: tuple[Measure, ...]
    span: Span
    rate: Expression | None = None
    duration: Duration | None = None


class Arrow(NamedTuple):
    source: Name
    action: str
    outcomes: tuple[Outcome, ...]
    span: Span


class StateReward(NamedTuple):
    state: Name
    action: Name | None
    reward: Reward
    span: Span


class StateList(NamedTuple):
    states: tuple[Name, ...]
    span: Span


class TerminalList(NamedTuple):
    states: tuple[Name, ...]
    value: Expression | None
    span: Span


class FinalList(NamedTuple):
    states: tuple[Name, ...]
    value: Expression
    span: Span


class StartList(NamedTuple):
    outcomes: tuple[Outcome, ...]
    span: Span


class Variable(NamedTuple):
    name: Name
    domain: Expression
    span: Span
    indices: tuple[Expression, ...] = ()
    """An array has a domain for each of its indices."""


class Grid(NamedTuple):
    rows: tuple[tuple[str, ...], ...]
    walls: frozenset[str]
    span: Span
    is_from_below: bool = False


class StatesWhere(NamedTuple):
    condition: Expression
    span: Span


class StatesReachable(NamedTuple):
    span: Span


class TerminalWhen(NamedTuple):
    condition: Expression
    value: Expression | None
    span: Span


class FinalValue(NamedTuple):
    value: Expression
    span: Span


class StartValues(NamedTuple):
    assignments: tuple[Assignment, ...]
    span: Span


class StartWhen(NamedTuple):
    condition: Expression
    span: Span


class Action(NamedTuple):
    name: Name
    bindings: tuple[Binding, ...]
    guard: Expression | None
    body: Block
    is_arm: bool
    span: Span


class Choice(NamedTuple):
    action: Name
    arguments: tuple[Expression, ...]
    probability: Expression | None
    span: Span


class PolicyLine(NamedTuple):
    """It matches the named `state`, or the states that meet `condition`."""

    state: Name | None
    condition: Expression | None
    choices: tuple[Choice, ...]
    span: Span


class Policy(NamedTuple):
    name: Name
    lines: tuple[PolicyLine, ...]
    span: Span


Declaration = (
    Parameter | Function | Discount | DiscountRate | Horizon | Average | Constraint | Policy
    | Arrow | StateReward | StateList | TerminalList | FinalList | StartList
    | Variable | Grid | StatesWhere | StatesReachable | TerminalWhen | FinalValue
    | StartValues | StartWhen | Action | Features
)  # fmt: skip


def each_name(tree: tuple[object, ...]) -> Iterator[Name]:
    """Every name that is written in a part of the tree."""
    if isinstance(tree, Name):
        yield tree
    else:
        yield from (name for part in tree if isinstance(part, tuple) for name in each_name(part))


def names_in(tree: tuple[object, ...]) -> set[str]:
    return {name.text for name in each_name(tree)}


@contextmanager
def blaming(node: Declaration | Name | None) -> Iterator[None]:
    """Point the errors that are raised inside at this node, if there is one."""
    try:
        yield
    except MdpError as error:
        error.span = node.span if node else error.span
        raise
