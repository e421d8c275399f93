"""A finite horizon: backward induction, from the last decision to the first."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from mdpdsl.model.arithmetic import EPSILON, Array, Doubles, Indices, zeros
from mdpdsl.model.bounded import Bounded
from mdpdsl.model.model import Model
from mdpdsl.model.policy import Policy
from mdpdsl.model.transitions import offsets, reduce_segments
from mdpdsl.model.unrolled import by_step, unrolled_process
from mdpdsl.runtime.errors import MdpError
from mdpdsl.runtime.options import Option
from mdpdsl.solvers import reporting
from mdpdsl.solvers.certificate import q_bounds
from mdpdsl.solvers.checks import steps_of
from mdpdsl.solvers.criteria.soft import soft_maximum, soft_range
from mdpdsl.solvers.criteria.stationary import optimum
from mdpdsl.solvers.methods.backward_induction import backward_induction
from mdpdsl.solvers.methods.policy_iteration import last
from mdpdsl.solvers.numerics import tuning
from mdpdsl.solvers.numerics.bellman import backup, expect, q_values
from mdpdsl.solvers.numerics.budget import TooLargeForFractions, spend_on
from mdpdsl.solvers.numerics.problem import Problem, choices_of, max_norm
from mdpdsl.solvers.optimiser import optimise
from mdpdsl.solvers.reporting import finite, signed
from mdpdsl.solvers.results import Numbers, Solution, start_mean


class ValueToGo(NamedTuple):
    """What is known at one time."""

    values: Bounded
    scale: Doubles
    measures: dict[str, Bounded]
    policy: Policy | None = None


@dataclass(eq=False)
class Induction:
    """Backward induction on a model: for the optimum, the soft optimum, or the `followed` policy.

    `slack[t]` is how far that policy may be from the optimum at time t, if it stands for one.
    """

    model: Model
    tolerance: float
    followed: Sequence[Policy] | None = None
    evaluated: str | None = None
    temperature: float | None = None
    method: str = "backward induction"
    slack: Doubles | None = None
    _latest: tuple[Model | Policy, Problem] | None = None

    def solution(self) -> Solution:
        """That of the first decision. Only one step is kept at a time."""
        horizon = self.model.criterion.horizon
        # Fractions get longer with every step.
        if self.model.is_exact and horizon**2 * self._problem_at(0).size > tuning.MAX_EXACT_WORK:
            hint = f"solve without {Option.EXACT}"
            raise TooLargeForFractions(f"{horizon:,} steps are too many for fractions", hint=hint)
        first = self._reported(0, *last(self._pairs()))
        policy = replace(first.policy, schedule=lambda: [step.policy for step in result.steps])
        result = replace(first, policy=policy, backwards=self._backwards)
        return result

    def _backwards(self) -> Iterator[Solution]:
        for left, pair in enumerate(self._pairs(), 1):
            yield self._reported(self.model.criterion.horizon - left, *pair)

    def _pairs(self) -> Iterator[tuple[ValueToGo, ValueToGo]]:
        """What is known after each decision and before it, from the last decision to the first."""
        final = _without_decisions(self.model)
        steps = backward_induction(self.model.criterion.horizon, final, self._backup)
        return pairwise(chain([final], steps))

    def _problem_at(self, time: int) -> Problem:
        """The one place that says which problem a step has."""
        policy = self.followed[time] if self.followed else None
        model = self.model.at_step(time)
        source = model if policy is None else policy
        if self._latest is None or self._latest[0] is not source:
            self._latest = source, reporting.main_problem(model, policy)
        return self._latest[1]

    def _backup(self, time: int, after: ValueToGo) -> ValueToGo:
        model = self.model.at_step(time)
        if model.is_terminal.all():
            return _without_decisions(model, Policy.deterministic(model, np.arange(0)))
        problem = self._problem_at(time)
        later = signed(model, after.values.values) if problem.discount else problem.zeros()
        with np.errstate(invalid="ignore"):
            values, policy = self._decide(time, problem, later)
            if model.is_exact:
                spend_on(problem.size, later)
                bounds, scale = after.values.bounds, after.scale
            else:
                bounds, scale = self._bounds(problem, later, after, values, policy)
        now = Bounded(signed(model, values), bounds)
        if model.is_terminal.any():
            now = reporting.with_terminal_values(model, now)
        measures = {name: _measured(policy, name, each) for name, each in after.measures.items()}
        policy = policy.with_steps_left(model.criterion.horizon - time)
        return ValueToGo(now, scale, measures, policy)

    def _decide(self, time: int, problem: Problem, later: Array) -> tuple[Array, Policy]:
        model = self.model.at_step(time)
        if self.followed:
            return q_values(problem, later), self.followed[time]
        if self.temperature is not None:
            values, weights, _ = soft_maximum(problem, q_values(problem, later), self.temperature)
            return values, Policy.from_weights(model, reporting.model_weights(problem, weights))
        best = backup(problem, later, problem.first[:-1])
        return best.values, reporting.policy_from_choices(model, problem, best.policy)

    def _bounds(
        self, problem: Problem, later: Doubles, after: ValueToGo, values: Doubles, policy: Policy
    ) -> tuple[Doubles, Doubles]:
        """Each value's bound and scale. One bound serves all states, if it is small for each."""
        sizes = abs(values)
        if not self.followed and self.temperature is None:
            shared = problem.discount * after.values.bounds.max()
            shared += problem.rounding * max_norm(later)
            shared += problem.worst_reward_error + EPSILON * sizes.max()
            smallest = sizes.min(where=~policy.model.is_terminal, initial=np.inf)
            if shared < self.tolerance / 4 * smallest:
                return np.full(len(values), shared * (1 + 4 * EPSILON)), sizes
        bounds = q_bounds(problem, finite(later), after.values.bounds)
        if self.temperature is not None:
            q = q_values(problem, later)
            low, high = soft_range(problem, q, bounds + EPSILON * abs(q), self.temperature)
            bounds = np.maximum(high - values, values - low)
        elif not self.followed:
            _, bounds = reporting.best_of(Bounded(q_values(problem, later), bounds), problem.first)
        # The policy's choices are the model's own, so the model's numbering serves here.
        own = choices_of(policy.model, policy.model.reward)
        onward = expect(own.rows, finite(after.scale))[own.row_of[policy.choices]]
        terms = own.reward_sizes(policy.choices) + own.discount * onward
        scale = reduce_segments(np.add, policy.probabilities * terms, policy.rows.indptr)
        return np.where(np.isinf(values), 0, bounds * (1 + 4 * EPSILON)), np.maximum(scale, sizes)

    def _reported(self, time: int, after: ValueToGo, now: ValueToGo) -> Solution:
        assert now.policy is not None
        model, values, later = self.model.at_step(time), now.values, after.values
        if after.policy is not None and after.policy.undefined is not None:
            later = later.replaced(after.policy.undefined, np.nan, later.bounds)
        if self.slack is not None:
            values = values._replace(bounds=values.bounds + self.slack[time])
            later = later._replace(bounds=later.bounds + self.slack[time + 1])
        measures = {name: start_mean(model, each) for name, each in now.measures.items()}
        result = Solution(
            model, self.method, Numbers(values, measures=measures), now.scale, now.policy,
            partial(reporting.backup_of, later=later), model.criterion.horizon - time,
            self.evaluated, temperature=self.temperature, measures_by_state=now.measures,
        )  # fmt: skip
        result = reporting.without_undefined(result)
        return result if self.temperature is None else reporting.with_softmax_bounds(result)


