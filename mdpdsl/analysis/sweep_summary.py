"""What many points say together: each policy's spread and regret, and what is least sure."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from mdpdsl.analysis.policy_changes import PAIR, Best
from mdpdsl.analysis.sweep_runs import OPTIMAL, Run
from mdpdsl.learning.statistics import CONFIDENCE, Band, RunningMoments
from mdpdsl.model.arithmetic import Doubles, Mask
from mdpdsl.model.states import label_of

QUANTILES = ((1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2)
FEWEST_FOR_INFLUENCE, MOST_BINS = 50, 50


class Spread(NamedTuple):
    """A quantity over the points: its mean, and its 2.5% and 97.5% quantiles."""

    mean: float
    low: float
    high: float
    bound: float
    """The most that the arithmetic may be off at any point."""
    mean_margin: float
    """The sampling noise, as half of a 95% confidence interval. NaN unless the points are draws."""
    low_margin: float
    high_margin: float


class PolicySummary(NamedTuple):
    """One policy over the draws, or over the rows of a table of points.

    Attributes
    ----------
    policy : str
    parameters : dict
        Those that were varied beside the draws.
    mean, low, high : float
        The start value's mean, and its 2.5% and 97.5% quantiles.
    value : Spread
        The same, with their sampling noise. `measures` has one for each measure.
    chance_best, regret : float
        The share of the points at which it is the best of the policies named, with ties shared;
        and its mean loss beside the optimum of each point. Each has a `_margin`.

    Examples
    --------
    >>> import mdpdsl
    >>> model = mdpdsl.parse("param r = 0\\ndiscount 0\\ns --> s reward r")
    >>> mdpdsl.sweep(model, points=[{"r": 1}, {"r": 4}]).summary[0].mean
    2.5
    """

    policy: str
    parameters: Mapping[str, Any]
    mean: float
    low: float
    high: float
    value: Spread
    measures: Mapping[str, Spread]
    chance_best: float
    chance_best_margin: float
    regret: float
    regret_margin: float


class Influence(NamedTuple):
    """How much of an outcome's variance one parameter explains by itself."""

    parameter: str
    share: float
    low: float
    """The outcome's mean in the tenth of the draws where the parameter is lowest."""
    high: float


class Doubt(NamedTuple):
    """The share of the draws in which each action of a state is optimal, the likeliest first."""

    state: str
    actions: Mapping[str, float]


