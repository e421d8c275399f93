"""A worked solution: the equations, their solution, the numbers, and a check."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any

from mdpdsl.model.arithmetic import Number
from mdpdsl.report.algebra import decimal, printer_for, with_decimal, written
from mdpdsl.report.columns import Column
from mdpdsl.report.document import LINE_WIDTH, Block, Equations, Heading, Math, Options, paragraph
from mdpdsl.report.figures import json_number
from mdpdsl.report.notation import (
    DOTS,
    chained,
    equation,
    kept,
    letter,
    of_state,
    power,
    product,
    quotient,
    steps,
    symbol,
    total,
)
from mdpdsl.report.views.backup import as_given, backup_record, backup_sheet
from mdpdsl.report.views.brief_key import brief_key
from mdpdsl.report.views.equations import Key
from mdpdsl.report.views.formula.text import policy_blocks
from mdpdsl.report.wording import counted, separated, under, without_value
from mdpdsl.symbolic.backups import backup_in
from mdpdsl.symbolic.derivation import Substitution
from mdpdsl.symbolic.evaluation import Stage
from mdpdsl.symbolic.explanation import Check, Explanation
from mdpdsl.symbolic.ratios import Ratio


def document(result: Explanation, options: Options) -> list[Block]:
    model, first, criterion = result.model, result.stages[0], result.model.criterion
    shares = [share for taken in first.rule for share in taken.values()]
    given = list(first.process.numbers())
    if model.timing:
        given = [x for state in first.live for x in as_given(model, backup_in(first, state))]
    show = printer_for([*given, *shares])
    whole = options._replace(whole=True)
    key = Key(model, result.is_optimum, show, whole, criterion.horizon, result=result)
    missing = without_value(model, first.missing, options)
    if result.brief:
        return [*brief_key(key), *missing]
    blocks: list[Block] = [Heading("Bellman equations")]
    is_backwards = criterion.has_horizon or result.is_acyclic_optimum
    if criterion.has_horizon:
        blocks += _backward_induction(key)
    else:
        blocks += [*_bellman(key), Heading("Solving them")]
        blocks += _back_substitution(key) if is_backwards else _solving(key)
    blocks += _long_run(key) if criterion.is_average else _answer(key)
    blocks += missing
    if not is_backwards and (result.is_optimum or criterion.is_average):
        blocks.append(Heading("No action does better" if result.is_optimum else "Check"))
        blocks += _backups(key, first, first.live)
    if result.check:
        blocks += [Heading("Check against the rewards"), *_check(key, result.check)]
    return blocks


def _back_substitution(key: Key) -> Iterator[Block]:
    lead = "No state can be met twice, so each value follows from those after it"
    yield paragraph(lead, *key.at_the_discount(". With "), ", by back-substitution:")
    yield from _backups(replace(key, may_loop=False), key.result.stages[0], key.result.order or ())


def _bellman(key: Key) -> Iterator[Block]:
    if key.result.is_multichain:
        yield from key.multichain_equations()
        return
    model, pay = key.model, key.model.reward_word
    ahead = {"average": "the bias h", "total": "the value"}.get(model.criterion.kind)
    subject = "The gain g plus a state's bias" if model.criterion.is_average else "A value"
    right = f"the {pay} expected now plus {ahead or 'the discounted value'} expected next"
    if model.timing:
        subject = "A state's bias h" if model.criterion.is_average else subject
        right = key.in_time()
    best = ", for the best action," if key.is_optimum else ""
    yield paragraph(*key.legend(), f"{subject}{under(key.result.evaluated)} is{best} {right}:")
    yield Equations(key.bellman_equations())
    if model.timing and model.timing.is_race.any():
        discounted = ", plus the discount rate" * (model.criterion.kind == "discounted")
        yield paragraph(
            f"Each next state counts by its rate. The sum is divided by the total rate{discounted}."
        )


def _solving(key: Key) -> Iterator[Block]:
    result, model, stage, system = key.result, key.model, key.result.closed, key.result.system
    if key.is_optimum or result.evaluated == "optimal":
        yield from policy_blocks(model, stage.rule, ["Policy iteration picks:"], key.options)
    outside = [state for state in stage.live if state not in system]
    if result.is_multichain:
        yield paragraph(
            "Each class of states that the policy never leaves has its own gain, and a terminal "
            "state has gain 0. Elsewhere, the gain is the one expected at the next state."
        )
        return
    if model.criterion.is_average:
        origin = chained(key.value(outside[0]), "=", "0")
        lead = "All states share one gain. Only differences in bias matter: take "
        yield paragraph(lead, origin, ".")
    elif outside:
        yield paragraph(
            "From some states the policy may never end. A loop that pays nothing is worth 0, "
            "and one that loses does so without bound:"
        )
        yield Equations([equation(key.value(s), key.show(stage.values[s])) for s in outside])
    lines = [equation(key.unknown(k), key.linear(right)) for k, right in system.items()]
    if not set(lines) <= set(key.bellman_equations()):
        lead = "For this policy the equations are linear" if key.is_optimum else "Multiplied out"
        yield from (paragraph(f"{lead}:"), Equations(lines))
    if result.steps == []:
        yield paragraph("Nothing is left to solve.")
    if result.steps is None:
        yield paragraph(f"Gaussian elimination solves these {len(system)} equations.")
    elif result.steps and all(step.inserted and not step.after.terms for step in result.steps):
        yield paragraph("Each value follows from those after it, by back-substitution:")
        yield Equations([key.in_short(step) for step in result.steps])
    else:
        for step in result.steps:
            yield from _substitution(key, step)


def _substitution(key: Key, step: Substitution) -> Iterator[Block]:
    name, after = key.unknown(step.unknown), key.linear(step.after)
    if step.inserted:
        names = separated([key.unknown(k) for k in step.inserted], key.options, " and ")
        yield paragraph("Substitute ", *names, " into ", name, ":")
        yield Equations(steps(name, key.linear(step.before, step.inserted), after))
        return
    left = product([key.show(1 - step.before.terms[step.unknown]), name])
    rest = key.linear(step.before.with_values({step.unknown: 0}))
    yield paragraph("Collect ", name, " on the left, and divide:")
    yield Equations(steps(left, rest) + steps(name, after))


def _answer(key: Key) -> Iterator[Block]:
    result, model = key.result, key.model
    stage, closed = result.stages[0], result.closed
    name, discount = model.named_discount[0], key.show(model.named_discount[1])
    filled = replace(written, stand_ins={name: kept(discount)})
    forms = {state: written(closed.values[state]) for state in stage.live}
    if result.has_closed_form:
        yield Heading("Closed form")
        if key.is_optimum:
            yield paragraph("This policy's values, which are optimal as long as it stays the best:")
        yield Equations([equation(key.value(s), form) for s, form in forms.items()])
    elif name and model.criterion.discount != 1:
        yield paragraph(
            "There is no closed form, since ", symbol(name), " cannot be a symbol here."
        )
    if result.is_acyclic_optimum:
        return
    yield Heading("In numbers")
    if given := key.at_the_discount("With "):
        yield paragraph(*given, ":")
    lines = []
    for state, form in forms.items():
        formula, value = closed.values[state], stage.values[state]
        is_short = isinstance(formula, Ratio) and len(form.text) <= LINE_WIDTH
        working = [filled(formula)] if is_short else []
        lines += steps(key.value(state), *working, key.show(value))
        lines[-1] = with_decimal(lines[-1], value)
    yield Equations(lines)


def _long_run(key: Key) -> Iterator[Block]:
    model, stage, show = key.model, key.result.stages[0], key.show
    assert stage.long_run
    yield Heading("Gain and bias")
    for shares, gain in zip(stage.long_run.classes, stage.long_run.class_gains, strict=True):
        times = [chained(of_state(letter("μ"), model, s), "=", show(p)) for s, p in shares.items()]
        chain = stage.long_run.chain
        mean = total(product([show(p), kept(show(chain[s].constant))]) for s, p in shares.items())
        unit, weighed = "time", f"the {model.reward_word}s"
        if lengths := stage.long_run.times:
            length = total(product([show(p), kept(show(lengths[s]))]) for s, p in shares.items())
            mean, unit, weighed = quotient(mean, length), "the steps", f"{weighed} and the times"
        lead = f"In the long run, the shares of {unit} are "
        yield paragraph(lead, *separated(times, key.options), f". They weigh {weighed}:")
        yield Equations(steps(key.gain(min(shares)), mean, show(gain)))
    yield paragraph("With the bias shifted so that its long-run mean is 0:")
    yield key.gains_and_biases()


def _backups(key: Key, stage: Stage, states: Iterable[int]) -> Iterator[Block]:
    for state in states:
        backup = backup_in(stage, state)
        yield Equations(key.worked(backup))
        yield from key.conclusion(backup)


def _backward_induction(key: Key) -> Iterator[Block]:
    yield paragraph(
        *key.legend(),
        f"An index counts the steps that are left. Each value{under(key.result.evaluated)} follows "
        "from those with one step fewer. With all steps left:",
    )
    yield Equations(key.bellman_equations())
    discount = key.at_the_discount(" and ")
    yield paragraph("With no step left", *discount, ", ", *key.final_values(), ".")
    for now, stage in key.backwards():
        yield Heading(f"{counted(now.steps_left, 'step')} left")
        yield from _backups(now, stage, stage.live)


def _check(key: Key, check: Check) -> Iterator[Block]:
    model, show, horizon = key.model, key.show, key.model.criterion.horizon
    name = key.value(check.state)
    # Rewards that are numbers only at the declared discount make no series in the symbol.
    discount = (
        symbol(model.source.discount_name) if check.expansion else show(model.criterion.discount)
    )
    given = [] if check.expansion else key.at_the_discount(", with ")
    term = printer_for(check.rewards) if show.decimals else show

    def series(coefficients: Sequence[Number]) -> Math:
        terms = [((k,), Fraction(c)) for k, c in enumerate(coefficients) if c]
        if horizon and model.criterion.discount != 1:
            return term.sum_of(terms, [discount])
        shown = [term.monomial(c, [power(discount, k)]) for (k,), c in terms] or [kept(term(0))]
        return total(shown if horizon else [*shown, DOTS])

    rewards = separated([term(reward) for reward in check.rewards], key.options)
    has_ends = any(key.result.closed.process.terminal_values)
    aside = " (a value at the end counts as one more)" if has_ends else ""
    lead = f", the {model.reward_word}s expected step by step{aside} are "
    ending = ". Their sum is" if horizon else ", and so on. Their sum is"
    yield paragraph(f"From state {model.states[check.state]}", *given, lead, *rewards, ending)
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
    entry: dict[str, Any] = {
        "criterion": model.criterion.kind,
        "symbols": [model.named_discount[0]] if result.has_closed_form else [],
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


def sheet(result: Explanation, options: Options) -> list[Column]:
    """The numbers are exact, so they have no bounds."""
    stage, states = result.stages[0], range(len(result.model.states))
    backups = (backup_in(stage, state) for state in states if state not in stage.missing)
    return [column._replace(bounds=None) for column in backup_sheet(result.model, backups)]
