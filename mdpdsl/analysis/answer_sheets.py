"""Read a class's answers: a row for each student and state, or as from a form, for each student."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache
from typing import Any

from mdpdsl.analysis.answer_headings import Heading, is_of_the_form, read_heading
from mdpdsl.analysis.answer_key import AnswerKey, state_named
from mdpdsl.analysis.judging import DATE, Mark, Question
from mdpdsl.data.dates import is_date
from mdpdsl.data.margins import without_footer
from mdpdsl.data.reading import read_table
from mdpdsl.data.table import DataTable, heading_key
from mdpdsl.model.model import Model, OpenModel
from mdpdsl.model.policy import PolicyLike
from mdpdsl.runtime.errors import MdpError, listing
from mdpdsl.runtime.options import Option
from mdpdsl.solvers.checks import policy_name

KINDS = ("action", "value", "formula")
STUDENT = (
    "student",
    "student ID",
    "student number",
    "student name",
    "name",
    "name2",
    "full name",
    "email address",
    "email",
    "username",
)
"""A student is named by the first of these columns that is filled in."""
MAX_ROWS = 200_000
FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
"""From the wide letters and signs of East Asian keyboards to ASCII."""
FULL_STOP = re.compile(r"(?<=[^.])\.$")


class Sheet:
    """Who gave which answers to which questions."""

    def __init__(self, answers: Any, key: AnswerKey) -> None:
        table = _headed(answers, key.model)
        student = [j for name in STUDENT if (j := table.find(name)) is not None]
        student = student or [table.index("student")]
        state = table.find("state")
        columns = _questions(table, key.policy) if state is None else _kinds(table)
        used = [*student, *([] if state is None else [state]), *columns]
        # A row with an answer is a student's, even if the student is called Sum.
        table = without_footer(
            table, lambda row: (state is None or bool(row[state])) and any(row[j] for j in columns)
        )
        table.require_unmerged(used)
        if len(table) > MAX_ROWS:
            raise table.error(f"there are {len(table):,} rows to mark; the limit is {MAX_ROWS:,}")
        for column, heading in columns.items():
            if state is None or any(table.column(column)):
                _require_an_answer(table, column, heading, key)
        are_formulas = all(heading.kind == "formula" for heading in columns.values())
        self.model = key.formula.model if are_formulas else key.solution.model
        """The one whose states the questions are about."""
        self.given: dict[str, dict[Question, list[str]]] = {}
        """Each student's different answers to each question."""
        self.strays = defaultdict[str, list[Mark]](list)
        """Their rows that name no state."""
        self.questions = set[Question]()
        self.table, self.columns, self.notes = table, columns, list(table.notes)
        names = zip(*map(table.column, student), strict=True)
        self.names = [next(filter(None, row), "") for row in names]
        others = (text for j, text in enumerate(table.header) if text and j not in used)
        if unused := [text for text in others if not is_of_the_form(text)]:
            self.notes.append(f"not marked: the columns {listing(unused)}")
        if state is None:
            self._add_by_student(key)
        else:
            self._add_by_state(table.column(state))

    def _rows(self) -> Iterator[tuple[int, str, list[str]]]:
        """The number, the student and the answers of each row that has either."""
        cells = zip(self.names, *map(self.table.column, self.columns), strict=True)
        for index, (name, *texts) in enumerate(cells):
            if any(texts) or any(map(str.isalnum, name)):
                texts = [FULL_STOP.sub("", text.translate(FULL_WIDTH)) for text in texts]
                yield index, name or f"(no name in row {self.table.rows[index]})", texts

    def _add(self, name: str, question: Question, text: str) -> None:
        if text and text not in self.given[name].setdefault(question, []):
            self.given[name][question].append(text)
            self.questions.add(question)

    def _add_by_student(self, key: AnswerKey) -> None:
        table = self.table
        asked: dict[Question, int] = {}
        for column, heading in self.columns.items():
            is_optimal = heading.of_a_policy is False and key.policy is not None
            try:
                state = state_named(self.model, heading.state)
                choice = key.choice(state, heading.action) if heading.action else None
                if heading.sweep is not None:
                    (key.optimum if is_optimal else key).after(heading.sweep)
            except MdpError as error:
                raise table.error(error.message, None, column, error.hint) from None
            question = Question(state, heading.kind, choice, heading.sweep, is_optimal)
            if asked.setdefault(question, column) != column:
                message = f"this asks the same as {table.header[asked[question]]}"
                raise table.error(message, None, column, "keep one of them")
        self.questions.update(asked)
        rows = list(self._rows())
        # Rows with one name may be two students, or two attempts.
        counts = Counter(name for _, name, _ in rows)
        if repeated := [name for name, count in counts.items() if count > 1]:
            self.notes.append(f"in several rows, which are marked apart: {listing(repeated)}")
        for index, name, texts in rows:
            name += f" (row {table.rows[index]})" if counts[name] > 1 else ""
            self.given[name] = {}
            for question, text in zip(asked, texts, strict=True):
                self._add(name, question, text)

    def _add_by_state(self, labels: list[str]) -> None:
        @cache
        def state_of(text: str) -> int | str:
            try:
                return state_named(self.model, text) if text else "the state is left out"
            except MdpError as error:
                reason = "; ".join(filter(None, [error.message, error.hint]))
                return DATE if is_date(text) else reason

        for index, name, texts in self._rows():
            self.given.setdefault(name, {})
            if not isinstance(state := state_of(labels[index]), str):
                for heading, text in zip(self.columns.values(), texts, strict=True):
                    self._add(name, Question(state, heading.kind), text)
            elif given := ", ".join(filter(None, texts)):
                stray = Mark(labels[index], "state", given, "unreadable", reason=state)
                self.strays[name].append(stray)


