"""The learners: how each one acts, and what it makes of a step.

They differ in little. Each keeps its latest steps on a trail, and after n steps, or at the
episode's end, moves an estimate towards the rewards since then plus an estimate of the rest.
"""

from math import inf, sqrt
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from mdpdsl.arithmetic import Array
from mdpdsl.learning.choosing import any_of, by_shares, climb, epsilon_greedy, highest, softmax
from mdpdsl.learning.compiling import part
from mdpdsl.learning.schedules import Schedule, rate
from mdpdsl.learning.simulator import is_end

ALGORITHMS = ("q-learning", "sarsa", "expected-sarsa", "monte-carlo", "dyna-q", "reinforce", "td")
Q_LEARNING, SARSA, EXPECTED_SARSA, MONTE_CARLO, DYNA_Q, REINFORCE, TD = range(len(ALGORITHMS))
POLICY_STEP = 0.01
OUTCOMES_OF_A_PAIR, OUTCOMES_IN_ALL = 1024, 4_000_000
"""How much Dyna-Q remembers."""


class Rule(NamedTuple):
    algorithm: int
    predicts: bool
    """Whether it learns V for a given policy, and not Q."""
    discount: float
    lookahead: float
    """1 / (1 − discount)."""
    n: int
    alpha: Schedule
    is_alpha_given: bool
    epsilon: Schedule
    temperature: float
    bonus: float
    is_bonus_in_deviations: bool
    initial: float
    planning: int
    first_visit: bool
    spots_idling: bool


def _fields(whole: str, real: str = "") -> Any:
    kinds = [(name, np.int64) for name in whole.split()] + [(name, float) for name in real.split()]
    return np.dtype((np.record, kinds))


ESTIMATE = _fields("visits idles updates last_episode", "spread doubt")
"""`spread` gathers the squares of its errors, and `doubt` is the standard error they give."""
STEP = _fields("number state pair", "reward target")
OUTCOME = _fields("following", "reward")
UPDATE = _fields("step entry", "old target alpha new")
CLOCK = _fields("steps episode waiting since_end longest known logged", "done")


class Table(NamedTuple):
    """Estimates, of Q for each pair or of V for each state, and what is counted about each."""

    value: Array
    about: Array


class Agent(NamedTuple):
    first: Array
    """Which actions each state has. It is all that an agent is told of the model."""
    q: Table
    v: Table
    scores: Array
    """What it acts on: Q itself, Q with a bonus, or the preferences of REINFORCE."""
    shares: Array
    trail: Array
    known: Array
    """The pairs that Dyna-Q has tried, whose latest `outcomes` are its model."""
    outcomes: Array
    log: Array
    clock: Any


