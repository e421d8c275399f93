"""Closed forms for programs. SymPy reads every expression, given the symbols."""

from typing import Any

from mdpdsl.model.model import Model
from mdpdsl.report.algebra import exactly, written
from mdpdsl.report.document import Cell, Figure, Options, Sheet
from mdpdsl.symbolic.closed_form import Formula
from mdpdsl.symbolic.evaluation import Stage


def record(result: Formula, options: Options) -> dict[str, Any]:
    model, pieces = result.model, []
    is_single = result.evaluated is not None and len(result.pieces) == 1
    for piece in result.pieces:
        ends = [None if end is None else exactly(end).code for end in (piece.low, piece.high)]
        entry = dict(zip(("from", "to"), [None, None] if is_single else ends, strict=True))
        entry |= _stage_record(model, piece.stages[0], options)
        tests = [f"{written(c.margin).code} >{'=' * (not c.is_strict)} 0" for c in piece.conditions]
        more: dict[str, Any] = {"conditions": tests}
        if piece.low is not None:
            more["range"] = {
                "ends": ends,
                "included": [piece.has_low, piece.has_high],
                "except": [exactly(hole).code for hole in piece.holes],
                "values_only": [exactly(point).code for point in piece.odd_backups],
            }
        if model.criterion.has_horizon:
            more["steps"] = [_stage_record(model, stage, options) for stage in piece.stages]
        pieces.append(entry | more)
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


def _stage_record(model: Model, stage: Stage, options: Options) -> dict[str, Any]:
    names = [str(name) for name in model.states]
    valued = {state: name for state, name in enumerate(names) if state not in stage.missing}
    entry: dict[str, Any] = {
        "policy": {
            name: {model.action(choice): written(share).code for choice, share in taken.items()}
            for name, taken in zip(names, stage.rule, strict=True)
            if taken
        },
        "values": {name: written(stage.values[state]).code for state, name in valued.items()},
    }
    if stage.missing:
        entry["no_value"] = [names[state] for state in sorted(stage.missing)]
    if model.criterion.is_average:
        entry["bias"] = {name: written(stage.ahead[state]).code for state, name in valued.items()}
    for key, of in (("q", stage.q), ("advantage", stage.advantage)) if options.q else ():
        entry[key] = {
            name: {model.action(c): written(of(state, c)).code for c in stage.valued_choices(state)}
            for state, name in valued.items()
        }
    return entry


def sheet(result: Formula, options: Options) -> Sheet:
    """A row for each piece and state, or with Q for each of its actions."""
    rows: list[list[Cell]] = []
    for number, piece in enumerate(result.pieces, 1):
        entry = _stage_record(result.model, piece.stages[0], options)
        ends = ["" if end is None else _field(exactly(end).code) for end in (piece.low, piece.high)]
        for state, value in entry["values"].items():
            policy = " ".join(entry["policy"].get(state, ()))
            row = [Figure(number), *ends, state, _field(value), policy]
            backups = [
                [action, _field(q), _field(entry["advantage"][state][action])]
                for action, q in (entry["q"][state].items() if options.q else ())
            ]
            rows += [row + each for each in backups or [[""] * 3 * options.q]]
    headers = ["piece", "from", "to", "state", "value", "policy"]
    headers += ["action", "q", "advantage"] * options.q
    return zip(headers, zip(*rows, strict=True), strict=True)


def _field(code: str) -> str:
    """In brackets, a leading minus is read by SymPy and not run by a spreadsheet."""
    return f"({code})" if code.startswith("-") else code
