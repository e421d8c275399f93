"""Solve x = b + Mx exactly, where b and M hold fractions or rational functions."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from fractions import Fraction
from itertools import count, pairwise
from typing import Any, NamedTuple

from flint import fmpq, fmpq_mat, fmpq_poly

from mdpdsl.model.arithmetic import Objects, objects
from mdpdsl.model.rationals import to_flint, to_fraction
from mdpdsl.model.transitions import Rows
from mdpdsl.runtime import progress
from mdpdsl.runtime.errors import MdpError
from mdpdsl.runtime.options import Option, command
from mdpdsl.solvers.numerics.fractions_system import SparseElimination
from mdpdsl.solvers.numerics.graphs import strong_components
from mdpdsl.symbolic.process import rows_of
from mdpdsl.symbolic.ratios import Exact, Polynomial, Ratio, sum_of_products

FEW_UNKNOWNS = 5
MAX_COUPLED = 400
"""States that all depend on each other. Their formulas have about as many terms each."""


class Linear(NamedTuple):
    """`constant` plus the sum of each unknown times its coefficient."""

    constant: Exact
    terms: Mapping[int, Exact]

    def with_values(self, values: Mapping[int, Exact]) -> Linear:
        known = sum_of_products((x, values[k]) for k, x in self.terms.items() if k in values)
        rest = {k: weight for k, weight in self.terms.items() if k not in values}
        return Linear(self.constant + known, rest)

    def substituted(self, unknown: int, other: Linear) -> Linear:
        terms = dict(self.terms)
        weight = terms.pop(unknown)
        for k, coefficient in other.terms.items():
            terms[k] = terms.get(k, 0) + weight * coefficient
        return Linear(
            self.constant + weight * other.constant, {k: c for k, c in terms.items() if c}
        )

    def solved_for(self, unknown: int) -> Linear:
        """From x = b + ax + ..., the same x without itself on the right."""
        scale = Fraction(1) / (1 - self.terms[unknown])
        terms = {k: weight * scale for k, weight in self.terms.items() if k != unknown}
        return Linear(self.constant * scale, terms)


System = dict[int, Linear]
"""The right side of each unknown."""


def solve_system(system: System) -> list[Exact]:
    """Unknowns that depend on each other are solved together, after all that they need."""
    values: dict[int, Exact] = {}
    for group in _components(system):
        part = {k: system[k].with_values(values) for k in group}
        weights = [weight for right in part.values() for weight in right.terms.values()]
        symbolic = {weight for weight in weights if isinstance(weight, Ratio)}
        if symbolic and len(part) > MAX_COUPLED:
            raise MdpError(
                f"{len(part):,} states depend on each other; the limit for a formula is "
                f"{MAX_COUPLED}",
                hint=f"shrink the model with {Option.SET}, or get numbers with {command('sweep')}",
            )
        is_dense = FEW_UNKNOWNS < len(part) <= MAX_COUPLED and len(weights) > len(part)
        values |= _by_matrices(part) if is_dense and _is_pencil(symbolic) else _eliminated(part)
    return [values[k] for k in system]


class SymbolicSolver:
    """Solves x = b + Px for the solvers' own code for chains, in rational functions."""

    def __init__(self, rows: Rows, *_: object) -> None:
        self.rows = rows

    def solve(self, given: Objects) -> Objects:
        if not any(given):
            return given
        system = {k: Linear(b, dict(self.rows[k])) for k, b in enumerate(given)}
        return objects(solve_system(system))


def _components(system: System) -> list[list[int]]:
    """The strong components, each after those that it leads to. Unknowns are numbered from 0."""
    groups = defaultdict(list)
    for k, label in enumerate(strong_components(rows_of([r.terms for r in system.values()]))):
        groups[label].append(k)
    return [groups[label] for label in sorted(groups)]


def _eliminated(system: System) -> dict[int, Exact]:
    system = _by_differences(system) if len(system) > FEW_UNKNOWNS else system
    elimination = SparseElimination({k: dict(right.terms) for k, right in system.items()})
    constants = {k: right.constant for k, right in system.items()}
    return elimination.backwards(elimination.forwards(constants))


def _by_differences(system: System) -> System:
    """Unknowns with the same terms differ by a constant, which is quick to substitute."""
    firsts: dict[frozenset[tuple[int, Exact]], int] = {}
    shorter = dict(system)
    for unknown, (constant, terms) in system.items():
        if (first := firsts.setdefault(frozenset(terms.items()), unknown)) != unknown:
            shorter[unknown] = Linear(constant - system[first].constant, {first: Fraction(1)})
    return shorter


def _is_pencil(weights: set[Ratio]) -> bool:
    """Whether every weight is a + bt, for one and the same symbol t."""
    is_straight = all(w.denominator.is_one() and w.numerator.total_degree() == 1 for w in weights)
    return is_straight and len({m for w in weights for m in w.numerator.monoms() if any(m)}) <= 1


