"""A worked solution as short as a student would write it."""

from collections.abc import Iterable, Iterator

from mdpdsl.report.document import Block, Equations, paragraph
from mdpdsl.report.notation import chained
from mdpdsl.report.views.backup import Worksheet, in_one_line, steps, with_decimal
from mdpdsl.report.views.equations import (
    at_the_discount,
    bellman_equations,
    gains_and_biases,
    in_short,
    legend,
    linear,
    live,
    multichain_equations,
)
from mdpdsl.report.views.formula.text import policy_blocks
from mdpdsl.report.wording import separated, under
from mdpdsl.symbolic.backups import backup_in
from mdpdsl.symbolic.evaluation import Stage
from mdpdsl.symbolic.explanation import Explanation


def brief_key(result: Explanation, sheet: Worksheet) -> Iterator[Block]:
    model, stage = result.model, result.stages[0]
    if model.criterion.has_horizon:
        ends = enumerate(result.stages[-1].next_values)
        final = sheet._replace(steps_left=1)
        zeros = [chained(final.value(s, 1), "=", sheet.show(value)) for s, value in ends]
        lead = f"An index counts the steps left{under(result.evaluated)}. From "
        yield paragraph(*legend(model), lead, *separated(zeros, sheet.options), ":")
        for left, each in enumerate(reversed(result.stages), 1):
            now = sheet._replace(model=model.at_step(each.process.time), steps_left=left)
            if live(each):
                yield _one_line_each(each, now, live(each))
        return
    if result.is_multichain:
        yield from multichain_equations(result, sheet)
    else:
        yield paragraph(*legend(model), f"The Bellman equations{under(result.evaluated)}:")
        yield Equations(bellman_equations(result, sheet))
    if result.is_acyclic_optimum:
        yield paragraph("By back-substitution", *at_the_discount(model, sheet, ", with "), ":")
        yield _one_line_each(stage, sheet, result.order or ())
        return
    if result.is_optimum or result.evaluated == "optimal":
        yield from policy_blocks(model, stage.rule, ["Try the policy:"], sheet.options)
    if result.steps and not model.criterion.is_average:
        if not result.is_optimum:
            yield paragraph("By substitution:")
        known = ((k, right) for k, right in result.system.items() if not right.terms)
        lines = [in_one_line(sheet.value(k), [linear(sheet, right)]) for k, right in known]
        yield Equations(lines + [in_short(sheet, step) for step in result.steps])
    if model.criterion.is_average:
        yield paragraph("Solved, with the bias shifted so that its long-run mean is 0:")
        yield gains_and_biases(stage, sheet)
    else:
        yield paragraph(*at_the_discount(model, sheet, "With ") or ["So"], ":")
        values = ((sheet.value(s), stage.values[s]) for s in live(stage))
        yield Equations([with_decimal(steps(name, sheet.show(v))[0], v) for name, v in values])
    if result.is_optimum:
        lines = [line for state in live(stage) for line in sheet.rivals(backup_in(stage, state))]
        yield paragraph("No action does better" + (":" if lines else ": the others lose gain."))
        if lines:
            yield Equations(lines)


def _one_line_each(stage: Stage, sheet: Worksheet, states: Iterable[int]) -> Equations:
    return Equations([line for s in states for line in sheet.condensed(backup_in(stage, s))])
