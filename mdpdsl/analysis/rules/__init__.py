"""`rules`: a policy as a short block of the language, checked by compiling it.

`terms` has what a rule can speak of, `search` finds the rules, and `writing` makes them text.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from mdpdsl.analysis.rules import search, writing
from mdpdsl.analysis.rules.terms import Step, Vocabulary
from mdpdsl.analysis.rules.writing import OTHERWISE, Line
from mdpdsl.compiler.additions import written_policy
from mdpdsl.model.arithmetic import Indices, Mask
from mdpdsl.model.bounded import Bounded
from mdpdsl.model.model import Model
from mdpdsl.model.policy import Policy
from mdpdsl.model.transitions import reduce_segments
from mdpdsl.runtime import progress
from mdpdsl.runtime.errors import MdpError
from mdpdsl.runtime.options import Option
from mdpdsl.runtime.showing import Showable
from mdpdsl.solvers.api import evaluate, solve
from mdpdsl.solvers.checks import steps_of
from mdpdsl.solvers.criteria.stationary import never_ending
from mdpdsl.solvers.results import Solution

MAX_LINES = 300
MAX_CASES = 10_000_000
"""Pairs of a state and a step."""
TRIES_WITH_TIES = 3


@dataclass(frozen=True, eq=False, repr=False)
class Rules(Showable):
    """A policy as lines of the language. It can be used wherever a policy can.

    Attributes
    ----------
    text : str
        The block, to paste into the model.
    name : str
        The block's name: `rules`, unless the model has a policy of that name.
    lines : sequence of (str, str)
        What stands before and after the colon of each line.
    policy : Policy
        What the text compiles to.
    solution : Solution
        The values that it attains, with this as their policy.

    Examples
    --------
    >>> import mdpdsl
    >>> model = mdpdsl.example("inventory")
    >>> mdpdsl.rules(model).policy["stock=20"]
    {'order(0)': 1.0}
    """

    view = "rules"

    name: str
    lines: Sequence[Line]
    policy: Policy
    solution: Solution
    breaks_ties: bool = False
    """Whether it takes other best actions than `solve` does, to be shorter."""

    @property
    def text(self) -> str:
        return writing.block(self.name, self.lines)


def rules(model: Model | Solution) -> Rules:
    """Write the optimal policy as a short `policy` block.

    The search looks for thresholds, order-up-to levels and sums of variables. The block is
    compiled before it is returned. It is the solution's own policy wherever that has measures or
    occupancies. Otherwise it may take other best actions, if that makes it shorter.

    Parameters
    ----------
    model : Model or Solution
        A model to solve, or the result of `solve` or `evaluate`.

    Returns
    -------
    Rules

    Examples
    --------
    >>> import mdpdsl
    >>> print(mdpdsl.rules(mdpdsl.example("gambler")).text)
    policy rules:
        when capital >= 50: stake(100 - capital)
        otherwise: stake(capital)
    """
    solution = model if isinstance(model, Solution) else solve(model)
    faults: list[str] = []
    steps = _steps(solution, with_ties=_may_break_ties(solution))
    found = _compiled(solution, [s._replace(allowed=s.taken) for s in steps], MAX_LINES, faults)
    found = _shorter_by_ties(solution, steps, len(found.lines) - 1 if found else MAX_LINES) or found
    if found:
        return found
    hint = f"save it with {Option.FORMAT:csv}, and read that file back with {Option.POLICY}"
    own_names = [*solution.model.states.shapes, *solution.model.parameters]
    if solution.backwards and "time" in own_names:
        hint = f"rules cannot read the step while the model has a `time` of its own; {hint}"
    if faults:
        raise MdpError(f"rules were found, but the language {faults[0]}", hint=hint)
    raise MdpError(f"no {MAX_LINES} rules or fewer were found for this policy", hint=hint)


def short_rules(solution: Solution, most: int) -> Rules | None:
    """The solution's own policy in at most so many lines, if they can be found."""
    return _compiled(solution, _steps(solution, with_ties=False), most, [])


