"""Dynamic programming in slow motion: every sweep and every improvement is kept."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from numbers import Integral
from typing import Any, Literal

import numpy as np

from mdpdsl.analysis.traced_sweep import Round, may_be_best, sweep
from mdpdsl.interop.arrays import require_finite_values
from mdpdsl.model.arithmetic import Array, Number
from mdpdsl.model.model import Model, zeros
from mdpdsl.model.policy import Policy, PolicyLike, uniform_policy
from mdpdsl.model.transitions import first_in_segments
from mdpdsl.runtime import limits, progress
from mdpdsl.runtime.errors import MdpError
from mdpdsl.runtime.showing import Showable
from mdpdsl.solvers.api import evaluate, require_model, resolve_policy, solve
from mdpdsl.solvers.reporting import rounding_of
from mdpdsl.symbolic.checks import read_number, require_no_constraints, schedule_of

DEFAULT_SWEEPS = 10
MAX_STEPS = 10_000
MAX_EXACT_STEPS = 500
MAX_NUMBERS = 20_000_000
"""The states and choices of all steps together. In fractions, a twentieth of this."""
MAX_NUMBERS_IN_FRACTIONS, MAX_SWEEPS_IN_FRACTIONS = 20_000, 50
"""A trace this small is worked in fractions and then rounded, so that a 0 or a tie is sure."""


@dataclass(frozen=True, eq=False, repr=False)
class Trace(Showable):
    """Round 0 holds the starting values, or the first policy."""

    view = "trace"

    model: Model
    method: Literal["vi", "evaluation", "pi"]
    """Under a horizon, the first two are backward induction."""
    policy_name: str | None
    in_place: bool
    rounds: Sequence[Round]
    is_settled: bool
    """Whether a further step would change nothing."""
    falls_short: bool = False
    """At discount 1, policy iteration can settle on a policy that is not optimal."""

    @property
    def values(self) -> Array:
        """A row for each round, and a column for each state."""
        return np.stack([each.values for each in self.rounds])

    def value(self, state: object, step: int = -1) -> Number:
        if step not in range(-len(self.rounds), len(self.rounds)):
            raise MdpError(f"the steps are numbered 0..{len(self.rounds) - 1}")
        return self.rounds[step].values.item(self.model.states.index(state))

    def bounds(self, step: int) -> tuple[Number, Number] | None:
        """What contraction promises of sweep k: it changes no value by more than γᵏ⁻¹Δ₁, and
        leaves none further than γΔₖ/(1 − γ) from the limit."""
        if self.method == "pi" or self.model.criterion.kind != "discounted" or not step:
            return None
        discount = self.model.criterion.discount
        first, change = self.rounds[1].change, self.rounds[step].change
        rate = discount if self.model.is_exact else float(discount)
        return rate ** (step - 1) * first, discount / (1 - discount) * change

    def gain_bounds(self, step: int) -> tuple[Number, Number] | None:
        """Under `average`, every gain lies between a sweep's least and greatest rise."""
        if self.method == "pi" or self.model.criterion.kind != "average" or not step:
            return None
        rises = self.rounds[step].rises(self.rounds[step - 1])[0].tolist()
        return min(rises), max(rises)

    def __repr__(self) -> str:
        return self.render()


def trace(
    model: Model,
    method: str = "vi",
    *,
    policy: PolicyLike = None,
    steps: int | None = None,
    in_place: bool = False,
    exact: bool = False,
    start: Any = None,
) -> Trace:
    """Run value iteration ("vi") or policy iteration ("pi"), and keep every step.

    With a `policy`, "vi" is iterative policy evaluation, and "pi" starts from that policy.
    A sweep reads only the values of the sweep before, unless it is `in_place`. `start` gives
    the first values: one number, a number for each state, or a dict by state. The default is 0.
    """
    if method not in ("vi", "pi"):
        raise MdpError(f"there is no method {method} to trace", hint="the methods are vi and pi")
    require_model(model)
    model.require_no_hidden_values()
    require_finite_values(model, "a trace")
    model = model.exact() if exact else model
    kind, _, horizon = model.criterion
    if policy is None or method == "pi":
        require_no_constraints(model)
    if (in_place or start is not None) and (horizon or method == "pi"):
        what = "backward induction" if horizon else "policy iteration"
        raise model.error(f"{what} has no starting values to set, and no sweeps in place")
    if in_place and kind == "average":
        raise model.error("under `average`, sweeps in place say nothing of the gain")
    name = policy if policy is None or isinstance(policy, str) else "given"
    followed = None if policy is None else resolve_policy(model, policy)
    if method == "pi" and not horizon:
        count = _checked_steps(model, steps, min(MAX_EXACT_STEPS, _most_steps(model)))
        return _policy_iteration(model, name, followed, count)
    if method == "pi":
        name, followed = None, None
    count = _checked_steps(model, steps, horizon or DEFAULT_SWEEPS)
    worked = _in_fractions(model, count)
    if followed is not None and worked is not model:
        followed = resolve_policy(worked, followed if name == "optimal" else policy)
    first = _first_values(worked, start)
    if followed is not None and followed.undefined is not None and not horizon:
        first[followed.undefined] = np.nan
    rounds = [Round(first, np.zeros(len(first)) if worked.is_exact else rounding_of(first))]
    # Under a horizon, the first sweep is the last decision.
    policies = [None] if followed is None else schedule_of(followed)[::-1]
    for left, each in enumerate(islice(cycle(policies), count), 1):
        progress.report("sweeping", left / count)
        undefined = model.unknown(left) if each is None else each.with_steps_left(left).undefined
        rounds.append(sweep(worked, each, rounds[-1], in_place, undefined))
        if steps is None and not horizon and not rounds[-1].change:
            break
    is_settled = not horizon and not rounds[-1].change
    if worked is not model:
        rounds = [each.in_doubles() for each in rounds]
    return Trace(model, "vi" if name is None else "evaluation", name, in_place, rounds, is_settled)


