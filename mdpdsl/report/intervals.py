"""Where a formula holds: points, intervals and inequalities, in signs and in words."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from fractions import Fraction
from math import inf

from mdpdsl.report.algebra import decimal, exactly, polynomial_of, written
from mdpdsl.report.document import DIGITS, Cell, Math, Paragraph, paragraph
from mdpdsl.report.figures import SIGNIFICANT
from mdpdsl.report.notation import chained, flowing, subscripted, symbol
from mdpdsl.symbolic.closed_form import Formula
from mdpdsl.symbolic.optimality import Condition
from mdpdsl.symbolic.pieces import Gap, Piece, Reason
from mdpdsl.symbolic.ratios import Ratio, rising_terms, whole_parts
from mdpdsl.symbolic.roots import Irrational, Real

LONGEST_END = 8
"""An end with more signs than this gets a name, such as γ₁."""
LONGEST_EXACT = 30
"""A longer fraction or radical is given only on request."""
MAX_DIGITS = 18
LONGEST_EQUATION = 400
"""The bits of all its coefficients."""
WITH_TIME = {
    Reason.INVALID: "a rate or a duration would be negative, or a probability outside 0..1",
    Reason.UNDEFINED: "a step never ends there, or the model divides by zero",
}


def is_short(point: Real) -> bool:
    return 0 < exactly(point).length <= LONGEST_END


def digits_apart(points: Sequence[Real], fewest: int) -> int:
    """How many significant digits tell the points apart."""
    for digits in range(fewest, MAX_DIGITS):
        if len({float(decimal(point, digits)[1].code) for point in points}) == len(points):
            return digits
    return MAX_DIGITS


class Axis:
    """The one symbol of a formula, and how to write the points on it that matter."""

    def __init__(self, formula: Formula, whole: bool = False) -> None:
        self.formula, self.symbol, self.whole = formula, symbol(formula.symbols[0]), whole
        ends = {end for piece in formula.pieces for end in (piece.low, piece.high)}
        ends |= {end for gap in formula.gaps for end in (gap.low, gap.high)}
        self.points = sorted(ends - {-inf, inf})
        long = [point for point in self.points if not is_short(point)]
        if long:
            long = sorted({*long, *(piece.high for piece in formula.pieces[:-1])})
        self.names = {point: subscripted(self.symbol, k) for k, point in enumerate(long, 1)}
        self.digits = digits_apart(self.points, DIGITS.get() or SIGNIFICANT)

    def end(self, point: Real) -> Math:
        return self.names.get(point) or exactly(point)

    def interval(self, piece: Piece, in_decimals: bool = False) -> Math:
        """`in_decimals`, an end that has a name is rounded instead."""

        def end(point: Real) -> Math:
            is_long = in_decimals and point in self.names
            return decimal(point, self.digits)[1] if is_long else self.end(point)

        below, above = ("≤" if has else "<" for has in (piece.has_low, piece.has_high))
        if piece.high < inf:
            lower: list[Cell] = [end(piece.low), below] if piece.low > -inf else []
            whole = chained(*lower, self.symbol, above, end(piece.high))
        elif piece.low > -inf:
            whole = chained(self.symbol, "≥" if piece.has_low else ">", end(piece.low))
        else:
            whole = chained(end(-inf), "<", self.symbol, "<", end(inf))
        parts = [whole, *(chained(self.symbol, "≠", self.end(hole)) for hole in piece.holes)]
        return Math(", ".join(p.text for p in parts), r",\ ".join(p.latex for p in parts))

    def defined(self, point: Real) -> list[Cell]:
        """Such as γ = 1/3 ≈ 0.333333."""
        name, exact = self.names.get(point, self.symbol), exactly(point)
        relation, rounded = decimal(point, self.digits)
        if len(exact.text) > LONGEST_EXACT and not self.whole:
            return [chained(name, relation, rounded)]
        if exact.text:
            also: list[Cell] = [] if rounded.text == exact.text else [relation, rounded]
            return [chained(name, "=", exact, *also)]
        assert isinstance(point, Irrational)
        if not self.whole and sum(c.bit_length() for c in point.coefficients) > LONGEST_EQUATION:
            degree = len(point.coefficients) - 1
            return [chained(name, relation, rounded), f" (a root of degree {degree})"]
        equation = flowing(chained(polynomial_of(point, self.formula.symbols[0]), "=", "0"))
        return [chained(name, relation, rounded), " (the root of ", equation, ")"]

    def exclusions(self) -> Iterator[Paragraph]:
        for gap in self.formula.gaps:
            if gap.low == gap.high:
                yield paragraph(*self.defined(gap.low), " is excluded: ", self._why(gap), ".")
            else:
                where = self.interval(Piece((), gap.low, gap.high))
                yield paragraph("There is no formula for ", where, ": ", self._why(gap), ".")

    def _why(self, gap: Gap) -> str:
        if self.formula.model.timing and gap.reason in WITH_TIME:
            return WITH_TIME[gap.reason]
        state = "" if gap.state is None else self.formula.model.states[gap.state]
        return {
            Reason.INVALID: "a probability or the discount would lie outside 0..1, "
            "or a deviation or shape below 0",
            Reason.UNDEFINED: "the model divides by zero there",
            Reason.POLE: f"towards it, the value of {state} is unbounded",
            Reason.JUMP: "the model's loops are different there, so solve that case on its own",
            Reason.UNBOUNDED: f"from {state}, the total is unbounded",
            Reason.NO_LIMIT: f"from {state}, the total has no limit",
        }[gap.reason]


def inequality(condition: Condition) -> Math:
    """A polynomial's negative terms go to the right: r + αγ ≥ 1 + γ."""
    margin, (more, less) = condition.ratio, "><" if condition.is_strict else "≥≤"
    if not margin.denominator.is_one():
        return chained(written(margin), more, "0")
    top, _ = whole_parts(margin)
    positive = top.context().from_dict({powers: c for powers, c in top.terms() if c > 0})
    larger, smaller = (written.expanded(side, margin.names) for side in (positive, positive - top))
    if positive.is_constant():
        return chained(smaller, less, larger)
    return chained(larger, more, smaller)


def validity(formula: Formula) -> list[Math]:
    """With several symbols, the bounds on the probabilities and the discount."""
    criterion = formula.model.criterion
    sign = "<" if criterion.is_total or criterion.is_average else "≤"
    bounds = []
    for each in _one_of_each_pair(formula.probabilities):
        lower, upper = sign, sign
        if criterion.kind == "discounted":
            lower = "<" if each in (1 - criterion.discount, criterion.rate) else sign
            upper = "<" if each == criterion.discount else sign
        above = [upper, "1"] if 1 - each in formula.probabilities else []
        bounds.append(chained("0", lower, written(each), *above))
    return bounds


def _one_of_each_pair(probabilities: Sequence[Ratio]) -> list[Ratio]:
    """Of p and 1 − p, the shorter."""

    def size(number: Ratio) -> tuple[int, list[tuple[tuple[int, ...], Fraction]]]:
        return written(number).length, rising_terms(number.numerator)

    pairs = ([p for p in probabilities if p in (each, 1 - each)] for each in probabilities)
    shorter = {min(pair, key=size) for pair in pairs}
    return sorted(
        shorter, key=lambda each: (size(each)[0], each.numerator.monoms()[0][::-1], repr(each))
    )
