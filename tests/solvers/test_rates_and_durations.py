"""Models with time, against linear programs over shares of time, simulation and closed forms."""

import os
import random
from fractions import Fraction
from math import exp
from typing import NamedTuple

import numpy as np
import pytest
from scipy.linalg import expm
from scipy.optimize import linprog

import mdpdsl
from mdpdsl import MdpError

SEEDS = range(int(os.environ.get("MDPDSL_SEEDS", 12)))
STATES, ALPHA = 4, 0.25


class Choice(NamedTuple):
    """Its terms from one decision to the next: in the long run, and discounted at ALPHA."""

    state: int
    time: float
    reward: float
    effort: float
    chances: np.ndarray
    discounted_reward: float
    discounted_chances: np.ndarray


def race(state, name, draw):
    """Every choice may lead to state 0, so each policy has one gain."""
    targets = [0, *draw.sample(range(1, STATES), 2)]
    events = [(t, draw.choice([0.5, 1, 2, 7]), draw.randint(-3, 3)) for t in targets]
    flow, rates = draw.randint(-4, 4), np.zeros(STATES)
    lines = [f"reward s{state} {name} = {flow}"]
    for target, rate, reward in events:
        lines.append(f"s{state} --{name}--> s{target} rate {rate} reward {reward}")
        lines[-1] += f" measure effort = {int(name == 'a')}"
        rates[target] += rate
    paid, total = flow + sum(rate * reward for _, rate, reward in events), rates.sum()
    terms = (paid / total, name == "a", rates / total, paid / (total + ALPHA))
    return lines, Choice(state, 1 / total, *terms, rates / (total + ALPHA))


def lasting(state, name, draw):
    """An instant step goes down, so that no loop is instant."""
    is_instant = state > 0 and draw.random() < 0.4
    targets = [0, draw.randrange(state if is_instant else STATES)]
    durations = [0, 0] if is_instant else [draw.choice([0.5, 1, 3]), draw.choice([1, 2])]
    rewards, (chances, discounted) = draw.choices(range(-5, 6), k=2), np.zeros((2, STATES))
    lines = []
    for target, p, time, reward in zip(targets, [0.25, 0.75], durations, rewards, strict=True):
        lines.append(f"s{state} --{name}--> s{target} prob {p} duration {time} reward {reward}")
        lines[-1] += f" measure effort = {int(name == 'a')}"
        chances[target] += p
        discounted[target] += p * exp(-ALPHA * time)
    time, reward = np.array([durations, rewards]) @ [0.25, 0.75]
    return lines, Choice(state, time, reward, name == "a", chances, reward, discounted)


def random_model(seed, head):
    draw = random.Random(seed)
    kinds = [[race], [lasting], [race, lasting]][seed % 3]
    made = [draw.choice(kinds)(state, name, draw) for state in range(STATES) for name in "ab"]
    lines = [head, "start s0", *(line for own, _ in made for line in own)]
    columns = zip(*(choice for _, choice in made), strict=True)
    return mdpdsl.parse("\n".join(lines)), Choice(*(np.array(each, float) for each in columns))


def long_run_program(choices, most_effort=1e9):
    """Over how often each choice is made in a unit of time."""
    leaves = np.eye(STATES)[choices.state.astype(int)]
    balance = np.vstack([(leaves - choices.chances).T, choices.time])
    return linprog(-choices.reward, [choices.effort], [most_effort], balance, [0] * STATES + [1])


@pytest.mark.parametrize("seed", SEEDS)
def test_the_gain_is_that_of_a_program_over_shares_of_time(seed):
    model, choices = random_model(seed, "average")
    wanted = -long_run_program(choices).fun
    for way in [*({"method": each} for each in ("auto", "lp", "vi", "pi")), {"exact": True}]:
        assert float(mdpdsl.solve(model, **way).start_value) == pytest.approx(wanted, abs=1e-8)
    shares = mdpdsl.solve(model, method="lp").occupancy
    assert shares.sum() == pytest.approx(1)
    simulated = mdpdsl.simulate(model, "optimal", episodes=20, seed=seed)
    assert simulated.mean_return.mean == pytest.approx(wanted, abs=0.15)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_constraint_and_its_price_are_for_each_unit_of_time(seed):
    choices = random_model(seed, "average")[1]
    bound = round(0.37 * float(long_run_program(choices).x @ choices.effort), 4) + 0.001
    wanted = long_run_program(choices, bound)
    result = mdpdsl.solve(random_model(seed, f"average\nconstraint effort <= {bound}")[0])
    assert result.start_value == pytest.approx(-wanted.fun, abs=1e-7)
    assert result.shadow_prices["effort"] == pytest.approx(-wanted.ineqlin.marginals[0])
    again = mdpdsl.evaluate(random_model(seed, "average")[0], dict(result.policy))
    assert again.start_value == pytest.approx(-wanted.fun, abs=1e-7)
    assert again.measures["effort"] <= bound + 1e-7


