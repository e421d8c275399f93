"""The values of the language, and the checks of their kinds.

A number is an `int`, a `Fraction`, a `Symbolic`, or a `float` where it came from `sqrt`, `exp`,
`log` or a fractional power. Truth values are 0 and 1. A domain is a `range` or a `Table`.
"""

from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from functools import cached_property
from itertools import pairwise
from math import inf, isfinite
from typing import Any

import numpy as np

from mdpdsl.model.arithmetic import Doubles, Symbolic
from mdpdsl.model.states import Place, PlaceFromBelow, label_of
from mdpdsl.runtime import limits
from mdpdsl.runtime.errors import MdpError, listing

Value = Any
"""The language finds a value's kind as it runs, so the checks below stand in for a type."""


class LogOfZero(MdpError):
    """A reward may yet take it for minus infinity."""


class Word(str):
    """A name that a set declared, such as `sun`."""


class Table(tuple[Value, ...]):
    @cached_property
    def indices(self) -> Sequence[Value]:
        return range(len(self))

    @cached_property
    def shape(self) -> tuple[Sequence[Value], ...]:
        """The indices of the table, and of the tables in it as far as they all agree."""
        inner = {item.shape if isinstance(item, Table) else () for item in self}
        return (self.indices, *(inner.pop() if len(inner) == 1 else ()))

    @cached_property
    def entries(self) -> int:
        return sum(item.entries if isinstance(item, Table) else 1 for item in self)

    @cached_property
    def extremes(self) -> tuple[Value, Value]:
        """The least and the greatest entry, in the tables in it too. Only numbers have them."""
        entries = list(flattened(self))
        if entries and all(map(is_plain_number, entries)):
            return min(entries), max(entries)
        return -inf, inf

    @cached_property
    def midpoints(self) -> list[Fraction]:
        return [(Fraction(one) + Fraction(other)) / 2 for one, other in pairwise(self)]

    @cached_property
    def rises(self) -> Doubles:
        """How far each midpoint lies above the first entry."""
        return np.array([midpoint - Fraction(self[0]) for midpoint in self.midpoints], float)

    @cached_property
    def positions(self) -> dict[tuple[str, Value], int]:
        return {(kind_of(item), item): index for index, item in enumerate(self)}

    @cached_property
    def kinds(self) -> set[str]:
        return {kind for kind, _ in self.positions}


class Truths(Table):
    """A domain whose 0 and 1 are written `false` and `true`."""


