"""A step size or an ε: a constant, or a number that falls as learning goes on."""

import re
from fractions import Fraction
from math import sqrt
from typing import NamedTuple

from mdpdsl.errors import MdpError
from mdpdsl.learning.compiling import part

DECIMAL = r"(?:\d{1,30}(?:\.\d{1,30})?|\.\d{1,30})(?:e[-+]?\d{1,2})?"
CONSTANT = re.compile(rf"({DECIMAL})(?:/({DECIMAL}))?")
LINE = re.compile(rf"({DECIMAL})\.\.({DECIMAL})")
FALL = re.compile(
    rf"({DECIMAL})/(?:n|\(({DECIMAL})\+n\)|\(n\+({DECIMAL})\))(?:(?:\^|\*\*)({DECIMAL}))?"
)
FORMS = "write a number such as 0.1, or a schedule: 1/n, 1/n^0.7, 100/(99+n), or 1..0.05"


class Schedule(NamedTuple):
    """top / (offset + n)^power + slope × the share of the run that is done, and at most 1."""

    top: float
    offset: float = 0.0
    power: float = 0.0
    slope: float = 0.0


@part
def rate(schedule: Schedule, n: int, done: float) -> float:
    if schedule.power == 0:
        return schedule.top + schedule.slope * done
    # The usual powers have much faster forms.
    divisor = schedule.offset + n
    if schedule.power == 0.5:
        divisor = sqrt(divisor)
    elif schedule.power != 1:
        divisor **= schedule.power
    return min(1.0, schedule.top / divisor)


def read_schedule(name: str, given: object) -> Schedule:
    text = "".join(str(given).split()).lower()
    if match := FALL.fullmatch(text):
        top, before, after, power = match.groups()
        if float(top) > 0 and 0 < float(power or 1) <= 2:
            return Schedule(float(top), float(before or after or 0), float(power or 1))
    elif match := LINE.fullmatch(text):
        first, last = map(float, match.groups())
        if max(first, last) <= 1:
            return Schedule(first, slope=last - first)
    elif match := CONSTANT.fullmatch(text):
        top, bottom = Fraction(match[1]), Fraction(match[2] or 1)
        if bottom and top <= bottom:
            return Schedule(float(top / bottom))
    raise MdpError(
        f"{name} must lie between 0 and 1, or be a schedule, and is {str(given)[:60]}", hint=FORMS
    )