@pytest.mark.parametrize("seed", SEEDS)
def test_discounted_values_are_those_of_a_program_and_of_simulation(seed):
    model, choices = random_model(seed, f"discount rate {ALPHA}")
    sides = choices.discounted_chances - np.eye(STATES)[choices.state.astype(int)]
    wanted = linprog(np.ones(STATES), sides, -choices.discounted_reward, bounds=(None, None)).x
    for method in ("auto", "lp", "vi", "pi"):
        assert mdpdsl.solve(model, method=method).values == pytest.approx(wanted, abs=1e-7)
    mean, margin = mdpdsl.simulate(model, "optimal", episodes=4000, seed=seed).mean_return[:2]
    assert abs(mean - wanted[0]) <= 2 * margin + 1e-6


@pytest.mark.parametrize("seed", SEEDS[:3])
def test_q_learning_discounts_by_the_clock(seed):
    model = random_model(seed, "discount rate 1")[0]
    learned, wanted = mdpdsl.learn(model, steps=400_000, seed=seed), mdpdsl.solve(model)
    assert learned.value("s0") == pytest.approx(wanted.value("s0"), abs=0.15)


STIFF = """
start a
a --> b rate 1e9
b --> a rate 3e9 | c rate 1
c --> a rate 1e-3
reward c = 1
"""


@pytest.mark.parametrize("method", ["auto", "lp", "pi"])
def test_rates_a_billion_apart_keep_their_digits(method):
    # Balance gives π(a) : π(b) : π(c) = (3e9 + 1) / 1e9 : 1 : 1000.
    share = 1000 / (Fraction(3 * 10**9 + 1, 10**9) + 1001)
    model = mdpdsl.parse("average" + STIFF)
    result = mdpdsl.solve(model, method=method)
    assert abs(Fraction(result.start_value) - share) <= result.error_bound < 1e-9
    assert mdpdsl.chain(model).stationary[2] == pytest.approx(float(share), rel=1e-13)
    # With V(c) = (1 + V(a) / 1000) / 1.001, V(b) = (3e9 V(a) + V(c)) / (3e9 + 2), and so on.
    a_of_b, rate = Fraction(10**9, 10**9 + 1), Fraction(1, 1000)
    b = 1 / (1 + rate) / (3 * 10**9 + 2 - a_of_b * (3 * 10**9 + rate / (1 + rate)))
    result = mdpdsl.solve(mdpdsl.parse("discount rate 1" + STIFF), method=method)
    assert abs(Fraction(result.value("b")) - b) <= result.error_bound < 1e-9


@pytest.mark.parametrize("time", [0, 0.3, 7])
@pytest.mark.parametrize("seed", SEEDS[::3])
def test_the_distribution_at_a_time_is_a_matrix_exponential(seed, time):
    model, choices = random_model(seed, "average")
    generator = (choices.chances[::2] - np.eye(STATES)) / choices.time[::2, None]
    found = mdpdsl.chain(model, dict.fromkeys(model.states, "a"), time=time)
    assert found.after_time == pytest.approx(expm(generator * time)[0], abs=1e-12)
    assert found.bounds["after_time"].max() < 1e-10


def test_the_distribution_at_a_time_with_rates_far_apart():
    # The fast pair is in b a quarter of the time, to within 1e-9.
    rate, limit = 0.25 + 0.001, 0.25 / 0.251
    found = mdpdsl.chain(mdpdsl.parse("average" + STIFF), time=2)
    assert found.after_time[2] == pytest.approx(limit * (1 - exp(-2 * rate)), rel=1e-8)


@pytest.mark.parametrize(
    "arrows, visits, spent, mean, variance",
    [
        # Geometric steps; two exponential stages; a geometric number of steps that take 3.
        ("a --> a prob 3/4 | z prob 1/4", 4, None, 4, 12),
        ("a --> b rate 2\nb --> z rate 5", 1, 0.5, 0.7, 1 / 4 + 1 / 25),
        ("a --> a prob 3/4 duration 3 | z prob 1/4 duration 3", 4, 12, 12, 9 * 12),
        ("a --> z prob 1/2 duration 1 | z prob 1/2 duration 5", 1, 3, 3, 4),
    ],
)
def test_visits_and_the_spread_of_the_time_to_absorption(arrows, visits, spent, mean, variance):
    model = mdpdsl.parse(f"discount 1\nstart a\nterminal z\n{arrows}")
    found, exact = mdpdsl.chain(model), mdpdsl.chain(model, exact=True)
    assert (found.visits[0], found.absorption_time[0]) == pytest.approx((visits, mean))
    assert found.absorption_sd[0] ** 2 == pytest.approx(variance)
    assert float(exact.absorption_variance[0]) == pytest.approx(variance)
    assert spent is None or found.time_spent[0] == pytest.approx(spent)


def test_the_rate_at_which_a_policy_changes():
    # Repairs by the shop keep it up a share μ / (1 + μ), and cost 1/4 while it is down.
    text = "param μ = 3\naverage\nup --> down rate 1\nreward up = 1\ndown --own--> up rate 1\n"
    model = mdpdsl.parse(text + "down --shop--> up rate μ\nreward down shop = -1/4")
    assert mdpdsl.formula(model, symbols=["μ"]).breakpoints == [Fraction(3, 2)]


