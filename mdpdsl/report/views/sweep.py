"""A sweep: one row for each point."""

from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from mdpdsl.analysis.policy_changes import Change, ChangeAtStep
from mdpdsl.analysis.sweep import Run, Sweep
from mdpdsl.model.arithmetic import Number, as_written, objects, rational
from mdpdsl.report.document import Block, Figure, Options, Sheet, Table, paragraph, rows_to_show
from mdpdsl.report.figures import bound_figure, explained_bounds, figure, json_number
from mdpdsl.report.wording import counted

CHANGES_SHOWN = 2
TIES_SHOWN = 5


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
    if isinstance(value, dict):
        pairs = (f"{written(key)}: {written(entry)}" for key, entry in value.items())
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, bool):
        return str(value).lower()
    return Figure(as_written(rational(value))) if is_number(value) else str(value)


def document(sweep: Sweep, options: Options) -> list[Block]:
    runs = [sweep.runs[row] for row in rows_to_show(len(sweep.runs), options)]
    columns = _numbers(sweep, runs, quantity(sweep), figure)
    if any(run.compared_with is not None for run in sweep.runs):
        columns.append(("policy changes", [_changes(run) for run in runs]))
    if has_ties := any(run.tied_measures for run in sweep.runs):
        columns.append(("tied", [", ".join(run.tied_measures) for run in runs]))
    failed = sum(run.error is not None for run in sweep.runs)
    if failed:
        columns.append(("error", [run.error or "" for run in runs]))
    what = f"policy {sweep.policy}" if sweep.policy else "optimum"
    title = f"{sweep.name}: {what} at {counted(len(sweep.runs), 'point')}"
    notes = [f"{failed:,} of the points failed."] * bool(failed)
    bounds = (b for run in sweep.runs for b in (run.start_bound or 0, *run.measure_bounds.values()))
    if bound := max(bounds):
        notes.append(f"Error bound: {bound_figure(bound)}.")
    if has_ties:
        notes.append("Another choice among tied actions can change the measures under 'tied'.")
    if sweep.has_horizon and any(run.changes for run in runs):
        notes.append("Step 1 is the first decision.")
    if not sweep.start_is_given:
        notes.append("The model has no start, so it is uniform over the non-terminal states.")
    titles, cells = zip(*columns, strict=True)
    table = Table(titles, cells, len(sweep.runs) - len(runs))
    blocks: list[Block] = [paragraph(title), table, *[paragraph(" ".join(notes))] * bool(notes)]
    return [*blocks, *(_best(sweep) if options.best else ()), *explained_bounds(blocks)]


def _best(sweep: Sweep) -> Iterator[Block]:
    best = sweep.best
    if broken := sum(run.breaks_constraint for run in sweep.runs):
        yield paragraph(
            f"The policy breaks a constraint at {counted(broken, 'point')}, left out here."
        )
    if len(best) != 1:
        yield paragraph(
            f"{len(best):,} points tie for the best." if best else "No point is the best."
        )
    for run in best[:TIES_SHOWN]:
        point = ", ".join(f"{name}={written(value)}" for name, value in run.parameters.items())
        value = figure(run.start_value, run.start_bound or 0)
        yield paragraph(f"Best: {point}, with {quantity(sweep)} ", value)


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
    named = list(map(_change, run.changes[:CHANGES_SHOWN]))
    if more := run.changed_decisions - len(named):
        named.append(f"{more:,} more")
    return "; ".join(named)


def _change(change: Change | ChangeAtStep) -> str:
    when = f" at step {change.step}" if isinstance(change, ChangeAtStep) else ""
    return f"{change.state}{when}: {_either(change.before)} → {_either(change.after)}"


def _either(actions: Sequence[str]) -> str:
    if len(actions) > 3:
        return f"{actions[0]} or {len(actions) - 1:,} others"
    return " or ".join(actions) or "terminal"


def sheet(sweep: Sweep, options: Options) -> Sheet:
    def in_full(number: Number, bound: float = 0) -> str:
        return "" if (cell := json_number(number)) is None else Figure(cell)

    runs = sweep.runs
    yield from _numbers(sweep, runs, "start_value", in_full)
    yield "error_bound", objects(run.error_bound for run in runs)
    yield (
        "changed_states",
        objects(None if r.compared_with is None else r.changed_states for r in runs),
    )
    yield "error", [run.error or "" for run in runs]
    yield "start_bound", objects(run.start_bound for run in runs)
    for name in sweep.measure_names:
        yield f"measure_bounds.{name}", objects(run.measure_bounds.get(name) for run in runs)
    if sweep.has_horizon:
        counts = (None if run.compared_with is None else run.changed_decisions for run in runs)
        yield "changed_decisions", objects(counts)
        yield (
            "first_changed_step",
            objects(run.changes[0][-1] if run.changes else None for run in runs),
        )
    if any(run.tied_measures for run in runs):
        yield "tied_measures", [" ".join(run.tied_measures) for run in runs]
    if options.best:
        best = set(map(id, sweep.best))
        yield "best", np.array([id(run) in best for run in runs], int)


def record(sweep: Sweep, options: Options) -> dict[str, Any]:
    data = {"runs": list(map(_run_record, sweep.runs))}
    return data | {"best": list(map(_run_record, sweep.best))} if options.best else data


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
        **({"tied_measures": list(run.tied_measures)} if run.tied_measures else {}),
        "compared_with": run.compared_with,
        "changed_states": run.changed_states,
        "changed_decisions": run.changed_decisions,
        "changes": [change._asdict() for change in run.changes],
    }


def _json_value(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return list(map(_json_value, value))
    if isinstance(value, dict):
        return {str(key): _json_value(entry) for key, entry in value.items()}
    if is_number(value):
        return int(value) if value % 1 == 0 and abs(value) < 2**53 else float(value)
    return value if isinstance(value, bool) else str(value)
