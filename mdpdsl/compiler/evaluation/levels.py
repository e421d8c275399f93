"""Put a number on a rising domain: at its nearest member, or between two neighbours."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from mdpdsl.compiler.evaluation import shortcuts, values
from mdpdsl.compiler.evaluation.builtins import EXACT_OPERATIONS
from mdpdsl.compiler.evaluation.columns import Column
from mdpdsl.compiler.evaluation.operations import Operation, Shortcut
from mdpdsl.compiler.evaluation.values import Table, Value, shown
from mdpdsl.model.arithmetic import Doubles, Indices
from mdpdsl.runtime.errors import MdpError

Levels = range | Table


def _rising(domain: Value) -> Value:
    if not (isinstance(domain, range | Table) and domain):
        needed = "a range such as 0..20, or a table of rising numbers, is needed here"
        raise MdpError(f"{needed}, not {values.described(domain)}")
    for one, other in pairwise(map(values.number, domain if isinstance(domain, Table) else ())):
        if one >= other:
            raise MdpError(f"these numbers must rise, but {shown(other)} follows {shown(one)}")
    return domain


def nearest_place(value: Value, levels: Levels) -> int:
    """Halves go away from zero, as in `round`."""
    values.domain(levels)  # Levels that have failed are a stand-in.
    if isinstance(levels, range):
        whole: int = EXACT_OPERATIONS["round"].scalar(value)
        return min(max(whole, levels[0]), levels[-1]) - levels[0]
    return (bisect_left if values.number(value) < 0 else bisect_right)(levels.midpoints, value)


def _nearest(value: Value, levels: Levels) -> Value:
    return levels[nearest_place(value, levels)]


def _across(gap: Value, nearest: Value, value: Value, levels: Levels) -> Value:
    """The neighbour on the other side of a value that is `gap` above its nearest member."""
    place = nearest_place(nearest, levels) + (gap > 0) - (gap < 0)
    if 0 <= place < len(levels):
        return levels[place]
    first, last = shown(levels[0]), shown(levels[-1])
    cap = f"min(..., {last})" if gap > 0 else f"max(..., {first})"
    raise MdpError(
        f"{shown(value)} is outside its grid, which runs from {first} to {last}",
        hint=f"widen the grid, or cap the value with {cap}",
    )


def _member(counted: int, levels: Levels) -> Value:
    return counted if isinstance(levels, range) else levels[counted]


# The shortcuts serve where all rows have the same levels.


def _one_grid(levels: Column, *numbers: Column) -> tuple[Sequence[Value], Doubles] | None:
    """The levels and their doubles, if those tell them apart by a wide margin."""
    grid = levels.tolist()[0] if len(levels) == 1 and levels.faults is None else ()
    if not 1 < len(grid) <= len(numbers[0]) or any(each.values is not None for each in numbers):
        return None
    doubles = np.array(grid, float)
    return (grid, doubles) if all(np.diff(doubles) > 1e-12 * abs(doubles[1:])) else None


def _places(numbers: Column, doubles: Doubles) -> Indices:
    return np.searchsorted((doubles[:-1] + doubles[1:]) / 2, numbers.data / numbers.denominator)


def _all_nearby(value: Column, levels: Column) -> Shortcut:
    found = _one_grid(levels, value)
    return found and (shortcuts.items_at(found[0], _places(value, found[1])), None)


def _all_across(gap: Column, nearest: Column, value: Column, levels: Column) -> Shortcut:
    if not (found := _one_grid(levels, gap, nearest)):
        return None
    places = _places(nearest, found[1]) + np.sign(gap.data).astype(np.int64)
    inside = places.clip(0, len(found[0]) - 1)
    return shortcuts.items_at(found[0], inside), inside != places


def _all_members(counted: Column, levels: Column) -> Shortcut:
    grids = levels.values or ()
    if all(isinstance(grid, range) for grid in grids):
        return counted, None
    return (shortcuts.items_at(grids[0], counted.data), None) if len(grids) == 1 else None


RISING = Operation(_rising, name="same")
NEAREST = Operation(_nearest, name="clip")
NEARBY = Operation(_nearest, _all_nearby, name="member")
"""As `NEAREST`, but a value that is about halfway may go to either side."""
ACROSS = Operation(_across, _all_across, name="member")
MEMBER = Operation(_member, _all_members)
"""A rounded draw counts in the numbers of a range, or in the places of a table."""
