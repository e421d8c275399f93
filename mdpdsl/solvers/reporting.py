"""Between a model and its `Problem`: signs, policies, and Q-values in the model's own terms."""

import numpy as np

from mdpdsl.arithmetic import EPSILON, Array, is_finite
from mdpdsl.model import Model
from mdpdsl.policy import Policy
from mdpdsl.results import Backup
from mdpdsl.rows import reduce_segments
from mdpdsl.solvers.bellman import expect
from mdpdsl.solvers.problem import STOP, Problem, largest, problem_of


def signed(model: Model, values: Array) -> Array:
    return 0 - values if model.minimise else values


def main_problem(model: Model, policy: Policy | None = None) -> Problem:
    return problem_of(model, model.reward, model.terminal_values, model.sign, policy)


def policy_from_choices(model: Model, problem: Problem, choices: Array) -> Policy:
    origins = problem.origins(choices)
    return Policy.deterministic(model, origins[origins != STOP])


def model_weights(problem: Problem, weights: Array) -> Array:
    """Drop the entries of the choices that the model does not have."""
    return weights if problem.origin is None else weights[problem.origin != STOP]


def backup_of(
    policy: Policy,
    values: Array,
    later: Array,
    bound: float,
    bias: Array | None = None,
    bias_error: float = 0,
) -> Backup:
    """Q is the reward and then the values `later`, which differ from `values` under a horizon."""
    model = policy.model
    if bias is None:
        discount, onward = model.discount, _next(model, later)
        q = model.reward.mean + (discount * onward if discount else 0)
    else:
        q, values = _relative_q(model, values, bias, bound), bias
    own, merit = values[model.state_of], signed(model, q)
    with np.errstate(invalid="ignore"):
        advantage = np.where(q == own, 0 * model.reward.mean, q - own)
    best = reduce_segments(np.maximum, merit, model.first_choice)[model.state_of]
    if not model.is_exact:
        # Each of two Q-values may be off by the bound, and by its own rounding.
        size = largest(later[is_finite(later)]) + largest(values[is_finite(values)])
        error = _rounding(model) * size + model.reward.error + EPSILON * abs(model.reward.mean)
        best = best - 2 * (bound + bias_error + error)
    is_best = np.asarray(merit >= best, bool)
    is_best[policy.choices] |= policy.is_deterministic
    return Backup(q, advantage, is_best)


def _next(model: Model, values: Array) -> Array:
    return np.asarray(expect(model.transitions, values)[model.row_of])


def _rounding(model: Model) -> float:
    return model.probability_error + (int(model.transitions.lengths.max()) + 4) * EPSILON


def _relative_q(model: Model, gain: Array, bias: Array, bound: float) -> Array:
    """r − gain + the next bias. A choice that changes the gain is infinitely better or worse."""
    own = gain[model.state_of]
    change = _next(model, gain) - own
    slack = 0 if model.is_exact else 2 * bound + _rounding(model) * largest(gain)
    q = model.reward.mean - own + _next(model, bias)
    return np.where(change > slack, np.inf, np.where(change < -slack, -np.inf, q))