def _in_fractions(model: Model, sweeps: int) -> Model:
    size = sweeps * (len(model.action_of) + len(model.transitions.indices))
    if model.is_exact or size > MAX_NUMBERS_IN_FRACTIONS or sweeps > MAX_SWEEPS_IN_FRACTIONS:
        return model
    try:
        return model.exact()
    except MdpError:  # It uses poisson or the like, which only doubles have.
        return model


def _most_steps(model: Model) -> int:
    room = MAX_NUMBERS // (len(model.states) + len(model.action_of))
    return min(MAX_EXACT_STEPS, room // 20) if model.is_exact else min(MAX_STEPS, room)


def _checked_steps(model: Model, steps: int | None, default: int) -> int:
    if steps is not None and not (isinstance(steps, Integral) and steps >= 1):
        raise MdpError(f"the number of steps must be a whole number of at least 1, not {steps}")
    count, most = default if steps is None else int(steps), _most_steps(model)
    if 0 < model.criterion.horizon < count:
        raise model.error(f"the horizon is {model.criterion.horizon}, so there is no step {count}")
    if not 0 < count <= most:
        raise model.error(
            f"a trace of this model, of {len(model.states):,} states, can keep {most:,} steps",
            hint="ask for fewer with --steps, or get the answer alone with `solve`",
        )
    return count


def _first_values(model: Model, start: Any) -> Array:
    """A terminal state has its value from the start."""
    values = model.final_values.copy()
    if isinstance(start, Mapping):
        for label, given in start.items():
            if model.is_terminal[state := model.states.index(label)]:
                raise model.error(f"{label} is terminal, so its value is fixed")
            values[state] = _start_value(given)
    elif isinstance(start, list | tuple | np.ndarray):
        if np.shape(np.array(start, object)) != values.shape:
            raise model.error(f"the start needs one value for each of the {len(values):,} states")
        values[:] = [_start_value(given) for given in start]
    elif start is not None:
        values[:] = _start_value(start)
    if model.criterion.kind == "average":
        return np.where(model.is_terminal, zeros(1, model.settings.arithmetic), values)
    return np.where(model.is_terminal, model.terminal_values, values)


def _start_value(given: Any) -> Number:
    value = read_number(given)
    if abs(value) > limits.LARGEST_REWARD:
        raise MdpError(f"a starting value can be at most {limits.LARGEST_REWARD:g} in size")
    return value


def _policy_iteration(model: Model, name: str | None, policy: Policy | None, count: int) -> Trace:
    """Evaluate, and switch each state to a best action unless it already takes one."""
    if policy is None and model.criterion.kind == "total":
        # The first actions may never end, and then every choice looks equally bad.
        name, policy = "uniform", uniform_policy(model)
    elif policy is None:
        policy = Policy.deterministic(model, model.first_choice[:-1][~model.is_terminal])
    elif policy.undefined is not None:
        state = model.states[int(policy.undefined.argmax())]
        message = (
            f"policy iteration needs a value in every state, and the policy has none in {state}"
        )
        raise model.error(message, hint="give it a legal action in every state")
    rounds: list[Round] = []
    is_settled = False
    while len(rounds) <= count and not is_settled:
        progress.report(f"evaluating policy {len(rounds)}")
        solution = evaluate(model, policy, exact=model.is_exact)
        values, taken, backup = solution.values, policy.weights != 0, solution.backup
        best = may_be_best(model, backup.q, backup.bounds)
        new = Round(values, solution.bounds, backup.q, backup.bounds, taken)
        if solution.bias_bounds is not None:
            new = new._replace(bias=solution.bias, bias_bounds=solution.bias_bounds)
        rounds.append(new.following(rounds[-1]) if rounds else new)
        is_settled = not (taken & ~best).any()
        kept, first = (first_in_segments(m, model.first_choice) for m in (best & taken, best))
        policy = Policy.deterministic(model, np.where(kept >= 0, kept, first)[~model.is_terminal])
    falls_short = False
    if is_settled and model.criterion.kind == "total":
        optimum = solve(model, exact=model.is_exact)
        gaps, errors = Round(optimum.values, optimum.bounds).rises(rounds[-1])
        falls_short = bool((abs(gaps) > errors).any())
    return Trace(model, "pi", name, False, rounds, is_settled, falls_short)
