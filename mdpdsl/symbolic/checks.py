"""What `formula`, `explain` and `trace` all check."""

from fractions import Fraction

from mdpdsl.model.arithmetic import rational
from mdpdsl.runtime.errors import MdpError

MAX_DIGITS = 200


def read_number(given: object) -> Fraction:
    """A number, or its text, such as 0.1, 1e-3 or 1/3."""
    text = str(given).strip().replace("−", "-")
    try:
        if max(len(text), abs(int(text.lower().partition("e")[2] or 0))) <= MAX_DIGITS:
            return rational(text)
    except (ValueError, ZeroDivisionError):
        pass
    raise MdpError(f"a number is needed here, such as 0.5 or 1/3, not {text[:40]!r}")
