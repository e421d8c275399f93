"""What is optimised, and under which constraints."""

from fractions import Fraction
from math import exp, expm1
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple

from mdpdsl.model.arithmetic import Number, Symbolic, as_written, rational
from mdpdsl.runtime import limits
from mdpdsl.runtime.errors import MdpError, Span

LARGEST_DISCOUNT_RATE = 300


class Criterion(NamedTuple):
    """What is optimised. The discount is exact, and 1 under `total` and `average`."""

    kind: Literal["discounted", "total", "horizon", "average"]
    discount: Number = Fraction(1)
    horizon: int = 0
    rate: Number | None = None
    """α, where the discount was given as exp(−α). The `discount` is then rounded."""

    @property
    def is_average(self) -> bool:
        return self.kind == "average"

    @property
    def is_total(self) -> bool:
        """Whether rewards add up for ever, with no discount."""
        return self.kind == "total"

    @property
    def has_horizon(self) -> bool:
        return self.kind == "horizon"

    def require_suiting_time(self) -> None:
        if self.has_horizon:
            raise MdpError(
                "a horizon counts steps, and with rates or durations those take different times",
                hint="use `average` or a discount; for a deadline, keep the time in a variable",
            )
        if self.discount == 0:
            raise MdpError("with rates or durations, the discount must be above 0")

    def __str__(self) -> str:
        discount = f"discount {as_written(self.discount)}"
        discount = discount if self.rate is None else f"discount rate {as_written(self.rate)}"
        if self.has_horizon:
            return f"horizon {self.horizon}" + (f", {discount}" if self.discount != 1 else "")
        return "average" if self.is_average else discount


def chosen_criterion(discount: Number | None, horizon: Any, average: bool = False) -> Criterion:
    """Check a criterion's parts. The discount and the horizon may each be None."""
    if average:
        if discount is not None or horizon is not None:
            raise MdpError("`average` does not go with a discount or a horizon")
        return Criterion("average")
    if discount is None and horizon is None:
        raise MdpError("there is no default criterion: give a discount, a horizon or average")
    discount = checked_discount(1 if discount is None else discount)
    if horizon is None:
        return Criterion("total" if discount == 1 else "discounted", discount)
    if not (isinstance(horizon, Integral) and 1 <= int(horizon) <= limits.HORIZON):
        raise MdpError(f"the horizon must be a whole number in 1..{limits.HORIZON}, not {horizon}")
    return Criterion("horizon", discount, int(horizon))


def discount_at_rate(rate: Number) -> Number:
    """exp(−rate), with all the digits of its difference from 1."""
    if isinstance(rate, Symbolic):
        # Only the range matters: it is below 1 just where the rate is positive.
        return 1 / (1 + rate)
    if not 0 <= rate <= LARGEST_DISCOUNT_RATE:
        limit = f"between 0 and {LARGEST_DISCOUNT_RATE}"
        raise MdpError(f"the discount rate must lie {limit}, and is {as_written(rate)}")
    return 1 + rational(expm1(-rate)) if rate < 1 else rational(exp(-rate))


def checked_discount(discount: Number) -> Number:
    """As a fraction, or as the symbol that it is."""
    if isinstance(discount, Symbolic):
        return discount
    if not (isinstance(discount, Real) and not discount < 0 and discount <= 1):
        raise MdpError(f"the discount must lie between 0 and 1, and is {as_written(discount)}")
    return rational(discount)


class Constraint(NamedTuple):
    measure: str
    relation: Literal["<=", ">="]
    bound: Number
    span: Span | None = None

    def __str__(self) -> str:
        return f"{self.measure} {self.relation} {as_written(self.bound)}"
