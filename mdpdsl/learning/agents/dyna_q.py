"""Dyna-Q: Sutton & Barto, Reinforcement Learning, 2nd edition, section 8.2.

The book's model keeps a pair's last outcome. This one keeps many, so that chance does not bias it.
"""

from typing import Any

import numpy as np
from numpy.random import Generator

from mdpdsl.learning.agents.data import Setup, Step
from mdpdsl.learning.agents.q_learning import TABULAR_OPTIONS, QLearning
from mdpdsl.learning.compiling import Record
from mdpdsl.learning.selection import any_of

MAX_OUTCOMES_PER_PAIR, MAX_OUTCOMES = 1024, 4_000_000


class Outcome(Record):
    next_state: int
    reward: float
    discount: float


class DynaQ(QLearning):
    options = TABULAR_OPTIONS | {"planning": 10}
    can_replay = can_average = False

    @staticmethod
    def new_memory(setup: Setup) -> Any:
        """The model, the pairs that have been tried, and how many those are."""
        pairs = len(setup.Q.values)
        kept = max(1, min(MAX_OUTCOMES_PER_PAIR, MAX_OUTCOMES // pairs))
        model = np.empty((kept, pairs), Outcome.dtype())
        return model, np.empty(pairs, np.int64), np.zeros(1, np.int64)

    def update(self, step: Step, random: Generator) -> None:
        target = step.reward + step.discount * self.max_q(step.next_state)
        self.move_towards(step, target)

        model, tried, count = self.memory
        visits = self.pairs[step.pair].visits
        if visits == 1:
            tried[count[0]] = step.pair
            count[0] += 1
        outcome = model[(visits - 1) % len(model), step.pair]
        outcome.next_state, outcome.reward = step.next_state, step.reward
        outcome.discount = step.discount

        for _ in range(self.settings.planning):
            pair = tried[any_of(0, count[0], random)]
            visits = self.pairs[pair].visits
            outcome = model[any_of(0, min(visits, len(model)), random), pair]
            target = outcome.reward + outcome.discount * self.max_q(outcome.next_state)
            # Planning brings no new sample, so only real steps make α fall.
            self.move(pair, self.alpha_after(visits) * (target - self.value(pair)))
