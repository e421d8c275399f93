"""`approximate`: the weights that a linear method ends at, beside the true values."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from mdpdsl.model.arithmetic import EPSILON, Array, Number, element
from mdpdsl.model.bounded import Amount, Bounded
from mdpdsl.model.features import FeatureMatrix, features_of
from mdpdsl.model.model import Model
from mdpdsl.model.policy import Policy, PolicyLike
from mdpdsl.model.unrolled import present_states, unrolled
from mdpdsl.model.untimed import clock_of, untimed
from mdpdsl.runtime.errors import MdpError
from mdpdsl.runtime.options import Option
from mdpdsl.runtime.showing import Showable
from mdpdsl.solvers import precision, reporting
from mdpdsl.solvers.api import evaluate, resolve_policy, solve
from mdpdsl.solvers.approximate import fixed_point
from mdpdsl.solvers.checks import policy_name, require_no_constraints, require_solvable
from mdpdsl.solvers.criteria.horizon import weights_of
from mdpdsl.solvers.criteria.program_data import program_data
from mdpdsl.solvers.numerics import tuning
from mdpdsl.solvers.numerics.bellman import q_values
from mdpdsl.solvers.numerics.goal import Uncertain
from mdpdsl.solvers.numerics.problem import across_state
from mdpdsl.solvers.results import Solution

METHODS = ("td", "projection", "lp")
TIE = 1e-12
MOST_WEIGHTS = 3000
"""The equations for the weights are solved as a dense matrix."""


@dataclass(frozen=True, eq=False, repr=False)
class Approximation(Showable):
    """Values that are linear in the features. Under `average`, they stand for the bias.

    Attributes
    ----------
    method : str
        "td", "projection" or "lp".
    weights, weight_bounds : ndarray
        The bounds are NaN for a large linear program, whose weights are a solver's own.
    values, true_values : ndarray
        Φw and the exact value, in each state. A terminal state keeps its own.
    state_weights : ndarray
        How much each state counts. They sum to 1.
    mean_squared_error, largest_error : float or Fraction
        Beside the true values: weighted, which is the book's VE, and over the states that count.
    stable : bool or None
        Whether expected TD updates converge for small enough steps. None if that is too close to
        tell or depends on two step sizes, or there is no policy.
    free : int
        In how many directions the weights could move and change nothing. They have the least norm.
    greedy : Solution or None
        For the linear program, the exact values of its greedy policy. `policy_loss` is its loss.

    Examples
    --------
    >>> import mdpdsl
    >>> model = mdpdsl.example("two_state", discount=0.5)
    >>> print(mdpdsl.approximate(model, "uniform", features=[[1], [2]], exact=True).weights[0])
    10/3
    """

    view = "approximation"

    model: Model
    """Under a horizon, it is unrolled."""
    method: str
    fitted: Bounded
    estimates: Bounded
    truth: Solution
    state_weights: Array
    stable: bool | None = None
    free: int = 0
    greedy: Solution | None = None
    gain_bound: Number | None = None
    """Under `average`, the linear program's bound on the gain."""
    policy_name: str | None = None
    behaviour_name: str | None = None

    @property
    def weights(self) -> Array:
        return self.fitted.values

    @property
    def weight_bounds(self) -> Array:
        return self.fitted.bounds

    @property
    def values(self) -> Array:
        return self.estimates.values

    @property
    def exact(self) -> Bounded:
        return self.truth.bounded.bias_or_values

    @property
    def true_values(self) -> Array:
        return self.exact.values

    @property
    def errors(self) -> Bounded:
        errors = self.estimates.minus(self.exact)
        return errors.replaced(self.model.is_terminal, 0 * self.state_weights)

    @property
    def squared_error(self) -> Amount:
        counts = self.state_weights != 0
        errors, shares = self.errors.at(counts), self.state_weights[counts]
        return errors.times(errors).widened(1e-9).mean(shares)

    @property
    def mean_squared_error(self) -> Number:
        return self.squared_error.value

    @property
    def worst_error(self) -> Amount:
        errors = self.errors.at(self.state_weights != 0)
        return Amount(abs(errors.values).max(), errors.bounds.max())

    @property
    def largest_error(self) -> Number:
        return self.worst_error.value

    @property
    def loss(self) -> Amount | None:
        if not self.greedy:
            return None
        own, best = self.greedy.from_the_start, self.truth.from_the_start
        return Amount(self.model.sign * (best.value - own.value) + 0, own.bound + best.bound)

    @property
    def policy(self) -> Policy | None:
        return self.greedy.policy if self.greedy else None

    @property
    def policy_loss(self) -> Number | None:
        return self.loss.value if self.loss else None

    def value(self, state: object = None, /, **variables: object) -> Number:
        return element(self.values, self.model.states.index(state, **variables))


