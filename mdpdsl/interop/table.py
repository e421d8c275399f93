"""A model that is given as numbers, checked, and built under any settings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from mdpdsl import limits
from mdpdsl.arithmetic import (
    EPSILON,
    TINY,
    Arithmetic,
    Array,
    Number,
    objects,
    rational,
    to_float,
)
from mdpdsl.errors import MOST_ERRORS, MdpError, raise_together
from mdpdsl.interop.matrices import Copy, is_rounding
from mdpdsl.model import Criterion, Model, Payoff, Settings, chosen_criterion, zeros
from mdpdsl.outcomes import Outcomes
from mdpdsl.rows import Rows, owners, reduce_segments
from mdpdsl.states import States

SUM_TOLERANCE = 1e-9
WIDE_EPSILON = float(np.finfo(np.longdouble).eps)
DISCOUNT = "γ"


class Chances(NamedTuple):
    """Distributions as they were `given`, and as doubles that sum to 1."""

    given: Rows
    rounded: Array
    error: float
    """No double is further than this share from its given number, scaled exactly."""

    def rows(self, arithmetic: Arithmetic) -> Rows:
        start, target = self.given.start, self.given.target
        if arithmetic is Arithmetic.FLOAT:
            return Rows(start, target, self.rounded)
        if len(target) > limits.EXACT_TRANSITIONS:
            raise MdpError(
                f"the model has {len(target):,} transitions; "
                f"in fractions the limit is {limits.EXACT_TRANSITIONS:,}"
            )
        shares = _in(arithmetic, self.given.probability)
        totals = reduce_segments(np.add, shares, start)
        if (totals != 1).any():
            shares /= np.repeat(totals, self.given.lengths)
        return Rows(start, target, shares)


def checked_chances(copy: Copy, subject: Callable[[int], str], states: States) -> Chances:
    """Refuse rows that are not distributions, naming each by `subject`, and scale the rest."""
    rows, excess = copy
    if excess is not None:
        return Chances(rows, rows.probability, excess + 2 * EPSILON)
    shares, lengths = _in(Arithmetic.FLOAT, rows.probability), rows.lengths
    smallest = shares.min(initial=1)
    with np.errstate(all="ignore"):
        totals = reduce_segments(np.add, shares.astype(np.longdouble), rows.start)
    excess = float(abs(totals - 1).max())
    if not (smallest >= 0 and excess <= SUM_TOLERANCE + EPSILON):
        _refuse(Rows(rows.start, rows.target, shares), totals, subject, states)
    if not is_rounding(excess, rows):
        shares, excess = shares / np.repeat(totals.astype(float), lengths), EPSILON
    error = excess + 2 * EPSILON + int(lengths.max()) * WIDE_EPSILON
    return Chances(rows, np.maximum(shares, TINY) if smallest < TINY else shares, error)


def _refuse(rows: Rows, totals: Array, subject: Callable[[int], str], states: States) -> None:
    lowest = reduce_segments(np.minimum, rows.probability, rows.start)
    faulty = np.flatnonzero(~((lowest >= 0) & (abs(totals - 1) <= SUM_TOLERANCE + EPSILON)))
    errors = []
    for row in faulty[:MOST_ERRORS].tolist():
        total, hint = float(totals[row]), ""
        message = f"the probabilities of {subject(row)} sum to {total:.12g}, not 1"
        if total == 0:
            hint = "an unavailable action has the reward -inf, and an end is listed in `terminal`"
        elif abs(total - 1) < 1e-5:
            hint = "if single precision did this, make them doubles and divide each row by its sum"
        for target, share in [(t, share) for t, share in rows[row] if not share >= 0][:1]:
            message, hint = f"{subject(row)} gives {states[target]} the probability {share}", ""
        errors.append(MdpError(message, hint=hint))
    if len(faulty) > MOST_ERRORS:
        errors[-1].context = f"{len(faulty):,} rows are faulty in all"
    raise_together(errors)


def check_amounts(amounts: Array, subject: Callable[[int], str]) -> None:
    """Refuse rewards and values that are not finite, or are so large that sums would not be."""
    most = limits.LARGEST_REWARD
    if amounts.dtype == object or not -most <= amounts.min() <= amounts.max() <= most:
        for index in np.flatnonzero(~(abs(amounts) <= most))[:1].tolist():
            raise MdpError(
                f"{subject(index)} is {amounts[index]}; it must lie between {-most} and {most}"
            )


@dataclass(frozen=True, eq=False)
class Table:
    """Choice c pays `sure_reward[c]` and takes a branch k of row c, which pays `branch_reward[k]`.

    Numbers are doubles, which count as their printed decimals, or fractions.
    """

    states: States
    actions: Sequence[str]
    first_choice: Array
    action_of: Array
    chances: Chances
    sure_reward: Array | None
    branch_reward: Array | None
    """Exactly one of the two rewards is given."""
    terminal_values: Array
    final_values: Array
    start: Chances | None
    criterion: Criterion
    minimise: bool = False
    repeats_targets: bool = False
    row_of: Array | None = None
    """The row of each choice, where choices with sure rewards share rows."""

    @property
    def _rows_of_choices(self) -> Array:
        return (
            np.arange(len(self.action_of), dtype=np.int32) if self.row_of is None else self.row_of
        )

    def build(self, settings: Settings) -> Model:
        arithmetic, count = settings.arithmetic, len(self.states)
        criterion = self._criterion(settings)
        transitions = branches = self.chances.rows(arithmetic)
        error = self.chances.error if arithmetic is Arithmetic.FLOAT else 0.0
        if error and (self.repeats_targets or self.branch_reward is not None):
            adding = (int(branches.lengths.max()) + 2) * EPSILON
        else:
            adding = 0.0
        if self.repeats_targets:
            row = owners(branches.start)
            transitions = Rows.from_entries(
                row, branches.target, branches.probability, len(branches)
            )
        has_discount = criterion.kind in ("discounted", "total") or criterion.discount != 1
        return Model(
            states=self.states,
            actions=self.actions,
            first_choice=self.first_choice,
            action_of=self.action_of,
            row_of=self._rows_of_choices,
            transitions=transitions,
            probability_error=error + adding * self.repeats_targets,
            reward=self._payoff(branches, arithmetic, error + adding),
            minimise=self.minimise,
            terminal_values=_in(arithmetic, self.terminal_values),
            final_values=(
                _in(arithmetic, self.final_values)
                if criterion.horizon
                else zeros(count, arithmetic)
            ),
            start=self._start(arithmetic),
            start_is_given=self.start is not None,
            criterion=criterion,
            settings=settings,
            build=self.build,
            parameters={DISCOUNT: criterion.discount} if has_discount else {},
            kept_outcomes=self._outcomes(branches, arithmetic) if settings.keep_outcomes else None,
        )

    def _criterion(self, settings: Settings) -> Criterion:
        """The settings lie over the table's criterion as they do over a text's."""
        own, discount, horizon = self.criterion, settings.discount, settings.horizon
        for name, value in settings.params.items():
            if name not in (DISCOUNT, "gamma"):
                hint = f"its only parameter is the discount, {DISCOUNT}"
                raise MdpError(f"the model has no parameter {name}", hint=hint)
            discount = value if settings.discount is None else discount
        if settings.average:
            return criterion_from(settings.discount, horizon, average=True)
        if discount is None and horizon is None:
            return own
        return criterion_from(
            own.discount if discount is None else discount,
            (own.horizon or None) if horizon is None else horizon,
        )

    def _payoff(self, branches: Rows, arithmetic: Arithmetic, share_wrong: float) -> Payoff:
        no_error = _constant(0.0, len(self.action_of))
        if self.branch_reward is None:
            assert self.sure_reward is not None
            return Payoff(_in(arithmetic, self.sure_reward), no_error)
        amounts = _in(arithmetic, self.branch_reward)
        mean = reduce_segments(np.add, branches.probability * amounts, branches.start)
        if arithmetic is not Arithmetic.FLOAT:
            return Payoff(mean, no_error)
        sizes = abs(amounts)
        size = reduce_segments(np.add, branches.probability * sizes, branches.start)
        # What underflowed, or was raised to TINY, is wrong by less than this.
        slight = np.maximum(reduce_segments(np.add, sizes, branches.start), 1) * TINY
        pays = reduce_segments(np.logical_or, amounts != 0, branches.start)
        return Payoff(mean, share_wrong * size + pays * slight)

    def _start(self, arithmetic: Arithmetic) -> Array:
        count = len(self.states)
        if self.start is not None:
            given, start = self.start.rows(arithmetic), zeros(count, arithmetic)
            start[given.target] = given.probability
            return start
        is_live = self.first_choice[1:] > self.first_choice[:-1]
        live = int(np.count_nonzero(is_live))
        if arithmetic is not Arithmetic.FLOAT:
            return np.where(is_live, objects([Fraction(1, live)]), zeros(1, arithmetic))
        return _constant(1 / count, count) if live == count else is_live / live

    def _outcomes(self, branches: Rows, arithmetic: Arithmetic) -> Outcomes:
        def paid(amounts: Array | None, count: int) -> Array:
            return zeros(count, arithmetic) if amounts is None else _in(arithmetic, amounts)

        size = len(branches.target)
        return Outcomes(
            sure_reward=paid(self.sure_reward, len(self.action_of)),
            entry=self._rows_of_choices,
            start=branches.start,
            probability=branches.probability,
            reward=paid(self.branch_reward, size),
            link=branches.target,
            noise=np.zeros(size, np.int8),
            shape=np.zeros((size, 2)),
        )


def criterion_from(discount: Any, horizon: Any, average: bool = False) -> Criterion:
    """As `chosen_criterion`, but the discount may be written out, as "9/10"."""
    if isinstance(discount, str):
        from mdpdsl.compiler import compile_program
        from mdpdsl.language import read_program

        # The language reads it, in the smallest model that has a discount.
        reader = compile_program(read_program("s --> s", "discount"), Settings(discount=discount))
        discount = reader.criterion.discount
    return chosen_criterion(discount, horizon, average)


@lru_cache(maxsize=64)
def _constant(number: float, count: int) -> Array:
    return np.broadcast_to(number, count)


def _in(arithmetic: Arithmetic, numbers: Array) -> Array:
    if arithmetic is Arithmetic.FLOAT:
        return numbers if numbers.dtype != object else _each(to_float, numbers).astype(float)
    return _each(rational, numbers)


def _each(convert: Callable[[Number], Number], numbers: Array) -> Array:
    """Tables repeat a few numbers many times over."""
    return objects(map(lru_cache(maxsize=4096, typed=True)(convert), numbers.tolist()))
