"""A model as a table of transitions, which `from_table` reads back."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mdpdsl.data.numerals import MISSING
from mdpdsl.data.reading import is_plain_name
from mdpdsl.interop.export import require_numbers, require_unconstrained
from mdpdsl.interop.tables.cells import as_read
from mdpdsl.interop.tables.listing import merged
from mdpdsl.interop.tables.transitions import NO_NAMES, spelling_keys
from mdpdsl.model.arithmetic import TINY, TINY_ERROR, Array, Indices, Mask, as_written, zeros
from mdpdsl.model.model import Model
from mdpdsl.model.transitions import Rows, owners, runs
from mdpdsl.model.unrolled import unrolled
from mdpdsl.runtime import limits
from mdpdsl.runtime.errors import listing

MAX_ROWS = limits.TABLE_CELLS // 8
EXTRA_ROWS = 200_000
"""Each reward gets its own row if the table is then at most twice as long, and this much."""


class Names(NamedTuple):
    """Row i holds `names[codes[i]]`, or nothing where the code is -1."""

    names: tuple[str, ...]
    codes: Indices


def need_quotes(names: Sequence[str]) -> bool:
    """Without them, one could be read as a comment, a missing value or a slip."""
    is_odd = any(name.startswith("#") or name in MISSING for name in names)
    return is_odd or len({*spelling_keys(names)}) < len(names)


def transition_columns(model: Model) -> tuple[dict[str, Array | Names], list[str]]:
    """The columns, with None or NaN in an empty cell, and notes on what they leave out."""
    require_numbers(model, "a table")
    left_out, has_features = [*model.measures, *model.policies], bool(model.source.features)
    is_unrolled = model.depends_on_time or model.steps_known is not None
    model = unrolled(model) if is_unrolled else model
    _require_holdable(model)
    size = model.transitions.entries(model.row_of)
    if size > MAX_ROWS:
        message = f"the table would have {size:,} rows, and the limit is {MAX_ROWS:,}"
        raise model.error(message, hint="to_arrays takes larger models")
    model = model.exact_if_small()
    notes = [f"a table holds no criterion, so give it again when you read it: {model.criterion}"]
    if model.criterion.rate is not None:
        notes[0] += f", which is a discount of exp(-{as_written(model.criterion.rate)})"
    if is_unrolled:
        notes.append("the time is part of each state, so the table needs no horizon")
    if has_features:
        notes.append("the features are left out")
    if left_out:
        notes.append(f"the measures and policies are left out: {listing(left_out)}")
    if not model.is_exact and model.transitions.least_probability < TINY_ERROR:
        notes.append(f"probabilities below {TINY:g} are raised to that, so that none becomes 0")
    timing = model.timing
    varies = model.outcomes.reward.any() or bool(timing and timing.law)
    law = _law(model, MAX_ROWS if timing else 2 * size + EXTRA_ROWS) if varies else None
    if timing and varies and law is None:
        raise model.error(f"with a row for each duration, the table would have over {MAX_ROWS:,}")
    if timing and timing.flow.values.any():
        notes.append("what flows is paid at each event, as its mean, which keeps every value")
    if (varies and law is None) or model.outcomes.noise.any():
        notes.append("rewards that vary are given by their means, which keeps every value")
    rows = model.transitions.take(model.row_of).listed if law is None else law[0]
    choice = owners(rows.indptr)
    # A terminal state has a row of its own, in its place among the states.
    ends = np.flatnonzero(model.is_terminal)
    places = rows.indptr[model.first_choice[ends]]
    state = np.insert(model.state_of[choice], places, ends)
    blank: Any = None if model.is_exact else np.nan

    def spaced(column: Array, empty: object) -> Array:
        return np.insert(column, places, empty)  # type: ignore[call-overload,no-any-return]

    def by_state(values: Array, is_given: Mask) -> Array:
        is_first = np.diff(state, prepend=-1) != 0
        return np.asarray(np.where(is_first & is_given[state], values[state], blank))

    labels = tuple(model.states)
    columns: dict[str, Array | Names] = {
        "state": Names(labels, state),
        "action": Names(tuple(map(str, model.actions)), spaced(model.action_of[choice], -1)),
        "next": Names(labels, spaced(rows.indices, -1)),
    }
    reward, *durations = [model.reward.mean[choice]] if law is None else law[1]
    amounts: dict[str, Array] = {}
    if timing:
        is_race, rate = timing.is_race[choice], timing.counted_steps.values[choice]
        reward = reward + timing.flow.values[choice] / rate
        if is_race.any():
            amounts["rate"] = np.where(is_race, rate * rows.probability, blank)
        if not is_race.all():
            amounts["prob"] = np.where(is_race, blank, rows.probability)
            amounts["duration"] = np.where(is_race, blank, durations[0])
    else:
        amounts["prob"] = rows.probability
    amounts[model.reward_word] = reward
    columns |= {key: spaced(each, blank) for key, each in amounts.items()}
    if model.start_is_given:
        columns["start_probability"] = by_state(model.start, model.start != 0)
    if len(ends):
        columns["terminal_value"] = by_state(model.terminal_values, model.is_terminal)
    if model.final_values.any():
        columns["final_value"] = by_state(model.final_values, model.final_values != 0)
    return columns, notes


def _require_holdable(model: Model) -> None:
    model.require_no_hidden_values()
    model.require_finite_values("a table")
    if model.timing:
        has_rivals = np.diff(model.first_choice)[model.state_of] > 1
        for choice in np.flatnonzero(model.timing.never_ends & has_rivals)[:1].tolist():
            where = f"{model.action(choice)} in {model.states[int(model.state_of[choice])]}"
            raise model.error(f"a table cannot hold {where}, which never ends: its rates are all 0")
    require_unconstrained(model, "a table", hint="convert it to .mdp or .lp")
    for names in ([*map(str, each)] for each in (model.states.named, model.actions)):
        read: dict[str, str] = {}
        for name, key in zip(names, as_read(names), strict=True):
            if name in NO_NAMES or not is_plain_name(name) or read.setdefault(key, name) != name:
                message = f"a table would not read back the name {name!r}"
                raise model.error(message, hint="rename it")


def _law(model: Model, most: int) -> tuple[Rows, list[Array]] | None:
    """Each choice's next states with their rewards and any durations, unless there are too many."""
    outcomes = model.outcomes
    laws = [outcomes, model.timing.law] if model.timing and model.timing.law else [outcomes]
    choice, link = np.arange(len(model.action_of)), ~outcomes.entry
    probability = zeros(len(choice), model.settings.arithmetic) + 1
    finished, amounts = [], [law.sure_reward for law in laws]
    while len(link):
        counts = np.diff(outcomes.start)[~link]
        if counts.sum() > most:
            return None
        branch, before = runs(outcomes.start[~link], counts), np.arange(len(link)).repeat(counts)
        probability = probability[before] * outcomes.probability[branch]
        amounts = [x[before] + law.reward[branch] for x, law in zip(amounts, laws, strict=True)]
        walks: list[Array] = [choice[before], outcomes.link[branch], probability, *amounts]
        has_ended = walks[1] >= 0
        finished.append([part[has_ended] for part in walks])
        choice, link, probability, *amounts = (part[~has_ended] for part in walks)
        most -= len(finished[-1][0])
    return merged(*map(np.concatenate, zip(*finished, strict=True)))
