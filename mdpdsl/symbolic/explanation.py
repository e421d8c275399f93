"""A worked solution, in exact numbers."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from mdpdsl.model.arithmetic import Number, is_finite, objects
from mdpdsl.model.model import Model
from mdpdsl.model.policy import PolicyLike
from mdpdsl.model.untimed import untimed
from mdpdsl.runtime.errors import MdpError
from mdpdsl.runtime.options import Option, command
from mdpdsl.runtime.showing import Showable
from mdpdsl.solvers.checks import require_solvable
from mdpdsl.symbolic.backups import StateExplanation, explain_state
from mdpdsl.symbolic.derivation import (
    Substitution,
    acyclic_order,
    back_substitutions,
    substitutions,
)
from mdpdsl.symbolic.evaluation import LaurentSeries, Stage, chain_of
from mdpdsl.symbolic.formulas import formula, given_rules, refusal
from mdpdsl.symbolic.linear import Linear, System
from mdpdsl.symbolic.optimality import best_rules, verdict_at, verdict_on
from mdpdsl.symbolic.process import Distribution, Rule, SymbolicProcess
from mdpdsl.symbolic.program_explanation import ProgramExplanation, explain_program
from mdpdsl.symbolic.ratios import Exact, Point, Ratio, constant, series, value_at

MAX_STATES = 40
MAX_CHOICES = 400
"""Under a horizon, those of all steps together."""
MAX_BY_HAND = 4
TERMS_CHECKED = 5
NEARBY = Fraction(1, 10**6)
"""Pieces of the formula that are further from the declared discount are not looked for."""
GAIN = -1
"""Under `average`, the gain is one more unknown."""


class Check(NamedTuple):
    """A state's value once more, from the rewards that the policy expects at each step."""

    state: int
    rewards: Sequence[Number]
    """A terminal or final value counts as a last reward."""
    partial_sum: Number
    rest: Number
    """The discounted mean value of the state that is reached after these steps."""
    expansion: Sequence[Number] | None
    """The first coefficients of the closed form's power series. They are the rewards only if
    nothing but the discounting depends on the discount, so otherwise there are none."""


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(Showable):
    """What `explain` returns for a whole model.

    Attributes
    ----------
    stages : list of Stage
        The policy and its values in fractions. Under a horizon there is one for each step.
    steps : list of Substitution or None
        How the policy's equations are solved by hand, if they are few.
    check : Check or None
        One value once more, as a sum of expected rewards.

    Examples
    --------
    >>> import mdpdsl
    >>> model = mdpdsl.parse("discount 0.5\\ns --rest--> s reward 1\\ns --work--> s reward 3")
    >>> print(*mdpdsl.explain(model).check.rewards)
    3 3 3 3 3
    """

    view = "explanation"

    model: Model
    evaluated: str | None
    stages: Sequence[Stage]
    """The answer in numbers."""
    closed: Stage
    """The first stage again, with the discount as a symbol if it is below 1 and can be one."""
    system: System
    """The policy's linear equations, in the values that are not known beforehand."""
    steps: Sequence[Substitution] | None
    """None where there are too many unknowns to solve by hand."""
    check: Check | None
    order: Sequence[int] | None = None
    """If no state can be met twice, those with actions, each after all that can follow it."""
    brief: bool = False

    @property
    def is_optimum(self) -> bool:
        return self.evaluated is None and self.closed.process.has_choices

    @property
    def is_acyclic_optimum(self) -> bool:
        """Then each maximum is of known numbers, and no policy has to be guessed first."""
        return self.is_optimum and self.order is not None

    @property
    def is_multichain(self) -> bool:
        """Under `average`, whether the policy has several classes, so that gains may differ."""
        return self.model.criterion.is_average and GAIN not in self.system

    @property
    def has_closed_form(self) -> bool:
        return isinstance(self.closed.process.criterion.discount, Ratio)

    def value(self, state: object = None, **variables: object) -> Exact:
        index, first = self.model.states.index(state, **variables), self.stages[0]
        return float("nan") if index in first.missing else first.values[index]


