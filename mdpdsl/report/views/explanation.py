"""A worked solution: the equations, their solution, the numbers, and a check."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any

from mdpdsl.model.arithmetic import Number
from mdpdsl.model.model import Model
from mdpdsl.report.algebra import decimal, written
from mdpdsl.report.document import (
    LINE_WIDTH,
    Block,
    Cell,
    Equations,
    Heading,
    Level,
    Math,
    Options,
    Sheet,
    paragraph,
)
from mdpdsl.report.figures import json_number
from mdpdsl.report.notation import (
    DOTS,
    bracketed,
    chained,
    kept,
    letter,
    of_state,
    power,
    product,
    short_name,
    symbol,
    total,
)
from mdpdsl.report.views.backup import (
    Line,
    Worksheet,
    backup_record,
    backup_sheet,
    in_one_line,
    printer_for,
    steps,
    with_decimal,
)
from mdpdsl.report.views.formula import policy_blocks
from mdpdsl.report.wording import counted, separated, under, without_value
from mdpdsl.symbolic.backups import backup_in
from mdpdsl.symbolic.derivation import Substitution
from mdpdsl.symbolic.evaluation import Stage
from mdpdsl.symbolic.explanation import GAIN, Check, Explanation
from mdpdsl.symbolic.linear import Linear
from mdpdsl.symbolic.ratios import Ratio


def document(result: Explanation, options: Options) -> list[Block]:
    first, criterion = result.stages[0], result.model.criterion
    shares = [share for taken in first.rule for share in taken.values()]
    show = printer_for([*first.process.numbers(), *shares])
    sheet = Worksheet(result.model, result.is_optimum, show, options._replace(whole=True))
    missing = without_value(result.model, first.missing, options)
    if result.brief:
        return [*_briefly(result, sheet), *missing]
    blocks: list[Block] = []
    is_backwards = criterion.has_horizon or _is_acyclic_optimum(result)
    if criterion.has_horizon:
        blocks += _backward_induction(result, sheet)
    else:
        blocks += [Heading("Bellman equations"), *_bellman(result, sheet), Heading("Solving them")]
        blocks += _back_substitution(result, sheet) if is_backwards else _solving(result, sheet)
    blocks += _long_run(result, sheet) if criterion.is_average else _answer(result, sheet)
    blocks += missing
    if not is_backwards and (result.is_optimum or criterion.is_average):
        blocks.append(Heading("No action does better" if result.is_optimum else "Check"))
        blocks += _backups(first, sheet, _live(first))
    if result.check:
        blocks += [Heading("Check against the rewards"), *_check(result, result.check, sheet)]
    return blocks


def _is_acyclic_optimum(result: Explanation) -> bool:
    """Then each maximum is of known numbers, and no policy has to be guessed first."""
    return result.is_optimum and result.order is not None


def _briefly(result: Explanation, sheet: Worksheet) -> Iterator[Block]:
    """What a student would write, with a line for each step."""
    model, stage = result.model, result.stages[0]
    if model.criterion.has_horizon:
        ends = enumerate(result.stages[-1].ahead)
        final = sheet._replace(steps_left=1)
        zeros = [chained(final.value(s, 1), "=", sheet.show(value)) for s, value in ends]
        lead = f"An index counts the steps left{under(result.evaluated)}. From "
        yield paragraph(*_legend(model), lead, *separated(zeros, sheet.options), ":")
        for left, each in enumerate(reversed(result.stages), 1):
            now = sheet._replace(model=model.at_step(each.process.time), steps_left=left)
            yield from [_one_line_each(each, now, _live(each))] * bool(_live(each))
        return
    yield paragraph(*_legend(model), f"The Bellman equations{under(result.evaluated)}:")
    yield Equations(_equations(result, sheet, stage))
    if _is_acyclic_optimum(result):
        yield paragraph("By back-substitution", *_at_the_discount(model, sheet, ", with "), ":")
        yield _one_line_each(stage, sheet, result.order or ())
        return
    if result.is_optimum or result.evaluated == "optimal":
        yield from policy_blocks(model, stage.rule, ["Try the policy:"], sheet.options)
    if result.steps and not model.criterion.is_average:
        yield from [paragraph("By substitution:")] * (not result.is_optimum)
        known = ((k, right) for k, right in result.system.items() if not right.terms)
        lines = [in_one_line(sheet.value(k), [_linear(sheet, right)]) for k, right in known]
        yield Equations(lines + [_in_short(sheet, step) for step in result.steps])
    if model.criterion.is_average:
        yield paragraph("Solved, with the bias shifted so that its long-run mean is 0:")
        yield _gains_and_biases(stage, sheet)
    else:
        yield paragraph(*_at_the_discount(model, sheet, "With ") or ["So"], ":")
        values = ((sheet.value(s), stage.values[s]) for s in _live(stage))
        yield Equations([with_decimal(steps(name, sheet.show(v))[0], v) for name, v in values])
    if result.is_optimum:
        lines = [line for state in _live(stage) for line in sheet.rivals(backup_in(stage, state))]
        yield paragraph("No action does better" + (":" if lines else ": the others lose gain."))
        yield from [Equations(lines)] * bool(lines)


def _at_the_discount(model: Model, sheet: Worksheet, lead: str) -> list[Cell]:
    discount = model.criterion.discount
    return [lead, chained(symbol(model.discount_name), "=", sheet.show(discount))] * (discount != 1)


def _legend(model: Model) -> list[Cell]:
    """Where V(0) stands for V(total=0), the key says so once."""
    if short_name(model, 0) == model.states[0]:
        return []
    return [f"A state is named by its {model.states[0].partition('=')[0]}. "]


def _one_line_each(stage: Stage, sheet: Worksheet, states: Iterable[int]) -> Equations:
    return Equations([line for s in states for line in sheet.condensed(backup_in(stage, s))])


def _in_short(sheet: Worksheet, step: Substitution) -> Line:
    sides = [_linear(sheet, step.before, step.inserted)] * bool(step.inserted)
    return in_one_line(_unknown(sheet, step.unknown), [*sides, _linear(sheet, step.after)])


def _back_substitution(result: Explanation, sheet: Worksheet) -> Iterator[Block]:
    yield paragraph(
        "No state can be met twice, so each value follows from those after it",
        *_at_the_discount(result.model, sheet, ". With "),
        ", by back-substitution:",
    )
    yield from _backups(result.stages[0], sheet._replace(may_loop=False), result.order or ())


def _live(stage: Stage) -> list[int]:
    return [state for state, taken in enumerate(stage.rule) if taken]


def _bellman(result: Explanation, sheet: Worksheet) -> Iterator[Block]:
    model, pay = result.model, result.model.reward_word
    ahead = {"average": "the bias h", "total": "the value"}.get(model.criterion.kind)
    subject = "The gain g plus a state's bias" if model.criterion.is_average else "A value"
    best = f"for the best action, the {pay}" if result.is_optimum else f"the {pay}"
    yield paragraph(
        *_legend(model),
        f"{subject}{under(result.evaluated)} is{',' * result.is_optimum} {best} expected now "
        f"plus {ahead or 'the discounted value'} expected next:",
    )
    stage = result.stages[0]
    yield Equations(_equations(result, sheet, stage))
    options = (option for state in _live(stage) for option in backup_in(stage, state).options)
    if result.is_optimum and not all(option.keeps_gain for option in options):
        yield paragraph("Gain comes first, so actions that lead to a worse gain are left out.")


def _equations(result: Explanation, sheet: Worksheet, stage: Stage) -> list[Line]:
    show, lines = sheet.show, []
    discount = show(result.closed.process.criterion.discount)
    for state in _live(stage):
        options = sheet.relevant(backup_in(stage, state))
        sides = [sheet.look_ahead(option, discount) for option in options]
        if result.is_optimum:
            lines += steps(sheet.left_side(state), sheet.best_of(options, sides))
        else:
            shares = (show(option.share) for option in options)
            lines += steps(
                sheet.left_side(state), total(map(product, zip(shares, sides, strict=True)))
            )
    ended = [s for s, taken in enumerate(stage.rule) if not taken and s not in stage.missing]
    return lines + [line for s in ended for line in steps(sheet.value(s), show(stage.ahead[s]))]


def _solving(result: Explanation, sheet: Worksheet) -> Iterator[Block]:
    model, stage, system = result.model, result.closed, result.system
    if result.is_optimum or result.evaluated == "optimal":
        yield from policy_blocks(model, stage.rule, ["Policy iteration picks:"], sheet.options)
    outside = [state for state in _live(stage) if state not in system]
    if model.criterion.is_average and not system:
        yield paragraph(
            "Each class of states that the policy never leaves has its own gain, and a terminal "
            "state has gain 0. Elsewhere, the gain is the one expected at the next state."
        )
        return
    if model.criterion.is_average:
        origin = chained(sheet.value(outside[0]), "=", "0")
        yield paragraph(
            "All states share one gain. Only differences in bias matter: take ", origin, "."
        )
    elif outside:
        yield paragraph(
            "From some states the policy may never end. A loop that pays nothing is worth 0, "
            "and one that loses does so without bound:"
        )
        known = (steps(sheet.value(s), sheet.show(stage.values[s])) for s in outside)
        yield Equations([line for lines in known for line in lines])
    lines = [
        line for k, r in system.items() for line in steps(_unknown(sheet, k), _linear(sheet, r))
    ]
    if not set(lines) <= set(_equations(result, sheet, result.stages[0])):
        lead = "For this policy the equations are linear" if result.is_optimum else "Multiplied out"
        yield from (paragraph(f"{lead}:"), Equations(lines))
    if result.steps == []:
        yield paragraph("Nothing is left to solve.")
    if result.steps is None:
        yield paragraph(f"Gaussian elimination solves these {len(system)} equations.")
    elif result.steps and all(step.inserted and not step.after.terms for step in result.steps):
        yield paragraph("Each value follows from those after it, by back-substitution:")
        yield Equations([_in_short(sheet, step) for step in result.steps])
    else:
        for step in result.steps:
            yield from _substitution(sheet, step)


def _unknown(sheet: Worksheet, unknown: int) -> Math:
    return sheet.named("g")._replace(before=" ") if unknown == GAIN else sheet.value(unknown)


def _linear(sheet: Worksheet, right: Linear, inserted: Mapping[int, Linear] | None = None) -> Math:
    terms = [sheet.show(right.constant)]
    for unknown, weight in right.terms.items():
        value = _unknown(sheet, unknown)
        if inserted and unknown in inserted:
            value = kept(_linear(sheet, inserted[unknown]))
            if weight != 1 and value.level >= Level.PRODUCT and not value.text[-1].isdecimal():
                value = bracketed(value)
        terms.append(product([sheet.show(weight), value]))
    return total(terms)


def _substitution(sheet: Worksheet, step: Substitution) -> Iterator[Block]:
    name, after = _unknown(sheet, step.unknown), _linear(sheet, step.after)
    if step.inserted:
        names = separated([_unknown(sheet, k) for k in step.inserted], sheet.options, " and ")
        yield paragraph("Substitute ", *names, " into ", name, ":")
        yield Equations(steps(name, _linear(sheet, step.before, step.inserted), after))
        return
    left = product([sheet.show(1 - step.before.terms[step.unknown]), name])
    rest = _linear(sheet, step.before.with_values({step.unknown: 0}))
    yield paragraph("Collect ", name, " on the left, and divide:")
    yield Equations(steps(left, rest) + steps(name, after))


def _answer(result: Explanation, sheet: Worksheet) -> Iterator[Block]:
    model, stage, closed = result.model, result.stages[0], result.closed
    sheet = sheet._replace(steps_left=model.criterion.horizon)
    discount, name = sheet.show(model.criterion.discount), model.discount_name
    filled = replace(written, stand_ins={name: kept(discount)})
    forms = {state: written(closed.values[state]) for state in _live(stage)}
    if model.criterion.discount != 1:
        yield Heading("Closed form")
        if result.is_optimum:
            yield paragraph("This policy's values, which are optimal as long as it stays the best:")
        yield Equations([line for s, form in forms.items() for line in steps(sheet.value(s), form)])
    if _is_acyclic_optimum(result):
        return
    yield Heading("In numbers")
    if model.criterion.discount != 1:
        yield paragraph("With ", chained(symbol(name), "=", discount), ":")
    lines = []
    for state, form in forms.items():
        formula, value = closed.values[state], stage.values[state]
        is_short = isinstance(formula, Ratio) and len(form.text) <= LINE_WIDTH
        lines += steps(sheet.value(state), *[filled(formula)] * is_short, sheet.show(value))
        lines[-1] = with_decimal(lines[-1], value)
    yield Equations(lines)


def _long_run(result: Explanation, sheet: Worksheet) -> Iterator[Block]:
    model, stage, show = result.model, result.stages[0], sheet.show
    assert stage.long_run
    yield Heading("Gain and bias")
    for shares, gain in zip(stage.long_run.classes, stage.long_run.class_gains, strict=True):
        times = [chained(of_state(letter("μ"), model, s), "=", show(p)) for s, p in shares.items()]
        chain = stage.long_run.chain
        mean = total(product([show(p), kept(show(chain[s].constant))]) for s, p in shares.items())
        lead = "In the long run, the shares of time are "
        yield paragraph(
            lead, *separated(times, sheet.options), f". They weigh the {model.reward_word}s:"
        )
        yield Equations(steps(of_state(sheet.named("g"), model, min(shares)), mean, show(gain)))
    yield paragraph("With the bias shifted so that its long-run mean is 0:")
    yield _gains_and_biases(stage, sheet)


def _gains_and_biases(stage: Stage, sheet: Worksheet) -> Equations:
    model, show = sheet.model, sheet.show
    lines: list[Line] = []
    for state in _live(stage):
        gain = of_state(sheet.named("g"), model, state)
        for name, value in ((gain, stage.values[state]), (sheet.value(state), stage.ahead[state])):
            lines.append(with_decimal(steps(name, show(value))[0], value))
    return Equations(lines)


def _backups(stage: Stage, sheet: Worksheet, states: Iterable[int]) -> Iterator[Block]:
    for state in states:
        backup = backup_in(stage, state)
        yield Equations(sheet.worked(backup))
        yield from sheet.conclusion(backup)


def _backward_induction(result: Explanation, sheet: Worksheet) -> Iterator[Block]:
    last = result.stages[-1]
    yield Heading("Bellman equations")
    yield paragraph(
        *_legend(result.model),
        f"An index counts the steps that are left. Each value{under(result.evaluated)} follows "
        "from those with one step fewer. With all steps left:",
    )
    first = sheet._replace(steps_left=len(result.stages))
    yield Equations(_equations(result, first, result.stages[0]))
    final = sheet._replace(steps_left=1)
    ends = [
        chained(final.value(s, 1), "=", sheet.show(value)) for s, value in enumerate(last.ahead)
    ]
    yield paragraph("With no step left, ", *separated(ends, sheet.options), ".")
    for left, stage in enumerate(reversed(result.stages), 1):
        yield Heading(f"{counted(left, 'step')} left")
        step = result.model.at_step(stage.process.time)
        yield from _backups(stage, sheet._replace(model=step, steps_left=left), _live(stage))


def _check(result: Explanation, check: Check, sheet: Worksheet) -> Iterator[Block]:
    model, show, horizon = result.model, sheet.show, result.model.criterion.horizon
    name = sheet._replace(steps_left=horizon).value(check.state)
    discount = show(result.closed.process.criterion.discount)

    term = printer_for(check.rewards) if show.decimals else show

    def series(coefficients: Sequence[Number]) -> Math:
        terms = [((k,), Fraction(c)) for k, c in enumerate(coefficients) if c]
        if horizon and model.criterion.discount != 1:
            return term.sum_of(terms, [discount])
        shown = [term.monomial(c, [power(discount, k)]) for (k,), c in terms] or [kept(term(0))]
        return total([*shown, *[DOTS] * (not horizon)])

    rewards = separated([term(reward) for reward in check.rewards], sheet.options)
    aside = " (a value at the end counts as one more)" * any(result.closed.process.resting)
    lead = f"From state {model.states[check.state]}, the {model.reward_word}s expected step by step"
    yield paragraph(
        f"{lead}{aside} are ", *rewards, "." if horizon else ", and so on.", " Their sum is"
    )
    yield Equations(steps(name, series(check.rewards)))
    if check.expansion and not horizon:
        yield paragraph("Long division of the closed form gives the same series:")
        yield Equations(steps(name, series(check.expansion)))
    whole = check.partial_sum + check.rest
    parts = (check.partial_sum, check.rest)
    yield paragraph(
        "In numbers, as before:"
        if horizon
        else f"In numbers, these {len(check.rewards)} terms and the value that is still to come "
        "after them make"
    )
    lines = steps(name, total(map(printer_for(parts), parts)), show(whole))
    if all(parts) and not printer_for(parts).decimals:
        lines[0] = name, chained(lines[0][1], "≈", total(decimal(x)[1] for x in parts))
    yield Equations([*lines[:-1], with_decimal(lines[-1], whole)])


def record(result: Explanation, options: Options) -> dict[str, Any]:
    model, stage = result.model, result.stages[0]
    states = [
        backup_record(model, backup_in(stage, state), result.evaluated is None)
        | {"formula": written(formula).code}
        for state, formula in enumerate(result.closed.values)
        if state not in stage.missing
    ]
    symbols = [model.discount_name] * (model.criterion.discount != 1)
    entry: dict[str, Any] = {
        "criterion": model.criterion.kind,
        "symbols": symbols,
        "states": states,
    }
    if stage.missing:
        entry["no_value"] = [str(model.states[state]) for state in sorted(stage.missing)]
    if check := result.check:
        entry["check"] = {
            "state": str(model.states[check.state]),
            "rewards": [json_number(reward) for reward in check.rewards],
            "partial_sum": json_number(check.partial_sum),
            "rest": json_number(check.rest),
        }
    return entry


def sheet(result: Explanation, options: Options) -> Sheet:
    return backup_sheet(record(result, options)["states"])
