"""Numbers as text."""

from collections.abc import Sequence
from math import floor, inf, isfinite, log10, ulp
from typing import Any

import numpy as np

from mdpdsl.model.arithmetic import Array, Number, as_fraction
from mdpdsl.report.document import DIGITS, Block, Figure, TextTable, paragraph

SIGNIFICANT = 6


def figure(number: Number, bound: float = 0, significant: int = SIGNIFICANT) -> Figure:
    """A fraction in full. A double gets six digits, or as many as are sure to be right.

    A digit is sure if both ends of the interval round to it. Zeros at the end are dropped only
    where all six are sure. With no sure digit, the bound is shown: `0.2±6e-02`, or `±2e-15`.
    """
    if not isinstance(number, float):
        return Figure(as_fraction(number))
    if bound == inf or number != number:
        return Figure("unknown" if bound == inf else "none")
    if not isfinite(number) or not (number or bound):
        return Figure(number or 0)
    if abs(number) <= bound:
        return Figure(f"±{bound_figure(abs(number) + bound)}")
    number, significant = float(number), DIGITS.get() or significant
    # At 15 digits, the rounding of the interval's own ends matters.
    bound = float(bound) + ulp(number) if bound else 0.0
    whole = floor(log10(abs(number))) + 1
    wanted = whole if significant < whole <= 15 else significant
    # A number such as 2.015625 lies between two roundings, and needs one more digit to be sure.
    for digits in (wanted, wanted + 1, *range(min(wanted - 1, significant), 0, -1)):
        places = digits - whole
        if (rounded := round(number - bound, places)) == round(number + bound, places):
            return _written(rounded, places, is_full=digits >= significant)
    rough = round(number, 1 - whole)
    error = bound_figure(bound + abs(number - rough))
    return Figure(f"{_written(rough, 1 - whole, is_full=True)}±{error}")


def _written(rounded: float, places: int, is_full: bool) -> Figure:
    """With a power of ten only where the number is tiny, or its units are not sure."""
    power = int(f"{rounded:.14e}".partition("e")[2])
    form = f".{places}f" if places >= 0 and power > -5 else f".{places + power}e"
    text, _, exponent = format(rounded, form).partition("e")
    if is_full and "." in text:
        text = text.rstrip("0").rstrip(".")
    return Figure(f"{text}e{exponent}" if exponent else text)


def figures(
    numbers: Array, bounds: Array | float = 0, significant: int = SIGNIFICANT
) -> list[Figure]:
    pairs = zip(numbers.tolist(), np.broadcast_to(bounds, len(numbers)).tolist(), strict=True)
    return [figure(number, bound, significant) for number, bound in pairs]


def with_bounds_explained(blocks: Sequence[Block]) -> list[Block]:
    """A note follows, if some number in a table has no sure digit."""
    tables = (block for block in blocks if isinstance(block, TextTable))
    cells = (cell for table in tables for column in table.columns for cell in column)
    if any(isinstance(cell, Figure) and cell[:1] == "±" for cell in cells):
        return [*blocks, paragraph("A number shown as ±x is only known to lie within x of 0.")]
    return list(blocks)


def bound_figure(bound: float) -> Figure:
    """One digit, rounded up, so that it is still a bound."""
    if bound < 1e-300:
        return Figure("1e-300" if bound else 0)
    text = f"{bound:.0e}"
    return Figure(
        text if float(text) >= bound else f"{bound + 10.0 ** floor(log10(bound)) / 2:.0e}"
    )


def accuracy(is_exact: bool, bound: float) -> list[str]:
    return ["exact"] if is_exact else ["error at most ", bound_figure(bound)]


def json_number(number: Number | str | None) -> Any:
    """A double as itself, a fraction or an infinity as a string, and no number as None."""
    if number is None or number != number:
        return None
    if isinstance(number, str):
        return number
    if isinstance(number, float):
        return float(number) if isfinite(number) else str(float(number))
    return as_fraction(number)


def json_numbers(numbers: Array) -> list[Any]:
    if numbers.ndim > 1:
        return list(zip(*map(json_numbers, numbers.T), strict=True))
    cells: list[Any] = numbers.tolist()
    if numbers.dtype == object:
        return list(map(json_number, cells))
    for index in np.flatnonzero(~np.isfinite(numbers)).tolist():
        cells[index] = json_number(cells[index])
    return cells