def explain(
    model: Model,
    policy: PolicyLike = None,
    *,
    state: object = None,
    method: str = "pi",
    brief: bool = False,
) -> Explanation | StateExplanation | ProgramExplanation:
    """Set out Bellman's equations, solve them by hand, and check the answer.

    Parameters
    ----------
    model : Model
    policy : optional
        Anything that `evaluate` takes. By default it is the optimum.
    state : str, optional
        Show this state's backup alone, in a model of any size.
    method : "pi" or "lp"
        With "lp", write out the linear program and its dual, and solve those.
    brief : bool
        Keep the equations, the main steps and the answer, with few words and no check.

    Returns
    -------
    Explanation, StateExplanation or ProgramExplanation
        Print it to read the working.

    Examples
    --------
    >>> import mdpdsl
    >>> model = mdpdsl.parse("discount 0.5\\ns --rest--> s reward 1\\ns --work--> s reward 3")
    >>> mdpdsl.explain(model).value("s")
    Fraction(6, 1)
    """
    require_solvable(model)
    if method not in ("pi", "lp"):
        raise MdpError(f"there is no method {method}", hint="the methods are pi and lp")
    if method == "lp":
        if brief:
            raise MdpError(
                f"{Option.BRIEF} shortens Bellman's equations, "
                f"and does not go with {Option.METHOD:lp}"
            )
        if policy is not None or state is not None:
            raise MdpError(
                f"{Option.METHOD:lp} explains the whole optimum, so it takes no policy or state"
            )
        solving = command("solve", "--method lp", '(model, method="lp")')
        return explain_program(untimed(_in_fractions(model, f"{solving} takes any size")))
    if state is not None:
        return explain_state(model, policy, state)
    model.require_finite_values("a worked solution")
    hint = f"{Option.STATE:STATE} explains one state's backup, in a model of any size"
    exact = _in_fractions(model, hint)
    process = SymbolicProcess.of(exact)
    evaluated, given = given_rules(exact, exact, process, policy)
    rules = given or best_rules(process)
    stages, _, fault = verdict_on(process, rules, {}, is_best=not given)
    if fault:
        raise refusal(exact, fault)
    point = dict([exact.named_discount])
    if closed := _closed_form(exact, policy, stages, point):
        # At a breakpoint several policies tie, and the numbers must be those of the formula's.
        stages = verdict_at(process, [each.rule for each in closed], point, not given).stages
    first = (closed or stages)[0]
    system = _equations(first)
    steps = back_substitutions(system)
    if steps is None and len(system) <= MAX_BY_HAND:
        steps = substitutions(system)
    check, order = _check(exact, stages, closed), _order(first)
    return Explanation(exact, evaluated, stages, first, system, steps, check, order, brief)


def _closed_form(
    model: Model, policy: PolicyLike, stages: Sequence[Stage], point: Point
) -> Sequence[Stage] | None:
    """The piece of `formula` that holds at the declared discount, if there is one."""
    (discount,) = point.values()
    if model.criterion.discount == 1:
        return None
    try:
        found = formula(model, policy, range=(discount - NEARBY, discount + NEARBY))
    except MdpError:
        # The model is sound in numbers, so only the formula is out of reach.
        return None

    def agree(closed: Stage, stage: Stage) -> bool:
        """A probability that is 0 at this discount alone can hide states, or a policy's gaps."""
        return (
            closed.process.choices == stage.process.choices
            and closed.missing == stage.missing
            and [value_at(value, point) for value in closed.values] == stage.values
        )

    if list(found.model.states) == list(model.states):
        for piece in found.pieces:
            if piece.holds_at(discount) and all(map(agree, piece.stages, stages)):
                return piece.stages
    return None


