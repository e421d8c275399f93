"""A model as a Gymnasium environment. Only `to_gymnasium` imports this, and with it Gymnasium."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np

from mdpdsl.interop.export import in_doubles
from mdpdsl.model.arithmetic import Doubles, Indices, Mask
from mdpdsl.model.model import Model
from mdpdsl.runtime.errors import MdpError

ID = "mdpdsl/Model-v0"
gymnasium.register(ID, f"{__name__}:ModelEnv")

Branch = tuple[float, int, float, bool]
"""A probability, the next observation, the reward, and whether the episode has terminated."""


class ModelEnv(gymnasium.Env[Any, Any]):
    """Rewards are undiscounted, and their discounted sum is the model's return.

    So the step that ends an episode also pays the discount times the value of the state that it
    reaches. A horizon is part of the task: its end is `terminated`, not `truncated`, and the
    observation is `steps taken * number of states + state`, which keeps it Markov.
    """

    metadata = {"render_modes": ["ansi"], "render_fps": 4}  # noqa: RUF012

    def __init__(self, model: Model, render_mode: str | None = None) -> None:
        if render_mode not in (None, "ansi"):
            raise MdpError(f"there is no render mode {render_mode}", hint='the only one is "ansi"')
        model = in_doubles(model, "a Gymnasium environment")
        model.require_finite_values("a Gymnasium environment")
        if model.timing:
            hint = "from_arrays(**to_arrays(model)) has the same values, in steps that count alike"
            raise model.error("the steps of a Gymnasium environment take no time", hint=hint)
        self.model, self.render_mode = model, render_mode
        self.discount = float(model.criterion.discount)
        self._count, self._horizon = len(model.states), model.criterion.horizon
        self._sign = float(model.sign)
        self._start_cdf = np.cumsum(model.start)
        self._observation: int | None = None
        self._is_paid = False
        self.observation_space = gymnasium.spaces.Discrete(self._count * (self._horizon + 1))
        steps = model.distinct_steps()
        self.actions = list(dict.fromkeys(action for step in steps for action in step.actions))
        """What each number means: the model's actions, and then any that only later steps have."""
        self._numbers = {action: number for number, action in enumerate(self.actions)}
        self.action_space = gymnasium.spaces.Discrete(len(self.actions))
        self.spec = replace(gymnasium.spec(ID), kwargs={"model": model, "render_mode": render_mode})

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        """Begin at the model's start, or in the state named by `options["state"]`."""
        super().reset(seed=seed)
        self._is_paid = False
        if options and "state" in options:
            state = self.model.states.index(options["state"])
            unknown = self.model.unknown(self._horizon)
            if unknown is not None and unknown[state]:
                message = f"the model does not look {self._horizon} steps past {options['state']}"
                raise MdpError(message, hint="make it the model's start")
        else:
            state = self._sample(self._start_cdf)
        self._observation = state
        return state, self._info()

    def step(self, action: Any) -> tuple[int, float, bool, bool, dict[str, Any]]:
        if self._observation is None:
            raise MdpError("no episode is under way: call reset() first")
        if not self.action_space.contains(action):
            raise MdpError(f"an action is a whole number in 0..{len(self.actions) - 1}")
        observation, is_replaced = self._observation, not self.action_masks()[action]
        if (value := self._end_value(observation)) is not None:
            # Only an episode that starts at its end has not been paid for it yet.
            reward = 0.0 if self._is_paid else self._sign * value
            terminated = True
        else:
            state, paid = self._draw(*self._choice(observation, action))
            self._observation, reward, terminated = self._arrival(observation, state, paid)
        self._is_paid = terminated
        return self._observation, reward, terminated, False, self._info(replaced=is_replaced)

    def render(self) -> Any:
        if self.render_mode is None or self._observation is None:
            return None
        return f"{self._info()['state']}\n"

    def action_masks(self) -> Mask:
        """Which actions the present state has. In a terminal state all do the same, so all."""
        own = self._own_actions(*self._at(self._observation or 0))
        mask = np.zeros(len(self.actions), bool)
        mask[own if len(own) else slice(None)] = True
        return mask

    @property
    def P(self) -> "Transitions":
        """The table of a toy-text environment, with each action's mean reward."""
        return Transitions(self)

    @property
    def initial_state_distrib(self) -> Doubles:
        return np.pad(self.model.start, (0, self._count * self._horizon))

    def branches(self, observation: int, action: int) -> list[Branch]:
        if (value := self._end_value(observation)) is not None:
            return [(1.0, observation, self._sign * value, True)]
        model, choice = self._choice(observation, action)
        row, mean = model.transitions[model.row_of[choice]], model.reward.mean.item(choice)
        return [(chance, *self._arrival(observation, state, mean)) for state, chance in row]

    def _info(self, **more: bool) -> dict[str, Any]:
        state = str(self.model.states[(self._observation or 0) % self._count])
        return {"state": state, "action_mask": self.action_masks().astype(np.int8), **more}

    def _at(self, observation: int) -> tuple[Model, int]:
        """The model of its step, and its state."""
        steps, state = divmod(observation, self._count)
        return self.model.at_step(steps), state

    def _own_actions(self, model: Model, state: int) -> Indices:
        own = model.action_of[model.first_choice[state] : model.first_choice[state + 1]]
        if model is self.model:
            return own
        return np.array([self._numbers[model.actions[action]] for action in own])

    def _choice(self, observation: int, action: int) -> tuple[Model, int]:
        """The first of the state's choices stands in for one that it lacks."""
        model, state = self._at(observation)
        return model, model.choices(state)[(self._own_actions(model, state) == action).argmax()]

    def _end_value(self, observation: int) -> float | None:
        """None where the episode goes on."""
        model, state = self._at(observation)
        if model.is_terminal[state]:
            return 0.0 if model.criterion.is_average else float(model.terminal_values[state])
        is_over = 0 < self._horizon <= observation // self._count
        return float(model.final_values[state]) if is_over else None

    def _arrival(self, origin: int, state: int, paid: float) -> tuple[int, float, bool]:
        observation = state + ((origin // self._count + 1) * self._count if self._horizon else 0)
        if (value := self._end_value(observation)) is not None:
            paid += self.discount * value
        return observation, self._sign * paid + 0.0, value is not None

    def _sample(self, cdf: Doubles) -> int:
        return int(cdf.searchsorted(self.np_random.random() * cdf[-1], side="right"))

    def _draw(self, model: Model, choice: int) -> tuple[int, float]:
        """Walk through the chance nodes, to a next state and a reward."""
        outcomes = model.outcomes

        def follow(first: int, last: int) -> list[int]:
            return [first + self._sample(outcomes.probability[first:last].cumsum())]

        ((state, paid, draws, _),) = outcomes.walk(follow)(choice)
        for noise, a, b in draws:
            paid += noise.sample(self.np_random, a, b) - noise.mean(a, b)
        return state, float(paid + outcomes.sure_reward[choice])


class Transitions(Mapping[int, dict[int, list[Branch]]]):
    """Works out a state's part of the table when it is asked for."""

    def __init__(self, env: ModelEnv) -> None:
        self.env, model = env, env.model
        self.observations = range(len(model.states) * (model.criterion.horizon + 1))

    def __getitem__(self, observation: int) -> dict[int, list[Branch]]:
        if observation not in self.observations:
            raise KeyError(observation)
        actions = range(len(self.env.actions))
        return {action: self.env.branches(int(observation), action) for action in actions}

    def __iter__(self) -> Iterator[int]:
        return iter(self.observations)

    def __len__(self) -> int:
        return len(self.observations)
