"""A linear program and its dual, their solutions, and why those are optimal."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from mdpdsl.model.arithmetic import Number
from mdpdsl.report.algebra import printer_for, with_decimal
from mdpdsl.report.columns import Column, records, table_of
from mdpdsl.report.document import Block, Equations, Heading, Line, Math, Options, paragraph
from mdpdsl.report.figures import json_number
from mdpdsl.report.notation import (
    applied,
    chained,
    equation,
    kept,
    letter,
    product,
    short_name,
    steps,
    subscripted,
    total,
)
from mdpdsl.report.wording import is_chain, reduction_note
from mdpdsl.symbolic.program_explanation import Pair, ProgramExplanation


def document(result: ProgramExplanation, options: Options) -> list[Block]:
    page = _Page(result)
    return [
        *reduction_note(result.model),
        Heading("The primal"), *page.primal(),
        Heading("The dual"), *page.dual(),
        Heading("Their solutions"), *page.solutions(),
        Heading("The objectives agree"), *page.objectives(),
    ]  # fmt: skip


class _Page:
    def __init__(self, result: ProgramExplanation) -> None:
        self.result, self.model = result, result.model
        self.is_average = result.model.criterion.is_average
        given = [n for pair in result.pairs for n in (pair.reward, *pair.successors.values())]
        self.show = printer_for([*given, result.model.discount])

    def named(self, name: str, unknown: int, *action: str) -> Math:
        state, left, _ = self.result.unknowns[unknown]
        state = short_name(self.model, self.model.states.index(state))
        actions = [each for each in action if each != "step" or not is_chain(self.model)]
        return applied(subscripted(letter(name), left) if left else letter(name), state, *actions)

    def value(self, unknown: int) -> Math:
        return self.named("g" if self.is_average else "V", unknown)

    def flow(self, pair: Pair, name: str = "x") -> Math:
        return self.named(name, pair.unknown, *([pair.action] if pair.action else []))

    def price(self, k: int) -> Math:
        return subscripted(letter("λ"), k + 1) if len(self.result.prices) > 1 else letter("λ")

    def weighted(self, terms: Iterable[tuple[Number, Math]]) -> Math:
        return total(product([self.show(weight), term]) for weight, term in terms if weight)

    def discounted(self, terms: Iterable[tuple[Number, Math]]) -> list[Math]:
        """Without a discount the terms stay apart, so that a long sum can break between them."""
        parts = [self.weighted([term]) for term in terms if term[0]]
        if self.model.discount == 1 or not parts:
            return parts
        return [self.weighted([(self.model.discount, total(parts))])]

    def primal_objective(self, with_numbers: bool = False) -> Math:
        result = self.result
        terms = [(each.weight, self.value(k)) for k, each in enumerate(result.unknowns)]
        for k, constraint in enumerate(self.model.constraints):
            terms.append((result.charges[k] * constraint.bound, self.price(k)))
        if with_numbers:
            pairs = zip(terms, (*result.values, *result.prices), strict=True)
            terms = [(weight, kept(self.show(number))) for (weight, _), number in pairs]
        return total([self.weighted(terms), self.show(result.constant)])

    def dual_objective(self, with_numbers: bool = False) -> Math:
        terms = (
            (pair.reward, kept(self.show(x)) if with_numbers else self.flow(pair))
            for pair, x in zip(self.result.pairs, self.result.occupancy, strict=True)
            if x or not with_numbers
        )
        return total([self.weighted(terms), self.show(self.result.constant)])

    def primal(self) -> Iterator[Block]:
        result, model = self.result, self.model
        relation, aim = ("≤", "Maximise") if model.minimise else ("≥", "Minimise")
        subject = "a gain g and a bias h" if self.is_average else "a value V"
        notes = [f"There is {subject} for each state, weighted by its chance of being the start."]
        if model.criterion.horizon:
            notes.append("An index counts the steps that are left.")
        if not self.is_average and (model.terminal_values.any() or model.final_values.any()):
            notes.append(
                f"Values at the end are known, and count as part of the {model.reward_word}s."
            )
        if any(pair.action == "(stay)" for pair in result.pairs):
            notes.append("The action (stay) is to go on for ever, for nothing.")
        if model.constraints:
            notes.append("Each constraint's measure is charged at a price λ ≥ 0.")
        yield paragraph(" ".join(notes), f" {aim}")
        yield Equations(steps(letter("z"), self.primal_objective()))
        yield paragraph("subject to one constraint for each state and action:")
        lines, gains, ahead = [], [], "h" if self.is_average else "V"
        for pair in result.pairs:
            value = self.value(pair.unknown)
            left = [value, self.named("h", pair.unknown)] if self.is_average else [value]
            charges = enumerate(zip(result.charges, pair.amounts, strict=True))
            right = [
                self.show(pair.reward),
                self.weighted((-sign * amount, self.price(k)) for k, (sign, amount) in charges),
                *self.discounted((p, self.named(ahead, s)) for s, p in pair.successors.items()),
            ]
            lines.append(equation(total(left), total(right), relation=relation))
            later = self.weighted((p, self.value(s)) for s, p in pair.successors.items())
            gains.append(equation(value, later, relation=relation))
        yield Equations(lines)
        if self.is_average:
            yield paragraph("and no action may lead to a better gain:")
            yield Equations(list(dict.fromkeys(gains)))

    def dual(self) -> Iterator[Block]:
        discounted = "discounted " if self.model.discount != 1 else ""
        meaning = f"the expected {discounted}number of times"
        meaning = "the long-run share of steps in which" if self.is_average else f"{meaning} that"
        yield paragraph(
            f"There is an occupancy x ≥ 0 for each state and action: {meaning} it is taken. "
            f"{'Minimise' if self.model.minimise else 'Maximise'}"
        )
        yield Equations(steps(letter("w"), self.dual_objective()))
        yield paragraph("subject to the flow out of each state being the flow into it:")
        yield Equations(list(self.balances("x", from_start=not self.is_average)))
        if self.is_average:
            yield paragraph("and a transient flow y ≥ 0 carrying the start to those shares:")
            yield Equations(list(self.balances("y", from_start=True)))
        if self.model.constraints:
            yield paragraph("and to the constraints on the measures:")
            yield Equations(list(self.limits()))

    def balances(self, name: str, from_start: bool) -> Iterator[Line]:
        pairs = self.result.pairs
        for k, unknown in enumerate(self.result.unknowns):
            names = dict.fromkeys(["x", name])
            leaving = total(
                self.flow(pair, n) for n in names for pair in pairs if pair.unknown == k
            )
            entering = self.discounted((p.successors.get(k, 0), self.flow(p, name)) for p in pairs)
            right = total([self.show(unknown.weight * from_start), *entering])
            yield equation(leaving, right)

    def limits(self) -> Iterator[Line]:
        for k, constraint in enumerate(self.model.constraints):
            left = self.weighted((pair.amounts[k], self.flow(pair)) for pair in self.result.pairs)
            relation = "≤" if constraint.relation == "<=" else "≥"
            yield equation(left, self.show(constraint.bound), relation=relation)

    def solutions(self) -> Iterator[Block]:
        result = self.result
        known = [(self.value(k), value) for k, value in enumerate(result.values)]
        known += [(self.named("h", k), bias) for k, bias in enumerate(result.bias)]
        known += [(self.price(k), price) for k, price in enumerate(result.prices)]
        yield paragraph("The simplex method gives an optimal solution of the primal:")
        yield Equations([self.show.stated(name, x) for name, x in known])
        yield paragraph(
            "and one of the dual. A constraint of the primal is tight if it has no slack, and "
            "only a tight one has an occupancy (complementary slackness):"
        )
        yield table_of(list(sheet(result, Options())))
        for k, constraint in enumerate(self.model.constraints):
            amount = _amount(result, k)
            verdict = "tight" if amount == constraint.bound else "slack"
            yield paragraph(
                f"The constraint {constraint} is {verdict}: the total is ", self.show(amount),
                ", and ", chained(self.price(k), "=", self.show(result.prices[k])), ".",
            )  # fmt: skip

    def objectives(self) -> Iterator[Block]:
        result = self.result
        for name, terms, value in (
            ("z", self.primal_objective(with_numbers=True), result.primal_objective),
            ("w", self.dual_objective(with_numbers=True), result.dual_objective),
        ):
            *lines, last = steps(letter(name), terms, self.show(value))
            yield Equations([*lines, with_decimal(last, value)])
        yield paragraph(
            f"Every feasible w is {'at least' if self.model.minimise else 'at most'} every "
            "feasible z. These two are equal, so both solutions are optimal."
        )


def _amount(result: ProgramExplanation, k: int) -> Number:
    return sum(pair.amounts[k] * x for pair, x in zip(result.pairs, result.occupancy, strict=True))


def sheet(result: ProgramExplanation, options: Options) -> Iterator[Column]:
    owners = [result.unknowns[pair.unknown] for pair in result.pairs]
    if result.model.criterion.horizon:
        yield Column("steps left", np.array([owner.steps_left for owner in owners]))
    yield Column("state", [owner.state for owner in owners])
    yield Column("action", [pair.action for pair in result.pairs])
    yield Column("slack", result.slacks)
    yield Column("tight", ["no" if slack else "yes" for slack in result.slacks])
    yield Column("occupancy", result.occupancy)
    if len(result.transient):
        yield Column("transient", result.transient)


def record(result: ProgramExplanation, options: Options) -> dict[str, Any]:
    states: list[dict[str, Any]] = []
    for k, (state, left, weight) in enumerate(result.unknowns):
        numbers = {"weight": weight, "value": result.values[k]}
        numbers |= {"bias": result.bias[k]} if len(result.bias) else {}
        states.append({"state": state} | ({"steps_left": left} if left else {}))
        states[k] |= {key: json_number(number) for key, number in numbers.items()}
    for pair, row in zip(result.pairs, records(sheet(result, options)), strict=True):
        for key in ("slack", "occupancy", "transient"):
            if key in row:
                states[pair.unknown].setdefault(key, {})[pair.action] = row[key]
    constraints = [
        {"constraint": str(c), "total": json_number(_amount(result, k)), "price": json_number(x)}
        for k, (c, x) in enumerate(zip(result.model.constraints, result.prices, strict=True))
    ]
    return {
        "criterion": result.model.criterion.kind,
        "primal_objective": json_number(result.primal_objective),
        "dual_objective": json_number(result.dual_objective),
        "states": states,
        "constraints": constraints,
    }
