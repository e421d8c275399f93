"""Mark a class's answers against a model."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from math import floor, inf, log10, nan
from typing import Any, Literal, NamedTuple

from mdpdsl.analysis.answer_key import AnswerKey
from mdpdsl.data.numerals import readings
from mdpdsl.data.reading import read_table
from mdpdsl.data.table import Table, heading_key
from mdpdsl.model.arithmetic import Number
from mdpdsl.model.model import Model, OpenModel
from mdpdsl.model.policy import PolicyLike
from mdpdsl.runtime import progress
from mdpdsl.runtime.errors import MdpError, listing
from mdpdsl.runtime.showing import Showable
from mdpdsl.solvers.checks import policy_name, require_model
from mdpdsl.symbolic.answers import read_answer
from mdpdsl.symbolic.checks import read_number
from mdpdsl.symbolic.pieces import Piece
from mdpdsl.symbolic.ratios import Ratio

KINDS = ("action", "value", "formula")
MAX_ROWS = 200_000
FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
"""From the wide letters and signs of East Asian keyboards to ASCII."""
FULL_STOP = re.compile(r"(?<=[^.])\.$")
Question = tuple[int, str]
"""A state, and one of the `KINDS`."""


class Mark(NamedTuple):
    """The verdict on one answer.

    Attributes
    ----------
    state : str
    kind : {"action", "value", "formula", "state"}
        It is "state" for a row whose state could not be read.
    given : str
        What the student wrote.
    verdict : {"right", "wrong", "missing", "unreadable"}
    expected : object
        The best actions, the value, or the formula. None if the state is not known.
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


class Student(NamedTuple):
    """One student's marks.

    Attributes
    ----------
    marks : list of Mark
    right : int
        How many of them are right.
    loss, loss_bound : float
        How much value from the start the student's actions lose, if the best is done wherever
        they name none, and the error of that. It is NaN if they name no action that can be taken.

    Examples
    --------
    >>> import mdpdsl
    >>> model = mdpdsl.parse("discount 0.5\\ns --rest--> s reward 1\\ns --work--> s reward 3")
    >>> rows = [("student", "state", "action"), ("s1", "s", "rest")]
    >>> mdpdsl.mark(model, rows).students["s1"].loss
    4.0
    """

    marks: Sequence[Mark]
    right: int
    loss: float
    loss_bound: float


@dataclass(frozen=True, eq=False, repr=False)
class Marking(Showable):
    """What `mark` returns.

    Attributes
    ----------
    students : dict of str to Student
        In the order of the table.
    questions : list of (str, str)
        Each state and kind of answer that any student gave.
    tolerance : Fraction or None
        How far a right value may be off. None if no value was asked for.
    is_relative : bool
        Whether the tolerance is a share of the value.
    notes : list of str
        The parts of the table that were passed over.

    Examples
    --------
    >>> import mdpdsl
    >>> rows = [("student", "state", "value"), ("s1", "s0", "5.33"), ("s2", "s1", "20/3")]
    >>> mdpdsl.mark(mdpdsl.example("two_state"), rows).questions
    [('s0', 'value'), ('s1', 'value')]
    """

    view = "marking"

    model: Model
    evaluated: str | None
    students: Mapping[str, Student]
    questions: Sequence[tuple[str, str]]
    tolerance: Fraction | None
    is_relative: bool
    notes: Sequence[str]