def approximate(
    model: Model,
    policy: PolicyLike = None,
    *,
    method: str | None = None,
    behaviour: PolicyLike = None,
    features: Any = True,
    exact: bool = False,
) -> Approximation:
    """Find the weights that a linear method ends at, without sampling.

    Parameters
    ----------
    model : Model
    policy : str, Policy, dict or function, optional
        Fit this policy's values. Without one, solve the approximate linear program.
    method : {"td", "projection", "lp"}, optional
        With a policy, TD's fixed point (the default), or the least-squares fit.
    behaviour : str, Policy, dict or function, optional
        Weight the states as this policy visits them.
    features : matrix or function, optional
        In place of the model's own: a row for each state, or a function from a state to its row.
    exact : bool
        Work in fractions.

    Returns
    -------
    Approximation

    Examples
    --------
    >>> import mdpdsl
    >>> mdpdsl.approximate(mdpdsl.example("baird"), "target", behaviour="mixed").stable
    False
    """
    require_solvable(model)
    method = method or ("lp" if policy is None and behaviour is None else "td")
    if method not in METHODS:
        raise MdpError(f"there is no method {method}", hint=f"the methods are {', '.join(METHODS)}")
    if method == "lp" and not (policy is None and behaviour is None):
        raise MdpError("the linear program is for the optimum, so it takes no policy or behaviour")
    model.require_finite_values("an approximation")
    model = model.exact() if exact else model
    if method == "lp":
        require_no_constraints(model)
        work = partial(_by_program, given=features)
    else:
        work = partial(predicted, policy=policy, behaviour=behaviour, given=features, method=method)
    if model.is_exact:
        return work(model)
    found = in_doubles_or_fractions(model, work)
    if np.all(found.weight_bounds <= tuning.SIX_DIGITS * abs(found.weights).max(initial=0)):
        return found
    precise = precision.in_fractions(model, work, is_needed=False)
    return _rounded(precise, model) if precise else found


def in_doubles_or_fractions(model: Model, work: Callable[[Model], Approximation]) -> Approximation:
    try:
        return work(model)
    except Uncertain as doubt:
        if precise := precision.in_fractions(model, work, is_needed=True):
            return _rounded(precise, model)
        hint = "use fewer or wider features, centred and of like sizes"
        if doubt.reason == fixed_point.NEEDS_FRACTIONS:
            hint = f"use {Option.EXACT}, a {Option.DISCOUNT} or {Option.METHOD:projection}"
        raise model.error(f"the weights cannot be found, as {doubt.reason}", hint=hint) from None


def _rounded(found: Approximation, model: Model) -> Approximation:
    model = unrolled(model) if model.criterion.has_horizon else model
    return replace(
        found,
        model=model,
        fitted=Bounded.nearest(found.weights),
        estimates=Bounded.nearest(found.values),
        truth=precision.rounded(found.truth, model),
        state_weights=found.state_weights.astype(float),
        greedy=found.greedy and precision.rounded(found.greedy, model),
        gain_bound=None if found.gain_bound is None else float(found.gain_bound),
    )


def _without_horizon(
    model: Model, given: Any, *policies: Policy
) -> tuple[Model, FeatureMatrix, list[Policy]]:
    features = features_of(model, given).for_values()
    if features.width > MOST_WEIGHTS:
        raise model.error(f"there are {features.width:,} features; the limit is {MOST_WEIGHTS:,}")
    if not model.criterion.has_horizon:
        return model, features, list(policies)
    whole, is_kept = unrolled(model), np.ones(features.height, bool)
    if model.steps_known is not None:
        is_kept = np.concatenate(list(present_states(model)))
    counts = np.concatenate([np.diff(step.first_choice) for step in model.steps()])
    weights = map(weights_of, policies)
    found = [Policy.from_weights(whole, x[is_kept[: len(counts)].repeat(counts)]) for x in weights]
    return whole, features.take(np.flatnonzero(is_kept)), found