@dataclass(frozen=True, eq=False)
class Sample:
    """The draws, or the rows of a table, at one setting of the parameters that are varied."""

    parameters: Mapping[str, Any]
    points: Sequence[Sequence[Run]]
    """For each point, the run of each policy."""
    policies: Sequence[str]
    sign: int
    is_drawn: bool
    optima: Counter[Best]
    """How many of the draws have each set of optimal first decisions."""

    @cached_property
    def kept(self) -> list[Sequence[Run]]:
        """So that the policies are compared on the same points, each must have an answer."""
        return [runs for runs in self.points if not any(run.error for run in runs)]

    @cached_property
    def failed(self) -> list[Run]:
        """For each point that is left out, a run that says why."""
        found = (next((run for run in runs if run.error), None) for runs in self.points)
        return [run for run in found if run]

    def _table(self, field: str) -> Doubles:
        """A row for each policy. What is missing is NaN."""
        return np.array([[getattr(run, field) for run in runs] for runs in self.kept], float).T

    @cached_property
    def values(self) -> Doubles:
        return self._table("start_value")

    @cached_property
    def _is_allowed(self) -> Mask:
        return np.asarray(self._table("breaks_constraint") == 0)

    @cached_property
    def summaries(self) -> list[PolicySummary]:
        if not self.kept:
            return []
        bounds, is_allowed = self._table("start_bound"), self._is_allowed
        # What breaks a constraint may beat the optimum, which is no gain.
        gaps = np.where(is_allowed, np.maximum(self._table("gap"), 0), np.nan)
        gaps[gaps <= self._table("gap_bound")] = 0
        merits = self.sign * self.values
        sure = (merits - bounds).max(axis=0, where=is_allowed, initial=-np.inf)
        is_best = is_allowed & (merits + bounds >= sure)
        shares, found = is_best / np.maximum(is_best.sum(axis=0), 1), []
        for place, name in enumerate(self.policies):
            value = self._spread(self.values[place], bounds[place])
            chance = self._mean(shares[place])
            if self.is_drawn and len(self.policies) > 1:
                # What was never seen may still have a chance of 3 in n.
                chance = chance._replace(margin=max(chance.margin, min(3 / len(self.kept), 1)))
            ends, measures, regret = value[:3], self._measures(place), self._mean(gaps[place])
            found.append(
                PolicySummary(name, self.parameters, *ends, value, measures, *chance, *regret)
            )
        return found

    def _measures(self, place: int) -> dict[str, Spread]:
        runs = [each[place] for each in self.kept]
        return {
            name: self._spread(
                np.array([run.measures[name] for run in runs], float),
                np.array([run.measure_bounds[name] for run in runs], float),
            )
            for name in runs[0].measures
        }

    def _mean(self, numbers: Doubles) -> Band[float]:
        with np.errstate(invalid="ignore"):
            mean = numbers.mean()
            moments = RunningMoments(len(numbers), mean, ((numbers - mean) ** 2).sum())
        return Band(float(mean), float(moments.band().margin) if self.is_drawn else np.nan)

    def _spread(self, numbers: Doubles, bounds: Doubles) -> Spread:
        """A quantile's noise is that of its rank, which is binomial."""
        shares = np.array(QUANTILES)
        reach = NormalDist().inv_cdf(QUANTILES[1]) * np.sqrt(shares * (1 - shares) / len(numbers))
        method: Any = "linear" if np.isfinite(numbers).all() else "nearest"
        wanted = np.array([shares, shares - reach, shares + reach])
        ends, below, above = np.quantile(numbers, wanted.clip(0, 1), method=method)
        with np.errstate(invalid="ignore"):
            margins = np.maximum(ends - below, above - ends)
        low_noise, high_noise = margins.tolist() if self.is_drawn else [np.nan] * 2
        (mean, margin), (low, high) = self._mean(numbers), ends.tolist()
        return Spread(mean, low, high, float(bounds.max()), margin, low_noise, high_noise)

    @cached_property
    def choices(self) -> list[int]:
        """The policies that can be chosen in advance, and keep to the constraints: best first."""
        places = [k for k, name in enumerate(self.policies) if name != OPTIMAL]
        places = [place for place in places if self._is_allowed[place].all()] or places or [0]
        return sorted(places, key=lambda place: -self.sign * self.summaries[place].mean)

    @property
    def rivals(self) -> list[int]:
        return self.choices[:2]

    @property
    def lead(self) -> Spread:
        """The `outcome`, which for two rivals is paired draw by draw."""
        return self._spread(self.outcome, self._table("start_bound")[self.rivals].sum(axis=0))

    @property
    def value_of_information(self) -> Band[float]:
        """What it would be worth to know each draw, before taking one of the `choices`."""
        merits = self.sign * self.values[self.choices]
        with np.errstate(invalid="ignore"):
            return self._mean(merits.max(axis=0) - merits[0])

    @property
    def outcome(self) -> Doubles:
        """The value of the one rival, or that of the first less that of the second."""
        first, *second = self.values[self.rivals]
        with np.errstate(invalid="ignore"):
            return np.asarray(first - second[0] if second else first)

    @cached_property
    def influences(self) -> list[Influence]:
        """On the `outcome`, the greatest first. Each entry of a table counts as a parameter."""
        if len(self.kept) < FEWEST_FOR_INFLUENCE or not np.isfinite(outcome := self.outcome).all():
            return []
        if np.ptp(outcome) <= 4 * max(each.value.bound for each in self.summaries):
            return []
        columns = defaultdict(list)
        for first, *_ in self.kept:
            for name, number in entries("", first.parameters):
                columns[name].append(number)
        found = [
            _influence(name, _as_numbers(numbers), outcome)
            for name, numbers in columns.items()
            if len(numbers) == len(outcome) and any(x != numbers[0] for x in numbers)
        ]
        return sorted(found, key=lambda each: -each.share)

    @cached_property
    def doubts(self) -> list[Doubt]:
        """The states in which no action is optimal in every draw, the least sure first."""
        met, taken = Counter[str](), defaultdict[str, Counter[str]](Counter)
        for best, count in self.optima.items():
            states, actions = np.divmod(best.switches[1], PAIR)
            labels = best.states.labels(states[actions > 0])
            met.update(dict.fromkeys(labels, count))
            for state, action in zip(labels, actions[actions > 0].tolist(), strict=True):
                taken[state][str(best.actions[action])] += count
        found = [
            Doubt(state, {action: n / met[state] for action, n in counts.most_common()})
            for state, counts in taken.items()
            if max(counts.values()) < met[state]
        ]
        return sorted(found, key=lambda each: max(each.actions.values()))


def entries(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """The numbers and names in a value, each under its name, such as `moves[1]`."""
    if isinstance(value, dict | list | tuple):
        for key, entry in value.items() if isinstance(value, dict) else enumerate(value):
            yield from entries(f"{name}[{label_of(key)}]" if name else str(key), entry)
    else:
        yield name, value


def _as_numbers(drawn: list[Any]) -> Doubles:
    """Names are numbered."""
    return np.array(
        np.unique(drawn, return_inverse=True)[1] if isinstance(drawn[0], str) else drawn, float
    )


def _influence(name: str, numbers: Doubles, outcome: Doubles) -> Influence:
    """The share of the variance that a line in each bin of the parameter explains, less noise."""
    count = min(MOST_BINS, int(np.sqrt(len(numbers)) / 2))
    edges = np.quantile(numbers, np.arange(1, count) / count)
    # A value that many draws share is a bin of its own.
    places = np.searchsorted(edges, numbers, "left") + np.searchsorted(edges, numbers, "right")
    _, bins, sizes = np.unique(places, return_inverse=True, return_counts=True)
    x, y = (each - (np.bincount(bins, each) / sizes)[bins] for each in (numbers, outcome))
    spreads = np.bincount(bins, x * x)
    has_slope = spreads > 1e-24 * np.bincount(bins, numbers**2)
    rest = y - x * (has_slope * np.bincount(bins, x * y) / np.where(has_slope, spreads, 1))[bins]
    freedom = len(rest) - len(sizes) - np.count_nonzero(has_slope)
    share = 1 - (rest @ rest) / freedom / outcome.var(ddof=1)
    low, high = np.quantile(numbers, [0.1, 0.9])
    means = (float(outcome[side].mean()) for side in (numbers <= low, numbers >= high))
    return Influence(name, max(float(share), 0), *means)
