"""Whether an answer in doubles is good enough, and if not, the same work in fractions."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from mdpdsl.model.arithmetic import EPSILON, TINY, Arithmetic, is_finite, magnitude, to_float
from mdpdsl.model.bounded import Bounded
from mdpdsl.model.cut import capping_hint
from mdpdsl.model.model import Model
from mdpdsl.model.policy import Policy
from mdpdsl.model.process import Payoff
from mdpdsl.runtime import progress
from mdpdsl.runtime.errors import MdpError
from mdpdsl.runtime.options import Option
from mdpdsl.solvers.numerics import tuning
from mdpdsl.solvers.numerics.budget import TooLargeForFractions, budget
from mdpdsl.solvers.numerics.goal import RestsOnCut, Uncertain, UncertainSigns, worst_error
from mdpdsl.solvers.numerics.problem import max_norm
from mdpdsl.solvers.results import ActionValues, Solution

Result = TypeVar("Result")


def in_fractions(model: Model, work: Callable[[Model], Result], is_needed: bool) -> Result | None:
    """The one rule for work in fractions that nobody asked for. None if it would take too long.

    It is needed where doubles prove fewer than six digits. Where it would only show more, it gets
    less time, and must be truly exact.
    """
    with suppress(TooLargeForFractions, Uncertain):
        if is_needed and model.size <= tuning.MAX_TRANSITIONS:
            with budget(tuning.PATIENCE):
                return work(_precise(model))
        if not is_needed and (exact := model.exact_if_small(tuning.CHEAP_TRANSITIONS)).is_exact:
            with budget(tuning.WHEN_OPTIONAL):
                return work(exact)
    return None


def proven(model: Model, work: Callable[[Model], Solution], tolerance: float | None) -> Solution:
    """The result of `work`: to the tolerance if one is given, or else with the digits proven.

    If doubles fall short, it tries longer tails where some were cut, and otherwise fractions.
    """
    checked = partial(_checked, work, tolerance)

    def retried(doubt: Uncertain) -> Solution:
        if longer := with_whole_tails(model):
            return proven(longer, work, tolerance)
        if exact := in_fractions(model, checked, is_needed=True):
            return rounded(exact, model)
        raise unproven(model, doubt, tolerance)

    if model.is_exact:
        return checked(model)
    try:
        result = checked(model)
    except Uncertain as doubt:
        return retried(doubt)
    error = relative_error(result)
    if error > (tolerance or tuning.TWO_DIGITS):
        return retried(Uncertain(error))
    # From here on the result will do, if a second try fails.
    with suppress(MdpError):
        if error > (tolerance or tuning.SIX_DIGITS) or _is_blurred_by_cut(result):
            return retried(Uncertain(error))
        is_cheap = not tolerance and model.size <= tuning.CHEAP_TRANSITIONS
        if is_cheap and _is_imprecise(result, error):
            exact = in_fractions(model, checked, is_needed=False)
            return rounded(exact, model) if exact else result
    return result


def _checked(work: Callable[[Model], Solution], tolerance: float | None, model: Model) -> Solution:
    """Raises `Uncertain` if a measure, or what a cut tail leaves out, misses the tolerance."""
    try:
        result = work(model)
    except UncertainSigns:
        result = work(_with_known_signs(model))
    unsummed = model.cut.share if model.cut else 0
    if tolerance and (error := max(_measure_error(result), unsummed)) > tolerance:
        raise Uncertain(error)
    return result


def _with_known_signs(model: Model) -> Model:
    """Each payoff is added up in fractions, and only then rounded."""
    exact = _precise(model)
    measures = {name: _rounded_payoff(each) for name, each in exact.measures.items()}
    process = replace(model.process, reward=_rounded_payoff(exact.reward), measures=measures)
    return Model(process, model.source, model.timeline, model.time)


def _measure_error(result: Solution) -> float:
    """The worst bound of a measure, as a share of its total, or of its amounts if those cancel."""
    sizes = []
    for name, total in result.measures.items():
        amounts = result.model.measures[name].mean
        can_cancel = amounts.min() < 0 < amounts.max()
        sizes.append(max(magnitude(total), abs(amounts).max() * can_cancel))
    bounds = np.array(list(result.measure_bounds.values()))
    return worst_error(bounds, np.array(sizes, float)) if bounds.any() else 0


def with_whole_tails(model: Model) -> Model | None:
    """The model with longer tails, if it cut them to save time. That is for where a proof fails."""
    if model.settings.whole_tails or not any(step.cut for step in model.distinct_steps()):
        return None
    progress.report("the answer turns on rare draws: listing longer tails")
    return model.rebuilt(whole_tails=True)


def _is_blurred_by_cut(result: Solution) -> bool:
    """Whether a value or a measure lacks digits, and is small enough for a cut to be the cause."""
    if not (cut := result.model.cut):
        return False
    if any(each.is_blurred(tuning.SIX_DIGITS) for each in result.bounded.measures.values()):
        return True
    sizes = abs(np.append(result.values, float(result.start_value)))
    moved = cut.mass * sizes.max(where=np.isfinite(sizes), initial=0) + cut.amount
    is_small = sizes <= moved * tuning.STEPS_TO_STOP / tuning.AIM
    errors = np.append(result.bounds, result.start_bound)
    return bool(np.any(is_small & (errors > tuning.SIX_DIGITS * sizes)))


def relative_error(result: Solution) -> float:
    """The worst bound of a value, as a share of its state's scale."""
    if result.error_bound <= tuning.AIM * (least := result.scale.min()):
        return result.error_bound / least if least else 0
    # Probabilities below TINY are not kept, so nothing this far below the rest can be known.
    negligible = 1e20 * TINY * max(1, max_norm(result.scale[is_finite(result.scale)]))
    return worst_error(result.bounds, result.scale, negligible)


