"""Constraints on measures, by the linear program over occupancies.

The program's policy is evaluated afresh, and its distance from the optimum is bounded by solving
the model without constraints, with each measure charged at its shadow price.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np

from mdpdsl.arithmetic import EPSILON, Array, as_written
from mdpdsl.errors import MdpError
from mdpdsl.model import Constraint, Model
from mdpdsl.policy import Policy
from mdpdsl.results import Solution, mean_from
from mdpdsl.rows import first_in_segments, reduce_segments
from mdpdsl.solvers import graphs, horizon, reporting, stationary
from mdpdsl.solvers.core import Optimum, optimise
from mdpdsl.solvers.goal import Uncertain
from mdpdsl.solvers.linear_program import SIMPLEX, flows, run
from mdpdsl.solvers.problem import STOP, Problem, largest

NEGLIGIBLE = 1e-13


class OccupancyProgram:
    def __init__(self, model: Model, tolerance: float) -> None:
        self.model, self.tolerance, self.kind = model, tolerance, model.criterion.kind
        problem = reporting.main_problem(model)
        self.whole = horizon.unrolled(model, problem) if self.kind == "horizon" else problem
        self.start = np.append(model.start, np.zeros(len(self.whole) - len(model.start)))
        everything = graphs.ChoiceGraph(self.whole, np.ones(len(self.whole.reward), bool))
        reached = stationary.reached_from(self.start, everything.forwards)[: len(self.whole)]
        # A loop that cannot be reached must not carry any flow, or gain.
        self.counts = reached[self.whole.state_of]
        self.whole = self.whole.paying(self.whole.reward * self.counts, self.whole.reward_error)
        self.problem, self.free = self.whole, np.zeros(len(self.whole.reward), bool)
        if self.kind == "total":
            self._allow_resting()
        self.occupancy, self.approach, self.balance = flows(
            self.problem, self.start, self.kind == "average"
        )

    def _allow_resting(self) -> None:
        """Looping for ever at no reward and no measure is a way to stop."""
        idle = self.whole.reward == 0
        for name in self.model.measures:
            idle &= self.amounts(self.whole, name)[0] == 0
        self.free = graphs.end_components(self.whole, idle)[1]
        states = np.flatnonzero(graphs.states_with(self.whole, self.free))
        self.problem = self.whole.with_stops(states, np.zeros(len(states)))

    def amounts(self, problem: Problem, measure: str) -> list[Array]:
        """The measure of each choice, and its rounding error."""
        origin = problem.origins(np.arange(len(problem.reward)))
        counts = (origin != STOP) & self.counts[self.whole.first[problem.state_of]]
        return [np.where(counts, part[origin], 0) for part in self.model.measures[measure]]

    def _excess(self, constraint: Constraint) -> tuple[Any, float]:
        """How far the constraint is overstepped, in units of the scale that comes with it."""
        amounts = self.amounts(self.problem, constraint.measure)[0]
        scale = _direction(constraint) * (largest(amounts) or 1)
        return amounts / scale @ self.occupancy - float(constraint.bound) / scale, scale

    def solve(self) -> Array:
        """Leaves the flows in the variables. Returns each constraint's price, as a reward."""
        excesses, scales = zip(*map(self._excess, self.model.constraints), strict=True)
        limits, scale = [excess <= 0 for excess in excesses], self.problem.largest_reward or 1
        objective = cp.Maximize(self.problem.reward / scale @ self.occupancy)
        status = run(cp.Problem(objective, self.balance + limits), SIMPLEX)
        if status != cp.OPTIMAL:
            raise self._why_not(status)
        duals = [max(0, float(limit.dual_value)) for limit in limits]
        return np.array([dual * scale / unit for dual, unit in zip(duals, scales, strict=True)])

    def _why_not(self, status: str) -> MdpError:
        model = self.model
        kept: list[Any] = []
        if run(cp.Problem(cp.Minimize(0), self.balance), SIMPLEX) == cp.INFEASIBLE:
            return model.error(
                "from the start, no policy keeps all totals finite", hint=_USE_AVERAGE
            )
        for index, constraint in enumerate(model.constraints):
            excess, scale = self._excess(constraint)
            for others, limits in ((model.constraints[:0], []), (model.constraints[:index], kept)):
                closest = cp.Problem(cp.Minimize(excess), self.balance + limits)
                if run(closest, SIMPLEX) == cp.OPTIMAL and closest.value > 1e-10:
                    best = float(constraint.bound) + closest.value * scale
                    return _infeasible(model, constraint, others, best)
            kept.append(excess <= 0)
        if "unbounded" in status:
            return model.error("within the constraints, the total has no bound", hint=_USE_AVERAGE)
        return model.error(f"the linear program could not be solved: its status is {status}")

    def priced(self, prices: Array) -> tuple[Optimum, float]:
        """The optimum with the measures charged for. No policy within the bounds can beat it."""
        reward, error = self.whole.reward.copy(), self.whole.reward_error.copy()
        for price, constraint in zip(prices, self.model.constraints, strict=True):
            amounts, rounding = self.amounts(self.whole, constraint.measure)
            error += abs(price) * rounding + 2 * EPSILON * (abs(price * amounts) + abs(reward))
            reward -= price * amounts
        charged = self.whole.paying(reward + error * self.counts)
        if self.kind == "horizon":
            best = optimise(charged, "auto", self.tolerance / 64, charged.first[:-1])
        else:
            best = stationary.optimum(self.model, charged, "auto", self.tolerance / 64)
        refund = sum(
            p * float(c.bound) for p, c in zip(prices, self.model.constraints, strict=True)
        )
        return best, mean_from(self.start, best.values) + best.bound + refund

    def policy(self, flow_lists: Sequence[Array], otherwise: Array) -> Policy:
        """In each state, in proportion to the first of the flows that passes through it."""
        whole, weights = self.whole, np.zeros(len(self.whole.reward))
        weights[otherwise] = 1
        for flow in reversed(flow_lists):
            flow = self._without_resting(np.where(flow > NEGLIGIBLE, flow, 0))
            through = reduce_segments(np.add, flow, whole.first)[whole.state_of]
            np.divide(flow, through, out=weights, where=through > 0)
        weights = reporting.model_weights(whole, weights)
        if self.kind == "horizon":
            return horizon.scheduled(self.model, weights)
        return Policy.from_weights(self.model, weights)

    def _without_resting(self, flow: Array) -> Array:
        """Flow that rests in a free loop goes round it."""
        wandering = first_in_segments(self.free, self.whole.first)
        states = np.flatnonzero(wandering >= 0)
        resting = self.problem.first[states + 1] - 1
        own = np.delete(flow, resting)
        own[wandering[states]] += flow[resting]
        return own


