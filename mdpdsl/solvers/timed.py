"""The solution of a model with rates or durations, from that of its `untimed` form."""

from dataclasses import replace
from functools import partial

import numpy as np

from mdpdsl.model.arithmetic import EPSILON
from mdpdsl.model.bounded import Bounded
from mdpdsl.model.holding import by_decision, by_state, holding_times, require_steady
from mdpdsl.model.model import Model
from mdpdsl.model.policy import Policy
from mdpdsl.model.process import Payoff
from mdpdsl.model.untimed import Clock, clock_of
from mdpdsl.solvers import occupancy, reporting
from mdpdsl.solvers.results import ActionValues, Solution


def in_time(untimed: Solution, evaluated: Policy | None = None) -> Solution:
    """The values, gains, measures and prices are the same. The rest is put in the model's units."""
    model, found = untimed.model.source.timed, untimed.policy
    assert model and model.timing
    own = slice(len(model.states))
    undefined = None if found.undefined is None else found.undefined[own]
    policy = evaluated or Policy(model, found.choices, found.probabilities, undefined=undefined)
    result = replace(
        untimed.with_numbers(values=untimed.bounded.values.at(own)),
        model=model,
        policy=policy,
        scale=untimed.scale[own],
        find_backup=lambda _: untimed.backup,
        endless=untimed.endless if model.criterion.is_total else None,
    )
    if model.criterion.kind != "discounted":
        require_steady(policy)
    if model.criterion.is_total and model.timing.never_ends.any():
        return replace(result, find_backup=partial(_total_backup, untimed))
    if not model.criterion.is_average:
        return result
    clock = clock_of(model)
    if not (evaluated or policy.is_deterministic):
        result = _mixed(result, clock)
    ticks = result.bounded.occupancy
    shares = ticks and ticks.times(clock.own_share)
    result = result.with_numbers(bias=_bias(result, clock), occupancy=shares)
    return replace(result, find_backup=partial(_backup, untimed))


def _mixed(result: Solution, clock: Clock) -> Solution:
    """The errors of a state's shares of time all bear on each of its probabilities."""
    policy, bounds = result.policy, result.policy_bounds
    mixed = by_decision(policy, clock)
    if bounds is not None and not result.model.is_exact:
        shares = bounds[policy.choices] / policy.probabilities + clock.speed.relative_error
        worst = replace(policy.rows, probability=shares).expect(np.ones(len(bounds)))
        worst = worst[result.model.state_of] * (policy.weights < 1)
        bounds = mixed.weights * 2 * (worst + EPSILON) / np.maximum(1 - worst, EPSILON)
        bounds = np.minimum(bounds, 1)
    return replace(result, policy=mixed, policy_bounds=bounds)


def _excess(model: Model, gains: Bounded) -> Bounded:
    """For each choice, the reward of a step less what the gain would bring in its time."""
    assert model.timing
    timing, gain = model.timing, gains.at(model.state_of)
    gain = gain.replaced(np.asarray(abs(gain.values) == np.inf), 0 * timing.rate.values)
    excess = timing.paid(model.reward, timing.flow).minus(gain.times(timing.time))
    return excess.over(timing.counted_steps).replaced(timing.never_ends, 0 * timing.rate.values)


def _bias(result: Solution, clock: Clock) -> Bounded:
    """The total of the excess. Its mean over time is 0."""
    model, policy, ticks = result.model, result.policy, result.bounded.bias
    assert model.timing and ticks
    if not model.timing.is_instant.any():
        return ticks.over(Bounded.exactly(0 * model.start + clock.rate))
    # The time that was lent to the instant steps has changed it.
    holding = holding_times(policy)
    assert holding
    run = occupancy.long_run_of(policy, holding=holding)
    is_gap = result.values != result.values
    gains = result.bounded.values.replaced(is_gap, 0 * model.start)
    relative = run.relative_values(*by_state(policy, _excess(model, gains)))
    bias = relative.minus(run.mean(*relative.times(holding))).known()
    return bias.replaced(is_gap, np.nan) if is_gap.any() else bias


def _total_backup(untimed: Solution, result: Solution) -> ActionValues:
    """What never ends is worth 0, or an infinite amount, whatever else the state offers."""
    model, (q, _, is_best) = result.model, untimed.backup
    assert model.timing
    flow, never_ends = model.timing.flow.values, model.timing.never_ends
    q = q.replaced(never_ends, np.where(flow > 0, np.inf, np.where(flow < 0, -np.inf, flow)))
    own = result.bounded.values.at(model.state_of)
    gap = q.minus(own).replaced(np.asarray(q.values == own.values), 0 * flow)
    advantage = untimed.backup.advantage.replaced(never_ends, *gap)
    is_best = is_best & (~never_ends | reporting.may_be_best(model, q))
    if result.evaluated is None:
        rivals = np.bincount(model.state_of, is_best)[model.state_of]
        advantage = advantage.replaced(is_best & (rivals == 1), 0 * flow)
    return ActionValues(q, advantage, is_best)


def _backup(untimed: Solution, result: Solution) -> ActionValues:
    """Q is the excess and then the bias. What changes the gain is infinitely better or worse."""
    model, bias, (_, gap, is_best) = result.model, result.bounded.bias, untimed.backup
    assert model.timing and bias
    q = reporting.q_with_bounds(model, Payoff(*_excess(model, result.bounded.values)), bias)
    for sign in (1, -1):
        is_endless = (sign * gap.values == np.inf) | model.timing.never_ends
        q = q.replaced(is_endless & np.asarray(sign * gap.values > gap.bounds), sign * np.inf)
    is_own = np.asarray((gap.values == 0) & (gap.bounds == 0)) & (not model.is_exact)
    return ActionValues(q, q.minus(bias.at(model.state_of)).replaced(is_own, 0), is_best)
