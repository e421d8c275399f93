"""Constraints on measures: the best mixture of policies, or else which constraint cannot be met."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from decimal import Context
from fractions import Fraction
from functools import partial

import numpy as np

from mdpdsl.model.arithmetic import EPSILON, Array, Number, magnitude
from mdpdsl.model.bounded import Bounded
from mdpdsl.model.model import Model
from mdpdsl.runtime.errors import MdpError
from mdpdsl.solvers import precision
from mdpdsl.solvers.criteria import horizon
from mdpdsl.solvers.criteria.constrained.column_generation import (
    HUGE,
    ColumnGenerator,
    Master,
    Mixture,
    Solvers,
)
from mdpdsl.solvers.criteria.constrained.mixtures import randomised
from mdpdsl.solvers.criteria.constrained.shadow_prices import price_ranges, with_prices
from mdpdsl.solvers.criteria.stationary import Unbounded
from mdpdsl.solvers.numerics import tuning
from mdpdsl.solvers.numerics.goal import Uncertain
from mdpdsl.solvers.results import ActionValues, Solution


def solve_constrained(model: Model, solvers: Solvers, given: Sequence[Array] = ()) -> Solution:
    """`given` holds the linear program's policies, each as a mark on its choices at every step."""
    result = _solution(model, solvers, given)
    if not model.is_exact and _is_imprecise(result):
        work = partial(_solution, solvers=solvers, given=given)
        if exact := precision.in_fractions(model, work, is_needed=False):
            return precision.rounded(exact, model)
    return result


def _solution(model: Model, solvers: Solvers, given: Sequence[Array]) -> Solution:
    generator, one = ColumnGenerator(model, solvers), Fraction(1) if model.is_exact else 1.0
    for marks in given:
        with suppress(Unbounded):
            generator.add(horizon.scheduled(model, marks * np.array(one)))
    from_program = list(generator.columns)
    master, mixture = _optimum(generator)
    sure = generator.among_known(master._replace(caution=1))
    if not sure.is_feasible:
        sure = generator.best(master._replace(caution=1))
    result, policy_bounds = randomised(generator, master, mixture)
    is_met = sure.is_feasible and sure.value > -HUGE
    # The mixture may have gained from the errors in its measures, at their prices.
    gained = 2 * sum(mixture.prices @ each.errors[generator.places] for each in mixture.used)
    floor = sure.value if is_met else mixture.value - gained
    ranges = price_ranges(generator, master, mixture, floor)
    result = with_prices(_with_gap(result, floor, mixture.upper_bound), ranges)
    method = "lp+column generation" if given else "column generation"
    if all(any(column is each for each in from_program) for column in mixture.used):
        method = "lp"
    result = replace(result, is_borderline=not is_met, iterations=len(generator.columns))
    return _as_optimum(result, method, policy_bounds)


def _optimum(generator: ColumnGenerator) -> tuple[Master, Mixture]:
    """The best mixture. Rounding alone must not make the constraints infeasible."""
    model = generator.model
    for caution in (0, -1):
        master = Master(generator.only(0), range(len(model.constraints)), caution)
        mixture = generator.best(master)
        if not mixture.is_feasible and mixture.upper_bound < 0:
            raise _infeasible(generator)
        if mixture.is_feasible and mixture.value > -HUGE:
            break
    else:
        if not mixture.is_feasible:
            raise _undecided(model)
        hint = "use `average`, or a discount below 1" if model.criterion.is_total else ""
        raise model.error("within the constraints, every policy loses without bound", hint=hint)
    master = master._replace(kept=[k for k in master.kept if not _is_implied(model, mixture, k)])
    # A vanishing share of an infinite total only served to set a price.
    final = generator.among_known(master._replace(finite_only=True), mixture.columns)
    master, upper_bound = master._replace(finite_only=final.is_feasible), mixture.upper_bound
    final = final if final.is_feasible else generator.among_known(master, mixture.columns)
    if upper_bound - final.value > tuning.SIX_DIGITS * magnitude(final.value):
        # At a kink, higher prices are optimal too, and leave no choice that just breaks even.
        upper_bound = min(upper_bound, generator.at_prices(master.objective, 2 * final.prices)[1])
    if not upper_bound < HUGE or (model.is_exact and (upper_bound - final.value) ** 2 > 1 / HUGE):
        raise _undecided(model, "a loop may gain as much as its measures are worth")
    upper_bound = final.value if model.is_exact else upper_bound
    return master, final._replace(upper_bound=upper_bound, otherwise=mixture.otherwise)


