"""The criteria without a horizon, under which one policy serves for all time."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mdpdsl.model.arithmetic import Mask, is_finite, zeros
from mdpdsl.model.bounded import Amount, Bounded
from mdpdsl.model.model import Model
from mdpdsl.model.policy import Policy
from mdpdsl.model.process import Payoff
from mdpdsl.model.transitions import Rows
from mdpdsl.runtime.errors import MdpError
from mdpdsl.runtime.kernels import always_compile
from mdpdsl.runtime.options import Option
from mdpdsl.solvers import reporting
from mdpdsl.solvers.criteria.soft import optimise_softly
from mdpdsl.solvers.criteria.total.loops import NoTotal
from mdpdsl.solvers.criteria.total.optimise import optimise_total
from mdpdsl.solvers.numerics import graphs, tuning
from mdpdsl.solvers.numerics.goal import RestsOnCut
from mdpdsl.solvers.numerics.problem import Problem, problem_of
from mdpdsl.solvers.optimiser import Optimum, optimise
from mdpdsl.solvers.results import Numbers, Solution, start_mean


def _optimise_average(problem: Problem, method: str, tolerance: float) -> Optimum:
    # Imported here, so that the other criteria start without it.
    from mdpdsl.solvers.criteria.average.optimise import optimise_average

    return optimise_average(problem, method, tolerance)


OPTIMISERS: dict[str, Callable[[Problem, str, float], Optimum]] = {
    "discounted": optimise,
    "total": optimise_total,
    "average": _optimise_average,
}


class Unbounded(MdpError):
    """At discount 1, some policy gains without bound."""


def optimum(model: Model, problem: Problem, optimiser: Callable[[Problem], Optimum]) -> Optimum:
    if problem.size > tuning.WORTH_COMPILING and not problem.is_exact:
        always_compile()
    try:
        if model.infinite_end:
            return _around_infinities(problem, optimiser, model.criterion.is_average)
        return _beyond_any_cut(model, problem, optimiser)
    except NoTotal as fault:
        raise no_total(model, fault) from None


def _beyond_any_cut(
    model: Model, problem: Problem, optimiser: Callable[[Problem], Optimum]
) -> Optimum:
    """The optimum, unless it rests on a set of states that is closed only as the tail is cut."""
    try:
        best = optimiser(problem)
    except NoTotal:
        if problem.may_lack_edges:
            raise RestsOnCut from None
        raise
    if problem.may_lack_edges and (classes := best.classes) is not None:
        is_sure = model.far_draws_keep(classes, (classes >= 0) & ~model.is_terminal)
        if problem.has_choices:
            # Another policy could wait for a far draw, if that led to a better gain.
            is_sure &= model.far_draws_keep(best.values, np.ones(len(problem), bool))
        if not is_sure:
            raise RestsOnCut
    return best


def _around_infinities(
    problem: Problem, optimiser: Callable[[Problem], Optimum], stay: bool
) -> Optimum:
    """Optimise over the choices that keep clear of every state that is worth −inf."""
    allowed = is_finite(problem.reward)
    if problem.discount:
        allowed = graphs.ChoiceGraph(problem, allowed).avoiding(np.zeros(len(problem), bool))
    is_lost = ~graphs.states_with(problem, allowed)
    lost, kept = np.flatnonzero(is_lost), np.flatnonzero(allowed)
    safe = replace(problem, origin=None).take(kept).with_stops(lost, stay=stay)
    best = optimiser(safe)
    if best.policy.dtype == float:
        policy = np.zeros(len(allowed))
        policy[kept], policy[problem.first[lost]] = reporting.model_weights(safe, best.policy), 1
    else:
        policy = np.where(is_lost, problem.first[:-1], safe.origins(best.policy))
    values, bounds = np.where(is_lost, -np.inf, best.values), np.where(is_lost, 0, best.bounds)
    return best._replace(values=values, policy=policy, bounds=bounds, worse=None)


def no_total(model: Model, fault: NoTotal) -> MdpError:
    total = f"from state {model.states[fault.state]}, the total {model.reward_word}"
    if fault.is_unbounded:
        message = f"{total} can {'fall' if model.minimise else 'grow'} without bound"
    else:
        message = f"{total} has no limit: it can go up and down for ever"
    hint = f"use `average` (or {Option.AVERAGE}) for the amount per step, or a discount below 1"
    error = (Unbounded if fault.is_unbounded else MdpError)(message, hint=hint)
    error.source = model.source.file
    return error


def solution(
    model: Model, method: str, tolerance: float,
    temperature: float | None = None, evaluated: Policy | None = None,
) -> Solution:  # fmt: skip
    """The optimum, the soft optimum at a `temperature`, or the values of the `evaluated` policy."""
    problem = reporting.main_problem(model, evaluated)
    if temperature is not None:
        best = optimum(model, problem, lambda p: optimise_softly(p, method, tolerance, temperature))
        policy = Policy.from_weights(model, reporting.model_weights(problem, best.policy))
        return reporting.with_softmax_bounds(_reported(best, policy, temperature=temperature))
    best = optimum(model, problem, lambda p: OPTIMISERS[model.criterion.kind](p, method, tolerance))
    policy = evaluated or reporting.policy_from_choices(model, problem, best.policy)
    endless = never_ending(policy) if model.criterion.is_total else None
    return reporting.without_undefined(_reported(best, policy, endless=endless))


def _reported(best: Optimum, policy: Policy, **fields: Any) -> Solution:
    model = policy.model
    values, bias = Bounded(reporting.signed(model, best.values), best.bounds), None
    if best.bias:
        bias = best.bias._replace(values=reporting.signed(model, best.bias.values))
        if model.cut_mass:
            # A terminal state draws nothing.
            values, bias = (x.replaced(model.is_terminal, x.values) for x in (values, bias))
    elif model.is_terminal.any():
        values = reporting.with_terminal_values(model, values)
    find_backup = partial(reporting.backup_of, worse=best.worse)
    numbers = Numbers(values, bias)
    return Solution(
        model, best.method, numbers, best.scale, policy, find_backup, best.iterations, **fields
    )


def never_ending(policy: Policy) -> Mask:
    """The states from which the policy may never reach a terminal state."""
    chain = policy.transitions()
    return graphs.can_reach(chain, ~graphs.can_reach(chain, policy.model.is_terminal))


def reachable_states(model: Model) -> Mask:
    """The states that some policy can reach from the start."""
    if model.transitions.is_factored:
        choices = Rows(model.first_choice, model.row_of, np.ones(len(model.row_of)))
        return graphs.reached_from(model.start, model.transitions.after(choices))
    return graphs.ChoiceGraph(reporting.main_problem(model)).reached_from(model.start)


def measure_problem(policy: Policy, measure: Payoff, sign: int) -> Problem:
    """Only the states that the policy can reach from the start count."""
    model = policy.model
    ends = zeros(len(model.states), model.settings.arithmetic)
    problem = problem_of(model, measure, ends, sign, policy)
    if model.may_lack_edges:
        # A far draw may lead anywhere.
        return problem
    counts = graphs.reached_from(model.start, policy.transitions())
    return problem.paying(problem.reward * counts, problem.reward_error * counts)


def measured(policy: Policy, name: str, tolerance: float) -> Amount:
    """The measure from the start. At discount 1 it may be infinite, or nan."""
    model = policy.model
    optimiser = OPTIMISERS[model.criterion.kind]
    # A total can be −inf but not inf, so try the measure both ways up.
    for sign in (-1, 1):
        problem = measure_problem(policy, model.measures[name], sign)
        try:
            best = _beyond_any_cut(model, problem, lambda p: optimiser(p, "auto", tolerance))
        except NoTotal:
            continue
        return start_mean(model, Bounded(sign * best.values + 0, best.bounds))
    return Amount(np.nan)
