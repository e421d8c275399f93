"""Where each choice leads, and what is paid on the way."""

from collections import defaultdict
from functools import cache
from typing import NamedTuple

from mdpdsl.model.arithmetic import Number
from mdpdsl.model.model import Model

MAX_REWARDS = 3
"""A next state that comes with more different rewards than this gets one branch, with the mean."""


class Branch(NamedTuple):
    target: int
    probability: Number
    reward: Number
    is_mean: bool = False
    """Whether the reward is still random, given that this branch is taken."""


def branches_of(model: Model, choices: list[int]) -> dict[int, list[Branch]]:
    """Flatten the chance nodes of `model.outcomes` into one step for each choice."""
    outcomes = model.outcomes

    @cache
    def onward(link: int) -> list[Branch]:
        if link >= 0:
            return [Branch(link, 1, 0)]
        found = []
        for b in range(outcomes.start[~link], outcomes.start[~link + 1]):
            chance, paid = outcomes.probability.item(b), outcomes.reward.item(b)
            is_noisy = bool(outcomes.noise[b])
            found += [
                Branch(target, chance * probability, paid + reward, is_mean or is_noisy)
                for target, probability, reward, is_mean in onward(int(outcomes.link[b]))
            ]
        return _merged(found)

    return {
        choice: [
            branch._replace(reward=branch.reward + outcomes.sure_reward.item(choice))
            for branch in onward(~int(outcomes.entry[choice]))
        ]
        for choice in choices
    }


def _merged(branches: list[Branch]) -> list[Branch]:
    chances: dict[int, dict[tuple[Number, bool], Number]] = defaultdict(lambda: defaultdict(int))
    for target, probability, reward, is_mean in branches:
        if probability != 0:
            chances[target][reward, is_mean] += probability
    merged = []
    for target, by_reward in sorted(chances.items()):
        total = sum(by_reward.values())
        if len(by_reward) > MAX_REWARDS and total != 0:
            mean = sum(p * reward for (reward, _), p in by_reward.items()) / total
            merged.append(Branch(target, total, mean, is_mean=True))
        else:
            merged += [Branch(target, p, *reward) for reward, p in by_reward.items()]
    # Doubles may sum to just under 1.
    return [merged[0]._replace(probability=1)] if len(merged) == 1 else merged
