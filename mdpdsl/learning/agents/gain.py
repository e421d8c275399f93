"""The long-run average: Sutton & Barto, Reinforcement Learning, 2nd edition, section 10.3.

With an estimate R̄ of the gain taken off each reward, an update takes its differential form.
Under any other criterion `gain` is None, and these functions do nothing.
"""

from mdpdsl.learning.agents.linear import LARGEST_CHANGE
from mdpdsl.learning.compiling import Record, jitable
from mdpdsl.learning.schedules import Schedule, rate


class Gain(Record):
    estimate: float
    steps: int
    time: float


@jitable
def beyond_gain(gain: Gain | None, reward: float, duration: float) -> float:
    """R − R̄ τ, for a step that takes the time τ."""
    if gain is None:
        return reward
    gain.steps, gain.time = gain.steps + 1, gain.time + duration
    return reward - gain.estimate * duration


@jitable
def correct_gain(gain: Gain | None, beta: Schedule, progress: float, delta: float) -> None:
    """R̄ ← R̄ + β δ, over the mean time of a step."""
    if gain is None:
        return
    if gain.time and abs(delta) < LARGEST_CHANGE:
        gain.estimate += rate(beta, gain.steps, progress) * delta * gain.steps / gain.time


@jitable
def time_so_far(gain: Gain | None) -> float:
    if gain is None:
        return 0.0
    return gain.time
