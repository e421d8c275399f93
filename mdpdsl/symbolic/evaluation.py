"""The value of a policy under each criterion, in fractions or in rational functions."""

from collections.abc import Sequence, Set
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from math import inf

import numpy as np

from mdpdsl.model.arithmetic import Objects, objects
from mdpdsl.model.transitions import offsets, reduce_segments
from mdpdsl.runtime.errors import MdpError
from mdpdsl.runtime.options import Option
from mdpdsl.solvers.methods.backward_induction import backward_induction
from mdpdsl.solvers.numerics.absorbing import ByResidual
from mdpdsl.solvers.numerics.long_run import LongRun
from mdpdsl.symbolic.linear import Linear, SymbolicSolver, System, solve_system
from mdpdsl.symbolic.process import Distribution, Rule, SymbolicProcess, rows_of
from mdpdsl.symbolic.ratios import Exact, Ratio

Vector = Sequence[Exact]
"""A number for each state."""

ZERO = Fraction(0)


def chain_of(process: SymbolicProcess, rule: Rule, discount: Exact = 1) -> System:
    """The Bellman equations of a rule: each state's reward, and its discounted moves."""
    system = {}
    for state, taken in enumerate(rule):
        transitions: Distribution = {}
        for choice, share in taken.items():
            for target, probability in process.transitions[choice].items():
                transitions[target] = transitions.get(target, 0) + share * probability
        reward = sum(share * process.rewards[choice] for choice, share in taken.items())
        system[state] = Linear(
            reward if taken else process.terminal_values[state],
            {target: discount * p for target, p in transitions.items() if discount and p},
        )
    return system


@dataclass(frozen=True, eq=False)
class LaurentSeries:
    """The gain g, the bias h and a third term w of a chain's value as the discount nears 1.

    They solve g = Pg, τg + h = r + Ph and h + w = Pw, and h and w have a long-run mean of 0.
    """

    chain: System
    times: Vector = ()
    """τ: how long a step from each state takes, if that is not 1."""

    @cached_property
    def holding(self) -> Objects:
        """τ, also for the state after the end."""
        return objects([*(self.times or [Fraction(1)] * len(self.chain)), Fraction(1)])

    @cached_property
    def _run(self) -> LongRun:
        """A terminal state pays its value, and moves to one more state, which pays nothing."""
        end = {len(self.chain): Fraction(1)}
        run = LongRun(rows_of([step.terms or end for step in self.chain.values()] + [end]))
        run.system = ByResidual(run.stopped, solver=SymbolicSolver)
        return run

    @cached_property
    def classes(self) -> list[Distribution]:
        """The stationary distribution of each class that never ends."""
        groups = np.split(self._run.members, self._run.sizes.cumsum()[:-1])
        endless = (group.tolist() for group in groups if group[0] < len(self.chain))
        return [{state: self._run.shares.values[state] for state in group} for group in endless]

    @cached_property
    def shares_of_time(self) -> Vector:
        """Each state's share within its class. A terminal state is a class of its own."""
        shares: list[Exact] = [Fraction(not step.terms) for step in self.chain.values()]
        for visits in self.classes:
            times = {state: share * self.holding[state] for state, share in visits.items()}
            whole = sum(times.values())
            for state, time in times.items():
                shares[state] = time / whole
        return shares

    @cached_property
    def class_gains(self) -> list[Exact]:
        return [self.gain[min(each)] for each in self.classes]

    @cached_property
    def gain(self) -> Vector:
        rewards = objects([*(step.constant for step in self.chain.values()), ZERO])
        return list(self._mean(rewards)[:-1])

    @cached_property
    def bias(self) -> Vector:
        return self._centred(
            [step.constant - self.holding[s] * self.gain[s] for s, step in self.chain.items()]
        )

    @cached_property
    def third(self) -> Vector:
        return self._centred(
            [-self.bias[s] if step.terms else Fraction(0) for s, step in self.chain.items()]
        )

    def _mean(self, values: Objects) -> Objects:
        """The long-run mean from each state. The shares are known, so no class is solved again."""
        run = self._run

        def each_step(values: Objects) -> Objects:
            terms = (run.shares.values * values)[run.members]
            return reduce_segments(np.add, terms, offsets(run.sizes))

        means = each_step(values) / each_step(self.holding) if self.times else each_step(values)
        return run.eventually(means).values

    def _centred(self, rewards: Vector) -> Vector:
        """The solution of x = rewards + Px that has mean 0 in every class."""
        relative = self._run.relative_values(objects([*rewards, ZERO])).values
        return list((relative - self._mean(relative * self.holding))[:-1])


