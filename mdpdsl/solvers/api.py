"""`solve` and `evaluate`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from numbers import Real

from mdpdsl.arithmetic import EPSILON
from mdpdsl.errors import MdpError
from mdpdsl.model import Model
from mdpdsl.policy import Policy, PolicyLike, given_policy
from mdpdsl.results import Solution
from mdpdsl.solvers import horizon, occupancy, precision, stationary
from mdpdsl.solvers.goal import Uncertain, UncertainSigns
from mdpdsl.solvers.methods import METHODS
from mdpdsl.solvers.precision import AIM
from mdpdsl.solvers.reporting import main_problem


def solve(
    model: Model,
    method: str = "auto",
    *,
    exact: bool = False,
    tolerance: float | None = None,
    temperature: float | None = None,
) -> Solution:
    """The optimal values, every optimal action, and a policy that attains the values.

    `method` is "auto", "lp", "vi" or "pi". Each of the result's `bounds` is proven. Given a
    `tolerance`, each is at most that share of its state's scale, or this raises `MdpError`.
    By default the aim is 1e-9, and an answer that falls short of it has the digits that are proven.
    With a `temperature` τ, the values are the soft ones, τ log Σ exp(Q / τ).
    """
    _check(model, tolerance)
    if not isinstance(method, str) or method not in METHODS:
        raise MdpError(f"there is no method {method}", hint=f"the methods are {', '.join(METHODS)}")
    if model.constraints:
        return _constrained(model, method, tolerance or AIM, exact or model.is_exact, temperature)
    if temperature is not None:
        return _soft(model, method, tolerance, exact or model.is_exact, temperature)
    work = partial(_optimal, method=method, tolerance=tolerance or AIM)
    return _precisely(model.exact() if exact else model, work, tolerance)


def evaluate(
    model: Model, policy: PolicyLike = None, *, exact: bool = False, tolerance: float | None = None
) -> Solution:
    """The values of a policy, with the same guarantee as `solve` gives.

    The policy is a name ("uniform" and "optimal" are built in), a result's policy, a dict from
    state to action or to a dict of probabilities, or a function of the state that gives either.
    A model with no choices to make needs none.
    """
    _check(model, tolerance)
    if isinstance(policy, str) and policy == "optimal" and not exact:
        return replace(evaluate(model, solve(model), tolerance=tolerance), evaluated=policy)
    work = partial(_evaluated, policy=policy, tolerance=tolerance or AIM)
    return _precisely(model.exact() if exact else model, work, tolerance)


def resolve_policy(model: Model, policy: PolicyLike) -> Policy:
    if isinstance(policy, str) and policy == "optimal":
        return solve(model).policy
    return given_policy(model, policy)


def require_model(model: Model) -> None:
    if not isinstance(model, Model):
        hint = "make one with mdpdsl.load(path) or mdpdsl.parse(text)"
        raise MdpError(f"a model is needed, not a {type(model).__name__}", hint=hint)


def _check(model: Model, tolerance: float | None) -> None:
    require_model(model)
    model.require_no_hidden_values()
    if not (tolerance is None or (isinstance(tolerance, Real) and EPSILON <= tolerance < 1)):
        hint = "for no error at all, use --exact"
        raise MdpError(f"the tolerance must lie between 2.3e-16 and 1, not {tolerance}", hint=hint)


def _precisely(
    model: Model, work: Callable[[Model], Solution], tolerance: float | None
) -> Solution:
    return precision.proven(model, partial(_with_known_signs, work=work), tolerance)


def _with_known_signs(model: Model, work: Callable[[Model], Solution]) -> Solution:
    try:
        return work(model)
    except UncertainSigns:
        exact = precision.precise(model)
    # Each payoff is added up in fractions, and only then rounded.
    measures = {name: precision.rounded_payoff(each) for name, each in exact.measures.items()}
    return work(replace(model, reward=precision.rounded_payoff(exact.reward), measures=measures))


def _optimal(model: Model, method: str, tolerance: float) -> Solution:
    problem = main_problem(model)
    if model.criterion.kind != "horizon":
        result = _measured(stationary.solution(model, problem, method, tolerance), tolerance)
    elif method == "lp":
        result = horizon.by_linear_program(model, problem, tolerance)
    else:
        result = horizon.induct(model, problem, horizon.optimal(model, problem), tolerance)
    return _with_occupancy(result) if method == "lp" else result


def _evaluated(model: Model, policy: PolicyLike, tolerance: float) -> Solution:
    name = policy if isinstance(policy, str) else "" if policy is None else "given"
    chosen = resolve_policy(model, policy)
    if model.criterion.kind == "horizon":
        rule = horizon.following(chosen)
        return horizon.induct(model, main_problem(model), rule, tolerance, evaluated=name)
    if chosen.schedule:
        raise MdpError("this policy changes from step to step, so it needs a horizon")
    result = stationary.solution(model, main_problem(model, chosen), "auto", tolerance, chosen)
    method = "sweeps" if result.method == "mpi" else "linear solve"
    return _measured(replace(result, evaluated=name, method=method), tolerance)


def _measured(result: Solution, tolerance: float) -> Solution:
    found = {
        name: stationary.measured(result.policy, name, tolerance) for name in result.model.measures
    }
    amounts, bounds = ({name: pair[part] for name, pair in found.items()} for part in (0, 1))
    return replace(result, measures=amounts, measure_bounds=bounds) if found else result


def _with_occupancy(result: Solution) -> Solution:
    return replace(result, occupancy=occupancy.of_policy(result.policy))


def _constrained(
    model: Model, method: str, tolerance: float, exact: bool, temperature: float | None
) -> Solution:
    refused = {f"--method {method}": method in ("vi", "pi"), "--exact": exact}
    for option, is_given in (refused | {"--temperature": temperature is not None}).items():
        if is_given:
            hint = "leave it out: constraints are solved by linear programming"
            raise model.error(
                f"{option} cannot honour a constraint", model.constraints[0].span, hint
            )
    from mdpdsl.solvers.column_generation import Solvers
    from mdpdsl.solvers.constraints import solve_constrained

    solvers = Solvers(lambda priced, within: _optimal(priced, "auto", within), _evaluated)
    try:
        return _with_occupancy(
            _with_known_signs(model, lambda m: solve_constrained(m, solvers, tolerance))
        )
    except Uncertain as doubt:
        raise precision.unproven(model, doubt) from None


def _soft(
    model: Model, method: str, tolerance: float | None, exact: bool, temperature: float
) -> Solution:
    if not (isinstance(temperature, Real) and 0 < temperature < 1e100):
        raise MdpError(f"the temperature must be a positive number, not {temperature}")
    if exact or method == "lp":
        raise MdpError("soft values need exp and log, so they are neither exact nor linear")
    if model.criterion.kind not in ("horizon", "discounted"):
        raise model.error("a temperature needs a discount below 1, or a horizon")
    aim = tolerance or AIM
    try:
        if model.criterion.kind == "horizon":
            problem = main_problem(model)
            rule = horizon.soft(model, problem, float(temperature))
            result = horizon.induct(model, problem, rule, aim, temperature=temperature)
        else:
            result = _measured(
                stationary.soft_solution(model, method, aim, float(temperature)), aim
            )
        if (error := precision.relative_error(result)) > (tolerance or precision.TWO_DIGITS):
            raise Uncertain(error)
    except Uncertain as doubt:
        raise precision.unproven(model, doubt, tolerance) from None
    return result
