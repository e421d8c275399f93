"""A model's linear program as an object, for users to read and extend."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import product
from typing import Any

import cvxpy as cp
import numpy as np

from mdpdsl.model.arithmetic import Array, Doubles
from mdpdsl.model.criterion import Constraint
from mdpdsl.model.holding import by_decision
from mdpdsl.model.model import Model
from mdpdsl.model.policy import Policy
from mdpdsl.model.transitions import offsets, owners
from mdpdsl.model.untimed import clock_of, untimed
from mdpdsl.runtime.errors import MdpError, did_you_mean, listing
from mdpdsl.solvers.checks import require_solvable
from mdpdsl.solvers.criteria import horizon
from mdpdsl.solvers.criteria.program_data import program_data
from mdpdsl.solvers.methods import lp_solver
from mdpdsl.solvers.methods.linear_program import (
    NEGLIGIBLE,
    deciding_flow,
    dual,
    primal,
    scaled_reward,
    selection,
    suited_solver,
)
from mdpdsl.solvers.numerics import tuning
from mdpdsl.solvers.numerics.problem import STOP, across_state, argmax_in_segments, max_norm


class LinearProgram:
    """What both forms of the program have. `mdpdsl.linear_program` makes one.

    Attributes
    ----------
    problem : cvxpy.Problem
        The program, with the model's own constraints.
    total : cvxpy.Expression
        What the objective maximises or minimises.
    constraints : list
        Those of `problem`, to build another from.

    Examples
    --------
    >>> import mdpdsl
    >>> round(mdpdsl.linear_program(mdpdsl.example("two_state")).solve(), 4)
    6.0
    """

    problem: cp.Problem
    total: cp.Expression
    constraints: list[cp.Constraint]

    def __init__(self, model: Model, weights: Doubles) -> None:
        self.model, self.data = model, program_data(model, weights)
        self._is_average, timed = model.criterion.is_average, model.source.timed
        self._clock = clock_of(timed) if timed and self._is_average else None

    def solve(
        self,
        objective: cp.Maximize | cp.Minimize | None = None,
        constraints: Iterable[cp.Constraint] = (),
        solver: str | None = None,
    ) -> float:
        """Solve the program, or a variant of it. `problem` itself stays as it is.

        Parameters
        ----------
        objective : cvxpy.Maximize or cvxpy.Minimize, optional
            Takes the place of the program's own.
        constraints : list, optional
            Are added to the program's own.
        solver : str, optional
            Any solver that cvxpy has installed. The default is Clarabel.

        Returns
        -------
        float
            The solver's optimum, which carries no proven bound. Without one, this raises
            `MdpError` with the solver's status.
        """
        objective = self.problem.objective if objective is None else objective
        variant = cp.Problem(objective, [*self.problem.constraints, *constraints])
        try:
            with lp_solver.using(solver):
                lp_solver.run(variant, "CLARABEL", {})
        except lp_solver.SolverFailed as failure:
            is_verdict = failure.status in (cp.INFEASIBLE, cp.UNBOUNDED)
            failure.hint = "" if is_verdict else "try another solver"
            raise
        return float(variant.value)

    def policy(self) -> Policy:
        """The policy of the latest solution: each action in proportion to its occupancy.

        Returns
        -------
        Policy
            For `evaluate`, `simulate` or `draw`. In a state with no occupancy it is uniform.
        """
        flows = self.flows()
        if any(flow is None for flow in flows):
            raise MdpError("the program has no solution yet", hint="solve it, and check its status")
        problem, _, origin, _, is_free = self.data
        flow, stops = deciding_flow(problem, *flows), origin == STOP

        def of_state(amounts: Doubles) -> Doubles:
            return across_state(np.add, amounts, problem.first)

        flow = np.where(flow > NEGLIGIBLE * of_state(flow), flow, 0)
        # To stop in a free loop is to go round it.
        flow = flow * ~stops + is_free * of_state(flow * stops) / of_state(1.0 * is_free).clip(1)
        flow = np.where(of_state(flow) > 0, flow, is_free | (of_state(1.0 * is_free) == 0))
        policy = horizon.scheduled(self.model, (flow / of_state(flow))[~stops])
        if not (timed := self.model.source.timed):
            return policy
        policy = replace(policy, model=timed)
        return by_decision(policy, self._clock) if self._clock else policy

    def flows(self) -> list[Any]:
        """The solution's occupancies, and under `average` its transient flow too."""
        raise NotImplementedError

    def _step(self, step: int) -> int:
        steps = self.model.criterion.horizon
        if step not in range(1, steps + 1):
            hint = f"the steps are 1 to {steps}" if steps else "only a horizon has steps"
            raise MdpError(f"there is no step {step}", hint=hint)
        return step - 1

    def __repr__(self) -> str:
        variables, constraints = lp_solver.size(self.problem)
        size = f"{variables:,} variables, {constraints:,} constraints"
        return f"<{type(self).__name__} of {self.model.name}: {size}>"


