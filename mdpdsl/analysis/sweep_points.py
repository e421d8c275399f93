"""Read the points of a sweep: a grid of values, or the rows of a table."""

import re
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from itertools import chain, islice, product
from typing import Any, NamedTuple

import numpy as np

from mdpdsl.compiler import parameter_named
from mdpdsl.compiler.lowering.parameters import as_plain
from mdpdsl.model.model import Model
from mdpdsl.runtime.errors import MdpError

MAX_POINTS = 100_000
LABELS = ("name", "scenario", "label", "id")
"""Columns of a table of points that only name them, unless the model has such a parameter."""
PLAIN_NUMBER = re.compile(r"[-+]?(\d{1,99}/[1-9]\d{0,99}|\d{0,99}\.?\d{1,99}(e[-+]?\d{1,2})?)")


class Grid(NamedTuple):
    """The values of each parameter, under the caller's names."""

    values: Mapping[str, Sequence[Any]]
    axes: Sequence[tuple[str, ...]]
    """The parameters that move together: those of a table of points, and then each other alone."""
    own_names: Mapping[str, str]

    @staticmethod
    def of(model: Model, vary: Any, points: Any, may_be_empty: bool) -> "Grid":
        known = [*model.parameters, model.source.discount_name]
        listed = {} if points is None else _read_points(points)
        varied = {} if (listed or may_be_empty) and not vary else _read_grid(vary)
        labels = [name for name in listed if name.lower() in LABELS and name not in known]
        given = [name for name in (*listed, *varied) if name not in labels]
        names = [parameter_named(name, known) for name in given]
        if len(set(names)) < len(names):
            raise MdpError(f"{max(names, key=names.count)} is varied twice")
        if listed and not names:
            raise MdpError("the table of points has no column for a parameter")
        model.source.require_used(names)
        axes = ([tuple(listed)] if listed else []) + [(name,) for name in varied]
        return Grid(listed | varied, axes, dict(zip(given, names, strict=True)))

    @property
    def shape(self) -> list[int]:
        return [len(self.values[axis[0]]) for axis in self.axes]

    @property
    def points(self) -> list[dict[str, Any]]:
        steps = (zip(*(self.values[name] for name in axis), strict=True) for axis in self.axes)
        return [dict(zip(self.values, chain(*parts), strict=True)) for parts in product(*steps)]

    def given(self, point: Mapping[str, Any]) -> dict[str, Any]:
        """Under the model's own names, and without what only labels it."""
        return {own: point[name] for name, own in self.own_names.items()}


def _read_grid(vary: Mapping[str, Iterable[Any]] | None) -> dict[str, list[Any]]:
    if not isinstance(vary, Mapping) or not vary:
        raise MdpError('a sweep needs parameters and their values, as {"p": [0.1, 0.2]}')
    grid = {}
    for name, values in vary.items():
        is_list = isinstance(values, Iterable) and not isinstance(values, str)
        grid[name] = list(map(_plain, islice(values, MAX_POINTS + 1))) if is_list else []
        if not grid[name]:
            raise MdpError(f"{name} needs a list of values, with at least one in it")
    return grid


def _read_points(points: Any) -> dict[str, list[Any]]:
    """The columns of a table of points. A cell that is no number is an expression."""
    from mdpdsl.data.numerals import is_number
    from mdpdsl.data.reading import read_table

    if isinstance(points, list | tuple) and all(isinstance(each, Mapping) for each in points):
        if len({frozenset(each) for each in points}) != 1:
            raise MdpError("there must be points, and each must set the same parameters")
        return _read_grid({name: [each[name] for each in points] for name in points[0]})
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
