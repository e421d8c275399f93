"""Lower `... for i in DOMAIN`.

A short loop over arrays is written out, so that each term rests only on the elements that it
reads. Any other runs on columns, with a row for each turn.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce

from mdpdsl.compiler.evaluation import builtins, cancellation, graph, values
from mdpdsl.compiler.evaluation.graph import FALSE, TRUE, Node
from mdpdsl.compiler.evaluation.loops import Clause, LoopBody
from mdpdsl.compiler.evaluation.operations import Operation
from mdpdsl.compiler.evaluation.values import Table, Value
from mdpdsl.compiler.lowering import arrays
from mdpdsl.compiler.lowering.scope import Scope
from mdpdsl.language import syntax
from mdpdsl.runtime.errors import Span

MAX_WRITTEN_OUT = 200
NEUTRAL = {"sum": FALSE, "prod": TRUE, "any": FALSE, "all": TRUE}
"""What a turn that fails its condition counts as."""


def lower(scope: Scope, comprehension: syntax.Comprehension) -> Node:
    kind, terms, _, span = comprehension
    is_table = kind in ("table", "keyed")
    each = turns(scope, comprehension, always=is_table and _varies(scope, comprehension))
    if each is None or not (kind in NEUTRAL or all(holds is TRUE for _, holds in each)):
        check = builtins.TRUTH if kind in ("any", "all") else builtins.PAYOFF
        body, arguments = looped(
            scope,
            comprehension,
            lambda inner: [inner.lower(t) if is_table else inner.checked(check, t) for t in terms],
        )
        node = graph.derived(partial(body.reduced, kind), *arguments, operator=kind)
        node.loop = body
        return cancellation.loop_with_all_digits(node, kind, body, arguments)
    nodes = [
        graph.select(holds, inner.lower(term), NEUTRAL.get(kind, FALSE))
        for inner, holds in each
        for term in terms
    ]
    combine = arrays.written if is_table else reduced
    return combine(scope, kind, nodes, span)


def reduced(scope: Scope, kind: str, terms: Sequence[Node], span: Span) -> Node:
    if kind in ("min", "max"):
        operands = [*terms, *terms[-1:]] if terms else [graph.constant(Table())]
        return scope.apply(kind, span, *operands)

    def joined(so_far: Node, term: Node) -> Node:
        if kind in ("sum", "prod"):
            return scope.arithmetic("+" if kind == "sum" else "*", so_far, term, span)
        holds = scope.apply(builtins.TRUTH, span, term)
        return graph.select(so_far, *((TRUE, holds) if kind == "any" else (holds, FALSE)))

    return reduce(joined, terms, NEUTRAL[kind])


def _read(scope: Scope, comprehension: syntax.Comprehension) -> list[Node]:
    """The nodes, other than constants, that it may read."""
    names = scope.globals.program.needed_by(syntax.names_in(comprehension))
    nodes = (each.get(name) for name in names for each in (scope.names, scope.state))
    return [node for node in nodes if node and node.constant is None]


def _varies(scope: Scope, comprehension: syntax.Comprehension) -> bool:
    """Whether it depends on the state or the action, and not just on an outer loop."""
    return not scope.is_in_loop and bool(_read(scope, comprehension))


def turns(
    scope: Scope, comprehension: syntax.Comprehension, always: bool
) -> list[tuple[Scope, Node]] | None:
    """The scope and the condition of each turn, if the loops should be written out."""
    if not (always or any(node.items for node in _read(scope, comprehension))):
        return None
    found = [(scope, TRUE)]
    for ((name, _), written), condition in comprehension.loops:
        outer, found, count = found, [], 0
        for before, holds in outer:
            domain = before.checked(builtins.DOMAIN, written)
            if not domain.is_known or (count := count + len(domain.value)) > MAX_WRITTEN_OUT:
                return None
            for member in members(before, domain, written.span):
                inner = before.with_names({name: member})
                meets = inner.condition(condition)
                if not meets.is_known:
                    found.append((inner, graph.select(holds, meets, FALSE)))
                elif meets.value:
                    found.append((inner, holds))
    return found


def members(scope: Scope, domain: Node, span: Span) -> list[Node]:
    """Those of a constant domain."""
    places = map(graph.constant, _places(scope, domain, span).value)
    return [_member(scope, domain, place, span) for place in places]


def _places(scope: Scope, domain: Node, span: Span) -> Node:
    """What a loop runs over. Doubles are taken by their places, so that each keeps its formula."""
    if not domain.formula:
        return domain
    return scope.apply("..", span, TRUE, scope.apply("len", span, domain))


def _member(scope: Scope, domain: Node, place: Node, span: Span) -> Node:
    def member(items: Value, place: Value) -> Value:
        items = values.domain(items)
        return items[builtins.place_of("", range(1, len(items) + 1), place)]

    if not domain.formula:
        return place
    return scope.apply(Operation(member, name="entry"), span, domain, place)


def looped(
    scope: Scope, comprehension: syntax.Comprehension, results: Callable[[Scope], list[Node]]
) -> tuple[LoopBody, list[Node]]:
    """A loop's body, and its arguments: the first domain, then what it uses from outside."""
    span, first = comprehension.span, Node()
    outermost = scope.checked(builtins.DOMAIN, comprehension.loops[0].binding.domain)
    originals = {first: _places(scope, outermost, span)}
    read, made = set(_read(scope, comprehension)), dict[Node, Node]()

    def copy(node: Node) -> Node:
        if node.constant is not None:
            return node
        if node.items is not None:
            return arrays.array(scope, node.shape[0], list(map(copy, node.items)), span)
        for each in cancellation.steps([node], made):
            made[each] = Node(shape=each.shape) if each.constant is None else each
            if each.constant is None:
                originals[made[each]] = each
                if each.formula:
                    made[each].formula = each.formula[0], tuple(made[a] for a in each.formula[1])
        return made[node]

    def copies(names: dict[str, Node]) -> dict[str, Node]:
        return {name: copy(node) if node in read else node for name, node in names.items()}

    inner = replace(scope, names=copies(scope.names), state=copies(scope.state), is_in_loop=True)
    clauses: list[Clause] = []
    for ((name, _), written), condition in comprehension.loops:
        domain = inner.checked(builtins.DOMAIN, written) if clauses else copy(outermost)
        place, places = Node(), _places(inner, domain, span) if clauses else first
        inner = inner.with_names({name: _member(inner, domain, place, span)})
        clauses.append(Clause(place, places, inner.condition(condition)))
    nodes = results(inner)
    wanted = [*nodes, *cancellation.inputs_of(nodes), *(n for clause in clauses for n in clause)]
    needed = set(graph.in_order(wanted))
    used = [each for each in originals if each in needed]
    return LoopBody(clauses, used, nodes, span), [originals[each] for each in used]
