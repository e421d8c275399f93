"""`solve` and `evaluate`."""

from dataclasses import replace
from functools import partial
from numbers import Real

from mdpdsl.model.arithmetic import EPSILON
from mdpdsl.model.model import Model
from mdpdsl.model.policy import Policy, PolicyLike, given_policy
from mdpdsl.model.untimed import untimed
from mdpdsl.runtime.errors import MdpError
from mdpdsl.runtime.options import Option
from mdpdsl.solvers import occupancy, precision
from mdpdsl.solvers.checks import policy_name, require_solvable, steps_of
from mdpdsl.solvers.criteria import horizon, stationary
from mdpdsl.solvers.methods.auto import METHODS
from mdpdsl.solvers.numerics import tuning
from mdpdsl.solvers.numerics.goal import RestsOnCut, Uncertain
from mdpdsl.solvers.results import Solution


def solve(
    model: Model,
    method: str = "auto",
    *,
    exact: bool = False,
    tolerance: float | None = None,
    temperature: float | None = None,
    solver: str | None = None,
) -> Solution:
    """The optimal values, every optimal action, and a policy that attains the values.

    Parameters
    ----------
    model : Model
    method : "auto", "vi", "pi" or "lp"
        Value iteration, policy iteration or the linear program. "auto" chooses by the size of the
        problem and how fast it converges. Under a horizon, all but "lp" are backward induction.
    exact : bool
        Work in fractions, with no error at all.
    tolerance : float, optional
        The largest error allowed, as a share of each state's scale: its value with every reward
        made positive. By default the aim is 1e-9, and a result that falls short of it has the
        digits that are proven.
    temperature : float, optional
        With a temperature τ, the values are the soft ones, τ log Σ exp(Q / τ).
    solver : str, optional
        Any solver of linear programs that cvxpy has installed. It implies "lp".

    Returns
    -------
    Solution
        Each of its `bounds` is proven. If a given tolerance cannot be, this raises `MdpError`.

    Examples
    --------
    >>> import mdpdsl
    >>> model = mdpdsl.parse("discount 0.5\\ns --rest--> s reward 1\\ns --work--> s reward 3")
    >>> solution = mdpdsl.solve(model)
    >>> solution.value("s"), solution.actions("s")
    (6.0, ['work'])
    """
    _check(model, tolerance)
    if not isinstance(method, str) or method not in METHODS:
        raise MdpError(f"there is no method {method}", hint=f"the methods are {', '.join(METHODS)}")
    if solver is not None and method in ("vi", "pi"):
        raise MdpError(
            f"{Option.SOLVER} does not go with {Option.METHOD:{method}}",
            hint=f"use {Option.METHOD:lp}",
        )
    method = method if solver is None else "lp"
    if model.constraints and (method in ("vi", "pi") or temperature is not None):
        option = f"{Option.TEMPERATURE}" if temperature is not None else f"{Option.METHOD:{method}}"
        hint = "leave it out: constraints are solved by linear programming"
        raise model.error(f"{option} cannot honour a constraint", model.constraints[0].span, hint)
    if temperature is not None and not model.timing:
        return _soft(model, method, tolerance, exact or model.is_exact, temperature)
    model = model.exact() if exact else model
    if model.timing:
        from mdpdsl.solvers.timed import in_time

        if temperature is not None:
            raise model.error("a temperature is for each step, so it needs steps of equal length")
        return in_time(solve(untimed(model), method, tolerance=tolerance, solver=solver))
    if method != "lp":
        return _proven_optimum(model, method, tolerance)
    from mdpdsl.solvers.methods import lp_solver

    with lp_solver.using(solver) as runs:
        result = _proven_optimum(model, method, tolerance)
    return replace(result, program=runs[-1] if runs else None)


def evaluate(
    model: Model, policy: PolicyLike = None, *, exact: bool = False, tolerance: float | None = None
) -> Solution:
    """The values of a policy, with the same guarantee as `solve` gives.

    Parameters
    ----------
    model : Model
    policy : str, Policy, Solution, dict or callable, optional
        A name ("uniform" and "optimal" are built in), a result or its policy, a dict from state to
        action or to a dict of probabilities, or a function of the state that gives either.
        A model with no choices to make needs none.
    exact : bool
        Work in fractions, with no error at all.
    tolerance : float, optional
        As for `solve`.

    Returns
    -------
    Solution
        Its Q-values are those of one action, with the policy followed after it.

    Examples
    --------
    >>> import mdpdsl
    >>> model = mdpdsl.parse("discount 0.5\\ns --rest--> s reward 1\\ns --work--> s reward 3")
    >>> mdpdsl.evaluate(model, {"s": "rest"}).value("s")
    2.0
    >>> mdpdsl.evaluate(model, "uniform", exact=True).value("s")
    Fraction(4, 1)
    """
    _check(model, tolerance)
    if isinstance(policy, str) and policy == "optimal" and not exact:
        best = solve(model, tolerance=tolerance)
        return replace(evaluate(model, best, tolerance=tolerance), evaluated=policy)
    model = model.exact() if exact else model
    if model.timing:
        from mdpdsl.model.holding import InTime
        from mdpdsl.solvers.timed import in_time

        chosen = resolve_policy(model, policy)
        result = evaluate(untimed(model), InTime(policy, chosen), tolerance=tolerance)
        return replace(in_time(result, chosen), evaluated=policy_name(policy) or "")
    work = partial(_evaluated, policy=policy, tolerance=tolerance or tuning.AIM)
    return precision.proven(model, work, tolerance)


