"""Numbers as text."""

from collections.abc import Mapping, Sequence
from itertools import repeat
from math import floor, inf, isfinite, log10
from typing import Any

import numpy as np

from mdpdsl.arithmetic import Array, Number, as_fraction
from mdpdsl.output.document import Figure

SIGNIFICANT = 6


def figure(number: Number, bound: float = 0, significant: int = SIGNIFICANT) -> Figure:
    """A fraction in full, or a double to six digits, but to none that the bound leaves in doubt."""
    if not isinstance(number, float):
        return Figure(as_fraction(number))
    if not isfinite(number):
        return Figure(number)
    if abs(number) <= bound:
        return Figure(0)
    power = floor(log10(abs(number)))
    supported = floor(-log10(2 * bound)) if bound else inf
    if -5 < power < 15:
        places = int(min(max(significant - 1 - power, 0), supported))
        text = f"{round(number, places) + 0.0:.{max(places, 0)}f}"
        return Figure(text.rstrip("0").rstrip(".") if "." in text else text)
    return Figure(f"{number:.{int(max(1, min(significant, supported + power + 1)))}g}")


def figures(numbers: Array, bound: float = 0) -> list[Figure]:
    return [figure(number, bound) for number in numbers.tolist()]


def in_full(numbers: Array) -> list[Figure]:
    """Every digit, for CSV."""
    if numbers.dtype == object or not len(numbers) or not np.isfinite(numbers).all():
        return list(map(Figure, json_numbers(numbers)))
    import orjson

    # It prints doubles ten times as fast as `repr` does.
    return list(map(Figure, orjson.dumps(numbers.tolist())[1:-1].decode().split(",")))


def bound_figure(bound: float) -> Figure:
    """One digit, rounded up, so that it is still a bound."""
    text = f"{bound:.0e}"
    return Figure(
        text if float(text) >= bound else f"{bound + 10.0 ** floor(log10(bound)) / 2:.0e}"
    )


def accuracy(is_exact: bool, bound: float) -> list[str]:
    return ["exact"] if is_exact else ["error at most ", bound_figure(bound)]


def json_number(number: Number) -> Any:
    """A double as itself, and a fraction or an infinity as a string."""
    if isinstance(number, float):
        return float(number) if isfinite(number) else str(float(number))
    return as_fraction(number)


def records(columns: Mapping[str, Sequence[Any]]) -> list[dict[str, Any]]:
    """A dict for each row."""
    return list(map(dict, map(zip, repeat(tuple(columns)), zip(*columns.values(), strict=True))))


def json_numbers(numbers: Array) -> list[Any]:
    if numbers.dtype != object and np.isfinite(numbers).all():
        return list(numbers.tolist())
    return [json_number(number) for number in numbers.tolist()]
