"""Compile a model that lists its transitions."""

from collections.abc import Sequence
from fractions import Fraction
from functools import partial
from itertools import chain

import numpy as np

from mdpdsl.compiler.evaluation import builtins, graph
from mdpdsl.compiler.evaluation.branches import Branches, normalised
from mdpdsl.compiler.evaluation.columns import RowError, as_numbers
from mdpdsl.compiler.evaluation.layers import (
    DURATION,
    IS_RACE,
    RATE,
    REWARD,
    Amount,
    Layer,
    Steps,
    flow_of,
    payoff_keys,
    reduce_steps,
)
from mdpdsl.compiler.evaluation.operations import Operation
from mdpdsl.compiler.evaluation.values import Value
from mdpdsl.compiler.lowering.distributions import (
    Written,
    lower_distribution,
    probability_check,
    time_check,
)
from mdpdsl.compiler.lowering.parameters import Globals
from mdpdsl.compiler.lowering.scope import Scope
from mdpdsl.compiler.state_space.structure import Structure, arrow_terms, without_choices
from mdpdsl.language import syntax
from mdpdsl.language.labels import misspelt_sources
from mdpdsl.model.actions import Action, numbered
from mdpdsl.model.arithmetic import Array, Indices, zeros
from mdpdsl.model.source import Settings
from mdpdsl.model.states import States
from mdpdsl.model.transitions import Rows, offsets
from mdpdsl.runtime.errors import MAX_ERRORS, MdpError, Span, did_you_mean, raise_together

AS_REWARD = builtins.PAYOFF._replace(name="reward")
"""As `PAYOFF`, for an amount that may be infinitely bad."""
Subject = tuple[str, Sequence[syntax.Outcome]]
"""A choice or the start, as a message names it, with its outcomes."""


