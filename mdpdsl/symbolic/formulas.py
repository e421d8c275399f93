"""Closed forms: the values of a policy, or the optimal ones, as functions of parameters."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import product
from math import inf
from typing import Any

from mdpdsl.model.arithmetic import as_written
from mdpdsl.model.model import Model, OpenModel
from mdpdsl.model.policy import PolicyLike, given_policy
from mdpdsl.runtime import progress
from mdpdsl.runtime.errors import MdpError, listing
from mdpdsl.runtime.options import Option
from mdpdsl.solvers.api import resolve_policy
from mdpdsl.solvers.checks import policy_name, require_model, require_no_constraints
from mdpdsl.symbolic.checks import read_number
from mdpdsl.symbolic.closed_form import Formula
from mdpdsl.symbolic.conditions import Region
from mdpdsl.symbolic.evaluation import LaurentSeries, Stage, chain_of, stages_of
from mdpdsl.symbolic.optimality import NoValue, Verdict, best_rules, margins, verdict_at, verdict_on
from mdpdsl.symbolic.pieces import Line, Piece, Reason
from mdpdsl.symbolic.process import Rule, SymbolicProcess, rules_of
from mdpdsl.symbolic.ratios import Exact, Point, Polynomial, Ratio, value_at
from mdpdsl.symbolic.roots import Real, roots_between
from mdpdsl.symbolic.symbols import declared_point, declared_value, symbol_names, with_symbols

NEARLY_ONE = 1 - Fraction(1, 10**6)
"""Stands in for a declared discount of 1, at which formulas in the discount may have poles."""


def formula(
    model: Model,
    policy: PolicyLike = None,
    *,
    symbols: str | Iterable[object] | None = None,
    range: str | tuple[Any, Any] | None = None,
    stationary: bool = False,
) -> Formula:
    """The values as exact functions of the discount, or of other parameters.

    Parameters
    ----------
    model : Model
    policy : optional
        Anything that `evaluate` takes. By default the values are the optimal ones.
    symbols : str or list of str, optional
        The parameters to keep as symbols. The default is the discount.
    range : str or pair, optional
        For one symbol, "LO..HI" or (LO, HI). By default it is wherever the model is valid.
    stationary : bool
        Give each state's share of the time, as `chain` does, in place of its value.

    Returns
    -------
    Formula
        A policy has one formula. The optimum in one symbol comes piece by piece. In several, it is
        that of the policy that is optimal at the declared values, with the conditions for that.

    Examples
    --------
    >>> import mdpdsl
    >>> model = mdpdsl.parse("discount 0.5\\ns --rest--> s reward 1\\ns --work--> s reward 3")
    >>> mdpdsl.formula(model).value("s")
    3/(1 - γ)
    """
    require_model(model)
    if not isinstance(model, OpenModel):
        model.require_finite_values("a formula")
    if stationary:
        return _stationary(model, policy, symbols, range)
    names = symbol_names(model, symbols)
    if range is not None and len(names) != 1:
        raise MdpError(f"a range needs exactly one symbol, and there are {len(names)}")
    low, high = (-inf, inf) if range is None else read_range(range)
    progress.report("compiling with symbols")
    symbolic = with_symbols(model, names)
    process = SymbolicProcess.of(symbolic)
    evaluated, given = given_rules(model, symbolic, process, policy)
    # A named policy adds to the model's probabilities as it is compiled, so this comes after.
    discount, rate = process.criterion.discount, process.criterion.rate
    bounded = {*symbolic.source.symbolic_probabilities}
    bounded |= {discount, 1 - discount} if rate is None else {rate}
    probabilities = sorted((each for each in bounded if isinstance(each, Ratio)), key=repr)
    numbers = {*process.numbers(), *probabilities}
    poles = [x.denominator for x in numbers if isinstance(x, Ratio) and not x.denominator.is_one()]
    known = (symbolic, tuple(names), evaluated, probabilities)
    if len(names) != 1:
        piece, point = _around_a_point(model, names, process, given, probabilities, poles)
        return Formula(*known, [piece], point=point)
    pieces, gaps = Line(process, names[0], probabilities, poles, given).divide(low, high)
    if not pieces:
        for gap in gaps:
            if gap.state is not None:
                raise refusal(symbolic, NoValue(gap.state, gap.reason is Reason.UNBOUNDED))
        raise model.error(
            f"the model is not valid on any stretch of {names[0]} in this range",
            hint=f"none of these may be negative: {listing(list(map(repr, probabilities)))}",
        )
    said = [gap for gap in gaps if range is not None or gap.reason is not Reason.INVALID]
    return Formula(*known, pieces, said, declared=declared_value(model, names[0]))


def _stationary(
    model: Model, policy: PolicyLike, symbols: str | Iterable[object] | None,
    range: str | tuple[Any, Any] | None,
) -> Formula:  # fmt: skip
    """The working for the gain has the shares. Where an edge vanishes, they may jump."""
    if isinstance(model, OpenModel) or not model.criterion.is_average:
        if not isinstance(model, OpenModel) and (policy or model.has_choices_to_make):
            policy = resolve_policy(model, policy) if policy in (None, "optimal") else policy
        model = model.rebuilt(discount=None, horizon=None, average=True)
    gains, pieces = formula(model, policy, symbols=symbols, range=range), []
    for piece in gains.pieces:
        (stage,) = piece.stages
        assert stage.long_run
        edges = (each.dense[0] for each in gains.probabilities if piece.ends)
        holes = {root for each in edges for root in roots_between(each, *piece.ends)}
        pieces.append(
            replace(
                piece, stages=[replace(stage, values=stage.long_run.shares_of_time)],
                has_low=False, has_high=False, holes=tuple(sorted({*holes, *piece.holes})),
            )
        )  # fmt: skip
    gaps = [gap for gap in gains.gaps if gap.low < gap.high]
    return replace(gains, pieces=pieces, gaps=gaps, is_stationary=True)


def read_range(given: str | tuple[Any, Any]) -> tuple[Real, Real]:
    """An end that is left out is infinite."""
    try:
        first, last = given.split("..") if isinstance(given, str) else given
        low, high = _read_bound(first, -inf), _read_bound(last, inf)
    except (TypeError, ValueError, MdpError):
        message = f"a range is two numbers, such as 0..1/2 or -2..-0.001, not {given!r:.60}"
        raise MdpError(message) from None
    if not low < high:
        raise MdpError(f"a range must rise, and {as_written(low)}..{as_written(high)} does not")
    return low, high


def _read_bound(given: Any, missing: float) -> Real:
    text = "" if given is None else str(given).strip()
    return float(text or missing) if text in ("", "inf", "-inf") else read_number(text)


def given_rules(
    model: Model, symbolic: Model, process: SymbolicProcess, policy: PolicyLike
) -> tuple[str | None, list[Rule] | None]:
    """The policy's name and its rules. There are no rules where the best are to be found."""
    if policy is None and process.has_choices:
        require_no_constraints(symbolic)
        return None, None
    if (name := policy_name(policy)) == "optimal":
        policy = resolve_policy(model.exact(), policy)
    return name, rules_of(given_policy(symbolic, policy))


