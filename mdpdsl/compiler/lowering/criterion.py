"""What a model optimises, once the caller's settings are laid over its text."""

from mdpdsl.compiler.evaluation import builtins, values
from mdpdsl.compiler.evaluation.operations import Operation
from mdpdsl.compiler.lowering.parameters import Globals, is_average
from mdpdsl.language import syntax
from mdpdsl.language.program import Program
from mdpdsl.language.vocabulary import DISCOUNT_NAMES
from mdpdsl.model.arithmetic import rational
from mdpdsl.model.criterion import (
    Constraint,
    Criterion,
    checked_discount,
    chosen_criterion,
    discount_at_rate,
)
from mdpdsl.model.source import Settings
from mdpdsl.runtime.errors import MdpError, SourceText
from mdpdsl.runtime.options import Option


def criterion_of(names: Globals, settings: Settings) -> Criterion:
    criterion = _criterion(names, settings)
    if names.program.reads_time and not criterion.has_horizon:
        hint = "add `horizon 10`; for a cycle such as the week, use `var day in 0..6`"
        raise MdpError(
            "time counts the decisions under a horizon, and this model has none",
            names.program.clock,
            hint=f"leave out {Option.AVERAGE}" if settings.average else hint,
        )
    if names.program.is_timed:
        with syntax.blaming(
            names.program.one(syntax.Horizon) if settings.horizon is None else None
        ):
            criterion.require_suiting_time()
    elif criterion.rate:
        builtins.refuse_if_exact("the discount of a step, at a discount rate,", names.arithmetic)
    return criterion


def _criterion(names: Globals, settings: Settings) -> Criterion:
    program = names.program
    if is_average(program, settings):
        return chosen_criterion(settings.discount, settings.horizon, average=True)
    discount_line, horizon_line = program.one(syntax.Discount), program.one(syntax.Horizon)
    is_set = program.discount_name in names.given
    discount = names.lookup(program.discount_name).value if discount_line or is_set else None
    horizon = settings.horizon
    if horizon is None and horizon_line:
        horizon = names.value(horizon_line.steps, Operation(values.whole))
    rate = None
    if (rate_line := program.one(syntax.DiscountRate)) and not is_set:
        with syntax.blaming(rate_line):
            rate = names.value(rate_line.value, builtins.PAYOFF)
            rate = rational(rate) if values.is_plain_number(rate) else rate
            discount = discount_at_rate(rate)
    if discount is None and horizon is None:
        discount = _default_discount(names)
    with syntax.blaming(None if is_set else discount_line):
        discount = None if discount is None else checked_discount(values.amount(discount))
    with syntax.blaming(horizon_line if settings.horizon is None else None):
        return chosen_criterion(discount, horizon)._replace(rate=rate)


def read_discount(text: str) -> values.Value:
    """A discount that is written out, as "9/10", for a model that has no text."""
    program = Program(SourceText("discount", ""), {})
    names = Globals(program, Settings(discount=text))
    return values.amount(names.parameters[program.discount_name])


def _default_discount(names: Globals) -> int:
    """Only a model with nothing to add up can do without a criterion."""
    program = names.program
    if program.is_bandit:
        return 0
    paid = [s.span for s in program.statements if isinstance(s, syntax.Reward | syntax.Measure)]
    paid += [line.span for line in program.all(syntax.TerminalList) if line.value]
    paid += [line.span for line in program.all(syntax.TerminalWhen) if line.value]
    if paid:
        discount = next((name for name in names.parameters if name in DISCOUNT_NAMES), "0.9")
        other = "`discount rate 0.05`" if program.is_timed else "`horizon 10`"
        raise MdpError(
            "the model does not say how amounts add up over time",
            min(paid),
            hint=f"add a line: `discount {discount}`, `discount 1` for the plain total, "
            f"{other} or `average`",
        )
    return 1


def constraints_of(names: Globals) -> tuple[Constraint, ...]:
    return tuple(
        Constraint(measure.text, relation, names.value(bound, builtins.PAYOFF), span)  # type: ignore[arg-type]
        for measure, relation, bound, span in names.program.all(syntax.Constraint)
    )
