"""A limit on work in fractions that nobody asked for.

Work is counted rather than timed, so that the same call always gives the same answer.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from fractions import Fraction
from itertools import islice

from mdpdsl.model.arithmetic import Number
from mdpdsl.runtime.errors import MdpError

SECOND = 1e6
"""About as many operations on short fractions as are done in a second."""

_left: ContextVar[float | None] = ContextVar("budget", default=None)


class TooLargeForFractions(MdpError):
    pass


@contextmanager
def budget(operations: float) -> Iterator[None]:
    token = _left.set(operations)
    try:
        yield
    finally:
        _left.reset(token)


def is_limited() -> bool:
    return _left.get() is not None


def spend(operations: float, bits: int = 0) -> None:
    """Count operations on fractions of this length."""
    if (left := _left.get()) is not None:
        _left.set(left := left - operations * (1 + (bits / 500) ** 1.5))
        if left < 0:
            raise TooLargeForFractions("the work in fractions would take too long")


def spend_on(operations: float, numbers: Iterable[Number]) -> None:
    """The same, on fractions like the longest among the first of these."""
    if _left.get() is not None:
        fractions = [n for n in islice(numbers, 1000) if not isinstance(n, float)]
        bits = max((n.denominator.bit_length() for n in fractions), default=0)
        # Python's own fractions are several times slower than FLINT's.
        spend(operations * (4 if fractions and isinstance(fractions[0], Fraction) else 1), bits)
