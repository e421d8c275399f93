"""Constraints on measures: one randomised policy from the best mixture, checked afresh."""

from dataclasses import replace
from functools import partial

import numpy as np

from mdpdsl.arithmetic import Array
from mdpdsl.errors import MdpError
from mdpdsl.model import Constraint, Model
from mdpdsl.policy import Policy
from mdpdsl.results import Backup, Solution
from mdpdsl.rows import reduce_segments
from mdpdsl.solvers import horizon, occupancy
from mdpdsl.solvers.column_generation import TIE_BREAK, Generator, Mixture, Solvers, direction
from mdpdsl.solvers.goal import Uncertain
from mdpdsl.solvers.problem import largest


def solve_constrained(model: Model, solvers: Solvers, tolerance: float) -> Solution:
    generator, count = Generator(model, solvers, tolerance), len(model.constraints)
    mixture = generator.best(np.identity(1 + count)[0], range(count))
    if mixture is None:
        raise _infeasible(generator)
    if mixture.value < -1e190:
        hint = "use `average`, or a discount below 1"
        raise model.error("within the constraints, every policy loses without bound", hint=hint)
    result = solvers.evaluate(model, _one_policy(model, mixture), tolerance / 8)
    excess = np.array([_overstep(constraint, result) for constraint in model.constraints])
    gap = abs(mixture.ceiling - model.sign * result.start_value) + abs(mixture.prices) @ excess
    bound = float(2 * result.error_bound + gap)
    scale = max(largest(result.values[np.isfinite(result.values)]), largest(model.reward.mean))
    sizes = np.array([_size(constraint, model) for constraint in model.constraints])
    if not (bound <= tolerance * scale and np.all(excess <= tolerance * sizes)):
        is_far = not abs(mixture.value - model.sign * result.start_value) < 1e-5 * scale
        if model.criterion.kind in ("total", "average") and (
            is_far or np.any(excess > 1e-5 * sizes)
        ):
            raise _not_stationary(model, model.sign * mixture.value)
        raise Uncertain(
            bound / scale if bound > tolerance * scale else np.inf, "a constraint is not quite met"
        )
    prices = dict.fromkeys((constraint.measure for constraint in model.constraints), 0.0)
    for price, constraint in zip(mixture.prices, model.constraints, strict=True):
        prices[constraint.measure] += model.sign * float(price)
    return _as_optimum(
        replace(result, bounds=np.full(len(result.values), bound), shadow_prices=prices)
    )


def _one_policy(model: Model, mixture: Mixture) -> Policy:
    """Act in each state in proportion to the mixture's occupancies, which then stay the same.

    Only where no flow stays for ever does passing flow count, and where none passes, the prices.
    """
    schedule = mixture.otherwise.schedule
    weights = np.array([step.weights for step in (schedule() if schedule else [mixture.otherwise])])
    flows = sum(share * _flows(part.policy, part.is_loop) for share, part in mixture.parts)
    for flow in np.asarray(flows):
        for step, own in zip(flow, weights, strict=True):
            through = reduce_segments(np.add, step, model.first_choice)[model.state_of]
            np.divide(step, through, out=own, where=through > 0)
    return horizon.scheduled(model, weights) if schedule else Policy.from_weights(model, weights[0])


def _flows(policy: Policy, is_loop: bool) -> Array:
    """The passing and the lasting flow, for each step and choice."""
    if policy.schedule:
        return np.array([list(occupancy.by_step(policy))])
    visits = occupancy.discounted(policy)
    passing, staying = np.where(visits < np.inf, visits, 0), 0 * policy.weights
    if policy.model.criterion.kind != "discounted" and np.isinf(visits).any():
        staying = occupancy.long_run(policy)
    return np.array([[staying], [0 * staying]] if is_loop else [[passing], [staying]])


def _overstep(constraint: Constraint, result: Solution) -> float:
    excess = direction(constraint) * (result.measures[constraint.measure] - float(constraint.bound))
    return float(np.nan_to_num(max(excess, 0), nan=1e200, posinf=1e200))


def _size(constraint: Constraint, model: Model) -> float:
    """What an overstep is judged against. Only amounts that cancel can blur a bound of 0."""
    amounts = model.measures[constraint.measure].mean
    return max(abs(float(constraint.bound)), largest(amounts) * (amounts.min() < 0 < amounts.max()))


def _as_optimum(result: Solution) -> Solution:
    """Under constraints, the optimal actions are those that the policy takes."""

    def backup(_: Solution) -> Backup:
        return result.backup._replace(is_best=result.policy.weights > 0)

    steps = result.backwards
    backwards = partial(lambda steps: map(_as_optimum, steps()), steps) if steps else None
    return replace(result, method="lp", evaluated=None, find_backup=backup, backwards=backwards)


def _infeasible(generator: Generator) -> MdpError:
    """Name a constraint that fails alone, or else the first that fails with those above it."""
    model, count = generator.model, len(generator.model.constraints)
    trials = [(k, range(0)) for k in range(count)] + [(k, range(k)) for k in range(1, count)]
    for k, others in trials:
        constraint, way = model.constraints[k], direction(model.constraints[k])
        objective = -way * np.identity(1 + count)[1 + k]
        amounts = largest(model.measures[constraint.measure].mean)
        objective[0] = TIE_BREAK * amounts / (largest(model.reward.mean) or 1)
        closest = generator.best(objective, others)
        best = sum(share * part.totals[1 + k] for share, part in closest.parts) if closest else None
        if best is not None and way * (best - float(constraint.bound)) > 0:
            together = " and ".join(str(model.constraints[other]) for other in others)
            return model.error(
                f"no policy meets {constraint}{f' together with {together}' * bool(others)}: the "
                f"{'least' if way > 0 else 'most'} {constraint.measure} that can be reached is "
                f"{best + 0:.8g}",
                constraint.span,
            )
    return model.error(
        "the constraints can be met only just, if at all", hint="loosen one a little"
    )


def _not_stationary(model: Model, value: float) -> MdpError:
    return model.error(
        f"the optimum is {value:.8g}, but no policy was found that attains it: "
        "that may take a policy that changes with time",
        hint="use a discount below 1, or a horizon",
    )
