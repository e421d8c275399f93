"""Blackjack, the secretary problem and the bus engine, against calculations of their own."""

from fractions import Fraction
from functools import cache
from itertools import permutations, product

import numpy as np
import pytest

import mdpdsl

CARDS = [min(rank, 10) for rank in range(1, 14)]


def score(points, ace):
    """The worth of a hand whose points count each ace as 1."""
    return points + 10 if ace and points + 10 <= 21 else points


@cache
def stick(mine, points, ace):
    """The player's mean winnings on `mine`, as the dealer plays out a hand."""
    theirs = score(points, ace)
    if theirs < 17:
        return sum(stick(mine, points + card, ace or card == 1) for card in CARDS) / 13
    if theirs > 21 or theirs < mine:
        return 1.0
    return 0.0 if theirs == mine else -1.0


@cache
def play(points, ace, showing, stick_from=None):
    """The value of a hand: the best, or that of sticking from a given score on."""
    if points > 21:
        return -1.0
    stay = stick(score(points, ace), showing, showing == 1)
    hit = sum(play(points + card, ace or card == 1, showing, stick_from) for card in CARDS) / 13
    if stick_from is None:
        return max(stay, hit)
    return stay if score(points, ace) >= stick_from else hit


def game(stick_from):
    """The mean winnings over all deals of four cards."""
    winnings = 0.0
    for first, second, showing, hole in product(CARDS, repeat=4):
        if {first, second} == {1, 10}:
            winnings += {showing, hole} != {1, 10}
        else:
            winnings += play(first + second, 1 in (first, second), showing, stick_from)
    return winnings / 13**4


def decisions():
    """The book's 200 states: the name, score, usable ace and dealer's card of each."""
    for hand, usable, showing in product(range(12, 22), [False, True], range(1, 11)):
        name = f"turn=player,hand={hand},dealer={showing},usable={str(usable).lower()}"
        yield name, hand, usable, showing


@pytest.mark.parametrize("stick_from", [None, 20])
def test_blackjack_values_match_a_recursion_over_the_cards(stick_from):
    model = mdpdsl.example("blackjack")
    result = mdpdsl.evaluate(model, "stick_on_20") if stick_from else mdpdsl.solve(model)
    assert result.start_value == pytest.approx(game(stick_from), abs=1e-9)
    for name, hand, usable, showing in decisions():
        expected = play(hand - 10 * usable, usable, showing, stick_from)
        assert result.value(name) == pytest.approx(expected, abs=1e-9), name


def test_blackjack_policy_is_the_books():
    # Sutton & Barto, figure 5.2: the least score to stick on, against an ace, 2, ..., 10.
    least = {
        False: [17, 13, 13, 12, 12, 12, 17, 17, 17, 17],
        True: [19, 18, 18, 18, 18, 18, 18, 18, 19, 19],
    }
    best = mdpdsl.solve(mdpdsl.example("blackjack"))
    for name, hand, usable, showing in decisions():
        expected = "stick" if hand >= least[usable][showing - 1] else "hit"
        assert best.actions(name) == [expected], name


def chance_of_best(n, passed):
    """The chance that the first record after `passed` candidates is the best of all n."""
    if passed == 0:
        return Fraction(1, n)
    return Fraction(passed, n) * sum(Fraction(1, k) for k in range(passed, n))


@pytest.mark.parametrize("n", [1, 3, 20, 100])
def test_secretary_matches_the_cutoff_formula(n):
    passed = max(range(n), key=lambda k: chance_of_best(n, k))
    best = mdpdsl.solve(mdpdsl.example("secretary", {"n": n}), exact=True)
    assert best.start_value == chance_of_best(n, passed)
    for seen in range(1, n + 1):
        expected = "hire" if seen > passed else "dismiss"
        assert best.actions(f"seen={seen},best_so_far=true") == [expected]


def test_secretary_policy_wins_as_often_as_claimed_over_all_orders():
    n = 6
    best = mdpdsl.solve(mdpdsl.example("secretary", {"n": n}), exact=True)

    def hired(order):
        for seen, merit in enumerate(order, 1):
            record = str(merit == max(order[:seen])).lower()
            if "hire" in best.policy[f"seen={seen},best_so_far={record}"]:
                return merit
        return None

    wins = [hired(order) == n - 1 for order in permutations(range(n))]
    assert best.start_value == Fraction(sum(wins), len(wins))


MILEAGES = np.arange(90)


def bus_arrays(price):
    """The transitions and costs of keeping the engine, and of replacing it."""
    keep = np.zeros((90, 90))
    for driven, chance in enumerate([0.35, 0.64, 0.01]):
        keep[MILEAGES, np.minimum(MILEAGES + driven, 89)] += chance
    return np.array([keep, keep[[0] * 90]]), np.array([0.0025 * MILEAGES, np.full(90, price)])


@pytest.mark.parametrize(("price", "discount"), [(10, 0.9999), (2, 0.95)])
def test_bus_engine_matches_the_best_mileage_limit(price, discount):
    moves, costs = bus_arrays(price)

    def cost_of(limit):
        choice = (limit <= MILEAGES).astype(int)
        system = np.eye(90) - discount * moves[choice, MILEAGES]
        return np.linalg.solve(system, costs[choice, MILEAGES])

    limit = min(range(91), key=lambda limit: cost_of(limit).sum())
    best = mdpdsl.solve(mdpdsl.example("bus_engine", {"price": price, "β": discount}))
    np.testing.assert_allclose(best.values, cost_of(limit), rtol=1e-8)
    for mileage in range(90):
        assert best.actions(f"mileage={mileage}") == ["replace" if mileage >= limit else "keep"]


def test_bus_engine_at_temperature_1_gives_the_logit_choices():
    moves, costs = bus_arrays(10)
    values = np.zeros(90)
    for _ in range(30):  # Newton's method on V = -log Σ exp(-Q)
        q = costs + 0.9999 * moves @ values
        backup = -np.logaddexp(*-q)
        chances = np.exp(backup - q)
        slope = 0.9999 * np.einsum("as,ast->st", chances, moves)
        values += np.linalg.solve(np.eye(90) - slope, backup - values)

    soft = mdpdsl.solve(mdpdsl.example("bus_engine"), temperature=1)
    np.testing.assert_allclose(soft.values, values, rtol=1e-8)
    replaces = [soft.policy[f"mileage={mileage}"]["replace"] for mileage in range(90)]
    np.testing.assert_allclose(replaces, chances[1], rtol=1e-5)
