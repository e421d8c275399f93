"""One state's backup: each action's Q-value worked out, and then their maximum or their mean."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from mdpdsl.model.arithmetic import objects
from mdpdsl.model.bounded import Amount
from mdpdsl.model.model import Model
from mdpdsl.report.algebra import Printer, printer_for, with_decimal
from mdpdsl.report.columns import Column, state_column
from mdpdsl.report.document import Block, Cell, Equations, Line, Math, Options, paragraph
from mdpdsl.report.figures import json_number
from mdpdsl.report.notation import (
    DOTS,
    NOTHING,
    chained,
    equation,
    extreme,
    kept,
    letter,
    of_choice,
    of_state,
    product,
    quotient,
    steps,
    subscripted,
    tagged,
    total,
)
from mdpdsl.report.wording import separated, under, with_criterion
from mdpdsl.runtime.options import Option
from mdpdsl.symbolic.backups import ActionBackup, Backup, StateExplanation, Successor
from mdpdsl.symbolic.ratios import Exact, Ratio, constant

MAX_SUCCESSORS = {False: 8, True: 40}
"""By whether the whole is asked for. A longer sum shows its likeliest terms."""
MAX_OPTIONS = 12
LONGEST_FRACTION = 24
"""In the backup of one state, fractions with more digits give way to decimals."""


def as_given(model: Model, backup: Backup) -> list[Exact]:
    """The model's own numbers in a backup. A race has rates in place of probabilities."""
    rows = ((o, (o.reward, *(s.probability for s in o.successors))) for o in backup.options)
    return [model.named_discount[1], *(x * option.divisor for option, row in rows for x in row)]