class DualProgram(LinearProgram):
    """The program over occupancies, from the model's start.

    Attributes
    ----------
    occupancy : cvxpy.Variable
        An entry for each choice, in the model's order. Under a horizon, a row for each step;
        where the model reads `time`, the steps' choices follow one another in one row.
    visits : cvxpy.Expression
        The occupancy of each state, summed over its actions.
    measures : dict
        Each measure from the start, as an expression.
    limits : list
        The model's own constraints, whose duals are the shadow prices.

    Examples
    --------
    >>> import mdpdsl
    >>> model = mdpdsl.parse("discount 0.5\\ns --rest--> s reward 1\\ns --work--> s reward 3")
    >>> program = mdpdsl.linear_program(model)
    >>> round(program.solve(), 4), round(float(program.occupancy_of("s", "work").value), 4)
    (6.0, 2.0)
    """

    def __init__(self, model: Model) -> None:
        super().__init__(model := model.in_doubles(), model.start)
        problem, weights, origin, measures, _ = self.data
        steps, stops, states = model.criterion.horizon, origin == STOP, len(model.states)
        choices = np.count_nonzero(~stops)
        is_table = steps and not model.depends_on_time
        shape = (steps, choices // steps) if is_table else (choices,)
        self.occupancy: cp.Expression = cp.Variable(shape, name="occupancy", nonneg=True)
        entries = cp.vec(self.occupancy, order="C")
        if self._clock and (self._clock.own_share.values != 1).any():
            self.occupancy = cp.multiply(self._clock.own_share.values, entries)
        if model.depends_on_time:
            visits = self.occupancy @ selection(problem.state_of[~stops], steps * states)
            self.visits = cp.reshape(visits, (steps, states), order="C")
        else:
            self.visits = self.occupancy @ selection(model.state_of, states)
        flow = selection(offsets(~stops)[:-1], entries.size, ~stops) @ entries
        if count := np.count_nonzero(stops):
            stopping = cp.Variable(count, name="stops", nonneg=True)
            flow = flow + selection(offsets(stops)[:-1], stopping.size, stops) @ stopping
        transient = cp.Variable(len(origin), "transient", nonneg=True) if self._is_average else None
        self._expressions = [flow] if transient is None else [flow, transient]
        self.total = (model.sign * problem.reward) @ flow
        self.measures = {name: amounts @ flow for name, amounts in measures.items()}
        self.limits = [self._limit(constraint) for constraint in model.constraints]
        self._balance = dual(problem, weights, flow, transient)
        self.constraints = [*self._balance, *self.limits]
        aim = cp.Minimize if model.minimise else cp.Maximize
        self.problem = cp.Problem(aim(self.total), self.constraints)

    def _limit(self, constraint: Constraint, unit: float = 1) -> Any:
        amount, bound = self.measures[constraint.measure] / unit, float(constraint.bound) / unit
        return amount <= bound if constraint.relation == "<=" else amount >= bound

    def rescaled(self) -> Any:
        """The same program, with the reward and each measure in units that suit a solver."""
        units = {name: max_norm(amounts) or 1 for name, amounts in self.data.measures.items()}
        limits = [self._limit(each, units[each.measure]) for each in self.model.constraints]
        objective = cp.Maximize(scaled_reward(self.data.problem) @ self._expressions[0])
        return cp.Problem(objective, [*self._balance, *limits])

    def flows(self) -> list[Any]:
        return [expression.value for expression in self._expressions]

    def occupancy_of(
        self,
        state: object = None,
        action: object = None,
        step: int | None = None,
        **variables: object,
    ) -> cp.Expression:
        """The sum of the entries of `occupancy` that match.

        Parameters
        ----------
        state, action : optional
            Names as results print them. `order` stands for all of `order(0)`, `order(1)`, ...
        step : int, optional
            Under a horizon, from 1.
        **variables
            The values of the state's variables, in place of its name.

        Returns
        -------
        cvxpy.Expression
        """
        steps = list(self.model.distinct_steps())
        matches = [np.ones(len(model.action_of), bool) for model in steps]
        if action is not None:
            name = str(action).replace(" ", "")
            known = list(dict.fromkeys(each for model in steps for each in model.actions))
            named = {each for each in known if name in (each.replace(" ", ""), each.name)}
            if not named:
                hint = did_you_mean(name, known, f"the actions are {listing(known)}")
                raise MdpError(f"there is no action {action}", hint=hint)
            matches = [np.array([a in named for a in m.actions], bool)[m.action_of] for m in steps]
        if state is not None or variables:
            index = self.model.states.index(state, **variables)
            matches = [
                m & (model.state_of == index) for m, model in zip(matches, steps, strict=True)
            ]
            if action is not None and not any(map(np.any, matches)):
                raise self.model.no_such_action(index, action)
        entries = self.occupancy
        if step is not None and self.model.depends_on_time:
            matches = [each & (time == self._step(step)) for time, each in enumerate(matches)]
        elif step is not None:
            entries = entries[self._step(step)]
        return cp.sum(entries @ (1.0 * np.concatenate(matches)))


class PrimalProgram(LinearProgram):
    """The program over values. Its objective is their mean over the states that are not terminal.

    With constraints it is the optimum from the start, and each measure is charged at its price.

    Attributes
    ----------
    values : cvxpy.Variable
        An entry for each state. Under a horizon, a row for each step, and one for the end.
    bias : cvxpy.Variable or None
        Under `average`, where the values are gains.
    prices : cvxpy.Variable or None
        An entry for each of the model's constraints.

    Examples
    --------
    >>> import mdpdsl
    >>> model = mdpdsl.parse("discount 0.5\\ns --rest--> s reward 1\\ns --work--> s reward 3")
    >>> program = mdpdsl.linear_program(model, "primal")
    >>> round(program.solve(constraints=[program.value_of("s") >= 7]), 4)
    7.0
    """

    def __init__(self, model: Model) -> None:
        model, is_live = model.in_doubles(), ~model.is_terminal
        super().__init__(model, model.start if model.constraints else is_live / is_live.sum())
        problem, weights, _, measures, _ = self.data
        steps, states, count = model.criterion.horizon, len(model.states), len(model.constraints)
        self.values = cp.Variable((steps + 1, states) if steps else states, name="values")
        self.bias = cp.Variable(states, name="bias") if self._is_average else None
        self.prices = cp.Variable(count, name="prices", nonneg=True) if count else None
        values, reward = cp.vec(self.values, order="C"), problem.reward
        self.total = weights @ values
        for k, (name, relation, bound, _) in enumerate(model.constraints):
            price = (1 if relation == "<=" else -1) * self.prices[k]  # type: ignore[index]
            reward = reward - price * measures[name]
            self.total += model.sign * float(bound) * price
        bias = None if self.bias is None else model.sign * self.bias
        bias = bias * self._clock.rate if bias is not None and self._clock else bias
        self.constraints = primal(problem, model.sign * values, reward, bias)
        aim = cp.Maximize if model.minimise else cp.Minimize
        self.problem = cp.Problem(aim(self.total), self.constraints)

    def flows(self) -> list[Any]:
        return [each.dual_value for each in self.constraints[: 1 + self._is_average]]

    def value_of(
        self, state: object = None, step: int | None = None, **variables: object
    ) -> cp.Expression:
        """One entry of `values`.

        Parameters
        ----------
        state
            Its name as results print it.
        step : int, optional
            Under a horizon, from 1, which is the default.
        **variables
            The values of the state's variables, in place of its name.

        Returns
        -------
        cvxpy.Expression
        """
        index = self.model.states.index(state, **variables)
        if step is None and not self.model.criterion.horizon:
            return self.values[index]
        return self.values[self._step(1 if step is None else step), index]


def linear_program(model: Model, form: str = "dual") -> DualProgram | PrimalProgram:
    """The model's linear program in cvxpy, to solve as it is or to extend.

    Parameters
    ----------
    model : Model
    form : "dual" or "primal"
        The dual's variable is `occupancy`, and the primal's is `values`.

    Returns
    -------
    DualProgram or PrimalProgram
        Its `problem` is a `cvxpy.Problem`. After a solve, `policy()` gives the policy.

    Examples
    --------
    >>> import mdpdsl
    >>> model = mdpdsl.parse("discount 0.9\\ns --fast--> s reward 3\\ns --slow--> s reward 1")
    >>> program = mdpdsl.linear_program(model)
    >>> round(program.solve(constraints=[program.occupancy_of(action="fast") <= 5]), 4)
    20.0
    >>> round(program.policy()["s"]["fast"], 4)
    0.5
    """
    require_solvable(model)
    if form not in ("dual", "primal"):
        raise MdpError(f"there is no form {form}", hint="the forms are dual and primal")
    return (DualProgram if form == "dual" else PrimalProgram)(untimed(model))


def basic_policies(model: Model) -> list[Array]:
    """Solve the whole program, and split its policy into the deterministic ones that it mixes.

    A basic solution has at most one extra action for each constraint. Each policy is a mark on its
    choices, step after step.
    """
    program = DualProgram(model)
    lp_solver.run(program.rescaled(), *suited_solver(program.data.problem))
    weights = horizon.weights_of(program.policy())
    first = np.unique(horizon.first_choices(model))
    state_of = owners(first)
    main = argmax_in_segments(weights, first)
    flow = deciding_flow(program.data.problem, *program.flows())[program.data.origin != STOP]
    extra = np.setdiff1d(np.flatnonzero(weights * flow), main)
    extra = extra[np.argsort(-flow[extra])][: min(len(model.constraints), tuning.MAX_EXTRA_ACTIONS)]
    policies = []
    for is_taken in product((False, True), repeat=len(extra)):
        choices, taken = main.copy(), extra[np.array(is_taken, bool)]
        choices[state_of[taken]] = taken
        policies.append(np.bincount(choices, minlength=len(weights)) > 0)
    return policies
