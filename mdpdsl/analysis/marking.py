"""Mark a class's answers against a model."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache, partial
from math import nan
from typing import Any, NamedTuple

from mdpdsl.analysis.answer_key import AnswerKey
from mdpdsl.analysis.answer_sheets import KINDS, Sheet
from mdpdsl.analysis.judging import DEFAULT, Judge, Mark, Question, Tolerance
from mdpdsl.model.model import Model
from mdpdsl.model.policy import PolicyLike
from mdpdsl.runtime import progress
from mdpdsl.runtime.errors import MdpError, listing
from mdpdsl.runtime.showing import Showable
from mdpdsl.solvers.checks import policy_name, require_model
from mdpdsl.symbolic.checks import read_number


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
        Each state and kind of answer that any student gave, but for forced actions and the values
        of terminal states.
    tolerance : Fraction or None
        How far a right value may be off. None if no value was asked for.
    is_relative : bool
        Whether the tolerance is a share of the value.
    allows_rounding : bool
        Whether a value is also right if it is correctly rounded to two digits or more.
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
    allows_rounding: bool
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
        A table with the columns student and state, and any of action, value and formula. Or one
        with a row for each student, and headings such as V(good), Q(worn, ride) or action in worn.
    policy : optional
        Anything that `evaluate` takes. The answers are then about it, unless a heading such as
        V*(good) says otherwise. By default they are about the optimum.
    tolerance : float or str, optional
        How far a value may be off: a number, or a share such as "1%". By default a value is right
        if it is within 1%, or correctly rounded to two significant digits or more.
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
    rule = DEFAULT if tolerance is None else _read_tolerance(str(tolerance))
    key = AnswerKey(model, policy, symbols)
    sheet = Sheet(answers, key)
    named, given = sheet.model, sheet.given
    judge = Judge(key, named, rule, has_decimal_commas=sheet.table.separator == ";")
    of_optimum = replace(judge, key=key.optimum)
    answered = sorted(sheet.questions, key=_in_order)
    judges = {each: of_optimum if each.is_optimal else judge for each in answered}
    questions = [each for each in answered if judges[each].asks(each)]
    verdicts = {each: cache(partial(judges[each].mark, each)) for each in questions}
    loss = cache(key.optimum.loss)
    students: dict[str, Student] = {}
    for name, own in given.items():
        progress.report("marking", len(students) / len(given))
        judged = [verdict(tuple(own.get(q, ()))) for q, verdict in verdicts.items()]
        marks = of_optimum.together(judged)
        taken = tuple(choice for _, choice in judged if choice is not None)
        right = sum(each.verdict == "right" for each in marks)
        students[name] = Student(
            marks + sheet.strays[name], right, *(loss(taken) if taken else (nan, 0))
        )
    notes = sheet.notes
    if idle := sorted({*answered} - {*questions}, key=_in_order):
        subjects = [f"the {judge.word(each)} of {named.states[each.state]}" for each in idle]
        notes.append(f"not marked, as there is nothing to work out: {listing(subjects)}")
    if sweep := max((each.sweep or 0 for each in questions), default=0):
        when = f"after sweep {sweep}, starting from 0"
        if named.criterion.has_horizon:
            when = f"when the steps left are {sweep}"
        notes.append(f"V{sweep} is the value {when}, as in `trace`")
    asked = [(str(named.states[each.state]), judge.word(each)) for each in questions]
    margin = rule.margin if any(each.kind in ("value", "Q") for each in questions) else None
    evaluated = policy_name(policy)
    return Marking(
        model, evaluated, students, asked, margin, rule.is_relative, rule.allows_rounding, notes
    )


def _read_tolerance(text: str) -> Tolerance:
    margin, is_relative = read_number(text.removesuffix("%")), text.endswith("%")
    if margin < 0:
        raise MdpError(f"the tolerance cannot be negative, and is {text}")
    return Tolerance(margin / 100 if is_relative else margin, is_relative, allows_rounding=False)


def _in_order(question: Question) -> tuple[int, ...]:
    state, kind, choice, sweep, is_optimal = question
    step = -1 if sweep is None else sweep
    return state, is_optimal, (*KINDS, "Q").index(kind), choice or 0, step
