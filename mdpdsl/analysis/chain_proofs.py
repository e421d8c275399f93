"""The Markov chain that a policy makes, and its analysis to digits that are proven."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mdpdsl.model.arithmetic import EPSILON, TINY_ERROR, Array, Indices, Mask
from mdpdsl.model.bounded import Bounded
from mdpdsl.model.cut import is_constant
from mdpdsl.model.factored import renumbered
from mdpdsl.model.holding import holding_times
from mdpdsl.model.model import Model
from mdpdsl.model.policy import Policy, PolicyLike
from mdpdsl.model.transitions import Rows, Transitions, offsets, owners, reduce_segments
from mdpdsl.runtime.errors import MdpError
from mdpdsl.solvers import precision
from mdpdsl.solvers.api import resolve_policy
from mdpdsl.solvers.numerics import graphs, tuning
from mdpdsl.solvers.numerics.absorbing import Matrix
from mdpdsl.solvers.numerics.gmres import can_list, is_cheap_to_list
from mdpdsl.solvers.numerics.goal import NEGLIGIBLE, RestsOnCut
from mdpdsl.solvers.numerics.linear import Singular, is_exact
from mdpdsl.solvers.numerics.long_run import LongRun
from mdpdsl.solvers.occupancy import staying_put

SMALL = 300
"""Up to so many states, the aim is always worth a second try."""
DETAILS = ("visits", "time_spent", "absorption_variance", "absorption_sd")
"""These have bounds of their own, but no work is repeated to narrow them."""

Numbers = dict[str, Bounded]
Analysis = Callable[["PolicyChain", LongRun], Numbers]


@dataclass(frozen=True, eq=False)
class PolicyChain:
    """The chain that a policy makes. Terminal states stay put, and so do any `targets`."""

    policy: Policy
    given: PolicyLike
    """What the policy was resolved from."""
    starts: Indices | None
    targets: Mask | None = None

    @property
    def model(self) -> Model:
        return self.policy.model

    def on(self, model: Model) -> "PolicyChain":
        return replace(self, policy=resolve_policy(model, self.given))

    @cached_property
    def states(self) -> Indices:
        """Those in which the policy is defined, which the chain never leaves."""
        if self.policy.undefined is None or self.policy.schedule:
            return np.arange(len(self.model.states))
        return np.flatnonzero(~self.policy.undefined)

    @cached_property
    def matrix(self) -> Matrix:
        rows = staying_put(self.policy, False if self.targets is None else self.targets)
        if self.policy.undefined is not None:
            number = np.zeros(len(self.model.states), np.int32)
            number[self.states] = np.arange(len(self.states))
            rows = renumbered(rows.take(self.states), number)
        return matrix_of(self.policy, rows)

    @cached_property
    def start(self) -> Array:
        return start_among(self.model, self.starts)[self.states]

    @cached_property
    def holding(self) -> Bounded | None:
        times = holding_times(self.policy)
        return times and times.at(self.states)


def matrix_of(policy: Policy, rows: Transitions) -> Matrix:
    mixing = 0 if policy.is_deterministic else 2 * int(policy.rows.lengths.max()) + 4
    error = policy.model.probability_error + mixing * EPSILON
    return Matrix(rows.listed if is_cheap_to_list(rows) else rows, error, policy.model.cut_mass)


def start_among(model: Model, starts: Indices | None) -> Array:
    if starts is None:
        return model.start
    start = 0 * model.start
    start[starts] = (start[0] + 1) / len(starts)
    return np.asarray(start)


def proven(chain: PolicyChain, analysis: Analysis) -> tuple[LongRun, Numbers]:
    """Analyse the chain in doubles, or else in fractions if that is within their budget of work."""

    def in_fractions(model: Model) -> tuple[LongRun, Numbers]:
        precise = chain.on(model)
        run = LongRun(precise.matrix.rows, holding=precise.holding)
        return run, {name: Bounded.nearest(x.values) for name, x in analysis(precise, run).items()}

    found = None
    for matrix in _forms(chain.matrix):
        with suppress(Singular):
            found = _in_doubles(chain, matrix, analysis)
            if is_accurate(found[1], tuning.SIX_DIGITS, _floor(matrix)):
                return found
    found = precision.in_fractions(chain.model, in_fractions, is_needed=True) or found
    if found is None:
        raise too_slow(chain.model)
    return found


def _forms(matrix: Matrix) -> Iterator[Matrix]:
    """Where the layers prove too few digits, the listed states can be eliminated."""
    yield matrix
    if matrix.rows.is_factored and can_list(matrix.rows):
        yield replace(matrix, rows=matrix.rows.listed)


def _in_doubles(chain: PolicyChain, matrix: Matrix, analysis: Analysis) -> tuple[LongRun, Numbers]:
    run = LongRun(matrix.rows, matrix.error, cut_mass=matrix.cut_mass, holding=chain.holding)
    _require_sure_classes(chain, run)
    aim = tuning.AIM if len(chain.states) <= SMALL else tuning.SIX_DIGITS
    with suppress(Singular):
        numbers = analysis(chain, run)
        if run.is_entrywise or is_accurate(numbers, aim, _floor(matrix)):
            return run, numbers
    tighter = LongRun(matrix.rows, matrix.error, run, True, matrix.cut_mass, chain.holding)
    return tighter, analysis(chain, tighter)


def is_accurate(numbers: Numbers, aim: float, floor: float) -> bool:
    """Whether each number meets the aim, or has a bound below the floor."""
    return all(
        values.dtype == object or np.all((bounds <= aim * values + floor) | (bounds == 0))
        for name, (values, bounds) in numbers.items()
        if name not in DETAILS
    )


def _floor(matrix: Matrix) -> float:
    """Smaller numbers are too small for the probabilities to tell."""
    has_tiny = not is_exact(matrix.rows) and matrix.tiny_entries is not None
    return TINY_ERROR / EPSILON if has_tiny else NEGLIGIBLE


def too_slow(model: Model) -> MdpError:
    return model.error(
        "no error bound could be proven in double precision: the chain mixes too slowly",
        hint="use a smaller model, whose states can be eliminated one by one",
    )


def _require_sure_classes(chain: PolicyChain, run: LongRun) -> None:
    """Refuse if a draw beyond a cut could open a closed class, join two, or change a period."""
    model, states = chain.model, chain.states
    if not (model.cut and model.may_lack_edges):
        return
    # States share a label if they are in one class, and at one point of its period.
    depth, period = depths_and_periods(run)
    phase = depth % np.maximum(period, 1)[run.component]
    labels = np.full(len(model.states), -1)
    labels[states] = run.component.astype(np.int64) * len(states) + phase
    stays = model.is_terminal if chain.targets is None else model.is_terminal | chain.targets
    group = model.cut.groups(model.states)
    is_sure = is_constant(labels, group, states[run.is_recurrent & ~stays[states]])
    if chain.targets is None:
        # A transient class stays what it is, whichever terminal states it may lead to.
        live = ~model.is_terminal
        is_sure &= is_constant(labels[live], group[live], labels[live] >= 0)
    is_whole_and_aperiodic = len(states) == len(labels) and period.max() <= 1
    if not (is_sure or (is_whole_and_aperiodic and _leads_on_anyway(model, run))):
        raise precision.unproven(model, RestsOnCut())


def _leads_on_anyway(model: Model, run: LongRun) -> bool:
    """Whether the chain gets, state by state, wherever a far draw could take it at once."""
    pairs = model.cut.neighbours(model.states) if model.cut else None
    if pairs is None:
        return False
    state, neighbour = pairs
    apart = run.component[state] != run.component[neighbour]
    rows = run.rows.take(state[apart]).listed
    is_step = rows.indices == neighbour[apart].repeat(rows.lengths)
    return bool(reduce_segments(np.logical_or, is_step, rows.indptr).all())


def depths_and_periods(run: LongRun) -> tuple[Indices, Indices]:
    """A class's period divides the amount by which any edge departs from breadth-first depths.

    Only an edge into a state is a step: the others are within the layers.
    """
    component, rows, states = run.node_component, run.graph, len(run.rows)
    first, source = np.unique(run.component, return_index=True)[1], owners(rows.indptr)
    inner = component[source] == component[rows.indices]
    within = Rows(offsets(inner)[rows.indptr], rows.indices[inner], graphs.NO_WEIGHTS)
    depth, period = graphs.search(within, first, counted=states)[0], np.zeros(len(rows), np.int32)
    source, target = source[inner], within.indices
    np.gcd.at(period, component[source], depth[source] + (target < states) - depth[target])
    return depth[:states], period[component[first]]