def mark(
    model: Model,
    answers: "str | os.PathLike[str] | Any",
    *,
    policy: PolicyLike = None,
    tolerance: float | str | None = None,
    symbols: str | Iterable[object] | None = None,
) -> Marking:
    """Mark students' actions, values and formulas.

    Parameters
    ----------
    model : Model
    answers : path, DataFrame or list of rows
        A table with the columns student and state, and any of action, value and formula.
    policy : optional
        Anything that `evaluate` takes. By default the answers are about the optimum.
    tolerance : float or str, optional
        How far a value may be off: a number, or a share such as "1%". The default is 0.01, or a
        smaller power of ten if every value that is asked for is below 0.1.
    symbols : str or list of str, optional
        The parameters that formulas are in. The default is the discount.

    Returns
    -------
    Marking

    Examples
    --------
    >>> import mdpdsl
    >>> rows = [("student", "state", "formula"), ("s1", "s0", "(2+4g)/(1-g^2)")]
    >>> mdpdsl.mark(mdpdsl.example("two_state"), rows).students["s1"].right
    1
    """
    require_model(model)
    is_relative = str(tolerance).endswith("%")
    margin = None if tolerance is None else read_number(str(tolerance).removesuffix("%"))
    if margin is not None and margin < 0:
        raise MdpError(f"the tolerance cannot be negative, and is {tolerance}")
    key = AnswerKey(model, policy, symbols)
    table, columns = _read(answers, key)
    named = key.solution.model if columns.keys() - {"formula"} else key.formula.model
    given, strays = _by_student(table, columns, key, named)
    questions = sorted({q for each in given.values() for q in each}, key=_in_order)
    valued = [state for state, kind in questions if kind == "value"]
    if margin is None and valued:
        margin = _default_tolerance(key.solution.values[valued].tolist())
    margin = margin / 100 if margin and is_relative else margin
    marker = _Marker(key, named, margin or Fraction(0), is_relative, table.separator == ";")
    judge, loss = cache(marker.judge), cache(lambda taken: key.loss(dict(taken)))
    students: dict[str, Student] = {}
    for name, own in given.items():
        progress.report("marking", len(students) / len(given))
        judged = [(q[0], *judge(q, tuple(own.get(q, ())))) for q in questions]
        marks = [each for _, each, _ in judged]
        taken = tuple((state, choice) for state, _, choice in judged if choice is not None)
        right = sum(each.verdict == "right" for each in marks)
        students[name] = Student(marks + strays[name], right, *(loss(taken) if taken else (nan, 0)))
    asked = [(str(named.states[state]), kind) for state, kind in questions]
    unused = [h for j, h in enumerate(table.header) if h and j not in _used(table, columns)]
    notes = [*table.notes, *[f"not marked: the columns {listing(unused)}"] * bool(unused)]
    evaluated = policy_name(policy)
    return Marking(
        model, evaluated, students, asked, margin if valued else None, is_relative, notes
    )


def _read(answers: Any, key: AnswerKey) -> tuple[Table, dict[str, int]]:
    """The table, and the column of each kind of answer in it."""
    model = key.model
    variables = [] if isinstance(model, OpenModel) else [v.name for v in model.states.variables]
    table = read_table(answers, variables)
    header = table.first_row(lambda cells: {"student", "state"} <= set(map(heading_key, cells)))
    table = table.headed(header).without_footer()
    _used(table, {})
    columns = {kind: j for kind in KINDS if (j := table.find(kind)) is not None}
    if not columns:
        hint = f"add a column action, value or formula to {listing(table.header)}"
        raise table.error("there is nothing to mark", hint=hint)
    if len(table) > MAX_ROWS:
        raise table.error(f"there are {len(table):,} rows to mark; the limit is {MAX_ROWS:,}")
    if "action" in columns and any(table.column(columns["action"])):
        if key.policy is not None:
            hint = "leave out the column action, or --policy"
            raise table.error("actions are marked against the optimum only", hint=hint)
        if model.constraints:
            message = "under constraints the best policy may be random, so no one action is right"
            raise table.error(message, hint="leave out the column action")
    return table, columns


def _used(table: Table, columns: Mapping[str, int]) -> list[int]:
    return [table.index("student"), table.index("state"), *columns.values()]


def _by_student(
    table: Table, columns: Mapping[str, int], key: AnswerKey, model: Model
) -> tuple[dict[str, dict[Question, list[str]]], dict[str, list[Mark]]]:
    """Each student's different answers to each question, and their rows that name no state."""

    @cache
    def state_of(text: str) -> int | str:
        try:
            return key.state(model, text) if text else "the state is left out"
        except MdpError as error:
            return "; ".join(filter(None, [error.message, error.hint]))

    given: dict[str, dict[Question, list[str]]] = {}
    strays: dict[str, list[Mark]] = defaultdict(list)
    rows = zip(table.rows.tolist(), *map(table.column, _used(table, columns)), strict=True)
    for row, name, label, *texts in rows:
        if not any(texts) and not any(map(str.isalnum, name)):
            continue
        texts = [FULL_STOP.sub("", text.translate(FULL_WIDTH)) for text in texts]
        name = name or f"(no name in row {row})"
        own, state = given.setdefault(name, {}), state_of(label)
        if isinstance(state, str):
            stray = Mark(label, "state", ", ".join(filter(None, texts)), "unreadable", reason=state)
            strays[name] += [stray] * any(texts)
            continue
        for kind, text in zip(columns, texts, strict=True):
            is_asked = kind != "action" or not model.is_terminal[state]
            if text and is_asked and text not in own.setdefault((state, kind), []):
                own[state, kind].append(text)
    return given, strays


