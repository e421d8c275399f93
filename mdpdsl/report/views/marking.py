"""A class's marks: a row for each student, and then what is wrong."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from mdpdsl.analysis.judging import Mark
from mdpdsl.analysis.marking import Marking
from mdpdsl.model.arithmetic import as_written
from mdpdsl.model.bounded import Amount
from mdpdsl.report.algebra import written
from mdpdsl.report.columns import Column, table_of, tabulated, with_bounds
from mdpdsl.report.document import Block, Cell, Heading, Options, paragraph, text_of
from mdpdsl.report.figures import figure, json_number, with_bounds_explained
from mdpdsl.report.notation import flowing
from mdpdsl.report.wording import counted, under

LONGEST_QUOTE = 60


def _columns(result: Marking) -> Iterator[Column]:
    students = result.students.values()
    yield Column("student", list(result.students))
    for verdict in ("right", "wrong", "missing", "unreadable"):
        counts = [sum(mark.verdict == verdict for mark in each.marks) for each in students]
        yield Column(verdict, np.array(counts))
    if _has_actions(result):
        losses, bounds = np.array([(each.loss, each.loss_bound) for each in students], float).T
        yield Column("loss", losses, bounds)


def _has_actions(result: Marking) -> bool:
    return any(kind == "action" for _, kind in result.questions)


def _quoted(text: str) -> str:
    return text if len(text) <= LONGEST_QUOTE else f"{text[:LONGEST_QUOTE]}…"


def _expected(mark: Mark) -> Cell:
    if mark.kind in ("action", "state"):
        return " or ".join(mark.expected or ())
    if mark.kind.endswith("formula"):
        form = flowing(written(mark.expected))
        return form if len(form.text) <= LONGEST_QUOTE else _quoted(form.text)
    value, rounding = Amount.nearest(mark.expected)
    return figure(value, mark.bound + rounding)


def _verdict(mark: Mark) -> str:
    return mark.verdict + (f": {mark.reason}" if mark.reason else "")


def document(result: Marking, options: Options) -> list[Block]:
    count, model = len(result.students), result.model
    lead = f"{counted(count, 'student')} and {counted(len(result.questions), 'question')}"
    is_mixed = any(kind.startswith(("optimal", "action")) for _, kind in result.questions)
    lead += under(result.evaluated) + (" or the optimum." if result.evaluated and is_mixed else ".")
    if result.tolerance is not None:
        share = f"{as_written(100 * result.tolerance)}%"
        margin = share if result.is_relative else as_written(result.tolerance)
        rounding = ", or correctly rounded to two digits or more" if result.allows_rounding else ""
        lead += f" A value may be off by {margin}{rounding}."
    blocks: list[Block] = [paragraph(lead), table_of(list(_columns(result)), options)]
    if _has_actions(result):
        worse = "add to the cost" if model.minimise else f"take from the {model.value_word}"
        lead = f"The loss is what a student's actions {worse} from the start"
        blocks.append(paragraph(f"{lead}, if the best is done wherever they name none."))
    students = result.students.items()
    faults = [(name, m) for name, each in students for m in each.marks if m.verdict != "right"]
    if faults:
        blocks += [Heading("What is wrong"), tabulated(faults, _fault, options)]
    return [*with_bounds_explained(blocks), *(paragraph(f"Note: {note}.") for note in result.notes)]


def _fault(fault: tuple[str, Mark]) -> dict[str, Cell]:
    student, mark = fault
    expected = _expected(mark)
    return {
        "student": _quoted(student),
        "state": _quoted(mark.state),
        "answer": mark.kind,
        "given": _quoted(mark.given),
        # Among actions and formulas, a number is not lined up on its point.
        "expected": str(expected) if isinstance(expected, str) else expected,
        "verdict": _verdict(mark),
    }


def sheet(result: Marking, options: Options) -> Iterator[Column]:
    """A row for each student, as a gradebook takes it."""
    yield from with_bounds(_columns(result))
    yield Column("feedback", ["; ".join(_feedback(e.marks)) for e in result.students.values()])


def _feedback(marks: Sequence[Mark]) -> Iterator[str]:
    for mark in marks:
        if mark.verdict != "right":
            subject = "a row" if mark.kind == "state" else f"the {mark.kind} of {mark.state}"
            given = f" ({_quoted(mark.given)})" if mark.given else ""
            expected = f", expected {text_of(_expected(mark))}" if mark.kind != "state" else ""
            yield f"{subject}{given} is {_verdict(mark)}{expected}"


def record(result: Marking, options: Options) -> dict[str, Any]:
    return {
        "questions": [{"state": state, "kind": kind} for state, kind in result.questions],
        "tolerance": None if result.tolerance is None else float(result.tolerance),
        "relative": result.is_relative,
        "rounding": result.allows_rounding,
        "students": [
            {
                "student": name,
                "right": each.right,
                "loss": json_number(each.loss),
                "loss_bound": json_number(float(each.loss_bound)),
                "marks": list(map(_mark_record, each.marks)),
            }
            for name, each in result.students.items()
        ],
        "notes": list(result.notes),
    }


def _mark_record(mark: Mark) -> dict[str, Any]:
    expected = mark.expected
    if mark.kind.endswith("formula"):
        expected = written(expected).code
    elif mark.kind not in ("action", "state"):
        expected = json_number(expected)
    return mark._asdict() | {"expected": expected}
