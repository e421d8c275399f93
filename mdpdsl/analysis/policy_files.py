"""`read_policy`: a policy from a table of states and actions, or from a `policy` block."""

import os
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import count
from typing import Any

import numpy as np

from mdpdsl.analysis.rules.writing import Line, block
from mdpdsl.compiler.additions import written_policy
from mdpdsl.data.numerals import is_number
from mdpdsl.data.reading import read_table
from mdpdsl.data.table import DataTable, heading_key
from mdpdsl.model.arithmetic import Array, Indices, objects, zeros
from mdpdsl.model.model import Model
from mdpdsl.model.policy import Policy, PolicySource, from_rule
from mdpdsl.model.source import Fault
from mdpdsl.model.states import Variable, label_of
from mdpdsl.model.transitions import first_in_segments, offsets, runs, segments
from mdpdsl.runtime.errors import MdpError, did_you_mean, listing
from mdpdsl.runtime.text_files import read_text

ACTION = ("action", "policy", "decision", "best action")
PROBABILITY = ("probability", "prob")
RESULTS = {"value", "bias", "q", "advantage", "occupancy"}
RESULTS |= {"error_bound", *(f"{name}_bound" for name in RESULTS)}
"""The columns of a saved solution that say nothing of its policy."""
NO_ACTION = ("", "-", "(terminal)", "(no feasible action)")
TABLE_FILE = re.compile(r"\.(csv|tsv|xls.(#.*)?)$", re.IGNORECASE)
BLOCK = re.compile(r"^\s*policy[ \t]+[^\n:,;]+:[ \t]*(#.*)?$", re.MULTILINE)
FENCE = re.compile(r"^```.*", re.MULTILINE)
REPORT = re.compile(r'\s*\{\s*"|% Needs |.+, .+ \(.+, (error at most |exact).*\)\r?\n')
"""How JSON, LaTeX and a solution for people begin. The last may be cut, and its numbers rounded."""
PART = re.compile(
    r"(.+?)\s+prob\s+([0-9]{1,999}/[1-9][0-9]{0,999}|[0-9]*\.?[0-9]{1,99}(?:e-?[0-9]{1,3})?)"
)


def read_policy(source: Any) -> PolicySource:
    """Name a policy that is written down, to be used wherever a policy can.

    Parameters
    ----------
    source : path or DataFrame
        What `solve` writes as CSV or as rules, or any table with a column `action` and either a
        column `state` or one for each variable. It may also have `probability`, and under a
        horizon `step`, which counts from 1. It is read when it meets a model.

    Returns
    -------
    policy

    Examples
    --------
    >>> import mdpdsl
    >>> model = mdpdsl.parse("discount 0.5\\ns --rest--> s reward 1\\ns --work--> s reward 3")
    >>> lazy = mdpdsl.read_policy([["state", "action"], ["s", "rest"]])
    >>> print(mdpdsl.evaluate(model, lazy, exact=True).start_value)
    2
    """
    return PolicyFile(source)


@dataclass(frozen=True, eq=False)
class PolicyFile:
    source: Any

    def __str__(self) -> str:
        return str(self.source) if isinstance(self.source, str | os.PathLike) else "given"

    def on(self, model: Model) -> Policy:
        name = str(self)
        if isinstance(self.source, str | os.PathLike) and not TABLE_FILE.search(name):
            text = read_text(self.source)
            if REPORT.match(text):
                hint = "save a solution as .csv, or its rules as .txt, .md or .csv"
                raise MdpError(f"{name} is in a form that is not read as a policy", hint=hint)
            if name.endswith(".mdp") or BLOCK.search(text):
                return written_policy(model, FENCE.sub("", text), name)
        variables = list(model.states.shapes)
        unread = RESULTS - {*variables}
        table = read_table(self.source, variables, unread=unread, states=model.states)
        table = _with_header(table, model)
        if _holds_rules(table, model):
            return _from_rules(table, model)
        entries = Entries(table, model)
        return from_rule(model, entries.weights, entries.times is not None)


def _with_header(table: DataTable, model: Model) -> DataTable:
    """Two columns of states and actions need no header."""
    row = table.first_row(lambda cells: any(cell.lower() in ACTION for cell in cells[1:] or cells))
    if row is None and table.width == 2 and model.states.find(table.row(0)[0]) is not None:
        return table.named(["state", "action"])
    return table.headed(row)


def _holds_rules(table: DataTable, model: Model) -> bool:
    """The columns are `when` and `action`, and the first is not that of a variable."""
    # A column without a name is the index that pandas saves.
    if {*map(heading_key, table.header)} - {"", "unnamed0"} != {"when", "action"}:
        return False
    if list(model.states.shapes) != ["when"]:
        return True
    values = model.states.variables[0].values
    cells = table.column(table.index("when"))
    return any(re.match("when[ =]|otherwise$", cell) and cell not in values for cell in cells)


