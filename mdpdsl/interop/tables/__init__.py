"""A table as the model: transitions, a log of steps, or a matrix."""

from collections.abc import Mapping
from typing import Any

from mdpdsl.data.reading import read_table
from mdpdsl.interop.tables.chains import from_matrix
from mdpdsl.interop.tables.columns import Columns, with_roles, without_ignored
from mdpdsl.interop.tables.listing import table_model
from mdpdsl.interop.tables.logs import from_log
from mdpdsl.interop.tables.transitions import from_transitions
from mdpdsl.model.model import Model
from mdpdsl.model.source import Settings
from mdpdsl.runtime.errors import MdpError
from mdpdsl.runtime.options import Option


def from_table(
    table: Any,
    discount: Any = None,
    *,
    horizon: int | None = None,
    average: bool = False,
    columns: Columns | None = None,
    log_ends: str | None = None,
    counts: bool = False,
    params: Mapping[str, Any] | None = None,
) -> Model:
    """Make a model from a table of transitions, a log of steps, or a transition matrix.

    The model's `notes` say what was counted, scaled or ignored, and which states are terminal.

    Parameters
    ----------
    table : str, path, DataFrame or list of rows
        A `.csv`, `.tsv` or `.xlsx` file, or its content. Transitions have columns for the state,
        the next state and the probability, and may have an action and a reward or a cost. A log
        has no probability, and is counted. A square of numbers is a Markov chain.
        A rate may stand in place of a probability, and a row without one may have a duration.
    discount : float, Fraction or str, optional
        The discount factor γ. A table with rewards needs this, `horizon` or `average`.
    horizon : int, optional
        The number of decisions.
    average : bool, default False
        Whether to optimise the long-run reward per step.
    columns : str, list of str or dict, optional
        What the columns are, where the header does not say. Give them all in order, with "-" for
        one to ignore, as "state,-,next,prob". Or give some by their headings, as
        "episode=machine,step=week,ignore=note" or as a dict.
    log_ends : {"terminal", "cut"}, optional
        For a log with no next states: whether nothing follows the last row of an episode, or the
        log is cut off there. It is needed where the table does not show which.
    counts : bool, default False
        Whether a matrix holds counts, and not probabilities.
    params : dict, optional
        As in `parse`. A table's only parameter is the discount, γ.

    Returns
    -------
    Model

    Examples
    --------
    Of the three steps from `a`, one stayed there and paid 3.

    >>> import mdpdsl
    >>> log = [("state", "reward", "next"), ("a", 3, "a"), ("a", 0, "b"), ("a", 0, "b")]
    >>> model = mdpdsl.from_table(log, discount=1)
    >>> mdpdsl.evaluate(model, exact=True).value("a")
    Fraction(3, 2)
    """
    if discount is not None and params:
        raise MdpError("a table has no parameter but the discount, and that is given already")
    if log_ends not in (None, "terminal", "cut"):
        raise MdpError(f"a log ends with terminal or cut, not {log_ends}")
    cells = read_table(table)
    headed = with_roles(cells, columns)
    if counts and headed is not None:
        hint = f"for a column of counts, give {Option.COLUMNS:count=NAME}"
        raise cells.error(f"{Option.COUNTS} goes only with a matrix", hint=hint)
    if log_ends and (headed is None or headed.has("next")):
        message = f"{Option.LOG_ENDS} goes only with a log that has no column of next states"
        raise cells.error(message)
    if headed is None:
        listing = from_matrix(without_ignored(cells, columns), counts)
    elif headed.has("prob", "rate"):
        listing = from_transitions(headed)
    else:
        listing = from_log(headed, log_ends)
    has_criterion = average or bool(params) or discount is not None or horizon is not None
    if listing.table.has("reward", "cost", "terminal_value", "final_value") and not has_criterion:
        others = f"{Option.HORIZON} or {Option.AVERAGE}"
        hint = f"give {Option.DISCOUNT} (1 for the plain total), {others}"
        raise cells.error("a table does not say how amounts add up over time", hint=hint)
    return table_model(listing).build(Settings(dict(params or {}), discount, horizon, average))
