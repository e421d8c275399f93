"""What arrows, and variables with actions, both compile to."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from mdpdsl.compiler.evaluation.layers import Dynamics
from mdpdsl.compiler.lowering.policies import PolicyTerms
from mdpdsl.model.actions import Action
from mdpdsl.model.arithmetic import Arithmetic, Array, zeros
from mdpdsl.model.states import States
from mdpdsl.runtime.errors import ModelWarning


class Structure(NamedTuple):
    states: States
    actions: Sequence[Action]
    first_choice: Array
    action_of: Array
    dynamics: Dynamics
    terminal_values: Array
    final_values: Callable[[], Array]
    start: Array | None
    policy_terms: PolicyTerms
    warnings: Sequence[ModelWarning]
    steps_known: Array | None = None


def uniform_over(marked: Array, arithmetic: Arithmetic) -> Array:
    probabilities = zeros(len(marked), arithmetic)
    probabilities[marked] = (zeros(1, arithmetic)[0] + 1) / int(np.count_nonzero(marked))
    return probabilities
