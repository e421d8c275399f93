"""How much a policy uses each choice, from the start, with a bound for each."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np

from mdpdsl.model.arithmetic import EPSILON, TINY_ERROR, Mask, may_be_rounded_up, to_float, zeros
from mdpdsl.model.bounded import Amount, Bounded
from mdpdsl.model.factored import stacked
from mdpdsl.model.model import Model
from mdpdsl.model.policy import Policy
from mdpdsl.model.process import Payoff
from mdpdsl.model.transitions import Rows, Transitions, offsets
from mdpdsl.model.unrolled import by_step
from mdpdsl.solvers.numerics import graphs, tuning
from mdpdsl.solvers.numerics.absorbing import ByResidual, Matrix, by_cheap_elimination
from mdpdsl.solvers.numerics.linear import only_rows
from mdpdsl.solvers.numerics.long_run import LongRun
from mdpdsl.solvers.results import Solution


def of_policy(policy: Policy) -> Bounded:
    """Under the model's criterion: the dual of the linear program whose basis is this policy."""
    if not policy.schedule:
        return long_run(policy) if policy.model.criterion.is_average else discounted(policy)
    visits = over_steps(policy.model, step_after_step(policy))
    return visits.widened(policy.model.criterion.horizon * EPSILON)


def over_steps(model: Model, unrolled: Bounded) -> Bounded:
    """Those of the unrolled choices are added up, unless each step has choices of its own."""
    if model.depends_on_time:
        return unrolled
    return Bounded(*(np.sum(by_step(model, part), axis=0) for part in unrolled))


def attached(result: Solution, visits: Bounded) -> Solution:
    """The result with these occupancies. Where the steps differ, each has its own too."""
    model, backwards = result.model, result.backwards
    if backwards and model.depends_on_time:
        parts = list(map(Bounded, *(by_step(model, part) for part in visits)))

        def with_their_own() -> Iterator[Solution]:
            for step, own in zip(backwards(), reversed(parts), strict=True):
                yield step.with_numbers(occupancy=own)

        result = replace(result, backwards=with_their_own)
    return result.with_numbers(occupancy=visits)


def step_after_step(policy: Policy) -> Bounded:
    """Under a horizon, those of the unrolled choices."""
    assert policy.schedule is not None
    present, parts = _start(policy), []
    for step in policy.schedule():
        parts.append(_of_choices(step, present))
        present = _discounted_chain(step).transposed.times(present)
    return Bounded(*map(np.concatenate, zip(*parts, strict=True)))


def discounted(policy: Policy) -> Bounded:
    """Expected discounted visits. Without a discount, they are infinite in a closed class."""
    if (quick := by_elimination(policy)) is not None:
        return quick
    chain = _discounted_chain(policy)
    recurrent = np.zeros(len(chain.rows), bool)
    if policy.model.criterion.discount == 1:
        component = graphs.strong_components(chain.rows.listed)
        recurrent = graphs.closed_components(chain.rows.listed, component)[component]
    passing = replace(chain, rows=only_rows(chain.rows, ~recurrent))
    visits, bounds = ByResidual(passing).bounded(_start(policy), transpose=True)
    endless = recurrent & graphs.reached_from(policy.model.start, chain.rows)
    return _of_choices(policy, Bounded(abs(visits), bounds).replaced(endless, np.inf))


def by_elimination(policy: Policy) -> Bounded | None:
    """The discounted visits, if the chain is large and its states are in a good order."""
    model, count = policy.model, len(policy.model.states)
    if model.is_exact or model.criterion.kind != "discounted" or count < tuning.WORTH_ELIMINATING:
        return None
    if model.transitions.is_factored:
        # To list the chain would cost more than a solve on the layers.
        return None
    # To discount is to move, with the chance 1 − γ, to one more state that absorbs.
    rows, is_live = _discounted_chain(policy).rows.listed, ~model.is_terminal
    ends, one_minus_discount = rows.indptr[1:][is_live], to_float(1 - model.criterion.discount)
    leaking = Rows(
        offsets(np.append(rows.lengths + is_live, 0)),
        np.insert(rows.indices, ends, count),
        np.insert(rows.probability, ends, one_minus_discount),
    )
    system = by_cheap_elimination(Matrix(leaking, error_of(policy), model.cut_mass))
    if system is None:
        return None
    # The residual gives closer bounds than those of the elimination, which grow with the states.
    solver = SimpleNamespace(solve=partial(system.solve, transpose=True))
    checked = ByResidual(system.matrix, solver=lambda *_: solver)
    start = Bounded(*(np.append(part, 0) for part in _start(policy)))
    visits, bounds = checked.bounded(start, transpose=True)
    return _of_choices(policy, Bounded(abs(visits), bounds))


def total(visits: Bounded, payoff: Payoff) -> Amount:
    """The total of a payoff over these occupancies."""
    rounding = (32 + np.log2(len(payoff.mean))) * EPSILON
    errors = visits.values * (payoff.error + rounding * abs(payoff.mean))
    errors += visits.bounds * (payoff.error + abs(payoff.mean))
    return Amount(float(np.sum(visits.values * payoff.mean)), float(errors.sum() * (1 + rounding)))


def long_run(policy: Policy) -> Bounded:
    return _of_choices(policy, long_run_of(policy).shares_from(policy.model.start))


def long_run_of(
    policy: Policy, tight_bounds: bool = True, holding: Bounded | None = None
) -> LongRun:
    rows, cut_mass = staying_put(policy).listed, policy.model.cut_mass
    return LongRun(rows, error_of(policy), None, tight_bounds, cut_mass, holding)


def error_of(policy: Policy) -> float:
    """Of the chain's probabilities, as a share of each."""
    return policy.model.probability_error + (policy.rows.terms + 4) * EPSILON


def _discounted_chain(policy: Policy) -> Matrix:
    chain = policy.transitions().listed
    if not policy.model.discount:
        chain = only_rows(chain, np.zeros(len(chain), bool)).listed
    scaled = replace(chain, probability=policy.model.discount * chain.probability)
    return Matrix(scaled, error_of(policy), policy.model.cut_mass)


def _start(policy: Policy) -> Bounded:
    model = policy.model
    errors = model.cut_mass + TINY_ERROR * may_be_rounded_up(model.start)
    return Bounded(model.start, errors).widened(error_of(policy))


def _of_choices(policy: Policy, visits: Bounded) -> Bounded:
    values, bounds = policy.weights, np.zeros(len(policy.model.action_of))
    own = visits.at(policy.model.state_of[policy.choices])
    values[policy.choices] *= own.values
    bounds[policy.choices] = own.bounds * policy.probabilities.astype(float)
    return Bounded(values, bounds).widened(EPSILON)


def staying_put(policy: Policy, stops: Mask | bool = False) -> Transitions:
    """The policy's chain, in which a terminal state leads to itself, as do the `stops`."""
    chain, stays = policy.transitions(), policy.model.is_terminal | stops
    if not stays.any():
        return chain
    own = np.arange(len(chain))
    ones = zeros(len(own), policy.model.settings.arithmetic) + 1
    loops = replace(Rows.certain(own), probability=ones)
    return stacked([chain, loops]).take(own + len(own) * stays)
