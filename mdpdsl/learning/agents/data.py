"""What an agent is given, and what it holds.

States and state-action pairs are numbers. The pairs of state s are `first[s]:first[s + 1]`.
"""

from typing import Any, NamedTuple

from mdpdsl.learning.agents.gain import Gain
from mdpdsl.learning.agents.linear import Linear, Table
from mdpdsl.learning.compiling import Record
from mdpdsl.learning.schedules import Schedule
from mdpdsl.learning.simulator import Categorical
from mdpdsl.model.arithmetic import Array


class Step(NamedTuple):
    time: int
    state: int
    pair: int
    reward: float
    """It includes the discounted value of a terminal state that the step reaches. Under `average`,
    the estimate of the gain is taken off."""
    next_state: int
    is_last: bool
    """Whether the episode ends here, or is cut short here."""
    discount: float
    """γ. With rates or durations, it is γ to the power of the time that the step took."""


class PastStep(Record):
    """A step that waits for its update."""

    time: int
    state: int
    pair: int
    reward: float
    discount: float
    G: float
    """Its return."""
    weight: float
    """Its eligibility trace, or its importance weight."""


class Counts(Record):
    """What is counted of a pair, or of a state."""

    visits: int
    updates: int
    last_episode: int
    squared_errors: float
    standard_error: float
    total_weight: float


class Run(Record):
    """How far a run has come."""

    episode: int
    """Counted from 1."""
    progress: float
    """The share of the budget that is spent."""


class Window(Record):
    """The part of `trajectory` that is in use."""

    start: int
    stop: int


class Hyperparameters(NamedTuple):
    alpha: Schedule
    is_alpha_given: bool
    largest_step: float
    beta: Schedule
    """The step size of a baseline or a critic, or under `average` of the gain."""
    epsilon: Schedule
    temperature: float
    bonus: float
    is_bonus_in_deviations: bool
    n: int
    planning: int
    first_visit: bool
    lambda_: float
    traces_replace: bool
    negligible_trace: float
    is_weighted: bool
    has_baseline: bool
    has_features: bool
    is_average: bool


class Setup(NamedTuple):
    """What an agent is made from. Its numbers are doubles, or in an exact replay fractions."""

    first: Array
    gamma: float
    settings: Hyperparameters
    Q: Table | Linear
    V: Table | Linear
    """These two are the initial estimates."""
    policy: Categorical | None
    ratios: Array | None


class AgentData(NamedTuple):
    """A named tuple of arrays and records, so that Numba can compile an agent's methods."""

    first: Array
    gamma: float
    settings: Hyperparameters
    table: Table | Linear
    """Q of each pair, or in prediction V of each state."""
    pairs: Array
    states: Array
    entries: Array
    """These hold `Counts`. The last is the one of the other two that goes with the `table`."""
    scores: Array
    probabilities: Array
    """These two are working space for choosing an action."""
    trajectory: Array
    """Of `PastStep`s."""
    window: Window
    run: Run
    gain: Gain | None
    policy: Any
    """The `Categorical` from which the pairs are drawn, where the agent does not choose them."""
    ratios: Any
    """Off policy, π(a | s) / b(a | s) for each pair. In control π is taken to be 1."""
    memory: Any
    """Whatever else an algorithm keeps, as made by its `new_memory`."""