def _headed(answers: Any, model: Model) -> DataTable:
    variables = [] if isinstance(model, OpenModel) else [v.name for v in model.states.variables]
    table, names = read_table(answers, variables), set(map(heading_key, STUDENT))

    def is_header(cells: list[str]) -> bool:
        keys = set(map(heading_key, cells))
        asks = "state" in keys or any("(" in cell or "action" in cell.lower() for cell in cells)
        return bool(keys & names) and asks

    return table.headed(table.first_row(is_header))


def _kinds(table: DataTable) -> dict[int, Heading]:
    columns = {j: Heading(kind, "") for kind in KINDS if (j := table.find(kind)) is not None}
    if not columns:
        hint = f"add a column action, value or formula to {listing(table.header)}"
        raise table.error("there is nothing to mark", hint=hint)
    return columns


def _questions(table: DataTable, policy: PolicyLike) -> dict[int, Heading]:
    columns = {}
    for column, text in enumerate(table.header):
        try:
            if not is_of_the_form(text) and (heading := read_heading(text, policy_name(policy))):
                columns[column] = heading
        except MdpError as error:
            raise table.error(error.message, None, column, error.hint) from None
    if not columns:
        hint = "add one, or head each question as in V(good), Q(worn, ride) or action in worn"
        raise table.error("there is no column state", hint=hint)
    return columns


def _require_an_answer(table: DataTable, column: int, heading: Heading, key: AnswerKey) -> None:
    """Refuse a question that the model, or the policy, gives no one right answer to."""
    model, fault, hint = key.model, "", "leave out this column"
    has_policy = key.policy is not None and heading.of_a_policy is not False
    if heading.kind == "action" and has_policy:
        fault = "actions are marked against the optimum only"
        hint = f"{hint}, or {Option.POLICY}; or head a question as in best action in worn"
    elif heading.of_a_policy and not has_policy:
        fault, hint = "this asks about a policy", f"name it with {Option.POLICY}"
    elif heading.kind in ("action", "Q") and model.constraints and not has_policy:
        fault = "under constraints the best policy may be random, so no one action is right"
    elif heading.kind == "Q" and model.criterion.is_average:
        fault = "under `average`, Q is fixed only up to a constant"
    if fault:
        raise table.error(fault, None, column, hint)
