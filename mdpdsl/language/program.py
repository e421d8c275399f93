"""A model's declarations, sorted by kind, with grids lowered to variables."""

from bisect import insort
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from math import inf
from typing import Any, TypeVar

from mdpdsl.language import syntax
from mdpdsl.language.vocabulary import DIRECTIONS, TIME
from mdpdsl.runtime.errors import SourceText, Span

Kind = TypeVar("Kind")
HORIZON = "the horizon"
CLOCK = "the time"


@dataclass(frozen=True)
class Program:
    source: SourceText
    declarations: dict[type, list[Any]]
    uses: dict[str, set[str]] = field(default_factory=dict)
    """The global names that each parameter, function and HORIZON uses. The rest are under ''.

    A function's include the state variables that it reads, and the clock is CLOCK. Those of
    the distribution of a parameter p are under '~p'.
    """
    clock: Span | None = None
    """A place where `time` is read."""
    absent_cells: list[str] = field(default_factory=list)
    """The strings that a `cell` is compared with, and that the grid does not have."""
    folder: str = ""
    """Where its data files lie."""
    tables: dict[str, Any] = field(default_factory=dict)
    """Those that have been read, by path."""

    def all(self, kind: type[Kind]) -> list[Kind]:
        return self.declarations.get(kind, [])

    def one(self, kind: type[Kind]) -> Kind | None:
        return next(iter(self.all(kind)), None)

    @cached_property
    def discount_name(self) -> str:
        discount = self.one(syntax.Discount)
        if discount and discount.name:
            return discount.name.text
        declared = [parameter.name.text for parameter in self.all(syntax.Parameter)]
        if discount and isinstance(discount.value, syntax.Name) and discount.value.text in declared:
            return discount.value.text
        # Among rates, γ is as likely to be one of them.
        has_rates = self.is_timed or bool(self.all(syntax.DiscountRate))
        return "discount" if has_rates and "γ" in declared and not discount else "γ"

    @cached_property
    def rate_name(self) -> str:
        """The parameter that is the discount rate, if one is."""
        line = self.one(syntax.DiscountRate)
        return line.value.text if line and isinstance(line.value, syntax.Name) else ""

    @cached_property
    def parameters(self) -> list[syntax.Parameter]:
        """Those of `param` lines, and the one that `discount` declares."""
        discount = self.one(syntax.Discount)
        named = discount and not discount.name and discount.value
        if not discount or (isinstance(named, syntax.Name) and named.text == self.discount_name):
            return self.all(syntax.Parameter)
        name = discount.name or syntax.Name("γ", discount.span)
        return [
            *self.all(syntax.Parameter),
            syntax.Parameter(name, discount.value, None, discount.span),
        ]

    @cached_property
    def value_names(self) -> dict[str, syntax.Name]:
        """The names that sets in `var` lines and in the actions' headers declare."""
        domains = [d for v in self.all(syntax.Variable) for d in (*v.indices, v.domain)]
        domains += [b.domain for action in self.all(syntax.Action) for b in action.bindings]
        return {
            item.text: item
            for domain in domains
            if isinstance(domain, syntax.Operation) and domain.operator == "set"
            for item in domain.operands
            if isinstance(item, syntax.Name)
            and not (self.one(syntax.Grid) and item.text in DIRECTIONS)
        }

    @cached_property
    def outcomes(self) -> list[syntax.Outcome]:
        return [outcome for arrow in self.all(syntax.Arrow) for outcome in arrow.outcomes]

    @cached_property
    def statements(self) -> list[syntax.Statement]:
        """Every statement, of actions and of arrows."""
        found = [s for action in self.all(syntax.Action) for s in flattened(action.body)]
        found += [line.reward for line in self.all(syntax.StateReward)]
        return found + [s for o in self.outcomes for s in (o.reward, *o.measures, o.duration) if s]

    @cached_property
    def _statements_by_kind(self) -> dict[type, list[Any]]:
        return _by_kind(self.statements)

    def stated(self, kind: type[Kind]) -> list[Kind]:
        """The statements of one kind."""
        return self._statements_by_kind.get(kind, [])

    @property
    def has_durations(self) -> bool:
        return bool(self.stated(syntax.Duration))

    @property
    def has_features(self) -> bool:
        return bool(self.all(syntax.Features) or self.stated(syntax.Features))

    @cached_property
    def is_timed(self) -> bool:
        has_rates = bool(self.stated(syntax.Event)) or any(each.rate for each in self.outcomes)
        return self.has_durations or has_rates

    @property
    def has_costs(self) -> bool:
        return any(reward.word == "cost" for reward in self.stated(syntax.Reward)[:1])

    @property
    def worst(self) -> float:
        return inf if self.has_costs else -inf

    @cached_property
    def measure_names(self) -> list[str]:
        return list(dict.fromkeys(measure.name.text for measure in self.stated(syntax.Measure)))

    @cached_property
    def arrow_states(self) -> dict[str, None]:
        """As listed, or else in the order of their first arrow, and then the terminal ones."""
        states = [state for line in self.all(syntax.StateList) for state in line.states]
        if not states:
            states = [arrow.source for arrow in self.all(syntax.Arrow)]
            states += [state for line in self.all(syntax.TerminalList) for state in line.states]
        return dict.fromkeys(state.text for state in states)

    def needed_by(self, users: Collection[str], given: Collection[str] = ()) -> set[str]:
        """These and all the names that they use. A `given` parameter uses nothing."""
        needed, waiting = set(), list(users)
        while waiting:
            if (name := waiting.pop()) not in needed:
                needed.add(name)
                if name not in given:
                    waiting += [*self.uses.get(name, ()), *self.uses.get(f"~{name}", ())]
        return needed

    @cached_property
    def reads_time(self) -> bool:
        return CLOCK in self.needed_by([""])

    def time_is_read_in(self, block: syntax.Policy) -> bool:
        return bool(self.needed_by(syntax.names_in(block)) & {TIME, CLOCK})

    @property
    def unused_parameters(self) -> tuple[str, ...]:
        needed = self.needed_by(["", HORIZON, self.discount_name])
        return tuple(p.name.text for p in self.parameters if p.name.text not in needed)

    @property
    def hidden(self) -> Span | None:
        """Where an arm first draws a hidden value."""
        return next((each.span for each in self.stated(syntax.Hidden)), None)

    @property
    def is_bandit(self) -> bool:
        return any(action.is_arm for action in self.all(syntax.Action))


