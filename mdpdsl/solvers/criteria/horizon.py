"""A finite horizon: backward induction, from the last decision to the first."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mdpdsl.model.arithmetic import EPSILON, Array, Number, is_finite
from mdpdsl.model.model import Model
from mdpdsl.model.policy import Policy
from mdpdsl.model.transitions import Rows, offsets, reduce_segments
from mdpdsl.runtime import progress
from mdpdsl.runtime.errors import MdpError
from mdpdsl.solvers import reporting
from mdpdsl.solvers.certificate import q_bounds
from mdpdsl.solvers.core import optimise
from mdpdsl.solvers.criteria.soft import soft_maximum, soft_range
from mdpdsl.solvers.criteria.stationary import optimum
from mdpdsl.solvers.numerics.bellman import backup, expect, q_values
from mdpdsl.solvers.numerics.budget import TooLargeForFractions, spend_on
from mdpdsl.solvers.numerics.problem import Problem, choices_of, max_norm
from mdpdsl.solvers.reporting import finite
from mdpdsl.solvers.results import Solution, mean_bound, mean_from

Rule = Callable[[int, Array, Array | None], tuple[Array, Policy, Array | None]]
"""From a step, the values after it and their bounds, to the same before it, and its policy.

Given no bounds, a rule may return none, if it adds no more error than a plain backup does.
"""

LARGEST_UNROLLED = 5_000_000
MAX_EXACT_WORK = 1e10


def optimal(model: Model, problem: Problem) -> Rule:
    def rule(step: int, later: Array, bounds: Array | None) -> tuple[Array, Policy, Array | None]:
        best = backup(problem, later, problem.first[:-1])
        if bounds is not None:
            # Only a choice that comes close to the best passes its error on.
            gaps = q_values(problem, later) - best.values[problem.state_of]
            gaps[best.policy] = 0
            errors = gaps + q_bounds(problem, finite(later), bounds)
            bounds = np.fmax.reduceat(errors, problem.first[:-1])
        return best.values, reporting.policy_from_choices(model, problem, best.policy), bounds

    return rule


def soft(model: Model, problem: Problem, temperature: float) -> Rule:
    def rule(step: int, later: Array, bounds: Array | None) -> tuple[Array, Policy, Array | None]:
        assert bounds is not None
        q, errors = q_values(problem, later), q_bounds(problem, finite(later), bounds)
        values, weights, _ = soft_maximum(problem, q, temperature)
        low, high = soft_range(problem, q, errors + EPSILON * abs(q), temperature)
        policy = Policy.from_weights(model, reporting.model_weights(problem, weights))
        return values, policy, np.maximum(high - values, values - low)

    return rule


def following(policy: Policy) -> Rule:
    model = policy.model
    schedule = policy.schedule() if policy.schedule else [policy] * model.criterion.horizon
    if len(schedule) != model.criterion.horizon:
        raise MdpError(f"this policy is for {len(schedule)} steps, not {model.criterion.horizon}")
    latest: dict[int, Problem] = {}

    def rule(step: int, later: Array, bounds: Array | None) -> tuple[Array, Policy, Array | None]:
        nonlocal latest
        now = schedule[step]
        latest = {id(now): latest.get(id(now)) or reporting.main_problem(model, now)}
        problem = latest[id(now)]
        bounds = None if bounds is None else q_bounds(problem, finite(later), bounds)
        return q_values(problem, later), now, bounds

    return rule


def _backwards(
    problem: Problem, rule: Rule, tolerance: float, slack: Array | None, template: Solution
) -> Iterator[Solution]:
    model, horizon = template.model, template.model.criterion.horizon
    ends = _final_values(model)
    later, none = reporting.signed(model, ends), np.zeros(len(ends))
    errors, scale = (none, none) if model.is_exact else (reporting.rounding_of(ends), abs(ends))
    measures = dict.fromkeys(model.measures, (problem.zeros(), none))
    # Only the plain optimum is worth the short cut of one bound for all states.
    can_share = template.temperature is None and template.evaluated is None and slack is None
    for step in reversed(range(horizon)):
        progress.report("backward induction", 1 - step / horizon)
        later = later if problem.discount else problem.zeros()
        if model.is_exact:
            spend_on(problem.size, later)
            values, policy, bounds = *rule(step, later, None)[:2], none
        else:
            with np.errstate(invalid="ignore"):
                values, policy, bounds, scale = _step(
                    problem, partial(rule, step, later), later, errors, scale, tolerance * can_share
                )
        measures = {name: _measured(policy, name, *after) for name, after in measures.items()}
        now = reporting.signed(model, values)
        if model.is_terminal.any():
            now, bounds = reporting.with_terminal_values(model, now, bounds)
        result = replace(
            template, values=now, bounds=bounds if slack is None else bounds + slack[step],
            scale=scale, policy=policy.with_steps_left(horizon - step),
            find_backup=partial(
                reporting.backup_of, later=ends,
                errors=errors if slack is None else errors + slack[step + 1],
            ),
            measures={name: mean_from(model.start, m[0]) for name, m in measures.items()},
            measure_bounds={name: mean_bound(model.start, *m) for name, m in measures.items()},
        )  # fmt: skip
        result = reporting.without_undefined(result)
        yield result if result.temperature is None else reporting.with_softmax_bounds(result)
        later, errors, ends = values, bounds, result.values


def _final_values(model: Model) -> Array:
    """A state with no feasible action is worth −inf only while a decision is left."""
    ends = model.terminal_values
    return np.where(is_finite(ends), model.final_values + ends, model.final_values)


def _step(
    problem: Problem, rule: Callable[[Array | None], tuple[Array, Policy, Any]],
    later: Array, errors: Array, scale: Array, tolerance: float,
) -> tuple[Array, Policy, Array, Array]:  # fmt: skip
    """Values, policy, bounds and scale. One bound serves all states, if it is small for each."""
    shared = problem.discount * errors.max() + problem.rounding * max_norm(later)
    shared += problem.worst_reward_error
    if shared < tolerance * max_norm(later) or (tolerance and not later.any()):
        values, policy, _ = rule(None)
        shared, sizes = (shared + EPSILON * max_norm(values)) * (1 + 4 * EPSILON), abs(values)
        if shared <= tolerance / 4 * sizes.min(where=~policy.model.is_terminal, initial=np.inf):
            return values, policy, np.full(len(values), shared), sizes
    values, policy, bounds = rule(errors)
    bounds = np.where(np.isinf(values), 0, bounds * (1 + 4 * EPSILON))
    # The policy's choices are the model's own, so the model's numbering serves here.
    own = choices_of(policy.model, policy.model.reward)
    onward = expect(own.rows, finite(scale))[own.row_of[policy.choices]]
    sizes = own.reward_sizes(policy.choices) + own.discount * onward
    sizes = reduce_segments(np.add, policy.probabilities * sizes, policy.rows.indptr)
    return values, policy, bounds, np.maximum(sizes, abs(values))


def _measured(policy: Policy, name: str, later: Array, errors: Array) -> tuple[Array, Array]:
    """A measure's total from each state, and its bound, with one more step to go."""
    model = policy.model
    amounts, bounds = reporting.q_with_bounds(model, model.measures[name], later, errors)
    if model.is_exact:
        return policy.rows.expect(amounts), errors
    mixing = (int(policy.rows.lengths.max()) + 2) * EPSILON
    return policy.rows.expect(amounts), policy.rows.expect(bounds + mixing * abs(amounts))


