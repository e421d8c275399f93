"""A finite horizon: backward induction, from the last decision to the first."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from mdpdsl import progress
from mdpdsl.arithmetic import EPSILON, Array, Number
from mdpdsl.errors import MdpError
from mdpdsl.model import Model
from mdpdsl.policy import Policy
from mdpdsl.results import Solution, mean_from
from mdpdsl.rows import Rows, offsets
from mdpdsl.solvers import reporting
from mdpdsl.solvers.bellman import backup, expect, q_values
from mdpdsl.solvers.core import optimise
from mdpdsl.solvers.goal import Uncertain
from mdpdsl.solvers.problem import Problem, largest
from mdpdsl.solvers.soft import soft_maximum

Rule = Callable[[int, Array], tuple[Array, Policy, float]]
"""From a step and the values after it, to the values before it, its policy, and extra rounding."""

LARGEST_UNROLLED = 5_000_000
MOST_EXACT_WORK = 1e10


def optimal(model: Model, problem: Problem) -> Rule:
    def rule(step: int, later: Array) -> tuple[Array, Policy, float]:
        best = backup(problem, later, problem.first[:-1])
        return best.values, reporting.policy_from_choices(model, problem, best.policy), 0

    return rule


def soft(model: Model, problem: Problem, temperature: float) -> Rule:
    def rule(step: int, later: Array) -> tuple[Array, Policy, float]:
        values, weights, error = soft_maximum(problem, q_values(problem, later), temperature)
        return values, Policy.from_weights(model, reporting.model_weights(problem, weights)), error

    return rule


def following(policy: Policy) -> Rule:
    model = policy.model
    schedule = policy.schedule() if policy.schedule else [policy] * model.criterion.horizon
    if len(schedule) != model.criterion.horizon:
        raise MdpError(f"this policy is for {len(schedule)} steps, not {model.criterion.horizon}")
    latest: dict[int, Problem] = {}

    def rule(step: int, later: Array) -> tuple[Array, Policy, float]:
        nonlocal latest
        now = schedule[step]
        latest = {id(now): latest.get(id(now)) or reporting.main_problem(model, now)}
        problem = latest[id(now)]
        return q_values(problem, later), now, _rounding(problem, later)

    return rule


def _rounding(problem: Problem, later: Array) -> float:
    return 0 if problem.is_exact else problem.rounding * largest(later) + problem.worst_reward_error


def _backwards(
    model: Model, problem: Problem, rule: Rule, template: Solution
) -> Iterator[Solution]:
    horizon, bound = model.criterion.horizon, 0.0
    later = reporting.signed(model, model.final_values + model.terminal_values)
    measures = dict.fromkeys(model.measures, problem.zeros())
    for step in reversed(range(horizon)):
        progress.report("backward induction", 1 - step / horizon)
        values, policy, error = rule(step, later)
        if not model.is_exact:
            error += _rounding(problem, later) + EPSILON * largest(values)
            bound = (problem.discount * bound + error) * (1 + 4 * EPSILON)
        for name, after in measures.items():
            onward = problem.discount * expect(model.transitions, after)[model.row_of]
            measures[name] = policy.rows.expect(model.measures[name].mean + onward)
        now, then = reporting.signed(model, values), reporting.signed(model, later)
        total = bound + template.error_bound
        yield replace(
            template, values=now, error_bound=total, policy=policy,
            find_backup=partial(reporting.backup_of, policy, now, then, total),
            measures={name: mean_from(model.start, each) for name, each in measures.items()},
        )  # fmt: skip
        later = values


def induct(
    model: Model, problem: Problem, rule: Rule, tolerance: float,
    method: str = "backward induction", slack: float = 0, **fields: Number,
) -> Solution:  # fmt: skip
    """Keeps one step at a time. `slack` is how far the rule may be from the optimum."""
    horizon = model.criterion.horizon
    # Fractions get longer with every step.
    if model.is_exact and horizon**2 * problem.size > MOST_EXACT_WORK:
        raise MdpError(
            f"{horizon:,} steps are too many for fractions", hint="solve without --exact"
        )
    template = Solution(model, method, None, slack, None, None, **fields)  # type: ignore[arg-type]
    backwards = partial(_backwards, model, problem, rule, template)
    first = deque(backwards(), maxlen=1)[0]
    if not model.is_exact:
        scale = max(largest(first.values), problem.largest_reward, largest(model.final_values))
        if not first.error_bound <= tolerance * scale:
            raise Uncertain(first.error_bound)
        # Adding up a measure rounds as the values do, but its own amounts may be less sure.
        for name, (mean, error) in model.measures.items():
            size = max(abs(first.measures[name]), largest(mean))
            if min(horizon, 1 / (problem.leak or EPSILON)) * largest(error) > tolerance * size:
                raise Uncertain(reason=f"the amounts of {name} cancel")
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
            hint="shorten the horizon, or leave out --method lp",
        )

    def copies(array: Array, stride: int) -> Array:
        return (array + stride * np.arange(steps)[:, None]).ravel().astype(np.int32)

    repeated = replace(
        problem,
        first=offsets(np.append(np.tile(np.diff(problem.first), steps), np.zeros(states, int))),
        row_of=copies(problem.row_of, len(rows)),
        rows=Rows(
            offsets(np.tile(rows.lengths, steps)),
            copies(rows.target + states, states),
            np.tile(rows.probability, steps),
        ),
        reward=np.tile(problem.reward, steps),
        reward_error=np.tile(problem.reward_error, steps),
        origin=np.tile(problem.origins(np.arange(len(problem.reward))), steps),
    )
    ends = reporting.signed(model, model.final_values + model.terminal_values)
    return repeated.with_stops(steps * states + np.arange(states), ends)


def scheduled(model: Model, weights: Array) -> Policy:
    """From the weights of the model's choices, step after step."""
    steps = [
        Policy.from_weights(model, row) for row in weights.reshape(model.criterion.horizon, -1)
    ]
    return replace(steps[0], schedule=lambda: steps)


def by_linear_program(model: Model, problem: Problem, tolerance: float) -> Solution:
    whole = unrolled(model, problem)
    best = optimise(whole, "lp", tolerance / 8, whole.first[:-1])
    weights = whole.zeros(len(whole.reward))
    weights[best.policy] += 1
    policy = scheduled(model, reporting.model_weights(whole, weights))
    return induct(model, problem, following(policy), tolerance, best.method, 2 * best.bound)