@dataclass(frozen=True, eq=False)
class Stage:
    """A rule and its values. Under a horizon there is one for each step."""

    process: SymbolicProcess
    rule: Rule
    values: Vector
    next_values: Vector
    """What a next state is worth: its value, its value a step later, or its bias."""
    long_run: LaurentSeries | None = None
    is_best: bool = False
    """Whether the rule is known to be optimal."""
    missing_next: Set[int] | None = None
    """Under a horizon, what is `missing` a step later."""

    @property
    def live(self) -> list[int]:
        """The states in which the rule takes some action."""
        return [state for state, taken in enumerate(self.rule) if taken]

    @cached_property
    def missing(self) -> Set[int]:
        """The states that have no value. What `values` holds for them must not be shown."""
        choices = self.process.choices
        gaps = {state for state, taken in enumerate(self.rule) if choices[state] and not taken}
        return gaps | self.process.unknown(1)

    def valued_choices(self, state: int) -> list[int]:
        """Those that have a Q-value."""
        missing = self.missing if self.missing_next is None else self.missing_next
        choices = self.process.choices[state] if self.rule[state] else ()
        return [
            choice for choice in choices if missing.isdisjoint(self.process.transitions[choice])
        ]

    def q(self, state: int, choice: int) -> Exact:
        """Under `average`, a choice that changes the gain is infinitely better or worse."""
        process = self.process
        worst = -process.sign * inf
        if any(
            isinstance(self.next_values[target], float) for target in process.transitions[choice]
        ):
            return worst
        is_average, never_ends = process.criterion.is_average, choice in process.never_ends
        if not (is_average or (never_ends and process.criterion.is_total)):
            return look_ahead(process, choice, self.next_values)
        gain = self.values[state] if is_average else ZERO
        later = process.rewards[choice] if never_ends else process.expect(choice, self.values)
        if not (change := later - gain):
            if not is_average:
                return ZERO
            return look_ahead(process, choice, self.next_values) - process.time_of(choice) * gain
        if not isinstance(change, Ratio):
            return inf if change > 0 else -inf
        if self.is_best:
            return worst
        raise MdpError(
            f"an action changes the gain by {change}, so its Q is ∞ or −∞ by the sign of that",
            hint=f"leave out {Option.Q}, or use `evaluate` at given values",
        )

    def advantage(self, state: int, choice: int) -> Exact:
        is_average = self.process.criterion.is_average
        q, value = self.q(state, choice), (self.next_values if is_average else self.values)[state]
        if q == value:
            return ZERO
        return q if isinstance(q, float) else -value if isinstance(value, float) else q - value


def look_ahead(process: SymbolicProcess, choice: int, values: Vector) -> Exact:
    """r + γPV for one choice, since formulas are too costly to work out for all."""
    return process.rewards[choice] + process.discount * process.expect(choice, values)


def stages_of(process: SymbolicProcess, rules: Sequence[Rule]) -> list[Stage]:
    """First decision first. At discount 1, a gain other than 0 counts as a loss without bound."""
    kind, _, horizon, _ = process.criterion
    rule = rules[0]
    if kind == "discounted":
        values = solve_system(chain_of(process, rule, process.discount))
        return [Stage(process, rule, values, values)]
    if kind == "horizon":
        stages = backward_induction(
            horizon, None, lambda t, later: step_back(process, t, rules[t], later)
        )
        return list(stages)[::-1]
    if kind == "average":
        times = [
            sum(share * process.times[choice] for choice, share in taken.items()) if taken else 1
            for taken in (rule if process.times else ())
        ]
        run = LaurentSeries(chain_of(process, rule), times)
        return [Stage(process, rule, run.gain, run.bias, run)]
    run = LaurentSeries(chain_of(process, rule))
    values = [-process.sign * inf if g else h for g, h in zip(run.gain, run.bias, strict=True)]
    return [Stage(process, rule, values, values, run)]


def step_back(whole: SymbolicProcess, time: int, rule: Rule, later: Stage | None) -> Stage:
    """Follow the rule for one step. After the last decision, nothing comes `later`."""
    process, end = whole.at_step(time), whole.at_step(whole.criterion.horizon)
    next_values, missing = (later.values, later.missing) if later else (end.terminal_values, set())
    values = [
        sum(p * look_ahead(process, c, next_values) for c, p in taken.items()) if taken else ended
        for taken, ended in zip(rule, process.terminal_values, strict=True)
    ]
    return Stage(process, rule, values, next_values, missing_next=missing)
