"""What a picture takes from a solution."""

import numpy as np

from mdpdsl.arithmetic import Array, Number
from mdpdsl.model import Model
from mdpdsl.output.drawing import labels
from mdpdsl.output.drawing.labels import Label
from mdpdsl.results import Solution


def is_greedy(solution: Solution) -> bool:
    """Whether any action with the best Q is optimal. Otherwise the policy's shares matter."""
    return not (
        solution.evaluated is not None or solution.temperature or solution.model.constraints
    )


def marks(solution: Solution) -> Array:
    """For each choice: 1 if it is optimal, or else the probability that the policy takes it."""
    return solution.backup.is_best.astype(int) if is_greedy(solution) else solution.policy.weights


def heights(solution: Solution) -> Array:
    """The number to show for each state. Where all have one gain, the bias tells them apart."""
    return solution.bias if shows_bias(solution) and solution.bias is not None else solution.values


def shows_bias(solution: Solution) -> bool:
    if solution.bias is None:
        return False
    return bool(solution.values.max() - solution.values.min() <= 2 * solution.error_bound)


def letter(solution: Solution) -> str:
    return "V" if solution.bias is None else "h" if shows_bias(solution) else "g"


def quantity(solution: Solution) -> str:
    """What `heights` are, in words."""
    if solution.bias is not None:
        return "bias" if shows_bias(solution) else "gain"
    kind = "cost" if solution.model.minimise else "value"
    if solution.temperature:
        return f"soft {kind}"
    return f"optimal {kind}" if is_greedy(solution) else kind


def amount(solution: Solution, value: Number) -> Label:
    return labels.number(value, fractions=True, bound=solution.error_bound)


def marked_actions(solution: Solution) -> str:
    if solution.evaluated is not None:
        return f"policy {solution.evaluated}"
    if solution.temperature:
        return f"softmax policy at temperature {solution.temperature:g}"
    return "optimal actions" if is_greedy(solution) else "optimal policy"


def setting(model: Model, solution: Solution | None, stage: bool = True) -> list[str]:
    """The phrases that say which problem this is."""
    criterion = model.criterion
    phrases = [str(criterion).replace("average", "average per step")]
    if solution and solution.bias is not None and shows_bias(solution):
        phrases.append(f"gain {amount(solution, solution.values[0]).text}")
    if solution and criterion.kind == "horizon" and stage:
        phrases.append("first decision" if solution.backwards else "one decision")
    limits = [str(each).replace("<=", "≤").replace(">=", "≥") for each in model.constraints]
    return phrases + [f"subject to {limit}" for limit in limits]


def as_doubles(values: Array) -> Array:
    return np.asarray(values, dtype=float)
