"""How accurate an answer must be, and the signal that doubles cannot get there."""

from dataclasses import dataclass

import numpy as np

from mdpdsl.arithmetic import Array
from mdpdsl.solvers.bellman import Step
from mdpdsl.solvers.problem import Problem, largest


class Uncertain(Exception):
    """Double precision could prove no better than this bound."""

    def __init__(self, bound: float = np.inf, reason: str = "") -> None:
        self.bound, self.reason = bound, reason


class UncertainSigns(Uncertain):
    """A reward in a loop may or may not be exactly 0."""


@dataclass
class Goal:
    tolerance: float
    absolute: float = 0.0
    amplification: float = 1000.0
    """At discount 1, the latest estimate of the error per unit of residual."""

    def aim(self, values: Array) -> float:
        """A large penalty that no good policy pays should not loosen the answer."""
        return max(self.absolute, self.tolerance * largest(values))

    def required(self, problem: Problem, values: Array) -> float:
        return max(self.aim(values), self.tolerance * problem.largest_reward)

    def residual(self, problem: Problem, step: Step) -> float:
        """The residual that is likely to prove the aim."""
        if not problem.leak:
            return self.aim(step.values) / self.amplification
        shift = 0 if problem.can_stop else (step.most + step.least) / 2 / problem.leak
        return float(
            0.9
            * self.aim(step.values[[step.values.argmin(), step.values.argmax()]] + shift)
            * problem.leak
        )
