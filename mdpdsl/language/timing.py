"""How a model states its rates and durations, as far as the text shows."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from mdpdsl.language import syntax
from mdpdsl.language.program import Program, flattened, has_events
from mdpdsl.runtime.errors import MdpError, Span

NO_DEFAULT = "once one step has a rate or a duration, every step needs one"


def check_timing(program: Program) -> Iterator[MdpError]:
    if not program.is_timed:
        return
    discount = program.one(syntax.Discount)
    if discount and discount.name and discount.name.text == "rate":
        hint = "write `discount rate α = ...` for a rate, or `discount γ = ...` for a factor"
        yield MdpError("this names a discount factor `rate`", discount.span, hint=hint)
    choices: dict[str, list[syntax.Outcome]] = defaultdict(list)
    for arrow in program.all(syntax.Arrow):
        choices[f"{arrow.source.text} --{arrow.action}-->"] += arrow.outcomes
    for choice, outcomes in choices.items():
        yield from _of_arrows(choice, outcomes)
    lasting = {
        (arrow.source.text, action)
        for arrow in program.all(syntax.Arrow)
        for action in (arrow.action, None)
        if arrow.outcomes[0].duration
    }
    for line in program.all(syntax.StateReward):
        if (line.state.text, line.action and line.action.text) in lasting:
            message = f"over a duration, this {line.reward.word} could be paid once or all along"
            hint = "put it on the arrow; to pay it for each unit of time, multiply by the duration"
            yield MdpError(message, line.span, hint=hint)
    for action in program.all(syntax.Action):
        yield from _of_action(action)


def _of_arrows(choice: str, outcomes: Sequence[syntax.Outcome]) -> Iterator[MdpError]:
    is_race = any(outcome.rate for outcome in outcomes)
    for outcome in outcomes:
        if is_race and (outcome.probability or outcome.duration or not outcome.rate):
            hint = "an event of rate r that leads here with probability p has the rate p * r"
            message = f"{choice} has rates, so each outcome needs a rate, with no prob or duration"
            yield MdpError(message, outcome.span, hint=hint)
        elif not (is_race or outcome.duration):
            message = f"this outcome of {choice} does not say how long it takes"
            hint = f"add `duration 1` or `rate 1`: {NO_DEFAULT}"
            yield MdpError(message, outcome.span, hint=hint)


def _of_action(action: syntax.Action) -> Iterator[MdpError]:
    name, statements = action.name.text, list(flattened(action.body))
    durations = [each for each in statements if isinstance(each, syntax.Duration)]
    if not has_events(statements):
        if not durations:
            hint = f"add `duration 1`, with no =, or a block `at rate 1:`; {NO_DEFAULT}"
            yield MdpError(f"{name} does not say how long it takes", action.span, hint=hint)
        return
    for each in durations[:1]:
        hint = "give the states with a duration an action of their own, with `when`"
        yield MdpError(f"{name} has rates, so it cannot have a duration too", each.span, hint=hint)
    for statement in flattened(action.body, into_events=False):
        if isinstance(statement, syntax.Event) and has_events(flattened(statement.body)):
            hint = "for one event after another, add a variable that says which is next"
            yield MdpError("this `at rate` block has another in it", statement.span, hint=hint)
        elif change := _change(statement):
            message = f"{name} has rates, so {change[0]} must stand in an `at rate` block"
            yield MdpError(message, change[1], hint="nothing changes between events")


def _change(statement: syntax.Statement) -> tuple[str, Span] | None:
    """What the statement does that only an event can, and where."""
    match statement:
        case syntax.End(span):
            return "`end`", span
        case syntax.Reward(_, syntax.Distribution()) | syntax.Assignment(_, syntax.Distribution()):
            return "a draw", statement.span
        case syntax.Assignment(target, _, span) if target.text.endswith("'"):
            return "a next value", span
    return None


def unread_duration(program: Program) -> Span | None:
    """`duration = 3` sets a local value. If nothing reads it, `duration 3` was meant."""
    for action in program.all(syntax.Action):
        assigned = (s.target for s in flattened(action.body) if isinstance(s, syntax.Assignment))
        targets = {target for target in assigned if target.text == "duration"}
        written = {name for name in syntax.each_name(action) if name.text == "duration"}
        if targets and written == targets:
            return min(target.span for target in targets)
    return None


def rate_parameters(program: Program) -> set[str]:
    """The names that are factors of a rate or a duration, and so need not be whole numbers."""
    times = [outcome.rate for outcome in program.outcomes]
    times += [event.rate for event in program.stated(syntax.Event)]
    times += [duration.amount for duration in program.stated(syntax.Duration)]
    times += [line.value for line in program.all(syntax.DiscountRate)]
    return set().union(*map(_factors, times)) - syntax.names_in(tuple(program.all(syntax.Variable)))


def _factors(expression: syntax.Expression | None) -> set[str]:
    if isinstance(expression, syntax.Infix) and set(expression.operators) <= {"*", "/"}:
        return set().union(*map(_factors, expression.operands))
    return {expression.text} if isinstance(expression, syntax.Name) else set()