_USE_AVERAGE = "use `average`, or a discount below 1"


def _direction(constraint: Constraint) -> int:
    return 1 if constraint.relation == "<=" else -1


def _infeasible(
    model: Model, constraint: Constraint, others: Sequence[Constraint], best: float
) -> MdpError:
    together = f" together with {' and '.join(map(str, others))}" if others else ""
    extreme = "least" if constraint.relation == "<=" else "most"
    return model.error(
        f"no policy meets {constraint}{together}: "
        f"the {extreme} {constraint.measure} that can be reached is {round(best, 10) + 0:.9g}",
        constraint.span,
    )


def solve_constrained(
    model: Model, tolerance: float, evaluate: Callable[[Policy], Solution]
) -> Solution:
    program = OccupancyProgram(model, tolerance)
    prices = program.solve()
    try:
        # A hair more than the price makes a loop that would just break even lose.
        unconstrained, ceiling = program.priced(prices * (1 + 1e-11 * (program.kind == "total")))
    except Uncertain:
        raise model.error("the linear program's answer could not be confirmed") from None
    sign, bounds = reporting.sign_of(model), []
    for used in ([program.occupancy.value], [program.occupancy.value, program.approach.value]):
        result = evaluate(program.policy(used, unconstrained.policy))
        excess = np.array([_overstep(each, result) for each in model.constraints])
        gap = abs(ceiling - sign * result.start_value) + abs(prices) @ excess
        bound = float(2 * result.error_bound + gap)
        finite = result.values[np.isfinite(result.values)]
        sizes = [
            max(abs(float(c.bound)), largest(model.measures[c.measure].mean))
            for c in model.constraints
        ]
        is_close = bound <= tolerance * max(largest(finite), program.problem.largest_reward)
        if is_close and np.all(excess <= tolerance * np.array(sizes)):
            shadow = dict.fromkeys((constraint.measure for constraint in model.constraints), 0.0)
            for price, constraint in zip(prices, model.constraints, strict=True):
                shadow[constraint.measure] += sign * float(price)
            return _as_optimum(replace(result, error_bound=bound, shadow_prices=shadow))
        bounds.append(max(bound, excess.max()))
    raise _not_attained(model, min(bounds), sign * ceiling)


def _overstep(constraint: Constraint, result: Solution) -> float:
    difference = result.measures[constraint.measure] - float(constraint.bound)
    return float(
        np.nan_to_num(max(_direction(constraint) * difference, 0), nan=1e300, posinf=1e300)
    )


def _as_optimum(result: Solution) -> Solution:
    """Under constraints, the optimal actions are those that the policy takes."""

    def backup() -> Any:
        return result.backup._replace(is_best=result.policy.weights > 0)

    steps = result.backwards
    backwards = partial(lambda steps: map(_as_optimum, steps()), steps) if steps else None
    return replace(result, method="lp", evaluated=None, find_backup=backup, backwards=backwards)


def _not_attained(model: Model, bound: float, ceiling: float) -> MdpError:
    if model.criterion.kind in ("total", "average") and not bound < 1e-4 * abs(ceiling):
        return model.error(
            f"the linear program promises {as_written(round(ceiling, 9))}, but its policy does not "
            "attain that: it would take a policy that changes with time",
            hint="use a discount below 1, or a horizon",
        )
    message = f"the linear program's policy is proven only to within {bound:.1e}"
    return model.error(message, hint="allow more with --tolerance")
