"""A user's own agent, written in plain Python with the names of states and actions."""

from collections.abc import Callable, Hashable, Sequence
from itertools import product
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.random import Generator

from mdpdsl.learning.agents.base import BaseAgent
from mdpdsl.learning.agents.data import Setup, Step
from mdpdsl.learning.agents.linear import Linear
from mdpdsl.model.arithmetic import Array
from mdpdsl.model.model import Model
from mdpdsl.runtime.errors import MdpError, listing
from mdpdsl.runtime.options import Option

Names = tuple[Sequence[Hashable], list[list[str]]]
"""The name of each of the simulator's states, and of its actions."""


class Transition(NamedTuple):
    """One step, as `Agent.update` sees it.

    Attributes
    ----------
    state, action, next_state
        Keys of the agent's `Q`.
    reward : float
        A cost is negated. The discounted value of a terminal `next_state` is included.
    terminated, truncated : bool
        Whether the episode ends here, and whether it is cut short here.

    Examples
    --------
    >>> mdpdsl.Transition("high", "search", 2.0, "low", False, False).next_state
    'low'
    """

    state: Hashable
    action: str
    reward: float
    next_state: Hashable
    terminated: bool
    truncated: bool


class Agent:
    """The base of your own learner. Write `act` and `update`, and give the class to `learn`.

    Parameters
    ----------
    Q : dict
        `Q[state][action]` is the estimate that `learn` compares with the exact answer. A terminal
        state has no actions. A state is its printed name, or under a horizon (time, name).
    gamma : float
        The discount. With rates or durations, it is that of the step that `update` is given.
    random : numpy.random.Generator
        Draw from this, so that the seed fixes the run. Each run makes a new agent.
    features : function, optional
        Given only by `learn(features=...)`. `features(state, action)` and `features(state)` are
        arrays. Keep weights of your own, and write `q`.

    Examples
    --------
    >>> import mdpdsl
    >>> class Explorer(mdpdsl.Agent):
    ...     def act(self, state):
    ...         return self.random.choice(list(self.Q[state]))
    ...
    ...     def update(self, step):
    ...         later = max(self.Q[step.next_state].values(), default=0)
    ...         self.Q[step.state][step.action] = step.reward + self.gamma * later
    >>> mdpdsl.learn(mdpdsl.example("mini_chain"), Explorer, steps=200, seed=1).q("s0")
    {'right': 10.0, 'left': 9.0}
    """

    def __init__(
        self,
        Q: dict[Hashable, dict[str, float]],
        gamma: float,
        random: Generator,
        features: Callable[..., Array] | None = None,
    ):
        self.Q, self.gamma, self.random = Q, gamma, random
        self.features = features or _no_features

    def q(self, state: Hashable, action: str) -> float:
        """The estimate that `learn` compares with the exact answer."""
        return self.Q[state][action]

    def act(self, state: Hashable) -> str:
        """Choose one of the actions in `self.Q[state]`."""
        raise MdpError(f"{type(self).__name__} needs a method act(self, state)")

    def update(self, step: Transition) -> None:
        """Learn from one step, by changing `self.Q`."""
        raise MdpError(f"{type(self).__name__} needs a method update(self, step)")


def _no_features(*_: object) -> Array:
    raise MdpError("this agent was given no features", hint=f"add {Option.FEATURES}")


class Adapter(BaseAgent):
    """Stands between the runner's numbers and an `Agent`'s names. It is never compiled."""

    options: ClassVar = {"features": None}
    can_replay = has_linear_table = False

    def act(self, state: int, random: Generator) -> int:
        agent, states, actions = self.memory
        action = agent.act(states[state])
        if not isinstance(action, str) or action not in actions[state]:
            message = f"{type(agent).__name__}.act chose {action!r:.60} in state {states[state]}"
            raise MdpError(message, hint=f"its actions are {listing(actions[state])}")
        return int(self.first[state] + actions[state].index(action))

    def observe(self, step: Step, random: Generator) -> None:
        agent, states, actions = self.memory
        self.pairs["visits"][step.pair] += 1
        action = actions[step.state][step.pair - self.first[step.state]]
        ends = not actions[step.next_state]
        seen = states[step.state], action, float(step.reward), states[step.next_state]
        agent.gamma = step.discount
        agent.update(Transition(*seen, ends, bool(step.is_last and not ends)))

    def estimates(self) -> Array:
        agent, states, actions = self.memory
        Q = self.table.values
        Q[:] = [agent.q(s, a) for s, own in zip(states, actions, strict=True) for a in own]
        if not np.isfinite(Q).all():
            raise MdpError(f"{type(agent).__name__}.Q holds a value that is not a finite number")
        return Q


def names_of(model: Model) -> Names:
    states, horizon = list(model.states), model.criterion.horizon
    actions = [
        [str(then.action(choice)) for choice in then.choices(state)]
        for then in model.steps()
        for state in range(len(states))
    ]
    if horizon:
        return list(product(range(horizon + 1), states)), actions + [[]] * len(states)
    return states, actions


def adapted(agent_class: type[Agent], names: Names, setup: Setup, random: Generator) -> Adapter:
    """An adapter, with a new agent of the user's class inside."""
    initial = iter(setup.Q.values.tolist())
    Q = {state: {a: next(initial) for a in own} for state, own in zip(*names, strict=True)}
    if not setup.settings.has_features:
        agent = agent_class(Q, setup.gamma, random)
    elif agent_class.q is Agent.q:
        name = agent_class.__name__
        raise MdpError(f"with features, {name} needs a method q(self, state, action)")
    else:
        agent = agent_class(Q, setup.gamma, random, _features(setup, names))
    return Adapter.create(setup)._replace(memory=(agent, *names))


def _features(setup: Setup, names: Names) -> Callable[..., Array]:
    states, actions = names
    numbers = {state: number for number, state in enumerate(states)}

    def features(state: Hashable, action: str | None = None) -> Array:
        linear, entry = setup.V, numbers[state]
        if action is not None:
            if not actions[entry]:
                return np.zeros_like(setup.Q.weights())
            linear, entry = setup.Q, setup.first[entry] + actions[entry].index(action)
        if not isinstance(linear, Linear):
            raise MdpError("these features are of a state and an action, so give both")
        found, own = np.zeros(len(linear.w)), slice(*linear.indptr[entry : entry + 2])
        found[linear.indices[own]] = linear.x[own]
        return found

    return features
