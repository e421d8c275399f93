"""Dynamic programming in slow motion: every sweep and every improvement is kept."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import lru_cache, partial
from itertools import cycle, islice
from numbers import Integral
from typing import Literal

import numpy as np

from mdpdsl.analysis.traced_sweep import Round, sweep
from mdpdsl.model.arithmetic import Array, Number, element, zeros
from mdpdsl.model.holding import InTime
from mdpdsl.model.model import LEGIBLE, Model
from mdpdsl.model.policy import Policy, PolicyLike, uniform_policy
from mdpdsl.model.transitions import first_in_segments
from mdpdsl.model.untimed import untimed
from mdpdsl.runtime import limits, progress
from mdpdsl.runtime.errors import MdpError
from mdpdsl.runtime.options import Option, command
from mdpdsl.runtime.showing import Showable
from mdpdsl.solvers.api import evaluate, resolve_policy, solve
from mdpdsl.solvers.checks import policy_name, require_no_constraints, require_solvable, steps_of
from mdpdsl.solvers.methods.policy_iteration import fingerprint, policy_iteration
from mdpdsl.solvers.reporting import as_given, may_be_best
from mdpdsl.solvers.results import Solution
from mdpdsl.symbolic.checks import read_number

FirstValues = float | str | Sequence[float] | Array | Mapping[str, float] | None

DEFAULT_SWEEPS = 10
MAX_STEPS = 10_000
MAX_EXACT_STEPS = 500
MAX_NUMBERS = 20_000_000
"""The states and choices of all steps together. In fractions, a twentieth of this."""
MAX_SWEEPS_IN_FRACTIONS = 50
"""A trace this small is worked in fractions and then rounded, so that a 0 or a tie is sure."""


@dataclass(frozen=True, eq=False, repr=False)
class Trace(Showable):
    """The steps of value iteration or policy iteration.

    Attributes
    ----------
    rounds : list of Round
        Round 0 holds the starting values, or the first policy. Each has `values`, `q` and `change`.
    values : ndarray
        A row for each round, and a column for each state.
    is_settled : bool
        Whether a further step would change nothing.

    Examples
    --------
    >>> import mdpdsl
    >>> model = mdpdsl.parse("discount 0.5\\ns --rest--> s reward 1\\ns --work--> s reward 3")
    >>> steps = mdpdsl.trace(model, "pi")
    >>> steps.value("s", 0), steps.value("s"), steps.is_settled
    (2.0, 6.0, True)
    """

    view = "trace"

    model: Model
    method: Literal["vi", "evaluation", "pi"]
    """Under a horizon, the first two are backward induction."""
    policy_name: str | None
    in_place: bool
    rounds: Sequence[Round]
    is_settled: bool
    falls_short: bool = False
    """At discount 1, policy iteration can settle on a policy that is not optimal."""
    within: Fraction | None = None
    """The change that `until` asked for, if the last sweep keeps within it."""

    @property
    def values(self) -> Array:
        """A row for each round, and a column for each state."""
        return np.stack([each.values for each in self.rounds])

    def model_at(self, step: int) -> Model:
        """The model whose choices a round holds. Under a horizon, round 1 is the last decision."""
        return self.model.at_step(self.model.criterion.horizon - step)

    def value(self, state: object = None, step: int = -1, **variables: object) -> Number:
        if step not in range(-len(self.rounds), len(self.rounds)):
            raise MdpError(f"the steps are numbered 0..{len(self.rounds) - 1}")
        return element(self.rounds[step].values, self.model.states.index(state, **variables))

    def bounds(self, step: int) -> tuple[Number, Number] | None:
        """What contraction promises of sweep k: it changes no value by more than γᵏ⁻¹Δ₁, and
        leaves none further than γΔₖ/(1 − γ) from the limit."""
        if self.method == "pi" or self.model.criterion.kind != "discounted" or not step:
            return None
        discount = self.model.criterion.discount
        first, change = self.rounds[1].difference.value, self.rounds[step].difference.value
        rate = discount if self.model.is_exact else float(discount)
        return rate ** (step - 1) * first, discount / (1 - discount) * change

    def gain_bounds(self, step: int) -> tuple[Number, Number] | None:
        """Under `average`, every gain lies between a sweep's least and greatest rise."""
        if self.method == "pi" or not self.model.criterion.is_average or not step:
            return None
        rises = self.rounds[step].rises(self.rounds[step - 1])[0].tolist()
        return min(rises), max(rises)


