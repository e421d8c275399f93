"""Lower what is done to arrays, so that each element stays a node of its own.

A table whose indices vary from row to row is one column of whole tables. Every function here
falls back on such columns, which are slower and give the same results.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce

from mdpdsl.compiler.evaluation import builtins, graph, shortcuts, values
from mdpdsl.compiler.evaluation.graph import FALSE, Node
from mdpdsl.compiler.evaluation.operations import Operation
from mdpdsl.compiler.evaluation.values import Table, Value, shown
from mdpdsl.compiler.lowering.scope import Scope
from mdpdsl.runtime import limits
from mdpdsl.runtime.errors import MdpError, Span

Indices = Sequence[Value]


def array(scope: Scope, indices: Indices, items: Sequence[Node], span: Span) -> Node:
    table = Operation(lambda *entries: values.keyed(indices, entries), name="table")
    whole = scope.apply(table, span, *items)
    return replace(whole, items=tuple(items), shape=(indices,))


def nested(scope: Scope, shape: Sequence[Indices], elements: Iterator[Node], span: Span) -> Node:
    """An array of this shape, filled row by row. With no indices, it is just one element."""
    if not shape:
        return next(elements)
    rows = [nested(scope, shape[1:], elements, span) for _ in shape[0]]
    return array(scope, shape[0], rows, span)


def written(scope: Scope, kind: str, nodes: Sequence[Node], span: Span) -> Node:
    """A `table` of these nodes, or a `keyed` one, where keys and entries alternate."""
    if kind == "table":
        return array(scope, range(len(nodes)), nodes, span)
    if all(key.is_known and not key.formula for key in nodes[::2]):
        with suppress(MdpError):  # A repeated key is a fault only where it is reached.
            indices = values.as_indices([key.value for key in nodes[::2]])
            return array(scope, indices, nodes[1::2], span)
    return scope.apply(kind, span, *nodes)


def unpacked(scope: Scope, node: Node, span: Span) -> tuple[Indices, Sequence[Node]] | None:
    """The indices and the elements of a table, if its indices are the same in every row."""
    if node.items is not None:
        return node.shape[0], node.items
    shape = _shape(node)
    if not shape or len(shape[0]) > limits.ARRAY_ELEMENTS:
        return None
    return shape[0], [element(scope, "", node, graph.constant(key), span) for key in shape[0]]


def _shape(node: Node) -> tuple[Indices, ...]:
    return node.value.shape if node.is_known and isinstance(node.value, Table) else node.shape


def leaves(scope: Scope, node: Node, span: Span) -> list[Node]:
    """The elements of an array, through all its indices."""
    parts = unpacked(scope, node, span)
    return [leaf for item in parts[1] for leaf in leaves(scope, item, span)] if parts else [node]


def element(scope: Scope, name: str, table: Node, index: Node, span: Span) -> Node:
    """`table[index]`. An error calls the table by this name."""
    if not table.items:
        shape = _shape(table)
        index = scope.kept_in(shape[0], index, span) if shape else index
        entry = Operation(partial(builtins.entry, name), name="entry")
        found = scope.apply(entry, span, table, index)
        if found.constant is None:
            found.shape = shape[1:]
        return found
    place = position(scope, partial(builtins.place_of, name), table.shape[0], index, span)
    if place.constant is not None:
        return table.items[place.value] if place.is_known else place
    scope.spend(len(table.items), span)
    return _elementwise(scope, partial(graph.pick, place), table.items, span)


def with_element(
    scope: Scope, name: str, table: Node, indices: Sequence[Node], value: Node, span: Span
) -> Node:
    """A copy of the table, with this value at these indices."""
    if not indices:
        return value
    index, *inner = indices
    if inner:
        row = element(scope, name, table, index, span)
        value = with_element(scope, name, row, inner, value, span)
    parts = unpacked(scope, table, span)
    if not parts or not parts[1]:
        change = Operation(partial(_with_entry, name), name="with entry")
        return scope.apply(change, span, table, index, value)
    keys, items = parts[0], list(parts[1])
    place = position(scope, partial(builtins.place_of, name), keys, index, span)
    if place.is_known:
        items[place.value] = value
    else:
        for number, old in enumerate(items):
            is_here = scope.apply("==", span, place, graph.constant(number))
            items[number] = select(scope, is_here, value, old, span)
    return array(scope, keys, items, span)


def _with_entry(name: str, table: Value, index: Value, value: Value) -> Table:
    indices = values.indices_of(table)
    values.require_room(len(indices))
    place = builtins.place_of(name, indices, index)
    return values.keyed(indices, (*table[:place], value, *table[place + 1 :]))


def position(
    scope: Scope, find: Callable[[Indices, Value], int], domain: Indices, value: Node, span: Span
) -> Node:
    """Where a value lies in a domain. `find` words the fault of one that lies outside."""
    locate = Operation(find, shortcuts.position, name="position")
    return scope.apply(locate, span, graph.constant(domain), scope.kept_in(domain, value, span))


def select(scope: Scope, holds: Node, yes: Node, no: Node, span: Span) -> Node:
    """`yes if holds else no`, for single values and arrays alike."""
    if holds.is_known:
        return yes if holds.value else no
    if yes.items is None and no.items is None:
        return graph.select(holds, yes, no)

    def chosen(yes: Node, no: Node) -> Node:
        return yes if yes is no else graph.select(holds, yes, no)

    return _elementwise(scope, chosen, (yes, no), span)


def _elementwise(
    scope: Scope, choose: Callable[..., Node], options: Sequence[Node], span: Span
) -> Node:
    """Choose between arrays by choosing each element. A failed constant fails in all of them."""
    model = next((option for option in options if option.items), None)
    if model is None:
        return choose(*options)
    keys, rows = model.shape[0], []
    for option in options:
        has_failed = option.constant is not None and not option.is_known and option.items is None
        parts = (keys, [option] * len(keys)) if has_failed else unpacked(scope, option, span)
        if not parts or parts[0] != keys:
            return choose(*options)
        rows.append(parts[1])
    scope.spend(len(keys), span)
    items = [_elementwise(scope, choose, each, span) for each in zip(*rows, strict=True)]
    return array(scope, keys, items, span)


def compare(scope: Scope, operator: str, left: Node, right: Node, span: Span) -> Node:
    if operator in ("==", "!=") and (left.items or right.items):
        one, other = unpacked(scope, left, span), unpacked(scope, right, span)
        if one and other and (order := values.matched(one[0], other[0])):
            pairs = zip(one[1], (other[1][place] for place in order), strict=True)
            equal = (compare(scope, "==", *pair, span) for pair in pairs)
            same = reduce(lambda so_far, holds: graph.select(so_far, holds, FALSE), equal)
            return same if operator == "==" else graph.negated(same)
    return scope.apply(operator, span, left, right)


def fitted(
    scope: Scope, name: str, shape: Sequence[Indices], node: Node,
    checks: list[Node], may_fill: bool, span: Span,
) -> list[Node]:  # fmt: skip
    """The elements that a value gives an array of this shape. `checks` fail if it does not fit."""
    if not shape:
        return [node]
    indices, parts = shape[0], unpacked(scope, node, span)
    if parts and (order := values.matched(indices, parts[0])) is not None:
        items = [parts[1][place] for place in order]
    else:
        fit = Operation(partial(_fitted, name, indices, may_fill), name="fitted")
        table = scope.apply(fit, span, node)
        checks.append(table)
        items = [element(scope, name, table, graph.constant(k), span) for k in range(len(indices))]
    rows = (fitted(scope, name, shape[1:], item, checks, may_fill, span) for item in items)
    return [leaf for row in rows for leaf in row]


def _fitted(name: str, indices: Indices, may_fill: bool, value: Value) -> Table:
    if not isinstance(value, Table | range):
        if may_fill:
            return Table([value] * len(indices))
        hint = f"give each of its elements, as in [{shown(value)} for i in {shown(indices)}]"
        raise MdpError(f"{name} is an array, and cannot be {values.described(value)}", hint=hint)
    if len(value) != len(indices):
        message = f"{name} has {len(indices)} element(s) here, but this table has {len(value)}"
        raise MdpError(message, hint=f"give one for each of {shown(indices)}")
    keys = values.indices_of(value)
    order = values.matched(indices, keys)
    if order is None:
        missing = next(key for key in indices if values.position_in(keys, key) is None)
        hint = f"give {name} an entry for each of {shown(indices)}"
        raise MdpError(f"this table has no key {shown(missing)}", hint=hint)
    return Table(value[place] for place in order)
