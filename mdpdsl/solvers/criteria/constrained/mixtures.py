"""One randomised policy that does what a mixture of policies does, checked afresh."""

from fractions import Fraction

import numpy as np

from mdpdsl.model.arithmetic import (
    EPSILON,
    Array,
    Doubles,
    Indices,
    Number,
    Objects,
    is_finite,
    magnitude,
)
from mdpdsl.model.bounded import Amount, Bounded
from mdpdsl.model.model import Model
from mdpdsl.model.unrolled import by_step
from mdpdsl.solvers import occupancy
from mdpdsl.solvers.criteria import horizon
from mdpdsl.solvers.criteria.constrained.column_generation import (
    INFINITE,
    ColumnGenerator,
    Master,
    Mixture,
    PolicyColumn,
)
from mdpdsl.solvers.numerics.goal import Uncertain
from mdpdsl.solvers.numerics.problem import across_state
from mdpdsl.solvers.results import Solution

Parts = list[tuple[PolicyColumn, Fraction, Fraction]]
"""The columns that a mixture may use, each with its weight and the bound on that."""


def randomised(
    generator: ColumnGenerator, master: Master, mixture: Mixture
) -> tuple[Solution, list[Array]]:
    """Act in each state in proportion to the mixture's occupancies, which then stay the same.

    Only where no flow stays for ever does passing flow count, and where none passes, the prices.
    Gives the solution of that policy, and the bounds of its probabilities at each step.
    """
    model, weight_bounds = generator.model, _weight_bounds(generator, master, mixture)
    every = zip(mixture.columns, mixture.vertex.x, weight_bounds, strict=False)
    parts = [(column, weight, bound) for column, weight, bound in every if weight or bound]
    flows = _mixed_flows(parts, (len(mixture.vertex.basis) + 2) * EPSILON)
    assert mixture.otherwise is not None
    weights, first = horizon.weights_of(mixture.otherwise), horizon.first_choices(model)
    bounds = np.zeros(len(weights))
    for flow, error in zip(*flows, strict=True):
        through = across_state(np.add, flow, first)
        np.divide(flow, through, out=weights, where=through > 0)
        if not model.is_exact:
            bounds = np.where(through > 0, _share_bounds(first, weights, flow, error), bounds)
    policy = horizon.scheduled(model, weights)
    result = _checked(generator.evaluated(policy), parts, mixture.value)
    visits = occupancy.of_policy(policy)
    if not model.is_exact:
        mixed = occupancy.over_steps(model, flows.at(int(model.criterion.is_average)))
        apart = abs(visits.values - mixed.values) + mixed.bounds
        wider = np.where(is_finite(visits.values), np.maximum(visits.bounds, apart), 0)
        visits = Bounded(visits.values, wider)
    return occupancy.attached(result, visits), by_step(model, bounds)


def _weight_bounds(generator: ColumnGenerator, master: Master, mixture: Mixture) -> Objects:
    """How far each variable of the master may move, if the true totals are put in its basis."""
    vertex, places = mixture.vertex, generator.places[list(master.kept)]
    errors = np.zeros((len(vertex.basis), len(vertex.x)), object)
    for j, column in enumerate(mixture.columns):
        errors[:-1, j] = column.errors[places]
    spread = abs(vertex.inverse) @ errors[:, vertex.basis]
    first = spread @ vertex.x[vertex.basis]
    # Any vector u with u ≥ first + spread @ u is a bound.
    bound, weight_bounds = 2 * (first + spread @ first), 0 * vertex.x
    is_bound = np.all(bound >= first + spread @ bound)
    weight_bounds[vertex.basis] = bound if is_bound else 1 + vertex.x[vertex.basis]
    return np.asarray(weight_bounds)


def _mixed_flows(parts: Parts, rounding: float) -> Bounded:
    """The sum of the columns' flows, each times its weight."""
    flows = errors = np.zeros((), int)
    for column, weight, bound in parts:
        own = _flows(column)
        if column.policy.model.is_exact:
            flows = flows + weight * own.values
        else:
            flows = flows + float(weight) * own.values
            errors = errors + float(weight + bound) * own.bounds
            errors = errors + float(bound + rounding * weight) * own.values
    return Bounded(flows, np.broadcast_to(errors, flows.shape))


def _flows(column: PolicyColumn) -> Bounded:
    """The passing and the lasting flow of each choice, step after step, and their bounds."""
    policy = column.policy
    if policy.schedule:
        return occupancy.step_after_step(policy).at(np.newaxis)
    visits, none = occupancy.discounted(policy), Bounded(0 * policy.weights, 0.0 * policy.weights)
    is_endless = visits.values == np.inf
    passing = visits.replaced(is_endless, none.values, visits.bounds)
    staying = occupancy.long_run(policy) if is_endless.any() else none
    values, bounds = zip(*((staying, none) if column.is_loop else (passing, staying)), strict=True)
    return Bounded(np.array(values), np.array(bounds, float))


def _share_bounds(first: Indices, share: Doubles, flow: Doubles, error: Doubles) -> Doubles:
    """The errors of `share`, which is each choice's flow over that of its state."""
    through, doubt = across_state(np.add, flow, first), across_state(np.add, error, first)
    spread = (1 - share) * error + share * (doubt - error) + 8 * EPSILON * flow
    bounds = np.divide(spread, through - doubt, out=np.ones(len(flow)), where=through > 2 * doubt)
    is_used = flow + error > 0
    return np.asarray(bounds * is_used * (across_state(np.add, 1 * is_used, first) > 1))


def _checked(result: Solution, parts: Parts, optimum: Number) -> Solution:
    """The policy's own numbers, with bounds that reach as far as the mixture's true ones."""
    model = result.model
    totals = sum(weight * column.totals for column, weight, _ in parts)
    errors = sum((weight + bound) * c.errors + bound * abs(c.totals) for c, weight, bound in parts)
    limited = {constraint.measure for constraint in model.constraints}
    measures = dict(result.bounded.measures)
    own = [Amount(model.sign * result.start_value, result.start_bound), *measures.values()]
    for place, name in enumerate([None, *model.measures]):
        amount, bound = own[place]
        total, error = totals[place], errors[place] + Fraction(bound)  # type: ignore[index]
        distance = abs(Fraction(amount) - total) if magnitude(amount) < INFINITE else INFINITE
        if distance > 1000 * error and (name is None or name in limited):
            if not _is_as_good(result, name, total):
                raise _not_stationary(model, model.sign * optimum)
        elif name is not None and distance <= 1000 * error:
            measures[name] = Amount(amount, bound + float(distance + error))
    return result.with_numbers(measures=measures)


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
