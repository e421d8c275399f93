"""A table as the model: transitions, a log of steps, or a matrix."""

from collections.abc import Mapping, Sequence
from typing import Any

from mdpdsl.data.reading import read_table
from mdpdsl.interop.tables.chains import from_matrix
from mdpdsl.interop.tables.columns import with_roles
from mdpdsl.interop.tables.listing import table_model
from mdpdsl.interop.tables.logs import from_log
from mdpdsl.interop.tables.transitions import from_transitions
from mdpdsl.model.model import Model, Settings
from mdpdsl.runtime.errors import MdpError


def from_table(
    table: Any,
    discount: Any = None,
    *,
    horizon: int | None = None,
    average: bool = False,
    columns: str | Sequence[str] | None = None,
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
    discount : float, Fraction or str, optional
        The discount factor γ. A table with rewards needs this, `horizon` or `average`.
    horizon : int, optional
        The number of decisions.
    average : bool, default False
        Whether to optimise the long-run reward per step.
    columns : str or list of str, optional
        What each column is, in order, where the header is absent or unknown:
        "state,action,next,prob,reward". A column called "-" is ignored.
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
    cells = read_table(table)
    if found := with_roles(cells, columns):
        listing = from_transitions(*found) if "prob" in found[1] else from_log(*found)
    else:
        listing = from_matrix(cells)
    settings = Settings(dict(params or {}), discount, horizon, average)
    has_criterion = average or bool(params) or discount is not None or horizon is not None
    if listing.pays and not has_criterion:
        raise cells.error(
            "a table does not say how amounts add up over time",
            hint="give --discount (1 for the plain total), --horizon or --average",
        )
    return table_model(listing).build(settings)