class ArrowCompiler:
    def __init__(self, names: Globals, settings: Settings) -> None:
        self.names, self.program, self.settings = names, names.program, settings
        self.numbers = partial(as_numbers, arithmetic=names.arithmetic)
        self.is_probability = probability_check(names)
        self.is_rate, self.is_duration = time_check(names, "rate"), time_check(names, "duration")
        self.errors: list[MdpError] = []
        self.index = {state: index for index, state in enumerate(self.program.arrow_states)}
        self.by_state: dict[str, dict[str, list[syntax.Outcome]]] = {s: {} for s in self.index}
        for source, action, outcomes, _ in self.program.all(syntax.Arrow):
            self.by_state[source.text].setdefault(action, []).extend(outcomes)
        self.first_choice = offsets(np.array(list(map(len, self.by_state.values()))))

    def at_step(self, time: int) -> "ArrowCompiler":
        return ArrowCompiler(self.names.at_step(time), self.settings)

    def states(self) -> States:
        return States((), list(self.index))

    def structure(self, is_over: bool = False) -> Structure:
        if is_over:
            ends = self._listed_values(self.program.all(syntax.TerminalList))
            return without_choices(ends + self._final_values(), self.names, self.settings)
        labels: dict[str, int] = {}
        action_of = numbered(chain.from_iterable(self.by_state.values()), labels)
        layer, rates = self._layer()
        entry = np.arange(len(action_of), dtype=np.int32)
        sure = {REWARD: self._state_rewards()}
        if self.program.is_timed:
            sure = self._with_races(sure[REWARD], rates)
        terminal_values = self._listed_values(self.program.all(syntax.TerminalList))
        raise_together(self.errors)
        keys = payoff_keys(self.program)
        steps = Steps(entry, sure, [layer], terms=2)
        return Structure(
            list(map(Action, labels)),
            self.first_choice,
            action_of,
            reduce_steps(steps, keys, self.names.arithmetic, self.settings.keep_outcomes),
            terminal_values,
            self._final_values,
            arrow_terms(self.names),
            list(misspelt_sources(self.program)),
        ).feasible(self.program.worst)

    def _value(self, expression: syntax.Expression | None, check: Operation, default: int) -> Value:
        if expression is None:
            return default
        # Files of a hundred thousand lines hold little but plain, harmless numbers.
        if isinstance(expression, syntax.Literal) and type(expression.value) not in (str, bool):
            numerator, denominator = expression.value.as_integer_ratio()  # type: ignore[union-attr]
            is_probability = check is self.is_probability and 0 <= numerator <= denominator
            is_payoff = check in (builtins.PAYOFF, AS_REWARD) and abs(numerator) < 10**50
            if is_probability or is_payoff:
                return expression.value
        try:
            if check is AS_REWARD:
                return Scope(self.names).reward(expression).value
            return self.names.value(expression, check)
        except MdpError as error:
            self.errors.append(error)
            return default

    def _possible(self, outcomes: Sequence[syntax.Outcome]) -> list[tuple[syntax.Outcome, Value]]:
        chances = [(o, self._value(o.probability, self.is_probability, 1)) for o in outcomes]
        return [(outcome, chance) for outcome, chance in chances if chance != 0]

    def _race(
        self, choice: str, state: str, outcomes: Sequence[syntax.Outcome]
    ) -> tuple[list[tuple[syntax.Outcome, Value]], Value]:
        """The chance of each event to come first, and their total rate. Without any, it stays."""
        rates = [self._time(choice, outcome.rate, self.is_rate) for outcome in outcomes]
        total = sum(rates, Fraction(0))
        if total == 0:
            span = outcomes[0].span
            return [(syntax.Outcome(syntax.Name(state, span), None, None, (), span), 1)], 0
        return [(o, r / total) for o, r in zip(outcomes, rates, strict=True) if r != 0], total

    def _time(self, choice: str, expression: syntax.Expression | None, check: Operation) -> Value:
        known = len(self.errors)
        value = self._value(expression, check, 0)
        for error in self.errors[known:]:
            error.context = f"in {choice}"
        return value

    def _with_races(self, rewards: Amount, rates: Sequence[Value | None]) -> dict[str, Amount]:
        """What a state pays is for each unit of time in a race, and else for the step."""
        is_race = self.numbers([int(rate is not None) for rate in rates])
        amounts = {
            REWARD: np.where(is_race, 0 * is_race, rewards.total),
            flow_of(REWARD): np.where(is_race, rewards.total, 0 * is_race),
            RATE: self.numbers([0 if rate is None else rate for rate in rates]),
            IS_RACE: is_race,
        }
        return {key: Amount.of([each]) for key, each in amounts.items()}

    def _normalised(self, chances: list[Value], start: Indices, blame: Sequence[Subject]) -> Array:
        raise_together(self.errors)
        probability, done = self.numbers(chances), 0
        while len(self.errors) <= MAX_ERRORS:
            try:
                rest = probability[start[done] :]
                probability = normalised(rest, start[done:] - start[done], Span(0, 0))
                break
            except RowError as failure:
                done += failure.row + 1
                self.errors.append(_blamed(failure.error, *blame[done - 1]))
        raise_together(self.errors)
        return probability

    def _layer(self) -> tuple[Layer, list[Value | None]]:
        """The outcomes, and the total rate of each choice that is a race."""
        choices, possible, rates = [], [], []
        for state, actions in self.by_state.items():
            for action, written in actions.items():
                choice, rate = f"{state} --{action}-->", None
                if written[0].rate:
                    own, rate = self._race(choice, state, written)
                else:
                    own = self._possible(written)
                choices.append((choice, written))
                possible.append(own)
                rates.append(rate)
        start = offsets(np.array([len(each) for each in possible]))
        outcomes = [outcome for each in possible for outcome, _ in each]
        chances = [chance for each in possible for _, chance in each]
        probability = self._normalised(chances, start, choices)
        target = np.array([self.index[outcome.target.text] for outcome in outcomes], np.int32)
        amounts = {REWARD: self._summed([[_amount(outcome)] for outcome in outcomes], AS_REWARD)}
        for name in self.program.measure_names:
            counted = [[m.amount for m in o.measures if m.name.text == name] for o in outcomes]
            amounts[name] = self._summed(counted, builtins.PAYOFF)
        if self.program.has_durations:
            durations = [
                self._time(choice, outcome.duration and outcome.duration.amount, self.is_duration)
                for (choice, _), own in zip(choices, possible, strict=True)
                for outcome, _ in own
            ]
            amounts[DURATION] = Amount.of([self.numbers(durations)])
        layer = Layer(Rows(start, target, probability), amounts)
        return self._with_random_rewards(layer, outcomes), rates

    def _summed(
        self, amounts: Sequence[Sequence[syntax.Expression | None]], check: Operation
    ) -> Amount:
        totals = [
            self._value(each[0], check, 0)
            if len(each) == 1
            else sum(self._value(amount, check, 0) for amount in each)
            for each in amounts
        ]
        return Amount.of([self.numbers(totals)])

    def _with_random_rewards(self, layer: Layer, outcomes: Sequence[syntax.Outcome]) -> Layer:
        """Split each outcome whose reward is drawn into one branch for every value."""
        drawn = {
            index: self._branches(outcome.reward.amount)
            for index, outcome in enumerate(outcomes)
            if outcome.reward and isinstance(outcome.reward.amount, syntax.Distribution)
        }
        if not drawn:
            return layer
        counts = np.ones(len(outcomes), int)
        counts[list(drawn)] = [len(branches.parent) for branches in drawn.values()]
        source, first = np.repeat(np.arange(len(outcomes)), counts), offsets(counts)
        probability = layer.branches.probability[source]
        amounts = {key: Amount.of([each.total[source]]) for key, each in layer.amounts.items()}
        reward, noise = amounts[REWARD].total, np.zeros(len(source), np.int8)
        shape = zeros(2 * len(source), self.names.arithmetic).reshape(-1, 2)
        for index, branches in drawn.items():
            own = slice(first[index], first[index + 1])
            probability[own] *= branches.probability
            reward[own] = branches.value.numbers(self.names.arithmetic, len(branches.parent))
            noise[own], shape[own] = branches.noise, 0 if branches.shape is None else branches.shape
        rows = Rows(first[layer.branches.indptr], layer.branches.indices[source], probability)
        return Layer(rows, amounts | {REWARD: Amount.of([reward])}, noise, shape)

    def _branches(self, distribution: syntax.Distribution) -> Branches:
        law = lower_distribution(Written(distribution.law, Scope(self.names)), self.names)
        try:
            branches = law.branch(graph.evaluate(law.arguments, {}), 1)
            builtins.PAYOFF.apply(distribution.span, branches.value).require()
        except RowError as failure:
            raise failure.error from None
        return branches

    def _state_rewards(self) -> Amount:
        """R(s) and R(s, a), added up exactly."""
        totals: list[Value] = [0] * self.first_choice[-1]
        for state, action, reward, _ in self.program.all(syntax.StateReward):
            actions = self.by_state[state.text]
            if action and action.text not in actions:
                hint = did_you_mean(action.text, actions, f"its actions are {', '.join(actions)}")
                message = f"the state {state.text} has no action {action.text}"
                self.errors.append(MdpError(message, action.span, hint=hint))
            amount = self._value(reward.amount, AS_REWARD, 0)  # type: ignore[arg-type]
            for choice, name in enumerate(actions, self.first_choice[self.index[state.text]]):
                if not action or action.text == name:
                    totals[choice] += amount
        return Amount.of([self.numbers(totals)])

    def _listed_values(self, lines: Sequence[syntax.TerminalList | syntax.FinalList]) -> Array:
        values: list[Value] = [0] * len(self.index)
        for states, expression, _ in lines:
            value = self._value(expression, AS_REWARD, 0)
            for state in states:
                values[self.index[state.text]] = value
        return self.numbers(values)

    def _final_values(self) -> Array:
        lines = self.program.all(syntax.FinalList)
        if rest := self.program.one(syntax.FinalValue):
            live = [state for state, actions in self.by_state.items() if actions]
            states = tuple(syntax.Name(state, rest.span) for state in live)
            lines = [syntax.FinalList(states, rest.value, rest.span), *lines]
        values = self._listed_values(lines)
        raise_together(self.errors)
        return values

    def start(self) -> Array | None:
        line = self.program.one(syntax.StartList)
        if line is None:
            return None
        possible = self._possible(line.outcomes)
        chances, whole = [chance for _, chance in possible], np.array([0, len(possible)])
        probability = self._normalised(chances, whole, [("the start", line.outcomes)])
        start = zeros(len(self.index), self.names.arithmetic)
        np.add.at(start, [self.index[outcome.target.text] for outcome, _ in possible], probability)
        return start


def _amount(outcome: syntax.Outcome) -> syntax.Expression | None:
    if outcome.reward is None or isinstance(outcome.reward.amount, syntax.Distribution):
        return None
    return outcome.reward.amount


def _blamed(error: MdpError, subject: str, outcomes: Sequence[syntax.Outcome]) -> MdpError:
    message = error.message.replace("these probabilities", f"the probabilities of {subject}")
    hint = error.hint
    if len(outcomes) > 1 and any(outcome.probability is None for outcome in outcomes):
        hint = "an outcome without `prob` has probability 1; arrows with the same action add up"
    return MdpError(message, Span(outcomes[0].span.start, outcomes[-1].span.end), hint=hint)
