"""From what the caller asks of `learn` to a rule and a budget, with every default."""

import re
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from mdpdsl import limits
from mdpdsl.errors import MdpError, did_you_mean
from mdpdsl.learning import rules
from mdpdsl.learning.batches import whole_number
from mdpdsl.learning.practice import Budget
from mdpdsl.learning.rules import ALGORITHMS, Rule
from mdpdsl.learning.schedules import DECIMAL, read_schedule
from mdpdsl.model import Model

MOST_STEPS = 10**15
LONGEST_EPISODE = 10_000_000
MOST_PLANNING = 100_000
STEPS_FOR_A_PAIR, FEWEST_DEFAULT_STEPS, MOST_DEFAULT_STEPS = 200_000, 10_000, 50_000_000
SHORTEST_DEFAULT_LIMIT, STEPS_FOR_A_STATE = 1000, 10
DEFAULT_PLANNING = 10

_EXPLORING = {"alpha", "initial", "epsilon", "temperature", "bonus"}
SETTINGS_OF = {
    ("q-learning", False): _EXPLORING | {"n"},
    ("sarsa", False): _EXPLORING | {"n"},
    ("expected-sarsa", False): _EXPLORING | {"n"},
    ("monte-carlo", False): _EXPLORING | {"first_visit"},
    ("dyna-q", False): _EXPLORING | {"planning"},
    ("reinforce", False): {"alpha", "initial"},
    ("td", True): {"alpha", "initial", "n"},
    ("monte-carlo", True): {"alpha", "initial", "first_visit"},
}
"""By algorithm, and by whether it predicts a policy's values."""


class Learner(NamedTuple):
    """An algorithm and its settings as they were asked for, with None where they were not."""

    algorithm: str
    predicts: bool
    alpha: Any = None
    epsilon: Any = None
    temperature: Any = None
    bonus: Any = None
    initial: Any = None
    n: Any = None
    planning: Any = None
    first_visit: bool | None = None

    @property
    def settings(self) -> dict[str, Any]:
        return {k: v for k, v in list(self._asdict().items())[2:] if v is not None}


def chosen_learner(model: Model, algorithm: str | None, has_policy: bool, **given: Any) -> Learner:
    """Refuse what the algorithm cannot do, and settings that it would ignore."""
    algorithm = algorithm or ("td" if has_policy else "q-learning")
    if algorithm not in ALGORITHMS:
        known = f"the algorithms are {', '.join(ALGORITHMS)}"
        hint = did_you_mean(str(algorithm), ALGORITHMS, known)
        raise MdpError(f"there is no algorithm {algorithm}", hint=hint)
    learner = Learner(algorithm, has_policy or algorithm == "td", **given)
    if learner[:2] not in SETTINGS_OF:
        hint = "leave the policy out, or predict its values with td or monte-carlo"
        raise MdpError(f"{algorithm} finds a policy of its own, and takes none", hint=hint)
    for name in learner.settings:
        if name not in SETTINGS_OF[learner[:2]]:
            own = ", ".join(sorted(SETTINGS_OF[learner[:2]])).replace("_", "-")
            who = algorithm + " with a policy" * has_policy
            name = name.replace("_", "-")
            raise MdpError(f"{who} has no use for {name}", hint=f"its settings are {own}")
    if learner.epsilon is not None and learner.temperature is not None:
        raise MdpError("explore with either epsilon or a temperature, not both")
    if model.criterion.kind == "average":
        hint = "give it a discount, as with --discount 0.99, or a horizon"
        raise model.error(f"{algorithm} does not learn a long-run average", hint=hint)
    if model.constraints and not learner.predicts:
        raise model.error(
            f"{algorithm} cannot keep to a constraint",
            model.constraints[0].span,
            hint="remove it, or put its price into the reward",
        )
    return _with_defaults(model, learner)


def _usual_exploring(model: Model, algorithm: str) -> dict[str, str]:
    if algorithm in ("q-learning", "dyna-q"):
        # With no discount an estimate that is too high feeds on itself, until it is acted on.
        top, bonus = (60, 3) if model.criterion.kind == "total" else (100, 10)
        return {"epsilon": f"{top}/n^0.5*(1..0)", "bonus": f"{bonus}sd"}
    # These learn the values of their own behaviour, so they explore less.
    return {"epsilon": "0.5..0" if algorithm == "monte-carlo" else "10/n^0.5"}


