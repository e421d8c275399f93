"""The one form that every criterion is reduced to: maximise, with a choice in every state."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mdpdsl.model.arithmetic import (
    EPSILON,
    TINY,
    TINY_ERROR,
    UNDERFLOW,
    Array,
    Doubles,
    Indices,
    Mask,
    Number,
    is_finite,
    to_float,
)
from mdpdsl.model.bounded import Bounded
from mdpdsl.model.factored import stacked
from mdpdsl.model.policy import Policy
from mdpdsl.model.process import Payoff, Process
from mdpdsl.model.transitions import (
    Rows,
    Transitions,
    first_in_segments,
    offsets,
    owners,
    reduce_segments,
)

STOP = -1
"""The `origin` of a choice that the model does not have."""


@dataclass(frozen=True, eq=False)
class Problem:
    """As in `Process`, but a row may be empty: its choice pays its reward and *stops*.

    A policy here is an array that holds one choice for each state.
    """

    first: Indices
    row_of: Indices
    rows: Transitions
    reward: Array
    reward_error: Doubles
    probability_error: float
    discount: Number
    one_minus_discount: Number
    """1 − discount, rounded on its own, because near 1 the difference would lose its digits."""
    origin: Indices | None = None
    """The model's number for each choice, where that is not its number here."""
    cut_mass: float = 0
    """The most probability that a row may give to the wrong next states."""
    may_lack_edges: bool = False

    def __len__(self) -> int:
        return len(self.first) - 1

    @property
    def is_exact(self) -> bool:
        return bool(self.reward.dtype == object)

    @property
    def gamma(self) -> float:
        """The discount, for the work that is done in doubles alone."""
        return float(self.discount)

    @property
    def bounded_reward(self) -> Bounded:
        return Bounded(self.reward, self.reward_error)

    @cached_property
    def state_of(self) -> Indices:
        return owners(self.first)

    @cached_property
    def stops(self) -> Mask:
        return np.asarray(self.rows.is_empty[self.row_of])

    @cached_property
    def can_stop(self) -> bool:
        return bool(np.count_nonzero(self.rows.is_empty))

    @cached_property
    def rounding(self) -> float:
        """The error of one backup, as a share of the largest value."""
        return self.probability_error + (self.rows.terms + 4) * EPSILON + 2 * self.cut_mass

    @cached_property
    def worst_reward_error(self) -> float:
        return max_norm(self.reward_error) + EPSILON * self.largest_reward

    @cached_property
    def largest_reward(self) -> float:
        return max_norm(self.reward)

    @cached_property
    def has_tiny_probabilities(self) -> bool:
        return self.rows.least_probability < 1e20 * TINY

    def absolute_error(self, values: Doubles, bounds: Doubles) -> float:
        """What tiny probabilities and a cut tail may add to a mean of these values."""
        share = 2 * self.cut_mass + (TINY_ERROR if self.has_tiny_probabilities else 0)
        return share * (max_norm(values) + max_norm(bounds)) + UNDERFLOW if share else 0

    def reward_sizes(self, choices: Indices) -> Doubles:
        """The mean size of each reward. Where its terms cancel, its error shows their size."""
        by_error = self.reward_error[choices] / (2 * self.rounding + 1e-13)
        return np.asarray(np.maximum(abs(self.reward[choices]), by_error))

    @property
    def size(self) -> int:
        """The work in one backup."""
        return self.rows.work + len(self.row_of)

    @property
    def has_choices(self) -> bool:
        return len(self.reward) > len(self)

    def origins(self, choices: Indices | None = None) -> Indices:
        """The model's numbers for these choices, or for all."""
        choices = np.arange(len(self.row_of), dtype=np.int32) if choices is None else choices
        return choices if self.origin is None else self.origin[choices]

    def zeros(self, count: int | None = None) -> Array:
        count = len(self) if count is None else count
        return np.full(count, self.one_minus_discount * 0, self.reward.dtype)

    def paying(self, reward: Array, error: Doubles | None = None) -> Problem:
        error = np.broadcast_to(0.0, len(reward)) if error is None else error
        return replace(self, reward=reward, reward_error=error)

    def take(self, choices: Indices, first: Indices | None = None) -> Problem:
        """Only these choices, which are in the order of their states."""
        return replace(
            self,
            first=np.searchsorted(choices, self.first).astype(np.int32) if first is None else first,
            row_of=self.row_of[choices],
            reward=self.reward[choices],
            reward_error=self.reward_error[choices],
            origin=self.origins(choices),
        )

    def with_own_rows(self, rows: Transitions) -> Problem:
        """Each choice has a row to itself, which is the one with its number."""
        return replace(self, rows=rows, row_of=np.arange(len(rows), dtype=np.int32))

    def with_stops(
        self, states: Indices, reward: Array | None = None, stay: bool = False
    ) -> Problem:
        """Give each of these states a last choice, which stops, or else stays put.

        By default it pays 0.
        """
        if not len(states):
            return self
        reward = self.zeros(len(states)) if reward is None else reward
        added = replace(Rows.certain(states), probability=self.zeros(len(states)) + 1)
        at = self.first[states + 1]
        return replace(
            self,
            first=self.first + offsets(np.bincount(states, minlength=len(self))),
            row_of=np.insert(self.row_of, at, len(self.rows) + stay * np.arange(len(states))),
            rows=stacked([self.rows, added]) if stay else self.rows.with_empty_row(),
            reward=np.insert(self.reward, at, reward),
            reward_error=np.insert(self.reward_error, at, TINY * (abs(reward) == TINY)),
            origin=np.insert(self.origins(), at, STOP),
        )

    def restricted(self, choices: Indices, stay: bool) -> Problem:
        """Only these choices. A state that is left with none stops, or else stays put, for 0.

        The `origin` of each choice is its number here, and not in the model.
        """
        part = replace(self, origin=None).take(choices)
        return part.with_stops(np.flatnonzero(np.diff(part.first) == 0), stay=stay)

    def with_discount(self, one_minus_discount: float) -> Problem:
        return replace(self, discount=1 - one_minus_discount, one_minus_discount=one_minus_discount)

    def listed(self) -> Problem:
        return replace(self, rows=self.rows.listed) if self.rows.is_factored else self

    def chain(self, policy: Indices) -> Transitions:
        """The rows of these choices: for a policy, its Markov chain."""
        return self.rows.take(self.row_of[policy])

    def converted(self, convert: Callable[[Number], Any], dtype: type) -> Problem:
        def each(numbers: Array) -> Array:
            return np.fromiter(map(convert, numbers), dtype)

        return replace(
            self,
            rows=replace(self.rows.listed, probability=each(self.rows.listed.probability)),
            reward=each(self.reward),
            discount=convert(self.discount),
            one_minus_discount=convert(self.one_minus_discount),
        )

    def in_doubles(self) -> Problem:
        """An exact problem is rounded, to find a good policy fast."""
        return self.converted(to_float, float) if self.is_exact else self