def _estimates(model: Model, features: FeatureMatrix, weights: Bounded) -> Bounded:
    values, bounds = features.times(weights.values), np.zeros(features.height)
    if not model.is_exact:
        slack = weights.bounds + (features.width + 2) * EPSILON * abs(weights.values)
        bounds = abs(features).times(slack)
    ends = 0 * model.terminal_values if model.criterion.is_average else model.terminal_values
    return Bounded(values, bounds).replaced(model.is_terminal, ends)


def predicted(
    model: Model, policy: PolicyLike, behaviour: PolicyLike, given: Any, method: str, **steps: Any
) -> Approximation:
    """`steps` are the `n` or the `lambda_` of TD."""
    if not np.any(model.start[~model.is_terminal]):
        raise model.error("every episode starts in a terminal state, so there is nothing to fit")
    chosen = [resolve_policy(model, policy)]
    chosen += [] if behaviour is None else [resolve_policy(model, behaviour)]
    model, features, (target, *other) = _without_horizon(model, given, *chosen)
    truth, mu = evaluate(model, target), fixed_point.state_weights((other or [target])[0], features)
    known = truth.bounded.bias_or_values.values[mu.values != 0]
    if not np.all(abs(known) < np.inf):
        hint = f"use a {Option.DISCOUNT} below 1, and let the policy cover all that is visited"
        raise model.error("the policy has no finite value in a state that counts", hint=hint)
    if method == "td":
        found = fixed_point.td(features, truth, mu, not other, **steps)
    else:
        found = fixed_point.projection(features, truth, mu)
    estimates = _estimates(model, features, found.weights)
    if method == "td" and model.criterion.is_average:
        estimates = _level_with(estimates, truth, mu.values)
    return Approximation(
        model,
        method,
        found.weights,
        estimates,
        truth,
        mu.values,
        found.stable,
        found.free,
        policy_name=policy_name(policy),
        behaviour_name=policy_name(behaviour),
    )


def _level_with(estimates: Bounded, truth: Solution, shares: Array) -> Bounded:
    """A bias is fixed only up to a constant, so the mean error is made 0."""
    assert truth.bounded.bias
    counts = shares != 0
    shift, bound = truth.bounded.bias.minus(estimates).at(counts).mean(shares[counts])
    is_live = ~truth.model.is_terminal
    return estimates.plus(Bounded(is_live * (0 * shares + shift), is_live * bound))


def _by_program(model: Model, given: Any) -> Approximation:
    from mdpdsl.solvers.approximate.program import optimal_weights

    model, features, _ = _without_horizon(model, given)
    plain, is_average, truth = untimed(model), model.criterion.is_average, solve(model)
    is_live = ~model.is_terminal
    shares = (0 * model.start + 1) * is_live / np.count_nonzero(is_live).item()
    problem = program_data(plain, 0 * plain.start + 1).problem
    whole = replace(features, height=len(plain.states))
    ends = 0 * plain.start if is_average else plain.sign * plain.terminal_values
    weights, free = optimal_weights(problem, whole, ends, is_average)
    weights, gain = weights[: features.width], weights[features.width :]
    greedy = _greedy(model, plain, whole.times(weights) + ends)
    weights = model.sign * weights / (clock_of(model).rate if is_average and model.timing else 1)
    fitted = Bounded(weights + 0, np.full(len(weights), 0 if model.is_exact else np.nan))
    estimates = _estimates(model, features, Bounded.exactly(fitted.values))
    return Approximation(
        model, "lp", fitted, _level_with(estimates, truth, shares) if is_average else estimates,
        truth, shares, free=free, greedy=evaluate(model, greedy),
        gain_bound=model.sign * element(gain, 0) if is_average else None,
    )  # fmt: skip


def _greedy(model: Model, plain: Model, values: Array) -> Policy:
    """Tied actions share equally, so that a loop without reward is left in the end."""
    problem = reporting.main_problem(plain)
    q = q_values(problem, values)
    slack = 0 if model.is_exact else TIE * (abs(values).max() + abs(q).max())
    is_best = q >= across_state(np.maximum, q, problem.first) - slack
    chosen = reporting.model_weights(problem, is_best) * (0 * model.reward.mean + 1)
    return Policy.from_weights(model, chosen / across_state(np.add, chosen, model.first_choice))
