"""The linear program over occupancies, solved by column generation (Dantzig and Wolfe, 1960).

Every occupancy is a mixture of those of deterministic policies. A small master program finds the
best mixture of the policies known so far. Its duals are prices on the measures, and the policy
that is optimal at those prices is the next to try. The master is solved in fractions, so each
constraint is judged on its own scale, and no small probability is lost to a tolerance.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np

from mdpdsl.model.arithmetic import (
    EPSILON,
    Array,
    Doubles,
    Number,
    Objects,
    is_finite,
    magnitude,
    objects,
    to_float,
)
from mdpdsl.model.criterion import Constraint
from mdpdsl.model.model import Model
from mdpdsl.model.policy import Policy
from mdpdsl.model.process import Payoff, Process
from mdpdsl.model.reductions import on_average, paying_only
from mdpdsl.runtime import progress
from mdpdsl.solvers.criteria.stationary import Unbounded, reachable_states
from mdpdsl.solvers.numerics import graphs, tuning
from mdpdsl.solvers.numerics.goal import Uncertain
from mdpdsl.solvers.numerics.simplex import Vertex, maximise
from mdpdsl.solvers.results import Solution

INFINITE = Fraction(10**100)
"""Stands for an infinite total in the master."""
HUGE = Fraction(10**50)
"""Only an infinite total, in some share, makes a number this large."""


class Solvers(NamedTuple):
    """For a model without constraints."""

    solve: Callable[[Model], Solution]
    evaluate: Callable[[Model, Policy], Solution]


class PolicyColumn(NamedTuple):
    """A policy with its totals, in fractions: the reward, maximised, and then each measure.

    At discount 1, a loop that can be taken any number of times counts for each of its steps.
    """

    policy: Policy
    totals: Objects
    errors: Objects
    is_loop: bool


class Master(NamedTuple):
    """A program over mixtures: maximise `objective @ totals` under the `kept` constraints."""

    objective: Objects
    kept: Sequence[int]
    caution: int = 0
    """With 1, every total is taken at the worse end of its bound, and with −1 at the better."""
    allowance: Array | None = None
    """If given, the weights need not sum to 1, and each constraint may be exceeded by this."""
    fee: Number = 0
    """Is charged for each unit of a policy's weight."""
    finite_only: bool = False


class Mixture(NamedTuple):
    """The master's optimum, or where that is infeasible, the mixture that comes closest."""

    is_feasible: bool
    columns: Sequence[PolicyColumn]
    vertex: Vertex
    """Its variables are the columns' weights, and then the slack in each kept constraint."""
    value: Number
    prices: Objects
    """For each constraint, what one unit of loosening adds to the objective."""
    upper_bound: Number = np.inf
    """No policy within the constraints does better. If infeasible, below 0 proves that."""
    otherwise: Policy | None = None
    """A policy that is optimal at those prices."""

    @property
    def used(self) -> list[PolicyColumn]:
        return list(compress(self.columns, self.vertex.x))


