"""Faults in how a model's declarations fit together, found before anything is evaluated."""

from collections.abc import Iterable, Iterator
from typing import Any

from mdpdsl.language import syntax
from mdpdsl.language.labels import check_states
from mdpdsl.language.program import Program
from mdpdsl.language.timing import check_timing
from mdpdsl.language.vocabulary import BUILT_IN_POLICIES, KEYWORDS
from mdpdsl.runtime.errors import MdpError, Span, did_you_mean

ARROW_KINDS = (
    *(syntax.Arrow, syntax.StateReward, syntax.StateList),
    *(syntax.TerminalList, syntax.FinalList, syntax.StartList),
)
VARIABLE_KINDS = (
    *(syntax.Variable, syntax.StatesWhere, syntax.StatesReachable),
    *(syntax.TerminalWhen, syntax.StartValues, syntax.StartWhen),
)
ONCE: dict[str, tuple[type, ...]] = {
    "discount": (syntax.Discount, syntax.DiscountRate),
    "horizon": (syntax.Horizon,),
    "average": (syntax.Average,),
    "grid": (syntax.Grid,),
    "start": (syntax.StartList, syntax.StartValues, syntax.StartWhen),
    "final value": (syntax.FinalValue,),
    "states reachable": (syntax.StatesReachable,),
}
STYLE_HINTS = {
    syntax.StartList: "with variables, write `start x = 0` or `start when CONDITION`",
    syntax.TerminalList: "with variables, write `terminal when CONDITION`",
    syntax.StateReward: "with variables, a reward goes inside an action, indented",
}


def check_declarations(program: Program) -> list[MdpError]:
    checks = (_said_once, _distinct_names, _rewards, _constraints, _policies, _start, check_states)
    return [error for check in (*checks, check_timing, _features) for error in check(program)]


def _of_kinds(program: Program, kinds: Iterable[type[Any]]) -> list[Any]:
    return sorted((each for kind in kinds for each in program.all(kind)), key=lambda d: d.span)


def check_style(program: Program) -> Iterator[MdpError]:
    actions = program.all(syntax.Action)
    styles: dict[str, list[Any]] = {
        "arrows": [first for kind in ARROW_KINDS for first in program.all(kind)[:1]],
        "variables and actions": [a for a in actions if not a.is_arm]
        + _of_kinds(program, VARIABLE_KINDS),
        "arms": [action for action in actions if action.is_arm],
    }
    leading = program.one(syntax.Arrow) or program.one(syntax.Action)
    if not leading:
        last = len(program.source.text.rstrip())
        hint = "write an arrow such as `a --go--> b  reward 1`, an action, or an arm"
        yield MdpError("the model has no transitions", Span(last, last), hint=hint)
        return
    style = next(name for name, lines in styles.items() if lines and lines[0] is leading)
    for other, lines in styles.items():
        if lines and other != style:
            yield MdpError(
                f"this line belongs to a model of {other}, but this model is written with {style}",
                lines[0].span,
                hint=STYLE_HINTS.get(type(lines[0]), "a file uses one of the three styles"),
            )


def _features(program: Program) -> Iterator[MdpError]:
    has_arrows = bool(program.one(syntax.Arrow))
    for line in program.all(syntax.Features):
        if bool(line.state) != has_arrows:
            form = "`features STATE = [...]`" if has_arrows else "`features [...]`, with no state"
            yield MdpError(f"in this model, features are written {form}", line.span)
    own = [statement for action in program.all(syntax.Action) for statement in action.body]
    for each in program.stated(syntax.Features):
        if each not in own:
            hint = "write `features A if CONDITION else B` at the top of the action"
            yield MdpError("`features` cannot stand in a block", each.span, hint=hint)


def _said_once(program: Program) -> Iterator[MdpError]:
    for word, kinds in ONCE.items():
        for again in _of_kinds(program, kinds)[1:]:
            yield MdpError(f"the model already has a `{word}` line", again.span)
    average = program.one(syntax.Average)
    if average and _of_kinds(program, (syntax.Discount, syntax.DiscountRate, syntax.Horizon)):
        yield MdpError("`average` does not go with a discount or a horizon", average.span)


