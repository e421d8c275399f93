"""A model that is given as numbers, checked, and built under any settings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mdpdsl.interop.distributions import Distributions, checked_distributions, held_as, scaled
from mdpdsl.model.actions import Action
from mdpdsl.model.arithmetic import EPSILON, TINY, Arithmetic, Array, Doubles, Indices, Mask, zeros
from mdpdsl.model.bounded import Bounded
from mdpdsl.model.criterion import Criterion, chosen_criterion
from mdpdsl.model.model import Model
from mdpdsl.model.outcomes import Outcomes
from mdpdsl.model.process import Payoff, Process, Timing
from mdpdsl.model.source import COUNTS, Settings, Source
from mdpdsl.model.states import NAME, POINT, States, Variable
from mdpdsl.model.transitions import Rows, copied, offsets, owners, reduce_segments
from mdpdsl.model.untimed import instants_ahead
from mdpdsl.runtime import limits
from mdpdsl.runtime.errors import MdpError, SourceText

DISCOUNT = "γ"
TOTAL = Criterion("total")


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
    sure_reward: Array | None = None
    branch_reward: Doubles | None = None
    """At most one of the two rewards is given. Amounts and values that are not given are 0."""
    terminal_values: Doubles | None = None
    final_values: Doubles | None = None
    start: Distributions | None = None
    criterion: Criterion = TOTAL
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
            return copied(rows.indices, copies, count)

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
        final_values = self.final_values if criterion.horizon else None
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
            terminal_values=_or_zeros(arithmetic, self.terminal_values, len(self.states)),
            final_values=_or_zeros(arithmetic, final_values, len(self.states)),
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
            return Payoff(_or_zeros(arithmetic, self.sure_reward, len(no_error)), no_error)
        rewards = held_as(arithmetic, self.branch_reward)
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
        weights, duration = held_as(arithmetic, self.distributions.given.probability), nothing
        rate = np.where(is_race, reduce_segments(np.add, weights, branches.indptr), nothing)
        if self.branch_duration is not None:
            times = held_as(arithmetic, self.branch_duration)
            duration = reduce_segments(np.add, branches.probability * times, branches.indptr)
            law = Outcomes.of_rows(self.row_of, branches, nothing, times)
        rates, durations = (Bounded.exactly(each).widened(error) for each in (rate, duration))
        return Timing(is_race, rates, durations, Bounded.exactly(nothing), {}, law)

    def _start(self, arithmetic: Arithmetic) -> Array:
        if self.start is None:
            is_nonterminal = np.diff(self.first_choice) > 0
            return held_as(arithmetic, is_nonterminal.astype(float)) / int(is_nonterminal.sum())
        given, start = self.start.rows(arithmetic), zeros(len(self.states), arithmetic)
        start[given.indices] = given.probability
        return start

    def _outcomes(self, branches: Rows, arithmetic: Arithmetic) -> Outcomes:
        sure = _or_zeros(arithmetic, self.sure_reward, len(self.action_of))
        by_branch = _or_zeros(arithmetic, self.branch_reward, len(branches.indices))
        return Outcomes.of_rows(self.row_of, branches, sure, by_branch)


def _or_zeros(arithmetic: Arithmetic, numbers: Array | None, count: int) -> Array:
    return zeros(count, arithmetic) if numbers is None else held_as(arithmetic, numbers)


def reward_process(rows: Rows, rewards: Array) -> ArrayModel:
    """At discount 1, with a row and a reward for each state but the last, which is terminal."""
    states, choices = States((), range(len(rows) + 1)), np.arange(len(rows), dtype=np.int32)
    first_choice = offsets(np.arange(len(states)) < len(rows))
    distributions = checked_distributions(rows, str, states)
    return ArrayModel(states, ["step"], first_choice, 0 * choices, choices, distributions, rewards)


def criterion_from(discount: Any, horizon: Any, average: bool = False) -> Criterion:
    """As `chosen_criterion`, but the discount may be written out, as "9/10"."""
    if isinstance(discount, str):
        # Imported here, since a model of arrays otherwise does without the parser.
        from mdpdsl.compiler.lowering.criterion import read_discount

        discount = read_discount(discount)
    return chosen_criterion(discount, horizon, average)