def test_options_change_no_value_and_save_sweeps():
    plain, with_options = (mdpdsl.example("four_rooms", {"options": x}) for x in (False, True))
    assert mdpdsl.solve(with_options, exact=True).start_value == Fraction(9, 10) ** 16
    assert mdpdsl.solve(plain).values == pytest.approx(mdpdsl.solve(with_options).values)
    start = plain.start.argmax()
    assert mdpdsl.trace(plain, steps=15).values[-1][start] == 0
    assert mdpdsl.trace(with_options, steps=8).values[-1][start] > 0


@pytest.mark.parametrize("seed", SEEDS[:6])
@pytest.mark.parametrize("head", ["average", f"discount rate {ALPHA}"])
def test_a_table_keeps_the_times(seed, head, tmp_path):
    model = random_model(seed, head)[0]
    mdpdsl.convert(model, tmp_path / "model.csv")
    criterion = {"average": True} if head == "average" else {"discount": exp(-ALPHA)}
    back = mdpdsl.from_table(tmp_path / "model.csv", **criterion)
    for again in (back, mdpdsl.parse(mdpdsl.dumps(back))):
        assert mdpdsl.solve(again).values == pytest.approx(mdpdsl.solve(model).values)


@pytest.mark.parametrize(
    "body, message, place",
    [
        ("action go:\n  at rate 1 - x:\n    x' = 0", "rate cannot be negative", "x=2, action go"),
        ("action go: duration 1 - x", "duration cannot be negative", "x=2, action go"),
        ("action go:\n  if x < 2: duration 1", "does not say how long", "x=2, action go"),
        ("action go:\n  duration x", "loop takes no time", "go in x=0"),
        ("action go:\n  x' = 0\n  at rate 1: pass", "must stand in an `at rate`", "go"),
        ("action go:\n  duration 1\n  at rate 1: pass", "cannot have a duration", "go"),
        ("action go: duration 1\naction stay: pass", "does not say how long", "stay"),
    ],
)
def test_a_fault_in_time_names_its_place(body, message, place):
    with pytest.raises(MdpError, match=message) as caught:
        mdpdsl.parse(f"average\nvar x in 0..2\n{body}")
    assert place in str(caught.value)


def test_a_duration_with_an_equals_sign_is_pointed_out(run):
    text = "average\naction go:\n    duration = 3\n    reward 1"
    assert "line 3: nothing uses this `duration`" in run("solve", "-", input=text).stderr
    assert not run("solve", "-", input=text + " * duration").stderr


@pytest.mark.parametrize("duration, sd", [("2 * d + 1", 2), ("3^d", np.nan), ("d^2", np.nan)])
def test_the_spread_of_a_duration_with_no_last_value(duration, sd):
    text = f"discount 1\naction a:\n    d ~ poisson(1)\n    duration {duration}\n    end"
    found = mdpdsl.chain(mdpdsl.parse(text))
    assert found.absorption_sd[0] == pytest.approx(sd, nan_ok=True)
    assert ("unknown" in str(found)) == (sd != sd)


def test_the_distribution_at_a_time_passes_through_instant_decisions():
    text = "average\nstart q\nq --> a prob 1/2 duration 0 | r prob 1/2 duration 0\n"
    text += "r --> a prob 1/2 duration 0 | b prob 1/2 duration 0\na --> b rate 1\nb --> r rate 4"
    in_a = 2 / 3 + (3 / 4 - 2 / 3) * exp(-3 * 0.2)
    found = mdpdsl.chain(mdpdsl.parse(text), time=0.2).after_time
    assert found == pytest.approx([0, 0, in_a, 1 - in_a], abs=1e-13)


def test_a_states_reward_beside_a_duration_is_refused():
    with pytest.raises(MdpError, match="once or all along"):
        mdpdsl.parse("average\nup --> down rate 1\ndown --> up duration 2\ncost down = 1")


RESTING = "terminal b\na --go--> b rate 1 reward 1\na --rest--> a rate 0"


def test_no_table_holds_a_choice_that_never_ends(tmp_path):
    with pytest.raises(MdpError, match="rest in a, which never ends"):
        mdpdsl.convert(mdpdsl.parse(f"discount 0.5\n{RESTING}"), tmp_path / "model.csv")


def test_resting_for_ever_is_no_tie():
    assert "tie" not in mdpdsl.solve(mdpdsl.parse(f"discount 1\n{RESTING}")).render(q=True)


def test_a_slight_chance_of_a_lower_gain_is_infinitely_worse():
    text = "average\nterminal t\na --stay--> a rate 1 reward 1\n"
    model = mdpdsl.parse(text + "a --leak--> a rate 1 reward 1 | t rate 1e-15 reward 0")
    assert mdpdsl.evaluate(model, {"a": "stay"}).backup.q.values[1] == -np.inf
