"""The verdict on one answer."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise
from math import inf, nan
from typing import Any, Literal, NamedTuple

from mdpdsl.analysis.answer_headings import LAST_ARGUMENT, NUMBERED_POLICY
from mdpdsl.analysis.answer_key import AnswerKey, state_named
from mdpdsl.data.dates import is_date
from mdpdsl.model.arithmetic import Number, magnitude
from mdpdsl.model.model import Model
from mdpdsl.runtime.errors import MdpError, listing
from mdpdsl.symbolic.answers import Answer, Side, read_answer, read_numeral
from mdpdsl.symbolic.pieces import Piece
from mdpdsl.symbolic.ratios import Ratio, constant

LEFT_SIDE = re.compile(r"(.)([^(\[]*)(?:[(\[](?:s ?=(?!.*=))?(.*)[)\]])?")
"""As in V*(good): a letter, what decorates it, and its argument."""
POLICY_AT = re.compile(r"(?:π|\\?[Pp]i)[_^{]*[*∗]?\}? ?\((.*?)\) ?= ?(.+)")
"""As in π*(worn) = mend."""
OF_A_POLICY = re.compile(r"[_^{]*(π|\\?pi)\}?")
ANY_STATE = ("s", "x", "i", "state", "·")
DATE = "it is a date, which a spreadsheet may have made of what was typed"


class Question(NamedTuple):
    state: int
    kind: str
    """One of action, value, formula and Q."""
    choice: int | None = None
    """That of a Q."""
    sweep: int | None = None
    """For a value on the way to the limit, after how many sweeps."""
    is_optimal: bool = False
    """Whether it asks about the optimum, where the others are about a policy."""


class Mark(NamedTuple):
    """The verdict on one answer.

    Attributes
    ----------
    state : str
    kind : str
        "action", "value", "formula", or as in "Q(ride)" or "V3". Where a policy is marked, a
        question about the optimum is as in "optimal value". It is "state" for a row whose state
        could not be read.
    given : str
        What the student wrote.
    verdict : {"right", "wrong", "missing", "unreadable"}
    expected : object
        The right actions, the value, or the formula. None if the state is not known.
    bound : float
        How far an expected value may be from the true one.
    reason : str
        Why an answer is unreadable, or a remark on a wrong one.

    Examples
    --------
    >>> import mdpdsl
    >>> rows = [("student", "state", "action"), ("s1", "a", "stay")]
    >>> mdpdsl.mark(mdpdsl.example("stay_or_go"), rows).students["s1"].marks[0][:5]
    ('a', 'action', 'stay', 'wrong', ['go'])
    """

    state: str
    kind: str
    given: str
    verdict: Literal["right", "wrong", "missing", "unreadable"]
    expected: Any = None
    bound: float = 0
    reason: str = ""


class Tolerance(NamedTuple):
    """How far a right value may be from the true one."""

    margin: Fraction = Fraction(1, 100)
    is_relative: bool = True
    allows_rounding: bool = True

    def admits(self, given: Side, value: Number, bound: float = 0) -> bool:
        """The true value is within `bound` of `value`, and the student has the benefit of that."""
        number = constant(given.value)
        if not (magnitude(value) < inf and magnitude(number) < inf):
            return number == value
        true, number = Fraction(value), Fraction(number)
        room = self.margin * abs(true) if self.is_relative else self.margin
        has_two_digits = abs(number) >= 10 * given.unit
        if self.allows_rounding and has_two_digits:
            room = max(room, given.unit / 2)
        return abs(number - true) <= room + Fraction(bound)


DEFAULT, ROUNDING = Tolerance(), Tolerance(margin=Fraction(0))


@dataclass(frozen=True)
class Judge:
    key: AnswerKey
    model: Model
    """The one whose states the questions are about."""
    tolerance: Tolerance
    has_decimal_commas: bool

    def asks(self, question: Question) -> bool:
        """A forced action asks nothing. Nor does a value that the model states, or lacks."""
        if question.kind == "action":
            return len(self.model.choices(question.state)) > 1
        expected, _ = self.expected(question)
        return not self.model.is_terminal[question.state] and expected == expected

    def word(self, question: Question) -> str:
        word = question.kind if question.sweep is None else f"V{question.sweep}"
        if question.choice is not None:
            word = f"Q({self.model.action(question.choice)})"
        return f"optimal {word}" if question.is_optimal and word != "action" else word

    def mark(self, question: Question, texts: tuple[str, ...]) -> tuple[Mark, int | None]:
        """The mark, and for an action the choice that counts towards the loss."""
        name = str(self.model.states[question.state])
        given = " | ".join(texts)
        blank = Mark(name, self.word(question), given, "missing", *self.expected(question))
        if not texts:
            return blank, None
        try:
            (is_right, reason, choice), *others = (self.check(question, text) for text in texts)
            if any(other[0] != is_right for other in others):
                raise MdpError("it is answered more than once, and the answers disagree")
        except MdpError as error:
            return blank._replace(verdict="unreadable", reason=error.message), None
        return blank._replace(verdict="right" if is_right else "wrong", reason=reason), choice

    def together(self, judged: list[tuple[Mark, int | None]]) -> list[Mark]:
        """A student's marks. Actions that are right one by one may lose as a policy."""
        right = [c for mark, c in judged if c is not None and mark.verdict == "right"]
        at_fault, marks = self.key.closing_a_worse_loop(right), []
        for mark, choice in judged:
            if choice is not None and choice in at_fault:
                others = [name for name in mark.expected if name != self.model.action(choice)]
                reason = "with the student's other actions, it closes a loop that is not optimal"
                marks.append(mark._replace(verdict="wrong", expected=others, reason=reason))
            else:
                marks.append(mark)
        return marks

    def expected(self, question: Question) -> tuple[Any, float]:
        """With its bound. It comes first, so that a fault of the model is not laid on a student."""
        state, kind, choice, sweep, _ = question
        if kind == "formula":
            if not self.key.pieces:
                raise self.model.error("there is no formula at the declared value of the symbol")
            stage = self.key.pieces[0].stages[0]
            return nan if state in stage.missing else stage.values[state], 0
        if kind == "action":
            return [str(self.model.action(c)) for c in self.key.right_choices(state)], 0
        if choice is not None:
            return self.key.solution.backup.q.item(choice)
        values = self.key.solution.bounded.values if sweep is None else self.key.after(sweep)
        return values.item(state)

    def check(self, question: Question, text: str) -> tuple[bool, str, int | None]:
        state, kind, *_ = question
        if is_date(text) and not (kind == "action" and text in self.model.actions):
            raise MdpError(DATE)
        if kind == "action":
            return self.action(state, text)
        names = self.key.names if kind == "formula" else {}
        if numeral := read_numeral(text, self.has_decimal_commas):
            answer = Answer("", [numeral], [])
        else:
            answer = read_answer(text, names, self.has_decimal_commas)
        if fault := self.left_fault(question, answer.left, names) or self.false_link(answer):
            return False, fault, None
        if kind == "formula":
            return *self.formula(state, answer.sides), None
        value, bound = self.expected(question)
        return all(self.tolerance.admits(side, value, bound) for side in answer.sides), "", None

    def action(self, state: int, text: str) -> tuple[bool, str, int | None]:
        """Of several actions all must be right, and the worst is the one that counts."""
        if (stated := POLICY_AT.fullmatch(text)) and text not in self.model.actions:
            if fault := self.left_fault(Question(state, "action"), f"π({stated[1]})", ()):
                return False, fault, None
            text = stated[2]
        names, right = self.key.actions(text), self.key.right_choices(state)
        allowed = {str(self.model.action(choice)): choice for choice in self.model.choices(state)}
        if absent := [name for name in names if name not in allowed]:
            return False, f"{absent[0]} cannot be taken there", None
        choices = [allowed[name] for name in names]
        advantage = self.key.solution.backup.advantage.values
        worst = max(choices, key=lambda choice: (choice not in right, abs(advantage[choice])))
        return worst in right, "", worst

    def formula(self, state: int, sides: list[Side]) -> tuple[bool, str]:
        """The links hold, so one side speaks for all."""
        form = next((side for side in sides if isinstance(side.value, Ratio)), sides[0]).value

        def is_among(pieces: Iterable[Piece]) -> bool:
            stages = (piece.stages[0] for piece in pieces)
            return any(each.values[state] == form for each in stages if state not in each.missing)

        if is_among(self.key.pieces) or self.key.is_of_a_tied_policy(state, form):
            return True, ""
        if is_among(self.key.formula.pieces):
            return False, f"it holds only for other values of {listing(self.key.formula.symbols)}"
        return False, ""

    def left_fault(self, question: Question, left: str, names: Iterable[str]) -> str:
        """Why a left side, such as V*(good) or V_good, is not the value of this state."""
        if not (parts := LEFT_SIDE.fullmatch(left)):
            return ""
        state, (letter, decoration, argument) = question.state, parts.groups()
        decoration = NUMBERED_POLICY.sub("π", unicodedata.normalize("NFKC", decoration))
        if self.key.policy not in (None, "optimal") and {"*", "∗"} & set(decoration):
            return f"{left} is of the optimum, and not of the policy"
        if question.is_optimal and OF_A_POLICY.fullmatch(decoration):
            return f"{left} is of the policy, and not of the optimum"
        count = re.match(r"[_^{(*]*(\d+)[})]*", decoration)
        sweep, horizon = question.sweep, self.model.criterion.has_horizon
        if count and (sweep is not None or (argument and horizon)):
            # Under a horizon, the first decision is at time 0, is step 1, or has all steps left.
            meant = {sweep} if sweep is not None else {0, 1, self.model.criterion.horizon}
            if int(count[1][:9]) not in meant:
                return f"{left} is of another step"
            decoration = decoration[count.end() :]
        if question.choice is not None:
            return self.other_pair(question, letter, argument or "")
        if letter in "Qq":
            return f"{left} is the value of an action, and not of a state"
        text = (argument or re.sub(r"\^\{?(\*|\\?[^\W_]+)", "", decoration)).strip("_*{}\\ ")
        if self.model.states.find(text) is None:  # A prime may be part of a state's name.
            text = text.strip("_*{}\\\"' ")
        # Under a horizon, V_2 counts steps.
        if not text or (not argument and text.isdigit() and horizon):
            return ""
        general = {*ANY_STATE, *names, *(variable.name for variable in self.model.states.variables)}
        if set(re.split(r" ?, ?", text)) <= general and self.model.states.find(text) is None:
            return ""
        try:
            named = state_named(self.model, text)
        except MdpError:
            # A subscript may as well name a policy.
            if argument:
                raise
            return ""
        return "" if named == state else f"its left side names the state {self.model.states[named]}"

    def other_pair(self, question: Question, letter: str, argument: str) -> str:
        """Why a left side is not this Q. A plain Q or Q(s, a) will do."""
        if letter not in "Qq":
            return "its left side is the value of a state, and not of an action"
        if argument.replace(" ", "") in ("", "s,a"):
            return ""
        if not (pair := LAST_ARGUMENT.fullmatch(argument)):
            raise MdpError("its left side needs a state and an action")
        named = self.key.choice(state_named(self.model, pair[1].strip()), pair[2].strip())
        return "" if named == question.choice else "its left side names another Q"

    def false_link(self, answer: Answer) -> str:
        """Why a chain of equalities does not hold."""
        for pair, sign in zip(pairwise(answer.sides), answer.signs, strict=True):
            formulas = sum(isinstance(side.value, Ratio) for side in pair)
            if formulas == 1:
                numbers = (Side(self.key.at_declared_values(x.value), x.unit) for x in pair)
                if not self.holds(sign, *numbers):
                    return "its number is not the value of its formula"
            elif pair[0].value != pair[1].value and (formulas or not self.holds(sign, *pair)):
                return "two of its sides are not equal"
        return ""

    def holds(self, sign: str, one: Side, other: Side) -> bool:
        """A decimal may be rounded, and across ≈ a number may be as far off as a right value."""
        rules = [ROUNDING] if sign == "=" else [DEFAULT, self.tolerance]
        pairs = (one, constant(other.value)), (other, constant(one.value))
        return any(rule.admits(*pair) for rule in rules for pair in pairs)
