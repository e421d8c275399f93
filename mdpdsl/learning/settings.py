"""Check the arguments of `learn`, and fill in their defaults."""

import re
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from mdpdsl.learning.agents import CONTROL, N_STEP, PREDICTION
from mdpdsl.learning.agents.base import ALPHA, EXPLORATION, Hyperparameters, TabularAgent
from mdpdsl.learning.agents.custom import Adapter, Agent
from mdpdsl.learning.batches import whole_number
from mdpdsl.learning.schedules import DECIMAL, read_schedule
from mdpdsl.model.model import Model
from mdpdsl.runtime import limits
from mdpdsl.runtime.errors import MdpError, did_you_mean

MAX_STEPS, MAX_EPISODE_LENGTH, MAX_PLANNING = 10**15, 10_000_000, 100_000
STEPS_PER_PAIR, MIN_DEFAULT_STEPS, MAX_DEFAULT_STEPS = 200_000, 10_000, 50_000_000
MIN_DEFAULT_LENGTH, STEPS_PER_STATE, STEPS_BETWEEN_STARTS = 1000, 10, 100


class Learner(NamedTuple):
    """An algorithm's name, whether it predicts a given policy's values, and its settings."""

    algorithm: str
    predicts: bool
    settings: dict[str, Any]


class Budget(NamedTuple):
    """A run lasts for `size` steps or episodes, and an episode for at most `max_steps` steps."""

    size: int
    in_steps: bool
    max_steps: int
    exploring_starts: bool


def chosen_learner(
    model: Model, algorithm: str | type[Agent] | None, has_policy: bool, **arguments: Any
) -> tuple[Learner, type[TabularAgent]]:
    """Refuse what the algorithm cannot do, and settings that it would ignore."""
    name, agent_class = _find(algorithm or ("td" if has_policy else "q-learning"), has_policy)
    given = {key: value for key, value in arguments.items() if value is not None}
    accepted = [*agent_class.options, "initial", *["n"] * (agent_class in N_STEP)]
    for key in given:
        if key not in accepted:
            message = f"{name}{' with a policy' * has_policy} has no use for {key}"
            raise MdpError(message, hint=f"its settings are {', '.join(sorted(accepted))}")
    if "epsilon" in given and "temperature" in given:
        raise MdpError("explore with either epsilon or a temperature, not both")
    if model.criterion.is_average:
        hint = "give it a discount, such as 0.99, or a horizon"
        raise model.error(f"{name} does not learn a long-run average", hint=hint)
    predicts = agent_class in PREDICTION.values()
    if model.constraints and not predicts:
        hint = "remove it, or put its price into the reward"
        raise model.error(f"{name} cannot keep to a constraint", model.constraints[0].span, hint)
    chosen = _defaults(model, agent_class)
    if given.keys() & {"epsilon", "temperature", "bonus"}:
        chosen |= EXPLORATION  # A way of exploring that is given replaces the whole default.
    chosen |= given
    chosen["exploring_starts"] = bool(chosen.get("exploring_starts")) or None
    settings = {key: chosen[key] for key in arguments if chosen.get(key) is not None}
    is_n_step = whole_number("n", given.get("n", 1), MAX_EPISODE_LENGTH) > 1
    return Learner(name, predicts, settings), N_STEP[agent_class] if is_n_step else agent_class


def _is_continuing(model: Model) -> bool:
    return model.criterion.kind == "discounted" and not model.is_terminal.any()


def _defaults(model: Model, agent_class: type[TabularAgent]) -> dict[str, Any]:
    if not _is_continuing(model):
        return dict(agent_class.options)
    defaults = agent_class.options | agent_class.continuing_options
    if defaults.get("alpha") == ALPHA:
        # Values are sums over 1/(1 − γ) steps, which small updates would take too long to build.
        defaults["alpha"] = f"{(1 - model.criterion.discount) ** -0.5:.3g}{ALPHA.removeprefix('1')}"
    return defaults


