"""The criteria without a horizon, under which one policy serves for all time."""

from functools import partial

import numpy as np

from mdpdsl.arithmetic import Array, Number
from mdpdsl.errors import MdpError
from mdpdsl.model import Model, Payoff, zeros
from mdpdsl.policy import Policy
from mdpdsl.results import Solution, mean_from
from mdpdsl.solvers import graphs, reporting
from mdpdsl.solvers.average import optimise_average
from mdpdsl.solvers.core import Optimum, optimise
from mdpdsl.solvers.problem import Problem, problem_of
from mdpdsl.solvers.soft import optimise_softly
from mdpdsl.solvers.total import NoTotal, optimise_total

OPTIMISERS = {"discounted": optimise, "total": optimise_total, "average": optimise_average}


class Unbounded(MdpError):
    """At discount 1, some policy gains without bound."""


def optimum(model: Model, problem: Problem, method: str, tolerance: float) -> Optimum:
    try:
        return OPTIMISERS[model.criterion.kind](problem, method, tolerance)
    except NoTotal as fault:
        raise no_total(model, fault) from None


def no_total(model: Model, fault: NoTotal) -> MdpError:
    word = "cost" if model.minimise else "reward"
    total = f"from state {model.states[fault.state]}, the total {word}"
    if fault.is_unbounded:
        message = f"{total} can {'fall' if model.minimise else 'grow'} without bound"
    else:
        message = f"{total} has no limit: it can go up and down for ever"
    hint = "use `average` (or --average) for the amount per step, or a discount below 1"
    error = (Unbounded if fault.is_unbounded else MdpError)(message, hint=hint)
    error.source = model.source
    return error


def solution(
    model: Model, problem: Problem, method: str, tolerance: float, evaluated: Policy | None = None
) -> Solution:
    """`problem` is the model's own, or that of the `evaluated` policy."""
    best = optimum(model, problem, method, tolerance)
    policy = evaluated or reporting.policy_from_choices(model, problem, best.policy)
    values = reporting.signed(model, best.values)
    bias = None if best.bias is None else reporting.signed(model, best.bias)
    if bias is None and model.is_terminal.any():
        values = np.where(model.is_terminal, model.terminal_values, values)
    backup = partial(reporting.backup_of, policy, values, values, best.bound, bias, best.bias_error)
    endless = never_ending(policy) if model.criterion.kind == "total" else None
    return Solution(
        model, best.method, values, best.bound, policy, backup, bias=bias, endless=endless
    )


def soft_solution(model: Model, method: str, tolerance: float, temperature: float) -> Solution:
    problem = reporting.main_problem(model)
    values, weights, bound, name = optimise_softly(problem, method, tolerance, temperature)
    values = reporting.signed(model, values)
    policy = Policy.from_weights(model, reporting.model_weights(problem, weights))
    backup = partial(reporting.backup_of, policy, values, values, bound)
    return Solution(model, name, values, bound, policy, backup, temperature=temperature)


def never_ending(policy: Policy) -> Array:
    backwards = graphs.reverse(policy.transitions())
    stuck = graphs.search(backwards, np.flatnonzero(policy.model.is_terminal))[0] < 0
    return np.asarray(graphs.search(backwards, np.flatnonzero(stuck))[0] >= 0)


def reachable_states(model: Model) -> Array:
    """The states that some policy can reach from the start."""
    problem = reporting.main_problem(model)
    graph = graphs.ChoiceGraph(problem)
    return graphs.reached_from(model.start, graph.forwards)[: len(problem)]


def measure_problem(policy: Policy, measure: Payoff, sign: int) -> Problem:
    """Only the states that the policy can reach from the start count."""
    model = policy.model
    problem = problem_of(
        model, measure, zeros(len(model.states), model.settings.arithmetic), sign, policy
    )
    counts = graphs.reached_from(model.start, policy.transitions())
    return problem.paying(problem.reward * counts, problem.reward_error * counts)


def measured(policy: Policy, name: str, tolerance: float) -> Number:
    """The measure from the start. At discount 1 it may be infinite, or have no limit (nan)."""
    model = policy.model
    # A total can be −inf but not inf, so try the measure both ways up.
    for sign in (-1, 1):
        problem = measure_problem(policy, model.measures[name], sign)
        try:
            values = OPTIMISERS[model.criterion.kind](problem, "auto", tolerance).values
        except NoTotal:
            continue
        return sign * mean_from(model.start, values) + 0
    return np.nan
