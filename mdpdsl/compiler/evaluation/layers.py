"""A step as layers of chance, and its reduction to what solvers need.

Each choice leads into the first layer. A layer's branches lead to nodes of the next one, and
those of the last layer to states. Paths that meet share all that follows.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from mdpdsl.language.program import Program
from mdpdsl.model.arithmetic import EPSILON, TINY, Arithmetic, Array, Indices, zeros
from mdpdsl.model.factored import stacked
from mdpdsl.model.outcomes import Noise, Outcomes
from mdpdsl.model.process import Payoff
from mdpdsl.model.transitions import Rows, Transitions, offsets, owners, reduce_segments
from mdpdsl.runtime.errors import MdpError

REWARD = ""
"""The key of the reward, among those of the measures."""
RATE, IS_RACE, DURATION = "(rate)", "(is race)", "(duration)"
"""These are added up as payoffs are. No measure can have such a name."""


def flow_of(key: str) -> str:
    """The key of the part of a payoff that is for each unit of time."""
    return f"(flow){key}"


def payoff_keys(program: Program) -> list[str]:
    keys = [REWARD, *program.measure_names]
    if program.is_timed:
        keys += [*map(flow_of, keys), RATE, IS_RACE]
    return [*keys, DURATION] if program.has_durations else keys


class Amount(NamedTuple):
    """A sum of terms, and the sum of their sizes, which its rounding error is in proportion to."""

    total: Array
    size: Array

    @staticmethod
    def of(terms: Sequence[Array], errors: Sequence[Array | None] = ()) -> "Amount":
        """A term with an error of its own counts as larger: `payoff_of` allows it 3 roundings."""
        total = sum(terms[1:], terms[0])
        if total.dtype == object:
            return Amount(total, total)
        pairs = zip_longest(map(np.abs, terms), errors)
        sizes = [size if error is None else size + error / (3 * EPSILON) for size, error in pairs]
        return Amount(total, sum(sizes[1:], sizes[0]))


class Layer(NamedTuple):
    branches: Rows
    amounts: Mapping[str, Amount]
    noise: Indices | None = None
    shape: Array | None = None
    error: float = 0
    """What its probabilities may be off, beyond their roundings, as a share of each."""


class Remainder(NamedTuple):
    """What a mean may lack, as its draws have no end: a share of its size, and an amount."""

    share: float = 0
    amount: float = 0


class Steps(NamedTuple):
    """Choice c earns `amounts` for sure, and enters node `entry[c]` of the first layer."""

    entry: Indices
    amounts: Mapping[str, Amount]
    layers: Sequence[Layer]
    terms: int
    """The most terms that any amount adds up."""
    remainders: Mapping[str, Remainder] = {}


@dataclass(frozen=True)
class Dynamics:
    """What some choices do."""

    row_of: Indices
    transitions: Transitions
    probability_error: float
    payoffs: Mapping[str, Payoff]
    outcomes: Outcomes | None
    durations: Outcomes | None = None


def reduce_steps(
    steps: Steps, keys: Sequence[str], arithmetic: Arithmetic, keep_outcomes: bool
) -> Dynamics:
    last = steps.layers[-1].branches
    rows = Rows.from_entries(owners(last.indptr), last.indices, last.probability, len(last))
    for layer in reversed(steps.layers[:-1]):
        rows = layer.branches.then(rows)
    # A branch's probability may take three roundings for each of its node's branches, as the
    # binomial's do; scaling to 1 and adding up take one more each.
    roundings = sum(3 * int(layer.branches.lengths.max()) + 4 for layer in steps.layers)
    error = 0.0 if arithmetic is not Arithmetic.FLOAT else roundings * EPSILON
    error += sum(layer.error for layer in steps.layers)
    payoffs = {key: _expected(steps, key, arithmetic, error) for key in keys}
    outcomes = _outcomes(steps, REWARD, arithmetic) if keep_outcomes else None
    durations = _outcomes(steps, DURATION, arithmetic) if DURATION in keys else None
    return Dynamics(steps.entry, rows, error, payoffs, outcomes, durations)


def _expected(steps: Steps, key: str, arithmetic: Arithmetic, probability_error: float) -> Payoff:
    def mean(part: int) -> Array:
        later = None
        for layer in reversed(steps.layers):
            parts = [layer.amounts[key][part]] if key in layer.amounts else []
            parts += [] if later is None else [later.take(layer.branches.indices, -1)]
            if parts:
                weighted = layer.branches.probability * sum(parts[1:], parts[0])
                later = reduce_segments(np.add, weighted, layer.branches.indptr)
                if part and arithmetic is Arithmetic.FLOAT:
                    np.maximum(later, TINY, out=later, where=later > 0)
        return zeros(len(steps.entry), arithmetic) if later is None else later.take(steps.entry, -1)

    sure = steps.amounts.get(key) or Amount(*[zeros(len(steps.entry), arithmetic)] * 2)
    remainder = steps.remainders.get(key)
    if arithmetic is not Arithmetic.FLOAT:
        total, (share, amount) = sure.total + mean(0), remainder or Remainder()
        if share or (amount and amount > EPSILON * min(abs(total))):
            raise MdpError("the tail of a draw is too long to add up in fractions")
        return Payoff(total, np.zeros(len(steps.entry)))
    sizes = (layer.amounts[key].size for layer in steps.layers if key in layer.amounts)
    largest = max([1.0, *(size.max(where=size < np.inf, initial=0) for size in sizes)])
    by_chance = Amount(mean(0), mean(1))
    return payoff_of(sure, by_chance, steps.terms, probability_error, largest, remainder)


def payoff_of(
    sure: Amount, by_chance: Amount, terms: int, probability_error: float, largest: float,
    remainder: Remainder | None,
) -> Payoff:  # fmt: skip
    """A sure amount and an expected one. `largest` is at least 1, and any amount on a branch."""
    adding = (terms + 2) * EPSILON
    error = adding * sure.size + (adding + probability_error) * by_chance.size
    if remainder and any(remainder):
        sizes = np.where(by_chance.size < np.inf, by_chance.size, 0)
        error += remainder.share * sizes + remainder.amount
    # What was rounded up to TINY is wrong by less than this.
    np.add(error, largest * TINY * 1e10, out=error, where=error > 0)
    return Payoff(sure.total + by_chance.total, error)


def _outcomes(steps: Steps, key: str, arithmetic: Arithmetic) -> Outcomes:
    def rewards(amounts: Mapping[str, Amount], count: int) -> Array:
        return amounts[key].total if key in amounts else zeros(count, arithmetic)

    layers = steps.layers
    sizes = [len(layer.branches.indices) for layer in layers]
    first_node = np.cumsum([len(layer.branches) for layer in layers[:-1]], dtype=int)
    links = [~(x.branches.indices + first) for x, first in zip(layers, first_node, strict=False)]
    joined = Rows.stack([layer.branches for layer in layers])
    pairs = list(zip(layers, sizes, strict=True))
    return Outcomes(
        sure_reward=rewards(steps.amounts, len(steps.entry)),
        entry=steps.entry,
        start=joined.indptr,
        probability=joined.probability,
        reward=np.concatenate([rewards(layer.amounts, size) for layer, size in pairs]),
        link=np.concatenate([*links, layers[-1].branches.indices]).astype(np.int32),
        noise=np.concatenate(
            [np.full(n, Noise.NONE) if x.noise is None else x.noise for x, n in pairs]
        ).astype(np.int8),
        shape=np.concatenate([np.zeros((n, 2)) if x.shape is None else x.shape for x, n in pairs]),
    )


def join(parts: Sequence[Dynamics], order: Array | slice) -> Dynamics:
    """Put the parts' choices together, in this order."""

    def gathered(arrays: Sequence[Array]) -> Array:
        return (np.concatenate(arrays) if len(arrays) > 1 else arrays[0])[order]

    def joined(given: Sequence[Outcomes | None]) -> Outcomes | None:
        laws = [law for law in given if law]
        return Outcomes.joined(laws).of_choices(order) if laws else None

    first_row = offsets(np.array([len(part.transitions) for part in parts]))
    payoffs = {
        key: Payoff(*map(gathered, zip(*(part.payoffs[key] for part in parts), strict=True)))
        for key in parts[0].payoffs
    }
    return Dynamics(
        gathered([part.row_of + first for part, first in zip(parts, first_row, strict=False)]),
        stacked([part.transitions for part in parts]),
        max(part.probability_error for part in parts),
        payoffs,
        joined([part.outcomes for part in parts]),
        joined([part.durations for part in parts]),
    )
