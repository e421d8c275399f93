"""From Lark's parse tree to the syntax tree: one method for each rule of the grammar."""

from collections.abc import Callable
from typing import Any, NamedTuple

from lark import Discard, Token, Transformer, v_args
from lark.tree import Meta

from mdpdsl.language import literals, pictures, syntax
from mdpdsl.language.literals import span_of
from mdpdsl.language.syntax import Declaration, Expression, Name
from mdpdsl.language.vocabulary import KEYWORDS, REDUCTIONS
from mdpdsl.runtime.errors import MdpError, Span

SLIDE_SIGNS = str.maketrans(
    {"−": "-", "–": "-", "×": "*", "·": "*", "⋅": "*", "÷": "/", "^": "**"}
    | {"≤": "<=", "≥": ">=", "≠": "!=", "′": "'", "’": "'"}
)


class Probability(NamedTuple):
    value: Expression
    span: Span


class Rate(NamedTuple):
    value: Expression
    span: Span


def _at_most_one(kind: type, parts: tuple[Any, ...]) -> Any:
    """The part of an outcome that is of this kind, if it has one."""
    given: list[Any] = [part for part in parts if isinstance(part, kind)]
    if len(given) > 1:
        message = f"this outcome already has a {kind.__name__.lower()}"
        raise MdpError(message, given[1].span, hint="put | between outcomes")
    return given[0] if given else None


def _with_span(method: Callable[..., Any], _rule: str, children: list[Any], meta: Meta) -> Any:
    return method(Span(0, 0) if meta.empty else Span(meta.start_pos, meta.end_pos), *children)


def _node(kind: Callable[..., Any]) -> Callable[..., Any]:
    """A rule whose children are the fields of a node."""
    return lambda self, span, *children: kind(*children, span)


def _operation(operator: str) -> Callable[..., Any]:
    return lambda self, span, *operands: syntax.Operation(operator, operands, span)


def _indexed(element: Any) -> tuple[Any, tuple[Expression, ...]]:
    """From `a[i][j]` to `a` and `(i, j)`."""
    indices: tuple[Expression, ...] = ()
    while isinstance(element, syntax.Operation) and element.operator == "index":
        element, indices = element.operands[0], (element.operands[1], *indices)
    return element, indices