def _steps(solution: Solution, with_ties: bool) -> list[Step]:
    """Each step's values and Q-values are let go as soon as its best choices are known."""
    model = solution.model
    if solution.temperature is not None:
        raise MdpError("a softmax policy takes every action, so it has no short rules")
    if len(model.states) * max(1, model.criterion.horizon) > MAX_CASES:
        raise MdpError(f"rules are sought for at most {MAX_CASES:,} pairs of a state and a step")
    progress.report("finding rules")
    steps = []
    for step in solution.last_first():
        policy, taken = step.policy, _taken(step.policy)
        allowed = step.backup.is_best | taken if with_ties else taken
        mixing = (None, None) if policy.is_deterministic else (policy, step.policy_bounds)
        steps.append(Step(step.model, taken, allowed, policy.undefined, *mixing))
    return steps[::-1]


def _may_break_ties(solution: Solution) -> bool:
    """Measures and occupancies are those of one policy, so its rules must be too."""
    return solution.evaluated is None and not solution.measures and solution.occupancy is None


def _shorter_by_ties(solution: Solution, steps: list[Step], most: int) -> Rules | None:
    """Rules that take any best actions, and are checked to attain the values."""
    for _ in range(TRIES_WITH_TIES):
        if not most or all(np.array_equal(step.allowed, step.taken) for step in steps):
            break
        if not (found := _compiled(solution, steps, most, [])):
            break
        pairs = zip(steps_of(found.policy), steps, strict=True)
        strayed = [_taken(new) & ~old.taken & old.allowed for new, old in pairs]
        if not any(map(np.any, strayed)):
            return found
        if not (loses := _losses(solution, found.policy)).any():
            return replace(
                found, solution=_following(solution, steps, found.policy), breaks_ties=True
            )
        # A way through ties may never end. Those that were taken where it lost are ruled out.
        steps = [
            step._replace(allowed=step.allowed & ~(each & loses[step.model.state_of]))
            for each, step in zip(strayed, steps, strict=True)
        ]
    return None


def _following(solution: Solution, steps: list[Step], policy: Policy) -> Solution:
    """The same answer, with another policy that attains it."""
    pairs = zip(steps_of(policy), steps, strict=True)
    policies = [replace(new, undefined=old.undefined) for new, old in pairs]

    def backwards() -> Iterator[Solution]:
        for step, new in zip(solution.last_first(), reversed(policies), strict=True):
            yield replace(step, policy=new)

    if solution.backwards:
        return replace(solution, policy=Policy.scheduled(policies), backwards=backwards)
    endless = None if solution.endless is None else never_ending(policy)
    return replace(solution, policy=policies[0], endless=endless)


def _taken(policy: Policy) -> Mask:
    taken = np.zeros(len(policy.model.action_of), bool)
    taken[policy.choices] = True
    return taken if policy.undefined is None else taken & ~policy.undefined[policy.model.state_of]


def _losses(solution: Solution, policy: Policy) -> Mask:
    """Marks the states in which the policy's value, or its bias, is not the solution's."""
    loses = np.ones(len(solution.values), bool)
    with suppress(MdpError), np.errstate(invalid="ignore"):
        new, old = evaluate(solution.model, policy).bounded, solution.bounded
        loses = _differ(old.values, new.values)
        if old.bias and new.bias:
            loses |= _differ(old.bias, new.bias)
    return loses


def _differ(old: Bounded, new: Bounded) -> Mask:
    is_other = (old.values == old.values) & (old.values != new.values)
    return np.asarray(is_other & ~old.minus(new).may_be_zero, bool)


