"""What a worked solution and a brief key both write."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from mdpdsl.report.document import Block, Cell, Equations, Level, Line, Math, paragraph
from mdpdsl.report.notation import (
    bracketed,
    chained,
    equation,
    flowing,
    kept,
    product,
    short_name,
    symbol,
    total,
)
from mdpdsl.report.views.backup import Worksheet
from mdpdsl.report.wording import separated, under
from mdpdsl.symbolic.backups import backup_in
from mdpdsl.symbolic.derivation import Substitution
from mdpdsl.symbolic.evaluation import Stage
from mdpdsl.symbolic.explanation import GAIN, Explanation
from mdpdsl.symbolic.linear import Linear


@dataclass(frozen=True, eq=False)
class Key(Worksheet):
    """How a whole model's solution is written."""

    result: Explanation = field(kw_only=True)

    def legend(self) -> list[Cell]:
        """Where V(0) stands for V(total=0), the key says so once."""
        first = self.model.states[0]
        if short_name(self.model, 0) == first:
            return []
        return [f"A state is named by its {first.partition('=')[0]}. "]

    def at_the_discount(self, lead: str) -> list[Cell]:
        name, value = self.model.named_discount
        is_said = name and self.model.criterion.discount != 1
        return [lead, chained(symbol(name), "=", self.show(value))] if is_said else []

    def in_time(self) -> str:
        """The right side of an equation with rates or durations, in words."""
        criterion = self.model.criterion
        words = f"the {self.model.reward_word} until the next decision"
        if criterion.is_average:
            return f"{words}, less the gain g over that time, plus the bias expected then"
        return f"{words} plus the {'' if criterion.is_total else 'discounted '}value expected then"

    def bellman_equations(self) -> list[Line]:
        """With the discount as a symbol wherever the model reads it, or else all in numbers."""
        stage, lines = self.result.closed, []
        discount = self.show(stage.process.criterion.discount)
        for state in stage.live:
            options = self.relevant(backup := backup_in(stage, state))
            sides = [self.look_ahead(backup, option, discount) for option in options]
            lines.append(equation(self.left_side(state), self.combined(options, sides)))
        return lines + [equation(self.value(s), self.show(stage.values[s])) for s in _ended(stage)]

    def multichain_equations(self) -> Iterator[Block]:
        """The equations for the gain, then those for the bias, and the actions that are dropped."""
        model, stage, show = self.model, self.result.stages[0], self.show
        lines, dropped = [], []
        for state in stage.live:
            options = [o for o in backup_in(stage, state).options if self.is_optimum or o.share]
            sides = [
                total(product([show(p), self.gain(s)]) for s, p, *_ in sorted(option.successors))
                for option in options
            ]
            lines.append(equation(self.gain(state), self.combined(options, sides)))
            for option, side in zip(options, sides, strict=True):
                if self.is_optimum and not option.keeps_gain:
                    expected = show(stage.process.expect(option.choice, stage.values))
                    own = chained(self.gain(state), "=", show(stage.values[state]))
                    reason = chained(side, "=", expected, ">" if model.minimise else "<", own)
                    lead = (
                        f"In state {model.states[state]}, the action {model.action(option.choice)} "
                        "is dropped, since it leads to a worse gain. With the gains below, "
                    )
                    dropped.append(paragraph(lead, flowing(reason), "."))
        best = ", for the best action," if self.is_optimum else ""
        subject = f"A state's gain g{under(self.result.evaluated)}"
        yield paragraph(*self.legend(), f"{subject} is{best} the gain expected next:")
        yield Equations(lines + [equation(self.gain(s), show(0)) for s in _ended(stage)])
        best = ", for the best of the actions that keep this gain," if self.is_optimum else ""
        yield paragraph(
            f"The bias h is{best} {self.in_time()}:"
            if model.timing
            else f"The gain plus the bias h is{best} the {model.reward_word} expected now plus the "
            "bias expected next:"
        )
        yield Equations(self.bellman_equations())
        yield from dropped

    def final_values(self) -> list[Cell]:
        """Under a horizon, those with no step left, as part of a sentence."""
        last, values = replace(self, steps_left=1), self.result.stages[-1].next_values
        ends = [chained(last.value(s, 1), "=", self.show(value)) for s, value in enumerate(values)]
        return separated(ends, self.options)

    def backwards(self) -> Iterator[tuple["Key", Stage]]:
        """Under a horizon, each decision from the last, with how its backups are written."""
        for left, stage in enumerate(reversed(self.result.stages), 1):
            model = self.model.at_step(stage.process.time)
            yield replace(self, model=model, steps_left=left), stage

    def gains_and_biases(self) -> Equations:
        stage = self.result.stages[0]
        both = ((self.gain, stage.values), (self.value, stage.next_values))
        return Equations([self.show.stated(name(s), x[s]) for s in stage.live for name, x in both])

    def unknown(self, number: int) -> Math:
        return self.named("g")._replace(before=" ") if number == GAIN else self.value(number)

    def linear(self, right: Linear, inserted: Mapping[int, Linear] | None = None) -> Math:
        terms = [self.show(right.constant)]
        for unknown, weight in right.terms.items():
            value = self.unknown(unknown)
            if inserted and unknown in inserted:
                value = kept(self.linear(inserted[unknown]))
                if weight != 1 and value.level >= Level.PRODUCT and not value.text[-1].isdecimal():
                    value = bracketed(value)
            terms.append(product([self.show(weight), value]))
        return total(terms)

    def in_short(self, step: Substitution) -> Line:
        sides = [self.linear(step.before, step.inserted)] if step.inserted else []
        return equation(self.unknown(step.unknown), *sides, self.linear(step.after))


def _ended(stage: Stage) -> list[int]:
    return [s for s, taken in enumerate(stage.rule) if not taken and s not in stage.missing]