def _from_rules(table: DataTable, model: Model) -> Policy:
    """Each row is a line of a block."""
    columns = [table.index(name) for name in Line._fields]
    for column in columns:
        table.require_filled(column)
    cells = ([text.replace("\n", " ") for text in table.column(j)] for j in columns)
    try:
        return written_policy(model, block("rules", list(map(Line, *cells))), table.source.name)
    except MdpError as error:
        row = min(error.line - 2, len(table) - 1) if error.line and error.line > 1 else None
        message = f"{error.message}, {error.context}".removesuffix(", ")
        raise table.error(message, row, hint=error.hint) from None


class Entries:
    """One entry for each action that a row names, with its state and its probability."""

    def __init__(self, table: DataTable, model: Model) -> None:
        headings = [*_not_variables(ACTION, table, model), *ACTION]
        self.column = next((j for name in headings if (j := table.find(name)) is not None), -1)
        if self.column < 0:
            hint = f"its columns are {listing(table.header)}"
            raise table.error("a policy's table needs a column called action", hint=hint)
        steps = model.distinct_steps()
        self.known = known = _Names(list({each: None for step in steps for each in step.actions}))
        texts, places = table.distinct([self.column])
        is_action = np.array([text in known.places or text not in NO_ACTION for text in texts])
        self.table = table = table.only(is_action[places[:, 0]])
        if not len(table):
            raise table.error("no row names an action")
        states = _states(table, model)
        times = _times(table, model)
        texts, places = table.distinct([self.column])
        mixtures = list(map(self._mixture, texts))
        counts = np.array(list(map(len, mixtures)))
        lengths = counts[places[:, 0]] * (states >= 0)
        parts = runs(offsets(counts)[places[:, 0]], lengths)
        actions, shares = zip(*(part for mixture in mixtures for part in mixture), strict=True)
        self.rows = np.repeat(np.arange(len(table)), lengths)
        self.states, self.actions = states[self.rows], np.array(actions)[parts]
        self.times = None if times is None else times[self.rows]
        kind = object if model.is_exact else float
        self.shares = objects(shares).astype(kind)[parts]
        if (column := table.find(*_not_variables(PROBABILITY, table, model))) is not None:
            numerals, places = table.numerals([column])
            given = objects(each.value for each in numerals).astype(kind)[places[:, 0]]
            for row in np.flatnonzero(given < 0)[:1].tolist():
                raise table.error("a probability cannot be negative", row, column)
            self.shares = self.shares * given[self.rows]

    def _mixture(self, text: str) -> list[tuple[int, Fraction]]:
        """A cell is an action, or several as `a prob 0.25 | b prob 0.75`."""
        known, table = self.known, self.table
        if (action := known.find(text)) is not None:
            return [(action, Fraction(1))]
        mixture = []
        # A bar that follows no probability may be part of a name.
        parts = re.findall(r"(.+?\sprob\s+[0-9./e-]+|.+)\s*(?:\||$)", text)
        for part in map(str.strip, parts if PART.fullmatch(text) else text.split("|")):
            name, share = match.groups() if (match := PART.fullmatch(part)) else (part, "1")
            if (action := known.find(name)) is None:
                row = table.column(self.column).index(text)
                raise table.error(f"there is no action {name}", row, self.column, known.hint(name))
            mixture.append((action, Fraction(share)))
        return mixture

    def weights(self, time: int, model: Model) -> tuple[Array, Fault]:
        is_now = True if self.times is None else self.times == time
        now = np.flatnonzero(is_now & (self.shares != 0) & ~model.is_terminal[self.states])
        states = self.states[now]
        available, counts = segments(model.first_choice, states)
        numbers = np.array([self.known.places[action] for action in model.actions], int)
        matches = numbers[model.action_of[available]] == np.repeat(self.actions[now], counts)
        found = first_in_segments(matches, offsets(counts))
        totals = zeros(len(model.states), model.settings.arithmetic)
        np.add.at(totals, states, self.shares[now])
        for entry in now[np.asarray(abs(totals[states] - 1) > 1e-9, bool)][-1:].tolist():
            state = int(self.states[entry])
            total = float(totals[state])
            message = f"the probabilities of {model.states[state]} add up to {total:.10g}"
            hint = "give a state one row, or a probability for each of its actions"
            raise self.table.error(message, int(self.rows[entry]), hint=hint)
        weights, legal = zeros(len(model.action_of), model.settings.arithmetic), found >= 0
        np.add.at(weights, available[found[legal]], (self.shares[now] / totals[states])[legal])
        weights[model.first_choice[:-1][(totals == 0) & (np.diff(model.first_choice) == 1)]] += 1
        weights[np.isin(model.state_of, states[~legal])] *= 0

        def fault(state: int) -> MdpError:
            for entry in now[~legal & (states == state)].tolist():
                error = model.no_such_action(state, self.known.labels[self.actions[entry]])
                row = int(self.rows[entry])
                return self.table.error(error.message, row, self.column, error.hint)
            step = "" if self.times is None else f" at step {time + 1}"
            return self.table.error(f"no row says what to do in state {model.states[state]}{step}")

        return weights, fault


