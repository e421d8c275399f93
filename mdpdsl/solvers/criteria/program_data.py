"""What a model's linear program is made of, in the model's own choices and measures."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mdpdsl.model.arithmetic import Array, Indices, Mask
from mdpdsl.model.model import Model
from mdpdsl.solvers.criteria import horizon
from mdpdsl.solvers.numerics import graphs
from mdpdsl.solvers.numerics.problem import STOP, Problem
from mdpdsl.solvers.reporting import main_problem


class ProgramData(NamedTuple):
    """Under a horizon, `problem` has a copy of the states for each step, and one for the end."""

    problem: Problem
    weights: Array
    """Of each state in the objective."""
    origin: Indices
    """The number of each choice in the model, unrolled under a horizon, or `STOP`."""
    measures: dict[str, Array]
    """The amount for each choice."""
    is_free: Mask
    """At discount 1, the choices of loops that pay nothing, where a policy may stay for ever."""


def program_data(model: Model, weights: Array) -> ProgramData:
    model.require_finite_values("a linear program")
    problem = main_problem(model)
    if model.criterion.has_horizon:
        problem = horizon.unrolled_problem(model)
        weights = np.append(weights, problem.zeros(len(problem) - len(weights)))
    is_free = np.zeros(len(problem.reward), bool)
    if model.criterion.is_total:
        problem, is_free = _with_free_stops(model, problem)
    origin = problem.origins()
    measures = {name: problem.zeros(len(origin)) for name in model.measures}
    for name, amounts in measures.items():
        amounts[origin != STOP] = np.concatenate([at.measures[name].mean for at in model.steps()])
    if model.criterion.is_total:
        # Flow could circle where it never arrives, so nothing may be earned there.
        counts = graphs.ChoiceGraph(problem).reached_from(weights)[problem.state_of]
        problem = replace(problem, reward=problem.reward * counts)
        measures = {name: amounts * counts for name, amounts in measures.items()}
    return ProgramData(problem, weights, origin, measures, is_free)


def _with_free_stops(model: Model, problem: Problem) -> tuple[Problem, Mask]:
    """To stay in a loop for ever is to stop for 0, which keeps the occupancies finite."""
    origin, is_idle = problem.origins(), problem.reward == 0
    for constraint in model.constraints:
        is_idle &= (origin == STOP) | (model.measures[constraint.measure].mean[origin] == 0)
    is_free = graphs.end_components(problem, is_idle)[1]
    states = np.flatnonzero(graphs.states_with(problem, is_free))
    with_stops = problem.with_stops(states)
    return with_stops, np.insert(is_free, problem.first[states + 1], False)