def _compiled(solution: Solution, steps: list[Step], most: int, faults: list[str]) -> Rules | None:
    """Rules on the variables, or else a line for each state, that compile to allowed choices.

    Where lines are found and are of no use, the reason is added to `faults`.
    """
    model = solution.model
    names = (f"rules_{n}" if n > 1 else "rules" for n in count(1))
    name = next(name for name in names if name not in model.policies)
    words = Vocabulary([step.model for step in steps])
    cases = _cases(steps, words)
    if not len(cases):
        raise MdpError("no state has an action, so there are no rules")
    if not cases.needs_rule.any():
        cases.needs_rule[:] = True
    mixes = [step.mixing.rows.lengths > 1 for step in steps if step.mixing is not None]
    mixed = np.flatnonzero(np.any(mixes, axis=0))
    for find in (_by_variables, _by_states) if words.terms else (_by_states,):
        lines = find(cases, steps, mixed, most) if len(mixed) <= most else None
        if lines is None:
            continue
        # A model's own function may hide one that the rules call, and then they mean nothing.
        try:
            policy = written_policy(model, writing.block(name, lines), "the rules")
        except MdpError as error:
            line = dict(enumerate(lines, 2)).get(error.line or 0)
            faults.append(f"cannot read {f'`{line}`' if line else 'them'}: {error.message}")
            continue
        if all(map(_keeps_to, steps_of(policy), steps)):
            return Rules(name, lines, policy, solution)
        faults.append("reads them as another policy")
    return None


def _keeps_to(policy: Policy, step: Step) -> bool:
    """Whether it takes an allowed choice wherever there is one, and mixes as the solution does."""
    model, allowed, taken = step.model, step.allowed, _taken(policy)
    matters = reduce_segments(np.logical_or, allowed, model.first_choice)
    if (matters & ~reduce_segments(np.logical_or, taken, model.first_choice)).any():
        return False
    if (taken & ~allowed & matters[model.state_of]).any():
        return False
    if step.mixing is None:
        return True
    errors = abs(policy.weights - step.mixing.weights)[allowed]
    bounds = 0 if step.policy_bounds is None else step.policy_bounds.max()
    return bool(errors.max() <= (100 * bounds + 1e-12) * step.mixing.rows.lengths.max())


def _cases(steps: list[Step], words: Vocabulary) -> search.Cases:
    parts = []
    for time, (model, _, ok, undefined, *_) in enumerate(steps):
        states = np.flatnonzero(~(model.is_terminal | (undefined is not None and undefined)))
        counts = np.bincount(model.state_of[ok], minlength=len(model.states))[states]
        has_choice = np.diff(model.first_choice)[states] > 1
        times, allowed = np.full(len(states), time), words.action_of(model)[ok]
        parts.append(
            (_narrow(states), _narrow(times), has_choice, _narrow(counts), _narrow(allowed))
        )
    return search.Cases(words, *map(np.concatenate, zip(*parts, strict=True)))


def _narrow(numbers: Indices) -> Indices:
    """In the smallest signed type that holds them."""
    return numbers.astype(np.min_scalar_type(-1 - numbers.max(initial=0)))


def _by_variables(
    cases: search.Cases, steps: list[Step], mixed: Indices, most: int
) -> list[Line] | None:
    """The few states in which the policy is random come first."""
    lines, left = list[Line](), np.ones(len(cases), bool)
    for state in mixed.tolist():
        own, settled = writing.random_lines(cases, steps, state)
        lines += own
        left[settled] = False
    if len(lines) > most:
        return None
    if len(mixed):
        cases = cases.some(np.flatnonzero(left))
    found = search.decision_list(cases, most - len(lines)) if len(cases) else []
    return None if found is None else lines + [writing.line_of(rule, cases) for rule in found]


def _by_states(
    cases: search.Cases, steps: list[Step], mixed: Indices, most: int
) -> list[Line] | None:
    """The commonest action goes under `otherwise`, if that saves lines."""
    usual = int(np.bincount(cases.allowed).argmax())
    suits = reduce_segments(np.logical_or, cases.allowed == usual, cases.first)
    words, last = cases.words, []
    named = np.unique(cases.states[cases.needs_rule])
    others = np.union1d(cases.states[~suits], mixed)
    if len(others) + 1 < len(named) and OTHERWISE not in words.model.states.named:
        named, last = others, [Line(OTHERWISE, words.action(usual))]
    if len(named) + len(last) > most:
        return None
    return [writing.state_line(cases, steps, state) for state in named.tolist()] + last