def new_agent(first: Array, rule: Rule, logged_updates: int = 0) -> Agent:
    def table(size: int, value: float) -> Table:
        return Table(np.full(size, value), np.zeros(size, ESTIMATE))

    pairs = int(first[-1])
    q = table(pairs, rule.initial)
    planned = pairs if rule.algorithm == DYNA_Q else 0
    remembered = max(1, min(OUTCOMES_OF_A_PAIR, OUTCOMES_IN_ALL // pairs))
    return Agent(
        first=first,
        q=q,
        v=table(len(first) - 1, rule.initial),
        scores=np.zeros(pairs) if rule.bonus or rule.algorithm == REINFORCE else q.value,
        shares=np.empty(pairs),
        trail=np.empty(rule.n, STEP),
        known=np.empty(planned, np.int64),
        outcomes=np.empty((remembered, planned), OUTCOME),
        log=np.empty(logged_updates, UPDATE),
        clock=np.zeros(1, CLOCK)[0],
    )


# Acting


@part
def add_bonus(agent: Agent, rule: Rule, low: int, high: int) -> None:
    for pair in range(low, high if rule.bonus else low):
        about = agent.q.about[pair]
        doubt = about.doubt if rule.is_bonus_in_deviations else 1 / sqrt(max(about.visits, 1))
        agent.scores[pair] = agent.q.value[pair] + rule.bonus * doubt if about.visits else inf


@part
def epsilon_in(agent: Agent, rule: Rule, state: int) -> float:
    return rate(rule.epsilon, agent.v.about[state].visits + 1, agent.clock.done)


@part
def act(agent: Agent, rule: Rule, state: int, random: Generator) -> int:
    low, high = agent.first[state], agent.first[state + 1]
    add_bonus(agent, rule, low, high)
    if rule.temperature:
        softmax(agent.scores, low, high, rule.temperature, agent.shares)
        return by_shares(agent.shares, low, high, random)
    return epsilon_greedy(agent.scores, low, high, epsilon_in(agent, rule, state), random)


# Estimating the rest of the return


@part
def best_q(agent: Agent, state: int) -> float:
    if is_end(agent.first, state):
        return 0.0
    return highest(agent.q.value, agent.first[state], agent.first[state + 1])


@part
def expected_q(agent: Agent, rule: Rule, state: int) -> float:
    """The mean of Q over what `act` would do. A softmax at temperature 0 is greedy."""
    low, high = agent.first[state], agent.first[state + 1]
    add_bonus(agent, rule, low, high)
    softmax(agent.scores, low, high, rule.temperature, agent.shares)
    epsilon, mean = epsilon_in(agent, rule, state), 0.0
    for pair in range(low, high):
        mean += ((1 - epsilon) * agent.shares[pair] + epsilon / (high - low)) * agent.q.value[pair]
    return mean


@part
def rest_from(agent: Agent, rule: Rule, state: int, pair: int) -> float:
    if rule.algorithm == Q_LEARNING or rule.algorithm == DYNA_Q:
        return best_q(agent, state)
    if is_end(agent.first, state):
        return 0.0
    if rule.predicts or rule.algorithm == REINFORCE:
        return agent.v.value[state]  # type: ignore[no-any-return]
    return agent.q.value[pair] if rule.algorithm == SARSA else expected_q(agent, rule, state)


# Learning


@part
def step_size(agent: Agent, rule: Rule, n: int) -> float:
    """By default H / (H + n − 1), where H is how far ahead the rewards seem to matter.

    Plain 1/n never forgets the early targets, which rest on estimates that knew nothing. Late
    in a run that is done, and noise is what remains, so H shrinks to 1.
    """
    if rule.is_alpha_given and rule.algorithm != REINFORCE:
        return rate(rule.alpha, n, agent.clock.done)
    clock = agent.clock
    reach = min(rule.lookahead, clock.longest)
    reach = 1 + (reach - 1) * (1 - clock.done) ** 2
    return reach / (reach + n - 1)  # type: ignore[no-any-return]


@part
def is_idle(about: Any) -> bool:
    """Whether a pair has only ever stayed put and paid nothing.

    At discount 1 its target would be its own estimate, which could then never come down. So
    it is held at 0, which is what taking it for ever earns.
    """
    return about.idles > 0 and about.idles == about.visits  # type: ignore[no-any-return]


@part
def update(agent: Agent, rule: Rule, table: Table, entry: int, past: Any) -> None:
    """Move an estimate towards the target of a past step."""
    about = table.about[entry]
    if rule.first_visit:
        if about.updates and about.last_episode == agent.clock.episode:
            return
        about.last_episode = agent.clock.episode
    about.updates += 1
    old, alpha = table.value[entry], step_size(agent, rule, about.updates)
    if rule.is_bonus_in_deviations:
        # Kept here, so that acting takes no root for each action.
        about.spread += (past.target - old) ** 2 * (not is_idle(about))
        about.doubt = sqrt(about.spread) / about.updates
    table.value[entry] = 0.0 if is_idle(about) else old + alpha * (past.target - old)
    if len(agent.log):
        line = agent.log[agent.clock.logged]
        line.step, line.entry, line.target = past.number, entry, past.target
        line.old, line.alpha, line.new = old, alpha, table.value[entry]
        agent.clock.logged += 1


@part
def reinforce(agent: Agent, rule: Rule, past: Any) -> None:
    """Prefer an action the more, the further its return was above the baseline V."""
    state = past.state
    about, surprise = agent.v.about[state], past.target - agent.v.value[state]
    update(agent, rule, agent.v, state, past)
    if rule.is_alpha_given:
        size = rate(rule.alpha, about.updates, agent.clock.done) * surprise
    else:
        # Measured against the usual surprise, a step does not depend on the rewards' unit.
        about.spread += (surprise**2 - about.spread) * max(1 / about.updates, 0.001)
        size = POLICY_STEP * surprise / sqrt(about.spread) if about.spread else 0.0
    low, high = agent.first[state], agent.first[state + 1]
    softmax(agent.scores, low, high, 1.0, agent.shares)
    climb(agent.scores, agent.shares, low, high, past.pair, size)


@part
def settle(agent: Agent, rule: Rule, count: int, rest: float) -> None:
    """Learn from the oldest `count` steps of the trail, after which `rest` is still to come."""
    trail, waiting = agent.trail, agent.clock.waiting
    for index in range(waiting - 1, -1, -1):
        rest = trail[index].reward + rule.discount * rest
        trail[index].target = rest
    for index in range(count):
        past = trail[index]
        if rule.predicts:
            update(agent, rule, agent.v, past.state, past)
        else:
            update(agent, rule, agent.q, past.pair, past)
        if rule.algorithm == REINFORCE:
            reinforce(agent, rule, past)
    for index in range(count, waiting):
        trail[index - count] = trail[index]
    agent.clock.waiting = waiting - count


@part
def observe(
    agent: Agent,
    rule: Rule,
    state: int,
    pair: int,
    reward: float,
    following: int,
    next_pair: int,
    is_last: bool,
) -> None:
    """Learn from one step. The reward includes the discounted worth of an end that it reached."""
    clock = agent.clock
    if clock.waiting and rule.algorithm == Q_LEARNING:
        # What follows an exploring action says nothing of the greedy policy.
        best = best_q(agent, state)
        if agent.q.value[pair] < best:
            settle(agent, rule, clock.waiting, best)
    agent.q.about[pair].visits += 1
    agent.v.about[state].visits += 1
    if rule.spots_idling:
        agent.q.about[pair].idles += following == state and reward == 0
    clock.longest = max(clock.longest, clock.since_end + 1)
    clock.since_end = 0 if is_end(agent.first, following) else clock.since_end + 1
    latest = agent.trail[clock.waiting]
    latest.number, latest.state, latest.pair, latest.reward = clock.steps, state, pair, reward
    clock.steps, clock.waiting = clock.steps + 1, clock.waiting + 1
    if is_last or clock.waiting == rule.n:
        rest = rest_from(agent, rule, following, next_pair)
        settle(agent, rule, clock.waiting if is_last else 1, rest)
    clock.episode += is_last


@part
def plan(
    agent: Agent, rule: Rule, pair: int, reward: float, following: int, random: Generator
) -> None:
    """Dyna-Q: remember a real step, then learn again from remembered ones."""
    clock, room = agent.clock, len(agent.outcomes)
    visits = agent.q.about[pair].visits
    if visits == 1:
        agent.known[clock.known] = pair
        clock.known += 1
    outcome = agent.outcomes[(visits - 1) % room, pair]
    outcome.following, outcome.reward = following, reward
    for _ in range(rule.planning):
        pair = agent.known[any_of(0, clock.known, random)]
        visits = agent.q.about[pair].visits
        outcome = agent.outcomes[any_of(0, min(visits, room), random), pair]
        target = outcome.reward + rule.discount * best_q(agent, outcome.following)
        if not is_idle(agent.q.about[pair]):
            agent.q.value[pair] += step_size(agent, rule, visits) * (target - agent.q.value[pair])
