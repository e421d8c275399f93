"""A model that is given as numbers, checked, and built under any settings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from mdpdsl.interop import rounding
from mdpdsl.interop.matrices import CopiedRows, is_rounding, row_excess
from mdpdsl.model.actions import Action
from mdpdsl.model.arithmetic import (
    EPSILON,
    TINY,
    Arithmetic,
    Array,
    Doubles,
    Indices,
    Mask,
    Objects,
    objects,
    rational,
    to_float,
    zeros,
)
from mdpdsl.model.bounded import Bounded
from mdpdsl.model.criterion import Criterion, chosen_criterion
from mdpdsl.model.model import Model
from mdpdsl.model.outcomes import Outcomes
from mdpdsl.model.process import Payoff, Process, Timing
from mdpdsl.model.source import COUNTS, Settings, Source
from mdpdsl.model.states import NAME, POINT, States, Variable
from mdpdsl.model.transitions import Rows, offsets, owners, reduce_segments
from mdpdsl.model.untimed import instants_ahead
from mdpdsl.runtime import limits
from mdpdsl.runtime.errors import MAX_ERRORS, MdpError, SourceText, raise_together

DISCOUNT = "γ"


class Distributions(NamedTuple):
    """Distributions as they were `given`, and as doubles that sum to 1."""

    given: Rows
    rounded: Doubles
    error: float
    """No double is further than this share from its given number, scaled exactly."""
    notes: Sequence[str] = ()

    def rows(self, arithmetic: Arithmetic) -> Rows:
        if arithmetic is Arithmetic.FLOAT and self.rounded is self.given.probability:
            return self.given
        start, target = self.given.indptr, self.given.indices
        if arithmetic is Arithmetic.FLOAT:
            return Rows(start, target, self.rounded)
        if len(target) > limits.EXACT_TRANSITIONS:
            raise MdpError(
                f"the model has {len(target):,} transitions; "
                f"in fractions the limit is {limits.EXACT_TRANSITIONS:,}"
            )
        probabilities = _in(arithmetic, self.given.probability)
        totals = reduce_segments(np.add, probabilities, start)
        if (totals != 1).any():
            probabilities /= np.repeat(totals, self.given.lengths)
        return Rows(start, target, probabilities)


def scaled(rows: Rows) -> Distributions:
    """In proportion to these weights."""
    weights = rows.probability.astype(float)
    totals = np.repeat(reduce_segments(np.add, weights, rows.indptr), rows.lengths)
    additions = int(rows.lengths.max()) if (weights % 1).any() else 0
    return Distributions(rows, np.maximum(weights / totals, TINY), (additions + 2) * EPSILON)


def checked_distributions(
    copy: CopiedRows, subject: Callable[[int], str], states: States
) -> Distributions:
    """Refuse rows that are not distributions, naming each by `subject`, and scale the rest."""
    rows, excess = copy
    if excess is not None:
        return Distributions(rows, rows.probability, excess + 2 * EPSILON)
    probabilities, lengths = _in(Arithmetic.FLOAT, rows.probability), rows.lengths
    smallest = probabilities.min(initial=1)
    over = row_excess(probabilities, rows.indptr)
    excess, notes = float(abs(over).max()), []
    if not (smallest >= 0 and excess <= rounding.UNSEEN):
        _require_rounded(rows, probabilities, subject, states)
        notes = rounding.scaling_notes(1 + over, subject)
    if not is_rounding(excess, rows):
        probabilities, excess = probabilities / np.repeat(1 + over, lengths), EPSILON
    rounded = np.maximum(probabilities, TINY) if smallest < TINY else probabilities
    return Distributions(rows, rounded, excess + 2 * EPSILON, notes)


def _require_rounded(
    given: Rows, doubles: Doubles, subject: Callable[[int], str], states: States
) -> None:
    rows = Rows(given.indptr, given.indices, doubles)
    with np.errstate(all="ignore"):
        totals = reduce_segments(np.add, doubles, rows.indptr)
    is_sound = np.isfinite(totals) & (reduce_segments(np.minimum, doubles, rows.indptr) >= 0)
    gaps, slack = np.where(is_sound, abs(totals - 1), np.inf), rounding.single_slack(rows.lengths)
    # Only the rows that single precision does not explain have their digits counted.
    if len(off := np.flatnonzero(is_sound & (gaps > slack * (given.probability.dtype != object)))):
        some, values = given.take(off), rows.take(off).probability
        units = rounding.printed_units(values)
        if some.probability.dtype == object:
            units *= [isinstance(each, float) for each in some.probability]
        zeros = len(states) - some.lengths
        slack[off] = rounding.slack(values, units, owners(some.indptr), zeros)
    faulty, errors = np.flatnonzero(rounding.are_faulty(gaps, slack)), []
    for row in faulty[:MAX_ERRORS].tolist():
        error = rounding.wrong_sum(subject(row), totals[row], slack[row])
        if totals[row] == 0:
            error.hint = (
                "an unavailable action has the reward -inf, and an end is listed in `terminal`"
            )
        for target, wrong in [entry for entry in rows[row] if not entry[1] >= 0][:1]:
            error = MdpError(f"{subject(row)} gives {states[target]} the probability {wrong}")
        errors.append(error)
    if len(faulty) > MAX_ERRORS:
        errors[-1].context = f"{len(faulty):,} rows are faulty in all"
    raise_together(errors)


def check_rewards(rewards: Array, subject: Callable[[int], str]) -> None:
    """Refuse rewards and values that are not finite, or are so large that sums would not be."""
    limit = limits.LARGEST_REWARD
    for k in np.flatnonzero(~(abs(rewards) <= limit))[:1].tolist():
        raise MdpError(f"{subject(k)} is {rewards[k]}; it must lie between {-limit} and {limit}")


@dataclass(frozen=True, eq=False)
class ArrayModel:
    """Choice c pays `sure_reward[c]` and takes a branch k of its row, for `branch_reward[k]`.

    Numbers are doubles, which count as their printed decimals, or fractions.
    """

    states: States
    actions: Sequence[str]
    first_choice: Indices
    action_of: Indices
    row_of: Indices
    """Only choices with sure rewards share rows."""
    distributions: Distributions
    sure_reward: Array | None
    branch_reward: Doubles | None
    """Exactly one of the two rewards is given."""
    terminal_values: Doubles
    final_values: Doubles
    start: Distributions | None
    criterion: Criterion
    minimise: bool = False
    repeats_targets: bool = False
    """Whether branches with their own rewards may lead to the same state."""
    file: SourceText | None = None
    notes: Sequence[str] = ()
    branch_duration: Array | None = None
    is_race: Mask | None = None
    """Marks the choices whose distributions were given as rates."""
    counts: Doubles | None = None
    """How often each choice was seen, if its distribution was given as counts."""

    def build(self, settings: Settings) -> Model:
        seeds = settings.batch.get(COUNTS) or [settings.params.get(COUNTS)]
        own = self if seeds == [None] else self._redrawn(seeds, bool(settings.batch))
        process = own._process(settings)
        criterion = process.criterion
        has_discount = criterion.kind in ("discounted", "total") or criterion.discount != 1
        parameters = {DISCOUNT: criterion.discount} if has_discount else {}
        notes = (*self.notes, *self.distributions.notes)
        source = Source(self.build, settings, self.file, None, parameters, notes=notes)
        return Model(process, replace(source, counts=own.counts))

    def _redrawn(self, seeds: Sequence[Any], is_batch: bool) -> "ArrayModel":
        """A copy for each seed, whose rows follow the Dirichlet law of their counts."""
        seen, copies, count = self.distributions.given, len(seeds), len(self.states)
        counts, points = seen.probability.astype(float), np.arange(copies, dtype=np.int32)
        weights = np.concatenate([np.random.default_rng(seed).gamma(counts) for seed in seeds])

        def repeated(numbers: Any) -> Any:
            return None if numbers is None else np.tile(numbers, copies)

        def targets(rows: Rows) -> Indices:
            return np.add.outer(points * count, rows.indices).ravel()

        states, start = self.states, self.start
        if is_batch:
            names = Variable(NAME, states.named, repeated(np.arange(count)))
            states = States((Variable(POINT, range(copies), points.repeat(count)), names))
        if start:
            whole = offsets(np.array([copies * len(start.rounded)]))
            start = scaled(Rows(whole, targets(start.given), repeated(start.given.probability)))
        rows = Rows(offsets(repeated(seen.lengths)), targets(seen), np.maximum(weights, TINY))
        alike = ("action_of", "sure_reward", "branch_reward", "branch_duration", "counts")
        return replace(
            self,
            states=states,
            first_choice=offsets(repeated(np.diff(self.first_choice))),
            row_of=np.arange(len(rows), dtype=np.int32),
            distributions=scaled(rows),
            start=start,
            **{x: repeated(getattr(self, x)) for x in (*alike, "terminal_values", "final_values")},
        )

    def _process(self, settings: Settings) -> Process:
        arithmetic, criterion = settings.arithmetic, self._criterion(settings)
        transitions = branches = self.distributions.rows(arithmetic)
        error = self.distributions.error if arithmetic is Arithmetic.FLOAT else 0.0
        adds_branches = error and (self.branch_reward is not None or self.repeats_targets)
        sum_error = (int(branches.lengths.max()) + 2) * EPSILON if adds_branches else 0.0
        if self.repeats_targets:
            entries = owners(branches.indptr), branches.indices, branches.probability
            transitions = Rows.from_entries(*entries, len(branches))
        final_values = self.final_values if criterion.horizon else np.zeros(len(self.states))
        process = Process(
            states=self.states,
            actions=list(map(Action, self.actions)),
            first_choice=self.first_choice,
            action_of=self.action_of,
            row_of=self.row_of,
            transitions=transitions,
            probability_error=error + sum_error * self.repeats_targets,
            reward=self._payoff(branches, arithmetic, error + sum_error),
            minimise=self.minimise,
            terminal_values=_in(arithmetic, self.terminal_values),
            final_values=_in(arithmetic, final_values),
            start=self._start(arithmetic),
            start_is_given=self.start is not None,
            criterion=criterion,
            kept_outcomes=self._outcomes(branches, arithmetic) if settings.keep_outcomes else None,
            timing=self._timing(branches, arithmetic, error + sum_error),
        )
        if process.timing:
            criterion.require_suiting_time()
            instants_ahead(process, process.timing)
        return process

    def _criterion(self, settings: Settings) -> Criterion:
        """The settings lie over the table's criterion as they do over a text's."""
        own, discount, horizon = self.criterion, settings.discount, settings.horizon
        for name, value in settings.params.items():
            if name == COUNTS:
                continue
            if name not in (DISCOUNT, "gamma"):
                hint = f"its only parameter is the discount, {DISCOUNT}"
                raise MdpError(f"the model has no parameter {name}", hint=hint)
            discount = value if settings.discount is None else discount
        if settings.average:
            return criterion_from(settings.discount, horizon, average=True)
        if discount is None and horizon is None:
            return own
        discount = own.discount if discount is None else discount
        return criterion_from(discount, (own.horizon or None) if horizon is None else horizon)

    def _payoff(self, branches: Rows, arithmetic: Arithmetic, relative_error: float) -> Payoff:
        no_error = np.broadcast_to(0.0, len(self.action_of))
        if self.branch_reward is None:
            assert self.sure_reward is not None
            return Payoff(_in(arithmetic, self.sure_reward), no_error)
        rewards = _in(arithmetic, self.branch_reward)
        mean = reduce_segments(np.add, branches.probability * rewards, branches.indptr)
        if arithmetic is not Arithmetic.FLOAT:
            return Payoff(mean, no_error)
        sizes = abs(rewards)
        size = reduce_segments(np.add, branches.probability * sizes, branches.indptr)
        # What underflowed, or was rounded up to TINY, is wrong by less than this.
        underflow = np.maximum(reduce_segments(np.add, sizes, branches.indptr), 1) * TINY
        pays = reduce_segments(np.logical_or, rewards != 0, branches.indptr)
        return Payoff(mean, relative_error * size + pays * underflow)

    def _timing(self, branches: Rows, arithmetic: Arithmetic, error: float) -> Timing | None:
        if self.is_race is None and self.branch_duration is None:
            return None
        nothing, law = zeros(len(self.row_of), arithmetic), None
        is_race = np.zeros(len(nothing), bool) if self.is_race is None else self.is_race
        weights, duration = _in(arithmetic, self.distributions.given.probability), nothing
        rate = np.where(is_race, reduce_segments(np.add, weights, branches.indptr), nothing)
        if self.branch_duration is not None:
            times = _in(arithmetic, self.branch_duration)
            duration = reduce_segments(np.add, branches.probability * times, branches.indptr)
            law = Outcomes.of_rows(self.row_of, branches, nothing, times)
        rates, durations = (Bounded.exactly(each).widened(error) for each in (rate, duration))
        return Timing(is_race, rates, durations, Bounded.exactly(nothing), {}, law)

    def _start(self, arithmetic: Arithmetic) -> Array:
        count = len(self.states)
        if self.start is not None:
            given, start = self.start.rows(arithmetic), zeros(count, arithmetic)
            start[given.indices] = given.probability
            return start
        is_nonterminal = self.first_choice[1:] > self.first_choice[:-1]
        starts = int(np.count_nonzero(is_nonterminal))
        if arithmetic is not Arithmetic.FLOAT:
            return np.where(is_nonterminal, objects([Fraction(1, starts)]), zeros(1, arithmetic))
        return is_nonterminal / starts

    def _outcomes(self, branches: Rows, arithmetic: Arithmetic) -> Outcomes:
        def paid(rewards: Doubles | None, count: int) -> Array:
            return zeros(count, arithmetic) if rewards is None else _in(arithmetic, rewards)

        sure = paid(self.sure_reward, len(self.action_of))
        by_branch = paid(self.branch_reward, len(branches.indices))
        return Outcomes.of_rows(self.row_of, branches, sure, by_branch)


def reward_process(rows: Rows, rewards: Objects) -> ArrayModel:
    """At discount 1, with a row and a reward for each state but the last, which is terminal."""
    count, states = len(rows), States((), range(len(rows) + 1))
    choices, nothing = np.arange(count, dtype=np.int32), np.zeros(count + 1)
    distributions = checked_distributions(CopiedRows(rows), str, states)
    first_choice = offsets(np.arange(count + 1) < count)
    return ArrayModel(
        states, ["step"], first_choice, 0 * choices, choices, distributions, rewards, None,
        nothing, nothing, None, Criterion("total"),
    )  # fmt: skip


def criterion_from(discount: Any, horizon: Any, average: bool = False) -> Criterion:
    """As `chosen_criterion`, but the discount may be written out, as "9/10"."""
    if isinstance(discount, str):
        # Imported here, since a model of arrays otherwise does without the parser.
        from mdpdsl.compiler.lowering.criterion import read_discount

        discount = read_discount(discount)
    return chosen_criterion(discount, horizon, average)


def _in(arithmetic: Arithmetic, numbers: Array) -> Array:
    if arithmetic is Arithmetic.FLOAT:
        return numbers if numbers.dtype != object else _each(to_float, numbers).astype(float)
    return _each(lambda number: number if abs(number) == np.inf else rational(number), numbers)


def _each(convert: Callable[[Any], Any], numbers: Array) -> Objects:
    """Tables repeat a few numbers many times over."""
    return objects(map(lru_cache(maxsize=4096, typed=True)(convert), numbers.tolist()))
