"""The equations that a worked solution and a brief key both write."""

from collections.abc import Iterator, Mapping

from mdpdsl.model.model import Model
from mdpdsl.report.document import Block, Cell, Equations, Level, Math, paragraph
from mdpdsl.report.notation import (
    bracketed,
    chained,
    flowing,
    kept,
    product,
    short_name,
    symbol,
    total,
)
from mdpdsl.report.views.backup import Line, Worksheet, in_one_line, steps, with_decimal
from mdpdsl.report.wording import under
from mdpdsl.symbolic.backups import backup_in
from mdpdsl.symbolic.derivation import Substitution
from mdpdsl.symbolic.evaluation import Stage
from mdpdsl.symbolic.explanation import GAIN, Explanation
from mdpdsl.symbolic.linear import Linear


def live(stage: Stage) -> list[int]:
    return [state for state, taken in enumerate(stage.rule) if taken]


def _ended(stage: Stage) -> list[int]:
    return [s for s, taken in enumerate(stage.rule) if not taken and s not in stage.missing]


def legend(model: Model) -> list[Cell]:
    """Where V(0) stands for V(total=0), the key says so once."""
    if short_name(model, 0) == model.states[0]:
        return []
    return [f"A state is named by its {model.states[0].partition('=')[0]}. "]


def at_the_discount(model: Model, sheet: Worksheet, lead: str) -> list[Cell]:
    name, value = model.named_discount
    is_said = name and model.criterion.discount != 1
    return [lead, chained(symbol(name), "=", sheet.show(value))] if is_said else []


def in_time(model: Model) -> str:
    """The right side of an equation with rates or durations, in words."""
    words = f"the {model.reward_word} until the next decision"
    if model.criterion.is_average:
        return f"{words}, less the gain g over that time, plus the bias expected then"
    return (
        f"{words} plus the {'' if model.criterion.is_total else 'discounted '}value expected then"
    )


def bellman_equations(result: Explanation, sheet: Worksheet) -> list[Line]:
    """With the discount as a symbol wherever the model reads it, or else all in numbers."""
    stage, show, lines = result.closed, sheet.show, []
    discount = show(stage.process.criterion.discount)
    for state in live(stage):
        options = sheet.relevant(backup := backup_in(stage, state))
        sides = [sheet.look_ahead(backup, option, discount) for option in options]
        lines += steps(sheet.left_side(state), sheet.combined(options, sides))
    for state in _ended(stage):
        lines += steps(sheet.value(state), show(stage.values[state]))
    return lines


def multichain_equations(result: Explanation, sheet: Worksheet) -> Iterator[Block]:
    """The equations for the gain, then those for the bias, and the actions that are dropped."""
    model, stage, show = result.model, result.stages[0], sheet.show
    lines, dropped = [], []
    for state in live(stage):
        options = [o for o in backup_in(stage, state).options if result.is_optimum or o.share]
        sides = [
            total(product([show(p), sheet.gain(s)]) for s, p, *_ in sorted(option.successors))
            for option in options
        ]
        lines += steps(sheet.gain(state), sheet.combined(options, sides))
        for option, side in zip(options, sides, strict=True):
            if result.is_optimum and not option.keeps_gain:
                expected = show(stage.process.expect(option.choice, stage.values))
                own = chained(sheet.gain(state), "=", show(stage.values[state]))
                reason = chained(side, "=", expected, ">" if model.minimise else "<", own)
                lead = (
                    f"In state {model.states[state]}, the action {model.action(option.choice)} is "
                    "dropped, since it leads to a worse gain. With the gains below, "
                )
                dropped.append(paragraph(lead, flowing(reason), "."))
    lines += [line for s in _ended(stage) for line in steps(sheet.gain(s), show(0))]
    best = ", for the best action," if result.is_optimum else ""
    yield paragraph(
        *legend(model),
        f"A state's gain g{under(result.evaluated)} is{best} the gain expected next:",
    )
    yield Equations(lines)
    best = ", for the best of the actions that keep this gain," if result.is_optimum else ""
    yield paragraph(
        f"The bias h is{best} {in_time(model)}:"
        if model.timing
        else f"The gain plus the bias h is{best} the {model.reward_word} expected now plus the "
        "bias expected next:"
    )
    yield Equations(bellman_equations(result, sheet))
    yield from dropped


def gains_and_biases(stage: Stage, sheet: Worksheet) -> Equations:
    lines: list[Line] = []
    for state in live(stage):
        gain = sheet.gain(state)
        for name, value in (
            (gain, stage.values[state]),
            (sheet.value(state), stage.next_values[state]),
        ):
            lines.append(with_decimal(steps(name, sheet.show(value))[0], value))
    return Equations(lines)


def unknown_name(sheet: Worksheet, unknown: int) -> Math:
    return sheet.named("g")._replace(before=" ") if unknown == GAIN else sheet.value(unknown)


def linear(sheet: Worksheet, right: Linear, inserted: Mapping[int, Linear] | None = None) -> Math:
    terms = [sheet.show(right.constant)]
    for unknown, weight in right.terms.items():
        value = unknown_name(sheet, unknown)
        if inserted and unknown in inserted:
            value = kept(linear(sheet, inserted[unknown]))
            if weight != 1 and value.level >= Level.PRODUCT and not value.text[-1].isdecimal():
                value = bracketed(value)
        terms.append(product([sheet.show(weight), value]))
    return total(terms)


def in_short(sheet: Worksheet, step: Substitution) -> Line:
    sides = [linear(sheet, step.before, step.inserted)] if step.inserted else []
    return in_one_line(unknown_name(sheet, step.unknown), [*sides, linear(sheet, step.after)])
