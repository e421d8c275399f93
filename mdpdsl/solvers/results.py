"""What `solve`, `evaluate` and `check` return."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from mdpdsl.model.arithmetic import Array, Doubles, Mask, Number, element
from mdpdsl.model.bounded import Amount, Bounded
from mdpdsl.model.model import Model
from mdpdsl.model.policy import Policy
from mdpdsl.runtime import limits
from mdpdsl.runtime.errors import MdpError
from mdpdsl.runtime.options import Option
from mdpdsl.runtime.showing import Showable


class ActionValues(NamedTuple):
    """For each choice: Q, Q − V, and whether Q may be the best."""

    q: Bounded
    advantage: Bounded
    is_best: Mask


class Numbers(NamedTuple):
    """Those of a solution, with their bounds. Its public attributes give the two apart."""

    values: Bounded
    bias: Bounded | None = None
    occupancy: Bounded | None = None
    measures: Mapping[str, Amount] = {}
    shadow_prices: Mapping[str, Amount] = {}

    @property
    def bias_or_values(self) -> Bounded:
        """What a Bellman backup reads. Under `average`, the values are the gains."""
        return self.bias or self.values

    def in_doubles(self) -> Numbers:
        """For a solution that was found in fractions."""
        bias, occupancy = (each and Bounded.nearest(each.values) for each in self[1:3])
        measures, prices = (
            {name: Amount.nearest(amount.value) for name, amount in each.items()}
            for each in (self.measures, self.shadow_prices)
        )
        return Numbers(Bounded.nearest(self.values.values), bias, occupancy, measures, prices)


class SolverRun(NamedTuple):
    """What a solver of linear programs was given, and how it ended.

    Attributes
    ----------
    solver, status : str
        As cvxpy names them.
    variables, constraints : int
        The size of the program. That variables are not negative does not count as a constraint.
    iterations : int or None
        None if the solver does not say.

    Examples
    --------
    >>> import mdpdsl
    >>> mdpdsl.solve(mdpdsl.example("recycling_robot"), "lp").program[:4]
    ('HIGHS', 'optimal', 5, 2)
    """

    solver: str
    status: str
    variables: int
    constraints: int
    iterations: int | None


@dataclass(frozen=True, eq=False, repr=False)
class Solution(Showable):
    """Values of the states, in the model's order, and the policy that attains them.

    No value is further than its entry of `bounds` from the true one. Under `average` a value is the
    state's gain, and under a horizon it is the value with all steps left.

    A lookup takes a state's printed name or its variables: `value("x=0,y=1")` or `value(x=0, y=1)`.

    Attributes
    ----------
    values, bounds : ndarray
        For each state, its value and the proven bound on its error.
    policy : Policy
    method : str
        What found the answer. In "vi+pi", policy iteration had to finish the work.
    iterations : int
        The method's rounds before any refinement: sweeps of value iteration, policies evaluated,
        steps of backward induction, or under constraints the policies that were generated.
        A linear program's own count is `program.iterations`.
    start_value, start_bound : float
        The mean value from the start, and its bound.
    bias : ndarray or None
        Under `average`.
    steps : list of Solution
        Under a horizon, first decision first.
    measures, shadow_prices : dict
        By name: each measure from the start, and what one more unit of its limit is worth.
    occupancy : ndarray or None
        Under "lp" or constraints, the expected discounted uses of each choice. Where the model
        reads `time`, the steps' choices follow one another, and each of `steps` has its own part.

    Examples
    --------
    >>> import mdpdsl
    >>> model = mdpdsl.parse("discount 0.5\\ns --rest--> s reward 1\\ns --work--> s reward 3")
    >>> solution = mdpdsl.solve(model, "pi")
    >>> solution.q("s")
    {'rest': 4.0, 'work': 6.0}
    """

    view = "solution"

    model: Model
    method: str
    bounded: Numbers
    scale: Doubles
    """What each bound is judged against: at most the value with every reward made positive."""
    policy: Policy
    find_backup: Callable[[Solution], ActionValues]
    iterations: int
    evaluated: str | None = None
    """The name of the policy that was evaluated, or None for an optimum."""
    policy_bounds: Doubles | None = None
    """For each choice, the error of its probability, where the optimal policy is random."""
    endless: Mask | None = None
    """At discount 1, the states from which the policy may never end."""
    temperature: float | None = None
    shadow_price_ranges: Mapping[str, tuple[Number, Number]] = field(default_factory=dict)
    """Where a price is not one number, as at a kink. `shadow_prices` has the end nearest to 0."""
    is_borderline: bool = False
    """Whether the constraints are met so narrowly that it is proven only to `measure_bounds`."""
    program: SolverRun | None = None
    """Under the method `lp`."""
    backwards: Callable[[], Iterator[Solution]] | None = None
    """Under a horizon, works through the steps again, from the last decision to the first."""
    measures_by_state: Mapping[str, Bounded] = field(default_factory=dict)
    """Where they were found on the way, as under a horizon."""

    @property
    def criterion(self) -> str:
        return self.model.criterion.kind

    @property
    def values(self) -> Array:
        return self.bounded.values.values

    @property
    def bounds(self) -> Doubles:
        return self.bounded.values.bounds

    @property
    def bias(self) -> Array | None:
        return self.bounded.bias.values if self.bounded.bias else None

    @property
    def bias_bounds(self) -> Doubles | None:
        return self.bounded.bias.bounds if self.bounded.bias else None

    @property
    def occupancy(self) -> Array | None:
        return self.bounded.occupancy.values if self.bounded.occupancy else None

    @property
    def occupancy_bounds(self) -> Doubles | None:
        return self.bounded.occupancy.bounds if self.bounded.occupancy else None

    @property
    def measures(self) -> dict[str, Number]:
        return {name: each.value for name, each in self.bounded.measures.items()}

    @property
    def measure_bounds(self) -> dict[str, float]:
        return {name: each.bound for name, each in self.bounded.measures.items()}

    @property
    def shadow_prices(self) -> dict[str, Number]:
        return {name: each.value for name, each in self.bounded.shadow_prices.items()}

    @property
    def shadow_price_bounds(self) -> dict[str, float]:
        return {name: each.bound for name, each in self.bounded.shadow_prices.items()}

    @cached_property
    def from_the_start(self) -> Amount:
        return start_mean(self.model, self.bounded.values)

    @property
    def start_value(self) -> Number:
        return self.from_the_start.value

    @property
    def start_bound(self) -> float:
        return self.from_the_start.bound

    @cached_property
    def error_bound(self) -> float:
        """No value is further than this from the true one."""
        return float(self.bounds.max())

    @cached_property
    def backup(self) -> ActionValues:
        return self.find_backup(self)

    def with_numbers(self, **numbers: Any) -> Solution:
        return replace(self, bounded=self.bounded._replace(**numbers))

    @cached_property
    def steps(self) -> list[Solution]:
        """Under a horizon, the solution of each step, first decision first."""
        size = self.model.criterion.horizon * len(self.values)
        if size > limits.REPORTED_STEPS:
            raise MdpError(
                f"all steps together have {size:,} values; the limit is {limits.REPORTED_STEPS:,}",
                hint=f"ask for the first decision alone, with {Option.FIRST_STEP}",
            )
        return list(self.backwards())[::-1] if self.backwards else []

    def last_first(self) -> Iterator[Solution]:
        """The solution of each step, without keeping them. With no horizon, just this one."""
        return self.backwards() if self.backwards else iter([self])

    @property
    def has_ties(self) -> bool:
        """Whether some state has several best actions, at any step."""
        return any(np.count_nonzero(s.backup.is_best) > len(s.policy) for s in self.last_first())

    def value(self, state: object = None, **variables: object) -> Number:
        return element(self.values, self.model.states.index(state, **variables))

    def bound(self, state: object = None, **variables: object) -> float:
        """How far `value(state)` may be from the true value."""
        return float(self.bounds[self.model.states.index(state, **variables)])

    def actions(self, state: object = None, **variables: object) -> list[str]:
        """Every optimal action; for an evaluated policy, those that it takes."""
        index = self.model.states.index(state, **variables)
        if self.evaluated is not None:
            return list(self.policy.at(index))
        return [self.model.action(c) for c in self.model.choices(index) if self.backup.is_best[c]]

    def q(self, state: object = None, action: object = None, **variables: object) -> Any:
        """Q(state, action), or without an action a dict of them all."""
        return self._of_choices(self.backup.q, self.model.states.index(state, **variables), action)

    def advantage(self, state: object = None, action: object = None, **variables: object) -> Any:
        index = self.model.states.index(state, **variables)
        return self._of_choices(self.backup.advantage, index, action)

    def _of_choices(self, bounded: Bounded, index: int, action: object) -> Any:
        model, numbers = self.model, bounded.values
        if action is not None:
            return numbers.item(model.choice(index, action))
        return {model.action(choice): numbers.item(choice) for choice in model.choices(index)}

    def __getstate__(self) -> dict[str, Any]:
        """The functions that work out the rest cannot be pickled, so their results are."""
        known = {each.name: getattr(self, each.name) for each in fields(self)}
        known |= {"backup": self.backup, "find_backup": attrgetter("backup")}
        if self.backwards:
            known["backwards"] = partial(reversed, self.steps)
        return known


def start_mean(model: Model, values: Bounded) -> Amount:
    """The mean from the model's start, which may itself be a draw whose tail is cut."""
    mean, bound = values.mean(model.start)
    if model.cut_mass:
        sizes = abs(values.values)
        bound += 2 * model.cut_mass * sizes.max(where=np.isfinite(sizes), initial=0)
    return Amount(mean, bound)


class Difference(NamedTuple):
    """Two states that look alike, an action under which they differ, and how."""

    first: str
    second: str
    action: str | None
    reason: str


@dataclass(frozen=True, eq=False, repr=False)
class Summary(Showable):
    """The size of a valid model, what is odd about it, and the answer to a Markov test.

    Attributes
    ----------
    states, terminal_states, choices, transitions : int
        A choice is a state with one of its actions.
    stored_transitions : int
        Fewer than `transitions` where choices share a row.
    warnings : list of str
    is_markov : bool or None
        Whether the `variables` that were asked about make a Markov state.
    difference : Difference or None
        If they do not, two states that show it.

    Examples
    --------
    >>> import mdpdsl
    >>> model = mdpdsl.parse("discount 0.5\\ns --rest--> s reward 1\\ns --work--> s reward 3")
    >>> mdpdsl.check(model).warnings
    []
    """

    view = "summary"

    model: Model
    states: int
    terminal_states: int
    choices: int
    transitions: int
    stored_transitions: int
    warnings: Sequence[str]
    variables: Sequence[str] | None = None
    difference: Difference | None = None

    @property
    def is_markov(self) -> bool | None:
        return None if self.variables is None else self.difference is None
