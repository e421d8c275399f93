"""Turn a learner's settings into the numbers and tables that an agent is made from."""

import re
from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Any

import numpy as np

from mdpdsl.learning.agents.base import ALPHA
from mdpdsl.learning.agents.data import Hyperparameters, Setup
from mdpdsl.learning.agents.linear import Linear, Table
from mdpdsl.learning.batches import whole_number
from mdpdsl.learning.exact import reachable
from mdpdsl.learning.schedules import DECIMAL, read_schedule
from mdpdsl.learning.settings import FIRST_STEP, Learner, choice_named, falling_step, real_number
from mdpdsl.learning.simulator import models_of, policy_distribution
from mdpdsl.model.arithmetic import Array, Indices, rational
from mdpdsl.model.features import FeatureMatrix
from mdpdsl.model.model import Model
from mdpdsl.model.policy import Policy
from mdpdsl.runtime.errors import MdpError
from mdpdsl.runtime.options import Option
from mdpdsl.solvers.api import resolve_policy
from mdpdsl.solvers.checks import steps_of

MAX_PLANNING = 100_000
NEGLIGIBLE_TRACE = 1e-12
"""A smaller trace is dropped, so that a step's work does not grow with the episode."""
Convert = Callable[[Any], Any]
"""To a double, or in an exact replay to a fraction."""


def setup_of(
    model: Model, learner: Learner, first: Indices, max_steps: int, target: Policy | None = None
) -> Setup:
    """`target` is the policy whose values are predicted. An exact model gives fractions."""
    number: Convert = rational if model.is_exact else float
    settings = _hyperparameters(model, learner, max_steps, number)

    def amount(given: Any) -> Any:
        """A cost is negated, but not a preference."""
        real_number("initial", given)
        return number(given) * (1 if learner.is_softmax and learner.features else model.sign)

    initial = learner.settings.get("initial", 0)
    Q, V = _initial_estimates(model, learner, first, 0 if learner.features else initial, amount)
    of_states, of_pairs = learner.features or (None, None)
    by_state = _estimates(V, of_states, initial if learner.predicts else 0, amount)
    by_pair = _estimates(Q, of_pairs, initial, amount)
    acting, ratios = target, None
    if "behaviour" in learner.settings:
        acting = resolve_policy(model, learner.settings["behaviour"])
        ratios = _ratios(acting, target)
    distribution = None if acting is None else policy_distribution(acting)
    gamma = number(model.criterion.discount)
    return Setup(first, gamma, settings, by_pair, by_state, distribution, ratios)


def _hyperparameters(
    model: Model, learner: Learner, max_steps: int, number: Convert
) -> Hyperparameters:
    given, (of_states, of_pairs) = learner.settings, learner.features or (None, None)
    beta = falling_step(of_states, FIRST_STEP) if of_states and learner.is_softmax else ALPHA
    unit = falling_step(of_pairs, 1) if of_pairs else 1
    alpha = read_schedule("alpha", given.get("alpha", unit), number)
    if not isinstance(given.get("baseline", True), bool | int):
        raise MdpError(f"baseline must be true or false, not {given['baseline']!r:.60}")
    if alpha.first == alpha.last == 0:
        raise MdpError("with an alpha of 0 nothing is learned")
    temperature = real_number("temperature", given.get("temperature", 0), least=0)
    if temperature == 0 and "temperature" in given:
        raise MdpError("temperature must be above 0", hint="an epsilon of 0 acts greedily")
    # A bonus is in the unit of reward, or as in "10sd" in standard deviations.
    bonus = given.get("bonus", 0)
    match = re.fullmatch(rf"({DECIMAL}) ?(sd)?", bonus) if isinstance(bonus, str) else None
    real_number("lambda", given.get("lambda", 0), least=0, most=1)
    n = int(given.get("n", 1))
    return Hyperparameters(
        alpha=alpha,
        is_alpha_given="alpha" in given,
        largest_step=learner.largest_step,
        beta=read_schedule("beta", given.get("beta", beta), number),
        epsilon=read_schedule("epsilon", given.get("epsilon", 0), number),
        temperature=temperature,
        bonus=real_number("bonus", float(match[1]) if match else bonus, least=0),
        is_bonus_in_deviations=bool(match and match[2]),
        n=max_steps if learner.agent_class.keeps_the_episode else min(n, max_steps),
        planning=whole_number("planning", given.get("planning", 0), MAX_PLANNING, least=0),
        first_visit=bool(given.get("first_visit")),
        lambda_=number(given.get("lambda", 0)),
        traces_replace=_is_second(given, "traces", "accumulating", "replacing"),
        negligible_trace=NEGLIGIBLE_TRACE if number is float else Fraction(0),  # type: ignore[arg-type]
        is_weighted=bool(learner.features)
        or _is_second(given, "importance", "ordinary", "weighted"),
        has_baseline=bool(given.get("baseline", True)),
        has_features=bool(learner.features),
        is_average=model.criterion.is_average,
    )


