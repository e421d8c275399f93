"""The criteria without a horizon, under which one policy serves for all time."""

from dataclasses import replace
from functools import partial

import numpy as np

from mdpdsl.arithmetic import Array, Number
from mdpdsl.errors import MdpError
from mdpdsl.model import Model, Payoff, zeros
from mdpdsl.policy import Policy
from mdpdsl.results import Solution, mean_from
from mdpdsl.rows import Rows, offsets
from mdpdsl.solvers import graphs, reporting
from mdpdsl.solvers.average import optimise_average
from mdpdsl.solvers.core import Optimum, optimise
from mdpdsl.solvers.linear import linear_system, transposed
from mdpdsl.solvers.long_run import LongRun
from mdpdsl.solvers.problem import Problem, problem_of
from mdpdsl.solvers.soft import optimise_softly
from mdpdsl.solvers.total import NoTotal, optimise_total

OPTIMISERS = {"discounted": optimise, "total": optimise_total, "average": optimise_average}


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
    return model.error(message, hint=hint)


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
    backup = partial(reporting.backup_of, policy, values, values, best.bound, bias)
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


def reached_from(start: Array, chain: Rows) -> Array:
    return np.asarray(graphs.search(chain, np.flatnonzero(start != 0))[0] >= 0)


def measure_problem(policy: Policy, measure: Payoff, sign: int) -> Problem:
    """Only the states that the policy can reach from the start count."""
    model = policy.model
    problem = problem_of(
        model, measure, zeros(len(model.states), model.settings.arithmetic), sign, policy
    )
    counts = reached_from(model.start, policy.transitions())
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


def occupancy(policy: Policy) -> Array:
    """The expected discounted visits to each choice, or under `average` its long-run share."""
    model, chain = policy.model, policy.transitions()
    discount = model.criterion.discount if model.is_exact else float(model.criterion.discount)
    if model.criterion.kind == "average":
        visits = long_run_shares(LongRun(staying_put(policy)), model.start)
    elif model.criterion.kind == "discounted":
        visits = linear_system(transposed(chain), discount).solve(model.start)
    else:
        component = graphs.depth_first(chain)[0]
        recurrent = graphs.closed_components(chain, component)[component]
        visits = linear_system(transposed(leaving_only(chain, ~recurrent)), discount).solve(
            model.start
        )
        visits = np.where(recurrent, np.inf, visits)
    visits = np.where(reached_from(model.start, chain), abs(visits), 0 * model.start)
    shares = policy.weights
    shares[policy.choices] *= visits[model.state_of[policy.choices]]
    return shares


def leaving_only(chain: Rows, states: Array) -> Rows:
    """The chain, with the rows of all other states emptied."""
    return replace(chain.take(np.flatnonzero(states)), start=offsets(chain.lengths * states))


def staying_put(policy: Policy) -> Rows:
    """The policy's chain, in which a terminal state leads to itself."""
    chain, terminal = policy.transitions(), np.flatnonzero(policy.model.is_terminal)
    at = chain.start[terminal]
    return Rows(
        offsets(chain.lengths + policy.model.is_terminal),
        np.insert(chain.target, at, terminal),
        np.insert(chain.probability, at, chain.probability[0] ** 0),
    )


def long_run_shares(chain: LongRun, start: Array) -> Array:
    """The share of all time that is spent in each state."""
    if len(chain.anchors) == 1:
        return chain.stationary
    transient = leaving_only(chain.rows, ~chain.is_recurrent)
    entries = linear_system(transposed(transient), chain.one).solve(start)
    by_component = np.full(len(chain.is_closed), 0 * chain.one)
    np.add.at(by_component, chain.component, entries)
    return np.asarray(chain.stationary * by_component[chain.component])