def max_norm(numbers: Doubles) -> float:
    # An array that repeats one number, as many errors do, need not be read through.
    if numbers.strides == (0,) and len(numbers):
        return float(abs(numbers[0]))
    return float(max(numbers.max(), -numbers.min())) if len(numbers) else 0.0


def choices_of(model: Process, payoff: Payoff) -> Problem:
    """The model's own choices, in which a terminal state has none yet."""
    discount = model.criterion.discount
    convert = (lambda number: number) if model.is_exact else to_float
    return Problem(
        model.first_choice, model.row_of, model.transitions, *payoff, model.probability_error,
        convert(discount), convert(1 - discount), cut_mass=model.cut_mass,
        may_lack_edges=model.may_lack_edges,
    )  # fmt: skip


def problem_of(
    model: Process, payoff: Payoff, ends: Array, sign: int, policy: Policy | None = None
) -> Problem:
    """Maximise `sign * payoff`, where terminal states are worth `ends`.

    Under a policy, each state has one choice: the mixture of those that the policy takes.
    """
    problem = choices_of(model, payoff if sign > 0 else Payoff(-payoff.mean, payoff.error))
    if policy is not None:
        problem = _mixed(problem, policy)
    terminal = model.is_terminal.nonzero()[0]
    if policy is not None and policy.undefined is not None:
        # No other state leads to these, so they may as well be terminal.
        problem = problem.take(np.flatnonzero(~policy.undefined[problem.state_of]))
        terminal = np.flatnonzero(model.is_terminal | policy.undefined)
    if model.criterion.is_average:
        gains = np.where(is_finite(ends[terminal]), problem.zeros(1), sign * ends[terminal])
        return problem.with_stops(terminal, gains, stay=True)
    return problem.with_stops(terminal, sign * ends[terminal])


def _mixed(problem: Problem, policy: Policy) -> Problem:
    if policy.is_deterministic:
        return problem.take(policy.choices).with_own_rows(problem.chain(policy.choices))
    live = np.flatnonzero(policy.rows.lengths).astype(np.int32)
    mixing, error = (2 * policy.rows.terms + 4) * EPSILON, np.zeros(len(live))
    if not problem.is_exact:
        error = policy.rows.expect(problem.reward_error + mixing * abs(problem.reward))[live]
    return replace(
        problem.with_own_rows(policy.transitions().take(live)),
        first=offsets(policy.rows.lengths > 0),
        reward=policy.rows.expect(problem.reward)[live],
        reward_error=error,
        probability_error=problem.probability_error + mixing,
    )


def across_state(operation: np.ufunc, numbers: Array, first: Indices) -> Array:
    """For each choice, the sum, say, or the greatest of the numbers of its state's choices."""
    return reduce_segments(operation, numbers, first).repeat(first[1:] - first[:-1])


def argmax_in_segments(numbers: Array, start: Indices) -> Indices:
    """The place of the first greatest number in each segment."""
    is_greatest = numbers == across_state(np.maximum, numbers, start)
    return first_in_segments(np.asarray(is_greatest, bool), start)
