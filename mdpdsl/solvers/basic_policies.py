"""The deterministic policies that the linear program of a constrained model mixes."""

from itertools import product

import numpy as np

from mdpdsl.model.arithmetic import Array
from mdpdsl.model.model import Model
from mdpdsl.model.transitions import owners
from mdpdsl.solvers.checks import steps_of
from mdpdsl.solvers.criteria import horizon
from mdpdsl.solvers.methods import lp_solver
from mdpdsl.solvers.methods.linear_program import deciding_flow, suited_solver
from mdpdsl.solvers.numerics import tuning
from mdpdsl.solvers.numerics.problem import STOP, argmax_in_segments
from mdpdsl.solvers.program import DualProgram


def basic_policies(model: Model) -> list[Array]:
    """Solve the whole program, and split its policy into the deterministic ones that it mixes.

    A basic solution has at most one extra action for each constraint. Each policy is a mark on its
    choices, step after step.
    """
    program = DualProgram(model)
    lp_solver.run(program.rescaled(), *suited_solver(program.data.problem))
    policy = program.policy()
    steps = steps_of(policy)
    weights = np.concatenate([step.weights for step in steps])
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
