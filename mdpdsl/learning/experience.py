"""Read the steps (s, a, r, s') of a replay from a table, and match them to a model's names."""

from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from fractions import Fraction
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from mdpdsl.data.dates import moments
from mdpdsl.data.headings import LIKE_COUNTS, role_of
from mdpdsl.data.margins import without_footer
from mdpdsl.data.matrices import is_numbering
from mdpdsl.data.numerals import MISSING, TRUTHS, is_number
from mdpdsl.data.reading import read_table
from mdpdsl.data.table import DataTable, heading_key
from mdpdsl.interop.arrays import from_arrays
from mdpdsl.language.parser import tidy
from mdpdsl.learning.settings import choice_named
from mdpdsl.model.arithmetic import Number
from mdpdsl.model.model import Model
from mdpdsl.model.states import MINUS
from mdpdsl.model.transitions import Rows
from mdpdsl.runtime.errors import MAX_ERRORS, MdpError, SourceText, Span, raise_together

MAX_ROWS, MAX_NAMED_PAIRS = 200_000, 5_000_000
LETTERS = {"state": "s", "action": "a", "reward": "r", "cost": "r", "next": "s'"}
LETTERS |= {"next_action": "a'", "episode": "episode", "done": "done"}
PASSED_OVER = ("", "row", "#", "no", "return", "g", "gt")


class Cell(NamedTuple):
    text: str
    span: Span | None = None
    number: Fraction = Fraction(0)


Cells = Mapping[str, Cell]
"""Those of one step, by column."""


class Row(NamedTuple):
    state: int
    choice: int
    reward: Number
    next_state: int
    next_choice: int | None
    goes_on: bool
    """Whether the next row belongs to the same episode."""
    span: Span | None


def read_steps(given: Any, model: Model | None) -> tuple[Sequence[Cells], SourceText | None, bool]:
    """The steps in a file, a DataFrame or rows of values, their text, and whether they have costs.

    A model, if there is one, helps to tell where a name ends and which cell is which.
    """
    states: Container[str] = model.states if model else ()
    table = read_table(given, list(model.states.shapes) if model else (), states=states)
    if len(table) > MAX_ROWS + 1:
        raise table.error(f"there are {len(table):,} rows to replay; the limit is {MAX_ROWS:,}")
    row = table.first_row(lambda cells: _is_header(cells, model))
    if row is None:
        letters = _by_position(table, model)
        table = table.named(letters)
    else:
        letters = _by_heading(table := table.headed(row))
        after = letters.index("s'")
        table = without_footer(table, lambda cells: bool(cells[after]))
    for column, letter in enumerate(letters):
        if letter in ("s", "a", "s'"):
            table.require_filled(column)
            for row, text in enumerate(() if model else table.column(column)):
                if text in MISSING:
                    raise table.error(f"{text} is no name", row, column, "a replay has no gaps")
    roles = {role_of(heading) or "": column for column, heading in enumerate(table.header)}
    _require_plain_steps(table, roles, model)
    source = SourceText(table.source.name, tidy(table.source.text)) if table.source.text else None
    steps = []
    for cells, reward in zip(_cells(table, source), table.numbers(letters.index("r")), strict=True):
        step = {name: cell for name, cell in zip(letters, cells, strict=True) if name and cell.text}
        steps.append(step | {"r": step["r"]._replace(number=reward)})
    return steps, source, "cost" in roles


def _require_plain_steps(table: DataTable, roles: dict[str, int], model: Model | None) -> None:
    """Each row is one update, in the order given. No other column may say otherwise."""
    if model and "cost" in roles and not model.minimise:
        hint = "give their negatives, in a column called r"
        raise table.error("the model has rewards, and not costs", column=roles["cost"], hint=hint)
    counts = [roles[role] for role in ("count", "prob") if role in roles]
    counts += [k for k, heading in enumerate(table.header) if heading_key(heading) in LIKE_COUNTS]
    for column in (k for k in counts if not is_numbering(table.column(k))):
        hint = "write a row for each step that was taken, and delete this column"
        raise table.error("a replay takes each row once", column=column, hint=hint)
    if "step" in roles:
        texts = table.column(roles["step"])
        times = [table.numbers(roles["step"])] if all(map(is_number, texts)) else moments(texts)
        # Time may start again with each episode, but it must mostly rise.
        if times and all(np.sign(np.diff(np.array(each, float))).sum() < 0 for each in times):
            hint = "the updates are made in the order of the rows: sort them, or delete this column"
            raise table.error("time goes backwards", column=roles["step"], hint=hint)


def _is_header(cells: list[str], model: Model | None) -> bool:
    """It has no number, and names columns. A state may be called s, but no reward is r."""
    letters = {LETTERS.get(role_of(cell) or "") for cell in cells} - {None}
    if any(map(is_number, cells)) or len(letters) < 2:
        return False
    return "r" in letters or not (model and any(cell in model.states for cell in cells))


def _by_heading(table: DataTable) -> list[str]:
    letters = [LETTERS.get(role_of(heading) or "", "") for heading in table.header]
    hint = "name the columns s, a, r and s', or leave the header out and keep to that order"
    for column, (heading, letter) in enumerate(zip(table.header, letters, strict=True)):
        is_known = role_of(heading) or heading_key(heading) in PASSED_OVER
        if not is_known and not {"s", "a", "r", "s'"} <= {*letters}:
            raise table.error(f"the header has an unknown column, {heading}", hint=hint)
        if letter and letter in letters[:column]:
            raise table.error(f"the header has the column {letter} twice", hint=hint)
    for letter in ("s", "r", "s'"):
        if letter not in letters:
            raise table.error(f"the header has no column {letter}", hint=hint)
    return letters


