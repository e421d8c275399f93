"""`chain`: the classes and the long-run behaviour of a Markov chain."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import partial
from numbers import Integral

import numpy as np

from mdpdsl.analysis.chain_classes import Classes, first_passage, long_run
from mdpdsl.analysis.chain_proofs import DETAILS, PolicyChain, is_accurate, start_among, too_slow
from mdpdsl.analysis.chain_transient import after_steps, after_time
from mdpdsl.analysis.groups import Groups
from mdpdsl.model.arithmetic import Array, Indices, Mask
from mdpdsl.model.bounded import Bounded
from mdpdsl.model.model import Model
from mdpdsl.model.policy import Policy, PolicyLike
from mdpdsl.model.states import States
from mdpdsl.runtime import limits
from mdpdsl.runtime.errors import MdpError
from mdpdsl.runtime.options import Option
from mdpdsl.runtime.showing import Showable
from mdpdsl.solvers.api import resolve_policy
from mdpdsl.solvers.checks import require_solvable
from mdpdsl.solvers.numerics import tuning
from mdpdsl.solvers.numerics.goal import NEGLIGIBLE

TIMES = ("absorption_time", "passage_time", "return_time")
FROM_THE_START = ("long_run", "after_steps", "after_time")


@dataclass(frozen=True, eq=False, repr=False)
class Chain(Showable):
    """The long-run behaviour of a Markov chain. A terminal state stays put.

    A state in which the policy is undefined is left out: its numbers are NaN. Where the model
    or the policy changes from step to step, there is no long run: only the distributions after
    the steps are given, and the rest is None.

    Attributes
    ----------
    classes : Classes
        Each state's class, and whether each class is closed, and its period.
    stationary, long_run, after_steps, after_time : ndarray
        Distributions over the states: within each closed class, over all time from the start, and
        after the `steps` or the `time` that was asked for.
    absorption, absorption_time : ndarray
        From each state, the chance of each closed class, and the mean time to enter one.
    absorption_variance, absorption_sd : ndarray
        The variance of that time, and its standard deviation. An exact chain has only the first.
    visits, time_spent : ndarray
        The mean number of steps in each state, from the start; and with rates or durations, the
        time that they take. In a closed class they are infinite, or 0 if it cannot be reached.
    passage_time, passage_probability : ndarray
        From each state, the mean time until one of the `targets` is entered, and the chance that
        it ever is. The time is infinite unless that chance is 1. `return_time` is the same mean
        where at least one step is taken.
    each_step : ndarray
        Row n is the distribution after n steps, over the states or else over the `groups`.
    groups : sequence of str
        With `by`, the values of those variables.
    totals : dict
        With `by`, each distribution from the start over the groups, as values and bounds.
    bounds : dict
        The error bounds of each of those arrays, by its name.

    Examples
    --------
    >>> import mdpdsl
    >>> model = mdpdsl.parse("average\\na --go--> a prob 2/3 | b prob 1/3\\nb --go--> a")
    >>> mdpdsl.chain(model).classes.period.tolist()
    [1]
    """

    view = "chain"

    model: Model
    policy_name: str | None
    classes: Classes | None
    steps: int | None
    bounds: Mapping[str, Array]
    """For each array below, by its name, a proven bound on the error of each entry."""
    stationary: Array | None = None
    """Each state's share in the stationary distribution of its class; 0 if that is not closed."""
    absorption_time: Array | None = None
    """The mean time until a closed class is entered; NaN where that overflows."""
    long_run: Array | None = None
    """The share of time spent in each state, from the start."""
    absorption: Array | None = None
    """Entry [s, k] is the chance of ending in closed class k from s. None past 200 classes."""
    absorption_variance: Array | None = None
    absorption_sd: Array | None = None
    visits: Array | None = None
    time_spent: Array | None = None
    after_steps: Array | None = None
    time: Fraction | None = None
    after_time: Array | None = None
    targets: Indices | None = None
    passage_time: Array | None = None
    passage_probability: Array | None = None
    return_time: Array | None = None
    each_step: Array | None = None
    groups: States | None = None
    totals: Mapping[str, Bounded] = field(default_factory=dict)
    starts: Indices | None = None
    """The states that were given in place of the model's start."""

    @property
    def start(self) -> Array:
        """The probability of starting in each state."""
        return start_among(self.model, self.starts)

    @property
    def is_left_out(self) -> Mask:
        """Marks the states in which the policy is undefined."""
        count = len(self.model.states)
        return np.zeros(count, bool) if self.classes is None else self.classes.of_state < 0

    @property
    def error_bound(self) -> float:
        """For all probabilities; for the times that are known, as a share of the longest."""
        if self.model.is_exact:
            return 0.0
        bounds = [each.bounds for each in self.totals.values()]
        for name, errors in self.bounds.items():
            if name in DETAILS:
                continue
            if name in TIMES:
                is_known = np.isfinite(times := getattr(self, name))
                errors = errors[is_known] / (times[is_known].max(initial=0) or 1)
            bounds.append(errors)
        return max(float(each.max(initial=0)) for each in bounds)