def _without_decisions(model: Model, policy: Policy | None = None) -> ValueToGo:
    """At the horizon or, given its empty policy, at a step where every episode is over."""
    ends = model.values_at_the_end if policy is None else model.terminal_values
    nothing = Bounded.exactly(zeros(len(ends), model.settings.arithmetic))
    scale = nothing.bounds if model.is_exact else abs(ends)
    policy = policy if policy is None else policy.with_steps_left(1)
    measures = dict.fromkeys(model.measures, nothing)
    return ValueToGo(reporting.as_given(ends), scale, measures, policy)


def _measured(policy: Policy, name: str, later: Bounded) -> Bounded:
    """A measure's total from each state, with one more step to go."""
    amounts = reporting.q_with_bounds(policy.model, policy.model.measures[name], later)
    if amounts.is_exact:
        return Bounded.exactly(policy.rows.expect(amounts.values))
    mixing = (policy.rows.terms + 2) * EPSILON
    return Bounded(*map(policy.rows.expect, amounts.widened(mixing)))


def unrolled_problem(model: Model) -> Problem:
    """That of the linear program over all steps."""
    size = model.criterion.horizon * reporting.main_problem(model).size
    if size > tuning.LARGEST_UNROLLED:
        raise MdpError(
            f"a linear program over all steps would have {size:,} entries, "
            f"and the limit is {tuning.LARGEST_UNROLLED:,}",
            hint=f"shorten the horizon, or use backward induction, which is {Option.METHOD:auto}",
        )
    return reporting.main_problem(unrolled_process(model))


def first_choices(model: Model) -> Indices:
    """As the model's `first_choice`, for the states and choices of one step after another."""
    return offsets(np.concatenate([np.diff(step.first_choice) for step in model.steps()]))


def weights_of(policy: Policy) -> Array:
    """The probability of each of the model's choices: under a horizon, step after step."""
    return np.concatenate([step.weights for step in steps_of(policy)])


def scheduled(model: Model, weights: Array) -> Policy:
    """The policy that has these as its `weights_of`."""
    steps = list(map(Policy.from_weights, model.steps(), by_step(model, weights)))
    return Policy.scheduled(steps) if model.criterion.has_horizon else steps[0]


def by_linear_program(model: Model, tolerance: float) -> Solution:
    whole = unrolled_problem(model)
    best = optimum(model, whole, lambda each: optimise(each, "lp", tolerance / 8))
    weights = whole.zeros(len(whole.reward))
    weights[best.policy] += 1
    steps = steps_of(scheduled(model, reporting.model_weights(whole, weights)))
    slack = 2 * best.bounds.reshape(-1, len(model.states))
    return Induction(model, tolerance, steps, method=best.method, slack=slack).solution()
