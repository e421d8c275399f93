"""A multinomial draw as a chain of binomials: each value takes its share of what is left."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import partial

from mdpdsl.compiler.evaluation import builtins, counts, graph, unbounded, values
from mdpdsl.compiler.evaluation.branches import SLACK, Distribution, no_weight, wrong_sum
from mdpdsl.compiler.evaluation.graph import Node
from mdpdsl.compiler.evaluation.operations import Operation
from mdpdsl.compiler.evaluation.values import Value, shown
from mdpdsl.compiler.lowering import arrays, distributions
from mdpdsl.compiler.lowering.distributions import Written
from mdpdsl.compiler.lowering.parameters import Globals
from mdpdsl.model.arithmetic import Symbolic
from mdpdsl.runtime.errors import MdpError


def multinomial(
    written: Written, names: Globals, draw: Callable[[Distribution, str], Node]
) -> Node:
    """The array of counts. `draw` makes one layer of chance, and adds the text to its name."""
    scope, span, inner = written.scope, written.law.span, written.argument(1)
    keys, weights = outcomes(inner, names)
    checked = Operation(partial(trials, inner.name == "weights"), name="first")
    left = scope.apply(checked, span, scope.lower(written.arguments[0]), *weights)
    found = []
    for place, key in enumerate(keys[:-1]):
        chance = scope.apply(Operation(_share), span, *weights[place:])
        given = [left, chance]
        law = distributions.counted("binomial", counts.binomial, given, span, names.arithmetic)
        found.append(draw(law, f"[{shown(key)}]"))
        left = scope.apply("-", span, left, found[-1])
    return arrays.array(scope, keys, [*found, left], span)


def outcomes(written: Written, names: Globals) -> tuple[Sequence[Value], list[Node]]:
    """The values of a distribution, which must be known, and their weights."""
    scope, span = written.scope, written.law.span
    distributions.require_discrete(written)
    if written.name in unbounded.NAMES:
        message = f"multinomial needs a few values to count, and {written.name} has no last one"
        raise MdpError(message, span, hint=f"write rounded({written.name}(...), 0..20)")
    if written.name == "weights":
        check = distributions.weight_check(names)
        pairs = distributions.listed_pairs(written.argument(0), check, always=True)
    elif not written.name:
        check = distributions.probability_check(names)
        pairs = distributions.listed_pairs(written, check, always=True)
    else:
        pairs = _built_in_pairs(written, names)
    if not pairs or not all(key.is_known for key in pairs[::2]):
        raise MdpError(
            "multinomial needs a few values to count, which depend on parameters alone",
            span,
            hint="list them, as in {k: p[k] for k in 1..3}; their probabilities may vary",
        )
    keys = scope.apply("table", span, *pairs[::2])
    return values.as_indices(scope.apply(builtins.DISTINCT_DOMAIN, span, keys).value), pairs[1::2]


def _built_in_pairs(written: Written, names: Globals) -> list[Node] | None:
    law = distributions.lower_distribution(written, names)
    if written.name == "bernoulli":
        return list(law.arguments)
    if any(node.constant is None for node in law.arguments):
        return None
    branches = law.of_constants()
    pairs = zip(branches.value.tolist(), branches.probability.tolist(), strict=True)
    return [graph.constant(values.normal_form(part)) for pair in pairs for part in pair]


def trials(is_scaled: bool, count: Value, *weights: Value) -> int:
    if values.whole(count) < 0:
        raise MdpError(f"multinomial needs 0 or more trials, not {shown(count)}")
    total = sum(weights)
    if is_scaled and total == 0 and count:
        raise no_weight(None)
    if not is_scaled and (isinstance(total, Symbolic) or abs(total - 1) > SLACK):
        raise wrong_sum(total, None, is_table=True)
    return int(count)


def _share(*weights: Value) -> Value:
    """The first weight's share of them all. It is exact, so that no small share is lost."""
    exact = [weight if isinstance(weight, Symbolic) else Fraction(weight) for weight in weights]
    total: Value = sum(exact)
    return exact[0] / total if total != 0 else 0
