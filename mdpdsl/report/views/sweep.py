"""A sweep: one row for each point."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

from mdpdsl.analysis.sweep import Run, Sweep
from mdpdsl.model.arithmetic import Number, as_written, rational
from mdpdsl.report.document import (
    Document,
    Figure,
    Options,
    Table,
    counted,
    paragraph,
    rows_to_show,
)
from mdpdsl.report.figures import bound_figure, explained_bounds, figure, json_number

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
    bounds = (b for run in sweep.runs for b in (run.start_bound or 0, *run.measure_bounds.values()))
    if bound := max(bounds):
        notes.append(f"Error bound: {bound_figure(bound)}.")
    if not sweep.start_is_given:
        notes.append("The model has no start, so it is uniform over the non-terminal states.")
    table = _table(columns, len(sweep.runs) - len(runs))
    blocks: Document = [paragraph(title), table, *[paragraph(" ".join(notes))] * bool(notes)]
    return [*blocks, *explained_bounds(blocks)]


def _table(columns: list[tuple[str, list[str]]], left_out: int = 0) -> Table:
    return Table([title for title, _ in columns], [cells for _, cells in columns], left_out)


def _numbers(
    sweep: Sweep, runs: Sequence[Run], title: str, show: Callable[[Number, float], str]
) -> list[tuple[str, list[str]]]:
    def measure(name: str, run: Run) -> str:
        return show(run.measures[name], run.measure_bounds[name]) if name in run.measures else ""

    return [
        *((name, [written(run.parameters[name]) for run in runs]) for name in sweep.vary),
        (title, ["" if run.error else show(run.start_value, run.start_bound or 0) for run in runs]),
        *((name, [measure(name, run) for run in runs]) for name in sweep.measure_names),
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
        cell = None if number is None else json_number(number)
        return "" if cell is None else Figure(cell)

    runs = sweep.runs
    columns = [
        *_numbers(sweep, runs, "start_value", in_full),
        ("error_bound", [in_full(run.error_bound) for run in runs]),
        (
            "changed_states",
            ["" if r.compared_with is None else Figure(r.changed_states) for r in runs],
        ),
        ("error", [run.error or "" for run in runs]),
        ("start_bound", [in_full(run.start_bound) for run in runs]),
    ]
    for name in sweep.measure_names:
        bounds = [in_full(run.measure_bounds.get(name)) for run in runs]
        columns.append((f"measure_bounds.{name}", bounds))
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
        "start_bound": json_number(run.start_bound),
        "error_bound": json_number(run.error_bound),
        "measures": {name: json_number(amount) for name, amount in run.measures.items()},
        "measure_bounds": {name: json_number(bound) for name, bound in run.measure_bounds.items()},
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
