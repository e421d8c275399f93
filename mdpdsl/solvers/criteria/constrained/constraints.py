"""Constraints on measures: one randomised policy from the best mixture, checked afresh."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from functools import partial

import numpy as np

from mdpdsl.model.arithmetic import EPSILON, Array, Number, Objects, is_finite, magnitude
from mdpdsl.model.bounded import Amount, Bounded
from mdpdsl.model.model import Model
from mdpdsl.solvers import occupancy, precision
from mdpdsl.solvers.criteria import horizon
from mdpdsl.solvers.criteria.constrained.column_generation import (
    HUGE,
    INFINITE,
    ColumnGenerator,
    Master,
    Mixture,
    Solvers,
)
from mdpdsl.solvers.criteria.constrained.infeasibility import infeasible
from mdpdsl.solvers.criteria.constrained.mixtures import Randomised, randomised, weight_errors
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
    weight_bounds = weight_errors(generator, master, mixture)
    mixed = randomised(generator, mixture, weight_bounds)
    result = _evaluated(generator, mixture, weight_bounds, mixed)
    is_met = sure.is_feasible and sure.value > -HUGE
    floor = sure.value if is_met else mixture.value - _worth_of_errors(generator, mixture)
    ranges = price_ranges(generator, master, mixture, floor)
    result = with_prices(_with_gap(result, floor, mixture.upper_bound), ranges)
    used = [c for c, weight in zip(mixture.columns, mixture.vertex.x, strict=False) if weight]
    method = "lp+column generation" if given else "column generation"
    if all(any(column is each for each in from_program) for column in used):
        method = "lp"
    result = replace(result, is_borderline=not is_met, iterations=len(generator.columns))
    return _as_optimum(result, method, mixed.bounds)


def _worth_of_errors(generator: ColumnGenerator, mixture: Mixture) -> Number:
    """What the mixture may have gained from the errors in its measures, at their prices."""
    parts = zip(mixture.columns, mixture.vertex.x, strict=False)
    return 2 * sum(mixture.prices @ c.errors[generator.places] for c, weight in parts if weight)


def _optimum(generator: ColumnGenerator) -> tuple[Master, Mixture]:
    """The best mixture. Rounding alone must not make the constraints infeasible."""
    model = generator.model
    for caution in (0, -1):
        master = Master(generator.only(0), range(len(model.constraints)), caution)
        mixture = generator.best(master)
        if not mixture.is_feasible and mixture.upper_bound < 0:
            raise infeasible(generator)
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


def _evaluated(
    generator: ColumnGenerator, mixture: Mixture, weight_bounds: Objects, mixed: Randomised
) -> Solution:
    """The policy's own numbers, with bounds that reach as far as the mixture's true ones."""
    model = mixed.policy.model
    result = generator.evaluated(mixed.policy)
    parts = list(zip(mixture.columns, mixture.vertex.x, weight_bounds, strict=False))
    totals = sum(weight * column.totals for column, weight, _ in parts)
    errors = sum(
        (w + weight_bound) * c.errors + weight_bound * abs(c.totals) for c, w, weight_bound in parts
    )
    limited = {constraint.measure for constraint in model.constraints}
    measures = dict(result.bounded.measures)
    own = [Amount(model.sign * result.start_value, result.start_bound), *measures.values()]
    for place, name in enumerate([None, *model.measures]):
        amount, bound = own[place]
        total, error = totals[place], errors[place] + Fraction(bound)  # type: ignore[index]
        distance = abs(Fraction(amount) - total) if magnitude(amount) < INFINITE else INFINITE
        if distance > 1000 * error and (name is None or name in limited):
            if not _is_as_good(result, name, total):
                raise _not_stationary(model, model.sign * mixture.value)
        elif name is not None and distance <= 1000 * error:
            measures[name] = Amount(amount, bound + float(distance + error))
    visits = occupancy.of_policy(mixed.policy)
    bounds = visits.bounds
    if not model.is_exact:
        apart = abs(visits.values - mixed.occupancy.values) + mixed.occupancy.bounds
        bounds = np.where(is_finite(visits.values), np.maximum(bounds, apart), 0)
    return occupancy.attached(
        result.with_numbers(measures=measures), visits._replace(bounds=bounds)
    )


def _is_as_good(result: Solution, name: str | None, total: Number) -> bool:
    """Whether a total that differs from the mixture's still serves."""
    if name is None:
        return bool(result.model.sign * result.start_value >= total)
    amount, bound = result.bounded.measures[name]
    bound = bound or 0
    return all(
        amount + bound <= limit if relation == "<=" else amount - bound >= limit
        for measure, relation, limit, _ in result.model.constraints
        if measure == name
    )


def _not_stationary(model: Model, value: Number) -> Exception:
    if model.criterion.kind not in ("total", "average"):
        return Uncertain(reason="the mixture of policies is too sensitive")
    return model.error(
        f"the optimum is about {float(value):.6g}, but no policy was found that attains it: "
        "that may take a policy that changes with time",
        hint="use a discount below 1, or a horizon",
    )


def _with_gap(result: Solution, floor: Number, upper_bound: Number) -> Solution:
    """Widen each bound in proportion to its scale, until the start's holds the optimum."""
    model = result.model
    if model.is_exact:
        return result
    value = Fraction(model.sign * result.start_value)
    gap = float(max(magnitude(upper_bound - value), magnitude(value - floor))) * (1 + 64 * EPSILON)
    scale = np.where(np.isfinite(result.values), result.scale, 0)
    shares = (
        scale / mean
        if (mean := Bounded.exactly(scale).mean(model.start).value)
        else model.start > 0
    )
    return result.with_numbers(values=Bounded(result.values, result.bounds + gap * shares))


def _as_optimum(result: Solution, method: str, bounds: list[Array]) -> Solution:
    """`bounds` has an array for each step that is left."""

    def backwards() -> Iterator[Solution]:
        for left, step in enumerate(result.backwards() if result.backwards else (), 1):
            yield _as_optimum(step, method, bounds[-left:])

    return replace(
        result, method=method, evaluated=None, find_backup=partial(_taken, result),
        policy_bounds=None if result.model.is_exact else bounds[0],
        backwards=result.backwards and backwards,
    )  # fmt: skip


def _taken(evaluated: Solution, _: Solution) -> ActionValues:
    """Under constraints, the optimal actions are those that the policy takes."""
    return evaluated.backup._replace(is_best=np.asarray(evaluated.policy.weights > 0, bool))


def _is_imprecise(result: Solution) -> bool:
    """Whether fractions would show more of the prices, the policy or the occupancies."""
    numbers = [result.bounded.occupancy, *result.bounded.shadow_prices.values()]
    if result.policy_bounds is not None:
        numbers.append(Bounded(result.policy.weights, result.policy_bounds))
    return result.is_borderline or any(x and x.is_blurred(tuning.SIX_DIGITS) for x in numbers)