def _with_defaults(model: Model, learner: Learner) -> Learner:
    defaults: dict[str, Any] = {}
    explores_otherwise = learner.settings.keys() & {"epsilon", "temperature", "bonus"}
    if "epsilon" in SETTINGS_OF[learner[:2]] and not explores_otherwise:
        defaults |= _usual_exploring(model, learner.algorithm)
    if learner.algorithm == "dyna-q":
        defaults["planning"] = DEFAULT_PLANNING
    if learner.algorithm == "monte-carlo":
        # Returns grow stale only where the policy changes.
        defaults["alpha"] = "1/n" if learner.predicts else "10/(9+n)"
    return learner._replace(**defaults | learner.settings)


def rule_of(model: Model, learner: Learner, max_steps: int) -> Rule:
    algorithm, given = ALGORITHMS.index(learner.algorithm), learner.settings
    n = whole_number("n", given.get("n", 1), LONGEST_EPISODE)
    alpha = read_schedule("alpha", given.get("alpha", 1))
    if alpha.first == alpha.last == 0:
        raise MdpError("with an alpha of 0 nothing is learned")
    temperature = real_number("the temperature", given.get("temperature", 1.0), least=0)
    if temperature == 0:
        raise MdpError("the temperature must be above 0", hint="an epsilon of 0 acts greedily")
    initial = real_number("the initial value", given.get("initial", 0))
    bonus, is_in_deviations = _read_bonus(given.get("bonus", 0))
    waits_for_the_end = algorithm in (rules.MONTE_CARLO, rules.REINFORCE)
    takes_the_best = algorithm in (rules.Q_LEARNING, rules.DYNA_Q)
    return Rule(
        algorithm=algorithm,
        predicts=learner.predicts,
        discount=float(model.criterion.discount),
        lookahead=1 / max(float(1 - model.criterion.discount), 1 / MOST_STEPS),
        n=max_steps if waits_for_the_end else min(n, max_steps),
        alpha=alpha,
        is_alpha_given="alpha" in given,
        epsilon=read_schedule("epsilon", given.get("epsilon", 0)),
        temperature=temperature if "temperature" in given or algorithm == rules.REINFORCE else 0.0,
        bonus=bonus,
        is_bonus_in_deviations=is_in_deviations,
        initial=-initial if model.minimise else initial,
        planning=whole_number("planning", given.get("planning", 0), MOST_PLANNING, least=0),
        first_visit=bool(learner.first_visit),
        spots_idling=takes_the_best and model.criterion.kind == "total" and "alpha" not in given,
    )


def _read_bonus(given: Any) -> tuple[float, bool]:
    """A number of the rewards' units, or as in "10sd", of standard deviations."""
    match = re.fullmatch(rf"({DECIMAL}) ?(sd)?", given) if isinstance(given, str) else None
    size = real_number("the bonus", float(match[1]) if match else given, least=0)
    return size, bool(match and match[2])


def budget_of(
    model: Model, learner: Learner, runs: int, steps: Any, episodes: Any, max_steps: Any
) -> Budget:
    if steps is not None and episodes is not None:
        raise MdpError("give a number of steps or of episodes, not both")
    if max_steps is None:
        by_size = max(SHORTEST_DEFAULT_LIMIT, STEPS_FOR_A_STATE * len(model.states))
        max_steps = model.criterion.horizon or min(by_size, LONGEST_EPISODE)
    max_steps = whole_number("the step limit", max_steps, LONGEST_EPISODE)
    if not np.any(model.start[~model.is_terminal]):
        raise model.error("every episode starts in a terminal state, so there is nothing to learn")
    if episodes is not None:
        return Budget(whole_number("episodes", episodes, MOST_STEPS), False, max_steps)
    if steps is None:
        wanted = STEPS_FOR_A_PAIR * len(model.action_of) * max(model.criterion.horizon, 1)
        steps = min(wanted + 1_000_000, MOST_DEFAULT_STEPS // runs)
        steps = max(steps // (10 if learner.planning else 1), FEWEST_DEFAULT_STEPS)
    return Budget(whole_number("steps", steps, MOST_STEPS), True, max_steps)


def real_number(name: str, given: Any, least: float = -limits.LARGEST_REWARD) -> float:
    if not (isinstance(given, Real) and least <= given <= limits.LARGEST_REWARD):  # type: ignore[operator]
        span = f"{least:g} and {limits.LARGEST_REWARD:g}"
        raise MdpError(f"{name} must be a number between {span}, not {given!r:.60}")
    return float(given)