def _is_implied(model: Model, mixture: Mixture, k: int) -> bool:
    """Whether another constraint on the same measure binds, and so settles this one."""
    names = [constraint.measure for constraint in model.constraints]
    binding = (j for j, name in enumerate(names) if name == names[k] and mixture.prices[j])
    return max(binding, key=lambda j: mixture.prices[j], default=k) != k


def _undecided(
    model: Model, reason: str = "the constraints can be met only just, if at all"
) -> Exception:
    return model.error(reason) if model.is_exact else Uncertain(reason=reason)


def _with_gap(result: Solution, floor: Number, upper_bound: Number) -> Solution:
    """Widen each bound in proportion to its scale, until the start's holds the optimum."""
    model = result.model
    if model.is_exact:
        return result
    value = Fraction(model.sign * result.start_value)
    gap = float(max(magnitude(upper_bound - value), magnitude(value - floor))) * (1 + 64 * EPSILON)
    scale = np.where(np.isfinite(result.values), result.scale, 0)
    mean = Bounded.exactly(scale).mean(model.start).value
    shares = scale / mean if mean else model.start > 0
    return result.with_numbers(values=Bounded(result.values, result.bounds + gap * shares))


def _as_optimum(result: Solution, method: str, bounds: list[Array]) -> Solution:
    """`bounds` has an array for each step that is left."""

    def backwards() -> Iterator[Solution]:
        for left, step in enumerate(result.backwards() if result.backwards else (), 1):
            yield _as_optimum(step, method, bounds[-left:])

    def taken(_: Solution) -> ActionValues:
        """Under constraints, the optimal actions are those that the policy takes."""
        return result.backup._replace(is_best=np.asarray(result.policy.weights > 0, bool))

    return replace(
        result, method=method, evaluated=None, find_backup=taken,
        policy_bounds=None if result.model.is_exact else bounds[0],
        backwards=result.backwards and backwards,
    )  # fmt: skip


def _is_imprecise(result: Solution) -> bool:
    """Whether fractions would show more of the prices, the policy or the occupancies."""
    numbers = [result.bounded.occupancy, *result.bounded.shadow_prices.values()]
    if result.policy_bounds is not None:
        numbers.append(Bounded(result.policy.weights, result.policy_bounds))
    return result.is_borderline or any(x and x.is_blurred(tuning.SIX_DIGITS) for x in numbers)


def _infeasible(generator: ColumnGenerator) -> MdpError:
    """Name a constraint that fails alone, or else the first that fails with those above it."""
    model, count = generator.model, len(generator.model.constraints)
    trials = [(k, range(0)) for k in range(count)] + [(k, range(k)) for k in range(1, count)]
    for k, others in trials:
        constraint, way = model.constraints[k], generator.directions[k]
        try:
            closest = generator.best(Master(-way * generator.only(generator.places[k]), others))
        except Unbounded:
            continue
        if closest.is_feasible and closest.upper_bound < -way * constraint.bound:
            together = " and ".join(str(model.constraints[other]) for other in others)
            error = magnitude(closest.upper_bound - closest.value)
            return model.error(
                f"no policy meets {constraint}{f' together with {together}' if others else ''}: "
                f"the {'least' if way > 0 else 'most'} {constraint.measure} that can be reached is "
                f"{_apart_from(constraint.bound, -way * closest.value, error)}",
                constraint.span,
            )
    return model.error("no policy meets all of the constraints", model.constraints[-1].span)


def _apart_from(bound: Number, number: Number, error: Number) -> str:
    """Eight digits, or more to tell the number from the bound, or fewer if they are not sure."""
    if magnitude(number) > HUGE:
        return "inf" if number > 0 else "-inf"

    def rounded(x: Number, digits: int) -> str:
        context, x = Context(prec=digits), Fraction(x)
        near = context.divide(x.numerator, x.denominator).normalize(context)
        return f"{near:f}" if -5 < near.adjusted() < 15 else f"{near:e}"

    wanted = next((n for n in range(8, 40) if rounded(number, n) != rounded(bound, n)), 40)
    low, high = number - error, number + error
    digits = next((n for n in range(wanted, 0, -1) if rounded(low, n) == rounded(high, n)), 0)
    return rounded(number, digits) if digits else f"{float(number):.1g} ± {2 * float(error):.1g}"
