"""The strategies by name. To add one, write its class and name it here."""

from math import nan

from mdpdsl.learning.bandits.base import BanditAgent
from mdpdsl.learning.bandits.epsilon_greedy import EpsilonGreedy
from mdpdsl.learning.bandits.gradient import Gradient
from mdpdsl.learning.bandits.greedy import Greedy
from mdpdsl.learning.bandits.optimistic import Optimistic
from mdpdsl.learning.bandits.softmax import Softmax
from mdpdsl.learning.bandits.thompson import Thompson
from mdpdsl.learning.bandits.ucb import UCB
from mdpdsl.runtime import limits
from mdpdsl.runtime.errors import MdpError, did_you_mean

STRATEGIES: dict[str, type[BanditAgent]] = {
    "greedy": Greedy,
    "epsilon": EpsilonGreedy,
    "optimistic": Optimistic,
    "ucb": UCB,
    "thompson": Thompson,
    "softmax": Softmax,
    "gradient": Gradient,
}


def read_strategy(text: object) -> tuple[type[BanditAgent], float]:
    """The class and the parameter of a strategy such as "ucb:2"."""
    name, colon, written = (word.strip() for word in str(text).partition(":"))
    if name not in STRATEGIES:
        hint = did_you_mean(name, STRATEGIES, f"the strategies are {', '.join(STRATEGIES)}")
        raise MdpError(f"there is no strategy {name}", hint=hint)
    default, (words, least, most) = STRATEGIES[name].default, STRATEGIES[name].allowed
    if default is None and colon:
        raise MdpError(f"{name} takes no number")
    try:
        number = float(written.replace("−", "-")) if colon else default or 0.0
    except ValueError:
        number = nan
    if not (least <= number <= most and abs(number) <= limits.LARGEST_REWARD):
        raise MdpError(f"{name} takes a number{words}, as in {name}:{default:g}, not {written!r}")
    return STRATEGIES[name], number
