"""Read the points of a sweep: a grid of values, or the rows of a table."""

import re
from collections.abc import Iterable, Mapping
from fractions import Fraction
from itertools import islice
from typing import Any

import numpy as np

from mdpdsl.compiler.lowering.parameters import as_plain
from mdpdsl.runtime.errors import MdpError

MAX_POINTS = 100_000
LABELS = ("name", "scenario", "label", "id")
"""Columns of a table of points that only name them, unless the model has such a parameter."""
PLAIN_NUMBER = re.compile(r"[-+]?(\d{1,99}/[1-9]\d{0,99}|\d{0,99}\.?\d{1,99}(e[-+]?\d{1,2})?)")


def read_grid(vary: Mapping[str, Iterable[Any]] | None) -> dict[str, list[Any]]:
    if not isinstance(vary, Mapping) or not vary:
        raise MdpError('a sweep needs parameters and their values, as {"p": [0.1, 0.2]}')
    grid = {}
    for name, values in vary.items():
        is_list = isinstance(values, Iterable) and not isinstance(values, str)
        grid[name] = list(map(_plain, islice(values, MAX_POINTS + 1))) if is_list else []
        if not grid[name]:
            raise MdpError(f"{name} needs a list of values, with at least one in it")
    return grid


def read_points(points: Any) -> dict[str, list[Any]]:
    """The columns of a table of points. A cell that is no number is an expression."""
    from mdpdsl.data.numerals import is_number
    from mdpdsl.data.reading import read_table

    if isinstance(points, list | tuple) and all(isinstance(each, Mapping) for each in points):
        if len({frozenset(each) for each in points}) != 1:
            raise MdpError("there must be points, and each must set the same parameters")
        return read_grid({name: [each[name] for each in points] for name in points[0]})
    table = read_table(points).headed()
    columns: dict[str, list[Any]] = {}
    for name in table.header:
        column = table.index(name)
        table.require_filled(column)
        texts = table.column(column)
        is_numeric = all(map(is_number, texts)) and name.lower() not in LABELS
        columns[name] = list(table.numbers(column)) if is_numeric else texts
    return columns


def _plain(value: Any) -> Any:
    """Numbers as Python's own. Other text stays an expression for the model to read."""
    if isinstance(value, str):
        return Fraction(value) if PLAIN_NUMBER.fullmatch(value.strip()) else value.strip()
    if isinstance(value, np.floating):
        return float(str(value))
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else as_plain(value)
