"""Models from the tables of Gymnasium's toy-text environments, and environments from models."""

from collections.abc import Iterator, Mapping
from fractions import Fraction
from math import isclose
from numbers import Integral, Real
from typing import Any

import numpy as np

from mdpdsl.arithmetic import Array, Number, objects
from mdpdsl.errors import MdpError
from mdpdsl.extras import require
from mdpdsl.interop.arrays import in_doubles, start_chances
from mdpdsl.interop.matrices import Copy
from mdpdsl.interop.table import Table, check_amounts, checked_chances, criterion_from
from mdpdsl.model import Model, Settings
from mdpdsl.rows import Rows, offsets, owners
from mdpdsl.states import States

END = "end"
SIMPLE_DENOMINATOR = 1000
MOST_SIMPLE_NUMBERS = 1000

Branch = tuple[float, int, float, bool]
"""A probability, the next state, the reward, and whether the episode has terminated."""


def to_gymnasium(model: Model, render_mode: str | None = None) -> Any:
    """A `gymnasium.Env` whose observations and actions are indices into the model's names.

    `info["action_mask"]` marks the actions that the state has. Any other is replaced by the
    state's first action, and `info["replaced"]` is then true. Costs become negative rewards.
    """
    require("gymnasium", "gym")
    from mdpdsl.interop.environment import ModelEnv

    return ModelEnv(in_doubles(model, "a Gymnasium environment"), render_mode)


def from_gymnasium(
    env: Any, discount: Any = None, *, horizon: int | None = None, average: bool = False
) -> Model:
    """The model in a toy-text environment's table `P`. `env` may also be an id, or the table.

    States and actions keep their numbers. A transition marked `terminated` earns its reward and
    nothing after it: unless it reaches a state where nothing more happens, it goes to a further
    state, `end`. A time limit is not part of the table; give it as `horizon` if it is meant.
    """
    criterion = criterion_from(discount, horizon, average)
    core = _unwrapped(env)
    table = [dict(_read_state(state, row)) for state, row in _states_in(core)]
    count = len(table)
    is_over = [_is_over(state, row) for state, row in enumerate(table)]
    table = [{} if over else row for row, over in zip(table, is_over, strict=True)]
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
    target[(terminated != 0) & ~np.array(is_over)[target]] = count
    has_end = bool((target == count).any())
    states = States((), [*map(str, range(count)), *[END] * has_end])
    chances = checked_chances(Copy(Rows(start, target, _simplified(probability))), pair, states)
    check_amounts(reward, lambda b: f"a reward of {pair(owners(start)[b])}")
    actions, action_of = np.unique([action for _, action, _ in choices], return_inverse=True)
    initial = getattr(core, "initial_state_distrib", getattr(core, "isd", None))
    if initial is not None:
        initial = start_chances(_simplified(np.append(initial, [0.0] * has_end)), states)
    return Table(
        states,
        list(map(str, actions.tolist())),
        offsets(np.array([*map(len, table), *[0] * has_end])),
        action_of.astype(np.int32),
        chances,
        None,
        reward.copy(),
        np.zeros(len(states)),
        np.zeros(len(states)),
        initial,
        criterion,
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
    while env is not core and hasattr(env, "env"):
        kinds = {kind.__name__ for kind in type(env).__mro__}
        if kinds & {"RewardWrapper", "ActionWrapper", "NormalizeReward"}:
            message = f"the wrapper {type(env).__name__} changes what the table says"
            raise MdpError(message, hint="for the model without it, give env.unwrapped")
        env = env.env
    if getattr(core, "fickle_passenger", False):
        raise MdpError("Taxi's table leaves out the fickle passenger, who depends on the past")
    return core


def _numbered(items: Any, what: str) -> list[tuple[int, Any]]:
    if isinstance(items, list | tuple):
        return list(enumerate(items))
    if not isinstance(items, Mapping) or not all(isinstance(key, Integral) for key in items):
        raise MdpError(f"{what} must be a list, or a dict whose keys are whole numbers")
    return [(int(key), items[key]) for key in sorted(items)]


def _states_in(core: Any) -> list[tuple[int, Any]]:
    table = core if isinstance(core, Mapping | list) else getattr(core, "P", None)
    if table is None:
        hint = "FrozenLake, CliffWalking and Taxi have one"
        raise MdpError(f"{type(core).__name__} has no table P of its transitions", hint=hint)
    rows = _numbered(table, "the table P")
    if [state for state, _ in rows] != list(range(len(rows))):
        raise MdpError("the states of the table P must be numbered from 0, without gaps")
    return rows


def _read_state(state: int, row: Any) -> Iterator[tuple[int, list[Branch]]]:
    actions = _numbered(row, f"P[{state}]")
    if not actions:
        raise MdpError(f"state {state} has no action")
    for action, branches in actions:
        if not (isinstance(branches, list | tuple) and all(map(_is_branch, branches))):
            message = (
                f"P[{state}][{action}] must list (probability, next state, reward, terminated)"
            )
            raise MdpError(message)
        yield action, [branch for branch in branches if branch[0] != 0]


def _is_branch(branch: Any) -> bool:
    number, whole = (float, int, Real), (int, Integral)
    return (
        isinstance(branch, list | tuple)
        and len(branch) == 4
        and all(map(isinstance, branch, (number, whole, number, (*whole, np.bool_))))
    )


def _is_over(state: int, row: Mapping[int, list[Branch]]) -> bool:
    """Whether this is a state such as a hole in the ice, where every action ends for nothing."""
    return all([tuple(b) for b in branches] == [(1, state, 0, True)] for branches in row.values())


def _simplified(shares: Array) -> Array:
    """Environments work out 1/3 in doubles, in more ways than one. Exact answers need 1/3."""
    distinct, which = np.unique(shares, return_inverse=True)
    if len(distinct) > MOST_SIMPLE_NUMBERS or not (abs(distinct) <= 1).all():
        return shares.copy()
    return objects(map(_simple, distinct.tolist()))[which]


def _simple(share: float) -> Number:
    fraction = Fraction(share).limit_denominator(SIMPLE_DENOMINATOR)
    return fraction if isclose(fraction, share, rel_tol=1e-15) else share
