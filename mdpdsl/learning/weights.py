"""What a learner with features starts from: its matrices, its weights and its step size."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from mdpdsl.learning.agents.linear import Linear
from mdpdsl.model.features import FeatureMatrix, Features, action_numbers
from mdpdsl.model.model import Model
from mdpdsl.runtime.errors import MdpError


def matrices_of(model: Model, features: Features, predicts: bool) -> Features:
    """The features of what is learned, with a row for each of the simulator's states or pairs."""
    if predicts:
        return Features(features.for_values())
    return Features(features.of_states, features.for_actions(model))


def falling_step(features: FeatureMatrix, share: float) -> str:
    """At first, an update moves an estimate by at most this share of its error (section 9.6)."""
    row, _, values = features.entries()
    largest = np.bincount(row, values.astype(float) ** 2).max(initial=0)
    # More weights take more steps to learn, so α starts to fall later.
    return f"{100 * features.width**0.5:.0f}/n^0.5*({share / max(largest, share):.2g}..0)"


def linear_of(features: FeatureMatrix, initial: Any, amount: Callable[[Any], Any]) -> Linear:
    """`initial` is one number for every weight, or a list of them."""
    if isinstance(initial, Mapping):
        hint = "give one number, or one for each weight, as in 1,0,2"
        raise MdpError("with features, initial sets the weights and not the states", hint=hint)
    given = list(initial) if np.ndim(initial) else [initial] * features.width
    if len(given) != features.width:
        raise MdpError(f"there are {features.width:,} weights, but initial gives {len(given):,}")
    rows, weights = features.rows, np.array(list(map(amount, given)))
    values = np.require(rows.probability, requirements=["C", "W"])
    return Linear(rows.indptr.astype(np.int64), rows.indices.astype(np.uint32), values, weights)


def weight_actions(model: Model, features: Features) -> list[str]:
    """The actions that each have weights of their own, where the features are of the state."""
    return [] if features.of_choices else list(map(str, action_numbers(model)))


def constant_feature(model: Model) -> FeatureMatrix:
    """1 in each state that goes on. It is the book's baseline, where states look alike."""
    is_live = [~step.is_terminal for step in model.steps()]
    ones = np.concatenate([*is_live, np.zeros(len(model.states) * model.criterion.has_horizon)])
    return FeatureMatrix.of(np.arange(len(ones)), np.zeros(len(ones), int), ones, len(ones), 1)