def induct(
    model: Model, problem: Problem, rule: Rule, tolerance: float,
    method: str = "backward induction", slack: Array | None = None, **fields: Number,
) -> Solution:  # fmt: skip
    """Keeps one step at a time. `slack[step]` is how far the rule may be from the optimum."""
    horizon = model.criterion.horizon
    # Fractions get longer with every step.
    if model.is_exact and horizon**2 * problem.size > MAX_EXACT_WORK:
        raise TooLargeForFractions(
            f"{horizon:,} steps are too many for fractions", hint="solve without --exact"
        )
    template = Solution(model, method, None, None, None, None, None, **fields)  # type: ignore[arg-type]
    backwards = partial(_backwards, problem, rule, tolerance, slack, template)
    first = deque(backwards(), maxlen=1)[0]
    policy = replace(first.policy, schedule=lambda: [step.policy for step in result.steps])
    result = replace(first, policy=policy, backwards=backwards)
    return result


def unrolled(model: Model, problem: Problem) -> Problem:
    """A copy of the states for each step, and one for the end, where all stop."""
    steps, states, rows = model.criterion.horizon, len(problem), problem.rows
    if steps * problem.size > LARGEST_UNROLLED:
        raise MdpError(
            f"a linear program over all steps would have {steps * problem.size:,} entries, "
            f"and the limit is {LARGEST_UNROLLED:,}",
            hint="shorten the horizon, or use backward induction, which is --method auto",
        )

    def copies(array: Array, stride: int) -> Array:
        return (array + stride * np.arange(steps)[:, None]).ravel().astype(np.int32)

    repeated = replace(
        problem,
        first=offsets(np.append(np.tile(np.diff(problem.first), steps), np.zeros(states, int))),
        row_of=copies(problem.row_of, len(rows)),
        rows=Rows(
            offsets(np.tile(rows.lengths, steps)),
            copies(rows.indices + states, states),
            np.tile(rows.probability, steps),
        ),
        reward=np.tile(problem.reward, steps),
        reward_error=np.tile(problem.reward_error, steps),
        origin=np.tile(problem.origins(np.arange(len(problem.reward))), steps),
    )
    ends = reporting.signed(model, _final_values(model))
    return repeated.with_stops(steps * states + np.arange(states), ends)


def scheduled(model: Model, weights: Array) -> Policy:
    """From the weights of the model's choices, step after step."""
    steps = [
        Policy.from_weights(model, row) for row in weights.reshape(model.criterion.horizon, -1)
    ]
    return replace(steps[0], schedule=partial(list, steps))


def by_linear_program(model: Model, problem: Problem, tolerance: float) -> Solution:
    whole = unrolled(model, problem)
    best = optimum(model, whole, lambda each: optimise(each, "lp", tolerance / 8))
    weights = whole.zeros(len(whole.reward))
    weights[best.policy] += 1
    policy = scheduled(model, reporting.model_weights(whole, weights))
    slack = 2 * best.bounds.reshape(-1, len(problem))
    return induct(model, problem, following(policy), tolerance, best.method, slack)
