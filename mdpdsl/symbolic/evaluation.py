"""The value of a policy under each criterion, in fractions or in rational functions."""

from __future__ import annotations

from collections.abc import Sequence, Set
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from math import inf

from mdpdsl.model.arithmetic import Number
from mdpdsl.runtime import progress
from mdpdsl.runtime.errors import MdpError
from mdpdsl.symbolic.linear import Linear, System, solve_system
from mdpdsl.symbolic.process import Process, Rule, Shares, components
from mdpdsl.symbolic.ratios import Ratio

Vector = Sequence[Number]
"""A number for each state."""

ZERO = Fraction(0)


def chain_of(process: Process, rule: Rule, discount: Number = 1) -> System:
    """The Bellman equations of a rule: each state's reward, and its discounted moves."""
    system = {}
    for state, taken in enumerate(rule):
        moves: Shares = {}
        for choice, share in taken.items():
            for target, probability in process.moves[choice].items():
                moves[target] = moves.get(target, 0) + share * probability
        reward = sum(share * process.rewards[choice] for choice, share in taken.items())
        system[state] = Linear(
            reward if taken else process.resting[state],
            {target: discount * p for target, p in moves.items() if discount and p},
        )
    return system


@dataclass(frozen=True, eq=False)
class LongRun:
    """The gain g, the bias h and a third term w of a chain's value as the discount nears 1.

    They solve g = Pg, g + h = r + Ph and h + w = Pw, and h and w have stationary mean 0.
    """

    chain: System

    @cached_property
    def classes(self) -> list[Shares]:
        """The stationary distribution of each class that never ends."""
        successors = {state: step.terms for state, step in self.chain.items()}
        return [
            self._stationary(group)
            for group in components(successors)
            if {target for state in group for target in successors[state]} == set(group)
        ]

    def _stationary(self, group: list[int]) -> Shares:
        """In proportion to the visits between two visits to the first state."""
        inflow: dict[int, Shares] = {state: {} for state in group}
        for state in group:
            for target, probability in self.chain[state].terms.items():
                inflow[target][state] = probability
        system = {state: Linear(ZERO, sources) for state, sources in inflow.items()}
        visits = solve_system(system | {group[0]: Linear(Fraction(1), {})})
        total = sum(visits.values())
        return {state: visits[state] / total for state in group}

    @cached_property
    def class_gains(self) -> list[Number]:
        return [sum(p * self.chain[s].constant for s, p in each.items()) for each in self.classes]

    @cached_property
    def gain(self) -> Vector:
        known = {s: g for each, g in zip(self.classes, self.class_gains, strict=True) for s in each}
        nothing = [ZERO] * len(self.chain)
        return self._sum(nothing, known) if any(known.values()) else nothing

    @cached_property
    def bias(self) -> Vector:
        return self._centred([step.constant - self.gain[s] for s, step in self.chain.items()])

    @cached_property
    def third(self) -> Vector:
        return self._centred([-self.bias[s] * bool(step.terms) for s, step in self.chain.items()])

    def _centred(self, rewards: Vector) -> Vector:
        """The solution of x = rewards + Px that has mean 0 in every class."""
        known: dict[int, Number] = {}
        for each in self.classes:
            system = {state: Linear(rewards[state], self.chain[state].terms) for state in each}
            relative = solve_system(system | {min(each): Linear(ZERO, {})})
            mean = sum(share * relative[state] for state, share in each.items())
            known |= {state: relative[state] - mean for state in each}
        return self._sum(rewards, known)

    def _sum(self, rewards: Vector, known: dict[int, Number]) -> Vector:
        """The rewards until a state of known value is reached, and that value."""
        system = {state: Linear(rewards[state], step.terms) for state, step in self.chain.items()}
        return _listed(solve_system(system | {s: Linear(x, {}) for s, x in known.items()}))


@dataclass(frozen=True, eq=False)
class Stage:
    """A rule and its values. Under a horizon there is one for each step."""

    process: Process
    rule: Rule
    values: Vector
    ahead: Vector
    """What a next state is worth: its value, its value a step later, or its bias."""
    long_run: LongRun | None = None
    is_best: bool = False
    """Whether the rule is known to be optimal."""
    missing_ahead: Set[int] | None = None
    """Under a horizon, what is `missing` a step later."""

    @cached_property
    def missing(self) -> Set[int]:
        """The states that have no value. What `values` holds for them must not be shown."""
        choices = self.process.choices
        gaps = {state for state, taken in enumerate(self.rule) if choices[state] and not taken}
        return gaps | self.process.unknown(1)

    def valued_choices(self, state: int) -> list[int]:
        """Those that have a Q-value."""
        missing = self.missing if self.missing_ahead is None else self.missing_ahead
        choices = self.process.choices[state] if self.rule[state] else ()
        return [choice for choice in choices if missing.isdisjoint(self.process.moves[choice])]

    def q(self, state: int, choice: int) -> Number:
        """Under `average`, a choice that changes the gain is infinitely better or worse."""
        process = self.process
        worst = -process.sense * inf
        if any(isinstance(self.ahead[target], float) for target in process.moves[choice]):
            return worst
        if not process.criterion.is_average:
            return look_ahead(process, choice, self.ahead)
        change = process.expect(choice, self.values) - self.values[state]
        if not change:
            return look_ahead(process, choice, self.ahead) - self.values[state]
        if not isinstance(change, Ratio):
            return inf if change > 0 else -inf
        if self.is_best:
            return worst
        raise MdpError(
            f"an action changes the gain by {change}, so its Q is ∞ or −∞ by the sign of that",
            hint="leave out --q, or use `evaluate` at given values",
        )

    def advantage(self, state: int, choice: int) -> Number:
        is_average = self.process.criterion.is_average
        q, value = self.q(state, choice), (self.ahead if is_average else self.values)[state]
        if q == value:
            return ZERO
        return q if isinstance(q, float) else -value if isinstance(value, float) else q - value


def look_ahead(process: Process, choice: int, values: Vector) -> Number:
    return process.rewards[choice] + process.criterion.discount * process.expect(choice, values)


def stages_of(process: Process, rules: Sequence[Rule]) -> list[Stage]:
    """First decision first. At discount 1, a gain other than 0 counts as a loss without bound."""
    kind, discount, horizon = process.criterion
    rule = rules[0]
    if kind == "discounted":
        values = _listed(solve_system(chain_of(process, rule, discount)))
        return [Stage(process, rule, values, values)]
    if kind == "horizon":
        stages: list[Stage] = []
        for rule in reversed(rules):
            progress.report("working back from the last step", len(stages) / horizon)
            stage = step_back(process, rule, stages[-1].values if stages else process.resting)
            stages.append(replace(stage, missing_ahead=stages[-1].missing if stages else set()))
        return stages[::-1]
    run = LongRun(chain_of(process, rule))
    if kind == "average":
        return [Stage(process, rule, run.gain, run.bias, run)]
    values = [-process.sense * inf if g else h for g, h in zip(run.gain, run.bias, strict=True)]
    return [Stage(process, rule, values, values, run)]


def step_back(process: Process, rule: Rule, ahead: Vector) -> Stage:
    values = [
        sum(p * look_ahead(process, c, ahead) for c, p in taken.items()) if taken else resting
        for taken, resting in zip(rule, process.resting, strict=True)
    ]
    return Stage(process, rule, values, ahead)


def _listed(values: dict[int, Number]) -> Vector:
    return [values[state] for state in range(len(values))]
