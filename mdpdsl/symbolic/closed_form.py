"""What `formula` returns. SymPy is its face, imported when an expression is asked for."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cmp_to_key, lru_cache
from itertools import groupby, pairwise
from math import inf, nan
from operator import eq
from typing import TYPE_CHECKING

from mdpdsl.model.model import Model
from mdpdsl.runtime.errors import MdpError
from mdpdsl.runtime.showing import Showable
from mdpdsl.symbolic.evaluation import Stage
from mdpdsl.symbolic.pieces import Gap, Piece
from mdpdsl.symbolic.ratios import Exact, Point, Ratio, whole_parts
from mdpdsl.symbolic.roots import Irrational, Real

if TYPE_CHECKING:
    from sympy import Expr


@dataclass(frozen=True, eq=False, repr=False)
class Formula(Showable):
    """Values as functions of the `symbols`. Under `average` a value is the state's gain.

    Under a horizon, `step` counts decisions from 0, and step 0 has all of them left.
    What has no value is SymPy's `nan`.

    Attributes
    ----------
    symbols : tuple of str
    pieces : list of Piece
        Each has one policy, and the interval on which its formulas hold.
    breakpoints : list
        In one symbol, where one piece ends and the next begins.
    conditions : list
        In several symbols, the inequalities under which the formulas hold.

    Examples
    --------
    >>> import mdpdsl
    >>> model = mdpdsl.parse("discount 0.5\\ns --rest--> s reward 1\\ns --work--> s reward 3")
    >>> mdpdsl.formula(model).policy()
    {'s': {'work': 1}}
    """

    view = "formula"

    model: Model
    """With symbols for parameters."""
    symbols: tuple[str, ...]
    evaluated: str | None
    """The name of the policy that was given, if one was."""
    probabilities: Sequence[Ratio]
    """The model is valid where none of these is negative."""
    pieces: Sequence[Piece]
    gaps: Sequence[Gap] = ()
    point: Point | None = None
    """With several symbols, the declared values at which the policy was chosen."""
    is_stationary: bool = False
    """Whether the values are the states' shares of the time."""
    declared: Fraction | None = None
    """With one symbol, the value that the model gives it, if it does."""

    @property
    def is_optimum(self) -> bool:
        """Whether there were choices, and the best were taken."""
        return self.evaluated is None and self.pieces[0].stages[0].process.has_choices

    @property
    def breakpoints(self) -> list[Expr]:
        """Where one piece ends and the next begins."""
        return [to_sympy(a.high) for a, b in pairwise(self.pieces) if a.high == b.low]

    @property
    def conditions(self) -> list[Expr]:
        """With several symbols, inequalities under which the formulas hold."""
        margins = [(to_sympy(c.margin), c.is_strict) for c in self.pieces[0].conditions]
        return [margin > 0 if is_strict else margin >= 0 for margin, is_strict in margins]

    def value(self, state: object = None, step: int = 0, **variables: object) -> Expr:
        index = self.model.states.index(state, **variables)
        if index in self._stage(self.pieces[0], step).missing:
            return to_sympy(nan)
        return self._expression(lambda stage: stage.values[index], step)

    def q(
        self, state: object = None, action: object = None, step: int = 0, **variables: object
    ) -> Expr:
        return self._backup(Stage.q, self.model.states.index(state, **variables), action, step)

    def advantage(
        self, state: object = None, action: object = None, step: int = 0, **variables: object
    ) -> Expr:
        return self._backup(
            Stage.advantage, self.model.states.index(state, **variables), action, step
        )

    def _backup(self, of: Callable[..., Exact], index: int, action: object, step: int) -> Expr:
        self.require_backups()
        stage = self._stage(self.pieces[0], step)
        choice = self.model.at_step(stage.process.time).choice(index, action)
        if choice not in stage.valued_choices(index):
            return to_sympy(nan)
        return self.for_backups()._expression(lambda stage: of(stage, index, choice), step)

    def policy(self, piece: int = 0, step: int = 0) -> dict[str, dict[str, Expr]]:
        """For each state that is not terminal, the probability of each action taken."""
        if piece not in range(len(self.pieces)):
            raise MdpError(f"the pieces are numbered 0..{len(self.pieces) - 1}")
        stage = self._stage(self.pieces[piece], step)
        model, rule = self.model.at_step(stage.process.time), stage.rule
        return {
            str(model.states[state]): {model.action(c): to_sympy(p) for c, p in taken.items()}
            for state, taken in enumerate(rule)
            if taken
        }

    def require_backups(self) -> None:
        if self.is_stationary:
            raise MdpError("a stationary distribution has no Q-values")

    def for_backups(self) -> Formula:
        """Without the points at which only the values hold."""
        return replace(self, pieces=[piece.for_backups() for piece in self.pieces])

    def merged(self, shown: Callable[[Piece], Iterable[object]]) -> Formula:
        """Neighbours in which all that is `shown` is the same become one piece.

        Of such a piece's stages, only what is shown holds throughout.
        """
        pieces = list(self.pieces[:1])
        for left, right in pairwise(self.pieces):
            if left.high == right.low and all(map(eq, shown(left), shown(right))):
                both = [pieces.pop(), right]
                odd = {point for piece in both for point in piece.odd_backups}
                if any(piece.for_backups().holds_at(right.low) for piece in both):
                    odd.discard(right.low)
                (whole,) = joined(both)
                pieces.append(replace(whole, stages=right.stages, odd_backups=tuple(sorted(odd))))
            else:
                pieces.append(right)
        return replace(self, pieces=pieces)

    def cases(self, of: Callable[[Stage], Exact], step: int = 0) -> list[tuple[Exact, Piece]]:
        """One quantity's formulas, with the interval of each. Equal neighbours are joined."""
        cases = []
        for formula, run in groupby(self.pieces, lambda piece: of(self._stage(piece, step))):
            cases += [(formula, interval) for interval in joined(list(run))]
        return cases

    def _stage(self, piece: Piece, step: int) -> Stage:
        if step not in range(len(piece.stages)):
            raise MdpError(f"the steps are numbered 0..{len(piece.stages) - 1}")
        return piece.stages[step]

    def _expression(self, of: Callable[[Stage], Exact], step: int) -> Expr:
        import sympy

        cases = self.cases(of, step)
        if len({formula for formula, _ in cases}) == 1:
            return to_sympy(cases[0][0])
        symbol = sympy.Symbol(self.symbols[0])
        pairs = [(to_sympy(formula), _inside(symbol, piece)) for formula, piece in cases]
        return sympy.Piecewise(*pairs, evaluate=False)