def _is_second(given: Mapping[str, Any], name: str, first: str, second: str) -> bool:
    if given.get(name, first) not in (first, second):
        raise MdpError(f"{name} must be {first} or {second}, not {given[name]!r:.60}")
    return given.get(name) == second


def _initial_estimates(
    model: Model, learner: Learner, first: Indices, given: Any, amount: Convert
) -> tuple[Array, Array]:
    """`given` is a number, or a dict from state to a number or to a dict by action."""
    if isinstance(given, list | tuple | np.ndarray):
        raise MdpError(f"a list of initial numbers is for weights, so it needs {Option.FEATURES}")
    counts = np.diff(first)
    by_state = given if isinstance(given, Mapping) else {}
    V = np.full(len(counts), amount(0 if given is by_state else given))
    V[counts == 0] = amount(0) + 0
    Q = V.repeat(counts)
    for label, own in by_state.items():
        state = model.states.index(label)
        if model.is_terminal[state]:
            raise MdpError(f"{label} is terminal, so it has no estimate to start from")
        if isinstance(own, Mapping) and learner.predicts:
            raise MdpError(f"{learner.algorithm} learns V, so {label} takes one initial value")
        for time, then in enumerate(models_of(model)):
            timed = time * len(model.states) + state
            if isinstance(own, Mapping):
                for action, value in own.items():
                    place = choice_named(then, state, str(action)) - then.first_choice[state]
                    Q[first[timed] + place] = amount(value)
            elif counts[timed]:
                V[timed] = Q[first[timed] : first[timed + 1]] = amount(own)
    return Q, V


def _estimates(
    values: Array, features: FeatureMatrix | None, initial: Any, amount: Convert
) -> Table | Linear:
    """With features, `initial` is one number for every weight, or a list of them."""
    if features is None:
        return Table(values)
    if isinstance(initial, Mapping):
        hint = "give one number, or one for each weight, as in 1,0,2"
        raise MdpError("with features, initial sets the weights and not the states", hint=hint)
    given = list(initial) if np.ndim(initial) else [initial] * features.width
    if len(given) != features.width:
        raise MdpError(f"there are {features.width:,} weights, but initial gives {len(given):,}")
    rows, w = features.rows, np.array(list(map(amount, given)))
    x = np.require(rows.probability, requirements=["C", "W"])
    return Linear(values, rows.indptr.astype(np.int64), rows.indices.astype(np.uint32), x, w)


def _ratios(behaviour: Policy, target: Policy | None) -> Array:
    """The behaviour must cover the target policy, or in control every action."""
    model, steps = behaviour.model, steps_of(behaviour)
    b = np.concatenate([then.weights for then in steps])
    pi = 0 * b + 1 if target is None else np.concatenate([p.weights for p in steps_of(target)])
    counts = np.concatenate([np.diff(then.model.first_choice) for then in steps])
    is_missed = (b == 0) & (pi != 0) & reachable(model, target).repeat(counts)
    if is_missed.any():
        pairs = ((then.model, c) for then in steps for c in range(len(then.model.action_of)))
        then, choice = next(pair for pair, missed in zip(pairs, is_missed, strict=True) if missed)
        where = f"{then.action(choice)} in {model.states[int(then.state_of[choice])]}"
        raise MdpError(
            f"the behaviour never takes {where}, so what follows that cannot be learned",
            hint="give it some probability; the behaviour uniform takes every action",
        )
    return np.asarray(np.where(b != 0, pi / np.where(b != 0, b, 1), 0 * b))
