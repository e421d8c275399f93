"""The linear program over occupancies, solved by column generation (Dantzig and Wolfe).

Every occupancy is a mixture of those of deterministic policies. A small master program, in cvxpy,
finds the best mixture of the policies known so far. Its duals are prices on the measures, and the
policy that is optimal at those prices is the next to try. Unlike the whole program, this loses no
small probability to a solver's tolerances.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import cvxpy as cp
import numpy as np

from mdpdsl import progress
from mdpdsl.arithmetic import EPSILON, Array
from mdpdsl.model import Constraint, Criterion, Model, Payoff
from mdpdsl.policy import Policy
from mdpdsl.results import Solution
from mdpdsl.solvers.goal import Uncertain
from mdpdsl.solvers.linear_program import SIMPLEX, run
from mdpdsl.solvers.problem import largest
from mdpdsl.solvers.stationary import Unbounded, reachable_states

MOST_COLUMNS = 300
WIDEST = 1e9
"""The master's entries are clipped to this."""

TIE_BREAK = 1e-10
"""While only a measure matters, a trace of the reward keeps policies from losing for ever."""


class Solvers(NamedTuple):
    """Each takes a tolerance last, and raises `Uncertain` if doubles cannot meet it."""

    solve: Callable[[Model, float], Solution]
    evaluate: Callable[[Model, Policy, float], Solution]


class Column(NamedTuple):
    """A policy with its totals: the reward, maximised, and then each constraint's measure.

    At discount 1, a loop that can be taken any number of times counts for each of its steps.
    """

    policy: Policy
    totals: Array
    is_loop: bool = False


class Mixture(NamedTuple):
    parts: list[tuple[float, Column]]
    value: float
    prices: Array
    """For each constraint, the change in the objective for each unit of its bound."""
    ceiling: float
    """No policy within the constraints does better."""
    otherwise: Policy
    """A policy that is optimal at those prices."""


