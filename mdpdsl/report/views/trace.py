"""The table of each sweep or improvement, as an exercise asks for it."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from mdpdsl.analysis.trace import Trace
from mdpdsl.analysis.traced_sweep import Round
from mdpdsl.model.arithmetic import Indices, Mask, as_written, objects
from mdpdsl.model.model import Model
from mdpdsl.report.columns import (
    Column,
    choice_columns,
    records,
    shown,
    stacked,
    state_column,
    with_bounds,
)
from mdpdsl.report.document import (
    Block,
    Cell,
    Cells,
    Figure,
    Heading,
    Math,
    Options,
    TextTable,
    cut,
    paragraph,
    width_of,
)
from mdpdsl.report.figures import figure, figures, json_number, with_bounds_explained
from mdpdsl.report.grids import as_grid, as_policy_grid, fits_grid
from mdpdsl.report.notation import letter, of_state, subscripted, symbol
from mdpdsl.report.selection import chosen_states, is_chosen, where_note
from mdpdsl.report.wording import (
    action_cells,
    is_chain,
    reduction_note,
    under,
    with_criterion,
)
from mdpdsl.runtime.errors import MdpError
from mdpdsl.runtime.options import Option

STATES_ACROSS = 4
"""Up to this many states make the columns. More make the rows."""
PAGE_WIDTH = 90
TAKES_WHERE = True
STEP = Math("k", "k")
CHANGE = Math("change Δₖ", r"\text{change } \Delta_k")


def method_name(result: Trace) -> str:
    if result.model.criterion.horizon:
        return "Backward induction"
    names = {"vi": "Value iteration", "pi": "Policy iteration"}
    return names.get(result.method, "Iterative policy evaluation")


def chosen_steps(result: Trace, options: Options) -> Sequence[int]:
    every = range(len(result.rounds))
    if any(step not in every for step in options.frames):
        hint = f"ask for more {Option.STEPS}" * (not result.is_settled)
        raise MdpError(f"the steps of this trace are numbered 0..{every[-1]}", hint=hint)
    return sorted(set(map(int, options.frames))) or every


def document(result: Trace, options: Options) -> list[Block]:
    rows, left_out = cut(np.array(chosen_steps(result, options)), options)
    steps = rows.tolist()
    blocks: list[Block] = [*reduction_note(result.model), paragraph(_introduction(result))]
    if fits_grid(result.model, options):
        blocks += _grids(result, steps)
        if left_out:
            blocks.append(paragraph(f"{left_out:,} steps are left out: add {Option.ALL}."))
    elif result.method == "pi":
        blocks += _improvements(result, steps, options)
    else:
        blocks += _sweeps(result, steps, left_out, options)
    converges = result.method != "pi" and not result.model.criterion.horizon
    if options.whole and converges and steps[-1]:
        blocks += [Heading("Convergence"), _convergence(result, steps)]
    if options.q and (result.method != "pi" or fits_grid(result.model, options)):
        blocks += [Heading("Action values"), *_action_values(result, steps, options)]
    ending = [*where_note(options), *map(paragraph, _conclusion(result))]
    return [*with_bounds_explained(blocks), *ending]


def _introduction(result: Trace) -> str:
    model, name = result.model, method_name(result)
    if result.method == "pi":
        first = under(result.policy_name, "from") or " from each state's first action"
        return f"{name} {with_criterion(model.criterion)},{first}. A tie keeps the action in use."
    words = f"{name}{under(result.policy_name)} {with_criterion(model.criterion)}"
    if model.criterion.horizon:
        return f"{words}: k counts the steps that are left."
    if result.in_place:
        return f"{words}, in place: states are swept in order, each reading the newest values."
    return f"{words}, with two arrays: sweep k reads only the values of sweep k − 1."


def _conclusion(result: Trace) -> Iterator[str]:
    last = len(result.rounds) - 1
    if any((each.values != each.values).any() for each in result.rounds):
        yield f"A state shown as `none` has no value, since {result.model.why_no_value}."
    if result.falls_short:
        yield (
            f"No improvement changes policy {last}, but it is not optimal: at discount 1, a loop "
            "can hide a better policy. Compare with `solve`."
        )
    elif result.method == "pi" and result.is_settled:
        yield f"No improvement changes policy {last}, so it is optimal."
    elif result.method == "pi":
        yield f"Policy {last} can still be improved: ask for more {Option.STEPS}."
    elif result.is_settled:
        where = " in doubles" if result.rounds[-1].difference.bound else ""
        yield f"Sweep {last} changes nothing{where}."
    elif result.within is not None:
        yield f"Sweep {last} changes no value by more than {as_written(result.within)}."


def _taken(result: Trace, step: int, states: Indices, is_grid: bool = False) -> list[str]:
    return _marked(result.model_at(step), result.rounds[step].taken, states, is_grid)


def _marked(model: Model, marks: Mask | None, states: Indices, is_grid: bool = False) -> list[str]:
    own = map(model.choices, states.tolist())
    choices = [[c for c in each if marks is not None and marks[c]] for each in own]
    return action_cells(model, choices, is_grid)


def shows_actions(result: Trace) -> bool:
    return result.model.has_choices_to_make and result.method != "evaluation"


def _grids(result: Trace, steps: Sequence[int]) -> Iterator[Block]:
    model, states = result.model, np.arange(len(result.model.states))
    for step in steps:
        each = result.rounds[step]
        yield Heading(f"Policy {step}" if result.method == "pi" else f"k = {step}")
        yield as_grid(model, figures(*each.bounded))
        if each.taken is not None and shows_actions(result):
            yield from as_policy_grid(model, _taken(result, step, states, is_grid=True))


def _sweeps(
    result: Trace, steps: Sequence[int], steps_left_out: int, options: Options
) -> Iterator[Block]:
    model = result.model
    states, left_out = cut(chosen_states(model, options), options)
    values = {k: figures(*result.rounds[k].bounded.at(states)) for k in steps}
    actions = {k: _taken(result, k, states) for k in steps}
    if len(states) > STATES_ACROSS:
        labels: Cells = {"state": model.states.labels(states)}
        yield from _in_pages(labels, {_named("V", k): values[k] for k in steps}, left_out)
        if shows_actions(result) and steps[-1]:
            yield Heading("Best actions")
            yield from _in_pages(labels, {f"k = {k}": actions[k] for k in steps if k}, left_out)
        return
    labels = {STEP: list(map(Figure, steps))}
    worth: Cells = {}
    best: Cells = {}
    for place, state in enumerate(states.tolist()):
        worth[of_state(letter("V"), model, state)] = [values[k][place] for k in steps]
        if shows_actions(result) and any(len(result.model_at(k).choices(state)) > 1 for k in steps):
            best[f"best in {model.states[state]}"] = [actions[k][place] for k in steps]
    is_too_wide = best and _width(labels | worth | best) > PAGE_WIDTH
    for columns in (worth, best) if is_too_wide else (worth | best,):
        yield from _in_pages(labels, columns, steps_left_out)


def _named(name: str, step: int) -> Math:
    return subscripted(letter(name), step)


def _in_pages(labels: Cells, columns: Cells, left_out: int) -> Iterator[TextTable]:
    """As many tables as it takes for the columns to fit a page, each with the labels."""
    page: Cells = {}
    for header, column in columns.items():
        if page and _width(labels | page | {header: column}) > PAGE_WIDTH:
            yield TextTable.of(labels | page, left_out)
            page = {}
        page[header] = column
    yield TextTable.of(labels | page, left_out)


def _width(columns: Cells) -> int:
    return width_of([header, *cells] for header, cells in columns.items())


def _convergence(result: Trace, steps: Sequence[int]) -> TextTable:
    headers: list[Cell] = [STEP, CHANGE]
    if result.bounds(1):
        # A model may call its discount δ, and something else γ.
        text, latex, *_ = symbol(result.model.source.discount_name)
        error = rf"\text{{error}} \le {latex}\Delta_k/(1-{latex})"
        headers.append(Math(f"bound {text}ᵏ⁻¹Δ₁", rf"\text{{bound }} {latex}^{{k-1}}\Delta_1"))
        headers.append(Math(f"error ≤ {text}Δₖ/(1−{text})", error))
    if result.gain_bounds(1):
        headers += ["least gain", "greatest gain"]
    rows = []
    for step in filter(None, steps):
        each = result.rounds[step]
        numbers = (each.difference.value, *(result.bounds(step) or result.gain_bounds(step) or ()))
        rows.append(
            [Figure(step), *map(figure, numbers, (each.difference.bound, *_slack(result, step)))]
        )
    return TextTable(headers, list(zip(*rows, strict=True)))


def _slack(result: Trace, step: int) -> tuple[float, float]:
    """What rounding leaves in doubt of the two `bounds`, or of the two `gain_bounds`."""
    each, discount = result.rounds[step], result.model.criterion.discount
    if result.model.is_exact:
        return 0, 0
    if result.gain_bounds(step):
        rises, errors = each.rises(result.rounds[step - 1])
        least, greatest = (errors - abs(rises - end) for end in (rises.min(), rises.max()))
        return float(least.max()), float(greatest.max())
    if result.bounds(step):
        first = float(discount) ** (step - 1) * result.rounds[1].difference.bound
        return first, float(discount / (1 - discount)) * each.difference.bound
    return 0, 0


def _improvements(result: Trace, steps: Sequence[int], options: Options) -> Iterator[Block]:
    model = result.model
    states, left_out = cut(chosen_states(model, options), options)
    for step in steps:
        each, actions = result.rounds[step], _taken(result, step, states)
        columns: Cells = {"state": model.states.labels(states)}
        if not is_chain(model):
            columns["action"] = actions
        columns[_named("g" if each.bias else "V", step)] = figures(*each.bounded.at(states))
        if each.bias:
            columns[_named("h", step)] = figures(*each.bias.at(states))
        if each.improved is not None:
            pairs = zip(actions, _marked(model, each.improved, states), strict=True)
            columns["improved"] = ["" if new == old else new for old, new in pairs]
        yield from (Heading(f"Policy {step}"), TextTable.of(columns, left_out))
        if options.q:
            yield from _action_values(result, [step], options)


def _action_values(result: Trace, steps: Sequence[int], options: Options) -> Iterator[TextTable]:
    """Rounds whose choices are the same share a table."""
    known = {step: q for step in steps if (q := result.rounds[step].bounded_q)}
    chosen = is_chosen(result.model, options.where)
    for model, alike in groupby(known, result.model_at):
        choices, left_out = cut(np.flatnonzero(chosen[model.state_of]), options)
        state, action = choice_columns(model, choices)
        labels = shown([state] if is_chain(model) else [state, action])
        columns: Cells = {_named("Q", k): figures(*known[k].at(choices)) for k in alike}
        yield from _in_pages(labels, columns, left_out)


def record(result: Trace, options: Options) -> dict[str, Any]:
    steps, states = [], chosen_states(result.model, options)
    for step in chosen_steps(result, options):
        each = result.rounds[step]
        entry = {"step": step, "change": json_number(each.change)}
        if bounds := result.bounds(step):
            change, error = bounds
            if not result.model.is_exact:
                error = error + _slack(result, step)[1] + each.bounded.bounds.max()
            entry |= {"change_bound": json_number(change), "error_bound": json_number(error)}
        if gains := result.gain_bounds(step):
            entry["least_gain"], entry["greatest_gain"] = map(json_number, gains)
        entry["states"] = _state_records(result.model_at(step), each, states, options)
        steps.append(entry)
    return {
        "criterion": result.model.criterion.kind,
        "method": method_name(result).lower(),
        "in_place": result.in_place,
        "settled": result.is_settled,
        "falls_short": result.falls_short,
        "steps": steps,
    }


def _state_records(
    model: Model, each: Round, rows: Indices, options: Options
) -> list[dict[str, Any]]:
    choices = list(map(model.choices, rows.tolist()))
    columns = with_bounds(_values(model, each, rows))
    if each.taken is not None:
        taken = [[model.action(c) for c in own if each.taken[c]] for own in choices]
        columns.append(Column("actions", taken))
    if each.bias is not None:
        columns.append(Column("bias", each.bias.values[rows]))
    if options.q and each.q is not None:
        q = [{model.action(c): json_number(each.q.item(c)) for c in own} for own in choices]
        columns.append(Column("q", q))
    return records(columns)


def _values(model: Model, each: Round, states: Indices) -> list[Column]:
    values = Column("value", *each.bounded, bound_key="rounding_bound")
    return [state_column(model.states, states), values.at(states)]


def sheet(result: Trace, options: Options) -> list[Column]:
    """A row for each step and state."""
    states, steps = chosen_states(result.model, options), chosen_steps(result, options)
    tables = [
        [
            *_values(result.model, result.rounds[k], states),
            Column("actions", _taken(result, k, states)),
            Column("change", objects([result.rounds[k].change]).repeat(len(states))),
        ]
        for k in steps
    ]
    numbers, *columns = stacked("step", tables)
    return [numbers._replace(values=np.repeat(steps, len(states))), *columns]