def _in_order(question: Question) -> tuple[int, int]:
    return question[0], KINDS.index(question[1])


def _default_tolerance(values: Sequence[Number]) -> Fraction:
    """Two decimals, unless that would let 0 pass for every value."""
    largest = max((abs(float(x)) for x in values if abs(x) < inf), default=0)
    return Fraction(10) ** min(-2, floor(log10(largest or 1)) - 1)


@dataclass(frozen=True)
class _Marker:
    key: AnswerKey
    model: Model
    margin: Fraction
    is_relative: bool
    has_decimal_commas: bool

    def judge(self, question: Question, texts: tuple[str, ...]) -> tuple[Mark, int | None]:
        """The mark, and for an action the choice that counts towards the loss."""
        state, kind = question
        blank = Mark(str(self.model.states[state]), kind, " | ".join(texts), "missing")
        blank = blank._replace(**self.expected(state, kind))
        if not texts:
            return blank, None
        check: Callable[[int, str], tuple[bool, str, int | None]] = getattr(self, kind)
        try:
            (is_right, reason, choice), *others = (check(state, text) for text in texts)
            if any(other[0] != is_right for other in others):
                raise MdpError("it is answered more than once, and the answers disagree")
        except MdpError as error:
            return blank._replace(verdict="unreadable", reason=error.message), None
        return blank._replace(verdict="right" if is_right else "wrong", reason=reason), choice

    def expected(self, state: int, kind: str) -> dict[str, Any]:
        """This comes first, so that a fault of the model is never laid on a student."""
        if kind == "formula":
            stages = [piece.stages[0] for piece in self.key.pieces]
            if not stages:
                raise self.model.error("there is no formula at the declared value of the symbol")
            return {"expected": nan if state in stages[0].missing else stages[0].values[state]}
        solution = self.key.solution
        if kind == "action":
            return {"expected": list(map(str, solution.actions(self.model.states[state])))}
        return {"expected": solution.values.item(state), "bound": solution.bounds.item(state)}

    def action(self, state: int, text: str) -> tuple[bool, str, int | None]:
        """Of several actions all must be best, and the worst is the one that counts."""
        backup, names = self.key.solution.backup, self.key.actions(text)
        allowed = {str(self.model.action(choice)): choice for choice in self.model.choices(state)}
        if absent := [name for name in names if name not in allowed]:
            return False, f"{absent[0]} cannot be taken there", None
        choices = [allowed[name] for name in names]
        worst = max(choices, key=lambda c: (not backup.is_best[c], abs(backup.advantage[c])))
        return bool(backup.is_best[worst]), "", worst

    def value(self, state: int, text: str) -> tuple[bool, str, None]:
        solution = self.key.solution
        value, bound = solution.values.item(state), solution.bounds.item(state)
        numbers = self.numbers(text)
        if not (abs(value) < inf and all(abs(number) < inf for number in numbers)):
            return all(number == value for number in numbers), "", None
        room = self.margin * (abs(Fraction(value)) if self.is_relative else 1) + Fraction(bound)
        return all(abs(number - Fraction(value)) <= room for number in numbers), "", None

    def numbers(self, text: str) -> list[Number]:
        """A point is always a decimal mark. A comma is one too, unless it may part thousands."""
        # In an account, (5) would be −5, and 5 1/3 might be taken for one number.
        found = {} if "(" in text or " " in text else readings(text)
        if len({each.value for each in found.values()}) > 1:
            if "," in text and not self.has_decimal_commas:
                raise MdpError("its comma may be a decimal mark, or may part thousands")
            return [found["," if "," in text else "."].value]
        return [each.value for each in found.values()][:1] or read_answer(text, {})

    def formula(self, state: int, text: str) -> tuple[bool, str, None]:
        """A number at the end, as in `2/(1 − γ) = 4`, is no part of the formula."""
        first, *others = read_answer(text, self.key.names)
        forms = {first, *(other for other in others if isinstance(other, Ratio))}

        def is_among(pieces: Iterable[Piece]) -> bool:
            stages = (piece.stages[0] for piece in pieces)
            return forms <= {each.values[state] for each in stages if state not in each.missing}

        if is_among(self.key.pieces):
            return True, "", None
        if len(forms) == 1 and self.key.is_of_a_tied_policy(state, first):
            return True, "", None
        remark = f"it holds only for other values of {listing(self.key.formula.symbols)}"
        return False, remark * is_among(self.key.formula.pieces), None
