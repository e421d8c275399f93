"""What the off-policy Monte Carlo methods share. A step's `weight` is W."""

from typing import Any, ClassVar

from mdpdsl.learning.agents.base import BaseAgent


class ImportanceSampling(BaseAgent):
    options: ClassVar = {"behaviour": None, "importance": "weighted", "features": None}
    keeps_the_episode = True

    def step_size(self, step: Any, target: float) -> float:
        """W / C for a weighted mean, where C adds up the weights W, and 1 / n for an ordinary one.

        Shared weights keep no mean for each estimate, so there α is as usual, and W multiplies it.
        """
        counts, weight = self.counts(step), step.weight if self.settings.is_weighted else 1
        if self.settings.has_features:
            counts.updates += 1
            return self.alpha_after(counts.updates)
        counts.total_weight += weight
        return weight / counts.total_weight if weight else 0

    def importance(self, step: Any) -> float:
        return step.weight if self.settings.has_features else 1
