"""Values along one symbol, piece by piece. A piece ends at a root of one of its conditions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from fractions import Fraction
from itertools import pairwise
from math import inf, nan
from typing import NamedTuple

from flint import fmpq_poly

from mdpdsl.model.arithmetic import magnitude
from mdpdsl.model.rationals import to_flint
from mdpdsl.runtime import progress
from mdpdsl.runtime.errors import MdpError
from mdpdsl.symbolic.evaluation import Stage
from mdpdsl.symbolic.optimality import Condition, Verdict, best_rules, verdict_at, verdict_on
from mdpdsl.symbolic.process import Rule, SymbolicProcess
from mdpdsl.symbolic.ratios import Exact, Point, Polynomial, Ratio, univariate, value_at
from mdpdsl.symbolic.roots import Irrational, Real, just_above, roots_between


@dataclass(frozen=True, eq=False)
class Piece:
    """One policy and its formulas. With several symbols it has conditions in place of ends."""

    stages: Sequence[Stage]
    low: Real = nan
    high: Real = nan
    has_low: bool = False
    has_high: bool = False
    holes: tuple[Real, ...] = ()
    """Points between the ends at which the formulas do not hold."""
    conditions: Sequence[Condition] = ()
    odd_backups: tuple[Real, ...] = ()
    """Points at which the values hold, but the formulas for Q or the bias do not."""

    @property
    def ends(self) -> tuple[Real, ...]:
        return (self.low, self.high) if self.low == self.low else ()

    @property
    def rules(self) -> list[Rule]:
        return [stage.rule for stage in self.stages]

    def for_backups(self) -> Piece:
        odd = self.odd_backups
        return replace(
            self,
            has_low=self.has_low and self.low not in odd,
            has_high=self.has_high and self.high not in odd,
            holes=(*self.holes, *(each for each in odd if self.low < each < self.high)),
        )

    def holds_at(self, value: Real) -> bool:
        is_end = (self.has_low and value == self.low) or (self.has_high and value == self.high)
        return is_end or (self.low < value < self.high and value not in self.holes)


class Reason(Enum):
    INVALID = auto()
    """A probability or the discount is not between 0 and 1."""
    UNDEFINED = auto()
    """The model divides by zero."""
    POLE = auto()
    """A value grows without bound towards the point."""
    JUMP = auto()
    """An edge vanishes, a loop becomes free or the discount 1, and the answer is another."""
    UNBOUNDED = auto()
    NO_LIMIT = auto()


class Gap(NamedTuple):
    """An interval without a formula, or a point if its ends are equal."""

    low: Real
    high: Real
    reason: Reason
    state: int | None = None


@dataclass(frozen=True, eq=False)
class Line:
    """A process in one symbol, under the `given` rules or else the best."""

    process: SymbolicProcess
    symbol: str
    probabilities: Sequence[Ratio]
    """All that must not be negative."""
    poles: Sequence[Polynomial]
    given: Sequence[Rule] | None

    def divide(self, low: Real, high: Real) -> tuple[list[Piece], list[Gap]]:
        edges = [*map(univariate, self.poles), *(each.dense[0] for each in self.probabilities)]
        cuts = sorted({root for each in edges for root in roots_between(each, low, high)})
        pieces: list[Piece] = []
        gaps: list[Gap] = []
        # Between two cuts, the model is valid throughout or nowhere, and keeps its graph.
        for left, right in pairwise([low, *cuts, high]):
            inside = {self.symbol: just_above(left, right)}
            if any(value_at(each, inside) < 0 for each in self.probabilities):
                _add_gap(gaps, Gap(left, right, Reason.INVALID))
                continue
            for start, end, (stages, _, fault) in self._walk(left, right, pieces):
                if fault:
                    reason = Reason.UNBOUNDED if fault.is_unbounded else Reason.NO_LIMIT
                    _add_gap(gaps, Gap(start, end, reason, fault.state))
                else:
                    _add_piece(pieces, Piece(stages, start, end))
        return self._settle_points(pieces, gaps)

    def _walk(
        self, low: Real, high: Real, pieces: Sequence[Piece]
    ) -> Iterator[tuple[Real, Real, Verdict]]:
        """A policy that is right just above `low` holds up to the first root of its conditions.

        The rivals that end one piece usually make the next. Otherwise the process is solved at a
        point. If a root comes before that point, there is a narrow piece between: try closer.
        """
        limit, guess = high, None
        while low < high:
            point = {self.symbol: just_above(low, limit)}
            progress.report(f"finding piece {len(pieces) + 1} of the formula")
            before = pieces[-1].rules if pieces else None
            rules = self.given or guess or best_rules(self.process.at(point), before)
            verdict = verdict_on(self.process, rules, point, is_best=not self.given)
            limit = _first_root(verdict, point, low, high)
            inside = {self.symbol: just_above(low, limit)}
            is_right = verdict.holds_at(inside) if guess else limit > point[self.symbol]
            guess = None
            if is_right:
                yield low, limit, verdict
                guess = _with_rivals(verdict, limit) if limit < high else None
                low, limit = limit, high

    def _settle_points(self, pieces: list[Piece], gaps: list[Gap]) -> tuple[list[Piece], list[Gap]]:
        """Decide which ends, and which seams of merged pieces, the formulas cover."""
        settled, failures = [], []
        for piece in pieces:
            points = [x for x in (piece.low, *piece.holes, piece.high) if x not in (-inf, inf)]
            found = [gap for each in points if (gap := self._gap_at(piece, each, gaps))]
            good = set(points) - {gap.low for gap in found}
            holes = tuple(each for each in piece.holes if each not in good)
            has_low, has_high = piece.low in good, piece.high in good
            odd = tuple(each for each in sorted(good) if not self._backups_agree(piece, each))
            settled.append(
                Piece(piece.stages, piece.low, piece.high, has_low, has_high, holes, (), odd)
            )
            failures += found
        missed = {g.low: g for g in failures if not any(each.holds_at(g.low) for each in settled)}
        return settled, sorted([*gaps, *missed.values()], key=lambda gap: gap[:2])

    def _gap_at(self, piece: Piece, value: Real, intervals: Sequence[Gap]) -> Gap | None:
        if any(_vanishes(univariate(pole), value) for pole in self.poles):
            return Gap(value, value, Reason.UNDEFINED)
        if not self._is_undiscounted_at(value):
            return None
        for state, formula in enumerate(piece.stages[0].values):
            if isinstance(formula, Ratio) and _vanishes(formula.dense[1], value):
                return Gap(value, value, Reason.POLE, state)
        if isinstance(value, Fraction):
            holds = self._agrees(piece, value)
        else:
            # There is no solving at an irrational point, but values are continuous where the
            # graph and the free loops stay as they are.
            sensitive: list[Exact] = [*self.probabilities]
            if self.process.criterion.is_total:
                sensitive += [self.process.rewards[choice] for choice in self.process.looping]
                run = piece.stages[0].long_run
                sensitive += run.class_gains if run else []
            holds = not any(_is_root(each, value) for each in sensitive)
            holds &= not any(value in gap[:2] for gap in intervals)
        return None if holds else Gap(value, value, Reason.JUMP)

    def _is_undiscounted_at(self, value: Real) -> bool:
        """Anywhere else, values are continuous, so the formulas hold up to their ends.

        Steps that take no time are not discounted, and close a loop where an edge vanishes.
        """
        criterion = self.process.criterion
        if self.process.times and any(_is_root(each, value) for each in self.probabilities):
            return True
        discount = criterion.discount
        return not criterion.has_horizon and (discount == 1 or _is_root(1 - discount, value))

    def _backups_agree(self, piece: Piece, value: Real) -> bool:
        """An action that is not taken may lose its edge to an infinite value or another gain."""
        if not self._is_undiscounted_at(value):
            return True
        if not isinstance(value, Fraction):
            return self.process.criterion.is_total
        point, stage = {self.symbol: value}, piece.stages[0]
        there = verdict_at(self.process, piece.rules, point, is_best=False).stages[0]
        pairs = [(s, c) for s, choices in enumerate(self.process.choices) for c in choices]
        try:
            formulas, numbers = (
                [*x.next_values, *(x.q(*pair) for pair in pairs)] for x in (stage, there)
            )
            return [value_at(formula, point) for formula in formulas] == numbers
        except (ZeroDivisionError, MdpError):
            return False

    def _agrees(self, piece: Piece, value: Fraction) -> bool:
        """Whether the piece's policy attains its formulas at this point, and none does better."""
        point = {self.symbol: value}
        expected = [value_at(formula, point) for formula in piece.stages[0].values]
        try:
            verdicts = [verdict_at(self.process, piece.rules, point, is_best=False)]
            if not self.given:
                best = best_rules(self.process.at(point), piece.rules)
                verdicts.append(verdict_at(self.process, best, point, is_best=True))
        except ZeroDivisionError:  # A loop takes no time.
            return False
        return all(not each.fault and each.stages[0].values == expected for each in verdicts)