def resolve_policy(model: Model, policy: PolicyLike) -> Policy:
    if isinstance(policy, str) and policy == "optimal":
        return solve(model).policy
    return given_policy(model, policy)


def _check(model: Model, tolerance: float | None) -> None:
    require_solvable(model)
    if not (tolerance is None or (isinstance(tolerance, Real) and EPSILON <= tolerance < 1)):
        hint = f"for no error at all, use {Option.EXACT}"
        raise MdpError(f"the tolerance must lie between 2.3e-16 and 1, not {tolerance}", hint=hint)


def _proven_optimum(model: Model, method: str, tolerance: float | None) -> Solution:
    if model.constraints:
        return _constrained(model, method, tolerance)
    work = partial(_optimal, method=method, tolerance=tolerance or tuning.AIM)
    return precision.proven(model, work, tolerance)


def _optimal(
    model: Model, method: str, tolerance: float, temperature: float | None = None
) -> Solution:
    if not model.criterion.has_horizon:
        result = stationary.solution(model, method, tolerance, temperature)
    elif method == "lp":
        result = horizon.by_linear_program(model, tolerance)
    else:
        result = horizon.Induction(model, tolerance, temperature=temperature).solution()
    if method != "lp":
        return result
    return occupancy.attached(result, occupancy.of_policy(result.policy))


def _evaluated(model: Model, policy: PolicyLike, tolerance: float) -> Solution:
    name, steps = policy_name(policy) or "", steps_of(resolve_policy(model, policy))
    for step in steps:
        if (gaps := step.undefined) is not None and not step.model.far_draws_keep(gaps, ~gaps):
            raise RestsOnCut
    if model.criterion.has_horizon:
        return horizon.Induction(model, tolerance, steps, name).solution()
    result = stationary.solution(model, "auto", tolerance, evaluated=steps[0])
    method = "sweeps" if result.method == "mpi" else "linear solve"
    return replace(result, evaluated=name, method=method)


def _constrained(model: Model, method: str, tolerance: float | None) -> Solution:
    from mdpdsl.solvers.criteria.constrained import constraints, shadow_prices
    from mdpdsl.solvers.criteria.constrained.column_generation import Solvers

    # Weights and prices come from differences of totals, so those need more digits.
    aim = min((tolerance or tuning.AIM) / 64, 1e-11)
    solvers = Solvers(
        partial(_optimal, method="auto", tolerance=aim), partial(_evaluated, tolerance=aim)
    )
    given = []
    if method == "lp":
        from mdpdsl.solvers.methods.lp_solver import SolverFailed
        from mdpdsl.solvers.program import basic_policies

        try:
            given = basic_policies(model)
        except SolverFailed:
            # If the model is at fault, this says how, and proves it.
            _constrained(model, "auto", None)
            raise
    work = partial(constraints.solve_constrained, solvers=solvers, given=given)
    return shadow_prices.with_rounded_ranges(precision.proven(model, work, tolerance))


def _soft(
    model: Model, method: str, tolerance: float | None, exact: bool, temperature: float
) -> Solution:
    if not (isinstance(temperature, Real) and 0 < temperature < 1e100):
        raise MdpError(f"the temperature must be a positive number, not {temperature}")
    if exact or method == "lp":
        raise MdpError("soft values need exp and log, so they are neither exact nor linear")
    if model.criterion.kind not in ("horizon", "discounted"):
        raise model.error("a temperature needs a discount below 1, or a horizon")
    try:
        result = _optimal(model, method, tolerance or tuning.AIM, float(temperature))
        if (error := precision.relative_error(result)) > (tolerance or tuning.TWO_DIGITS):
            raise Uncertain(error)
    except Uncertain as doubt:
        if longer := precision.with_whole_tails(model):
            return _soft(longer, method, tolerance, exact, temperature)
        raise precision.unproven(model, doubt, tolerance) from None
    return result