@dataclass(frozen=True, eq=False)
class Worksheet:
    """How one model's backups are written."""

    model: Model
    is_optimum: bool
    show: Printer
    options: Options
    steps_left: int = 0
    may_loop: bool = True

    def named(self, name: str, later: int = 0) -> Math:
        """V, Q, g or h. Under a horizon it carries the number of steps left."""
        if not self.steps_left:
            return letter(name, self.is_optimum and name != "h")
        return subscripted(letter(name), self.steps_left - later)

    def value(self, state: int, later: int = 0) -> Math:
        name = "h" if self.model.criterion.is_average else "V"
        return of_state(self.named(name, later), self.model, state)

    def gain(self, state: int) -> Math:
        return of_state(self.named("g"), self.model, state)

    @property
    def adds_gain(self) -> bool:
        """With time, the gain stands on the right, since each action takes its own."""
        return self.model.criterion.is_average and not self.model.timing

    def left_side(self, state: int) -> Math:
        if not self.adds_gain:
            return self.value(state)
        return total([self.gain(state), self.value(state)])

    def best_of(self, options: Sequence[ActionBackup], terms: Sequence[Math]) -> Math:
        """The maximum or minimum of a term for each option, under its action's name."""
        if len(terms) > 1:
            terms = list(map(tagged, (self.model.action(o.choice) for o in options), terms))
        return extreme("min" if self.model.minimise else "max", terms)

    def combined(self, options: Sequence[ActionBackup], terms: Sequence[Math]) -> Math:
        """The best of a term for each option, or their mean under the policy."""
        if self.is_optimum:
            return self.best_of(options, terms)
        shares = (self.show(option.share) for option in options)
        return total(map(product, zip(shares, terms, strict=True)))

    def look_ahead(
        self, backup: Backup, option: ActionBackup, discount: Math, with_numbers: bool = False
    ) -> Math:
        """Such as 2 + γ(0.8 V(high) + 0.2 V(low)), or with rates (2 + 3 V(low)) / (3 + α)."""
        successors = sorted(option.successors)
        most = MAX_SUCCESSORS[self.options.whole]
        if is_cut := len(successors) > most:
            likeliest = sorted(successors, key=lambda each: -constant(each.probability))
            successors = sorted(likeliest[: most // 2])
        show, divisor, terms = self.show, option.divisor, []
        for state, p, worth, bound in successors:
            ahead = kept(show(worth, bound)) if with_numbers else self.value(state, 1)
            error = 0 if isinstance(p, Ratio) else self.model.probability_bound(p)
            terms.append(product([show(p * divisor, error and error * constant(divisor)), ahead]))
        mean = total([*terms, DOTS] if is_cut or self.model.cut_mass else terms)
        error = option.reward_bound and option.reward_bound * constant(divisor)
        parts = [show(option.reward * divisor, error)]
        if not backup.is_timed:
            return total([*parts, product([discount, mean])])
        if backup.bias is not None:
            gain = (
                kept(show(backup.value, backup.bound)) if with_numbers else self.gain(backup.state)
            )
            parts.append(product([show(-option.time * divisor), gain]))
        return quotient(total([*parts, mean]), show(divisor))

    def in_numbers(self, backup: Backup, option: ActionBackup) -> Math:
        return self.look_ahead(backup, option, self.show(self.model.criterion.discount), True)

    def worked(self, backup: Backup, relation: str = "=", with_names: bool = False) -> list[Line]:
        """Every number of a backup. `with_names` writes it first with the successors' names."""
        options, is_alone, lines = self.relevant(backup), len(backup.options) == 1, []
        for option in options:
            name = self.left_side(backup.state) if is_alone else self.action_value(option)
            numbers = [self.in_numbers(backup, option), self.total_of(option)]
            if with_names:
                discount = self.show(self.model.criterion.discount)
                lines.append(equation(name, self.look_ahead(backup, option, discount)))
                lines += steps(NOTHING, *numbers, relation=relation)
            else:
                lines.append(equation(name, *numbers, relation=relation))
            lines[-1] = with_decimal(lines[-1], option.total)
        if is_alone:
            return lines
        combined = self.combined(options, [kept(self.total_of(option)) for option in options])
        result = self.show(backup.result, backup.bound + backup.bias_bound)
        last = equation(self.left_side(backup.state), combined, result, relation=relation)
        return [*lines, with_decimal(last, backup.result)]

    def total_of(self, option: ActionBackup) -> Math:
        return self.show(option.total, option.bound)

    def action_value(self, option: ActionBackup) -> Math:
        if not option.keeps_gain:  # Its Q is infinite.
            return of_choice(Math("sum", r"\text{sum}"), self.model, option.choice)
        q = of_choice(self.named("Q"), self.model, option.choice)
        if not self.adds_gain:
            return q
        return total([self.gain(int(self.model.state_of[option.choice])), q])

    def relevant(self, backup: Backup) -> list[ActionBackup]:
        """The actions that a policy takes. For an optimum all, or the best of very many."""
        if not self.is_optimum:
            return [option for option in backup.options if option.share]
        options = [option for option in backup.options if option.keeps_gain]
        if self.options.whole:
            return options
        sense = 1 if self.model.minimise else -1
        return sorted(
            sorted(options, key=lambda option: sense * constant(option.total))[:MAX_OPTIONS]
        )

    def conclusion(self, backup: Backup) -> Iterator[Block]:
        if not self.is_optimum or len(backup.options) == 1:
            return
        best = [self.model.action(o.choice) for o in backup.options if o.is_best]
        worse = [self.model.action(o.choice) for o in backup.options if not o.keeps_gain]
        lead = f"So in state {self.model.states[backup.state]} the best "
        parts: list[Cell] = [lead + ("actions are " if len(best) > 1 else "action is ")]
        parts += separated(best, self.options)
        if worse:
            parts += [". Left out for leading to a worse gain: ", *separated(worse, self.options)]
        if len(best) > 1 and self.model.criterion.is_total and self.may_loop:
            taken = next(self.model.action(o.choice) for o in backup.options if o.share)
            parts.append(f". Without a discount a tied action may loop for ever; {taken} is safe")
        yield paragraph(*parts, ".")
        if hidden := len(backup.options) - len(worse) - len(self.relevant(backup)):
            yield paragraph(
                f"{hidden:,} actions that are no better are not shown: add {Option.ALL}."
            )


def document(result: StateExplanation, options: Options) -> Iterator[Block]:
    model, backup = result.model, _readable(result.backup)
    name, criterion = model.states[backup.state], model.criterion
    show = printer_for(as_given(model, backup))
    is_optimum = result.evaluated is None and model.has_choices_to_make
    sheet = Worksheet(model, is_optimum, show, options, criterion.horizon)
    relation = "≈" if isinstance(backup.value, float) and abs(backup.value) < float("inf") else "="
    if not backup.options:
        value = chained(sheet.left_side(backup.state), "=", show(backup.value, backup.bound))
        yield paragraph(f"State {name} is terminal, so there is no backup: ", value, ".")
        return
    subject = f"The backup of state {name}{under(result.evaluated)}"
    yield paragraph(f"{subject}, {with_criterion(criterion)}:")
    yield Equations(sheet.worked(backup, relation, with_names=True))
    yield from sheet.conclusion(backup)
    if backup.bias is not None:
        gain = chained(sheet.gain(backup.state), relation, show(backup.value, backup.bound))
        bias = chained(sheet.value(backup.state), relation, show(backup.bias, backup.bias_bound))
        yield paragraph("The gain is ", gain, ", and the bias ", bias, ".")
    if criterion.horizon:
        yield paragraph("An index counts the steps that are left.")


def _readable(backup: Backup) -> Backup:
    totals = [option.total for option in backup.options if isinstance(option.total, Fraction)]
    if all(abs(each.numerator) * each.denominator < 10**LONGEST_FRACTION for each in totals):
        return backup
    options = []
    for option in backup.options:
        total, bound = Amount.nearest(option.total)
        later = [Successor(s, p, *Amount.nearest(worth)) for s, p, worth, _ in option.successors]
        options.append(option._replace(total=total, bound=bound, successors=later))
    (value, bound), (bias, bias_bound) = map(Amount.nearest, (backup.value, backup.bias or 0))
    return backup._replace(
        options=options, value=value, bias=None if backup.bias is None else bias, bound=bound,
        bias_bound=bias_bound,
    )  # fmt: skip


def _json(number: Exact) -> Any:
    return json_number(constant(number))


def backup_record(model: Model, backup: Backup, is_optimum: bool) -> dict[str, Any]:
    """Under `average`, Q leaves out the gain, and an action that changes the gain has none."""
    gain = backup.gain_included
    entry = {"state": str(model.states[backup.state]), "value": _json(backup.value)}
    if backup.bias is not None:
        entry["bias"] = _json(backup.bias)
    named = [(model.action(option.choice), option) for option in backup.options]
    return entry | {
        "actions": [name for name, o in named if (o.is_best if is_optimum else o.share)],
        "policy": {name: _json(o.share) for name, o in named if o.share},
        "q": {name: _json(o.total - gain) for name, o in named if o.keeps_gain},
    }


def backup_sheet(model: Model, backups: Iterable[Backup]) -> list[Column]:
    """A row for each Q-value, as in `backup_record`, and one for a terminal state."""
    rows: list[tuple[Backup, ActionBackup | None]] = []
    for backup in backups:
        rows += [(backup, o) for o in backup.options if o.keeps_gain] or [(backup, None)]
    q = (o and o.total - b.gain_included for b, o in rows)
    bounds = np.array([(b.bound, o.bound if o else np.nan) for b, o in rows], float).T
    return [
        state_column(model.states, np.array([b.state for b, _ in rows])),
        Column("value", objects(b.value for b, _ in rows), bounds[0], bound_key="error_bound"),
        Column("action", [model.action(o.choice) if o else "" for _, o in rows]),
        Column("q", objects(q), bounds[1]),
    ]


def record(result: StateExplanation, options: Options) -> dict[str, Any]:
    model = result.model
    entry = backup_record(model, result.backup, result.evaluated is None)
    entry["error_bound"] = json_number(float(result.backup.bound))
    if result.backup.bias is not None:
        entry["bias_bound"] = json_number(float(result.backup.bias_bound))
    entry["backup"] = {
        model.action(option.choice): {
            "reward": _json(option.reward),
            "q_bound": json_number(float(option.bound)),
            "next": [
                {
                    "state": str(model.states[s]),
                    "probability": _json(p),
                    "value": _json(v),
                    "error_bound": json_number(float(bound)),
                }
                for s, p, v, bound in option.successors
            ],
        }
        for option in result.backup.options
    }
    return {"criterion": model.criterion.kind, "error_bound": result.error_bound, "states": [entry]}


def sheet(result: StateExplanation, options: Options) -> list[Column]:
    return backup_sheet(result.model, [result.backup])