def flattened(block: syntax.Block, into_events: bool = True) -> Iterator[syntax.Statement]:
    """The statements without their `if`s and `for`s. An event comes before those of its block."""
    for statement in block:
        if isinstance(statement, syntax.Conditional):
            for inner in (*(body for _, body in statement.branches), statement.otherwise):
                yield from flattened(inner, into_events)
        elif isinstance(statement, syntax.For):
            yield from flattened(statement.body, into_events)
        else:
            yield statement
            if into_events and isinstance(statement, syntax.Event):
                yield from flattened(statement.body)


def has_events(statements: Iterable[syntax.Statement]) -> bool:
    return any(isinstance(each, syntax.Event) for each in statements)


def _by_kind(nodes: Iterable[object]) -> dict[type, list[Any]]:
    kinds = defaultdict(list)
    for node in nodes:
        kinds[type(node)].append(node)
    return kinds


def gather(declarations: list[syntax.Declaration], source: SourceText) -> Program:
    kinds = _by_kind(declarations)
    for grid in kinds[syntax.Grid][:1]:
        places = syntax.Operation("places", (), grid.span)
        position = syntax.Variable(syntax.Name("pos", grid.span), places, grid.span)
        insort(kinds[syntax.Variable], position, key=lambda variable: variable.span)
    for line in kinds[syntax.DiscountRate][:1]:
        name = line.name
        # A discount rate that is a plain number is the parameter α, if that name is free.
        if not (name or syntax.names_in(line) or "α" in syntax.names_in(tuple(declarations))):
            name = syntax.Name("α", line.span)
        if name:
            kinds[syntax.Parameter].append(syntax.Parameter(name, line.value, None, line.span))
            kinds[syntax.DiscountRate][0] = line._replace(value=name)
    return Program(source, dict(kinds))
