"""Ways to choose among `scores[low:high]`, for learners and bandits alike."""

from math import exp

from numpy.random import Generator

from mdpdsl.arithmetic import Array
from mdpdsl.learning.compiling import part


@part
def any_of(low: int, high: int, random: Generator) -> int:
    return low + int(random.random() * (high - low))


@part
def highest(scores: Array, low: int, high: int) -> float:
    best: float = scores[low]
    for index in range(low + 1, high):
        best = scores[index] if scores[index] > best else best
    return best


@part
def greedy(scores: Array, low: int, high: int, random: Generator) -> int:
    """One of the best, at random."""
    best, ties, chosen = scores[low], 1, low
    for index in range(low + 1, high):
        if scores[index] > best:
            best, ties, chosen = scores[index], 0, index
        ties += scores[index] == best
    if ties > 1:
        for _ in range(any_of(0, ties, random)):
            chosen += 1
            while scores[chosen] != best:
                chosen += 1
    return chosen


@part
def epsilon_greedy(scores: Array, low: int, high: int, epsilon: float, random: Generator) -> int:
    if epsilon > 0 and random.random() < epsilon:
        return any_of(low, high, random)
    return greedy(scores, low, high, random)


@part
def softmax(scores: Array, low: int, high: int, temperature: float, shares: Array) -> None:
    """Fill `shares[low:high]` with probabilities in proportion to exp(score / temperature)."""
    best, total = highest(scores, low, high), 0.0
    for index in range(low, high):
        if scores[index] == best:
            shares[index] = 1.0
        else:
            shares[index] = exp((scores[index] - best) / temperature) if temperature else 0.0
        total += shares[index]
    for index in range(low, high):
        shares[index] /= total


@part
def by_shares(shares: Array, low: int, high: int, random: Generator) -> int:
    luck = random.random()
    for index in range(low, high - 1):
        luck -= shares[index]
        if luck < 0:
            return index
    return high - 1


@part
def climb(preferences: Array, shares: Array, low: int, high: int, taken: int, size: float) -> None:
    """Move softmax preferences along the gradient of ln π(taken), given π in `shares`."""
    for index in range(low, high):
        preferences[index] += size * ((index == taken) - shares[index])
