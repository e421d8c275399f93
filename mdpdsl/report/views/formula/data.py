"""The pieces of a formula that each format tells apart, and its JSON and its CSV."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

import numpy as np

from mdpdsl.report.algebra import exactly, written
from mdpdsl.report.columns import Column, stacked, state_column
from mdpdsl.report.document import Math, Options
from mdpdsl.report.selection import chosen_states, is_chosen
from mdpdsl.symbolic.closed_form import Formula
from mdpdsl.symbolic.evaluation import Stage
from mdpdsl.symbolic.pieces import Piece
from mdpdsl.symbolic.ratios import Exact


def has_bias(result: Formula) -> bool:
    return result.model.criterion.is_average and not result.is_stationary


def as_shown(
    result: Formula, options: Options, format: Literal["document", "record", "sheet"]
) -> Formula:
    """Without the breakpoints at which nothing changes that this format shows."""
    if options.q:
        result.require_backups()
    states = chosen_states(result.model, options).tolist()
    with_bias = has_bias(result) and (options.q or format == "record")

    def shown(piece: Piece) -> Iterator[object]:
        for stage in piece.stages[:1] if format == "sheet" else piece.stages:
            yield [stage.rule[state] for state in states]
        for stage in piece.stages if format == "record" else piece.stages[:1]:
            yield [stage.values[state] for state in states]
            if with_bias:
                yield [stage.next_values[state] for state in states]
            if options.q:
                yield [stage.q(s, choice) for s in states for choice in stage.valued_choices(s)]

    return result.merged(shown)


def _key(result: Formula, plain: str) -> str:
    return "stationary" if result.is_stationary else plain


def record(result: Formula, options: Options) -> dict[str, Any]:
    """SymPy reads every expression, given the symbols."""
    result = as_shown(result, options, "record")
    model, pieces = result.model, []
    is_single = result.evaluated is not None and len(result.pieces) == 1
    for piece in result.pieces:
        ends = [exactly(end).code for end in piece.ends]
        low, high = ends if ends and not is_single else (None, None)
        entry = {"from": low, "to": high, **_stage_record(result, piece.stages[0], options)}
        entry["conditions"] = [
            f"{written(c.margin).code} {'>' if c.is_strict else '>='} 0" for c in piece.conditions
        ]
        if ends:
            entry["range"] = {
                "ends": ends,
                "included": [piece.has_low, piece.has_high],
                "except": [exactly(hole).code for hole in piece.holes],
                "values_only": [exactly(point).code for point in piece.odd_backups],
            }
        if model.criterion.has_horizon:
            entry["steps"] = [_stage_record(result, stage, options) for stage in piece.stages]
        pieces.append(entry)
    gaps = [
        {"from": exactly(low).code, "to": exactly(high).code, "reason": reason.name.lower()}
        for low, high, reason, _ in result.gaps
    ]
    return {
        "symbols": result.symbols,
        "criterion": model.criterion.kind,
        "pieces": pieces,
        "gaps": gaps,
        "probabilities": [written(each).code for each in result.probabilities],
    }


def _stage_record(result: Formula, stage: Stage, options: Options) -> dict[str, Any]:
    chosen, model = is_chosen(result.model, options.where), result.model.at_step(stage.process.time)
    names = [str(name) for name in model.states]
    valued = {s: name for s, name in enumerate(names) if chosen[s] and s not in stage.missing}

    def by_name(numbers: Sequence[Exact]) -> dict[str, str]:
        return {name: written(numbers[state]).code for state, name in valued.items()}

    policy = {
        name: {model.action(choice): written(share).code for choice, share in taken.items()}
        for name, taken, is_shown in zip(names, stage.rule, chosen, strict=True)
        if taken and is_shown
    }
    entry: dict[str, Any] = {"policy": policy, _key(result, "values"): by_name(stage.values)}
    if stage.missing:
        entry["no_value"] = [names[state] for state in sorted(stage.missing)]
    if has_bias(result):
        entry["bias"] = by_name(stage.next_values)
    for key, of in (("q", stage.q), ("advantage", stage.advantage)) if options.q else ():
        entry[key] = {
            name: {model.action(c): written(of(state, c)).code for c in stage.valued_choices(state)}
            for state, name in valued.items()
        }
    return entry


def sheet(result: Formula, options: Options) -> list[Column]:
    """A row for each piece and state, or with Q for each of its actions."""
    pieces = as_shown(result, options, "sheet").pieces
    return stacked("piece", [_piece_sheet(result, each, options) for each in pieces], first=1)


def _piece_sheet(result: Formula, piece: Piece, options: Options) -> list[Column]:
    model, stage = result.model, piece.stages[0]
    states = [s for s in chosen_states(model, options).tolist() if s not in stage.missing]
    rows: list[tuple[int, int | None]] = []
    for state in states:
        choices = stage.valued_choices(state) if options.q else []
        rows += [(state, choice) for choice in choices] if choices else [(state, None)]
    low, high = [_field(exactly(end)) for end in piece.ends] or ["", ""]
    columns = [
        Column("from", [low] * len(rows)),
        Column("to", [high] * len(rows)),
        state_column(model.states, np.array([s for s, _ in rows], int)),
        Column(_key(result, "value"), [_field(written(stage.values[s])) for s, _ in rows]),
        Column("policy", [" ".join(map(model.action, stage.rule[s])) for s, _ in rows]),
    ]
    if options.q:
        columns.append(Column("action", ["" if c is None else model.action(c) for _, c in rows]))
        for key, of in (("q", stage.q), ("advantage", stage.advantage)):
            cells = ["" if c is None else _field(written(of(s, c))) for s, c in rows]
            columns.append(Column(key, cells))
    return columns


def _field(formula: Math) -> str:
    """In brackets, a leading minus is read by SymPy and not run by a spreadsheet."""
    return f"({formula.code})" if formula.code.startswith("-") else formula.code