@v_args(wrapper=_with_span)
class Builder(Transformer[Token, list[Declaration]]):
    def start(self, span: Span, *parts: Any) -> list[Declaration]:
        return [each for part in parts for each in (part if isinstance(part, list) else [part])]

    def __default_token__(self, token: Token) -> Any:
        if token.type in ("NAME", "PRIMED", "ASSIGNED"):
            return Name(token.translate(SLIDE_SIGNS), span_of(token))
        if token.type in ("LABEL", "SOURCE", "KEY"):
            return literals.label(str(token), span_of(token))
        if token.type in ("SIGN", "TIMES", "POWER", "COMPARISON", "UPDATE", "REWARD"):
            return token.translate(SLIDE_SIGNS)
        return Discard if token.type in ("AVERAGE", "REACHABLE", "END", "PASS") else token

    def names(self, span: Span, *items: Any) -> tuple[Any, ...]:
        return items

    labels = bindings = arguments = indices = pair = block = names

    parameter = _node(syntax.Parameter)
    discount = _node(syntax.Discount)
    discount_rate = _node(syntax.DiscountRate)
    horizon = _node(syntax.Horizon)
    average = _node(syntax.Average)
    probability = _node(Probability)
    rate = _node(Rate)
    duration = _node(syntax.Duration)
    features = _node(syntax.Features)
    state_list = _node(syntax.StateList)
    terminal_list = _node(syntax.TerminalList)
    final_list = _node(syntax.FinalList)
    states_where = _node(syntax.StatesWhere)
    states_reachable = _node(syntax.StatesReachable)
    terminal_when = _node(syntax.TerminalWhen)
    final_value = _node(syntax.FinalValue)
    start_when = _node(syntax.StartWhen)
    start_value = _node(syntax.Assignment)
    hidden = _node(syntax.Hidden)
    reward = _node(syntax.Reward)
    measure = _node(syntax.Measure)
    end = _node(syntax.End)
    distribution = _node(syntax.Distribution)
    repetition = _node(syntax.For)
    call = _node(syntax.Call)
    interval = _operation("..")

    def function(self, span: Span, name: Name, arguments: Any, body: Any) -> syntax.Function:
        return syntax.Function(name, arguments or (), body, span, arguments is None)

    def constraint(self, span: Span, name: Name, relation: str, bound: Any) -> syntax.Constraint:
        if relation not in ("<=", ">="):
            raise MdpError(f"a constraint uses <= or >=, not {relation}", span)
        return syntax.Constraint(name, relation, bound, span)

    # Arrows

    def arrow(self, span: Span, source: Name, arrow: Token, *outcomes: Any) -> syntax.Arrow:
        return syntax.Arrow(source, literals.action_of(str(arrow), span_of(arrow)), outcomes, span)

    def plain_arrows(self, span: Span, lines: Token) -> list[syntax.Arrow]:
        return literals.plain_arrows(lines)

    def outcome(self, span: Span, target: Name, *parts: Any) -> syntax.Outcome:
        kinds = (Probability, Rate, syntax.Reward, syntax.Duration)
        chance, rate, reward, duration = (_at_most_one(kind, parts) for kind in kinds)
        measures = tuple(part for part in parts if isinstance(part, syntax.Measure))
        return syntax.Outcome(
            target, chance and chance.value, reward, measures, span, rate and rate.value, duration
        )

    def state_reward(
        self, span: Span, word: str, state: Name, action: Name | None, amount: Expression
    ) -> syntax.StateReward:
        return syntax.StateReward(state, action, syntax.Reward(word, amount, span), span)

    def state_features(
        self, span: Span, state: Name, action: Name | None, value: Expression
    ) -> syntax.Features:
        return syntax.Features(value, span, state, action)

    def start_list(self, span: Span, *outcomes: syntax.Outcome) -> syntax.StartList:
        for outcome in outcomes:
            if outcome.reward or outcome.measures or outcome.rate or outcome.duration:
                raise MdpError("a start state takes only a probability", outcome.span)
        return syntax.StartList(outcomes, span)

    # Variables, actions and arms

    def variable(self, span: Span, name: Name, indices: Any, domain: Any) -> syntax.Variable:
        return syntax.Variable(name, domain, span, indices or ())

    def grid(self, span: Span, picture: Token, walls: Token | None, below: object) -> syntax.Grid:
        marks = walls[1:-1] if walls else "#"
        return syntax.Grid(pictures.cells(picture, marks), frozenset(marks), span, bool(below))

    def start_values(self, span: Span, *assignments: syntax.Assignment) -> syntax.StartValues:
        return syntax.StartValues(assignments, span)

    def action(self, span: Span, name: Name, bindings: Any, guard: Any, body: Any) -> syntax.Action:
        return syntax.Action(name, bindings or (), guard, body, False, name.span)

    def arm(self, span: Span, name: Name, bindings: Any, law: Any, *hidden: Any) -> syntax.Action:
        body = (*hidden, syntax.Reward("reward", law, law.span))
        return syntax.Action(name, bindings or (), None, body, True, name.span)

    def binding(self, span: Span, name: Name, domain: Expression) -> syntax.Binding:
        return syntax.Binding(name, domain)

    def assignment(self, span: Span, target: Any, value: Any) -> syntax.Assignment:
        name, indices = _indexed(target)
        return syntax.Assignment(name, value, span, indices)

    draw = assignment

    def update(self, span: Span, target: Any, sign: str, step: Expression) -> syntax.Assignment:
        return self.assignment(span, target, syntax.Infix((sign[0],), (target, step), span))

    def event(self, span: Span, rate: Expression, body: syntax.Block) -> syntax.Event:
        return syntax.Event(rate, body, Span(span.start, rate.span.end))

    def nothing(self, span: Span) -> object:
        return Discard

    def conditional(self, span: Span, *parts: Any) -> syntax.Conditional:
        branches = tuple(zip(parts[:-1:2], parts[1::2], strict=True))
        return syntax.Conditional(branches, parts[-1] or ())

    # Policies

    def policy(self, span: Span, name: Name, *lines: syntax.PolicyLine) -> syntax.Policy:
        return syntax.Policy(name, lines, name.span)

    def policy_line(self, span: Span, subject: Any, *choices: Any) -> syntax.PolicyLine:
        # After `when`, even a bare name is a condition.
        if subject.span.start == span.start:
            return syntax.PolicyLine(subject, None, choices, span)
        return syntax.PolicyLine(None, subject, choices, span)

    def choice(self, span: Span, action: Name, arguments: Any, probability: Any) -> syntax.Choice:
        return syntax.Choice(action, arguments or (), probability, span)

    # Expressions

    def loop(self, span: Span, name: Name, domain: Expression, condition: Any) -> syntax.Loop:
        return syntax.Loop(syntax.Binding(name, domain), condition)

    def reduction(self, span: Span, name: Name, term: Any, *loops: Any) -> syntax.Comprehension:
        if name.text not in REDUCTIONS:
            hint = f"make a table first: {name.text}([... for ...])"
            message = f"only {', '.join(REDUCTIONS)} take a for, and this is {name.text}"
            raise MdpError(message, name.span, hint=hint)
        return syntax.Comprehension(name.text, (term,), loops, span)

    def looped_table(self, span: Span, term: Any, *loops: Any) -> syntax.Comprehension:
        return syntax.Comprehension("table", (term,), loops, span)

    def looped_keyed_table(self, span: Span, pair: Any, *loops: Any) -> syntax.Comprehension:
        return syntax.Comprehension("keyed", pair, loops, span)

    def keyed_table(self, span: Span, *pairs: Any) -> syntax.Operation:
        return syntax.Operation("keyed", tuple(part for pair in pairs for part in pair), span)

    def index(self, span: Span, table: Any, indices: Any, prime: Token | None) -> Expression:
        """`a[i, j]'` is `a'[i][j]`."""
        if prime:
            table, earlier = _indexed(table)
            if not isinstance(table, Name) or table.text.endswith("'"):
                raise MdpError("only a variable takes a prime, and only one", span_of(prime))
            table, indices = Name(f"{table.text}'", table.span), earlier + indices
        for index in indices:
            table = syntax.Operation("index", (table, index), span)
        return table  # type: ignore[no-any-return]

    def either(self, span: Span, yes: Any, condition: Any, no: Any) -> syntax.Operation:
        return syntax.Operation("if", (condition, yes, no), span)

    def sum(self, span: Span, *parts: Any) -> syntax.Infix:
        return syntax.Infix(tuple(map(str, parts[1::2])), parts[::2], span)

    disjunction = conjunction = comparison = power = sum

    def product(self, span: Span, *parts: Any) -> syntax.Infix:
        # `prob 80% reward -2` reads as a remainder.
        for left, operator, right in zip(parts[::2], parts[1::2], parts[2::2], strict=False):
            word = right.function if isinstance(right, syntax.Call) else right
            is_keyword = isinstance(word, Name) and word.text in KEYWORDS
            if operator == "%" and is_keyword and isinstance(left, syntax.Literal):
                hint = "" if isinstance(left.value, str) else literals.percent_hint(left.value)
                raise MdpError("% is the remainder of a division", left.span, hint=hint)
        return self.sum(span, *parts)

    def membership(self, span: Span, *words: Token) -> str:
        return " ".join(words)

    def prefix(self, span: Span, operator: str, operand: Expression) -> syntax.Operation:
        name = {"-": "negative", "+": "positive", "not": "not"}[str(operator)]
        return syntax.Operation(name, (operand,), span)

    def number(self, span: Span, digits: Token) -> syntax.Literal:
        return literals.number(str(digits), span)

    def string(self, span: Span, quoted: Token) -> syntax.Literal:
        return syntax.Literal(quoted[1:-1], span)

    def truth(self, span: Span, word: Token) -> syntax.Literal:
        return syntax.Literal(word == "true", span)

    def name(self, span: Span, name: Name) -> Name:
        return name

    def table(self, span: Span, items: Any) -> syntax.Operation:
        return syntax.Operation("table", items, span)

    def set(self, span: Span, items: Any) -> syntax.Operation:
        return syntax.Operation("set", items, span)
