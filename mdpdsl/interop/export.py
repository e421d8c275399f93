"""Models as arrays, and what any form that holds only numbers asks of a model."""

from typing import Any

import numpy as np

from mdpdsl.model.arithmetic import Symbolic
from mdpdsl.model.model import Model
from mdpdsl.model.transitions import Rows
from mdpdsl.model.unrolled import unrolled
from mdpdsl.model.untimed import untimed
from mdpdsl.runtime.errors import MdpError

MAX_CELLS = 50_000_000
"""The most states times actions in the layout by action, where every pair has a row."""


def to_arrays(model: Model, layout: str = "pairs") -> dict[str, Any]:
    """Give a model as arrays, with mean rewards, for QuantEcon, pymdptoolbox or your own code.

    Those libraries know no terminal states, so each gets a row that stays put and keeps its value.
    A model that reads `time` is unrolled: its states are copied for each time, and it needs
    no horizon. One with rates or durations is reduced to steps that count alike, with the same
    values.

    Parameters
    ----------
    model : Model
        It may have no constraints and no hidden values.
    layout : {"pairs", "actions"}, default "pairs"
        "pairs" is QuantEcon's: a sparse ``P`` with a row for each state-action pair. "actions" is
        pymdptoolbox's: a sparse ``P[a]`` for each action, and ``R[s, a]``.

    Returns
    -------
    dict
        The arguments with which `from_arrays` makes this model again.

    Examples
    --------
    >>> import mdpdsl
    >>> arrays = mdpdsl.to_arrays(mdpdsl.parse("discount 0.9\\na --> b reward 2\\nb --> a"))
    >>> arrays["P"].toarray().tolist(), arrays["R"].tolist(), arrays["discount"]
    ([[0.0, 1.0], [1.0, 0.0]], [2.0, 0.0], 0.9)
    """
    from scipy.sparse import csr_matrix  # pymdptoolbox is older than SciPy's sparse arrays.

    if layout not in ("pairs", "actions"):
        raise MdpError(f"there is no layout {layout}", hint="the layouts are pairs and actions")
    model = in_doubles(model, "arrays")
    model = unrolled(model) if model.depends_on_time else untimed(model)
    kind, discount, horizon, _ = model.criterion
    ends, values = np.flatnonzero(model.is_terminal), model.terminal_values
    count = len(model.states)
    rows = Rows.stack([model.transitions.listed, Rows.certain(np.arange(count))])
    loop_of = len(model.transitions) + np.arange(count, dtype=np.int32)
    state = np.append(model.state_of, ends)
    action = np.append(model.action_of, np.zeros_like(ends))
    row = np.append(model.row_of, loop_of[ends])
    # A state of infinite value is written as it was given: its action is infeasible.
    is_end = model.is_terminal & np.isfinite(values)
    reward = np.append(model.reward.mean, (np.where(is_end, float(1 - discount), 1) * values)[ends])
    if layout == "pairs":
        order = np.lexsort((action, state))
        arrays = {"P": rows.take(row[order]).matrix(count), "R": reward[order]}
        arrays |= {"state_of_row": state[order], "action_of_row": action[order]}
    elif count * len(model.actions) > MAX_CELLS:
        sizes = f"{count:,} states and {len(model.actions):,} actions"
        hint = 'the layout "pairs" has rows only for the actions that a state has'
        raise MdpError(f"{sizes} make over {MAX_CELLS:,} rows", hint=hint)
    else:
        row_by_action = np.tile(loop_of, (len(model.actions), 1))
        R = np.full((count, len(model.actions)), -model.sign * np.inf)
        row_by_action[action, state], R[state, action] = row, reward
        R[ends] = R[ends, :1]
        arrays = {"P": [csr_matrix(rows.take(r).matrix(count)) for r in row_by_action], "R": R}
    return arrays | {
        "discount": None if kind == "average" else float(discount),
        "horizon": horizon or None,
        "average": kind == "average",
        "minimise": model.minimise,
        "start": model.start.copy() if model.start_is_given else None,
        "terminal": {end: values.item(end) for end in np.flatnonzero(is_end).tolist()},
        "final_values": np.where(is_end, values, model.final_values) if horizon else None,
        "states": model.states,
        "actions": list(model.actions),
    }


def in_doubles(model: Model, target: str) -> Model:
    """The model, if a target that knows only numbers and one objective can hold it."""
    require_numbers(model, target)
    model.require_no_hidden_values()
    require_unconstrained(model, target, "without it the optimum would differ; dumps keeps it")
    return model.in_doubles()


def require_unconstrained(model: Model, target: str, hint: str) -> None:
    for each in model.constraints:
        raise model.error(f"{target} cannot hold the constraint {each}", each.span, hint)


def require_numbers(model: Model, target: str) -> None:
    if not isinstance(model, Model):
        raise MdpError(f"a model is needed here, not a {type(model).__name__}")
    if any(isinstance(value, Symbolic) for value in model.parameters.values()):
        raise model.error(f"{target} cannot hold symbols", hint="give each parameter a value")
