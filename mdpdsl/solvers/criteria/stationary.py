"""The criteria without a horizon, under which one policy serves for all time."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from mdpdsl.model.arithmetic import Mask, is_finite, magnitude, zeros
from mdpdsl.model.bounded import Amount, Bounded
from mdpdsl.model.model import Model
from mdpdsl.model.policy import Policy
from mdpdsl.model.process import Payoff
from mdpdsl.model.transitions import Rows
from mdpdsl.runtime.errors import MdpError
from mdpdsl.runtime.kernels import always_compile
from mdpdsl.runtime.options import Option
from mdpdsl.solvers import occupancy, reporting
from mdpdsl.solvers.criteria.soft import optimise_softly
from mdpdsl.solvers.criteria.total.loops import NoTotal
from mdpdsl.solvers.criteria.total.optimise import optimise_total
from mdpdsl.solvers.numerics import graphs, tuning
from mdpdsl.solvers.numerics.goal import RestsOnCut
from mdpdsl.solvers.numerics.problem import Problem, problem_of
from mdpdsl.solvers.optimiser import Optimum, optimise
from mdpdsl.solvers.results import Numbers, Solution, start_mean

Optimiser = Callable[[Problem], Optimum]


class Unbounded(MdpError):
    """At discount 1, some policy gains without bound."""


def _optimiser(model: Model, method: str, tolerance: float) -> Optimiser:
    if model.criterion.is_average:
        # Imported here, so that the other criteria start without it.
        from mdpdsl.solvers.criteria.average.optimise import optimise_average

        return partial(optimise_average, method=method, tolerance=tolerance)
    plain = optimise_total if model.criterion.is_total else optimise
    return partial(plain, method=method, tolerance=tolerance)


def optimum(model: Model, problem: Problem, optimiser: Optimiser) -> Optimum:
    if problem.size > tuning.WORTH_COMPILING and not problem.is_exact:
        always_compile()
    try:
        if model.infinite_end:
            return _around_infinities(problem, optimiser, model.criterion.is_average)
        return _beyond_any_cut(model, problem, optimiser)
    except NoTotal as fault:
        raise _no_total(model, fault) from None


def _beyond_any_cut(model: Model, problem: Problem, optimiser: Optimiser) -> Optimum:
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


def _around_infinities(problem: Problem, optimiser: Optimiser, stay: bool) -> Optimum:
    """Optimise over the choices that keep clear of every state that is worth −inf."""
    allowed = is_finite(problem.reward)
    if problem.discount:
        allowed = graphs.ChoiceGraph(problem, allowed).avoiding()
    is_lost = ~graphs.states_with(problem, allowed)
    safe = problem.restricted(np.flatnonzero(allowed), stay)
    best = optimiser(safe)
    if best.policy.dtype == float:
        policy = np.zeros(len(allowed))
        policy[allowed] = reporting.model_weights(safe, best.policy)
        policy[problem.first[:-1][is_lost]] = 1
    else:
        policy = np.where(is_lost, problem.first[:-1], safe.origins(best.policy))
    values, bounds = Bounded(best.values, best.bounds).replaced(is_lost, -np.inf)
    return best._replace(values=values, policy=policy, bounds=bounds, worse=None)


def _no_total(model: Model, fault: NoTotal) -> MdpError:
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
        result = reporting.with_softmax_bounds(_reported(best, policy, temperature=temperature))
    else:
        best = optimum(model, problem, _optimiser(model, method, tolerance))
        policy = evaluated or reporting.policy_from_choices(model, problem, best.policy)
        endless = never_ending(policy) if model.criterion.is_total else None
        result = reporting.without_undefined(_reported(best, policy, endless=endless))
    return result.with_numbers(measures=_measures(policy, tolerance)) if model.measures else result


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


def _measures(policy: Policy, tolerance: float) -> dict[str, Amount]:
    """Where the occupancies come cheaply, they give every measure at once."""
    found, visits = {}, occupancy.by_elimination(policy)
    for name, payoff in policy.model.measures.items():
        found[name] = Amount(0, np.inf) if visits is None else occupancy.total(visits, payoff)
        if not found[name].bound <= tolerance * magnitude(found[name].value):
            found[name] = _measured(policy, payoff, tolerance)
    return found


def _measured(policy: Policy, measure: Payoff, tolerance: float) -> Amount:
    """The measure from the start. At discount 1 it may be infinite, or nan."""
    model = policy.model
    ends = zeros(len(model.states), model.settings.arithmetic)
    # Only the states that the policy can reach count. A far draw may lead anywhere.
    counts = model.may_lack_edges or graphs.reached_from(model.start, policy.transitions())
    # A total can be −inf but not inf, so try the measure both ways up.
    for sign in (-1, 1):
        problem = problem_of(model, measure, ends, sign, policy)
        problem = problem.paying(problem.reward * counts, problem.reward_error * counts)
        with suppress(NoTotal):
            best = _beyond_any_cut(model, problem, _optimiser(model, "auto", tolerance))
            return start_mean(model, Bounded(sign * best.values + 0, best.bounds))
    return Amount(np.nan)