class _Names:
    """Labels, found also in another letter case or spacing where that is not ambiguous."""

    def __init__(self, labels: Sequence[str]) -> None:
        self.labels, self.places = labels, {label: place for place, label in enumerate(labels)}
        folded = list(map(self._folded, labels))
        counts = Counter(folded)
        self.loose = {key: place for place, key in enumerate(folded) if counts[key] == 1}

    @staticmethod
    def _folded(text: str) -> str:
        return text.replace(" ", "").casefold()

    def find(self, text: str) -> int | None:
        return self.places.get(text, self.loose.get(self._folded(text)))

    def hint(self, text: str) -> str:
        return did_you_mean(text, self.labels[:2000], f"they are {listing(self.labels)}")


def _heading(variable: Variable, table: DataTable) -> str:
    prefixed = f"state.{variable.name}"
    return variable.name if table.find(prefixed) is None else prefixed


def _not_variables(names: Sequence[str], table: DataTable, model: Model) -> list[str]:
    """Those of these headings whose columns do not hold a variable."""
    taken = {table.find(_heading(each, table)) for each in model.states.variables}
    return [name for name in names if table.find(name) not in taken]


def _states(table: DataTable, model: Model) -> Indices:
    """The state of each row, or -1 for one that cannot be reached before the horizon."""
    variables = model.states.variables
    columns = [j for each in variables if (j := table.find(_heading(each, table))) is not None]
    column = table.find("state")
    if variables and len(columns) == len(variables) and column in (None, *columns):
        written = [_written(table, j, v) for j, v in zip(columns, variables, strict=True)]
        texts = list(replace(model.states, variables=tuple(written), named=()))
        places: Indices = np.arange(len(table))
        column = None
    elif column is None:
        others = f", or one for each of {listing([v.name for v in variables])}" if variables else ""
        raise table.error(f"a policy's table needs a column called state{others}")
    else:
        texts, places = table.distinct([column])
    labels, live = objects(model.states), np.flatnonzero(~model.is_terminal)
    if texts == labels[live].tolist():
        return live[places.ravel()]
    known = dict(zip(labels.tolist(), count()))
    states, names = np.array([known.get(text, -1) for text in texts]), None
    for place in np.flatnonzero(states < 0).tolist():
        text = texts[place]
        if (state := model.states.find(text)) is None and not model.is_too_far(text):
            names = names or _Names(list(known))
            if (state := names.find(text)) is None:
                row = int((places.ravel() == place).argmax())
                raise table.error(f"there is no state {text}", row, column, names.hint(text))
        states[place] = -1 if state is None else state
    return states[places.ravel()]


def _written(table: DataTable, column: int, variable: Variable) -> Variable:
    """A variable's cells, spelt as in the names of states: 3.0 is 3."""
    table.require_filled(column)
    values = variable.values
    texts, places = table.distinct([column])
    if not isinstance(values[0], str) and all(map(is_number, texts)):
        kind = bool if isinstance(values[0], bool) else Fraction
        numbers = [each.value for each in table.numerals([column])[0]]
        texts = [label_of(kind(x) if x in (0, 1) else x) for x in numbers]
        if not isinstance(values, range):
            texts = list(map(_speller(values), numbers, texts))
    return Variable(variable.name, texts, places[:, 0])


def _speller(values: Sequence[Any]) -> Callable[[Fraction, str], str]:
    """A data frame holds 1/3 or exp(1) as a double, and a spreadsheet keeps 15 digits of that."""
    numbers = [x for x in values if isinstance(x, float | Fraction) and -1e300 < x < 1e300]
    counts = Counter(short := [f"{float(x):.15g}" for x in numbers])
    near = {float(key): x for key, x in zip(short, numbers, strict=True) if counts[key] == 1}
    near |= {float(x): x for x in numbers}
    own = set(map(label_of, values))
    return lambda x, text: text if text in own else label_of(near.get(float(x), text))


def _times(table: DataTable, model: Model) -> Indices | None:
    """The column `step` counts from 1, as tables do, and `time` from 0, as the language does."""
    for name, first in (("step", 1), ("time", 0)):
        if (column := table.find(*_not_variables([name], table, model))) is None:
            continue
        numerals, places = table.numerals([column])
        times, horizon = [each.value - first for each in numerals], model.criterion.horizon
        for place, time in enumerate(times):
            if time % 1 or not 0 <= time < horizon:
                row = int((places[:, 0] == place).argmax())
                span = f"must be one of {first} to {horizon - 1 + first}"
                fault = span if horizon else "needs a horizon"
                raise table.error(f"the {name} {fault}", row, column)
        return np.array(times, int)[places[:, 0]]
    return None
