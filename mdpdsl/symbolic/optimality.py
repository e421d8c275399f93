"""When a policy is optimal: one test, which both finds the policy and bounds where it holds."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

from mdpdsl.solvers.methods.backward_induction import backward_induction
from mdpdsl.solvers.methods.policy_iteration import policy_iteration
from mdpdsl.symbolic.evaluation import Stage, look_ahead, stages_of, step_back
from mdpdsl.symbolic.process import Rule, SymbolicProcess, shares_at
from mdpdsl.symbolic.ratios import Exact, Point, Ratio, value_at


class Condition(NamedTuple):
    """`margin` is at least 0, or above it. `choice` is the rival that it keeps out, if any."""

    margin: Exact
    is_strict: bool = False
    choice: int | None = None
    time: int = 0
    """The step whose model has that choice."""

    @property
    def ratio(self) -> Ratio:
        """The `Verdict` on a best policy keeps only the margins that hold a symbol."""
        assert isinstance(self.margin, Ratio)
        return self.margin


class NoValue(NamedTuple):
    """At discount 1, a state that has no value."""

    state: int
    is_unbounded: bool
    """Otherwise its total has no limit."""


class Verdict(NamedTuple):
    """A policy's formulas, which are the answer wherever all the conditions hold."""

    stages: list[Stage]
    conditions: list[Condition]
    fault: NoValue | None

    def holds_at(self, point: Point) -> bool:
        """For a point at which no margin with a symbol is 0."""
        return all(value_at(each.margin, point) > 0 for each in self.conditions)


def margins(stage: Stage, state: int, choice: int) -> list[Exact]:
    """How far a choice falls short of the rule. The first margin that is not 0 decides.

    A rule is optimal if no choice comes out ahead. Without a discount, gain comes before bias;
    and at discount 1 a third term tells whether to stay in a free loop (Veinott's bias optimality).
    """
    process, run = stage.process, stage.long_run
    if run is None:
        return [-process.sign * stage.advantage(state, choice)]
    gain, bias = run.gain[state], run.bias[state]
    time = process.time_of(choice) if process.criterion.is_average else 1
    found = [
        gain - process.expect(choice, run.gain),
        time * gain + bias - look_ahead(process, choice, run.bias),
    ]
    if process.criterion.is_total and choice in process.looping:
        found.append(bias + run.third[state] - process.expect(choice, run.third))
    return [process.sign * margin for margin in found]


def best_rules(process: SymbolicProcess, start: Sequence[Rule] | None = None) -> list[Rule]:
    """The optimal rules of a process without symbols. A tie goes to the `start`."""
    steps = map(process.at_step, range(max(1, process.criterion.horizon)))
    start = start or [[dict.fromkeys(own[:1], Fraction(1)) for own in at.choices] for at in steps]

    def backup(time: int, later: Stage | None) -> Stage:
        rule = _improved(step_back(process, time, start[time], later), start[time])
        for state in process.at_step(time).unknown(len(start) - time):
            rule[state] = {}
        return step_back(process, time, rule, later)

    if process.criterion.has_horizon:
        return [stage.rule for stage in backward_induction(len(start), None, backup)][::-1]
    *_, stage = policy_iteration(
        start[0],
        evaluate=lambda rule: stages_of(process, [rule])[0],
        improve=lambda stage: _improved(stage, stage.rule),
        key=lambda rule: tuple(map(tuple, rule)),
    )
    # Without a discount, a tied choice can close a loop and change the values.
    return [stage.rule if stage.long_run else _improved(stage, start[0])]


def _improved(stage: Stage, preferred: Rule) -> Rule:
    rule = list(preferred)
    for state, choices in enumerate(stage.process.choices):
        if len(choices) > 1:
            # The 0 stands for a third margin where there is none.
            behind = {c: [*margins(stage, state, c), 0][:3] for c in [*preferred[state], *choices]}
            rule[state] = {min(behind, key=behind.__getitem__): Fraction(1)}
    return rule


def verdict_on(
    process: SymbolicProcess, rules: Sequence[Rule], point: Point, is_best: bool
) -> Verdict:
    """Work out the formulas of rules that are given, or are to be the best at the point."""
    stages = [replace(stage, is_best=is_best) for stage in stages_of(process, rules)]
    conditions, fault = _loop_conditions(stages[0], point)
    if is_best and not (fault and fault.is_unbounded):
        conditions += [each for stage in stages for each in _rival_conditions(stage, point)]
        for state in _breaking_even(stages[0]):
            # Going round would beat a value below 0 time and again, without settling.
            margin = process.sign * stages[0].values[state]
            if value_at(margin, point) < 0:
                margin, fault = -margin, fault or NoValue(state, False)
            conditions.append(Condition(margin))
    in_doubt = [each for each in conditions if isinstance(each.margin, Ratio) or each.margin < 0]
    return Verdict(stages, in_doubt, fault)


def verdict_at(
    process: SymbolicProcess, rules: Sequence[Rule], point: Point, is_best: bool
) -> Verdict:
    """The same in numbers, where an edge may have vanished or the discount have become 1."""
    return verdict_on(process.at(point), [shares_at(rule, point) for rule in rules], {}, is_best)


def _breaking_even(stage: Stage) -> list[int]:
    """At discount 1, the states on loops that win just what they lose."""
    process = stage.process
    if not process.criterion.is_total:
        return []
    owner = {
        choice: state
        for state, choices in enumerate(process.choices)
        for choice in process.looping.intersection(choices)
        if not isinstance(stage.values[state], float) and not stage.advantage(state, choice)
    }
    return sorted({owner[choice] for choice in process.loops_among(set(owner))})


def _rival_conditions(stage: Stage, point: Point) -> Iterator[Condition]:
    for state, taken in enumerate(stage.rule):
        for choice in (c for c in stage.process.choices[state] if taken and c not in taken):
            found = margins(stage, state, choice)
            for level, margin in enumerate(found, 1):
                decides = value_at(margin, point) != 0
                yield Condition(margin, decides and level < len(found), choice, stage.process.time)
                if decides:
                    break


def _loop_conditions(stage: Stage, point: Point) -> tuple[list[Condition], NoValue | None]:
    """At discount 1, every loop of the policy must lose, or pay nothing at all."""
    process, run = stage.process, stage.long_run
    if run is None or not process.criterion.is_total:
        return [], None
    conditions, fault = [], None
    for states, gain in zip(run.classes, run.class_gains, strict=True):
        if process.sign * value_at(gain, point) > 0:
            return [Condition(process.sign * gain, True)], NoValue(min(states), True)
        conditions.append(Condition(-process.sign * gain, True))
        if not gain and any(run.chain[state].constant for state in states):
            fault = NoValue(min(states), False)
    return conditions, fault