def chain(
    model: Model,
    policy: PolicyLike = None,
    *,
    start: str | Sequence[str] | None = None,
    steps: int | None = None,
    time: float | Fraction | str | None = None,
    each: bool = False,
    by: str | Sequence[str] | None = None,
    to: str | Sequence[str] | None = None,
    exact: bool = False,
) -> Chain:
    """Analyse a Markov chain, or a model under a policy. Terminal states stay put.

    Parameters
    ----------
    model : Model
    policy : optional
        Anything that `evaluate` takes. A model with no choices to make needs none.
    start : str or sequence of str, optional
        Begin in this state, in place of the model's start. Among several, or among those that
        meet a condition, each is equally likely.
    steps : int, optional
        Also give the distribution after so many steps from the start.
    time : number, optional
        Also give it at this time, where every step has rates.
    each : bool
        Give it after every one of the steps.
    by : str or sequence of str, optional
        Add up the distributions over the states that agree in these variables.
    to : str or sequence of str, optional
        Also give the first-passage times to a state, or to the first of several. A condition,
        such as "stock < 3", stands for the states that meet it.
    exact : bool
        Work in fractions, with no error at all.

    Returns
    -------
    Chain
        Every number has a proven bound of its own, in the result's `bounds`.

    Examples
    --------
    >>> import mdpdsl
    >>> model = mdpdsl.parse("average\\na --go--> a prob 2/3 | b prob 1/3\\nb --go--> a")
    >>> print(*mdpdsl.chain(model, exact=True).stationary)
    3/4 1/4
    """
    require_solvable(model)
    if not (steps is None or (isinstance(steps, Integral) and steps >= 0)):
        raise MdpError(f"the number of steps must be a whole number, 0 or more, not {steps}")
    model = model.exact() if exact or model.is_exact else model
    chosen = resolve_policy(model, policy)
    if chosen.schedule:
        steps = _steps_of_a_cohort(model, steps, to)
    elif each and steps is None:
        hint = f"give one with {Option.STEPS}"
        raise MdpError(f"{Option.EACH} needs a number of steps", hint=hint)
    elif model.steps_known is not None:
        # The horizon cut the search for states short, and a chain has no horizon.
        model = model.rebuilt(discount=None, horizon=None, average=True)
        chosen = resolve_policy(model, policy)
    analyse = partial(_analysed, policy, start, steps, _time(time), each, by, to)
    if not model.cut_mass or model.settings.whole_tails:
        return analyse(chosen)
    with suppress(MdpError):
        result = analyse(chosen)
        numbers = {key: Bounded(getattr(result, key), b) for key, b in result.bounds.items()}
        if is_accurate(numbers, tuning.SIX_DIGITS, NEGLIGIBLE):
            return result
    # The cut leaves a class or a rare event in doubt.
    longer = model.rebuilt(whole_tails=True)
    is_whole = chosen.undefined is None and not chosen.schedule
    return analyse(replace(chosen, model=longer) if is_whole else resolve_policy(longer, chosen))


def _time(given: float | Fraction | str | None) -> Fraction | None:
    if given is None:
        return None
    with suppress(ValueError, ZeroDivisionError):
        if 0 <= (time := Fraction(str(given))) <= limits.LARGEST_TIME:
            return time
    raise MdpError(f"the time must be a number from 0 to {limits.LARGEST_TIME:.0e}, not {given}")