class Keyed(Table):
    """A table with `indices` of its own. Like any table, it is the sequence of its entries."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Keyed) and self.indices == other.indices and super().__eq__(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = Table.__hash__


def table(items: Iterable[Value], kind: type[Table] = Table) -> Table:
    made = kind(items)
    require_room(made.entries)
    return made


def require_room(entries: int) -> None:
    if entries > limits.TABLE_ENTRIES:
        raise MdpError(f"this table has more than {limits.TABLE_ENTRIES:,} entries")


def keyed(keys: Sequence[Value], items: Iterable[Value]) -> Table:
    indices = as_indices(keys)
    if isinstance(indices, range) and indices.start == 0:
        return table(items)
    made = table(items, Keyed)
    made.indices = indices
    return made


def as_indices(keys: Sequence[Value]) -> Sequence[Value]:
    """Consecutive whole numbers become a range."""
    if isinstance(keys, range):
        return keys
    first = keys[0] if keys and type(keys[0]) is int else 0
    run = range(first, first + len(keys))
    return run if tuple(keys) == tuple(run) else distinct_domain(Table(keys))


def indices_of(items: Value) -> Sequence[Value]:
    if not isinstance(known(items), range | Table):
        hint = "an array is declared as in `var stock[1..3] in 0..10`; multiply with *"
        message = f"only a table or an array takes an index, not {described(items)}"
        raise MdpError(message, hint=hint)
    return items.indices if isinstance(items, Table) else range(len(items))


def matched(wanted: Sequence[Value], given: Sequence[Value]) -> Sequence[int] | None:
    """Where each wanted index lies among the given ones: by key if they agree, or else in order."""
    if len(wanted) != len(given):
        return None
    places = [place for key in wanted if (place := position_in(given, key)) is not None]
    if len(places) == len(wanted):
        return places
    return range(len(given)) if isinstance(given, range) else None


def flattened(items: Value) -> Iterator[Value]:
    """The entries of a table, and of the tables in it."""
    for item in domain(items):
        yield from flattened(item) if isinstance(item, Table) else (item,)


KINDS = {Word: "name", str: "string", Place: "place", PlaceFromBelow: "place", range: "range"}
KINDS |= dict.fromkeys([Table, Truths, Keyed], "table")
BARE_RANGE = (
    "a range is a domain by itself, with no [ ] or { } round it: `in 1..6`, `uniform(1..6)`"
)


def kind_of(value: Value) -> str:
    return KINDS.get(type(value), "number")


def is_plain_number(value: Value) -> bool:
    return isinstance(value, int | Fraction | float)


def shown(value: Value) -> str:
    if isinstance(value, range):
        return f"{shown(value.start)}..{shown(value.stop - 1)}"
    if isinstance(value, Keyed) and not isinstance(value.indices, range):
        pairs = zip(value.indices, value[:9], strict=False)
        listed = listing([f"{shown(key)}: {shown(item)}" for key, item in pairs], 8)
        return f"{{{listed}}}".replace("and 1 more", "...")
    if isinstance(value, Table):
        return f"[{listing([shown(item) for item in value[:9]], 8)}]".replace("and 1 more", "...")
    text = f'"{value}"' if type(value) is str else label_of(value)
    return text if len(text) < 50 else f"{text[:20]}...{text[-20:]}"


def described(value: Value) -> str:
    return f"the {kind_of(value)} {shown(value)}"


def normal_form(value: Value) -> Value:
    """Whole fractions become integers, and numbers beyond the limits are refused."""
    if isinstance(value, int | Fraction):
        if max(value.numerator.bit_length(), value.denominator.bit_length()) > limits.NUMBER_BITS:
            raise too_large()
        return int(value) if value.denominator == 1 else value
    if isinstance(value, float) and not isfinite(value):
        raise MdpError("this number is beyond the range of double precision")
    return value


def too_large() -> MdpError:
    return MdpError(
        f"this number needs more than {limits.NUMBER_BITS * 3 // 10:,} digits",
        hint="numbers are exact; for a rounded power write exp(n * log(x))",
    )


def amount(value: Value) -> Value:
    """A number or a symbol."""
    if kind_of(value) != "number":
        hint = BARE_RANGE if isinstance(value, range) else ""
        if isinstance(value, Table):
            hint = "take one element with [...], or add them up with sum"
        raise MdpError(f"a number is needed here, not {described(value)}", hint=hint)
    return value


def known(value: Value) -> Value:
    """Anything but a symbol."""
    if isinstance(value, Symbolic):
        raise MdpError(
            f"this needs a definite value, but {shown(value)} is symbolic",
            hint="symbols may reach only probabilities, rates, rewards, values and the discount, "
            "by + - * / and whole powers",
        )
    return value


def number(value: Value) -> Value:
    return known(amount(value))


def whole(value: Value) -> int:
    if number(value) % 1:
        hint = "round it with floor or ceil, or divide with //"
        raise MdpError(f"a whole number is needed here, not {shown(value)}", hint=hint)
    return int(value)


def domain(value: Value) -> Sequence[Value]:
    if not isinstance(known(value), range | Table):
        raise MdpError(f"a range, a set or a table is needed here, not {described(value)}")
    return value  # type: ignore[no-any-return]


def distinct_domain(value: Value) -> Sequence[Value]:
    if isinstance(domain(value), Table):
        # A list of several ranges may be meant as one, but [1..6] and {0..2, 5} are slips.
        ranges = [item for item in value if isinstance(item, range)]
        if 0 < len(ranges) < max(2, len(value)):
            raise MdpError(f"the range {shown(ranges[0])} cannot be one value", hint=BARE_RANGE)
        for index, item in enumerate(map(known, value)):
            if value.positions[kind_of(item), item] != index:
                raise MdpError(f"{shown(item)} is listed twice, and these values must differ")
    return value  # type: ignore[no-any-return]


def position_in(items: Sequence[Value], value: Value) -> int | None:
    kind = kind_of(known(value))
    if isinstance(items, Table):
        return items.positions.get((kind, value))
    is_whole = kind == "number" and not value % 1
    return items.index(int(value)) if is_whole and int(value) in items else None


def for_labels(items: Sequence[Value]) -> Sequence[Value]:
    return [bool(item) for item in items] if isinstance(items, Truths) else items
