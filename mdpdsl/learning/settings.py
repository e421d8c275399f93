"""Check the arguments of `learn`, and fill in their defaults."""

from collections.abc import Collection, Iterable, Sequence
from fractions import Fraction
from math import inf
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from mdpdsl.learning.agents import CONTROL, PREDICTION, VARIANTS
from mdpdsl.learning.agents.base import ALPHA, EXPLORATION, BaseAgent
from mdpdsl.learning.agents.custom import Adapter, Agent
from mdpdsl.learning.agents.reinforce import Reinforce
from mdpdsl.learning.batches import whole_number
from mdpdsl.learning.simulator import discounted_away
from mdpdsl.model.arithmetic import Doubles, as_written
from mdpdsl.model.features import FeatureMatrix, Features, action_numbers, features_of
from mdpdsl.model.model import Model
from mdpdsl.model.states import MINUS
from mdpdsl.runtime.errors import MdpError, did_you_mean
from mdpdsl.runtime.limits import LARGEST_REWARD
from mdpdsl.runtime.options import Option

SETTINGS = (
    *("features", "alpha", "beta", "epsilon", "temperature", "bonus", "initial", "n", "lambda"),
    *("traces", "behaviour", "importance", "planning", "first_visit", "baseline"),
    "exploring_starts",
)
"""The arguments of `learn` that go to the agent, in the order in which they are shown."""
MAX_STEPS, MAX_EPISODE_LENGTH = 10**15, 10_000_000
DIVERGED = 1e150
"""The square of a larger estimate would overflow."""
FIRST_STEP, GAIN_STEP = 0.1, "0.01..0"
STEPS_PER_PAIR, MIN_DEFAULT_STEPS, MAX_DEFAULT_STEPS = 200_000, 10_000, 50_000_000
MIN_DEFAULT_LENGTH, STEPS_PER_STATE, STEPS_BETWEEN_STARTS = 1000, 10, 100
Algorithm = str | type[Agent] | None


class Learner(NamedTuple):
    """An algorithm's name, the class that carries it out, and its settings."""

    algorithm: str
    agent_class: type[BaseAgent]
    settings: dict[str, Any]
    custom: type[Agent] | None = None
    """The user's own class, for which `agent_class` is an adapter."""
    features: Features | None = None
    actions: Sequence[str] = ()
    """Those that each have weights of their own."""
    largest_step: float = inf
    """The most that α ρ may be."""

    @property
    def predicts(self) -> bool:
        return self.agent_class.predicts

    @property
    def is_softmax(self) -> bool:
        return self.agent_class.is_softmax

    @property
    def policy_word(self) -> str:
        """The kind of policy that it learns."""
        return "softmax" if self.is_softmax else "greedy"

    @property
    def letter(self) -> str:
        return "V" if self.predicts else "Q"

    def shown(self) -> "Learner":
        """For a result, in which a table or a function is only said to be given."""
        plain = {
            k: v if isinstance(v, str | Real) else _name_of(k, v) for k, v in self.settings.items()
        }
        return self._replace(settings=plain, custom=None, features=None)

    def written(self, settings: Iterable[str]) -> str:
        """Some of the settings, as in "alpha 0.5, first visit"."""
        shown = self.shown().settings
        return ", ".join(_phrase(key.replace("_", " "), shown.get(key, False)) for key in settings)

    def name(self, settings: Iterable[str] | None = None) -> str:
        """The algorithm, and some of its settings or all of them."""
        written = self.written(self.settings if settings is None else settings)
        return f"{self.algorithm} ({written})" if written else self.algorithm


def _name_of(setting: str, value: object) -> str:
    """Functions that give features are told apart by their names."""
    name = getattr(value, "__name__", "") if setting == "features" else ""
    return name if name.isidentifier() else "given"


def _phrase(name: str, value: object) -> str:
    if isinstance(value, bool):
        return name if value else f"no {name}"
    return f"{name} {_written(value)}"


def _written(value: object) -> str:
    if isinstance(value, Fraction):
        return as_written(value) if len(as_written(value)) <= 10 else str(value)
    # The schedule 0.5..0 ends as a whole float does.
    return value if isinstance(value, str) else str(value).removesuffix(".0")


class Budget(NamedTuple):
    """A run lasts for `size` steps or episodes, and an episode for at most `max_steps` steps."""

    size: int
    in_steps: bool
    max_steps: int
    exploring_starts: bool

    @property
    def unit(self) -> str:
        return "step" if self.in_steps else "episode"


