"""Between a model and its `Problem`: signs, policies, and Q-values in the model's own terms."""

from dataclasses import replace

import numpy as np

from mdpdsl.model.arithmetic import EPSILON, TINY, Array, Doubles, Indices, Mask, is_finite
from mdpdsl.model.bounded import Bounded
from mdpdsl.model.model import Model
from mdpdsl.model.policy import Policy
from mdpdsl.model.process import Payoff, Process
from mdpdsl.model.transitions import owners, reduce_segments
from mdpdsl.solvers.certificate import q_bounds
from mdpdsl.solvers.numerics.bellman import q_values
from mdpdsl.solvers.numerics.problem import STOP, Problem, across_state, choices_of, problem_of
from mdpdsl.solvers.results import ActionValues, Solution


def signed(model: Model, values: Array) -> Array:
    return 0 - values if model.minimise else values


def main_problem(model: Process, policy: Policy | None = None) -> Problem:
    return problem_of(model, model.reward, model.terminal_values, model.sign, policy)


def policy_from_choices(model: Model, problem: Problem, choices: Indices) -> Policy:
    origins = problem.origins(choices)
    return Policy.deterministic(model, origins[origins != STOP])


def model_weights(problem: Problem, weights: Array) -> Array:
    """Drop the entries of the choices that the model does not have."""
    return weights if problem.origin is None else weights[problem.origin != STOP]


def finite(values: Doubles) -> Doubles:
    """An infinite value is exact, so it adds nothing to an error."""
    return np.where(np.isfinite(values), values, 0)


def with_terminal_values(model: Model, values: Bounded) -> Bounded:
    return values.replaced(model.is_terminal, *as_given(model.terminal_values))


def without_undefined(result: Solution) -> Solution:
    """What was worked out for the states in which the policy has no value is not shown."""
    if (undefined := result.policy.undefined) is None:
        return result
    values, bias = (each and each.replaced(undefined, np.nan) for each in result.bounded[:2])
    endless = None if result.endless is None else result.endless & ~undefined
    return replace(result.with_numbers(values=values, bias=bias), endless=endless)


def as_given(values: Array) -> Bounded:
    """The only error of a number that the model gives is that of rounding it to a double."""
    if values.dtype == object:
        return Bounded.exactly(values)
    sizes = abs(finite(values))
    return Bounded(values, np.where(sizes == TINY, TINY, EPSILON * sizes))


def with_softmax_bounds(result: Solution) -> Solution:
    """A probability is exp((Q − V) / τ), so an error in Q or V changes it by a factor."""
    assert result.temperature is not None
    errors = result.backup.q.bounds + result.bounds[result.model.state_of]
    errors = errors + 4 * EPSILON * abs(finite(result.backup.advantage.values))
    factor = np.minimum(errors / result.temperature + 64 * EPSILON, 700)
    return replace(result, policy_bounds=np.minimum(result.policy.weights * np.expm1(factor), 1))


def backup_of(
    result: Solution, later: Bounded | None = None, worse: Indices | None = None
) -> ActionValues:
    """Q is the reward and then the values `later`, which are given only under a horizon."""
    model, policy, own = result.model, result.policy, result.bounded.bias_or_values
    q = q_with_bounds(model, model.reward, later or own)
    if result.bounded.bias:
        q = _relative(result, q)
    own, is_best = own.at(model.state_of), may_be_best(model, q, worse)
    advantage = q.minus(own)
    # In a state that is worth −inf, no choice loses anything.
    advantage.values[(q.values == own.values) & ~is_finite(own.values)] = 0
    is_best[policy.choices] |= policy.is_deterministic
    if policy.undefined is not None:
        is_best &= ~policy.undefined[model.state_of]
    if model.is_exact:
        return ActionValues(q, advantage, is_best)
    # Where only one choice can be behind a state's value, its advantage is 0 by definition.
    behind = is_best if result.evaluated is None else policy.weights > 0
    behind = behind | (result.temperature is not None)
    counts = across_state(np.add, behind.astype(np.int32), model.first_choice)
    gaps, errors = advantage
    is_alone = behind & (counts == 1) & (gaps == gaps)
    errors[is_alone | np.isinf(gaps)], gaps[is_alone] = 0, 0
    return ActionValues(q, advantage, is_best)


def may_be_best(model: Model, q: Bounded, worse: Indices | None = None) -> Mask:
    """Mark each choice, unless it is among the `worse` or another is sure to be better."""
    merit = q._replace(values=signed(model, q.values))
    with np.errstate(invalid="ignore"):
        low = merit.low
        if worse is not None:
            low[worse] = -np.inf
        is_best = ~np.asarray(merit.high < across_state(np.maximum, low, model.first_choice), bool)
    if worse is not None:
        is_best[worse] = False
    return is_best


def best_of(q: Bounded, first: Indices) -> Bounded:
    """Each state's greatest Q. Only a choice that comes close to that passes its error on."""
    best = reduce_segments(np.maximum, q.values, first)
    if q.is_exact:
        return Bounded.exactly(best)
    excess = q.values - best.repeat(np.diff(first)) + q.bounds
    return Bounded(best, np.fmax(reduce_segments(np.fmax, excess, first), 0))


def q_with_bounds(model: Process, payoff: Payoff, later: Bounded) -> Bounded:
    problem = choices_of(model, payoff)
    q = q_values(problem, later.values) if problem.discount else payoff.mean + 0
    if model.is_exact:
        return Bounded.exactly(q)
    bounds = q_bounds(problem, finite(later.values), later.bounds)
    is_known = np.all(later.bounds < np.inf)
    return Bounded(q, np.where(np.isfinite(q), bounds, 0) if is_known else bounds)


def _relative(result: Solution, q: Bounded) -> Bounded:
    """r − gain + the next bias. A choice that changes the gain is infinitely better or worse."""
    model, gains = result.model, result.bounded.values
    nothing = Payoff(0 * model.reward.mean, np.zeros(len(model.action_of)))
    gain = gains.at(model.state_of)
    change, slack = q_with_bounds(model, nothing, gains).minus(gain)
    if not (model.is_exact or model.transitions.is_factored) and np.ptp(finite(gains.values)):
        # Steps between equal gains add no doubt, so that a slight chance of another gain is seen.
        unsure = np.flatnonzero(abs(change) <= slack)
        rows = model.transitions.listed.take(model.row_of[unsure])
        rises = gains.at(rows.indices).minus(gain.at(unsure[owners(rows.indptr)]))
        rises = rises.replaced(rises.values == 0, 0).widened(model.probability_error + 1e-9)
        for total, part in zip((change, slack), rises, strict=True):
            total[unsure] = reduce_segments(np.add, rows.probability * part, rows.indptr)
    with np.errstate(invalid="ignore"):
        return q.minus(gain).replaced(change > slack, np.inf).replaced(change < -slack, -np.inf)
