"""How much a policy uses each choice, from the start."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mdpdsl.arithmetic import Array
from mdpdsl.policy import Policy
from mdpdsl.rows import Rows, offsets
from mdpdsl.solvers import graphs
from mdpdsl.solvers.linear import linear_system, transposed
from mdpdsl.solvers.long_run import LongRun


def of_policy(policy: Policy) -> Array:
    """Under the model's criterion: the dual of the linear program whose basis is this policy."""
    if policy.schedule:
        return np.asarray(sum(by_step(policy)))
    return long_run(policy) if policy.model.criterion.kind == "average" else discounted(policy)


def by_step(policy: Policy) -> Iterator[Array]:
    assert policy.schedule is not None
    present = policy.model.start
    for step in policy.schedule():
        yield _of_choices(step, present)
        present = policy.model.discount * step.transitions().spread(present, len(present))


def discounted(policy: Policy) -> Array:
    """Expected discounted visits. Without a discount, they are infinite in a closed class."""
    model, chain = policy.model, policy.transitions()
    recurrent = np.zeros(len(chain), bool)
    if model.criterion.discount == 1:
        component = graphs.depth_first(chain)[0]
        recurrent = graphs.closed_components(chain, component)[component]
    system = linear_system(transposed(_leaving_only(chain, ~recurrent)), model.discount)
    return _if_reached(policy, np.where(recurrent, np.inf, abs(system.solve(model.start))))


def long_run(policy: Policy) -> Array:
    return _if_reached(policy, long_run_shares(LongRun(staying_put(policy)), policy.model.start))


def _if_reached(policy: Policy, visits: Array) -> Array:
    start = policy.model.start
    reached = graphs.reached_from(start, policy.transitions())
    return _of_choices(policy, np.where(reached, visits, 0 * start))


def _of_choices(policy: Policy, visits: Array) -> Array:
    shares = policy.weights
    shares[policy.choices] *= visits[policy.model.state_of[policy.choices]]
    return shares


def _leaving_only(chain: Rows, states: Array) -> Rows:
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
    transient = _leaving_only(chain.rows, ~chain.is_recurrent)
    entries = linear_system(transposed(transient), chain.one).solve(start)
    by_component = np.full(len(chain.is_closed), 0 * chain.one)
    np.add.at(by_component, chain.component, entries)
    return np.asarray(chain.stationary * by_component[chain.component])
