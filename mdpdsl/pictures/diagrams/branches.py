"""Where each choice leads, and what is paid on the way."""

from collections import defaultdict
from typing import NamedTuple

from mdpdsl.model.arithmetic import Number
from mdpdsl.model.model import Model
from mdpdsl.model.outcomes import Law, Noise, Outcome

MAX_REWARDS = 3
"""A next state that comes with more different rewards than this gets one branch, with the mean."""
RANDOM = ((Noise.NONE, 0, 0),)
"""It stands for any draws, as a picture shows only that a reward is a mean."""


class Branch(NamedTuple):
    target: int
    probability: Number
    reward: Number
    is_mean: bool = False
    """Whether the reward is still random, given that this branch is taken."""


def branches_of(model: Model, choices: list[int]) -> dict[int, list[Branch]]:
    """One step for each choice, with its chance nodes multiplied out."""
    law_of, sure = model.outcomes.walk(simplify=_merged), model.outcomes.sure_reward
    return {
        choice: [
            Branch(target, probability, reward + sure.item(choice), bool(draws))
            for (target, reward, draws), probability in law_of(choice).items()
        ]
        for choice in choices
    }


def _merged(law: Law) -> Law:
    by_target: dict[int, Law] = defaultdict(lambda: defaultdict(int))
    for (target, reward, draws), probability in law.items():
        if probability != 0:
            by_target[target][Outcome(target, reward, RANDOM if draws else ())] += probability
    merged: Law = {}
    for target, part in sorted(by_target.items()):
        total = sum(part.values())
        if len(part) > MAX_REWARDS and total != 0:
            mean = sum(p * outcome.reward for outcome, p in part.items()) / total
            merged[Outcome(target, mean, RANDOM)] = total
        else:
            merged |= part
    # Doubles may sum to just under 1.
    return dict.fromkeys(merged, 1) if len(merged) == 1 else merged