def _by_matrices(system: System) -> dict[int, Exact]:
    """Solve (A − tB)x = b with matrices of numbers alone, which is far quicker than substitution.

    With u = t − t₀ and M = (A − t₀B)⁻¹B this is (I − uM)x = w₀. The denominator Σ cₖuᵏ is M's
    characteristic polynomial backwards, and the numerators are Σ wₖuᵏ, for wₖ = Mwₖ₋₁ + cₖw₀.
    """
    size = len(system)
    constants = [right.constant for right in system.values()]
    fixed, varying, symbol = _pencil(system)
    like = symbol or next((b for b in constants if isinstance(b, Ratio)), None)
    if like is None:
        solution = fixed.solve(fmpq_mat(size, 1, [to_flint(b) for b in constants]))
        return dict(zip(system, map(to_fraction, solution.entries()), strict=True))
    columns, monomials, denominator = _as_columns(constants, like)
    origin = next(t for t in (fmpq(k, k + 2) for k in count()) if (fixed - varying * t).det())
    shifted = fixed - varying * origin
    first, step = shifted.solve(columns), shifted.solve(varying)
    if not symbol:
        coefficients = [fmpq(1)]
    elif step == varying:
        coefficients = step.charpoly().coeffs()[::-1]
    else:
        # M then has long fractions, and A and B do not.
        coefficients = _determinant(shifted, varying)
    layers = [first]
    for coefficient in coefficients[1:-1]:
        progress.report(f"solving for {size:,} states", len(layers) / size)
        layers.append(step * layers[-1] + first * coefficient)

    def in_symbol(in_u: list[Any]) -> Polynomial:
        (powers,) = like.numerator.monoms() if symbol else [(0,) * len(like.names)]
        in_t = fmpq_poly(in_u)(fmpq_poly([-origin, 1])).coeffs()
        return like.numerator.context().from_dict(
            {tuple(k * power for power in powers): c for k, c in enumerate(in_t) if c}
        )

    denominator *= in_symbol(coefficients)
    values = {}
    for row, unknown in enumerate(system):
        progress.report(f"reducing {size:,} formulas", row / size)
        parts = (in_symbol([w[row, j] for w in layers]) * m for j, m in enumerate(monomials))
        values[unknown] = like.quotient(sum(parts, denominator * 0), denominator)
    return values


def _determinant(fixed: Any, varying: Any) -> list[Any]:
    """The n + 1 coefficients of det(A − uB) / det(A), by Newton's interpolation at 0..n."""
    size, heights = fixed.nrows(), []
    for u in range(size + 1):
        progress.report(f"finding the denominator for {size:,} states", u / size)
        heights.append((fixed - varying * u).det())
    polynomial, basis = fmpq_poly(), fmpq_poly([1 / heights[0]])
    for k in range(size + 1):
        polynomial += basis * heights[0]
        basis *= fmpq_poly([-k, 1]) / (k + 1)
        heights = [after - before for before, after in pairwise(heights)]
    return [polynomial[k] for k in range(size + 1)]


def _pencil(system: System) -> tuple[Any, Any, Ratio | None]:
    """A and B such that I − M = A − tB, and the symbol t if there is one."""
    size, place = len(system), {unknown: index for index, unknown in enumerate(system)}
    fixed, varying, symbol = fmpq_mat(size, size), fmpq_mat(size, size), None
    for row, right in enumerate(system.values()):
        fixed[row, row] = 1
        for unknown, weight in right.terms.items():
            for powers, coefficient in _terms(weight):
                if isinstance(weight, Ratio) and any(powers):
                    varying[row, place[unknown]] = coefficient
                    symbol = symbol or weight.of(weight.numerator.context().from_dict({powers: 1}))
                else:
                    fixed[row, place[unknown]] -= coefficient
    return fixed, varying, symbol


def _terms(weight: Exact) -> Iterator[tuple[tuple[int, ...], Any]]:
    yield from weight.numerator.terms() if isinstance(weight, Ratio) else [((), to_flint(weight))]


def _as_columns(numbers: list[Exact], like: Ratio) -> tuple[Any, list[Polynomial], Polynomial]:
    """Over a common denominator: a column of coefficients for each monomial above it."""
    parts, ring = [like.parts_of(number) for number in numbers], like.numerator.context()
    common = ring.constant(1)
    for _, denominator in parts:
        common *= denominator / denominator.gcd(common)
    numerators = [
        (numerator * (common / denominator)).to_dict() for numerator, denominator in parts
    ]
    used = sorted({powers for numerator in numerators for powers in numerator})
    entries = [numerator.get(powers, 0) for numerator in numerators for powers in used]
    return (
        fmpq_mat(len(numerators), len(used), entries),
        [ring.from_dict({p: 1}) for p in used],
        common,
    )