def _by_position(table: DataTable, model: Model | None) -> list[str]:
    """A cell too few or too many shows as a reward in the wrong place."""
    counts = table.reaches().tolist()
    has_choices = model and len(model.action_of) > len(model.states) - model.is_terminal.sum()
    is_chain = max(counts) == 3 and not has_choices
    for row, count in enumerate(counts):
        fits = count == (3 if is_chain else 4)
        if count == 5:
            after = table.row(row)[3]
            fits = not (model and is_number(after) and after not in model.states)
        if not fits:
            hint = "separate the cells as in the first row"
            if count > 4:
                hint = "write a decimal with a point, and quote a name that holds the separator"
            wanted = "3 cells (s, r, s')" if is_chain else "4 cells (s, a, r, s')"
            raise table.error(f"a row has {wanted}, but this one has {count}", row, hint=hint)
    return ["s", "r", "s'"] if is_chain else ["s", "a", "r", "s'", "a'"][: max(counts)]


def _cells(table: DataTable, source: SourceText | None) -> Iterator[list[Cell]]:
    """Each row's cells, with their places in the text, where they stand there as they are read."""
    starts, text = [0], source.text if source else ""
    for line in text.split("\n"):
        starts.append(starts[-1] + len(line) + 1)
    for row, number in enumerate(table.rows.tolist()):
        place, end = starts[number - 1 : number + 1] if source else (0, 0)
        cells = []
        for cell in table.row(row):
            start = text.find(cell, place, end) if cell else -1
            place = max(place, start + len(cell) if start >= 0 else 0)
            cells.append(Cell(cell, Span(start, place) if start >= 0 else None))
        yield cells


def named_by(steps: Sequence[Cells], discount: Any, initial: Any, minimise: bool) -> Model:
    """A stand-in for a model, which holds only names. Its transitions are never used.

    Every state has every action, but a state in which nothing is ever done, and that has no
    initial estimate, is terminal.
    """

    def names(*columns: str) -> list[str]:
        texts = (step[c].text.translate(MINUS) for step in steps for c in columns if c in step)
        return list(dict.fromkeys(texts))

    states, given = names("s", "s'"), initial if isinstance(initial, Mapping) else {}
    by_action = [str(a) for own in given.values() if isinstance(own, Mapping) for a in own]
    actions = list(dict.fromkeys([*names("a", "a'"), *by_action])) or ["step"]
    live = {*names("s"), *map(str, given)}
    live |= {step["s'"].text.translate(MINUS) for step in steps if "a'" in step}
    if (pairs := len(states) * len(actions)) > MAX_NAMED_PAIRS:
        raise MdpError(f"the rows name {pairs:,} pairs; the limit is {MAX_NAMED_PAIRS:,}")
    state_of, action_of = np.divmod(np.arange(pairs), len(actions))
    return from_arrays(
        Rows(np.arange(pairs + 1), state_of, np.ones(pairs)).matrix(len(states)),
        np.zeros(pairs),
        discount,
        state_of_row=state_of,
        action_of_row=action_of,
        minimise=minimise,
        terminal=[index for index, state in enumerate(states) if state not in live],
        states=states,
        actions=actions,
    )


def rows_of(model: Model, steps: Sequence[Cells]) -> list[Row]:
    """An episode goes on while each row starts where the one before it ended."""
    rows, errors = [], []
    for number, cells in enumerate(steps, 1):
        try:
            rows.append(_row(model, cells))
        except MdpError as error:
            error.context = "" if error.span else f"in row {number}"
            errors.append(error)
        if len(errors) == MAX_ERRORS:
            break
    raise_together(errors)
    episodes = [cells["episode"].text if "episode" in cells else "" for cells in steps]
    for index, (row, then) in enumerate(pairwise(rows)):
        follows = then.state == row.next_state and row.next_choice in (None, then.choice)
        if follows and episodes[index] == episodes[index + 1]:
            rows[index] = row._replace(next_choice=then.choice, goes_on=True)
    return rows


def _row(model: Model, cells: Cells) -> Row:
    def found(column: str, find: Callable[..., int], *where: object) -> int:
        try:
            return find(*where, cells[column].text)
        except MdpError as error:
            raise MdpError(error.message, cells[column].span, hint=error.hint) from None

    state, next_state = found("s", model.states.index), found("s'", model.states.index)
    spans, name = [cell.span for cell in cells.values() if cell.span], model.states[state]
    span = Span(min(spans).start, max(spans).end) if spans else None
    if model.is_terminal[state]:
        raise MdpError(f"{name} is terminal, so no step starts there", cells["s"].span)
    is_done = "done" in cells and TRUTHS.get(cells["done"].text.casefold())
    if is_done and not model.is_terminal[next_state]:
        message = f"this step is done, but {model.states[next_state]} goes on"
        hint = "let the last step of an episode lead to a terminal state"
        raise MdpError(message, span, hint=hint)
    if "a" not in cells and len(model.choices(state)) > 1:
        raise MdpError(f"this row does not say what was done in {name}", span)
    choice = found("a", choice_named, model, state) if "a" in cells else model.choices(state)[0]
    acts_next = "a'" in cells and not model.is_terminal[next_state]
    next_choice = found("a'", choice_named, model, next_state) if acts_next else None
    reward = cells["r"].number if model.is_exact else float(cells["r"].number)
    return Row(state, choice, reward, next_state, next_choice, False, span)
