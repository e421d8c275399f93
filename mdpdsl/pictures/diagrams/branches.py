"""Where each choice leads, and what is paid on the way."""

from collections import defaultdict
from typing import NamedTuple

from mdpdsl.model.arithmetic import Number
from mdpdsl.model.model import Model
from mdpdsl.model.outcomes import Draw, Law, Noise, Outcome

MAX_REWARDS = 3
"""A next state that comes with more different rewards than this gets one branch, with the mean."""
RANDOM: Draw = (Noise.NONE, 0, 0)
UNEVEN: Draw = (Noise.NONE, 0, 1)
"""They stand for any draws, as a picture shows only that a reward, or a duration, is a mean."""


class Branch(NamedTuple):
    target: int
    probability: Number
    reward: Number
    is_mean: bool = False
    """Whether the reward is still random, given that this branch is taken."""
    duration: Number | None = None
    is_mean_duration: bool = False


def branches_of(model: Model, choices: list[int]) -> dict[int, list[Branch]]:
    """One step for each choice, with its chance nodes multiplied out."""
    times = model.timing.law if model.timing else None
    law_of = model.outcomes.walk(simplify=_merged, durations=times)
    sure = model.outcomes.sure_reward

    def branch(choice: int, outcome: Outcome, probability: Number) -> Branch:
        target, reward, draws, time = outcome
        plain = Branch(target, probability, reward + sure.item(choice), bool({*draws} - {UNEVEN}))
        if not times or (model.timing and model.timing.is_race[choice]):
            return plain
        duration = time + times.sure_reward.item(choice)
        return plain._replace(duration=duration, is_mean_duration=UNEVEN in draws)

    return {c: [branch(c, *each) for each in law_of(c).items()] for c in choices}


def _merged(law: Law) -> Law:
    by_target: dict[int, Law] = defaultdict(lambda: defaultdict(int))
    for outcome, probability in law.items():
        if probability != 0:
            draws = {UNEVEN if draw == UNEVEN else RANDOM for draw in outcome.draws}
            by_target[outcome.next_state][outcome._replace(draws=(*sorted(draws),))] += probability
    merged: Law = {}
    for target, part in sorted(by_target.items()):
        total = sum(part.values())
        if len(part) > MAX_REWARDS and total != 0:
            reward = sum(p * outcome.reward for outcome, p in part.items()) / total
            duration = sum(p * outcome.duration for outcome, p in part.items()) / total
            draws = {draw for outcome in part for draw in outcome.draws}
            draws |= {RANDOM} if len({outcome.reward for outcome in part}) > 1 else set()
            draws |= {UNEVEN} if len({outcome.duration for outcome in part}) > 1 else set()
            merged[Outcome(target, reward, (*sorted(draws),), duration)] = total
        else:
            merged |= part
    # Doubles may sum to just under 1.
    return dict.fromkeys(merged, 1) if len(merged) == 1 else merged
