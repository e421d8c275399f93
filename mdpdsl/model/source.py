"""What builds a model, from a text, a table or arrays, and what else that says about it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from mdpdsl.model.arithmetic import Arithmetic, Array
from mdpdsl.runtime.errors import ModelWarning, SourceText, Span

if TYPE_CHECKING:
    from mdpdsl.language.program import Program
    from mdpdsl.model.features import Features
    from mdpdsl.model.model import Model

Fault = Callable[[int], Exception]
"""Why a policy has no legal action in a state."""
StepRule = Callable[[int, "Model"], tuple[Array, Fault]]
"""From a time and its model to the probability of each choice."""
COUNTS = "(counts)"
"""As a parameter of a counted model, the seed with which its rows are redrawn."""


@dataclass(frozen=True)
class Settings:
    """What the caller lays over a model's text."""

    params: Mapping[str, Any] = field(default_factory=dict)
    discount: Any = None
    horizon: int | None = None
    average: bool = False
    arithmetic: Arithmetic = Arithmetic.FLOAT
    keep_outcomes: bool = False
    hidden_runs: int = 1
    hidden_seed: int = 0
    whole_tails: bool = False
    """Whether unbounded draws are listed to their ends even where that takes long."""
    batch: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    """Some parameters' values at several points. The model then has its states once for each point,
    whose number is its first variable. No transition leads from one point to another."""


@dataclass(frozen=True, eq=False)
class Source:
    """`build(settings)` gave the model. The other fields are what it found on the way."""

    build: Callable[[Settings], Model]
    settings: Settings
    file: SourceText | None = None
    """A table has a name, but no text."""
    program: Program | None = None
    """The syntax tree of the text."""
    parameters: Mapping[str, Any] = field(default_factory=dict)
    discount_name: str = "γ"
    rate_name: str = "α"
    require_used: Callable[[Iterable[str]], list[str]] = list
    """Gives the parameters that some names mean, and refuses those that change nothing."""
    policies: Mapping[str, Any] = field(default_factory=dict)
    """The `policy` blocks of the text, by name."""
    policy_weights: Callable[[Any, int, Model], tuple[Array, Fault]] | None = None
    """From such a block, a time and the model, to the probability of every choice."""
    features: Callable[[Model], Features] | None = None
    """From the model of a step, to its features, if the text has any."""
    warnings: tuple[ModelWarning, ...] = ()
    notes: tuple[str, ...] = ()
    """What was counted, scaled or ignored in a table or in arrays."""
    counts: Array | None = None
    """Where the probabilities were counted: how often each choice was seen."""
    data_files: Iterable[str] = ()
    symbolic_probabilities: Set[Any] = frozenset()
    """Expressions that must not be negative, for a symbolic model to be valid."""
    grid: tuple[tuple[str, ...], ...] = ()
    """The cells of the picture, row by row, with # for a wall. Its variable is called `pos`."""
    hidden: Span | None = None
    """Where the arms draw hidden values, if they do."""
    is_reduced: bool = False
    """Whether the process is no longer the one that the text describes."""
    timed: Model | None = None
    """The model with rates or durations that this one is the `untimed` form of."""