def _first_root(verdict: Verdict, point: Point, low: Real, high: Real) -> Real:
    """The thinnest margin is the likeliest to end the piece, and then the rest are quick."""
    margins = {each.margin for each in verdict.conditions if isinstance(each.margin, Ratio)}
    for margin in sorted(margins, key=lambda each: magnitude(value_at(each, point))):
        high = min(roots_between(margin.dense[0], low, high), default=high)
    return high


def _with_rivals(verdict: Verdict, value: Real) -> list[Rule] | None:
    """The policy with the actions that draw level at this value, where there is a single rule."""
    stage, *later = verdict.stages
    if later or verdict.fault:
        return None
    rivals = {each.choice for each in verdict.conditions if _is_root(each.margin, value)}
    rule = list(stage.rule)
    for state, choices in enumerate(stage.process.choices):
        if level := [choice for choice in choices if choice in rivals]:
            rule[state] = {level[0]: Fraction(1)}
    return [rule]


def _add_piece(pieces: list[Piece], new: Piece) -> None:
    """A neighbour with the same values grows instead: its policy attains them on both."""
    last = pieces[-1] if pieces else None
    if last and last.high == new.low and _all_values(last) == _all_values(new):
        pieces[-1] = replace(last, high=new.high, holes=(*last.holes, new.low))
    else:
        pieces.append(new)


def _add_gap(gaps: list[Gap], new: Gap) -> None:
    if gaps and (gaps[-1].high, *gaps[-1][2:]) == (new.low, *new[2:]):
        new = new._replace(low=gaps.pop().low)
    gaps.append(new)


def _all_values(piece: Piece) -> list[Sequence[Exact]]:
    return [stage.values for stage in piece.stages]


def _is_root(number: Exact, value: Real) -> bool:
    return isinstance(number, Ratio) and _vanishes(number.dense[0], value)


def _vanishes(polynomial: fmpq_poly, value: Real) -> bool:
    if isinstance(value, Irrational):
        return value.is_root_of(polynomial)
    return not polynomial(to_flint(value))
