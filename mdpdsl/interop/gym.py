"""Models from the tables of Gymnasium's toy-text environments, and environments from models."""

from collections.abc import Mapping
from fractions import Fraction
from math import isclose
from numbers import Integral, Real
from typing import Any

import numpy as np

from mdpdsl.interop.arrays import start_distribution
from mdpdsl.interop.distributions import checked_distributions
from mdpdsl.interop.table import ArrayModel, check_rewards, criterion_from
from mdpdsl.model.arithmetic import Array, Doubles, Number, objects
from mdpdsl.model.model import Model
from mdpdsl.model.source import Settings
from mdpdsl.model.states import States
from mdpdsl.model.transitions import Rows, offsets, owners
from mdpdsl.runtime.errors import MdpError
from mdpdsl.runtime.extras import require

END = "end"
SIMPLE_DENOMINATOR = 1000
MAX_SIMPLE_NUMBERS = 1000
HARMLESS_WRAPPERS = {"TimeLimit", "Autoreset", "OrderEnforcing", "PassiveEnvChecker"}
HARMLESS_WRAPPERS |= {"RecordEpisodeStatistics", "RecordVideo", "RenderCollection"}
HARMLESS_WRAPPERS |= {"HumanRendering", "FlattenObservation"}


def to_gymnasium(model: Model, render_mode: str | None = None) -> Any:
    """Make a Gymnasium environment from a model. Costs become negative rewards.

    ``info["action_mask"]`` marks the actions that the state has. Any other is replaced by the
    state's first action, and ``info["replaced"]`` is then true.

    Parameters
    ----------
    model : Model
        It may have no constraints, no hidden values, and no state without a feasible action.
    render_mode : {"ansi"}, optional
        With "ansi", ``render()`` gives the name of the state.

    Returns
    -------
    gymnasium.Env
        Its observations and actions are indices into ``model.states`` and ``model.actions``.
        Where the model reads `time`, ``env.actions`` adds the actions that only later steps have.

    Examples
    --------
    >>> import mdpdsl
    >>> env = mdpdsl.to_gymnasium(mdpdsl.parse("discount 0.9\\nstart a\\na --> a reward 2"))
    >>> observation, info = env.reset(seed=1)
    >>> env.step(0)[:3]
    (0, 2.0, False)
    """
    require("gymnasium", "gym")
    from mdpdsl.interop.environment import ModelEnv

    return ModelEnv(model, render_mode)


def from_gymnasium(
    env: Any, discount: Any = None, *, horizon: int | None = None, average: bool = False
) -> Model:
    """Make a model from the table ``P`` of a toy-text environment.

    States and actions keep their numbers. A transition marked ``terminated`` earns its reward and
    nothing after it: unless it reaches an absorbing state, it goes to a further state, ``end``.

    Parameters
    ----------
    env : gymnasium.Env, str, or dict
        The environment, its id, or the table itself. A wrapper is refused unless it is known to
        leave the transitions and rewards alone.
    discount : float, Fraction or str, optional
        The discount factor γ. Give this, `horizon` or `average`.
    horizon : int, optional
        The number of decisions. A time limit is not in the table, so give it here if it is meant.
    average : bool, default False
        Whether to optimise the long-run reward per step.

    Returns
    -------
    Model

    Examples
    --------
    >>> import mdpdsl
    >>> lake = mdpdsl.from_gymnasium("FrozenLake-v1", discount=1)
    >>> mdpdsl.solve(lake, exact=True).start_value
    Fraction(14, 17)
    """
    criterion = criterion_from(discount, horizon, average)
    core = _unwrapped(env)
    table = _table_in(core)
    count = len(table)
    is_absorbing = [_is_absorbing(state, row) for state, row in enumerate(table)]
    table = [{} if is_absorbing[state] else row for state, row in enumerate(table)]
    choices = [(s, a, branches) for s, row in enumerate(table) for a, branches in row.items()]
    if not choices:
        raise MdpError("every state is terminal, so the model has no transitions")
    start = offsets(np.array([len(branches) for _, _, branches in choices]))
    flat = np.array([b for _, _, branches in choices for b in branches], float).reshape(-1, 4)
    probability, target, reward, terminated = flat.T

    def pair(choice: int) -> str:
        return f"state {choices[choice][0]}, action {choices[choice][1]}"

    for b in np.flatnonzero((target < 0) | (target >= count))[:1]:
        raise MdpError(f"{pair(owners(start)[b])} leads to {target[b]:.0f}, which is not a state")
    target = target.astype(np.int32)
    target[(terminated != 0) & ~np.array(is_absorbing)[target]] = count
    names = list(map(str, range(count)))
    if (target == count).any():
        names.append(END)
        table.append({})
    states = States((), names)
    rows = checked_distributions(Rows(start, target, _simplified(probability)), pair, states)
    check_rewards(reward, lambda b: f"a reward of {pair(owners(start)[b])}")
    actions, action_of = np.unique([action for _, action, _ in choices], return_inverse=True)
    initial = getattr(core, "initial_state_distrib", getattr(core, "isd", None))
    if initial is not None:
        initial = np.append(initial, np.zeros(len(states) - count))
    return ArrayModel(
        states,
        list(map(str, actions.tolist())),
        offsets(np.array(list(map(len, table)))),
        action_of.astype(np.int32),
        np.arange(len(choices), dtype=np.int32),
        rows,
        branch_reward=reward.copy(),
        start=None if initial is None else start_distribution(_simplified(initial), states),
        criterion=criterion,
        repeats_targets=True,
    ).build(Settings())