def chosen_learner(
    model: Model, algorithm: Algorithm, has_policy: bool, **arguments: Any
) -> Learner:
    """Refuse what the algorithm cannot do, and settings that it would ignore."""
    name, agent_class = find_algorithm(algorithm, has_policy)
    given = {key: value for key, value in arguments.items() if value is not None}
    accepted = accepted_settings(algorithm, has_policy, given)
    for key in given:
        if key not in accepted:
            how = _qualifier(accepted & given.keys(), has_policy)
            hint = f"its settings are {', '.join(sorted(accepted))}"
            raise MdpError(f"{name}{how} has no use for {key}", hint=hint)
    is_one_step = whole_number("n", given.get("n", 1), MAX_EPISODE_LENGTH) == 1
    if "lambda" in given and not is_one_step:
        raise MdpError("use either n-step returns or lambda, not both")
    if "epsilon" in given and "temperature" in given:
        raise MdpError("explore with either epsilon or a temperature, not both")
    agent_class = _variant(agent_class, given.keys() - ({"n"} if is_one_step else set()))
    learner = Learner(name, agent_class, given, algorithm if isinstance(algorithm, type) else None)
    _require_suited(model, learner)
    chosen = _defaults(model, agent_class)
    if "features" in given:
        learner = _with_features(model, learner)
        chosen |= _linear_defaults(learner)
    elif "alpha" not in given:
        # The default α starts at 1, where accumulating traces or ratios ρ make estimates diverge.
        learner = learner._replace(largest_step=1.0 if "behaviour" in given else inf)
        # Off policy, the SARSAs' replacing traces can come to rest at a wrong tie.
        if "traces" in chosen and not (agent_class.is_on_policy and "behaviour" in given):
            chosen["traces"] = "replacing"
    if given.keys() & {"epsilon", "temperature", "bonus", "behaviour"}:
        chosen |= EXPLORATION  # A way of exploring that is given replaces the whole default.
    chosen |= given
    chosen["exploring_starts"] = bool(chosen.get("exploring_starts")) or None
    settings = {key: chosen[key] for key in SETTINGS if chosen.get(key) is not None}
    return learner._replace(settings=settings)


def _qualifier(used: Collection[str], has_policy: bool) -> str:
    if "behaviour" in used:
        return " with a behaviour"
    if "features" in used:
        return " with features"
    return " with a policy" if has_policy else ""


def _require_suited(model: Model, learner: Learner) -> None:
    name, given = learner.algorithm, learner.settings
    if model.criterion.is_average:
        hint = f"load it with {Option.DISCOUNT}" + ("" if model.timing else f" or {Option.HORIZON}")
        if not learner.agent_class.can_average:
            hint = f"use q-learning, sarsa, expected-sarsa or td, or {hint}"
            raise model.error(f"{name} does not learn a long-run average", hint=hint)
        if model.is_terminal.any():
            message = "a long-run average is learned only in a task that never ends"
            raise model.error(message, hint=hint)
        if given.get("lambda") == 1:
            raise MdpError("under `average`, lambda must be below 1, or the traces never fade")
    elif "beta" in given and not learner.is_softmax:
        raise MdpError(f"{name} has a use for beta only under `average`, where it learns the gain")
    if model.constraints and not learner.predicts:
        hint = "remove it, or put its price into the reward"
        raise model.error(f"{name} cannot keep to a constraint", model.constraints[0].span, hint)


def _with_features(model: Model, learner: Learner) -> Learner:
    """The features of what is learned, with a row for each of the simulator's states or pairs."""
    features = features_of(model, learner.settings["features"])
    if learner.predicts:
        return learner._replace(features=Features(features.for_values()))
    of_states = features.of_states
    if learner.agent_class is Reinforce and not of_states:
        of_states = _constant_feature(model)
    actions = [] if features.of_choices else list(map(str, action_numbers(model)))
    return learner._replace(
        features=Features(of_states, features.for_actions(model)), actions=actions
    )


def _constant_feature(model: Model) -> FeatureMatrix:
    """1 in each state that goes on. It is the book's baseline, where states look alike."""
    is_live = [~step.is_terminal for step in model.steps()]
    ones = np.concatenate([*is_live, np.zeros(len(model.states) * model.criterion.has_horizon)])
    return FeatureMatrix.of(np.arange(len(ones)), np.zeros(len(ones), int), ones, len(ones), 1)


def _linear_defaults(learner: Learner) -> dict[str, Any]:
    """Steps that suit the size of the features, and an ε that counts no state's visits."""
    assert learner.features
    given, (of_states, of_pairs) = learner.settings, learner.features
    if given.get("traces") == "replacing":
        raise MdpError("replacing traces are for a table; with features, traces accumulate")
    if learner.is_softmax:
        is_used = given.get("baseline", True)
        return {"beta": falling_step(of_states, FIRST_STEP)} if of_states and is_used else {}
    if not (matrix := of_pairs or of_states) or learner.custom:
        return {}
    fading = max(1 - real_number("lambda", given.get("lambda", 0), least=0, most=1), 0.1)
    chosen = {"alpha": falling_step(matrix, FIRST_STEP * fading), "importance": None}
    return chosen | ({"epsilon": "0.5..0"} if learner.agent_class.is_on_policy else {})


def falling_step(features: FeatureMatrix, share: float) -> str:
    """At first, an update moves an estimate by at most this share of its error (section 9.6)."""
    row, _, values = features.entries()
    largest = np.bincount(row, values.astype(float) ** 2).max(initial=0)
    # More weights take more steps to learn, so α starts to fall later.
    return f"{100 * features.width**0.5:.0f}/n^0.5*({share / max(largest, share):.2g}..0)"


