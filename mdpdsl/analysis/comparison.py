"""`compare`: several policies side by side, each against the optimum."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from math import inf

import numpy as np

from mdpdsl.analysis.policy_files import PolicyFile
from mdpdsl.model.arithmetic import EPSILON, Number
from mdpdsl.model.bounded import Amount
from mdpdsl.model.model import Model
from mdpdsl.model.policy import PolicyLike
from mdpdsl.runtime import progress
from mdpdsl.runtime.errors import MdpError
from mdpdsl.runtime.showing import Showable
from mdpdsl.solvers.api import evaluate, solve
from mdpdsl.solvers.checks import require_solvable
from mdpdsl.solvers.results import Solution


@dataclass(frozen=True, eq=False, repr=False)
class PolicyComparison(Showable):
    """The values of several policies, and what each loses against the optimum.

    Attributes
    ----------
    policies : dict
        By its name, the `Solution` that `evaluate` gives for each policy.
    optimum : Solution or None
        None if the model has no optimum that can be proven. Then `no_optimum` says why.
    gaps, gap_bounds : dict
        How much worse each policy is than the optimum, from the start, and the error of that.

    Examples
    --------
    >>> import mdpdsl
    >>> model = mdpdsl.parse("discount 0.5\\ns --rest--> s reward 1\\ns --work--> s reward 3")
    >>> print(mdpdsl.compare(model, ["uniform"], exact=True).policies["uniform"].start_value)
    4
    """

    view = "comparison"

    model: Model
    policies: Mapping[str, Solution]
    optimum: Solution | None
    gaps: Mapping[str, Number]
    gap_bounds: Mapping[str, float]
    no_optimum: str = ""


def compare(
    model: Model,
    policies: Iterable[PolicyLike] | Mapping[str, PolicyLike],
    *,
    exact: bool = False,
    tolerance: float | None = None,
) -> PolicyComparison:
    """Evaluate several policies, and find how far each is from the optimum.

    Parameters
    ----------
    model : Model
    policies : list or dict
        Each is anything that `evaluate` takes. A dict gives them names.
    exact, tolerance : optional
        As for `evaluate`.

    Returns
    -------
    PolicyComparison

    Examples
    --------
    >>> import mdpdsl
    >>> model = mdpdsl.parse("discount 0.5\\ns --rest--> s reward 1\\ns --work--> s reward 3")
    >>> print(mdpdsl.compare(model, {"lazy": {"s": "rest"}}, exact=True).gaps["lazy"])
    4
    """
    require_solvable(model)
    by_name, model = named(policies), model.exact() if exact else model
    optimum, reason, found = None, "", {}
    try:
        optimum = solve(model, tolerance=tolerance)
    except MdpError as error:
        reason = error.message
    for done, (name, policy) in enumerate(by_name.items()):
        progress.report("evaluating policies", done / len(by_name))
        is_optimal = isinstance(policy, str) and policy == "optimal"
        result = optimum if optimum and is_optimal else evaluate(model, policy, tolerance=tolerance)
        found[name] = replace(result, evaluated=name)
    gaps = {name: _gap(result, optimum) for name, result in found.items() if optimum}
    bounds = {name: gap.bound for name, gap in gaps.items()}
    values = {name: gap.value for name, gap in gaps.items()}
    return PolicyComparison(model, found, optimum, values, bounds, reason)


def named(policies: Iterable[PolicyLike] | Mapping[str, PolicyLike]) -> dict[str, PolicyLike]:
    if isinstance(policies, str) or not isinstance(policies, Iterable) or not policies:
        raise MdpError("compare takes a list of policies, or a dict that names them")
    if isinstance(policies, Mapping):
        return {str(name): policy for name, policy in policies.items()}
    found: dict[str, PolicyLike] = {}
    for number, policy in enumerate(policies, 1):
        name = str(policy) if isinstance(policy, str | PolicyFile) else "given"
        name = f"policy {number}" if name == "given" else name
        if name in found:
            raise MdpError(f"the policy {name} is given twice")
        found[name] = policy
    return found


def _gap(result: Solution, optimum: Solution) -> Amount:
    if _is_surely_optimal(result, optimum):
        return Amount(0 if optimum.model.is_exact else 0.0)
    return gap_between(result.from_the_start, optimum.from_the_start, optimum.model.sign)


def gap_between(own: Amount, best: Amount, sign: int) -> Amount:
    """How much worse one value is than the best."""
    if own.value == best.value and own.value in (inf, -inf):
        return Amount(0.0)
    gap = sign * (best.value - own.value)
    if not isinstance(gap, float) or abs(gap) == inf:
        return Amount(gap)
    return Amount(gap + 0.0, (own.bound + best.bound + EPSILON * abs(gap)) * (1 + 4 * EPSILON))


def _is_surely_optimal(result: Solution, optimum: Solution) -> bool:
    """Whether it is the optimum itself, or takes in each state the one action that can be best."""
    if result.policy is optimum.policy:
        return True
    if optimum.criterion != "discounted" or optimum.model.constraints:
        return False
    return np.array_equal(result.policy.choices, np.flatnonzero(optimum.backup.is_best))
