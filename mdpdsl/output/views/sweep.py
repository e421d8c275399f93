"""A sweep: one row for each point."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

from mdpdsl.arithmetic import Number, as_written, rational
from mdpdsl.output.document import (
    Document,
    Figure,
    Options,
    Table,
    counted,
    paragraph,
    rows_to_show,
)
from mdpdsl.output.figures import bound_figure, figure, json_number
from mdpdsl.sweeping import Run, Sweep

CHANGES_SHOWN = 2


def quantity(sweep: Sweep) -> str:
    if sweep.is_gain:
        return "cost per step" if sweep.minimise else "reward per step"
    return "start cost" if sweep.minimise else "start value"


def is_number(value: Any) -> bool:
    return type(value) in (int, float, Fraction) and abs(value) < 1e300


def written(value: Any) -> str:
    """A parameter's value, as the caller would type it."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(written, value))}]"
    if isinstance(value, bool):
        return str(value).lower()
    return Figure(as_written(rational(value))) if is_number(value) else str(value)


def document(sweep: Sweep, options: Options) -> Document:
    runs = [sweep.runs[row] for row in rows_to_show(len(sweep.runs), options)]
    columns = _numbers(sweep, runs, quantity(sweep), figure)
    if any(run.compared_with is not None for run in sweep.runs):
        columns.append(("policy changes", [_changes(run) for run in runs]))
    failed = sum(run.error is not None for run in sweep.runs)
    if failed:
        columns.append(("error", [run.error or "" for run in runs]))
    what = f"policy {sweep.policy}" if sweep.policy else "optimum"
    title = f"{sweep.name}: {what} at {counted(len(sweep.runs), 'point')}"
    notes = [f"{failed:,} of the points failed."] * bool(failed)
    if bound := max(run.error_bound or 0 for run in sweep.runs):
        notes.append(f"Error bound: {bound_figure(bound)}.")
    if not sweep.start_is_given:
        notes.append("The model has no start, so it is uniform over the non-terminal states.")
    table = _table(columns, len(sweep.runs) - len(runs))
    return [paragraph(title), table, *[paragraph(" ".join(notes))] * bool(notes)]


def _table(columns: list[tuple[str, list[str]]], left_out: int = 0) -> Table:
    return Table([title for title, _ in columns], [cells for _, cells in columns], left_out)


def _numbers(
    sweep: Sweep, runs: Sequence[Run], title: str, show: Callable[[Number, float], str]
) -> list[tuple[str, list[str]]]:
    def shown(number: Number, run: Run) -> str:
        return "" if number is None else show(number, run.error_bound or 0)

    return [
        *((name, [written(run.parameters[name]) for run in runs]) for name in sweep.vary),
        (title, [shown(run.start_value, run) for run in runs]),
        *((m, [shown(run.measures.get(m), run) for run in runs]) for m in sweep.measure_names),
    ]


def _changes(run: Run) -> str:
    named = [
        f"{state}: {_either(before)} → {_either(after)}"
        for state, before, after in run.changes[:CHANGES_SHOWN]
    ]
    more = run.changed_states - len(named)
    return "; ".join([*named, *[f"{more:,} more"] * bool(more)])


def _either(actions: Sequence[str]) -> str:
    if len(actions) > 3:
        return f"{actions[0]} or {len(actions) - 1:,} others"
    return " or ".join(actions) or "terminal"


def sheet(sweep: Sweep, options: Options) -> Table:
    def in_full(number: Number, bound: float = 0) -> str:
        return Figure(json_number(number))

    runs = sweep.runs
    columns = [
        *_numbers(sweep, runs, "start_value", in_full),
        ("error_bound", ["" if r.error else in_full(float(r.error_bound or 0)) for r in runs]),
        (
            "changed_states",
            ["" if r.compared_with is None else Figure(r.changed_states) for r in runs],
        ),
        ("error", [run.error or "" for run in runs]),
    ]
    return _table(columns)


def record(sweep: Sweep, options: Options) -> dict[str, Any]:
    return {"runs": [_run_record(run) for run in sweep.runs]}


def _run_record(run: Run) -> dict[str, Any]:
    parameters = {name: _json_value(value) for name, value in run.parameters.items()}
    if run.error:
        return {"parameters": parameters, "start_value": None, "error": run.error}
    return {
        "parameters": parameters,
        "start_value": json_number(run.start_value),
        "error_bound": run.error_bound,
        "measures": {name: json_number(amount) for name, amount in run.measures.items()},
        "compared_with": run.compared_with,
        "changed_states": run.changed_states,
        "changes": [change._asdict() for change in run.changes],
    }


def _json_value(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return list(map(_json_value, value))
    if is_number(value):
        return int(value) if value % 1 == 0 and abs(value) < 2**53 else float(value)
    return value if isinstance(value, bool) else str(value)