def _steps_of_a_cohort(model: Model, steps: int | None, to: object) -> int:
    horizon = model.criterion.horizon
    if to is not None:
        message = "this chain changes from step to step, and stops: it has no first-passage times"
        raise MdpError(message, hint=f"{Option.EACH} shows where it is after each step")
    if steps is not None and steps > horizon:
        raise MdpError(f"this chain changes from step to step, and has only {horizon:,} steps")
    return horizon if steps is None else steps


def _analysed(
    policy: PolicyLike, start: str | Sequence[str] | None, steps: int | None,
    time: Fraction | None, each: bool, by: str | Sequence[str] | None,
    to: str | Sequence[str] | None, chosen: Policy,
) -> Chain:  # fmt: skip
    model, name = chosen.model, policy if isinstance(policy, str) else None
    groups = None if by is None else Groups.by(model.states, by)
    targets = None if to is None else _marked(chosen, to, f"{Option.TO}")
    starts = None if start is None else _starts(chosen, start, steps or 0)
    # The optimum of a model with constraints can be found only in doubles.
    chain = PolicyChain(chosen, chosen if name == "optimal" else policy, starts)
    transient = {} if time is None else {"after_time": after_time(chain, time)}
    if steps is not None:
        transient |= after_steps(chain, steps, each, groups)
    classes, numbers = (None, {}) if chosen.schedule else long_run(chain)
    if targets is not None:
        numbers |= first_passage(chain, targets)
    numbers |= transient
    distributions = [key for key in FROM_THE_START if key in numbers]
    totals = {key: groups.total(numbers[key], chain.states) for key in distributions if groups}
    for key, found in numbers.items():
        if not (key == "each_step" and groups):
            numbers[key] = _with_gaps(chain, found, axis=1 if key == "each_step" else 0)
    result = Chain(
        model,
        name,
        classes,
        steps,
        {key: found.bounds for key, found in numbers.items()},
        targets=None if targets is None else np.flatnonzero(targets),
        starts=starts,
        time=time,
        groups=groups.states if groups else None,
        totals=totals,
        **{key: found.values for key, found in numbers.items()},
    )
    if not result.error_bound <= tuning.TWO_DIGITS:
        raise too_slow(model)
    return result


def _with_gaps(chain: PolicyChain, numbers: Bounded, axis: int) -> Bounded:
    """With NaN for each state that the chain leaves out."""
    if len(chain.states) == len(chain.model.states):
        return numbers
    left_out = np.delete(np.arange(len(chain.model.states)), chain.states)
    gaps = np.searchsorted(chain.states, left_out)
    values = np.insert(numbers.values, gaps, np.nan, axis)
    return Bounded(values, np.insert(numbers.bounds, gaps, 0, axis))


def _starts(policy: Policy, given: str | Sequence[str], steps: int) -> Indices:
    model, starts = policy.model, np.flatnonzero(_marked(policy, given, f"{Option.START}"))
    if policy.undefined is not None:
        for state in starts[policy.undefined[starts]].tolist():
            raise MdpError(f"the policy does not cover all that can follow {model.states[state]}")
    if (unknown := model.unknown(steps)) is not None:
        for state in starts[unknown[starts]].tolist():
            message = f"the model does not look {steps} steps past {model.states[state]}"
            raise MdpError(message, hint="make it the model's start")
    return starts


def _marked(policy: Policy, given: str | Sequence[str], option: str) -> Mask:
    from mdpdsl.compiler.additions import states_where

    model = policy.model
    marked = np.zeros(len(model.states), bool)
    for text in given if isinstance(given, list | tuple) else [given]:
        if re.search(r"[<>≤≥≠]|[=!]=|\b(and|or|not|in)\s", str(text)) and (
            model.states.variables or model.states.find(text) is None
        ):
            marked |= states_where(model, str(text))
        else:
            marked[model.states.index(text)] = True
    if not (marked if policy.undefined is None else marked & ~policy.undefined).any():
        hint = f"they are left out, since {model.why_no_value}" if marked.any() else ""
        raise MdpError(f"no state of the chain is among those of {option}", hint=hint)
    return marked