class Generator:
    def __init__(self, model: Model, solvers: Solvers, tolerance: float) -> None:
        self.model, self.solvers, self.tolerance = model, solvers, tolerance
        self.bounds = np.array([float(constraint.bound) for constraint in model.constraints])
        self.directions = np.array([direction(constraint) for constraint in model.constraints])
        self.payoffs = [model.reward, *(model.measures[c.measure] for c in model.constraints)]
        self.signs = np.array([model.sign, *[1] * len(self.bounds)])
        # What cannot be reached must not count, not even a loop that gains without bound.
        self.counts = reachable_states(model)[model.state_of]
        self.columns: list[Column] = []

    def best(self, objective: Array, kept: Sequence[int]) -> Mixture | None:
        """Maximise `objective @ totals` under the `kept` constraints, if they can be met."""
        if not self.columns:
            self._add(objective)
            self._add(self._measures_alone(self.directions))
        for _ in range(MOST_COLUMNS):
            progress.report(f"linear program over {len(self.columns)} policies")
            weights, prices, is_feasible = self._master(objective, list(kept))
            charge = (
                objective - np.append(0, prices) if is_feasible else self._measures_alone(prices)
            )
            known = max(charge @ _finite(c.totals) for c in self.columns if not c.is_loop)
            column, ceiling = self._add(charge)
            gain = charge @ _finite(column.totals) - (0 if column.is_loop else known)
            if gain <= 1e-13 * abs(charge) @ abs(_finite(column.totals)):
                break
        if not is_feasible:
            return None
        parts = [(w, c) for w, c in zip(weights, self.columns, strict=False) if w > 0]
        value = sum(weight * objective @ _finite(each.totals) for weight, each in parts)
        return Mixture(parts, value, prices, ceiling + prices @ self.bounds, column.policy)

    def _measures_alone(self, prices: Array) -> Array:
        sizes = np.array([largest(payoff.mean) or 1 for payoff in self.payoffs])
        return np.append(TIE_BREAK * (abs(prices) @ sizes[1:]) / sizes[0], -prices)

    def _master(self, objective: Array, kept: list[int]) -> tuple[Array, Array, bool]:
        """The weights and prices of the best mixture, or else of the least infeasible one."""
        totals = _finite(np.array([column.totals for column in self.columns]))
        is_policy = np.array([not column.is_loop for column in self.columns])
        units = np.array([self._unit(k, totals[:, 1 + k]) for k in kept]) * self.directions[kept]
        excess = (totals[:, 1:] - np.outer(is_policy, self.bounds))[:, kept] / units
        worth = totals @ objective
        scale = largest(worth[abs(worth) < 1e200]) or 1
        worth = np.clip((worth - is_policy * worth[is_policy].max()) / scale, -WIDEST, WIDEST)
        weights, slack = (
            cp.Variable(len(worth), nonneg=True),
            cp.Variable(len(kept) or 1, nonneg=True),
        )
        rows = np.clip(excess.T, -WIDEST, WIDEST) if kept else np.zeros((1, len(worth)))
        for is_feasible in (True, False):
            limits = rows @ weights <= (0 if is_feasible else slack)
            aim = cp.Maximize(worth @ weights if is_feasible else -cp.sum(slack))
            status = run(cp.Problem(aim, [limits, is_policy @ weights == 1]), SIMPLEX)
            if status == cp.OPTIMAL:
                prices = np.zeros(len(self.bounds))
                prices[kept] = np.maximum(limits.dual_value, 0)[: len(kept)] * scale / units
                return np.where(weights.value > 1e-15, weights.value, 0), prices, is_feasible
            if status == cp.UNBOUNDED:
                raise Unbounded("within the constraints, the total can grow without bound")
        raise Uncertain(reason=f"the linear program's status is {status}")

    def _unit(self, k: int, totals: Array) -> float:
        """Small enough that even the least of these totals is not lost against its bound."""
        amounts, sizes = self.payoffs[1 + k].mean, abs(totals[totals != 0])
        least = largest(amounts) if amounts.min() < 0 < amounts.max() else sizes.min(initial=1)
        return float(abs(self.bounds[k]) or least)

    def _add(self, charge: Array) -> tuple[Column, float]:
        """Add the best policy for `charge @ totals`. Also returns a ceiling on what that earns."""
        model, factors = self.model, charge * self.signs
        if model.criterion.kind == "total":
            # A hair more than the price makes a loop that would just break even lose.
            factors[1:] *= 1 + 1e-11
        reward = np.zeros(len(model.action_of))
        for factor, (mean, error) in zip(factors, self.payoffs, strict=True):
            reward += factor * mean + abs(factor) * (error + 4 * EPSILON * abs(mean))
        charged = replace(
            model, reward=Payoff(reward * self.counts, np.zeros(len(reward))), minimise=False,
            terminal_values=factors[0] * model.terminal_values,
            final_values=factors[0] * model.final_values, measures={}, constraints=(),
        )  # fmt: skip
        try:
            best = self._closely(self.solvers.solve, charged)
            on, ceiling = model, best.start_value + best.error_bound
        except Unbounded:
            best = self._closely(
                self.solvers.solve, replace(charged, criterion=Criterion("average"))
            )
            start = np.arange(len(best.values)) == best.values.argmax()
            on, ceiling = replace(model, criterion=Criterion("average"), start=start * 1.0), np.inf
        policy = _on(on, best.policy)
        result = self._closely(self.solvers.evaluate, on, policy)
        measures = [result.measures[constraint.measure] for constraint in model.constraints]
        # A measure with no limit meets no bound.
        measures = np.where(np.isnan(measures), np.inf * self.directions, measures).tolist()
        totals = np.array([model.sign * result.start_value, *measures])
        self.columns.append(Column(policy, totals, is_loop=on is not model))
        return self.columns[-1], ceiling

    def _closely(self, work: Callable[..., Solution], *arguments: object) -> Solution:
        """Any column is of use, however loose its bound. Only the last one's counts."""
        try:
            return work(*arguments, self.tolerance / 64)
        except Uncertain:
            return work(*arguments, 1e-3)


def direction(constraint: Constraint) -> int:
    return 1 if constraint.relation == "<=" else -1


def _finite(totals: Array) -> Array:
    return np.asarray(np.clip(totals, -1e200, 1e200))


def _on(model: Model, policy: Policy) -> Policy:
    """The same choices, in a model that differs only in what it pays."""
    steps = [replace(step, model=model) for step in policy.schedule()] if policy.schedule else None
    return replace(policy, model=model, schedule=(lambda: steps) if steps else None)