def _unwrapped(env: Any) -> Any:
    """The environment under its wrappers, if its table still says what it does."""
    if isinstance(env, str):
        gymnasium = require("gymnasium", "gym")
        try:
            env = gymnasium.make(env)
        except (gymnasium.error.Error, ImportError, ValueError) as error:
            raise MdpError(f"Gymnasium cannot make {env}: {error}") from None
    core = getattr(env, "unwrapped", env)
    while env is not core:
        # A subclass may do anything, so only the library's own classes count.
        package, name = type(env).__module__.partition(".")[0], type(env).__name__
        if package not in ("gymnasium", "gym") or name not in HARMLESS_WRAPPERS:
            message = f"the wrapper {name} may change what the table says"
            raise MdpError(message, hint="for the model without it, give env.unwrapped")
        env = env.env
    bases: list[Any] = [kind for kind in type(core).__mro__ if ".toy_text." in kind.__module__]
    for base in bases[:1]:
        if (core.step, core.reset) != (base.step.__get__(core), base.reset.__get__(core)):
            message = f"this {base.__name__} has its own step or reset, which its table leaves out"
            raise MdpError(message, hint="for the table alone, give env.unwrapped.P")
    if getattr(core, "fickle_passenger", False):
        raise MdpError("Taxi's table leaves out the fickle passenger, who depends on the past")
    return core


def _numbered(items: Any, what: str) -> list[tuple[int, Any]]:
    if isinstance(items, list | tuple):
        return list(enumerate(items))
    if not isinstance(items, Mapping) or not all(isinstance(key, Integral) for key in items):
        raise MdpError(f"{what} must be a list, or a dict whose keys are whole numbers")
    return [(int(key), items[key]) for key in sorted(items)]


def _table_in(core: Any) -> list[dict[int, list[Any]]]:
    """For each state and action, the branches that can happen."""
    table = core if isinstance(core, Mapping | list) else getattr(core, "P", None)
    if table is None:
        hint = "FrozenLake, CliffWalking and Taxi have one"
        raise MdpError(f"{type(core).__name__} has no table P of its transitions", hint=hint)
    rows = _numbered(table, "the table P")
    if [state for state, _ in rows] != list(range(len(rows))):
        raise MdpError("the states of the table P must be numbered from 0, without gaps")
    return [_read_state(state, row) for state, row in rows]


def _read_state(state: int, row: Any) -> dict[int, list[Any]]:
    actions = _numbered(row, f"P[{state}]")
    if not actions:
        raise MdpError(f"state {state} has no action")
    for action, branches in actions:
        if not (isinstance(branches, list | tuple) and all(map(_is_branch, branches))):
            parts = "(probability, next state, reward, terminated)"
            raise MdpError(f"P[{state}][{action}] must list {parts}")
    return {action: [b for b in branches if b[0] != 0] for action, branches in actions}


def _is_branch(branch: Any) -> bool:
    number, whole = (float, int, Real), (int, Integral)
    return (
        isinstance(branch, list | tuple)
        and len(branch) == 4
        and all(map(isinstance, branch, (number, whole, number, (*whole, np.bool_))))
    )


def _is_absorbing(state: int, row: Mapping[int, list[Any]]) -> bool:
    """Whether this is a state such as a hole in the ice, where every action ends for nothing."""
    return all([tuple(b) for b in branches] == [(1, state, 0, True)] for branches in row.values())


def _simplified(probabilities: Doubles) -> Array:
    """Environments work out 1/3 in doubles, in more ways than one. Exact answers need 1/3."""
    distinct, which = np.unique(probabilities, return_inverse=True)
    if len(distinct) > MAX_SIMPLE_NUMBERS or not (abs(distinct) <= 1).all():
        return probabilities.copy()
    return objects(map(_simple, distinct.tolist()))[which]


def _simple(probability: float) -> Number:
    fraction = Fraction(probability).limit_denominator(SIMPLE_DENOMINATOR)
    return fraction if isclose(fraction, probability, rel_tol=1e-15) else probability