def _find(algorithm: object, has_policy: bool) -> tuple[str, type[TabularAgent]]:
    known = PREDICTION if has_policy else PREDICTION | CONTROL
    if isinstance(algorithm, type) and issubclass(algorithm, Agent):
        if not has_policy:
            return algorithm.__name__, Adapter
        algorithm = algorithm.__name__
    elif not isinstance(algorithm, str):
        message = f"algorithm must be a name or a subclass of mdpdsl.Agent, not {algorithm!r:.60}"
        raise MdpError(message)
    elif algorithm in known:
        return algorithm, known[algorithm]
    elif algorithm not in CONTROL:
        names = list(CONTROL | PREDICTION)
        hint = did_you_mean(algorithm, names, f"the algorithms are {', '.join(names)}")
        raise MdpError(f"there is no algorithm {algorithm}", hint=hint)
    hint = "leave the policy out, or predict its values with td or monte-carlo"
    raise MdpError(f"{algorithm} finds a policy of its own, and takes none", hint=hint)


def hyperparameters(
    model: Model, learner: Learner, agent_class: type[TabularAgent], max_steps: int
) -> Hyperparameters:
    given = learner.settings
    alpha = read_schedule("alpha", given.get("alpha", 1))
    if alpha.first == alpha.last == 0:
        raise MdpError("with an alpha of 0 nothing is learned")
    temperature = real_number("temperature", given.get("temperature", 0), least=0)
    if temperature == 0 and "temperature" in given:
        raise MdpError("temperature must be above 0", hint="an epsilon of 0 acts greedily")
    # A bonus is in the unit of reward, or as in "10sd" in standard deviations.
    bonus = given.get("bonus", 0)
    match = re.fullmatch(rf"({DECIMAL}) ?(sd)?", bonus) if isinstance(bonus, str) else None
    return Hyperparameters(
        alpha=alpha,
        is_alpha_given="alpha" in given,
        epsilon=read_schedule("epsilon", given.get("epsilon", 0)),
        temperature=temperature,
        bonus=real_number("bonus", float(match[1]) if match else bonus, least=0),
        is_bonus_in_deviations=bool(match and match[2]),
        initial=model.sign * real_number("initial", given.get("initial", 0)),
        n=max_steps if agent_class.waits_for_the_return else min(int(given.get("n", 1)), max_steps),
        planning=whole_number("planning", given.get("planning", 0), MAX_PLANNING, least=0),
        first_visit="first_visit" in given,
    )


def budget_of(
    model: Model, learner: Learner, runs: int, steps: Any, episodes: Any, max_steps: Any
) -> Budget:
    explores = "exploring_starts" in learner.settings
    is_custom = learner.algorithm not in CONTROL | PREDICTION
    if steps is not None and episodes is not None:
        raise MdpError("give a number of steps or of episodes, not both")
    if max_steps is None and explores and _is_continuing(model):
        max_steps = STEPS_BETWEEN_STARTS
    elif max_steps is None:
        by_size = max(MIN_DEFAULT_LENGTH, STEPS_PER_STATE * len(model.states))
        max_steps = model.criterion.horizon or min(by_size, MAX_EPISODE_LENGTH)
    max_steps = whole_number("max_steps", max_steps, MAX_EPISODE_LENGTH)
    if not np.any(model.start[~model.is_terminal]):
        raise model.error("every episode starts in a terminal state, so there is nothing to learn")
    if episodes is not None:
        return Budget(whole_number("episodes", episodes, MAX_STEPS), False, max_steps, explores)
    if steps is None:
        # A step that takes longer, with planning or in plain Python, is given fewer times.
        cost = 10 if learner.settings.get("planning") else 100 if is_custom else 1
        wanted = STEPS_PER_PAIR * len(model.action_of) * max(model.criterion.horizon, 1)
        steps = max(min(wanted + 1_000_000, MAX_DEFAULT_STEPS // runs) // cost, MIN_DEFAULT_STEPS)
    return Budget(whole_number("steps", steps, MAX_STEPS), True, max_steps, explores)


def real_number(name: str, given: Any, least: float = -limits.LARGEST_REWARD) -> float:
    if not (isinstance(given, Real) and least <= given <= limits.LARGEST_REWARD):  # type: ignore[operator]
        span = f"{least:g} and {limits.LARGEST_REWARD:g}"
        raise MdpError(f"{name} must be a number between {span}, not {given!r:.60}")
    return float(given)
