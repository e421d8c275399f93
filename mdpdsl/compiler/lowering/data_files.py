"""`column` and `matrix`, which read a model's data files."""

import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from mdpdsl.compiler.evaluation import values
from mdpdsl.compiler.evaluation.values import Value
from mdpdsl.data.margins import without_footer
from mdpdsl.data.matrices import matrix_in
from mdpdsl.data.numerals import is_number, whole_number
from mdpdsl.data.reading import WORKBOOK, read_table
from mdpdsl.data.table import DataTable, heading_key
from mdpdsl.language.program import Program
from mdpdsl.model.arithmetic import objects
from mdpdsl.runtime.errors import MdpError


def call(function: str, program: Program, *arguments: Value) -> Value:
    read: Callable[..., Value] = _column if function == "column" else _matrix
    for argument in arguments:
        if type(argument) is not str:
            message = f"a name in quotes is needed here, not {values.described(argument)}"
            raise MdpError(message, hint='write column("prices.csv", "price")')
    try:
        return read(program, _table(program, arguments[0]), *arguments[1:])
    except MdpError as error:
        # The error will point at the call, so it names the data file in its message.
        where = f"{error.source.name}: " if error.source else ""
        raise MdpError(where + error.message, hint=error.hint, context=error.context) from None


def _table(program: Program, name: str) -> DataTable:
    """Each file is read once, so a model that is rebuilt or pickled keeps its data."""
    book = WORKBOOK.fullmatch(name)
    file, sheet = (book[1], name.removeprefix(book[1])) if book else (name, "")
    key = os.path.join(program.folder, file) + sheet
    if key not in program.tables:
        if "\0" in name or not _lies_in(program.folder, key.removesuffix(sheet)):
            hint = "a model reads only files in its own folder, or below it: copy the file there"
            raise MdpError(f"{name} is outside the model's folder", hint=hint)
        if os.path.exists(key) and not os.path.isfile(key):
            raise MdpError(f"{name} is not a file")
        program.tables[key] = read_table(key, name=name)
    return program.tables[key]  # type: ignore[no-any-return]


def _lies_in(folder: str, path: str) -> bool:
    try:
        return Path(path).resolve().is_relative_to(Path(folder).resolve())
    except RuntimeError:  # A loop of links.
        return False


def _column(program: Program, table: DataTable, *names: str) -> Value:
    if not names:
        hint = 'write column("life.csv", "Female"), or column("life.csv", "Female", "Age")'
        raise MdpError("column takes a file, a column, and perhaps columns of keys", hint=hint)
    wanted, full = set(map(heading_key, names)), table.first_full_row()

    def is_header(cells: list[str]) -> bool:
        return wanted <= {*map(heading_key, cells)}

    # A title may repeat the column's name.
    row = full if is_header(table.row(full)) else table.first_row(is_header)
    table = without_footer(table.headed(row))
    column, *keys = columns = list(map(table.index, names))
    for each in columns:
        table.require_filled(each)
    entries: Iterable[Value]
    if any(map(is_number, table.distinct([column])[0])):
        entries = _numbers(table, [column])[:, 0]
    else:
        entries = (_name(program, text) for text in table.column(column))
    if not keys:
        table.require_no_empty_row("fill it in, or delete it")
        return values.table(entries)
    rows: dict[tuple[Value, ...], int] = {}
    for row, key in enumerate(zip(*(_keys(program, table.column(k)) for k in keys), strict=True)):
        if (first := rows.setdefault(key, row)) != row:
            message = f"the key {', '.join(map(str, key))} is in row {table.rows[first]} too"
            raise table.error(message, row, keys[-1], _other_key(table, [first, row], column))
    return _nested(list(zip(rows, entries, strict=True)))


def _other_key(table: DataTable, rows: list[int], column: int) -> str:
    """A hint that names a column in which these rows differ."""
    one, other = table.cells[rows]
    differing = [table.header[k] for k in (one != other).nonzero()[0] if k != column]
    return f'if "{differing[0]}" is a key too, give it as one more argument' if differing else ""


def _nested(entries: Sequence[tuple[tuple[Value, ...], Value]]) -> Value:
    """A table by the first key, of tables by the others."""
    groups: dict[Value, list[tuple[tuple[Value, ...], Value]]] = {}
    for key, entry in entries:
        groups.setdefault(key[0], []).append((key[1:], entry))
    inner = (_nested(group) if group[0][0] else group[0][1] for group in groups.values())
    return values.keyed(list(groups), inner)


def _matrix(program: Program, given: DataTable) -> Value:
    table, columns, row_labels, column_labels = matrix_in(given)
    if len(table) == len(columns):
        row_labels, column_labels = row_labels or column_labels, column_labels or row_labels
    inner = _keys(program, column_labels) if column_labels else range(len(columns))
    outer = _keys(program, row_labels) if row_labels else range(len(table))
    return values.keyed(outer, (values.keyed(inner, row) for row in _numbers(table, columns)))


def _numbers(table: DataTable, columns: Sequence[int]) -> Value:
    numerals, places = table.numerals(columns)
    return objects(values.normal_form(each.value) for each in numerals)[places]


def _keys(program: Program, texts: Sequence[str]) -> list[Value]:
    """A whole number is one, also among names such as 110+."""
    return [_name(program, text) if (n := whole_number(text)) is None else n for text in texts]


def _name(program: Program, text: str) -> Value:
    """A name that the model declares, whatever its case, or else a string."""
    declared = [name for name in program.value_names if name.casefold() == text.casefold()]
    if text in declared or len(declared) == 1:
        return values.Word(text if text in declared else declared[0])
    return text