def _is_imprecise(result: Solution, error: float) -> bool:
    """Whether fractions would show more: digits that cancel, or a gap between tied actions."""
    values, bias, _, measures, _ = result.bounded
    start = result.from_the_start if result.model.start_is_given else None
    numbers = [values, bias, start, *measures.values()]
    if error > tuning.AIM or any(each and each.is_blurred(tuning.SIX_DIGITS) for each in numbers):
        return True
    if result.evaluated is not None:
        return False
    # Ties are taken for real, unless the model's own numbers span more digits than doubles hold.
    model = result.model
    amounts = abs(np.concatenate([model.reward.mean, model.terminal_values, model.final_values]))
    finest = amounts.min(where=amounts > 0, initial=np.inf) * model.transitions.least_probability
    if finest > 10 * result.error_bound and finest > 1e-12 * amounts.max():
        return False
    return result.has_ties


def _precise(model: Model) -> Model:
    """The model in fractions, which nobody asked for: so their limits are not the complaint."""
    if model.cut_mass:
        raise Uncertain
    progress.report("double precision is not enough: working in fractions")
    try:
        return model.rebuilt(arithmetic=Arithmetic.PRECISE)
    except MdpError:
        raise Uncertain from None


def unproven(model: Model, doubt: Uncertain, tolerance: float | None = None) -> MdpError:
    if model.cut and (isinstance(doubt, RestsOnCut) or doubt.error >= 1):
        name = model.cut.distribution
        message = f"the answer turns on the far tail of {name}, which is too long to list here"
        return model.error(message, model.cut.span, capping_hint(name))
    if doubt.error < 1:
        reached = f"the best error bound reached is {doubt.error:.1e} of a value's own scale"
        if tolerance:
            hint = (
                f"allow more with {Option.TOLERANCE}, "
                "or leave it out to get the digits that are proven"
            )
            return model.error(f"the tolerance was not met: {reached}", hint=hint)
        hint = f"to accept that, give a larger {Option.TOLERANCE}"
        return model.error(f"fewer than two digits could be proven: {reached}", hint=hint)
    reason = f": {doubt.reason}" if doubt.reason else ""
    hint = "a smaller model can be solved in fractions"
    if model.criterion.kind in ("total", "discounted") and model.criterion.discount > 0.9999:
        hint = f"use a discount further below 1; or {hint}"
    return model.error(f"no error bound could be proven in double precision{reason}", hint=hint)


def _rounded_payoff(payoff: Payoff) -> Payoff:
    mean = np.fromiter(map(to_float, payoff.mean), float)
    return Payoff(mean, np.where(abs(mean) == TINY, TINY * (1 - EPSILON), 0.0))


def _rounded_policy(policy: Policy, model: Model) -> Policy:
    steps, model = policy.schedule, model.at_step(policy.model.time)
    schedule = (lambda: [_rounded_policy(each, model) for each in steps()]) if steps else None
    probabilities = policy.probabilities.astype(float)
    return replace(policy, model=model, probabilities=probabilities, schedule=schedule)


def rounded(exact: Solution, model: Model) -> Solution:
    numbers, steps = exact.bounded.in_doubles(), exact.backwards
    if numbers.values.bounds.max() == np.inf:
        hint = f"use {Option.EXACT}"
        raise MdpError("a value is beyond the range of double precision", hint=hint)
    return replace(
        exact,
        model=model.at_step(exact.model.time),
        method=f"{exact.method}+exact",
        bounded=numbers,
        scale=abs(numbers.values.values),
        policy=_rounded_policy(exact.policy, model),
        find_backup=partial(_rounded_backup, exact),
        backwards=(lambda: (rounded(step, model) for step in steps())) if steps else None,
    )


def _rounded_backup(exact: Solution, _: Solution) -> ActionValues:
    q, advantage, is_best = exact.backup
    return ActionValues(Bounded.nearest(q.values), Bounded.nearest(advantage.values), is_best)