def trace(
    model: Model,
    method: str = "vi",
    *,
    policy: PolicyLike = None,
    steps: int | None = None,
    until: float | str | None = None,
    in_place: bool = False,
    exact: bool = False,
    start: FirstValues = None,
) -> Trace:
    """Run value iteration or policy iteration, and keep every step.

    Parameters
    ----------
    model : Model
    method : "vi" or "pi"
    policy : optional
        Anything that `evaluate` takes. Then "vi" is iterative policy evaluation, and "pi"
        starts from this policy.
    steps : int, optional
        The most sweeps or improvements. The default is 10 sweeps, or the whole horizon.
    until : float, optional
        Stop after the first sweep that changes no value by more than this.
    in_place : bool
        Whether a sweep reads the new values of the states before it (Gauss-Seidel).
    exact : bool
        Work in fractions, with no error at all.
    start : number, sequence or dict, optional
        The first values: one for all states, one for each, or some by name. The default is 0.

    Returns
    -------
    Trace

    Examples
    --------
    >>> import mdpdsl
    >>> model = mdpdsl.parse("discount 0.5\\ns --rest--> s reward 1\\ns --work--> s reward 3")
    >>> mdpdsl.trace(model, steps=3).values.tolist()
    [[0.0], [3.0], [4.5], [5.25]]
    """
    if method not in ("vi", "pi"):
        raise MdpError(f"there is no method {method} to trace", hint="the methods are vi and pi")
    require_solvable(model)
    if not model.criterion.has_horizon:
        model.require_finite_values("a trace")
    model = model.exact() if exact else model
    again = partial(trace, until=until, in_place=in_place, start=start)
    name = policy_name(policy)
    if model.timing and method == "vi":
        given = None if policy is None else InTime(policy, resolve_policy(model, policy))
        return replace(again(untimed(model), policy=given, steps=steps), policy_name=name)
    horizon = model.criterion.horizon
    if policy is None or method == "pi":
        require_no_constraints(model)
    if (in_place or start is not None) and (horizon or method == "pi"):
        what = "backward induction" if horizon else "policy iteration"
        raise model.error(f"{what} has no starting values to set, and no sweeps in place")
    if in_place and model.criterion.is_average:
        raise model.error("under `average`, sweeps in place say nothing of the gain")
    limit = None if until is None else _checked_limit(model, method, until)
    followed = None if policy is None else resolve_policy(model, policy)
    if method == "pi" and not horizon:
        count = _checked_steps(model, steps, min(MAX_EXACT_STEPS, _most_steps(model)))
        return _policy_iteration(model, name, followed, count)
    if method == "pi":
        name, followed = None, None
    usual = (horizon or DEFAULT_SWEEPS) if limit is None else _most_steps(model)
    count = _checked_steps(model, steps, usual)
    worked = _in_fractions(model, count)
    if followed is not None and worked is not model:
        followed = resolve_policy(worked, followed if name == "optimal" else policy)
    first = worked.values_at_the_end if horizon else _first_values(worked, start)
    if followed is not None and followed.undefined is not None and not horizon:
        first[followed.undefined] = np.nan
    rounds = [Round(as_given(first))]
    # Under a horizon, the first sweep is the last decision.
    policies = [None] if followed is None else steps_of(followed)[::-1]
    for left, each in enumerate(islice(cycle(policies), count), 1):
        progress.report("sweeping", left / count)
        step = worked.at_step(horizon - left)
        undefined = step.unknown(left) if each is None else each.with_steps_left(left).undefined
        rounds.append(sweep(step, each, rounds[-1], in_place, undefined))
        if steps is None and not horizon and not rounds[-1].change:
            break
        if limit is not None and rounds[-1].is_within(limit):
            break
    met = limit if limit is not None and rounds[-1].is_within(limit) else None
    if limit is not None and steps is None:
        if met is None:
            message = f"after {count:,} sweeps, the values still change by more than {until}"
            raise model.error(message, hint=f"add {Option.STEPS} to see the first sweeps")
        if _in_fractions(model, len(rounds) - 1) is not worked:
            # The sweeps are few enough to be made again in fractions.
            return again(model, policy=policy, steps=len(rounds) - 1)
    is_settled = not horizon and not rounds[-1].change
    if worked is not model:
        rounds = [each.in_doubles() for each in rounds]
    kind: Literal["vi", "evaluation"] = "vi" if name is None else "evaluation"
    return Trace(model, kind, name, in_place, rounds, is_settled, within=met)


