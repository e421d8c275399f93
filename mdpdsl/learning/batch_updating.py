"""Batch TD and Monte Carlo: Sutton & Barto, Reinforcement Learning, 2nd edition, section 6.3.

Repeated over the same steps with a small α, the updates converge to where each V(s) is the mean
of its own targets. Those equations are a Markov reward process, which is solved here.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from fractions import Fraction

from mdpdsl.compiler.loading import parse
from mdpdsl.model.arithmetic import Array, Number, as_fraction, rational
from mdpdsl.model.model import Model
from mdpdsl.runtime.errors import MdpError
from mdpdsl.solvers.api import evaluate
from mdpdsl.solvers.criteria.stationary import never_ending

Target = tuple[int, Number, Number, int]
"""A state, and its target G + weight × V(later), as G, weight and later."""


def batch_values(model: Model, targets: Sequence[Target], initial: Array) -> tuple[Array, Array]:
    """The limit of V, and bounds on its errors. A state with no target keeps its initial value."""
    process = parse("\n".join(_arrows(targets, initial)))
    solution = evaluate(process, "uniform", exact=model.is_exact)
    is_unsettled = never_ending(solution.policy)
    V, bounds = initial.copy(), 0.0 * initial.astype(float)
    for state in dict.fromkeys(state for state, *_ in targets):
        index = process.states.index(f"s{state}")
        if is_unsettled[index]:
            raise MdpError(
                f"no episode from {model.states[state]} ends, so batch updates do not settle there",
                hint="add the rows that end it, or use a discount below 1",
            )
        V[state], bounds[state] = solution.values[index], solution.bounds[index]
    return V, bounds


def _arrows(targets: Sequence[Target], initial: Array) -> Iterator[str]:
    """The discount is written as a chance of stopping, since targets differ in their lengths."""
    counts = Counter(state for state, *_ in targets)
    totals: dict[int, Fraction] = defaultdict(Fraction)
    weights: dict[int, dict[str, Fraction]] = {state: defaultdict(Fraction) for state in counts}
    for state, G, weight, later in targets:
        totals[state] += rational(G if later in counts else G + weight * initial[later])
        weights[state][f"s{later}"] += rational(weight) * (later in counts) / counts[state]
    yield from ("discount 1", "terminal stop")
    for state, onward in weights.items():
        onward["stop"] = 1 - sum(onward.values(), Fraction(0))
        outcomes = (f"{name} prob {as_fraction(p)}" for name, p in onward.items() if p)
        yield f"s{state} --> {' | '.join(outcomes)}"
        yield f"reward s{state} = {as_fraction(totals[state] / counts[state])}"