def _order(stage: Stage) -> list[int] | None:
    process = stage.process
    if process.criterion.has_horizon or process.criterion.is_average:
        return None
    live = stage.live[::-1]
    return acyclic_order(
        {s: [t for c in stage.valued_choices(s) for t in process.transitions[c]] for s in live}
    )


def _in_fractions(model: Model, hint: str) -> Model:
    choices = len(model.action_of) * max(1, model.criterion.horizon)
    if len(model.states) > MAX_STATES or choices > MAX_CHOICES:
        raise model.error(
            f"{len(model.states):,} states and {choices:,} choices are too many to write out; "
            f"the limits are {MAX_STATES} and {MAX_CHOICES}",
            hint=hint,
        )
    try:
        return model.exact()
    except MdpError as error:
        error.hint = f"{hint}, in decimals"
        raise


def _equations(stage: Stage) -> System:
    process, run = stage.process, stage.long_run
    if process.criterion.has_horizon:
        return {}
    chain = chain_of(process, stage.rule, process.discount)
    known = {state: stage.values[state] for state, taken in enumerate(stage.rule) if not taken}
    if run and process.criterion.is_average:
        has_one_gain = len(run.classes) == 1 and not known
        return _with_one_gain(chain, run) if has_one_gain else {}
    if run:
        # Where the policy never ends the equations say nothing: the total is 0, or infinite.
        endless = [state for each in run.classes for state in each]
        endless += [state for state, gain in enumerate(run.gain) if gain]
        known |= {state: stage.values[state] for state in endless}
    return {state: right.with_values(known) for state, right in chain.items() if state not in known}


def _with_one_gain(chain: System, run: LaurentSeries) -> System:
    """τg + h = r + Ph fixes h up to a constant. With h(origin) = 0, that equation gives g."""
    times = run.holding
    origin = min(state for state in run.classes[0] if times[state])
    chain = {state: right.with_values({origin: 0}) for state, right in chain.items()}
    reward, terms = chain.pop(origin)
    gain = Linear(reward / times[origin], {s: p / times[origin] for s, p in terms.items()})
    return {GAIN: gain} | {
        s: Linear(r, {GAIN: -times[s], **terms} if times[s] else terms)
        for s, (r, terms) in chain.items()
    }


def _chains(stages: Sequence[Stage]) -> list[System]:
    """The policy's rewards and moves at each step. After a horizon, only the values are left."""
    process = stages[0].process
    if not process.criterion.has_horizon:
        return [chain_of(process, stages[0].rule)] * TERMS_CHECKED
    rules: list[Rule] = [*(stage.rule for stage in stages), [{}] * len(process.choices)]
    return [chain_of(process.at_step(time), rule) for time, rule in enumerate(rules)]


def _check(model: Model, stages: Sequence[Stage], closed: Sequence[Stage] | None) -> Check | None:
    """Push the distribution of the state forwards, which is independent of the backups."""
    process, values = stages[0].process, stages[0].values
    discount = process.criterion.discount
    candidates = (is_finite(objects(values)) & ~model.is_terminal).nonzero()[0].tolist()
    if process.criterion.is_average or model.timing or not candidates:
        return None
    state = max(sorted(set(candidates) - stages[0].missing), key=lambda state: model.start[state])
    where: Distribution = {state: Fraction(1)}
    chains, rewards, expansion = _chains(stages), [], None
    if closed and _chains(closed) == chains:
        expansion = series(closed[0].values[state], len(chains))
    for chain in chains:
        onward: Distribution = dict.fromkeys(range(len(values)), 0)
        rewards.append(constant(sum(share * chain[s].constant for s, share in where.items())))
        for source, share in where.items():
            for target, probability in chain[source].terms.items():
                onward[target] += share * probability
        where = {target: share for target, share in onward.items() if share}
    return Check(
        state,
        rewards,
        sum(reward * discount**step for step, reward in enumerate(rewards)),
        discount ** len(rewards) * constant(sum(share * values[s] for s, share in where.items())),
        expansion,
    )
