"""What discounting keeps of a step that takes time, and what it loses."""

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from math import exp, expm1, log, log1p

import numpy as np

from mdpdsl.model.arithmetic import EPSILON, TINY, Arithmetic, Array, Number, Symbolic, as_written
from mdpdsl.model.bounded import Bounded
from mdpdsl.model.criterion import Criterion
from mdpdsl.model.outcomes import Outcomes
from mdpdsl.model.process import Timing
from mdpdsl.model.transitions import Rows, owners
from mdpdsl.runtime.errors import NotExact

LONGEST_EXACT = 1000
"""A higher power of the discount makes fractions too long."""


def rate_of(criterion: Criterion) -> float:
    """α, where the discount for each unit of time is exp(−α)."""
    if criterion.rate is not None:
        return float(criterion.rate)
    discount = criterion.discount
    return -log1p(discount - 1) if discount > 0.5 else -log(discount)


@dataclass(frozen=True)
class Discounting:
    criterion: Criterion
    arithmetic: Arithmetic

    @cached_property
    def rate(self) -> Number:
        """In the model's own kind of number."""
        if self.arithmetic is Arithmetic.FLOAT:
            return rate_of(self.criterion)
        if self.criterion.rate is None:
            self._refuse_if_exact("the rate −log γ", "write `discount rate α = ...`")
            return Fraction(rate_of(self.criterion))
        return self.criterion.rate

    def of_steps(self, timing: Timing) -> tuple[Array, Array, Bounded]:
        """What is kept and lost over a race or a sure duration, and what divides the payoffs.

        A race at the rate q keeps q / (q + α), and its payoffs for each unit of time last for
        1 / (q + α).
        """
        kept, lost = self._after(timing.law.sure_reward if timing.law else timing.duration.values)
        if not timing.is_race.any():
            return kept, lost, timing.steps
        alphas = np.where(timing.is_race, 0 * kept + self.rate, 0 * kept)
        rates = Bounded.exactly(alphas).widened(4 * EPSILON)
        divisor = timing.steps.plus(rates)
        kept = np.where(timing.is_race, timing.rate.values / divisor.values, kept)
        return kept, np.where(timing.is_race, rates.values / divisor.values, lost), divisor

    def require_exact(self, timing: Timing) -> None:
        self.of_steps(timing)
        if timing.law:
            self._after(timing.law.reward)

    def of_outcomes(self, law: Outcomes, stop: int) -> tuple[Rows, int]:
        """Each chance node's discounted next states, with the rest in `stop`; and the layers."""
        nodes, (kept, lost) = owners(law.start), self._after(law.reward)
        targets = np.where(law.link >= 0, law.link, stop + 1 + ~law.link)
        entries = (
            np.concatenate([nodes, nodes[lost != 0]]),
            np.concatenate([targets, np.full(np.count_nonzero(lost), stop)]),
            np.concatenate([law.probability * kept, (law.probability * lost)[lost != 0]]),
        )
        rows = Rows.from_entries(*entries, len(law.start) - 1)
        stay = Rows.certain(np.arange(stop + 1), kept.dtype == object)
        onward, layers = Rows.stack([stay, rows]), 1
        while rows.indices.max() > stop:
            rows, layers = rows.then(onward), layers + 1
        return rows, layers

    def error(self, timing: Timing) -> float:
        """Of one factor, as a share of it. An exponent multiplies the error of its duration."""
        if self.arithmetic is not Arithmetic.FLOAT:
            return 0.0
        law, terms, exponent = timing.law, 0, 0.0
        if law:
            longest = max(law.sure_reward.max(), law.reward.max())
            terms, exponent = int(np.diff(law.start).max()), min(self.rate * longest, -log(TINY))
        given = max(timing.rate.relative_error, timing.duration.relative_error)
        return (2 + exponent) * (given + 6 * EPSILON) + 2 * terms * EPSILON

    def _after(self, durations: Array) -> tuple[Array, Array]:
        """γ^d and 1 − γ^d, each with all its digits."""
        if self.arithmetic is Arithmetic.FLOAT:
            exponent = -self.rate * durations
            return np.maximum(np.exp(exponent), TINY), -np.expm1(exponent)
        powers = {duration: self._power(duration) for duration in set(durations)}
        kept = np.array([powers[duration] for duration in durations], object)
        return kept, 1 - kept

    def _power(self, duration: Number) -> Number:
        if duration == 0:
            return Fraction(1)
        is_whole = not isinstance(duration, Symbolic) and duration % 1 == 0
        if is_whole and self.criterion.rate is None and duration <= LONGEST_EXACT:
            return self.criterion.discount ** int(duration)
        hint = "write `discount γ = ...` with durations that are short, whole and not symbols"
        self._refuse_if_exact(f"the discount over a duration of {as_written(duration)}", hint)
        exponent = -rate_of(self.criterion) * duration
        if exponent > -1:
            return 1 + Fraction(expm1(exponent))
        return Fraction(max(exp(exponent), TINY))

    def _refuse_if_exact(self, what: str, hint: str) -> None:
        if self.arithmetic is Arithmetic.EXACT:
            raise NotExact(
                f"{what} is computed in double precision, so no exact answer can rest on it",
                hint=f"for fractions or formulas, {hint}",
            )
