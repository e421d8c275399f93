"""A transition matrix, as a Markov chain."""

import numpy as np

from mdpdsl.data.matrices import BLANKS, matrix_in
from mdpdsl.data.numerals import is_number
from mdpdsl.data.table import Table
from mdpdsl.interop.tables import cells
from mdpdsl.interop.tables.columns import NAME_THEM
from mdpdsl.interop.tables.listing import ONLY_ACTION, Listing
from mdpdsl.interop.tables.rounding import LARGEST_GAP, checked_sums, whole_of
from mdpdsl.model.arithmetic import Array
from mdpdsl.runtime.errors import MdpError, listing


def from_matrix(table: Table) -> Listing:
    no_shape = table.error(
        "this table has no header that names its columns, and is no square of numbers",
        hint=NAME_THEM,
    )
    sample = [cell for row in range(len(table))[:200] for cell in table.row(row)[1:] if cell]
    if len(table) > 2 * table.width + 200 or 5 * sum(map(is_number, sample)) < len(sample):
        raise no_shape
    try:
        table, columns, sources, targets = matrix_in(table)
    except MdpError:
        if len({*table.column(0)}) < len(table) - 1 or len(table) > table.width + 5:
            raise no_shape from None
        raise
    if sources is None or targets is None:
        if len(table) != len(columns):
            no_shape.context = f"it has {len(table):,} rows and {len(columns):,} columns"
            raise no_shape
        sources = targets = sources or targets or list(map(str, range(len(table))))
    # A column with no row, such as that of withdrawn ratings, is a state that is never left.
    place = {name.casefold(): k for k, name in enumerate(targets)}
    place |= {name: k for k, name in enumerate(targets)}
    state = np.array([place.get(name, place.get(name.casefold(), -1)) for name in sources])
    if (state < 0).all():
        raise no_shape
    for row in np.flatnonzero(state < 0)[:1].tolist():
        hint = f"the columns are {listing(targets)}"
        raise table.error(f"the row {sources[row]} has no column of that name", row, hint=hint)
    spelt = dict(zip(state.tolist(), sources, strict=True))
    targets = [spelt.get(k, name) for k, name in enumerate(targets)]
    P = cells.amounts(table, columns, BLANKS)
    across, down = P.astype(float).sum(axis=1), P.astype(float).sum(axis=0)
    if _sum_to_one(down) and not _sum_to_one(across):
        hint = "transpose it, so that each row is the state that is left"
        raise table.error("the columns of this matrix sum to 1, and not its rows", hint=hint)
    is_counts = not (P % 1).any() and whole_of(across) == 1 and across.max() > 1
    hint = f"if this is no matrix of probabilities, {NAME_THEM} (or count)" * bool(is_counts)
    group = np.unique(state, return_inverse=True)[1]
    names = [targets[k] for k in np.unique(state).tolist()]
    notes = checked_sums(table, columns, BLANKS, P, group, lambda k: f"state {names[k]}", hint)
    row, target = np.nonzero(P)
    entries = state[row], np.zeros_like(row), target.astype(np.int32), P[row, target]
    return Listing(table, targets, [ONLY_ACTION], *entries, notes=notes)


def _sum_to_one(totals: Array) -> bool:
    return bool(abs(totals / whole_of(totals) - 1).max() <= LARGEST_GAP)
