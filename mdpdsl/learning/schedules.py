"""A step size or an ε: a constant, or a number that falls as learning goes on."""

import re
from collections.abc import Callable
from math import sqrt
from typing import Any, NamedTuple

from mdpdsl.learning.compiling import jitable
from mdpdsl.runtime.errors import MdpError

DECIMAL = r"(?:\d{1,30}(?:\.\d{1,30})?|\.\d{1,30})(?:e[-+]?\d{1,2})?"
CONSTANT = re.compile(rf"({DECIMAL})(?:/({DECIMAL}))?")
POWER_OF_TWO = re.compile(r"2(?:\^|\*\*)-(\d{1,2})")
LINE = re.compile(rf"({DECIMAL})\.\.({DECIMAL})")
FALL = re.compile(
    rf"({DECIMAL})/(?:n|\(({DECIMAL})\+n\)|\(n\+({DECIMAL})\))(?:(?:\^|\*\*)({DECIMAL}))?"
    rf"(?:\*\({LINE.pattern}\))?"
)
FORMS = "write a number such as 0.1, or a schedule: 1/n, 1/n^0.7, 100/(99+n), or 1..0.05"


class Schedule(NamedTuple):
    """A straight line over the run, times numerator / (offset + n)^power where that is below 1."""

    first: float
    last: float
    numerator: float = 1.0
    offset: float = 0.0
    power: float = 0.0


@jitable
def rate(schedule: Schedule, n: int, progress: float) -> float:
    """The rate at the nth update or visit, when the share `progress` of the run is done."""
    line = schedule.first
    if schedule.last != schedule.first:
        line += (schedule.last - schedule.first) * progress
    if schedule.power == 0:
        return line
    # The usual powers have much faster forms.
    divisor = schedule.offset + n
    if schedule.power == 0.5:
        divisor = sqrt(divisor)
    elif schedule.power != 1:
        divisor **= schedule.power
    return line * min(1, schedule.numerator / divisor)


def read_schedule(name: str, given: object, number: Callable[[Any], Any] = float) -> Schedule:
    """`number` is float, or Fraction for a schedule in exact numbers."""
    text = "".join(str(given).split()).lower()
    if match := POWER_OF_TWO.fullmatch(text):
        text = f"1/{2 ** int(match[1])}"
    schedule = None
    if match := FALL.fullmatch(text):
        numerator, before, after, power, first, last = match.groups()
        if float(numerator) > 0 and 0 < float(power or 1) <= 2:
            numbers = (first or 1, last or 1, numerator, before or after or 0, power or 1)
            schedule = Schedule(*map(number, numbers))
    elif match := LINE.fullmatch(text):
        schedule = Schedule(number(match[1]), number(match[2]))
    elif (match := CONSTANT.fullmatch(text)) and float(match[2] or 1):
        constant = number(match[1]) / number(match[2] or 1)
        schedule = Schedule(constant, constant)
    if schedule is None or max(schedule.first, schedule.last) > 1:
        message = f"{name} must lie between 0 and 1, or be a schedule, and is {str(given)[:60]}"
        raise MdpError(message, hint=FORMS)
    return schedule
