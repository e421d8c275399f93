"""What a picture takes from a solution."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mdpdsl.model.arithmetic import Array, Doubles, Indices, Mask, Number
from mdpdsl.model.bounded import Bounded
from mdpdsl.model.model import Model
from mdpdsl.model.policy import Policy
from mdpdsl.model.transitions import first_in_segments
from mdpdsl.pictures.scene import labels
from mdpdsl.pictures.scene.labels import Label
from mdpdsl.report.figures import bound_figure
from mdpdsl.report.wording import per_unit
from mdpdsl.solvers.results import Solution

VISIBLE = 1e-3
"""An error of this share of the largest value could be seen in a plot."""


class Overlay(NamedTuple):
    """What is drawn on a grid: a solution, one step towards it, or what a learner has found."""

    values: Bounded | None = None
    marks: Array | None = None
    """For each choice, the weight of its arrow."""
    q: Bounded | None = None
    """For each choice. These take the place of the values."""
    title: str = ""
    path: Sequence[int] = ()
    """The states that were visited, in order."""
    model: Model | None = None
    """The step whose choices are marked, if the model changes with time."""


def has_q(solution: Solution) -> bool:
    """Under `average`, Q compares actions only if all states have one gain."""
    return solution.bias is None or shows_bias(solution)


def is_greedy(solution: Solution) -> bool:
    """Whether any action with the best Q is optimal. If not, its probability matters."""
    return not (
        solution.evaluated is not None or solution.temperature or solution.model.constraints
    )


def marks(solution: Solution) -> Array:
    """For each choice: 1 if it is optimal, or else the probability that the policy takes it."""
    if is_greedy(solution):
        return solution.backup.is_best.astype(int)
    return probabilities(solution.policy)


def probabilities(policy: Policy) -> Doubles:
    """The probability of each choice, and 0 in a state that has no value."""
    if policy.undefined is None:
        return policy.weights
    return np.where(policy.undefined[policy.model.state_of], 0, policy.weights)


def first_actions(model: Model, is_marked: Mask) -> Indices:
    """For each state, the action of its first marked choice, or -1 if it has none."""
    return np.append(model.action_of, -1)[first_in_segments(is_marked, model.first_choice)]


def probability_bound(solution: Solution, choice: int) -> float:
    return 0 if solution.policy_bounds is None else float(solution.policy_bounds[choice])


def values(solution: Solution) -> Bounded:
    """The number to show for each state. Under one gain for all, it is the bias."""
    values, bias, *_ = solution.bounded
    return bias if bias and shows_bias(solution) else values


def heights(solution: Solution) -> Doubles:
    """The `values` as doubles, to be plotted."""
    return values(solution).values.astype(float)


def shows_bias(solution: Solution) -> bool:
    gains, bias, *_ = solution.bounded
    if not (bias and np.isfinite(bias.bounds).all()):
        return False
    gains = gains.at(gains.values == gains.values)
    return bool(gains.low.max() <= gains.high.min())


def letter(solution: Solution) -> str:
    return "V" if solution.bias is None else "h" if shows_bias(solution) else "g"


def quantity(solution: Solution) -> str:
    """What the `values` are, in words."""
    if solution.bias is not None:
        return "bias" if shows_bias(solution) else "gain"
    kind = solution.model.value_word
    if solution.temperature:
        return f"soft {kind}"
    return f"optimal {kind}" if is_greedy(solution) else kind


def amount(value: Number, bound: float) -> Label:
    return labels.number(value, fractions=True, bound=float(bound))


def marked_actions(solution: Solution) -> str:
    if solution.evaluated is not None:
        return f"policy {solution.evaluated}"
    if solution.temperature:
        return f"softmax policy at temperature {solution.temperature:g}"
    return "optimal actions" if is_greedy(solution) else "optimal policy"


def policy_title(solution: Solution) -> str:
    return "optimal policy" if is_greedy(solution) else marked_actions(solution)


def setting(model: Model, solution: Solution | None, stage: bool = True) -> list[str]:
    """The phrases that say which problem this is."""
    criterion = model.criterion
    phrases = [str(criterion).replace("average", f"average {per_unit(model)}")]
    if solution and shows_bias(solution):
        first = int((solution.values == solution.values).argmax())
        phrases.append(f"gain {amount(*solution.bounded.values.item(first)).text}")
    if solution:
        phrases += _caveats(solution)
    if solution and criterion.has_horizon and stage:
        phrases.append("first decision" if solution.backwards else "one decision")
    elif model.depends_on_time and stage:
        phrases.append(f"at time {model.time}")
    limits = [str(each).replace("<=", "≤").replace(">=", "≥") for each in model.constraints]
    return phrases + [f"subject to {limit}" for limit in limits]


def _caveats(solution: Solution) -> list[str]:
    """A point or a colour has no digits, so the caption says what it cannot."""
    shown, bound = heights(solution), float(values(solution).bounds.max())
    phrases = ["some states have no value"] if np.isnan(shown).any() else []
    if bound > VISIBLE * abs(shown[np.isfinite(shown)]).max(initial=0) > 0:
        phrases.append(f"error at most {bound_figure(bound)}" if bound < np.inf else "some unknown")
    return phrases
