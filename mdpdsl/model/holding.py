"""A policy of a model with rates or durations: how long it stays, and its `untimed` form."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mdpdsl.model.arithmetic import EPSILON, Array
from mdpdsl.model.bounded import Bounded
from mdpdsl.model.model import Model
from mdpdsl.model.policy import Policy, PolicyLike, given_policy
from mdpdsl.model.transitions import reduce_segments
from mdpdsl.model.untimed import Clock, clock_of


def by_state(policy: Policy, of_choices: Bounded) -> Bounded:
    """The mean over the choices that the policy takes."""
    values, rows = policy.rows.expect(of_choices.values), policy.rows
    if of_choices.is_exact:
        return Bounded.exactly(values)
    rounding = (rows.terms + 2) * EPSILON * abs(of_choices.values)
    return Bounded(values, rows.expect(of_choices.bounds + rounding))


def holding_times(policy: Policy) -> Bounded | None:
    """The mean length of a step from each state. Where no step ever ends, it counts as 1."""
    if not (timing := policy.model.timing):
        return None
    require_steady(policy)
    times = by_state(policy, timing.time.over(timing.counted_steps))
    return times.replaced(policy.model.is_terminal, 0 * policy.model.start + 1)


def require_steady(policy: Policy) -> None:
    """A decision that is never made again cannot be mixed with others over time."""
    model = policy.model
    assert model.timing
    is_mixed = policy.rows.lengths[model.state_of[policy.choices]] > 1
    for choice in policy.choices[is_mixed & model.timing.never_ends[policy.choices]][:1].tolist():
        raise model.error(
            f"in state {model.states[model.state_of[choice]]}, the policy takes "
            f"{model.action(choice)} only by chance, but no event ever ends it",
            hint="give it one that changes nothing, such as `at rate 1: pass`, to decide again",
        )


def by_decision(policy: Policy, clock: Clock) -> Policy:
    """From each choice's share of the ticks in its state, to its share of the decisions."""
    require_steady(policy)
    return replace(policy, probabilities=_reweighted(policy, clock.speed.values[policy.choices]))


def _reweighted(policy: Policy, factors: Array) -> Array:
    """The policy's probabilities, each times its choice's factor, scaled to a sum of 1."""
    owner = policy.model.state_of[policy.choices]
    weights = policy.probabilities * np.where(policy.rows.lengths[owner] > 1, factors, 1)
    totals = reduce_segments(np.add, weights, policy.rows.indptr)
    return np.asarray(weights / totals[owner])


class InTime(NamedTuple):
    """A policy of a model with time, as one of its `untimed` form."""

    given: PolicyLike
    resolved: Policy

    def on(self, model: Model) -> Policy:
        timed = model.source.timed
        assert timed and timed.timing
        is_optimal = isinstance(self.given, str) and self.given == "optimal"
        is_resolved = is_optimal or timed is self.resolved.model
        policy = given_policy(timed, self.resolved if is_resolved else self.given)
        probabilities, undefined = policy.probabilities, policy.undefined
        if timed.criterion.kind != "discounted":
            require_steady(policy)
        elif undefined is not None:
            undefined = np.append(undefined, False)
        if timed.criterion.is_average and not policy.is_deterministic:
            # On a uniform clock, a choice's probability is its share of the time in its state.
            speed = clock_of(timed).speed.values[policy.choices]
            probabilities = _reweighted(policy, 1 / np.where(speed != 0, speed, speed + 1))
        return Policy(model, policy.choices, probabilities, undefined=undefined)
