"""Expressions as a graph of operations on columns."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from mdpdsl.compiler.evaluation import columns, intervals
from mdpdsl.compiler.evaluation.columns import Column
from mdpdsl.compiler.evaluation.values import Value
from mdpdsl.runtime.errors import MdpError

if TYPE_CHECKING:
    from mdpdsl.compiler.evaluation.loops import LoopBody


@dataclass(eq=False)
class Node:
    """An input, a constant, or `compute` of other nodes.

    `stage` counts the draws that must be made before its value is known. A sum whose terms are
    known at different stages lists them in `terms`, one for each stage, earliest first.

    An array lists its elements in `items`, so that each stays a column of its own. It is computed
    as one table only for an operation that takes it whole. `shape` holds the indices of a table,
    and of the tables in it, as far as they are known to be the same in every row.

    `operator` names what it computes, for the rules in `growth.py`. A comprehension has its `loop`.
    What may be a double keeps its operation and arguments in `formula`, even if it is a constant.
    With no operation there, the first argument says which of the others it is.
    """

    compute: Callable[..., Column] | None = None
    arguments: tuple[Node, ...] = ()
    stage: int = 0
    constant: Column | None = None
    terms: tuple[Node, ...] = field(default=(), repr=False)
    items: tuple[Node, ...] | None = field(default=None, repr=False)
    shape: tuple[Sequence[Value], ...] = ()
    operator: str = ""
    formula: Formula | None = field(default=None, repr=False)
    precise: dict[int, Any] = field(default_factory=dict, repr=False)
    """For a constant, the value of its `formula` at each number of bits that was needed."""
    loop: LoopBody | None = field(default=None, repr=False)

    @property
    def summands(self) -> tuple[Node, ...]:
        return self.terms or (self,)

    @property
    def is_known(self) -> bool:
        """Whether it is a constant, and has not failed."""
        return self.constant is not None and self.constant.faults is None

    @property
    def value(self) -> Value:
        """The value of a constant."""
        if self.constant is None:
            raise MdpError("this must have one value throughout the model")
        if self.constant.faults is not None:
            raise self.constant.faults[0]
        return self.constant.tolist()[0]


Formula = tuple[Callable[..., Any] | None, tuple[Node, ...]]


def constant(value: Value) -> Node:
    return Node(constant=Column.of([value]))


def failed(error: MdpError) -> Node:
    return Node(constant=Column.failed(error))


FALSE, TRUE = constant(0), constant(1)


def derived(compute: Callable[..., Column], *arguments: Node, operator: str = "") -> Node:
    if all(argument.constant is not None for argument in arguments):
        return Node(constant=compute(*(argument.constant for argument in arguments)))
    stage = max(argument.stage for argument in arguments)
    return Node(compute, arguments, stage, operator=operator)


def select(condition: Node, yes: Node, no: Node) -> Node:
    """`condition` holds 0 or 1."""
    if condition.constant is not None and condition.constant.faults is None:
        return yes if condition.constant.data[0] else no
    node = derived(intervals.select, condition, yes, no, operator="select")
    return _one_of(node, condition, no, yes)


def negated(condition: Node) -> Node:
    return select(condition, FALSE, TRUE)


def pick(place: Node, *options: Node) -> Node:
    return _one_of(derived(columns.pick, place, *options, operator="pick"), place, *options)


def _one_of(node: Node, place: Node, *options: Node) -> Node:
    if any(option.formula for option in options):
        node.formula = None, (place, *options)
    return node


def in_order(
    wanted: Iterable[Node],
    known: Container[Node] = (),
    arguments: Callable[[Node], Sequence[Node]] = attrgetter("arguments"),
) -> list[Node]:
    """The nodes that `wanted` rest on, and they themselves, each after its arguments."""
    order: dict[Node, None] = {}
    waiting = list(wanted)[::-1]
    while waiting:
        node = waiting[-1]
        missing = [each for each in arguments(node) if each not in order and each not in known]
        if missing and node not in known:
            waiting += missing[::-1]
        else:
            order[waiting.pop()] = None
    return list(order)


def evaluate(wanted: Iterable[Node], known: dict[Node, Column]) -> list[Column]:
    """The columns of these nodes. All that is computed on the way is added to `known`."""
    wanted = list(wanted)
    for node in in_order(wanted, known):
        if node.constant is not None:
            known[node] = node.constant
        elif node not in known and node.compute:
            known[node] = node.compute(*(known[argument] for argument in node.arguments))
    return [known[node] for node in wanted]


def resting_on(inputs: Iterable[Node], roots: Sequence[Node]) -> list[Node]:
    """The last nodes on the way to the roots that depend on nothing but these inputs."""
    own, read = set(inputs), list(roots)
    for node in in_order(roots):
        is_own = all(each in own or each.constant is not None for each in node.arguments)
        if node.compute and is_own:
            own.add(node)
        else:
            read += node.arguments
    return [node for node in dict.fromkeys(read) if node in own]
