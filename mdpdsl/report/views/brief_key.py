"""A worked solution as short as a student would write it."""

from collections.abc import Iterable, Iterator

from mdpdsl.report.algebra import with_decimal
from mdpdsl.report.document import Block, Equations, Line, Math, paragraph
from mdpdsl.report.notation import NOTHING, chained, equation, extreme, label
from mdpdsl.report.views.equations import Key
from mdpdsl.report.views.formula.text import policy_blocks
from mdpdsl.report.wording import under
from mdpdsl.symbolic.backups import Backup, backup_in
from mdpdsl.symbolic.evaluation import Stage


def brief_key(key: Key) -> Iterator[Block]:
    result, model, stage = key.result, key.model, key.result.stages[0]
    if model.criterion.has_horizon:
        lead = f"An index counts the steps left{under(result.evaluated)}. From "
        yield paragraph(*key.legend(), lead, *key.final_values(), ":")
        yield from (_condensed(now, each, each.live) for now, each in key.backwards() if each.live)
        return
    if result.is_multichain:
        yield from key.multichain_equations()
    else:
        yield paragraph(*key.legend(), f"The Bellman equations{under(result.evaluated)}:")
        yield Equations(key.bellman_equations())
    if result.is_acyclic_optimum:
        yield paragraph("By back-substitution", *key.at_the_discount(", with "), ":")
        yield _condensed(key, stage, result.order or ())
        return
    if result.is_optimum or result.evaluated == "optimal":
        yield from policy_blocks(model, stage.rule, ["Try the policy:"], key.options)
    if result.steps and not model.criterion.is_average:
        if not result.is_optimum:
            yield paragraph("By substitution:")
        known = ((k, right) for k, right in result.system.items() if not right.terms)
        lines = [equation(key.value(k), key.linear(right)) for k, right in known]
        yield Equations(lines + list(map(key.in_short, result.steps)))
    if model.criterion.is_average:
        yield paragraph("Solved, with the bias shifted so that its long-run mean is 0:")
        yield key.gains_and_biases()
    else:
        yield paragraph(*key.at_the_discount("With ") or ["So"], ":")
        yield Equations([key.show.stated(key.value(s), stage.values[s]) for s in stage.live])
    if result.is_optimum:
        lines = [line for state in stage.live for line in _rivals(key, backup_in(stage, state))]
        yield paragraph("No action does better" + (":" if lines else ": the others lose gain."))
        if lines:
            yield Equations(lines)


def _condensed(key: Key, stage: Stage, states: Iterable[int]) -> Equations:
    """Backups without Q: their sums, and then their results with the best actions."""
    lines = []
    for state in states:
        options = key.relevant(backup := backup_in(stage, state))
        combined = key.combined(options, [key.in_numbers(backup, option) for option in options])
        name, value = key.left_side(state), backup.result
        if not key.is_optimum or len(backup.options) == 1:
            lines.append(with_decimal(equation(name, combined, key.show(value)), value))
            continue
        totals = extreme("min" if key.model.minimise else "max", [*map(key.total_of, options)])
        _, right = with_decimal(equation(NOTHING, totals, key.show(value)), value)
        best = " or ".join(key.model.action(option.choice) for option in options if option.is_best)
        last = Math(f"{right.text}, by {best}", rf"{right.latex},\ {label(f'by {best}')}")
        lines += [equation(name, combined), (NOTHING, last)]
    return Equations(lines)


def _rivals(key: Key, backup: Backup) -> Iterator[Line]:
    """Each action that the policy does not take, against the state's value."""
    for option in (option for option in key.relevant(backup) if not option.share):
        sides = (key.in_numbers(backup, option), key.total_of(option))
        name, right = with_decimal(equation(key.action_value(option), *sides), option.total)
        relation = "=" if option.is_best else ">" if key.model.minimise else "<"
        yield name, chained(right, relation, key.left_side(backup.state))
