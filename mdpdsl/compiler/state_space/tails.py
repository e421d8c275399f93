"""How far to list each unbounded draw of a body, and what that leaves in doubt.

Most bodies stop telling large draws apart, as `min(d, cap)` does. The list then goes that far, its
last value takes all that is left, and nothing is lost. An amount that goes on growing is summed
until its terms vanish. Where neither can be proven or afforded, the tail is cut, and what that may
change is added to the model's error bounds.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from functools import cache, cached_property, partial
from math import exp, inf, log, nan
from typing import NamedTuple

from mdpdsl.compiler.evaluation import unbounded
from mdpdsl.compiler.evaluation.graph import Node
from mdpdsl.compiler.evaluation.growth import Bounds
from mdpdsl.compiler.evaluation.layers import Remainder
from mdpdsl.compiler.evaluation.unbounded import FLAT, Law, Weight
from mdpdsl.compiler.evaluation.values import Value
from mdpdsl.compiler.lowering.bodies import Body, Draw
from mdpdsl.compiler.lowering.distributions import counted
from mdpdsl.compiler.lowering.parameters import Globals, Listing
from mdpdsl.compiler.state_space.body_bounds import BodyBounds, InTail
from mdpdsl.language import syntax
from mdpdsl.model.arithmetic import TINY
from mdpdsl.model.cut import Cut, capping_hint
from mdpdsl.runtime import limits
from mdpdsl.runtime.errors import MdpError

TRIED = [0, *sorted({round(2 ** (step / 8)) for step in range(160)})]
"""The values from which a tail is looked at. Each is about a tenth above the one before."""
ENTRIES, MOST_ENTRIES = 200_000, 50_000_000
"""States times values that are worth listing: at first, and where the answer turns on the tail."""
SEARCHED_VALUES = 2000
"""`states reachable` cannot know its states beforehand, so it allows so many values a step."""
WORTH_COMPLETING = 2
"""A list may always be this many times the usual length, if nothing is then left out."""
MOST_CUT = 1e-19
"""No more probability than this is cut off to save time."""
HUGE, LONG = 1e12, 1000
"""An amount is listed deep if its factor may be this large, with other draws up to this value."""
MOST_UNSUMMED = 1e-3
"""A mean is refused if more than this share of it may lie beyond the list."""


class Allowance(NamedTuple):
    """How many combinations of values the draws of one step may have."""

    combinations: float
    is_deep: bool = False
    """Whether a tail that is cut must still be listed until its probability is `TINY`."""

    @staticmethod
    def of(names: Globals, states: int) -> "Allowance":
        if names.program.one(syntax.StatesReachable):
            return Allowance(SEARCHED_VALUES, is_deep=True)
        return Allowance((MOST_ENTRIES if names.whole_tails else ENTRIES) / states)


class Tails:
    """Gives each unbounded draw of the body the list that the body needs."""

    def __init__(
        self, body: Body, bindings: Sequence[tuple[Node, Node]], names: Globals,
        allowance: Allowance,
    ) -> None:  # fmt: skip
        self.keys, self.tails = [key for key, _ in body.payoffs], []
        self.bounds = bounds = BodyBounds(body, dict(bindings), not names.is_average)
        for place, draw in enumerate(body.draws):
            if (name := draw.law.name) in unbounded.NAMES:
                self.tails.append(tail := Tail(draw, bounds, names.listing, allowance))
                table = cache(partial(unbounded.listed, name, tail.ends))
                law = counted(name, table, draw.law.arguments, draw.span, names.arithmetic)
                body.draws[place] = draw._replace(law=law)

    @property
    def listed(self) -> dict[Node, "Tail"]:
        """By the draw's node, those that have been reached so far."""
        return {tail.draw.node: tail for tail in self.tails if tail.farthest}

    def remainders(self) -> dict[str, Remainder]:
        """What each mean may lack, in the rows that have been listed so far."""
        found: dict[str, Remainder] = {}
        for tail in self.listed.values():
            for key, (share, amount) in zip(self.keys, self._lacking(tail), strict=True):
                before = found.get(key, Remainder())
                found[key] = Remainder(before.share + share, before.amount + amount)
        return found

    def is_steep(self, key: str) -> bool:
        """Whether it grows faster than a draw, so that a list may be too short for its square."""
        return any(self.keys[place] == key for tail in self.tails for place in tail.steep)

    def _lacking(self, tail: "Tail") -> list[Remainder]:
        return tail.lacking({node: each.farthest for node, each in self.listed.items()})

    def places(self, inputs: Sequence[Value]) -> dict[str, Bounds] | None:
        """For one choice, bounds on the places of its next values. None if no far draw matters.

        The inputs are the values of the variables, and then the action's arguments.
        """
        known = self.bounds.at(inputs)
        for node, tail in self.listed.items():
            ends = [(tail.last, inf), (0, tail.first)] if tail.below else [(tail.last, inf)]
            is_random = known[node].high > known[node].low
            if is_random and any(self.bounds.given(known, node, *each).unsettled for each in ends):
                return {name: known[move] for name, move in self.bounds.moves.items()}
        return None

    def cuts(self, domains: Mapping[str, range]) -> list[Cut]:
        """Some variables may be known to keep within narrower `domains` than they declare."""
        cuts = [tail.cut(domains, self._lacking(tail)) for tail in self.listed.values()]
        return [cut for cut in cuts if cut.mass or cut.share or cut.amount]


