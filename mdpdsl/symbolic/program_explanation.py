"""A model's linear program and its dual, written out and solved in fractions."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from mdpdsl.model.arithmetic import Number, Objects, objects
from mdpdsl.model.model import Model
from mdpdsl.runtime.showing import Showable
from mdpdsl.solvers.api import solve
from mdpdsl.solvers.criteria.constrained.column_generation import direction
from mdpdsl.solvers.criteria.program_data import program_data
from mdpdsl.solvers.numerics import graphs
from mdpdsl.solvers.numerics.problem import STOP
from mdpdsl.solvers.numerics.simplex import maximise


class Unknown(NamedTuple):
    """A state whose value the program must find. Without a horizon, `steps_left` is 0."""

    state: str
    steps_left: int
    weight: Number


class Pair(NamedTuple):
    """A state and an action: one constraint of the primal, and one variable of the dual."""

    unknown: int
    action: str
    reward: Number
    """It includes the terminal and final values that are expected next."""
    successors: dict[int, Number]
    amounts: Sequence[Number]
    """Of each constraint's measure."""


@dataclass(frozen=True, eq=False, repr=False)
class ProgramExplanation(Showable):
    """What `explain(model, method="lp")` returns. All numbers are fractions.

    Attributes
    ----------
    values, bias, prices : array
        The primal's solution: for each of `unknowns`, the same under `average`, and for each of
        the model's constraints.
    occupancy, transient, slacks : array
        For each of `pairs`: the dual's solution, its second flow under `average`, and the slack in
        the primal's constraint.
    primal_objective, dual_objective : Fraction

    Examples
    --------
    >>> import mdpdsl
    >>> worked = mdpdsl.explain(mdpdsl.example("two_state"), method="lp")
    >>> print(worked.primal_objective, worked.dual_objective)
    6 6
    """

    view = "program"

    model: Model
    unknowns: Sequence[Unknown]
    pairs: Sequence[Pair]
    constant: Number
    """What an episode that starts in a terminal state adds to both objectives."""
    values: Objects
    bias: Objects
    prices: Objects
    occupancy: Objects
    transient: Objects
    slacks: Objects

    @property
    def charges(self) -> list[int]:
        """The sign with which each constraint's price enters the primal's objective."""
        return [self.model.sign * direction(each) for each in self.model.constraints]

    @property
    def primal_objective(self) -> Number:
        weights = objects(unknown.weight for unknown in self.unknowns)
        bounds = objects(constraint.bound for constraint in self.model.constraints)
        total: Number = weights @ self.values + sum(self.charges * self.prices * bounds)
        return self.constant + total

    @property
    def dual_objective(self) -> Number:
        total: Number = objects(pair.reward for pair in self.pairs) @ self.occupancy
        return self.constant + total


def explain_program(model: Model) -> ProgramExplanation:
    """The model must be in fractions."""
    # A model with no optimum is refused here, with the reason.
    solve(model)
    unknowns, pairs, constant = _parts(model)
    count, is_average = len(unknowns), model.criterion.is_average
    objective, matrix, right = _standard_form(model, unknowns, pairs)
    dual = maximise(objective, matrix, right)
    if dual.status != "optimal":
        raise model.error(f"the linear program is {dual.status}, because some total is infinite")
    duals = dual.duals
    if not model.constraints:
        # A weight on every state settles the values of those that the start does not reach.
        everywhere = maximise(objective, matrix, right + (np.arange(len(right)) < count))
        duals = everywhere.duals if everywhere.status == "optimal" else duals
    values, bias, prices = np.split(duals, [count, count * (1 + is_average)])
    occupancy, transient, _ = np.split(dual.x, [len(pairs), len(pairs) * (1 + is_average)])
    slacks = (duals @ matrix - objective)[: len(pairs)]
    return ProgramExplanation(
        model, unknowns, pairs, constant, model.sign * values, model.sign * bias, prices,
        occupancy, transient, slacks,
    )  # fmt: skip


def _parts(model: Model) -> tuple[list[Unknown], list[Pair], Number]:
    """Terminal and final values are known, so they go into the rewards."""
    problem, weights, origin, measures, _ = program_data(model, model.start + 1)
    weights, horizon, count = np.maximum(weights - 1, 0), model.criterion.horizon, len(model.states)
    is_open = graphs.states_with(problem, ~problem.stops)
    ends = model.sign * problem.reward[problem.first[:-1]] * ~is_open
    if horizon:
        is_open &= graphs.ChoiceGraph(problem).reached_from(weights)
    place = {state: k for k, state in enumerate(np.flatnonzero(is_open).tolist())}
    unknowns = [Unknown(model.states[s % count], horizon - s // count, weights[s]) for s in place]
    actions = [step.action(c) for step in model.steps() for c in range(len(step.action_of))]
    pairs = []
    for choice in np.flatnonzero(is_open[problem.state_of]).tolist():
        row = problem.rows[problem.row_of[choice]]
        ending = problem.discount * sum(p * ends[target] for target, p in row)
        pair = Pair(
            place[problem.state_of[choice]],
            "(stay)" if origin[choice] == STOP else actions[origin[choice]],
            model.sign * problem.reward[choice] + ending,
            {place[target]: p for target, p in row if target in place},
            [measures[constraint.measure][choice] for constraint in model.constraints],
        )
        pairs.append(pair)
    return unknowns, pairs, weights @ ends


def _standard_form(
    model: Model, unknowns: Sequence[Unknown], pairs: Sequence[Pair]
) -> tuple[Objects, Objects, Objects]:
    """The dual as equations: the states' first, and the constraints', with their slacks, last."""
    own = np.identity(len(unknowns), object)[:, [pair.unknown for pair in pairs]]
    outflow = own.copy()
    for column, pair in enumerate(pairs):
        for target, probability in pair.successors.items():
            outflow[target, column] -= model.discount * probability
    right, matrix = objects(unknown.weight for unknown in unknowns), outflow
    if model.criterion.is_average:
        right = np.append(right, 0 * right)
        matrix = np.block([[own, outflow], [outflow, 0 * own]])
    objective = np.full(matrix.shape[1] + len(model.constraints), Fraction(0))
    objective[: len(pairs)] = [model.sign * pair.reward for pair in pairs]
    matrix = np.hstack([matrix, np.zeros((len(matrix), len(model.constraints)), object)])
    for k, constraint in enumerate(model.constraints):
        row, way = 0 * objective, direction(constraint)
        row[: len(pairs)] = [way * pair.amounts[k] for pair in pairs]
        row[k - len(model.constraints)] = 1
        matrix, right = np.vstack([matrix, row]), np.append(right, way * constraint.bound)
    return objective, matrix, right