def _around_a_point(
    model: Model,
    names: list[str],
    process: SymbolicProcess,
    given: list[Rule] | None,
    probabilities: Sequence[Ratio],
    poles: Sequence[Polynomial],
) -> tuple[Piece, Point | None]:
    """The one piece in several symbols, and the declared values if it depends on them."""
    if given and not _has_paying_loop(process, given):
        verdict = verdict_on(process, given, {}, is_best=False)
        if verdict.fault:
            raise refusal(model, verdict.fault)
        return Piece(verdict.stages), None
    point = declared_point(model, names)
    if process.criterion.kind == "discounted" and point.get(model.source.discount_name) == 1:
        point[model.source.discount_name] = NEARLY_ONE
    try:
        rules = given or best_rules(process.at(point))
        there = verdict_at(process, rules, point, is_best=not given)
        if there.fault:
            raise refusal(model, there.fault)
        verdict = verdict_on(process, rules, point, is_best=not given)
        if _fits(verdict, there, point):
            conditions = Region(probabilities, poles, point).tidied(verdict.conditions)
            return Piece(verdict.stages, conditions=conditions), point
    except ZeroDivisionError:
        pass
    raise model.error(
        "the declared values are a special case, which no formula around them covers",
        hint=(
            f"a probability is 0 there, or a loop is free: move a value a little with {Option.SET}"
        ),
    )


def tied_values(best: Formula) -> Iterator[Sequence[Exact]]:
    """In several symbols, the formulas of each policy that is optimal at the declared values."""
    process, rules, point = SymbolicProcess.of(best.model), best.pieces[0].rules, best.point or {}
    there = verdict_at(process, rules, point, is_best=False).stages
    ties = {
        (time, state): [
            c for c in stage.process.choices[state] if c in taken or _ties(stage, state, c)
        ]
        for time, stage in enumerate(there)
        for state, taken in enumerate(stage.rule)
        if taken
    }
    for choices in product(*ties.values()):
        progress.report("trying the policies that tie")
        tied = [list(rule) for rule in rules]
        for (time, state), choice in zip(ties, choices, strict=True):
            tied[time][state] = {choice: Fraction(1)}
        # Without a discount, tied choices can close a loop that is worth less.
        verdict = verdict_at(process, tied, point, is_best=False)
        is_optimal = not verdict.fault and verdict.stages[0].values == there[0].values
        yield stages_of(process, tied if is_optimal else rules)[0].values


def _ties(stage: Stage, state: int, choice: int) -> bool:
    """The third margin, where there is one, does not bear on the value."""
    return not any(margins(stage, state, choice)[:2])


def _has_paying_loop(process: SymbolicProcess, rules: list[Rule]) -> bool:
    """At discount 1, the sign of what a loop pays decides whether there is a value."""
    if not process.criterion.is_total:
        return False
    run = LaurentSeries(chain_of(process, rules[0]))
    return any(isinstance(gain, Ratio) for gain in run.class_gains)


def _fits(verdict: Verdict, there: Verdict, point: Point) -> bool:
    """Whether the formulas and their conditions hold at the point itself."""
    values = [value_at(each, point) for each in verdict.stages[0].values]
    margins = [(value_at(each.margin, point), each.is_strict) for each in verdict.conditions]
    are_met = all(margin > 0 if is_strict else margin >= 0 for margin, is_strict in margins)
    return are_met and not verdict.fault and values == there.stages[0].values


def refusal(model: Model, fault: NoValue) -> MdpError:
    trouble = "grows without bound" if fault.is_unbounded else "has no limit"
    return model.error(
        f"from state {model.states[fault.state]}, the total {trouble}",
        hint="use a discount below 1, a horizon or `average`",
    )