def joined(pieces: Sequence[Piece]) -> list[Piece]:
    """The intervals that the pieces cover together."""
    intervals = list(pieces[:1])
    for piece in pieces[1:]:
        last = intervals[-1]
        if last.high == piece.low:
            seam = () if last.has_high or piece.has_low else (piece.low,)
            holes = (*last.holes, *seam, *piece.holes)
            intervals[-1] = Piece((), last.low, piece.high, last.has_low, piece.has_high, holes)
        else:
            intervals.append(piece)
    return intervals


def _inside(symbol: Expr, piece: Piece) -> Expr:
    import sympy

    tests = [sympy.Ne(symbol, to_sympy(hole), evaluate=False) for hole in piece.holes]
    for end, relation in (
        (piece.low, ">=" if piece.has_low else ">"),
        (piece.high, "<=" if piece.has_high else "<"),
    ):
        if end not in (-inf, inf):
            tests.append(sympy.Rel(symbol, to_sympy(end), relation, evaluate=False))
    return sympy.And(*tests)


def to_sympy(number: Exact | Real) -> Expr:
    import sympy

    if isinstance(number, Irrational):
        polynomial = sympy.Poly(number.coefficients[::-1], sympy.Symbol("x"))
        return sympy.CRootOf(polynomial, number.index, radicals=polynomial.degree() == 2)
    if isinstance(number, float):
        return sympy.sympify(number)
    if not isinstance(number, Ratio):
        return sympy.Rational(number.numerator, number.denominator)
    numerator, denominator = (
        _polynomial(number.names, tuple(part.monoms()), tuple(int(c.p) for c in part.coeffs()))
        for part in whole_parts(number)
    )
    return numerator / denominator


@lru_cache(maxsize=64)
def _polynomial(
    names: tuple[str, ...], monomials: tuple[tuple[int, ...], ...], coefficients: tuple[int, ...]
) -> Expr:
    """SymPy is slow to build sums and products, and the states share denominators and powers."""
    import sympy

    numbers, terms = [], []
    for coefficient, powers in zip(map(sympy.Integer, coefficients), monomials, strict=True):
        if factors := _factors(names, powers):
            terms.append(sympy.Mul(coefficient, *factors, evaluate=coefficient == 1))
        else:
            numbers.append(coefficient)
    # In SymPy's own order, this is the very sum that it would have made.
    return sympy.Add(*numbers, *sorted(terms, key=cmp_to_key(sympy.Basic.compare)), evaluate=False)


@lru_cache(maxsize=1024)
def _factors(names: tuple[str, ...], powers: tuple[int, ...]) -> tuple[Expr, ...]:
    import sympy

    monomial = sympy.Mul(*(sympy.Symbol(x) ** int(k) for x, k in zip(names, powers, strict=True)))
    return sympy.Mul.make_args(monomial) if any(powers) else ()
