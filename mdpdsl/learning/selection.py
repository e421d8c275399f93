"""Action selection among `scores[low:high]`, for learners and bandits alike."""

from math import exp

from numpy.random import Generator

from mdpdsl.learning.compiling import jitable
from mdpdsl.model.arithmetic import Array


@jitable
def any_of(low: int, high: int, random: Generator) -> int:
    return low + int(random.random() * (high - low))


@jitable
def maximum(scores: Array, low: int, high: int) -> float:
    best: float = scores[low]
    for index in range(low + 1, high):
        best = scores[index] if scores[index] > best else best
    return best


@jitable
def first_best(scores: Array, low: int, high: int) -> int:
    best = low
    for index in range(low + 1, high):
        best = index if scores[index] > scores[best] else best
    return best


@jitable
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


@jitable
def epsilon_greedy(scores: Array, low: int, high: int, epsilon: float, random: Generator) -> int:
    if epsilon > 0 and random.random() < epsilon:
        return any_of(low, high, random)
    return greedy(scores, low, high, random)


@jitable
def softmax_weights(scores: Array, low: int, high: int, temperature: float, out: Array) -> float:
    """Fill `out[low:high]` in proportion to exp(score / temperature), and give the total.

    At a temperature of 0 the best scores share all the weight.
    """
    best, total = maximum(scores, low, high), 0
    for index in range(low, high):
        if scores[index] == best:
            out[index] = 1
        else:
            out[index] = exp((scores[index] - best) / temperature) if temperature else 0
        total += out[index]
    return total


@jitable
def softmax(scores: Array, low: int, high: int, temperature: float, probabilities: Array) -> None:
    total = softmax_weights(scores, low, high, temperature, probabilities)
    for index in range(low, high):
        probabilities[index] /= total


@jitable
def softmax_choice(
    scores: Array, low: int, high: int, temperature: float, probabilities: Array, random: Generator
) -> int:
    softmax(scores, low, high, temperature, probabilities)
    uniform = random.random()
    for index in range(low, high - 1):
        uniform -= probabilities[index]
        if uniform < 0:
            return index
    return high - 1