def _distinct_names(program: Program) -> Iterator[MdpError]:
    values = [("a parameter", parameter.name) for parameter in program.parameters]
    values += [("a function", function.name) for function in program.all(syntax.Function)]
    values += [("a variable", variable.name) for variable in program.all(syntax.Variable)]
    values += [("a value in a set", name) for name in program.value_names.values()]
    actions = [("an action", action.name) for action in program.all(syntax.Action)]
    policies = [("a policy", policy.name) for policy in program.all(syntax.Policy)]
    for declared in (values, actions, policies):
        meanings: dict[str, str] = {}
        for meaning, name in declared:
            if name.text in meanings:
                hint = ""
                if meaning == "a value in a set":
                    hint = f"a set declares its names; for their values use a table, [{name.text}]"
                elif name.text == program.discount_name:
                    hint = (
                        f"to use the parameter as the discount, write `discount {name.text}`; "
                        "if it is something else, name the discount, as in `discount δ = 0.9`"
                    )
                message = f"{name.text} is already {meanings[name.text]}"
                yield MdpError(message, name.span, hint=hint)
            meanings.setdefault(name.text, meaning)
    for meaning, name in values:
        if name.text in KEYWORDS:
            yield MdpError(f"`{name.text}` is a keyword, so it cannot name {meaning}", name.span)


def _rewards(program: Program) -> Iterator[MdpError]:
    rewards = program.stated(syntax.Reward)
    if len({reward.word for reward in rewards}) > 1:
        first, *later = sorted(rewards, key=lambda reward: reward.span)
        other = next(reward for reward in later if reward.word != first.word)
        yield MdpError(
            f"this is a {other.word}, but line {program.source.line_of(first.span)} "
            f"has a {first.word}",
            other.span,
            hint=f"use one word throughout: a {other.word} of 1 is a {first.word} of -1",
        )
    for arrow in program.all(syntax.Arrow):
        if len(arrow.outcomes) > 1 and len({each.reward is None for each in arrow.outcomes}) > 1:
            word = rewards[0].word
            yield MdpError(
                f"this outcome has no {word}, though another of the same arrow has one",
                next(each.span for each in arrow.outcomes if each.reward is None),
                hint=f"a {word} covers only its own outcome: give each one, even if it is 0",
            )


def _constraints(program: Program) -> Iterator[MdpError]:
    for constraint in program.all(syntax.Constraint):
        name = constraint.measure
        if name.text not in program.measure_names:
            add_one = f"count it with `measure {name.text} = AMOUNT`"
            hint = did_you_mean(name.text, program.measure_names, add_one)
            yield MdpError(f"there is no measure {name.text}", name.span, hint=hint)


def _policies(program: Program) -> Iterator[MdpError]:
    arity = {action.name.text: len(action.bindings) for action in program.all(syntax.Action)}
    for policy in program.all(syntax.Policy):
        if policy.name.text in BUILT_IN_POLICIES:
            yield MdpError(f"{policy.name.text} is a built-in policy", policy.span)
        arity |= {arrow.action: 0 for arrow in program.all(syntax.Arrow)}
        for choice in (choice for line in policy.lines for choice in line.choices):
            name = choice.action.text
            if name not in arity:
                hint = did_you_mean(name, arity)
                yield MdpError(f"there is no action {name}", choice.action.span, hint=hint)
            elif len(choice.arguments) != arity[name]:
                message = f"{name} takes {arity[name]} argument(s), not {len(choice.arguments)}"
                yield MdpError(message, choice.span)


def _start(program: Program) -> Iterator[MdpError]:
    variables = [variable.name.text for variable in program.all(syntax.Variable)]
    if start := program.one(syntax.StartValues):
        given: list[str] = []
        for name in (assignment.target for assignment in start.assignments):
            if name.text not in variables:
                hint = did_you_mean(name.text, variables)
                yield MdpError(f"there is no variable {name.text}", name.span, hint=hint)
                return
            if name.text in given:
                yield MdpError(f"the start gives {name.text} twice", name.span)
            given.append(name.text)
        if missing := [name for name in variables if name not in given]:
            hint = "give every variable, or use `start when CONDITION`"
            yield MdpError(f"the start does not give {', '.join(missing)}", start.span, hint=hint)
    reachable = program.one(syntax.StatesReachable)
    if reachable and not start and not program.one(syntax.StartWhen):
        yield MdpError("`states reachable` needs a `start` line to set out from", reachable.span)