def accepted_settings(algorithm: object, has_policy: bool, given: Collection[str]) -> set[str]:
    """The settings that an algorithm has a use for, beside those that are given."""
    _, agent_class = find_algorithm(algorithm, has_policy)
    variant = _variant(agent_class, given)
    accepted = {*variant.options, *VARIANTS.get(agent_class, {}), "initial"}
    if "behaviour" in accepted and "behaviour" in given:
        # For the SARSAs, ε or a temperature still describes the policy that is learned.
        accepted -= {"bonus"} if variant.is_on_policy else {"epsilon", "temperature", "bonus"}
    if "features" in accepted and "features" in given and agent_class is not Adapter:
        accepted = accepted - {"bonus", "importance"} | {"alpha"}
    return accepted


def _variant(agent_class: type[BaseAgent], given: Collection[str]) -> type[BaseAgent]:
    variants = VARIANTS.get(agent_class, {})
    return next((variants[key] for key in reversed(variants) if key in given), agent_class)


def _is_continuing(model: Model) -> bool:
    return model.criterion.kind == "discounted" and not model.is_terminal.any()


def _defaults(model: Model, agent_class: type[BaseAgent]) -> dict[str, Any]:
    if not _is_continuing(model):
        return agent_class.options | ({"beta": GAIN_STEP} if model.criterion.is_average else {})
    defaults = agent_class.options | agent_class.continuing_options
    if defaults.get("alpha") == ALPHA:
        # Values are sums over 1/(1 − γ) steps, which small updates would take too long to build.
        defaults["alpha"] = f"{discounted_away(model).mean() ** -0.5:.3g}{ALPHA.removeprefix('1')}"
    return defaults


def find_algorithm(algorithm: object, has_policy: bool) -> tuple[str, type[BaseAgent]]:
    algorithm = algorithm or ("td" if has_policy else "q-learning")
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


def budget_of(
    model: Model, learner: Learner, runs: int, steps: Any, episodes: Any, max_steps: Any
) -> Budget:
    explores = "exploring_starts" in learner.settings
    if steps is not None and episodes is not None:
        raise MdpError("give a number of steps or of episodes, not both")
    if max_steps is None and explores and _is_continuing(model):
        max_steps = STEPS_BETWEEN_STARTS
    elif max_steps is None and episodes is None and _needs_long_run_shares(model, learner):
        max_steps = MAX_EPISODE_LENGTH
    elif max_steps is None:
        by_size = max(MIN_DEFAULT_LENGTH, STEPS_PER_STATE * len(model.states))
        max_steps = model.criterion.horizon or min(by_size, MAX_EPISODE_LENGTH)
    max_steps = whole_number("max_steps", max_steps, MAX_EPISODE_LENGTH)
    if not np.any(model.start[~model.is_terminal]):
        raise model.error("every episode starts in a terminal state, so there is nothing to learn")
    if episodes is not None:
        return Budget(whole_number("episodes", episodes, MAX_STEPS), False, max_steps, explores)
    if steps is None:
        # A step that takes longer, with planning, traces or plain Python, is given fewer times.
        is_slow = learner.settings.get("planning") or learner.settings.get("lambda")
        cost = 10 if is_slow else 100 if learner.custom else 1
        wanted = STEPS_PER_PAIR * len(model.action_of) * max(model.criterion.horizon, 1)
        steps = max(min(wanted + 1_000_000, MAX_DEFAULT_STEPS // runs) // cost, MIN_DEFAULT_STEPS)
    return Budget(whole_number("steps", steps, MAX_STEPS), True, max_steps, explores)


def _needs_long_run_shares(model: Model, learner: Learner) -> bool:
    """With features, where TD ends depends on how often states are met, so no episode is cut."""
    return learner.algorithm == "td" and bool(learner.features) and not model.criterion.horizon


def choice_named(model: Model, state: int, name: str) -> int:
    """`up` is enough for `go(up)`, where it fits no other action."""
    actions = [model.action(choice) for choice in model.choices(state)]
    label = name if name in actions else name.translate(MINUS)
    longer = [action for action in actions if action.endswith(f"({label})")]
    return model.choice(state, longer[0] if len(longer) == 1 and label not in actions else label)


def real_number(
    name: str, given: Any, least: float = -LARGEST_REWARD, most: float = LARGEST_REWARD
) -> float:
    if not (isinstance(given, Real) and least <= given <= most):  # type: ignore[operator]
        shown = f"{_written(given) if isinstance(given, Real) else repr(given):.60}"
        raise MdpError(f"{name} must be a number between {least:g} and {most:g}, not {shown}")
    return float(given)


def require_finite(learner: Learner, estimates: Doubles) -> None:
    """With features, divergence is a result."""
    if not learner.features and not (abs(estimates) < DIVERGED).all():
        hint = "use replacing traces, or a smaller alpha or lambda"
        if "importance" in learner.settings:
            hint = "use weighted importance sampling on shorter episodes, or a closer behaviour"
        raise MdpError(f"the estimates of {learner.name()} grew without bound", hint=hint)
