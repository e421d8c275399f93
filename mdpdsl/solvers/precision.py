"""What to do when double precision cannot prove an answer: work in fractions, then round."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from mdpdsl import progress
from mdpdsl.arithmetic import EPSILON, TINY, Arithmetic, Array, is_finite, to_float
from mdpdsl.errors import MdpError
from mdpdsl.model import Model, Payoff
from mdpdsl.policy import Policy
from mdpdsl.results import Backup, Solution
from mdpdsl.solvers.goal import Uncertain
from mdpdsl.solvers.problem import largest

MOST_TRANSITIONS = 400_000
LARGEST_CORE_UNASKED = 1000


def precise(model: Model, doubt: Uncertain) -> Model:
    """The model in fractions, which nobody asked for: so their limits are not the complaint."""
    progress.report("double precision is not enough: working in fractions")
    try:
        return model.rebuilt(arithmetic=Arithmetic.PRECISE)
    except MdpError:
        raise unproven(model, doubt) from None


def in_fractions(model: Model, doubt: Uncertain, work: Callable[[Model], Solution]) -> Solution:
    from mdpdsl.solvers.fractions_system import TooLargeForFractions, largest_core

    if len(model.transitions.target) + len(model.action_of) > MOST_TRANSITIONS:
        raise unproven(model, doubt)
    token = largest_core.set(LARGEST_CORE_UNASKED)
    try:
        return rounded(work(precise(model, doubt)), model)
    except TooLargeForFractions:
        raise unproven(model, doubt) from None
    finally:
        largest_core.reset(token)


def unproven(model: Model, doubt: Uncertain) -> MdpError:
    if doubt.bound < np.inf:
        message = f"the tolerance was not met: the best error bound reached is {doubt.bound:.1e}"
        return model.error(message, hint="allow more with --tolerance")
    reason = f": {doubt.reason}" if doubt.reason else ""
    hint = "use a discount further below 1, or a smaller model, which can be solved in fractions"
    return model.error(f"no error bound could be proven in double precision{reason}", hint=hint)


def floats(numbers: Array) -> Array:
    try:
        return numbers.astype(float)
    except OverflowError:
        raise MdpError(
            "a value is beyond the range of double precision", hint="use --exact"
        ) from None


def rounded_payoff(payoff: Payoff) -> Payoff:
    mean = np.fromiter(map(to_float, payoff.mean), float)
    return Payoff(mean, np.where(abs(mean) == TINY, TINY * (1 - EPSILON), 0.0))


def rounded_policy(policy: Policy, model: Model) -> Policy:
    steps = policy.schedule
    schedule = (lambda: [rounded_policy(each, model) for each in steps()]) if steps else None
    return Policy(model, policy.choices, floats(policy.shares), schedule)


def rounded(exact: Solution, model: Model) -> Solution:
    def backup() -> Backup:
        q, advantage, is_best = exact.backup
        return Backup(floats(q), floats(advantage), is_best)

    values, steps = floats(exact.values), exact.backwards
    return replace(
        exact,
        model=model,
        method=f"{exact.method}+exact",
        values=values,
        error_bound=max(EPSILON * largest(values[is_finite(values)]), 5e-324 * any(exact.values)),
        policy=rounded_policy(exact.policy, model),
        find_backup=backup,
        bias=None if exact.bias is None else floats(exact.bias),
        occupancy=None if exact.occupancy is None else floats(exact.occupancy),
        measures={name: float(amount) for name, amount in exact.measures.items()},
        backwards=(lambda: map(partial(rounded, model=model), steps())) if steps else None,
    )
