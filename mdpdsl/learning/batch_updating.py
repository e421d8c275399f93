"""Batch TD and Monte Carlo: Sutton & Barto, Reinforcement Learning, 2nd edition, section 6.3.

Repeated over the same steps with a small α, the updates converge to where each V(s) is the mean
of its own targets. Those equations are a Markov reward process, which is solved here.
"""

from collections import Counter
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from mdpdsl.interop.table import reward_process
from mdpdsl.model.arithmetic import Arithmetic, Array, Number, objects, rational, zeros
from mdpdsl.model.bounded import Bounded
from mdpdsl.model.model import Model
from mdpdsl.model.source import Settings
from mdpdsl.model.transitions import Rows
from mdpdsl.runtime.errors import MdpError
from mdpdsl.solvers.api import evaluate
from mdpdsl.solvers.criteria.stationary import never_ending

Target = tuple[int, Number, Number, int]
"""A state, and its target G + weight × V(later), as G, weight and later."""


def batch_values(model: Model, targets: Sequence[Target], initial: Array) -> Bounded:
    """The limit of V. A state with no target keeps its initial value."""
    states = list(dict.fromkeys(state for state, *_ in targets))
    solution = evaluate(_reward_process(states, targets, initial), exact=model.is_exact)
    for index in never_ending(solution.policy).nonzero()[0][:1]:
        raise MdpError(
            f"no episode from {model.states[states[index]]} ends, "
            "so batch updates do not settle there",
            hint="add the rows that end it, or use a discount below 1",
        )
    V, bounds = initial.copy(), 0.0 * initial.astype(float)
    V[states], bounds[states] = solution.values[:-1], solution.bounds[:-1]
    return Bounded(V, bounds)


def _reward_process(states: list[int], targets: Sequence[Target], initial: Array) -> Model:
    """The discount is a chance of stopping, in one more state, since targets differ in length."""
    place, stop = {state: k for k, state in enumerate(states)}, len(states)
    counts = Counter(state for state, *_ in targets)
    rewards, entries = zeros(stop, Arithmetic.EXACT), []
    for state, G, weight, later in targets:
        share, k = Fraction(1, counts[state]), place[state]
        goes_on = rational(weight) if later in place else Fraction(0)
        rewards[k] += share * rational(G if later in place else G + weight * initial[later])
        entries += [(k, place.get(later, stop), share * goes_on), (k, stop, share * (1 - goes_on))]
    row, target, chance = zip(*(entry for entry in entries if entry[2]), strict=True)
    rows = Rows.from_entries(np.array(row), np.array(target), objects(chance), stop)
    return reward_process(rows, rewards).build(Settings())
