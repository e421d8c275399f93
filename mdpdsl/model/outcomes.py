"""The joint law of next state and reward, which simulation needs and solvers do not."""

from dataclasses import dataclass
from enum import IntEnum

from mdpdsl.model.arithmetic import Array


class Noise(IntEnum):
    NONE = 0
    NORMAL = 1
    BETA = 2


@dataclass(frozen=True, eq=False)
class Outcomes:
    """A step is a walk through chance nodes, which collects reward and ends in a state.

    Choice c pays `sure_reward[c]` and enters node `entry[c]`. Node n takes one branch b in
    `start[n]:start[n + 1]`, with `probability[b]`, and pays `reward[b]`. If `link[b]` is not
    negative it is the next state; otherwise the walk goes on at node `~link[b]`.

    Where `noise[b]` is not `NONE`, `reward[b]` is a mean: the branch also pays the deviation
    from its own mean of a draw from normal(mean, sd) or beta(a, b), as given by `shape[b]`.
    As in the model, rewards are costs where the model minimises.
    """

    sure_reward: Array
    entry: Array
    start: Array
    probability: Array
    reward: Array
    link: Array
    noise: Array
    shape: Array
