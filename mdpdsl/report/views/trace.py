"""The table of each sweep or improvement, as an exercise asks for it."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from mdpdsl.analysis.trace import Trace
from mdpdsl.analysis.traced_sweep import Round
from mdpdsl.model.arithmetic import Array, Indices, as_written, objects
from mdpdsl.model.bounded import Bounded
from mdpdsl.model.model import Model
from mdpdsl.report.columns import Column, records, stacked, state_column, with_bounds
from mdpdsl.report.document import (
    Block,
    Cell,
    Cells,
    Figure,
    Heading,
    Math,
    Options,
    TextTable,
    paragraph,
    rows_to_show,
    text_of,
)
from mdpdsl.report.figures import (
    by_action,
    explained_bounds,
    figure,
    figures,
    json_number,
)
from mdpdsl.report.grids import as_grid, as_policy_grid, fits_grid
from mdpdsl.report.notation import letter, of_state, subscripted, symbol
from mdpdsl.report.selection import chosen_states, cut, is_chosen, where_note
from mdpdsl.report.wording import (
    action_cells,
    has_choices,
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


def _left_out(result: Trace, steps: Sequence[int], options: Options) -> int:
    return len(chosen_steps(result, options)) - len(steps)


def document(result: Trace, options: Options) -> list[Block]:
    chosen = chosen_steps(result, options)
    steps = [chosen[row] for row in rows_to_show(len(chosen), options)]
    blocks: list[Block] = [*reduction_note(result.model), paragraph(_introduction(result))]
    if fits_grid(result.model, options):
        blocks += _grids(result, steps, options)
    elif result.method == "pi":
        blocks += _improvements(result, steps, options)
    else:
        blocks += _sweeps(result, steps, options)
    converges = result.method != "pi" and not result.model.criterion.horizon
    if options.whole and converges and steps[-1]:
        blocks += [Heading("Convergence"), _convergence(result, steps)]
    if options.q and (result.method != "pi" or fits_grid(result.model, options)):
        blocks += [Heading("Action values"), *_action_values(result, steps, options)]
    return [
        *blocks,
        *explained_bounds(blocks),
        *where_note(options),
        *map(paragraph, _conclusion(result)),
    ]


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


def _figures(numbers: Bounded, rows: Array | slice = slice(None)) -> list[Figure]:
    return figures(*numbers.at(rows))


def _value_name(result: Trace) -> Math:
    return letter("g" if result.rounds[0].bias is not None else "V")


def _taken(model: Model, each: Round, states: Sequence[int], is_grid: bool = False) -> list[str]:
    marks = each.taken
    choices = [[c for c in model.choices(s) if marks is not None and marks[c]] for s in states]
    return action_cells(model, choices, is_grid)


def shows_actions(result: Trace) -> bool:
    return has_choices(result.model) and result.method != "evaluation"


def _grids(result: Trace, steps: Sequence[int], options: Options) -> Iterator[Block]:
    model = result.model
    for step in steps:
        each = result.rounds[step]
        yield Heading(f"Policy {step}" if result.method == "pi" else f"k = {step}")
        yield as_grid(model, _figures(each.bounded))
        if each.taken is not None and shows_actions(result):
            yield as_policy_grid(
                model, _taken(result.model_at(step), each, range(len(model.states)), is_grid=True)
            )
    if hidden := _left_out(result, steps, options):
        yield paragraph(f"{hidden:,} steps are left out: add {Option.ALL}.")


def _sweeps(result: Trace, steps: Sequence[int], options: Options) -> Iterator[Block]:
    model, chosen = result.model, chosen_states(result.model, options)
    count, (states, left_out) = len(chosen), cut(chosen, options)
    values = [_figures(result.rounds[step].bounded, states) for step in steps]
    actions = [
        _taken(result.model_at(step), result.rounds[step], states.tolist()) for step in steps
    ]
    if count <= STATES_ACROSS:
        headers: list[Cell] = [of_state(letter("V"), model, s) for s in states.tolist()]
        columns: list[Sequence[Cell]] = list(zip(*values, strict=True))
        for place, state in enumerate(states.tolist()):
            if shows_actions(result) and any(
                len(result.model_at(k).choices(state)) > 1 for k in steps
            ):
                headers.append(f"best in {model.states[state]}")
                columns.append([row[place] for row in actions])
        labels = TextTable([STEP], [list(map(Figure, steps))], _left_out(result, steps, options))
        tables = list(_in_pages(labels, headers, columns))
        if len(tables) > 1 and len(headers) > count:
            tables = list(_in_pages(labels, headers[:count], columns[:count]))
            tables += _in_pages(labels, headers[count:], columns[count:])
        yield from tables
        return
    labels = TextTable(["state"], [model.states.labels(states)], left_out)
    yield from _in_pages(labels, [subscripted(letter("V"), k) for k in steps], values)
    if shows_actions(result) and steps[-1]:
        later = slice(0 if steps[0] else 1, None)
        yield Heading("Best actions")
        yield from _in_pages(labels, [f"k = {k}" for k in steps[later]], actions[later])


def _in_pages(
    labels: TextTable, headers: Sequence[Cell], columns: Sequence[Sequence[Cell]]
) -> Iterator[TextTable]:
    """As many tables as it takes for the columns to fit a page, each with the labels."""

    def width(cells: Sequence[Cell]) -> int:
        return 2 + max(len(text_of(cell)) for cell in cells)

    table = labels
    for header, column in zip(headers, columns, strict=True):
        wider = TextTable([*table.headers, header], [*table.columns, column], labels.left_out)
        used = sum(width([h, *c]) for h, c in zip(wider.headers, wider.columns, strict=True))
        if used > PAGE_WIDTH and table is not labels:
            yield table
            wider = TextTable([*labels.headers, header], [*labels.columns, column], labels.left_out)
        table = wider
    yield table


def _convergence(result: Trace, steps: Sequence[int]) -> TextTable:
    headers: list[Cell] = [STEP, CHANGE]
    if result.bounds(1):
        # A model may call its discount δ, and something else γ.
        text, latex, *_ = symbol(result.model.source.discount_name)
        headers += [
            Math(f"bound {text}ᵏ⁻¹Δ₁", rf"\text{{bound }} {latex}^{{k-1}}\Delta_1"),
            Math(
                f"error ≤ {text}Δₖ/(1−{text})", rf"\text{{error}} \le {latex}\Delta_k/(1-{latex})"
            ),
        ]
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
        each = result.rounds[step]
        headers: list[Cell] = ["state", "action", subscripted(_value_name(result), step)]
        columns: list[Sequence[Cell]] = [
            model.states.labels(states),
            _taken(model, each, states.tolist()),
            _figures(each.bounded, states),
        ]
        if each.bias is not None:
            headers.append(subscripted(letter("h"), step))
            columns.append(_figures(each.bias, states))
        if step + 1 < len(result.rounds):
            headers.append("improved")
            after = _taken(model, result.rounds[step + 1], states.tolist())
            pairs = zip(columns[1], after, strict=True)
            columns.append(["" if new == old else new for old, new in pairs])
        if is_chain(model):
            del headers[1], columns[1]
        yield from (
            Heading(f"Policy {step}"),
            TextTable(headers, columns, left_out),
        )
        if options.q:
            yield from _action_values(result, [step], options)


def _action_values(result: Trace, steps: Sequence[int], options: Options) -> Iterator[TextTable]:
    """Rounds whose choices are the same share a table."""
    known = {step: q for step in steps if (q := result.rounds[step].bounded_q)}
    chosen = is_chosen(result.model, options.where)
    for model, alike in groupby(known, result.model_at):
        shown = list(alike)
        choices, left_out = cut(np.flatnonzero(chosen[model.state_of]), options)
        names: Cells = {"state": model.states.labels(model.state_of[choices])}
        if not is_chain(model):
            names["action"] = list(map(model.action, choices))
        yield from _in_pages(
            TextTable.of(names, left_out),
            [subscripted(letter("Q"), step) for step in shown],
            [_figures(known[step], choices) for step in shown],
        )


def record(result: Trace, options: Options) -> dict[str, Any]:
    steps, states = [], chosen_states(result.model, options)
    for step in chosen_steps(result, options):
        each = result.rounds[step]
        entry = {"step": step, "change": json_number(each.change)}
        for keys, pair in (
            (("change_bound", "error_bound"), result.bounds(step)),
            (("least_gain", "greatest_gain"), result.gain_bounds(step)),
        ):
            entry |= dict(zip(keys, map(json_number, pair or ()), strict=False))
        if (pair := result.bounds(step)) and not result.model.is_exact:
            entry["error_bound"] = json_number(
                pair[1] + _slack(result, step)[1] + each.bounded.bounds.max()
            )
        steps.append(
            entry | {"states": _state_records(result.model_at(step), each, states, options)}
        )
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
    states = rows.tolist()
    columns = with_bounds(_values(model, each, rows))
    if each.taken is not None:
        taken = [[model.action(c) for c in model.choices(s) if each.taken[c]] for s in states]
        columns.append(Column("actions", taken))
    if each.bias is not None:
        columns.append(Column("bias", each.bias.values[rows]))
    if options.q and each.q is not None:
        columns.append(Column("q", [by_action(model, state, each.q) for state in states]))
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
            Column("actions", _taken(result.model_at(k), result.rounds[k], states.tolist())),
            Column("change", objects([result.rounds[k].change]).repeat(len(states))),
        ]
        for k in steps
    ]
    numbers, *columns = stacked("step", tables)
    return [numbers._replace(values=np.repeat(steps, len(states))), *columns]