class ColumnGenerator:
    """Holds the columns, which all masters of one model share."""

    def __init__(self, model: Model, solvers: Solvers) -> None:
        self.model, self.solvers, constraints = model, solvers, model.constraints
        self.bounds = objects(Fraction(constraint.bound) for constraint in constraints)
        self.directions = objects(map(direction, constraints))
        self.places = np.array([1 + list(model.measures).index(c.measure) for c in constraints])
        self.columns: list[PolicyColumn] = []
        self._last: Solution | None = None
        # What cannot be reached must not count, not even a loop that gains without bound.
        self.counts = True if model.depends_on_time else reachable_states(model)[model.state_of]

    def only(self, place: int) -> Objects:
        """The objective that is just one of the totals."""
        return np.asarray(np.identity(1 + len(self.model.measures), object)[place])

    def _is_finite(self, column: PolicyColumn) -> bool:
        return bool(abs(column.totals[[0, *self.places]]).max() < INFINITE)

    def best(self, master: Master) -> Mixture:
        """Solve the master over all policies."""
        if not self.columns:
            self.price(master.objective, 0 * self.bounds)
        if all(column.is_loop for column in self.columns):
            # A mixture needs one policy. The loop will stand for all that this one earns.
            unpaid = self.model.reduced(partial(paying_only, False))
            self._added(self.columns[0].policy, unpaid).totals[0] = -INFINITE
        for _ in range(tuning.MAX_COLUMNS):
            progress.report(f"column generation: {len(self.columns)} policies")
            mixture = self.among_known(master)
            objective = master.objective * mixture.is_feasible
            charge = self._charge(objective, mixture.prices)
            policies = [each for each in self.columns if not each.is_loop]
            known = max(charge @ each.totals + abs(charge) @ each.errors for each in policies)
            new, upper_bound = self.price(objective, mixture.prices)
            if charge @ new.totals - abs(charge) @ new.errors <= (0 if new.is_loop else known):
                return mixture._replace(upper_bound=upper_bound, otherwise=new.policy)
        raise Uncertain(reason="column generation does not settle")

    def among_known(self, master: Master, columns: Sequence[PolicyColumn] = ()) -> Mixture:
        """Solve the master over these columns, by default all that there are."""
        columns = list(columns or self.columns)
        if master.finite_only:
            columns = list(filter(self._is_finite, columns)) or columns
        kept, places = list(master.kept), self.places[list(master.kept)]
        totals = np.array([each.totals for each in columns])
        errors = master.caution * np.array([each.errors for each in columns])
        is_policy = objects(int(not each.is_loop) for each in columns)
        excess = totals[:, places] - np.outer(is_policy, self.bounds[kept])
        excess = excess * self.directions[kept] + errors[:, places]
        worth = totals @ master.objective - errors @ abs(master.objective) - master.fee * is_policy
        slacks, none = np.identity(len(kept), object), 0 * self.bounds[kept]
        # The last variables are the violations, which only an infeasible master may use.
        matrix, right = np.hstack([excess.T, slacks, -slacks]), master.allowance
        if right is None:
            matrix = np.vstack([matrix, np.concatenate([is_policy, none, none])])
        right = np.append(none, 1) if right is None else right[kept]
        objective = np.append(worth, none)
        vertex = maximise(objective, matrix[:, : len(objective)], right)
        if vertex.status == "unbounded":
            raise Unbounded("within the constraints, the total can grow without bound")
        if not (is_feasible := vertex.status == "optimal"):
            units = objects(self._unit(k, totals[:, self.places[k]]) for k in kept)
            objective = np.append(0 * objective, -1 / units)
            vertex = maximise(objective, matrix, right)
        prices = 0 * self.bounds
        prices[kept] = vertex.duals[: len(kept)]
        return Mixture(is_feasible, columns, vertex, objective @ vertex.x, prices)

    def _unit(self, k: int, totals: Objects) -> Number:
        """Violations are weighed against each other in these units."""
        return abs(self.bounds[k]) or min(abs(totals[totals != 0]), default=Fraction(1))

    def _charge(self, objective: Objects, prices: Objects) -> Objects:
        """What each of a column's totals counts for, at these prices."""
        charge = objective.copy()
        np.subtract.at(charge, self.places, prices * self.directions)
        return charge

    def price(self, objective: Objects, prices: Objects) -> tuple[PolicyColumn, Number]:
        """Add the best policy at these prices. Also returns the upper bound that they prove."""
        best, upper_bound = self.at_prices(objective, prices)
        if best.model.criterion != self.model.criterion:
            return self._add_loop(best.policy, best.values), upper_bound
        return self.add(best.policy), upper_bound

    def at_prices(self, objective: Objects, prices: Objects) -> tuple[Solution, Number]:
        """The optimum with the measures charged, or if that has no bound, the best loop."""
        if self.model.criterion.is_total:
            # Slightly higher prices make a loop that would just break even lose.
            prices = prices * (1 + Fraction(1, 10 ** (60 if self.model.is_exact else 12)))
        charge = self._charge(objective, prices)
        unit = Fraction(abs(charge).max() or 1)
        charged = self.model.reduced(partial(self._paying, charge / unit))
        try:
            best = self.solvers.solve(charged)
        except Unbounded:
            return self.solvers.solve(charged.reduced(on_average)), np.inf
        most = _fraction(best.start_value) + _fraction(best.start_bound)
        return best, unit * most + (prices * self.directions) @ self.bounds

    def _paying(self, charge: Objects, model: Process) -> Process:
        """The process whose reward is `charge @ totals`, rounded up."""
        payoffs = [model.reward, *model.measures.values()]
        factors = [model.sign * charge[0], *charge[1:]]

        def share(factor: Number, amounts: Array, errors: Array | int = 0) -> Array:
            if model.is_exact:
                return np.asarray(factor * amounts)
            rounding = errors + (len(payoffs) + 2) * EPSILON * abs(amounts)
            return np.asarray(to_float(factor) * amounts + abs(to_float(factor)) * rounding)

        reward = sum(share(factor, *each) for factor, each in zip(factors, payoffs, strict=True))
        counted = np.asarray(reward * self.counts)
        is_open = is_finite(model.terminal_values)
        ends = np.where(is_open, model.terminal_values, 0 * model.final_values)
        return replace(
            model, reward=Payoff(counted, np.zeros(len(counted))), minimise=False,
            terminal_values=np.where(is_open, share(factors[0], ends), -np.inf),
            final_values=share(factors[0], model.final_values), measures={}, constraints=(),
        )  # fmt: skip

    def add(self, policy: Policy) -> PolicyColumn:
        """The policy may be of a model that differs from this one in what it pays."""
        model = self.model
        if not model.criterion.is_total:
            return self._added(policy, model)
        counts = graphs.reached_from(model.start, policy.transitions())[model.state_of]
        model = model.reduced(partial(paying_only, counts))
        try:
            return self._added(policy, model)
        except Unbounded:
            model = model.reduced(on_average)
            gains = self.solvers.evaluate(model, policy.on_like(model)).values
            return self._add_loop(policy, model.sign * gains)

    def _add_loop(self, policy: Policy, gains: Doubles) -> PolicyColumn:
        from_best_state = partial(on_average, start=int(gains.argmax()))
        return self._added(policy, self.model.reduced(from_best_state))

    def evaluated(self, policy: Policy) -> Solution:
        """The last policy that is priced is most often the one before, and then the answer too."""
        last = self._last
        if last is None or policy.schedule or not _is_same(policy, last.policy):
            last = self._last = self.solvers.evaluate(policy.model, policy)
        return last

    def _added(self, policy: Policy, model: Model) -> PolicyColumn:
        policy = policy.on_like(model)
        result = self.evaluated(policy)
        totals = objects([model.sign * result.start_value, *result.measures.values()])
        errors = objects(map(_fraction, [result.start_bound, *result.measure_bounds.values()]))
        for place, way in zip(self.places, self.directions, strict=True):
            # A measure with no limit meets no bound.
            totals[place] = totals[place] if totals[place] == totals[place] else way * np.inf
        is_loop = model.criterion != self.model.criterion
        column = PolicyColumn(policy, objects(map(_fraction, totals)), errors, is_loop)
        if not any(c.is_loop == is_loop and all(c.totals == column.totals) for c in self.columns):
            self.columns.append(column)
        return column


def direction(constraint: Constraint) -> int:
    return 1 if constraint.relation == "<=" else -1


def _is_same(one: Policy, other: Policy) -> bool:
    return one.model is other.model and np.array_equal(one.weights, other.weights)


def _fraction(number: Number) -> Fraction:
    if magnitude(number) < INFINITE:
        return Fraction(number)
    return -INFINITE if number < 0 else INFINITE