class Tail:
    """One unbounded draw. It remembers the most that any of its lists has left out."""

    def __init__(
        self, draw: Draw, bounds: BodyBounds, listing: Listing, allowance: Allowance
    ) -> None:
        self.draw, self.bounds, self.listing, self.allowance = draw, bounds, listing, allowance
        self.payoffs, self.farthest = range(len(bounds.body.payoffs)), 0
        self.steep: set[int] = set()
        self.first, self.last = 0, unbounded.FARTHEST
        """Every list has all the values between these."""
        self.below = self.above = 0.0
        """The probability beyond a list's first value, and beyond its last."""
        self.left: dict[int, Remainder] = {}
        """By payoff: the share of its sum that is left, or the tail weighted by its growth."""
        self._origin = cache(self._first_where)

    def _from(self, value: int) -> InTail:
        return self.bounds.in_tail(self.draw.node, value)

    def _first_where(self, payoff: int | None, reach: int) -> int | None:
        """A value, within reach, from which a payoff is smooth, or else the next state is settled.

        It is near the first such.
        """

        def holds(value: int) -> bool:
            tail = self._from(value)
            return not tail.unsettled if payoff is None else tail.payoffs[payoff].is_smooth

        tried = TRIED[: bisect_right(TRIED, reach)]
        if not holds(tried[-1]):
            return None
        return 0 if holds(0) else tried[bisect_left(tried, True, key=holds)]

    @cached_property
    def allowed(self) -> int:
        return int(self.allowance.combinations ** (1 / self.bounds.multiplying))

    def ends(self, law: Law) -> tuple[int, int]:
        """The first and the last value to list."""
        usual = law.usual
        reach = min(max(self.allowed, WORTH_COMPLETING * len(usual)), limits.OUTCOMES_OF_A_DRAW - 1)
        reach = -1 if self.listing is Listing.USUAL else reach
        settled, *origins = (
            self._origin(payoff, reach) if usual[-1] <= reach else None
            for payoff in (None, *self.payoffs)
        )
        high, ceiling = self._cut_end(law, FLAT) if settled is None else settled, inf
        for place, origin in enumerate(origins):
            payoff = self._payoff(law, place, origin)
            high = max(high, self._end_of_sum(law, place, payoff, origin))
            ceiling = min(ceiling, _last_within_limit(payoff))
        low, high = law.least, int(max(min(high, ceiling), usual[-1]))
        if self.listing is Listing.USUAL:
            low, high = usual[0], usual[-1]
        elif usual[-1] > (self.allowed if settled is None else reach):
            # The lower tail is long too, so it is cut where it is as unlikely as the upper.
            low = law.low(min(max(law.log_above(high), log(TINY)), log(MOST_CUT)))
        self._remember(law, low, high, origins)
        return low, high

    def _payoff(self, law: Law, place: int, origin: int | None) -> Bounds:
        """From where it is smooth, or else beyond the usual values. It must have a mean."""
        payoff = self._from(law.usual[-1] if origin is None else origin).payoffs[place]
        if not law.can_sum(payoff.steepest):
            raise self._unsummable()
        return payoff

    def _end_of_sum(self, law: Law, place: int, payoff: Bounds, origin: int | None) -> int:
        if origin is not None:
            return law.summed(payoff.envelope, origin) if payoff.varies else origin
        if not payoff.varies:
            return 0
        others = dict.fromkeys(self.bounds.laws, LONG)
        in_tail = self.bounds.in_tail(self.draw.node, law.usual[-1], farthest=others)
        if _factor(in_tail.payoffs[place]) > HUGE:
            return law.high(log(TINY), payoff.steepest)
        return self._cut_end(law, payoff.steepest)

    def _cut_end(self, law: Law, weight: Weight) -> int:
        """As far as is allowed, between the most and the least that is ever cut off."""
        least = law.high(log(TINY if self.allowance.is_deep else MOST_CUT), weight)
        allowed = law.usual[0] + min(self.allowed, limits.OUTCOMES_OF_A_DRAW // 2)
        return least if least >= allowed else min(allowed, law.high(log(TINY), weight))

    def _remember(self, law: Law, low: int, high: int, origins: Sequence[int | None]) -> None:
        for place, origin in enumerate(origins):
            origin = None if origin is None or origin > high else origin
            payoff, left = self._payoff(law, place, origin), Remainder()
            if payoff.varies and (payoff.envelope.degree > 1 or payoff.envelope.rate > 0):
                self.steep.add(place)
            if payoff.varies and origin is None:
                left = Remainder(amount=_number(law.log_above(high + 1, payoff.steepest)))
            elif payoff.varies and high < law.summed(payoff.envelope, origin or 0):
                # It is doubled, as the amount only comes to grow like its envelope.
                share = law.log_share_above(high + 1, payoff.envelope, origin or 0)
                left = Remainder(share=2 * _number(share))
            if max(left) > MOST_UNSUMMED:
                raise self._unsummable()
            self.left[place] = Remainder(*map(max, left, self.left.get(place, left)))
        self.farthest, self.last = max(self.farthest, high), min(self.last, high)
        self.above = max(self.above, _number(law.log_above(high + 1)))
        if low > law.least:
            self.first = max(self.first, low)
            self.below = max(self.below, _number(law.log_below(low)))

    def _unsummable(self) -> MdpError:
        name = self.draw.law.name
        return MdpError(
            f"an amount grows so fast with this {name} draw that its mean is infinite, "
            "or cannot be summed",
            hint=capping_hint(name),
        )

    def lacking(self, farthest: Mapping[Node, int]) -> list[Remainder]:
        """What the mean of each payoff may lack. The other draws go as far as they are listed."""
        left = [self.left.get(place, Remainder()) for place in self.payoffs]
        if not (self.below or any(each.amount for each in left)):
            return left
        in_tail = partial(self.bounds.in_tail, self.draw.node, farthest=farthest)
        upper, lower = in_tail(self.last).payoffs, in_tail(0, self.first).payoffs
        # An amount beyond the list and the one that stands for it differ by at most twice the size.
        return [
            Remainder(share, 2 * (weighted * _factor(above) + self.below * _factor(below)))
            for (share, weighted), above, below in zip(left, upper, lower, strict=True)
        ]

    def cut(self, domains: Mapping[str, range], lacking: Sequence[Remainder]) -> Cut:
        """The probability of the tails in which the next state may still change."""
        in_tail = partial(self.bounds.in_tail, self.draw.node, domains=domains)
        mass, unsettled, direction = 0.0, frozenset[str](), nan
        if (upper := in_tail(self.last)).unsettled:
            mass, unsettled, direction = self.above, upper.unsettled, upper.direction
        if self.below and (lower := in_tail(0, self.first)).unsettled:
            mass, unsettled, direction = mass + self.below, unsettled | lower.unsettled, nan
        share, amount = map(max, zip(Remainder(), *lacking, strict=True))
        return Cut(self.draw.law.name, self.draw.span, mass, unsettled, direction, share, amount)


def _number(logarithm: float) -> float:
    """It is at most 1, and is never rounded to 0."""
    return max(exp(min(logarithm, 0)), TINY**1.5)


def _factor(payoff: Bounds) -> float:
    """Where the bounds give no size, the limit on all amounts does."""
    return min(sum(payoff.size.values()), limits.LARGEST_REWARD) if payoff.varies else 0


def _last_within_limit(payoff: Bounds) -> float:
    """The last value of the draw at which this amount is sure to be allowed."""
    weight, factor = payoff.steepest, sum(payoff.size.values())
    room = log(limits.LARGEST_REWARD) - (log(factor) if 1 < factor < inf else 0)
    if weight.log(limits.OUTCOMES_OF_A_DRAW**2) <= room:
        return inf
    return unbounded.first(lambda k: weight.log(k + 1) > room, 0)
