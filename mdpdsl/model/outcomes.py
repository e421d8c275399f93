"""The joint law of next state and reward, which simulation needs and solvers do not."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from math import exp
from typing import Any, NamedTuple

import numpy as np

from mdpdsl.model.arithmetic import Array, Indices, Number
from mdpdsl.model.transitions import Rows, offsets


class Noise(IntEnum):
    NONE = 0
    NORMAL = 1
    BETA = 2
    GAMMA = 3
    LOGNORMAL = 4

    def mean(self, a: Number, b: Number) -> Number:
        """That of the distribution of this name, with NumPy's two arguments."""
        if self is Noise.LOGNORMAL:
            return exp(a + b * b / 2)
        return a / (a + b) if self is Noise.BETA else a * b if self is Noise.GAMMA else a

    def sample(self, generator: "np.random.Generator", a: Any, b: Any) -> Any:
        """One draw, or one for each of some arrays of arguments."""
        return getattr(generator, self.name.lower())(a, b)


Draw = tuple[Noise, Number, Number]
"""A continuous distribution, and its two arguments."""


class Outcome(NamedTuple):
    next_state: int
    reward: Number
    draws: tuple[Draw, ...] = ()
    """The continuous draws on the way. `reward` has their means."""
    duration: Number = 0


Law = dict[Outcome, Number]
"""The probability of each outcome."""


class CarriedVariables(NamedTuple):
    """Nodes that differ only in variables which their draw leaves alone share their branches.

    The nodes of layer k are numbered from `first_node[k]`, and its branches' rows from
    `first_row[k]`. `digits[k]` has, for each such variable, how many values it has, and how far
    one of them moves the number of the next node.
    """

    first_node: Indices
    first_row: Indices
    digits: Indices

    @staticmethod
    def joined(parts: Sequence["CarriedVariables"], first_rows: Indices) -> "CarriedVariables":
        width = max(part.digits.shape[1] for part in parts)
        first_node, first_row, digits = [0], [], []
        for part, rows in zip(parts, first_rows, strict=False):
            first_node += (first_node[-1] + part.first_node[1:]).tolist()
            first_row += (rows + part.first_row).tolist()
            digits.append(np.tile([1, 0], (len(part.digits), width, 1)))
            digits[-1][:, : part.digits.shape[1]] = part.digits
        return CarriedVariables(np.array(first_node), np.array(first_row), np.concatenate(digits))


def row_and_shift(carried: CarriedVariables, node: int) -> tuple[int, int]:
    """The row that holds a node's branches, and what it adds to the number of the next node."""
    layer, shift = np.searchsorted(carried.first_node, node, side="right") - 1, 0
    row = node - carried.first_node[layer]
    for place in range(carried.digits.shape[1]):
        row, digit = divmod(row, carried.digits[layer, place, 0])
        shift += digit * carried.digits[layer, place, 1]
    return carried.first_row[layer] + row, shift


@dataclass(frozen=True, eq=False)
class Outcomes:
    """A step is a walk through chance nodes, which collects reward and ends in a state.

    Choice c pays `sure_reward[c]` and enters node `entry[c]`. Node n takes one branch b in
    `start[n]:start[n + 1]`, with `probability[b]`, and pays `reward[b]`. If `link[b]` is not
    negative it is the next state; otherwise the walk goes on at node `~link[b]`.

    Where `noise[b]` is not `NONE`, `reward[b]` is a mean: the branch also pays the deviation
    from its own mean of a draw from that distribution, whose two arguments are `shape[b]`.
    As in the model, rewards are costs where the model minimises.
    """

    sure_reward: Array
    entry: Indices
    start: Indices
    probability: Array
    reward: Array
    link: Indices
    noise: Indices
    shape: Array
    carried: CarriedVariables | None = None
    """Where the transitions are factored, `row_and_shift` finds a node's branches."""

    @property
    def layers(self) -> CarriedVariables:
        """Listed transitions count as one layer, which carries no variables."""
        nodes, digits = np.array([0, len(self.start) - 1]), np.zeros((1, 0, 2), np.int64)
        return self.carried or CarriedVariables(nodes, np.array([0]), digits)

    def of_choices(self, choices: Array | slice) -> "Outcomes":
        return replace(self, sure_reward=self.sure_reward[choices], entry=self.entry[choices])

    @staticmethod
    def of_rows(row_of: Indices, rows: Rows, sure_reward: Array, reward: Array) -> "Outcomes":
        """One draw, of the next state, which pays the `reward` of its entry."""
        size = len(rows.indices)
        return Outcomes(
            sure_reward, row_of, rows.indptr, rows.probability, reward, rows.indices,
            np.zeros(size, np.int8), np.zeros((size, 2)),
        )  # fmt: skip

    @staticmethod
    def joined(laws: Sequence["Outcomes"]) -> "Outcomes":
        """The choices and the nodes of one after those of another."""
        if len(laws) == 1:
            return laws[0]
        first_node = np.cumsum([0, *(law.layers.first_node[-1] for law in laws)])
        first_row = offsets(np.array([len(law.start) - 1 for law in laws]))
        shifted = list(zip(laws, first_node, strict=False))
        return Outcomes(
            np.concatenate([law.sure_reward for law in laws]),
            np.concatenate([law.entry + first for law, first in shifted]),
            offsets(np.concatenate([np.diff(law.start) for law in laws])),
            np.concatenate([law.probability for law in laws]),
            np.concatenate([law.reward for law in laws]),
            np.concatenate([law.link - first * (law.link < 0) for law, first in shifted]),
            np.concatenate([law.noise for law in laws]),
            np.concatenate([law.shape for law in laws]),
            CarriedVariables.joined([law.layers for law in laws], first_row)
            if any(law.carried for law in laws)
            else None,
        )

    def walk(
        self,
        follow: Callable[[int, int], Iterable[int]] = range,
        simplify: Callable[[Law], Law] = dict,
        durations: "Outcomes | None" = None,
    ) -> Callable[[int], Law]:
        """A function from a choice to its law, before `sure_reward`. It visits a node once.

        `follow(first, last)` picks the branches to take from a node, and `simplify` may merge
        what follows a node. `durations` is the `law` of the model's timing.
        """
        known: dict[int, Law] = {}

        def onward(link: int) -> Law:
            if link >= 0:
                return {Outcome(link, 0): 1}
            if link not in known:
                law: Law = {}
                row, shift = row_and_shift(self.carried, ~link) if self.carried else (~link, 0)
                for b in follow(self.start.item(row), self.start.item(row + 1)):
                    chance, paid = self.probability.item(b), self.reward.item(b)
                    own = (self._draw(b),) if self.noise[b] else ()
                    later = onward(self.link.item(b) - int(shift))
                    taken = durations.reward.item(b) if durations else 0
                    for (state, reward, draws, time), probability in later.items():
                        outcome = Outcome(state, paid + reward, own + draws, taken + time)
                        law[outcome] = law.get(outcome, 0) + chance * probability
                known[link] = simplify(law)
            return known[link]

        return lambda choice: onward(~self.entry.item(choice))

    def _draw(self, branch: int) -> Draw:
        return Noise(self.noise[branch]), self.shape.item(branch, 0), self.shape.item(branch, 1)