def _checked_limit(model: Model, method: str, until: float | str) -> Fraction:
    if method == "pi" or model.criterion.has_horizon:
        what = "backward induction" if model.criterion.has_horizon else "policy iteration"
        raise model.error(f"{what} ends by itself, so it does not take {Option.UNTIL}")
    if model.criterion.is_average:
        message = (
            f"under `average`, each sweep adds the gain, so {Option.UNTIL} would never stop it"
        )
        raise model.error(message, hint=f"use {Option.STEPS}")
    if (limit := read_number(until)) <= 0:
        raise MdpError(f"{Option.UNTIL} needs a change above 0, not {until}")
    return limit


def _in_fractions(model: Model, sweeps: int) -> Model:
    return model.exact_if_small(LEGIBLE // sweeps) if sweeps <= MAX_SWEEPS_IN_FRACTIONS else model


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
            hint=f"ask for fewer with {Option.STEPS}, or get the answer with {command('solve')}",
        )
    return count


def _first_values(model: Model, start: FirstValues) -> Array:
    """A terminal state has its value from the start."""
    values = model.final_values.copy()
    if isinstance(start, Mapping):
        for label, given in start.items():
            if model.is_terminal[state := model.states.index(label)]:
                raise model.error(f"{label} is terminal, so its value is fixed")
            values[state] = _start_value(given)
    elif isinstance(start, list | tuple | np.ndarray):
        count = len((model.source.timed or model).states)
        if np.shape(np.array(start, object)) != (count,):
            raise model.error(f"the start needs one value for each of the {count:,} states")
        values[:count] = [_start_value(given) for given in start]
    elif start is not None:
        values[:] = _start_value(start)
    if model.criterion.is_average:
        return np.where(model.is_terminal, zeros(1, model.settings.arithmetic), values)
    return np.where(model.is_terminal, model.terminal_values, values)


def _start_value(given: object) -> Number:
    value = read_number(given)
    if abs(value) > limits.LARGEST_REWARD:
        raise MdpError(f"a starting value can be at most {limits.LARGEST_REWARD:g} in size")
    return value


def _policy_iteration(model: Model, name: str | None, policy: Policy | None, count: int) -> Trace:
    """Keep the first policy, and at most `count` improvements of it."""
    if policy is None and model.criterion.is_total:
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
    improved = lru_cache(1)(_improved)
    solutions = policy_iteration(
        policy,
        partial(evaluate, model, exact=model.is_exact),
        improved,
        lambda p: fingerprint(p.choices),
    )
    rounds: list[Round] = []
    for solution in islice(solutions, count + 1):
        values, bias, *_ = solution.bounded
        new = Round(values, solution.backup.q, solution.policy.weights != 0, bias=bias)
        if (better := improved(solution)) is not solution.policy:
            new = new._replace(improved=better.weights != 0)
        rounds.append(new.with_change(rounds[-1]) if rounds else new)
    is_settled = rounds[-1].improved is None
    falls_short = False
    if is_settled and model.criterion.is_total:
        optimum = solve(model, exact=model.is_exact)
        falls_short = not Round(optimum.bounded.values).rises(rounds[-1]).may_be_zero.all()
    return Trace(model, "pi", name, False, rounds, is_settled, falls_short)


def _improved(solution: Solution) -> Policy:
    """Switch each state to a best action, unless it already takes one."""
    model, taken = solution.model, solution.policy.weights != 0
    best = may_be_best(model, solution.backup.q)
    if not (taken & ~best).any():
        return solution.policy
    kept, first = (first_in_segments(m, model.first_choice) for m in (best & taken, best))
    return Policy.deterministic(model, np.where(kept >= 0, kept, first)[~model.is_terminal])
